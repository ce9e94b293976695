/* Deletes objects of one table many at a time. */
#ifndef MAINTAIN_DELETION_H
#define MAINTAIN_DELETION_H

#include "base/intern.h"
#include "store/store.h"

/* The caller sets the first three fields and zeroes the rest. */
struct deletion {
    struct store *store;
    const char *folder; /* Resolved. */
    bool dry_run;

    uint64_t objects; /* These two count what is known to have gone. */
    uint64_t bytes;

    struct intern waiting;
    uint64_t waiting_bytes;
};

/* Passes over an object that lies outside the folder once links are followed. */
varve_status deletion_add(struct deletion *deletion, const char *location, uint64_t size,
                          varve_error *err);

/* Deletes what is still waiting, and any partition folder that this empties. */
varve_status deletion_flush(struct deletion *deletion, varve_error *err);
void deletion_reset(struct deletion *deletion);

#endif
