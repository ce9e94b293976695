/* delta publish. */
#include "cli/render/report.h"
#include "cli/verb/verb.h"

static varve_status publish(struct call *call, varve_table *table, varve_error *err)
{
    const varve_delta_options options = {
        .struct_size = sizeof options,
        .checkpoint = call_value(call, "checkpoint"),
    };
    char *report;

    TRY(varve_table_publish_delta(table, &options, &report, err));
    return report_show(report, call_has(call, "json"), err);
}

static varve_status run_publish(struct call *call, varve_error *err)
{
    return with_table(call, publish, err);
}

static const struct flag publish_flags[] = {
    {"checkpoint", "classic|v2", "The kind of checkpoint; classic at first"},
    {0},
};

const struct verb delta_publish_verb = {
    .name = "delta publish",
    .arguments = "TABLE",
    .summary = "Keep a Delta log over a table's files, from now on",
    .examples = "varve delta publish plant.sensor\n"
                "varve delta publish plant.sensor --checkpoint v2",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {publish_flags, json_flags},
    .run = run_publish,
};
