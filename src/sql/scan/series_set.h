/* The series that a first query has chosen, as a filter of the scan; see rule/key_filters.c.
 *
 * A WHERE clause has the term varve_series(number, condition, row(keys)), whose value is just that
 * of the condition. So it is right wherever DuckDB evaluates it. A scan that is offered it takes
 * the set of that number in its place. With a null for the number it takes the condition, which
 * is then only hidden from DuckDB's optimiser. */
#ifndef SQL_SCAN_SERIES_SET_H
#define SQL_SCAN_SERIES_SET_H

#include "base/intern.h"
#include "sql/catalog/tables.h"

#define SERIES_FUNCTION "varve_series"
#define SERIES_SET_MAX_KEYS 8

/* All zero is no set. */
struct series_set {
    struct arena arena;
    size_t key_count;
    const struct field *keys[SERIES_SET_MAX_KEYS]; /* The pin's. */
    struct buf values;                             /* varve_literal, row by row. */
    struct intern known;                           /* The same rows, each once. */
    size_t rows_read;
};

varve_status series_function_register(struct engine *engine, varve_error *err);

/* Of a table with a time column, from its latest values. With a `key`, which may be NULL, it counts
 * the values of that column. */
varve_status series_count(const struct pin *pin, const char *key, uint64_t *out, varve_error *err);

/* Reads a result whose columns are keys of the table. Too many rows leave no set. */
varve_status series_set_read(const struct pin *pin, duckdb_v2_result_handle result,
                             struct series_set *out, varve_error *err);
void series_set_reset(struct series_set *set);

/* The set as a filter on these columns, one for each key, all in `arena`. VARVE_UNSUPPORTED, with
 * no message, if it would not be a quick one. */
varve_status series_set_make_filter(const struct series_set *set,
                                    const struct field *const *columns, struct arena *arena,
                                    varve_filter *out, varve_error *err);

#endif
