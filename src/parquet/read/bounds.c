/* Statistics as bounds. Wrong bounds lose rows, so every doubt makes them unknown. */
#include <math.h>

#include "base/mem.h"
#include "parquet/read/convert.h"
#include "parquet/read/offset_index.h"

/* What it takes to read the statistics of one wanted column. */
struct subject {
    const struct footer *footer;
    const struct schema_node *node; /* NULL if the file lacks it. */
    bool is_primitive;
    struct conversion conversion;
};

struct page_list {
    struct cache_item item;
    size_t count;
    struct parquet_page_bounds *pages;
    struct buf index; /* The column index, from which the bounds borrow. */
};

static varve_status find_subject(const struct parquet_file *file, const struct field *wanted,
                                 struct subject *out, varve_error *err)
{
    const struct file_schema *schema = &file->footer->schema;
    const int position = file_find_field(file, &file->schema, wanted);

    *out = (struct subject){.footer = file->footer};
    if (position < 0 || schema->root.children[position].is_always_null)
        return VARVE_OK;
    out->node = &schema->root.children[position];
    TRY(conversion_check(out->node, &file->schema.fields[position].type, &wanted->type, err));
    out->is_primitive = !type_is_nested(&wanted->type);
    if (out->is_primitive)
        out->conversion = conversion_of(&schema->leaves[out->node->first_leaf], &wanted->type);
    return VARVE_OK;
}

static bool order_is_trusted(const struct subject *subject, bool in_legacy_order)
{
    const struct footer *footer = subject->footer;
    const struct leaf_format *format = subject->conversion.from;
    const bool is_bytes = format->physical >= PARQUET_BYTE_ARRAY;
    const enum column_order order =
        footer->order_count ? footer->orders[subject->node->first_leaf] : ORDER_UNSTATED;

    if (format->physical == PARQUET_INT96 || format->has_unknown_annotation || order == ORDER_OTHER)
        return false;
    if (in_legacy_order || order == ORDER_UNSTATED)
        return !is_bytes && !format->is_unsigned;
    if (order == ORDER_IEEE_754)
        return type_is_floating(&format->type);

    /* Before it took Arrow's name, parquet-cpp compared the bytes of decimals wrongly. */
    return !(is_bytes && format->type.kind == TYPE_DECIMAL &&
             slice_starts_with(footer->created_by, slice_of_text("parquet-cpp version")));
}

static struct value convert_bound(const struct conversion *conversion, struct slice stored)
{
    const size_t width = conversion->from->width;
    int128 slot = 0;

    if (!stored.data || (width && stored.length != width))
        return VALUE_NULL;
    if (value_has_bytes(conversion->to))
        return (struct value){.bytes = stored};

    const varve_status rc = width
                                ? convert_values(conversion, stored.data, 1, (uint8_t *)&slot, NULL)
                                : convert_decimal_bytes(conversion, stored, (uint8_t *)&slot, NULL);
    if (rc != VARVE_OK || (conversion->to->kind == TYPE_BOOLEAN && slot > 1))
        return VALUE_NULL;

    const struct vector one = {
        .type = conversion->to, .length = 1, .values = buf_borrow(&slot, conversion->width)};
    return vector_get(&one, 0);
}

static int64_t checked_count(int64_t count, uint64_t rows)
{
    return count >= 0 && (uint64_t)count <= rows ? count : -1;
}

static struct bounds convert_statistics(const struct subject *subject,
                                        const struct stored_statistics *stored, uint64_t rows)
{
    const struct type *type = subject->conversion.to;
    const bool is_floating = type_is_floating(type);
    struct bounds bounds = BOUNDS_UNKNOWN;

    bounds.value_count = (int64_t)rows;
    bounds.null_count = subject->node->defined ? checked_count(stored->null_count, rows) : 0;
    bounds.nan_count = is_floating ? checked_count(stored->nan_count, rows) : 0;
    if (!order_is_trusted(subject, stored->in_legacy_order))
        return bounds;

    /* A writer that let NaN into one bound may have spoiled the other with it. */
    const struct value lower = convert_bound(&subject->conversion, stored->lower);
    const struct value upper = convert_bound(&subject->conversion, stored->upper);
    if (lower.is_null || upper.is_null ||
        (is_floating && (isnan(lower.real) || isnan(upper.real))) ||
        value_compare(type, &lower, &upper) > 0)
        return bounds;
    bounds.lower = lower;
    bounds.upper = upper;
    return bounds;
}

static struct bounds group_bounds(const struct subject *subject, const struct row_group *group)
{
    const int64_t rows = (int64_t)group->rows.count;

    if (!subject->node)
        return (struct bounds){VALUE_NULL, VALUE_NULL, rows, rows, 0};
    if (!subject->is_primitive)
        return BOUNDS_UNKNOWN;
    return convert_statistics(subject, &group->chunks[subject->node->first_leaf].statistics,
                              group->rows.count);
}

varve_status parquet_group_bounds(const struct parquet_file *file, const struct field *wanted,
                                  size_t group, struct bounds *out, varve_error *err)
{
    struct subject subject;

    *out = BOUNDS_UNKNOWN;
    TRY(file_column_status(file, wanted, find_subject(file, wanted, &subject, err), err));
    *out = group_bounds(&subject, &file->footer->groups[group]);
    return VARVE_OK;
}

/* The field ids of ColumnIndex. */
enum {
    NULL_PAGES = 1,
    MIN_VALUES = 2,
    MAX_VALUES = 3,
    NULL_COUNTS = 5,
    NAN_COUNTS = 8,
};

struct index_entry {
    bool is_null_page;
    struct stored_statistics statistics;
};

static void read_index_list(struct thrift_reader *reader, const struct thrift_field *field,
                            struct index_entry *entries, size_t count)
{
    enum thrift_type type = THRIFT_STOP;

    if (thrift_list(reader, field->type, &type) != count)
        reader->failed = true;
    for (size_t i = 0; i < count && !reader->failed; i++) {
        struct stored_statistics *statistics = &entries[i].statistics;
        if (field->id == NULL_PAGES)
            entries[i].is_null_page = thrift_bool(reader, type);
        else if (field->id == MIN_VALUES)
            statistics->lower = thrift_binary(reader, type);
        else if (field->id == MAX_VALUES)
            statistics->upper = thrift_binary(reader, type);
        else if (field->id == NULL_COUNTS)
            statistics->null_count = thrift_i64(reader, type);
        else
            statistics->nan_count = thrift_i64(reader, type);
    }
}

static bool parse_column_index(struct slice bytes, struct index_entry *entries, size_t count)
{
    struct thrift_reader reader = {.in = input_of(bytes)};
    struct thrift_field field = {0};

    for (size_t i = 0; i < count; i++)
        entries[i].statistics = (struct stored_statistics){.null_count = -1, .nan_count = -1};
    while (thrift_next(&reader, &field)) {
        if ((field.id >= NULL_PAGES && field.id <= MAX_VALUES) || field.id == NULL_COUNTS ||
            field.id == NAN_COUNTS)
            read_index_list(&reader, &field, entries, count);
        else
            thrift_skip(&reader, field.type);
    }
    thrift_require(&reader, &field,
                   THRIFT_FIELD_BIT(NULL_PAGES) | THRIFT_FIELD_BIT(MIN_VALUES) |
                       THRIFT_FIELD_BIT(MAX_VALUES));
    return !reader.failed;
}

static varve_status list_indexed_pages(struct parquet_file *file, const struct subject *subject,
                                       const struct row_group *group, struct page_list *list,
                                       varve_error *err)
{
    const struct column_chunk *chunk = &group->chunks[subject->node->first_leaf];
    struct offset_index *offsets = NULL;
    struct index_entry *entries = NULL;
    varve_status rc = VARVE_OK;

    TRY(offset_index_load(file, group, chunk, &offsets, err));
    TRY_DONE(file_read(file, chunk->column_index, &list->index, err));
    TRY_DONE(MEM_NEW(entries, offsets->count, err));
    TRY_DONE(MEM_NEW(list->pages, offsets->count, err));
    if (!parse_column_index(buf_slice(&list->index), entries, offsets->count))
        TRY_DONE(error_corrupt(err, "its column index is malformed"));

    /* Only the count proves a page null: parquet-mr also marks pages it kept no statistics of. */
    for (size_t i = 0; i < offsets->count; i++) {
        const struct row_range rows = offsets->pages[i].rows;
        if (entries[i].is_null_page)
            entries[i].statistics.lower.data = NULL;
        if (rows.count)
            list->pages[list->count++] = (struct parquet_page_bounds){
                rows, convert_statistics(subject, &entries[i].statistics, rows.count)};
    }

done:
    mem_free(entries);
    cache_item_release(&offsets->item);
    return rc;
}

static void destroy_list(struct cache_item *item)
{
    struct page_list *list = (struct page_list *)item;

    buf_reset(&list->index);
    mem_free(list->pages);
    mem_free(list);
}

static const struct column_chunk *indexed_chunk(const struct subject *subject,
                                                const struct row_group *group)
{
    if (!subject->is_primitive || !group->rows.count)
        return NULL;

    const struct column_chunk *chunk = &group->chunks[subject->node->first_leaf];
    return chunk->offset_index.length && chunk->column_index.length ? chunk : NULL;
}

/* Sets `*list` even on failure. */
static varve_status load_list(struct parquet_file *file, const struct field *wanted,
                              const struct row_group *group, struct page_list **list,
                              varve_error *err)
{
    struct subject subject;
    TRY(find_subject(file, wanted, &subject, err));

    const struct column_chunk *chunk = indexed_chunk(&subject, group);
    const struct cache_key key =
        file_cache_key(file, CACHE_PARQUET_PAGE_INDEX, chunk ? chunk->number : 0, &wanted->type);
    *list = chunk ? (struct page_list *)cache_find(file->cache, &key) : NULL;
    if (*list)
        return VARVE_OK;

    TRY(MEM_NEW(*list, 1, err));
    cache_item_init(&(*list)->item, destroy_list);
    if (!chunk) {
        TRY(MEM_NEW((*list)->pages, 1, err));
        (*list)->pages[0] =
            (struct parquet_page_bounds){group->rows, group_bounds(&subject, group)};
        (*list)->count = 1;
        return VARVE_OK;
    }
    TRY(list_indexed_pages(file, &subject, group, *list, err));
    cache_add(file->cache, &key, &(*list)->item,
              sizeof **list + (*list)->index.capacity + (*list)->count * sizeof *(*list)->pages);
    return VARVE_OK;
}

varve_status parquet_pages_load(struct parquet_file *file, const struct field *wanted, size_t group,
                                struct parquet_pages *out, varve_error *err)
{
    struct page_list *list = NULL;
    const varve_status rc = load_list(file, wanted, &file->footer->groups[group], &list, err);

    *out = (struct parquet_pages){0};
    if (rc == VARVE_OK)
        *out = (struct parquet_pages){list->pages, list->count, &list->item};
    else
        cache_item_release((struct cache_item *)list);
    return file_column_status(file, wanted, rc, err);
}

void parquet_pages_reset(struct parquet_pages *pages)
{
    cache_item_release(pages->owner);
    *pages = (struct parquet_pages){0};
}
