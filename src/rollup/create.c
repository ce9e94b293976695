/* Creating rollups, and the list of them in their source. A listed name that leads
 * nowhere is passed over, and a refresh lists a rollup that is missing, so a crash between any two
 * steps does no harm. */
#include "rollup/rollup.h"
#include "table/commit/transaction.h"

struct listing {
    const char *name;
    bool listed;
};

static varve_status change_list(void *context, struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    const struct listing *listing = context;
    const struct name_list *list = &base->contract.own_rollups;
    struct buf text = {0};

    if (name_list_has(list, listing->name) == listing->listed)
        return VARVE_OK;
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->names[i], listing->name) != 0)
            buf_put_format(&text, "%s%s", text.length ? "," : "", list->names[i]);
    }
    if (listing->listed)
        buf_put_format(&text, "%s%s", text.length ? "," : "", listing->name);

    const char *value = text.length ? buf_text(&text) : NULL;
    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = transaction_set_property(transaction, PROPERTY_ROLLUPS, value, err);
    buf_reset(&text);
    return rc;
}

varve_status rollup_set_listed(struct table *source, const char *name, bool listed,
                               varve_error *err)
{
    struct listing listing = {name, listed};

    return transaction_commit_hook(source, change_list, &listing, err);
}

static varve_status check_is_rollup_of(const char *name, const struct metadata *metadata,
                                       const struct table *source, const char *source_uuid,
                                       struct arena *arena, varve_error *err)
{
    struct rollup_definition definition;

    if (!is_rollup(metadata))
        return error_set(err, VARVE_INVALID,
                         "a table that is no rollup has this name; choose another");
    TRY(rollup_definition_load(name, metadata, arena, &definition, err));
    if (strcmp(definition.source_uuid, source_uuid) == 0)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "it exists as a rollup of %s%s, and gets no new rows from %s; choose another "
                     "name, or drop it and its figures first",
                     strcmp(definition.source, source->name) == 0 ? "a dropped table named " : "",
                     definition.source, source->name);
}

/* The caller will count on what has the name to keep the source's figures past its retention. */
static varve_status accept_existing(struct warehouse *warehouse, const char *name,
                                    struct table *source, const struct table_state *source_state,
                                    struct arena *arena, varve_error *err)
{
    struct table_state *state = NULL;
    struct table *table;
    varve_status rc;

    TRY(warehouse_open_table(warehouse, name, &table, err));
    TRY_DONE(table_current(table, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(check_is_rollup_of(table->name, state->metadata, source, source_state->metadata->uuid,
                                arena, err));

    /* Its creation may have been cut short. */
    if (!name_list_has(&source_state->contract.own_rollups, table->name))
        rc = rollup_set_listed(source, table->name, true, err);
done:
    table_state_release(state);
    table_release(table);
    return rc;
}

varve_status rollup_create(struct warehouse *warehouse, const char *name,
                           const varve_rollup_options *options, struct table **out,
                           varve_error *err)
{
    struct table_definition definition;
    struct table_state *state = NULL;
    struct table *source = NULL;
    struct arena arena = {0};
    struct view view = {0};
    varve_status rc;

    TRY_DONE(warehouse_open_table(warehouse, options->source, &source, err));
    TRY_DONE(table_current(source, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(table_state_check_writable(state, err));
    TRY_DONE(view_init(&view, state, NULL, err));
    TRY_DONE(rollup_design(&arena, &view, source->name, options, &definition, err));
    rc = warehouse_create_table(warehouse, name, &definition, out, err);
    if (rc == VARVE_EXISTS && options->if_not_exists)
        rc = accept_existing(warehouse, name, source, state, &arena, err);
done:
    arena_reset(&arena);
    view_reset(&view);
    table_state_release(state);
    table_release(source);
    return rc;
}

varve_status rollup_find_source(struct warehouse *warehouse, const char *name, struct arena *arena,
                                const char **source, varve_error *err)
{
    struct rollup_definition definition;
    struct table_state *state = NULL;
    struct table *table;
    varve_status rc;

    *source = NULL;
    TRY(warehouse_open_table(warehouse, name, &table, err));
    TRY_DONE(table_current(table, TABLE_AGE_ANY, &state, err));
    TRY_DONE(rollup_definition_load(table->name, state->metadata, arena, &definition, err));
    *source = definition.source;
done:
    table_state_release(state);
    table_release(table);
    return rc;
}
