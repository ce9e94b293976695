/* Variance, covariance, correlation and regression. */
#include "scan/aggregate/function.h"

#include "base/mem.h"

#define BLOCK 1024

#define MEMBER(name, kind)                          \
    {                                               \
#name, kind, offsetof(struct moments, name) \
    }

static const struct state_member MEMBERS[] = {
    MEMBER(count, MEMBER_COUNT), MEMBER(mean_y, MEMBER_REAL), MEMBER(yy, MEMBER_REAL),
    MEMBER(mean_x, MEMBER_REAL), MEMBER(xx, MEMBER_REAL),     MEMBER(xy, MEMBER_REAL),
};

static varve_status bind(struct aggregate_call *call, varve_error *err)
{
    (void)err;
    call->parameter = statistic_find(call->function->name);
    call->result = *type_primitive(call->parameter == STATISTIC_COUNT ? TYPE_BINARY : TYPE_DOUBLE);
    call->state_size = call->second ? sizeof(struct moments) : MOMENTS_OF_ONE_SIZE;
    return VARVE_OK;
}

static void mark_nulls(const struct vector *column, size_t start, size_t count, uint64_t *nulls)
{
    uint8_t valid[BLOCK / 8];

    if (!column->null_count)
        return;
    memset(valid, 0xFF, sizeof valid);
    bitmap_copy(valid, 0, column->validity.data, start, count);
    for (size_t word = 0; 64 * word < count; word++)
        nulls[word] |= ~load_u64(valid + 8 * word);
}

static void update(const struct aggregate_call *call, void *state,
                   const struct aggregate_rows *rows)
{
    const struct vector *second = call->second ? rows->second : rows->values;
    const double *ys = VECTOR_DATA(double, rows->values);
    const double *xs = VECTOR_DATA(double, second);

    if (!rows->values->null_count && !second->null_count) {
        moments_add(state, ys + rows->start, call->second ? xs + rows->start : NULL,
                    rows->end - rows->start);
        return;
    }
    for (size_t start = rows->start; start < rows->end; start += BLOCK) {
        const size_t count = MIN(rows->end - start, BLOCK);
        uint64_t nulls[BLOCK / 64] = {0};
        double kept_ys[BLOCK];
        double kept_xs[BLOCK];
        size_t kept = count;

        mark_nulls(rows->values, start, count, nulls);
        mark_nulls(second, start, count, nulls);
        memcpy(kept_ys, ys + start, count * sizeof *ys);
        memcpy(kept_xs, xs + start, count * sizeof *xs);

        /* Order does not matter, so the last row fills each hole, from the last hole back. */
        for (size_t word = (count + 63) / 64; word-- > 0;) {
            while (nulls[word]) {
                const size_t bit = bit_width(nulls[word]) - 1;

                nulls[word] ^= (uint64_t)1 << bit;
                kept--;
                kept_ys[64 * word + bit] = kept_ys[kept];
                kept_xs[64 * word + bit] = kept_xs[kept];
            }
        }
        moments_add(state, kept_ys, call->second ? kept_xs : NULL, kept);
    }
}

static void merge(const struct aggregate_call *call, void *state, const void *later)
{
    moments_merge(state, later, call->second != NULL);
}

static varve_status finish(const struct aggregate_call *call, const void *state, struct vector *out,
                           varve_error *err)
{
    double result;

    if (call->parameter == STATISTIC_COUNT) {
        const struct value bytes = {.bytes = slice_of(state, call->state_size)};

        return vector_append_value(out, &bytes, 1, err);
    }
    if (!moments_finish(state, (enum statistic)call->parameter, &result))
        return vector_append_nulls(out, 1, err);
    return result_append(out, &result, sizeof result, err);
}

#define FUNCTION(its_name)                                                         \
    .name = (its_name), .takes_doubles = true, .shares_state = true, .bind = bind, \
    .update = update, .merge = merge, .finish = finish, .members = MEMBERS
#define OF_ONE(name)                                                         \
    {                                                                        \
        FUNCTION(name), .member_count = 3, .stored_as = &FUNCTION_MOMENTS[0] \
    }
#define OF_TWO(name)                                                             \
    {                                                                            \
        FUNCTION(name), .takes_second = true, .member_count = COUNT_OF(MEMBERS), \
                        .stored_as = &FUNCTION_MOMENTS[1]                        \
    }

/* The first two give the bytes of the state, for SQL to merge. */
const struct aggregate_function FUNCTION_MOMENTS[2 + STATISTIC_COUNT] = {
    OF_ONE("moments"),     OF_TWO("comoments"),  OF_ONE("var_samp"),       OF_ONE("var_pop"),
    OF_ONE("stddev_samp"), OF_ONE("stddev_pop"), OF_TWO("covar_samp"),     OF_TWO("covar_pop"),
    OF_TWO("corr"),        OF_TWO("regr_slope"), OF_TWO("regr_intercept"), OF_TWO("regr_r2"),
    OF_TWO("regr_sxx"),    OF_TWO("regr_syy"),   OF_TWO("regr_sxy"),
};
