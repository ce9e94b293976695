#include "support/unit.h"

#include "maintain/maintain.h"
#include "support/model.h"

static struct maintain_report maintain(struct model *model, struct maintain_options options)
{
    struct maintain_report report = {0};

    assert_ok(maintain_table(model->table, &options, &report, &err));
    return report;
}

/* Returns the rows that are stored, copies included. */
static uint64_t assert_matches_model(struct model *model)
{
    struct parted_read *read;
    struct view view;

    assert_ok(maintain_view(model->table, &view, &err));
    const struct scan_request request = {&view, view.schema};
    const uint64_t stored = view.stored_rows;
    assert_ok(scan_open(&request, &read, &err));
    model_assert_same(view.schema, model_read(read), model_expected(model, &request.filter));
    view_reset(&view);
    return stored;
}

static void alter(struct model *model, const char *name, const char *value)
{
    assert_ok(table_alter(model->table, &(varve_property){name, value}, 1, &err));
}

static void append_some(struct model *model)
{
    const size_t rows = 1 + model_pick(model, model_pick(model, 4) ? 30 : 500);

    (model_pick(model, 6) ? model_append : model_append_foreign)(model, rows);
}

static void compaction_never_changes_an_answer(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct model model;
        model_open(&model, seed);
        alter(&model, "compact-min-files", seed % 2 ? "2" : "4");
        alter(&model, "compact-cold-after", seed % 3 ? "off" : "1h");
        alter(&model, "read-dedup", "false");
        if (seed % 5 == 0)
            alter(&model, "target-file-size-bytes", "6000");
        for (size_t i = 0; i < 12; i++) {
            append_some(&model);
            maintain(&model, (struct maintain_options){.routine = true});
        }
        assert_matches_model(&model);

        maintain(&model, (struct maintain_options){0});
        const uint64_t stored = assert_matches_model(&model);
        const struct model_rows expected = model_expected(&model, &(struct predicate){0});
        if (seed % 5 != 0)
            assert_int_equal(stored, expected.count);
        assert_int_equal(maintain(&model, (struct maintain_options){0}).files_rewritten, 0);
        mem_free(expected.rows);
        model_close(&model);
    }
}

struct intruder {
    struct model *model;
    unsigned intrusions_left;
    bool compacts_too;
};

/* Progress is reported between a compaction's reads and its commit. */
static bool intrude(void *context, const char *stage, uint64_t done, uint64_t total)
{
    struct intruder *intruder = context;

    if (done && intruder->intrusions_left) {
        intruder->intrusions_left--;
        model_append(intruder->model, 300);
        if (intruder->compacts_too)
            maintain(intruder->model, (struct maintain_options){0});
    }
    return true;
}

static void commits_made_meanwhile_keep_their_rank(void **state)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct model model;
        struct intruder intruder = {&model, 2, seed % 2};
        model_open(&model, seed);
        for (size_t i = 0; i < 6; i++)
            model_append(&model, 200);
        maintain(&model, (struct maintain_options){.progress = {intrude, &intruder}});
        assert_in_range(intruder.intrusions_left, 0, 1);
        assert_matches_model(&model);
        model_close(&model);
    }
}

static void many_files_are_merged_in_passes_and_by_shards(void **state)
{
    struct model model;
    struct view view;

    model_open(&model, 1);
    for (size_t i = 0; i < 150; i++)
        model_append(&model, 20);

    const struct maintain_report planned =
        maintain(&model, (struct maintain_options){.dry_run = true});
    assert_true(planned.files_rewritten > 100);
    assert_int_equal(planned.files_written, 0);
    for (uint32_t shard = 0; shard < 3; shard++)
        maintain(&model, (struct maintain_options){.shard = {shard, 3}});

    struct partitions partitions;
    assert_ok(maintain_view(model.table, &view, &err));
    assert_ok(partitions_list(&view, &partitions, &err));
    assert_int_equal(view.file_count, partitions.count);
    partitions_reset(&partitions);
    view_reset(&view);
    assert_matches_model(&model);
    model_close(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compaction_never_changes_an_answer),
        cmocka_unit_test(commits_made_meanwhile_keep_their_rank),
        cmocka_unit_test(many_files_are_merged_in_passes_and_by_shards),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
