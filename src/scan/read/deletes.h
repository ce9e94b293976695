/* Applying delete files. They act on stored rows, before dedup: a deleted copy is simply not there.
 *
 * Each data file gets a bitmap of its deleted rows while its group is open. Equality deletes go
 * through a hash set, which is filled again and again if they do not fit in a part's memory. */
#ifndef SCAN_READ_DELETES_H
#define SCAN_READ_DELETES_H

#include "parquet/read/reader.h"
#include "scan/plan/plan.h"

/* Sets `file->deleted` for an open file, if any delete applies. It holds only for `file->rows`. */
varve_status deletes_load(const struct scan *scan, struct scan_file *file, varve_error *err);

/* Sets the bits of the rows that position deletes and deletion vectors name. */
varve_status deletes_read_positions(const struct view *view, const struct manifest_entry *data,
                                    uint8_t *deleted, varve_error *err);

static inline bool row_is_deleted(const struct scan_file *file, uint64_t row)
{
    return file->deleted && bit_get(file->deleted, row);
}

/* The first stretch of `rows` with no deleted row; empty, and at their end, if there is none. */
struct row_range deletes_first_live(const struct scan_file *file, struct row_range rows);

#endif
