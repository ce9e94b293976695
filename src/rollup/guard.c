/* Refusing the changes to a table that would break its rollups. */
#include "rollup/rollup.h"

static varve_status check_retention_of(struct warehouse *warehouse,
                                       const struct table_state *source, const char *name,
                                       int64_t retention_us, varve_error *err)
{
    struct rollup rollup = {0};
    struct table *table;
    varve_status rc;

    TRY(rollup_open_listed(warehouse, name, source->metadata, &table, err));
    if (!table)
        return VARVE_OK;
    TRY_DONE(rollup_load(table, TABLE_AGE_ANY, &rollup, err));
    rc = rollup_check_retention(&rollup.definition, retention_us, err);
done:
    if (rc != VARVE_OK)
        error_prefix(err, "the rollup %s", name);
    rollup_reset(&rollup);
    table_release(table);
    return rc;
}

varve_status rollups_check_retention(struct warehouse *warehouse, const struct table_state *source,
                                     int64_t retention_us, varve_error *err)
{
    const struct name_list *rollups = &source->contract.own_rollups;

    for (size_t i = 0; i < rollups->count; i++)
        TRY(check_retention_of(warehouse, source, rollups->names[i], retention_us, err));
    return VARVE_OK;
}

static varve_status check_inputs(const struct rollup_definition *definition,
                                 const char *rollup_name, const struct type *before,
                                 const struct type *schema, varve_error *err)
{
    const struct rollup_input *lost = rollup_find_lost_input(definition, schema);

    /* Another engine has broken it already. */
    if (!lost || rollup_find_lost_input(definition, before))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "%s needs the column '%s'%s; drop it first", rollup_name,
                     before->fields[type_find_id(before, lost->source_id)].name,
                     type_find_id(schema, lost->source_id) < 0 ? "" : " to stay a float");
}

/* A rollup names columns by id, its own and its source's, so renaming one cannot hurt it. */
static varve_status check_still_there(const struct metadata *rollup, const char *rollup_name,
                                      const struct table_state *base, const struct type *schema,
                                      varve_error *err)
{
    struct rollup_definition definition;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(rollup_definition_parse(&arena, properties_get(&rollup->properties, PROPERTY_ROLLUP),
                                     &definition, err));
    for (size_t i = 0; i < definition.column_count; i++) {
        const struct rollup_column *column = &definition.columns[i];
        const int32_t id = rollup == base->metadata ? column->id : column->source_id;
        const int before = type_find_id(base->schema, id);
        if (before >= 0 && type_find_id(schema, id) < 0) {
            TRY_DONE(error_set(err, VARVE_INVALID, "%s needs the column '%s'; drop it first",
                               rollup_name, base->schema->fields[before].name));
        }
    }
    if (rollup != base->metadata)
        rc = check_inputs(&definition, rollup_name, base->schema, schema, err);
done:
    arena_reset(&arena);
    return rc;
}

static varve_status check_listed_rollup(struct warehouse *warehouse, const char *name,
                                        const struct table_state *base, const struct type *schema,
                                        varve_error *err)
{
    struct table_state *state = NULL;
    struct table *rollup = NULL;
    varve_status rc = VARVE_OK;

    TRY_DONE(rollup_open_listed(warehouse, name, base->metadata, &rollup, err));
    if (rollup) {
        TRY_DONE(table_current(rollup, TABLE_AGE_ANY, &state, err));
        TRY_DONE(check_still_there(state->metadata, name, base, schema, err));
    }
done:
    table_state_release(state);
    table_release(rollup);
    return rc;
}

varve_status rollups_check_columns(void *warehouse, const struct table_state *base,
                                   const struct type *schema, varve_error *err)
{
    const struct name_list *rollups = &base->contract.own_rollups;

    if (is_rollup(base->metadata))
        TRY(check_still_there(base->metadata, "the rollup", base, schema, err));
    for (size_t i = 0; i < rollups->count; i++)
        TRY(check_listed_rollup(warehouse, rollups->names[i], base, schema, err));
    return VARVE_OK;
}
