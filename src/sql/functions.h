/* Our functions, as DuckDB runs them on any rows in any order. */
#ifndef SQL_FUNCTIONS_H
#define SQL_FUNCTIONS_H

#include "column/vector.h"
#include "sql/session.h"
#include "sql/tokens.h"

/* The aggregates of column/measure.h. */
varve_status measures_register(varve_sql *sql, varve_error *err);

/* Scalars that finish what counter_state gives: counter_diff_after and counter_rate_after. */
varve_status counters_register(varve_sql *sql, varve_error *err);

/* The casts of nanosecond times, and their arithmetic with intervals. */
varve_status nanoseconds_register(varve_sql *sql, varve_error *err);

/* Makes those of the functions written in SQL that a statement names. */
varve_status macros_make_named(varve_sql *sql, const struct tokens *statement, varve_error *err);

/* If the lake has its own clock, lets the statement read that one. */
varve_status clock_follow_lake(varve_sql *sql, const struct tokens *statement, varve_error *err);

/* `type` has no parameters. `fallback` is the text of a default, or NULL for none. */
varve_status signature_add(duck_factory factory, duckdb_v2_function_signature_handle signature,
                           const char *name, DUCKDB_V2_LOGICAL_TYPE_ID type, const char *fallback,
                           varve_error *err);
varve_status signature_returns(duck_factory factory, duckdb_v2_function_signature_handle signature,
                               DUCKDB_V2_LOGICAL_TYPE_ID type, varve_error *err);

/* Gets the rows of a vector in any layout. */
varve_status duck_view(duck_vector vector, duckdb_v2_vector_view *out, varve_error *err);

/* Where a row's value is among the view's data. False if it is null. */
static inline bool duck_view_find(const duckdb_v2_vector_view *view, size_t row, size_t *slot)
{
    *slot = view->sel ? view->sel[row] : row;
    return !view->validity || (view->validity[*slot / 64] >> (*slot % 64) & 1);
}

/* Copies a flat vector into the rows of `to` from `offset` on. It holds 8-byte values, binary, or
 * structs or lists of those. */
varve_status duck_copy_vector(const struct vector *from, duck_vector to, size_t offset,
                              varve_error *err);

#endif
