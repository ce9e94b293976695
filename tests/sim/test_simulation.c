/* Runs the simulation that sim.h describes.
 *
 *   SEED=n        replays one seed, and prints all that happens
 *   SEEDS=count   runs more or fewer than usual, from FIRST_SEED or 1 */
#include <inttypes.h>
#include <stdlib.h>

#include "sim/sim.h"
#include "support/unit.h"

/* Fewer seeds than this may miss the rarest events. */
#define REACHING_SEEDS 200
#define USUAL_SEEDS (unit_is_thorough() ? 1000 : UNIT_IS_SANITIZED ? 30 : REACHING_SEEDS)
#define MOST_REPORTS 10

static uint64_t number_from_environment(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : fallback;
}

static void check_reach(const struct sim_tally *tally)
{
    const struct {
        const char *name;
        uint64_t count;
    } counts[] = {
        {"failed calls", tally->faults[FAULT_FAILURE]},
        {"lost replies", tally->faults[FAULT_LOST_REPLY]},
        {"crashes", tally->faults[FAULT_CRASH]},
        {"stalls", tally->faults[FAULT_STALL]},
        {"clock steps", tally->faults[FAULT_CLOCK_STEP]},
        {"commits", tally->commits},
        {"rollbacks", tally->rollbacks},
        {"versions created after their pruning", tally->stale_versions},
        {"acknowledged batches", tally->acknowledged},
        {"unknown outcomes", tally->unknown_outcomes},
        {"retries that were duplicates", tally->duplicates},
        {"reads", tally->reads},
        {"failed reads", tally->failed_reads},
        {"reads from the rollup", tally->rollup_reads},
        {"deleted objects", tally->deletes},
        {"deletes", tally->changes[INTENT_DELETE]},
        {"updates", tally->changes[INTENT_UPDATE]},
        {"merges", tally->changes[INTENT_MERGE]},
        {"overwrites", tally->changes[INTENT_OVERWRITE]},
        {"changes that left a later row", tally->overtaken_changes},
        {"transactions", tally->changes[INTENT_TRANSACTION]},
        {"transactions that others overtook", tally->overtaken_transactions},
        {"resent rows", tally->resent_rows},
        {"snapshots with position deletes", tally->masked_snapshots[0]},
        {"snapshots with deletion vectors", tally->masked_snapshots[1]},
        {"tables that got their masks late", tally->tables_made_exact},
        {"row ids that were kept", tally->row_ids},
        {"commits by a clock a year ahead", tally->wrong_clock_commits},
        {"runs that mirrored the table", tally->mirror_runs},
        {"such runs that were cut short", tally->mirror_runs_cut_short},
        {"rewrites", tally->rewrites},
        {"versions that hold writers", tally->holds},
        {"tags that joined the key", tally->later_tags},
        {"foreign files", tally->foreign_files},
    };

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        print_message("%10" PRIu64 " %s\n", counts[i].count, counts[i].name);
        assert_true(counts[i].count > 0);
    }
}

static void nothing_is_lost_or_doubled(void **state)
{
    const bool replays = getenv("SEED") != NULL;
    const uint64_t first = number_from_environment(replays ? "SEED" : "FIRST_SEED", 1);
    const uint64_t count = replays ? 1 : number_from_environment("SEEDS", USUAL_SEEDS);
    struct sim_tally tally = {0};
    unsigned failures = 0;

    for (uint64_t seed = first; seed < first + count && failures < MOST_REPORTS; seed++) {
        varve_error violation;

        if (!sim_run(seed, replays, &tally, &violation)) {
            print_message("SEED=%" PRIu64 ": %s\n", seed, violation.message);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
    if (count >= REACHING_SEEDS)
        check_reach(&tally);
}

static void a_seed_makes_the_same_calls_again(void **state)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct sim_tally first = {0};
        struct sim_tally second = {0};
        varve_error violation;

        sim_run(seed, false, &first, &violation);
        sim_run(seed, false, &second, &violation);
        assert_memory_equal(&first, &second, sizeof first);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_lost_or_doubled),
        cmocka_unit_test(a_seed_makes_the_same_calls_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
