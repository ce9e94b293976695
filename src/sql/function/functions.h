/* Our functions, as DuckDB runs them on any rows in any order. */
#ifndef SQL_FUNCTION_FUNCTIONS_H
#define SQL_FUNCTION_FUNCTIONS_H

#include "base/time_text.h"
#include "scan/aggregate/measure.h"
#include "sql/session.h"

/* The aggregates of scan/aggregate/measure.h. */
varve_status measures_register(struct engine *engine, varve_error *err);

/* COMBINE_FUNCTION(list of states, the name of a statistic or the fraction of a quantile). */
#define COMBINE_FUNCTION "varve_combine"
varve_status combine_register(struct engine *engine, varve_error *err);

/* EXACT_FUNCTION(value, table, column): the value in the column's type, as column/cast.h has it. */
#define EXACT_FUNCTION "varve_exact"
varve_status exact_register(struct engine *engine, varve_error *err);

varve_status ewma_register(struct engine *engine, varve_error *err);

/* Fails unless this argument of `function` is of a type that they take as a time. */
varve_status measures_check_time(duckdb_v2_function_bind_info_handle info, idx_t index,
                                 const char *function, int64_t *units_per_second, varve_error *err);

/* Adds the text of the argument `name`, or fails if it is not a constant. */
varve_status measures_read_constant(duckdb_v2_function_bind_info_handle info, idx_t index,
                                    const char *function, const char *name, struct buf *out,
                                    varve_error *err);

/* The scalars that finish states: counter_diff_after, counter_rate_after and those which
 * expand/steps.c writes. */
varve_status steps_register(struct engine *engine, varve_error *err);

/* The argument "#gives" of a function over steps. A call that expand.h has not seen could lose the
 * steps between buckets unnoticed, so it is refused. */
enum steps_result {
    GIVES_NOTHING,
    GIVES_FIGURE,
    GIVES_STATE
};

/* The argument by which a query says that whatever it groups by tells series apart. */
#define SEPARATE "separate"

/* Why readings have no steps between them. */
enum steps_fault {
    STEPS_MIXED = 1,      /* They are of several series. */
    STEPS_INTERLEAVED = 2 /* They are of groups whose times overlap. */
};

/* What a measure gives for GIVES_STATE, as bytes: its readings in one or more groups. All
 * zero is none. */
struct group_steps {
    struct measure_call call;
    struct measure_state state; /* Settled. */
    uint64_t series;
    uint64_t faults;
};

/* Adds readings that are all earlier, or all later. */
void group_steps_join(struct group_steps *steps, const struct group_steps *other);

/* All zero for a null. */
varve_status group_steps_read(const duckdb_v2_vector_view *view, size_t row,
                              struct group_steps *out, varve_error *err);
varve_status group_steps_append(const struct group_steps *steps, struct vector *out,
                                varve_error *err);

/* Fails for a fault, saying what to do. */
varve_status group_steps_check(const struct group_steps *steps, varve_error *err);

/* The casts of nanosecond times, and their arithmetic with intervals. */
varve_status nanoseconds_register(struct engine *engine, varve_error *err);

/* The casts from text to times without a zone, which apply an offset. */
varve_status time_offsets_register(struct engine *engine, varve_error *err);

/* CLOCK_FUNCTION(time) takes the zone off a TIMESTAMPTZ, as in UTC, and ZONED_FUNCTION(clock, like)
 * puts it back on a TIMESTAMP. With `like`, each does so only if that is a TIMESTAMPTZ. */
#define CLOCK_FUNCTION "varve_clock"
#define ZONED_FUNCTION "varve_zoned"
varve_status utc_clock_register(struct engine *engine, varve_error *err);

#define ONLY_EXPLICIT (-1)

struct cast_definition {
    DUCKDB_V2_LOGICAL_TYPE_ID from;
    DUCKDB_V2_LOGICAL_TYPE_ID to;
    int64_t cost; /* Of using it unasked, or ONLY_EXPLICIT. */
    const void *data;
    duckdb_v2_cast_function_exec_callback_fn run;
};

varve_status cast_register(struct engine *engine, const struct cast_definition *cast,
                           varve_error *err);

/* What DuckDB hands to one run of a cast. */
struct cast_run {
    void *data; /* The definition's. */
    DUCKDB_V2_CAST_MODE mode;
    duck_vector in;
    duck_vector out;
    idx_t count;
};

varve_status cast_run_read(duckdb_v2_cast_function_exec_info_handle info, struct cast_run *out,
                           varve_error *err);

/* In a zone, DuckDB's time_bucket counts hours from a midnight in winter. These, in SQL, go by the
 * local clock for the widths that divide a day into several hours each. DuckDB takes a local time
 * that comes twice for the later, so the moment before it is asked for too. */
#define LOCAL_SHIFT(width, time, zone) "time_bucket(" width ", timezone(" zone ", " time "))"
#define SHIFT_BUCKET(width, time, zone)                                       \
    "least(timezone(" zone                                                    \
    ", " LOCAL_SHIFT(width, time, zone) "), timezone(" zone ", " LOCAL_SHIFT( \
        width, time, zone) " - to_microseconds(1)) + to_microseconds(1))"
#define IS_SHIFT(width, third)                                                         \
    "(typeof(" third ") = 'VARCHAR' AND day(" width "::INTERVAL) = 0 AND epoch(" width \
    "::INTERVAL) / 3600 IN (2, 3, 4, 6, 8, 12, 24))"

static inline bool is_shift_width(int64_t us)
{
    return us > US_PER_HOUR && us % US_PER_HOUR == 0 && US_PER_DAY % us == 0;
}

/* SHIFT_BUCKET where it applies, for any arguments of time_bucket. */
#define PLAIN_BUCKET(width, time, third) "time_bucket(" width ", " time ", " third ")"
#define ANY_BUCKET(width, time, third)                                                 \
    "CASE WHEN " IS_SHIFT(width, third) " THEN cast_to_type(" SHIFT_BUCKET(            \
        width, time "::TIMESTAMPTZ",                                                   \
        third "::VARCHAR") ", " PLAIN_BUCKET(width, time, third) ") "                  \
                                                                 "ELSE " PLAIN_BUCKET( \
                                                                     width, time, third) " END"

/* Makes those of the functions written in SQL that a statement may call. */
varve_status macros_provide(varve_sql *sql, const char *text, varve_error *err);

/* If the lake has its own clock, lets the next statement read that one. */
varve_status clock_follow_lake(varve_sql *sql, varve_error *err);

/* `type` has no parameters. `fallback` is the text of a default, or NULL for none. */
varve_status signature_add(duck_factory factory, duckdb_v2_function_signature_handle signature,
                           const char *name, DUCKDB_V2_LOGICAL_TYPE_ID type, const char *fallback,
                           varve_error *err);

/* A number that can only be given by name, and is 0 if it is not. */
varve_status signature_add_named(duck_factory factory,
                                 duckdb_v2_function_signature_handle signature, const char *name,
                                 DUCKDB_V2_LOGICAL_TYPE_ID type, varve_error *err);
varve_status signature_returns(duck_factory factory, duckdb_v2_function_signature_handle signature,
                               DUCKDB_V2_LOGICAL_TYPE_ID type, varve_error *err);

struct scalar_parameter {
    const char *name; /* NULL after the last. */
    DUCKDB_V2_LOGICAL_TYPE_ID type;
};

struct scalar_definition {
    const char *name;
    const struct scalar_parameter *parameters;
    DUCKDB_V2_LOGICAL_TYPE_ID result;
    const void *data; /* For the callbacks. It must outlive the engine. */
    duckdb_v2_scalar_function_exec_callback_fn execute;
    duckdb_v2_scalar_function_resolve_types_callback_fn resolve_types; /* May be NULL. */
    bool takes_nulls; /* A null argument need not give null. */
};

varve_status scalar_register(struct engine *engine, const struct scalar_definition *scalar,
                             varve_error *err);

/* Gets the rows of a vector in any layout. */
varve_status duck_view(duck_vector vector, duckdb_v2_vector_view *out, varve_error *err);

static inline struct slice duck_view_bytes(const duckdb_v2_vector_view *view, size_t slot)
{
    const duckdb_v2_bytes *bytes = (const duckdb_v2_bytes *)view->data + slot;
    const size_t length = bytes->value.inlined.length;
    const bool is_inlined = length <= sizeof bytes->value.inlined.inlined;

    return slice_of(is_inlined ? bytes->value.inlined.inlined : bytes->value.pointer.ptr, length);
}

/* Where a row's value is among the view's data. False if it is null. */
static inline bool duck_view_find(const duckdb_v2_vector_view *view, size_t row, size_t *slot)
{
    *slot = view->sel ? view->sel[row] : row;
    return !view->validity || (view->validity[*slot / 64] >> (*slot % 64) & 1);
}

/* False, with `*out` as it was, if the row is null. */
static inline bool duck_view_integer(const duckdb_v2_vector_view *view, size_t row, int64_t *out)
{
    size_t slot;

    if (!duck_view_find(view, row, &slot))
        return false;
    *out = ((const int64_t *)view->data)[slot];
    return true;
}

/* Copies a flat vector into the rows of `to` from `offset` on. It holds 8-byte values, binary, or
 * structs or lists of those. */
varve_status duck_copy_vector(const struct vector *from, duck_vector to, size_t offset,
                              varve_error *err);

#endif
