#include <inttypes.h>

#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/verb.h"

static varve_status check(struct call *call, varve_table *table, varve_error *err)
{
    const varve_check_options options = {.struct_size = sizeof options,
                                         .progress = progress_begin()};
    json_t *report;
    char *text;

    const varve_status rc = varve_table_check(table, &options, &text, err);
    progress_end();
    TRY(rc);
    TRY(report_parse(text, &report, err));

    const uint64_t count = report_count(report, "problem_count");
    const json_t *problems = json_object_get(report, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        say("%s: %s", report_string(problem, "object"), report_string(problem, "problem"));
    }
    if (call_has(call, "json")) {
        report_print_json(report);
    } else {
        json_object_del(report, "problems");
        report_print(report);
    }
    json_decref(report);
    if (count == 0)
        return VARVE_OK;
    return fail(err, VARVE_CORRUPT, "%s has %" PRIu64 " problem%s", varve_table_name(table), count,
                count == 1 ? "" : "s");
}

static varve_status run_check(struct call *call, varve_error *err)
{
    return with_table(call, check, err);
}

const struct verb check_verb = {
    .name = "check",
    .arguments = "TABLE",
    .summary = "Read a whole table, and name whatever is damaged",
    .examples = "varve check plant.sensor",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {json_flags},
    .run = run_check,
};
