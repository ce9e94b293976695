/* The values of a query's parameters, from one row of Arrow data. */
#ifndef SQL_STATEMENT_PARAMETERS_H
#define SQL_STATEMENT_PARAMETERS_H

#include "sql/duck/duck.h"

/* All zero is empty. */
struct parameters {
    const struct ArrowSchema *schema; /* Borrowed. */
    duck_value *values;
    size_t count;
};

/* Both Arrow structs may be NULL. */
varve_status parameters_read(duck_factory factory, const struct ArrowSchema *schema,
                             const struct ArrowArray *row, struct parameters *out,
                             varve_error *err);
void parameters_reset(struct parameters *parameters);

bool parameters_is_text(const struct parameters *parameters, size_t position);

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
