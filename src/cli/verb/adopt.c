/* adopt and copy. */
#include <inttypes.h>

#include "cli/confirm.h"
#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/contract_flags.h"

/* Warnings go to standard error even with --json, so that no script hides them. */
static varve_status show(struct call *call, char *text, varve_error *err)
{
    json_t *report;

    TRY(report_parse(text, &report, err));

    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        say("warning: %s", json_string_value(json_array_get(warnings, i)));
    if (call_has(call, "json")) {
        report_print_json(report);
    } else {
        json_object_del(report, "warnings");
        report_print(report);
    }
    json_decref(report);
    return VARVE_OK;
}

static varve_status confirm_retention(struct call *call, varve_adopt_options options,
                                      varve_error *err)
{
    json_t *report;
    char *text;

    options.dry_run = true;
    TRY(varve_table_adopt(call->lake, call->arguments[0], &options, &text, err));
    TRY(report_parse(text, &report, err));

    const int64_t rows = json_integer_value(json_object_get(report, "rows_past_retention"));
    json_decref(report);
    progress_end();
    return rows ? confirm(call, err, "Retention will drop %" PRId64 " rows of %s. Adopt it?", rows,
                          call->arguments[0])
                : VARVE_OK;
}

static varve_status run_adopt(struct call *call, varve_error *err)
{
    struct settings settings = {0};
    char *report = NULL;
    varve_status rc = contract_flags_read(call, &settings, err);
    const varve_adopt_options options = {.struct_size = sizeof options,
                                         .from = call_value(call, "from"),
                                         .settings = settings.items,
                                         .setting_count = settings.count,
                                         .copy = call_has(call, "copy"),
                                         .no_copy = call_has(call, "no-copy"),
                                         .dry_run = call_has(call, "dry-run"),
                                         .progress = progress_begin()};

    if (rc == VARVE_OK && !options.dry_run && call_has(call, "retention") &&
        confirm_is_needed(call))
        rc = confirm_retention(call, options, err);
    if (rc == VARVE_OK)
        rc = varve_table_adopt(call->lake, call->arguments[0], &options, &report, err);
    progress_end();
    settings_reset(&settings);
    return rc == VARVE_OK ? show(call, report, err) : rc;
}

static const struct flag adopt_flags[] = {
    {"from", "LOCATION", "The folder or a metadata file of a table elsewhere"},
    {"copy", NULL, "Copy its files; the default, unless they are in the table's folder"},
    {"no-copy", NULL, "Share its files, which it must then not delete"},
    {"dry-run", NULL, "Say what would change, and what dedup and retention would take"},
    {0},
};

const struct verb adopt_verb = {
    .name = "adopt",
    .arguments = "TABLE",
    .summary = "Make an existing table a time-series table",
    .examples = "varve adopt plant.sensor --time-column ts --series-key device --dry-run\n"
                "varve adopt plant.sensor --from s3://old/sensor --series-key device",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {adopt_flags, contract_flags, yes_flags, json_flags},
    .run = run_adopt,
};

static varve_status run_copy(struct call *call, varve_error *err)
{
    varve_lake *to = NULL;
    char *report = NULL;

    TRY(call_open_lake_at(call, call->arguments[1], "none", &to, err));

    const varve_copy_options options = {.struct_size = sizeof options,
                                        .name = call_value(call, "as"),
                                        .progress = progress_begin()};
    const varve_status rc =
        varve_table_copy(call->lake, call->arguments[0], to, &options, &report, err);
    progress_end();
    varve_lake_close(to);
    return rc == VARVE_OK ? show(call, report, err) : rc;
}

static const struct flag copy_flags[] = {
    {"as", "TABLE", "The name of the copy"},
    {0},
};

const struct verb copy_verb = {
    .name = "copy",
    .arguments = "TABLE WAREHOUSE",
    .summary = "Copy a table, with its history, to another warehouse",
    .examples = "varve copy plant.sensor s3://lake/warehouse",
    .min_arguments = 2,
    .max_arguments = 2,
    .flags = {copy_flags, json_flags},
    .run = run_copy,
};
