/* Files on a local or network file system. An object that is replaced or created appears whole or
 * not at all, and creating fails if the name is taken. sync.h makes files survive power loss. */
#ifndef STORE_LOCAL_LOCAL_H
#define STORE_LOCAL_LOCAL_H

#include "store/backend.h"

varve_status local_backend_new(const struct runtime *runtime, struct backend **out,
                               varve_error *err);

/* Reads exactly `length` bytes. `path` is for messages. */
varve_status local_read_at(int fd, const char *path, uint64_t offset, size_t length, uint8_t *out,
                           varve_error *err);

/* Makes the folders that lead to `path`. */
varve_status local_make_folders_for(const char *path, varve_error *err);

#endif
