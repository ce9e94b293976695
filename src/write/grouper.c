#include "write/grouper.h"

#include "base/mem.h"
#include "base/pool.h"
#include "base/radix.h"
#include "column/key.h"

enum {
    SLICE_ROWS = 8192,
    RANKING_BYTES_PER_ID = 48,
};

varve_status grouper_init(struct grouper *grouper, size_t column_count, struct pool *pool,
                          varve_error *err)
{
    *grouper = (struct grouper){.pool = pool};
    TRY(MEM_NEW(grouper->columns, column_count, err));
    grouper->column_count = column_count;
    return MEM_NEW(grouper->scratch, pool_threads(pool), err);
}

static void clear_ranks(struct grouper *grouper)
{
    for (size_t i = 0; i < grouper->column_count; i++) {
        vector_reset(&grouper->columns[i].values);
        mem_free(grouper->columns[i].codes);
        grouper->columns[i].codes = NULL;
    }
    mem_free(grouper->ranks);
    grouper->ranks = NULL;
    grouper->group_count = 0;
    grouper->ranked_ids = 0;
}

void grouper_clear(struct grouper *grouper)
{
    clear_ranks(grouper);
    for (size_t i = 0; i < grouper->column_count; i++) {
        struct grouper_column *column = &grouper->columns[i];
        coder_reset(&column->coder);
        pairs_reset(&column->pairs);
        buf_reset(&column->entry_codes);
        vector_reset(&column->flattened);
        *column = (struct grouper_column){.type = column->type};
    }
}

void grouper_reset(struct grouper *grouper)
{
    grouper_clear(grouper);
    for (size_t i = 0; grouper->scratch && i < pool_threads(grouper->pool); i++)
        buf_reset(&grouper->scratch[i]);
    mem_free(grouper->scratch);
    mem_free(grouper->columns);
    *grouper = (struct grouper){0};
}

/* How many ids there are after folding in column `index`. */
static size_t ids_through(const struct grouper *grouper, size_t index)
{
    const struct grouper_column *column = &grouper->columns[index];

    return index ? pairs_count(&column->pairs) : coder_count(&column->coder);
}

size_t grouper_id_count(const struct grouper *grouper)
{
    return grouper->column_count ? ids_through(grouper, grouper->column_count - 1) : 1;
}

size_t grouper_memory(const struct grouper *grouper)
{
    size_t bytes = 0;
    size_t most_ids = 0;

    for (size_t i = 0; i < grouper->column_count; i++) {
        const struct grouper_column *column = &grouper->columns[i];
        bytes += intern_memory(&column->coder.values) + pairs_memory(&column->pairs) +
                 2 * column->coder.values.bytes.length;
        most_ids = MAX(most_ids, MAX(coder_count(&column->coder), pairs_count(&column->pairs)));
    }
    return bytes + most_ids * (RANKING_BYTES_PER_ID + grouper->column_count * sizeof(uint32_t));
}

/* Assigning ids. */

static varve_status take_input(struct grouper_column *column, const struct vector *input,
                               varve_error *err)
{
    column->input = input;
    if (input->layout == VECTOR_FLAT)
        return VARVE_OK;

    /* A stream may bring the same huge dictionary with every small batch. */
    const struct vector *entries = &input->children[0];
    if (entries->length > input->length) {
        TRY(vector_ready(&column->flattened, column->type, VECTOR_FLAT, err));
        column->input = &column->flattened;
        return vector_append_range(&column->flattened, input, 0, input->length, err);
    }

    TRY(buf_resize(&column->entry_codes, entries->length * sizeof(uint32_t), err));
    return coder_encode(&column->coder, entries, 0, entries->length, true,
                        (uint32_t *)column->entry_codes.data, err);
}

static varve_status code_column(struct grouper_column *column, size_t start, size_t count,
                                bool may_add, uint32_t *codes, varve_error *err)
{
    const struct vector *input = column->input;
    const uint32_t *entry_codes = (const uint32_t *)column->entry_codes.data;

    if (input->layout == VECTOR_FLAT)
        return coder_encode(&column->coder, input, start, count, may_add, codes, err);

    if (input->layout == VECTOR_DICTIONARY) {
        const uint32_t *indexes = VECTOR_DATA(uint32_t, input) + start;
        for (size_t i = 0; i < count; i++)
            codes[i] = entry_codes[indexes[i]];
        return VARVE_OK;
    }

    for (size_t i = 0, run = vector_find_run(input, start); i < count; run++) {
        const size_t end = MIN(VECTOR_DATA(uint32_t, input)[run] - start, count);
        for (const uint32_t code = entry_codes[run]; i < end; i++)
            codes[i] = code;
    }
    return VARVE_OK;
}

static varve_status expect_pairs(struct grouper *grouper, size_t index, varve_error *err)
{
    struct grouper_column *column = &grouper->columns[index];

    return pairs_expect(&column->pairs, ids_through(grouper, index - 1),
                        coder_count(&column->coder), err);
}

struct assignment {
    struct grouper *grouper;
    size_t rows;
    uint32_t *ids;
    bool *finished; /* By slice. */
};

static varve_status assign_slice(const struct assignment *job, size_t slice, bool may_add,
                                 struct buf *scratch, varve_error *err)
{
    struct grouper *grouper = job->grouper;
    const size_t start = slice * SLICE_ROWS;
    const size_t count = MIN(SLICE_ROWS, job->rows - start);
    uint32_t *ids = job->ids + start;

    TRY(buf_resize(scratch, count * (sizeof(uint64_t) + sizeof(uint32_t)), err));
    uint64_t *pairs = (uint64_t *)scratch->data;
    uint32_t *codes = (uint32_t *)(pairs + count);

    TRY(code_column(&grouper->columns[0], start, count, may_add, ids, err));
    for (size_t i = 1; i < grouper->column_count; i++) {
        struct grouper_column *column = &grouper->columns[i];

        TRY(code_column(column, start, count, may_add, codes, err));
        if (may_add)
            TRY(expect_pairs(grouper, i, err));
        TRY(pairs_encode(&column->pairs, ids, codes, count, may_add, pairs, err));
    }
    return VARVE_OK;
}

static varve_status try_slice(void *context, size_t slice, unsigned worker, varve_error *err)
{
    const struct assignment *job = context;
    const varve_status rc = assign_slice(job, slice, false, &job->grouper->scratch[worker], err);

    job->finished[slice] = rc == VARVE_OK;
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

/* Threads share the coders only to look keys up. A slice that brings a new key is done again on
 * this thread; in a time series, few do. */
varve_status grouper_assign(struct grouper *grouper, const struct vector *const *inputs,
                            size_t rows, uint32_t *ids, varve_error *err)
{
    const size_t slices = (rows + SLICE_ROWS - 1) / SLICE_ROWS;
    struct assignment job = {grouper, rows, ids};
    varve_status rc = VARVE_OK;

    if (!grouper->column_count) {
        memset(ids, 0, rows * sizeof *ids);
        return VARVE_OK;
    }

    for (size_t i = 0; i < grouper->column_count; i++)
        TRY(take_input(&grouper->columns[i], inputs[i], err));
    TRY(MEM_NEW(job.finished, slices, err));
    if (slices > 1) {
        for (size_t i = 1; i < grouper->column_count; i++)
            TRY_DONE(expect_pairs(grouper, i, err));
        TRY_DONE(pool_for(grouper->pool, slices, try_slice, &job, err));
    }
    for (size_t slice = 0; slice < slices; slice++) {
        if (!job.finished[slice])
            TRY_DONE(assign_slice(&job, slice, true, &grouper->scratch[0], err));
    }
done:
    mem_free(job.finished);
    return rc;
}

/* Ranking. Values that differ in their bytes but compare equal, such as the two zeros, share a
 * rank. */

static varve_status rank_values(struct grouper_column *column, uint32_t **ranks, varve_error *err)
{
    const struct vector *values = &column->values;
    const size_t count = coder_count(&column->coder);
    struct vector keys = {0};
    uint32_t *order = NULL;
    varve_status rc;

    TRY_DONE(vector_init(&column->values, column->type, VECTOR_FLAT, err));
    TRY_DONE(coder_decode_all(&column->coder, &column->values, err));
    /* Strings sort as they are. The null has no bytes and comes first, so it stays there. */
    if (!type_is_bytes(column->type)) {
        TRY_DONE(vector_init(&keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err));
        TRY_DONE(key_encode(&values, 1, count, &keys, err));
    }
    TRY_DONE(MEM_NEW(order, count, err));
    TRY_DONE(key_sort(type_is_bytes(column->type) ? values : &keys, order, err));
    TRY_DONE(MEM_NEW(*ranks, count, err));
    for (uint32_t i = 1, rank = 0; i < count; i++) {
        rank +=
            !type_is_floating(column->type) ||
            !slice_equal(vector_bytes_at(&keys, order[i]), vector_bytes_at(&keys, order[i - 1]));
        (*ranks)[order[i]] = rank;
    }
done:
    mem_free(order);
    vector_reset(&keys);
    return rc;
}

/* Replaces the ranks of the ids before `column` with those of the ids after it. */
static varve_status rank_pairs(struct grouper_column *column, uint32_t **ranks, varve_error *err)
{
    const size_t count = pairs_count(&column->pairs);
    uint32_t *value_ranks = NULL;
    struct radix_item *items = NULL;
    varve_status rc;

    TRY_DONE(rank_values(column, &value_ranks, err));
    TRY_DONE(MEM_NEW(items, 2 * count, err));
    const unsigned value_bits = bit_width(coder_count(&column->coder));
    for (uint32_t id = 0; id < count; id++) {
        const uint64_t pair = pairs_at(&column->pairs, id);
        const uint64_t left = (*ranks)[pair >> 32];
        items[id] = (struct radix_item){left << value_bits | value_ranks[(uint32_t)pair], id};
    }
    radix_sort(items, items + count, count);

    mem_free(*ranks);
    TRY_DONE(MEM_NEW(*ranks, count, err));
    for (uint32_t i = 1, rank = 0; i < count; i++) {
        rank += items[i].key != items[i - 1].key;
        (*ranks)[items[i].row] = rank;
    }
done:
    mem_free(items);
    mem_free(value_ranks);
    return rc;
}

/* Unfolds each id into the codes of its columns. */
static varve_status list_codes(struct grouper *grouper, varve_error *err)
{
    const size_t last = grouper->column_count - 1;
    const size_t id_count = grouper_id_count(grouper);

    for (size_t i = 0; i <= last; i++)
        TRY(MEM_NEW(grouper->columns[i].codes, id_count, err));
    for (uint32_t group = 0; group < id_count; group++) {
        const size_t rank = grouper->ranks[group];
        uint32_t id = group;
        for (size_t i = last; i > 0; i--) {
            const uint64_t pair = pairs_at(&grouper->columns[i].pairs, id);
            grouper->columns[i].codes[rank] = (uint32_t)pair;
            id = (uint32_t)(pair >> 32);
        }
        grouper->columns[0].codes[rank] = id;
        grouper->group_count = MAX(grouper->group_count, rank + 1);
    }
    return VARVE_OK;
}

static varve_status rank_ids(struct grouper *grouper, varve_error *err)
{
    if (!grouper->column_count) {
        grouper->group_count = 1;
        return MEM_NEW(grouper->ranks, 1, err);
    }

    TRY(rank_values(&grouper->columns[0], &grouper->ranks, err));
    for (size_t i = 1; i < grouper->column_count; i++)
        TRY(rank_pairs(&grouper->columns[i], &grouper->ranks, err));
    return list_codes(grouper, err);
}

bool grouper_is_ranked(const struct grouper *grouper)
{
    return grouper->ranked_ids == grouper_id_count(grouper);
}

varve_status grouper_rank(struct grouper *grouper, varve_error *err)
{
    if (grouper_is_ranked(grouper))
        return VARVE_OK;
    clear_ranks(grouper);
    TRY(rank_ids(grouper, err));
    grouper->ranked_ids = grouper_id_count(grouper);
    return VARVE_OK;
}
