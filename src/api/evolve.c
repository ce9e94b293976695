#include "table/evolve.h"

#include "api/handles.h"
#include "base/mem.h"
#include "rollup/rollup.h"
#include "varve/history.h"

_Static_assert((int)COLUMN_DROP == (int)VARVE_COLUMN_DROP, "the two lists of actions are the same");

static varve_status read_change(struct arena *arena, const varve_column_change *given,
                                struct column_change *out, varve_error *err)
{
    struct type *type;

    TRY(reserved_check(given->reserved, sizeof given->reserved, err));
    if ((unsigned)given->action > VARVE_COLUMN_DROP)
        return error_set(err, VARVE_INVALID, "unknown action %d", (int)given->action);
    if (!given->column || (!given->value && given->action != VARVE_COLUMN_DROP))
        return error_set(err, VARVE_INVALID, "a change lacks its column or its value");

    *out = (struct column_change){(enum column_change_kind)given->action, given->column};
    if (given->default_value && given->action != VARVE_COLUMN_ADD)
        return error_set(err, VARVE_INVALID, "only a new column takes a default");
    out->default_text = given->default_value;
    if (given->action == VARVE_COLUMN_RENAME)
        out->new_name = given->value;
    if (given->action == VARVE_COLUMN_RENAME || given->action == VARVE_COLUMN_DROP)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, type, 1, err));
    out->type = type;
    return type_parse(arena, slice_of_text(given->value), type, err);
}

/* A rollup names columns by id, its own and its source's, so only dropping one can hurt it. */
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
done:
    arena_reset(&arena);
    return rc;
}

static varve_status check_listed_rollup(varve_lake *lake, const char *name,
                                        const struct table_state *base, const struct type *schema,
                                        varve_error *err)
{
    struct table_state *state = NULL;
    struct table *rollup = NULL;
    varve_status rc = VARVE_OK;

    TRY_DONE(rollup_open_listed(lake->warehouse, name, base->metadata, &rollup, err));
    if (rollup) {
        TRY_DONE(table_current(rollup, TABLE_AGE_ANY, &state, err));
        TRY_DONE(check_still_there(state->metadata, name, base, schema, err));
    }
done:
    table_state_release(state);
    table_release(rollup);
    return rc;
}

static varve_status check_rollups(void *lake, const struct table_state *base,
                                  const struct type *schema, varve_error *err)
{
    const struct name_list *rollups = &base->contract.own_rollups;

    if (is_rollup(base->metadata))
        TRY(check_still_there(base->metadata, "the rollup", base, schema, err));
    for (size_t i = 0; i < rollups->count; i++)
        TRY(check_listed_rollup(lake, rollups->names[i], base, schema, err));
    return VARVE_OK;
}

varve_status varve_table_change_columns(varve_table *table, const varve_column_change *given,
                                        size_t count, varve_error *err)
{
    struct column_change *changes;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(ARENA_NEW(&arena, changes, count, err));
    for (size_t i = 0; i < count; i++)
        TRY_DONE(read_change(&arena, &given[i], &changes[i], err));
    lake_settle(table);
    TRY_DONE(table_change_columns(table->table, changes, count, check_rollups, table->lake, err));
done:
    arena_reset(&arena);
    return lake_finish_published_change(table, "alter", rc, err);
}
