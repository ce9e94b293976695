/* Rows gathered for a chart, in fixed memory and in any order.
 *
 * M4: of the points that fall in one pixel column only the first, last, lowest and highest decide
 * what a line looks like. The range is not known beforehand, so the columns start narrow and are
 * merged whenever a point falls outside them. */
#ifndef CLI_RENDER_PLOT_H
#define CLI_RENDER_PLOT_H

#include "cli/common.h"
#include "text/print/cell.h"

#define PLOT_MAX_SERIES 12
#define PLOT_SLOTS 2048
#define PLOT_MAX_TICKS 16

struct point {
    double x;
    double y;
};

struct series {
    char *label;
    struct slot *slots;
};

struct plot {
    size_t x_field;
    bool x_is_time;
    struct series series[PLOT_MAX_SERIES];
    size_t series_count;
    size_t value_count; /* Numeric columns other than x. */
    struct point low;
    struct point high;
    double origin;
    double slot_width;
    struct text label;
    struct buf value;
};

/* The first date or time column is x, or else the first number. Every other number is a line for
 * each combination of the text columns. */
varve_status plot_init(struct plot *plot, const struct column *row_type, varve_error *err);
varve_status plot_add(struct plot *plot, struct cell row, varve_error *err);
void plot_reset(struct plot *plot);

/* A series in order of x, with both coordinates from 0 to 1. For free. */
struct point *plot_line(const struct plot *plot, size_t series, size_t *count);

struct tick {
    double place; /* From 0 to 1. */
    char label[VARVE_TEXT_SIZE];
};

/* Up to about `wanted` round values along an axis. Each returns how many it chose. */
size_t plot_x_ticks(const struct plot *plot, size_t wanted, struct tick ticks[PLOT_MAX_TICKS]);
size_t plot_y_ticks(const struct plot *plot, size_t wanted, struct tick ticks[PLOT_MAX_TICKS]);

/* To standard output. */
void plot_print_chart(const struct plot *plot);
void plot_print_svg(const struct plot *plot);

#endif
