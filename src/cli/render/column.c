/* Reads the format strings of the Arrow C data interface. */
#include <stdlib.h>

#include "cli/render/cell.h"

#define MS 1000
#define US 1000000
#define NS 1000000000

/* A pattern that ends in a colon is followed by parameters. */
static const struct format {
    const char *pattern;
    enum column_kind kind;
    size_t width;
    enum column_layout layout;
    int64_t per_second;
} formats[] = {
    {"n", KIND_NULL},
    {"b", KIND_BOOLEAN},
    {"c", KIND_SIGNED, 1},
    {"s", KIND_SIGNED, 2},
    {"i", KIND_SIGNED, 4},
    {"l", KIND_SIGNED, 8},
    {"C", KIND_UNSIGNED, 1},
    {"S", KIND_UNSIGNED, 2},
    {"I", KIND_UNSIGNED, 4},
    {"L", KIND_UNSIGNED, 8},
    {"f", KIND_FLOAT, 4},
    {"g", KIND_FLOAT, 8},
    {"d:", KIND_DECIMAL, 16},
    {"tdD", KIND_DATE, 4},
    {"tts", KIND_TIME, 4, .per_second = 1},
    {"ttm", KIND_TIME, 4, .per_second = MS},
    {"ttu", KIND_TIME, 8, .per_second = US},
    {"ttn", KIND_TIME, 8, .per_second = NS},
    {"tss:", KIND_TIMESTAMP, 8, .per_second = 1},
    {"tsm:", KIND_TIMESTAMP, 8, .per_second = MS},
    {"tsu:", KIND_TIMESTAMP, 8, .per_second = US},
    {"tsn:", KIND_TIMESTAMP, 8, .per_second = NS},
    {"tDs", KIND_DURATION, 8, .per_second = 1},
    {"tDm", KIND_DURATION, 8, .per_second = MS},
    {"tDu", KIND_DURATION, 8, .per_second = US},
    {"tDn", KIND_DURATION, 8, .per_second = NS},
    {"tin", KIND_INTERVAL, 16, .per_second = NS},
    {"u", KIND_STRING, 4, LAYOUT_OFFSETS},
    {"U", KIND_STRING, 8, LAYOUT_OFFSETS},
    {"vu", KIND_STRING, 16, LAYOUT_VIEWS},
    {"z", KIND_BINARY, 4, LAYOUT_OFFSETS},
    {"Z", KIND_BINARY, 8, LAYOUT_OFFSETS},
    {"vz", KIND_BINARY, 16, LAYOUT_VIEWS},
    {"w:", KIND_BINARY},
    {"+l", KIND_LIST, 4, LAYOUT_OFFSETS},
    {"+L", KIND_LIST, 8, LAYOUT_OFFSETS},
    {"+vl", KIND_LIST, 4, LAYOUT_VIEWS},
    {"+vL", KIND_LIST, 8, LAYOUT_VIEWS},
    {"+w:", KIND_LIST},
    {"+s", KIND_STRUCT},
    {"+m", KIND_MAP, 4, LAYOUT_OFFSETS},
    {"+us:", KIND_UNION},
};

static const struct format *find_format(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const size_t length = strlen(formats[i].pattern);

        if (strncmp(text, formats[i].pattern, length) == 0 &&
            (text[length] == '\0' || text[length - 1] == ':'))
            return &formats[i];
    }
    return NULL;
}

/* Metadata is a count, then keys and values that each follow their length. */
static bool take_piece(const char **metadata, const char *expected)
{
    int32_t length;

    memcpy(&length, *metadata, sizeof length);
    *metadata += sizeof length + (size_t)length;
    return (size_t)length == strlen(expected) &&
           memcmp(*metadata - length, expected, (size_t)length) == 0;
}

static bool is_extension(const struct ArrowSchema *schema, const char *name)
{
    const char *metadata = schema->metadata;
    int32_t count;

    if (!metadata)
        return false;
    memcpy(&count, metadata, sizeof count);
    for (metadata += sizeof count; count > 0; count--) {
        const bool is_name = take_piece(&metadata, "ARROW:extension:name");

        if (take_piece(&metadata, name) && is_name)
            return true;
    }
    return false;
}

static bool read_parameters(struct column *column, const char *parameters)
{
    char *rest;

    switch (column->kind) {
    case KIND_DECIMAL:
        column->scale = (unsigned)strtoul(parameters + strcspn(parameters, ",") + 1, &rest, 10);
        if (*rest == ',')
            column->width = strtoul(rest + 1, NULL, 10) / 8;
        return column->width <= 16 && column->scale <= 38;
    case KIND_TIMESTAMP:
        column->zone = *parameters ? parameters : NULL;
        return true;
    case KIND_UNION:
        column->type_codes = parameters;
        return true;
    default:
        column->width = strtoul(parameters, NULL, 10);
        return true;
    }
}

static varve_status read_type(struct column *column, const struct ArrowSchema *schema,
                              varve_error *err)
{
    const struct format *format = find_format(schema->format);
    const char *colon = strchr(schema->format, ':');

    if (format) {
        column->kind = format->kind;
        column->width = format->width;
        column->layout = format->layout;
        column->per_second = format->per_second;
    }
    if (!format || (colon && !read_parameters(column, colon + 1)))
        return fail(err, VARVE_UNSUPPORTED,
                    "cannot print the column '%s' of Arrow type '%s'; cast it to VARCHAR",
                    column->name, schema->format);
    if (strcmp(schema->format, "w:16") == 0 && is_extension(schema, "arrow.uuid"))
        column->kind = KIND_UUID;
    if (strcmp(schema->format, "c") == 0 && is_extension(schema, "arrow.bool8"))
        column->kind = KIND_BOOLEAN;
    return VARVE_OK;
}

varve_status column_init(struct column *column, const struct ArrowSchema *schema, varve_error *err)
{
    *column = (struct column){.name = schema->name ? schema->name : ""};
    if (schema->dictionary) {
        struct column *index = allocate(1, sizeof *index);

        column->index = index;
        index->name = column->name;
        TRY(read_type(index, schema, err));
        schema = schema->dictionary;
    }
    TRY(read_type(column, schema, err));

    column->child_count = (size_t)schema->n_children;
    column->children = allocate(column->child_count, sizeof *column->children);
    for (size_t i = 0; i < column->child_count; i++)
        TRY(column_init(&column->children[i], schema->children[i], err));
    return VARVE_OK;
}

void column_reset(struct column *column)
{
    for (size_t i = 0; i < column->child_count; i++)
        column_reset(&column->children[i]);
    free(column->children);
    free((void *)column->index);
    *column = (struct column){0};
}
