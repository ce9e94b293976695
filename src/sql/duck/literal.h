/* DuckDB's constants as the literals of a scan's filter. */
#ifndef SQL_DUCK_LITERAL_H
#define SQL_DUCK_LITERAL_H

#include "base/arena.h"
#include "column/type.h"
#include "sql/duck/duck.h"
#include "varve/scan.h"

/* Functions of a timestamp that never fall, so that comparing one picks a range of times. */
enum time_form {
    FORM_ITSELF,
    FORM_DAY, /* This and the next are in UTC. */
    FORM_YEAR,
    FORM_SECONDS,
    FORM_MILLISECONDS, /* The nearest. */
    FORM_MICROSECONDS
};

/* A column, perhaps under a cast that keeps the order of its values. */
struct operand {
    const struct field *field;
    DUCKDB_V2_LOGICAL_TYPE_ID compared_as;
    enum time_form form;
};

/* Its bytes go in the arena. VARVE_UNSUPPORTED, with no message, if the scan would not compare it
 * with the operand just as DuckDB does. */
varve_status literal_read(struct arena *arena, const struct operand *operand, duck_value value,
                          varve_literal *out, varve_error *err);

/* For an operand that has a form: the first time at which it reaches the value, and the first at
 * which it is above. It may be VARVE_UNSUPPORTED in the same way. */
varve_status literal_read_times(const struct operand *operand, duck_value value,
                                int64_t *reaches_us, int64_t *passes_us, varve_error *err);

#endif
