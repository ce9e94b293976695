#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/verb.h"

static varve_status run(struct call *call, varve_error *err)
{
    varve_lake *to = NULL;
    char *report = NULL;

    TRY(call_open_lake_at(call, call->arguments[0], "none", &to, err));

    const varve_backup_options options = {.struct_size = sizeof options,
                                          .names = call->arguments + 1,
                                          .name_count = call->argument_count - 1,
                                          .replace = call_has(call, "replace"),
                                          .progress = progress_begin()};
    const varve_status rc = varve_lake_backup(call->lake, to, &options, &report, err);
    progress_end();
    varve_lake_close(to);
    if (report)
        TRY(report_show(report, call_has(call, "json"), err));
    return rc;
}

static const struct flag flags[] = {
    {"replace", NULL, "Also replace what has changes of its own there, and compare every file"},
    {0},
};

const struct verb backup_verb = {
    .name = "backup",
    .arguments = "WAREHOUSE [TABLE...]",
    .summary = "Bring a working copy in another warehouse up to date",
    .examples = "varve backup s3://backups/warehouse\n"
                "varve -w s3://backups/warehouse backup warehouse plant.sensor",
    .min_arguments = 1,
    .max_arguments = MANY,
    .flags = {flags, json_flags},
    .run = run,
};
