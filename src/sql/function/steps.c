/* The scalars that take the states of the functions over steps. Those whose names start with varve_
 * are written by expand/steps.c, expand/guards.c and gapfill.c. */
#include "sql/function/functions.h"

#include "base/mem.h"
#include "base/time_text.h"

#define MAX_PARAMETERS 6

void group_steps_join(struct group_steps *steps, const struct group_steps *other)
{
    if (!steps->state.started || !other->state.started) {
        *steps = *(steps->state.started ? steps : other);
        return;
    }

    const bool is_later = other->state.first.time > steps->state.first.time;
    struct measure_state joined = is_later ? steps->state : other->state;
    const struct measure_state *later = is_later ? &other->state : &steps->state;

    steps->faults |= other->faults | (other->series != steps->series ? STEPS_MIXED : 0) |
                     (joined.last.time >= later->first.time ? STEPS_INTERLEAVED : 0);
    measure_merge(&steps->call, &joined, later);
    steps->state = joined;
}

static varve_status read_bytes(const duckdb_v2_vector_view *view, size_t row, void *out,
                               size_t size, bool *found, varve_error *err)
{
    size_t slot;

    *found = duck_view_find(view, row, &slot);
    if (!*found)
        return VARVE_OK;

    const struct slice bytes = duck_view_bytes(view, slot);
    if (bytes.length != size)
        return error_set(err, VARVE_INVALID, "a counter's state must come from counter_state");
    memcpy(out, bytes.data, size);
    return VARVE_OK;
}

/* A struct group_steps with no pointer, flag or padding, since a query can hand in any bytes. */
struct steps_bytes {
    uint64_t measure;
    uint64_t rule;
    int64_t units_per_second;
    uint64_t longest;
    double level;
    uint64_t changed;
    struct reading first;
    struct reading last;
    double total;
    int64_t head_end;
    int64_t tail_start;
    uint64_t series;
    uint64_t faults;
};

varve_status group_steps_append(const struct group_steps *steps, struct vector *out,
                                varve_error *err)
{
    const struct measure_call *call = &steps->call;
    const struct measure_state *state = &steps->state;

    if (!state->started)
        return vector_append_nulls(out, 1, err);

    const struct steps_bytes bytes = {(uint64_t)(call->measure - MEASURES),
                                      call->rule,
                                      call->units_per_second,
                                      call->longest,
                                      call->level,
                                      state->changed,
                                      state->first,
                                      state->last,
                                      state->total,
                                      state->head_end,
                                      state->tail_start,
                                      steps->series,
                                      steps->faults};
    return vector_append_value(out, &(struct value){.bytes = slice_of(&bytes, sizeof bytes)}, 1,
                               err);
}

varve_status group_steps_read(const duckdb_v2_vector_view *view, size_t row,
                              struct group_steps *out, varve_error *err)
{
    struct steps_bytes bytes;
    bool found;

    *out = (struct group_steps){0};
    TRY(read_bytes(view, row, &bytes, sizeof bytes, &found, err));
    if (!found)
        return VARVE_OK;
    if (bytes.measure >= MEASURE_COUNT || !measure_follows(&MEASURES[bytes.measure]) ||
        bytes.rule >= RULE_EXTREMES || bytes.units_per_second < 1 ||
        bytes.units_per_second > NS_PER_SECOND)
        return error_set(err, VARVE_INVALID, "this is not the state of a function over steps");
    *out = (struct group_steps){
        {&MEASURES[bytes.measure], bytes.rule, bytes.units_per_second, bytes.longest, bytes.level},
        {.started = true,
         .changed = bytes.changed,
         .first = bytes.first,
         .last = bytes.last,
         .total = bytes.total,
         .head_end = bytes.head_end,
         .tail_start = bytes.tail_start},
        bytes.series,
        bytes.faults};
    return VARVE_OK;
}

varve_status group_steps_check(const struct group_steps *steps, varve_error *err)
{
    if (steps->faults & STEPS_MIXED) {
        return error_set(err, VARVE_INVALID,
                         "%s follows one series at a time, but was given several; group by the "
                         "series key too, and combine the series in an outer query",
                         steps->call.measure->name);
    }
    if (steps->faults) {
        return error_set(err, VARVE_INVALID,
                         "%s needs time buckets that follow one another, but the times of these "
                         "groups overlap; group by buckets and combine them in an outer query, or "
                         "cast a time that tells series apart to VARCHAR",
                         steps->call.measure->name);
    }
    return VARVE_OK;
}

static varve_status append_integer(struct vector *out, int64_t value, varve_error *err)
{
    return vector_append_value(out, &(struct value){.integer = value}, 1, err);
}

static varve_status append_number(struct vector *out, bool is_known, double number,
                                  varve_error *err)
{
    return vector_append_value(out, &(struct value){.is_null = !is_known, .real = number}, 1, err);
}

static varve_status finish_counter(enum measure_id id, const duckdb_v2_vector_view *views,
                                   size_t row, struct vector *out, varve_error *err)
{
    struct counter_summary own;
    struct counter_summary earlier;
    bool has_own;
    bool has_earlier;
    double number = 0;

    TRY(read_bytes(&views[0], row, &own, sizeof own, &has_own, err));
    TRY(read_bytes(&views[1], row, &earlier, sizeof earlier, &has_earlier, err));
    has_own = has_own &&
              counter_summary_finish(&MEASURES[id], &own, has_earlier ? &earlier : NULL, &number);
    return append_number(out, has_own, number, err);
}

static varve_status diff_after(const duckdb_v2_vector_view *views, size_t row, struct vector *out,
                               varve_error *err)
{
    return finish_counter(MEASURE_COUNTER_DIFF, views, row, out, err);
}

static varve_status rate_after(const duckdb_v2_vector_view *views, size_t row, struct vector *out,
                               varve_error *err)
{
    return finish_counter(MEASURE_COUNTER_RATE, views, row, out, err);
}

/* An edge matters if there are readings beyond it. It lies within the step to them. */
static bool read_edge(const duckdb_v2_vector_view *view, size_t row,
                      const struct measure_state *earlier, const struct measure_state *later,
                      int64_t *edge)
{
    return !earlier->started || !later->started ||
           (duck_view_integer(view, row, edge) && earlier->last.time < *edge &&
            *edge <= later->first.time);
}

static varve_status finish_steps(const duckdb_v2_vector_view *views, size_t row, struct vector *out,
                                 varve_error *err)
{
    struct group_steps own;
    struct group_steps before;
    struct group_steps after;
    double number = 0;

    TRY(group_steps_read(&views[0], row, &own, err));
    TRY(group_steps_read(&views[1], row, &before, err));
    TRY(group_steps_read(&views[2], row, &after, err));
    if (!own.state.started)
        return vector_append_nulls(out, 1, err);

    struct group_steps series = own;
    group_steps_join(&series, &before);
    group_steps_join(&series, &after);
    TRY(group_steps_check(&series, err));

    struct measure_setting setting = {before.state, after.state, INT64_MIN, INT64_MAX};
    if (own.call.rule != RULE_RESETS &&
        (!read_edge(&views[3], row, &before.state, &own.state, &setting.start) ||
         !read_edge(&views[4], row, &own.state, &after.state, &setting.end))) {
        return error_set(err, VARVE_INVALID,
                         "%s needs the edges of its time buckets; group by an expression of its "
                         "time alone, such as time_bucket(INTERVAL 1 HOUR, ts), or cast a time "
                         "that tells series apart to VARCHAR",
                         own.call.measure->name);
    }
    measure_follow(&own.call, &own.state, &setting);

    const bool is_known = measure_number(&own.call, &own.state, &number);
    return append_number(out, is_known, number, err);
}

/* Between units that are powers of ten. False if the time does not fit. */
static bool refine(int64_t *time, int64_t units_per_second, int64_t finer)
{
    return !__builtin_mul_overflow(*time, finer / units_per_second, time);
}

/* The figure of a bucket without readings. The arguments are a measure, its argument, the states
 * from counter_state of the buckets on either side, and the edges in microseconds. */
static varve_status between_readings(const duckdb_v2_vector_view *views, size_t row,
                                     struct vector *out, varve_error *err)
{
    struct counter_summary before;
    struct counter_summary after;
    struct measure_call call;
    char argument[TIME_TEXT_SIZE] = "";
    int64_t id = 0;
    int64_t start = 0;
    int64_t end = 0;
    size_t slot;
    bool found[2];

    TRY(read_bytes(&views[2], row, &before, sizeof before, &found[0], err));
    TRY(read_bytes(&views[3], row, &after, sizeof after, &found[1], err));
    if (!found[0] || !found[1] || before.last.time >= after.first.time ||
        !duck_view_integer(&views[0], row, &id) || !duck_view_find(&views[1], row, &slot) ||
        !duck_view_integer(&views[4], row, &start) || !duck_view_integer(&views[5], row, &end))
        return vector_append_nulls(out, 1, err);

    const struct slice text = duck_view_bytes(&views[1], slot);
    const int64_t units = MAX(before.units_per_second, US_PER_SECOND);
    if (id < 0 || id >= MEASURE_COUNT || !measure_has_curve(&MEASURES[id]) ||
        before.units_per_second < 1 || units > NS_PER_SECOND || text.length >= sizeof argument)
        return error_set(err, VARVE_INVALID, "these are not the readings around a bucket");
    memcpy(argument, text.data, text.length);
    TRY(measure_bind(&call, &MEASURES[id], units, argument, err));

    const bool is_within = refine(&before.last.time, before.units_per_second, units) &&
                           refine(&after.first.time, before.units_per_second, units) &&
                           refine(&start, US_PER_SECOND, units) &&
                           refine(&end, US_PER_SECOND, units) && before.last.time < start &&
                           start < end && end <= after.first.time;
    return append_number(
        out, is_within,
        is_within ? measure_within_step(&call, before.last, after.first, start, end) : 0, err);
}

/* The roundest time above `low` and up to `high`, which is where buckets tend to start. */
static int64_t guess_edge(int64_t low, int64_t high, int64_t units_per_second)
{
    static const int64_t seconds[] = {86400, 3600, 1800, 900, 300, 60, 30, 10, 5, 1};

    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        const int64_t width = seconds[i] * units_per_second;
        const int128 round = (int128)high - (high % width + width) % width;

        if (round > low)
            return (int64_t)round;
    }
    return high;
}

/* The times of the readings on either side of a step, a guess at an edge between them, and how
 * often the step must be halved to find one. */
static varve_status describe_step(const duckdb_v2_vector_view *views, size_t row,
                                  struct vector *out, varve_error *err)
{
    struct group_steps earlier;
    struct group_steps later;

    TRY(group_steps_read(&views[0], row, &earlier, err));
    TRY(group_steps_read(&views[1], row, &later, err));
    if (!earlier.state.started || !later.state.started)
        return vector_append_nulls(out, 1, err);

    const int64_t low = earlier.state.last.time;
    const int64_t high = later.state.first.time;
    const int64_t members[] = {low, high, guess_edge(low, high, later.call.units_per_second),
                               low < high ? bit_width((uint64_t)high - (uint64_t)low) : 0};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        TRY(append_integer(&out->children[i], members[i], err));
    return vector_extend(out, NULL, 0, 1, err);
}

/* Every type of timestamp is 64 bits. */
static varve_status as_time(const duckdb_v2_vector_view *views, size_t row, struct vector *out,
                            varve_error *err)
{
    int64_t units;

    return duck_view_integer(&views[0], row, &units) ? append_integer(out, units, err)
                                                     : vector_append_nulls(out, 1, err);
}

/* DuckDB's error() would keep the rest of the query from using the call's alias. */
static varve_status refuse_division(const duckdb_v2_vector_view *views, size_t row,
                                    struct vector *out, varve_error *err)
{
    size_t slot;

    if (!duck_view_find(&views[0], row, &slot) || !((const bool *)views[0].data)[slot])
        return vector_append_nulls(out, 1, err);
    return error_set(err, VARVE_INVALID,
                     "a function over steps would lose or repeat steps, since its groups or "
                     "partitions divide a series; GROUP BY the series key and an expression of the "
                     "time, or use time_in_state for a state; to take each part as a series of its "
                     "own, add the argument " SEPARATE " => true");
}

static const struct type STEP = {
    .kind = TYPE_STRUCT,
    .field_count = 4,
    .fields = (struct field *)(const struct field[]){{.name = "low", .type = {TYPE_LONG}},
                                                     {.name = "high", .type = {TYPE_LONG}},
                                                     {.name = "guess", .type = {TYPE_LONG}},
                                                     {.name = "halvings", .type = {TYPE_LONG}}},
};
static const struct type NUMBER = {TYPE_DOUBLE};
static const struct type UNITS = {TYPE_LONG};

#define STATE(name)         \
    {                       \
        name, TYPE_ID(BLOB) \
    }

static const struct scalar {
    const char *name;
    varve_status (*compute)(const duckdb_v2_vector_view *views, size_t row, struct vector *out,
                            varve_error *err);
    const struct type *result;
    const char *result_in_sql; /* NULL for the type of the second argument. */
    struct scalar_parameter parameters[MAX_PARAMETERS + 1];
} scalars[] = {
    {"counter_diff_after", diff_after, &NUMBER, "DOUBLE", {STATE("state"), STATE("earlier")}},
    {"counter_rate_after", rate_after, &NUMBER, "DOUBLE", {STATE("state"), STATE("earlier")}},
    {"varve_finish_steps",
     finish_steps,
     &NUMBER,
     "DOUBLE",
     {STATE("own"),
      STATE("before"),
      STATE("after"),
      {"start", TYPE_ID(BIGINT)},
      {"end", TYPE_ID(BIGINT)}}},
    {"varve_between_readings",
     between_readings,
     &NUMBER,
     "DOUBLE",
     {{"measure", TYPE_ID(BIGINT)},
      {"argument", TYPE_ID(VARCHAR)},
      STATE("before"),
      STATE("after"),
      {"start", TYPE_ID(BIGINT)},
      {"end", TYPE_ID(BIGINT)}}},
    {"varve_step",
     describe_step,
     &STEP,
     "STRUCT(low BIGINT, high BIGINT, guess BIGINT, halvings BIGINT)",
     {STATE("earlier"), STATE("later")}},
    {"varve_refuse_division", refuse_division, &NUMBER, "DOUBLE", {{"divides", TYPE_ID(BOOLEAN)}}},
    {"varve_as_time",
     as_time,
     &UNITS,
     NULL,
     {{"units", TYPE_ID(BIGINT)}, {"example", TYPE_ID(ANY)}}},
};

static varve_status compute_rows(duckdb_v2_scalar_function_exec_info_handle info, varve_error *err)
{
    duckdb_v2_vector_view views[MAX_PARAMETERS];
    struct vector results = {0};
    duck_vector vector = NULL;
    void *data = NULL;
    idx_t count = 0;
    varve_status rc;

    TRY(DUCK(err, scalar_function_exec_get_user_data, info, &data));
    TRY(DUCK(err, scalar_function_exec_get_row_count, info, &count));

    const struct scalar *scalar = data;
    for (size_t i = 0; scalar->parameters[i].name; i++) {
        TRY(DUCK(err, scalar_function_exec_get_arg, info, i, &vector));
        TRY(duck_view(vector, &views[i], err));
    }
    TRY_DONE(vector_init(&results, scalar->result, VECTOR_FLAT, err));
    for (size_t row = 0; row < count; row++)
        TRY_DONE(scalar->compute(views, row, &results, err));
    TRY_DONE(DUCK(err, scalar_function_exec_get_result, info, &vector));
    rc = duck_copy_vector(&results, vector, 0, err);
done:
    vector_reset(&results);
    return rc;
}

static void on_execute(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                       duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (compute_rows(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static varve_status declare_result(duckdb_v2_function_bind_info_handle info,
                                   duckdb_v2_scalar_function_resolve_types_info_handle result,
                                   duck_context context, varve_error *err)
{
    duck_factory factory = NULL;
    duck_type type = NULL;
    void *data = NULL;

    TRY(DUCK(err, function_bind_get_user_data, info, &data));

    const struct scalar *scalar = data;
    if (scalar->result_in_sql) {
        TRY(DUCK(err, context_get_factory, context, &factory));
        TRY(DUCK(err, factory_create_type_from_text, factory, DUCK_TEXT(scalar->result_in_sql),
                 &type));
    } else {
        TRY(measures_check_time(info, 1, "a function over steps", &(int64_t){0}, err));
        TRY(DUCK(err, function_bind_get_arg_type, info, 1, &type));
    }

    const varve_status rc = DUCK(err, scalar_function_resolve_types_set_return_type, result, type);
    duckdb_v2_logical_type_destroy(&type);
    return rc;
}

static void on_bind(duckdb_v2_function_bind_info_handle info,
                    duckdb_v2_scalar_function_resolve_types_info_handle result,
                    duck_context context, duck_error *slot)
{
    varve_error failure;

    if (declare_result(info, result, context, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

varve_status steps_register(struct engine *engine, varve_error *err)
{
    for (const struct scalar *each = scalars; each < scalars + COUNT_OF(scalars); each++) {
        const struct scalar_definition definition = {
            .name = each->name,
            .parameters = each->parameters,
            .result = each->result == &NUMBER ? TYPE_ID(DOUBLE) : TYPE_ID(ANY),
            .data = each,
            .execute = on_execute,
            .resolve_types = on_bind,
            .takes_nulls = true,
        };

        TRY(scalar_register(engine, &definition, err));
    }
    return VARVE_OK;
}
