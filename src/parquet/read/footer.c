/* The numbers in the switches are the field ids of parquet.thrift. */
#include "parquet/read/footer.h"

#include <inttypes.h>

#include "base/mem.h"
#include "parquet/footer_checksum.h"

#define BIT THRIFT_FIELD_BIT

static void read_statistics(struct thrift_reader *reader, enum thrift_type type,
                            struct stored_statistics *out)
{
    struct slice legacy_lower = {0};
    struct slice legacy_upper = {0};

    for (struct thrift_field field = thrift_struct(reader, type); thrift_next(reader, &field);) {
        switch (field.id) {
        case 1:
            legacy_upper = thrift_binary(reader, field.type);
            break;
        case 2:
            legacy_lower = thrift_binary(reader, field.type);
            break;
        case 3:
            out->null_count = thrift_i64(reader, field.type);
            break;
        case 5:
            out->upper = thrift_binary(reader, field.type);
            break;
        case 6:
            out->lower = thrift_binary(reader, field.type);
            break;
        case 9:
            out->nan_count = thrift_i64(reader, field.type);
            break;
        default:
            thrift_skip(reader, field.type);
        }
    }
    if (!out->lower.data && !out->upper.data) {
        out->lower = legacy_lower;
        out->upper = legacy_upper;
        out->in_legacy_order = true;
    }
}

static void read_column_metadata(struct thrift_reader *reader, enum thrift_type type,
                                 struct column_chunk *out)
{
    struct thrift_field field = thrift_struct(reader, type);
    int64_t dictionary_offset = 0;

    while (thrift_next(reader, &field)) {
        switch (field.id) {
        case 1:
            out->physical = thrift_i32(reader, field.type);
            break;
        case 4:
            out->codec = thrift_i32(reader, field.type);
            break;
        case 5:
            out->value_count = thrift_size(reader, field.type);
            break;
        case 6:
            out->uncompressed_bytes = thrift_size(reader, field.type);
            break;
        case 7:
            out->pages.length = thrift_size(reader, field.type);
            break;
        case 9:
            out->pages.offset = thrift_size(reader, field.type);
            break;
        case 11:
            dictionary_offset = thrift_i64(reader, field.type);
            break;
        case 12:
            read_statistics(reader, field.type, &out->statistics);
            break;
        default:
            thrift_skip(reader, field.type);
        }
    }
    thrift_require(reader, &field, BIT(1) | BIT(4) | BIT(5) | BIT(7) | BIT(9));

    /* Some writers store an offset of 0 for a page that is not there. */
    if (dictionary_offset > 0 &&
        (!out->pages.offset || (uint64_t)dictionary_offset < out->pages.offset))
        out->pages.offset = (uint64_t)dictionary_offset;
}

static void read_chunk(struct thrift_reader *reader, enum thrift_type type,
                       struct column_chunk *out)
{
    struct thrift_field field = thrift_struct(reader, type);

    out->statistics.null_count = -1;
    out->statistics.nan_count = -1;
    while (thrift_next(reader, &field)) {
        switch (field.id) {
        case 1:
            if (thrift_binary(reader, field.type).length)
                out->unsupported = "its data is in another file";
            break;
        case 3:
            read_column_metadata(reader, field.type, out);
            break;
        case 4:
            out->offset_index.offset = thrift_size(reader, field.type);
            break;
        case 5:
            out->offset_index.length = thrift_size(reader, field.type);
            break;
        case 6:
            out->column_index.offset = thrift_size(reader, field.type);
            break;
        case 7:
            out->column_index.length = thrift_size(reader, field.type);
            break;
        default:
            thrift_skip(reader, field.type);
        }
    }
    if (field.seen & (BIT(8) | BIT(9)))
        out->unsupported = "it is encrypted";
    if (out->unsupported)
        *out = (struct column_chunk){.unsupported = out->unsupported,
                                     .statistics = {.null_count = -1, .nan_count = -1}};
    else
        thrift_require(reader, &field, BIT(3));
}

static varve_status read_group(struct thrift_reader *reader, enum thrift_type type,
                               struct arena *arena, struct row_group *out, varve_error *err)
{
    struct thrift_field field = thrift_struct(reader, type);

    while (thrift_next(reader, &field)) {
        if (field.id == 1) {
            enum thrift_type element = THRIFT_STOP;
            out->chunk_count = thrift_list(reader, field.type, &element);
            TRY(ARENA_NEW(arena, out->chunks, out->chunk_count, err));
            for (size_t i = 0; i < out->chunk_count && !reader->failed; i++)
                read_chunk(reader, element, &out->chunks[i]);
        } else if (field.id == 3) {
            out->rows.count = thrift_size(reader, field.type);
        } else {
            thrift_skip(reader, field.type);
        }
    }
    thrift_require(reader, &field, BIT(1) | BIT(3));
    return VARVE_OK;
}

static varve_status read_groups(struct thrift_reader *reader, enum thrift_type type,
                                struct footer *footer, varve_error *err)
{
    enum thrift_type element = THRIFT_STOP;

    footer->group_count = thrift_list(reader, type, &element);
    TRY(ARENA_NEW(&footer->arena, footer->groups, footer->group_count, err));
    for (size_t i = 0; i < footer->group_count && !reader->failed; i++)
        TRY(read_group(reader, element, &footer->arena, &footer->groups[i], err));
    return VARVE_OK;
}

static varve_status read_key_values(struct thrift_reader *reader, enum thrift_type type,
                                    struct footer *footer, varve_error *err)
{
    enum thrift_type element = THRIFT_STOP;

    footer->metadata_count = thrift_list(reader, type, &element);
    TRY(ARENA_NEW(&footer->arena, footer->metadata, footer->metadata_count, err));
    for (size_t i = 0; i < footer->metadata_count && !reader->failed; i++) {
        struct key_value *pair = &footer->metadata[i];
        struct thrift_field field = thrift_struct(reader, element);
        while (thrift_next(reader, &field)) {
            if (field.id == 1)
                pair->key = thrift_binary(reader, field.type);
            else if (field.id == 2)
                pair->value = thrift_binary(reader, field.type);
            else
                thrift_skip(reader, field.type);
        }
        thrift_require(reader, &field, BIT(1));
        pair->value.data = arena_copy(&footer->arena, pair->value.data, pair->value.length);
        if (!pair->value.data)
            return error_no_memory(err);
    }
    return VARVE_OK;
}

static varve_status read_orders(struct thrift_reader *reader, enum thrift_type type,
                                struct footer *footer, varve_error *err)
{
    enum thrift_type element = THRIFT_STOP;

    footer->order_count = thrift_list(reader, type, &element);
    TRY(ARENA_NEW(&footer->arena, footer->orders, footer->order_count, err));
    for (size_t i = 0; i < footer->order_count && !reader->failed; i++) {
        const int tag = thrift_union_tag(reader, element);
        footer->orders[i] = tag == ORDER_OF_TYPE || tag == ORDER_IEEE_754 ? tag : ORDER_OTHER;
    }
    return VARVE_OK;
}

static varve_status read_file_metadata(struct slice bytes, struct footer *footer, varve_error *err)
{
    struct thrift_reader reader = {.in = input_of(bytes)};
    struct thrift_field field = {0};

    while (thrift_next(&reader, &field)) {
        switch (field.id) {
        case 2:
            TRY(file_schema_read(&reader, field.type, &footer->arena, &footer->schema, err));
            break;
        case 3:
            footer->rows = thrift_size(&reader, field.type);
            break;
        case 4:
            TRY(read_groups(&reader, field.type, footer, err));
            break;
        case 5:
            TRY(read_key_values(&reader, field.type, footer, err));
            break;
        case 6:
            footer->created_by = thrift_binary(&reader, field.type);
            break;
        case 7:
            TRY(read_orders(&reader, field.type, footer, err));
            break;
        default:
            thrift_skip(&reader, field.type);
        }
    }
    thrift_require(&reader, &field, BIT(2) | BIT(3) | BIT(4));
    return reader.failed ? error_corrupt(err, "the footer is malformed") : VARVE_OK;
}

static bool lies_within(struct extent extent, uint64_t data_end)
{
    return !extent.length ||
           (extent.offset >= PARQUET_MAGIC_BYTES && extent_end(extent) <= data_end);
}

static void widen_to(struct extent *span, struct extent part)
{
    if (!span->length) {
        *span = part;
    } else if (part.length) {
        const uint64_t end = MAX(extent_end(*span), extent_end(part));
        span->offset = MIN(span->offset, part.offset);
        span->length = end - span->offset;
    }
}

static varve_status check_group(struct footer *footer, const struct row_group *group,
                                uint64_t data_end, varve_error *err)
{
    if (group->chunk_count != footer->schema.root.leaf_count)
        return error_corrupt(err, "a row group has %zu columns, but the schema has %zu",
                             group->chunk_count, footer->schema.root.leaf_count);

    for (size_t i = 0; i < group->chunk_count && group->rows.count; i++) {
        const struct column_chunk *chunk = &group->chunks[i];
        if (chunk->unsupported)
            continue;
        if (chunk->physical != (int32_t)footer->schema.leaves[i].physical ||
            chunk->value_count < group->rows.count)
            return error_corrupt(err, "a column chunk disagrees with its schema or row group");
        if (!lies_within(chunk->pages, data_end) || !lies_within(chunk->offset_index, data_end) ||
            !lies_within(chunk->column_index, data_end))
            return error_corrupt(err, "a column chunk lies outside the file");
        widen_to(&footer->indexes, chunk->offset_index);
        widen_to(&footer->indexes, chunk->column_index);
    }
    return VARVE_OK;
}

static varve_status check_and_number(struct footer *footer, uint64_t data_end, varve_error *err)
{
    uint64_t rows = 0;

    for (size_t i = 0; i < footer->group_count; i++) {
        struct row_group *group = &footer->groups[i];
        TRY(check_group(footer, group, data_end, err));
        for (size_t leaf = 0; leaf < group->chunk_count; leaf++)
            group->chunks[leaf].number = i * group->chunk_count + leaf;
        group->rows.start = rows;
        rows += group->rows.count;
        if (rows > INT64_MAX)
            return error_corrupt(err, "the row counts overflow");
    }

    /* Early versions of parquet-rs left the total at 0. */
    if (footer->rows && footer->rows != rows)
        return error_corrupt(err, "the footer counts %" PRIu64 " rows, but its row groups %" PRIu64,
                             footer->rows, rows);
    footer->rows = rows;
    if (footer->order_count != footer->schema.root.leaf_count)
        footer->order_count = 0;
    return VARVE_OK;
}

static void destroy_footer(struct cache_item *item)
{
    struct footer *footer = (struct footer *)item;

    arena_reset(&footer->arena);
    mem_free(footer);
}

static varve_status fill_footer(struct footer *footer, struct slice bytes, uint64_t data_end,
                                varve_error *err)
{
    bytes.data = arena_copy(&footer->arena, bytes.data, bytes.length);
    if (!bytes.data)
        return error_no_memory(err);
    TRY(read_file_metadata(bytes, footer, err));
    if (!footer_checksum_holds(bytes, footer->created_by))
        return error_corrupt(err, "the footer does not match its checksum");
    footer->offset = data_end;
    return check_and_number(footer, data_end, err);
}

varve_status footer_parse(struct slice bytes, uint64_t data_end, struct footer **out,
                          varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    cache_item_init(&(*out)->item, destroy_footer);

    const varve_status rc = fill_footer(*out, bytes, data_end, err);
    if (rc != VARVE_OK) {
        cache_item_release(&(*out)->item);
        *out = NULL;
    }
    return rc;
}

size_t footer_find_group(const struct footer *footer, uint64_t row)
{
    size_t low = 0;
    size_t high = footer->group_count;

    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (footer->groups[middle].rows.start <= row)
            low = middle;
        else
            high = middle;
    }
    return low;
}
