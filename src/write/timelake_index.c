#include "write/timelake_index.h"

#include <inttypes.h>

#include "scan/latest/last_values.h"
#include "table/commit/next_files.h"
#include "table/commit/transaction_parts.h"

static bool has_index(const struct metadata *metadata)
{
    return metadata->snapshot &&
           properties_get(&metadata->snapshot->summary, SUMMARY_TIMELAKE_INDEX) != NULL;
}

varve_status timelake_writes_table(const struct table_state *state, struct arena *arena,
                                   bool *writes, varve_error *err)
{
    const bool can_open = state->columns.time != COLUMN_NONE && !state->is_guarded &&
                          !state->contract.reader_features.count;
    struct store_object head;

    *writes = can_open && has_index(state->metadata);
    if (*writes || !can_open)
        return VARVE_OK;

    /* Timelake leaves its head after each of its commits. */
    const char *location =
        arena_format(arena, "%s/metadata/timelake-head", state->metadata->location);
    const varve_status rc =
        location ? store_stat(state->store, location, &head, err) : error_no_memory(err);
    *writes = rc == VARVE_OK;
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

/* The last rows of the files that the commit adds, and of those it keeps too if `with_kept`. */
static varve_status read_next_files(struct transaction *transaction, const struct view *view,
                                    bool with_kept, struct last_rows **out, varve_error *err)
{
    struct next_files files;
    varve_status rc = next_files_list(transaction, view->state, &files, err);
    const struct scan_request request = {
        .view = view,
        .files = files.entries,
        .file_count = with_kept ? files.count : files.added_count,
    };

    if (rc == VARVE_OK)
        rc = last_rows_read(&request, SIZE_MAX, NULL, out, err);
    next_files_reset(&files);
    return rc;
}

/* From our own index where that can be; Timelake's may be stale, and says nothing of it. */
static varve_status find_next_rows(struct transaction *transaction, const struct view *view,
                                   struct last_rows **out, varve_error *err)
{
    const bool appends = transaction->operation == OPERATION_APPEND;
    struct last_values *values = NULL;
    struct last_rows *before = NULL;
    struct last_rows *added = NULL;
    varve_status rc;

    if (last_values_apply(view) && (appends || transaction->operation == OPERATION_REPLACE))
        TRY(last_values_get(&(struct scan_request){.view = view}, LAST_ALWAYS, NULL, &values, err));
    if (!values)
        return read_next_files(transaction, view, true, out, err);

    TRY_DONE(last_values_rows(view, values, appends ? &before : out, err));
    if (appends) {
        TRY_DONE(read_next_files(transaction, view, false, &added, err));
        TRY_DONE(last_pair_merge(&(struct last_pair){view, {before, added}}, NULL, out, err));
    }
done:
    last_rows_release(added);
    last_rows_release(before);
    last_values_release(values);
    return rc;
}

static varve_status store_index(struct transaction *transaction, const struct view *view,
                                struct slice parquet, varve_error *err)
{
    char uuid[UUID_TEXT_SIZE];

    runtime_uuid(view->runtime, uuid);

    const char *location = arena_format(
        &transaction->arena, "%s/metadata/" TIMELAKE_INDEX_PREFIX "%" PRId64 "-%s.parquet",
        view->metadata->location, transaction->snapshot_id, uuid);
    if (!location)
        return error_no_memory(err);
    TRY(transaction_own_object(transaction, location, err));
    TRY(store_put(view->store, location, parquet, err));
    return transaction_set_summary(transaction, SUMMARY_TIMELAKE_INDEX, location, err);
}

static varve_status write_index(void *context, struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    struct last_rows *rows = NULL;
    struct buf parquet = {0};
    struct view view;
    varve_status rc;
    bool shared;

    (void)context;
    if (base->metadata->snapshot && !has_index(base->metadata))
        return VARVE_OK;
    TRY(timelake_writes_table(base, &transaction->arena, &shared, err));
    if (!shared || transaction_adds_deletes(transaction))
        return VARVE_OK;
    TRY(view_init_deduped(&view, base, err));
    TRY_DONE(find_next_rows(transaction, &view, &rows, err));
    TRY_DONE(last_rows_encode(&view, rows, &parquet, err));
    TRY_DONE(store_index(transaction, &view, buf_slice(&parquet), err));
done:
    buf_reset(&parquet);
    last_rows_release(rows);
    view_reset(&view);
    return rc;
}

varve_status timelake_index_keep(struct transaction *transaction, varve_error *err)
{
    return transaction_add_hook(transaction, write_index, NULL, err);
}
