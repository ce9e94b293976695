#include "lake/reading.h"

#include "column/arrow_schema.h"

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
    view->lake = varve_lake_retain(table->lake);
    TRY_DONE(lake_read_state(table, options.settings, options.setting_count, &state,
                             &view->contract.contract, err));
    TRY_DONE(view_init(&view->view, state, &view->contract.contract, err));
    *out = view;
    view = NULL;
done:
    table_state_release(state);
    varve_view_close(view);
    return rc;
}

void varve_view_close(varve_view *view)
{
    if (!view || --view->references)
        return;
    view_reset(&view->view);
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
