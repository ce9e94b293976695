/* Which column a tag or field goes to, and which values that takes. Private to this folder.
 *
 * A table cannot have both P and p, so the later gets the twin column p_2; see text/names.h. To
 * keep that unambiguous, a name is refused if it would be taken for a twin, or make another look
 * one. */
#ifndef TEXT_POINTS_COLUMNS_H
#define TEXT_POINTS_COLUMNS_H

#include "text/points/points.h"

struct point_column {
    struct line_name *source;
    struct field field; /* A tag that goes to LINE_OVERFLOW_COLUMN has no name here. */
    bool is_tag;
    bool is_new;
    size_t exact_rows;    /* So many of its first integers are known to fit a double. */
    int plain_kind;       /* The enum line_kind that it takes as it is, or -1. */
    struct vector values; /* Of a field, up to the last row that has it. */
    size_t position;      /* In the batch, once that is made. */
};

struct point_series {
    struct line_series *source;
    uint32_t position;
    uint32_t clock; /* From 1, a position in its table's `clocks`; 0 until it needs one. */
};

static inline size_t point_column_count(const struct point_table *table)
{
    return table->columns.length / sizeof(struct point_column *);
}

static inline struct point_column *point_column_at(const struct point_table *table, size_t position)
{
    return ((struct point_column **)table->columns.data)[position];
}

bool point_key_has(const struct point_table *table, const char *name);

varve_status point_column_search(struct points *points, struct point_table *table,
                                 struct line_name *name, const struct line_field *field,
                                 varve_error *err);

/* Leaves the column, which is added if need be, in the name's note. `field` is NULL for a tag. */
static inline varve_status point_column_find(struct points *points, struct point_table *table,
                                             struct line_name *name, const struct line_field *field,
                                             varve_error *err)
{
    return name->note.stamp == table->stamp ? VARVE_OK
                                            : point_column_search(points, table, name, field, err);
}

/* Forgets all but the first `count` columns. */
void point_columns_truncate(struct point_table *table, size_t count);

/* The value that the column holds for a field or tag, or else VARVE_INVALID. With `*widens`, that
 * is once point_column_widen has turned its integers into doubles. */
varve_status point_column_convert(const struct point_table *table, struct point_column *column,
                                  const struct line_field *field, struct value *out, bool *widens,
                                  varve_error *err);
varve_status point_column_convert_tag(const struct point_column *column, struct slice text,
                                      struct value *out, varve_error *err);
void point_column_widen(struct point_column *column);

#endif
