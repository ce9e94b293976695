/* Each expression's values get codes, and the number of a row so far is paired with its next code.
 * Keys are encoded and hashed only for what is new: the rest is found by 64 bits that stand for it.
 */
#include "scan/aggregate/value_groups.h"

#include "base/mem.h"
#include "column/grow.h"
#include "column/key.h"

#define FEWEST_SLOTS 1024
#define MOST_DENSE_PAIRS 16384
#define SMALL_VALUES 16384 /* A power of two. */
#define CHUNK 16           /* Rows that are tested at once for being equal. */
#define NO_CODE UINT32_MAX

struct memo_slot {
    uint64_t bits;
    uint32_t code; /* NO_CODE if it is free. */
};

/* An open hash table, kept sparse since each collision is a mispredicted branch. */
struct memo {
    struct memo_slot *slots;
    size_t mask;
    size_t count;
    unsigned shift;
};

struct value_level {
    const struct expression *expression;
    struct vector computed;
    struct intern values;
    struct memo value_memo;
    struct buf small_codes; /* By value, for batches that have only small integers. */
    struct intern keys;     /* Of this level with all before it; unused in the first. */
    struct memo pair_memo;

    /* While pairs are few, an array instead of that memo. */
    struct buf dense;
    unsigned dense_shift;
};

static inline struct memo_slot *memo_find(struct memo memo, uint64_t bits)
{
    size_t slot = ((bits ^ bits >> 29) * 0x9E3779B97F4A7C15) >> memo.shift;

    while (__builtin_expect(memo.slots[slot].bits != bits, 0) && memo.slots[slot].code != NO_CODE)
        slot = (slot + 1) & memo.mask;
    return &memo.slots[slot];
}

static varve_status memo_make_room(struct memo *memo, varve_error *err)
{
    const size_t had = memo->slots ? memo->mask + 1 : 0;
    const size_t slot_count = MAX(4 * had, FEWEST_SLOTS);
    struct memo larger = {NULL, slot_count - 1, memo->count, 64 - bit_width(slot_count - 1)};

    if (memo->count * (had > 16 * FEWEST_SLOTS ? 2 : 8) < had)
        return VARVE_OK;
    larger.slots = mem_alloc(slot_count, sizeof *larger.slots);
    if (!larger.slots)
        return error_no_memory(err);
    memset(larger.slots, 0xFF, slot_count * sizeof *larger.slots);
    for (size_t i = 0; i < had; i++) {
        if (memo->slots[i].code != NO_CODE)
            *memo_find(larger, memo->slots[i].bits) = memo->slots[i];
    }
    mem_free(memo->slots);
    *memo = larger;
    return VARVE_OK;
}

static varve_status memo_add(struct memo *memo, uint64_t bits, uint32_t code, varve_error *err)
{
    *memo_find(*memo, bits) = (struct memo_slot){bits, code};
    memo->count++;
    return memo_make_room(memo, err);
}

static varve_status code_value(struct value_groups *groups, struct value_level *level,
                               struct value value, uint32_t *code, varve_error *err)
{
    buf_clear(&groups->key);
    key_put_value(&groups->key, &level->expression->field.type, &value);
    TRY(buf_check(&groups->key, err));
    return intern_add(&level->values, buf_slice(&groups->key), code, err);
}

/* False if the value does not fit. A width of 0 is for strings. */
ALWAYS_INLINE bool read_bits(size_t width, const struct vector *column, size_t row, uint64_t *bits)
{
    *bits = 0;
    if (width > sizeof *bits)
        return false;
    if (width) {
        memcpy(bits, column->values.data + row * width, width);
        return true;
    }

    const uint32_t start = vector_offsets(column)[row];
    const uint64_t length = vector_offsets(column)[row + 1] - start;
    if (length >= sizeof *bits || start + sizeof *bits > column->values.length)
        return false;
    *bits = (load_u64(column->values.data + start) & (((uint64_t)1 << 8 * length) - 1)) | length
                                                                                              << 56;
    return true;
}

/* Whether a chunk's rows are all like the one before. Sensors repeat themselves. */
ALWAYS_INLINE bool chunk_repeats(size_t width, const struct vector *column, size_t row)
{
    uint64_t differs = 0;

    if ((width != 4 && width != 8) || row == 0 || column->length - row < CHUNK)
        return false;

    const uint8_t *bytes = column->values.data + row * width;
    for (size_t i = 0; i < CHUNK * width; i += sizeof differs)
        differs |= load_u64(bytes + i) ^ load_u64(bytes + i - width);
    return !differs &&
           (!column->null_count ||
            (bit_get(column->validity.data, row - 1) &&
             (column->validity.data[row / 8] & column->validity.data[row / 8 + 1]) == 0xFF));
}

ALWAYS_INLINE varve_status code_rows(size_t width, struct value_groups *groups,
                                     struct value_level *level, const struct vector *column,
                                     uint32_t *restrict codes, varve_error *err)
{
    const struct vector rows = *column;
    struct memo memo = level->value_memo;
    uint32_t null_code = NO_CODE;

    for (size_t row = 0; row < rows.length; row++) {
        uint64_t bits;

        if (row % CHUNK == 0 && chunk_repeats(width, &rows, row)) {
            const uint32_t same = codes[row - 1];

            for (size_t i = 0; i < CHUNK; i++)
                codes[row + i] = same;
            row += CHUNK - 1;
            continue;
        }
        if (vector_is_null(&rows, row)) {
            if (null_code == NO_CODE)
                TRY(code_value(groups, level, VALUE_NULL, &null_code, err));
            codes[row] = null_code;
            continue;
        }

        const bool fits = read_bits(width, &rows, row, &bits);
        uint32_t code = fits ? memo_find(memo, bits)->code : NO_CODE;
        if (__builtin_expect(code == NO_CODE, 0)) {
            uint32_t found;

            TRY(code_value(groups, level, vector_get(column, row), &found, err));
            if (fits)
                TRY(memo_add(&level->value_memo, bits, found, err));
            memo = level->value_memo;
            code = found;
        }
        codes[row] = code;
    }
    return VARVE_OK;
}

/* A power of two above all the integers; 0 if one is not small. */
ALWAYS_INLINE size_t bound_small_values(size_t width, const struct vector *column)
{
    uint64_t all = 0;

    for (size_t row = 0; row < column->length && all < SMALL_VALUES; row += CHUNK) {
        for (size_t i = row; i < MIN(row + CHUNK, column->length); i++)
            all |= width == 4 ? VECTOR_DATA(uint32_t, column)[i] : VECTOR_DATA(uint64_t, column)[i];
    }
    return all < SMALL_VALUES ? (size_t)1 << bit_width(all) : 0;
}

ALWAYS_INLINE varve_status code_integers(size_t width, struct value_groups *groups,
                                         struct value_level *level, const struct vector *column,
                                         uint32_t *restrict codes, varve_error *err)
{
    const size_t had = level->small_codes.length;
    const bool has_runs = column->length > CHUNK && chunk_repeats(width, column, CHUNK);
    const size_t size = has_runs || column->null_count || !type_is_integer(column->type)
                            ? 0
                            : sizeof *codes * bound_small_values(width, column);

    if (!size)
        return code_rows(width, groups, level, column, codes, err);
    if (size > had) {
        TRY(buf_resize(&level->small_codes, size, err));
        memset(level->small_codes.data + had, 0xFF, size - had);
    }

    uint32_t *known = (uint32_t *)level->small_codes.data;
    const struct vector rows = *column;
    for (size_t row = 0; row < rows.length; row++) {
        uint64_t value;

        read_bits(width, &rows, row, &value);
        if (__builtin_expect(known[value] == NO_CODE, 0))
            TRY(code_value(groups, level, vector_get(column, row), &known[value], err));
        codes[row] = known[value];
    }
    return VARVE_OK;
}

static varve_status code_flat(struct value_groups *groups, struct value_level *level,
                              const struct vector *column, struct buf *out, varve_error *err)
{
    const size_t width = type_width(column->type);

    TRY(memo_make_room(&level->value_memo, err));
    TRY(buf_resize(out, column->length * sizeof(uint32_t), err));

    uint32_t *codes = (uint32_t *)out->data;
    if (width == 8)
        return code_integers(8, groups, level, column, codes, err);
    if (width == 4)
        return code_integers(4, groups, level, column, codes, err);
    if (width == 0)
        return code_rows(0, groups, level, column, codes, err);
    return code_rows(width, groups, level, column, codes, err);
}

static varve_status code_column(struct value_groups *groups, struct value_level *level,
                                const struct predicate_input *input, struct buf *out,
                                varve_error *err)
{
    const struct vector *column = &level->computed;

    if (level->expression->op == EXPRESSION_COLUMN)
        column = input->column_of(input->context, &level->expression->field);
    else
        TRY(expression_evaluate(level->expression, input, &level->computed, err));
    if (column->layout == VECTOR_FLAT)
        return code_flat(groups, level, column, out, err);
    TRY(code_flat(groups, level, column->children, &groups->entry_codes, err));
    TRY(buf_resize(out, column->length * sizeof(uint32_t), err));

    const uint32_t *restrict entry_codes = (const uint32_t *)groups->entry_codes.data;
    const uint32_t *restrict places = VECTOR_DATA(uint32_t, column);
    uint32_t *restrict codes = (uint32_t *)out->data;
    const size_t count = column->length;
    for (size_t row = 0; column->layout == VECTOR_DICTIONARY && row < count; row++)
        codes[row] = entry_codes[places[row]];
    for (size_t row = 0, run = 0; column->layout == VECTOR_RUNS && row < count; run++) {
        for (; row < places[run]; row++)
            codes[row] = entry_codes[run];
    }
    return VARVE_OK;
}

static const struct intern *keys_up_to(const struct value_groups *groups, size_t level)
{
    return level ? &groups->levels[level].keys : &groups->levels[0].values;
}

static varve_status number_pair(struct value_groups *groups, size_t index, uint32_t before,
                                uint32_t code, uint32_t *number, varve_error *err)
{
    struct value_level *level = &groups->levels[index];
    const struct slice start = intern_key(keys_up_to(groups, index - 1), before);
    const struct slice own = intern_key(&level->values, code);

    buf_clear(&groups->key);
    TRY(buf_append(&groups->key, start.data, start.length, err));
    TRY(buf_append(&groups->key, own.data, own.length, err));
    return intern_add(&level->keys, buf_slice(&groups->key), number, err);
}

static varve_status number_few_pairs(struct value_groups *groups, size_t index, size_t count,
                                     unsigned shift, varve_error *err)
{
    struct value_level *level = &groups->levels[index];
    const size_t size = sizeof(uint32_t) * keys_up_to(groups, index - 1)->count << shift;
    const size_t kept = shift == level->dense_shift ? level->dense.length : 0;
    const uint32_t *codes = (const uint32_t *)groups->codes.data;
    uint32_t *numbers = (uint32_t *)groups->numbers.data;

    TRY(buf_resize(&level->dense, size, err));
    memset(level->dense.data + kept, 0xFF, size - kept);
    level->dense_shift = shift;

    uint32_t *dense = (uint32_t *)level->dense.data;
    for (size_t row = 0; row < count; row++) {
        uint32_t *number = &dense[numbers[row] << shift | codes[row]];

        if (__builtin_expect(*number == NO_CODE, 0))
            TRY(number_pair(groups, index, numbers[row], codes[row], number, err));
        numbers[row] = *number;
    }
    return VARVE_OK;
}

static varve_status number_pairs(struct value_groups *groups, size_t index, size_t count,
                                 varve_error *err)
{
    struct value_level *level = &groups->levels[index];
    const unsigned shift = bit_width(level->values.count);
    const uint32_t *codes = (const uint32_t *)groups->codes.data;
    uint32_t *numbers = (uint32_t *)groups->numbers.data;

    if ((uint64_t)keys_up_to(groups, index - 1)->count << shift <= MOST_DENSE_PAIRS)
        return number_few_pairs(groups, index, count, shift, err);
    TRY(memo_make_room(&level->pair_memo, err));
    for (size_t row = 0; row < count; row++) {
        const uint32_t before = numbers[row];
        const uint64_t pair = (uint64_t)before << 32 | codes[row];

        numbers[row] = memo_find(level->pair_memo, pair)->code;
        if (__builtin_expect(numbers[row] == NO_CODE, 0)) {
            TRY(number_pair(groups, index, before, codes[row], &numbers[row], err));
            TRY(memo_add(&level->pair_memo, pair, numbers[row], err));
        }
    }
    return VARVE_OK;
}

varve_status value_groups_find(struct value_groups *groups, const struct predicate_input *input,
                               const uint32_t **numbers, varve_error *err)
{
    TRY(code_column(groups, &groups->levels[0], input, &groups->numbers, err));
    for (size_t i = 1; i < groups->level_count; i++) {
        TRY(code_column(groups, &groups->levels[i], input, &groups->codes, err));
        TRY(number_pairs(groups, i, input->rows.count, err));
    }
    *numbers = (const uint32_t *)groups->numbers.data;
    return VARVE_OK;
}

const struct intern *value_groups_keys(const struct value_groups *groups)
{
    return keys_up_to(groups, groups->level_count - 1);
}

size_t value_groups_memory(const struct value_groups *groups)
{
    size_t bytes = 0;

    for (size_t i = 0; i < groups->level_count; i++) {
        const struct value_level *level = &groups->levels[i];

        bytes += intern_memory(&level->values) + intern_memory(&level->keys) +
                 (level->value_memo.mask + level->pair_memo.mask) * sizeof(struct memo_slot);
    }
    return bytes;
}

varve_status value_groups_init(struct value_groups *groups,
                               const struct expression *const *expressions, size_t count,
                               varve_error *err)
{
    TRY(MEM_NEW(groups->levels, count, err));
    for (size_t i = 0; i < count; i++) {
        if (expressions[i])
            groups->levels[groups->level_count++].expression = expressions[i];
    }
    return VARVE_OK;
}

void value_groups_clear(struct value_groups *groups)
{
    for (size_t i = 0; i < groups->level_count; i++) {
        struct value_level *level = &groups->levels[i];

        vector_reset(&level->computed);
        intern_reset(&level->values);
        intern_reset(&level->keys);
        mem_free(level->value_memo.slots);
        mem_free(level->pair_memo.slots);
        buf_reset(&level->small_codes);
        buf_reset(&level->dense);
        *level = (struct value_level){level->expression};
    }
}

void value_groups_reset(struct value_groups *groups)
{
    value_groups_clear(groups);
    buf_reset(&groups->numbers);
    buf_reset(&groups->codes);
    buf_reset(&groups->entry_codes);
    buf_reset(&groups->key);
    mem_free(groups->levels);
    *groups = (struct value_groups){0};
}
