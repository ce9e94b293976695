/* Many small allocations that are freed together. All zero is empty. Memory comes back zeroed and
 * aligned for any type, and never moves. NULL means out of memory. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stddef.h>

#include "base/error.h"

struct arena {
    struct arena_block *newest;
    size_t bytes; /* Taken from the allocator so far. */
};

void arena_reset(struct arena *arena);
void *arena_alloc(struct arena *arena, size_t count, size_t size);

/* The copy is followed by a zero byte, so it can serve as a C string. */
void *arena_copy(struct arena *arena, const void *data, size_t length);
char *arena_strdup(struct arena *arena, const char *text);
char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Points `pointer` at `count` zeroed elements, and yields a status. */
#define ARENA_NEW(arena, pointer, count, err) \
    (((pointer) = arena_alloc(arena, count, sizeof *(pointer))) ? VARVE_OK : error_no_memory(err))

#endif
