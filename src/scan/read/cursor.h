/* This folder reads one part of a scan: a cursor for each file, merged into one order in which a
 * copy of each row is chosen. Deletes act before that choice. Only a file with the sort mark is
 * trusted to be sorted.
 *
 * A part's rows of one file, in the scan's order, a window at a time. For one thread.
 * All zero is closed; a closed cursor keeps its buffers for the next file. */
#ifndef SCAN_READ_CURSOR_H
#define SCAN_READ_CURSOR_H

#include "scan/plan/group.h"
#include "scan/read/directory.h"
#include "scan/read/file.h"

/* When a slot is read. */
enum slot_timing {
    READ_NEVER,
    READ_WITH_WINDOW,
    READ_AFTER_MERGE, /* For the rows that survive dedup, or without a merge the row filter. */
};

/* How the files of a part are read. */
struct reading {
    const struct scan *scan;
    struct part part;
    enum slot_timing *timings;       /* For each slot. */
    struct parquet_scratch *scratch; /* For all its cursors. */
    size_t window_rows;
    size_t step_rows;    /* A merge stops for the moment once it has these. */
    size_t window_bytes; /* About the most for a window's values of varying size. */
    size_t page_bytes;   /* A cursor whose pages of such values take more becomes frugal. */
    bool merging;
    bool decodes; /* Some slot is read; else the rows are only counted. */
    bool frugal;  /* So many files are open that none may hold on to its pages. */
};

struct cursor {
    const struct reading *reading;
    const struct scan_file *file;

    /* The window: its series, and a vector for each slot. Rows are within the time filter. */
    struct vector series;
    struct vector *columns;
    size_t column_count;

    /* The one window of an unsorted file. It has every slot, and may hold copies of a row. */
    bool resorted;

    struct ranges rows;
    size_t next_range;
    uint64_t next_row;
    size_t fitting_rows;   /* Twice those of the last window, if its bytes cut it short. */
    size_t late_row_bytes; /* What a row's READ_AFTER_MERGE slots last weighed. */
    bool has_survivors;    /* Those slots were read for the last window, or there was none. */
    bool frugal;
    struct ranges window_ranges; /* Where the window's rows are in the file. */
    struct file_column *readers;
    const struct directory *directory;

    struct ranges picks; /* Scratch. */
    struct ranges picked;
    struct vector spare;
};

/* Finds the rows to read, but reads none from a sorted file yet. */
varve_status cursor_open(struct cursor *cursor, const struct reading *reading,
                         const struct scan_file *file, varve_error *err);
void cursor_close(struct cursor *cursor);
void cursor_reset(struct cursor *cursor);

/* Whether another window may follow. */
static inline bool cursor_has_more(const struct cursor *cursor)
{
    return cursor->next_range < cursor->rows.count;
}

/* Whether some rows of the file lie outside the time filter, so that all times must be read. */
static inline bool cursor_trims(const struct cursor *cursor)
{
    return !time_range_covers(cursor->reading->scan->time_filter, cursor->file->times);
}

/* Replaces the window with the next. It is empty only when no rows are left. */
varve_status cursor_advance(struct cursor *cursor, varve_error *err);

/* Fills the READ_AFTER_MERGE slots with just those rows of the window that are in `picks`. */
varve_status cursor_read_late(struct cursor *cursor, varve_error *err);

/* The file's reader for a slot, opened on first use. */
varve_status cursor_reader(struct cursor *cursor, size_t slot, struct file_column **out,
                           varve_error *err);

/* Fails if the window has a row without a time. */
varve_status cursor_check_times(const struct cursor *cursor, const struct vector *times,
                                varve_error *err);

/* Reads the part's rows of an unsorted file and sorts them into the window. */
varve_status cursor_load_unsorted(struct cursor *cursor, varve_error *err);

#endif
