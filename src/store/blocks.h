/* Ranges of remote objects, kept in the runtime's cache as aligned blocks. */
#ifndef STORE_BLOCKS_H
#define STORE_BLOCKS_H

#include "store/backend.h"

/* The file_read method of the remote backends. */
varve_status blocks_read(struct store_file *file, uint64_t offset, size_t length, void *out,
                         varve_error *err);

varve_status blocks_prefetch(struct store *store, const struct store_range *ranges, size_t count,
                             varve_error *err);

#endif
