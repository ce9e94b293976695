/* DuckDB's expressions as the scan's, wherever the two mean exactly the same.
 *
 * Only bound expressions are read, in which DuckDB has chosen every type and made every cast
 * explicit. Here VARVE_UNSUPPORTED means that an expression stays with DuckDB. */
#ifndef SQL_SCAN_TRANSLATE_H
#define SQL_SCAN_TRANSLATE_H

#include "column/expression/expression.h"
#include "sql/plan/lake_select.h"

struct translation {
    const varve_sql *sql;
    struct arena *arena;

    /* The column that a reference stands for, or NULL if it cannot be used. */
    const struct field *(*column_of)(const void *context, duck_expression reference);
    const void *context;
};

/* A HUGEINT becomes decimal(38, 0). */
varve_status translate_bound(const struct translation *translation, duck_expression expression,
                             const struct expression **out, varve_error *err);

/* Its text, in the arena; NULL if out of memory. */
const char *translate_text(struct arena *arena, const struct expression *expression);

/* For an expression of the syntax tree over the columns of a table. DuckDB shows bound expressions
 * only as the filters of a scan, so this prepares a query that has it in one. The result holds
 * nothing that could differ when a plan runs again. NULL if there is none. */
const struct expression *translate_tree(const struct lake_select *select, const json_t *expression,
                                        struct arena *arena);

/* The same over the outputs of an aggregating read, which get these names. */
const struct expression *translate_outputs(const struct lake_select *select,
                                           const struct route *route, const char *const *names,
                                           const json_t *expression, struct arena *arena);

/* Whether an expression calls only what the scan may take, none of which depends on the moment. */
bool translate_is_lasting(const struct lake_select *select, const json_t *expression);

/* While that query is prepared, its filter goes here. */
struct probe {
    struct arena *arena;
    const char *const *names; /* For the read's columns; NULL if they keep their own. */
    const struct expression *found;
};

void translate_probed(const struct translation *translation, duck_expression filter,
                      struct probe *probe);

#endif
