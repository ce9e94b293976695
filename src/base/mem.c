#include "base/mem.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Faulting in a block this large page by page costs more than most work done on it. */
#define HUGE_BLOCK_BYTES ((size_t)4 << 20)

/* Freeing more than 32 MiB at once teaches glibc nothing. */
#define LARGEST_ADAPTIVE_BLOCK_BYTES ((size_t)31 << 20)

/* The advice covers the allocator's whole mapping, which could not be resized once split. */
static void *prefer_huge_pages(void *memory, size_t bytes)
{
#ifdef MADV_HUGEPAGE
    if (memory && bytes >= HUGE_BLOCK_BYTES) {
        const size_t lead = (uintptr_t)memory % (uintptr_t)sysconf(_SC_PAGESIZE);
        madvise((char *)memory - lead, lead + bytes, MADV_HUGEPAGE);
    }
#else
    (void)bytes;
#endif
    return memory;
}

void *mem_resize(void *memory, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return NULL;
    return prefer_huge_pages(realloc(memory, bytes ? bytes : 1), bytes);
}

void *mem_alloc(size_t count, size_t size)
{
    return mem_resize(NULL, count, size);
}

void *mem_zalloc(size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return NULL;
    return prefer_huge_pages(calloc(bytes ? bytes : 1, 1), bytes);
}

void mem_free(void *memory)
{
    free(memory);
}

/* glibc returns freed memory to the system, to be faulted in again by the next commit, until it has
 * seen a large block freed; then it keeps up to twice that size. The block is never touched. */
void mem_expect_large_blocks(void)
{
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) /* Which would touch all its shadow. */
    void *volatile block = valloc(LARGEST_ADAPTIVE_BLOCK_BYTES);

    free(block);
#endif
}

/* Finds the first line of a file that starts with `prefix`. */
static bool read_line(const char *path, const char *prefix, char line[PATH_MAX])
{
    FILE *file = fopen(path, "re");
    bool found = false;

    if (!file)
        return false;
    while (!found && fgets(line, PATH_MAX, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    fclose(file);
    return found;
}

static uint64_t read_limit(const char *group, const char *name)
{
    char path[2 * PATH_MAX];
    char line[PATH_MAX];

    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, name);

    const uint64_t limit = read_line(path, "", line) ? strtoull(line, NULL, 10) : 0;
    return limit ? limit : UINT64_MAX;
}

uint64_t mem_available_bytes(void)
{
    const uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t least = read_limit("/memory", "memory.limit_in_bytes");
    struct rlimit space;
    char line[PATH_MAX];

    if (getrlimit(RLIMIT_AS, &space) == 0)
        least = MIN(least, space.rlim_cur);
    if (read_line("/proc/self/cgroup", "0::", line)) {
        char *group = line + strlen("0::");

        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            *end = '\0';
            const uint64_t limit = read_limit(group, "memory.max");
            least = MIN(least, limit);
        }
    }
    return MIN(least, machine);
}

char *mem_strndup(const char *text, size_t length)
{
    char *copy = mem_alloc(length + 1, 1);

    if (!copy)
        return NULL;
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *mem_strdup(const char *text)
{
    return mem_strndup(text, strlen(text));
}

char *mem_format(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *text = length < 0 ? NULL : mem_alloc((size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

varve_status mem_grow(void *items_pointer, size_t *capacity, size_t needed, size_t size,
                      varve_error *err)
{
    if (needed <= *capacity)
        return VARVE_OK;

    char *items;
    memcpy(&items, items_pointer, sizeof items);
    const size_t grown = MAX(needed, *capacity + *capacity / 2 + 4);
    items = mem_resize(items, grown, size);
    if (!items)
        return error_no_memory(err);
    memset(items + *capacity * size, 0, (grown - *capacity) * size);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return VARVE_OK;
}
