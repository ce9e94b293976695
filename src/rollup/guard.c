/* Refusing the changes to a table that would break its rollups. */
#include "rollup/rollup.h"
#include "table/evolve.h"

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

/* The column that has or once had this id; NULL if it is dropped. */
static const struct field *find_column(const struct table_state *state, int32_t id)
{
    const int position = type_find_id(state->schema, columns_current_id(state->metadata, id));

    return position < 0 ? NULL : &state->schema->fields[position];
}

static varve_status check_inputs(const struct rollup_definition *definition,
                                 const char *rollup_name, const struct table_state *base,
                                 const struct table_state *next, varve_error *err)
{
    const struct rollup_input *lost = rollup_find_lost_input(definition, next->metadata);

    /* Another engine has broken it already. */
    if (!lost || rollup_find_lost_input(definition, base->metadata))
        return VARVE_OK;

    const struct field *column = find_column(base, lost->source_id);
    const bool stays = find_column(next, lost->source_id) != NULL;
    char type[TYPE_TEXT_SIZE];
    return error_set(err, VARVE_INVALID, "%s needs the column '%s'%s%s; drop it first", rollup_name,
                     column->name, stays ? " to stay a " : "",
                     stays ? type_text(&column->type, type) : "");
}

/* A rollup names columns by id, its own and its source's, so renaming one cannot hurt it. */
static varve_status check_still_there(const struct metadata *rollup, const char *rollup_name,
                                      const struct table_state *base,
                                      const struct table_state *next, varve_error *err)
{
    struct rollup_definition definition;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(rollup_definition_parse(&arena, properties_get(&rollup->properties, PROPERTY_ROLLUP),
                                     &definition, err));
    for (size_t i = 0; i < definition.column_count; i++) {
        const struct rollup_column *column = &definition.columns[i];
        const int32_t id = rollup == base->metadata ? column->id : column->source_id;
        const struct field *before = find_column(base, id);

        if (before && !find_column(next, id))
            TRY_DONE(error_set(err, VARVE_INVALID, "%s needs the column '%s'; drop it first",
                               rollup_name, before->name));
    }
    if (rollup != base->metadata)
        rc = check_inputs(&definition, rollup_name, base, next, err);
done:
    arena_reset(&arena);
    return rc;
}

static varve_status check_keys(const struct rollup *rollup, varve_error *err)
{
    size_t next = 0;

    for (size_t i = 0; i < rollup->source->key_count; i++) {
        if (rollup->keys[i] && view_find_sort_column(&rollup->view, rollup->keys[i]) != next++)
            return error_set(err, VARVE_INVALID, "it has its keys in another order");
    }
    return VARVE_OK;
}

/* Binds the rollup to its source as a rewrite would leave that. */
static varve_status check_rewrite(struct table *table, const struct table_state *next,
                                  varve_error *err)
{
    struct rollup rollup = {0};
    struct view source = {0};
    varve_error why;
    varve_status rc;

    TRY_DONE(view_init_bare(&source, next, NULL, &why));
    TRY_DONE(rollup_load(table, TABLE_AGE_FRESH, &rollup, &why));
    TRY_DONE(rollup_bind(&rollup, &source, &why));
    TRY_DONE(check_keys(&rollup, &why));
    TRY_DONE(rollup_check_can_catch_up(&rollup, &why));
done:
    rollup_reset(&rollup);
    view_reset(&source);
    if (rc == VARVE_INVALID || rc == VARVE_UNSUPPORTED)
        return error_set(err, VARVE_INVALID, "the rollup %s could not follow, so drop it first: %s",
                         table->name, why.message);
    return rc == VARVE_OK ? rc : error_copy(err, &why);
}

static varve_status check_listed_rollup(struct warehouse *warehouse, const char *name,
                                        const struct table_state *base,
                                        const struct table_state *next, varve_error *err)
{
    struct table_state *state = NULL;
    struct table *rollup = NULL;
    varve_status rc = VARVE_OK;

    TRY_DONE(rollup_open_listed(warehouse, name, base->metadata, &rollup, err));
    if (rollup) {
        TRY_DONE(table_current(rollup, TABLE_AGE_ANY, &state, err));
        TRY_DONE(check_still_there(state->metadata, name, base, next, err));
    }
    if (rollup && next->is_successor)
        rc = check_rewrite(rollup, next, err);
done:
    table_state_release(state);
    table_release(rollup);
    return rc;
}

varve_status rollups_check_change(struct warehouse *warehouse, const struct table_state *base,
                                  const struct table_state *next, varve_error *err)
{
    const struct contract *contract = &next->contract;

    if (is_rollup(base->metadata)) {
        if (next->is_successor || contract->series_key.count != base->contract.series_key.count)
            return error_set(err, VARVE_INVALID, "it is a rollup, which follows its source");
        TRY(check_still_there(base->metadata, "the rollup", base, next, err));
    }
    if (next->is_successor && contract->rollups.count > contract->own_rollups.count)
        return error_set(err, VARVE_INVALID, "Timelake keeps the rollup %s of it; drop that first",
                         contract->rollups.names[contract->own_rollups.count]);
    for (size_t i = 0; i < contract->own_rollups.count; i++)
        TRY(check_listed_rollup(warehouse, contract->own_rollups.names[i], base, next, err));
    return VARVE_OK;
}
