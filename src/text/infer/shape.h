/* What a value looks like by itself. A column's type follows from the shapes of all its values. */
#ifndef TEXT_INFER_SHAPE_H
#define TEXT_INFER_SHAPE_H

#include "text/parse/sheet.h"

enum shape {
    SHAPE_NULL,
    SHAPE_BOOLEAN,

    SHAPE_INTEGER,
    SHAPE_WIDE_INTEGER,   /* A long holds it, and a double does not. */
    SHAPE_REAL,           /* It says nothing of decimal marks: 1e5, NaN, any float in JSON. */
    SHAPE_POINT,          /* 1.5 and 1,234.5 */
    SHAPE_COMMA,          /* 1,5 and 1.234,5 */
    SHAPE_POINT_OR_GROUP, /* 1.234 */
    SHAPE_COMMA_OR_GROUP, /* 1,234 */
    SHAPE_POINT_GROUPS,   /* 1.234.567 */
    SHAPE_COMMA_GROUPS,   /* 1,234,567 */
    SHAPE_IDENTIFIER,     /* Digits that no number would keep: 007, or thirty of them. */

    /* In the order of enum moment_form. */
    SHAPE_MOMENT,
    SHAPE_PERIOD,
    SHAPE_DAY_FIRST,
    SHAPE_MONTH_FIRST,
    SHAPE_EITHER_FIRST,
    SHAPE_CLOCK,

    SHAPE_TEXT,
    SHAPE_TAG,
    SHAPE_OBJECT,
    SHAPE_ARRAY,
    SHAPE_COUNT
};

#define SHAPE_BIT(shape) (1U << (shape))
#define SHAPE_RANGE(first, last) (SHAPE_BIT((last) + 1) - SHAPE_BIT(first))
#define SHAPES_INTEGER SHAPE_RANGE(SHAPE_INTEGER, SHAPE_WIDE_INTEGER)
#define SHAPES_NUMBER SHAPE_RANGE(SHAPE_INTEGER, SHAPE_COMMA_GROUPS)
#define SHAPES_REAL SHAPE_RANGE(SHAPE_REAL, SHAPE_COMMA_OR_GROUP)
#define SHAPES_TIME SHAPE_RANGE(SHAPE_MOMENT, SHAPE_EITHER_FIRST)
#define SHAPES_VALUE SHAPE_RANGE(SHAPE_BOOLEAN, SHAPE_ARRAY)

/* Among the styles of numbers. */
#define STYLE_SEMICOLONS UINT64_C(1)

/* The fewest that the count of a recent time has. */
#define EPOCH_DIGITS 9

/* A summary of some values. Start from tally_empty. */
struct tally {
    uint64_t counts[SHAPE_COUNT];
    uint64_t styles[SHAPE_COUNT]; /* A bit for each way of writing in which the survey met it. */
    uint64_t doubtful; /* Numbers and booleans that may be labels: "12" in JSON, 555 123, (1). */

    uint64_t respelled; /* Integers and nulls that are not written plainly: +5, 1 000, -0, NA. */

    /* Of the whole parts of numbers, without their signs. */
    uint64_t smallest;
    uint64_t largest;

    /* What a decimal would need to hold the numbers, whose small whole parts only `largest` has. */
    uint64_t beyond_double; /* Fractions with digits that no double has. */
    int whole_digits;
    int places;

    /* The finest decimal place that is not 0 in a number large enough to be an epoch: 2 for
     * hundredths, -3 for thousands. */
    int finest_place;

    /* A bit for each stretch of about 24 days that has a time in it, wrapping around. Unlike the
     * first and last time, this is not thrown off by one bad clock. */
    uint64_t stretches[4];
    bool has_fraction; /* Some number is not whole, or has an exponent. */
    bool has_time_of_day;
    bool leaves_midnight;
    bool passes_noon; /* At 13:00 or later. */
    bool has_nanoseconds;
    bool lacks_offset;
    uint64_t clocks_on_day_zero;

    /* Times that may be periods, as in 10:00-10:15. A set has a bit for each quarter of an hour. */
    struct {
        uint64_t count;
        uint64_t starts; /* These two sets wrap around. */
        uint64_t lengths;
        bool is_certain;
    } periods;
};

static inline struct tally tally_empty(void)
{
    return (struct tally){.smallest = UINT64_MAX, .finest_place = -EPOCH_DIGITS};
}

/* Counts a column's cells, and sets `first` to the first cell of each shape that occurs. `pattern`
 * is a time pattern to try before the usual forms, or NULL. */
void tally_column(struct tally *tally, const struct cell_column *column, const char *pattern,
                  const struct cell *first[SHAPE_COUNT]);
void tally_merge(struct tally *into, const struct tally *from);

/* The number of values that have one of `shapes`, a set of SHAPE_BITs. */
uint64_t tally_count(const struct tally *tally, unsigned shapes);

static inline bool tally_is_mostly(const struct tally *tally, unsigned shapes)
{
    return 2 * tally_count(tally, shapes) > tally_count(tally, SHAPES_VALUE);
}

/* Whether its times end in the end of a period, and not in an offset. */
bool tally_has_periods(const struct tally *tally);

/* Roughly how many days have times in or near them. */
uint64_t tally_days(const struct tally *tally);

enum shape shape_of_text(struct slice text, const char *pattern);

#endif
