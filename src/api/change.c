#include "write/change/change.h"

#include "api/reading.h"
#include "column/arrow/stream.h"
#include "rollup/rollup.h"
#include "table/lineage.h"
#include "varve/change.h"
#include "varve/merge.h"
#include "write/append/append.h"
#include "write/change/merge.h"

struct request {
    const varve_filter *filter;
    const varve_assignment *assignments;
    size_t assignment_count;
};

static varve_status bind_assignment(const struct view *view, const varve_assignment *given,
                                    struct arena *arena, struct assignment *out, varve_error *err)
{
    TRY(view_find_column(view, given->column, &out->column, err));
    if (lineage_is_column(out->column))
        return error_set(err, VARVE_INVALID, "column '%s' cannot be set", out->column->name);
    if (type_is_nested(&out->column->type) && given->value.kind != VARVE_LITERAL_NULL)
        return error_set(err, VARVE_UNSUPPORTED, "column '%s' is nested", out->column->name);
    return filter_bind_literal(&given->value, out->column, arena, &out->value, err);
}

static varve_status bind_request(void *context, const struct view *view, struct arena *arena,
                                 struct selection *out, varve_error *err)
{
    const struct request *request = context;
    struct assignment *assignments;

    TRY(ARENA_NEW(arena, assignments, request->assignment_count, err));
    for (size_t i = 0; i < request->assignment_count; i++) {
        TRY(bind_assignment(view, &request->assignments[i], arena, &assignments[i], err));
        for (size_t j = 0; j < i; j++) {
            if (assignments[j].column == assignments[i].column)
                return error_set(err, VARVE_INVALID, "column '%s' is set twice",
                                 assignments[i].column->name);
        }
    }
    out->assignments = assignments;
    out->assignment_count = request->assignment_count;
    return filter_bind(view, request->filter, arena, &out->filter, err);
}

static varve_status run_change(varve_table *table, struct row_change change,
                               const varve_change_options *given, varve_change_result *outcome,
                               varve_error *err)
{
    varve_change_options options;
    varve_commit_options commit;
    struct change_result done;
    struct seen_rows seen;

    TRY(options_read(given, &options, sizeof options, err));
    TRY(options_read(options.commit, &commit, sizeof commit, err));
    change.commit = &commit;
    change.batch_id = options.batch_id;
    change.progress = options.progress;
    if (change.kind == CHANGE_OVERWRITE && !change.view && !options.replace_unseen) {
        seen = seen_rows_of(table->table, !((const struct request *)change.context)->filter);
        change.seen = &seen;
    }
    if (change.kind == CHANGE_UPDATE && change.select &&
        ((const struct request *)change.context)->assignment_count == 0)
        return error_set(err, VARVE_INVALID, "no column is set");
    lake_settle(table);
    TRY(change.merging && !change.view ? write_merge(table->table, &change, &done, err)
                                       : write_change(table->table, &change, &done, err));
    *outcome = (varve_change_result){
        .rows = done.rows,
        .rows_inserted = done.rows_inserted,
        .rows_differing = done.rows_differing,
        .files_dropped = done.files_dropped,
        .files_rewritten = done.files_rewritten,
        .files_read = done.files_read,
        .rows_decoded = done.rows_decoded,
        .version = done.version,
        .snapshot_id = done.snapshot_id,
        .duplicate = done.duplicate,
    };
    if (done.snapshot_id) {
        bool missed;

        if (change.kind == CHANGE_OVERWRITE)
            seen_note_written(table->table, done.snapshot_id);
        status_ignore(rollups_miss_change(table->lake->warehouse, table->table, done.snapshot_id,
                                          &missed, NULL));
        outcome->rows_unkept = missed ? done.rows : 0;
        upkeep_after_rows(&table->lake->upkeep, table->table, options.maintain, &options.progress,
                          &outcome->maintenance);
    }
    return VARVE_OK;
}

/* `data` is NULL for a change that takes no rows. */
static varve_status change_table(varve_table *table, struct row_change change,
                                 struct ArrowArrayStream *data, const varve_change_options *options,
                                 varve_change_result *result, varve_error *err)
{
    static const char *const verbs[] = {
        [CHANGE_DELETE] = "delete from",
        [CHANGE_UPDATE] = "update",
        [CHANGE_OVERWRITE] = "overwrite",
    };
    const bool takes_rows = change.view || change.merging || change.kind == CHANGE_OVERWRITE;
    varve_change_result outcome = {0};
    varve_status rc;

    if (takes_rows)
        TRY_DONE(arrow_source_open(data, NULL, NULL, &change.rows, err));
    if (change.kind == CHANGE_OVERWRITE)
        TRY_DONE(append_check_keys(table->table, change.rows->schema, err));
    TRY_DONE(run_change(table, change, options, &outcome, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "%s %s", change.merging ? "merge into" : verbs[change.kind],
                     table->table->name);
    if (change.rows)
        change.rows->close(change.rows);
    result_write(result, &outcome, sizeof outcome);
    return rc;
}

varve_status varve_table_delete(varve_table *table, const varve_filter *filter,
                                const varve_change_options *options, varve_change_result *result,
                                varve_error *err)
{
    struct request request = {.filter = filter};
    const struct row_change change = {CHANGE_DELETE, bind_request, &request};

    return change_table(table, change, NULL, options, result, err);
}

varve_status varve_table_update(varve_table *table, const varve_filter *filter,
                                const varve_assignment *assignments, size_t count,
                                const varve_change_options *options, varve_change_result *result,
                                varve_error *err)
{
    struct request request = {filter, assignments, count};
    const struct row_change change = {CHANGE_UPDATE, bind_request, &request};

    return change_table(table, change, NULL, options, result, err);
}

varve_status varve_table_overwrite(varve_table *table, const varve_filter *filter,
                                   struct ArrowArrayStream *data,
                                   const varve_change_options *options, varve_change_result *result,
                                   varve_error *err)
{
    struct request request = {.filter = filter};
    const struct row_change change = {CHANGE_OVERWRITE, bind_request, &request};

    return change_table(table, change, data, options, result, err);
}

varve_status varve_table_overwrite_view(varve_table *table, varve_view *view,
                                        struct ArrowArrayStream *data,
                                        const varve_change_options *options,
                                        varve_change_result *result, varve_error *err)
{
    struct request request = {0};
    const struct row_change change = {CHANGE_OVERWRITE, bind_request, &request, &view->view};

    return change_table(table, change, data, options, result, err);
}

varve_status varve_table_delete_rows(varve_table *table, varve_view *view,
                                     struct ArrowArrayStream *rows,
                                     const varve_change_options *options,
                                     varve_change_result *result, varve_error *err)
{
    const struct row_change change = {.kind = CHANGE_DELETE, .view = &view->view};

    return change_table(table, change, rows, options, result, err);
}

varve_status varve_table_update_rows(varve_table *table, varve_view *view,
                                     struct ArrowArrayStream *rows,
                                     const varve_change_options *options,
                                     varve_change_result *result, varve_error *err)
{
    const struct row_change change = {.kind = CHANGE_UPDATE, .view = &view->view};

    return change_table(table, change, rows, options, result, err);
}

varve_status varve_table_merge(varve_table *table, struct ArrowArrayStream *data,
                               const varve_change_options *options, varve_change_result *result,
                               varve_error *err)
{
    const struct row_change change = {.kind = CHANGE_UPDATE, .merging = &(struct merging){0}};

    return change_table(table, change, data, options, result, err);
}

varve_status varve_table_merge_rows(varve_table *table, varve_view *view,
                                    struct ArrowArrayStream *rows,
                                    const varve_change_options *options,
                                    varve_change_result *result, varve_error *err)
{
    const struct merging merging = {.sought = view->sought};
    const struct row_change change = {CHANGE_UPDATE, .view = &view->view, .merging = &merging};

    return change_table(table, change, rows, options, result, err);
}
