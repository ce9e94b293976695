/* InfluxDB line protocol: `measurement,tag=a field=1.5,count=2i,text="b" 1700000000`.
 *
 * Most of a line repeats an earlier one. So a reader remembers each series by its text, from one
 * input to the next, and expects series and fields in the order in which they last came. */
#ifndef TEXT_PARSE_LINE_PROTOCOL_H
#define TEXT_PARSE_LINE_PROTOCOL_H

#include "base/arena.h"
#include "base/cursor.h"
#include "base/intern.h"

#define LINE_TIME_COLUMN "time"

/* Of a table: the measurement that it was made for. */
#define PROPERTY_MEASUREMENT "line-protocol.measurement"

#define LINE_PREFIX_WORDS 3

/* Room for the reader's caller to note what it has made of something. It starts as zero. */
struct line_note {
    uint64_t stamp;
    union {
        void *item;
        uint32_t number;
    };
};

/* The next three last until the reader is trimmed. Their text is UTF-8, with escapes undone. */

/* A measurement, or the name of a tag or of a field. The three kinds share no struct. */
struct line_name {
    struct slice text; /* A zero byte follows. */
    struct line_note note;

    /* The rest is private. */
    struct line_name *next;
    uint64_t last_point;
    uint64_t words[LINE_PREFIX_WORDS]; /* The start of `name=`, and a mask for it. */
    uint64_t masks[LINE_PREFIX_WORDS];
};

struct line_tag {
    struct line_name *name;
    struct slice value;   /* Not empty: to InfluxDB an empty tag is an absent one. */
    struct slice written; /* name=value */
    struct line_note note;
};

/* One spelling of a series. */
struct line_series {
    struct line_name *measurement;
    struct line_note note;

    struct slice written; /* These three are private. */
    struct line_series *next;
    struct line_name *first_field;

    size_t tag_count;
    struct line_tag *tags[];
};

/* Thousands of series do not stay in the processor's cache. This fetches the tags of one, and the
 * start of the series that is likely to follow it. */
static inline void line_series_prefetch(const struct line_series *series)
{
    __builtin_prefetch(series->next);
    for (size_t i = 0; i < series->tag_count; i++)
        __builtin_prefetch(series->tags[i]);
}

enum line_kind {
    LINE_INTEGER,
    LINE_REAL,
    LINE_BOOLEAN,
    LINE_STRING,
    LINE_LARGE, /* An unsigned integer past INT64_MAX. It has only its text. */
};

struct line_field {
    struct line_name *name;
    enum line_kind kind;
    union {
        int64_t integer; /* Also a boolean. */
        double real;
    };

    /* A number without its suffix, `true`, `false`, or a string. It lasts as long as the input, or
     * until the reader is trimmed. */
    struct slice text;
};

struct line_point {
    struct slice line;
    uint32_t number; /* The line feeds before it. */

    struct line_name *measurement; /* Also of most lines that are refused; or else NULL. */
    struct line_series *series;
    const struct line_field *fields; /* Until the next point. */
    size_t field_count;
    struct slice time_text; /* Empty without a timestamp. */
    int64_t time;

    struct cursor rest; /* Private. */
};

/* Where a reader is in one input. Start it with cursor_of. */
struct line_input {
    struct cursor rest;
    uint32_t line_feeds;
};

struct line_map {
    struct intern keys;
    struct buf items;
};

/* All zero is empty. Not thread-safe. */
struct line_reader {
    struct arena arena;
    struct line_map measurements;
    struct line_map tag_names;
    struct line_map field_names;
    struct line_map tags;
    struct line_map series;
    struct line_series *last;
    uint64_t points;
    struct buf scratch; /* The tags, and then the fields, of one point. */
    struct buf plain;
    uint64_t unfit_point; /* The last that was refused for something that the grammar allows. */
};

/* Of the point that has just been refused. */
static inline bool line_is_malformed(const struct line_reader *reader)
{
    return reader->unfit_point != reader->points;
}

void line_reader_reset(struct line_reader *reader);

/* Between inputs: forgets everything if that takes more than `most_bytes`. */
void line_reader_trim(struct line_reader *reader, size_t most_bytes);

/* Finds the next line that is no blank or comment, if there is one. */
bool line_next(struct line_input *in, struct line_point *point);

/* These read the two halves of that line, in this order. VARVE_INVALID refuses only this point. */
varve_status line_read_series(struct line_reader *reader, struct line_point *point,
                              varve_error *err);
varve_status line_read_fields(struct line_reader *reader, struct line_point *point,
                              varve_error *err);

/* Sorts some tags by name, and adds them to `out` as LINE_OVERFLOW_COLUMN holds them. Check the
 * buffer afterwards. */
void line_put_tags(const struct line_tag **tags, size_t count, struct buf *out);

/* The length of the whole lines at the start of `text`. A string may hold line feeds. */
size_t line_protocol_cut(struct slice text);

#endif
