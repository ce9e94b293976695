#include "column/type.h"

#include <assert.h>
#include <stdio.h>

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "column/value.h"

size_t type_width(const struct type *type)
{
    switch (type->kind) {
    case TYPE_BOOLEAN:
        return 1;
    case TYPE_INT:
    case TYPE_FLOAT:
    case TYPE_DATE:
        return 4;
    case TYPE_LONG:
    case TYPE_DOUBLE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        return 8;
    case TYPE_DECIMAL:
    case TYPE_UUID:
        return 16;
    case TYPE_FIXED:
        return (size_t)type->length;
    default:
        return 0;
    }
}

const struct type *type_primitive(enum type_kind kind)
{
    static const struct type types[] = {
        [TYPE_BOOLEAN] = {TYPE_BOOLEAN},
        [TYPE_INT] = {TYPE_INT},
        [TYPE_LONG] = {TYPE_LONG},
        [TYPE_FLOAT] = {TYPE_FLOAT},
        [TYPE_DOUBLE] = {TYPE_DOUBLE},
        [TYPE_DATE] = {TYPE_DATE},
        [TYPE_TIME] = {TYPE_TIME},
        [TYPE_TIMESTAMP] = {TYPE_TIMESTAMP},
        [TYPE_TIMESTAMPTZ] = {TYPE_TIMESTAMPTZ},
        [TYPE_TIMESTAMP_NS] = {TYPE_TIMESTAMP_NS},
        [TYPE_TIMESTAMPTZ_NS] = {TYPE_TIMESTAMPTZ_NS},
        [TYPE_UUID] = {TYPE_UUID},
        [TYPE_STRING] = {TYPE_STRING},
        [TYPE_BINARY] = {TYPE_BINARY},
    };

    assert(kind < COUNT_OF(types) && types[kind].kind == kind);
    return &types[kind];
}

bool type_equal(const struct type *a, const struct type *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind || a->field_count != b->field_count || a->flavor != b->flavor)
        return false;
    if (a->flavor)
        return a->edge_algorithm == b->edge_algorithm &&
               strcmp(a->crs ? a->crs : "", b->crs ? b->crs : "") == 0;
    if (a->kind == TYPE_DECIMAL)
        return a->precision == b->precision && a->scale == b->scale;
    if (a->kind == TYPE_FIXED)
        return a->length == b->length;
    for (size_t i = 0; i < a->field_count; i++) {
        if (a->kind == TYPE_STRUCT && strcmp(a->fields[i].name, b->fields[i].name) != 0)
            return false;
        if (!type_equal(&a->fields[i].type, &b->fields[i].type))
            return false;
    }
    return true;
}

bool type_widens_to(const struct type *from, const struct type *to)
{
    if (from->flavor || to->flavor)
        return from->flavor == FLAVOR_UNKNOWN || type_equal(from, to);
    if (from->kind == TYPE_DECIMAL && to->kind == TYPE_DECIMAL)
        return from->scale == to->scale && from->precision <= to->precision;
    if (from->kind == TYPE_INT && to->kind == TYPE_LONG)
        return true;
    if (from->kind == TYPE_FLOAT && to->kind == TYPE_DOUBLE)
        return true;
    return !type_is_nested(from) && type_equal(from, to);
}

static varve_status keep_default(struct arena *arena, const struct type *type,
                                 const struct value **value, varve_error *err)
{
    struct value *copy;

    if (!*value)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, copy, 1, err));
    *copy = **value;
    *value = copy;
    return value_keep(arena, type, copy, err);
}

varve_status type_copy(struct arena *arena, const struct type *type, struct type *out,
                       varve_error *err)
{
    struct type copy = *type;

    copy.fields = NULL;
    copy.crs = type->crs ? arena_strdup(arena, type->crs) : NULL;
    if (type->crs && !copy.crs)
        return error_no_memory(err);
    if (type->field_count)
        TRY(ARENA_NEW(arena, copy.fields, type->field_count, err));
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *from = &type->fields[i];
        struct field *to = &copy.fields[i];
        *to = *from;
        to->name = from->name ? arena_strdup(arena, from->name) : NULL;
        to->doc = from->doc ? arena_strdup(arena, from->doc) : NULL;
        if ((from->name && !to->name) || (from->doc && !to->doc))
            return error_no_memory(err);
        TRY(type_copy(arena, &from->type, &to->type, err));
        TRY(keep_default(arena, &to->type, &to->initial_default, err));
        TRY(keep_default(arena, &to->type, &to->write_default, err));
    }
    *out = copy;
    return VARVE_OK;
}

int type_find_name(const struct type *parent, const char *name)
{
    for (size_t i = 0; i < parent->field_count; i++) {
        if (strcmp(parent->fields[i].name, name) == 0)
            return (int)i;
    }
    return -1;
}

int type_find_id(const struct type *parent, int32_t id)
{
    for (size_t i = 0; i < parent->field_count; i++) {
        if (parent->fields[i].id == id)
            return (int)i;
    }
    return -1;
}

const struct field *type_find_nested_id(const struct type *parent, int32_t id)
{
    for (size_t i = 0; i < parent->field_count; i++) {
        const struct field *field = &parent->fields[i];
        const struct field *found = field->id == id ? field : type_find_nested_id(&field->type, id);
        if (found)
            return found;
    }
    return NULL;
}

void type_assign_ids(struct type *type, int32_t *last_id)
{
    for (size_t i = 0; i < type->field_count; i++)
        type->fields[i].id = ++*last_id;
    for (size_t i = 0; i < type->field_count; i++)
        type_assign_ids(&type->fields[i].type, last_id);
}

/* Types as text, both ways. */

/* The first name of each kind is Iceberg's. */
static const struct type_name {
    const char *name;
    enum type_kind kind;
    enum type_flavor flavor;
} type_names[] = {
    {"boolean", TYPE_BOOLEAN},
    {"bool", TYPE_BOOLEAN},
    {"int", TYPE_INT},
    {"integer", TYPE_INT},
    {"int32", TYPE_INT},
    {"int4", TYPE_INT},
    {"int16", TYPE_INT},
    {"int2", TYPE_INT},
    {"smallint", TYPE_INT},
    {"tinyint", TYPE_INT},
    {"usmallint", TYPE_INT},
    {"utinyint", TYPE_INT},
    {"long", TYPE_LONG},
    {"bigint", TYPE_LONG},
    {"int64", TYPE_LONG},
    {"int8", TYPE_LONG},
    {"uinteger", TYPE_LONG},
    {"float", TYPE_FLOAT},
    {"real", TYPE_FLOAT},
    {"float32", TYPE_FLOAT},
    {"float4", TYPE_FLOAT},
    {"double", TYPE_DOUBLE},
    {"double precision", TYPE_DOUBLE},
    {"float64", TYPE_DOUBLE},
    {"float8", TYPE_DOUBLE},
    {"decimal", TYPE_DECIMAL},
    {"numeric", TYPE_DECIMAL},
    {"date", TYPE_DATE},
    {"time", TYPE_TIME},
    {"timestamp", TYPE_TIMESTAMP},
    {"datetime", TYPE_TIMESTAMP},
    {"timestamp without time zone", TYPE_TIMESTAMP},
    {"timestamptz", TYPE_TIMESTAMPTZ},
    {"timestamp with time zone", TYPE_TIMESTAMPTZ},
    {"timestamp_ns", TYPE_TIMESTAMP_NS},
    {"timestamptz_ns", TYPE_TIMESTAMPTZ_NS},
    {"uuid", TYPE_UUID},
    {"fixed", TYPE_FIXED},
    {"string", TYPE_STRING},
    {"varchar", TYPE_STRING},
    {"text", TYPE_STRING},
    {"binary", TYPE_BINARY},
    {"blob", TYPE_BINARY},
    {"bytea", TYPE_BINARY},
    {"varbinary", TYPE_BINARY},
    {"struct", TYPE_STRUCT},
    {"list", TYPE_LIST},
    {"array", TYPE_LIST},
    {"map", TYPE_MAP},
    {"unknown", TYPE_INT, FLAVOR_UNKNOWN},
    {"variant", TYPE_BINARY, FLAVOR_VARIANT},
    {"geometry", TYPE_BINARY, FLAVOR_GEOMETRY},
    {"geography", TYPE_BINARY, FLAVOR_GEOGRAPHY},
};

static const char *const edge_algorithms[] = {"spherical", "vincenty", "thomas", "andoyer",
                                              "karney"};

static bool is_word_byte(uint8_t byte)
{
    return ascii_is_letter(byte) || ascii_is_digit(byte) || byte == '_' || byte >= 0x80;
}

/* Quoted as in SQL, unless it is one plain word. */
static void format_name(const char *name, struct buf *out)
{
    bool plain = *name != '\0';

    for (const char *at = name; *at; at++)
        plain = plain && is_word_byte((uint8_t)*at);
    if (plain) {
        buf_put_text(out, name);
        return;
    }
    buf_put_byte(out, '"');
    for (const char *at = name; *at; at++)
        buf_put(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    buf_put_byte(out, '"');
}

static const char *type_name(const struct type *type)
{
    const struct type_name *entry = type_names;

    while (type->flavor ? entry->flavor != type->flavor : entry->kind != type->kind)
        entry++;
    return entry->name;
}

void type_format(const struct type *type, struct buf *out)
{
    buf_put_text(out, type_name(type));
    if (type->crs && type->flavor == FLAVOR_GEOGRAPHY)
        buf_put_format(out, "(%s, %s)", type->crs, edge_algorithms[type->edge_algorithm]);
    else if (type->crs)
        buf_put_format(out, "(%s)", type->crs);
    if (type->kind == TYPE_DECIMAL)
        buf_put_format(out, "(%d, %d)", type->precision, type->scale);
    if (type->kind == TYPE_FIXED)
        buf_put_format(out, "[%d]", type->length);
    if (!type_is_nested(type))
        return;

    buf_put_byte(out, '<');
    for (size_t i = 0; i < type->field_count; i++) {
        if (i)
            buf_put_text(out, ", ");
        if (type->kind == TYPE_STRUCT) {
            format_name(type->fields[i].name, out);
            buf_put_text(out, ": ");
        }
        type_format(&type->fields[i].type, out);
    }
    buf_put_byte(out, '>');
}

const char *type_text(const struct type *type, char text[TYPE_TEXT_SIZE])
{
    struct buf full = {0};

    type_format(type, &full);
    const struct slice cut = full.failed ? slice_of_text(type_name(type))
                                         : utf8_truncate(buf_slice(&full), TYPE_TEXT_SIZE - 1);
    snprintf(text, TYPE_TEXT_SIZE, "%.*s", SLICE_WHOLE(cut));
    buf_reset(&full);
    return text;
}

struct parser {
    struct arena *arena;
    struct slice text;
    size_t at;
    varve_error *err;
};

static varve_status syntax_error(const struct parser *parser, const char *wanted)
{
    return error_set(parser->err, VARVE_INVALID, "bad type \"%.*s\": expected %s at character %zu",
                     SLICE_ARGS(parser->text), wanted, parser->at + 1);
}

static uint8_t peek(const struct parser *parser, size_t ahead)
{
    return parser->at + ahead < parser->text.length ? parser->text.data[parser->at + ahead] : 0;
}

static void skip_space(struct parser *parser)
{
    while (ascii_is_space(peek(parser, 0)))
        parser->at++;
}

static bool accept(struct parser *parser, char mark)
{
    skip_space(parser);
    if (peek(parser, 0) != (uint8_t)mark)
        return false;
    parser->at++;
    return true;
}

static varve_status expect(struct parser *parser, char mark)
{
    const char wanted[] = {'"', mark, '"', '\0'};

    return accept(parser, mark) ? VARVE_OK : syntax_error(parser, wanted);
}

static varve_status parse_number(struct parser *parser, int32_t least, int32_t most, int32_t *out)
{
    int64_t number = 0;
    size_t digits = 0;

    skip_space(parser);
    for (; ascii_is_digit(peek(parser, digits)) && number <= most; digits++)
        number = number * 10 + (peek(parser, digits) - '0');
    if (!digits || number < least || number > most) {
        char wanted[64];
        snprintf(wanted, sizeof wanted, "a number from %d to %d", least, most);
        return syntax_error(parser, wanted);
    }
    parser->at += digits;
    *out = (int32_t)number;
    return VARVE_OK;
}

/* Takes the longest name that matches, so that "double precision" is not read as "double". */
static varve_status parse_kind(struct parser *parser, struct type *out)
{
    size_t longest = 0;

    skip_space(parser);
    for (size_t i = 0; i < COUNT_OF(type_names); i++) {
        const size_t length = strlen(type_names[i].name);
        if (length <= longest || length > parser->text.length - parser->at ||
            is_word_byte(peek(parser, length)))
            continue;
        if (ascii_is_word(slice_of(parser->text.data + parser->at, length), type_names[i].name)) {
            longest = length;
            out->kind = type_names[i].kind;
            out->flavor = type_names[i].flavor;
        }
    }
    if (!longest)
        return syntax_error(parser, "a type such as long, double, string or timestamptz");
    parser->at += longest;
    return VARVE_OK;
}

static varve_status parse_field_name(struct parser *parser, const char **out)
{
    const bool quoted = accept(parser, '"');
    size_t length = 0;

    if (quoted) {
        while (peek(parser, length) &&
               (peek(parser, length) != '"' || peek(parser, length + 1) == '"'))
            length += peek(parser, length) == '"' ? 2 : 1;
    } else {
        while (is_word_byte(peek(parser, length)))
            length++;
    }
    if (!quoted && !length)
        return syntax_error(parser, "a field name");

    char *name = NULL;
    TRY(ARENA_NEW(parser->arena, name, length + 1, parser->err));
    *out = name;
    for (size_t i = 0; i < length; i += peek(parser, i) == '"' ? 2 : 1)
        *name++ = (char)peek(parser, i);
    parser->at += length;
    return quoted ? expect(parser, '"') : VARVE_OK;
}

/* Text in single quotes, which are doubled inside it; or else all up to a comma or a bracket. */
static varve_status parse_literal(struct parser *parser, struct slice *out)
{
    const bool quoted = accept(parser, '\'');
    uint8_t *text = NULL;
    size_t length = 0;

    while (quoted ? peek(parser, length) &&
                        (peek(parser, length) != '\'' || peek(parser, length + 1) == '\'')
                  : !strchr(",)>", peek(parser, length)))
        length += quoted && peek(parser, length) == '\'' ? 2 : 1;
    TRY(ARENA_NEW(parser->arena, text, length + 1, parser->err));
    *out = slice_of(text, 0);
    for (size_t i = 0; i < length; i += quoted && peek(parser, i) == '\'' ? 2 : 1)
        text[out->length++] = peek(parser, i);
    parser->at += length;
    if (quoted)
        return expect(parser, '\'');
    *out = ascii_trim(*out);
    text[out->length] = '\0';
    return out->length ? VARVE_OK : syntax_error(parser, "a value");
}

static varve_status parse_reference_system(struct parser *parser, struct type *out)
{
    struct slice text;

    TRY(parse_literal(parser, &text));
    out->crs = (const char *)text.data;
    if (!text.length || strpbrk(out->crs, ",)>'"))
        return syntax_error(parser, "the name of a coordinate reference system");
    if (out->flavor == FLAVOR_GEOGRAPHY && accept(parser, ',')) {
        TRY(parse_literal(parser, &text));
        while (!ascii_is_word(text, edge_algorithms[out->edge_algorithm])) {
            if (++out->edge_algorithm == COUNT_OF(edge_algorithms))
                return syntax_error(parser, "an edge algorithm such as spherical");
        }
    }
    return expect(parser, ')');
}

static varve_status parse_type(struct parser *parser, unsigned depth, struct type *out);

static varve_status parse_struct_fields(struct parser *parser, unsigned depth, struct type *out)
{
    size_t capacity = 0;

    do {
        struct field field = {.id = FIELD_ID_NONE};
        TRY(parse_field_name(parser, &field.name));
        if (type_find_name(out, field.name) >= 0)
            return syntax_error(parser, "no second field of that name");
        accept(parser, ':');
        TRY(parse_type(parser, depth + 1, &field.type));
        if (accept(parser, '=')) {
            struct slice text;

            TRY(parse_literal(parser, &text));
            TRY(value_parse_default(parser->arena, &field, text, &field.write_default,
                                    parser->err));
        }
        if (out->field_count == LIMIT_COLUMNS)
            return error_set(parser->err, VARVE_LIMIT,
                             "a struct has more than the limit of %d fields", LIMIT_COLUMNS);
        if (out->field_count == capacity) {
            const struct field *old = out->fields;
            capacity = 2 * capacity + 4;
            TRY(ARENA_NEW(parser->arena, out->fields, capacity, parser->err));
            if (old)
                memcpy(out->fields, old, out->field_count * sizeof *old);
        }
        out->fields[out->field_count++] = field;
    } while (accept(parser, ','));
    return VARVE_OK;
}

static varve_status parse_children(struct parser *parser, unsigned depth, struct type *out)
{
    if (out->kind == TYPE_STRUCT)
        return parse_struct_fields(parser, depth, out);

    const bool is_map = out->kind == TYPE_MAP;
    out->field_count = is_map ? 2 : 1;
    TRY(ARENA_NEW(parser->arena, out->fields, out->field_count, parser->err));
    out->fields[0] = (struct field){FIELD_ID_NONE, is_map, is_map ? "key" : "element"};
    TRY(parse_type(parser, depth + 1, &out->fields[0].type));
    if (!is_map)
        return VARVE_OK;
    out->fields[1] = (struct field){FIELD_ID_NONE, false, "value"};
    TRY(expect(parser, ','));
    return parse_type(parser, depth + 1, &out->fields[1].type);
}

static varve_status parse_type(struct parser *parser, unsigned depth, struct type *out)
{
    if (depth > LIMIT_NESTING)
        return error_set(parser->err, VARVE_LIMIT, "a type is nested deeper than the limit of %d",
                         LIMIT_NESTING);
    TRY(parse_kind(parser, out));
    if (out->flavor >= FLAVOR_GEOMETRY && accept(parser, '('))
        return parse_reference_system(parser, out);

    if (out->kind == TYPE_DECIMAL) {
        TRY(expect(parser, '('));
        TRY(parse_number(parser, 1, DECIMAL_MAX_DIGITS, &out->precision));
        if (accept(parser, ','))
            TRY(parse_number(parser, 0, out->precision, &out->scale));
        return expect(parser, ')');
    }
    if (out->kind != TYPE_FIXED && !type_is_nested(out))
        return VARVE_OK;

    /* SQL writes all parameters in round brackets. */
    const char *brackets = out->kind == TYPE_FIXED ? "[]" : "<>";
    if (accept(parser, '('))
        brackets = "()";
    else
        TRY(expect(parser, brackets[0]));
    if (out->kind == TYPE_FIXED)
        TRY(parse_number(parser, 1, (int32_t)LIMIT_VALUE_BYTES, &out->length));
    else
        TRY(parse_children(parser, depth, out));
    return expect(parser, brackets[1]);
}

varve_status type_parse(struct arena *arena, struct slice text, struct type *out, varve_error *err)
{
    struct parser parser = {.arena = arena, .text = text, .err = err};
    struct type type = {0};

    TRY(parse_type(&parser, 1, &type));
    skip_space(&parser);
    if (parser.at < text.length)
        return syntax_error(&parser, "the end");
    *out = type;
    return VARVE_OK;
}
