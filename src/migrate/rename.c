#include "migrate/rename.h"

#include "delta/describe.h"
#include "maintain/drop.h"
#include "migrate/rehome.h"
#include "rollup/rollup.h"
#include "table/commit/bookmarks.h"
#include "write/change/successor.h"

/* Each try copies the table again. */
#define RENAME_TRIES 3

/* Where libvarve_stream keeps the bindings; see docs/format.md. */
#define BINDINGS_TABLE "varve.bindings"
#define BINDINGS_BOOKMARK "bindings"

/* What hangs on a table. */

static varve_status find_binding(json_t *bindings, const char *name, varve_error *err)
{
    const char *binding;
    json_t *value;

    json_object_foreach(bindings, binding, value)
    {
        const char *table = json_string_value(json_object_get(value, "table"));

        if (strcmp(name, BINDINGS_TABLE) == 0 || (table && strcmp(table, name) == 0))
            return error_set(err, VARVE_INVALID, "the binding %s needs it; drop that first",
                             binding);
    }
    return VARVE_OK;
}

static varve_status check_unbound(struct warehouse *warehouse, const char *name, varve_error *err)
{
    struct table_state *state = NULL;
    struct table *registry;
    const char *text = NULL;
    json_t *root = NULL;
    varve_status rc = warehouse_open_table(warehouse, BINDINGS_TABLE, &registry, err);

    TRY_DONE(rc);
    TRY_DONE(table_current(registry, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(bookmark_find(state->metadata, BINDINGS_BOOKMARK, &text, err));
    TRY_DONE(json_parse(slice_of_text(text ? text : "{}"), &root, err));
    rc = find_binding(json_object_get(root, "bindings"), name, err);
done:
    json_decref(root);
    table_state_release(state);
    table_release(registry);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

/* A transaction_hook that needs no transaction. */
static varve_status check_alone(void *warehouse, struct transaction *transaction,
                                const struct table_state *state, varve_error *err)
{
    const struct contract *contract = &state->contract;

    (void)transaction;
    if (is_rollup(state->metadata))
        return error_set(err, VARVE_INVALID, "it is a rollup; drop it and create it again");
    if (properties_get(&state->metadata->properties, PROPERTY_DELTA_PUBLISH))
        return error_set(err, VARVE_INVALID,
                         "it is published for Delta, whose log cannot follow; make a new table and "
                         "publish that");
    for (size_t i = 0; i < contract->rollups.count; i++) {
        const char *name = contract->rollups.names[i];
        const bool is_own = name_list_has(&contract->own_rollups, name);
        struct table *rollup = NULL;

        if (is_own)
            TRY(rollup_open_listed(warehouse, name, state->metadata, &rollup, err));

        const bool hangs = !is_own || rollup;
        table_release(rollup);
        if (hangs)
            return error_set(err, VARVE_INVALID, "the rollup %s needs it; drop that first", name);
    }
    return VARVE_OK;
}

/* Renaming. */

static varve_status check_unchanged(struct table *table, const struct table_state *copied,
                                    varve_error *err)
{
    struct table_state *now;

    TRY(table_current(table, TABLE_AGE_FRESH, &now, err));

    const bool is_same = now->version == copied->version;
    table_state_release(now);
    return is_same ? VARVE_OK
                   : error_set(err, VARVE_CONFLICT, "it is being written to; stop that first");
}

static varve_status make_copy(struct table *table, const struct table_state *state,
                              struct staging *staging, varve_error *err)
{
    struct metadata *metadata;

    staging->may_link = true;
    TRY(staging_check_alone(staging, err));

    varve_status rc = metadata_copy_files(state->metadata, state->store, staging, &metadata, err);
    if (rc == VARVE_OK)
        rc = check_unchanged(table, state, err);
    if (rc == VARVE_OK)
        rc = staging_enrol(staging, NULL, metadata, err);
    metadata_release(metadata);
    return rc;
}

/* Unless somebody has written to it already. */
static varve_status take_back(const struct upkeep *upkeep, const char *name, const char *uuid)
{
    struct table_state *state = NULL;
    struct table *copy;
    varve_status rc;

    TRY(warehouse_open_table(upkeep->warehouse, name, &copy, NULL));
    TRY_DONE(table_current(copy, TABLE_AGE_FRESH, &state, NULL));
    TRY_DONE(metadata_check_uuid(state->metadata, name, uuid, NULL));
    TRY_DONE(table_seal(copy, 1, NULL, NULL));
    rc = drop_opened(upkeep, copy, NULL);
done:
    table_state_release(state);
    table_release(copy);
    return rc;
}

static bool holds_snapshot(struct warehouse *warehouse, const char *name, int64_t id)
{
    struct table_state *state = NULL;
    struct table *table;
    const bool holds = warehouse_open_table(warehouse, name, &table, NULL) == VARVE_OK &&
                       table_current(table, TABLE_AGE_FRESH, &state, NULL) == VARVE_OK &&
                       metadata_find_snapshot(state->metadata, id);

    table_state_release(state);
    table_release(table);
    return holds;
}

/* Whether a third table has the rows that were copied, as the winner of two renames does. */
static bool is_kept_elsewhere(struct warehouse *warehouse, const struct table_state *copied,
                              const char *from, const char *to)
{
    const struct snapshot *snapshot = copied->metadata->snapshot;
    struct table_names tables = {0};
    bool is_kept = false;

    if (warehouse_list(warehouse, &tables, NULL) == VARVE_OK) {
        for (size_t i = 0; !is_kept && i < tables.count; i++)
            is_kept = strcmp(tables.names[i], from) != 0 && strcmp(tables.names[i], to) != 0 &&
                      (!snapshot || holds_snapshot(warehouse, tables.names[i], snapshot->id));
    }
    table_names_reset(&tables);
    return is_kept;
}

static varve_status move_folder(const struct upkeep *upkeep, struct table *table,
                                const struct table_state *state, const char *to, varve_error *err)
{
    const struct destination target = {table->runtime, table->store, upkeep->warehouse, to,
                                       &(varve_progress){0}};
    char uuid[UUID_TEXT_SIZE];
    struct staging staging;
    varve_status rc = staging_begin(&staging, &target, NULL, err);

    if (rc == VARVE_OK)
        rc = make_copy(table, state, &staging, err);
    memcpy(uuid, staging.id, sizeof uuid);
    staging_end(&staging, rc);
    TRY(rc);

    rc = table_seal(table, state->version, to, err);
    if (rc == VARVE_OK)
        return drop_opened(upkeep, table, err) == VARVE_OK
                   ? VARVE_OK
                   : error_outcome_unknown(
                         err, "it has the new name, but the old one may remain to be dropped");

    /* If the original has gone, the copy may be all there is. */
    if (rc == VARVE_COMMIT_UNKNOWN ||
        (rc == VARVE_NOT_FOUND && !is_kept_elsewhere(upkeep->warehouse, state, table->name, to)) ||
        take_back(upkeep, to, uuid) != VARVE_OK)
        return error_outcome_unknown(err, "both names may exist, each with a table of its own");
    return rc;
}

static varve_status try_rename(const struct upkeep *upkeep, struct table *table, const char *to,
                               varve_error *err)
{
    struct table_state *state;
    varve_status rc;

    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(check_alone(upkeep->warehouse, NULL, state, err));
    if (table->catalog->rename) {
        rc = warehouse_rename_table(upkeep->warehouse, table->name, to, err);
    } else {
        TRY_DONE(table_state_check_writable(state, err));
        rc = move_folder(upkeep, table, state, to, err);
    }
done:
    table_state_release(state);
    return rc;
}

varve_status migrate_rename(const struct upkeep *upkeep, const char *from, const char *to,
                            varve_error *err)
{
    varve_status rc = VARVE_CONFLICT;
    struct table *renamed = NULL;
    struct table *table;

    TRY(check_unbound(upkeep->warehouse, from, err));
    TRY(warehouse_open_table(upkeep->warehouse, from, &table, err));
    upkeeper_settle(upkeep->upkeeper, from);
    for (int i = 0; rc == VARVE_CONFLICT && i < RENAME_TRIES; i++)
        rc = try_rename(upkeep, table, to, err);
    if (rc == VARVE_OK && seen_rows_of(table, true).read.extent != READ_NOTHING &&
        warehouse_open_table(upkeep->warehouse, to, &renamed, NULL) == VARVE_OK)
        status_ignore(seen_hand_over(table, renamed, NULL));
    table_release(renamed);
    table_release(table);
    return rc;
}

/* Replacing. */

static varve_status fill_new(const struct upkeep *upkeep, struct table *table,
                             struct batch_source *rows, varve_append_result *result,
                             varve_error *err)
{
    varve_status rc = append_check_keys(table, rows->schema, err);

    if (rc == VARVE_OK)
        rc = upkeep_append(upkeep, table, rows, NULL, result, err);
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        status_ignore(drop_unused(upkeep, table, NULL));
    return rc;
}

varve_status migrate_replace(const struct upkeep *upkeep, const char *name,
                             const struct table_definition *definition, struct batch_source *rows,
                             varve_append_result *result, varve_error *err)
{
    struct append_result written = {0};
    struct table *table;
    varve_status rc = definition->read_from ? VARVE_EXISTS
                                            : warehouse_create_table(upkeep->warehouse, name,
                                                                     definition, &table, err);

    if (rc == VARVE_OK && rows)
        TRY_DONE(fill_new(upkeep, table, rows, result, err));
    if (rc != VARVE_EXISTS)
        goto done;
    rc = warehouse_open_table(upkeep->warehouse, name, &table, err);
    if (rc == VARVE_NOT_FOUND && !definition->read_from)
        rc = error_set(err, VARVE_EXISTS, "a view has that name, or the table is being dropped");
    TRY_DONE(rc);
    TRY_DONE(check_unbound(upkeep->warehouse, name, err));
    upkeeper_settle(upkeep->upkeeper, name);
    TRY_DONE(
        write_successor(table, definition, rows, check_alone, upkeep->warehouse, &written, err));
    upkeep_after_append(upkeep, table, &(varve_append_options){0}, &written, result);
done:
    append_result_reset(&written);
    table_release(table);
    return rc;
}
