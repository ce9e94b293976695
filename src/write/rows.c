#include "write/rows.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/mem.h"
#include "column/cast.h"
#include "column/key.h"
#include "table/lineage.h"
#include "write/append/resends.h"
#include "write/differing.h"
#include "write/load.h"

/* Refuses a write whose own rows have more series than a table may. Private to this folder.
 *
 * Each series sets one bit, chosen by its hash. Series that share a bit count once, so the tally
 * can fall short, by 3% at the limit, but is never too high. All zero is empty. */

struct series_tally {
    uint64_t groups; /* In all loads so far; there are no more series than that. */
    uint64_t series;
    uint8_t *bits;
    struct buf key;
};

#define TALLY_BITS ((size_t)1 << 28)
#define GROUPS_AT_ONCE 64

/* Most writes have fewer groups than this, and are spared the work and the memory. */
#define UNCOUNTED_GROUPS (LIMIT_SERIES / 100)

static void series_tally_reset(struct series_tally *tally)
{
    mem_free(tally->bits);
    buf_reset(&tally->key);
    *tally = (struct series_tally){0};
}

static varve_status find_bit(struct series_tally *tally, const struct load *load, size_t rank,
                             size_t *bit, varve_error *err)
{
    buf_clear(&tally->key);
    for (size_t i = load->partitioner_count; i < load->grouper.column_count; i++) {
        const struct grouper_column *column = &load->grouper.columns[i];
        const struct value value = vector_get(&column->values, column->codes[rank]);

        key_put_value(&tally->key, column->type, &value);
    }
    *bit = key_hash(buf_slice(&tally->key)) % TALLY_BITS;
    return buf_check(&tally->key, err);
}

/* Nearly every bit misses the processor's cache, so a few are fetched together. */
static varve_status add_groups(struct series_tally *tally, const struct load *load, size_t first,
                               size_t end, varve_error *err)
{
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    size_t bits[GROUPS_AT_ONCE];
    size_t count = 0;

    for (size_t rank = first; rank < end; rank++) {
        if (starts[rank + 1] == starts[rank])
            continue;
        TRY(find_bit(tally, load, rank, &bits[count], err));
        __builtin_prefetch(&tally->bits[bits[count++] / 8]);
    }
    for (size_t i = 0; i < count; i++) {
        tally->series += !bit_get(tally->bits, bits[i]);
        tally->bits[bits[i] / 8] |= (uint8_t)(1U << bits[i] % 8);
    }
    return VARVE_OK;
}

/* `load` is sorted. */
static varve_status series_tally_add(struct series_tally *tally, const struct load *load,
                                     bool is_last, varve_error *err)
{
    const size_t groups = load->grouper.group_count;

    tally->groups += groups;
    if (tally->groups <= (is_last ? LIMIT_SERIES : UNCOUNTED_GROUPS))
        return VARVE_OK;
    if (!tally->bits)
        TRY(MEM_NEW(tally->bits, TALLY_BITS / 8, err));
    for (size_t rank = 0; rank < groups; rank += GROUPS_AT_ONCE)
        TRY(add_groups(tally, load, rank, MIN(rank + GROUPS_AT_ONCE, groups), err));
    if (tally->series <= LIMIT_SERIES)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT,
                     "the rows have more than the limit of %d series; a column that differs in "
                     "every row, such as an id, belongs in the dedup key, not the series key",
                     LIMIT_SERIES);
}

/* The write. */

/* Keeps row numbers and string offsets within 31 bits, whatever the memory limit. */
#define MAX_LOAD_BYTES (1024 * MIB)

/* An input that gets past this is likely to go on. */
#define SMALL_LOAD_BYTES (8 * MIB)

/* A sixth of the memory limit holds rows, a third may hold their keys, and a quarter serves to
 * write them. The rest is left for the source and for sorting.
 *
 * Keys have a share of their own because they last from load to load. If they pushed the rows out,
 * a large fleet would get one row of a series into each file, and sort its keys anew for each. */
static size_t load_limit(const struct load *load)
{
    return MIN(load->state->runtime->memory_limit / 6, MAX_LOAD_BYTES);
}

static bool keys_are_full(const struct load *load)
{
    const size_t limit = MIN(load->state->runtime->memory_limit / 3, MAX_LOAD_BYTES);

    return grouper_memory(&load->grouper) >= limit;
}

static varve_status refuse_differing(const struct load *load, varve_error *err)
{
    struct vector pair = {0};
    varve_status rc = load_gather(load, load->differing_pair, 2, &pair, err);

    if (rc == VARVE_OK)
        rc = differing_refuse(load->state, &pair, err);
    vector_reset(&pair);
    return rc;
}

static varve_status flush(struct load *load, bool is_last, varve_error *err)
{
    const bool has_new_groups = !grouper_is_ranked(&load->grouper);

    if (!load->rows)
        return VARVE_OK;
    load->overflowed |= !is_last;
    TRY(load_sort(load, err));
    if (load->counts->differing && differing_are_refused(load->state))
        return refuse_differing(load, err);
    if (has_new_groups)
        TRY(series_tally_add(load->tally, load, is_last, err));
    if (load->input->resends && !load->overflowed)
        TRY(resends_take(load->input->resends, load, err));
    if (load->input->editor)
        TRY(load->input->editor->edit(load->input->editor, load, err));
    TRY(load_write(load, load->state->runtime->memory_limit / 4, err));
    load_clear(load, !is_last && !keys_are_full(load));
    return VARVE_OK;
}

static varve_status add_whole(struct load *load, const struct vector *batch, varve_error *err)
{
    const bool was_small = load_memory(load) < SMALL_LOAD_BYTES;

    TRY(load_add(load, batch, err));
    if (load_memory(load) >= load_limit(load) || keys_are_full(load))
        return flush(load, false, err);
    if (was_small && load_memory(load) >= SMALL_LOAD_BYTES)
        return load_reserve(load, load_limit(load), err);
    return VARVE_OK;
}

/* About what a row will take in the load, where runs and dictionaries are spelled out. */
static size_t row_bytes(const struct load *load, const struct vector *batch)
{
    size_t bytes = 2 * sizeof(uint32_t);

    for (size_t i = 0; i < batch->child_count; i++) {
        const struct vector *column = &batch->children[i];
        if (column->layout != VECTOR_FLAT && series_key_index(load->state, i) < 0)
            column = &column->children[0];
        bytes += vector_bytes(column) / column->length;
    }
    return bytes;
}

/* A batch that would overshoot the limit by much goes in parts. */
static varve_status add_batch(struct load *load, const struct vector *batch, varve_error *err)
{
    const size_t step = 1 + load_limit(load) / 4 / row_bytes(load, batch);
    struct vector part = {0};
    varve_status rc;

    if (batch->length <= step)
        return add_whole(load, batch, err);

    TRY_DONE(vector_init(&part, batch->type, VECTOR_FLAT, err));
    for (size_t start = 0; start < batch->length; start += step) {
        vector_clear(&part);
        TRY_DONE(vector_append_range(&part, batch, start, MIN(step, batch->length - start), err));
        TRY_DONE(add_whole(load, &part, err));
    }
done:
    vector_reset(&part);
    return rc;
}

/* Another engine may have made the time column optional. */
static varve_status check_times(const struct table_state *state, struct vector *batch,
                                uint64_t first_row, varve_error *err)
{
    if (state->columns.time == COLUMN_NONE)
        return VARVE_OK;

    struct vector *times = &batch->children[state->columns.time];
    TRY(vector_flatten(times, err));
    for (size_t row = 0; times->null_count && row < times->length; row++) {
        if (vector_is_null(times, row))
            return error_set(err, VARVE_INVALID, "row %" PRIu64 " has no time in column '%s'",
                             first_row + row + 1, state->contract.time_column);
    }
    return VARVE_OK;
}

static const char *ingest_column_name(const struct table_state *state)
{
    const int ingest = state->columns.ingest;

    return ingest == COLUMN_NONE ? NULL : state->schema->fields[ingest].name;
}

static const struct type *columns_for(const struct row_input *input, const struct new_files *files)
{
    return input->editor ? input->editor->columns : files->columns;
}

static varve_status add_input(struct load *load, struct vector *input, uint64_t first_row,
                              varve_error *err)
{
    const struct table_state *state = load->state;
    struct vector batch = {0};
    varve_status rc;

    TRY_DONE(batch_conform(input, columns_for(load->input, load->files), ingest_column_name(state),
                           first_row, &batch, err));
    TRY_DONE(check_times(state, &batch, first_row, err));
    TRY_DONE(add_batch(load, &batch, err));
done:
    vector_reset(&batch);
    return rc;
}

static varve_status read_source(struct load *load, varve_error *err)
{
    struct batch_source *source = load->input->source;

    for (uint64_t rows_read = 0;;) {
        struct vector *input;

        TRY(progress_report(load->input->progress, "reading", rows_read, 0, err));
        TRY(source->next(source, &input, err));
        if (!input)
            return flush(load, true, err);

        const size_t rows = input->length;
        if (rows)
            TRY(add_input(load, input, rows_read, err));
        rows_read += rows;
    }
}

varve_status write_rows(struct new_files *files, const struct row_input *input,
                        struct row_counts *counts, varve_error *err)
{
    struct series_tally tally = {0};
    struct load load;
    size_t outdated;

    *counts = (struct row_counts){0};
    TRY(conform_check(input->source->schema, columns_for(input, files),
                      ingest_column_name(files->state), err));

    varve_status rc = load_init(&load, files, input, counts, err);
    load.tally = &tally;
    if (rc == VARVE_OK)
        rc = read_source(&load, err);
    series_tally_reset(&tally);
    load_reset(&load);
    if (rc != VARVE_OK || !input->stamps)
        return rc;

    TRY(stamp_files(files, input->ingest_us, input->progress, counts, &outdated, err));
    new_files_drop_first(files, outdated, true);
    return VARVE_OK;
}

varve_status write_rows_in_attempt(struct transaction *transaction, const struct table_state *state,
                                   struct batch_source *source, varve_error *err)
{
    const struct row_input input = {source, transaction_ingest_time(transaction)};
    struct row_counts counts;
    struct new_files files;
    varve_status rc;

    new_files_init(&files, state);
    if (type_find_id(source->schema, LINEAGE_ROW_ID->id) >= 0)
        TRY_DONE(new_files_keep_lineage(&files, err));
    TRY_DONE(write_rows(&files, &input, &counts, err));
    for (size_t i = 0; i < files.count; i++) {
        TRY_DONE(transaction_own_object(transaction, files.files[i].location, err));
        TRY_DONE(transaction_add_file(transaction, &files.files[i], SEQUENCE_PENDING, err));
    }
done:
    if (rc != VARVE_OK)
        new_files_discard(&files);
    new_files_reset(&files);
    return rc;
}

static bool all_are_stamped(const struct new_files *files, int64_t ingest_us)
{
    const int ingest = files->state->columns.ingest;
    const int64_t stamp = time_in_column(files->state, ingest, ingest_us);

    for (size_t i = 0; ingest != COLUMN_NONE && i < files->count; i++) {
        const struct bounds bounds =
            data_file_bounds(&files->files[i], &files->state->schema->fields[ingest]);

        if (bounds.lower.integer != stamp || bounds.upper.integer != stamp)
            return false;
    }
    return true;
}

varve_status new_files_view(const struct new_files *files, size_t first, struct view *view,
                            varve_error *err)
{
    static const struct delete_index no_deletes = {0};
    const size_t count = files->count - first;
    const struct manifest_entry **list;
    struct manifest_entry *entries;

    TRY(view_init_bare(view, files->state, NULL, err));
    view->contract.read_dedup = view->contract.dedup;
    TRY(ARENA_NEW(&view->arena, entries, count, err));
    TRY(ARENA_NEW(&view->arena, list, count, err));
    for (size_t i = 0; i < count; i++) {
        entries[i].file = files->files[first + i];
        list[i] = &entries[i];
    }
    view_sort_by_commit(list, count);
    view->files = list;
    view->file_count = count;
    view->deletes = &no_deletes;
    return VARVE_OK;
}

/* All but the ingest time. */
static varve_status read_named(struct view *view, const struct type *named,
                               struct batch_source **out, varve_error *err)
{
    struct parted_read *read;
    struct type *columns;

    TRY(ARENA_NEW(&view->arena, columns, 1, err));
    TRY(ARENA_NEW(&view->arena, columns->fields, view->schema->field_count, err));
    columns->kind = TYPE_STRUCT;
    for (size_t i = 0; i < view->schema->field_count; i++) {
        const struct field *field = &view->schema->fields[i];

        if (field != view->ingest && type_find_name(named, field->name) >= 0)
            columns->fields[columns->field_count++] = *field;
    }
    TRY(scan_open(&(struct scan_request){view, columns, .any_order = true, .uncached = true}, &read,
                  err));
    return parted_read_into_source(read, NULL, out, err);
}

varve_status new_files_read(const struct new_files *files, const struct type *named,
                            struct view *view, struct batch_source **out, varve_error *err)
{
    TRY(new_files_view(files, 0, view, err));
    return read_named(view, named, out, err);
}

static varve_status write_again(struct view *view, struct row_input input, struct new_files *files,
                                varve_error *err)
{
    struct row_counts counted_before;

    TRY(read_named(view, view->schema, &input.source, err));

    const varve_status rc = write_rows(files, &input, &counted_before, err);
    input.source->close(input.source);
    return rc;
}

varve_status stamp_files(struct new_files *files, int64_t ingest_us, const varve_progress *progress,
                         struct row_counts *counts, size_t *outdated, varve_error *err)
{
    const uint64_t rows_before = files->rows;
    struct view view = {0};
    varve_status rc;

    *outdated = 0;
    if (all_are_stamped(files, ingest_us))
        return VARVE_OK;
    TRY_DONE(new_files_view(files, 0, &view, err));
    if (differing_are_lost(files->state))
        TRY_DONE(differing_count(&view, NULL, NULL, &counts->differing, err));
    TRY_DONE(write_again(&view, (struct row_input){.ingest_us = ingest_us, .progress = progress},
                         files, err));
    counts->replaced += 2 * rows_before - files->rows;
    *outdated = view.file_count;
done:
    view_reset(&view);
    return rc;
}
