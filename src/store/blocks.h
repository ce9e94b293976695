/* Ranges of remote objects, kept in the runtime's cache as aligned blocks. store_prefetch is
 * defined beside this. */
#ifndef STORE_BLOCKS_H
#define STORE_BLOCKS_H

#include "store/backend.h"

/* The file_read method of the remote backends. */
varve_status blocks_read(struct store_file *file, uint64_t offset, size_t length, void *out,
                         varve_error *err);

#endif
