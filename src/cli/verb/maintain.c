#include <stdlib.h>

#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/verb.h"

static const struct flag maintain_flags[] = {
    {"dry-run", NULL, "Only say what would be done"},
    {"shard", "I/N", "Be worker I, from 0, of N that share the partitions"},
    {"no-retention", NULL, "Keep expired partitions"},
    {"no-compact", NULL, "Leave the files as they are"},
    {"no-expire", NULL, "Keep all snapshots, and delete nothing"},
    {0},
};

static bool read_number(const char **text, char terminator, uint32_t *out)
{
    char *end;
    const unsigned long long number = strtoull(*text, &end, 10);
    const bool valid = **text >= '0' && **text <= '9' && *end == terminator && number <= UINT32_MAX;

    *out = (uint32_t)number;
    *text = end + 1;
    return valid;
}

static varve_status read_options(struct call *call, varve_maintain_options *options,
                                 varve_error *err)
{
    const char *shard = call_value(call, "shard");

    *options = (varve_maintain_options){
        .struct_size = sizeof *options,
        .dry_run = call_has(call, "dry-run"),
        .skip_retention = call_has(call, "no-retention"),
        .skip_compaction = call_has(call, "no-compact"),
        .skip_expiry = call_has(call, "no-expire"),
    };
    if (!shard || (read_number(&shard, '/', &options->shard_index) &&
                   read_number(&shard, '\0', &options->shard_count) &&
                   options->shard_index < options->shard_count))
        return VARVE_OK;
    return usage_error(call, err, "--shard takes I/N with I from 0 to N-1, such as 0/4");
}

static varve_status maintain_one(struct call *call, const char *name,
                                 varve_maintain_options options, json_t *reports, varve_error *err)
{
    varve_table *table;
    json_t *report;
    char *text;

    TRY(call_open_table(call, name, &table, err));
    options.progress = progress_begin();
    const varve_status rc = varve_table_maintain(table, &options, &text, err);
    progress_end();
    varve_table_close(table);
    TRY(rc);
    TRY(report_parse(text, &report, err));
    if (!call_has(call, "json")) {
        printf("%s", json_array_size(reports) ? "\n" : "");
        report_print(report);
    }
    if (report_count(report, "rows_held"))
        say("%s: the clock is well past the table's earlier commits, so retention waits for a day. "
            "If the clock is right, give its time with --now.",
            name);
    json_array_append_new(reports, report);
    return VARVE_OK;
}

/* One table that fails does not keep the others from their upkeep. */
static varve_status maintain_each(struct call *call, const char *const *names, size_t count,
                                  const varve_maintain_options *options, varve_error *err)
{
    json_t *reports = must_have(json_array());
    varve_status result = VARVE_OK;

    for (size_t i = 0; i < count && result != VARVE_CANCELLED; i++) {
        varve_error failure;
        if (maintain_one(call, names[i], *options, reports, &failure) == VARVE_OK)
            continue;
        if (result != VARVE_OK)
            say("%s", err->message);
        *err = failure;
        result = failure.code;
    }
    if (call_has(call, "json"))
        report_print_json(reports);
    json_decref(reports);
    return result;
}

static varve_status run_maintain(struct call *call, varve_error *err)
{
    varve_maintain_options options;
    char **names;
    size_t count = 0;

    TRY(read_options(call, &options, err));
    if (call->argument_count)
        return maintain_each(call, call->arguments, call->argument_count, &options, err);

    TRY(varve_lake_tables(call->lake, &names, err));
    while (names[count])
        count++;
    const varve_status rc = maintain_each(call, (const char *const *)names, count, &options, err);
    varve_free(names);
    return rc;
}

const struct verb maintain_verb = {
    .name = "maintain",
    .arguments = "[TABLE...]",
    .summary = "Do all upkeep of some tables, or of every table, now",
    .examples = "varve maintain plant.sensor\n"
                "varve maintain --dry-run\n"
                "varve maintain plant.sensor --shard 0/4",
    .max_arguments = MANY,
    .flags = {maintain_flags, json_flags},
    .run = run_maintain,
};
