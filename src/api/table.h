/* What is behind the public handles of a table and its contract. */
#ifndef API_TABLE_H
#define API_TABLE_H

#include "api/lake.h"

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

/* Takes over the reference to `table`, whatever happens. */
varve_status lake_wrap_table(varve_lake *lake, struct table *table, varve_table **out,
                             varve_error *err);

/* The state that a read should see, for table_state_release, and its contract under the lake's
 * session settings and then these. `contract` borrows from the state. */
varve_status lake_read_state(varve_table *table, const varve_property *settings, size_t count,
                             struct table_state **state, struct contract *contract,
                             varve_error *err);

/* Waits for the table's background maintenance, before work that would only race with it. */
void lake_settle(varve_table *table);

#endif
