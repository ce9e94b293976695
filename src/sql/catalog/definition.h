/* The statements that would make a table or a view again. */
#ifndef SQL_CATALOG_DEFINITION_H
#define SQL_CATALOG_DEFINITION_H

#include "base/buf.h"
#include "column/type.h"
#include "varve/catalog.h"

/* A table's columns, in the arena. */
varve_status definition_read_columns(varve_table *table, struct arena *arena, struct type *out,
                                     varve_error *err);

/* Adds a column's default as a constant of SQL, or nothing. */
void definition_put_default(const struct field *field, struct buf *out);

varve_status definition_put_table(varve_table *table, struct buf *out, varve_error *err);
void definition_put_view(const varve_view_definition *view, struct buf *out);

#endif
