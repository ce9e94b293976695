#include "scan/aggregate/moments.h"

#include <math.h>
#include <strings.h>

#include "base/cpu.h"
#include "base/mem.h"
#include "column/grow.h"

enum {
    LANES = 8,
    BLOCK = 1024 /* Bounds how far a block's first value can be from its mean. */
};

enum statistic statistic_find(const char *name)
{
    static const char *const names[STATISTIC_COUNT] = {
        "var_samp",  "var_pop",  "stddev_samp", "stddev_pop",     "covar_samp",
        "covar_pop", "corr",     "regr_slope",  "regr_intercept", "regr_r2",
        "regr_sxx",  "regr_syy", "regr_sxy",
    };
    enum statistic found = 0;

    while (found < STATISTIC_COUNT && strcasecmp(names[found], name) != 0)
        found++;
    return found;
}

void moments_merge(struct moments *moments, const struct moments *other, bool of_two)
{
    if (other->count == 0)
        return;
    if (moments->count == 0) {
        memcpy(moments, other, of_two ? sizeof *other : MOMENTS_OF_ONE_SIZE);
        return;
    }

    const double share = (double)other->count / (double)(moments->count + other->count);
    const double weight = (double)moments->count * share;
    const double dy = other->mean_y - moments->mean_y;

    moments->count += other->count;
    moments->mean_y += dy * share;
    moments->yy += other->yy + dy * dy * weight;
    if (!of_two)
        return;

    const double dx = other->mean_x - moments->mean_x;
    moments->mean_x += dx * share;
    moments->xx += other->xx + dx * dx * weight;
    moments->xy += other->xy + dx * dy * weight;
}

/* Sums of the distances from a block's first values, and of their products. */
struct sums {
    double y[LANES];
    double yy[LANES];
    double x[LANES];
    double xx[LANES];
    double xy[LANES];
};

ALWAYS_INLINE void add_row(struct sums *sums, size_t lane, const double *ys, const double *xs,
                           size_t row, bool of_two)
{
    const double y = ys[row] - ys[0];
    const double x = of_two ? xs[row] - xs[0] : 0;

    sums->y[lane] += y;
    sums->yy[lane] += y * y;
    if (of_two) {
        sums->x[lane] += x;
        sums->xx[lane] += x * x;
        sums->xy[lane] += x * y;
    }
}

static double about_means(double products, double sum_a, double sum_b, double count)
{
    const bool overflowed = isinf(products) && isfinite(sum_a) && isfinite(sum_b);

    return overflowed ? products : products - sum_a * (sum_b / count);
}

/* The lanes fix the order of the additions, so both targets give the same bits. */
ALWAYS_INLINE struct moments measure_block(const double *ys, const double *xs, size_t count,
                                           bool of_two)
{
    const double n = (double)count;
    struct sums sums = {0};
    struct sums total = {0};
    size_t row = 0;

    for (; row + LANES <= count; row += LANES) {
#pragma GCC unroll 1
        for (size_t lane = 0; lane < LANES; lane++)
            add_row(&sums, lane, ys, xs, row + lane, of_two);
    }
    for (size_t lane = 0; row && lane < LANES; lane++) {
        total.y[0] += sums.y[lane];
        total.yy[0] += sums.yy[lane];
        total.x[0] += sums.x[lane];
        total.xx[0] += sums.xx[lane];
        total.xy[0] += sums.xy[lane];
    }
    for (; row < count; row++)
        add_row(&total, 0, ys, xs, row, of_two);
    return (struct moments){
        .count = (int64_t)count,
        .mean_y = ys[0] + total.y[0] / n,
        .yy = about_means(total.yy[0], total.y[0], total.y[0], n),
        .mean_x = of_two ? xs[0] + total.x[0] / n : 0,
        .xx = about_means(total.xx[0], total.x[0], total.x[0], n),
        .xy = about_means(total.xy[0], total.x[0], total.y[0], n),
    };
}

#define DEFINE_MEASURE(name, attributes)                                                      \
    attributes static struct moments name(const double *ys, const double *xs, size_t count)   \
    {                                                                                         \
        return xs ? measure_block(ys, xs, count, true) : measure_block(ys, xs, count, false); \
    }

DEFINE_MEASURE(measure_portable, )
#if HAVE_AVX2
DEFINE_MEASURE(measure_avx2, TARGET_AVX2)
#endif

void moments_add(struct moments *moments, const double *ys, const double *xs, size_t count)
{
    for (size_t done = 0; done < count; done += BLOCK) {
        const struct moments block =
            CPU_PICK(measure)(ys + done, xs ? xs + done : NULL, MIN(count - done, BLOCK));

        moments_merge(moments, &block, xs != NULL);
    }
}

static bool finish_pairs(const struct moments *moments, enum statistic statistic, double var_y,
                         double *out)
{
    const double n = (double)moments->count;
    const double var_x = moments->count > 1 ? moments->xx / n : 0;
    const double covariance = moments->xy / n;
    const double spreads = sqrt(var_x) * sqrt(var_y);
    const double correlation = spreads != 0 ? covariance / spreads : NAN;
    const double slope = var_x != 0 ? covariance / var_x : NAN;

    switch (statistic) {
    case STATISTIC_COVAR_SAMP:
        *out = moments->xy / (n - 1);
        return moments->count > 1;
    case STATISTIC_COVAR_POP:
        *out = covariance;
        return true;
    case STATISTIC_CORR:
        *out = correlation;
        return true;
    case STATISTIC_REGR_SLOPE:
        *out = slope;
        return true;
    case STATISTIC_REGR_INTERCEPT:
        *out = moments->mean_y - slope * moments->mean_x;
        return !isnan(slope);
    case STATISTIC_REGR_R2:
        *out = var_y == 0 ? 1 : correlation * correlation;
        return var_x != 0;
    case STATISTIC_REGR_SXX:
        *out = n * var_x;
        return true;
    case STATISTIC_REGR_SYY:
        *out = n * var_y;
        return true;
    default:
        *out = moments->xy;
        return true;
    }
}

bool moments_finish(const struct moments *moments, enum statistic statistic, double *out)
{
    const bool of_sample = statistic == STATISTIC_VAR_SAMP || statistic == STATISTIC_STDDEV_SAMP;

    if (moments->count <= of_sample)
        return false;

    const double variance =
        moments->count > 1 ? moments->yy / (double)(moments->count - of_sample) : 0;
    if (statistic >= STATISTIC_COVAR_SAMP)
        return finish_pairs(moments, statistic, variance, out);
    *out = statistic >= STATISTIC_STDDEV_SAMP ? sqrt(variance) : variance;
    return true;
}
