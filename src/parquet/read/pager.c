#include "parquet/read/pager.h"

#include "base/mem.h"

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
