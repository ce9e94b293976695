#include "iceberg/manifest/data_file.h"

#include "base/utf8.h"
#include "iceberg/single_value.h"

/* Longer than the usual 16 characters, because series keys often share a long prefix. */
#define BOUND_MAX_BYTES 128

#define CODE_POINT_MAX 0x10FFFF
#define SURROGATE_FIRST 0xD800
#define SURROGATE_LAST 0xDFFF

/* The next two change a prefix into a value above all that start with it, and give its length, or
 * 0 if there is no such value. */
static size_t raise_binary(uint8_t *bytes, size_t length)
{
    while (length && bytes[length - 1] == UINT8_MAX)
        length--;
    if (length)
        bytes[length - 1]++;
    return length;
}

static size_t raise_string(uint8_t *text, size_t length)
{
    while (length) {
        size_t start = length - 1;
        uint32_t code;

        while (start && utf8_is_continuation(text[start]))
            start--;
        if (utf8_decode(slice_of(text + start, length - start), &code) && code < CODE_POINT_MAX) {
            code = code + 1 == SURROGATE_FIRST ? SURROGATE_LAST + 1 : code + 1;
            return start + utf8_encode(code, text + start);
        }
        length = start;
    }
    return 0;
}

static varve_status encode_bound(struct arena *arena, const struct type *type, struct value value,
                                 bool is_upper, struct slice *out, varve_error *err)
{
    const bool is_string = type->kind == TYPE_STRING;
    uint8_t raised[BOUND_MAX_BYTES + UTF8_MAX_BYTES];

    if (!value.is_null && type_is_bytes(type) && value.bytes.length > BOUND_MAX_BYTES) {
        value.bytes = is_string ? utf8_truncate(value.bytes, BOUND_MAX_BYTES)
                                : slice_of(value.bytes.data, BOUND_MAX_BYTES);
        if (is_upper) {
            const size_t length = value.bytes.length;

            memcpy(raised, value.bytes.data, length);
            value.bytes = slice_of(raised, is_string ? raise_string(raised, length)
                                                     : raise_binary(raised, length));
            value.is_null = !value.bytes.length;
        }
    }
    return single_value_bound(arena, type, &value, is_upper, out, err);
}

varve_status column_metrics_from_bounds(struct arena *arena, const struct field *field,
                                        const struct bounds *bounds, int64_t size,
                                        struct column_metrics *out, varve_error *err)
{
    *out = (struct column_metrics){
        .field_id = field->id,
        .size = size,
        .value_count = bounds->value_count,
        .null_count = bounds->null_count,
        .nan_count = type_is_floating(&field->type) ? bounds->nan_count : -1,
    };
    TRY(encode_bound(arena, &field->type, bounds->lower, false, &out->lower, err));
    return encode_bound(arena, &field->type, bounds->upper, true, &out->upper, err);
}

struct bounds data_file_bounds(const struct data_file *file, const struct field *field)
{
    /* The bounds of geometries and variants are not values of the column. */
    if (field->type.flavor)
        return BOUNDS_UNKNOWN;

    struct bounds bounds = BOUNDS_UNKNOWN;

    for (size_t i = 0; i < file->column_count; i++) {
        const struct column_metrics *column = &file->columns[i];

        if (column->field_id != field->id)
            continue;
        bounds.lower = single_value_decode(&field->type, column->lower);
        bounds.upper = single_value_decode(&field->type, column->upper);
        bounds.value_count = column->value_count;
        bounds.null_count = column->null_count;
        bounds.nan_count = column->nan_count;
        break;
    }
    if (!type_is_floating(&field->type))
        bounds.nan_count = 0;

    /* Some writers have ordered UUIDs and bytes as signed numbers. */
    if (!bounds.lower.is_null && !bounds.upper.is_null &&
        value_compare(&field->type, &bounds.lower, &bounds.upper) > 0)
        bounds.lower = bounds.upper = VALUE_NULL;
    return bounds;
}

static bool lies_below(const struct type *type, const struct bounds *a, const struct bounds *b)
{
    return !a->upper.is_null && !b->lower.is_null && value_compare(type, &a->upper, &b->lower) < 0;
}

bool data_files_may_share(const struct data_file *a, const struct data_file *b,
                          const struct field *field)
{
    const struct bounds first = data_file_bounds(a, field);
    const struct bounds second = data_file_bounds(b, field);

    if ((first.null_count != 0 && second.null_count != 0 && !field->required) ||
        (first.nan_count != 0 && second.nan_count != 0))
        return true;
    return !lies_below(&field->type, &first, &second) && !lies_below(&field->type, &second, &first);
}

varve_status slice_keep(struct arena *arena, struct slice *bytes, varve_error *err)
{
    if (bytes->data && !(bytes->data = arena_copy(arena, bytes->data, bytes->length)))
        return error_no_memory(err);
    return VARVE_OK;
}

static varve_status keep_text(struct arena *arena, const char **text, varve_error *err)
{
    if (*text && !(*text = arena_strdup(arena, *text)))
        return error_no_memory(err);
    return VARVE_OK;
}

static varve_status keep_numbers(struct arena *arena, const int64_t **numbers, size_t count,
                                 varve_error *err)
{
    *numbers = count ? arena_copy(arena, *numbers, count * sizeof **numbers) : NULL;
    return *numbers || !count ? VARVE_OK : error_no_memory(err);
}

static varve_status keep_partition(struct arena *arena, const struct metadata *metadata,
                                   struct data_file *file, varve_error *err)
{
    const struct partition_spec *spec = metadata_find_spec(metadata, file->spec_id);
    struct value *partition;

    if (!spec || spec->field_count != file->partition_count)
        return error_set(err, VARVE_INVALID, "%s does not fit partition spec %d", file->location,
                         file->spec_id);
    TRY(ARENA_NEW(arena, partition, spec->field_count, err));
    for (size_t i = 0; i < spec->field_count; i++) {
        const struct type type = metadata_partition_type(metadata, &spec->fields[i]);

        partition[i] = file->partition[i];
        TRY(value_keep(arena, &type, &partition[i], err));
    }
    file->partition = partition;
    return VARVE_OK;
}

varve_status data_file_copy(struct arena *arena, const struct metadata *metadata,
                            const struct data_file *file, struct data_file *out, varve_error *err)
{
    struct data_file copy = *file;
    struct column_metrics *columns;

    TRY(ARENA_NEW(arena, columns, file->column_count, err));
    for (size_t i = 0; i < file->column_count; i++) {
        columns[i] = file->columns[i];
        TRY(slice_keep(arena, &columns[i].lower, err));
        TRY(slice_keep(arena, &columns[i].upper, err));
    }
    copy.columns = columns;
    TRY(keep_partition(arena, metadata, &copy, err));
    TRY(keep_text(arena, &copy.location, err));
    TRY(keep_text(arena, &copy.format, err));
    TRY(keep_text(arena, &copy.referenced_data_file, err));
    TRY(slice_keep(arena, &copy.key_metadata, err));
    TRY(keep_numbers(arena, &copy.split_offsets, copy.split_offset_count, err));
    TRY(keep_numbers(arena, &copy.equality_ids, copy.equality_id_count, err));
    *out = copy;
    return VARVE_OK;
}
