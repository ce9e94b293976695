/* A table's history, and the commits that change only its metadata. */
#include "table/history.h"

#include "api/table.h"
#include "base/mem.h"
#include "table/commit/bookmarks.h"
#include "table/commit/options.h"
#include "varve/history.h"

varve_status varve_table_history(varve_table *table, char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct table_state *state;
    struct contract contract;
    varve_status rc;

    *out = NULL;
    TRY(lake_read_state(table, NULL, 0, &state, &contract, err));
    TRY_DONE(history_put_json(state, &json, err));
    rc = buf_take_text(&text, out, err);
done:
    table_state_release(state);
    buf_reset(&text);
    return rc;
}

static varve_status find_snapshot_id(varve_table *table, const char *version, int64_t *id,
                                     varve_error *err)
{
    const struct snapshot *snapshot;
    struct table_state *state;

    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));
    const varve_status rc = history_find_version(state->metadata, version, &snapshot, err);
    if (rc == VARVE_OK)
        *id = snapshot->id;
    table_state_release(state);
    return rc;
}

varve_status varve_table_tag(varve_table *table, const char *name, const char *version,
                             varve_error *err)
{
    int64_t id = SNAPSHOT_NONE;
    varve_status rc = version ? find_snapshot_id(table, version, &id, err) : VARVE_OK;

    if (rc == VARVE_OK)
        rc = table_tag(table->table, name, id, err);
    return upkeep_finish_change(table->table, "tag", rc, err);
}

varve_status varve_table_untag(varve_table *table, const char *name, varve_error *err)
{
    return upkeep_finish_change(table->table, "untag", table_untag(table->table, name, err), err);
}

varve_status varve_table_rollback(varve_table *table, const char *version, varve_error *err)
{
    int64_t id = SNAPSHOT_NONE;

    if (!version)
        return error_set(err, VARVE_INVALID, "a rollback needs a snapshot id or a tag");
    lake_settle(table);

    varve_status rc = find_snapshot_id(table, version, &id, err);
    if (rc == VARVE_OK) {
        upkeep_before_rollback(&table->lake->upkeep, table->table);
        rc = table_rollback(table->table, id, err);
    }
    return upkeep_finish_published_change(table->table, "roll back", rc, err);
}

varve_status varve_table_commit(varve_table *table, const varve_commit_options *options,
                                varve_error *err)
{
    varve_commit_options own;

    TRY(options_read(options, &own, sizeof own, err));
    return upkeep_finish_change(table->table, "commit to",
                                table_commit_options(table->table, &own, err), err);
}

varve_status varve_table_bookmark(varve_table *table, const char *name, char **value,
                                  varve_error *err)
{
    struct table_state *state;
    const char *found;

    *value = NULL;
    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));

    varve_status rc = bookmark_find(state->metadata, name, &found, err);
    if (found) {
        *value = mem_strdup(found);
        rc = *value ? VARVE_OK : error_no_memory(err);
    }
    table_state_release(state);
    return rc;
}

varve_status varve_table_upgrade(varve_table *table, const varve_upgrade_options *options,
                                 varve_error *err)
{
    varve_upgrade_options own;

    TRY(options_read(options, &own, sizeof own, err));
    lake_settle(table);
    return upkeep_finish_change(table->table, "upgrade",
                                table_upgrade(table->table, own.stable_row_ids, err), err);
}
