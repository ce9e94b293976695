/* Writes a Parquet file, a row group at a time, with field ids, statistics, page indexes and
 * checksums. Types are mapped as the Iceberg specification says. One thread uses a writer at a
 * time; the writer spreads its work over the pool. */
#ifndef PARQUET_WRITE_WRITER_H
#define PARQUET_WRITE_WRITER_H

#include "column/vector.h"
#include "parquet/format.h"
#include "store/store.h"

#define PARQUET_DEFAULT_PAGE_ROWS 20000

/* The writer borrows what the options point at. */
struct parquet_write_options {
    struct pool *pool;
    enum parquet_codec codec;
    int level;        /* 0: the codec's default. */
    size_t page_rows; /* The most rows in a page; 0: PARQUET_DEFAULT_PAGE_ROWS. */
    bool legacy;      /* Only plain and dictionary encodings, for old readers. */

    /* The positions in the schema of the primitive columns that the caller has sorted the rows
     * by, ascending with nulls first. */
    const int *sorted_by;
    size_t sorted_by_count;

    /* The positions of further timestamp columns that are to be stored as a sorted one is. */
    const int *other_times;
    size_t other_time_count;

    const varve_property *metadata; /* For the footer. */
    size_t metadata_count;
};

/* One leaf column of a finished file. */
struct parquet_leaf_summary {
    const struct field *field; /* In the writer's schema. */
    bool repeated;             /* Inside a list or map. */
    uint64_t bytes;            /* As stored. */
    struct bounds bounds;      /* Exact, however long the values. */
};

/* Owned by the writer. */
struct parquet_summary {
    uint64_t rows;
    uint64_t bytes;
    const struct parquet_leaf_summary *leaves;
    size_t leaf_count;
    const int64_t *split_offsets; /* Where each row group starts. */
    size_t row_group_count;
};

struct parquet_writer;

/* Borrows `schema`. The object is complete after parquet_writer_finish, and durable only after
 * store_sync; freeing the writer before it has finished removes the object. */
varve_status parquet_writer_open(struct store *store, const char *location,
                                 const struct type *schema,
                                 const struct parquet_write_options *options,
                                 struct parquet_writer **out, varve_error *err);

/* The same, appending the file to `file`, which is borrowed. */
varve_status parquet_writer_open_memory(struct buf *file, const struct type *schema,
                                        const struct parquet_write_options *options,
                                        struct parquet_writer **out, varve_error *err);

/* Writes a batch of the writer's schema as one row group; an empty batch writes nothing. Columns
 * may have any layout, and runs cost time by the run. A null in a required field is
 * VARVE_INVALID. After a failure the writer can only be freed.
 *
 * `breaks` are rising row numbers at which the caller would like pages to end, such as the ends of
 * series; there may be none. Pages end at the same rows in every column. */
varve_status parquet_writer_write(struct parquet_writer *writer, const struct vector *batch,
                                  const uint32_t *breaks, size_t break_count, varve_error *err);

/* The size of the row groups written so far. */
uint64_t parquet_writer_bytes(const struct parquet_writer *writer);

/* Replaces the metadata of the options, and borrows it likewise. */
void parquet_writer_set_metadata(struct parquet_writer *writer, const varve_property *metadata,
                                 size_t count);

/* Writes the page indexes and the footer. `out` may be NULL. */
varve_status parquet_writer_finish(struct parquet_writer *writer, struct parquet_summary *out,
                                   varve_error *err);
void parquet_writer_free(struct parquet_writer *writer);

#endif
