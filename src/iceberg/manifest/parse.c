/* Decodes the entries of a manifest, finding each field by its id. */
#include <inttypes.h>

#include "base/limits.h"
#include "base/mem.h"
#include "iceberg/manifest/format.h"
#include "iceberg/single_value.h"

/* No valid record of a manifest or a list is shorter. */
#define RECORD_MIN_BYTES 5

varve_status manifest_check_record_count(const struct avro_file *file, varve_error *err)
{
    if (file->record_count <= file->records.length / RECORD_MIN_BYTES)
        return VARVE_OK;
    return error_set(err, VARVE_CORRUPT, "the file is too short for its %zu records",
                     file->record_count);
}

varve_status manifest_decoder_init(struct manifest_decoder *decoder, struct arena *arena,
                                   struct slice records, varve_error *err)
{
    TRY(slice_keep(arena, &records, err));
    *decoder = (struct manifest_decoder){.in = avro_decoder_of(records), .arena = arena};
    return VARVE_OK;
}

varve_status manifest_decoder_finish(struct manifest_decoder *decoder, varve_error *err)
{
    if (decoder->out_of_memory)
        return error_no_memory(err);
    if (decoder->in.next != decoder->in.end)
        avro_fail(&decoder->in, "bytes follow the last Avro record");
    return avro_check(&decoder->in, err);
}

void *manifest_decoder_alloc(struct manifest_decoder *decoder, size_t count, size_t size)
{
    void *memory = arena_alloc(decoder->arena, count, size);

    if (!memory) {
        decoder->out_of_memory = true;
        avro_fail(&decoder->in, "out of memory");
    }
    return memory;
}

int32_t manifest_read_int32(struct manifest_decoder *decoder, const struct avro_type *type,
                            int32_t if_null)
{
    const int64_t value = avro_read_integer(&decoder->in, type, if_null);

    if (value >= INT32_MIN && value <= INT32_MAX)
        return (int32_t)value;
    avro_fail(&decoder->in, "an Avro int is out of range");
    return if_null;
}

int64_t manifest_read_count(struct manifest_decoder *decoder, const struct avro_type *type)
{
    const int64_t value = avro_read_integer(&decoder->in, type, -1);

    return MAX(value, -1);
}

const char *manifest_read_text(struct manifest_decoder *decoder, const struct avro_type *type)
{
    const struct slice bytes = avro_read_bytes(&decoder->in, type);

    if (!bytes.data)
        return NULL;
    if (memchr(bytes.data, 0, bytes.length))
        avro_fail(&decoder->in, "a name holds a zero byte");

    char *text = manifest_decoder_alloc(decoder, bytes.length + 1, 1);
    return text ? memcpy(text, bytes.data, bytes.length) : NULL;
}

struct parser {
    struct manifest_decoder decoder;
    const struct partition_spec *spec;
    struct type *partition_types;

    /* The metrics of the entry being read, gathered from its six maps. */
    struct column_metrics *columns;
    size_t column_count;
    size_t column_capacity;
    size_t column_cursor;
    int32_t highest_column_id;
};

/* The maps mostly list the same ids in the same rising order, so the search is short. */
static struct column_metrics *find_column(struct parser *parser, int32_t id)
{
    for (size_t i = 0; id <= parser->highest_column_id && i < parser->column_count; i++) {
        if (++parser->column_cursor >= parser->column_count)
            parser->column_cursor = 0;
        if (parser->columns[parser->column_cursor].field_id == id)
            return &parser->columns[parser->column_cursor];
    }

    /* Delete files add a few reserved ids to the table's own. */
    if (parser->column_count == 2 * LIMIT_COLUMNS) {
        avro_fail(&parser->decoder.in, "an entry has metrics for too many columns");
        return NULL;
    }
    if (MEM_GROW(parser->columns, parser->column_capacity, parser->column_count + 1, NULL)) {
        parser->decoder.out_of_memory = true;
        avro_fail(&parser->decoder.in, "out of memory");
        return NULL;
    }
    parser->highest_column_id = MAX(parser->highest_column_id, id);
    parser->column_cursor = parser->column_count++;
    parser->columns[parser->column_cursor] = (struct column_metrics){id, -1, -1, -1, -1};
    return &parser->columns[parser->column_cursor];
}

static void read_metrics(struct parser *parser, const struct avro_field *map)
{
    struct manifest_decoder *decoder = &parser->decoder;
    const struct avro_type *item = avro_read_array(&decoder->in, map->type);

    for (size_t left = 0; item && avro_next_item(&decoder->in, &left);) {
        const struct avro_type *pair = avro_read_record(&decoder->in, item);

        if (pair->field_count != 2) {
            avro_fail(&decoder->in, "a map of metrics does not hold pairs");
            return;
        }

        const struct avro_type *type = pair->fields[1].type;
        struct column_metrics *column =
            find_column(parser, manifest_read_int32(decoder, pair->fields[0].type, FIELD_ID_NONE));
        if (!column)
            return;
        if (map->id == ID_LOWER_BOUNDS)
            column->lower = avro_read_bytes(&decoder->in, type);
        else if (map->id == ID_UPPER_BOUNDS)
            column->upper = avro_read_bytes(&decoder->in, type);
        else if (map->id == ID_COLUMN_SIZES)
            column->size = manifest_read_count(decoder, type);
        else if (map->id == ID_VALUE_COUNTS)
            column->value_count = manifest_read_count(decoder, type);
        else if (map->id == ID_NULL_COUNTS)
            column->null_count = manifest_read_count(decoder, type);
        else
            column->nan_count = manifest_read_count(decoder, type);
    }
}

static const int64_t *read_numbers(struct manifest_decoder *decoder, const struct avro_type *type,
                                   size_t *count)
{
    const struct avro_type *item = avro_read_array(&decoder->in, type);

    *count = 0;
    if (!item)
        return NULL;

    const size_t expected = avro_count_items(&decoder->in, item);
    int64_t *numbers = manifest_decoder_alloc(decoder, expected, sizeof *numbers);
    for (size_t left = 0; avro_next_item(&decoder->in, &left) && *count < expected;)
        numbers[(*count)++] = avro_read_integer(&decoder->in, item, 0);
    return numbers;
}

/* Some writers store a UUID as its text. */
static struct slice uuid_from_text(struct manifest_decoder *decoder, struct slice text)
{
    enum {
        UUID_DIGITS = 32
    };
    static const char DIGITS[] = "0123456789abcdef";
    uint8_t *bytes = manifest_decoder_alloc(decoder, UUID_DIGITS / 2, 1);
    size_t count = 0;

    for (size_t i = 0; bytes && i < text.length && count < UUID_DIGITS; i++) {
        const char *digit = strchr(DIGITS, text.data[i] | 0x20);

        if (digit) {
            bytes[count / 2] = (uint8_t)(bytes[count / 2] << 4 | (digit - DIGITS));
            count++;
        }
    }
    return slice_of(bytes, count / 2);
}

static struct value read_partition_value(struct manifest_decoder *decoder,
                                         const struct avro_type *stored, const struct type *type)
{
    struct avro_decoder *in = &decoder->in;

    stored = avro_resolve(in, stored);
    if (stored->kind == AVRO_NULL)
        return VALUE_NULL;
    if (type->kind == TYPE_BINARY) {
        /* This is also the type of fields we know nothing about, so it takes any encoding. */
        const uint8_t *start = in->next;

        if (stored->kind == AVRO_BYTES)
            return (struct value){.bytes = avro_read_bytes(in, stored)};
        avro_skip(in, stored);
        return (struct value){.bytes = slice_of(start, (size_t)(in->next - start))};
    }
    if (type_is_floating(type))
        return (struct value){.real = avro_read_real(in, stored)};
    if (type->kind == TYPE_INT || type->kind == TYPE_DATE)
        return (struct value){.integer = manifest_read_int32(decoder, stored, 0)};
    if (type_is_timestamp(type) && stored->kind == AVRO_INT)
        avro_fail(in, "a timestamp partition holds dates, which is not supported");
    if (!value_has_bytes(type) && type->kind != TYPE_DECIMAL)
        return (struct value){.integer = avro_read_integer(in, stored, 0)};

    struct slice bytes = avro_read_bytes(in, stored);
    if (type->kind == TYPE_UUID && stored->kind == AVRO_STRING)
        bytes = uuid_from_text(decoder, bytes);

    const struct value value = single_value_decode(type, bytes);
    if (value.is_null)
        avro_fail(in, "a partition value does not fit its type");
    return value;
}

static const struct value *read_partition(struct parser *parser, const struct avro_type *type)
{
    struct manifest_decoder *decoder = &parser->decoder;
    const struct avro_type *record = avro_read_record(&decoder->in, type);
    const struct partition_spec *spec = parser->spec;

    if (record->field_count != spec->field_count) {
        avro_fail(&decoder->in, "the partition values do not match the partition spec");
        return NULL;
    }

    struct value *values = manifest_decoder_alloc(decoder, spec->field_count, sizeof *values);
    for (size_t i = 0; values && i < spec->field_count; i++)
        values[i] = VALUE_NULL;
    for (size_t i = 0; i < record->field_count && !decoder->in.problem; i++) {
        const struct avro_field *field = &record->fields[i];
        size_t index = i;

        /* Version 1 writers numbered partition fields as they liked; then the position counts. */
        for (size_t j = 0; spec->fields[index].id != field->id && j < spec->field_count; j++) {
            if (spec->fields[j].id == field->id)
                index = j;
        }
        values[index] = read_partition_value(decoder, field->type, &parser->partition_types[index]);
    }
    return values;
}

static const char *read_format(struct manifest_decoder *decoder, const struct avro_type *type)
{
    char *format = (char *)manifest_read_text(decoder, type);

    for (char *letter = format; letter && *letter; letter++) {
        if (*letter >= 'a' && *letter <= 'z')
            *letter -= 'a' - 'A';
    }
    return format;
}

static enum file_content read_content(struct avro_decoder *in, const struct avro_type *type)
{
    const int64_t content = avro_read_integer(in, type, CONTENT_DATA);

    if (content >= CONTENT_DATA && content <= CONTENT_EQUALITY_DELETES)
        return (enum file_content)content;
    avro_fail(in, "an entry has an unknown kind of content");
    return CONTENT_DATA;
}

static void read_file_field(struct parser *parser, const struct avro_field *field,
                            struct data_file *file)
{
    struct manifest_decoder *decoder = &parser->decoder;
    const struct avro_type *type = field->type;

    switch (field->id) {
    case ID_FILE_CONTENT:
        file->content = read_content(&decoder->in, type);
        break;
    case ID_FILE_PATH:
        file->location = manifest_read_text(decoder, type);
        break;
    case ID_FILE_FORMAT:
        file->format = read_format(decoder, type);
        break;
    case ID_PARTITION:
        file->partition = read_partition(parser, type);
        break;
    case ID_RECORD_COUNT:
        file->record_count = manifest_read_count(decoder, type);
        break;
    case ID_FILE_SIZE:
        file->size = manifest_read_count(decoder, type);
        break;
    case ID_COLUMN_SIZES:
    case ID_VALUE_COUNTS:
    case ID_NULL_COUNTS:
    case ID_NAN_COUNTS:
    case ID_LOWER_BOUNDS:
    case ID_UPPER_BOUNDS:
        read_metrics(parser, field);
        break;
    case ID_FILE_KEY_METADATA:
        file->key_metadata = avro_read_bytes(&decoder->in, type);
        break;
    case ID_SPLIT_OFFSETS:
        file->split_offsets = read_numbers(decoder, type, &file->split_offset_count);
        break;
    case ID_EQUALITY_IDS:
        file->equality_ids = read_numbers(decoder, type, &file->equality_id_count);
        break;
    case ID_SORT_ORDER_ID:
        file->sort_order_id = manifest_read_int32(decoder, type, -1);
        break;
    case ID_FILE_FIRST_ROW_ID:
        file->first_row_id = manifest_read_count(decoder, type);
        break;
    case ID_REFERENCED_DATA_FILE:
        file->referenced_data_file = manifest_read_text(decoder, type);
        break;
    case ID_CONTENT_OFFSET:
        file->content_offset = manifest_read_count(decoder, type);
        break;
    case ID_CONTENT_SIZE:
        file->content_size = manifest_read_count(decoder, type);
        break;
    default:
        avro_skip(&decoder->in, type);
    }
}

static void read_file(struct parser *parser, const struct avro_type *type, struct data_file *file)
{
    struct manifest_decoder *decoder = &parser->decoder;
    const struct avro_type *record = avro_read_record(&decoder->in, type);

    *file = DATA_FILE_INIT;
    file->format = NULL;
    file->record_count = file->size = -1;
    file->spec_id = parser->spec->id;
    file->partition_count = parser->spec->field_count;
    parser->column_count = 0;
    parser->highest_column_id = INT32_MIN;
    for (size_t i = 0; i < record->field_count; i++)
        read_file_field(parser, &record->fields[i], file);

    struct column_metrics *columns =
        manifest_decoder_alloc(decoder, parser->column_count, sizeof *columns);
    if (columns && parser->column_count) {
        file->columns = memcpy(columns, parser->columns, parser->column_count * sizeof *columns);
        file->column_count = parser->column_count;
    }
}

static void read_entry(struct parser *parser, const struct avro_type *schema,
                       struct manifest_entry *entry)
{
    struct manifest_decoder *decoder = &parser->decoder;
    struct avro_decoder *in = &decoder->in;
    const struct avro_type *record = avro_read_record(in, schema);
    const struct data_file *file = &entry->file;
    int64_t status = -1;

    entry->snapshot_id = SNAPSHOT_NONE;
    entry->sequence_number = entry->file_sequence_number = SEQUENCE_PENDING;
    for (size_t i = 0; i < record->field_count; i++) {
        const struct avro_field *field = &record->fields[i];

        if (field->id == ID_STATUS)
            status = avro_read_integer(in, field->type, -1);
        else if (field->id == ID_SNAPSHOT_ID)
            entry->snapshot_id = avro_read_integer(in, field->type, SNAPSHOT_NONE);
        else if (field->id == ID_SEQUENCE_NUMBER)
            entry->sequence_number = manifest_read_count(decoder, field->type);
        else if (field->id == ID_FILE_SEQUENCE_NUMBER)
            entry->file_sequence_number = manifest_read_count(decoder, field->type);
        else if (field->id == ID_DATA_FILE)
            read_file(parser, field->type, &entry->file);
        else
            avro_skip(in, field->type);
    }

    if (!file->location || !file->format || file->record_count < 0 || file->size < 0 ||
        (file->partition_count && !file->partition))
        avro_fail(in, "an entry lacks a required field, or the schema lacks field ids");
    if (status >= ENTRY_EXISTING && status <= ENTRY_DELETED)
        entry->status = (enum entry_status)status;
    else
        avro_fail(in, "an entry has an unknown status");
}

static varve_status find_partition_types(struct parser *parser, const struct metadata *metadata,
                                         int32_t spec_id, varve_error *err)
{
    parser->spec = metadata_find_spec(metadata, spec_id);
    if (!parser->spec)
        return error_set(err, VARVE_CORRUPT, "the table has no partition spec %d", spec_id);
    TRY(MEM_NEW(parser->partition_types, parser->spec->field_count, err));
    for (size_t i = 0; i < parser->spec->field_count; i++)
        parser->partition_types[i] = metadata_partition_type(metadata, &parser->spec->fields[i]);
    return VARVE_OK;
}

/* An Avro file that was cut between two blocks is still a valid one. */
static varve_status check_complete(const struct manifest_file *file, size_t count, varve_error *err)
{
    const uint64_t live =
        (uint64_t)MAX(file->added_files, 0) + (uint64_t)MAX(file->existing_files, 0);

    if (count >= live)
        return VARVE_OK;
    return error_set(err, VARVE_CORRUPT, "it has %zu entries, but its list counts %" PRIu64, count,
                     live);
}

varve_status manifest_parse(struct slice bytes, const struct metadata *metadata,
                            const struct manifest_file *file, struct manifest **out,
                            varve_error *err)
{
    struct manifest *manifest = NULL;
    struct parser parser = {0};
    struct avro_file avro = {0};
    varve_status rc;

    *out = NULL;
    if (file->key_metadata.length)
        TRY_DONE(error_set(err, VARVE_UNSUPPORTED, "encryption is not supported"));
    TRY_DONE(find_partition_types(&parser, metadata, file->spec_id, err));
    TRY_DONE(avro_file_parse(bytes, &avro, err));
    TRY_DONE(manifest_check_record_count(&avro, err));
    TRY_DONE(check_complete(file, avro.record_count, err));
    TRY_DONE(manifest_new(avro.record_count, &manifest, err));
    TRY_DONE(manifest_decoder_init(&parser.decoder, &manifest->arena, avro.records, err));
    for (size_t i = 0; i < manifest->count && !parser.decoder.in.problem; i++)
        read_entry(&parser, avro.schema, &manifest->entries[i]);
    TRY_DONE(manifest_decoder_finish(&parser.decoder, err));
    TRY_DONE(manifest_inherit(manifest, file, err));
    *out = manifest;
    manifest = NULL;

done:
    if (rc != VARVE_OK)
        error_prefix(err, "manifest %s", file->location);
    manifest_release(manifest);
    avro_file_reset(&avro);
    mem_free(parser.partition_types);
    mem_free(parser.columns);
    return rc;
}
