/* memory:// objects, which behave like those of a bucket and last as long as the backend. */
#ifndef STORE_MEMORY_H
#define STORE_MEMORY_H

#include "store/backend.h"

varve_status memory_backend_new(const struct runtime *runtime, struct backend **out,
                                varve_error *err);

#endif
