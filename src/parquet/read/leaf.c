#include "parquet/read/leaf.h"

#include "base/limits.h"
#include "base/mem.h"
#include "column/bitmap.h"
#include "column/grow.h"
#include "column/runs.h"
#include "parquet/encoding/decode_values.h"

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

/* Starts the decoders on the pager's page. */
static varve_status leaf_start_page(struct leaf *leaf, varve_error *err)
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

/* Moves to some row at or before `row` in the same stretch, staying put if it is there. */
static varve_status leaf_approach(struct leaf *leaf, uint64_t row, varve_error *err)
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

/* Top-level primitives, where an entry is a row and a definition level is a validity bit. */

enum {
    VALIDITY_BATCH = 4096,

    /* A shorter run of levels is read as bits, along with its neighbours. */
    MIN_LEVEL_RUN = 256,
};

#define NOT_ADDED SIZE_MAX

/* The state of one read into runs or a dictionary. */
struct encoded_target {
    struct vector *out;
    struct vector scratch; /* Flat values on their way into runs. */

    /* Where the child of a dictionary vector has the null and the chunk's dictionary. */
    size_t null_entry;
    size_t first_entry;
    const struct column_chunk *chunk;
};

static varve_status skip_rows(struct leaf *leaf, size_t rows, varve_error *err)
{
    size_t present = rows;

    if (leaf->node->defined)
        TRY(rle_count_ones(&leaf->definitions, rows, &present, err));
    return values_skip(&leaf->values, present, err);
}

static varve_status append_flat(struct leaf *leaf, size_t rows, struct vector *out,
                                varve_error *err)
{
    struct rle_decoder *levels = &leaf->definitions;
    uint8_t validity[VALIDITY_BATCH / 8 + sizeof(uint64_t)];

    while (rows) {
        TRY(rle_prepare(levels, err));

        size_t step = MIN(rows, levels->left);
        size_t present = 0;
        if (!levels->packed && (step == rows || step >= MIN_LEVEL_RUN)) {
            present = levels->value == leaf->node->defined ? step : 0;
            rle_advance(levels, step);
        } else {
            step = MIN(rows, VALIDITY_BATCH);
            TRY(rle_read_bitmap(levels, step, validity, err));
            present = bitmap_count(validity, 0, step);
        }
        TRY(values_append(&leaf->values, step, validity, present, out, err));
        rows -= step;
    }
    return VARVE_OK;
}

/* Runs on their way from a page's indexes into a vector. */
struct index_runs {
    uint32_t indexes[2 * DECODE_BATCH];
    uint32_t ends[2 * DECODE_BATCH];
    size_t count;
    uint32_t rows;
};

static inline void add_index_run(struct index_runs *runs, uint32_t index, size_t rows)
{
    runs->count += runs->count == 0 || runs->indexes[runs->count - 1] != index;
    runs->rows += (uint32_t)rows;
    runs->indexes[runs->count - 1] = index;
    runs->ends[runs->count - 1] = runs->rows;
}

static varve_status append_runs_of_indexes(struct value_decoder *values, size_t count,
                                           struct vector *out, varve_error *err)
{
    uint32_t indexes[DECODE_BATCH];
    struct index_runs runs;

    TRY(grow_check(out->length, count, err));
    runs.count = runs.rows = 0;
    while (count) {
        size_t step = count;
        TRY(values_read_repeat(values, &step, indexes, err));
        if (step) {
            add_index_run(&runs, indexes[0], step);
        } else {
            step = MIN(count, MIN(DECODE_BATCH, values->rle.left));
            TRY(values_read_indexes(values, step, indexes, err));
            for (size_t i = 0; i < step; i++)
                add_index_run(&runs, indexes[i], 1);
        }
        count -= step;
        if (count == 0 || runs.count >= DECODE_BATCH) {
            TRY(runs_append(out, values->dictionary, runs.indexes, runs.ends, runs.count, err));
            runs.count = runs.rows = 0;
        }
    }
    return VARVE_OK;
}

static varve_status append_runs(struct value_decoder *values, size_t count,
                                struct encoded_target *target, varve_error *err)
{
    if (values->kind == VALUES_DICTIONARY)
        return append_runs_of_indexes(values, count, target->out, err);

    if (!target->scratch.type)
        TRY(vector_init(&target->scratch, target->out->type, VECTOR_FLAT, err));
    for (size_t done = 0; done < count; done += DECODE_BATCH) {
        const size_t step = MIN(count - done, DECODE_BATCH);
        vector_clear(&target->scratch);
        TRY(values_append(values, step, NULL, step, &target->scratch, err));
        TRY(runs_append_flat(target->out, &target->scratch, err));
    }
    return VARVE_OK;
}

/* Adds rows to a dictionary vector, and points `*indexes` at theirs. */
static varve_status add_index_rows(struct vector *out, size_t count, uint32_t **indexes,
                                   varve_error *err)
{
    TRY(grow_check(out->length, count, err));
    TRY(buf_resize(&out->values, (out->length + count) * sizeof **indexes, err));
    *indexes = VECTOR_DATA(uint32_t, out) + out->length;
    out->length += count;
    return VARVE_OK;
}

/* Whether an earlier read has added the dictionary already. */
static bool starts_with(const struct vector *entries, const struct vector *dictionary)
{
    const size_t count = dictionary->length;

    return type_is_bytes(entries->type) && count && entries->length >= count &&
           (!entries->null_count || bitmap_count(entries->validity.data, 0, count) == count) &&
           memcmp(entries->offsets.data, dictionary->offsets.data,
                  (count + 1) * sizeof(uint32_t)) == 0 &&
           slice_equal(slice_of(entries->values.data, vector_offsets(entries)[count]),
                       buf_slice(&dictionary->values));
}

static varve_status append_indexes(struct leaf *leaf, size_t count, struct encoded_target *target,
                                   varve_error *err)
{
    struct value_decoder *values = &leaf->values;
    struct vector *entries = target->out->children;
    uint32_t *indexes = NULL;

    TRY(add_index_rows(target->out, count, &indexes, err));
    if (values->kind != VALUES_DICTIONARY) {
        for (size_t i = 0; i < count; i++)
            indexes[i] = (uint32_t)(entries->length + i);
        return values_append(values, count, NULL, count, entries, err);
    }

    if (target->chunk != leaf->pager.chunk) {
        target->chunk = leaf->pager.chunk;
        target->first_entry = 0;
        if (!starts_with(entries, values->dictionary)) {
            target->first_entry = entries->length;
            TRY(vector_append_range(entries, values->dictionary, 0, values->dictionary->length,
                                    err));
        }
    }
    TRY(values_read_indexes(values, count, indexes, err));
    for (size_t i = 0; i < count && target->first_entry; i++)
        indexes[i] += (uint32_t)target->first_entry;
    return VARVE_OK;
}

static varve_status append_null_indexes(size_t count, struct encoded_target *target,
                                        varve_error *err)
{
    struct vector *entries = target->out->children;
    uint32_t *indexes = NULL;

    if (target->null_entry == NOT_ADDED) {
        target->null_entry = entries->length;
        TRY(vector_append_nulls(entries, 1, err));
    }
    TRY(add_index_rows(target->out, count, &indexes, err));
    for (size_t i = 0; i < count; i++)
        indexes[i] = (uint32_t)target->null_entry;
    return VARVE_OK;
}

/* Takes at most `*rows` levels that are all the same. */
static varve_status take_equal_levels(struct rle_decoder *levels, size_t *rows, uint32_t *level,
                                      varve_error *err)
{
    TRY(rle_prepare(levels, err));

    const size_t most = MIN(*rows, levels->left);
    *rows = most;
    *level = levels->value;
    if (levels->packed) {
        *level = bit_get(levels->packed, levels->position);
        for (*rows = 1; *rows < most; ++*rows)
            if (bit_get(levels->packed, levels->position + *rows) != *level)
                break;
    }
    rle_advance(levels, *rows);
    return VARVE_OK;
}

static varve_status append_encoded(struct leaf *leaf, size_t rows, struct encoded_target *target,
                                   varve_error *err)
{
    const bool as_runs = target->out->layout == VECTOR_RUNS;

    while (rows) {
        size_t step = rows;
        uint32_t level = 0;
        TRY(take_equal_levels(&leaf->definitions, &step, &level, err));
        if (level == leaf->node->defined && as_runs)
            TRY(append_runs(&leaf->values, step, target, err));
        else if (level == leaf->node->defined)
            TRY(append_indexes(leaf, step, target, err));
        else if (as_runs)
            TRY(vector_append_nulls(target->out, step, err));
        else
            TRY(append_null_indexes(step, target, err));
        rows -= step;
    }
    return VARVE_OK;
}

static varve_status read_range(struct leaf *leaf, struct row_range rows,
                               struct encoded_target *target, varve_error *err)
{
    for (uint64_t row = rows.start; row < rows_end(rows); row = leaf->row) {
        TRY(leaf_approach(leaf, row, err));
        if (leaf->row < row)
            TRY(skip_rows(leaf, row - leaf->row, err));

        leaf->row = MIN(rows_end(rows), rows_end(leaf->pager.rows));
        if (target->out->layout == VECTOR_FLAT)
            TRY(append_flat(leaf, leaf->row - row, target->out, err));
        else
            TRY(append_encoded(leaf, leaf->row - row, target, err));
    }
    return VARVE_OK;
}

varve_status leaf_read_flat(struct leaf *leaf, const struct row_range *rows, size_t count,
                            struct vector *out, varve_error *err)
{
    struct encoded_target target = {.out = out, .null_entry = NOT_ADDED};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < count && rc == VARVE_OK; i++)
        rc = read_range(leaf, rows[i], &target, err);
    if (target.scratch.type)
        vector_reset(&target.scratch);
    return rc;
}

varve_status leaf_read_absent(size_t rows, struct vector *out, varve_error *err)
{
    struct encoded_target target = {.out = out, .null_entry = NOT_ADDED};

    if (out->layout == VECTOR_DICTIONARY)
        return append_null_indexes(rows, &target, err);
    return vector_append_nulls(out, rows, err);
}

varve_status leaf_dictionary_size(struct leaf *leaf, uint64_t row, size_t *out, varve_error *err)
{
    TRY(leaf_approach(leaf, row, err));
    *out = leaf->values.kind == VALUES_DICTIONARY ? leaf->values.dictionary->length : 0;
    return VARVE_OK;
}

/* Leaves within structs, lists and maps. A row is the entries from one repetition level of 0 up to
 * the next, so its end shows only by looking ahead. */

struct levels_ahead {
    uint32_t repetition[DECODE_BATCH];
    uint32_t definition[DECODE_BATCH];
};

static varve_status rows_disagree(varve_error *err)
{
    return error_corrupt(err, "its levels disagree with the number of rows");
}

/* Leaves nothing ahead only at the end of the stretch. */
static varve_status look_ahead(struct leaf *leaf, varve_error *err)
{
    struct levels_ahead *ahead = leaf->ahead;

    if (leaf->ahead_start < leaf->ahead_end)
        return VARVE_OK;
    if (!leaf->entries_left && pager_has_next_page(&leaf->pager)) {
        TRY(pager_next_page(&leaf->pager, err));
        TRY(leaf_start_page(leaf, err));
    }

    const size_t count = MIN(leaf->entries_left, DECODE_BATCH);
    TRY(rle_read(&leaf->repetitions, count, ahead->repetition, err));
    TRY(rle_read(&leaf->definitions, count, ahead->definition, err));
    if (decode_highest(ahead->repetition, count) > leaf->node->repetition ||
        decode_highest(ahead->definition, count) > leaf->node->defined)
        return error_corrupt(err, "a level is higher than its schema allows");
    leaf->entries_left -= count;
    leaf->ahead_start = 0;
    leaf->ahead_end = count;
    return VARVE_OK;
}

static varve_status keep_levels(struct buf *kept, const uint32_t *levels, size_t count,
                                varve_error *err)
{
    if (kept->length + count > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_LIMIT, "one batch has more than %zu nested values",
                         LIMIT_BLOCK_BYTES);
    TRY(buf_reserve(kept, count, err));

    uint8_t *to = kept->data + kept->length;
    for (size_t i = 0; i < count; i++)
        to[i] = (uint8_t)levels[i];
    kept->length += count;
    return VARVE_OK;
}

/* Takes `count` of the entries ahead. */
static varve_status take_entries(struct leaf *leaf, size_t count, bool skipping, struct vector *out,
                                 varve_error *err)
{
    const uint32_t *repetition = leaf->ahead->repetition + leaf->ahead_start;
    const uint32_t *definition = leaf->ahead->definition + leaf->ahead_start;
    uint8_t validity[DECODE_BATCH / 8] = {0};
    size_t slots = 0;
    size_t present = 0;

    leaf->ahead_start += count;
    for (size_t i = 0; i < count; i++) {
        const bool has_value = definition[i] == leaf->node->defined;
        validity[slots / 8] |= (uint8_t)(has_value << slots % 8);
        slots += definition[i] >= leaf->node->present;
        present += has_value;
    }

    if (!skipping) {
        TRY(keep_levels(&leaf->repetition_levels, repetition, count, err));
        TRY(keep_levels(&leaf->definition_levels, definition, count, err));
    }
    if (leaf->levels_only)
        return VARVE_OK;
    if (skipping)
        return values_skip(&leaf->values, present, err);
    return values_append(&leaf->values, slots, validity, present, out, err);
}

/* Takes entries up to the start of `end_row`, which is in the stretch or ends it. */
static varve_status take_rows(struct leaf *leaf, uint64_t end_row, bool skipping,
                              struct vector *out, varve_error *err)
{
    const bool ends_stretch = end_row == rows_end(leaf->pager.rows);

    TRY(look_ahead(leaf, err));
    if (leaf->ahead_start < leaf->ahead_end && leaf->ahead->repetition[leaf->ahead_start])
        return rows_disagree(err);

    while (leaf->ahead_start < leaf->ahead_end) {
        const uint32_t *repetition = leaf->ahead->repetition;
        size_t end = leaf->ahead_start;
        for (; end < leaf->ahead_end && (repetition[end] || leaf->row < end_row); end++)
            leaf->row += repetition[end] == 0;
        TRY(take_entries(leaf, end - leaf->ahead_start, skipping, out, err));
        if (end < leaf->ahead_end)
            return ends_stretch ? rows_disagree(err) : VARVE_OK;
        TRY(look_ahead(leaf, err));
    }
    return ends_stretch && leaf->row == end_row ? VARVE_OK : rows_disagree(err);
}

varve_status leaf_read_nested(struct leaf *leaf, struct row_range rows, struct vector *out,
                              varve_error *err)
{
    if (!leaf->ahead)
        TRY(MEM_NEW(leaf->ahead, 1, err));
    buf_clear(&leaf->repetition_levels);
    buf_clear(&leaf->definition_levels);

    for (uint64_t row = rows.start; row < rows_end(rows); row = leaf->row) {
        TRY(leaf_approach(leaf, row, err));
        if (leaf->row < row)
            TRY(take_rows(leaf, row, true, NULL, err));
        TRY(take_rows(leaf, MIN(rows_end(rows), rows_end(leaf->pager.rows)), false, out, err));
    }
    return VARVE_OK;
}
