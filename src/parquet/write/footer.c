/* The statistics, page indexes and footer of a Parquet file. Field numbers are those of
 * parquet.thrift. */
#include "base/limits.h"
#include "base/mem.h"
#include "parquet/footer_checksum.h"
#include "parquet/write/leaf.h"

/* Longer strings and binary values are cut short in statistics. */
enum {
    BOUND_BYTES = 128
};

/* Part of one of the footer's buffers. */
struct extent {
    size_t start;
    size_t length;
};

struct footer_chunk {
    uint64_t offset;
    uint64_t stored_bytes;
    uint64_t plain_bytes;
    uint64_t rows;
    struct extent metadata;
    struct extent column_index; /* Empty if there is none. */
    struct extent offset_index;
};

void write_footer_reset(struct write_footer *footer)
{
    buf_reset(&footer->column_metadata);
    buf_reset(&footer->column_indexes);
    buf_reset(&footer->offset_indexes);
    mem_free(footer->chunks);
    *footer = (struct write_footer){0};
}

/* Bounds. */

static bool is_long(const struct write_leaf *leaf, const struct value *value)
{
    return !value->is_null && type_is_bytes(leaf->type) && value->bytes.length > BOUND_BYTES;
}

/* A short value that still bounds a long one, and is still UTF-8 if that is text. An upper bound
 * with no byte that can be raised stays whole. */
static struct slice shorten(struct slice bytes, bool is_text, bool upper, uint8_t room[BOUND_BYTES])
{
    size_t length = BOUND_BYTES;

    if (!upper) {
        while (is_text && length && (bytes.data[length] & 0xC0) == 0x80)
            length--;
        return slice_of(bytes.data, length);
    }

    /* Raising any byte of UTF-8 but an ASCII one could make it invalid. */
    while (length && bytes.data[length - 1] >= (is_text ? 0x7F : 0xFF))
        length--;
    if (!length)
        return bytes;
    memcpy(room, bytes.data, length);
    room[length - 1]++;
    return slice_of(room, length);
}

/* A bound as statistics hold it; empty for a null one. */
static struct slice bound_bytes(const struct write_leaf *leaf, const struct value *value,
                                bool upper, uint8_t room[BOUND_BYTES])
{
    if (value->is_null)
        return slice_of(room, 0);
    if (is_long(leaf, value))
        return shorten(value->bytes, leaf->type->kind == TYPE_STRING, upper, room);
    if (value_has_bytes(leaf->type))
        return value->bytes;

    if (leaf->type->kind == TYPE_DECIMAL) {
        write_decimal(leaf, value->decimal, room);
    } else if (leaf->type->kind == TYPE_FLOAT) {
        const float narrow = (float)value->real;
        memcpy(room, &narrow, sizeof narrow);
    } else if (leaf->type->kind == TYPE_DOUBLE) {
        memcpy(room, &value->real, sizeof value->real);
    } else {
        store_u64(room, (uint64_t)value->integer);
    }
    return slice_of(room, leaf->width);
}

static void put_statistics(struct thrift_out *metadata, const struct write_leaf *leaf,
                           const struct bounds *bounds)
{
    struct thrift_out statistics = thrift_put_struct(metadata, 12);

    thrift_put_i64(&statistics, 3, bounds->null_count);
    if (!bounds->lower.is_null && !leaf->type->flavor) {
        uint8_t room[BOUND_BYTES];
        thrift_put_binary(&statistics, 5, bound_bytes(leaf, &bounds->upper, true, room));
        thrift_put_binary(&statistics, 6, bound_bytes(leaf, &bounds->lower, false, room));
        thrift_put_bool(&statistics, 7, !is_long(leaf, &bounds->upper));
        thrift_put_bool(&statistics, 8, !is_long(leaf, &bounds->lower));
    }
    if (type_is_floating(leaf->type))
        thrift_put_i64(&statistics, 9, bounds->nan_count);
    thrift_put_end(&statistics);
}

/* Page indexes. */

static enum parquet_boundary_order boundary_order(const struct write_leaf *leaf)
{
    const struct bounds *previous = NULL;

    for (size_t page = 0; page < leaf->page_count; page++) {
        const struct bounds *bounds = &leaf->pages[page].bounds;
        if (bounds->lower.is_null)
            continue;
        if (is_long(leaf, &bounds->lower) || is_long(leaf, &bounds->upper))
            return BOUNDARY_UNORDERED;
        if (previous && (value_compare(leaf->type, &previous->lower, &bounds->lower) > 0 ||
                         value_compare(leaf->type, &previous->upper, &bounds->upper) > 0))
            return BOUNDARY_UNORDERED;
        previous = bounds;
    }
    return BOUNDARY_ASCENDING;
}

/* The format has no way to index a page whose only values are NaN, and geometries have no order. */
static bool can_index(const struct write_leaf *leaf)
{
    if (leaf->type->flavor)
        return false;
    for (size_t page = 0; page < leaf->page_count; page++) {
        const struct bounds *bounds = &leaf->pages[page].bounds;
        if (bounds->lower.is_null && bounds->null_count != bounds->value_count)
            return false;
    }
    return true;
}

static struct extent put_column_index(struct buf *out, const struct write_leaf *leaf)
{
    const struct written_page *pages = leaf->pages;
    const size_t count = leaf->page_count;
    const size_t start = out->length;
    struct thrift_out index = {out};
    uint8_t room[BOUND_BYTES];

    if (!can_index(leaf))
        return (struct extent){0};

    thrift_put_list(&index, 1, THRIFT_TRUE, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_bool_element(&index, pages[i].bounds.lower.is_null);
    thrift_put_list(&index, 2, THRIFT_BINARY, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_binary_element(&index, bound_bytes(leaf, &pages[i].bounds.lower, false, room));
    thrift_put_list(&index, 3, THRIFT_BINARY, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_binary_element(&index, bound_bytes(leaf, &pages[i].bounds.upper, true, room));
    thrift_put_i32(&index, 4, boundary_order(leaf));
    thrift_put_list(&index, 5, THRIFT_I64, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_integer_element(&index, pages[i].bounds.null_count);
    if (type_is_floating(leaf->type)) {
        thrift_put_list(&index, 8, THRIFT_I64, count);
        for (size_t i = 0; i < count; i++)
            thrift_put_integer_element(&index, pages[i].bounds.nan_count);
    }
    thrift_put_end(&index);
    return (struct extent){start, out->length - start};
}

static struct extent put_offset_index(struct buf *out, const struct write_leaf *leaf,
                                      uint64_t offset)
{
    const size_t start = out->length;
    struct thrift_out index = {out};

    offset += leaf->dictionary_page.stored_bytes;
    thrift_put_list(&index, 1, THRIFT_STRUCT, leaf->page_count);
    for (size_t page = 0; page < leaf->page_count; page++) {
        struct thrift_out location = {out};
        thrift_put_i64(&location, 1, (int64_t)offset);
        thrift_put_i32(&location, 2, (int32_t)leaf->pages[page].stored_bytes);
        thrift_put_i64(&location, 3, (int64_t)leaf->starts[page].row);
        thrift_put_end(&location);
        offset += leaf->pages[page].stored_bytes;
    }
    thrift_put_end(&index);
    return (struct extent){start, out->length - start};
}

/* Column chunks. */

static void put_page_count(struct buf *out, enum parquet_page_type type,
                           enum parquet_encoding encoding, size_t count)
{
    struct thrift_out entry = {out};

    thrift_put_i32(&entry, 1, type);
    thrift_put_i32(&entry, 2, encoding);
    thrift_put_i32(&entry, 3, (int32_t)count);
    thrift_put_end(&entry);
}

static struct extent put_column_metadata(struct buf *out, const struct write_leaf *leaf,
                                         enum parquet_codec codec, const struct footer_chunk *chunk,
                                         const struct bounds *bounds)
{
    const size_t dictionary_bytes = leaf->dictionary_page.stored_bytes;
    const bool plain_dictionary_page = leaf->encoding == ENCODING_RLE_DICTIONARY;
    const size_t start = out->length;
    struct thrift_out metadata = {out};

    thrift_put_i32(&metadata, 1, leaf->physical);
    thrift_put_list(&metadata, 2, THRIFT_I32, plain_dictionary_page ? 3 : 2);
    if (plain_dictionary_page)
        thrift_put_integer_element(&metadata, ENCODING_PLAIN);
    thrift_put_integer_element(&metadata, ENCODING_RLE);
    thrift_put_integer_element(&metadata, leaf->encoding);
    write_schema_path(&metadata, 3, leaf);
    thrift_put_i32(&metadata, 4, codec);
    thrift_put_i64(&metadata, 5, bounds->value_count);
    thrift_put_i64(&metadata, 6, (int64_t)chunk->plain_bytes);
    thrift_put_i64(&metadata, 7, (int64_t)chunk->stored_bytes);
    thrift_put_i64(&metadata, 9, (int64_t)(chunk->offset + dictionary_bytes));
    if (dictionary_bytes)
        thrift_put_i64(&metadata, 11, (int64_t)chunk->offset);
    put_statistics(&metadata, leaf, bounds);
    thrift_put_list(&metadata, 13, THRIFT_STRUCT, dictionary_bytes ? 2 : 1);
    if (dictionary_bytes)
        put_page_count(out, PAGE_DICTIONARY,
                       plain_dictionary_page ? ENCODING_PLAIN : leaf->encoding, 1);
    put_page_count(out, PAGE_DATA, leaf->encoding, leaf->page_count);
    thrift_put_end(&metadata);
    return (struct extent){start, out->length - start};
}

varve_status write_footer_add_chunk(struct write_footer *footer, const struct write_leaf *leaf,
                                    enum parquet_codec codec, uint64_t offset,
                                    const struct bounds *bounds, varve_error *err)
{
    TRY(MEM_GROW(footer->chunks, footer->chunks_capacity, footer->chunk_count + 1, err));

    struct footer_chunk *chunk = &footer->chunks[footer->chunk_count++];
    chunk->offset = offset;
    chunk->rows = leaf->starts[leaf->page_count].row;
    chunk->stored_bytes = leaf->dictionary_page.stored_bytes;
    chunk->plain_bytes = leaf->dictionary_page.plain_bytes;
    for (size_t page = 0; page < leaf->page_count; page++) {
        chunk->stored_bytes += leaf->pages[page].stored_bytes;
        chunk->plain_bytes += leaf->pages[page].plain_bytes;
    }
    chunk->metadata = put_column_metadata(&footer->column_metadata, leaf, codec, chunk, bounds);
    chunk->column_index = put_column_index(&footer->column_indexes, leaf);
    chunk->offset_index = put_offset_index(&footer->offset_indexes, leaf, offset);

    TRY(buf_check(&footer->column_metadata, err));
    TRY(buf_check(&footer->column_indexes, err));
    return buf_check(&footer->offset_indexes, err);
}

/* The footer. */

struct footer_layout {
    const struct write_footer *footer;
    const struct write_leaf *leaves;
    size_t leaf_count;
    const struct parquet_write_options *options;
    uint64_t column_indexes_offset;
    uint64_t offset_indexes_offset;
};

static void put_column_chunk(struct buf *out, const struct footer_layout *layout,
                             const struct footer_chunk *chunk)
{
    struct thrift_out to = {out};

    thrift_put_i64(&to, 2, 0);
    thrift_put_field(&to, 3, THRIFT_STRUCT);
    buf_put(out, layout->footer->column_metadata.data + chunk->metadata.start,
            chunk->metadata.length);
    thrift_put_i64(&to, 4, (int64_t)(layout->offset_indexes_offset + chunk->offset_index.start));
    thrift_put_i32(&to, 5, (int32_t)chunk->offset_index.length);
    if (chunk->column_index.length) {
        thrift_put_i64(&to, 6,
                       (int64_t)(layout->column_indexes_offset + chunk->column_index.start));
        thrift_put_i32(&to, 7, (int32_t)chunk->column_index.length);
    }
    thrift_put_end(&to);
}

static void put_sorting_columns(struct thrift_out *group, const struct footer_layout *layout)
{
    const struct parquet_write_options *options = layout->options;

    thrift_put_list(group, 4, THRIFT_STRUCT, options->sorted_by_count);
    for (size_t i = 0; i < options->sorted_by_count; i++) {
        struct thrift_out column = {group->out};
        int32_t leaf = 0;
        while (layout->leaves[leaf].path[0].position != (size_t)options->sorted_by[i])
            leaf++;
        thrift_put_i32(&column, 1, leaf);
        thrift_put_bool(&column, 2, false);
        thrift_put_bool(&column, 3, true);
        thrift_put_end(&column);
    }
}

static void put_row_group(struct buf *out, const struct footer_layout *layout,
                          const struct footer_chunk *chunks)
{
    struct thrift_out group = {out};
    uint64_t plain_bytes = 0;
    uint64_t stored_bytes = 0;

    thrift_put_list(&group, 1, THRIFT_STRUCT, layout->leaf_count);
    for (size_t i = 0; i < layout->leaf_count; i++) {
        put_column_chunk(out, layout, &chunks[i]);
        plain_bytes += chunks[i].plain_bytes;
        stored_bytes += chunks[i].stored_bytes;
    }
    thrift_put_i64(&group, 2, (int64_t)plain_bytes);
    thrift_put_i64(&group, 3, (int64_t)chunks->rows);
    if (layout->options->sorted_by_count)
        put_sorting_columns(&group, layout);
    thrift_put_i64(&group, 5, (int64_t)chunks->offset);
    thrift_put_i64(&group, 6, (int64_t)stored_bytes);
    thrift_put_end(&group);
}

static void put_file_metadata(struct buf *out, const struct footer_layout *layout,
                              const struct type *schema)
{
    const struct write_footer *footer = layout->footer;
    const struct parquet_write_options *options = layout->options;
    const size_t start = out->length;
    struct thrift_out file = {out};
    uint64_t rows = 0;

    for (size_t i = 0; i < footer->chunk_count; i += layout->leaf_count)
        rows += footer->chunks[i].rows;
    thrift_put_i32(&file, 1, 1);
    write_schema_elements(&file, 2, schema);
    thrift_put_i64(&file, 3, (int64_t)rows);
    thrift_put_list(&file, 4, THRIFT_STRUCT, footer->chunk_count / layout->leaf_count);
    for (size_t i = 0; i < footer->chunk_count; i += layout->leaf_count)
        put_row_group(out, layout, &footer->chunks[i]);

    if (options->metadata_count)
        thrift_put_list(&file, 5, THRIFT_STRUCT, options->metadata_count);
    for (size_t i = 0; i < options->metadata_count; i++) {
        struct thrift_out entry = {out};
        thrift_put_binary(&entry, 1, slice_of_text(options->metadata[i].name));
        thrift_put_binary(&entry, 2, slice_of_text(options->metadata[i].value));
        thrift_put_end(&entry);
    }

    thrift_put_binary(&file, 6, slice_of_text(CREATED_BY_UNSIGNED));

    const size_t created_by_end = out->length - start;
    thrift_put_list(&file, 7, THRIFT_STRUCT, layout->leaf_count);
    for (size_t i = 0; i < layout->leaf_count; i++) {
        struct thrift_out order = {out};
        thrift_put_empty_struct(&order, 1);
        thrift_put_end(&order);
    }
    thrift_put_end(&file);
    if (!out->failed)
        footer_checksum_sign(out->data + start, out->length - start, created_by_end);
}

varve_status write_footer_finish(const struct write_footer *footer, const struct type *schema,
                                 const struct write_leaf *leaves, size_t leaf_count,
                                 const struct parquet_write_options *options, uint64_t offset,
                                 struct buf *out, varve_error *err)
{
    const struct footer_layout layout = {
        .footer = footer,
        .leaves = leaves,
        .leaf_count = leaf_count,
        .options = options,
        .column_indexes_offset = offset,
        .offset_indexes_offset = offset + footer->column_indexes.length,
    };

    buf_put(out, footer->column_indexes.data, footer->column_indexes.length);
    buf_put(out, footer->offset_indexes.data, footer->offset_indexes.length);

    const size_t start = out->length;
    put_file_metadata(out, &layout, schema);
    if (out->length - start > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_LIMIT, "the footer is past the limit of %zu MiB",
                         LIMIT_BLOCK_BYTES / MIB);

    const uint32_t length = (uint32_t)(out->length - start);
    buf_put(out, &length, sizeof length);
    buf_put_text(out, PARQUET_MAGIC);
    return buf_check(out, err);
}
