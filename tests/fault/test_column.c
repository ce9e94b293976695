/* Fails each allocation in turn while a batch goes out to Arrow, comes back and is cast. */
#include "column/arrow/stream.h"
#include "support/failing_alloc.h"
#include "support/one_batch.h"
#include "support/unit.h"

#define ROWS 70

#define FROM                                                                                  \
    "struct<key: string, n: int, flag: boolean, tags: map<string, list<int>>, at: struct<x: " \
    "float>>"
#define TO                                                                                    \
    "struct<n: decimal(12, 2), key: binary, flag: boolean, tags: map<string, list<double>>, " \
    "at: struct<y: int, x: double>, missing: uuid>"

static void one_close(struct batch_source *source)
{
    vector_reset(&((struct one_batch *)source)->batch);
}

static varve_status fill(struct vector *batch, const struct type *type, varve_error *err)
{
    TRY(vector_init(batch, type, VECTOR_FLAT, err));
    TRY(vector_init(&batch->children[0], &type->fields[0].type, VECTOR_RUNS, err));
    TRY(vector_append_value(&batch->children[0], &(struct value){.bytes = slice_of("k", 1)}, ROWS,
                            err));
    for (size_t i = 1; i < batch->child_count; i++) {
        const size_t values = type_is_nested(batch->children[i].type) ? 0 : 9;
        if (values)
            TRY(vector_append_value(&batch->children[i], &(struct value){.integer = 1}, values,
                                    err));
        TRY(vector_append_nulls(&batch->children[i], ROWS - values, err));
    }
    return vector_extend(batch, NULL, 0, ROWS, err);
}

static varve_status round_trip(varve_error *err)
{
    static const bool as_dictionary[] = {true, true, false, false, false};
    static const uint32_t rows[] = {ROWS - 1, 0};
    struct arena arena = {0};
    struct type from;
    struct type to;
    struct one_batch input = {{&from, one_batch_next, one_close}};
    struct ArrowArrayStream stream;
    struct batch_source *source = NULL;
    struct vector *batch = NULL;
    struct vector copy = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(type_parse(&arena, slice_of_text(FROM), &from, err));
    TRY_DONE(type_parse(&arena, slice_of_text(TO), &to, err));
    TRY_DONE(fill(&input.batch, &from, err));
    TRY_DONE(arrow_stream_export(&input.base, as_dictionary, &stream, err));
    TRY_DONE(arrow_source_open(&stream, &to, NULL, &source, err));
    TRY_DONE(source->next(source, &batch, err));
    TRY_DONE(vector_init(&copy, &to, VECTOR_FLAT, err));
    TRY_DONE(vector_append_rows(&copy, batch, rows, COUNT_OF(rows), err));
    TRY_DONE(vector_append_range(&copy, batch, 0, ROWS, err));
    assert_true(vector_get(&copy.children[0], 0).is_null);
    assert_true(vector_get(&copy.children[0], 1).decimal == 100);
    assert_int_equal(copy.children[5].null_count, ROWS + 2);
done:
    vector_reset(&copy);
    if (source)
        source->close(source);
    vector_reset(&input.batch);
    arena_reset(&arena);
    return rc;
}

static void every_allocation_may_fail(void **state)
{
    for (long successes = 0;; successes++) {
        varve_error err = {0};
        failing_alloc_arm(successes);
        const varve_status rc = round_trip(&err);
        if (!failing_alloc_disarm()) {
            assert_int_equal(rc, VARVE_OK);
            assert_true(successes > 50);
            return;
        }
        /* A cast that fails on a dictionary's values is tried again on its rows. */
        assert_true(rc == VARVE_OK || (rc == VARVE_NO_MEMORY && err.code == rc));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_allocation_may_fail)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
