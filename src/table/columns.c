#include "table/columns.h"

#include "base/ascii.h"
#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "table/lineage.h"
#include "table/settings/settings.h"

const struct field *columns_find_v3(const struct type *schema)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        const struct field *found =
            type_is_nanoseconds(&field->type) || field->type.flavor || field->write_default
                ? field
                : columns_find_v3(&field->type);

        if (found)
            return found;
    }
    return NULL;
}

varve_status columns_check_version(const struct type *schema, int32_t version, varve_error *err)
{
    const struct field *needy = columns_find_v3(schema);
    char text[TYPE_TEXT_SIZE];

    if (version >= 3)
        return lineage_check_names(schema, err);
    if (!needy)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "%sthe %s column \"%s\" needs Iceberg format version 3, which upgrade or "
                     "iceberg-version=3 gives",
                     needy->write_default ? "the default of " : "", type_text(&needy->type, text),
                     needy->name);
}

varve_status column_copy(struct arena *arena, const struct field *given, struct field *out,
                         varve_error *err)
{
    const struct type parent = {
        .kind = TYPE_STRUCT, .field_count = 1, .fields = (struct field *)given};
    struct type copy;

    if (!given->name)
        return error_set(err, VARVE_INVALID, "a column has no name");
    TRY(type_copy(arena, &parent, &copy, err));
    *out = copy.fields[0];
    return VARVE_OK;
}

/* Iceberg's libraries index every field by its dotted path, and cannot load a table in which two
 * have ever had the same one. */
struct paths {
    struct intern seen; /* In lower case. */
    struct buf lower;
    struct buf spelled; /* Each of `seen` as it is written, ended by a zero. */
};

static varve_status check_new_path(struct paths *paths, const char *path, varve_error *err)
{
    const uint32_t count = paths->seen.count;
    uint32_t id;

    if (count == LIMIT_COLUMNS)
        return error_set(err, VARVE_LIMIT, "the table would pass the limit of %d columns",
                         LIMIT_COLUMNS);
    buf_clear(&paths->lower);
    for (const char *letter = path; *letter; letter++)
        buf_put_byte(&paths->lower, ascii_lower((uint8_t)*letter));
    TRY(buf_check(&paths->lower, err));
    TRY(intern_add(&paths->seen, buf_slice(&paths->lower), &id, err));
    if (id == count)
        return buf_append(&paths->spelled, path, strlen(path) + 1, err);

    const char *first = (const char *)paths->spelled.data;
    while (id--)
        first += strlen(first) + 1;
    return error_set(err, VARVE_INVALID, "the columns \"%s\" and \"%s\" have the same name", first,
                     path);
}

static varve_status check_field(const struct field *field, size_t position, varve_error *err)
{
    if (!*field->name)
        return error_set(err, VARVE_INVALID, "column %zu has no name", position + 1);
    if (!utf8_is_valid(slice_of_text(field->name)) ||
        (field->doc && !utf8_is_valid(slice_of_text(field->doc))))
        return error_set(err, VARVE_INVALID, "the name or comment of column %zu is not UTF-8",
                         position + 1);
    if (field->type.kind == TYPE_STRUCT && !field->type.field_count)
        return error_set(err, VARVE_INVALID, "the struct \"%s\" has no fields", field->name);
    if (field->type.flavor == FLAVOR_UNKNOWN && field->required)
        return error_set(err, VARVE_INVALID, "the unknown column \"%s\" is always null",
                         field->name);
    return VARVE_OK;
}

static varve_status check_fields(const struct type *parent, struct buf *path, struct paths *paths,
                                 varve_error *err)
{
    const size_t length = path->length;

    for (size_t i = 0; i < parent->field_count; i++) {
        const struct field *field = &parent->fields[i];

        TRY(check_field(field, i, err));
        path->length = length;
        buf_put_format(path, "%s%s", length ? "." : "", field->name);
        TRY(buf_check(path, err));
        TRY(check_new_path(paths, buf_text(path), err));
        TRY(check_fields(&field->type, path, paths, err));
    }
    return VARVE_OK;
}

varve_status columns_check_names(const struct type *schema, varve_error *err)
{
    struct paths paths = {0};
    struct buf path = {0};
    const varve_status rc = check_fields(schema, &path, &paths, err);

    buf_reset(&path);
    buf_reset(&paths.spelled);
    buf_reset(&paths.lower);
    intern_reset(&paths.seen);
    return rc;
}

static varve_status no_such_column(const struct type *schema, const char *role, const char *name,
                                   varve_error *err)
{
    struct buf names = {0};

    for (size_t i = 0; i < schema->field_count && names.length < VARVE_ERROR_MESSAGE_SIZE; i++)
        buf_put_format(&names, "%s%s", i ? ", " : "", schema->fields[i].name);

    varve_status rc = buf_check(&names, err);

    if (rc == VARVE_OK)
        rc = error_set(err, VARVE_INVALID, "%s names the unknown column \"%s\"; the columns are %s",
                       role, name, buf_text(&names));
    buf_reset(&names);
    return rc;
}

static varve_status check_column(const struct type *schema, const char *role, const char *name,
                                 bool is_time, varve_error *err)
{
    const int position = type_find_name(schema, name);
    char text[TYPE_TEXT_SIZE];

    if (position < 0)
        return no_such_column(schema, role, name, err);

    const struct type *type = &schema->fields[position].type;

    if (is_time ? type_is_timestamp(type) : !type_is_nested(type) && !type->flavor)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "%s needs %s, but the column \"%s\" is %s", role,
                     is_time ? "a timestamp or timestamptz" : "a primitive type", name,
                     type_text(type, text));
}

static varve_status check_list(const struct type *schema, const char *role,
                               const struct name_list *list, bool is_time, varve_error *err)
{
    for (size_t i = 0; i < list->count; i++)
        TRY(check_column(schema, role, list->names[i], is_time, err));
    return VARVE_OK;
}

varve_status columns_check_contract(const struct type *schema, const struct contract *contract,
                                    varve_error *err)
{
    TRY(check_list(schema, "primary-key", &contract->primary_key, false, err));
    if (!contract->time_column) {
        if (contract->retention_us == SETTING_NONE && !contract->other_times.count)
            return VARVE_OK;
        return error_set(err, VARVE_INVALID, "%s needs a time column",
                         contract->other_times.count ? "other-times" : "retention");
    }
    TRY(check_column(schema, "time-column", contract->time_column, true, err));
    if (contract->ingest_time_column)
        TRY(check_column(schema, "ingest-time-column", contract->ingest_time_column, true, err));
    TRY(check_list(schema, "series-key", &contract->series_key, false, err));
    TRY(check_list(schema, "dedup-key", &contract->dedup_key, false, err));
    TRY(check_list(schema, "other-times", &contract->other_times, true, err));
    if (name_list_has(&contract->other_times, contract->time_column))
        return error_set(err, VARVE_INVALID, "other-times names \"%s\", which is the time column",
                         contract->time_column);
    return VARVE_OK;
}

static varve_status list_new_names(const struct table_state *state, const struct type *schema,
                                   struct name_list names, struct buf *out, varve_error *err)
{
    for (size_t i = 0; i < names.count; i++) {
        const int before = type_find_name(state->schema, names.names[i]);
        const int after = before < 0 ? -1 : type_find_id(schema, state->schema->fields[before].id);
        if (after < 0)
            continue;

        const char *name = schema->fields[after].name;
        if (strcmp(name, names.names[i]) != 0 &&
            (strchr(name, ',') || ascii_trim(slice_of_text(name)).length != strlen(name)))
            return error_set(err, VARVE_INVALID,
                             "the contract names \"%s\", so its name can have neither a comma nor "
                             "spaces around it",
                             names.names[i]);
        buf_put_format(out, "%s%s", out->length ? "," : "", name);
    }
    return buf_check(out, err);
}

varve_status columns_follow_names(struct arena *arena, const struct table_state *state,
                                  const struct type *schema, struct update *updates, size_t *count,
                                  varve_error *err)
{
    struct contract contract = state->contract;
    const struct {
        const char *setting;
        struct name_list names;
    } lists[CONTRACT_COLUMN_SETTINGS] = {
        {"time-column", {&contract.time_column, contract.time_column != NULL}},
        {"ingest-time-column", {&contract.ingest_time_column, contract.ingest_time_column != NULL}},
        {"series-key", contract.series_key},
        {"dedup-key", contract.dedup_key},
        {"other-times", contract.other_times},
    };
    struct buf text = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *property = setting_find(lists[i].setting)->property;
        const char *stored = properties_get(&state->metadata->properties, property);
        buf_clear(&text);
        TRY_DONE(list_new_names(state, schema, lists[i].names, &text, err));
        if (!stored || strcmp(stored, buf_text(&text)) == 0)
            continue;

        const char *value = arena_strdup(arena, buf_text(&text));
        if (!value)
            TRY_DONE(error_no_memory(err));
        updates[(*count)++] =
            *value ? (struct update){UPDATE_SET_PROPERTY, .property = {property, value}}
                   : (struct update){UPDATE_REMOVE_PROPERTY, .text = property};
    }
done:
    buf_reset(&text);
    return rc;
}
