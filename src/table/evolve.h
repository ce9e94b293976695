/* Changing a table's columns. Files are matched to the schema by field id, and an id is never used
 * twice, so a name that comes back does not bring old values with it. A column that is widened
 * further than Iceberg allows gets a new id, and needs write/change/reshape.h. */
#ifndef TABLE_EVOLVE_H
#define TABLE_EVOLVE_H

#include "table/commit/transaction.h"
#include "table/layout.h"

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

/* The parts apply in this order, and any may be empty. */
struct evolution {
    const struct column_change *changes; /* The contract follows its columns' new names. */
    size_t count;

    /* Those of its fields, at any depth, whose names the table lacks are added as optional ones at
     * the end of their structs. Their ids are ignored. */
    const struct type *wanted;

    /* The fields of these names are widened towards these types, as varve/adapt.h says. With it,
     * new columns may have nanoseconds whatever the format version. */
    const struct type *widest;
    bool widens_sums; /* Whole decimals become doubles too. */

    struct layout_change layout;
};

struct evolution_plan {
    struct change change;      /* Without updates if there is nothing to do. */
    const struct type *schema; /* Afterwards. */
    bool rewrites;
};

/* The plan is in the arena. No I/O. */
varve_status evolution_plan(struct arena *arena, const struct table_state *base,
                            const struct evolution *evolution, struct evolution_plan *out,
                            varve_error *err);

/* For a hook: adds a plan that needs no rewrite to the attempt. */
varve_status evolution_commit(struct transaction *transaction, const struct table_state *base,
                              const struct evolution_plan *plan, varve_error *err);

/* Both of these, in one commit or none, for what cannot need a rewrite or harm a rollup. */
varve_status table_evolve(struct table *table, const struct evolution *evolution, varve_error *err);

/* A transaction_hook that does as table_alter, whose context is a `struct properties`. */
varve_status settings_change(void *context, struct transaction *transaction,
                             const struct table_state *base, varve_error *err);

/* The id that a top-level column, which once had this one, has after all rewrites. */
int32_t columns_current_id(const struct metadata *metadata, int32_t id);

/* Refuses a schema in which a column has the name of one of the table's partition fields. */
varve_status columns_check_partition_names(const struct metadata *metadata,
                                           const struct type *schema, varve_error *err);

/* The field at a path as above. */
varve_status columns_find(struct type *schema, const char *path, struct field **out,
                          varve_error *err);

/* The schema that an evolution with just `wanted` would give, in the arena. */
varve_status columns_after_adding(struct arena *arena, const struct table_state *state,
                                  const struct type *columns, struct type *out, varve_error *err);

/* Whether a reader that matches columns by name, and expects each to have its present type, could
 * misread a file of one of the table's earlier schemas. */
bool columns_have_evolved(const struct metadata *metadata);

#endif
