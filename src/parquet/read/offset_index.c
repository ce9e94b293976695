#include "parquet/read/offset_index.h"

#include "base/mem.h"

static size_t index_bytes(size_t count)
{
    return sizeof(struct offset_index) + count * sizeof(struct page_location);
}

static void destroy_index(struct cache_item *item)
{
    mem_free(item);
}

static void read_location(struct thrift_reader *reader, enum thrift_type type,
                          struct page_location *out)
{
    struct thrift_field field = thrift_struct(reader, type);

    while (thrift_next(reader, &field)) {
        if (field.id == 1)
            out->bytes.offset = thrift_size(reader, field.type);
        else if (field.id == 2)
            out->bytes.length = thrift_size(reader, field.type);
        else if (field.id == 3)
            out->rows.start = thrift_size(reader, field.type);
        else
            thrift_skip(reader, field.type);
    }
    thrift_require(reader, &field, THRIFT_FIELD_BIT(1) | THRIFT_FIELD_BIT(2) | THRIFT_FIELD_BIT(3));
}

/* Checks the pages, and numbers their rows across the file. */
static bool place_pages(struct offset_index *index, const struct row_group *group,
                        const struct column_chunk *chunk)
{
    uint64_t end_row = group->rows.count;
    uint64_t end_byte = extent_end(chunk->pages);

    for (size_t i = index->count; i-- > 0;) {
        struct page_location *page = &index->pages[i];
        const uint64_t first_row = page->rows.start;
        if (first_row > end_row || !page->bytes.length || extent_end(page->bytes) > end_byte)
            return false;
        page->rows = (struct row_range){group->rows.start + first_row, end_row - first_row};
        end_row = first_row;
        end_byte = page->bytes.offset;
    }
    return end_row == 0 && end_byte >= chunk->pages.offset;
}

/* Sets `*out` even on failure. */
static varve_status parse_index(struct slice bytes, const struct row_group *group,
                                const struct column_chunk *chunk, struct offset_index **out,
                                varve_error *err)
{
    struct thrift_reader reader = {.in = input_of(bytes)};

    for (struct thrift_field field = {0}; thrift_next(&reader, &field);) {
        if (field.id != 1) {
            thrift_skip(&reader, field.type);
            continue;
        }
        enum thrift_type element = THRIFT_STOP;
        const size_t count = thrift_list(&reader, field.type, &element);
        *out = mem_zalloc(1, index_bytes(count));
        if (!*out)
            return error_no_memory(err);
        cache_item_init(&(*out)->item, destroy_index);
        (*out)->count = count;
        for (size_t i = 0; i < count && !reader.failed; i++)
            read_location(&reader, element, &(*out)->pages[i]);
    }
    if (reader.failed || !*out || !place_pages(*out, group, chunk))
        return error_corrupt(err, "its offset index is malformed");
    return VARVE_OK;
}

varve_status offset_index_load(struct parquet_file *file, const struct row_group *group,
                               const struct column_chunk *chunk, struct offset_index **out,
                               varve_error *err)
{
    const struct cache_key key =
        file_cache_key(file, CACHE_PARQUET_PAGE_INDEX, chunk->number, NULL);
    struct buf bytes = {0};
    varve_status rc = VARVE_OK;

    *out = NULL;
    if (!chunk->offset_index.length || !group->rows.count)
        return VARVE_OK;
    *out = (struct offset_index *)cache_find(file->cache, &key);
    if (*out)
        return VARVE_OK;

    TRY_DONE(file_read(file, chunk->offset_index, &bytes, err));
    TRY_DONE(parse_index(buf_slice(&bytes), group, chunk, out, err));
    cache_add(file->cache, &key, &(*out)->item, index_bytes((*out)->count));

done:
    if (rc != VARVE_OK) {
        cache_item_release((struct cache_item *)*out);
        *out = NULL;
    }
    buf_reset(&bytes);
    return rc;
}

size_t offset_index_find(const struct offset_index *index, uint64_t row)
{
    size_t low = 0;
    size_t high = index->count;

    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (index->pages[middle].rows.start <= row)
            low = middle;
        else
            high = middle;
    }
    return low;
}
