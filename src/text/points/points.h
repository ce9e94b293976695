/* Line protocol straight into a batch for each measurement, in one pass and with no survey: what a
 * server needs. Each line is judged against its table, as earlier lines would leave that, and is
 * taken whole or refused whole. Tags become dictionaries. Not thread-safe. */
#ifndef TEXT_POINTS_POINTS_H
#define TEXT_POINTS_POINTS_H

#include "column/vector.h"
#include "table/settings/contract.h"
#include "text/parse/line_protocol.h"

#define POINTS_LISTED_REFUSALS 100

/* The table of a measurement. All of it is borrowed until the points are cleared. */
struct point_target {
    const char *name;
    const struct type *schema; /* NULL if it is yet to be made. */
    const char *time_column;   /* These two may be NULL. */
    const char *ingest_column;
    struct name_list series_key;
    bool dedups;
    bool drops_copies; /* Rows of one series and time do not merge, and nobody chose that. */
    size_t most_columns;

    /* If not NULL, why not. Lines that need such a change are then refused. */
    const char *cannot_add;
    const char *cannot_widen;
};

struct point_line {
    struct slice text;
    uint32_t number; /* From 0. */
    uint32_t series; /* A position in its table's `series`. */
};

/* The accepted lines of one measurement. */
struct point_table {
    struct line_name *measurement;
    struct point_target target;
    size_t rows;
    bool adds; /* These two are what they need of the columns. */
    bool widens;

    /* The rest is private to this folder. */
    uint64_t stamp; /* In the notes of the names, tags and series that it has met. */
    const char *refusal;
    struct buf lines;   /* struct point_line */
    struct buf times;   /* int64_t nanoseconds */
    struct buf series;  /* struct point_series * */
    struct buf columns; /* struct point_column * */
    struct buf fields;  /* struct field: those of the target, and then the new ones. */
    size_t column_hint;
    size_t field_hint;
    bool has_nanos;

    /* For points without a time. All spellings of a series share a clock. */
    struct intern clock_keys;
    struct buf clocks;     /* int64_t microseconds past the time of arrival */
    struct intern untimed; /* The clock, time and field of each value. */

    struct intern keys;  /* Under `drops_copies`: the series and time of each point, */
    struct intern texts; /* and those with its fields. */
};

struct point_refusal {
    struct slice line;
    uint32_t number;   /* From 1. */
    bool is_malformed; /* Else it does not fit its table. */
    const char *reason;
};

/* Set the first four, and leave the rest zero. */
struct points {
    int64_t unit_ns; /* 0: each timestamp has the unit that its size suggests. */
    int64_t now_us;

    /* VARVE_INVALID refuses the measurement's lines. Any other failure ends the reading. */
    varve_status (*describe)(void *context, struct slice measurement, struct point_target *out,
                             varve_error *err);
    void *context;

    struct buf tables; /* struct point_table *; some may have no rows. */
    uint64_t lines;
    uint64_t refused;
    uint64_t swallowed; /* Further lines, within the quotes of malformed ones. */
    struct point_refusal refusals[POINTS_LISTED_REFUSALS]; /* The first of them, in order. */
    struct point_refusal first_malformed;                  /* Its number is 0 if there is none. */
    int64_t untimed_span_us; /* How far past `now_us` points without a time have gone. */

    /* The rest is private to this folder. */
    struct line_reader reader;
    struct arena arena;
    uint64_t stamps;
    uint64_t first_stamp; /* Notes with earlier ones are about earlier inputs. */
    size_t cells;
};

/* Makes ready for another input, and keeps what the reader has learned. */
void points_clear(struct points *points);
void points_reset(struct points *points);

/* Borrows `text` until the points are cleared. VARVE_LIMIT if it should be sent in parts. */
varve_status points_read(struct points *points, struct slice text, varve_error *err);

/* Judges the accepted lines of a table again, against another target. */
varve_status points_reread(struct points *points, struct point_table *table,
                           const struct point_target *target, varve_error *err);

/* Refuses them all. */
varve_status points_refuse(struct points *points, struct point_table *table, const char *reason,
                           varve_error *err);

/* Moves the rows of a table, which has some, into the empty `batch`; reset it even on failure. Its
 * type, and `tags`, last until the points are cleared. `tags` are the columns that are to join the
 * series key. Until it is read again, the table gives no second batch. */
varve_status points_take_batch(struct points *points, struct point_table *table,
                               struct vector *batch, struct name_list *tags, varve_error *err);

static inline bool point_table_outgrows(const struct point_table *table)
{
    return table->adds || table->widens;
}

static inline size_t points_table_count(const struct points *points)
{
    return points->tables.length / sizeof(struct point_table *);
}

static inline struct point_table *points_table_at(const struct points *points, size_t position)
{
    return ((struct point_table **)points->tables.data)[position];
}

#endif
