#include "write/grouper.h"

#include "base/mem.h"
#include "base/pool.h"
#include "base/radix.h"
#include "column/grow.h"
#include "column/key.h"

static size_t coder_count(const struct coder *coder)
{
    return (size_t)coder->values.count + 1;
}

static const struct buf *pairs_list(const struct pairs *pairs)
{
    return pairs->is_hashed ? &pairs->hashed.values.bytes : &pairs->list;
}

/* Every number is below this. */
static size_t pairs_count(const struct pairs *pairs)
{
    return pairs_list(pairs)->length / sizeof(uint64_t) + 1;
}

/* The spare number stands for the pair of zeros. */
static uint64_t pairs_at(const struct pairs *pairs, size_t number)
{
    return number ? load_u64(pairs_list(pairs)->data + (number - 1) * sizeof(uint64_t)) : 0;
}

/* Readings arrive in patterns: a run of one series, or all series in the same order as last time.
 * So each value is first compared with the one before it, then with the one that followed that
 * one last time, and is hashed only when both guesses fail.
 *
 * A wrong guess is a mispredicted branch, though. While a column has only a few short strings, it
 * is faster to take each as two words and find those in a small table. */

enum {
    REMEMBERED_SUCCESSORS = 4096,
    SLOT_BITS = 12,
    SLOT_COUNT = 1 << SLOT_BITS,
    MAX_SLOTTED_VALUES = SLOT_COUNT / 4,
    MIN_SLOTTED_ROWS = SLOT_COUNT, /* For fewer, clearing the table costs more than it saves. */
    SHORT_BYTES = 16,
};

struct coder_slot {
    uint64_t words[2]; /* Padded with zeros. */
    uint32_t length_plus_one;
    uint32_t code;
};

static void coder_reset(struct coder *coder)
{
    intern_reset(&coder->values);
    mem_free(coder->recent);
    *coder = (struct coder){0};
}

/* Keys are short, and a call to memcmp would cost more than the comparison. */
ALWAYS_INLINE bool same_bytes(struct slice a, struct slice b)
{
    const size_t length = a.length;

    if (length != b.length)
        return false;
    if (length >= 8) {
        if (load_u64(a.data + length - 8) != load_u64(b.data + length - 8))
            return false;
        for (size_t at = 0; at + 8 < length; at += 8) {
            if (load_u64(a.data + at) != load_u64(b.data + at))
                return false;
        }
        return true;
    }
    if (length >= 4)
        return load_u32(a.data + length - 4) == load_u32(b.data + length - 4) &&
               load_u32(a.data) == load_u32(b.data);
    return !length || (a.data[0] == b.data[0] && a.data[length / 2] == b.data[length / 2] &&
                       a.data[length - 1] == b.data[length - 1]);
}

ALWAYS_INLINE bool is_value(const struct intern *set, size_t width, uint32_t id, struct slice value)
{
    if (id >= set->count)
        return false;
    return same_bytes(width ? slice_of(set->bytes.data + id * width, width) : intern_key(set, id),
                      value);
}

/* `width` is 0 for strings and binary. */
ALWAYS_INLINE varve_status encode_rows(size_t width, struct intern *set,
                                       const struct vector *column, size_t start, size_t count,
                                       bool may_add, uint32_t *restrict codes, varve_error *err)
{
    /* How far past the next id each successor was, so that zero guesses the order of arrival. */
    uint32_t leaps[REMEMBERED_SUCCESSORS] = {0};
    const struct vector rows = *column;
    uint32_t id = UINT32_MAX;

    for (size_t i = 0; i < count; i++) {
        const size_t row = start + i;
        if (vector_is_null(&rows, row)) {
            codes[i] = 0;
            continue;
        }

        const struct slice value =
            width ? slice_of(rows.values.data + row * width, width) : vector_bytes_at(&rows, row);
        if (!is_value(set, width, id, value)) {
            uint32_t *leap = &leaps[id % REMEMBERED_SUCCESSORS];
            const uint32_t next = id + 1;
            id = next + *leap;
            if (!is_value(set, width, id, value)) {
                uint32_t found = next;
                if (!*leap || !is_value(set, width, next, value)) {
                    if (may_add)
                        TRY(intern_add(set, value, &found, err));
                    else if (!intern_find(set, value, &found))
                        return VARVE_NOT_FOUND;
                }
                *leap = found - next;
                id = found;
            }
        }
        codes[i] = id + 1;
    }
    return VARVE_OK;
}

/* Returns how many rows it has done. It stops at a value that is long, new to the table, or so near
 * the end of the column that two words cannot be read. `*stop` is then its slot, if it can have
 * one. */
static size_t find_short_rows(const struct coder *coder, const struct vector *column, size_t start,
                              size_t count, uint32_t *restrict codes, struct coder_slot *wanted,
                              size_t *stop)
{
    static const uint8_t masks[2 * SHORT_BYTES] = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF,
                                                   0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
    const struct coder_slot *slots = coder->recent;
    const uint32_t *offsets = vector_offsets(column) + start;
    const uint8_t *bytes = column->values.data;
    const size_t readable = column->values.length;

    *stop = SLOT_COUNT;
    for (size_t i = 0; i < count; i++) {
        const uint32_t length = offsets[i + 1] - offsets[i];
        if (length > SHORT_BYTES || (size_t)offsets[i] + SHORT_BYTES > readable)
            return i;

        const uint8_t *mask = masks + SHORT_BYTES - length;
        const uint64_t low = load_u64(bytes + offsets[i]) & load_u64(mask);
        const uint64_t high = load_u64(bytes + offsets[i] + 8) & load_u64(mask + 8);
        size_t at = (low * UINT64_C(0x9E3779B97F4A7C15) + high * UINT64_C(0xC2B2AE3D27D4EB4F)) >>
                    (64 - SLOT_BITS);
        while ((slots[at].words[0] ^ low) | (slots[at].words[1] ^ high) |
               (slots[at].length_plus_one ^ (length + 1))) {
            if (!slots[at].length_plus_one) {
                *wanted = (struct coder_slot){{low, high}, length + 1};
                *stop = at;
                return i;
            }
            at = (at + 1) % SLOT_COUNT;
        }
        codes[i] = slots[at].code;
    }
    return count;
}

static varve_status encode_strings(struct coder *coder, const struct vector *column, size_t start,
                                   size_t count, bool may_add, uint32_t *codes, varve_error *err)
{
    struct intern *set = &coder->values;
    const size_t count_before = set->count;
    size_t done = 0;

    if (may_add && !coder->recent && count >= MIN_SLOTTED_ROWS && set->count < MAX_SLOTTED_VALUES)
        TRY(MEM_NEW(coder->recent, SLOT_COUNT, err));
    while (coder->recent && !column->null_count && set->count < MAX_SLOTTED_VALUES) {
        struct coder_slot wanted;
        size_t slot;

        done += find_short_rows(coder, column, start + done, count - done, codes + done, &wanted,
                                &slot);
        if (slot == SLOT_COUNT || !may_add)
            break;
        TRY(intern_add(set, vector_bytes_at(column, start + done), &wanted.code, err));
        wanted.code++;
        coder->recent[slot] = wanted;
    }
    if (done == count)
        return VARVE_OK;
    if (!may_add)
        return encode_rows(0, set, column, start + done, count - done, false, codes + done, err);

    /* Where the table has just overflowed, or many values are new, no guess would be right. */
    const bool is_growing = coder->is_growing || (done && set->count == MAX_SLOTTED_VALUES);
    if (is_growing && !column->null_count && column->values.length) {
        TRY(intern_add_many(set, column->values.data, vector_offsets(column) + start + done,
                            count - done, codes + done, err));
        for (size_t i = done; i < count; i++)
            codes[i]++;
    } else {
        TRY(encode_rows(0, set, column, start + done, count - done, true, codes + done, err));
    }
    coder->is_growing = set->count - count_before > count / 4;
    return VARVE_OK;
}

/* Writes the codes of some rows of a flat primitive vector. Without `may_add` it changes nothing,
 * so that several threads can share the coder, and a new value is VARVE_NOT_FOUND, with no
 * message. */
static varve_status coder_encode(struct coder *coder, const struct vector *column, size_t start,
                                 size_t count, bool may_add, uint32_t *codes, varve_error *err)
{
    const size_t width = type_width(column->type);
    struct intern *set = &coder->values;

    switch (width) {
    case 0:
        return encode_strings(coder, column, start, count, may_add, codes, err);
    case 4:
        return encode_rows(4, set, column, start, count, may_add, codes, err);
    case 8:
        return encode_rows(8, set, column, start, count, may_add, codes, err);
    default:
        return encode_rows(width, set, column, start, count, may_add, codes, err);
    }
}

/* Adds the value of each code, in order, to an empty flat vector. */
static varve_status coder_decode_all(const struct coder *coder, struct vector *out,
                                     varve_error *err)
{
    const struct intern *set = &coder->values;

    TRY(vector_append_nulls(out, 1, err));
    TRY(grow_check(0, set->bytes.length, err));
    TRY(buf_append(&out->values, set->bytes.data, set->bytes.length, err));
    if (type_is_bytes(out->type)) {
        uint32_t *offsets = NULL;
        TRY(grow_offsets(out, set->count, &offsets, err));
        for (size_t id = 0; id < set->count; id++)
            offsets[id + 1] = (uint32_t)set->ends[id];
    }
    return vector_extend(out, NULL, 0, set->count, err);
}

enum {
    SMALL_TABLE_SLOTS = 1 << 17,
    SLOTS_PER_CODE = 8, /* A table of this size takes no more room than hashing. */
};

static void pairs_reset(struct pairs *pairs)
{
    buf_reset(&pairs->list);
    buf_reset(&pairs->table);
    coder_reset(&pairs->hashed);
    *pairs = (struct pairs){0};
}

static size_t pairs_memory(const struct pairs *pairs)
{
    return pairs->list.capacity + pairs->table.capacity + intern_memory(&pairs->hashed.values);
}

static varve_status start_hashing(struct pairs *pairs, varve_error *err)
{
    buf_reset(&pairs->table);
    pairs->is_hashed = true;
    for (size_t at = 0; at < pairs->list.length; at += sizeof(uint64_t)) {
        uint32_t id;
        TRY(intern_add(&pairs->hashed.values, slice_of(pairs->list.data + at, sizeof(uint64_t)),
                       &id, err));
    }
    buf_reset(&pairs->list);
    return VARVE_OK;
}

/* Leaves room to grow, so that the table is seldom made anew. */
static size_t grown(size_t have, size_t needed)
{
    return needed <= have ? have : MAX(needed, have + have / 2);
}

/* Makes ready for left codes below `lefts` and right codes below `rights`. */
static varve_status pairs_expect(struct pairs *pairs, size_t lefts, size_t rights, varve_error *err)
{
    if (pairs->is_hashed || (lefts <= pairs->lefts && rights <= pairs->rights))
        return VARVE_OK;
    if (lefts * rights > MAX(SMALL_TABLE_SLOTS, SLOTS_PER_CODE * (lefts + rights)))
        return start_hashing(pairs, err);

    lefts = grown(pairs->lefts, lefts);
    rights = grown(pairs->rights, rights);
    buf_clear(&pairs->table);
    TRY(buf_resize(&pairs->table, lefts * rights * sizeof(uint32_t), err));
    pairs->lefts = lefts;
    pairs->rights = rights;

    uint32_t *table = memset(pairs->table.data, 0, pairs->table.length);
    for (uint32_t number = 1; number < pairs_count(pairs); number++) {
        const uint64_t pair = pairs_at(pairs, number);
        table[(pair >> 32) * rights + (uint32_t)pair] = number;
    }
    return VARVE_OK;
}

static varve_status look_up(struct pairs *pairs, uint32_t *left, const uint32_t *right,
                            size_t count, bool may_add, varve_error *err)
{
    uint32_t *table = (uint32_t *)pairs->table.data;
    const size_t rights = pairs->rights;

    for (size_t i = 0; i < count; i++) {
        uint32_t *slot = &table[left[i] * rights + right[i]];
        if (!*slot) {
            const uint64_t pair = (uint64_t)left[i] << 32 | right[i];
            if (!may_add)
                return VARVE_NOT_FOUND;
            TRY(buf_append(&pairs->list, &pair, sizeof pair, err));
            *slot = (uint32_t)pairs_count(pairs) - 1;
        }
        left[i] = *slot;
    }
    return VARVE_OK;
}

/* Replaces each of the `left` codes with the number of its pair. `scratch` has room for `count`.
 * `may_add` is as for coder_encode. */
static varve_status pairs_encode(struct pairs *pairs, uint32_t *left, const uint32_t *right,
                                 size_t count, bool may_add, uint64_t *scratch, varve_error *err)
{
    if (!pairs->is_hashed)
        return look_up(pairs, left, right, count, may_add, err);

    const struct vector column = {
        .type = type_primitive(TYPE_LONG),
        .length = count,
        .values = buf_borrow(scratch, count * sizeof *scratch),
    };
    for (size_t i = 0; i < count; i++)
        scratch[i] = (uint64_t)left[i] << 32 | right[i];
    return coder_encode(&pairs->hashed, &column, 0, count, may_add, left, err);
}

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
