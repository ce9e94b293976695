/* import and append. */
#include <stdlib.h>

#include "contract_flags.h"
#include "report.h"
#include "terminal.h"

static void say_loaded(const json_t *table)
{
    const char *name = report_string(table, "table");
    const uint64_t rows = report_count(table, "rows");
    const uint64_t files = report_count(table, "files");
    char row_text[VARVE_TEXT_SIZE];
    char replaced[VARVE_TEXT_SIZE];
    char size[VARVE_TEXT_SIZE];

    if (json_is_true(json_object_get(table, "duplicate"))) {
        say("%s has this batch already; nothing was added.", name);
        return;
    }
    varve_format_size(report_count(table, "bytes"), size);
    say("%s %s: %s row%s in %zu file%s (%s), %s replaced by dedup.",
        json_is_true(json_object_get(table, "created")) ? "Created" : "Appended to", name,
        with_commas(rows, row_text), plural(rows), (size_t)files, plural(files), size,
        with_commas(report_count(table, "rows_replaced"), replaced));
}

static varve_status show_report(const struct call *call, char *text, varve_error *err)
{
    json_t *report;

    TRY(report_parse(text, &report, err));
    const json_t *notes = json_object_get(report, "notes");
    const json_t *tables = json_object_get(report, "tables");

    for (size_t i = 0; i < json_array_size(notes); i++)
        say("%s", json_string_value(json_array_get(notes, i)));
    if (call_has(call, "json"))
        report_print_json(report);
    for (size_t i = 0; i < json_array_size(tables) && !call_has(call, "json"); i++)
        (call_has(call, "dry-run") ? report_print : say_loaded)(json_array_get(tables, i));
    json_decref(report);
    return VARVE_OK;
}

static varve_status load(struct call *call, bool must_exist, varve_error *err)
{
    struct settings settings = {0};
    size_t null_count;
    const char **nulls = call_values(call, "null", &null_count);
    char *report;

    varve_status rc = contract_flags_read(call, &settings, err);
    const varve_import_options options = {
        .struct_size = sizeof options,
        .settings = settings.items,
        .setting_count = settings.count,
        .must_exist = must_exist,
        .dry_run = call_has(call, "dry-run"),
        .format = call_value(call, "format"),
        .timezone = call_value(call, "timezone"),
        .time_format = call_value(call, "time-format"),
        .time_unit = call_value(call, "time-unit"),
        .nulls = nulls,
        .null_count = null_count,
        .rejects_path = call_value(call, "rejects"),
        .batch_id = call_value(call, "batch-id"),
        .maintain = call_has(call, "no-maintain") ? VARVE_MAINTAIN_NO : VARVE_MAINTAIN_DEFAULT,
        .progress = progress_begin(),
    };
    if (rc == VARVE_OK)
        rc = varve_import(call->lake, call->arguments[0], call->arguments + 1,
                          call->argument_count - 1, &options, &report, err);
    progress_end();
    if (rc == VARVE_OK)
        rc = show_report(call, report, err);
    settings_reset(&settings);
    free(nulls);
    return rc;
}

static varve_status run_import(struct call *call, varve_error *err)
{
    return load(call, false, err);
}

static varve_status run_append(struct call *call, varve_error *err)
{
    return load(call, true, err);
}

static const struct flag load_flags[] = {
    {"format", "parquet|csv|json|line", "The kind of file, where it cannot be detected"},
    {"timezone", "ZONE", "The zone of times that have no offset, such as Europe/Berlin"},
    {"time-format", "FORMAT", "How times are written, such as %d/%m/%Y %H:%M"},
    {"time-unit", "s|ms|us|ns", "The unit of times that are numbers"},
    {"null", "VALUE", "One more spelling of null", true},
    {"rejects", "FILE", "Load the good rows, and save the others here with reasons"},
    {"batch-id", "ID", "Do nothing if the table has seen this id"},
    {"no-maintain", NULL, "Skip maintenance afterwards"},
    {"dry-run", NULL, "Show what was detected, and load nothing"},
    {0},
};

const struct verb import_verb = {
    .name = "import",
    .arguments = "TABLE FILE...",
    .summary = "Load files, creating the table if it is missing",
    .examples = "varve import plant.temp export.csv --time-column timestamp --series-key sensor\n"
                "varve import plant.temp export.csv --timezone Europe/Berlin --dry-run\n"
                "zcat metrics.lp.gz | varve import telegraf -",
    .min_arguments = 2,
    .max_arguments = MANY,
    .flags = {load_flags, contract_flags, json_flags},
    .run = run_import,
};

const struct verb append_verb = {
    .name = "append",
    .arguments = "TABLE FILE...",
    .summary = "Load files into a table that exists",
    .examples = "varve append plant.temp today.parquet --batch-id gateway-7/1042",
    .min_arguments = 2,
    .max_arguments = MANY,
    .flags = {load_flags, contract_flags, json_flags},
    .run = run_append,
};
