/* rest answers the requests of Iceberg's REST catalog protocol, without its HTTP. A client's commit
 * is a transaction like Varve's own, so the two meet at the same commit point.
 *
 * - Whatever location a request adds is inside its table's folder, and is checked before it is
 * read.
 * - What Varve keeps in properties, summaries and tags is changed only by Varve.
 * - Nothing is committed that Varve could not open again.
 * - A fault in a request is VARVE_INVALID, never VARVE_CORRUPT.
 * - Once something may have been stored, every failure is VARVE_COMMIT_UNKNOWN. */
#ifndef REST_REST_H
#define REST_REST_H

#include "base/json_reader.h"
#include "maintain/upkeep.h"
#include "varve/rest.h"

/* The request's name is in full. */
varve_status rest_answer(const struct upkeep *upkeep, const varve_rest_request *request,
                         struct buf *reply, varve_error *err);

/* For an operation that succeeded, but whose reply could not be made. */
varve_status rest_reply_lost(varve_rest_operation operation, varve_error *err);

/* The rest is for this folder. */

struct rest_call {
    const struct upkeep *upkeep;
    const varve_rest_request *request;
    struct catalog *catalog;
    struct store *store;
    const char *name;
    const char *folder;
    int64_t now_ms;
    json_t *body;
    struct arena arena;
    struct json_reader reader; /* Of the body, into the arena. */
    struct json_writer reply;
};

/* rest.c */

/* The reader's status, as a fault of the request. */
varve_status rest_read_status(const struct rest_call *call);
varve_status rest_check_may_create(const struct rest_call *call, varve_error *err);

/* `before` may be NULL. */
varve_status rest_check_columns(const struct rest_call *call, const struct type *before,
                                const struct type *after, varve_error *err);

/* tables.c and views.c */

varve_status rest_load_table(struct rest_call *call, varve_error *err);
varve_status rest_create_table(struct rest_call *call, varve_error *err);
varve_status rest_update_table(struct rest_call *call, varve_error *err);
varve_status rest_register_table(struct rest_call *call, varve_error *err);
varve_status rest_load_view(struct rest_call *call, varve_error *err);
varve_status rest_create_view(struct rest_call *call, varve_error *err);
varve_status rest_replace_view(struct rest_call *call, varve_error *err);

/* updates.c. All that is read is in the call's arena. */

struct rest_commit {
    struct change change;
    bool creates;
};

varve_status rest_read_commit(struct rest_call *call, struct rest_commit *out);
varve_status rest_read_creation(struct rest_call *call, struct change *out);

/* statistics.c */

/* The `other_members` of `next` under the body's updates of statistics, and without those of
 * snapshots that it lacks. NULL if they stay as they are. */
varve_status rest_update_statistics(struct rest_call *call, const struct metadata *next,
                                    const char **out, varve_error *err);
varve_status rest_check_statistics(struct rest_call *call, const struct metadata *metadata,
                                   varve_error *err);

/* admit.c */

/* Whether a property, a key of a summary or a tag is Varve's. */
bool rest_name_is_reserved(const char *name);

/* Whether `next` may follow `base`, which is NULL for a new table. Reads none of its files. */
varve_status rest_admit(struct rest_call *call, const struct table_state *base,
                        const struct metadata *next, varve_error *err);

/* files.c */

/* Fails unless `location` is inside `folder`, also when links are followed. `what` names it. */
varve_status rest_check_inside(const char *folder, const char *location, const char *what,
                               varve_error *err);

/* Checks all that the new snapshots of `next` reach and `base` did not, and makes it durable. */
varve_status rest_admit_files(struct rest_call *call, const struct table_state *base,
                              const struct metadata *next, varve_error *err);

#endif
