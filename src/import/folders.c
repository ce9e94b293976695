/* Columns that folders hold for the files under them, as Hive lays them out: `device=a/`. */
#include "base/percent.h"
#include "import/import.h"
#include "store/location.h"
#include "text/infer/spelling.h"
#include "text/names.h"

/* Text that is not percent-encoded stands for itself. */
static varve_status decode(struct arena *arena, const char *start, const char *end,
                           const char **out, varve_error *err)
{
    struct buf plain = {0};

    *out = arena_copy(arena, start, (size_t)(end - start));
    if (*out && percent_decode(*out, &plain))
        *out = buf_check(&plain, NULL) == VARVE_OK ? arena_strdup(arena, buf_text(&plain)) : NULL;
    buf_reset(&plain);
    return *out ? VARVE_OK : error_no_memory(err);
}

const struct folder_column *import_find_folder(const struct text_file *file, const char *name)
{
    for (const struct folder_column *at = file->folders; at; at = at->next) {
        if (strcmp(at->name, name) == 0)
            return at;
    }
    return NULL;
}

varve_status import_read_folders(struct arena *arena, struct text_file *file, varve_error *err)
{
    const char *path = file->input.name;
    const bool is_address =
        file->input.location && location_scheme(file->input.location) == SCHEME_HTTP;
    const char *stop = path + strcspn(path, is_address ? "?#" : "");
    struct folder_column **last = &file->folders;

    for (const char *end; (end = memchr(path, '/', (size_t)(stop - path))); path = end + 1) {
        const char *sign = memchr(path, '=', (size_t)(end - path));
        const char *name;
        const char *value;

        if (!sign || sign == path)
            continue;
        TRY(decode(arena, path, sign, &name, err));
        TRY(decode(arena, sign + 1, end, &value, err));
        if (strcmp(value, "__HIVE_DEFAULT_PARTITION__") == 0 || strcmp(value, "NULL") == 0)
            value = NULL;
        if (import_find_folder(file, name))
            return error_set(err, VARVE_INVALID, "%s: two folders give the column '%s'",
                             file->input.name, name);
        TRY(ARENA_NEW(arena, *last, 1, err));
        **last = (struct folder_column){name, value};
        last = &(*last)->next;
    }
    return VARVE_OK;
}

static bool is_shared(const struct import *import, const struct folder_column *column)
{
    for (size_t i = 0; i < import->file_count; i++) {
        const struct folder_column *other = import_find_folder(&import->files[i], column->name);

        if (!other || !other->value != !column->value ||
            (other->value && strcmp(other->value, column->value) != 0))
            return false;
    }
    return true;
}

static void drop_folder(struct import *import, const char *name)
{
    for (size_t i = 0; i < import->file_count; i++) {
        struct folder_column **at = &import->files[i].folders;

        while (*at && strcmp((*at)->name, name) != 0)
            at = &(*at)->next;
        if (*at)
            *at = (*at)->next;
    }
}

varve_status import_drop_shared_folders(struct import *import, const struct type *table,
                                        varve_error *err)
{
    const struct folder_column *first = import->file_count ? import->files[0].folders : NULL;

    for (const struct folder_column *at = first; at; at = at->next) {
        if ((table && names_find_field(table, slice_of_text(at->name)) >= 0) ||
            !is_shared(import, at))
            continue;
        TRY(notes_add(&import->notes, err,
                      "The folder of '%s' is left out, since the table has no such column.",
                      at->name));
        drop_folder(import, at->name);
    }
    return VARVE_OK;
}

static enum type_kind kind_of_folders(const struct import *import, const char *name)
{
    bool all_integers = true;
    bool all_dates = true;

    for (size_t i = 0; i < import->file_count; i++) {
        const struct folder_column *column = import_find_folder(&import->files[i], name);
        struct timestamp_parts parts;

        if (!column || !column->value)
            continue;

        const struct slice text = slice_of_text(column->value);
        all_integers &=
            spelling_is_plain_integer(text) && text.length < strlen("9223372036854775807");
        all_dates &= text.length == strlen("2024-05-02") && text.data[4] == '-' &&
                     text.data[7] == '-' &&
                     moment_parse(text, ORDER_UNKNOWN, &parts) == MOMENT_PLAIN;
    }
    if (all_integers == all_dates)
        return TYPE_STRING;
    return all_dates ? TYPE_DATE : TYPE_LONG;
}

varve_status import_add_folder_fields(struct import *import, const struct type *table,
                                      struct type *schema, varve_error *err)
{
    for (const struct folder_column *at = import->files[0].folders; at; at = at->next) {
        struct field *fields;

        if (names_find_field(schema, slice_of_text(at->name)) >= 0 ||
            (table && names_find_field(table, slice_of_text(at->name)) >= 0))
            continue;
        TRY(ARENA_NEW(&import->arena, fields, schema->field_count + 1, err));
        schema->fields = memcpy(fields, schema->fields, schema->field_count * sizeof *fields);
        fields[schema->field_count++] = (struct field){
            .id = FIELD_ID_NONE, .name = at->name, .type.kind = kind_of_folders(import, at->name)};
    }
    return VARVE_OK;
}

varve_status import_default_to_folders(struct arena *arena, const struct text_file *file,
                                       const struct type *own, const struct type **schema,
                                       varve_error *err)
{
    struct type *filled;

    if (!file->folders)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, filled, 1, err));
    TRY(type_copy(arena, *schema, filled, err));
    *schema = filled;
    for (const struct folder_column *at = file->folders; at; at = at->next) {
        const int position = names_find_field(filled, slice_of_text(at->name));

        if (names_find_field(own, slice_of_text(at->name)) >= 0)
            continue;
        if (position < 0)
            return error_set(err, VARVE_INVALID,
                             "the table has no column '%s', which a folder's name gives "
                             "(--add-columns adds it)",
                             at->name);

        struct field *field = &filled->fields[position];
        field->write_default = NULL;
        if (!at->value)
            continue;

        const varve_status rc =
            value_parse_default(arena, field, slice_of_text(at->value), &field->write_default, err);
        if (rc == VARVE_INVALID)
            return error_set(err, rc, "the folder's value '%s' does not fit the column '%s'",
                             at->value, field->name);
        TRY(rc);
    }
    return VARVE_OK;
}
