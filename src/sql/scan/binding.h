/* One use of a lake table in a plan: a call of the table function varve_scan.
 *
 * A binding holds no snapshot, so a plan can be kept and run again; each run pins the table.
 *
 * Some reads give a right answer only if the scan applies the whole WHERE clause first. They
 * declare their results as "#0", "#1" and so on, followed by the table's columns under their own
 * names for the WHERE clause to use. If DuckDB still asks for one of those when the scan starts, a
 * filter was left over, and the read is given up.
 *
 * DuckDB's optimiser knows nothing of the filters that a binding took over. It would merge two
 * calls whose positional arguments are equal, so ours are all named. It may also copy part of a
 * plan by binding again, which would lose them; such a bind is refused, and if the optimiser does
 * not carry on without the copy, the plan is declined; see query.h. */
#ifndef SQL_SCAN_BINDING_H
#define SQL_SCAN_BINDING_H

#include "sql/catalog/tables.h"
#include "sql/scan/ends.h"
#include "varve/aggregate.h"

enum read_mode {
    READ_ALL,
    READ_LATEST,        /* What latest() gives: filters apply afterwards. */
    READ_LATEST_WHERE,  /* At least the `ends` of the rows that pass WHERE. */
    READ_GROUPED_WHERE, /* Aggregates of those. */
    READ_TO_CHANGE,     /* All rows, with their addresses as two more columns. */
    READ_WINDOW_WHERE,  /* Those that pass WHERE, and windows over them; see windows.h. */
    READ_ASOF_WHERE,    /* Rows, each with its match among another table's that pass WHERE. */
    READ_PROBED_WHERE,  /* At least the matches among those for some keys and times. */
    READ_CHANGES,       /* What changes() gives. */
    READ_SPANS,         /* At least the rows within some spans of time. */
    READ_MODE_COUNT
};

/* With the argument `ordered`: a number that rises in the order of the scan. */
#define ORDER_COLUMN "#order"

struct bound_column {
    const char *name;   /* As DuckDB knows it. */
    struct field field; /* Named as in the scan's result. */
    bool before_read;   /* A filter on it belongs to the WHERE clause of a rewritten read. */
    bool commutes;      /* A filter on it gives the same rows before the read as after. */
    bool is_hugeint;    /* To DuckDB, though the scan gives it as a decimal of 38 digits. */
    bool is_order;      /* It is ORDER_COLUMN, which the table does not hold. */
};

struct binding {
    atomic_size_t references; /* DuckDB may let go of a binding before a scan of it. */
    varve_sql *sql;
    struct arena arena;
    uint64_t execution_number;
    const char *table;
    uint64_t fingerprint;
    bool takes_filters;
    bool may_be_direct;
    bool takes_any_order; /* Even within a series. */

    enum read_mode mode;
    uint64_t newest;       /* Rows, or for READ_GROUPED_WHERE buckets. */
    const char **not_null; /* READ_LATEST_WHERE must reach past the nulls of these. */
    size_t not_null_count;
    struct ends_read ends;
    varve_aggregate_options grouping;
    const struct window_binding *window;
    const char *since; /* These two are for READ_CHANGES, and may be NULL. */
    const char *until;

    /* See zone_edges.h. In a zone, a day need not be 24 hours. */
    const char *bucket_zone; /* NULL for UTC. */
    const char *bucket_unit; /* Of date_trunc; NULL for time_bucket. */
    int32_t bucket_days;

    bool needs_modern_times; /* For buckets to be wider than a microsecond; see time_grain.h. */

    struct bound_column *columns;
    size_t column_count;

    varve_filter *filters;
    size_t filter_count;
    size_t filter_capacity;
    bool took_filter_over;
    bool filter_left_over;
    bool declined_filter; /* Of any kind, so DuckDB applies it. */

    const char *route_taken; /* Once a scan of it has run. */
};

/* The value of varve_scan's `mode` argument. */
const char *read_mode_name(enum read_mode mode);

/* Declares the arguments of varve_scan. */
varve_status binding_declare_arguments(duck_factory factory,
                                       duckdb_v2_function_signature_handle signature,
                                       varve_error *err);

/* Fills in a new binding from the arguments of its call, and pins its table. */
varve_status binding_read_call(struct binding *binding, duckdb_v2_function_bind_info_handle info,
                               const struct pin **pin, varve_error *err);

/* DuckDB's bind callback. */
void binding_bind(duckdb_v2_function_bind_info_handle call,
                  duckdb_v2_table_function_bind_info_handle result, duck_context context,
                  duck_error *slot);

void binding_release(struct binding *binding);

static inline varve_status binding_refuse_groups(varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "no aggregate route, because only DuckDB can apply part of the filter");
}

/* The conjunction of the filters so far; borrowed. */
static inline varve_filter binding_filter(const struct binding *binding)
{
    return (varve_filter){.children = binding->filters, .child_count = binding->filter_count};
}

#endif
