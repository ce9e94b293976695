/* Public structs across versions: a caller may have been compiled with older or newer headers. */
#ifndef BASE_SIZED_H
#define BASE_SIZED_H

#include <stddef.h>

#include "base/error.h"

/* Copies a caller's options, which lead with `struct_size` and may be NULL, into a struct of this
 * version. Fields that the caller's lacks are zero; one that ours lacks must be. */
varve_status options_read(const void *given, void *out, size_t size, varve_error *err);

/* Copies as much of a result as the caller's struct, which may be NULL, has room for. */
void result_write(void *given, const void *result, size_t size);

/* VARVE_UNSUPPORTED unless the `size` bytes, which only a later version can read, are all zero. */
varve_status reserved_check(const void *reserved, size_t size, varve_error *err);

#endif
