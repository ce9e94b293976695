/* Folders whose objects are read from a copy elsewhere. All zero is empty. Safe to share between
 * threads, since the list only grows, and at its head. */
#ifndef STORE_MIRRORS_H
#define STORE_MIRRORS_H

#include <stdatomic.h>

#include "base/arena.h"

struct mirrors {
    struct mirror *_Atomic newest;
};

varve_status mirrors_add(struct mirrors *mirrors, const char *original, const char *copy,
                         varve_error *err);
void mirrors_reset(struct mirrors *mirrors);

/* Points `*location` at its copy, if it has one. The text then lives in `arena`. */
varve_status mirrors_apply(const struct mirrors *mirrors, const char **location,
                           struct arena *arena, varve_error *err);

#endif
