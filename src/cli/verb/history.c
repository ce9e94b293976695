/* history, tag, rollback and upgrade. */
#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/verb.h"

/* The table for people leaves out what would make it too wide for a terminal. */
static void print_brief(json_t *snapshots)
{
    static const char *const details[] = {"files_added", "files_removed", "rows_masked",
                                          "batch_id",    "parent_id",     "current",
                                          "rolled_back", "transaction"};

    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        json_t *snapshot = json_array_get(snapshots, i);
        const char *state = json_is_true(json_object_get(snapshot, "current")) ? "current" : "";
        if (json_is_true(json_object_get(snapshot, "rolled_back")))
            state = "rolled back";
        json_object_set_new(snapshot, "state", json_string(state));
        for (size_t j = 0; j < sizeof details / sizeof details[0]; j++)
            json_object_del(snapshot, details[j]);
    }
    report_print(snapshots);
}

static varve_status show_history(struct call *call, varve_table *table, varve_error *err)
{
    json_t *snapshots;
    char *text;

    TRY(varve_table_history(table, &text, err));
    TRY(report_parse(text, &snapshots, err));
    if (call_has(call, "json"))
        report_print_json(snapshots);
    else if (json_array_size(snapshots))
        print_brief(snapshots);
    else
        say("%s has no snapshots yet.", varve_table_name(table));
    json_decref(snapshots);
    return VARVE_OK;
}

static varve_status run_history(struct call *call, varve_error *err)
{
    return with_table(call, show_history, err);
}

const struct verb history_verb = {
    .name = "history",
    .arguments = "TABLE",
    .summary = "List a table's snapshots, oldest first",
    .examples = "varve history plant.sensor",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {json_flags},
    .run = run_history,
};

static varve_status tag(struct call *call, varve_table *table, varve_error *err)
{
    const char *name = call->arguments[1];

    if (call_has(call, "remove") && call_has(call, "snapshot"))
        return usage_error(call, err, "--remove takes no --snapshot");
    if (call_has(call, "remove"))
        TRY(varve_table_untag(table, name, err));
    else
        TRY(varve_table_tag(table, name, call_value(call, "snapshot"), err));
    say("%s the tag %s.", call_has(call, "remove") ? "Removed" : "Set", name);
    return VARVE_OK;
}

static varve_status run_tag(struct call *call, varve_error *err)
{
    return with_table(call, tag, err);
}

static const struct flag tag_flags[] = {
    {"snapshot", "SNAPSHOT", "The id or a tag of the snapshot to name; by default the current one"},
    {"remove", NULL, "Remove the tag, and let its snapshot expire"},
    {0},
};

const struct verb tag_verb = {
    .name = "tag",
    .arguments = "TABLE NAME",
    .summary = "Name a snapshot, and keep it from expiring",
    .examples = "varve tag plant.sensor audit-2024\n"
                "varve tag plant.sensor audit-2024 --remove",
    .min_arguments = 2,
    .max_arguments = 2,
    .flags = {tag_flags},
    .run = run_tag,
};

static varve_status roll_back(struct call *call, varve_table *table, varve_error *err)
{
    TRY(varve_table_rollback(table, call->arguments[1], err));
    say("%s is back at %s.", varve_table_name(table), call->arguments[1]);
    return VARVE_OK;
}

static varve_status run_rollback(struct call *call, varve_error *err)
{
    return with_table(call, roll_back, err);
}

const struct verb rollback_verb = {
    .name = "rollback",
    .arguments = "TABLE SNAPSHOT",
    .summary = "Go back to the rows of a snapshot, given by its id or a tag",
    .examples = "varve rollback plant.sensor 3189448568557233322\n"
                "varve rollback plant.sensor audit-2024",
    .min_arguments = 2,
    .max_arguments = 2,
    .run = run_rollback,
};

static varve_status upgrade(struct call *call, varve_table *table, varve_error *err)
{
    const varve_upgrade_options options = {.struct_size = sizeof options,
                                           .stable_row_ids = call_has(call, "stable-row-ids")};

    TRY(varve_table_upgrade(table, &options, err));
    say("%s has Iceberg format version 3%s.", varve_table_name(table),
        options.stable_row_ids ? ", and its rows have stable ids" : "");
    return VARVE_OK;
}

static varve_status run_upgrade(struct call *call, varve_error *err)
{
    return with_table(call, upgrade, err);
}

static const struct flag upgrade_flags[] = {
    {"stable-row-ids", NULL, "Give the rows their ids now, not with the next snapshot"},
    {0},
};

const struct verb upgrade_verb = {
    .name = "upgrade",
    .arguments = "TABLE",
    .summary = "Move a table to Iceberg format version 3, for good",
    .examples = "varve upgrade plant.sensor --stable-row-ids",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {upgrade_flags},
    .run = run_upgrade,
};
