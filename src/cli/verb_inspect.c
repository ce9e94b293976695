/* ls, info, settings and latest. None of them loads SQL. */
#include "escape.h"
#include "output.h"
#include "report.h"
#include "terminal.h"

static varve_status run_ls(struct call *call, varve_error *err)
{
    const bool as_json = call_has(call, "json");
    struct text out = {0};
    char **names;

    TRY(varve_lake_tables(call->lake, &names, err));
    for (char **name = names; *name; name++) {
        text_add_string(&out, as_json && name > names ? ", " : "");
        (as_json ? escape_json : escape_terminal)(&out, *name, strlen(*name));
        text_add_string(&out, as_json ? "" : "\n");
    }
    if (as_json)
        printf("[%s]\n", text_string(&out));
    else
        text_flush(&out, stdout);
    if (!as_json && !names[0])
        say("No tables in %s.", varve_lake_location(call->lake));
    text_reset(&out);
    varve_free(names);
    return VARVE_OK;
}

const struct verb ls_verb = {
    .name = "ls",
    .arguments = "",
    .summary = "List the tables",
    .examples = "varve -w s3://lake/warehouse ls",
    .flags = {json_flags},
    .run = run_ls,
};

static varve_status show_info(struct call *call, varve_table *table, varve_error *err)
{
    char *json;

    TRY(varve_table_info(table, &json, err));
    return report_show(json, call_has(call, "json"), err);
}

static varve_status run_info(struct call *call, varve_error *err)
{
    return with_table(call, show_info, err);
}

const struct verb info_verb = {
    .name = "info",
    .arguments = "TABLE",
    .summary = "Show a table's columns, contract, size and freshness",
    .examples = "varve info plant.sensor\n"
                "varve info plant.sensor --json",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {json_flags},
    .run = run_info,
};

static varve_status show_settings(struct call *call, varve_table *table, varve_error *err)
{
    varve_contract *contract = NULL;
    char *json;

    if (table)
        TRY(varve_table_contract(table, &contract, err));
    const varve_status rc = varve_settings_json(contract, &json, err);
    if (contract)
        varve_contract_free(contract);
    return rc == VARVE_OK ? report_show(json, call_has(call, "json"), err) : rc;
}

static varve_status run_settings(struct call *call, varve_error *err)
{
    if (call->argument_count == 0)
        return show_settings(call, NULL, err);
    return with_table(call, show_settings, err);
}

const struct verb settings_verb = {
    .name = "settings",
    .arguments = "[TABLE]",
    .summary = "List every setting, with its value for a table",
    .examples = "varve settings\n"
                "varve settings plant.sensor",
    .max_arguments = 1,
    .flags = {json_flags},
    .run = run_settings,
};

static varve_status show_latest(struct call *call, varve_table *table, varve_error *err)
{
    struct output_options options;
    struct ArrowArrayStream stream;

    TRY(output_options_read(call, &options, err));
    TRY(varve_table_latest(table, &stream, err));
    return output_stream(&stream, &options, err);
}

static varve_status run_latest(struct call *call, varve_error *err)
{
    return with_table(call, show_latest, err);
}

const struct verb latest_verb = {
    .name = "latest",
    .arguments = "TABLE",
    .summary = "Show the newest row of every series",
    .examples = "varve latest plant.sensor\n"
                "varve latest plant.sensor --format jsonl",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {output_flags},
    .run = run_latest,
};
