/* The values of a query's parameters. */
#ifndef SQL_STATEMENT_PARAMETERS_H
#define SQL_STATEMENT_PARAMETERS_H

#include "base/arena.h"
#include "sql/duck/duck.h"
#include "varve_sql.h"

/* All zero is empty. */
struct parameters {
    const char **names; /* Borrowed. Each may be NULL. */
    duck_value *values;
    size_t count;
    const varve_property *texts; /* Borrowed, if they were given as text. */
};

/* Makes room for `count`, all NULL. */
varve_status parameters_init(struct parameters *parameters, size_t count, varve_error *err);
varve_status parameters_read(duck_factory factory, const varve_sql_options *options,
                             struct parameters *out, varve_error *err);
void parameters_reset(struct parameters *parameters);

/* DuckDB would round the text 0.4 to suit an integer beside it. So text that is written as a number
 * becomes one, unless `places`, which may be NULL, has another kind of type for it. */
bool parameters_may_be_numbers(const struct parameters *parameters);
varve_status parameters_choose_types(duck_factory factory, duck_schema places,
                                     struct parameters *parameters, varve_error *err);

/* The value of $name or $1, given without the sign; or NULL. `parameters` may be NULL. */
duck_value parameters_find(const struct parameters *parameters, struct slice name);

/* Of a parameter's value; INVALID for a null. */
DUCKDB_V2_LOGICAL_TYPE_ID parameters_type(duck_value value);

/* The values that one statement uses, as DuckDB takes them. They are borrowed, and the names are
 * the statement's. All zero is empty. */
struct arguments {
    duckdb_v2_identifier_t *names;
    duck_value *values;
    size_t count;
};

/* `parameters` may be NULL. */
varve_status arguments_match(const struct parameters *parameters, duck_statement statement,
                             struct arguments *out, varve_error *err);
void arguments_reset(struct arguments *arguments);

#endif
