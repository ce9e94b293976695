#include "parquet/read/pager.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/mem.h"
#include "parquet/read/verify.h"

/* The numbers in the switches are the field ids of parquet.thrift. */

#define BIT THRIFT_FIELD_BIT

/* A header has no stated length, and statistics can make it long. */
#define HEADER_GUESS ((size_t)256)
#define HEADER_MAX_BYTES (16 * MIB)

#define VERIFY_BLOCK_BYTES (8 * MIB)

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

/* The header of the page that starts at `within.offset` and must end within it. */
static varve_status page_read_header(struct page_loader *loader, struct extent within,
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

/* Replaces the reference `*page`, which may be NULL, with one to the page that fills `extent`.
 * Only data pages are cached. After a failure `*page` can only be released or replaced. */
static varve_status page_load(struct page_loader *loader, struct extent extent, int32_t codec,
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

/* Frees memory. The loader stays usable. */
static void page_loader_release(struct page_loader *loader)
{
    parquet_scratch_reset(&loader->own);
}

/* Takes as many pages from each read as it holds whole. */
static varve_status verify_chunk(struct parquet_file *file, const struct column_chunk *chunk,
                                 struct buf *block, varve_error *err)
{
    struct extent pages = chunk->pages;
    struct page_header header;
    uint64_t values = 0;

    for (uint64_t wanted = VERIFY_BLOCK_BYTES; values < chunk->value_count;) {
        TRY(file_read(file, (struct extent){pages.offset, MIN(wanted, pages.length)}, block, err));

        struct slice rest = buf_slice(block);
        while (values < chunk->value_count && rest.length && parse_header(rest, &header) &&
               page_length(&header) <= rest.length) {
            const struct slice stored =
                slice_of(rest.data + header.header_bytes, header.stored_bytes);

            if (header.has_checksum && codec_crc32(stored) != header.checksum)
                return error_corrupt(err,
                                     "the page at byte %" PRIu64 " does not match its checksum",
                                     pages.offset + block->length - rest.length);
            values += page_holds_data(&header) ? header.value_count : 0;
            rest = slice_of(stored.data + stored.length, rest.length - page_length(&header));
        }

        const size_t taken = block->length - rest.length;
        if (!taken && (wanted >= pages.length || wanted > LIMIT_BLOCK_BYTES))
            return malformed(pages.offset, err);
        wanted *= taken ? 1 : 2;
        pages = (struct extent){pages.offset + taken, pages.length - taken};
    }
    return VARVE_OK;
}

varve_status parquet_file_verify(struct parquet_file *file, varve_error *err)
{
    const struct footer *footer = file->footer;
    struct buf block = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < footer->group_count; i++) {
        for (size_t j = 0; j < footer->groups[i].chunk_count; j++) {
            const struct column_chunk *chunk = &footer->groups[i].chunks[j];

            if (!chunk->unsupported)
                TRY_DONE(verify_chunk(file, chunk, &block, err));
        }
    }
done:
    if (rc == VARVE_CORRUPT)
        error_prefix(err, "%s", file->location);
    buf_reset(&block);
    return rc;
}

struct dictionary {
    struct cache_item item;
    struct type type;
    struct vector values;
    size_t longest;
};

struct pager pager_of(struct parquet_file *file, size_t leaf, bool is_repeated)
{
    return (struct pager){.loader.file = file, .leaf = leaf, .is_repeated = is_repeated};
}

static void leave_chunk(struct pager *pager)
{
    cache_item_release((struct cache_item *)pager->index);
    cache_item_release((struct cache_item *)pager->dictionary);
    pager->index = NULL;
    pager->dictionary = NULL;
    pager->group = NULL;
}

void pager_release(struct pager *pager)
{
    cache_item_release((struct cache_item *)pager->page);
    cache_item_release((struct cache_item *)pager->dictionary);
    pager->page = NULL;
    pager->dictionary = NULL;
    page_loader_release(&pager->loader);
}

void pager_reset(struct pager *pager)
{
    pager_release(pager);
    leave_chunk(pager);
}

static void rewind_chunk(struct pager *pager)
{
    pager->found = (struct extent){pager->chunk->pages.offset, 0};
    pager->values_before = 0;
    pager->values_within = 0;
}

/* A page in which no row starts shows that its writer let rows span pages. */
static bool has_page_without_rows(const struct offset_index *index)
{
    for (size_t i = 0; i < index->count; i++)
        if (!index->pages[i].rows.count)
            return true;
    return false;
}

static varve_status enter_chunk(struct pager *pager, uint64_t row, varve_error *err)
{
    struct parquet_file *file = pager->loader.file;
    const struct row_group *group = &file->footer->groups[footer_find_group(file->footer, row)];
    const struct column_chunk *chunk = &group->chunks[pager->leaf];

    leave_chunk(pager);
    if (chunk->unsupported)
        return error_set(err, VARVE_UNSUPPORTED, "%s, which is not supported", chunk->unsupported);
    if (!pager->is_repeated && chunk->value_count != group->rows.count)
        return error_corrupt(err, "it has more values than its row group has rows");
    TRY(offset_index_load(file, group, chunk, &pager->index, err));
    if (pager->index && pager->is_repeated && has_page_without_rows(pager->index))
        leave_chunk(pager);
    pager->group = group;
    pager->chunk = chunk;
    rewind_chunk(pager);
    return VARVE_OK;
}

/* Moves on to the next page that has values, reading only headers. */
static varve_status find_next_page(struct pager *pager, varve_error *err)
{
    const struct column_chunk *chunk = pager->chunk;
    struct extent page = pager->found;
    struct page_header header;

    do {
        page.offset = extent_end(page);
        page.length = extent_end(chunk->pages) - page.offset;
        TRY(page_read_header(&pager->loader, page, &header, err));
        page.length = page_length(&header);
    } while (!page_holds_data(&header) || !header.value_count);

    const uint64_t values_before = pager->values_before + pager->values_within;
    if (header.value_count > chunk->value_count - values_before)
        return error_corrupt(err, "its pages hold more values than the footer says");
    pager->found = page;
    pager->values_before = values_before;
    pager->values_within = header.value_count;
    return VARVE_OK;
}

static varve_status load_data_page(struct pager *pager, struct extent extent, varve_error *err)
{
    TRY(page_load(&pager->loader, extent, pager->chunk->codec, &pager->page, err));

    const struct page_header *header = &pager->page->header;
    if (!page_holds_data(header) ||
        (!pager->is_repeated && header->value_count != pager->rows.count))
        return error_corrupt(err, "a page disagrees with the offset index");
    return VARVE_OK;
}

bool pager_has_next_page(const struct pager *pager)
{
    return pager->is_repeated && !pager->index &&
           pager->values_before + pager->values_within < pager->chunk->value_count;
}

varve_status pager_next_page(struct pager *pager, varve_error *err)
{
    TRY(find_next_page(pager, err));
    return load_data_page(pager, pager->found, err);
}

varve_status pager_seek(struct pager *pager, uint64_t row, varve_error *err)
{
    if (!pager->group || !rows_contain(pager->group->rows, row))
        TRY(enter_chunk(pager, row, err));

    if (pager->index) {
        const struct page_location *page =
            &pager->index->pages[offset_index_find(pager->index, row)];
        pager->rows = page->rows;
        return load_data_page(pager, page->bytes, err);
    }
    if (pager->is_repeated) {
        pager->rows = pager->group->rows;
        rewind_chunk(pager);
        return pager_next_page(pager, err);
    }

    const uint64_t value = row - pager->group->rows.start;
    if (value < pager->values_before)
        rewind_chunk(pager);
    while (value >= pager->values_before + pager->values_within)
        TRY(find_next_page(pager, err));
    pager->rows =
        (struct row_range){pager->group->rows.start + pager->values_before, pager->values_within};
    return load_data_page(pager, pager->found, err);
}

static void destroy_dictionary(struct cache_item *item)
{
    struct dictionary *dictionary = (struct dictionary *)item;

    vector_reset(&dictionary->values);
    mem_free(dictionary);
}

/* What an indexed chunk has before its first data page. */
static struct extent dictionary_extent(const struct column_chunk *chunk,
                                       const struct offset_index *index)
{
    return (struct extent){chunk->pages.offset, index->pages[0].bytes.offset - chunk->pages.offset};
}

static varve_status load_dictionary_page(struct pager *pager, struct page **page, varve_error *err)
{
    struct extent extent = pager->chunk->pages;
    struct page_header header;

    if (pager->index && dictionary_extent(pager->chunk, pager->index).length)
        extent = dictionary_extent(pager->chunk, pager->index);
    TRY(page_read_header(&pager->loader, extent, &header, err));
    if (header.type != PAGE_DICTIONARY)
        return error_corrupt(err, "its dictionary is missing");
    extent.length = page_length(&header);
    TRY(page_load(&pager->loader, extent, pager->chunk->codec, page, err));

    header = (*page)->header;
    if ((header.encoding != ENCODING_PLAIN && header.encoding != ENCODING_PLAIN_DICTIONARY) ||
        header.value_count > 8 * input_left(&(*page)->body))
        return error_corrupt(err, "its dictionary is malformed");
    return VARVE_OK;
}

static varve_status decode_dictionary(struct pager *pager, struct value_decoder *decoder,
                                      varve_error *err)
{
    struct dictionary *dictionary = NULL;
    struct page *page = NULL;
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(dictionary, 1, err));
    cache_item_init(&dictionary->item, destroy_dictionary);
    dictionary->type = *decoder->conversion.to;
    TRY_DONE(vector_init(&dictionary->values, &dictionary->type, VECTOR_FLAT, err));
    TRY_DONE(load_dictionary_page(pager, &page, err));
    TRY_DONE(values_start(decoder, ENCODING_PLAIN, page->body, NULL, err));
    TRY_DONE(values_append(decoder, page->header.value_count, NULL, page->header.value_count,
                           &dictionary->values, err));
    for (size_t i = 0; type_is_bytes(&dictionary->type) && i < dictionary->values.length; i++)
        dictionary->longest =
            MAX(dictionary->longest, vector_bytes_at(&dictionary->values, i).length);
    pager->dictionary = dictionary;
    dictionary = NULL;

done:
    cache_item_release((struct cache_item *)dictionary);
    cache_item_release((struct cache_item *)page);
    return rc;
}

varve_status pager_dictionary(struct pager *pager, struct value_decoder *decoder,
                              const struct vector **out, varve_error *err)
{
    const struct parquet_file *file = pager->loader.file;
    const struct cache_key key = file_cache_key(file, CACHE_PARQUET_DICTIONARY,
                                                pager->chunk->number, decoder->conversion.to);

    if (!pager->dictionary)
        pager->dictionary = (struct dictionary *)cache_find(file->cache, &key);
    if (!pager->dictionary) {
        TRY(decode_dictionary(pager, decoder, err));
        cache_add(file->cache, &key, &pager->dictionary->item,
                  sizeof *pager->dictionary + vector_bytes(&pager->dictionary->values));
    }
    *out = &pager->dictionary->values;
    return VARVE_OK;
}

size_t pager_longest_entry(const struct pager *pager)
{
    return pager->dictionary ? pager->dictionary->longest : 0;
}

size_t pager_held_bytes(const struct pager *pager)
{
    return (pager->page ? pager->page->memory.capacity : 0) +
           (pager->dictionary ? vector_bytes(&pager->dictionary->values) : 0);
}

/* Adds the pages of `rows`, after entering their chunks with the spare pager `scout`. */
static varve_status add_ranges(struct pager *scout, struct row_range rows,
                               struct parquet_byte_ranges *out, varve_error *err)
{
    const struct parquet_file *file = scout->loader.file;

    for (uint64_t row = rows.start; row < rows_end(rows); row = rows_end(scout->rows)) {
        if (!scout->group || !rows_contain(scout->group->rows, row)) {
            TRY(enter_chunk(scout, row, err));
            scout->rows = scout->group->rows;
            TRY(file_add_range(file,
                               scout->index ? dictionary_extent(scout->chunk, scout->index)
                                            : scout->chunk->pages,
                               out, err));
        }
        if (scout->index) {
            const struct page_location *page =
                &scout->index->pages[offset_index_find(scout->index, row)];
            scout->rows = page->rows;
            TRY(file_add_range(file, page->bytes, out, err));
        }
    }
    return VARVE_OK;
}

varve_status pager_byte_ranges(const struct pager *pager, const struct row_range *rows,
                               size_t count, struct parquet_byte_ranges *out, varve_error *err)
{
    struct pager scout = pager_of(pager->loader.file, pager->leaf, pager->is_repeated);
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < count && rc == VARVE_OK; i++)
        rc = add_ranges(&scout, rows[i], out, err);
    pager_reset(&scout);
    return rc;
}
