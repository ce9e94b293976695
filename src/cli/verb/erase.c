#include "cli/confirm.h"
#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/verb.h"

static varve_status erase(struct call *call, varve_table *table, varve_error *err)
{
    varve_erase_options options = {.struct_size = sizeof options};
    json_t *report;
    char *text;

    TRY(confirm(call, err, "Erase the deleted rows and the untagged snapshots of %s?",
                varve_table_name(table)));
    options.progress = progress_begin();

    const varve_status rc = varve_table_erase(table, &options, &text, err);
    progress_end();
    TRY(rc);
    TRY(report_parse(text, &report, err));

    const bool is_held = report_count(report, "holder_count") > 0;
    const json_t *holders = json_object_get(report, "holders");
    for (size_t i = 0; i < json_array_size(holders); i++) {
        const json_t *holder = json_array_get(holders, i);

        say("%s: %s %s: %s", report_string(holder, "table"), report_string(holder, "kind"),
            report_string(holder, "name"), report_string(holder, "reason"));
    }
    if (call_has(call, "json")) {
        report_print_json(report);
    } else {
        json_object_del(report, "holders");
        report_print(report);
    }
    json_decref(report);
    return is_held
               ? fail(err, VARVE_INVALID, "deleted rows of %s may be left", varve_table_name(table))
               : VARVE_OK;
}

static varve_status run_erase(struct call *call, varve_error *err)
{
    return with_table(call, erase, err);
}

const struct verb erase_verb = {
    .name = "erase",
    .arguments = "TABLE",
    .summary = "Remove a table's deleted rows, and its history, from the store now",
    .examples = "varve erase plant.sensor",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {yes_flags, json_flags},
    .run = run_erase,
};
