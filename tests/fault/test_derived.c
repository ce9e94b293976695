/* Fails each allocation in turn while the derived objects are written, read and checked. */
#include "support/unit.h"

#include "maintain/derived.h"
#include "maintain/maintain.h"
#include "support/failing_alloc.h"
#include "support/model.h"

static varve_status count_latest(struct table *table, size_t *count)
{
    struct batch_source *source = NULL;
    struct parted_read *read;
    struct vector *batch;
    struct view view;
    varve_status rc;

    *count = 0;
    TRY(maintain_view(table, &view, NULL));
    TRY_DONE(scan_latest_open(&(struct scan_request){&view, view.schema}, NULL, &read, NULL));
    TRY_DONE(parted_read_into_source(read, NULL, &source, NULL));
    do {
        TRY_DONE(source->next(source, &batch, NULL));
        *count += batch ? batch->length : 0;
    } while (batch);
done:
    if (source)
        source->close(source);
    view_reset(&view);
    return rc;
}

static varve_status no_finding(void *context, const char *location, const char *problem,
                               varve_error *err)
{
    fail_msg("%s: %s", location, problem);
    return VARVE_OK;
}

/* What a new process does with objects that are one commit behind. */
static varve_status use_objects(struct model *model, size_t *series)
{
    struct warehouse *warehouse = NULL;
    struct table *table = NULL;
    struct view view = {0};
    varve_status rc;

    TRY_DONE(warehouse_new(&model->runtime, model->store, "memory://w", &warehouse, NULL));
    TRY_DONE(warehouse_open_table(warehouse, "a.b", &table, NULL));
    TRY_DONE(count_latest(table, series));
    TRY_DONE(derived_refresh_last_values(table, REFRESH_FULL, 0, NULL));
    TRY_DONE(derived_refresh_head(table, false, NULL));
    TRY_DONE(maintain_view(table, &view, NULL));
    TRY_DONE(derived_verify(&view, no_finding, NULL, NULL));
done:
    view_reset(&view);
    table_release(table);
    warehouse_free(warehouse);
    return rc;
}

static void sweep(const char *head_format)
{
    const char *const location = "memory://w/a/b/metadata/varve-last-values";
    struct buf behind = {0};
    struct model model;
    size_t expected;
    long count = 0;

    for (uint64_t seed = 0; model_open(&model, seed),
                  model.runtime.pool || model.runtime.cache || !model.state->columns.series_count;
         seed++)
        model_close(&model);
    model_append(&model, 4);
    assert_ok(table_alter(model.table, &(varve_property){"head-format", head_format}, 1, &err));
    assert_ok(derived_refresh_last_values(model.table, REFRESH_FULL, 0, &err));
    assert_ok(store_get(model.store, location, &behind, &err));
    model_append(&model, 3);
    assert_ok(derived_refresh_head(model.table, false, &err));
    assert_int_equal(count_latest(model.table, &expected), VARVE_OK);

    for (bool failed = true; failed; count++) {
        size_t series = 0;
        assert_ok(store_replace(model.store, location, buf_slice(&behind), &err));
        failing_alloc_arm(count);
        const varve_status rc = use_objects(&model, &series);
        failed = failing_alloc_disarm();
        assert_true(rc == VARVE_OK ? series == expected : failed && rc == VARVE_NO_MEMORY);
    }
    assert_true(count > 200);
    buf_reset(&behind);
    model_close(&model);
}

static void test_binary_head(void **state)
{
    sweep("binary");
}

static void test_json_head(void **state)
{
    sweep("json");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_binary_head),
        cmocka_unit_test(test_json_head),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
