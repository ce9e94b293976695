/* The Avro schemas that we write. The encoders follow their order of fields. */
#include "avro/schema.h"
#include "iceberg/manifest/format.h"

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

size_t decimal_fixed_bytes(int32_t precision)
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

void manifest_schema_put(const struct partition_spec *spec, const struct type *types, bool is_v3,
                         struct buf *out)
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
