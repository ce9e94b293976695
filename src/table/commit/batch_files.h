/* The files that hold a table's older batch ids. docs/format.md has their bytes.
 *
 * Each is a hash table of equal buckets, so a look-up reads a few kilobytes of it and no header. A
 * new file takes in the newest ones unless they are much larger, which keeps them few. One that has
 * been taken in, or forgotten, is left to the cleanup of orphans. */
#ifndef TABLE_COMMIT_BATCH_FILES_H
#define TABLE_COMMIT_BATCH_FILES_H

#include "table/commit/transaction.h"

#define PROPERTY_BATCH_FILES "varve.batch-id-files"

/* An id is forgotten only when it is past both. */
#define BATCH_IDS_KEPT 1000000
#define BATCH_IDS_KEPT_DAYS 30

struct batch_entry {
    uint64_t hash;
    int64_t sequence_number; /* Of the snapshot that had the id. */
};

struct batch_file {
    char uuid[UUID_TEXT_SIZE];
    int64_t count;
    int64_t slots; /* In each bucket. */
    int64_t first_sequence_number;
    int64_t time_ms; /* When it was written. */
};

/* Newest first. */
struct batch_files {
    struct batch_file *items;
    size_t count;
};

varve_status batch_files_list(struct arena *arena, const struct metadata *metadata,
                              struct batch_files *out, varve_error *err);

/* The value of PROPERTY_BATCH_FILES, and a file's location in a table's folder. Both are NULL if
 * out of memory. */
const char *batch_files_text(struct arena *arena, const struct batch_files *files);
const char *batch_file_location(struct arena *arena, const char *folder,
                                const struct batch_file *file);

/* Whether a path below a table's folder is named as these files are. */
bool batch_file_has_path(const char *path);

/* Appends to `found` the entries that have this hash. VARVE_NOT_FOUND if a file is gone. */
varve_status batch_files_find(const struct table_state *state, uint64_t hash, struct buf *found,
                              varve_error *err);

/* Appends all the entries of one file. */
varve_status batch_file_read(const struct table_state *state, const struct batch_file *file,
                             struct buf *entries, varve_error *err);

/* For an attempt at a commit: stores `entries`, of which there must be some, and adds to them the
 * entries of the files that it takes in. `*first_sequence_number` is the lowest that any file then
 * has. */
varve_status batch_files_add(struct transaction *transaction, const struct table_state *base,
                             struct buf *entries, int64_t *first_sequence_number, varve_error *err);

#endif
