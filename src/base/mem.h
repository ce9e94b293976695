/* All allocation goes through here. Sizes are checked for overflow, and NULL always means
 * failure, even for a size of zero. The fault tests wrap malloc, calloc and realloc at link time.
 */
#ifndef BASE_MEM_H
#define BASE_MEM_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

void *mem_alloc(size_t count, size_t size);
void *mem_zalloc(size_t count, size_t size);
void *mem_resize(void *memory, size_t count, size_t size);
void mem_free(void *memory);
char *mem_strdup(const char *text);
char *mem_strndup(const char *text, size_t length);
char *mem_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Tells the allocator that blocks of many megabytes will be freed and wanted again. */
void mem_expect_large_blocks(void);

/* The machine's memory, or less if the process's control group or address space allows less. */
uint64_t mem_available_bytes(void);

/* Points `pointer` at `count` zeroed elements, and yields a status. */
#define MEM_NEW(pointer, count, err) \
    (((pointer) = mem_zalloc(count, sizeof *(pointer))) ? VARVE_OK : error_no_memory(err))

/* Grows `items` to hold at least `needed` elements. New ones are zeroed; a failure leaves the
 * array as it was. */
#define MEM_GROW(items, capacity, needed, err) \
    mem_grow(&(items), &(capacity), needed, sizeof *(items), err)

varve_status mem_grow(void *items_pointer, size_t *capacity, size_t needed, size_t size,
                      varve_error *err);

#endif
