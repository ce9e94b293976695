/* Makes nanosecond times usable in DuckDB, which has next to no function for the zoned ones, and
 * cannot compare them with now().
 *
 * Two implicit casts give them all that a TIMESTAMPTZ has. Comparisons take the cheaper, which
 * loses nothing. The other rounds down, where DuckDB's own would round to the nearest microsecond
 * and so move a row into the next bucket or day. So do casts to a date or a time of day, which go
 * by way of microseconds. Adding an interval keeps the nanoseconds. */
#include "base/mem.h"
#include "base/time_text.h"
#include "sql/function/functions.h"

/* Wider than all nanosecond times, and far from any overflow. */
#define MAX_STEP_YEARS 600

typedef DUCKDB_V2_LOGICAL_TYPE_ID type_id;

static bool is_infinite(int64_t time)
{
    return time == INT64_MAX || time == -INT64_MAX;
}

static varve_status out_of_range(varve_error *err)
{
    return error_set(err, VARVE_INVALID, "nanosecond times lie between 1677 and 2262");
}

/* A chunk of one column of `count` times, which the caller fills in. */
static varve_status make_times(duck_factory factory, type_id id, size_t count, duck_chunk *chunk,
                               duck_vector *vector, void **times, varve_error *err)
{
    duck_type type = NULL;

    TRY(DUCK(err, factory_create_type_from_id, factory, id, NULL, NULL, 0, &type));
    const varve_status rc = DUCK(err, data_chunk_create, factory, &type, 1, chunk);
    duckdb_v2_logical_type_destroy(&type);
    TRY(rc);
    TRY(DUCK(err, data_chunk_get_vector, *chunk, 0, vector));
    TRY(DUCK(err, vector_set_size, *vector, count));
    return DUCK(err, vector_get_data_mutable, *vector, times);
}

/* Casts. */

struct time_cast {
    type_id from;
    type_id through; /* What we convert to. DuckDB takes it from there. */
    type_id to;
    int64_t cost;
    int64_t factor; /* 0 to round nanoseconds down. */
};

/* The last two keep coarse times from our operators, whose range is narrow. */
static const struct time_cast casts[] = {
    {TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIMESTAMP_TZ_NS), TYPE_ID(TIMESTAMP_TZ_NS), 110, NS_PER_US},
    {TYPE_ID(TIMESTAMP_TZ_NS), TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIMESTAMP_TZ), 130},
    {TYPE_ID(TIMESTAMP_TZ_NS), TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIMESTAMP), ONLY_EXPLICIT},
    {TYPE_ID(TIMESTAMP_TZ_NS), TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIME_TZ), ONLY_EXPLICIT},
    {TYPE_ID(TIMESTAMP_NS), TYPE_ID(TIMESTAMP), TYPE_ID(TIMESTAMP), 120},
    {TYPE_ID(TIMESTAMP_NS), TYPE_ID(TIMESTAMP), TYPE_ID(DATE), ONLY_EXPLICIT},
    {TYPE_ID(TIMESTAMP_NS), TYPE_ID(TIMESTAMP), TYPE_ID(TIME), ONLY_EXPLICIT},
    {TYPE_ID(TIMESTAMP_MS), TYPE_ID(TIMESTAMP), TYPE_ID(TIMESTAMP), 110, US_PER_MS},
    {TYPE_ID(TIMESTAMP_SEC), TYPE_ID(TIMESTAMP), TYPE_ID(TIMESTAMP), 110, US_PER_SECOND},
};

static bool convert(const struct time_cast *cast, int64_t time, int64_t *out)
{
    if (cast->factor && !is_infinite(time))
        return !__builtin_mul_overflow(time, cast->factor, out);
    *out = is_infinite(time) ? time : floor_div(time, NS_PER_US);
    return true;
}

static varve_status convert_rows(const struct time_cast *cast, DUCKDB_V2_CAST_MODE mode,
                                 duck_vector in, size_t count, duck_vector out, varve_error *err)
{
    duckdb_v2_vector_view view;
    void *times = NULL;

    TRY(duck_view(in, &view, err));
    TRY(DUCK(err, vector_set_size, out, count));
    TRY(DUCK(err, vector_get_data_mutable, out, &times));
    for (size_t row = 0; row < count; row++) {
        size_t at;
        const bool is_null = !duck_view_find(&view, row, &at);

        if (!is_null && convert(cast, ((const int64_t *)view.data)[at], (int64_t *)times + row))
            continue;
        if (!is_null && mode != DUCKDB_V2_CAST_MODE_TRY)
            return cast->factor == NS_PER_US
                       ? out_of_range(err)
                       : error_set(err, VARVE_INVALID, "the time is out of range");
        TRY(DUCK(err, vector_set_null, out, row));
    }
    return VARVE_OK;
}

static varve_status cast_rows(duckdb_v2_cast_function_exec_info_handle info, duck_context context,
                              varve_error *err)
{
    struct cast_run run;
    duck_factory factory = NULL;
    duck_chunk chunk = NULL;
    duck_vector halfway = NULL;
    void *times = NULL;
    varve_status rc;

    TRY(cast_run_read(info, &run, err));

    const struct time_cast *cast = run.data;
    if (cast->through == cast->to)
        return convert_rows(cast, run.mode, run.in, run.count, run.out, err);
    TRY(DUCK(err, context_get_factory, context, &factory));
    TRY_DONE(make_times(factory, cast->through, run.count, &chunk, &halfway, &times, err));
    TRY_DONE(convert_rows(cast, run.mode, run.in, run.count, halfway, err));
    rc = DUCK(err, vector_cast, factory, halfway, run.out, run.mode, NULL, NULL);
done:
    duckdb_v2_data_chunk_destroy(&chunk);
    return rc;
}

static void on_cast(duckdb_v2_cast_function_exec_info_handle info, duck_context context,
                    duck_error *slot)
{
    varve_error failure;

    if (cast_rows(info, context, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

/* A time plus or minus an interval. The microseconds move as DuckDB would move them. */

struct time_operator {
    const char *sign;
    type_id type;
    size_t time_argument;
};

static const struct time_operator operators[] = {
    {"+", TYPE_ID(TIMESTAMP_NS), 0},    {"+", TYPE_ID(TIMESTAMP_NS), 1},
    {"-", TYPE_ID(TIMESTAMP_NS), 0},    {"+", TYPE_ID(TIMESTAMP_TZ_NS), 0},
    {"+", TYPE_ID(TIMESTAMP_TZ_NS), 1}, {"-", TYPE_ID(TIMESTAMP_TZ_NS), 0},
};

/* The arrays have `count` items. A row that is null or infinite is all zero. */
struct moves {
    duck_factory factory;
    bool has_zone;
    size_t count;
    duckdb_v2_interval_t *steps;
    int64_t *times_us;
    int64_t *clocks_us; /* Room to work in, like the next. */
    int64_t *others_us;
};

/* From moments to what the session's clock shows at them, or back. `out` may be `in`. */
static varve_status read_clock(const struct moves *moves, bool backwards, const int64_t *in,
                               int64_t *out, varve_error *err)
{
    const type_id types[] = {TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIMESTAMP)};
    duck_chunk chunks[2] = {NULL};
    duck_vector vectors[2];
    duckdb_v2_vector_view view;
    void *times = NULL;
    varve_status rc = VARVE_OK;

    if (!moves->has_zone) {
        memmove(out, in, moves->count * sizeof *out);
        return VARVE_OK;
    }
    for (size_t i = 2; i-- > 0;)
        TRY_DONE(make_times(moves->factory, types[i != backwards], moves->count, &chunks[i],
                            &vectors[i], &times, err));
    memcpy(times, in, moves->count * sizeof *in);
    TRY_DONE(DUCK(err, vector_cast, moves->factory, vectors[0], vectors[1],
                  DUCKDB_V2_CAST_MODE_NORMAL, NULL, NULL));
    TRY_DONE(duck_view(vectors[1], &view, err));
    for (size_t row = 0; row < moves->count; row++)
        out[row] = ((const int64_t *)view.data)[view.sel ? view.sel[row] : row];
done:
    duckdb_v2_data_chunk_destroy(&chunks[0]);
    duckdb_v2_data_chunk_destroy(&chunks[1]);
    return rc;
}

/* A day that the new month lacks becomes its last. */
static int64_t add_months(int64_t clock_us, int32_t months)
{
    const int64_t day = floor_div(clock_us, US_PER_DAY);
    struct civil_date date = civil_from_days(day);
    const int32_t month = 12 * date.year + date.month - 1 + months;

    date.year = month / 12;
    date.month = month % 12 + 1;
    while (!civil_is_valid(date))
        date.day--;
    return clock_us + (days_from_civil(date) - day) * US_PER_DAY;
}

static varve_status move_months(struct moves *moves, varve_error *err)
{
    TRY(read_clock(moves, false, moves->times_us, moves->clocks_us, err));
    for (size_t row = 0; row < moves->count; row++)
        moves->clocks_us[row] = add_months(moves->clocks_us[row], moves->steps[row].months);
    TRY(read_clock(moves, true, moves->clocks_us, moves->others_us, err));
    for (size_t row = 0; row < moves->count; row++) {
        if (moves->steps[row].months)
            moves->times_us[row] = moves->others_us[row];
    }
    return VARVE_OK;
}

/* Days are 24 hours unless the clock would then show another time of day. */
static varve_status move_days(struct moves *moves, varve_error *err)
{
    TRY(read_clock(moves, false, moves->times_us, moves->clocks_us, err));
    for (size_t row = 0; row < moves->count; row++) {
        moves->times_us[row] += moves->steps[row].days * US_PER_DAY;
        moves->clocks_us[row] += moves->steps[row].days * US_PER_DAY;
    }
    TRY(read_clock(moves, false, moves->times_us, moves->others_us, err));
    for (size_t row = 0; row < moves->count; row++)
        moves->others_us[row] -= moves->clocks_us[row];
    TRY(read_clock(moves, true, moves->clocks_us, moves->clocks_us, err));
    for (size_t row = 0; row < moves->count; row++) {
        if (moves->others_us[row])
            moves->times_us[row] = moves->clocks_us[row];
    }
    return VARVE_OK;
}

static varve_status refuse_other_calendar(duck_context context, varve_error *err)
{
    duckdb_v2_config_handle config = NULL;
    struct buf calendar = {0};

    TRY(DUCK(err, context_get_config, context, &config));

    varve_status rc = duck_config_option(config, "Calendar", &calendar, err);
    if (rc == VARVE_OK && !duck_is_gregorian(buf_text(&calendar)))
        rc = error_set(err, VARVE_INVALID,
                       "days and months are added to a TIMESTAMPTZ_NS only in the Gregorian "
                       "calendar; cast it to TIMESTAMPTZ");
    buf_reset(&calendar);
    return rc;
}

static varve_status move_times(struct moves *moves, duck_context context, varve_error *err)
{
    bool has_months = false;
    bool has_days = false;

    for (size_t row = 0; row < moves->count; row++) {
        duckdb_v2_interval_t *step = &moves->steps[row];

        has_months |= step->months != 0;
        has_days |= step->days != 0;

        /* In a zone, a step back takes the hours first. */
        if (moves->has_zone && (step->months < 0 || step->days < 0 || step->micros < 0)) {
            moves->times_us[row] += step->micros;
            step->micros = 0;
        }
    }
    if (moves->has_zone && (has_months || has_days))
        TRY(refuse_other_calendar(context, err));
    TRY(DUCK(err, context_get_factory, context, &moves->factory));
    if (has_months)
        TRY(move_months(moves, err));
    if (has_days)
        TRY(move_days(moves, err));
    for (size_t row = 0; row < moves->count; row++)
        moves->times_us[row] += moves->steps[row].micros;
    return VARVE_OK;
}

static bool is_within(int64_t value, int64_t limit)
{
    return value >= -limit && value <= limit;
}

/* `views` are the times and the intervals. */
static varve_status read_moves(const duckdb_v2_vector_view views[2], int sign, struct moves *moves,
                               varve_error *err)
{
    for (size_t row = 0; row < moves->count; row++) {
        size_t at[2];

        if (!duck_view_find(&views[0], row, &at[0]) || !duck_view_find(&views[1], row, &at[1]))
            continue;

        const int64_t time = ((const int64_t *)views[0].data)[at[0]];
        const duckdb_v2_interval_t step = ((const duckdb_v2_interval_t *)views[1].data)[at[1]];
        if (is_infinite(time))
            continue;
        if (!is_within(step.months, MAX_STEP_YEARS * INT64_C(12)) ||
            !is_within(step.days, MAX_STEP_YEARS * INT64_C(366)) ||
            !is_within(step.micros, MAX_STEP_YEARS * US_PER_DAY * 366))
            return out_of_range(err);
        moves->times_us[row] = floor_div(time, NS_PER_US);
        moves->steps[row] = (duckdb_v2_interval_t){
            .months = sign * step.months, .days = sign * step.days, .micros = sign * step.micros};
    }
    return VARVE_OK;
}

static varve_status give_moved(const duckdb_v2_vector_view views[2], const struct moves *moves,
                               duck_vector out, varve_error *err)
{
    void *results = NULL;

    TRY(DUCK(err, vector_set_size, out, moves->count));
    TRY(DUCK(err, vector_get_data_mutable, out, &results));
    for (size_t row = 0; row < moves->count; row++) {
        size_t at[2];

        if (!duck_view_find(&views[0], row, &at[0]) || !duck_view_find(&views[1], row, &at[1])) {
            TRY(DUCK(err, vector_set_null, out, row));
            continue;
        }

        const int64_t time = ((const int64_t *)views[0].data)[at[0]];
        const int128 moved =
            time + (int128)(moves->times_us[row] - floor_div(time, NS_PER_US)) * NS_PER_US;
        if (!is_infinite(time) && (moved <= -INT64_MAX || moved >= INT64_MAX))
            return out_of_range(err);
        ((int64_t *)results)[row] = is_infinite(time) ? time : (int64_t)moved;
    }
    return VARVE_OK;
}

static varve_status operate(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                            varve_error *err)
{
    duckdb_v2_vector_view views[2];
    duck_vector vector = NULL;
    void *data = NULL;
    idx_t count = 0;
    varve_status rc;

    TRY(DUCK(err, scalar_function_exec_get_user_data, info, &data));
    TRY(DUCK(err, scalar_function_exec_get_row_count, info, &count));

    const struct time_operator *operation = data;
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        TRY(DUCK(err, scalar_function_exec_get_arg, info, i != operation->time_argument, &vector));
        TRY(duck_view(vector, &views[i], err));
    }
    TRY(DUCK(err, scalar_function_exec_get_result, info, &vector));

    struct moves moves = {.has_zone = operation->type == TYPE_ID(TIMESTAMP_TZ_NS), .count = count};
    TRY_DONE(MEM_NEW(moves.steps, count, err));
    TRY_DONE(MEM_NEW(moves.times_us, 3 * count, err));
    moves.clocks_us = moves.times_us + count;
    moves.others_us = moves.clocks_us + count;
    TRY_DONE(read_moves(views, *operation->sign == '-' ? -1 : 1, &moves, err));
    TRY_DONE(move_times(&moves, context, err));
    rc = give_moved(views, &moves, vector, err);
done:
    mem_free(moves.times_us);
    mem_free(moves.steps);
    return rc;
}

static void on_operate(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                       duck_error *slot)
{
    varve_error failure;

    if (operate(info, context, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static varve_status register_operator(struct engine *engine, const struct time_operator *operation,
                                      varve_error *err)
{
    struct scalar_parameter parameters[3] = {{"left", TYPE_ID(INTERVAL)},
                                             {"right", TYPE_ID(INTERVAL)}};
    const struct scalar_definition scalar = {operation->sign, parameters, operation->type,
                                             operation, on_operate};

    parameters[operation->time_argument].type = operation->type;
    return scalar_register(engine, &scalar, err);
}

varve_status nanoseconds_register(struct engine *engine, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(casts); i++) {
        const struct cast_definition cast = {casts[i].from, casts[i].to, casts[i].cost, &casts[i],
                                             on_cast};

        TRY(cast_register(engine, &cast, err));
    }
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        TRY(register_operator(engine, &operators[i], err));
    return VARVE_OK;
}
