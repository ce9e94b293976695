/* The objects that one expiry commit let go of, waiting out the grace period.
 *
 * A list is metadata/expired/<time in ms>-<version>-<uuid>.list: an XXH3-64 of the rest, then
 * locations that each end in a zero byte. It is written before its commit and deleted after its
 * objects, so a process may die at any point. It only proposes: its commit may never have landed,
 * so whoever acts on it checks each object against the table as it is then. */
#ifndef MAINTAIN_EXPIRED_LIST_H
#define MAINTAIN_EXPIRED_LIST_H

#include "maintain/attached.h"
#include "table/commit/transaction.h"

/* For a hook: stores the locations from number `first` on, for the commit that follows `base`. */
varve_status expired_list_write(struct transaction *transaction, const struct table_state *base,
                                const struct intern *locations, uint32_t first, varve_error *err);

/* The same outside any commit, for objects that something other than a snapshot has let go of. */
varve_status expired_list_propose(const struct table_state *state, const struct intern *locations,
                                  varve_error *err);

struct expired_list {
    const char *location;
    int64_t time_us;
    int64_t version; /* That its commit makes. */
};

/* All zero is empty. */
struct expired_lists {
    struct expired_list *items; /* Oldest first. */
    size_t count;
    struct store_listing listing;
};

varve_status expired_lists_find(const struct table_state *state, struct expired_lists *out,
                                varve_error *err);
void expired_lists_reset(struct expired_lists *lists);

/* Adds the list's locations. One that is gone or damaged has none; its objects are orphans. */
varve_status expired_list_read(struct store *store, const struct expired_list *list,
                               struct intern *locations, varve_error *err);

/* The same for all the lists of a table. */
varve_status expired_lists_read_all(const struct table_state *state, struct intern *locations,
                                    varve_error *err);

/* Whether a path below a table's folder is that of a list. */
bool expired_list_has_path(const char *path);

#endif
