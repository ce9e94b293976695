/* DuckDB's types as ours, and ours in DuckDB's words. */
#ifndef SQL_DUCK_TYPES_H
#define SQL_DUCK_TYPES_H

#include "column/type.h"
#include "sql/duck/duck.h"

/* Gives the narrowest type that holds every value: SMALLINT becomes int, an ENUM a string.
 * VARVE_UNSUPPORTED if there is none. */
varve_status types_from_duck(duck_type type, struct arena *arena, struct type *out,
                             varve_error *err);

/* A struct of the columns. With `or_text`, one that has no such type is a string. */
varve_status types_from_schema(duck_schema schema, bool or_text, struct arena *arena,
                               struct type *out, varve_error *err);

void types_put_sql(const struct type *type, struct buf *out);

static inline bool types_has_zone(const struct type *type)
{
    return type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
}

#endif
