/* Moves between the pages of one leaf column, across row groups.
 *
 * It moves by stretches: pages that begin and end on row boundaries. A stretch is one page, except
 * in a repeated column with no offset index, where only the levels tell where rows begin; there it
 * is the whole chunk. */
#ifndef PARQUET_READ_PAGER_H
#define PARQUET_READ_PAGER_H

#include "parquet/encoding/decode_values.h"
#include "parquet/read/file.h"
#include "parquet/read/offset_index.h"

/* Single pages: read, checked, decompressed, and shared through the cache. */

struct page_header {
    int32_t type;
    uint64_t header_bytes;
    uint64_t stored_bytes;
    uint64_t uncompressed_bytes;
    bool has_checksum;
    uint32_t checksum;
    uint64_t value_count; /* Nulls included. */
    int32_t encoding;

    /* Version 1. */
    int32_t definition_encoding;
    int32_t repetition_encoding;

    /* Version 2, where the levels are never compressed. */
    uint64_t definition_bytes;
    uint64_t repetition_bytes;
    bool is_compressed;
};

static inline uint64_t page_length(const struct page_header *header)
{
    return header->header_bytes + header->stored_bytes;
}

static inline bool page_holds_data(const struct page_header *header)
{
    return header->type == PAGE_DATA || header->type == PAGE_DATA_V2;
}

struct page {
    struct cache_item item;
    struct page_header header;
    struct input body; /* Decompressed; lies in `memory`. */
    struct buf memory;
};

/* Set `file`, and zero the rest. For one thread. */
struct page_loader {
    struct parquet_file *file;
    struct parquet_scratch *shared; /* Used instead of `own`, if set. */
    struct parquet_scratch own;
};

struct pager {
    struct page_loader loader;
    size_t leaf;
    bool is_repeated;

    const struct row_group *group; /* NULL before the first seek. */
    const struct column_chunk *chunk;
    struct offset_index *index;
    struct dictionary *dictionary;

    struct row_range rows; /* Of the stretch. */
    struct page *page;

    /* Without an index: the page found last, and how many values come before and in it. */
    struct extent found;
    uint64_t values_before;
    uint64_t values_within;
};

struct pager pager_of(struct parquet_file *file, size_t leaf, bool is_repeated);

/* Lets go of the page, the dictionary and scratch memory, but remembers where it was. */
void pager_release(struct pager *pager);
void pager_reset(struct pager *pager);

/* Loads the first page of the stretch that holds `row`. */
varve_status pager_seek(struct pager *pager, uint64_t row, varve_error *err);

bool pager_has_next_page(const struct pager *pager);

/* Loads the next page of the stretch. */
varve_status pager_next_page(struct pager *pager, varve_error *err);

/* The chunk's dictionary, converted by `decoder`, which is left to be started again. It lasts
 * until the pager leaves the chunk or is released. */
varve_status pager_dictionary(struct pager *pager, struct value_decoder *decoder,
                              const struct vector **out, varve_error *err);

/* The length of the longest string in the dictionary that it holds, or 0. */
size_t pager_longest_entry(const struct pager *pager);

/* Of its page and dictionary. */
size_t pager_held_bytes(const struct pager *pager);

/* Adds the bytes that reading the rising `rows` needs. The pager does not move. */
varve_status pager_byte_ranges(const struct pager *pager, const struct row_range *rows,
                               size_t count, struct parquet_byte_ranges *out, varve_error *err);

#endif
