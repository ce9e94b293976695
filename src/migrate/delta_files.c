/* From a Delta table's add actions to manifest entries. Statistics come from the Parquet footers,
 * because the log's are optional, rounded and cut. */
#include "base/mem.h"
#include "column/bitmap.h"
#include "delta/describe.h"
#include "delta/text.h"
#include "migrate/delta_source.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"

#define POSITIONS_PER_GROUP (1 << 20)

static varve_status open_file(struct delta_source *source, const json_t *add,
                              struct data_file *data, struct parquet_file **out, varve_error *err)
{
    const struct parquet_read_options options = {.uncached = true};
    char *location;

    *data = DATA_FILE_INIT;
    TRY(delta_path_resolve(source->folder, member_text(add, "path"), &location, err));
    data->location = arena_strdup(&source->arena, location);
    data->size = member_int(add, "size");
    mem_free(location);
    if (!data->location)
        return error_no_memory(err);
    return parquet_file_open(source->log.store, source->log.runtime, data->location,
                             (uint64_t)data->size, &options, out, err);
}

varve_status delta_source_number(struct delta_source *source, const json_t *add, varve_error *err)
{
    struct parquet_file *file = NULL;
    struct data_file data;

    if (add)
        TRY(open_file(source, add, &data, &file, err));

    const varve_status rc =
        delta_schema_number(&source->schema, file ? parquet_file_schema(file) : NULL, err);
    parquet_file_close(file);
    return rc;
}

/* Iceberg goes by id in a file that has ids, so those must lead where Delta's rules do. */
static varve_status check_ids(const struct delta_schema *schema, const struct parquet_file *file,
                              varve_error *err)
{
    if (!parquet_file_has_ids(file) && schema->matches_by_id)
        return error_set(err, VARVE_CORRUPT, "it has no field ids to map its columns by");
    if (!parquet_file_has_ids(file) || schema->matches_by_id)
        return VARVE_OK;

    const struct field *field =
        find_misnamed_field(&schema->physical, parquet_file_schema(file), delta_find_name);
    if (field)
        return error_set(err, VARVE_UNSUPPORTED,
                         "its field ids disagree with the table's about the column \"%s\"",
                         field->name);
    return VARVE_OK;
}

static bool is_ascii(const char *name)
{
    for (; *name; name++) {
        if ((uint8_t)*name > INT8_MAX)
            return false;
    }
    return true;
}

/* The name of a field of `type` that `other` lacks, unless all such are ASCII. */
static const char *find_unmatched_beyond_ascii(const struct type *type, const struct type *other)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (!is_ascii(type->fields[i].name) && delta_find_name(other, type->fields[i].name) < 0)
            return type->fields[i].name;
    }
    return NULL;
}

static varve_status add_alias(json_t *names, const char *name, varve_error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0)
            return VARVE_OK;
    }
    return json_array_append_new(names, json_string(name)) == 0 ? VARVE_OK : error_no_memory(err);
}

/* Delta ignores the case of names, and a name mapping does not. So `mapping`, which has an entry
 * for each field of `wanted`, is given each spelling that a file has. */
static varve_status map_spellings(json_t *mapping, const struct type *wanted,
                                  const struct type *stored, varve_error *err)
{
    const bool is_struct = wanted->kind == TYPE_STRUCT;

    if (wanted->kind != stored->kind)
        return VARVE_OK;

    const char *unmatched = is_struct ? find_unmatched_beyond_ascii(stored, wanted) : NULL;
    if (unmatched && find_unmatched_beyond_ascii(wanted, stored))
        return error_set(err, VARVE_UNSUPPORTED,
                         "its column \"%s\" may be one of the table's in another case", unmatched);
    for (size_t i = 0; i < stored->field_count; i++) {
        const struct field *field = &stored->fields[i];
        const int at = is_struct ? delta_find_name(wanted, field->name) : (int)i;

        if (at < 0)
            continue;
        if (is_struct && delta_find_name(stored, wanted->fields[at].name) != (int)i)
            return error_set(err, VARVE_CORRUPT, "it has the column \"%s\" twice", field->name);

        json_t *entry = json_array_get(mapping, (size_t)at);
        if (is_struct)
            TRY(add_alias(json_object_get(entry, "names"), field->name, err));
        TRY(map_spellings(json_object_get(entry, "fields"), &wanted->fields[at].type, &field->type,
                          err));
    }
    return VARVE_OK;
}

static int64_t add_counts(int64_t a, int64_t b)
{
    int64_t sum;

    return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? -1 : sum;
}

static varve_status file_bounds(const struct parquet_file *file, const struct field *field,
                                struct bounds *out, varve_error *err)
{
    bool is_known = true;

    *out = (struct bounds){VALUE_NULL, VALUE_NULL, (int64_t)parquet_file_rows(file), 0, 0};
    for (size_t i = 0; i < parquet_file_group_count(file); i++) {
        struct bounds group;

        TRY(parquet_group_bounds(file, field, i, &group, err));
        out->null_count = add_counts(out->null_count, group.null_count);
        out->nan_count = add_counts(out->nan_count, group.nan_count);
        if (group.null_count == (int64_t)parquet_file_group(file, i).count)
            continue;
        is_known &= !group.lower.is_null && !group.upper.is_null;
        if (out->lower.is_null || value_compare(&field->type, &group.lower, &out->lower) < 0)
            out->lower = group.lower;
        if (value_compare(&field->type, &group.upper, &out->upper) > 0)
            out->upper = group.upper;
    }
    if (!is_known)
        out->lower = out->upper = VALUE_NULL;
    return VARVE_OK;
}

static varve_status measure(struct delta_source *source, const struct parquet_file *file,
                            struct data_file *data, varve_error *err)
{
    const struct delta_schema *schema = &source->schema;
    const int64_t rows = data->record_count;
    struct column_metrics *columns;

    TRY(ARENA_NEW(&source->arena, columns, schema->physical.field_count, err));
    data->columns = columns;
    for (size_t i = 0; i < schema->physical.field_count; i++) {
        const struct field *field = &schema->physical.fields[i];
        const int at = delta_find_name(parquet_file_schema(file), field->name);
        struct field stored = *field;
        struct bounds bounds;

        if (type_is_nested(&field->type))
            continue;
        if (at >= 0)
            stored.name = parquet_file_schema(file)->fields[at].name;
        TRY(file_bounds(file, &stored, &bounds, err));
        for (size_t k = 0; k < schema->partition_count; k++) {
            const struct value *value = &data->partition[k];

            if (schema->partitioned_by[k] == (int)i)
                bounds = (struct bounds){*value, *value, rows, value->is_null ? rows : 0, -1};
        }
        TRY(column_metrics_from_bounds(&source->arena, field, &bounds, -1,
                                       &columns[data->column_count++], err));
    }
    return VARVE_OK;
}

static varve_status encode_positions(const struct data_file *data, const uint8_t *deleted,
                                     struct buf *out, varve_error *err)
{
    struct field fields[] = {DELETE_FILE_PATH, DELETE_POSITION};
    const struct type columns = {.kind = TYPE_STRUCT, .field_count = 2, .fields = fields};
    const struct parquet_write_options options = {.codec = CODEC_ZSTD};
    const struct value path = {.bytes = slice_of_text(data->location)};
    const size_t rows = (size_t)data->record_count;
    struct parquet_writer *writer = NULL;
    struct vector batch = {0};
    varve_status rc;

    TRY_DONE(parquet_writer_open_memory(out, &columns, &options, &writer, err));
    for (size_t row = bitmap_find(deleted, 0, rows, true); row < rows;) {
        TRY_DONE(vector_ready(&batch, &columns, VECTOR_FLAT, err));
        TRY_DONE(vector_ready(&batch.children[0], &fields[0].type, VECTOR_RUNS, err));
        for (; row < rows && batch.length < POSITIONS_PER_GROUP; batch.length++) {
            const struct value position = {.integer = (int64_t)row};

            TRY_DONE(vector_append_value(&batch.children[1], &position, 1, err));
            row = bitmap_find(deleted, row + 1, rows, true);
        }
        TRY_DONE(vector_append_value(&batch.children[0], &path, batch.length, err));
        TRY_DONE(parquet_writer_write(writer, &batch, NULL, 0, err));
    }
    TRY_DONE(parquet_writer_finish(writer, NULL, err));
done:
    parquet_writer_free(writer);
    vector_reset(&batch);
    return rc;
}

static varve_status convert_vector(struct delta_source *source, const json_t *descriptor,
                                   const struct data_file *data, struct data_file *out,
                                   varve_error *err)
{
    struct staging *staging = source->staging;
    const size_t rows = (size_t)data->record_count;
    char uuid[UUID_TEXT_SIZE];
    struct buf bytes = {0};
    uint8_t *deleted;
    varve_status rc;

    TRY(MEM_NEW(deleted, bitmap_bytes(rows), err));
    TRY_DONE(delta_vector_read(source->log.store, source->folder, descriptor, deleted, rows, err));
    out->record_count = (int64_t)bitmap_count(deleted, 0, rows);
    if (!out->record_count)
        goto done;
    TRY_DONE(encode_positions(data, deleted, &bytes, err));
    runtime_uuid(source->log.runtime, uuid);
    out->content = CONTENT_POSITION_DELETES;
    out->location = arena_format(&staging->arena, "%s/data/%s.parquet", staging->folder, uuid);
    out->size = (int64_t)bytes.length;
    out->spec_id = data->spec_id;
    out->partition = data->partition;
    out->partition_count = data->partition_count;
    out->referenced_data_file = data->location;
    TRY_DONE(staging_put(staging, out->location, buf_slice(&bytes), err));
done:
    buf_reset(&bytes);
    mem_free(deleted);
    return rc;
}

varve_status delta_source_file(struct delta_source *source, const json_t *add,
                               struct data_file *data, struct data_file *deletes, varve_error *err)
{
    const json_t *descriptor = json_read_member(add, "deletionVector");
    struct parquet_file *file;
    struct value *partition;
    varve_status rc;

    *deletes = DATA_FILE_INIT;
    TRY(ARENA_NEW(&source->arena, partition, source->schema.partition_count + 1, err));
    TRY(open_file(source, add, data, &file, err));
    data->record_count = (int64_t)parquet_file_rows(file);
    data->spec_id = source->empty->spec->id;
    data->partition = partition;
    data->partition_count = source->schema.partition_count;
    TRY_DONE(check_ids(&source->schema, file, err));
    if (!source->schema.matches_by_id)
        TRY_DONE(map_spellings(source->mapping, &source->schema.physical, parquet_file_schema(file),
                               err));
    TRY_DONE(delta_partition_parse(&source->arena, &source->schema, add, partition, err));
    TRY_DONE(measure(source, file, data, err));
    if (descriptor)
        TRY_DONE(convert_vector(source, descriptor, data, deletes, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "%s", data->location);
    parquet_file_close(file);
    return rc;
}
