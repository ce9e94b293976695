/* Reading Parquet files.
 *
 * A `parquet_file` is immutable and may be shared between threads. A `parquet_column` is a cursor
 * for one thread. Rows are numbered from 0 across the whole file, and every error names the file.
 *
 * Columns are asked for by a wanted `struct field`, which is matched at every depth by id
 * if both it and the file have ids, stored or assigned, and else by name.
 *
 * A field that the file lacks reads as nulls. The wanted type may be the file's own, one that it
 * widens to, a timestamp of another unit or zone, binary for a string or the reverse. A value that
 * the wanted type cannot hold exactly is an error. */
#ifndef PARQUET_READ_READER_H
#define PARQUET_READ_READER_H

#include "base/cache.h"
#include "column/vector.h"
#include "parquet/encoding/codec.h"
#include "store/store.h"

/* Files. */

struct parquet_file;

/* What these point to is borrowed until the file is closed. */
struct parquet_read_options {
    /* The last bytes of the file, any number of them. Reads within them spare the store. */
    struct slice tail;

    /* For a name mapping. Called once if the file has no ids, to set them in its schema. */
    void (*assign_ids)(const void *context, struct type *schema);
    const void *assign_ids_context;

    /* Leave the runtime's cache alone: for a file that is read once, or that may change. */
    bool uncached;
};

/* Borrows `store` and `runtime`; `options` may be NULL. When the footer is cached or in the tail,
 * the store is not touched until a page or an index is needed. */
varve_status parquet_file_open(struct store *store, const struct runtime *runtime,
                               const char *location, uint64_t size,
                               const struct parquet_read_options *options,
                               struct parquet_file **out, varve_error *err);

/* Borrows `bytes`, and caches nothing. `name` is for messages. */
varve_status parquet_file_open_memory(const struct runtime *runtime, const char *name,
                                      struct slice bytes, struct parquet_file **out,
                                      varve_error *err);

/* Lets the top-level primitive at `position` stand for `field`, which is borrowed. The caller knows
 * that its values convert. For a file that has just been opened. */
varve_status parquet_file_read_as(struct parquet_file *file, size_t position,
                                  const struct field *field, varve_error *err);

/* Close its columns and sources first. Accepts NULL. */
void parquet_file_close(struct parquet_file *file);

/* What the getters return lasts until the file is closed. */

/* Ids are FIELD_ID_NONE where absent. A field whose type Iceberg lacks shows as binary, and is
 * VARVE_UNSUPPORTED when it is asked for. */
const struct type *parquet_file_schema(const struct parquet_file *file);
bool parquet_file_has_ids(const struct parquet_file *file);
bool parquet_file_ids_are_stored(const struct parquet_file *file); /* And not assigned. */
bool parquet_file_has_column(const struct parquet_file *file, const struct field *wanted);

/* Looks up key-value metadata. The value is followed by a zero byte. */
bool parquet_file_metadata(const struct parquet_file *file, const char *key, struct slice *value);

uint64_t parquet_file_rows(const struct parquet_file *file);
size_t parquet_file_group_count(const struct parquet_file *file);
struct row_range parquet_file_group(const struct parquet_file *file, size_t group);

/* Statistics, in the wanted type, of a top-level column. Whatever cannot be trusted is unknown,
 * as is everything about a nested column. A column that the file lacks is all null. */

/* Bytes are borrowed from the file. */
varve_status parquet_group_bounds(const struct parquet_file *file, const struct field *wanted,
                                  size_t group, struct bounds *out, varve_error *err);

struct parquet_page_bounds {
    struct row_range rows;
    struct bounds bounds;
};

/* The pages of one column in one row group, in order and covering it. */
struct parquet_pages {
    const struct parquet_page_bounds *pages;
    size_t count;
    struct cache_item *owner;
};

/* Without a page index, the whole row group counts as one page. Bytes may be borrowed from the
 * file. */
varve_status parquet_pages_load(struct parquet_file *file, const struct field *wanted, size_t group,
                                struct parquet_pages *out, varve_error *err);
void parquet_pages_reset(struct parquet_pages *pages);

/* Columns. */

struct parquet_column;

/* Borrows `file` and `wanted`, and reads nothing yet. */
varve_status parquet_column_open(struct parquet_file *file, const struct field *wanted,
                                 struct parquet_column **out, varve_error *err);

/* Accepts NULL. */
void parquet_column_close(struct parquet_column *column);

/* Appends rows to `out`, which has the wanted type and any layout; after a failure `out` can only
 * be cleared or reset. Ranges may come in any order, but rising ones are cheapest.
 *
 * Into VECTOR_RUNS, equal neighbours are merged, and run-length encoded pages cost time by the
 * run. Into VECTOR_DICTIONARY, a call adds the dictionaries that it meets to the child. */
varve_status parquet_column_read_ranges(struct parquet_column *column, const struct row_range *rows,
                                        size_t count, struct vector *out, varve_error *err);

static inline varve_status parquet_column_read(struct parquet_column *column, struct row_range rows,
                                               struct vector *out, varve_error *err)
{
    return parquet_column_read_ranges(column, &rows, 1, out, err);
}

/* VECTOR_DICTIONARY for strings whose dictionary at `row` has at most so many entries, else
 * VECTOR_FLAT. That loads the row's page. */
varve_status parquet_column_choose_layout(struct parquet_column *column, uint64_t row,
                                          size_t most_entries, enum vector_layout *out,
                                          varve_error *err);

/* What rows take once they are decoded, which dictionaries and shared prefixes hide from the
 * footer. */
struct row_weight {
    size_t row_bytes;   /* At most, if every list is as long as the mean of its page. */
    uint64_t end_row;   /* Of the page. */
    size_t slack_bytes; /* Given: by how much the rows of a page may exceed their weight. */
};

/* Adds to `weight` this column's share of the rows from `row` on. That loads the row's pages. */
varve_status parquet_column_weigh(struct parquet_column *column, uint64_t row,
                                  struct row_weight *weight, varve_error *err);

/* The most bytes that a row has in any row group, on average and before decoding. Reads nothing. */
size_t parquet_column_stored_row_bytes(const struct parquet_column *column);

/* The bytes that parquet_column_release would let go of. */
size_t parquet_column_held_bytes(const struct parquet_column *column);

/* What reading a page needs only for the moment. All zero is empty. For one thread. */
struct parquet_scratch {
    struct buf stored;
    struct codec_context codecs;
};

void parquet_scratch_reset(struct parquet_scratch *scratch);

/* Has the column use `scratch`, which must outlive it, instead of memory of its own. */
void parquet_column_share(struct parquet_column *column, struct parquet_scratch *scratch);

/* Lets go of the page, the dictionary and scratch memory. The next read gets them again. */
void parquet_column_release(struct parquet_column *column);

/* Byte ranges for store_prefetch. Their locations are borrowed from the files. */
struct parquet_byte_ranges {
    struct store_range *ranges;
    size_t count;
    size_t capacity;
};

void parquet_byte_ranges_reset(struct parquet_byte_ranges *ranges);

/* Adds the bytes that reading the rising `rows` needs. This loads offset indexes, so for remote
 * files prefetch parquet_file_index_range first. */
varve_status parquet_column_byte_ranges(struct parquet_column *column, const struct row_range *rows,
                                        size_t count, struct parquet_byte_ranges *out,
                                        varve_error *err);

/* Adds the bytes of the file's page indexes, unless it has none or the tail holds them. */
varve_status parquet_file_index_range(const struct parquet_file *file,
                                      struct parquet_byte_ranges *out, varve_error *err);

/* Sets `out` to the file's page indexes and footer, as a `tail` for another time. */
varve_status parquet_file_read_tail(struct parquet_file *file, struct buf *out, varve_error *err);

/* Whole files. */

/* All rows and columns, in the file's own schema, decoded on the runtime's pool. Strings and binary
 * with a small dictionary come as VECTOR_DICTIONARY. Takes over `file`, even on failure. */
varve_status parquet_source_open(struct parquet_file *file, struct batch_source **out,
                                 varve_error *err);

#endif
