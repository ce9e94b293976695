#include "write/change/merge.h"

#include "base/limits.h"
#include "column/cast.h"
#include "table/lineage.h"
#include "write/append/append.h"
#include "write/change/round.h"
#include "write/lookup.h"

/* By key. The rows are sorted as an append's are. Each load is then looked up, and takes what it
 * lacks from the rows that it replaces. */

struct upsert {
    struct load_editor editor;
    struct change_round *round;
    struct type relaxed; /* The columns of the new files, where those left out may be null. */

    /* To be read: first those that replaced rows hand on, and last their addresses. */
    struct type read;
    size_t handed_on;

    /* For each row of the load in hand, its row in the columns that are handed on. These get the
     * stored values after their own. */
    struct load *load;
    struct buf picks;
    uint32_t next_pick;
    uint64_t rows_matched;
};

varve_status merge_refuse_partial(const char *who, const struct field *parent,
                                  const struct field *field, varve_error *err)
{
    return error_set(err, VARVE_INVALID,
                     "%s lacks the field '%s' of '%s', and would erase its values; give all of a "
                     "struct's fields, as null where that is meant",
                     who, field->name, parent->name);
}

varve_status merge_check_fields(const struct type *given, const struct field *column,
                                varve_error *err)
{
    if (given->kind != TYPE_STRUCT || column->type.kind != TYPE_STRUCT)
        return VARVE_OK;
    for (size_t i = 0; i < column->type.field_count; i++) {
        const struct field *field = &column->type.fields[i];
        const int position = type_find_name(given, field->name);

        if (position < 0)
            return merge_refuse_partial("the input", column, field, err);
        TRY(merge_check_fields(&given->fields[position].type, field, err));
    }
    return VARVE_OK;
}

static varve_status choose_columns(struct upsert *self, const struct type *input, varve_error *err)
{
    const struct view *view = self->round->view;
    const struct name_list *key = contract_key(&view->contract);
    const struct type *all = self->round->new_rows->columns;
    struct arena *arena = &self->round->arena;
    struct field *read;
    size_t count = 0;

    self->relaxed = *all;
    TRY(ARENA_NEW(arena, self->relaxed.fields, all->field_count, err));
    TRY(ARENA_NEW(arena, read, all->field_count, err));
    for (size_t i = 0; i < all->field_count; i++) {
        const struct field *field = &all->fields[i];
        const int given = type_find_name(input, field->name);

        if (lineage_is_column(field) && given >= 0)
            return error_set(err, VARVE_INVALID, "column '%s' cannot be set", field->name);
        if (given >= 0)
            TRY(merge_check_fields(&input->fields[given].type, field, err));
        self->relaxed.fields[i] = *field;
        if (name_list_has(key, field->name) || field->id == LINEAGE_LAST_UPDATED->id ||
            ((int)i != view->state->columns.ingest && given >= 0))
            continue;
        self->relaxed.fields[i].required = false;
        read[count++] = *field;
    }
    self->handed_on = count;
    for (size_t i = view->key_count; i < key->count; i++)
        read[count++] = all->fields[type_find_name(all, key->names[i])];
    return addressed_columns(arena, read, count, &self->read, err);
}

static struct vector *column_to_fill(const struct upsert *self, size_t i)
{
    return &self->load->columns[type_find_id(&self->relaxed, self->read.fields[i].id)];
}

static varve_status take_matches(void *context, const struct matches *matches, varve_error *err)
{
    struct upsert *self = context;
    const struct vector *stored = matches->stored->children;
    const struct vector *address = &stored[self->read.field_count - 2];
    const uint32_t *order = (const uint32_t *)self->load->order.data;
    uint32_t *picks = (uint32_t *)self->picks.data;

    for (size_t i = 0; i < matches->count; i++) {
        const uint32_t row = order[matches->positions[i]];
        const struct row_address replaced = {
            matches->files[vector_get(&address[0], matches->rows[i]).integer],
            (uint64_t)vector_get(&address[1], matches->rows[i]).integer};

        TRY(marks_add(&self->round->removed, replaced, err));
        self->rows_matched += picks[row] == row;
        picks[row] = self->next_pick++;
    }
    for (size_t i = 0; i < self->handed_on; i++)
        TRY(vector_append_rows(column_to_fill(self, i), &stored[i], matches->rows, matches->count,
                               err));
    return VARVE_OK;
}

static varve_status fill_column(struct upsert *self, size_t i, varve_error *err)
{
    const struct field *field = &self->read.fields[i];
    struct vector *column = column_to_fill(self, i);
    struct vector picked = {0};
    varve_status rc = VARVE_OK;

    if (column->length > self->load->rows) {
        TRY_DONE(vector_init(&picked, column->type, VECTOR_FLAT, err));
        TRY_DONE(vector_append_rows(&picked, column, (const uint32_t *)self->picks.data,
                                    self->load->rows, err));
        vector_swap(column, &picked);
    }
    if (field->required && column->null_count)
        rc = error_set(err, VARVE_INVALID, "a new row lacks the required column '%s'", field->name);
done:
    vector_reset(&picked);
    return rc;
}

static varve_status edit_load(struct load_editor *editor, struct load *load, varve_error *err)
{
    struct upsert *self = (struct upsert *)editor;
    const struct lookup lookup = {load, self->round->view, &self->read, take_matches,
                                  self, self->round->stats};
    const int ingest = load->state->columns.ingest;

    for (size_t at = 0; load->counts->replaced && at < load->rows; at++) {
        const uint32_t row = ((const uint32_t *)load->order.data)[at];

        if (row & ROW_DROPPED)
            return lookup_refuse_repeated(load, row & ~ROW_DROPPED, err);
    }
    self->load = load;
    self->next_pick = (uint32_t)load->rows;
    TRY(buf_resize(&self->picks, load->rows * sizeof(uint32_t), err));
    for (uint32_t row = 0; row < load->rows; row++)
        ((uint32_t *)self->picks.data)[row] = row;
    if (ingest != COLUMN_NONE) {
        vector_clear(&load->columns[ingest]);
        TRY(vector_append_value(&load->columns[ingest],
                                &(struct value){.integer = load->ingest_time}, load->rows, err));
    }
    TRY(lookup_run(&lookup, err));
    for (size_t i = 0; i < self->handed_on; i++)
        TRY(fill_column(self, i, err));
    return VARVE_OK;
}

varve_status merge_by_key(struct change_round *round, varve_error *err)
{
    struct batch_source *rows = round->change->rows;
    struct upsert self = {{&self.relaxed, edit_load}, round};
    const struct row_input input = {rows, transaction_ingest_time(round->transaction),
                                    &round->change->progress, .editor = &self.editor};

    if (!contract_key(&round->view->contract)->count)
        return error_set(err, VARVE_INVALID,
                         "the table has neither a dedup key nor a primary key to match rows by; "
                         "use SQL's MERGE INTO, or append");
    TRY(append_check_keys_in(round->view->state, rows->schema, err));
    TRY(choose_columns(&self, rows->schema, err));

    const varve_status rc = write_rows(round->new_rows, &input, &round->new_counts, err);
    buf_reset(&self.picks);
    round->keeps_keys = true;
    round->result.rows = round->new_rows->rows;
    round->result.rows_inserted = round->new_rows->rows - self.rows_matched;
    return rc;
}

/* Tries. The input can be read only once, so each later try reads it from the files of the last. */

struct merge_try {
    struct view view;
    struct new_files files;
};

static void end_try(struct merge_try *try, bool keeps_files)
{
    if (!keeps_files)
        new_files_discard(&try->files);
    new_files_reset(&try->files);
    view_reset(&try->view);
}

static varve_status begin_try(struct table *table, struct merge_try *try, varve_error *err)
{
    struct table_state *state;

    *try = (struct merge_try){0};
    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));

    const varve_status rc = view_init_deduped(&try->view, state, err);
    if (rc == VARVE_OK)
        new_files_init(&try->files, state);
    table_state_release(state);
    return rc;
}

static varve_status run_try(struct table *table, struct row_change change, struct merge_try *try,
                            const struct merge_try *last, struct change_result *result,
                            varve_error *err)
{
    const struct merging merging = {&try->files};
    struct view written = {0};
    varve_status rc;

    change.kind = CHANGE_UPDATE;
    change.view = &try->view;
    change.merging = &merging;
    if (!last)
        return write_change(table, &change, result, err);

    const struct type *given = change.rows->schema;
    TRY_DONE(new_files_read(&last->files, given, &written, &change.rows, err));
    rc = write_change(table, &change, result, err);
    change.rows->close(change.rows);
done:
    view_reset(&written);
    return rc;
}

varve_status write_merge(struct table *table, const struct row_change *change,
                         struct change_result *result, varve_error *err)
{
    struct merge_try tries[2] = {0};
    struct merge_try *last = NULL;
    varve_status rc;

    *result = (struct change_result){0};
    for (unsigned count = 1;; count++) {
        struct merge_try *try = &tries[count % 2];
        const varve_error conflict = last && err ? *err : (varve_error){VARVE_CONFLICT};

        rc = begin_try(table, try, err);

        /* If nobody has committed since, it would meet the same conflict. */
        if (rc == VARVE_OK && last && last->view.state->version == try->view.state->version)
            rc = error_copy(err, &conflict);
        else if (rc == VARVE_OK)
            rc = run_try(table, *change, try, last, result, err);
        if (last)
            end_try(last, false);
        if (rc != VARVE_CONFLICT || !try->files.count || count == LIMIT_MERGE_TRIES) {
            end_try(try, rc == VARVE_OK ? !result->duplicate : rc == VARVE_COMMIT_UNKNOWN);
            return rc;
        }
        last = try;
    }
}

/* Conflicts. */

/* Where snapshots have expired, one may have been. */
static bool has_later_merge(const struct metadata *metadata, const struct snapshot *read)
{
    const struct snapshot *snapshot = metadata->snapshot;

    for (size_t steps = 0; snapshot && steps < metadata->snapshot_count; steps++) {
        if (read && snapshot->id == read->id)
            return false;
        if (properties_get(&snapshot->summary, SUMMARY_MERGED_ROWS))
            return true;
        if (snapshot->parent_id == (read ? read->id : SNAPSHOT_NONE))
            return false;
        snapshot = metadata_find_snapshot(metadata, snapshot->parent_id);
    }
    return metadata->snapshot != NULL;
}

static varve_status find_later_row(const struct change_round *round, struct view *newest,
                                   bool *found, varve_error *err)
{
    const struct snapshot *read = round->view->snapshot;
    const struct manifest_entry **later;
    struct batch_source *source;
    struct vector *batch = NULL;
    size_t count = 0;

    TRY(ARENA_NEW(&newest->arena, later, newest->file_count, err));
    for (size_t i = 0; i < newest->file_count; i++) {
        if (!read || newest->files[i]->sequence_number > read->sequence_number)
            later[count++] = newest->files[i];
    }

    /* The set is in terms of the round's columns. */
    struct view copies = view_of_copies(round->view, later, count);
    struct scan_request request = {.view = &copies};
    copies.deletes = newest->deletes;
    if (round->change)
        TRY(key_set_narrow(round->change->merging->sought, &newest->arena, &request, err));
    TRY(addressed_scan_open(request, &newest->arena, NULL, &source, err));

    const varve_status rc = source->next(source, &batch, err);
    *found = batch != NULL;
    source->close(source);
    return rc;
}

varve_status merge_check_later_merges(void *context, struct transaction *transaction,
                                      const struct table_state *base, varve_error *err)
{
    const struct change_round *round = context;
    struct view newest;
    bool found = false;

    (void)transaction;
    if (!has_later_merge(base->metadata, round->view->snapshot))
        return VARVE_OK;
    TRY(view_init_deduped(&newest, base, err));

    const varve_status rc = find_later_row(round, &newest, &found, err);
    view_reset(&newest);
    if (rc == VARVE_OK && found)
        return error_set(err, VARVE_CONFLICT, "another merge has written rows that this may match");
    return rc;
}

varve_status merge_prepare_commit(struct change_round *round, varve_error *err)
{
    struct transaction *transaction = round->transaction;

    if (round->result.rows && round->result.rows == round->result.rows_inserted &&
        !round->removed.bytes)
        transaction_set_operation(transaction, OPERATION_APPEND);
    TRY(transaction_set_count(transaction, SUMMARY_MERGED_ROWS, round->result.rows, err));

    /* By key, it writes every key that it looked for. */
    if (round->change->merging->by_key)
        return VARVE_OK;
    return transaction_add_hook(transaction, merge_check_later_merges, round, err);
}
