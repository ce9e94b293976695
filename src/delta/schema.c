#include "delta/schema.h"

#include "base/ascii.h"
#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"

/* Leaves room to number further fields below the ids that Iceberg reserves. */
#define MOST_FIELD_ID (1 << 30)

struct parser {
    struct json_reader json;
    struct delta_schema *schema;
    bool physical;
    size_t field_count;
};

static void parse_primitive(struct parser *self, const char *column, const char *name,
                            struct type *out)
{
    static const struct {
        const char *name;
        enum type_kind kind;
    } kinds[] = {
        {"boolean", TYPE_BOOLEAN},
        {"byte", TYPE_INT},
        {"short", TYPE_INT},
        {"integer", TYPE_INT},
        {"long", TYPE_LONG},
        {"float", TYPE_FLOAT},
        {"double", TYPE_DOUBLE},
        {"date", TYPE_DATE},
        {"timestamp", TYPE_TIMESTAMPTZ},
        {"timestamp_ntz", TYPE_TIMESTAMP},
        {"string", TYPE_STRING},
        {"binary", TYPE_BINARY},
        {"void", TYPE_STRING}, /* Always null. Iceberg has no such type before version 3. */
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(name, kinds[i].name) == 0) {
            out->kind = kinds[i].kind;
            return;
        }
    }
    if (strncmp(name, "decimal(", strlen("decimal(")) != 0 ||
        type_parse(self->json.arena, slice_of_text(name), out, NULL) != VARVE_OK)
        json_reader_fail(&self->json, VARVE_UNSUPPORTED,
                         "the column \"%s\" has the Delta type %s, which cannot be adopted", column,
                         name);
}

static void parse_type(struct parser *self, const char *column, const json_t *json, int depth,
                       struct type *out);

static void parse_field(struct parser *self, const json_t *json, int depth, struct field *out)
{
    const json_t *metadata = json_object_get(json, "metadata");
    const char *name = json_read_text(&self->json, json, "name");
    const char *comment = member_text(metadata, "comment");

    *out = (struct field){.id = FIELD_ID_NONE, .name = name};
    out->required = !json_read_bool(&self->json, json, "nullable");
    out->doc = comment ? json_read_keep(&self->json, comment) : NULL;
    if (self->schema->is_mapped) {
        out->id = json_read_int32(&self->json, metadata, "delta.columnMapping.id");
        if (self->physical)
            out->name = json_read_text(&self->json, metadata, "delta.columnMapping.physicalName");
        if (out->id < 0 || out->id > MOST_FIELD_ID)
            json_reader_fail(&self->json, VARVE_CORRUPT, "the id of \"%s\" is out of range", name);
        self->schema->last_id = MAX(self->schema->last_id, out->id);
    }
    parse_type(self, name, json_object_get(json, "type"), depth + 1, &out->type);
}

static void parse_type(struct parser *self, const char *column, const json_t *json, int depth,
                       struct type *out)
{
    static const struct {
        const char *name;
        const char *type_key;
        const char *nullable_key;
    } parts[] = {{"element", "elementType", "containsNull"},
                 {"key", "keyType", NULL},
                 {"value", "valueType", "valueContainsNull"}};

    if (depth > LIMIT_NESTING || self->field_count++ > LIMIT_COLUMNS)
        json_reader_fail(&self->json, VARVE_LIMIT, "there are over %d columns or %d levels",
                         LIMIT_COLUMNS, LIMIT_NESTING);
    if (json_is_string(json)) {
        parse_primitive(self, column, json_string_value(json), out);
        return;
    }

    const char *kind = json_read_text(&self->json, json, "type");
    const json_t *fields = json_read_array(&self->json, json, "fields");
    const bool is_list = strcmp(kind, "array") == 0;
    const bool is_struct = strcmp(kind, "struct") == 0;
    const size_t count = is_struct ? json_array_size(fields) : 2U - is_list;

    if (!count || (!is_struct && !is_list && strcmp(kind, "map") != 0))
        json_reader_fail(&self->json, VARVE_UNSUPPORTED,
                         "\"%s\" is an empty or unknown type, \"%s\"", column, kind);
    out->kind = is_list ? TYPE_LIST : TYPE_MAP;
    if (is_struct)
        out->kind = TYPE_STRUCT;
    out->fields = json_read_alloc(&self->json, count, sizeof *out->fields);
    for (size_t i = 0; i < count && self->json.status == VARVE_OK; i++) {
        struct field *field = &out->fields[out->field_count++];

        if (is_struct) {
            parse_field(self, json_array_get(fields, i), depth, field);
            continue;
        }

        const size_t part = i + !is_list;
        const char *nullable = parts[part].nullable_key;
        *field = (struct field){.id = FIELD_ID_NONE, .name = parts[part].name};
        field->required = !nullable || !json_read_bool(&self->json, json, nullable);
        parse_type(self, column, json_object_get(json, parts[part].type_key), depth + 1,
                   &field->type);
    }
}

int delta_find_name(const struct type *parent, const char *name)
{
    int found = type_find_name(parent, name);

    for (size_t i = 0; found < 0 && i < parent->field_count; i++) {
        if (ascii_equal_fold(slice_of_text(name), slice_of_text(parent->fields[i].name)))
            found = (int)i;
    }
    return found;
}

static varve_status parse_partitioning(struct arena *arena, const struct delta_log *log,
                                       struct delta_schema *out, varve_error *err)
{
    const json_t *names = json_object_get(log->metadata, "partitionColumns");

    if (!json_is_array(names))
        return error_set(err, VARVE_CORRUPT, "partitionColumns is not a list");
    out->partition_count = json_array_size(names);
    TRY(ARENA_NEW(arena, out->partitioned_by, out->partition_count + 1, err));
    for (size_t i = 0; i < out->partition_count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const int position = name ? delta_find_name(&out->named, name) : -1;

        if (position < 0 || type_is_nested(&out->named.fields[position].type))
            return error_set(err, VARVE_CORRUPT, "\"%s\" cannot be a partition column",
                             name ? name : "");
        out->partitioned_by[i] = position;
    }
    return VARVE_OK;
}

static varve_status parse_mapping(const struct delta_log *log, struct delta_schema *out,
                                  varve_error *err)
{
    const char *mode = delta_log_property(log, "delta.columnMapping.mode");
    const char *last = delta_log_property(log, "delta.columnMapping.maxColumnId");

    if (!mode || strcmp(mode, "none") == 0 ||
        (member_int(log->protocol, "minReaderVersion") != 2 &&
         !delta_log_has_feature(log, "columnMapping")))
        return VARVE_OK;
    out->is_mapped = true;
    out->matches_by_id = strcmp(mode, "id") == 0;
    if (!out->matches_by_id && strcmp(mode, "name") != 0)
        return error_set(err, VARVE_UNSUPPORTED, "the column mapping mode \"%s\" is unknown", mode);
    if (last && (!int32_parse(slice_of_text(last), &out->last_id) || out->last_id < 0 ||
                 out->last_id > MOST_FIELD_ID))
        return error_set(err, VARVE_CORRUPT, "\"%s\" is not a column id", last);
    return VARVE_OK;
}

varve_status delta_schema_parse(struct arena *arena, const struct delta_log *log,
                                struct delta_schema *out, varve_error *err)
{
    const char *provider = member_text(json_object_get(log->metadata, "format"), "provider");
    struct parser self = {.json = {arena, err}, .schema = out};
    json_t *json = NULL;
    varve_status rc;

    *out = (struct delta_schema){0};
    if (provider && strcmp(provider, "parquet") != 0)
        TRY_DONE(error_set(err, VARVE_UNSUPPORTED, "its files are in %s format", provider));
    TRY_DONE(parse_mapping(log, out, err));
    TRY_DONE(json_parse(slice_of_text(member_text(log->metadata, "schemaString")), &json, err));
    parse_type(&self, "the schema", json, 0, &out->named);
    self.physical = true;
    self.field_count = 0;
    parse_type(&self, "the schema", json, 0, &out->physical);
    TRY_DONE(self.json.status);
    if (out->named.kind != TYPE_STRUCT)
        TRY_DONE(error_set(err, VARVE_CORRUPT, "it is not a struct"));
    TRY_DONE(parse_partitioning(arena, log, out, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "the schema in %s", log->folder);
    json_decref(json);
    return rc;
}

static void borrow_ids(struct type *type, const struct type *sample, int32_t *last_id)
{
    for (size_t i = 0; type->kind == sample->kind && i < sample->field_count; i++) {
        const struct field *stored = &sample->fields[i];
        const int at = type->kind == TYPE_STRUCT ? delta_find_name(type, stored->name) : (int)i;

        if (stored->id > MOST_FIELD_ID)
            continue;
        *last_id = MAX(*last_id, stored->id);
        if (at >= 0 && type->fields[at].id == FIELD_ID_NONE)
            type->fields[at].id = stored->id;
        if (at >= 0)
            borrow_ids(&type->fields[at].type, &stored->type, last_id);
    }
}

static varve_status finish_ids(struct type *physical, struct type *named, int32_t *last_id,
                               struct intern *seen, varve_error *err)
{
    for (size_t i = 0; i < physical->field_count; i++) {
        struct field *field = &physical->fields[i];
        uint32_t number;

        if (field->id < 0)
            field->id = ++*last_id;
        named->fields[i].id = field->id;
        if (intern_find(seen, slice_of(&field->id, sizeof field->id), NULL))
            return error_set(err, VARVE_CORRUPT, "two columns have the id %d", (int)field->id);
        TRY(intern_add(seen, slice_of(&field->id, sizeof field->id), &number, err));
        TRY(finish_ids(&field->type, &named->fields[i].type, last_id, seen, err));
    }
    return VARVE_OK;
}

varve_status delta_schema_number(struct delta_schema *schema, const struct type *sample,
                                 varve_error *err)
{
    struct intern seen = {0};

    if (sample)
        borrow_ids(&schema->physical, sample, &schema->last_id);

    const varve_status rc =
        finish_ids(&schema->physical, &schema->named, &schema->last_id, &seen, err);
    intern_reset(&seen);
    return rc;
}

static bool parse_value(const struct type *type, struct slice text, struct value *out)
{
    int32_t small = 0;
    float single = 0;
    bool parsed;

    switch (type->kind) {
    case TYPE_BOOLEAN:
        out->integer = slice_equal(text, slice_of_text("true"));
        return out->integer || slice_equal(text, slice_of_text("false"));
    case TYPE_INT:
    case TYPE_DATE:
        parsed = type->kind == TYPE_INT ? int32_parse(text, &small) : date_parse(text, &small);
        out->integer = small;
        return parsed;
    case TYPE_LONG:
        return int64_parse(text, &out->integer);
    case TYPE_FLOAT:
        parsed = float_parse(text, &single);
        out->real = single;
        return parsed;
    case TYPE_DOUBLE:
        return double_parse(text, &out->real);
    case TYPE_DECIMAL:
        return decimal_parse(text, type->precision, type->scale, &out->decimal);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return timestamp_parse_us(text, &out->integer);
    default:
        out->bytes = text;
        return true;
    }
}

static const json_t *find_partition_value(const json_t *add, const char *name)
{
    json_t *values = json_object_get(add, "partitionValues");
    json_t *value = json_object_get(values, name);

    for (void *at = json_object_iter(values); at && !value;
         at = json_object_iter_next(values, at)) {
        if (ascii_equal_fold(slice_of_text(name), slice_of_text(json_object_iter_key(at))))
            value = json_object_iter_value(at);
    }
    return value;
}

varve_status delta_partition_parse(struct arena *arena, const struct delta_schema *schema,
                                   const json_t *add, struct value *out, varve_error *err)
{
    for (size_t i = 0; i < schema->partition_count; i++) {
        const struct field *field = &schema->physical.fields[schema->partitioned_by[i]];
        const char *name = schema->named.fields[schema->partitioned_by[i]].name;
        const json_t *json = find_partition_value(add, field->name);
        const struct slice text = slice_of(json_string_value(json), json_string_length(json));

        /* Writers disagree on how bytes are spelled. */
        if (field->type.kind == TYPE_BINARY)
            return error_set(err, VARVE_UNSUPPORTED, "the partition column \"%s\" is binary", name);
        if (json && !json_is_string(json) && !json_is_null(json))
            return error_set(err, VARVE_CORRUPT, "its partition value of \"%s\" is not text", name);
        out[i] = (struct value){.is_null = !text.length};
        if (text.length && !parse_value(&field->type, text, &out[i]))
            return error_set(err, VARVE_CORRUPT, "\"%.*s\" is not a partition value of \"%s\"",
                             SLICE_ARGS(text), name);
        TRY(value_keep(arena, &field->type, &out[i], err));
    }
    return VARVE_OK;
}
