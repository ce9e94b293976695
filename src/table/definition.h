/* From what a user asks of a new table to its schema, partitioning, order and properties. Nothing
 * here does I/O. */
#ifndef TABLE_DEFINITION_H
#define TABLE_DEFINITION_H

#include "table/state.h"
#include "varve/commit.h"

struct table_definition {
    const struct type *schema;      /* A struct. Field ids are ignored. */
    const varve_property *settings; /* As in varve_create_options. A later one wins. */
    size_t setting_count;
    struct properties managed;       /* Of the library's own, stored unchecked. */
    varve_commit_options commit;     /* For its time. */
    const struct metadata *replaces; /* The table whose field ids it follows on from, or NULL. */
    bool drops_sort_orders; /* That table forgets stale ones, whose ids must not come again. */
    const struct metadata *read_from; /* Of that table, if its new rows were computed from it. */
    bool replace_unseen;              /* As in varve_create_options. */
};

/* What a definition comes to. It lives in an arena. */
struct table_design {
    struct contract contract;
    struct schema schema; /* With field ids and the ingest time column. */
    struct partition_spec spec;
    struct sort_order sort_order;
    struct change change; /* Creates the table. The caller sets its time. */
};

/* Checks a definition and works out the rest. `out->change` points into `out`. */
varve_status definition_resolve(struct arena *arena, const struct table_definition *definition,
                                struct table_design *out, varve_error *err);

/* VARVE_INVALID if one of these creation settings contradicts the table as it is. */
varve_status definition_check_agrees(const struct table_state *state,
                                     const varve_property *settings, size_t count,
                                     varve_error *err);

/* The same for just those settings that decide which rows replace one another. */
varve_status definition_check_keys(const struct table_state *state, const varve_property *settings,
                                   size_t count, varve_error *err);

/* Whether its settings name Iceberg's format version 3. */
bool definition_asks_for_v3(const struct table_definition *definition);

/* Puts the columns and settings of a template (narrow, wide, event or dimension) before those of
 * `definition`, whose schema may be NULL. A column that it names too replaces the template's. */
varve_status definition_apply_template(struct arena *arena, const char *name,
                                       struct table_definition *definition, varve_error *err);

#endif
