/* How to print a column of an Arrow schema. */
#include "base/mem.h"
#include "base/time_text.h"
#include "text/print/cell.h"

static enum column_kind kind_of(const struct arrow_format *format)
{
    static const enum column_kind kinds[] = {
        [TYPE_BOOLEAN] = KIND_BOOLEAN, [TYPE_INT] = KIND_SIGNED,    [TYPE_LONG] = KIND_SIGNED,
        [TYPE_FLOAT] = KIND_FLOAT,     [TYPE_DOUBLE] = KIND_FLOAT,  [TYPE_DECIMAL] = KIND_DECIMAL,
        [TYPE_DATE] = KIND_DATE,       [TYPE_TIME] = KIND_TIME,     [TYPE_STRING] = KIND_STRING,
        [TYPE_BINARY] = KIND_BINARY,   [TYPE_FIXED] = KIND_BINARY,  [TYPE_UUID] = KIND_UUID,
        [TYPE_LIST] = KIND_LIST,       [TYPE_STRUCT] = KIND_STRUCT, [TYPE_MAP] = KIND_MAP,
    };

    if (format->storage == ARROW_NULL || format->storage == ARROW_UNSIGNED)
        return format->storage == ARROW_NULL ? KIND_NULL : KIND_UNSIGNED;
    return type_is_timestamp(&format->type) ? KIND_TIMESTAMP : kinds[format->type.kind];
}

/* Those that a query can give, but no table holds. */
static bool read_query_type(struct column *column, const char *format)
{
    if (strncmp(format, "+us:", 4) == 0) {
        column->kind = KIND_UNION;
        column->type_codes = format + 4;
    } else if (strcmp(format, "tin") == 0) {
        column->kind = KIND_INTERVAL;
        column->width = 16;
        column->per_second = NS_PER_SECOND;
    }
    return column->kind != KIND_NULL;
}

static bool read_type(struct column *column, const struct ArrowSchema *schema)
{
    const struct slice extension = arrow_metadata_find(schema, ARROW_KEY_EXTENSION);
    struct arrow_format format;

    if (arrow_format_read(schema, &format, NULL) != VARVE_OK)
        return read_query_type(column, schema->format);
    if (format.storage == ARROW_HALF || format.storage == ARROW_RUN_ENDS ||
        (format.type.kind == TYPE_DECIMAL && (format.width > 16 || format.multiply)))
        return false;

    const bool in_ns = format.type.kind == TYPE_TIMESTAMP_NS ||
                       format.type.kind == TYPE_TIMESTAMPTZ_NS || format.divide;
    column->kind =
        slice_equal(extension, slice_of_text("arrow.bool8")) ? KIND_BOOLEAN : kind_of(&format);
    column->storage = format.storage;
    column->width = (size_t)format.width;
    column->scale = (unsigned)format.type.scale;
    column->per_second = in_ns ? NS_PER_SECOND : US_PER_SECOND / MAX(format.multiply, 1);
    return true;
}

varve_status column_init(struct column *column, const struct ArrowSchema *schema,
                         struct arena *arena, varve_error *err)
{
    *column = (struct column){.name = schema->name ? schema->name : ""};
    if (schema->dictionary) {
        struct arrow_format index;

        TRY(arrow_format_read(schema, &index, err));
        column->index_width = (size_t)index.width;
        schema = schema->dictionary;
    }
    if (!read_type(column, schema))
        return error_set(err, VARVE_UNSUPPORTED,
                         "cannot print the column '%s' of Arrow type '%s'; cast it to VARCHAR",
                         column->name, schema->format);

    /* A zone that the system does not know is shown as UTC. */
    const char *zone = column->kind == KIND_TIMESTAMP ? strchr(schema->format, ':') : NULL;
    if (zone && zone[1] && zone_load(arena, zone + 1, &column->zone, NULL) != VARVE_OK)
        TRY(zone_load(arena, "UTC", &column->zone, err));

    column->child_count = (size_t)schema->n_children;
    TRY(ARENA_NEW(arena, column->children, column->child_count, err));
    for (size_t i = 0; i < column->child_count; i++)
        TRY(column_init(&column->children[i], schema->children[i], arena, err));
    return VARVE_OK;
}
