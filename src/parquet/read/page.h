/* Single pages: read, checked, decompressed, and shared through the cache. */
#ifndef PARQUET_READ_PAGE_H
#define PARQUET_READ_PAGE_H

#include "parquet/read/file.h"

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

/* Frees memory. The loader stays usable. */
void page_loader_release(struct page_loader *loader);

/* The header of the page that starts at `within.offset` and must end within it. */
varve_status page_read_header(struct page_loader *loader, struct extent within,
                              struct page_header *out, varve_error *err);

/* Replaces the reference `*page`, which may be NULL, with one to the page that fills `extent`.
 * Only data pages are cached. After a failure `*page` can only be released or replaced. */
varve_status page_load(struct page_loader *loader, struct extent extent, int32_t codec,
                       struct page **page, varve_error *err);

#endif
