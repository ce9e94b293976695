/* Writes the rows of data files again: sorted, without copies, and without what was deleted. Both
 * compaction and changes to rows produce their files here. */
#ifndef WRITE_REWRITE_H
#define WRITE_REWRITE_H

#include "scan/scan.h"
#include "write/new_files.h"

/* Progress over any number of rewrites. */
struct rewrite_progress {
    const varve_progress *callback;
    const char *stage;
    uint64_t rows_done;
    uint64_t rows_planned;
};

struct rewrite {
    const struct view *view;
    const struct manifest_entry *const *files; /* Of one partition. */
    size_t file_count;
    const uint8_t *const *left_out; /* As in a scan request. */
    bool short_lived;               /* Compaction will soon rewrite the result. */
    struct rewrite_progress *progress;
    struct scan_stats *stats; /* May be NULL. */
};

/* The rows that the files store. */
uint64_t entries_rows(const struct manifest_entry *const *files, size_t count);

/* Adds to `out`, whose spec must be that of the files. After a failure the caller discards it. */
varve_status rewrite_files(const struct rewrite *rewrite, struct new_files *out, varve_error *err);

/* The rows of some files as they are stored, less the deleted ones, one file after another. It
 * borrows its arguments, and must stay where it is once it is read. */
struct stored_rows {
    struct batch_source source;
    const struct view *view;
    const struct manifest_entry *const *files; /* Yet to be opened. */
    size_t file_count;
    struct view one_file;
    struct batch_source *rows;
};

struct stored_rows stored_rows_of(const struct view *view,
                                  const struct manifest_entry *const *files, size_t count,
                                  const struct type *columns);

#endif
