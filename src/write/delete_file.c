#include "write/delete_file.h"

#include "column/bitmap.h"
#include "iceberg/puffin.h"
#include "parquet/encoding/codec.h"
#include "scan/read/deletes.h"
#include "table/commit/transaction_parts.h"

#define ROW_GROUP_ROWS ((size_t)256 * 1024)

static varve_status fill_batch(const struct data_file *data, const uint8_t *rows, size_t *next,
                               struct vector *batch, varve_error *err)
{
    const struct value path = {.bytes = slice_of_text(data->location)};
    const size_t end = (size_t)data->record_count;
    struct vector *positions = &batch->children[1];

    vector_clear(batch);
    while ((*next = bitmap_find(rows, *next, end, true)) < end && batch->length < ROW_GROUP_ROWS) {
        const size_t stop =
            bitmap_find(rows, *next, MIN(end, *next + ROW_GROUP_ROWS - batch->length), false);

        TRY(vector_append_value(positions, &(struct value){0}, stop - *next, err));
        while (*next < stop)
            VECTOR_DATA(int64_t, positions)[batch->length++] = (int64_t)(*next)++;
    }
    return vector_append_value(&batch->children[0], &path, batch->length, err);
}

static varve_status write_positions(const struct view *view, const struct data_file *data,
                                    const uint8_t *rows, struct data_file *file, varve_error *err)
{
    struct field fields[] = {DELETE_FILE_PATH, DELETE_POSITION};
    const struct type schema = {.kind = TYPE_STRUCT, .field_count = 2, .fields = fields};
    const struct parquet_write_options options = {.codec = CODEC_ZSTD,
                                                  .level = CODEC_HASTY_LEVEL,
                                                  .legacy = view->contract.storage_format ==
                                                            STORAGE_LEGACY};
    struct parquet_writer *writer = NULL;
    struct parquet_summary summary;
    struct vector batch = {0};
    varve_status rc;

    TRY_DONE(vector_init(&batch, &schema, VECTOR_FLAT, err));
    TRY_DONE(vector_ready(&batch.children[0], &fields[0].type, VECTOR_RUNS, err));
    TRY_DONE(parquet_writer_open(view->store, file->location, &schema, &options, &writer, err));
    for (size_t next = 0; next < (size_t)data->record_count;) {
        TRY_DONE(fill_batch(data, rows, &next, &batch, err));
        TRY_DONE(parquet_writer_write(writer, &batch, NULL, 0, err));
    }
    TRY_DONE(parquet_writer_finish(writer, &summary, err));
    file->record_count = (int64_t)summary.rows;
    file->size = (int64_t)summary.bytes;
done:
    parquet_writer_free(writer);
    vector_reset(&batch);
    return rc;
}

static varve_status write_vector(const struct view *view, const struct data_file *data,
                                 const uint8_t *rows, struct data_file *file, varve_error *err)
{
    struct buf bytes = {0};
    varve_status rc;

    TRY_DONE(deletion_vector_encode(rows, (uint64_t)data->record_count, file, &bytes, err));
    TRY_DONE(store_put(view->store, file->location, buf_slice(&bytes), err));
done:
    buf_reset(&bytes);
    return rc;
}

static varve_status choose_location(const struct view *view, const char *suffix,
                                    struct arena *arena, struct data_file *file, varve_error *err)
{
    char uuid[UUID_TEXT_SIZE];
    struct buf folders = {0};

    runtime_uuid(view->runtime, uuid);
    metadata_partition_path(view->metadata, view_file_spec(view, file), file->partition, &folders);
    if (!folders.failed)
        file->location = arena_format(arena, "%s/data/%s%s%s", view->metadata->location,
                                      buf_text(&folders), uuid, suffix);
    buf_reset(&folders);
    return file->location ? VARVE_OK : error_no_memory(err);
}

/* Describes the file, all but its size, and adds the earlier deletes to `rows`. */
static varve_status prepare(const struct view *view, const struct manifest_entry *data,
                            uint8_t *rows, struct arena *arena, struct data_file *file,
                            varve_error *err)
{
    const bool as_vector = view->metadata->format_version >= 3;
    const struct slice path = slice_of_text(data->file.location);
    struct column_metrics *paths;

    /* Readers of version 2 find the data file by these bounds, so they are not cut short. */
    TRY(ARENA_NEW(arena, paths, 1, err));
    *paths = (struct column_metrics){DELETE_FILE_PATH.id, -1, -1, -1, -1, path, path};

    *file = (struct data_file)DATA_FILE_INIT;
    file->content = CONTENT_POSITION_DELETES;
    file->spec_id = data->file.spec_id;
    file->partition = data->file.partition;
    file->partition_count = data->file.partition_count;
    file->referenced_data_file = data->file.location;
    file->columns = paths;
    file->column_count = !as_vector;
    TRY(deletes_read_positions(view, data, rows, err));
    return choose_location(view, as_vector ? DELETION_VECTOR_SUFFIX : POSITION_DELETES_SUFFIX,
                           arena, file, err);
}

static varve_status write_file(const struct view *view, const struct data_file *data,
                               const uint8_t *rows, struct data_file *file, varve_error *err)
{
    return view->metadata->format_version >= 3 ? write_vector(view, data, rows, file, err)
                                               : write_positions(view, data, rows, file, err);
}

varve_status delete_file_write(const struct view *view, const struct manifest_entry *data,
                               uint8_t *rows, struct arena *arena, struct new_files *out,
                               varve_error *err)
{
    struct data_file file;

    TRY(prepare(view, data, rows, arena, &file, err));

    varve_status rc = write_file(view, &data->file, rows, &file, err);
    if (rc == VARVE_OK)
        rc = new_files_keep(out, &file, err);
    if (rc != VARVE_OK)
        status_ignore(store_delete(view->store, file.location, NULL));
    return rc;
}

/* The file that the attempt added last takes the place of an earlier one for the same data file. */
static void drop_superseded(struct transaction *transaction)
{
    const struct manifest_entry *last = &transaction->added[transaction->count.added - 1];

    for (struct manifest_entry *entry = transaction->added; entry < last; entry++) {
        const char *target = entry->file.referenced_data_file;

        if (target && strcmp(target, last->file.referenced_data_file) == 0) {
            *entry = *last;
            transaction->count.added--;
            return;
        }
    }
}

varve_status delete_file_add(struct transaction *transaction, const struct view *view,
                             const struct manifest_entry *data, uint8_t *rows, varve_error *err)
{
    struct data_file file;

    TRY(prepare(view, data, rows, transaction_arena(transaction), &file, err));
    TRY(transaction_own_object(transaction, file.location, err));
    TRY(write_file(view, &data->file, rows, &file, err));
    TRY(transaction_add_file(transaction, &file, SEQUENCE_PENDING, err));
    if (deletes_apply(view->deletes, data))
        drop_superseded(transaction);
    return VARVE_OK;
}

bool delete_file_is_added(const struct transaction *transaction, const struct data_file *file)
{
    for (size_t i = transaction->count.added; i-- > 0;) {
        if (strcmp(transaction->added[i].file.location, file->location) == 0)
            return true;
    }
    return false;
}
