/* Casts from text to a time without a zone. DuckDB's own discard an offset, where a table applies
 * it, so a condition would miss the row that the same text had stored. These give the time in UTC,
 * as a table does. */
#include "base/ascii.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "sql/function/functions.h"

static bool is_part_of_clock(uint8_t letter)
{
    return ascii_is_digit(letter) || letter == ':' || letter == '.';
}

/* What follows the time of day. */
static struct slice find_zone(struct slice text)
{
    const uint8_t *end = text.data + text.length;
    const uint8_t *next = memchr(text.data, ':', text.length);

    if (!next)
        return slice_of(end, 0);
    while (next < end && is_part_of_clock(*next))
        next++;
    return ascii_trim(slice_of(next, (size_t)(end - next)));
}

static bool move_to_utc(struct slice zone, int64_t units_per_second, int64_t *time)
{
    char epoch[TIME_TEXT_SIZE] = "1970-01-01 00:00:00";
    const size_t length = strlen(epoch);
    struct timestamp_parts parts;

    if (ascii_is_word(zone, "UTC"))
        return true;
    if (zone.length > sizeof epoch - length)
        return false;
    memcpy(epoch + length, zone.data, zone.length);
    return timestamp_parse_parts(slice_of(epoch, length + zone.length), &parts) &&
           !__builtin_add_overflow(*time, parts.seconds * units_per_second, time) &&
           *time > -INT64_MAX && *time < INT64_MAX;
}

static varve_status apply_offsets(int64_t units_per_second, DUCKDB_V2_CAST_MODE mode,
                                  duck_vector in, size_t count, duck_vector out, varve_error *err)
{
    duckdb_v2_vector_view texts;
    duckdb_v2_vector_view cast;
    void *times = NULL;

    TRY(DUCK(err, vector_flatten, out));
    TRY(DUCK(err, vector_get_data_mutable, out, &times));
    TRY(duck_view(out, &cast, err));
    TRY(duck_view(in, &texts, err));
    for (size_t row = 0; row < count; row++) {
        size_t slot;

        if (!duck_view_find(&cast, row, &slot) || !duck_view_find(&texts, row, &slot))
            continue;

        const struct slice text = duck_view_bytes(&texts, slot);
        const struct slice zone = find_zone(text);
        if (!zone.length || move_to_utc(zone, units_per_second, (int64_t *)times + row))
            continue;
        if (mode != DUCKDB_V2_CAST_MODE_TRY)
            return error_set(err, VARVE_INVALID,
                             "'%.*s' does not convert to a time without a zone; give its offset "
                             "in hours and minutes, or cast it to TIMESTAMPTZ",
                             SLICE_ARGS(text));
        TRY(DUCK(err, vector_set_null, out, row));
    }
    return VARVE_OK;
}

static int64_t find_units_per_second(duck_vector times)
{
    duck_type type = NULL;

    duckdb_v2_vector_get_logical_type(times, &type, NULL);
    switch (duck_take_type_id(type)) {
    case TYPE_ID(TIMESTAMP_SEC):
        return 1;
    case TYPE_ID(TIMESTAMP_MS):
        return US_PER_SECOND / US_PER_MS;
    case TYPE_ID(TIMESTAMP):
        return US_PER_SECOND;
    default:
        return NS_PER_SECOND;
    }
}

static varve_status cast_rows(duckdb_v2_cast_function_exec_info_handle info, varve_error *err)
{
    struct cast_run run;
    bool all_converted = false;

    TRY(cast_run_read(info, &run, err));
    TRY(DUCK(err, vector_cast, run.data, run.in, run.out, run.mode, &all_converted, NULL));
    TRY(apply_offsets(find_units_per_second(run.out), run.mode, run.in, run.count, run.out, err));

    /* TRY_CAST keeps the nulls and drops this, but a probe for the type of some text needs it. */
    return all_converted ? VARVE_OK : error_set(err, VARVE_INVALID, "the text is not a time");
}

static void on_cast(duckdb_v2_cast_function_exec_info_handle info, duck_context context,
                    duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (cast_rows(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

varve_status time_offsets_register(struct engine *engine, varve_error *err)
{
    static const DUCKDB_V2_LOGICAL_TYPE_ID times[] = {TYPE_ID(TIMESTAMP_SEC), TYPE_ID(TIMESTAMP_MS),
                                                      TYPE_ID(TIMESTAMP), TYPE_ID(TIMESTAMP_NS)};
    duck_factory built_in = NULL; /* An instance's factory has only DuckDB's own casts. */

    TRY(DUCK(err, instance_get_factory, engine->instance, &built_in));
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        const struct cast_definition cast = {TYPE_ID(VARCHAR), times[i], ONLY_EXPLICIT, built_in,
                                             on_cast};

        TRY(cast_register(engine, &cast, err));
    }
    return VARVE_OK;
}
