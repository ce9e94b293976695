#include "cli/render/plot.h"

#include <math.h>
#include <stdlib.h>

#define DAY 86400.0

struct slot {
    bool used;
    struct point first;
    struct point last;
    struct point lowest;
    struct point highest;
};

static bool is_time(const struct column *column)
{
    return column->kind == KIND_DATE || column->kind == KIND_TIMESTAMP;
}

static bool is_label(const struct column *column)
{
    return column->kind == KIND_STRING || column->kind == KIND_UUID || column->kind == KIND_BOOLEAN;
}

static size_t first_field(const struct column *row_type, bool (*matches)(const struct column *))
{
    size_t field = 0;

    while (field < row_type->child_count && !matches(&row_type->children[field]))
        field++;
    return field;
}

varve_status plot_init(struct plot *plot, const struct column *row_type, varve_error *err)
{
    *plot = (struct plot){.x_field = first_field(row_type, is_time),
                          .low = {INFINITY, INFINITY},
                          .high = {-INFINITY, -INFINITY},
                          .slot_width = 0x1p-30};
    plot->x_is_time = plot->x_field < row_type->child_count;
    if (!plot->x_is_time)
        plot->x_field = first_field(row_type, column_is_number);
    for (size_t i = 0; i < row_type->child_count; i++)
        plot->value_count += i != plot->x_field && column_is_number(&row_type->children[i]);
    if (plot->value_count == 0)
        return fail(err, VARVE_INVALID,
                    "a chart needs a time or number to run along, and a number to draw");
    return VARVE_OK;
}

void plot_reset(struct plot *plot)
{
    for (size_t i = 0; i < plot->series_count; i++) {
        free(plot->series[i].label);
        free(plot->series[i].slots);
    }
    text_reset(&plot->label);
    buf_reset(&plot->value);
}

/* The slots are a ring, so that the range can grow at either end. */
static size_t slot_of(const struct plot *plot, double x)
{
    return (size_t)(int64_t)floor(x / plot->slot_width - plot->origin / plot->slot_width) %
           PLOT_SLOTS;
}

static void merge(struct slot *into, const struct slot *from)
{
    if (!into->used)
        *into = *from;
    if (from->first.x < into->first.x)
        into->first = from->first;
    if (from->last.x >= into->last.x)
        into->last = from->last;
    if (from->lowest.y < into->lowest.y)
        into->lowest = from->lowest;
    if (from->highest.y > into->highest.y)
        into->highest = from->highest;
}

static void cover(struct plot *plot, struct point point)
{
    const double old_width = plot->slot_width;

    if (isinf(plot->low.x))
        plot->origin = point.x;
    plot->low = (struct point){MIN(plot->low.x, point.x), MIN(plot->low.y, point.y)};
    plot->high = (struct point){MAX(plot->high.x, point.x), MAX(plot->high.y, point.y)};
    while (plot->high.x - plot->low.x > plot->slot_width * (PLOT_SLOTS - 2))
        plot->slot_width *= 2;

    for (size_t i = 0; i < plot->series_count && plot->slot_width != old_width; i++) {
        struct slot *old = plot->series[i].slots;
        struct slot *slots = allocate(PLOT_SLOTS, sizeof *slots);

        for (size_t k = 0; k < PLOT_SLOTS; k++) {
            if (old[k].used)
                merge(&slots[slot_of(plot, old[k].first.x)], &old[k]);
        }
        plot->series[i].slots = slots;
        free(old);
    }
}

static varve_status add_point(struct plot *plot, struct point point, varve_error *err)
{
    const char *label = text_string(&plot->label);
    size_t i = 0;

    while (i < plot->series_count && strcmp(plot->series[i].label, label) != 0)
        i++;
    if (i == PLOT_MAX_SERIES)
        return fail(err, VARVE_LIMIT, "a chart has at most %d lines; select fewer series",
                    PLOT_MAX_SERIES);
    if (i == plot->series_count)
        plot->series[plot->series_count++] =
            (struct series){must_have(strdup(label)), allocate(PLOT_SLOTS, sizeof(struct slot))};
    cover(plot, point);
    merge(&plot->series[i].slots[slot_of(plot, point.x)],
          &(struct slot){true, point, point, point, point});
    return VARVE_OK;
}

/* Leaves out null, NaN and what is too large to subtract. */
static bool can_draw(double value)
{
    return fabs(value) < 1e290;
}

varve_status plot_add(struct plot *plot, struct cell row, varve_error *err)
{
    const struct column *fields = row.column->children;
    const double x = cell_number(cell_field(row, plot->x_field));
    struct text *label = &plot->label;

    text_clear(label);
    for (size_t i = 0; i < row.column->child_count; i++) {
        if (!is_label(&fields[i]))
            continue;
        const struct cell cell = cell_field(row, i);
        text_add(label, " ", label->length > 0);
        buf_clear(&plot->value);
        (cell.array ? cell_add_text : cell_add_json)(&plot->value, cell);
        text_add(label, must_have_text(&plot->value), plot->value.length);
    }

    const size_t key_length = label->length;
    for (size_t i = 0; i < row.column->child_count && can_draw(x); i++) {
        if (i == plot->x_field || !column_is_number(&fields[i]))
            continue;
        const double y = cell_number(cell_field(row, i));
        if (key_length == 0 || plot->value_count > 1) {
            label->length = key_length;
            text_add(label, " ", key_length > 0);
            text_add_string(label, fields[i].name);
        }
        if (can_draw(y))
            TRY(add_point(plot, (struct point){x, y}, err));
    }
    return VARVE_OK;
}

static double place(double value, double low, double high)
{
    return high > low ? (value - low) / (high - low) : 0.5;
}

struct point *plot_line(const struct plot *plot, size_t series, size_t *count)
{
    struct point *points = allocate(4 * PLOT_SLOTS, sizeof *points);
    const size_t start = slot_of(plot, plot->low.x);

    *count = 0;
    for (size_t i = 0; i < PLOT_SLOTS; i++) {
        const struct slot *slot = &plot->series[series].slots[(start + i) % PLOT_SLOTS];
        const bool falls = slot->highest.x < slot->lowest.x;
        const struct point four[] = {slot->first, falls ? slot->highest : slot->lowest,
                                     falls ? slot->lowest : slot->highest, slot->last};

        for (size_t k = 0; k < COUNT_OF(four) && slot->used; k++) {
            if (k == 0 || four[k].x != four[k - 1].x || four[k].y != four[k - 1].y)
                points[(*count)++] = (struct point){place(four[k].x, plot->low.x, plot->high.x),
                                                    place(four[k].y, plot->low.y, plot->high.y)};
        }
    }
    return points;
}

/* 1, 2 or 5 times a power of ten. */
static double round_step(double least)
{
    const double power = pow(10, floor(log10(least)));

    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static double time_step(double least)
{
    static const double steps[] = {1,   2,    5,    15,   30,    60,    120,  300,
                                   900, 1800, 3600, 7200, 10800, 21600, 43200};

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (steps[i] >= least)
            return steps[i];
    }
    return DAY * round_step(MAX(least / DAY, 1));
}

static void label_time(double seconds, double step, char label[VARVE_TEXT_SIZE])
{
    const size_t length = varve_format_timestamp((int64_t)seconds, 0, label);

    if (length == 0)
        return;
    label[length - strlen("T00:00:00")] = step >= DAY ? '\0' : ' ';
    if (step >= 60)
        label[length - strlen(":00")] = '\0';
}

static size_t choose_ticks(double low, double high, bool times, size_t wanted, struct tick *ticks)
{
    const double least = MAX((high - low) / (double)MIN(MAX(wanted, 2), PLOT_MAX_TICKS), 1e-290);
    const double step = times ? time_step(least) : round_step(least);
    size_t count = 0;

    while (high > low && count < PLOT_MAX_TICKS) {
        const double value = (ceil(low / step) + (double)count) * step;

        if (value > high)
            break;
        ticks[count++].place = value;
    }
    if (count == 0)
        ticks[count++].place = low;

    for (size_t i = 0; i < count; i++) {
        if (times)
            label_time(ticks[i].place, step, ticks[i].label);
        else
            snprintf(ticks[i].label, sizeof ticks[i].label, "%.12g", ticks[i].place);
        ticks[i].place = place(ticks[i].place, low, high);
    }
    return count;
}

size_t plot_x_ticks(const struct plot *plot, size_t wanted, struct tick ticks[PLOT_MAX_TICKS])
{
    if (plot->series_count == 0)
        return 0;
    return choose_ticks(plot->low.x, plot->high.x, plot->x_is_time, wanted, ticks);
}

size_t plot_y_ticks(const struct plot *plot, size_t wanted, struct tick ticks[PLOT_MAX_TICKS])
{
    if (plot->series_count == 0)
        return 0;
    return choose_ticks(plot->low.y, plot->high.y, false, wanted, ticks);
}
