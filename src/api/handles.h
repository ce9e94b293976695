/* What is behind the public handles, and the calls that the files of this layer share. */
#ifndef API_HANDLES_H
#define API_HANDLES_H

#include "base/sized.h"
#include "column/vector.h"
#include "maintain/upkeeper.h"
#include "table/warehouse.h"
#include "varve/table.h"

struct varve_lake {
    atomic_size_t references;
    struct runtime runtime;
    struct store *store;
    struct warehouse *warehouse;
    struct upkeeper *upkeeper;
    char *location;
    bool has_own_memory_limit;

    struct arena arena;
    varve_property *session; /* Defaults for the session settings, already checked. */
    size_t session_count;
};

/* Holds a reference to each. */
struct varve_table {
    varve_lake *lake;
    struct table *table;
};

/* The contract's text is in the arena or the state. A view can embed one, and leave all but the
 * contract empty. */
struct varve_contract {
    struct contract contract;
    struct arena arena;
    struct table_state *state;
};

/* The state that a read should see, for table_state_release, and its contract under the lake's
 * session settings and then these. `contract` borrows from the state. */
varve_status lake_read_state(varve_table *table, const varve_property *settings, size_t count,
                             struct table_state **state, struct contract *contract,
                             varve_error *err);

/* The snapshot that a user names by its id in decimal, or by a tag. */
varve_status lake_find_version(const struct metadata *metadata, const char *version,
                               const struct snapshot **out, varve_error *err);

/* Ends a call that changes only metadata: passes `status` on, saying what failed to `verb`. */
varve_status lake_finish_change(varve_table *table, const char *verb, varve_status status,
                                varve_error *err);

/* The same, for a change that Delta's readers must see. If the log cannot follow, it fails with
 * VARVE_COMMIT_UNKNOWN, since any other failure says that the table is unchanged. */
varve_status lake_finish_published_change(varve_table *table, const char *verb, varve_status status,
                                          varve_error *err);

/* varve_table_create for a schema of our own types. */
varve_status lake_create_table(varve_lake *lake, const char *name,
                               const struct table_definition *definition, varve_table **out,
                               varve_error *err);

/* varve_table_drop, or with `only_rollup` varve_rollup_drop. `uuid` may be NULL. */
varve_status lake_drop_table(varve_lake *lake, const char *name, const char *uuid, bool only_rollup,
                             varve_error *err);

/* The routine maintenance that follows a commit of rows, if the caller and the table want it. */
varve_status lake_maintain_after_write(varve_table *table, varve_choice choice,
                                       const varve_progress *progress, varve_error *err);

/* Waits for the table's background maintenance, before work that would only race with it. */
void lake_settle(varve_table *table);

struct append_result;

/* What follows the commit of an append: maintenance, the head, and the caller's result. */
void lake_finish_append(varve_table *table, const varve_append_options *options,
                        const struct append_result *written, varve_append_result *result);

/* Column `i` of those that each input must have, lest its rows replace those of others; or NULL
 * after the last. */
const char *contract_input_key(const struct contract *contract, size_t i);

/* Refuses a caller's rows that lack one of those, if the table has dedup and it has no default. */
varve_status lake_check_input_keys(varve_table *table, const struct type *input, varve_error *err);

/* varve_table_append for a source of our own, which it does not close. */
varve_status lake_append(varve_table *table, struct batch_source *source,
                         const varve_append_options *options, varve_append_result *result,
                         varve_error *err);

#endif
