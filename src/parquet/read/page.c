/* The numbers in the switches are the field ids of parquet.thrift. */
#include "parquet/read/page.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/mem.h"

#define BIT THRIFT_FIELD_BIT

/* A header has no stated length, and statistics can make it long. */
#define HEADER_GUESS ((size_t)256)
#define HEADER_MAX_BYTES (16 * MIB)

/* DataPageHeader, or DictionaryPageHeader, which starts the same. */
static void read_v1_header(struct thrift_reader *reader, enum thrift_type type, bool has_levels,
                           struct page_header *out)
{
    struct thrift_field field = thrift_struct(reader, type);

    while (thrift_next(reader, &field)) {
        if (field.id == 1)
            out->value_count = thrift_size(reader, field.type);
        else if (field.id == 2)
            out->encoding = thrift_i32(reader, field.type);
        else if (field.id == 3 && has_levels)
            out->definition_encoding = thrift_i32(reader, field.type);
        else if (field.id == 4 && has_levels)
            out->repetition_encoding = thrift_i32(reader, field.type);
        else
            thrift_skip(reader, field.type);
    }
    thrift_require(reader, &field, BIT(1) | BIT(2));
}

static void read_v2_header(struct thrift_reader *reader, enum thrift_type type,
                           struct page_header *out)
{
    struct thrift_field field = thrift_struct(reader, type);

    while (thrift_next(reader, &field)) {
        switch (field.id) {
        case 1:
            out->value_count = thrift_size(reader, field.type);
            break;
        case 4:
            out->encoding = thrift_i32(reader, field.type);
            break;
        case 5:
            out->definition_bytes = thrift_size(reader, field.type);
            break;
        case 6:
            out->repetition_bytes = thrift_size(reader, field.type);
            break;
        case 7:
            out->is_compressed = thrift_bool(reader, field.type);
            break;
        default:
            thrift_skip(reader, field.type);
        }
    }
    thrift_require(reader, &field, BIT(1) | BIT(4) | BIT(5) | BIT(6));
}

static bool parse_header(struct slice bytes, struct page_header *out)
{
    static const uint32_t details_of_type[] = {
        [PAGE_DATA] = BIT(5), [PAGE_DICTIONARY] = BIT(7), [PAGE_DATA_V2] = BIT(8)};
    struct thrift_reader reader = {.in = input_of(bytes)};
    struct thrift_field field = {0};

    *out = (struct page_header){.is_compressed = true};
    while (thrift_next(&reader, &field)) {
        switch (field.id) {
        case 1:
            out->type = thrift_i32(&reader, field.type);
            break;
        case 2:
            out->uncompressed_bytes = thrift_size(&reader, field.type);
            break;
        case 3:
            out->stored_bytes = thrift_size(&reader, field.type);
            break;
        case 4:
            out->has_checksum = true;
            out->checksum = (uint32_t)thrift_i32(&reader, field.type);
            break;
        case 5:
        case 7:
            read_v1_header(&reader, field.type, field.id == 5, out);
            break;
        case 8:
            read_v2_header(&reader, field.type, out);
            break;
        default:
            thrift_skip(&reader, field.type);
        }
    }
    thrift_require(&reader, &field, BIT(1) | BIT(2) | BIT(3));
    out->header_bytes = bytes.length - input_left(&reader.in);

    const bool is_known = out->type >= PAGE_DATA && out->type <= PAGE_DATA_V2;
    const uint32_t details = field.seen & (BIT(5) | BIT(7) | BIT(8));
    return !reader.failed && details == (is_known ? details_of_type[out->type] : 0) &&
           out->value_count <= INT32_MAX;
}

static varve_status malformed(uint64_t offset, varve_error *err)
{
    return error_corrupt(err, "the header of the page at byte %" PRIu64 " is malformed", offset);
}

static struct parquet_scratch *scratch_of(struct page_loader *loader)
{
    return loader->shared ? loader->shared : &loader->own;
}

static struct page *find_cached(const struct parquet_file *file, uint64_t offset)
{
    const struct cache_key key = file_cache_key(file, CACHE_PARQUET_PAGE, offset, NULL);

    return (struct page *)cache_find(file->cache, &key);
}

static varve_status fetch_header(struct page_loader *loader, struct extent within,
                                 struct page_header *out, varve_error *err)
{
    const uint64_t longest = MIN(within.length, HEADER_MAX_BYTES);
    struct buf *stored = &scratch_of(loader)->stored;

    for (uint64_t guess = HEADER_GUESS;; guess *= 16) {
        within.length = MIN(guess, longest);
        TRY(file_read(loader->file, within, stored, err));
        if (parse_header(buf_slice(stored), out))
            return VARVE_OK;
        if (guess >= longest)
            return malformed(within.offset, err);
    }
}

varve_status page_read_header(struct page_loader *loader, struct extent within,
                              struct page_header *out, varve_error *err)
{
    if (!within.length)
        return error_corrupt(err, "its pages end before its rows do");

    struct page *cached = find_cached(loader->file, within.offset);
    if (cached) {
        *out = cached->header;
        cache_item_release(&cached->item);
    } else {
        TRY(fetch_header(loader, within, out, err));
    }
    return page_length(out) <= within.length ? VARVE_OK : malformed(within.offset, err);
}

static varve_status decompress(struct parquet_scratch *scratch, int32_t codec, struct slice stored,
                               struct page *page, varve_error *err)
{
    const struct page_header *header = &page->header;
    const size_t levels = header->definition_bytes + header->repetition_bytes;
    const size_t length = header->uncompressed_bytes;

    if (length > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_LIMIT, "it is larger than %zu MiB", LIMIT_BLOCK_BYTES / MIB);
    if (levels > length || levels > stored.length)
        return error_corrupt(err, "its levels are longer than it is");

    if (codec == CODEC_UNCOMPRESSED || !header->is_compressed) {
        const struct buf spare = page->memory;
        if (length != stored.length)
            return error_corrupt(err, "it is not compressed, but has two sizes");
        page->memory = scratch->stored;
        scratch->stored = spare;
        page->body = input_of(stored);
        return VARVE_OK;
    }

    buf_clear(&page->memory);
    TRY(buf_resize(&page->memory, length, err));
    memcpy(page->memory.data, stored.data, levels);
    page->body = input_of(buf_slice(&page->memory));
    if (length == levels)
        return VARVE_OK;
    return codec_decompress(&scratch->codecs, codec,
                            slice_of(stored.data + levels, stored.length - levels),
                            page->memory.data + levels, length - levels, err);
}

static varve_status fetch_page(struct page_loader *loader, struct extent extent, int32_t codec,
                               struct page *page, varve_error *err)
{
    struct parquet_scratch *scratch = scratch_of(loader);
    struct page_header *header = &page->header;

    TRY(file_read(loader->file, extent, &scratch->stored, err));
    if (!parse_header(buf_slice(&scratch->stored), header) || page_length(header) != extent.length)
        return malformed(extent.offset, err);

    const struct slice stored =
        slice_of(scratch->stored.data + header->header_bytes, header->stored_bytes);
    const varve_status rc = header->has_checksum && codec_crc32(stored) != header->checksum
                                ? error_corrupt(err, "its checksum does not match")
                                : decompress(scratch, codec, stored, page, err);
    if (rc != VARVE_OK)
        error_prefix(err, "page at byte %" PRIu64, extent.offset);
    return rc;
}

static void destroy_page(struct cache_item *item)
{
    struct page *page = (struct page *)item;

    buf_reset(&page->memory);
    mem_free(page);
}

varve_status page_load(struct page_loader *loader, struct extent extent, int32_t codec,
                       struct page **page, varve_error *err)
{
    struct page *cached = find_cached(loader->file, extent.offset);

    /* A page that nobody else holds lends its memory to the next. */
    if (cached || (*page && atomic_load(&(*page)->item.references) > 1)) {
        cache_item_release((struct cache_item *)*page);
        *page = cached;
    }
    if (cached)
        return page_length(&cached->header) == extent.length ? VARVE_OK
                                                             : malformed(extent.offset, err);
    if (!*page)
        TRY(MEM_NEW(*page, 1, err));
    cache_item_init(&(*page)->item, destroy_page);
    TRY(fetch_page(loader, extent, codec, *page, err));

    const struct cache_key key =
        file_cache_key(loader->file, CACHE_PARQUET_PAGE, extent.offset, NULL);
    if (page_holds_data(&(*page)->header))
        cache_add(loader->file->cache, &key, &(*page)->item,
                  sizeof **page + (*page)->memory.capacity);
    return VARVE_OK;
}

void parquet_scratch_reset(struct parquet_scratch *scratch)
{
    buf_reset(&scratch->stored);
    codec_context_reset(&scratch->codecs);
}

void page_loader_release(struct page_loader *loader)
{
    parquet_scratch_reset(&loader->own);
}
