/* A set of the stored rows of a view, each known by its address: the file's index in the view and
 * the row's number in the file. Not thread-safe. All zero is empty. */
#ifndef WRITE_MARKS_H
#define WRITE_MARKS_H

#include "scan/scan.h"

/* The rows of a file among which marks_add has set bits. */
struct marked_span {
    size_t start;
    size_t end;
};

struct marks {
    const struct view *view;
    bool *whole;       /* For each file: all its rows are in the set, and it has no bitmap. */
    uint8_t **bitmaps; /* For each file; NULL while none of its rows is marked singly. */
    size_t bytes;
    struct marked_span *spans; /* For each file. */
};

/* Borrows the view. Reset the set even after a failure. */
varve_status marks_init(struct marks *marks, const struct view *view, varve_error *err);
void marks_reset(struct marks *marks);

static inline bool marks_touch(const struct marks *marks, size_t file)
{
    return marks->whole[file] || marks->bitmaps[file];
}

static inline bool marks_has(const struct marks *marks, struct row_address row)
{
    return marks->whole[row.file] ||
           (marks->bitmaps[row.file] && bit_get(marks->bitmaps[row.file], row.position));
}

/* VARVE_LIMIT once the bitmaps take a quarter of the memory limit. */
varve_status marks_add(struct marks *marks, struct row_address row, varve_error *err);

/* Unmarks the rows of a file that were marked singly. */
void marks_forget(struct marks *marks, size_t file);

/* Rows with addresses are batches whose last two columns are SCAN_FILE and SCAN_POSITION. */

/* Sets `out` to a struct of `count` fields and then those two. */
varve_status addressed_columns(struct arena *arena, const struct field *fields, size_t count,
                               struct type *out, varve_error *err);

/* Scans rows with addresses, in any order. The request's columns may be NULL, for no others. */
varve_status addressed_scan_open(struct scan_request request, struct arena *arena,
                                 const varve_progress *progress, struct batch_source **out,
                                 varve_error *err);

/* Runs such a scan for what it shows to `on_copies`. */
varve_status addressed_scan_drain(struct scan_request request, struct arena *arena,
                                  const varve_progress *progress, varve_error *err);

enum sieve_mode {
    SIEVE_MARKED, /* Passes the rows that are in the set. */
    SIEVE_MARK,   /* Passes those that are not, and adds them. */

    /* The same, but before the address comes a boolean, and if that is true the row is not passed.
     * Rows without an address are. */
    SIEVE_MERGE,
};

/* The file in the address of such a row. */
#define NO_FILE SIZE_MAX

/* Some of the rows of a source, without their addresses. An address that the view lacks is
 * VARVE_INVALID. All zero is closed. */
struct sieve {
    struct batch_source source; /* Closing it leaves the input open. */
    uint64_t rows_passed;
    uint64_t rows_held_back;
    uint64_t rows_deleted; /* These two for SIEVE_MERGE. */
    uint64_t rows_added;

    struct batch_source *input;
    struct marks *marks;
    enum sieve_mode mode;
    struct type schema;
    struct vector batch;
    struct buf rows;
    const struct vector *addresses; /* The last two columns of the input's batch. */
};

varve_status sieve_open(struct sieve *sieve, struct batch_source *input, struct marks *marks,
                        enum sieve_mode mode, varve_error *err);
void sieve_close(struct sieve *sieve);

/* Of a row of the batch that the sieve gave last. */
struct row_address sieve_address(const struct sieve *sieve, size_t row);

/* Reads a source to its end, and counts its rows. */
varve_status source_drain(struct batch_source *source, uint64_t *rows, varve_error *err);

#endif
