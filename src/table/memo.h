/* What the states of one table handle remember of its derived objects from version to version.
 * Counted by reference and safe to share between threads. Whoever takes an item must check that it
 * holds for the snapshot in hand. */
#ifndef TABLE_MEMO_H
#define TABLE_MEMO_H

#include <pthread.h>

#include "base/cache.h"

enum memo_slot {
    MEMO_HEAD,
    MEMO_LAST_VALUES,
    MEMO_STORED_STAMP, /* Of the last values in the store. */
    MEMO_SLOTS,
};

struct memo {
    struct cache_item item;
    atomic_bool latest_was_asked;  /* For a few series, since the last values were last kept. */
    atomic_bool too_many_series;   /* The last values do not fit in memory. */
    atomic_bool stored_after_head; /* The last values were stored since the head was. */

    pthread_mutex_t lock;
    struct cache_item *slots[MEMO_SLOTS];
};

varve_status memo_new(struct memo **out, varve_error *err);

/* Accepts NULL. */
void memo_release(struct memo *memo);

/* A new reference to the object that starts with the slot's item, or NULL. */
void *memo_get(struct memo *memo, enum memo_slot slot);

/* The memo takes a reference of its own. NULL empties the slot. */
void memo_put(struct memo *memo, enum memo_slot slot, struct cache_item *item);

#endif
