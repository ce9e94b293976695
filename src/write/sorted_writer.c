#include "write/sorted_writer.h"

#include <assert.h>

#include "base/limits.h"
#include "base/mem.h"
#include "column/key.h"
#include "column/key_runs.h"
#include "column/variant.h"
#include "parquet/encoding/codec.h"
#include "parquet/write/writer.h"
#include "table/footer_keys.h"
#include "table/lineage.h"

/* From the columns of a table to those of its data files: they have their stored names, a variant
 * is a struct of two, and a column of the type unknown is left out. */

/* `columns` must outlive the result, which is in the arena. */
static varve_status stored_schema_make(struct arena *arena, const struct type *columns,
                                       const struct type **out, varve_error *err)
{
    struct type *stored;

    TRY(ARENA_NEW(arena, stored, 1, err));
    TRY(ARENA_NEW(arena, stored->fields, columns->field_count, err));
    stored->kind = TYPE_STRUCT;
    for (size_t i = 0; i < columns->field_count; i++) {
        struct field field = columns->fields[i];

        if (field.type.flavor == FLAVOR_VARIANT)
            field.type = VARIANT_PARTS;
        if (field.type.flavor != FLAVOR_UNKNOWN)
            stored->fields[stored->field_count++] = field;
    }
    *out = stored;
    return VARVE_OK;
}

/* Turns positions among `columns` into those in the file. */
static varve_status stored_positions(struct arena *arena, const struct type *columns,
                                     const int **positions, size_t count, varve_error *err)
{
    int *moved;

    TRY(ARENA_NEW(arena, moved, count, err));
    for (size_t i = 0; i < count; i++) {
        for (int before = 0; before < (*positions)[i]; before++)
            moved[i] += columns->fields[before].type.flavor != FLAVOR_UNKNOWN;
    }
    *positions = moved;
    return VARVE_OK;
}

/* parquet_writer_write for a batch of the columns that `stored` was made from. */
static varve_status stored_rows_write(struct parquet_writer *file, const struct type *stored,
                                      const struct vector *batch, const uint32_t *breaks,
                                      size_t break_count, varve_error *err)
{
    /* It borrows all its children but the variants. */
    struct vector rows = {.type = stored, .length = batch->length};
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(rows.children, stored->field_count, err));
    for (size_t i = 0; i < batch->child_count; i++) {
        const struct vector *column = &batch->children[i];

        if (column->type->flavor == FLAVOR_VARIANT) {
            struct vector *parts = &rows.children[rows.child_count++];

            TRY_DONE(vector_init(parts, &VARIANT_PARTS, VECTOR_FLAT, err));
            TRY_DONE(variants_split(column, parts, err));
        } else if (column->type->flavor != FLAVOR_UNKNOWN) {
            rows.children[rows.child_count++] = *column;
        }
    }
    rc = parquet_writer_write(file, &rows, breaks, break_count, err);
done:
    for (size_t i = 0; i < rows.child_count; i++) {
        if (stored->fields[i].type.flavor == FLAVOR_VARIANT)
            vector_reset(&rows.children[i]);
    }
    mem_free(rows.children);
    return rc;
}

/* The writer. */

#define MAX_GROUP_BYTES (128 * MIB)

/* A group of this size holds few series, so its dictionaries are small, and it is encoded from the
 * processor's cache. */
#define USUAL_GROUP_BYTES (6 * MIB)

/* A reader holds a row group's keys whole, and a merge holds those of every file. */
#define MAX_GROUP_KEYS ((size_t)32 * 1024)

enum {
    LEAST_GROUP_SHARE = 16, /* Wide rows still fill this part of `row-group-rows`. */
    LONG_RUN_ROWS = 16,     /* Outside the series key, shorter runs are not worth keeping. */
    FILE_BYTES_PER_INDEXED_SERIES = 128, /* So that a lasting file grows by at most 1%. */
};

struct sorted_writer {
    struct new_files *files;
    const struct table_state *state;
    struct sorted_writer_options options;
    struct parquet_write_options parquet;
    const struct type *stored_schema;
    struct arena arena;
    struct buf mark;
    varve_property metadata[2]; /* The mark and the series filter. */
    struct buf series_hashes;   /* uint64_t; of the file so far, until there are too many. */
    struct buf series_filter;

    struct parquet_writer *file; /* NULL between files. */
    const char *location;
    double shrinkage; /* Bytes in memory for each byte stored, in the last row group. */

    struct vector group; /* The rows of the next row group. */
    struct buf breaks;   /* uint32_t */
    struct buf last_key; /* Of the last series in the file. */
    struct buf next_key;
};

void sorted_writer_free(struct sorted_writer *writer)
{
    if (!writer)
        return;

    parquet_writer_free(writer->file);
    buf_reset(&writer->mark);
    buf_reset(&writer->series_hashes);
    buf_reset(&writer->series_filter);
    vector_reset(&writer->group);
    buf_reset(&writer->breaks);
    buf_reset(&writer->last_key);
    buf_reset(&writer->next_key);
    arena_reset(&writer->arena);
    mem_free(writer);
}

/* Setting up. */

static enum parquet_codec codec_of(enum compression compression)
{
    switch (compression) {
    case COMPRESSION_LZ4:
        return CODEC_LZ4_RAW;
    case COMPRESSION_SNAPPY:
        return CODEC_SNAPPY;
    case COMPRESSION_GZIP:
        return CODEC_GZIP;
    case COMPRESSION_BROTLI:
        return CODEC_BROTLI;
    case COMPRESSION_NONE:
        return CODEC_UNCOMPRESSED;
    default:
        return CODEC_ZSTD;
    }
}

static varve_status describe_order(struct sorted_writer *writer, varve_error *err)
{
    const struct key_columns *columns = &writer->state->columns;

    if (!columns->sort_count)
        return VARVE_OK;
    sort_mark_format(writer->state->schema, columns->sort, columns->sort_count,
                     writer->options.unique, &writer->mark);
    TRY(buf_check(&writer->mark, err));

    writer->metadata[0] = (varve_property){SORT_MARK_KEY, buf_text(&writer->mark)};
    writer->parquet.metadata = writer->metadata;
    writer->parquet.metadata_count = 1;
    writer->parquet.sorted_by = columns->sort;
    writer->parquet.sorted_by_count = columns->sort_count;
    writer->parquet.other_times = columns->other_times;
    writer->parquet.other_time_count = columns->other_time_count;
    return VARVE_OK;
}

static varve_status choose_columns(struct sorted_writer *writer, varve_error *err)
{
    const struct table_state *state = writer->state;
    const struct type *schema = writer->files->columns;

    writer->stored_schema = state->stored_schema;
    if (schema != state->schema) {
        TRY(lineage_schema(&writer->arena, state->metadata, state->stored_schema,
                           &writer->stored_schema, err));
    }
    TRY(stored_schema_make(&writer->arena, writer->stored_schema, &writer->stored_schema, err));
    TRY(stored_positions(&writer->arena, schema, &writer->parquet.sorted_by,
                         writer->parquet.sorted_by_count, err));
    TRY(stored_positions(&writer->arena, schema, &writer->parquet.other_times,
                         writer->parquet.other_time_count, err));
    return vector_init(&writer->group, schema, VECTOR_FLAT, err);
}

varve_status sorted_writer_open(struct new_files *files,
                                const struct sorted_writer_options *options,
                                struct sorted_writer **out, varve_error *err)
{
    const struct contract *contract = &files->state->contract;
    struct sorted_writer *writer;

    *out = NULL;
    TRY(MEM_NEW(writer, 1, err));
    writer->files = files;
    writer->state = files->state;
    writer->options = *options;
    writer->shrinkage = 1;
    writer->parquet.legacy = files->format == STORAGE_LEGACY;
    writer->parquet.pool = options->pool;
    writer->parquet.codec = codec_of(contract->compression);
    if (contract->compression_level != SETTING_NONE)
        writer->parquet.level = (int)contract->compression_level;
    else if (options->short_lived)
        writer->parquet.level = CODEC_HASTY_LEVEL;
    if (contract->data_page_rows != SETTING_NONE)
        writer->parquet.page_rows = (size_t)contract->data_page_rows;

    varve_status rc = describe_order(writer, err);
    if (rc == VARVE_OK)
        rc = choose_columns(writer, err);
    if (rc == VARVE_OK)
        *out = writer;
    else
        sorted_writer_free(writer);
    return rc;
}

/* Files. */

/* Timelake trusts a file with the table's sort order to be free of repeated keys, too. */
static int32_t sort_order_id(const struct sorted_writer *writer)
{
    const struct table_state *state = writer->state;
    const struct sort_order *order = state->metadata->sort_order;

    if (!order->field_count || order->field_count > state->columns.sort_count ||
        (state->contract.dedup && !writer->options.unique))
        return -1;
    for (size_t i = 0; i < order->field_count; i++) {
        const struct sort_field *field = &order->fields[i];
        if (field->source_id != state->schema->fields[state->columns.sort[i]].id ||
            field->transform.kind != TRANSFORM_IDENTITY || field->descending || field->nulls_last)
            return -1;
    }
    return order->id;
}

static varve_status open_file(struct sorted_writer *writer, varve_error *err)
{
    TRY(new_files_name(writer->files, writer->options.partition, &writer->location, err));
    return parquet_writer_open(writer->state->store, writer->location, writer->stored_schema,
                               &writer->parquet, &writer->file, err);
}

static size_t series_in_file(const struct sorted_writer *writer)
{
    return writer->series_hashes.length / sizeof(uint64_t);
}

/* Bounds say all there is to say of a file with one series. */
static varve_status add_series_filter(struct sorted_writer *writer, varve_error *err)
{
    const size_t count = series_in_file(writer);
    const bool affordable =
        writer->options.short_lived ||
        parquet_writer_bytes(writer->file) >= count * FILE_BYTES_PER_INDEXED_SERIES;

    if (count > 1 && count <= SERIES_FILTER_MAX_SERIES && affordable) {
        TRY(series_filter_format((const uint64_t *)writer->series_hashes.data, count,
                                 writer->state->columns.series_count, &writer->series_filter, err));
        writer->metadata[1] = (varve_property){SERIES_FILTER_KEY, buf_text(&writer->series_filter)};
        parquet_writer_set_metadata(writer->file, writer->metadata, COUNT_OF(writer->metadata));
    }
    buf_clear(&writer->series_hashes);
    return VARVE_OK;
}

static varve_status close_file(struct sorted_writer *writer, varve_error *err)
{
    struct parquet_summary summary;

    TRY(add_series_filter(writer, err));
    TRY(parquet_writer_finish(writer->file, &summary, err));
    TRY(new_files_add(writer->files, writer->location, writer->options.partition,
                      sort_order_id(writer), &summary, err));
    parquet_writer_free(writer->file);
    writer->file = NULL;
    return VARVE_OK;
}

static uint64_t file_bytes(const struct sorted_writer *writer)
{
    return writer->file ? parquet_writer_bytes(writer->file) : 0;
}

static bool file_is_full(const struct sorted_writer *writer)
{
    return file_bytes(writer) >= (uint64_t)writer->state->contract.target_file_bytes;
}

/* Series. */

static const struct vector *series_column(const struct sorted_writer *writer,
                                          const struct vector *batch, size_t index)
{
    return &batch->children[writer->state->columns.sort[index]];
}

static varve_status series_key(const struct sorted_writer *writer, const struct vector *batch,
                               size_t row, struct buf *key, varve_error *err)
{
    buf_clear(key);
    for (size_t i = 0; i < writer->state->columns.series_count; i++) {
        const struct vector *column = series_column(writer, batch, i);
        const struct value value = vector_get(column, row);
        key_put_value(key, column->type, &value);
    }
    return buf_check(key, err);
}

/* The rows around `row` over which no run of the series key ends. */
static struct row_range series_around(const struct sorted_writer *writer,
                                      const struct vector *batch, size_t row)
{
    size_t start = 0;
    size_t end = batch->length;

    for (size_t i = 0; i < writer->state->columns.series_count; i++) {
        const struct vector *column = series_column(writer, batch, i);
        if (column->layout != VECTOR_RUNS)
            continue;
        const uint32_t *ends = VECTOR_DATA(uint32_t, column);
        const size_t run = vector_find_run(column, row);
        start = MAX(start, run ? ends[run - 1] : 0);
        end = MIN(end, ends[run]);
    }
    return (struct row_range){start, end - start};
}

/* Lists the ends of series in the row group, leaving out those too close to matter to pages. */
static varve_status find_breaks(struct sorted_writer *writer, varve_error *err)
{
    const size_t page_rows =
        writer->parquet.page_rows ? writer->parquet.page_rows : PARQUET_DEFAULT_PAGE_ROWS;
    const size_t stride = page_rows / 64;

    buf_clear(&writer->breaks);
    for (size_t row = stride; row < writer->group.length;) {
        const struct row_range series = series_around(writer, &writer->group, row);
        const uint32_t end = (uint32_t)(series.start + series.count);
        TRY(buf_append(&writer->breaks, &end, sizeof end, err));
        row = end + stride;
    }
    return VARVE_OK;
}

static varve_status hash_series(struct sorted_writer *writer, varve_error *err)
{
    const size_t key_count = writer->state->columns.series_count;
    struct buf *hashes = &writer->series_hashes;
    const struct vector **columns;
    struct vector series = {0};
    varve_status rc;

    if (!key_count || series_in_file(writer) > SERIES_FILTER_MAX_SERIES)
        return VARVE_OK;
    TRY(MEM_NEW(columns, key_count, err));
    for (size_t i = 0; i < key_count; i++)
        columns[i] = series_column(writer, &writer->group, i);
    TRY_DONE(vector_init(&series, type_primitive(TYPE_BINARY), VECTOR_RUNS, err));
    TRY_DONE(key_encode_runs(columns, key_count, &series, err));
    assert(slice_compare(buf_slice(&writer->last_key), vector_bytes_at(series.children, 0)) <= 0);
    for (size_t i = 0;
         i < series.children->length && series_in_file(writer) <= SERIES_FILTER_MAX_SERIES; i++) {
        const uint64_t hash = key_hash(vector_bytes_at(series.children, i));

        if (!hashes->length || load_u64(hashes->data + hashes->length - sizeof hash) != hash)
            TRY_DONE(buf_append(hashes, &hash, sizeof hash, err));
    }
done:
    vector_reset(&series);
    mem_free(columns);
    return rc;
}

/* Row groups. */

#ifndef NDEBUG
/* What the file's mark will promise to every reader. */
static bool group_is_in_order(const struct sorted_writer *writer)
{
    const struct key_columns *columns = &writer->state->columns;
    const struct vector *group = &writer->group;
    size_t series_end = 0;

    for (size_t row = 1; columns->sort_count && row < group->length; row++) {
        if (row > series_end) {
            const struct row_range series = series_around(writer, group, row - 1);
            series_end = series.start + series.count;
        }

        int order = 0;
        for (size_t i = row < series_end ? columns->series_count : 0;
             order == 0 && i < columns->sort_count; i++) {
            const struct vector *column = &group->children[columns->sort[i]];
            const struct value before = vector_get(column, row - 1);
            const struct value value = vector_get(column, row);
            order = value_compare(column->type, &before, &value);
        }
        if (order > 0 || (order == 0 && writer->options.unique))
            return false;
    }
    return true;
}
#endif

static varve_status write_group(struct sorted_writer *writer, varve_error *err)
{
    struct vector *group = &writer->group;

    if (!group->length)
        return VARVE_OK;
    assert(group_is_in_order(writer));
    if (!writer->file)
        TRY(open_file(writer, err));

    const uint64_t bytes_before = file_bytes(writer);
    TRY(find_breaks(writer, err));
    TRY(hash_series(writer, err));
    TRY(stored_rows_write(writer->file, writer->stored_schema, group,
                          (const uint32_t *)writer->breaks.data,
                          writer->breaks.length / sizeof(uint32_t), err));
    writer->shrinkage = (double)vector_bytes(group) / (double)(file_bytes(writer) - bytes_before);
    TRY(series_key(writer, group, group->length - 1, &writer->last_key, err));
    vector_clear(group);
    return VARVE_OK;
}

/* How many more rows like those of `batch` the row group takes; at least one while it is empty. */
static size_t group_room(const struct sorted_writer *writer, const struct vector *batch)
{
    const struct contract *contract = &writer->state->contract;
    const double target = (double)contract->target_file_bytes;
    const double to_fill_file =
        MAX(target - (double)file_bytes(writer), target / 8) * writer->shrinkage;
    /* Encoding takes about twice as much again as the rows. */
    const double affordable = (double)MIN(writer->options.memory_bytes / 3, MAX_GROUP_BYTES);
    const double row_bytes = (double)(vector_bytes(batch) + 1) / (double)batch->length;
    const size_t max_rows = MIN((size_t)contract->row_group_rows, VECTOR_MAX_LENGTH);
    const double least = row_bytes * (double)max_rows / LEAST_GROUP_SHARE;
    const double usual = MAX((double)USUAL_GROUP_BYTES, least);
    const double bytes =
        MIN(MIN(to_fill_file, affordable), usual) - (double)vector_bytes(&writer->group);
    const double rows = MIN(bytes / row_bytes, (double)(max_rows - writer->group.length));

    return rows >= 1 ? (size_t)rows : !writer->group.length;
}

/* How many rows of `batch` from `start` on keep each key column within MAX_GROUP_KEYS runs. */
static size_t key_room(const struct sorted_writer *writer, const struct vector *batch, size_t start)
{
    size_t room = SIZE_MAX;

    for (size_t i = 0; i < writer->state->columns.series_count; i++) {
        const struct vector *held = series_column(writer, &writer->group, i);
        const struct vector *column = series_column(writer, batch, i);
        const size_t known = writer->group.length ? held->children->length : 0;
        const size_t allowed = MAX_GROUP_KEYS - MIN(known, MAX_GROUP_KEYS - 1);

        if (column->layout != VECTOR_RUNS)
            continue;
        const size_t last = vector_find_run(column, start) + allowed - 1;
        if (last < column->children->length)
            room = MIN(room, VECTOR_DATA(uint32_t, column)[last] - start);
    }
    return room;
}

static bool has_long_runs(const struct vector *column)
{
    return column->layout == VECTOR_RUNS &&
           column->children[0].length <= 1 + column->length / LONG_RUN_ROWS;
}

static varve_status add_to_group(struct sorted_writer *writer, const struct vector *batch,
                                 size_t start, size_t count, size_t room, varve_error *err)
{
    /* Room for the whole row group at once spares the copies of gradual growth. */
    const size_t expected = MIN(writer->options.expected_rows, room);

    for (size_t i = 0; i < batch->child_count; i++) {
        const struct vector *from = &batch->children[i];
        struct vector *to = &writer->group.children[i];
        const bool as_runs = series_key_index(writer->state, i) >= 0 || has_long_runs(from);

        if (as_runs && !to->length)
            TRY(vector_ready(to, to->type, VECTOR_RUNS, err));
        else if (!as_runs)
            TRY(vector_flatten(to, err));
        if (!as_runs && !to->length)
            TRY(buf_reserve(&to->values, expected * type_width(to->type), err));
        TRY(vector_append_range(to, from, start, count, err));
    }
    writer->group.length += count;
    return VARVE_OK;
}

/* Ends a full file, unless `row` of the batch carries on its last series and may still go in. */
static varve_status roll_before(struct sorted_writer *writer, const struct vector *batch,
                                size_t row, varve_error *err)
{
    const uint64_t target = (uint64_t)writer->state->contract.target_file_bytes;

    TRY(series_key(writer, batch, row, &writer->next_key, err));
    const bool carries_on = writer->state->columns.series_count &&
                            slice_equal(buf_slice(&writer->next_key), buf_slice(&writer->last_key));
    if (carries_on && file_bytes(writer) / 2 < target)
        return VARVE_OK;
    TRY(write_group(writer, err));
    return close_file(writer, err);
}

varve_status sorted_writer_write(struct sorted_writer *writer, const struct vector *batch,
                                 varve_error *err)
{
    for (size_t start = 0, end; start < batch->length; start = end) {
        if (file_is_full(writer))
            TRY(roll_before(writer, batch, start, err));

        const size_t for_rows = group_room(writer, batch);
        const size_t for_keys = key_room(writer, batch, start);
        const size_t room = MIN(for_rows, for_keys);
        const bool group_fills = room < batch->length - start;
        end = group_fills ? start + room : batch->length;
        if (file_is_full(writer)) {
            const struct row_range series = series_around(writer, batch, start);
            end = MIN(end, series.start + series.count);
        } else if (group_fills) {
            const size_t boundary = series_around(writer, batch, end).start;
            if (boundary > start && end - boundary <= (writer->group.length + room) / 2)
                end = boundary;
        }
        TRY(add_to_group(writer, batch, start, end - start, room, err));
        if (end < batch->length)
            TRY(write_group(writer, err));
    }
    return VARVE_OK;
}

varve_status sorted_writer_finish(struct sorted_writer *writer, varve_error *err)
{
    TRY(write_group(writer, err));
    return writer->file ? close_file(writer, err) : VARVE_OK;
}
