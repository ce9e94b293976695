/* What the user said about how to read text. Whatever is zero is detected. */
#ifndef TEXT_OPTIONS_H
#define TEXT_OPTIONS_H

#include "text/time/moment.h"
#include "text/time/zone.h"

enum text_format {
    FORMAT_UNKNOWN,
    FORMAT_CSV,
    FORMAT_JSON,
    FORMAT_LINE,
    FORMAT_PARQUET,
};

#define ENCODING_UTF8 "utf-8"
#define ENCODING_WESTERN "windows-1252"

/* Which offset a time has if a change of the clocks showed it twice, or skipped it. */
enum clock_change {
    CLOCK_CHANGE_UNTOLD,
    CLOCK_CHANGE_BEFORE,
    CLOCK_CHANGE_AFTER,
};

/* A column of dates and one of times of day, to read as one. */
struct time_join {
    const char *dates; /* NULL if there are none. */
    const char *clocks;
    const char *name;
    unsigned digits; /* 2, 4 or 6 if a time of day is a number: HH, HHMM or HHMMSS. */
};

struct text_options {
    enum text_format format;
    const char *encoding; /* As iconv names it, or NULL. */
    char delimiter;
    char decimal_mark;
    uint32_t header_line;
    bool no_header;
    bool raw;
    const char *const *nulls;
    size_t null_count;

    const struct zone *zone; /* NULL: UTC. */
    bool keeps_wall_clock;   /* In columns without a zone. */
    const char *time_pattern;
    enum day_order day_order;
    int64_t epoch_unit_ns;
    bool truncate_times;
    bool has_periods; /* An earlier piece of the feed showed that its time column has. */

    enum clock_change clock_change;
    bool has_dedup; /* Of the table that is being loaded. */
    int64_t now_us; /* For telling likely times; may be 0. */
    struct time_join joined;

    bool skips_bad_rows;
    bool defers_empty_columns; /* A new one waits for a value that shows its type. */
    bool has_exact_names; /* Only a key or the time takes a name that is merely like its own. */
    bool may_lack_time;   /* The caller adds the time column if the input has none. */
};

/* Sets the members for times from the user's words, each of which may be NULL. They borrow `format`
 * and the arena. */
varve_status text_options_set_times(struct text_options *options, struct arena *arena,
                                    const char *unit, const char *format, const char *zone,
                                    varve_error *err);

#define JOINED_TIME_COLUMN "time"

#endif
