#include "text/time/zone.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/bits.h"
#include "base/cursor.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "text/time/moment.h"

#define ZONE_FILE_MAX (64 * KIB)
#define HEADER_BYTES 44
#define TYPE_BYTES 6

/* The calendar, weekdays included, repeats after 400 years, and so does a yearly rule. */
#define CYCLE_YEARS 400
#define CYCLE_SECONDS (146097 * SECONDS_PER_DAY)
#define RULE_YEARS (CYCLE_YEARS + 3)
#define FAR_SECONDS (INT64_C(1) << 40)

struct change {
    int64_t at;
    int32_t before;
    int32_t after;
};

struct zone {
    struct change *changes;
    size_t count;
    int32_t last_offset;
    int64_t cycle_end; /* Later times are folded back by whole cycles; INT64_MAX without a rule. */
};

/* A change of the clock in each year: Mm.w.d/time in POSIX. */
struct yearly {
    int32_t month;
    int32_t week;
    int32_t weekday;
    int32_t seconds;
};

static void add_change(struct zone *zone, int64_t at, int32_t offset)
{
    if (zone->count && at <= zone->changes[zone->count - 1].at)
        return;
    zone->changes[zone->count++] = (struct change){at, zone->last_offset, offset};
    zone->last_offset = offset;
}

static void skip_abbreviation(struct cursor *in)
{
    if (cursor_take(in, '<')) {
        while (!cursor_done(in) && !cursor_take(in, '>'))
            in->at++;
        return;
    }
    while (ascii_is_letter(cursor_peek(in)))
        in->at++;
}

static bool take_span(struct cursor *in, int32_t *seconds)
{
    const bool negative = cursor_take_sign(in);
    int32_t parts[3] = {0};

    for (int i = 0; i < 3 && (i == 0 || cursor_take(in, ':')); i++) {
        if (!cursor_take_number(in, 1, 3, &parts[i]))
            return false;
    }
    *seconds = (parts[0] * 3600 + parts[1] * 60 + parts[2]) * (negative ? -1 : 1);
    return true;
}

static bool take_yearly(struct cursor *in, struct yearly *out)
{
    out->seconds = 2 * 3600;
    return cursor_take(in, ',') && cursor_take(in, 'M') &&
           cursor_take_number(in, 1, 2, &out->month) && out->month >= 1 && out->month <= 12 &&
           cursor_take(in, '.') && cursor_take_number(in, 1, 1, &out->week) &&
           cursor_take(in, '.') && cursor_take_number(in, 1, 1, &out->weekday) &&
           (!cursor_take(in, '/') || take_span(in, &out->seconds));
}

static int64_t yearly_wall_time(const struct yearly *rule, int32_t year)
{
    const int64_t first = days_from_civil((struct civil_date){year, rule->month, 1});
    const int32_t first_weekday = (int32_t)((first % 7 + 11) % 7);
    int32_t day = 1 + (rule->weekday - first_weekday + 7) % 7 + 7 * (rule->week - 1);

    if (!civil_is_valid((struct civil_date){year, rule->month, day}))
        day -= 7;
    return (first + day - 1) * SECONDS_PER_DAY + rule->seconds;
}

/* Continues the changes by the POSIX rule that ends the file, whose offsets count westwards. */
static bool apply_rule(struct zone *zone, struct cursor *in)
{
    struct yearly rules[2];
    int32_t west[2]; /* Standard, then summer time. */

    if (cursor_peek(in) == '\n')
        return true;
    skip_abbreviation(in);
    if (!take_span(in, &west[0]))
        return false;
    if (cursor_peek(in) == '\n')
        return true;
    skip_abbreviation(in);
    west[1] = west[0] - 3600;
    if ((cursor_peek(in) != ',' && !take_span(in, &west[1])) || !take_yearly(in, &rules[0]) ||
        !take_yearly(in, &rules[1]))
        return false;

    const int64_t last = zone->count ? MAX(zone->changes[zone->count - 1].at, 0) : 0;
    const int32_t first_year = civil_from_days(last / SECONDS_PER_DAY).year;
    const int earlier = rules[1].month < rules[0].month;
    for (int32_t year = first_year; year < first_year + RULE_YEARS; year++) {
        for (int i = 0; i < 2; i++) {
            const int from = i ^ earlier;
            add_change(zone, yearly_wall_time(&rules[from], year) + west[from], -west[!from]);
        }
    }
    zone->cycle_end =
        days_from_civil((struct civil_date){first_year + RULE_YEARS - 1, 1, 1}) * SECONDS_PER_DAY;
    return true;
}

static uint32_t load_big_u32(const uint8_t *at)
{
    return __builtin_bswap32(load_u32(at));
}

struct block {
    const uint8_t *times;
    size_t time_count;
    size_t type_count;
};

static bool take_block(struct cursor *in, size_t time_bytes, struct block *out)
{
    const struct slice rest = cursor_rest(in);
    uint64_t counts[6];

    if (rest.length < HEADER_BYTES || !slice_starts_with(rest, slice_of_text("TZif")))
        return false;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        counts[i] = load_big_u32(rest.data + 20 + 4 * i);

    const uint64_t size = HEADER_BYTES + counts[0] + counts[1] + counts[2] * (time_bytes + 4) +
                          counts[3] * (time_bytes + 1) + counts[4] * TYPE_BYTES + counts[5];
    if (size > rest.length || !counts[4])
        return false;
    *out = (struct block){rest.data + HEADER_BYTES, counts[3], counts[4]};
    in->at += size;
    return true;
}

static varve_status parse_file(struct arena *arena, struct slice bytes, struct zone *zone,
                               bool *valid, varve_error *err)
{
    struct cursor in = cursor_of(bytes);
    struct block block;

    *valid = false;
    if (!take_block(&in, 4, &block) || !take_block(&in, 8, &block))
        return VARVE_OK;
    TRY(ARENA_NEW(arena, zone->changes, block.time_count + 2 * RULE_YEARS, err));

    const uint8_t *indexes = block.times + 8 * block.time_count;
    const uint8_t *types = indexes + block.time_count;
    zone->last_offset = (int32_t)load_big_u32(types);
    for (size_t i = 0; i < block.time_count; i++) {
        const int64_t at = (int64_t)__builtin_bswap64(load_u64(block.times + 8 * i));

        if (indexes[i] >= block.type_count || at > FAR_SECONDS)
            return VARVE_OK;
        add_change(zone, MAX(at, -FAR_SECONDS),
                   (int32_t)load_big_u32(types + TYPE_BYTES * indexes[i]));
    }
    *valid = cursor_take(&in, '\n') && apply_rule(zone, &in);
    return VARVE_OK;
}

static varve_status load_file(struct arena *arena, const char *name, struct zone *zone,
                              varve_error *err)
{
    const char *folder = getenv("TZDIR");
    uint8_t *bytes;
    size_t length = 0;
    bool valid;

    if (!folder || !*folder)
        folder = "/usr/share/zoneinfo";
    const char *path = arena_format(arena, "%s/%s", folder, name);
    if (!path)
        return error_no_memory(err);
    TRY(ARENA_NEW(arena, bytes, ZONE_FILE_MAX, err));

    FILE *file = strchr(name, '.') ? NULL : fopen(path, "rbe");
    if (file) {
        length = fread(bytes, 1, ZONE_FILE_MAX, file);
        (void)fclose(file);
    }
    if (!length)
        return error_set(err, VARVE_INVALID,
                         "no time zone '%s' in %s; give a name such as Europe/Berlin, or an "
                         "offset such as +01:00",
                         name, folder);
    TRY(parse_file(arena, slice_of(bytes, length), zone, &valid, err));
    return valid ? VARVE_OK
                 : error_set(err, VARVE_UNSUPPORTED, "cannot read the time zone file %s", path);
}

varve_status zone_load(struct arena *arena, const char *name, const struct zone **out,
                       varve_error *err)
{
    struct cursor in = cursor_of(slice_of_text(name));
    struct zone *zone;
    int32_t offset;

    TRY(ARENA_NEW(arena, zone, 1, err));
    zone->cycle_end = INT64_MAX;
    if (moment_take_offset(&in, &offset) && cursor_done(&in))
        zone->last_offset = offset;
    else
        TRY(load_file(arena, name, zone, err));
    *out = zone;
    return VARVE_OK;
}

/* The whole cycles to take off a time so that it falls among the changes. */
static int64_t cycles_past_end(const struct zone *zone, int64_t seconds)
{
    if (seconds < zone->cycle_end)
        return 0;
    return ((seconds - zone->cycle_end) / CYCLE_SECONDS + 1) * CYCLE_SECONDS;
}

struct zone_change zone_nearest_change(const struct zone *zone, int64_t seconds)
{
    const int64_t cycles = cycles_past_end(zone, seconds);
    size_t low = 0;
    size_t high = zone->count;

    if (!zone->count)
        return (struct zone_change){0};
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;

        if (2 * (seconds - cycles) < zone->changes[middle - 1].at + zone->changes[middle].at)
            high = middle;
        else
            low = middle;
    }

    const struct change *change = &zone->changes[low];
    return (struct zone_change){change->at + cycles, (int64_t)change->before - change->after,
                                change->before};
}

int64_t zone_offset(const struct zone *zone, int64_t seconds)
{
    const struct zone_change change = zone_nearest_change(zone, seconds);

    if (!zone->count)
        return zone->last_offset;
    return change.offset_before - (seconds < change.at ? 0 : change.seconds_back);
}

enum wall_time zone_to_utc(const struct zone *zone, int64_t *seconds)
{
    const int64_t wall = *seconds - cycles_past_end(zone, *seconds);
    size_t low = 0;
    size_t high = zone->count;

    /* The first change that the wall clock has not wholly passed. */
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const struct change *change = &zone->changes[middle];

        if (wall < change->at + MAX(change->before, change->after))
            high = middle;
        else
            low = middle + 1;
    }
    if (low == zone->count) {
        *seconds -= zone->last_offset;
        return WALL_TIME_PLAIN;
    }

    const struct change *next = &zone->changes[low];
    *seconds -= next->before;
    if (wall < next->at + MIN(next->before, next->after))
        return WALL_TIME_PLAIN;
    return next->after > next->before ? WALL_TIME_SKIPPED : WALL_TIME_REPEATED;
}
