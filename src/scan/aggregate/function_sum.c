/* count, sum and avg. */
#include "scan/aggregate/function.h"

#include "base/cpu.h"

enum {
    LANES = 16
};

/* The lanes fix the order of the additions, so both targets give the same bits. */
#define DEFINE_SUM_REALS(name, attributes, T)                     \
    attributes static double name(const T values[], size_t count) \
    {                                                             \
        double total = 0;                                         \
        size_t i = 0;                                             \
        if (count >= 2 * LANES) {                                 \
            double lanes[LANES] = {0};                            \
            for (; i + LANES <= count; i += LANES) {              \
                for (size_t lane = 0; lane < LANES; lane++)       \
                    lanes[lane] += values[i + lane];              \
            }                                                     \
            for (size_t lane = 0; lane < LANES; lane++)           \
                total += lanes[lane];                             \
        }                                                         \
        for (; i < count; i++)                                    \
            total += values[i];                                   \
        return total;                                             \
    }

/* Sums of the high and low halves cannot overflow, because a vector has under 2^31 rows. */
#define DEFINE_SUM_INTEGERS(name, attributes, T)                  \
    attributes static int128 name(const T values[], size_t count) \
    {                                                             \
        int64_t high = 0;                                         \
        int64_t low = 0;                                          \
        for (size_t i = 0; i < count; i++) {                      \
            high += (int64_t)values[i] >> 32;                     \
            low += (uint32_t)values[i];                           \
        }                                                         \
        return (int128)high * ((int64_t)1 << 32) + low;           \
    }

DEFINE_SUM_REALS(sum_floats_portable, , float)
DEFINE_SUM_REALS(sum_doubles_portable, , double)
DEFINE_SUM_INTEGERS(sum_ints_portable, , int32_t)
DEFINE_SUM_INTEGERS(sum_longs_portable, , int64_t)

#if HAVE_AVX2
DEFINE_SUM_REALS(sum_floats_avx2, TARGET_AVX2, float)
DEFINE_SUM_REALS(sum_doubles_avx2, TARGET_AVX2, double)
DEFINE_SUM_INTEGERS(sum_ints_avx2, TARGET_AVX2, int32_t)
DEFINE_SUM_INTEGERS(sum_longs_avx2, TARGET_AVX2, int64_t)
#endif

static varve_status count_bind(struct aggregate_call *call, varve_error *err)
{
    (void)err;
    call->result = *type_primitive(TYPE_LONG);
    call->state_size = sizeof(int64_t);
    return VARVE_OK;
}

static void count_update(const struct aggregate_call *call, void *state,
                         const struct aggregate_rows *rows)
{
    (void)call;
    *(int64_t *)state += (int64_t)aggregate_rows_values(rows);
}

static bool count_scatter(const struct aggregate_call *call, uint8_t *states, size_t stride,
                          const uint32_t *groups, const struct aggregate_rows *rows)
{
    const bool has_nulls = rows->values && rows->values->null_count;
    const size_t end = rows->end;

    (void)call;
    for (size_t row = rows->start; !has_nulls && row < end; row++)
        ++*(int64_t *)(states + groups[row] * stride);
    for (size_t row = rows->start; has_nulls && row < end; row++)
        *(int64_t *)(states + groups[row] * stride) += bit_get(rows->values->validity.data, row);
    return true;
}

static void count_absorb(const struct aggregate_call *call, void *state,
                         const struct aggregate_rows *counts)
{
    (void)call;
    for (size_t row = counts->start; row < counts->end; row++)
        *(uint64_t *)state += VECTOR_DATA(uint64_t, counts->values)[row];
}

static void count_merge(const struct aggregate_call *call, void *state, const void *later)
{
    (void)call;
    *(int64_t *)state += *(const int64_t *)later;
}

static varve_status count_finish(const struct aggregate_call *call, const void *state,
                                 struct vector *out, varve_error *err)
{
    (void)call;
    return result_append(out, state, sizeof(int64_t), err);
}

const struct aggregate_function FUNCTION_COUNT = {
    .name = "count",
    .bind = count_bind,
    .update = count_update,
    .scatter = count_scatter,
    .merge = count_merge,
    .finish = count_finish,
    .partials = {&FUNCTION_COUNT},
    .absorb = count_absorb,
};

struct sum_state {
    int64_t count;
    union {
        double real;
        int128 integer;
    };
    bool overflowed; /* Only sums of decimals have this member. */
};

static void add_decimal(struct sum_state *sum, int128 value)
{
    int128 total;

    sum->overflowed |= __builtin_add_overflow(sum->integer, value, &total);
    sum->integer = total;
}

/* A vector's worth of values with up to 28 digits cannot overflow. */
static void add_decimals(struct sum_state *sum, const int128 *values, size_t count, int32_t digits)
{
    uint128 total = 0;

    for (size_t i = 0; digits > 28 && i < count; i++)
        add_decimal(sum, values[i]);
    for (size_t i = 0; digits <= 28 && i < count; i++)
        total += (uint128)values[i];
    add_decimal(sum, (int128)total);
}

static void add_total(const struct aggregate_call *call, struct sum_state *sum, int128 total)
{
    if (call->input->type.kind == TYPE_DECIMAL)
        add_decimal(sum, total);
    else
        sum->integer += total;
}

static varve_status check_sum(const struct aggregate_call *call, const struct sum_state *sum,
                              varve_error *err)
{
    if (call->input->type.kind != TYPE_DECIMAL || !sum->overflowed)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "Overflow in the sum of '%s'", call->input->name);
}

static varve_status sum_bind(struct aggregate_call *call, varve_error *err)
{
    const struct type *type = &call->input->type;

    if (!type_is_number(type))
        return aggregate_call_refuse(call, err);
    call->state_size = type->kind == TYPE_DECIMAL ? sizeof(struct sum_state)
                                                  : offsetof(struct sum_state, overflowed);
    call->result = *type_primitive(TYPE_DOUBLE);
    if (call->function == &FUNCTION_SUM && !type_is_floating(type))
        call->result = (struct type){.kind = TYPE_DECIMAL, .precision = 38, .scale = type->scale};
    return VARVE_OK;
}

static void sum_update(const struct aggregate_call *call, void *state,
                       const struct aggregate_rows *rows)
{
    const struct vector *values = rows->values;
    const size_t count = rows->end - rows->start;
    struct sum_state *sum = state;

    sum->count += (int64_t)aggregate_rows_values(rows);
    switch (call->input->type.kind) {
    case TYPE_DOUBLE:
        sum->real += count < 2 * LANES
                         ? sum_doubles_portable(VECTOR_DATA(double, values) + rows->start, count)
                         : CPU_PICK(sum_doubles)(VECTOR_DATA(double, values) + rows->start, count);
        break;
    case TYPE_FLOAT:
        sum->real += CPU_PICK(sum_floats)(VECTOR_DATA(float, values) + rows->start, count);
        break;
    case TYPE_INT:
        sum->integer += CPU_PICK(sum_ints)(VECTOR_DATA(int32_t, values) + rows->start, count);
        break;
    case TYPE_DECIMAL:
        add_decimals(sum, VECTOR_DATA(int128, values) + rows->start, count,
                     call->input->type.precision);
        break;
    default:
        sum->integer += CPU_PICK(sum_longs)(VECTOR_DATA(int64_t, values) + rows->start, count);
    }
}

#define SCATTER_SUM(T, member)                                                       \
    for (size_t row = rows->start; row < end; row++) {                               \
        struct sum_state *sum = (struct sum_state *)(states + groups[row] * stride); \
        sum->count += !validity || bit_get(validity, row);                           \
        sum->member += ((const T *)values)[row];                                     \
    }

static bool sum_scatter(const struct aggregate_call *call, uint8_t *states, size_t stride,
                        const uint32_t *groups, const struct aggregate_rows *rows)
{
    const uint8_t *validity = rows->values->null_count ? rows->values->validity.data : NULL;
    const void *values = rows->values->values.data;
    const enum type_kind kind = call->input->type.kind;
    const size_t end = rows->end;

    if (kind == TYPE_DOUBLE)
        SCATTER_SUM(double, real)
    else if (kind == TYPE_FLOAT)
        SCATTER_SUM(float, real)
    else if (kind == TYPE_INT)
        SCATTER_SUM(int32_t, integer)
    else if (kind == TYPE_LONG)
        SCATTER_SUM(int64_t, integer)
    return kind != TYPE_DECIMAL;
}

static void add_sums(const struct aggregate_call *call, struct sum_state *sum,
                     const struct aggregate_rows *sums)
{
    if (type_is_floating(&call->input->type)) {
        sum->real += CPU_PICK(sum_doubles)(VECTOR_DATA(double, sums->values) + sums->start,
                                           sums->end - sums->start);
        return;
    }
    for (size_t row = sums->start; row < sums->end; row++)
        add_total(call, sum, VECTOR_DATA(int128, sums->values)[row]);
}

/* A sum needs its count only to tell whether there were values. */
static void sum_absorb(const struct aggregate_call *call, void *state,
                       const struct aggregate_rows *partials)
{
    struct sum_state *sum = state;

    add_sums(call, sum, &partials[0]);
    sum->count += (int64_t)aggregate_rows_values(&partials[0]);
}

static void avg_absorb(const struct aggregate_call *call, void *state,
                       const struct aggregate_rows *partials)
{
    struct sum_state *sum = state;

    add_sums(call, sum, &partials[0]);
    count_absorb(call, &sum->count, &partials[1]);
}

static void sum_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct sum_state *other = later;
    struct sum_state *sum = state;

    sum->count += other->count;
    if (type_is_floating(&call->input->type))
        sum->real += other->real;
    else
        add_total(call, sum, other->integer);
    if (call->input->type.kind == TYPE_DECIMAL)
        sum->overflowed |= other->overflowed;
}

static varve_status sum_finish(const struct aggregate_call *call, const void *state,
                               struct vector *out, varve_error *err)
{
    const struct sum_state *sum = state;

    if (sum->count == 0)
        return vector_append_nulls(out, 1, err);
    if (type_is_floating(&call->input->type))
        return result_append(out, &sum->real, sizeof sum->real, err);
    TRY(check_sum(call, sum, err));
    return result_append(out, &sum->integer, sizeof sum->integer, err);
}

static varve_status avg_finish(const struct aggregate_call *call, const void *state,
                               struct vector *out, varve_error *err)
{
    const struct sum_state *sum = state;

    if (sum->count == 0)
        return vector_append_nulls(out, 1, err);
    TRY(check_sum(call, sum, err));

    long double divisor = (long double)sum->count;
    for (int32_t i = 0; i < call->input->type.scale; i++)
        divisor *= 10;

    const double mean = type_is_floating(&call->input->type)
                            ? sum->real / (double)sum->count
                            : (double)((long double)sum->integer / divisor);
    return result_append(out, &mean, sizeof mean, err);
}

const struct aggregate_function FUNCTION_SUM = {
    .name = "sum",
    .bind = sum_bind,
    .shares_state = true,
    .update = sum_update,
    .scatter = sum_scatter,
    .merge = sum_merge,
    .finish = sum_finish,
    .partials = {&FUNCTION_SUM},
    .absorb = sum_absorb,
};

const struct aggregate_function FUNCTION_AVG = {
    .name = "avg",
    .bind = sum_bind,
    .shares_state = true,
    .update = sum_update,
    .scatter = sum_scatter,
    .merge = sum_merge,
    .finish = avg_finish,
    .partials = {&FUNCTION_SUM, &FUNCTION_COUNT},
    .absorb = avg_absorb,
};
