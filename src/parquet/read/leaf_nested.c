/* Leaves within structs, lists and maps. A row is the entries from one repetition level of 0 up to
 * the next, so its end shows only by looking ahead. */
#include "base/limits.h"
#include "base/mem.h"
#include "parquet/read/leaf.h"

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
