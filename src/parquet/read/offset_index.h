/* Where the data pages of a column chunk lie, and which rows they hold. */
#ifndef PARQUET_READ_OFFSET_INDEX_H
#define PARQUET_READ_OFFSET_INDEX_H

#include "parquet/read/file.h"

struct page_location {
    struct extent bytes;
    struct row_range rows; /* Of the file. */
};

/* The pages lie in order within their chunk, and cover its row group. */
struct offset_index {
    struct cache_item item;
    size_t count;
    struct page_location pages[];
};

/* A new reference, or NULL if the chunk has no index. */
varve_status offset_index_load(struct parquet_file *file, const struct row_group *group,
                               const struct column_chunk *chunk, struct offset_index **out,
                               varve_error *err);

/* The page that holds a row of the row group. */
size_t offset_index_find(const struct offset_index *index, uint64_t row);

#endif
