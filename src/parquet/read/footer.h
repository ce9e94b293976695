/* A parsed and checked footer. It is immutable, and shared through the cache. */
#ifndef PARQUET_READ_FOOTER_H
#define PARQUET_READ_FOOTER_H

#include "base/cache.h"
#include "column/vector.h"
#include "parquet/read/schema.h"

/* Bytes that lie within the file; absent if the length is 0. */
struct extent {
    uint64_t offset;
    uint64_t length;
};

static inline uint64_t extent_end(struct extent extent)
{
    return extent.offset + extent.length;
}

static inline uint64_t rows_end(struct row_range rows)
{
    return rows.start + rows.count;
}

static inline bool rows_contain(struct row_range rows, uint64_t row)
{
    return row >= rows.start && row < rows_end(rows);
}

/* As stored. A bound is absent if its data is NULL, and a count if it is negative. */
struct stored_statistics {
    struct slice lower;
    struct slice upper;
    int64_t null_count;
    int64_t nan_count;
    bool in_legacy_order; /* From the fields that were always compared as signed. */
};

struct column_chunk {
    size_t number;           /* Unique in the file, for cache keys; offsets need not be. */
    const char *unsupported; /* Why it cannot be read, or NULL. */
    int32_t physical;
    int32_t codec;
    uint64_t value_count;
    uint64_t uncompressed_bytes;
    struct extent pages;
    struct extent offset_index;
    struct extent column_index;
    struct stored_statistics statistics;
};

struct row_group {
    struct row_range rows;
    struct column_chunk *chunks; /* One for each leaf. */
    size_t chunk_count;
};

struct key_value {
    struct slice key;
    struct slice value; /* Followed by a zero byte. */
};

/* The field ids of the ColumnOrder union. */
enum column_order {
    ORDER_UNSTATED = 0,
    ORDER_OF_TYPE = 1,
    ORDER_IEEE_754 = 2,
    ORDER_OTHER,
};

struct footer {
    struct cache_item item;
    struct arena arena;
    struct file_schema schema;
    uint64_t rows;
    struct row_group *groups;
    size_t group_count;
    struct key_value *metadata;
    size_t metadata_count;
    enum column_order *orders;
    size_t order_count; /* 0, or one for each leaf. */
    struct slice created_by;
    uint64_t offset;       /* Of the footer in its file. */
    struct extent indexes; /* Spans all page indexes. */
};

/* `data_end` is the offset of the footer in its file. Nothing is borrowed from `bytes`. */
varve_status footer_parse(struct slice bytes, uint64_t data_end, struct footer **out,
                          varve_error *err);

/* The row group that holds a row of the file. */
size_t footer_find_group(const struct footer *footer, uint64_t row);

#endif
