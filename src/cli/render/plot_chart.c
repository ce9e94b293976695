/* A chart in Braille characters, each of which is two dots wide and four high. */
#include <math.h>
#include <stdlib.h>

#include "cli/render/escape.h"
#include "cli/render/plot.h"
#include "cli/terminal.h"

#define ROWS 16
#define PIPE_WIDTH 100

struct glyph {
    uint8_t dots;
    uint8_t series;
};

struct canvas {
    struct glyph *glyphs;
    size_t columns;
};

static const char *colour_of(size_t series)
{
    static const char *const colours[PLOT_MAX_SERIES] = {
        "\033[34m", "\033[33m", "\033[32m", "\033[31m", "\033[35m", "\033[36m",
        "\033[94m", "\033[93m", "\033[92m", "\033[91m", "\033[95m", "\033[96m"};

    return style(colours[series]);
}

static size_t dot_column(const struct canvas *canvas, double x)
{
    return (size_t)lround(x * (double)(2 * canvas->columns - 1));
}

static size_t dot_row(double y)
{
    return (size_t)lround((1 - y) * (4 * ROWS - 1));
}

static void draw_segment(struct canvas *canvas, struct point from, struct point to, size_t series)
{
    static const uint8_t bits[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    const double across = fabs(to.x - from.x) * 2 * (double)canvas->columns;
    const size_t steps = (size_t)MAX(across, fabs(to.y - from.y) * 4 * ROWS) + 1;

    for (size_t step = 0; step <= steps; step++) {
        const double share = (double)step / (double)steps;
        const size_t x = dot_column(canvas, from.x + (to.x - from.x) * share);
        const size_t y = dot_row(from.y + (to.y - from.y) * share);
        struct glyph *glyph = &canvas->glyphs[y / 4 * canvas->columns + x / 2];

        glyph->dots |= bits[y % 4][x % 2];
        glyph->series = (uint8_t)series;
    }
}

static void add_glyphs(struct text *out, const struct glyph *glyphs, size_t count)
{
    while (count > 0 && !glyphs[count - 1].dots)
        count--;
    for (size_t i = 0; i < count; i++) {
        const uint8_t dots = glyphs[i].dots;

        if (dots)
            text_add_format(out, "%s\xE2%c%c", colour_of(glyphs[i].series), 0xA0 | dots >> 6,
                            0x80 | (dots & 0x3F));
        else
            text_add_string(out, " ");
    }
    text_add_format(out, "%s\n", style(STYLE_PLAIN));
}

static void add_x_axis(struct text *out, const struct plot *plot, const struct canvas *canvas,
                       size_t margin)
{
    struct tick ticks[PLOT_MAX_TICKS];
    const size_t count = plot_x_ticks(plot, canvas->columns / 18, ticks);
    struct text labels = {0};
    size_t drawn = 0;

    text_add_format(out, "%*s └", (int)margin, "");
    for (size_t i = 0; i < count; i++) {
        const size_t column = dot_column(canvas, ticks[i].place) / 2;
        const size_t length = strlen(ticks[i].label);
        const size_t width = margin + 2 + canvas->columns;
        const size_t end = MIN(margin + 2 + column + (length + 1) / 2, width);

        if (column < drawn || end < labels.length + length + (labels.length ? 2 : 0))
            continue;
        text_add_repeated(out, "─", column - drawn);
        text_add_string(out, "┬");
        drawn = column + 1;
        text_add_format(&labels, "%*s", (int)(end - labels.length), ticks[i].label);
    }
    text_add_repeated(out, "─", canvas->columns - drawn);
    text_add_format(out, "\n%s\n", text_string(&labels));
    text_reset(&labels);
}

static void add_legend(struct text *out, const struct plot *plot, size_t width)
{
    struct text label = {0};
    size_t used = 0;

    for (size_t i = 0; i < plot->series_count; i++) {
        text_clear(&label);
        escape_terminal(&label, plot->series[i].label, strlen(plot->series[i].label));
        if (used > 0 && used + 4 + display_width(label.data) > width) {
            text_add_string(out, "\n");
            used = 0;
        }
        text_add_format(out, "  %s■%s ", colour_of(i), style(STYLE_PLAIN));
        used += 4 + add_fitted(out, label.data, width - 4);
    }
    text_add_string(out, "\n");
    text_reset(&label);
}

void plot_print_chart(const struct plot *plot)
{
    const size_t width = terminal_width(stdout) ? terminal_width(stdout) : PIPE_WIDTH;
    struct tick ticks[PLOT_MAX_TICKS];
    const size_t tick_count = plot_y_ticks(plot, ROWS / 2, ticks);
    const char *row_labels[ROWS] = {0};
    struct text out = {0};
    size_t margin = 0;

    for (size_t i = 0; i < tick_count; i++) {
        row_labels[dot_row(ticks[i].place) / 4] = ticks[i].label;
        margin = MAX(margin, strlen(ticks[i].label));
    }
    struct canvas canvas = {.columns = MAX(width, margin + 12) - margin - 2};
    canvas.glyphs = allocate(ROWS * canvas.columns, sizeof *canvas.glyphs);

    for (size_t series = 0; series < plot->series_count; series++) {
        size_t count;
        struct point *points = plot_line(plot, series, &count);

        for (size_t i = 0; i < count; i++)
            draw_segment(&canvas, points[i ? i - 1 : 0], points[i], series);
        free(points);
    }
    for (size_t row = 0; row < ROWS; row++) {
        const char *label = row_labels[row];

        text_add_format(&out, "%*s %s", (int)margin, label ? label : "", label ? "┤" : "│");
        add_glyphs(&out, canvas.glyphs + row * canvas.columns, canvas.columns);
    }
    add_x_axis(&out, plot, &canvas, margin);
    add_legend(&out, plot, width);
    text_flush(&out, stdout);
    text_reset(&out);
    free(canvas.glyphs);
}
