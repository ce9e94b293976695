/* The inside of the Parquet writer.
 *
 * A row group is written in three steps. Each leaf column is shredded into levels and values and
 * is given an encoding; then each page of each leaf is encoded and compressed; then the pages are
 * put in order and described. The first two steps run on the pool. */
#ifndef PARQUET_WRITE_LEAF_H
#define PARQUET_WRITE_LEAF_H

#include "parquet/encoding/codec.h"
#include "parquet/encoding/encode_dictionary.h"
#include "parquet/encoding/thrift.h"
#include "parquet/write/writer.h"

/* One field on the way from the schema down to a leaf. */
struct write_step {
    const struct field *field;
    size_t position; /* Among its parent's children. */
    bool optional;
};

/* Where a page starts among the rows, the levels and the values of its column chunk. */
struct write_position {
    size_t row;
    size_t level;
    size_t value;
};

/* A finished page, header included, in the `pages` of one worker's scratch. */
struct written_page {
    unsigned worker;
    size_t offset;
    size_t stored_bytes;
    size_t plain_bytes;
    struct bounds bounds;
};

/* What a trial of encodings found, which stands for the next few row groups. */
struct write_verdict {
    unsigned groups_left;
    bool aligns_indexes;
    enum parquet_encoding encoding;
};

struct write_leaf {
    const struct write_step *path;
    size_t depth;
    const struct type *type;
    enum parquet_type physical;
    size_t width; /* Of a stored value; 0 for byte arrays, and 1 for booleans. */
    unsigned max_definition;
    unsigned max_repetition;
    bool sorted; /* One of the columns that the rows are sorted by, or a time beside them. */
    struct write_verdict verdict;

    /* The column chunk being written. Levels are kept only for a nested leaf; those of the others
     * follow from `column`. When that is runs, there is a value and an index for each run. */
    const struct vector *column;
    struct physical_values values;
    struct buf definitions; /* uint32_t */
    struct buf repetitions; /* uint32_t */
    enum parquet_encoding encoding;
    unsigned index_width;
    struct encoded_dictionary dictionary;
    struct written_page dictionary_page;
    struct write_position *starts; /* One for each page, and one for the end. */
    size_t starts_capacity;
    struct written_page *pages;
    size_t pages_capacity;
    size_t page_count;

    /* What `column` and `values` point into when the batch does not serve as it is. */
    struct vector flattened;
    struct vector present;
    struct buf present_rows; /* uint32_t */
    struct buf converted;
};

/* One worker's memory. */
struct write_scratch {
    struct codec_context codec;
    struct dictionary_encoder dictionary;
    struct buf encoded;
    struct buf compressed;
    struct buf indexes;
    struct buf pages;
};

/* schema.c */

/* Lists the leaves of `schema`, in `arena`. */
varve_status write_schema_leaves(struct arena *arena, const struct type *schema,
                                 struct write_leaf **leaves, size_t *count, varve_error *err);

/* Writes a field that holds the list of SchemaElement. */
void write_schema_elements(struct thrift_out *to, int id, const struct type *schema);

/* Writes a field that holds the leaf's path_in_schema. */
void write_schema_path(struct thrift_out *to, int id, const struct write_leaf *leaf);

/* Stores a decimal as the leaf's `width` bytes. */
void write_decimal(const struct write_leaf *leaf, int128 value, uint8_t *to);

/* shred.c */

/* Replaces `ends` with the uint32_t row at which each page ends. */
varve_status write_cut_pages(const struct vector *batch, size_t page_rows, const uint32_t *breaks,
                             size_t break_count, struct buf *ends, varve_error *err);

/* Points the leaf at its part of `batch`, and fills in its values, levels and page starts. */
varve_status write_leaf_shred(struct write_leaf *leaf, const struct vector *batch,
                              const uint32_t *page_ends, size_t page_count, varve_error *err);
void write_leaf_reset(struct write_leaf *leaf);

/* page.c */

varve_status write_leaf_choose_encoding(struct write_leaf *leaf,
                                        const struct parquet_write_options *options,
                                        struct write_scratch *scratch, varve_error *err);

/* Both add a page to `scratch->pages`, and describe all of it but the worker in the leaf. */
varve_status write_dictionary_page(struct write_leaf *leaf,
                                   const struct parquet_write_options *options,
                                   struct write_scratch *scratch, varve_error *err);
varve_status write_data_page(struct write_leaf *leaf, size_t page,
                             const struct parquet_write_options *options,
                             struct write_scratch *scratch, varve_error *err);

/* footer.c */

/* The metadata of the row groups so far, already serialised. All zero is empty. */
struct write_footer {
    struct buf column_metadata;
    struct buf column_indexes;
    struct buf offset_indexes;
    struct footer_chunk *chunks; /* By row group, then by leaf. */
    size_t chunk_count;
    size_t chunks_capacity;
};

void write_footer_reset(struct write_footer *footer);

/* Describes the leaf's pages, which lie in order from `offset` on, the dictionary first. */
varve_status write_footer_add_chunk(struct write_footer *footer, const struct write_leaf *leaf,
                                    enum parquet_codec codec, uint64_t offset,
                                    const struct bounds *bounds, varve_error *err);

/* Appends to `out` all that follows the last row group, which ends at `offset`. */
varve_status write_footer_finish(const struct write_footer *footer, const struct type *schema,
                                 const struct write_leaf *leaves, size_t leaf_count,
                                 const struct parquet_write_options *options, uint64_t offset,
                                 struct buf *out, varve_error *err);

#endif
