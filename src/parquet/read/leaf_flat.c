/* Top-level primitives, where an entry is a row and a definition level is a validity bit. */
#include "base/mem.h"
#include "column/bitmap.h"
#include "column/grow.h"
#include "column/runs.h"
#include "parquet/read/leaf.h"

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
        target->first_entry = entries->length;
        TRY(vector_append_range(entries, values->dictionary, 0, values->dictionary->length, err));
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

varve_status leaf_read_flat(struct leaf *leaf, struct row_range rows, struct vector *out,
                            varve_error *err)
{
    struct encoded_target target = {.out = out, .null_entry = NOT_ADDED};
    varve_status rc = VARVE_OK;

    for (uint64_t row = rows.start; row < rows_end(rows); row = leaf->row) {
        TRY_DONE(leaf_approach(leaf, row, err));
        if (leaf->row < row)
            TRY_DONE(skip_rows(leaf, row - leaf->row, err));

        leaf->row = MIN(rows_end(rows), rows_end(leaf->pager.rows));
        if (out->layout == VECTOR_FLAT)
            TRY_DONE(append_flat(leaf, leaf->row - row, out, err));
        else
            TRY_DONE(append_encoded(leaf, leaf->row - row, &target, err));
    }

done:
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
