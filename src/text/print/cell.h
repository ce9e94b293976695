/* Single values of Arrow arrays, as text or as JSON. */
#ifndef TEXT_PRINT_CELL_H
#define TEXT_PRINT_CELL_H

#include "base/buf.h"
#include "column/arrow/format.h"
#include "text/time/zone.h"

enum column_kind {
    KIND_NULL,
    KIND_BOOLEAN,
    KIND_SIGNED,
    KIND_UNSIGNED,
    KIND_FLOAT,
    KIND_DECIMAL,
    KIND_DATE,
    KIND_TIME,
    KIND_TIMESTAMP,
    KIND_INTERVAL,
    KIND_STRING,
    KIND_BINARY,
    KIND_UUID,
    KIND_LIST,
    KIND_STRUCT,
    KIND_MAP,
    KIND_UNION,
};

/* What a schema says, parsed once. It borrows from the schema and an arena. */
struct column {
    const char *name;
    enum column_kind kind;
    enum arrow_storage storage;
    size_t width; /* Bytes of a value or offset; elements of a fixed list. */
    unsigned scale;
    int64_t per_second;
    const struct zone *zone; /* NULL for a time on the wall clock. */
    const char *type_codes;  /* Of a union's children. */

    size_t index_width; /* Of a dictionary array; the rest describes the values. */
    struct column *children;
    size_t child_count;
};

varve_status column_init(struct column *column, const struct ArrowSchema *schema,
                         struct arena *arena, varve_error *err);

static inline bool column_is_number(const struct column *column)
{
    return column->kind >= KIND_SIGNED && column->kind <= KIND_DECIMAL;
}

struct cell {
    const struct column *column;
    const struct ArrowArray *array; /* NULL if the value is null. */
    int64_t position;               /* With the array's offset added. */
};

struct cell cell_at(const struct column *column, const struct ArrowArray *array, int64_t row);

/* A field of a struct, such as a column of a batch's row. */
struct cell cell_field(struct cell parent, size_t field);

/* The items of a list, and the bytes of a string, a binary value or a UUID. None is null. */
int64_t cell_item_count(struct cell list);
struct cell cell_item(struct cell list, int64_t index);
struct slice cell_bytes(struct cell cell);

/* Unescaped text, with nested values as JSON. The cell is not null. */
void cell_add_text(struct buf *out, struct cell cell);
void cell_add_json(struct buf *out, struct cell cell);

/* A number, or a date or timestamp as seconds since 1970. NaN for null and all else. */
double cell_number(struct cell cell);

#endif
