#include "text/points/columns.h"

#include "base/mem.h"
#include "text/names.h"
#include "text/scalar.h"

#define LAST_TWIN 9
#define UINT64_DIGITS 20
#define PARTITION_NAME LINE_TIME_COLUMN "_day" /* In a table that is made for points. */

/* Names. */

static struct type known_columns(const struct point_table *table)
{
    return (struct type){.kind = TYPE_STRUCT,
                         .field_count = table->fields.length / sizeof(struct field),
                         .fields = (struct field *)table->fields.data};
}

/* Names mostly come in the order of the columns, so a search starts where the last one ended. */
static const struct field *find_exactly(struct point_table *table, const char *name)
{
    const struct type known = known_columns(table);

    for (size_t i = 0; i < known.field_count; i++) {
        const size_t at = (table->field_hint + i) % known.field_count;

        if (strcmp(known.fields[at].name, name) == 0) {
            table->field_hint = at + 1;
            return &known.fields[at];
        }
    }
    return NULL;
}

static const struct field *find_in_any_case(const struct type *known, struct slice name)
{
    for (size_t i = 0; i < known->field_count; i++) {
        if (ascii_is_word(name, known->fields[i].name))
            return &known->fields[i];
    }
    return NULL;
}

/* For p_2, p; and else nothing. */
static struct slice stem_of(struct slice name)
{
    const uint8_t *end = name.data + name.length;
    const bool has_suffix =
        name.length > 2 && end[-2] == '_' && end[-1] >= '2' && end[-1] <= '0' + LAST_TWIN;

    return slice_of(name.data, has_suffix ? name.length - 2 : 0);
}

static varve_status check_spelling(const struct type *known, struct slice name, varve_error *err)
{
    const struct slice stem = stem_of(name);
    const struct field *other = stem.length ? find_in_any_case(known, stem) : NULL;

    for (size_t i = 0; i < name.length; i++) {
        if (name.data[i] < ' ')
            return error_set(err, VARVE_INVALID, "the name '%.*s' has a control character",
                             SLICE_ARGS(name));
    }
    if (other && !slice_equal(slice_of_text(other->name), stem))
        return error_set(err, VARVE_INVALID,
                         "beside '%s', the column '%.*s' is kept for '%.*s'; use another name",
                         other->name, SLICE_ARGS(name), SLICE_ARGS(stem));
    return VARVE_OK;
}

static varve_status name_new_column(struct arena *arena, const struct type *known,
                                    struct slice name, const char **out, varve_error *err)
{
    *out = (const char *)name.data;
    for (int copy = 2; find_in_any_case(known, slice_of_text(*out)); copy++) {
        if (copy > LAST_TWIN)
            return error_set(err, VARVE_INVALID, "too many names differ from '%.*s' only in case",
                             SLICE_ARGS(name));
        *out = arena_format(arena, "%s_%d", (const char *)name.data, copy);
        if (!*out)
            return error_no_memory(err);
    }

    const struct slice chosen = slice_of_text(*out);
    for (size_t i = 0; i < known->field_count; i++) {
        const struct slice stem = stem_of(slice_of_text(known->fields[i].name));

        if (ascii_equal_fold(stem, chosen) && !slice_equal(stem, chosen))
            return error_set(err, VARVE_INVALID,
                             "beside '%.*s', the column '%s' would stand for '%.*s'; use another "
                             "name",
                             SLICE_ARGS(chosen), known->fields[i].name, SLICE_ARGS(stem));
    }
    return VARVE_OK;
}

/* Columns. */

bool point_key_has(const struct point_table *table, const char *name)
{
    const struct name_list *key = &table->target.series_key;
    size_t at = 0;

    while (at < key->count && strcmp(key->names[at], name) != 0)
        at++;
    return at < key->count;
}

static struct type first_type(const struct line_field *field)
{
    static const struct type types[] = {
        [LINE_INTEGER] = {TYPE_LONG},
        [LINE_REAL] = {TYPE_DOUBLE},
        [LINE_BOOLEAN] = {TYPE_BOOLEAN},
        [LINE_STRING] = {TYPE_STRING},
        [LINE_LARGE] = {TYPE_DECIMAL, UINT64_DIGITS},
    };

    return types[field ? field->kind : LINE_STRING];
}

static int plain_kind_of(const struct type *type)
{
    for (enum line_kind kind = LINE_INTEGER; kind <= LINE_STRING; kind++) {
        if (first_type(&(struct line_field){.kind = kind}).kind == type->kind)
            return (int)kind;
    }
    return -1;
}

static varve_status plan_new(struct points *points, struct point_table *table,
                             struct point_column *column, const struct line_field *field,
                             varve_error *err)
{
    const struct slice name = column->source->text;
    const struct type known = known_columns(table);

    if (column->is_tag && (memchr(name.data, ',', name.length) ||
                           ascii_trim(name).length != name.length || ascii_is_word(name, "none")))
        return error_set(err, VARVE_INVALID,
                         "tag '%.*s': a column of the series key cannot be called none, or have a "
                         "comma, or a space at its end",
                         SLICE_ARGS(name));
    if (slice_equal(name, slice_of_text(PARTITION_NAME)))
        return error_set(err, VARVE_INVALID, "'" PARTITION_NAME "' names the table's partitions");
    if (slice_equal(name, slice_of_text("_row_id")) ||
        slice_equal(name, slice_of_text("_last_updated_sequence_number")))
        return error_set(err, VARVE_INVALID, "Iceberg reserves the name '%.*s'", SLICE_ARGS(name));
    if (table->target.cannot_add)
        return error_set(err, VARVE_INVALID, "'%.*s' cannot be added: %s", SLICE_ARGS(name),
                         table->target.cannot_add);
    if (known.field_count >= table->target.most_columns)
        return error_set(err, VARVE_INVALID, "'%.*s' would pass the limit of %zu columns",
                         SLICE_ARGS(name), table->target.most_columns);
    TRY(name_new_column(&points->arena, &known, name, &column->field.name, err));
    column->field.type = first_type(field);
    column->is_new = true;
    return VARVE_OK;
}

static bool is_named(const struct field *field, const char *name)
{
    return name && strcmp(field->name, name) == 0;
}

static varve_status plan_known(const struct point_table *table, struct point_column *column,
                               const struct field *known, varve_error *err)
{
    const struct point_target *target = &table->target;
    const bool is_key = point_key_has(table, known->name);
    const char *what = column->is_tag ? "tag" : "field";
    bool is_taken = false;

    if (is_named(known, target->time_column) || is_named(known, target->ingest_column))
        return error_set(err, VARVE_INVALID, "a %s cannot be called '%s'", what, known->name);
    for (size_t i = 0; i < point_column_count(table) && !is_taken; i++)
        is_taken = point_column_at(table, i)->field.name == known->name;

    /* Without dedup, a tag outside the key merges no series. */
    if (is_taken || (column->is_tag ? !is_key && target->dedups : is_key))
        return error_set(err, VARVE_INVALID, "'%.*s' is a %s here, but a %s of '%s'",
                         SLICE_ARGS(column->source->text), what, column->is_tag ? "field" : "tag",
                         target->name);
    column->field.name = known->name;
    column->field.type = known->type;
    return VARVE_OK;
}

static varve_status plan_column(struct points *points, struct point_table *table,
                                struct point_column *column, const struct line_field *field,
                                varve_error *err)
{
    const struct slice name = column->source->text;
    const struct type known = known_columns(table);
    const bool has_zero = memchr(name.data, 0, name.length);
    const struct field *match = has_zero ? NULL : find_exactly(table, (const char *)name.data);
    const int twin = match ? -1 : names_find_twin(&known, name);
    const struct field *own = twin >= 0 ? &known.fields[twin] : match;

    if (column->is_tag && point_key_has(table, LINE_OVERFLOW_COLUMN) &&
        !(own && point_key_has(table, own->name)))
        return VARVE_OK;
    if (twin >= 0)
        return plan_known(table, column, own, err);
    TRY(check_spelling(&known, name, err));
    return match ? plan_known(table, column, match, err)
                 : plan_new(points, table, column, field, err);
}

static varve_status add_column(struct points *points, struct point_table *table,
                               struct line_name *name, const struct line_field *field,
                               varve_error *err)
{
    struct point_column planned = {name, {.id = FIELD_ID_NONE}, .is_tag = !field};
    struct point_column *column;

    TRY(plan_column(points, table, &planned, field, err));
    TRY(ARENA_NEW(&points->arena, column, 1, err));
    *column = planned;
    column->plain_kind = plain_kind_of(&column->field.type);
    column->values.type = &column->field.type;
    TRY(buf_reserve(&table->columns, sizeof(struct point_column *), err));
    if (column->is_new)
        TRY(buf_append(&table->fields, &column->field, sizeof column->field, err));
    name->note = (struct line_note){table->stamp, {column}};
    return buf_append(&table->columns, &column, sizeof(struct point_column *), err);
}

varve_status point_column_search(struct points *points, struct point_table *table,
                                 struct line_name *name, const struct line_field *field,
                                 varve_error *err)
{
    const size_t count = point_column_count(table);

    for (size_t i = 0, at = table->column_hint; i < count; i++, at++) {
        at = at < count ? at : 0;
        if (point_column_at(table, at)->source == name) {
            name->note = (struct line_note){table->stamp, {point_column_at(table, at)}};
            table->column_hint = at + 1;
            return VARVE_OK;
        }
    }
    return add_column(points, table, name, field, err);
}

void point_columns_truncate(struct point_table *table, size_t count)
{
    while (point_column_count(table) > count) {
        struct point_column *column = point_column_at(table, point_column_count(table) - 1);

        column->source->note.stamp = 0;
        vector_reset(&column->values);
        table->fields.length -= column->is_new ? sizeof(struct field) : 0;
        table->columns.length -= sizeof(struct point_column *);
    }
}

/* Values. */

/* As scalar_fn, for a type of fixed width. */
static const char *read_text(const struct field *column, struct slice text, enum cell_kind kind,
                             struct value *out)
{
    static const struct text_options options;
    const struct reading reading = {.field = column, .is_key = kind == CELL_TAG};
    const struct scalar_reader reader = {&reading, &options, &(struct wall_time_counts){0}};
    const struct cell cell = {text.data, (uint32_t)text.length, kind};
    float narrow;

    *out = (struct value){0};

    const char *fault = scalar_function(&column->type)(&reader, &cell, &out->decimal);
    if (column->type.kind == TYPE_FLOAT) {
        memcpy(&narrow, &out->decimal, sizeof narrow);
        out->real = (double)narrow;
    }
    return fault;
}

varve_status point_column_convert_tag(const struct point_column *column, struct slice text,
                                      struct value *out, varve_error *err)
{
    const struct type *type = &column->field.type;
    const char *fault = "cannot go into a column that holds neither text nor integers";

    *out = (struct value){.bytes = text};
    if (type->kind == TYPE_STRING || !column->field.name)
        return VARVE_OK;
    if (type_is_integer(type))
        fault = read_text(&column->field, text, CELL_TAG, out);
    return fault ? error_set(err, VARVE_INVALID, "tag '%.*s': '%.*s' %s",
                             SLICE_ARGS(column->source->text), SLICE_ARGS(text), fault)
                 : VARVE_OK;
}

/* In InfluxDB's words, which clients look for. */
static varve_status refuse_kind(const struct point_table *table, const struct point_column *column,
                                const struct line_field *field, varve_error *err)
{
    static const char *const kinds[] = {
        [LINE_INTEGER] = "integer", [LINE_REAL] = "float",     [LINE_BOOLEAN] = "boolean",
        [LINE_STRING] = "string",   [LINE_LARGE] = "unsigned",
    };
    struct buf type = {0};

    if (column->plain_kind < 0)
        type_format(&column->field.type, &type);
    else
        buf_put_text(&type, kinds[column->plain_kind]);

    varve_status rc = buf_check(&type, err);
    if (rc == VARVE_OK)
        rc = error_set(err, VARVE_INVALID,
                       "field type conflict: input field \"%.*s\" on measurement \"%.*s\" is type "
                       "%s, already exists as type %s",
                       SLICE_ARGS(field->name->text), SLICE_ARGS(table->measurement->text),
                       kinds[field->kind], buf_text(&type));
    buf_reset(&type);
    return rc;
}

static bool can_widen(struct point_column *column)
{
    const struct vector *values = &column->values;

    for (; column->exact_rows < values->length; column->exact_rows++) {
        const int64_t integer = VECTOR_DATA(int64_t, values)[column->exact_rows];

        if (!vector_is_null(values, column->exact_rows) && (int128)(double)integer != integer)
            return false;
    }
    return true;
}

varve_status point_column_convert(const struct point_table *table, struct point_column *column,
                                  const struct line_field *field, struct value *out, bool *widens,
                                  varve_error *err)
{
    const bool is_real = field->kind == LINE_REAL;
    const bool is_number = is_real || field->kind == LINE_INTEGER || field->kind == LINE_LARGE;
    const char *obstacle = NULL;

    *widens = false;
    if ((int)field->kind == column->plain_kind) {
        *out = field->kind == LINE_STRING ? (struct value){.bytes = field->text}
                                          : (struct value){.integer = field->integer};
        return VARVE_OK;
    }
    if (!is_number || !type_is_number(&column->field.type))
        return refuse_kind(table, column, field, err);

    /* A table is rewritten only for a value that needs it, but a new column might as well start
     * wide. */
    const char *fault =
        read_text(&column->field, field->text, is_real ? CELL_REAL : CELL_LITERAL, out);
    if (is_real && column->plain_kind == LINE_INTEGER && (fault || column->is_new)) {
        obstacle = column->is_new ? NULL : table->target.cannot_widen;
        if (!obstacle && !can_widen(column))
            obstacle = "it has an integer that a double would round";
        *widens = !obstacle;
    }
    if (*widens)
        *out = (struct value){.real = field->real};
    if (*widens || !fault)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "field '%.*s': '%.*s' %s%s%s",
                     SLICE_ARGS(field->name->text), SLICE_ARGS(field->text), fault,
                     obstacle ? ", and it cannot be widened: " : "", obstacle ? obstacle : "");
}

void point_column_widen(struct point_column *column)
{
    for (size_t row = 0; row < column->values.length; row++) {
        uint8_t *slot = column->values.values.data + row * sizeof(double);
        const double real = (double)(int64_t)load_u64(slot);

        memcpy(slot, &real, sizeof real);
    }
    column->field.type.kind = TYPE_DOUBLE;
    column->plain_kind = LINE_REAL;
}
