/* Changing a table's columns without rewriting its data. Files are matched to the schema by field
 * id, and an id is never used twice, so a name that comes back does not bring old values with it.
 */
#ifndef TABLE_EVOLVE_H
#define TABLE_EVOLVE_H

#include "table/table.h"

enum column_change_kind {
    COLUMN_ADD,
    COLUMN_RENAME,
    COLUMN_WIDEN,
    COLUMN_DROP,
    COLUMN_COMMENT,
};

struct column_change {
    enum column_change_kind kind;

    /* Names joined by dots, where "element", "key" and "value" lead into lists and maps. */
    const char *path;
    const char *new_name;     /* COLUMN_RENAME */
    const struct type *type;  /* COLUMN_ADD and COLUMN_WIDEN */
    const char *default_text; /* COLUMN_ADD; may be NULL. */
    const char *comment;      /* COLUMN_COMMENT; NULL for none. */
};

/* Lets a higher layer refuse the `schema` that would follow the base's. */
typedef varve_status (*schema_check)(void *context, const struct table_state *base,
                                     const struct type *schema, varve_error *err);

/* Makes the changes in order, in one commit. The contract follows its columns' new names. */
varve_status table_change_columns(struct table *table, const struct column_change *changes,
                                  size_t count, schema_check check, void *context,
                                  varve_error *err);

/* Refuses a schema in which a column has the name of one of the table's partition fields. */
varve_status columns_check_partition_names(const struct metadata *metadata,
                                           const struct type *schema, varve_error *err);

/* The field at a path as above. */
varve_status columns_find(struct type *schema, const char *path, struct field **out,
                          varve_error *err);

/* Adds, as optional fields at the end of their structs, those fields of `columns` at any depth
 * whose names the table lacks. Their ids are ignored. Commits nothing if it lacks none. */
varve_status table_add_columns(struct table *table, const struct type *columns, varve_error *err);

/* The schema that table_add_columns would give, in the arena. */
varve_status columns_after_adding(struct arena *arena, const struct table_state *state,
                                  const struct type *columns, struct type *out, varve_error *err);

/* Whether a reader that matches columns by name, and expects each to have its present type, could
 * misread a file of one of the table's earlier schemas. */
bool columns_have_evolved(const struct metadata *metadata);

#endif
