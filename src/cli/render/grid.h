/* Aligned tables on standard output. On a terminal, wide cells are cut and columns left out so that
 * a row fits on a line; elsewhere nothing is. */
#ifndef CLI_RENDER_GRID_H
#define CLI_RENDER_GRID_H

#include "cli/common.h"

struct grid_column {
    size_t width;
    bool align_right;
};

struct grid {
    struct grid_column *columns;
    size_t column_count;
    size_t shown_count; /* 0 until the first rows are printed, which fixes the widths. */
    size_t next_column;
    bool fits_terminal;
    struct text cells; /* Waiting to be printed, each ended by a zero. */
};

void grid_init(struct grid *grid, size_t column_count);

/* Cells go in row by row. The first row is the header. */
void grid_add(struct grid *grid, const char *bytes, size_t length);

static inline void grid_add_string(struct grid *grid, const char *string)
{
    grid_add(grid, string, strlen(string));
}

/* Prints what is left and frees the grid. Returns how many columns were left out. */
size_t grid_finish(struct grid *grid);

#endif
