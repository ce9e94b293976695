#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"

enum {
    SMALLEST_BLOCK = 1024,
    LARGEST_SHARED_BLOCK = 256 * 1024,
};

struct arena_block {
    struct arena_block *older;
    size_t used;
    size_t size;
    alignas(max_align_t) unsigned char data[];
};

void arena_reset(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        mem_free(block);
    }
    arena->bytes = 0;
}

static struct arena_block *add_block(struct arena *arena, size_t bytes)
{
    const size_t usual = MIN(MAX(arena->bytes, SMALLEST_BLOCK), LARGEST_SHARED_BLOCK);
    const size_t size = MAX(bytes, usual);
    struct arena_block *block = mem_alloc(sizeof *block + size, 1);

    if (!block)
        return NULL;
    block->used = 0;
    block->size = size;
    arena->bytes += size;

    /* A block that one request fills goes second, so that the open block stays in use. */
    struct arena_block **link = &arena->newest;
    if (bytes >= usual && arena->newest)
        link = &arena->newest->older;
    block->older = *link;
    *link = block;
    return block;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        return NULL;
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct arena_block *block = arena->newest;
    if (!block || block->size - block->used < bytes)
        block = add_block(arena, bytes);
    if (!block)
        return NULL;

    void *memory = block->data + block->used;
    block->used += bytes;
    return memset(memory, 0, bytes);
}

void *arena_copy(struct arena *arena, const void *data, size_t length)
{
    void *copy = arena_alloc(arena, length + 1, 1);

    if (copy && length)
        memcpy(copy, data, length);
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}
