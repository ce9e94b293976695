#include <math.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "column/bitmap.h"
#include "column/roaring.h"
#include "delta/describe.h"
#include "delta/text.h"
#include "iceberg/puffin.h"
#include "scan/read/file.h"
#include "store/location.h"

/* A digest of the delete files that an add action's vector was made from. */
#define TAG_DELETES "varve.deletes"

/* Delta's readers parse only the years 1 to 9999. */
#define FIRST_DAY INT64_C(-719162)
#define LAST_DAY INT64_C(2932895)

varve_status describe_path(const struct view *view, const struct data_file *file, struct buf *out,
                           varve_error *err)
{
    const char *below = location_below(file->location, view->metadata->location);
    char *absolute = NULL;

    if (!below)
        TRY(location_canonical(file->location, &absolute, err));
    buf_put_text(out, below ? below : absolute);
    mem_free(absolute);
    return buf_check(out, err);
}

/* Empty if no delete applies. */
static void digest_deletes(const struct view *view, const struct manifest_entry *entry,
                           char text[NUMBER_TEXT_SIZE])
{
    struct delete_walk walk = delete_walk_start(view->deletes, entry);
    uint64_t digest = 0;

    text[0] = '\0';
    for (const struct manifest_entry *found; (found = delete_walk_next(&walk));) {
        digest += hash_bytes(slice_of_text(found->file.location));
        digest += (uint64_t)found->file.content_offset;
        uint64_format(digest, text);
    }
}

bool describe_is_current(const struct view *view, const struct manifest_entry *entry,
                         const json_t *add)
{
    const char *known = member_text(json_object_get(add, "tags"), TAG_DELETES);
    char digest[NUMBER_TEXT_SIZE];

    digest_deletes(view, entry, digest);
    return add && strcmp(known ? known : "", digest) == 0;
}

/* Statistics. */

static void put_time_bound(struct json_writer *json, const struct field *field, int64_t time,
                           bool is_upper)
{
    const bool is_date = field->type.kind == TYPE_DATE;
    const int64_t day = is_date ? time : floor_div(time, US_PER_DAY);
    char text[TIME_TEXT_SIZE];

    if (day < FIRST_DAY || day > LAST_DAY)
        return;
    if (is_date) {
        date_format((int32_t)day, text);
    } else {
        const int64_t ms = floor_div(time + (is_upper ? US_PER_MS - 1 : 0), US_PER_MS);
        const bool has_zone = field->type.kind == TYPE_TIMESTAMPTZ;
        timestamp_format_us(ms * US_PER_MS, has_zone ? TIMESTAMP_Z : TIMESTAMP_PLAIN, text);
    }
    json_member_text(json, field->name, text);
}

static void put_bound(struct json_writer *json, const struct field *field,
                      const struct bounds *bounds, bool is_upper)
{
    const struct value *value = is_upper ? &bounds->upper : &bounds->lower;
    const enum type_kind kind = field->type.kind;

    if (bounds->lower.is_null || bounds->upper.is_null)
        return;
    if (type_is_integer(&field->type)) {
        json_member_int(json, field->name, value->integer);
    } else if (type_is_floating(&field->type) && bounds->nan_count == 0 && isfinite(value->real)) {
        json_member_double(json, field->name, value->real);
    } else if (kind == TYPE_DATE || kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ) {
        put_time_bound(json, field, value->integer, is_upper);
    } else if (kind == TYPE_STRING && utf8_is_valid(value->bytes)) {
        json_put_key(json, field->name);
        json_put_slice(json, value->bytes);
    }
}

static void put_stats(const struct type *schema, const struct data_file *file, bool has_vector,
                      struct buf *out)
{
    static const char *const members[] = {"minValues", "maxValues", "nullCount"};
    struct json_writer json = {.out = out};

    json_begin_object(&json);
    json_member_int(&json, "numRecords", file->record_count);
    for (size_t member = 0; member < COUNT_OF(members); member++) {
        json_member_object(&json, members[member]);
        for (size_t i = 0; i < schema->field_count; i++) {
            const struct field *field = &schema->fields[i];
            if (type_is_nested(&field->type))
                continue;

            const struct bounds bounds = data_file_bounds(file, field);
            if (member < 2)
                put_bound(&json, field, &bounds, member == 1);
            else if (bounds.null_count >= 0)
                json_member_int(&json, field->name, bounds.null_count);
        }
        json_end_object(&json);
    }
    if (has_vector)
        json_member_bool(&json, "tightBounds", false);
    json_end_object(&json);
}

/* Deletion vectors. */

/* A scan applies every kind of delete, so what it does not return is deleted. */
static varve_status find_deleted(const struct view *view, const struct manifest_entry *entry,
                                 uint8_t *deleted, varve_error *err)
{
    struct field position = SCAN_POSITION;
    const struct type columns = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &position};
    struct view with_copies = *view;
    const struct scan_request request = {.view = &with_copies,
                                         .columns = &columns,
                                         .files = &entry,
                                         .file_count = 1,
                                         .any_order = true,
                                         .series_unused = true};
    struct parted_read *read;
    struct batch_source *source;
    struct vector *batch;
    varve_status rc;

    with_copies.contract.read_dedup = false;
    bitmap_fill(deleted, 0, (size_t)entry->file.record_count, true);
    TRY(scan_open(&request, &read, err));
    TRY(parted_read_into_source(read, NULL, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch) {
        for (size_t row = 0; row < batch->length; row++)
            bit_put(deleted, (size_t)vector_get(&batch->children[0], row).integer, false);
    }
    source->close(source);
    return rc;
}

static varve_status add_vector(const struct view *view, const struct manifest_entry *entry,
                               json_t *add, varve_error *err)
{
    const size_t rows = (size_t)entry->file.record_count;
    struct buf bytes = {0};
    struct buf text = {0};
    uint8_t *deleted;
    varve_status rc;

    TRY(MEM_NEW(deleted, bitmap_bytes(rows), err));
    TRY_DONE(find_deleted(view, entry, deleted, err));
    buf_put_text(&bytes, DELETION_VECTOR_MAGIC);
    roaring_encode(deleted, rows, &bytes);
    TRY_DONE(buf_check(&bytes, err));
    z85_encode(buf_slice(&bytes), &text);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(member_set(add, "deletionVector",
                        json_pack("{sssssIsI}", "storageType", "i", "pathOrInlineDv",
                                  buf_text(&text), "sizeInBytes", (json_int_t)bytes.length,
                                  "cardinality", (json_int_t)bitmap_count(deleted, 0, rows)),
                        err));
done:
    buf_reset(&text);
    buf_reset(&bytes);
    mem_free(deleted);
    return rc;
}

varve_status describe_file(const struct view *view, const struct manifest_entry *entry,
                           const char *path, bool data_change, json_t **out, varve_error *err)
{
    const struct snapshot *adder = metadata_find_snapshot(view->metadata, entry->snapshot_id);
    const int64_t time_ms = adder ? adder->timestamp_ms : view->metadata->last_updated_ms;
    char digest[NUMBER_TEXT_SIZE];
    struct buf escaped = {0};
    struct buf stats = {0};
    json_t *add = NULL;
    varve_status rc;

    digest_deletes(view, entry, digest);
    delta_path_encode(path, &escaped);
    put_stats(view->state->stored_schema, &entry->file, digest[0], &stats);
    TRY_DONE(buf_check(&escaped, err));
    TRY_DONE(buf_check(&stats, err));
    add = json_pack("{sss{}sIsIsbss}", "path", buf_text(&escaped), "partitionValues", "size",
                    (json_int_t)entry->file.size, "modificationTime", (json_int_t)time_ms,
                    "dataChange", data_change, "stats", buf_text(&stats));
    if (!add)
        TRY_DONE(error_no_memory(err));
    if (digest[0]) {
        TRY_DONE(member_set(add, "tags", json_pack("{ss}", TAG_DELETES, digest), err));
        TRY_DONE(add_vector(view, entry, add, err));
    }
done:
    *out = rc == VARVE_OK ? json_incref(add) : NULL;
    json_decref(add);
    buf_reset(&stats);
    buf_reset(&escaped);
    return rc;
}

const struct field *find_misnamed_field(const struct type *wanted, const struct type *stored,
                                        int (*find_name)(const struct type *, const char *))
{
    const bool is_struct = wanted->kind == TYPE_STRUCT;

    for (size_t i = 0; wanted->kind == stored->kind && i < wanted->field_count; i++) {
        const struct field *field = &wanted->fields[i];
        const int at = is_struct ? find_name(stored, field->name) : (int)i;

        if (is_struct && at != type_find_id(stored, field->id))
            return field;
        field =
            at < 0 ? NULL : find_misnamed_field(&field->type, &stored->fields[at].type, find_name);
        if (field)
            return field;
    }
    return NULL;
}

varve_status describe_check_file(const struct view *view, const struct data_file *file,
                                 varve_error *err)
{
    const struct type *schema = view->state->stored_schema;
    struct parquet_file *parquet;

    TRY(file_open_parquet(view, file, (struct parquet_read_options){0}, &parquet, err));

    const struct field *field =
        find_misnamed_field(schema, parquet_file_schema(parquet), type_find_name);
    for (size_t i = 0; !field && i < schema->field_count; i++) {
        if (view_identity_partition(view, file, &schema->fields[i]) &&
            !parquet_file_has_column(parquet, &schema->fields[i]))
            field = &schema->fields[i];
    }
    parquet_file_close(parquet);
    if (!field)
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED,
                     "%s does not hold the column \"%s\" under that name, so Delta's readers would "
                     "misread it; compaction must rewrite it first",
                     file->location, field->name);
}
