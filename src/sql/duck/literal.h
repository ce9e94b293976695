/* DuckDB's constants as the literals of a scan's filter. */
#ifndef SQL_DUCK_LITERAL_H
#define SQL_DUCK_LITERAL_H

#include "base/arena.h"
#include "column/type.h"
#include "sql/duck/duck.h"
#include "varve/scan.h"

/* A column, perhaps under a cast that keeps the order of its values. */
struct operand {
    const struct field *field;
    DUCKDB_V2_LOGICAL_TYPE_ID compared_as;
    bool is_day_of_time; /* A timestamp cast to a date. */
};

/* Its bytes go in the arena. VARVE_UNSUPPORTED, with no message, if the scan would not compare it
 * with the operand just as DuckDB does. */
varve_status literal_read(struct arena *arena, const struct operand *operand, duck_value value,
                          varve_literal *out, varve_error *err);

#endif
