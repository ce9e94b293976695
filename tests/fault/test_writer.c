/* Fails the Nth allocation, store call or reply in the life of a writer, once and from then on.
 * When the fault is over, each row that was taken must be in the table exactly once. */
#include <limits.h>
#include <unistd.h>

#include "api/lake.h"
#include "base/time_text.h"
#include "store/intercept.h"
#include "support/failing_alloc.h"
#include "support/writing.h"

enum fault_kind {
    FAIL_ALLOCATION,
    FAIL_CALL,
    LOSE_REPLY,
};

struct fault {
    enum fault_kind kind;
    bool for_good;
    bool has_journal;
    atomic_long countdown;
};

/* No power is cut here, and a sweep would wait for thousands of these. */

int fsync(int fd)
{
    return 0;
}

int fdatasync(int fildes)
{
    return 0;
}

static varve_status count_call(struct fault *fault, enum fault_kind kind, varve_error *err)
{
    const long left = fault->kind == kind ? atomic_fetch_sub(&fault->countdown, 1) : 1;

    return left == 0 || (left < 0 && fault->for_good) ? error_set(err, VARVE_IO, "out of order")
                                                      : VARVE_OK;
}

static varve_status before_call(void *fault, enum store_call call, const char *location,
                                varve_error *err)
{
    return count_call(fault, FAIL_CALL, err);
}

static varve_status after_call(void *fault, enum store_call call, const char *location,
                               varve_error *err)
{
    return count_call(fault, LOSE_REPLY, err);
}

/* Rows that come after a failed flush must not be mixed up with a commit that is in doubt. */
static int64_t write_rounds(varve_writer *writer)
{
    const varve_batch_options first = {sizeof first, "first"};
    int64_t taken = 0;

    for (int round = 0; round < 2; round++) {
        taken += writing_write(writer, 0, taken, NULL) == VARVE_OK;
        taken += writing_append(writer, 0, taken, round ? NULL : &first, NULL) == VARVE_OK;
        status_ignore(varve_writer_flush(writer, NULL));
    }
    return taken;
}

/* Returns whether the fault struck. */
static bool try_with_fault(struct fault *fault, long successes)
{
    const long live_blocks = failing_alloc_live_blocks();
    char *journal = fault->has_journal ? unit_make_folder() : NULL;
    const varve_writer_options options = {sizeof options, .every_us = US_PER_HOUR,
                                          .sync_every_us = US_PER_HOUR, .journal = journal,
                                          .maintain = VARVE_NO};
    varve_lake *lake = writing_open_lake("memory://lake");
    varve_writer *writer = NULL;
    int64_t count;

    writing_create_table(lake);
    store_intercept(lake->store, (struct store_interceptor){before_call, after_call, fault});
    fault->countdown = successes;
    if (fault->kind == FAIL_ALLOCATION)
        (fault->for_good ? failing_alloc_arm_for_good : failing_alloc_arm)(successes);

    const bool is_open =
        varve_writer_open(lake, READINGS_TABLE, &options, &writer, NULL) == VARVE_OK;
    const int64_t taken = is_open ? write_rounds(writer) : 0;

    /* With a journal the writer may also end, and another start, while the store is down. */
    if (journal && is_open && fault->kind != FAIL_ALLOCATION && successes % 2) {
        assert_ok(varve_writer_close(writer, &err));
        assert_ok(varve_writer_open(lake, READINGS_TABLE, &options, &writer, &err));
    }

    const bool struck = failing_alloc_disarm() || atomic_exchange(&fault->countdown, LONG_MAX) < 0;
    assert_true(struck || taken == 4);
    assert_ok(varve_writer_close(writer, &err));
    writing_count(lake, &count, 1);
    assert_int_equal(count, taken);
    varve_lake_close(lake);
    if (journal)
        unit_remove_folder(journal);
    assert_int_equal(failing_alloc_live_blocks(), live_blocks);
    return struck;
}

static void sweep(bool has_journal)
{
    for (int mode = 0; mode < 6; mode++) {
        struct fault fault = {(enum fault_kind)(mode / 2), mode % 2, has_journal};
        const long step = fault.kind == FAIL_ALLOCATION && !unit_is_thorough() ? 7 : 1;
        long successes = 0;

        while (try_with_fault(&fault, successes))
            successes += step;
        assert_true(successes > 8);
    }
}

static void rows_land_once_from_memory(void **state)
{
    sweep(false);
}

static void rows_land_once_from_a_journal(void **state)
{
    sweep(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_land_once_from_memory),
        cmocka_unit_test(rows_land_once_from_a_journal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
