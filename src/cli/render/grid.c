#include "cli/render/grid.h"

#include <stdlib.h>

#include "cli/render/escape.h"
#include "cli/terminal.h"

#define GAP 2
#define NARROWEST_CUT 27 /* Keeps a timestamp whole. */
#define MAX_WAITING_BYTES (4 << 20)

void grid_init(struct grid *grid, size_t column_count)
{
    *grid = (struct grid){.columns = allocate(column_count, sizeof *grid->columns),
                          .column_count = column_count};
}

static size_t total_width(const struct grid *grid, size_t cut)
{
    size_t total = 0;

    for (size_t i = 0; i < grid->shown_count; i++)
        total += MIN(grid->columns[i].width, cut) + (i ? GAP : 0);
    return total;
}

static void choose_widths(struct grid *grid)
{
    const size_t room = terminal_width(stdout);
    size_t cut = room;

    grid->shown_count = grid->column_count;
    grid->fits_terminal = room > 0;
    if (!grid->fits_terminal)
        return;
    while (grid->shown_count > 1 && total_width(grid, NARROWEST_CUT) > room)
        grid->shown_count--;
    while (total_width(grid, cut) > room)
        cut--;
    for (size_t i = 0; i < grid->shown_count; i++)
        grid->columns[i].width = MIN(grid->columns[i].width, cut);
}

/* Returns the cell after the row. */
static const char *add_row(const struct grid *grid, const char *cell, struct text *line)
{
    size_t spaces = 0;

    for (size_t i = 0; i < grid->column_count; i++, cell += strlen(cell) + 1) {
        if (i >= grid->shown_count)
            continue;
        const struct grid_column *column = &grid->columns[i];
        const size_t padding = column->width - MIN(display_width(cell), column->width);

        spaces += column->align_right ? padding : 0;
        if (*cell) {
            text_add_repeated(line, " ", spaces);
            const size_t used =
                add_fitted(line, cell, grid->fits_terminal ? column->width : SIZE_MAX);
            spaces = column->width - MIN(used + padding, column->width);
        }
        spaces += GAP + (column->align_right ? 0 : padding);
    }
    return cell;
}

static const char *add_header(const struct grid *grid, const char *cell, struct text *line)
{
    text_add_string(line, style(STYLE_BOLD));
    cell = add_row(grid, cell, line);
    text_add_format(line, "%s\n%s", style(STYLE_PLAIN), style(STYLE_DIM));
    for (size_t i = 0; i < grid->shown_count; i++) {
        text_add_repeated(line, " ", i ? GAP : 0);
        text_add_repeated(line, "─", grid->columns[i].width);
    }
    text_add_string(line, style(STYLE_PLAIN));
    return cell;
}

static void print_waiting(struct grid *grid)
{
    struct text line = {0};

    for (const char *cell = grid->cells.data; cell < grid->cells.data + grid->cells.length;) {
        if (grid->shown_count == 0) {
            choose_widths(grid);
            cell = add_header(grid, cell, &line);
        } else {
            cell = add_row(grid, cell, &line);
        }
        text_add_string(&line, "\n");
        text_flush(&line, stdout);
    }
    text_clear(&grid->cells);
    text_reset(&line);
}

void grid_add(struct grid *grid, const char *bytes, size_t length)
{
    struct grid_column *column = &grid->columns[grid->next_column];
    const size_t start = grid->cells.length;

    escape_terminal(&grid->cells, bytes, length);
    if (grid->shown_count == 0)
        column->width = MAX(column->width, display_width(grid->cells.data + start));
    text_add(&grid->cells, "", 1);

    grid->next_column = (grid->next_column + 1) % grid->column_count;
    if (grid->next_column == 0 && grid->cells.length > MAX_WAITING_BYTES)
        print_waiting(grid);
}

size_t grid_finish(struct grid *grid)
{
    print_waiting(grid);
    free(grid->columns);
    text_reset(&grid->cells);
    return grid->column_count - grid->shown_count;
}
