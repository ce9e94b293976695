#include "delta/describe.h"

#include <math.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/percent.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "column/bitmap.h"
#include "column/roaring.h"
#include "delta/text.h"
#include "iceberg/puffin.h"
#include "scan/read/file.h"
#include "store/location.h"

enum feature {
    FEATURE_MAPPING,
    FEATURE_VECTORS,
    FEATURE_NTZ,
    FEATURE_WIDENING,
    FEATURE_V2,
    FEATURE_COUNT,
};

static const char *const feature_names[FEATURE_COUNT] = {
    "columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint",
};

/* A writer must refuse a table with a feature that it does not know. What it wrote would be undone
 * by the next commit, and its VACUUM would delete Iceberg's files. */
#define FEATURE_ONLY_VARVE_WRITES "varveManaged"

/* The VACUUM of Delta before 3.0 does not look at features, but it spares files younger than this,
 * and refuses a shorter RETAIN. Tombstones serve only VACUUM, so they need not last as long. */
#define VACUUM_SPARES "interval 10000 days"

struct description {
    const struct metadata *metadata;
    bool needs[FEATURE_COUNT];
    struct json_writer json;
};

/* NULL for a type that Delta lacks. */
static const char *primitive_name(const struct type *type, char text[TYPE_TEXT_SIZE])
{
    static const char *const names[TYPE_MAP + 1] = {
        [TYPE_BOOLEAN] = "boolean",
        [TYPE_INT] = "integer",
        [TYPE_LONG] = "long",
        [TYPE_FLOAT] = "float",
        [TYPE_DOUBLE] = "double",
        [TYPE_DATE] = "date",
        [TYPE_TIMESTAMP] = "timestamp_ntz",
        [TYPE_TIMESTAMPTZ] = "timestamp",
        [TYPE_STRING] = "string",
        [TYPE_BINARY] = "binary",
    };

    if (type->kind != TYPE_DECIMAL)
        return names[type->kind];
    (void)snprintf(text, TYPE_TEXT_SIZE, "decimal(%d,%d)", (int)type->precision, (int)type->scale);
    return text;
}

/* The field, or one within it, that Delta cannot express; else NULL. Its readers would show null in
 * place of an initial default. */
static const struct field *find_lacking(const struct field *field)
{
    const struct type *type = &field->type;
    char text[TYPE_TEXT_SIZE];

    if (field->initial_default || type->flavor != FLAVOR_PLAIN ||
        (!type_is_nested(type) && !primitive_name(type, text)))
        return field;
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *lacking = find_lacking(&type->fields[i]);
        if (lacking)
            return lacking;
    }
    return NULL;
}

varve_status describe_check_types(const struct type *schema, varve_error *err)
{
    char text[TYPE_TEXT_SIZE];

    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *lacking = find_lacking(&schema->fields[i]);
        const char *name = schema->fields[i].name;

        if (lacking && lacking->initial_default)
            return error_set(err, VARVE_UNSUPPORTED,
                             "the column \"%s\" has a default for earlier rows, which Delta lacks",
                             name);
        if (lacking)
            return error_set(
                err, VARVE_UNSUPPORTED,
                "the column \"%s\" has the type %s, which cannot be published for Delta", name,
                type_text(&lacking->type, text));
    }
    return VARVE_OK;
}

/* The narrower type that a primitive field once had, or NULL. */
static const struct type *earlier_type(const struct metadata *metadata, const struct field *field)
{
    for (size_t i = 0; i < metadata->schema_count; i++) {
        const struct field *old = type_find_nested_id(&metadata->schemas[i]->type, field->id);

        if (old && !type_equal(&old->type, &field->type) &&
            type_widens_to(&old->type, &field->type))
            return &old->type;
    }
    return NULL;
}

/* Changes inside lists and maps are recorded on the nearest struct field, with the path to them. */
static void put_type_changes(struct description *self, const struct field *field, struct buf *path,
                             bool *any)
{
    static const char *const steps[] = {"element", "key", "value"};
    const struct type *type = &field->type;
    const size_t length = path->length;
    char text[TYPE_TEXT_SIZE];

    for (size_t i = 0; type->kind != TYPE_STRUCT && i < type->field_count; i++) {
        buf_put_format(path, "%s%s", length ? "." : "", steps[i + (type->kind == TYPE_MAP)]);
        put_type_changes(self, &type->fields[i], path, any);
        path->length = length;
    }

    const struct type *earlier = type_is_nested(type) ? NULL : earlier_type(self->metadata, field);
    if (!earlier)
        return;
    if (!*any)
        json_member_array(&self->json, "delta.typeChanges");
    *any = true;
    self->needs[FEATURE_WIDENING] = true;
    json_begin_object(&self->json);
    json_member_text(&self->json, "fromType", primitive_name(earlier, text));
    json_member_text(&self->json, "toType", primitive_name(type, text));
    if (length)
        json_member_text(&self->json, "fieldPath", buf_text(path));
    json_end_object(&self->json);
}

static void put_field_metadata(struct description *self, const struct field *field,
                               const struct field *stored)
{
    struct buf path = {0};
    bool has_changes = false;

    json_member_object(&self->json, "metadata");
    if (field->doc)
        json_member_text(&self->json, "comment", field->doc);
    if (self->needs[FEATURE_MAPPING]) {
        json_member_int(&self->json, "delta.columnMapping.id", field->id);
        json_member_text(&self->json, "delta.columnMapping.physicalName", stored->name);
    }
    put_type_changes(self, field, &path, &has_changes);
    if (has_changes)
        json_end_array(&self->json);
    json_end_object(&self->json);
    self->json.out->failed |= path.failed;
    buf_reset(&path);
}

static void put_type(struct description *self, const struct type *type, const struct type *stored);

static void put_fields(struct description *self, const struct type *type, const struct type *stored)
{
    json_member_array(&self->json, "fields");
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];

        if (find_lacking(field))
            continue;
        json_begin_object(&self->json);
        json_member_text(&self->json, "name", field->name);
        json_put_key(&self->json, "type");
        put_type(self, &field->type, &stored->fields[i].type);
        json_member_bool(&self->json, "nullable", !field->required);
        put_field_metadata(self, field, &stored->fields[i]);
        json_end_object(&self->json);
    }
    json_end_array(&self->json);
}

static void put_type(struct description *self, const struct type *type, const struct type *stored)
{
    struct json_writer *json = &self->json;
    char text[TYPE_TEXT_SIZE];

    self->needs[FEATURE_NTZ] |= type->kind == TYPE_TIMESTAMP;
    if (!type_is_nested(type)) {
        json_put_text(json, primitive_name(type, text));
        return;
    }
    json_begin_object(json);
    if (type->kind == TYPE_STRUCT) {
        json_member_text(json, "type", "struct");
        put_fields(self, type, stored);
    } else if (type->kind == TYPE_LIST) {
        json_member_text(json, "type", "array");
        json_put_key(json, "elementType");
        put_type(self, &type->fields[0].type, &stored->fields[0].type);
        json_member_bool(json, "containsNull", !type->fields[0].required);
    } else {
        json_member_text(json, "type", "map");
        json_put_key(json, "keyType");
        put_type(self, &type->fields[0].type, &stored->fields[0].type);
        json_put_key(json, "valueType");
        put_type(self, &type->fields[1].type, &stored->fields[1].type);
        json_member_bool(json, "valueContainsNull", !type->fields[1].required);
    }
    json_end_object(json);
}

/* Delta has no simple way to take a feature back, so those of the log stay. */
static void keep_features(struct description *self, const struct delta_log *log)
{
    self->needs[FEATURE_MAPPING] |= member_int(log->protocol, "minReaderVersion") == 2;
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        self->needs[i] |= delta_log_has_feature(log, feature_names[i]);
}

static void put_features(struct description *self, const char *key, bool for_writers)
{
    json_member_array(&self->json, key);
    for (size_t i = 0; i < FEATURE_COUNT; i++) {
        if (self->needs[i])
            json_put_text(&self->json, feature_names[i]);
    }
    if (for_writers) {
        json_put_text(&self->json, "invariants"); /* For columns that cannot be null. */
        json_put_text(&self->json, FEATURE_ONLY_VARVE_WRITES);
    }
    json_end_array(&self->json);
}

static void put_protocol(struct description *self)
{
    const bool maps = self->needs[FEATURE_MAPPING];
    bool lists = false;

    for (size_t i = FEATURE_MAPPING + 1; i < FEATURE_COUNT; i++)
        lists |= self->needs[i];
    json_begin_object(&self->json);
    json_member_int(&self->json, "minReaderVersion", lists ? 3 : 1 + maps);
    json_member_int(&self->json, "minWriterVersion", 7);
    if (lists)
        put_features(self, "readerFeatures", false);
    put_features(self, "writerFeatures", true);
    json_end_object(&self->json);
}

static void put_metadata(struct description *self, const char *schema, int64_t created_ms, bool v2)
{
    struct json_writer *json = &self->json;
    char last_id[16];

    json_begin_object(json);
    json_member_text(json, "id", self->metadata->uuid);
    json_put_raw(json, slice_of_text("\"format\":{\"provider\":\"parquet\",\"options\":{}},"
                                     "\"partitionColumns\":[]"));
    json_member_text(json, "schemaString", schema);
    json_member_int(json, "createdTime", created_ms);
    json_member_object(json, "configuration");
    json_member_text(json, "delta.deletedFileRetentionDuration", VACUUM_SPARES);
    if (self->needs[FEATURE_MAPPING]) {
        (void)snprintf(last_id, sizeof last_id, "%d", (int)self->metadata->last_column_id);
        json_member_text(json, "delta.columnMapping.mode", "name");
        json_member_text(json, "delta.columnMapping.maxColumnId", last_id);
    }
    if (self->needs[FEATURE_VECTORS])
        json_member_text(json, "delta.enableDeletionVectors", "true");
    if (self->needs[FEATURE_WIDENING])
        json_member_text(json, "delta.enableTypeWidening", "true");
    if (v2)
        json_member_text(json, "delta.checkpointPolicy", "v2");
    json_end_object(json);
    json_end_object(json);
}

/* Takes the text that was written, and makes the writer ready for more. */
static varve_status add_if_changed(struct description *self, const char *kind, const json_t *known,
                                   json_t *actions, varve_error *err)
{
    varve_status rc = VARVE_OK;
    json_t *body;

    TRY(buf_check(self->json.out, err));
    TRY(json_parse(buf_slice(self->json.out), &body, err));
    if (!json_equal(body, known))
        rc = actions_add(actions, kind, body, err);
    json_decref(body);
    buf_clear(self->json.out);
    self->json.after_value = false;
    return rc;
}

varve_status describe_table(const struct view *view, const struct delta_log *log, bool v2,
                            json_t *actions, varve_error *err)
{
    const struct type *stored = view->state->stored_schema;
    const int64_t created_ms =
        log->metadata ? member_int(log->metadata, "createdTime") : view->metadata->last_updated_ms;
    struct buf schema = {0};
    struct buf text = {0};
    struct description self = {.metadata = view->metadata, .json.out = &schema};
    varve_status rc;

    self.needs[FEATURE_MAPPING] = !type_equal(view->schema, stored);
    self.needs[FEATURE_VECTORS] = view->deletes && view->deletes->count;
    self.needs[FEATURE_V2] = v2;
    keep_features(&self, log);
    put_type(&self, view->schema, stored);
    TRY_DONE(buf_check(&schema, err));

    self.json = (struct json_writer){.out = &text};
    put_protocol(&self);
    TRY_DONE(add_if_changed(&self, "protocol", log->protocol, actions, err));
    put_metadata(&self, buf_text(&schema), created_ms, v2);
    TRY_DONE(add_if_changed(&self, "metaData", log->metadata, actions, err));
done:
    buf_reset(&text);
    buf_reset(&schema);
    return rc;
}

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
    percent_encode(&escaped, slice_of_text(path), UNRESERVED "/=:");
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
