/* The reads that plan/ends.h asks for. Which is cheapest, and whether any holds, shows only when
 * DuckDB has handed the filter over. */
#ifndef SQL_SCAN_ENDS_H
#define SQL_SCAN_ENDS_H

#include "sql/catalog/tables.h"

/* What varve_scan's argument `ends` says. */
struct ends_read {
    bool earliest;
    bool with_ties;
    bool of_table; /* The query needs so many rows in all, and not of each series. */
    bool is_exact; /* It has no pick, or no sort, of its own, so other rows will not do. */

    bool takes_filter; /* DuckDB might apply what is left of it by a join, which loses the order. */
    const char *ranked_by; /* If set, the ends are of this column or expression, not of time. */

    /* The columns by which it orders the table's rows, if the scan may be able to. */
    const char **order;
    size_t order_count;
};

varve_status ends_parse(varve_sql *sql, const char *text, struct arena *arena,
                        struct ends_read *out, varve_error *err);

struct binding;

/* Opens the scan of such a binding, of which DuckDB wants these columns. `options` are those for
 * all rows that pass the filter. */
varve_status ends_open(const struct binding *binding, const struct pin *pin, const idx_t *wanted,
                       size_t count, varve_scan_options options, varve_scan **out,
                       varve_error *err);

/* For EXPLAIN, which does not open the scan. Of any binding. */
const char *ends_expected_route(const struct binding *binding);

varve_status ends_refuse(varve_error *err);

#endif
