#include "base/hash.h"
#include "base/time_text.h"
#include "store/intercept.h"
#include "support/table_fixture.h"
#include "support/unit.h"
#include "table/commit/batch_files.h"
#include "table/commit/batch_ids.h"

#define MODEL_FILES 2000

/* `sequences` has the data sequence number of each live file, and 0 for the others. */
static void expect_files(struct process *process, const int64_t *sequences, size_t count)
{
    struct table_state *state = process_state(process);
    const struct snapshot *snapshot = state->metadata->snapshot;
    bool seen[MODEL_FILES] = {0};
    const struct file_set *files;
    size_t live = 0;

    for (size_t i = 0; i < count; i++)
        live += sequences[i] != 0;
    assert_ok(table_state_files(state, &files, &err));
    assert_int_equal(files->count, live);
    for (size_t i = 0; i < files->count; i++) {
        const int file = fixture_file_number(files->entries[i]);

        assert_false(seen[file]);
        seen[file] = true;
        assert_int_equal(files->entries[i]->sequence_number, sequences[file]);
        assert_int_equal(files->entries[i]->file.partition[0].integer, 19000 + file / 100);
    }
    assert_int_equal(snapshot_summary_count(snapshot, "total-data-files"), live);
    assert_int_equal(snapshot_summary_count(snapshot, "total-records"), live * FIXTURE_FILE_ROWS);
    assert_int_equal(snapshot_summary_count(snapshot, "total-files-size"),
                     live * FIXTURE_FILE_BYTES);
    table_state_release(state);
}

#define EXPECT_FILES(process, ...) \
    expect_files(process, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static void keep_newest_snapshots(struct process *process, size_t kept)
{
    struct transaction *transaction = process_begin(process, OPERATION_APPEND);
    const struct metadata *metadata = transaction_state(transaction)->metadata;

    for (size_t i = 0; i + kept < metadata->snapshot_count; i++) {
        const struct update remove = {UPDATE_REMOVE_SNAPSHOT, .number = metadata->snapshots[i]->id};

        assert_ok(transaction_update(transaction, &remove, &err));
    }
    fixture_commit(transaction);
}

/* Two writers append, compact and delete at random. The other reads what one wrote from bytes. */
static void test_random_commits_match_a_model(void **state)
{
    struct table_fixture *fixture = *state;
    int64_t sequences[MODEL_FILES] = {0};
    uint64_t seed = 7;
    int next_file = 0;

    for (int64_t sequence = 1; next_file < MODEL_FILES - 100; sequence++) {
        struct process *writer = random_next(&seed) % 4 ? &fixture->ours : &fixture->theirs;
        const bool compacts = next_file && random_next(&seed) % 5 == 0;
        struct transaction *transaction =
            process_begin(writer, compacts ? OPERATION_REPLACE : OPERATION_APPEND);
        const int added = !compacts && random_next(&seed) % 40 == 0 ? 70 : 1;
        int64_t highest = 0;

        for (int i = 0; compacts && i < 4; i++) {
            const int file = (int)(random_next(&seed) % (uint64_t)next_file);

            if (sequences[file])
                fixture_remove_file(transaction, file);
            highest = MAX(highest, sequences[file]);
            sequences[file] = 0;
        }
        for (int i = 0; i < added; i++) {
            fixture_add_file(transaction, next_file, highest ? highest : SEQUENCE_PENDING);
            sequences[next_file++] = highest ? highest : sequence;
        }
        fixture_commit(transaction);
        if (sequence % 20 == 0) {
            expect_files(&fixture->ours, sequences, MODEL_FILES);
            expect_files(&fixture->theirs, sequences, MODEL_FILES);
            keep_newest_snapshots(writer, 3);
        }
    }
}

static void test_manifests_stay_few(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;
    const struct file_set *files;

    for (int file = 0; file < 1100; file++) {
        process_append(ours, file, NULL);

        struct table_state *now = process_state(ours);

        assert_ok(table_state_files(now, &files, &err));
        assert_int_equal(files->count, file + 1);
        assert_in_range(files->manifest_count, 1, 21 + files->count / 512);
        table_state_release(now);
        if (file % 20 == 0)
            keep_newest_snapshots(ours, 1);
    }
}

static varve_status forbid_manifest_reads(void *context, enum store_call call, const char *location,
                                          varve_error *err)
{
    if ((call == STORE_GET || call == STORE_READ) && strstr(location, ".avro"))
        return error_set(err, VARVE_IO, "%s was read back", location);
    return VARVE_OK;
}

static void test_a_writer_never_reads_its_manifests_back(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;

    store_intercept(ours->store, (struct store_interceptor){.before = forbid_manifest_reads});
    for (int file = 0; file < 9; file++)
        process_append(ours, file, NULL);
    EXPECT_FILES(ours, 1, 2, 3, 4, 5, 6, 7, 8, 9);
}

struct rival {
    struct process *process;
    int wins_left;
    int next_file;
    const char *batch_id;
};

/* Commits after the attempt has chosen its base, and leaves a trace of the attempt. */
static varve_status let_rival_win(void *context, struct transaction *transaction,
                                  const struct table_state *base, varve_error *err)
{
    struct rival *rival = context;
    const char *location = arena_format(transaction_arena(transaction),
                                        FIXTURE_FOLDER "/metadata/derived-%d", (int)base->version);

    TRY(transaction_own_object(transaction, location, err));
    TRY(store_put(base->store, location, slice_of_text("derived"), err));
    TRY(transaction_set_summary(transaction, location, "here", err));
    if (rival->wins_left-- > 0)
        process_append(rival->process, rival->next_file++, rival->batch_id);
    return VARVE_OK;
}

static void test_a_loser_builds_on_the_winner(void **state)
{
    struct table_fixture *fixture = *state;
    struct rival rival = {&fixture->theirs, .wins_left = 3, .next_file = 1};
    struct transaction *transaction = process_begin(&fixture->ours, OPERATION_APPEND);
    const size_t objects = process_count_objects(&fixture->ours);

    fixture_add_file(transaction, 0, SEQUENCE_PENDING);
    assert_ok(transaction_add_hook(transaction, let_rival_win, &rival, &err));

    const struct commit_result result = fixture_commit(transaction);
    struct table_state *now = process_state(&fixture->theirs);
    const struct properties *summary = &now->metadata->snapshot->summary;

    assert_int_equal(result.attempts, 4);
    assert_int_equal(result.version, 5);
    assert_int_equal(result.snapshot_id, now->metadata->snapshot->id);
    EXPECT_FILES(&fixture->theirs, 4, 1, 2, 3);
    assert_non_null(properties_get(summary, FIXTURE_FOLDER "/metadata/derived-4"));
    assert_null(properties_get(summary, FIXTURE_FOLDER "/metadata/derived-3"));
    /* A manifest, a list and a version for each commit, and the one derived object. */
    assert_int_equal(process_count_objects(&fixture->ours), objects + 4 * 3 + 1);
    table_state_release(now);
}

static void test_removing_a_file_twice_is_a_conflict(void **state)
{
    struct table_fixture *fixture = *state;

    process_append(&fixture->ours, 0, NULL);
    process_append(&fixture->ours, 1, NULL);

    struct transaction *slow = process_begin(&fixture->ours, OPERATION_REPLACE);
    struct transaction *quick = process_begin(&fixture->theirs, OPERATION_DELETE);
    struct commit_result result;

    fixture_remove_file(quick, 0);
    fixture_commit(quick);
    fixture_remove_file(slow, 0);
    fixture_remove_file(slow, 1);
    fixture_add_file(slow, 2, 2);
    assert_fails(transaction_commit(slow, &result, &err), VARVE_CONFLICT, "0.parquet");
    assert_int_equal(result.attempts, 1);
    transaction_free(slow);
    EXPECT_FILES(&fixture->ours, 0, 2);
}

static void test_wrong_totals_are_not_carried_on(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;
    struct transaction *transaction = process_begin(ours, OPERATION_APPEND);

    fixture_add_file(transaction, 0, SEQUENCE_PENDING);
    assert_ok(transaction_set_summary(transaction, "total-records", "0", &err));
    assert_ok(transaction_set_summary(transaction, "total-files-size", "0", &err));
    fixture_commit(transaction);
    process_append(ours, 1, NULL);
    EXPECT_FILES(ours, 1, 2);
}

struct fault {
    int calls_left;
    bool tripped;
};

static varve_status fail_a_call(void *context, enum store_call call, const char *location,
                                varve_error *err)
{
    struct fault *fault = context;

    if (call == STORE_DELETE || fault->calls_left-- != 0)
        return VARVE_OK;
    fault->tripped = true;
    return error_set(err, VARVE_IO, "%s: no space left on device", location);
}

static void test_a_failed_store_call_commits_all_or_nothing(void **state)
{
    struct table_fixture *fixture = *state;
    int64_t sequences[MODEL_FILES] = {1};
    struct fault fault = {.tripped = true};
    int64_t commits = 1;
    int failures = 0;

    process_append(&fixture->theirs, 0, NULL);
    for (int call = 0; fault.tripped; call++) {
        struct transaction *transaction = process_begin(&fixture->ours, OPERATION_APPEND);
        const size_t objects = process_count_objects(&fixture->theirs);

        fault = (struct fault){.calls_left = call};
        fixture_add_file(transaction, call + 1, SEQUENCE_PENDING);
        store_intercept(fixture->ours.store,
                        (struct store_interceptor){.before = fail_a_call, .context = &fault});

        const varve_status status = transaction_commit(transaction, NULL, NULL);

        /* One failure leaves the outcome in doubt only if it comes after the commit point. */
        if (status == VARVE_OK || status == VARVE_COMMIT_UNKNOWN) {
            sequences[call + 1] = ++commits;
        } else {
            failures++;
            assert_int_equal(process_count_objects(&fixture->theirs), objects);
        }
        store_intercept(fixture->ours.store, (struct store_interceptor){0});
        transaction_free(transaction);
        expect_files(&fixture->theirs, sequences, MODEL_FILES);
    }
    assert_true(failures >= 3);
}

static varve_status stay_down(void *context, enum store_call call, const char *location,
                              varve_error *err)
{
    const bool *is_down = context;

    return *is_down && call != STORE_DELETE ? error_set(err, VARVE_IO, "down") : VARVE_OK;
}

static varve_status go_down_after_create(void *context, enum store_call call, const char *location,
                                         varve_error *err)
{
    *(bool *)context |= call == STORE_CREATE;
    return stay_down(context, call, location, err);
}

static void test_an_unknown_outcome_deletes_nothing(void **state)
{
    struct table_fixture *fixture = *state;
    struct transaction *transaction = process_begin(&fixture->ours, OPERATION_APPEND);
    bool is_down = false;
    bool known;

    fixture_add_file(transaction, 0, SEQUENCE_PENDING);
    assert_ok(transaction_set_batch_id(transaction, "b", &known, &err));
    store_intercept(fixture->ours.store,
                    (struct store_interceptor){stay_down, go_down_after_create, &is_down});
    assert_fails(transaction_commit(transaction, NULL, &err), VARVE_COMMIT_UNKNOWN, "");
    transaction_free(transaction);
    store_intercept(fixture->ours.store, (struct store_interceptor){0});
    EXPECT_FILES(&fixture->theirs, 1);
    assert_true(process_append(&fixture->ours, 1, "b").duplicate);
}

static void test_a_batch_that_wins_a_race_is_not_repeated(void **state)
{
    struct table_fixture *fixture = *state;
    struct rival rival = {&fixture->theirs, .wins_left = 1, .next_file = 1, .batch_id = "b"};
    struct transaction *transaction = process_begin(&fixture->ours, OPERATION_APPEND);
    bool known;

    assert_fails(transaction_set_batch_id(transaction, "", &known, &err), VARVE_INVALID,
                 "batch id");
    assert_ok(transaction_set_batch_id(transaction, "b", &known, &err));
    assert_false(known);
    fixture_add_file(transaction, 0, SEQUENCE_PENDING);
    assert_ok(transaction_add_hook(transaction, let_rival_win, &rival, &err));
    assert_true(fixture_commit(transaction).duplicate);
    EXPECT_FILES(&fixture->ours, 0, 1);
}

static const char *batch_name(int number, struct arena *arena)
{
    return arena_format(arena, "gateway/%d", number);
}

static bool knows_batch(const struct table_state *state, int number, struct arena *arena)
{
    bool known;

    assert_ok(batch_id_is_known(state, batch_name(number, arena), &known, &err));
    return known;
}

static void test_batch_ids_outlive_their_snapshots(void **state)
{
    struct table_fixture *fixture = *state;
    const int count = 1250;
    struct arena arena = {0};

    for (int i = 0; i < count; i++) {
        assert_false(process_append(&fixture->ours, i, batch_name(i, &arena)).duplicate);
        if (i % 25 == 24)
            keep_newest_snapshots(&fixture->ours, 5);
    }

    struct table_state *now = process_state(&fixture->theirs);

    assert_int_equal(now->metadata->snapshot_count, 5);
    for (int i = 0; i <= count; i++)
        assert_int_equal(knows_batch(now, i, &arena), i < count);
    table_state_release(now);
    arena_reset(&arena);
}

static void commit_update(struct process *process, struct update update)
{
    struct transaction *transaction = process_begin(process, OPERATION_APPEND);

    assert_ok(transaction_update(transaction, &update, &err));
    fixture_commit(transaction);
}

static void test_a_rollback_forgets_the_batches_it_undoes(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;
    const int64_t first = process_append(ours, 0, "a").snapshot_id;
    const int64_t second = process_append(ours, 1, "b").snapshot_id;

    process_append(ours, 2, "c");
    commit_update(ours, (struct update){UPDATE_REMOVE_SNAPSHOT, .number = second});
    assert_true(process_append(ours, 3, "a").duplicate);
    assert_true(process_append(ours, 3, "b").duplicate);

    commit_update(ours, (struct update){UPDATE_SET_REF, .ref = {BRANCH_MAIN, first}});
    assert_true(process_append(ours, 3, "a").duplicate);
    assert_false(process_append(ours, 3, "c").duplicate);
    commit_update(ours, (struct update){UPDATE_REMOVE_SNAPSHOT, .number = first});
    assert_false(process_append(ours, 4, "b").duplicate);
    assert_true(process_append(ours, 5, "a").duplicate);
}

static void test_a_rollback_reaches_into_the_files_of_batch_ids(void **state)
{
    enum {
        TAGGED = 300,
        COUNT = 2 * BATCH_IDS_IN_PROPERTY
    };
    struct process *ours = &((struct table_fixture *)*state)->ours;
    int64_t tagged = 0;
    int64_t last = 0;
    struct arena arena = {0};

    /* The second round sends again what the rollback undid, every other id of it. */
    for (int round = 0; round < 2; round++) {
        for (int i = round ? TAGGED + 1 : 0; i < COUNT; i += 1 + round) {
            const struct commit_result result = process_append(ours, i, batch_name(i, &arena));

            assert_false(result.duplicate);
            if (last && last != tagged)
                commit_update(ours, (struct update){UPDATE_REMOVE_SNAPSHOT, .number = last});
            last = result.snapshot_id;
            tagged = i == TAGGED ? last : tagged;
        }
        if (!round)
            commit_update(ours, (struct update){UPDATE_SET_REF, .ref = {BRANCH_MAIN, tagged}});
    }
    for (int i = 0; i < BATCH_IDS_IN_PROPERTY; i++) {
        process_append(ours, COUNT + i, batch_name(COUNT + i, &arena));
        keep_newest_snapshots(ours, 1);
    }

    struct table_state *now = process_state(ours);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(knows_batch(now, i, &arena), i <= TAGGED || i % 2 == 1);
    table_state_release(now);
    arena_reset(&arena);
}

/* Stores the numbers from the first to before the second, as hashes. */
static varve_status store_hashes(void *context, struct transaction *transaction,
                                 const struct table_state *base, varve_error *error)
{
    const uint64_t *range = context;
    struct buf entries = {0};
    int64_t first;

    for (uint64_t i = range[0]; i < range[1]; i++)
        buf_put(&entries, &(struct batch_entry){i, (int64_t)i}, sizeof(struct batch_entry));

    const varve_status rc = batch_files_add(transaction, base, &entries, &first, error);
    buf_reset(&entries);
    return rc;
}

static bool has_first_hash_after(struct process *process, int days, uint64_t from, uint64_t to)
{
    struct buf found = {0};

    process->now_us += days * US_PER_DAY;
    assert_ok(transaction_commit_hook(process->table, store_hashes, (uint64_t[]){from, to}, &err));

    struct table_state *state = process_state(process);
    assert_ok(batch_files_find(state, 1, &found, &err));
    table_state_release(state);

    const bool has = found.length > 0;
    buf_reset(&found);
    return has;
}

static void test_a_batch_id_goes_only_when_it_is_old_and_far_back(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;
    const uint64_t many = 100000;

    assert_true(has_first_hash_after(ours, 0, 1, many));
    assert_true(has_first_hash_after(ours, 0, many, many + BATCH_IDS_KEPT));
    assert_true(has_first_hash_after(ours, BATCH_IDS_KEPT_DAYS - 1, 20 * many, 20 * many + 1));
    assert_true(has_first_hash_after(ours, 2, 21 * many, 21 * many + 1));
    assert_false(has_first_hash_after(ours, 2, 22 * many, 22 * many + 1));
}

static void test_few_batch_ids_stay_however_old(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;

    assert_true(has_first_hash_after(ours, 0, 1, 1000));
    assert_true(has_first_hash_after(ours, 999, 1000, 1001));
    assert_true(has_first_hash_after(ours, 999, 1001, 1002));
}

/* As after another engine's CREATE OR REPLACE. */
static void test_a_new_first_snapshot_knows_no_batches(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;
    const int64_t first = process_append(ours, 0, "a").snapshot_id;

    process_append(ours, 1, "b");
    commit_update(ours, (struct update){UPDATE_REMOVE_SNAPSHOT, .number = first});
    commit_update(ours, (struct update){UPDATE_REMOVE_REF, .text = BRANCH_MAIN});
    process_append(ours, 2, "c");
    assert_false(process_append(ours, 3, "a").duplicate);
}

/* Appends, rollbacks and removals in any order, against a model that knows each snapshot's batches.
 */
static void test_batch_ids_follow_any_history(void **state)
{
    enum {
        MOST = 64
    };
    struct process *ours = &((struct table_fixture *)*state)->ours;
    uint64_t batches_of[MOST + 1] = {0}; /* By sequence number, a bit for each batch. */
    uint64_t random = 621;
    struct arena arena = {0};

    for (int made = 0; made < MOST;) {
        struct table_state *now = process_state(ours);
        const struct metadata *metadata = now->metadata;
        const uint64_t held = made ? batches_of[metadata->snapshot->sequence_number] : 0;

        for (int i = 0; i < made; i++)
            assert_int_equal(knows_batch(now, i, &arena), held >> i & 1);
        random = hash_bytes(slice_of(&random, sizeof random));

        const struct snapshot *any =
            made ? metadata->snapshots[(random >> 32) % metadata->snapshot_count] : NULL;
        if (any && random % 8 == 0) {
            commit_update(ours, (struct update){UPDATE_SET_REF, .ref = {BRANCH_MAIN, any->id}});
        } else if (any != metadata->snapshot && random % 8 < 5) {
            commit_update(ours, (struct update){UPDATE_REMOVE_SNAPSHOT, .number = any->id});
        } else {
            const bool has_id = random % 5 != 0;

            process_append(ours, made, has_id ? batch_name(made, &arena) : NULL);
            batches_of[made + 1] = held | (uint64_t)has_id << made;
            made++;
        }
        table_state_release(now);
    }
    arena_reset(&arena);
}

static int64_t stamp_and_append(struct process *process, int file)
{
    struct transaction *transaction = process_begin(process, OPERATION_APPEND);
    const int64_t stamp = transaction_ingest_time(transaction);

    fixture_add_file(transaction, file, SEQUENCE_PENDING);
    fixture_commit(transaction);
    return stamp;
}

static void test_ingest_time_rises_when_the_clock_steps_back(void **state)
{
    struct table_fixture *fixture = *state;
    const int64_t start = fixture->ours.now_us;

    assert_int_equal(stamp_and_append(&fixture->ours, 0), start);
    fixture->theirs.now_us -= 3600000000;
    process_append(&fixture->theirs, 1, NULL);
    keep_newest_snapshots(&fixture->theirs, 1);
    assert_int_equal(stamp_and_append(&fixture->theirs, 2), start + 1);
    assert_int_equal(stamp_and_append(&fixture->ours, 3), start + 2);
    fixture->ours.now_us += 50;
    assert_int_equal(stamp_and_append(&fixture->ours, 4), start + 50);
}

#define TEST(name) \
    cmocka_unit_test_setup_teardown(name, table_fixture_set_up, table_fixture_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_random_commits_match_a_model),
        TEST(test_manifests_stay_few),
        TEST(test_a_writer_never_reads_its_manifests_back),
        TEST(test_a_loser_builds_on_the_winner),
        TEST(test_removing_a_file_twice_is_a_conflict),
        TEST(test_wrong_totals_are_not_carried_on),
        TEST(test_a_failed_store_call_commits_all_or_nothing),
        TEST(test_an_unknown_outcome_deletes_nothing),
        TEST(test_a_batch_that_wins_a_race_is_not_repeated),
        TEST(test_batch_ids_outlive_their_snapshots),
        TEST(test_a_rollback_forgets_the_batches_it_undoes),
        TEST(test_a_new_first_snapshot_knows_no_batches),
        TEST(test_a_rollback_reaches_into_the_files_of_batch_ids),
        TEST(test_a_batch_id_goes_only_when_it_is_old_and_far_back),
        TEST(test_few_batch_ids_stay_however_old),
        TEST(test_batch_ids_follow_any_history),
        TEST(test_ingest_time_rises_when_the_clock_steps_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
