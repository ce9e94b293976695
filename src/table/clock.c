#include "table/clock.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "table/settings/settings.h"

#define MS_PER_HOUR (US_PER_HOUR / US_PER_MS)
#define MS_PER_DAY (US_PER_DAY / US_PER_MS)

/* A leap is noted for this many of the shortest, which is a day unless retention is very short. */
#define NOTED_PAUSES 24
#define MOST_LEAPS 64

/* Keeps the difference of any two times within 64 bits, in microseconds too. */
#define TIME_LIMIT_MS (INT64_MAX / 4 / US_PER_MS)

struct leap {
    int64_t from_ms;
    int64_t to_ms;
};

/* Oldest first, and none overlaps another. */
struct leaps {
    struct leap items[MOST_LEAPS];
    size_t count;
};

static int64_t bounded_ms(int64_t time_ms)
{
    return MAX(MIN(time_ms, TIME_LIMIT_MS), -TIME_LIMIT_MS);
}

static int64_t clock_ms(const struct table_state *state)
{
    return floor_div(runtime_now_us(state->runtime), US_PER_MS);
}

int64_t clock_latest_ms(const struct table_state *state)
{
    return MAX(clock_ms(state), state->metadata->last_updated_ms);
}

/* A pause up to this long is believed at once. */
static int64_t longest_pause_ms(const struct table_state *state)
{
    const int64_t retention_us = state->contract.retention_us;

    return retention_us == SETTING_NONE ? MS_PER_HOUR
                                        : MIN(MS_PER_HOUR, retention_us / US_PER_MS / NOTED_PAUSES);
}

/* Adds the part of a pause that is not in the list yet, if it is longer than `least_ms`. */
static void add_pause(struct leaps *leaps, int64_t from_ms, int64_t to_ms, int64_t least_ms)
{
    struct leap leap = {bounded_ms(from_ms), bounded_ms(to_ms)};

    if (leaps->count)
        leap.from_ms = MAX(leap.from_ms, leaps->items[leaps->count - 1].to_ms);
    if (leap.to_ms - leap.from_ms <= least_ms)
        return;
    if (leaps->count == MOST_LEAPS)
        memmove(leaps->items, leaps->items + 1, --leaps->count * sizeof leap);
    leaps->items[leaps->count++] = leap;
}

static bool take_time(const char **at, int64_t *out)
{
    const struct slice digits = slice_of(*at, strcspn(*at, ">,"));

    *at += digits.length + ((*at)[digits.length] != '\0');
    return int64_parse(digits, out);
}

/* Those noted, those of other programs' commits since, and the pause that ends at `now_ms`. */
static void find_leaps(const struct metadata *metadata, int64_t now_ms, int64_t least_ms,
                       struct leaps *out)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_LEAPS);
    const size_t logged = metadata->metadata_log_count;
    struct leap noted;

    out->count = 0;
    while (text && take_time(&text, &noted.from_ms) && take_time(&text, &noted.to_ms))
        add_pause(out, noted.from_ms, MIN(noted.to_ms, now_ms), least_ms);
    for (size_t i = 0; i < logged; i++) {
        const int64_t next_ms =
            i + 1 < logged ? metadata->metadata_log[i + 1].timestamp_ms : metadata->last_updated_ms;

        add_pause(out, metadata->metadata_log[i].timestamp_ms, MIN(next_ms, now_ms), least_ms);
    }
    add_pause(out, metadata->last_updated_ms, now_ms, least_ms);
}

int64_t clock_ago_us(const struct table_state *state, int64_t span_us, bool wary)
{
    const int64_t now_ms = bounded_ms(clock_ms(state));
    const int64_t proven_ms = now_ms - MIN(MS_PER_DAY, span_us / US_PER_MS);
    int128 time_us = (int128)runtime_now_us(state->runtime) - span_us;
    struct leaps leaps;

    leaps.count = 0;
    if (wary)
        find_leaps(state->metadata, now_ms, longest_pause_ms(state), &leaps);
    for (size_t i = 0; i < leaps.count; i++) {
        if (leaps.items[i].to_ms > proven_ms)
            time_us -= (int128)(leaps.items[i].to_ms - leaps.items[i].from_ms) * US_PER_MS;
    }
    return (int64_t)MAX(time_us, INT64_MIN);
}

/* Commits that have gone on for longer than we are behind their start outweigh our clock. */
static bool is_inside_a_leap(const struct metadata *metadata, int64_t now_ms)
{
    const int64_t last_ms = bounded_ms(metadata->last_updated_ms);
    struct leaps leaps;

    find_leaps(metadata, last_ms, CLOCK_SKEW_MS, &leaps);
    for (size_t i = 0; i < leaps.count; i++) {
        const struct leap leap = leaps.items[i];

        if (now_ms >= leap.from_ms - CLOCK_SKEW_MS && leap.to_ms - now_ms > last_ms - leap.to_ms)
            return true;
    }
    return false;
}

static bool store_agrees(const struct table_state *state, int64_t now_ms)
{
    struct store_object file;

    return state->metadata->file &&
           store_stat(state->store, state->metadata->file, &file, NULL) == VARVE_OK &&
           file.modified_us > 0 && file.modified_us / US_PER_MS <= now_ms + CLOCK_SKEW_MS;
}

bool clock_should_rewind(const struct table_state *state, int64_t now_ms)
{
    return state->metadata->last_updated_ms > now_ms + CLOCK_SKEW_MS &&
           (is_inside_a_leap(state->metadata, bounded_ms(now_ms)) || store_agrees(state, now_ms));
}

varve_status clock_note_leaps(struct transaction *transaction, const struct table_state *base,
                              int64_t time_ms, varve_error *err)
{
    const char *noted = properties_get(&base->metadata->properties, PROPERTY_LEAPS);
    const int64_t pause_ms = longest_pause_ms(base);
    struct buf text = {0};
    struct leaps leaps;

    find_leaps(base->metadata, time_ms, pause_ms, &leaps);
    for (size_t i = 0; i < leaps.count; i++) {
        const struct leap leap = leaps.items[i];

        /* A long one stays for as long again, since a right clock may still turn up inside it. */
        if (bounded_ms(time_ms) - leap.to_ms <=
            MAX(NOTED_PAUSES * pause_ms, leap.to_ms - leap.from_ms))
            buf_put_format(&text, "%s%" PRId64 ">%" PRId64, text.length ? "," : "", leap.from_ms,
                           leap.to_ms);
    }

    const char *value = text.length ? buf_text(&text) : NULL;
    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK && strcmp(value ? value : "", noted ? noted : "") != 0)
        rc = transaction_set_property(transaction, PROPERTY_LEAPS, value, err);
    buf_reset(&text);
    return rc;
}

static varve_status note_leaps_now(void *context, struct transaction *transaction,
                                   const struct table_state *base, varve_error *err)
{
    (void)context;
    return clock_note_leaps(transaction, base, clock_latest_ms(base), err);
}

varve_status clock_commit_leaps(struct table *table, varve_error *err)
{
    return transaction_commit_hook(table, note_leaps_now, NULL, err);
}

varve_status clock_time_ago(struct table *table, int64_t age_us, int64_t *time_us, varve_error *err)
{
    struct table_state *state;

    *time_us = INT64_MIN;
    if (age_us < 0)
        return error_set(err, VARVE_INVALID, "an age cannot be negative");
    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));

    const int64_t wary_us = clock_ago_us(state, age_us, !runtime_has_own_clock(state->runtime));
    const int64_t plain_us = clock_ago_us(state, age_us, false);
    const bool has_leapt = (int128)plain_us - wary_us > MAX(age_us, CLOCK_SKEW_MS * US_PER_MS);
    table_state_release(state);
    if (has_leapt)
        TRY(clock_commit_leaps(table, err));
    *time_us = has_leapt ? wary_us : plain_us;
    return VARVE_OK;
}
