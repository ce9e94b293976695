/* Writes the rows of one partition, already in the table's order, as data files.
 *
 * Row groups and pages follow the contract, and end where a series does whenever one ends nearby.
 * A file that has reached the target size ends with the series it is in, unless that series alone
 * would double it. Files carry the mark of table/footer_keys.h. One thread uses a writer at a time.
 */
#ifndef WRITE_SORTED_WRITER_H
#define WRITE_SORTED_WRITER_H

#include "write/new_files.h"

/* Where a column of the table is in the series key, or -1. */
static inline int series_key_index(const struct table_state *state, size_t position)
{
    for (size_t i = 0; i < state->columns.series_count; i++) {
        if ((size_t)state->columns.sort[i] == position)
            return (int)i;
    }
    return -1;
}

/* Whether a column of the table is one in which the copies of a row may differ. */
static inline bool is_value_column(const struct table_state *state, size_t position)
{
    for (size_t i = 0; i < state->columns.sort_count; i++) {
        if ((size_t)state->columns.sort[i] == position)
            return false;
    }
    return (int)position != state->columns.ingest;
}

/* A file with fewer rows is likely to be merged with others. */
#define LASTING_FILE_ROWS 1000000

struct sorted_writer_options {
    struct pool *pool;
    const struct value *partition; /* One for each field of the default spec; borrowed. */
    bool unique;                   /* The caller promises that no dedup key is repeated. */
    bool short_lived;              /* Compaction will soon rewrite it, so compress in haste. */
    uint64_t expected_rows;        /* At most; 0 if not known. */
    size_t memory_bytes;           /* Roughly the most that the writer may use. */
};

struct sorted_writer;

/* Finished files are added to `files`, which is borrowed. */
varve_status sorted_writer_open(struct new_files *files,
                                const struct sorted_writer_options *options,
                                struct sorted_writer **out, varve_error *err);

/* Takes a copy of a batch, of any size, of the files' columns. Series key columns should
 * be runs. After a failure the writer can only be freed. */
varve_status sorted_writer_write(struct sorted_writer *writer, const struct vector *batch,
                                 varve_error *err);

/* No rows make no file. */
varve_status sorted_writer_finish(struct sorted_writer *writer, varve_error *err);

/* Removes the unfinished file, if there is one. Accepts NULL. */
void sorted_writer_free(struct sorted_writer *writer);

#endif
