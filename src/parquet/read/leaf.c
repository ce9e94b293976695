#include "parquet/read/leaf.h"

#include "base/limits.h"
#include "base/mem.h"
#include "parquet/encoding/decode_bytes.h"

struct leaf leaf_of(struct parquet_file *file, const struct schema_node *top, size_t index,
                    const struct type *wanted)
{
    const struct schema_node *node = top;

    while (node->children) {
        node = node->children;
        while (index >= node->first_leaf + node->leaf_count)
            node++;
    }

    struct leaf leaf = {
        .node = node,
        .pager = pager_of(file, index, node->repetition > 0),
        .levels_only = !wanted,
    };
    if (wanted)
        leaf.values.conversion = conversion_of(&file->footer->schema.leaves[index], wanted);
    return leaf;
}

void leaf_release(struct leaf *leaf)
{
    leaf->is_placed = false;
    pager_release(&leaf->pager);
    values_release(&leaf->values);
    buf_reset(&leaf->old_levels[0]);
    buf_reset(&leaf->old_levels[1]);
    buf_reset(&leaf->repetition_levels);
    buf_reset(&leaf->definition_levels);
    mem_free(leaf->ahead);
    leaf->ahead = NULL;
}

void leaf_reset(struct leaf *leaf)
{
    leaf_release(leaf);
    pager_reset(&leaf->pager);
}

/* BIT_PACKED fills bytes from the top, and puts the top bit of each value first. */
static varve_status take_old_levels(struct input *in, size_t count, unsigned bits,
                                    struct buf *memory, struct rle_decoder *out, varve_error *err)
{
    const size_t length = bitmap_bytes(count * bits);
    const uint8_t *from = input_take(in, length);

    if (!from)
        return error_corrupt(err, "levels run past the end of their page");
    TRY(buf_resize(memory, length, err));
    memset(memory->data, 0, length);
    for (size_t bit = 0; bit < count * bits; bit++)
        bit_put(memory->data, bit - bit % bits + (bits - 1 - bit % bits), bit_get(from, bit ^ 7));
    *out = rle_decoder_of_packed(input_of(buf_slice(memory)), bits);
    return VARVE_OK;
}

static varve_status take_levels(struct leaf *leaf, bool of_definition, struct input *in,
                                varve_error *err)
{
    const struct page_header *header = &leaf->pager.page->header;
    struct rle_decoder *out = of_definition ? &leaf->definitions : &leaf->repetitions;
    const unsigned bits = bit_width(of_definition ? leaf->node->defined : leaf->node->repetition);

    *out = rle_decoder_of_zeros();
    if (header->type == PAGE_DATA_V2) {
        /* Loading the page has checked these lengths. */
        const uint8_t *runs =
            input_take(in, of_definition ? header->definition_bytes : header->repetition_bytes);
        if (bits)
            *out = rle_decoder_of((struct input){runs, in->at}, bits);
        return VARVE_OK;
    }
    if (!bits)
        return VARVE_OK;

    const int32_t encoding =
        of_definition ? header->definition_encoding : header->repetition_encoding;
    if (encoding == ENCODING_BIT_PACKED)
        return take_old_levels(in, header->value_count, bits, &leaf->old_levels[of_definition], out,
                               err);
    if (encoding != ENCODING_RLE)
        return error_corrupt(err, "levels have encoding %d", encoding);
    return rle_decoder_take(out, in, bits, err);
}

varve_status leaf_start_page(struct leaf *leaf, varve_error *err)
{
    const struct page_header *header = &leaf->pager.page->header;
    const struct vector *dictionary = NULL;
    struct input in = leaf->pager.page->body;

    leaf->entries_left = header->value_count;
    leaf->ahead_start = 0;
    leaf->ahead_end = 0;
    TRY(take_levels(leaf, false, &in, err));
    TRY(take_levels(leaf, true, &in, err));
    if (leaf->levels_only)
        return VARVE_OK;
    if (encoding_uses_dictionary(header->encoding) && input_left(&in))
        TRY(pager_dictionary(&leaf->pager, &leaf->values, &dictionary, err));
    return values_start(&leaf->values, header->encoding, in, dictionary, err);
}

varve_status leaf_approach(struct leaf *leaf, uint64_t row, varve_error *err)
{
    const bool in_stretch = leaf->is_placed && rows_contain(leaf->pager.rows, row);
    if (in_stretch && leaf->row <= row)
        return VARVE_OK;

    leaf->is_placed = false;
    if (!in_stretch || leaf->pager.is_repeated)
        TRY(pager_seek(&leaf->pager, row, err));
    TRY(leaf_start_page(leaf, err));
    leaf->row = leaf->pager.rows.start;
    leaf->is_placed = true;
    return VARVE_OK;
}

/* A dictionary or shared prefixes can make a small page heavy. In any other, the mean serves unless
 * the page is so large that its longest values could matter. */
static size_t weigh_page(const struct leaf *leaf, size_t slack_bytes)
{
    const struct pager *pager = &leaf->pager;
    const struct value_decoder *values = &leaf->values;
    const struct page_header *header = &pager->page->header;
    const bool is_whole_chunk = pager->is_repeated && !pager->index;
    const uint64_t entries = is_whole_chunk ? pager->chunk->value_count : header->value_count;
    const bool has_strings =
        !leaf->levels_only && values->conversion.from->physical == PARQUET_BYTE_ARRAY;
    uint128 bytes = (uint128)entries * MAX(values->conversion.width, sizeof(uint32_t));

    if (has_strings && values->kind == VALUES_DICTIONARY)
        bytes += (uint128)entries * pager_longest_entry(pager);
    else if (has_strings && header->uncompressed_bytes > slack_bytes)
        bytes += (uint128)entries * (values_longest_prefix(values) + values_longest_suffix(values));
    else if (has_strings)
        bytes += (uint128)entries * values_longest_prefix(values) +
                 (is_whole_chunk ? pager->chunk->uncompressed_bytes : header->uncompressed_bytes);
    return 1 + (size_t)MIN(bytes / MAX(pager->rows.count, 1), LIMIT_BLOCK_BYTES);
}

varve_status leaf_weigh(struct leaf *leaf, uint64_t row, struct row_weight *weight,
                        varve_error *err)
{
    if (!rows_contain(leaf->weighed, row)) {
        TRY(leaf_approach(leaf, row, err));
        leaf->row_bytes = weigh_page(leaf, weight->slack_bytes);
        leaf->weighed = leaf->pager.rows;
    }
    weight->row_bytes += leaf->row_bytes;
    weight->end_row = MIN(weight->end_row, rows_end(leaf->weighed));
    return VARVE_OK;
}
