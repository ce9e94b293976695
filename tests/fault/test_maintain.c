/* Fails each allocation and each store call of maintenance and check in turn. The table must keep
 * its rows, and the next run must finish the work. The sanitizers look for leaks. */
#include "support/failing_alloc.h"
#include "support/model.h"
#include "support/properties.h"
#include "support/unit.h"

#include "base/pool.h"
#include "maintain/check.h"
#include "maintain/maintain.h"
#include "store/intercept.h"

enum fault {
    FAULT_ALLOCATION,
    FAULT_DEATH, /* That store call and all after it fail. */
};

struct outage {
    long calls_left;
};

static varve_status fail_from(void *context, enum store_call call, const char *location,
                              varve_error *err)
{
    struct outage *outage = context;

    return outage->calls_left-- > 0 ? VARVE_OK : error_set(err, VARVE_IO, "the process died");
}

static void open_single_threaded(struct model *model)
{
    model_open(model, 3);
    pool_free(model->runtime.pool);
    model->runtime.pool = NULL;
    assert_ok(table_alter(model->table,
                          PROPERTIES({"min-snapshots", "1"}, {"max-snapshots", "1"},
                                     {"delete-grace", "0s"},
                                     {"write.metadata.previous-versions-max", "1"}),
                          &err));
    for (size_t i = 0; i < 2; i++)
        model_append(model, 3);
}

static void assert_sound(struct model *model)
{
    struct check_report report = {0};
    struct parted_read *read;
    struct view view;

    assert_ok(check_table(model->warehouse, model->table, NULL, &report, &err));
    if (report.problem_count)
        fail_msg("%s: %s", report.problems[0].object, report.problems[0].text);
    check_report_reset(&report);

    assert_ok(maintain_view(model->table, &view, &err));
    const struct scan_request request = {&view, view.schema};
    assert_ok(scan_open(&request, &read, &err));
    model_assert_same(view.schema, model_read(read), model_expected(model, &request.filter));
    view_reset(&view);
}

static size_t count_objects(struct model *model, const char *folder)
{
    struct store_listing listing = {0};

    assert_ok(store_list(model->store, folder, "", true, &listing, &err));
    const size_t count = listing.count;
    store_listing_reset(&listing);
    return count;
}

/* Returns whether the fault struck. */
static bool maintain_with_fault(enum fault fault, long successes)
{
    const struct maintain_options options = {0};
    struct maintain_report report = {0};
    struct check_report checked = {0};
    struct outage outage = {successes};
    struct model model;

    open_single_threaded(&model);
    if (fault == FAULT_ALLOCATION)
        failing_alloc_arm(successes);
    else
        store_intercept(model.store, (struct store_interceptor){fail_from, NULL, &outage});
    varve_status rc = maintain_table(model.table, &options, &report, NULL);
    if (rc == VARVE_OK && fault == FAULT_ALLOCATION)
        rc = check_table(model.warehouse, model.table, NULL, &checked, NULL);
    const bool struck = failing_alloc_disarm() || outage.calls_left < 0;
    store_intercept(model.store, (struct store_interceptor){0});

    assert_true(struck || (rc == VARVE_OK && report.objects_deleted && report.versions_deleted));
    assert_int_equal(checked.problem_count, 0);
    assert_sound(&model);
    assert_ok(maintain_table(model.table, &options, &report, &err));
    assert_sound(&model);
    if (rc == VARVE_OK)
        assert_int_equal(count_objects(&model, "memory://w/a/b/metadata/expired"), 0);

    check_report_reset(&checked);
    model_close(&model);
    return struck;
}

static void sweep(enum fault fault, long at_least)
{
    long count = 0;

    while (maintain_with_fault(fault, count))
        count++;
    assert_true(count >= at_least);
}

static void any_allocation_may_fail(void **state)
{
    sweep(FAULT_ALLOCATION, 200);
}

static void the_process_may_die_at_any_store_call(void **state)
{
    sweep(FAULT_DEATH, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(the_process_may_die_at_any_store_call),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
