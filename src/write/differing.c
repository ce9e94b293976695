#include "write/differing.h"

#include "base/hash.h"
#include "base/intern.h"
#include "base/utf8.h"
#include "column/cell.h"
#include "column/vector.h"
#include "table/replaced.h"
#include "write/sorted_writer.h"

/* The message has room for only so much. */
enum {
    SHOWN_COLUMNS = 4,
    SHOWN_BYTES = 40,
};

bool differing_are_refused(const struct table_state *state)
{
    const struct metadata *metadata = state->metadata;
    const struct snapshot *snapshot = metadata->snapshot;

    if (state->is_successor)
        return state->contract.dedup_assumed;

    /* Snapshots without rows come of moving a bookmark. */
    for (size_t steps = 0; snapshot && steps < metadata->snapshot_count; steps++) {
        if (snapshot_summary_count(snapshot, "total-records") != 0)
            return false;
        if (snapshot->sequence_number == 1 || properties_get(&snapshot->summary, PROPERTY_REPLACED))
            return state->contract.dedup_assumed;
        snapshot = metadata_find_snapshot(metadata, snapshot->parent_id);
    }
    return state->contract.dedup_assumed && !metadata->snapshot;
}

bool differing_column_counts(const struct table_state *state, size_t position)
{
    /* A binding fills these in. They say where a copy came from, and differ in every copy. */
    static const char *const origins[] = {"_partition", "_offset", "_generation",
                                          "_materialized_ts"};
    const char *name = state->schema->fields[position].name;

    for (size_t i = 0; name[0] == '_' && i < COUNT_OF(origins); i++) {
        if (strcmp(name, origins[i]) == 0)
            return false;
    }
    return is_value_column(state, position);
}

static void put_cell(const struct vector *pair, size_t column, size_t row, struct buf *out)
{
    const struct vector *cells = &pair->children[column];
    const size_t start = out->length;

    if (type_is_nested(cells->type) || cells->type->flavor != FLAVOR_PLAIN) {
        buf_put_text(out, "...");
        return;
    }

    const struct value value = vector_get(cells, row);
    value_format(cells->type, &value, out);
    if (!out->failed && out->length - start > SHOWN_BYTES) {
        out->length =
            start +
            utf8_truncate(slice_of(out->data + start, out->length - start), SHOWN_BYTES).length;
        buf_put_text(out, "...");
    }
}

static void put_cells(const struct vector *pair, const int *columns, size_t count, size_t row,
                      struct buf *out)
{
    for (size_t i = 0; i < count; i++) {
        buf_put_format(out, "%s%s = ", i ? ", " : "", pair->type->fields[columns[i]].name);
        put_cell(pair, (size_t)columns[i], row, out);
    }
}

/* Names and ids tell rows apart more often than readings do. */
static int likeness_to_a_key(const struct type *type)
{
    if (type_is_nested(type) || type_is_floating(type) || type->kind == TYPE_DECIMAL ||
        type->flavor != FLAVOR_PLAIN)
        return 0;
    return value_has_bytes(type) ? 2 : 1;
}

/* The likeliest key comes first. */
static size_t list_differences(const struct table_state *state, const struct vector *pair,
                               int columns[SHOWN_COLUMNS])
{
    size_t count = 0;

    for (int likeness = 2; likeness >= 0; likeness--) {
        for (size_t i = 0; i < pair->child_count && count < SHOWN_COLUMNS; i++) {
            const struct vector *cells = &pair->children[i];

            if (differing_column_counts(state, i) && likeness_to_a_key(cells->type) == likeness &&
                !rows_are_identical(cells, 0, cells, 1))
                columns[count++] = (int)i;
        }
    }
    return count;
}

varve_status differing_refuse(const struct table_state *state, const struct vector *pair,
                              varve_error *err)
{
    int columns[SHOWN_COLUMNS] = {0};
    const size_t count = list_differences(state, pair, columns);
    struct buf rows = {0};

    put_cells(pair, state->columns.sort, state->columns.sort_count, 0, &rows);
    buf_put_text(&rows, ": one has ");
    put_cells(pair, columns, count, 0, &rows);
    buf_put_text(&rows, ", and the other ");
    put_cells(pair, columns, count, 1, &rows);

    varve_status rc = buf_check(&rows, err);
    if (rc == VARVE_OK)
        rc = error_set(err, VARVE_INVALID,
                       "dedup would keep only one of two different rows with %s. '%s' tells them "
                       "apart. To keep both, create the table with such a column in its series-key "
                       "or dedup-key, or with dedup=none; if the later row corrects the earlier, "
                       "with dedup=last",
                       buf_text(&rows), pair->type->fields[columns[0]].name);
    buf_reset(&rows);
    return rc;
}

/* In files. */

struct tally {
    pthread_mutex_t lock;
    uint64_t rows;
    struct row_address pair[2];
};

static varve_status count_copies(void *context, const struct row_address *copies, size_t count,
                                 varve_error *err)
{
    struct tally *tally = context;

    (void)err;
    pthread_mutex_lock(&tally->lock);
    tally->rows += count - 1;
    tally->pair[0] = copies[1];
    tally->pair[1] = copies[0];
    pthread_mutex_unlock(&tally->lock);
    return VARVE_OK;
}

static varve_status fetch_row(const struct view *view, struct row_address address,
                              struct arena *arena, struct vector *rows, varve_error *err)
{
    const struct view file = view_of_copies(view, &view->files[address.file], 1);
    struct value position = {.integer = (int64_t)address.position};
    const struct scan_request request = {
        .view = &file,
        .columns = view->schema,
        .filter = predicate_leaf(PREDICATE_IN, &SCAN_POSITION, &position, 1),
    };
    struct batch_source *source;
    struct vector *batch;
    varve_status rc;

    TRY(addressed_scan_open(request, arena, NULL, &source, err));
    TRY_DONE(source->next(source, &batch, err));
    if (!batch)
        TRY_DONE(error_set(err, VARVE_CORRUPT, "%s changed while it was read",
                           file.files[0]->file.location));
    for (size_t i = 0; i < rows->child_count; i++)
        TRY_DONE(vector_append_range(&rows->children[i], &batch->children[i], 0, 1, err));
    rows->length++;
done:
    source->close(source);
    return rc;
}

varve_status differing_count(const struct view *view, const struct manifest_entry *const *files,
                             const uint8_t *const *left_out, uint64_t *count, varve_error *err)
{
    struct tally tally = {PTHREAD_MUTEX_INITIALIZER};
    struct type columns = {.kind = TYPE_STRUCT};
    const struct scan_request request = {
        .view = view,
        .columns = &columns,
        .files = files,
        .file_count = view->file_count,
        .left_out = left_out,
        .uncached = true,
        .on_copies = count_copies,
        .on_copies_context = &tally,
        .only_differing_copies = true,
    };
    struct arena arena = {0};
    struct vector pair = {0};
    varve_status rc;

    TRY_DONE(ARENA_NEW(&arena, columns.fields, view->schema->field_count, err));
    for (size_t i = 0; i < view->schema->field_count; i++) {
        if (differing_column_counts(view->state, i))
            columns.fields[columns.field_count++] = view->schema->fields[i];
    }
    TRY_DONE(addressed_scan_drain(request, &arena, NULL, err));
    *count += tally.rows;
    if (tally.rows && differing_are_refused(view->state)) {
        TRY_DONE(vector_init(&pair, view->schema, VECTOR_FLAT, err));
        TRY_DONE(fetch_row(view, tally.pair[0], &arena, &pair, err));
        TRY_DONE(fetch_row(view, tally.pair[1], &arena, &pair, err));
        rc = differing_refuse(view->state, &pair, err);
    }
done:
    vector_reset(&pair);
    arena_reset(&arena);
    pthread_mutex_destroy(&tally.lock);
    return rc;
}

/* Under a primary key, whose copies no scan brings together. A row has its key in it, so a loser is
 * the same as its winner if it is the same as any. */

struct row_hashes {
    struct intern winners;
    struct buf losers;
    struct buf row;
};

static varve_status hash_copies(struct row_hashes *self, const struct marks *copies,
                                const struct marks *losers, struct vector *batch, varve_error *err)
{
    const size_t columns = batch->child_count - 2;
    const struct vector *address = &batch->children[columns];
    uint32_t id;

    for (size_t i = 0; i < columns; i++)
        TRY(vector_flatten(&batch->children[i], err));
    for (size_t row = 0; row < batch->length; row++) {
        const struct row_address at = {(size_t)vector_get(&address[0], row).integer,
                                       (uint64_t)vector_get(&address[1], row).integer};

        if (!marks_has(copies, at))
            continue;
        buf_clear(&self->row);
        for (size_t i = 0; i < columns; i++)
            cell_encode(&self->row, &batch->children[i], row);
        TRY(buf_check(&self->row, err));

        const uint64_t hash = hash_bytes(buf_slice(&self->row));
        TRY(marks_has(losers, at)
                ? buf_append(&self->losers, &hash, sizeof hash, err)
                : intern_add(&self->winners, slice_of(&hash, sizeof hash), &id, err));
    }
    return VARVE_OK;
}

varve_status differing_count_losers(const struct marks *copies, const struct marks *losers,
                                    uint64_t *count, varve_error *err)
{
    const struct view *view = copies->view;
    struct type columns = {.kind = TYPE_STRUCT};
    struct scan_request request = {
        .view = view, .columns = &columns, .file_count = view->file_count, .uncached = true};
    const struct manifest_entry **files;
    struct batch_source *source = NULL;
    struct row_hashes hashes = {0};
    struct arena arena = {0};
    struct vector *batch;
    varve_status rc;

    TRY_DONE(ARENA_NEW(&arena, columns.fields, view->schema->field_count, err));
    for (size_t i = 0; i < view->schema->field_count; i++) {
        if (differing_column_counts(view->state, i) ||
            name_list_has(&view->contract.primary_key, view->schema->fields[i].name))
            columns.fields[columns.field_count++] = view->schema->fields[i];
    }
    TRY_DONE(ARENA_NEW(&arena, files, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++)
        files[i] = marks_touch(copies, i) ? view->files[i] : NULL;
    request.files = files;
    TRY_DONE(addressed_scan_open(request, &arena, NULL, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch)
        TRY_DONE(hash_copies(&hashes, copies, losers, batch, err));
    for (size_t at = 0; at < hashes.losers.length; at += sizeof(uint64_t))
        *count += !intern_find(&hashes.winners, slice_of(hashes.losers.data + at, sizeof(uint64_t)),
                               NULL);
done:
    if (source)
        source->close(source);
    buf_reset(&hashes.row);
    buf_reset(&hashes.losers);
    intern_reset(&hashes.winners);
    arena_reset(&arena);
    return rc;
}
