#include "write/append/append.h"

#include <stdlib.h>

#include "base/mem.h"
#include "table/commit/bookmarks.h"
#include "table/commit/draft.h"
#include "table/commit/options.h"
#include "table/commit/transaction.h"
#include "table/layout.h"
#include "table/replaced.h"
#include "write/append/resends.h"
#include "write/masks.h"
#include "write/rewrite.h"
#include "write/rows.h"
#include "write/timelake_index.h"

void append_result_reset(struct append_result *result)
{
    mem_free(result->chunks);
    *result = (struct append_result){0};
}

static int compare_chunks(const void *a, const void *b)
{
    const int64_t left = *(const int64_t *)a;
    const int64_t right = *(const int64_t *)b;

    return (left > right) - (left < right);
}

/* The position in the default spec of the field that cuts time into chunks, or -1. */
static int find_chunk_field(const struct table_state *state)
{
    const struct partition_spec *spec = state->metadata->spec;

    for (size_t i = 0; state->columns.time != COLUMN_NONE && i < spec->field_count; i++) {
        if (transform_is_time(spec->fields[i].transform) &&
            spec->fields[i].source_id == state->schema->fields[state->columns.time].id)
            return (int)i;
    }
    return -1;
}

static varve_status list_chunks(const struct new_files *files, struct append_result *result,
                                varve_error *err)
{
    const int field = find_chunk_field(files->state);

    if (field < 0)
        return VARVE_OK;
    TRY(MEM_NEW(result->chunks, files->count, err));
    for (size_t i = 0; i < files->count; i++)
        result->chunks[i] = files->files[i].partition[field].integer;
    qsort(result->chunks, files->count, sizeof *result->chunks, compare_chunks);
    for (size_t i = 0; i < files->count; i++) {
        if (!i || result->chunks[i] != result->chunks[result->chunk_count - 1])
            result->chunks[result->chunk_count++] = result->chunks[i];
    }
    return VARVE_OK;
}

varve_status append_commit_files(struct transaction *transaction, const struct new_files *files,
                                 const struct row_counts *counts, struct masking *masking,
                                 struct append_result *result, varve_error *err)
{
    const uint64_t unchanged = masking->resends ? masking->resends->rows.length : 0;
    struct commit_result commit;

    /* Whatever can fail comes before the commit. */
    TRY(list_chunks(files, result, err));
    for (size_t i = 0; i < files->count; i++)
        TRY(transaction_add_file(transaction, &files->files[i], SEQUENCE_PENDING, err));
    TRY(transaction_set_count(transaction, SUMMARY_LATE_ROWS, counts->late, err));
    TRY(transaction_set_count(transaction, SUMMARY_REPLACED_ROWS, counts->replaced, err));
    TRY(transaction_set_count(transaction, SUMMARY_UNCHANGED_ROWS, unchanged, err));
    TRY(masks_keep(transaction, masking, err));
    TRY(timelake_index_keep(transaction, err));
    TRY(transaction_commit(transaction, &commit, err));

    result->version = commit.version;
    result->attempts = commit.attempts;
    result->duplicate = commit.duplicate;
    if (commit.duplicate) {
        result->chunk_count = 0;
        return VARVE_OK;
    }
    result->snapshot_id = commit.snapshot_id;
    result->rows = files->rows + unchanged - masking->rows_repeated;
    result->rows_replaced = counts->replaced + masking->rows_repeated;
    result->rows_differing = counts->differing + masking->rows_differing;
    result->rows_superseded = masking->rows_superseded;
    if (masking->resends && !masking->resends_were_written) {
        result->rows_unchanged = unchanged;
        result->rows_superseded += masking->resends->differing;
    }
    result->rows_future = counts->future;
    result->rows_expired = counts->expired;
    result->files = files->count;
    result->bytes = files->bytes;
    return VARVE_OK;
}

/* Being overtaken by a rewrite. */

/* The rows of an append: those that it left out as resent, and then those that it wrote. */
struct own_rows {
    struct batch_source source;
    struct vector *resent; /* With all of the table's columns. NULL once they are given out. */
    struct vector batch;
    struct stored_rows written;
};

static varve_status next_own_rows(struct batch_source *source, struct vector **batch,
                                  varve_error *err)
{
    struct own_rows *self = (struct own_rows *)source;
    struct vector *resent = self->resent;

    if (!resent || !resent->length)
        return self->written.source.next(&self->written.source, batch, err);
    TRY(vector_init(&self->batch, source->schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < source->schema->field_count; i++)
        vector_swap(&self->batch.children[i],
                    &resent->children[type_find_id(resent->type, source->schema->fields[i].id)]);
    self->batch.length = resent->length;
    self->resent = NULL;
    *batch = &self->batch;
    return VARVE_OK;
}

/* Not if it has dropped rows for copies which the table's new key may tell apart. */
static bool can_follow_rewrite(struct table *table, const struct table_state *began,
                               const struct row_counts *counts)
{
    struct table_state *now;

    if (table_current(table, TABLE_AGE_ANY, &now, NULL) != VARVE_OK)
        return false;

    const bool can = replaced_only_by_rewrites(began->metadata, now->metadata) &&
                     (!counts->replaced || layout_keeps_apart(&now->contract, &began->contract));
    table_state_release(now);
    return can;
}

/* With just the columns that were `given`, since the table may have lost others. */
static varve_status append_again(struct table *table, const struct type *given,
                                 const struct new_files *files, struct resends *resends,
                                 const struct append_options *options, struct append_result *result,
                                 varve_error *err)
{
    struct type columns = {.kind = TYPE_STRUCT};
    struct own_rows rows = {{&columns, next_own_rows}, &resends->rows};
    struct view view = {0};
    varve_status rc;

    append_result_reset(result);
    TRY_DONE(new_files_view(files, 0, &view, err));
    TRY_DONE(ARENA_NEW(&view.arena, columns.fields, view.schema->field_count, err));
    for (size_t i = 0; i < view.schema->field_count; i++) {
        if (type_find_name(given, view.schema->fields[i].name) >= 0)
            columns.fields[columns.field_count++] = view.schema->fields[i];
    }
    rows.written = stored_rows_of(&view, view.files, view.file_count, &columns);
    rc = write_append(table, &rows.source, options, result, err);
    rows.written.source.close(&rows.written.source);
done:
    vector_reset(&rows.batch);
    view_reset(&view);
    return rc;
}

/* The append. */

varve_status write_append(struct table *table, struct batch_source *source,
                          const struct append_options *options, struct append_result *result,
                          varve_error *err)
{
    const bool stamps = !options || !options->keep_ingest_time;

    /* The files of a draft must hold for whatever the table has become by its end. */
    const bool looks_first = stamps && !table->draft;
    struct resends resends = {0};
    struct masking masking = {.rows_are_stamped = stamps, .resends = looks_first ? &resends : NULL};
    struct transaction *transaction = NULL;
    struct new_files files = {0};
    struct row_counts counts;
    varve_status rc;

    *result = (struct append_result){0};
    TRY_DONE(transaction_begin(table, OPERATION_APPEND, &transaction, err));
    TRY_DONE(transaction_set_options(transaction, options ? options->commit : NULL, NULL, err));
    result->version = transaction_state(transaction)->version;
    if (options && options->batch_id)
        TRY_DONE(transaction_set_batch_id(transaction, options->batch_id, &result->duplicate, err));
    if (result->duplicate)
        goto done;
    if (options && options->prepare)
        TRY_DONE(options->prepare(options->context, transaction, err));

    TRY_DONE(append_check_keys_in(transaction_state(transaction), source->schema, err));
    new_files_init(&files, transaction_state(transaction));
    if (looks_first)
        TRY_DONE(masks_lower_stamp(transaction, &masking, err));
    else if (stamps)
        transaction_set_blind(transaction);

    const struct row_input input = {
        .source = source,
        .ingest_us = transaction_ingest_time(transaction),
        .progress = options ? &options->progress : NULL,
        .is_new = true,
        .stamps = stamps,
        .resends = looks_first ? &resends : NULL,
    };
    TRY_DONE(write_rows(&files, &input, &counts, err));
    if (files.count || resends.rows.length || bookmark_moves(transaction))
        rc = append_commit_files(transaction, &files, &counts, &masking, result, err);
    if (rc == VARVE_CONFLICT && can_follow_rewrite(table, files.state, &counts)) {
        rc = append_again(table, source->schema, &files, &resends, options, result, err);
        result->rows_replaced += counts.replaced;
        result->rows_differing += counts.differing;
        new_files_discard(&files);
    }
done:
    if (rc == VARVE_OK)
        rc = draft_keep_batch_id(transaction, result->duplicate, err);
    if (rc == VARVE_OK ? result->duplicate : rc != VARVE_COMMIT_UNKNOWN)
        new_files_discard(&files);
    if (rc != VARVE_OK)
        append_result_reset(result);
    resends_reset(&resends);
    new_files_reset(&files);
    transaction_free(transaction);
    return rc;
}

struct given_rows {
    const struct table_state *state;
    const struct type *columns;
};

static const char *rows_lack(const void *context, const char *key)
{
    const struct given_rows *rows = context;

    return type_find_name(rows->columns, key) < 0 && !layout_is_later_key(rows->state, key) ? ""
                                                                                            : NULL;
}

varve_status append_check_keys_in(const struct table_state *state, const struct type *input,
                                  varve_error *err)
{
    return contract_check_input(&state->contract, state->schema, rows_lack,
                                &(struct given_rows){state, input}, err);
}

static varve_status check_keys_at(struct table *table, int64_t max_age_us, const struct type *input,
                                  varve_error *err)
{
    struct table_state *state;

    TRY(table_current(table, max_age_us, &state, err));

    const varve_status rc = append_check_keys_in(state, input, err);

    table_state_release(state);
    return rc;
}

varve_status append_check_keys(struct table *table, const struct type *input, varve_error *err)
{
    /* Only a refusal is worth a trip to the store: the column may have been renamed. */
    if (check_keys_at(table, TABLE_AGE_ANY, input, NULL) == VARVE_OK)
        return VARVE_OK;
    return check_keys_at(table, TABLE_AGE_FRESH, input, err);
}
