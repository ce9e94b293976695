/* The tables that the server has open, each with its one writer, and the call through which every
 * protocol writes. Safe to share between threads. Callers have checked the token. */
#ifndef SERVE_TABLES_H
#define SERVE_TABLES_H

#include "base/slice.h"
#include "varve.h"
#include "varve/writer.h"

/* Rows for one table. */
struct delivery {
    const char *table;             /* "namespace.table" */
    struct ArrowArrayStream *rows; /* Moved. */

    /* The contract of the table, if it has to be created. Its schema is that of the rows. */
    const varve_property *settings;
    size_t setting_count;

    /* As in varve_adapt_options. */
    const char *const *tags;
    size_t tag_count;

    const char *batch_id; /* May be NULL. */
    bool is_fixed; /* The protocol says what the columns are, so the table is never adapted. */
};

struct tables;
struct varve_server;

/* Takes up what an earlier run left in the journal. */
varve_status tables_open(struct varve_server *server, struct tables **out, varve_error *err);

/* Commits what is in hand, and so makes every callback that is due. Fails if acknowledged rows
 * have been set aside, or are left in the journal. No other call may be under way. */
varve_status tables_close(struct tables *tables, varve_error *err);

/* Frees the writers that have long had no rows. */
void tables_close_idle(struct tables *tables);

/* Commits what the journal holds for the grant's namespaces. Those rows are acknowledged, so a
 * write that goes around the journal must come after them. */
struct grant;
varve_status tables_settle(struct tables *tables, const struct grant *grant, varve_error *err);

uint64_t tables_journal_bytes(struct tables *tables);

/* A hold on an open table. */
struct outlet;

/* `*out` is NULL if there is no such table. */
varve_status tables_find(struct tables *tables, const char *name, struct outlet **out,
                         varve_error *err);
varve_table *outlet_table(const struct outlet *outlet);
void outlet_release(struct outlet *outlet); /* Accepts NULL. */

/* A view of the table as it was last seen, for its schema and contract. It makes no request, so a
 * journal can go on through an outage; tables_find looks for a later version each second. */
varve_status table_glance(varve_table *table, varve_view **out, varve_error *err);

typedef __typeof__((varve_batch_options){0}.on_durable) durable_fn;

/* Creates or adapts the table, within the server's limits, and gives the rows to its writer. After
 * success, and only then, `on_durable` is called once. It never waits for room: VARVE_CONFLICT. */
varve_status tables_write(struct tables *tables, const struct delivery *delivery,
                          durable_fn on_durable, void *context, varve_error *err);

/* That `name` may be a namespace or the second part of a table's name. `kind` is for the message.
 */
varve_status name_check(struct slice name, const char *kind, varve_error *err);

/* Checks both parts of "namespace.table", and gives the first. */
varve_status name_split(const char *name, struct slice *namespace, varve_error *err);

#endif
