/* For the fault sweeps and the simulation: stores that share their memory:// objects, and calls
 * that fail, lose their reply or stall. Set both up before the store is used by several threads. */
#ifndef STORE_INTERCEPT_H
#define STORE_INTERCEPT_H

#include "store/store.h"

/* From now on `store` sees the memory:// objects of `owner`, which must outlive it. Their times
 * come from the owner's clock. */
void store_share_memory(struct store *store, struct store *owner);

enum store_call {
    STORE_GET,
    STORE_LIST,
    STORE_STAT,
    STORE_READ, /* A range of an open file. */
    STORE_PUT,  /* A whole object, or the finish of a writer. */
    STORE_WRITE,
    STORE_SYNC,
    STORE_REPLACE,
    STORE_CREATE,
    STORE_DELETE,
};

/* Either function may be NULL. They run on the calling thread with no lock held, so they may block
 * or use another store. */
struct store_interceptor {
    /* A failure is the call's result, and the call is not made. */
    varve_status (*before)(void *context, enum store_call call, const char *location,
                           varve_error *err);

    /* Runs when the call has succeeded. A failure is its result all the same: a lost reply, which
     * for STORE_CREATE becomes VARVE_COMMIT_UNKNOWN unless it is VARVE_EXISTS. */
    varve_status (*after)(void *context, enum store_call call, const char *location,
                          varve_error *err);
    void *context;
};

void store_intercept(struct store *store, struct store_interceptor interceptor);

#endif
