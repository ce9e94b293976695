/* A chart as a picture. */
#include <stdlib.h>

#include "cli/render/escape.h"
#include "cli/render/plot.h"

#define WIDTH 960
#define LEFT 80
#define RIGHT (WIDTH - 56)
#define TOP 20
#define BOTTOM 340
#define LEGEND_TOP (BOTTOM + 50)
#define LEGEND_COLUMNS 3
#define LEGEND_ROW_HEIGHT 20

static double x_pixel(double place)
{
    return LEFT + place * (RIGHT - LEFT);
}

static double y_pixel(double place)
{
    return BOTTOM - place * (BOTTOM - TOP);
}

static void add_axes(struct text *out, const struct plot *plot)
{
    struct tick ticks[PLOT_MAX_TICKS];

    for (size_t i = 0, count = plot_y_ticks(plot, 8, ticks); i < count; i++) {
        const double y = y_pixel(ticks[i].place);

        text_add_format(out, "<path d=\"M%d %.1fH%d\" stroke=\"#e4e7eb\"/>", LEFT, y, RIGHT);
        text_add_format(out, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n", LEFT - 8,
                        y + 4, ticks[i].label);
    }
    for (size_t i = 0, count = plot_x_ticks(plot, 6, ticks); i < count; i++) {
        const double x = x_pixel(ticks[i].place);

        text_add_format(out, "<path d=\"M%.1f %dV%d\" stroke=\"#e4e7eb\"/>", x, TOP, BOTTOM + 5);
        text_add_format(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x,
                        BOTTOM + 20, ticks[i].label);
    }
}

static void add_series(struct text *out, const struct plot *plot, size_t series)
{
    static const char *const colours[PLOT_MAX_SERIES] = {
        "#1f6feb", "#e8890c", "#1a936f", "#d1342f", "#8250df", "#0e9aa7",
        "#8a5a2b", "#d6589f", "#6b7280", "#8f9a00", "#123a78", "#7a1230"};
    const size_t x = LEFT + series % LEGEND_COLUMNS * (RIGHT - LEFT) / LEGEND_COLUMNS;
    const size_t y = LEGEND_TOP + series / LEGEND_COLUMNS * LEGEND_ROW_HEIGHT;
    size_t count;
    struct point *points = plot_line(plot, series, &count);

    text_add_format(out,
                    "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"%s\" "
                    "stroke-linejoin=\"round\" stroke-linecap=\"round\" points=\"",
                    colours[series], count == 1 ? "5" : "1.2");
    /* A lone point is a line of no length, which shows as a dot. */
    for (size_t i = 0; i < MAX(count, 2); i++)
        text_add_format(out, "%s%.1f,%.1f", i ? " " : "", x_pixel(points[i % count].x),
                        y_pixel(points[i % count].y));
    text_add_format(out, "\"/>\n<rect x=\"%zu\" y=\"%zu\" width=\"10\" height=\"10\" fill=\"%s\"/>",
                    x, y - 9, colours[series]);
    text_add_format(out, "<text x=\"%zu\" y=\"%zu\">", x + 16, y);
    escape_xml(out, plot->series[series].label);
    text_add_string(out, "</text>\n");
    free(points);
}

void plot_print_svg(const struct plot *plot)
{
    const size_t legend_rows = (plot->series_count + LEGEND_COLUMNS - 1) / LEGEND_COLUMNS;
    const size_t height = LEGEND_TOP + legend_rows * LEGEND_ROW_HEIGHT;
    struct text out = {0};

    text_add_format(&out,
                    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
                    "viewBox=\"0 0 %d %zu\" font-family=\"sans-serif\" font-size=\"12\" "
                    "fill=\"#3d444d\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                    WIDTH, height, WIDTH, height);
    add_axes(&out, plot);
    for (size_t i = 0; i < plot->series_count; i++)
        add_series(&out, plot, i);
    text_add_string(&out, "</svg>\n");
    text_flush(&out, stdout);
    text_reset(&out);
}
