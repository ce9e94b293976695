/* Writes a manifest of format version 2 or 3, and sums it up for its list. The Avro schemas of both
 * are at the end. */
#include <math.h>

#include "avro/encode.h"
#include "avro/schema.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "iceberg/manifest/format.h"
#include "iceberg/metadata/definition_json.h"
#include "iceberg/single_value.h"

static size_t decimal_fixed_bytes(int32_t precision);
static void manifest_schema_put(const struct partition_spec *spec, const struct type *types,
                                bool is_v3, struct buf *out);

static void put_decimal(const struct type *type, int128 value, struct buf *out)
{
    for (size_t i = decimal_fixed_bytes(type->precision); i-- > 0;)
        buf_put_byte(out, (uint8_t)(value >> (8 * i)));
}

static void put_partition_value(const struct type *type, const struct value *value, struct buf *out)
{
    uint8_t scratch[SINGLE_VALUE_SCRATCH];

    if (!avro_put_optional(out, !value->is_null))
        return;
    if (type_is_bytes(type)) {
        avro_put_bytes(out, value->bytes);
    } else if (type->kind == TYPE_DECIMAL) {
        put_decimal(type, value->decimal, out);
    } else if (value_has_bytes(type) || type_is_floating(type) || type->kind == TYPE_BOOLEAN) {
        const struct slice bytes = single_value_encode(type, value, scratch);

        buf_put(out, bytes.data, bytes.length);
    } else {
        avro_put_long(out, value->integer);
    }
}

/* One of a column's metrics: a count, or a bound. */
struct metric {
    bool known;
    int64_t count;
    const struct slice *bound;
};

static struct metric metric_of(const struct column_metrics *column, enum manifest_field_id map)
{
    int64_t count = column->nan_count;

    if (map == ID_LOWER_BOUNDS || map == ID_UPPER_BOUNDS) {
        const struct slice *bound = map == ID_LOWER_BOUNDS ? &column->lower : &column->upper;

        return (struct metric){.known = bound->data != NULL, .bound = bound};
    }
    if (map == ID_COLUMN_SIZES)
        count = column->size;
    else if (map == ID_VALUE_COUNTS)
        count = column->value_count;
    else if (map == ID_NULL_COUNTS)
        count = column->null_count;
    return (struct metric){.known = count >= 0, .count = count};
}

static void put_metrics(const struct data_file *file, enum manifest_field_id map, struct buf *out)
{
    int64_t known = 0;

    for (size_t i = 0; i < file->column_count; i++)
        known += metric_of(&file->columns[i], map).known;
    avro_put_optional(out, true);
    if (known)
        avro_put_long(out, known);
    for (size_t i = 0; i < file->column_count; i++) {
        const struct metric metric = metric_of(&file->columns[i], map);

        if (!metric.known)
            continue;
        avro_put_long(out, file->columns[i].field_id);
        if (metric.bound)
            avro_put_bytes(out, *metric.bound);
        else
            avro_put_long(out, metric.count);
    }
    avro_put_end(out);
}

static void put_numbers(const int64_t *numbers, size_t count, struct buf *out)
{
    if (!avro_put_optional(out, count > 0))
        return;
    avro_put_long(out, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        avro_put_long(out, numbers[i]);
    avro_put_end(out);
}

static void put_entry(const struct manifest_entry *entry, const struct type *partition_types,
                      bool is_v3, struct buf *out)
{
    static const enum manifest_field_id MAPS[] = {ID_COLUMN_SIZES, ID_VALUE_COUNTS,
                                                  ID_NULL_COUNTS,  ID_NAN_COUNTS,
                                                  ID_LOWER_BOUNDS, ID_UPPER_BOUNDS};
    const struct data_file *file = &entry->file;

    avro_put_long(out, entry->status);
    if (avro_put_optional(out, entry->snapshot_id != SNAPSHOT_NONE))
        avro_put_long(out, entry->snapshot_id);
    avro_put_optional_count(out, entry->sequence_number);
    avro_put_optional_count(out, entry->file_sequence_number);

    avro_put_long(out, file->content);
    avro_put_text(out, file->location);
    avro_put_text(out, file->format);
    for (size_t i = 0; i < file->partition_count; i++)
        put_partition_value(&partition_types[i], &file->partition[i], out);
    avro_put_long(out, file->record_count);
    avro_put_long(out, file->size);
    for (size_t i = 0; i < COUNT_OF(MAPS); i++)
        put_metrics(file, MAPS[i], out);
    avro_put_optional_bytes(out, file->key_metadata);
    put_numbers(file->split_offsets, file->split_offset_count, out);
    put_numbers(file->equality_ids, file->equality_id_count, out);
    avro_put_optional_count(out, file->sort_order_id);
    if (avro_put_optional(out, file->referenced_data_file != NULL))
        avro_put_text(out, file->referenced_data_file);
    if (!is_v3)
        return;
    avro_put_optional_count(out, file->first_row_id);
    avro_put_optional_count(out, file->content_offset);
    avro_put_optional_count(out, file->content_size);
}

static varve_status check_entry(const struct manifest_entry *entry,
                                const struct partition_spec *spec, bool holds_deletes,
                                varve_error *err)
{
    const struct data_file *file = &entry->file;

    if (file->spec_id != spec->id || file->partition_count != spec->field_count)
        return error_set(err, VARVE_INVALID, "%s does not fit partition spec %d", file->location,
                         spec->id);
    if ((file->content != CONTENT_DATA) != holds_deletes)
        return error_set(err, VARVE_INVALID, "data files and delete files are mixed");
    if (file->record_count < 0 || file->size < 0 ||
        (entry->status != ENTRY_ADDED && entry->sequence_number < 0))
        return error_set(err, VARVE_INVALID, "%s lacks its size, row count or sequence number",
                         file->location);
    return VARVE_OK;
}

static varve_status count_entry(const struct manifest_entry *entry, struct manifest_file *file,
                                varve_error *err)
{
    int64_t *const files[] = {&file->existing_files, &file->added_files, &file->deleted_files};
    int64_t *const rows[] = {&file->existing_rows, &file->added_rows, &file->deleted_rows};

    ++*files[entry->status];
    if (__builtin_add_overflow(*rows[entry->status], entry->file.record_count, rows[entry->status]))
        return error_set(err, VARVE_LIMIT, "the row count overflows");

    /* A pending number will be higher than any other. */
    if (entry->status != ENTRY_DELETED && entry->sequence_number != SEQUENCE_PENDING &&
        (file->min_sequence_number == SEQUENCE_PENDING ||
         entry->sequence_number < file->min_sequence_number))
        file->min_sequence_number = entry->sequence_number;
    return VARVE_OK;
}

static varve_status summarize(const struct manifest_draft *draft, size_t index,
                              const struct type *type, struct arena *arena,
                              struct partition_summary *summary, varve_error *err)
{
    struct value lower = VALUE_NULL;
    struct value upper = VALUE_NULL;

    for (size_t i = 0; i < draft->count; i++) {
        const struct value *value = &draft->entries[i].file.partition[index];

        if (value->is_null) {
            summary->contains_null = true;
        } else if (type_is_floating(type) && isnan(value->real)) {
            summary->may_contain_nan = true;
        } else {
            if (lower.is_null || value_compare(type, value, &lower) < 0)
                lower = *value;
            if (value_compare(type, value, &upper) > 0)
                upper = *value;
        }
    }
    TRY(single_value_bound(arena, type, &lower, false, &summary->lower, err));
    return single_value_bound(arena, type, &upper, true, &summary->upper, err);
}

static varve_status describe(const struct manifest_draft *draft, const struct partition_spec *spec,
                             const struct type *types, struct arena *arena,
                             struct manifest_file *file, varve_error *err)
{
    struct partition_summary *summaries;

    TRY(ARENA_NEW(arena, summaries, spec->field_count, err));
    *file = (struct manifest_file){
        .location = arena_strdup(arena, draft->location),
        .spec_id = spec->id,
        .holds_deletes = draft->count && draft->entries[0].file.content != CONTENT_DATA,
        .sequence_number = SEQUENCE_PENDING,
        .min_sequence_number = SEQUENCE_PENDING,
        .added_snapshot_id = draft->snapshot_id,
        .partitions = summaries,
        .partition_count = spec->field_count,
        .first_row_id = ROW_ID_NONE,
    };
    if (!file->location)
        return error_no_memory(err);
    for (size_t i = 0; i < draft->count; i++) {
        TRY(check_entry(&draft->entries[i], spec, file->holds_deletes, err));
        TRY(count_entry(&draft->entries[i], file, err));
    }
    for (size_t i = 0; i < spec->field_count; i++)
        TRY(summarize(draft, i, &types[i], arena, &summaries[i], err));
    return VARVE_OK;
}

static varve_status find_types(const struct metadata *metadata, const struct partition_spec *spec,
                               struct arena *arena, struct type **types, varve_error *err)
{
    TRY(ARENA_NEW(arena, *types, spec->field_count, err));
    for (size_t i = 0; i < spec->field_count; i++) {
        const struct partition_field *field = &spec->fields[i];
        const struct field *source = metadata_find_field(metadata, field->source_id);

        if (!source || !transform_accepts(field->transform, &source->type))
            return error_set(err, VARVE_UNSUPPORTED,
                             "partition field \"%s\" has an unknown transform or source column",
                             field->name);
        (*types)[i] = transform_result_type(field->transform, &source->type);
    }
    return VARVE_OK;
}

static varve_status put_container(const struct metadata *metadata,
                                  const struct partition_spec *spec, bool holds_deletes,
                                  struct avro_draft avro, struct buf *out, varve_error *err)
{
    struct buf fields = {0};
    char schema_id[NUMBER_TEXT_SIZE];
    char spec_id[NUMBER_TEXT_SIZE];

    partition_fields_put(&(struct json_writer){.out = &fields}, spec);
    int64_format(metadata->schema->id, schema_id);
    int64_format(spec->id, spec_id);

    const struct avro_property properties[] = {
        {"schema", metadata->schema->json},
        {"schema-id", slice_of_text(schema_id)},
        {"partition-spec", buf_slice(&fields)},
        {"partition-spec-id", slice_of_text(spec_id)},
        {"format-version", slice_of_text(metadata->format_version == 3 ? "3" : "2")},
        {"content", slice_of_text(holds_deletes ? "deletes" : "data")},
    };
    avro.properties = properties;
    avro.property_count = COUNT_OF(properties);

    varve_status rc = buf_check(&fields, err);
    if (rc == VARVE_OK)
        rc = avro_file_encode(&avro, out, err);
    buf_reset(&fields);
    return rc;
}

varve_status manifest_encode(const struct metadata *metadata, const struct manifest_draft *draft,
                             struct arena *arena, struct manifest_file *file, struct buf *out,
                             varve_error *err)
{
    const struct partition_spec *spec = metadata_find_spec(metadata, draft->spec_id);
    const bool is_v3 = metadata->format_version == 3;
    const size_t start = out->length;
    struct buf schema = {0};
    struct buf records = {0};
    struct type *types;
    varve_status rc;

    if (metadata->format_version != 2 && !is_v3)
        return error_set(err, VARVE_UNSUPPORTED, "Iceberg format version %d cannot be written",
                         metadata->format_version);
    if (!spec)
        return error_set(err, VARVE_INVALID, "the table has no partition spec %d", draft->spec_id);
    TRY_DONE(find_types(metadata, spec, arena, &types, err));
    TRY_DONE(describe(draft, spec, types, arena, file, err));

    manifest_schema_put(spec, types, is_v3, &schema);
    for (size_t i = 0; i < draft->count; i++)
        put_entry(&draft->entries[i], types, is_v3, &records);
    TRY_DONE(buf_check(&schema, err));
    TRY_DONE(buf_check(&records, err));

    const struct avro_draft avro = {
        .schema = buf_slice(&schema), .records = buf_slice(&records), .record_count = draft->count};
    TRY_DONE(put_container(metadata, spec, file->holds_deletes, avro, out, err));
    file->size = (int64_t)(out->length - start);

done:
    if (rc != VARVE_OK)
        error_prefix(err, "manifest %s", draft->location);
    buf_reset(&schema);
    buf_reset(&records);
    return rc;
}

/* The Avro schemas that we write. The encoders follow their order of fields. */

/* clang-format off */
#define FIELD(id, name, type) "{\"name\":\"" name "\",\"type\":" type ",\"field-id\":" #id "}"
#define OPTIONAL(id, name, type) \
    "{\"name\":\"" name "\",\"type\":[\"null\"," type "],\"default\":null,\"field-id\":" #id "}"
#define RECORD_START(name) "{\"type\":\"record\",\"name\":\"" name "\",\"fields\":["
#define RECORD_END "]}"
#define LIST(id, type) "{\"type\":\"array\",\"items\":" type ",\"element-id\":" #id "}"
#define MAP(key_id, value_id, type) \
    "{\"type\":\"array\",\"items\":" RECORD_START("k" #key_id "_v" #value_id) \
    FIELD(key_id, "key", INT) "," FIELD(value_id, "value", type) RECORD_END \
    ",\"logicalType\":\"map\"}"

#define BOOLEAN "\"boolean\""
#define INT "\"int\""
#define LONG "\"long\""
#define STRING "\"string\""
#define BYTES "\"bytes\""

#define FIELD_SUMMARY \
    RECORD_START("r508") \
    FIELD(509, "contains_null", BOOLEAN) "," \
    OPTIONAL(518, "contains_nan", BOOLEAN) "," \
    OPTIONAL(510, "lower_bound", BYTES) "," \
    OPTIONAL(511, "upper_bound", BYTES) \
    RECORD_END

static const char LIST_FIELDS[] =
    RECORD_START("manifest_file")
    FIELD(500, "manifest_path", STRING) ","
    FIELD(501, "manifest_length", LONG) ","
    FIELD(502, "partition_spec_id", INT) ","
    FIELD(517, "content", INT) ","
    FIELD(515, "sequence_number", LONG) ","
    FIELD(516, "min_sequence_number", LONG) ","
    FIELD(503, "added_snapshot_id", LONG) ","
    FIELD(504, "added_files_count", INT) ","
    FIELD(505, "existing_files_count", INT) ","
    FIELD(506, "deleted_files_count", INT) ","
    FIELD(512, "added_rows_count", LONG) ","
    FIELD(513, "existing_rows_count", LONG) ","
    FIELD(514, "deleted_rows_count", LONG) ","
    OPTIONAL(507, "partitions", LIST(508, FIELD_SUMMARY)) ","
    OPTIONAL(519, "key_metadata", BYTES);

static const char LIST_FIELDS_V3[] = "," OPTIONAL(520, "first_row_id", LONG);

static const char ENTRY_BEFORE_PARTITION[] =
    RECORD_START("manifest_entry")
    FIELD(0, "status", INT) ","
    OPTIONAL(1, "snapshot_id", LONG) ","
    OPTIONAL(3, "sequence_number", LONG) ","
    OPTIONAL(4, "file_sequence_number", LONG) ","
    "{\"name\":\"data_file\",\"field-id\":2,\"type\":" RECORD_START("r2")
    FIELD(134, "content", INT) ","
    FIELD(100, "file_path", STRING) ","
    FIELD(101, "file_format", STRING) ","
    "{\"name\":\"partition\",\"field-id\":102,\"type\":" RECORD_START("r102");

static const char ENTRY_AFTER_PARTITION[] =
    RECORD_END "},"
    FIELD(103, "record_count", LONG) ","
    FIELD(104, "file_size_in_bytes", LONG) ","
    OPTIONAL(108, "column_sizes", MAP(117, 118, LONG)) ","
    OPTIONAL(109, "value_counts", MAP(119, 120, LONG)) ","
    OPTIONAL(110, "null_value_counts", MAP(121, 122, LONG)) ","
    OPTIONAL(137, "nan_value_counts", MAP(138, 139, LONG)) ","
    OPTIONAL(125, "lower_bounds", MAP(126, 127, BYTES)) ","
    OPTIONAL(128, "upper_bounds", MAP(129, 130, BYTES)) ","
    OPTIONAL(131, "key_metadata", BYTES) ","
    OPTIONAL(132, "split_offsets", LIST(133, LONG)) ","
    OPTIONAL(135, "equality_ids", LIST(136, INT)) ","
    OPTIONAL(140, "sort_order_id", INT) ","
    OPTIONAL(143, "referenced_data_file", STRING);

static const char ENTRY_FIELDS_V3[] =
    "," OPTIONAL(142, "first_row_id", LONG)
    "," OPTIONAL(144, "content_offset", LONG)
    "," OPTIONAL(145, "content_size_in_bytes", LONG);

#define TIMESTAMP(unit, zoned) \
    "{\"type\":\"long\",\"logicalType\":\"timestamp-" unit "\",\"adjust-to-utc\":" zoned "}"

/* The types that are missing here are Avro's fixed. */
static const char *const PARTITION_TYPES[TYPE_MAP + 1] = {
    [TYPE_BOOLEAN] = BOOLEAN,
    [TYPE_INT] = INT,
    [TYPE_LONG] = LONG,
    [TYPE_FLOAT] = "\"float\"",
    [TYPE_DOUBLE] = "\"double\"",
    [TYPE_DATE] = "{\"type\":\"int\",\"logicalType\":\"date\"}",
    [TYPE_TIME] = "{\"type\":\"long\",\"logicalType\":\"time-micros\"}",
    [TYPE_TIMESTAMP] = TIMESTAMP("micros", "false"),
    [TYPE_TIMESTAMPTZ] = TIMESTAMP("micros", "true"),
    [TYPE_TIMESTAMP_NS] = TIMESTAMP("nanos", "false"),
    [TYPE_TIMESTAMPTZ_NS] = TIMESTAMP("nanos", "true"),
    [TYPE_STRING] = STRING,
    [TYPE_BINARY] = BYTES,
};
/* clang-format on */

void manifest_list_schema_put(bool is_v3, struct buf *out)
{
    buf_put_text(out, LIST_FIELDS);
    buf_put_text(out, is_v3 ? LIST_FIELDS_V3 : "");
    buf_put_text(out, RECORD_END);
}

/* The size of the Avro fixed type that holds a decimal. */
static size_t decimal_fixed_bytes(int32_t precision)
{
    uint128 limit = 1;
    size_t bytes = 1;

    for (int32_t i = 0; i < precision; i++)
        limit *= 10;
    while (bytes < sizeof limit && limit >> (8 * bytes - 1))
        bytes++;
    return bytes;
}

static void put_partition_type(const struct type *type, int32_t id, struct buf *out)
{
    if (PARTITION_TYPES[type->kind]) {
        buf_put_text(out, PARTITION_TYPES[type->kind]);
        return;
    }
    buf_put_format(out, "{\"type\":\"fixed\",\"name\":\"fixed_%u\",", (unsigned)id);
    if (type->kind == TYPE_DECIMAL)
        buf_put_format(out,
                       "\"size\":%zu,\"logicalType\":\"decimal\",\"precision\":%d,\"scale\":%d}",
                       decimal_fixed_bytes(type->precision), type->precision, type->scale);
    else if (type->kind == TYPE_UUID)
        buf_put_text(out, "\"size\":16,\"logicalType\":\"uuid\"}");
    else
        buf_put_format(out, "\"size\":%d}", type->length);
}

/* `types` are those of the spec's fields. */
static void manifest_schema_put(const struct partition_spec *spec, const struct type *types,
                                bool is_v3, struct buf *out)
{
    buf_put_text(out, ENTRY_BEFORE_PARTITION);
    for (size_t i = 0; i < spec->field_count; i++) {
        buf_put_text(out, i ? ",{\"name\":\"" : "{\"name\":\"");
        avro_escape_name(spec->fields[i].name, out);
        buf_put_text(out, "\",\"type\":[\"null\",");
        put_partition_type(&types[i], spec->fields[i].id, out);
        buf_put_format(out, "],\"default\":null,\"field-id\":%d}", spec->fields[i].id);
    }
    buf_put_text(out, ENTRY_AFTER_PARTITION);
    buf_put_text(out, is_v3 ? ENTRY_FIELDS_V3 : "");
    buf_put_text(out, RECORD_END "}" RECORD_END);
}
