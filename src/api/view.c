#include "api/reading.h"

#include "column/arrow/schema.h"
#include "column/arrow/stream.h"
#include "table/history.h"
#include "table/layout.h"
#include "varve/merge.h"
#include "write/key_set.h"

static varve_status find_snapshot(const struct metadata *metadata,
                                  const varve_view_options *options, const struct snapshot **out,
                                  varve_error *err)
{
    if (options->version && options->has_time)
        return error_set(err, VARVE_INVALID, "a view is of a version or of a time, not both");
    if (options->version)
        return history_find_version(metadata, options->version, out, err);
    return history_find_time(metadata, options->time_us, out, err);
}

/* Rollups hold only for the present. */
static varve_status read_earlier_state(varve_table *table, const varve_view_options *options,
                                       struct table_state **state, struct contract *contract,
                                       varve_error *err)
{
    const varve_lake *lake = table->lake;
    const struct snapshot *snapshot;
    struct table_state *now;
    varve_status rc = VARVE_OK;

    TRY(table_current(table->table, TABLE_AGE_FRESH, &now, err));
    TRY_DONE(find_snapshot(now->metadata, options, &snapshot, err));
    TRY_DONE(history_state_at(now, snapshot, state, err));
    *contract = (*state)->contract;
    TRY_DONE(contract_apply_session(contract, lake->session, lake->session_count, err));
    TRY_DONE(contract_apply_session(contract, options->settings, options->setting_count, err));
    contract->rollup_routing = false;
done:
    if (rc != VARVE_OK)
        error_prefix(err, "%s", table->table->name);
    table_state_release(now);
    return rc;
}

varve_status varve_view_open(varve_table *table, const varve_view_options *given, varve_view **out,
                             varve_error *err)
{
    struct table_state *state = NULL;
    varve_view_options options;
    varve_status rc = VARVE_OK;
    varve_view *view;

    *out = NULL;
    TRY(options_read(given, &options, sizeof options, err));
    TRY(MEM_NEW(view, 1, err));
    view->references = 1;
    view->is_glance = options.is_glance;
    view->opener = pthread_self();
    view->lake = varve_lake_retain(table->lake);
    if (options.version || options.has_time)
        TRY_DONE(read_earlier_state(table, &options, &state, &view->contract.contract, err));
    else
        TRY_DONE(lake_read_state(table, options.settings, options.setting_count, &state,
                                 &view->contract.contract, err));
    TRY_DONE(view_init(&view->view, state, &view->contract.contract, err));
    view->contract.state = state; /* Borrowed from the view. */
    if (!options.version && !options.has_time)
        view->table = table_retain(table->table);
    *out = view;
    view = NULL;
done:
    table_state_release(state);
    varve_view_close(view);
    return rc;
}

static varve_status narrow(varve_view *view, const varve_view *whole, struct batch_source *keys,
                           varve_error *err)
{
    view->references = 1;
    view->is_glance = whole->is_glance;
    view->opener = whole->opener;
    view->lake = varve_lake_retain(whole->lake);
    view->table = whole->table ? table_retain(whole->table) : NULL;
    view->contract.contract = whole->contract.contract;
    TRY(view_init(&view->view, whole->view.state, &view->contract.contract, err));
    TRY(MEM_NEW(view->sought, 1, err));
    return key_set_read(view->sought, &view->view, keys, err);
}

bool varve_view_is_later_key(const varve_view *view, const char *column)
{
    return strcmp(column, LINE_OVERFLOW_COLUMN) == 0 ||
           layout_is_later_key(view->view.state, column);
}

varve_status varve_view_narrow(varve_view *view, struct ArrowArrayStream *keys, varve_view **out,
                               varve_error *err)
{
    struct batch_source *source;

    *out = NULL;
    TRY(arrow_source_open(keys, NULL, NULL, &source, err));

    varve_status rc = MEM_NEW(*out, 1, err);
    if (rc == VARVE_OK)
        rc = narrow(*out, view, source, err);
    source->close(source);
    if (rc != VARVE_OK) {
        varve_view_close(*out);
        *out = NULL;
    }
    return rc;
}

void varve_view_close(varve_view *view)
{
    if (!view || --view->references)
        return;
    if (view->sought)
        key_set_reset(view->sought);
    mem_free(view->sought);
    view_reset(&view->view);
    table_release(view->table);
    varve_lake_close(view->lake);
    mem_free(view);
}

varve_status varve_view_schema(const varve_view *view, struct ArrowSchema *out, varve_error *err)
{
    return arrow_schema_export(view->view.schema, NULL, out, err);
}

const varve_contract *varve_view_contract(const varve_view *view)
{
    return &view->contract;
}

int64_t varve_view_snapshot_id(const varve_view *view)
{
    return view->view.snapshot ? view->view.snapshot->id : 0;
}

uint64_t varve_view_stored_rows(const varve_view *view)
{
    return view->view.stored_rows;
}

bool varve_view_has_lineage(const varve_view *view)
{
    return view->view.metadata->format_version >= 3;
}
