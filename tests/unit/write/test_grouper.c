/* Whichever way keys are looked up, the group of a row must have that row's key, and the groups
 * must rise. */
#include "support/unit.h"

#include <stdio.h>

#include "base/pool.h"
#include "base/runtime.h"
#include "write/grouper.h"

enum {
    KEYS = 2,
    BATCHES = 3,
    BATCH_ROWS = 20000,
};

struct shape {
    uint64_t distinct[KEYS]; /* In the last batch; the earlier ones have fewer. */
    size_t longest;
};

/* Many keys differ only in how many zero bytes they end with. */
static void add_key(struct vector *to, uint64_t number, size_t longest)
{
    char text[32] = "";
    const size_t digits =
        number ? (size_t)snprintf(text, sizeof text, "%x", (unsigned)number / 4) : 0;
    const size_t length = number % 4 == 3 ? longest : digits + number % 4;
    const struct value value = {.bytes = slice_of(text, length)};

    assert_ok(vector_append_value(to, &value, 1, &err));
}

static int compare_groups(const struct grouper *grouper, size_t rank, size_t other)
{
    int order = 0;

    for (size_t k = 0; k < KEYS && !order; k++) {
        const struct grouper_column *column = &grouper->columns[k];
        const struct value a = vector_get(&column->values, column->codes[rank]);
        const struct value b = vector_get(&column->values, column->codes[other]);
        order = value_compare(column->type, &a, &b);
    }
    return order;
}

static void check_shape(struct shape shape, struct pool *pool, uint64_t seed)
{
    static uint32_t ids[BATCHES][BATCH_ROWS];
    const struct type *binary = type_primitive(TYPE_BINARY);
    struct vector keys[BATCHES][KEYS];
    struct grouper grouper;

    assert_ok(grouper_init(&grouper, KEYS, pool, &err));
    for (size_t b = 0; b < BATCHES; b++) {
        const struct vector *inputs[KEYS] = {&keys[b][0], &keys[b][1]};

        for (size_t k = 0; k < KEYS; k++) {
            const uint64_t distinct = 1 + (shape.distinct[k] >> 2 * (BATCHES - 1 - b));
            grouper.columns[k].type = binary;
            assert_ok(vector_init(&keys[b][k], binary, VECTOR_FLAT, &err));
            for (size_t row = 0; row < BATCH_ROWS; row++)
                add_key(&keys[b][k], random_next(&seed) % distinct, shape.longest);
        }
        assert_ok(grouper_assign(&grouper, inputs, BATCH_ROWS, ids[b], &err));
    }

    assert_ok(grouper_rank(&grouper, &err));
    for (size_t rank = 1; rank < grouper.group_count; rank++)
        assert_true(compare_groups(&grouper, rank - 1, rank) < 0);
    for (size_t i = 0; i < (size_t)BATCHES * KEYS; i++) {
        const struct grouper_column *column = &grouper.columns[i % KEYS];
        struct vector *given = &keys[i / KEYS][i % KEYS];

        for (size_t row = 0; row < BATCH_ROWS; row++) {
            const uint32_t code = column->codes[grouper.ranks[ids[i / KEYS][row]]];
            assert_true(
                slice_equal(vector_bytes_at(&column->values, code), vector_bytes_at(given, row)));
        }
        vector_reset(given);
    }
    grouper_reset(&grouper);
}

static void groups_keep_their_keys_as_their_number_grows(void **state)
{
    static const struct shape shapes[] = {
        {{0, 0}, 16},      {{100, 10}, 16},   {{100, 10}, 17},   {{3000, 40}, 9},
        {{2000, 2000}, 8}, {{1, 200000}, 15}, {{200000, 3}, 30},
    };
    struct pool *pool;

    assert_ok(pool_new(3, &pool, &err));
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_shape(shapes[i], pool, i);
    pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_keep_their_keys_as_their_number_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
