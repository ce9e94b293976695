/* Means and sums of squared deviations, which merge without the loss that sums of squares suffer,
 * and the statistics that follow from them. The scan and SQL share this. */
#ifndef SCAN_AGGREGATE_MOMENTS_H
#define SCAN_AGGREGATE_MOMENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero stands for no values. Of one variable, only the members up to `yy` need exist. */
struct moments {
    int64_t count;
    double mean_y;
    double yy;
    double mean_x;
    double xx;
    double xy;
};

#define MOMENTS_OF_ONE_SIZE offsetof(struct moments, mean_x)

enum statistic {
    STATISTIC_VAR_SAMP,
    STATISTIC_VAR_POP,
    STATISTIC_STDDEV_SAMP,
    STATISTIC_STDDEV_POP,
    STATISTIC_COVAR_SAMP, /* From here on, of two variables. */
    STATISTIC_COVAR_POP,
    STATISTIC_CORR,
    STATISTIC_REGR_SLOPE,
    STATISTIC_REGR_INTERCEPT,
    STATISTIC_REGR_R2,
    STATISTIC_REGR_SXX,
    STATISTIC_REGR_SYY,
    STATISTIC_REGR_SXY,
    STATISTIC_COUNT
};

/* By its name in SQL; else STATISTIC_COUNT. */
enum statistic statistic_find(const char *name);

/* `xs` is NULL for one variable. */
void moments_add(struct moments *moments, const double *ys, const double *xs, size_t count);
void moments_merge(struct moments *moments, const struct moments *other, bool of_two);

/* False where SQL gives null. */
bool moments_finish(const struct moments *moments, enum statistic statistic, double *out);

#endif
