/* ls, info, settings and latest. None of them loads SQL. */
#include <inttypes.h>

#include "cli/render/escape.h"
#include "cli/render/output.h"
#include "cli/render/report.h"
#include "cli/terminal.h"
#include "text/print/quote.h"

static varve_status run_ls(struct call *call, varve_error *err)
{
    const bool as_json = call_has(call, "json");
    struct text out = {0};
    struct buf json = {0};
    varve_entry *entries;

    TRY(varve_lake_list(call->lake, NULL, &entries, err));
    for (const varve_entry *entry = entries; entry->name; entry++) {
        const bool is_marked = entry->kind == VARVE_KIND_VIEW && terminal_width(stdout);

        if (as_json) {
            buf_put_text(&json, entry > entries ? ", " : "");
            quote_json(&json, entry->name, strlen(entry->name));
        } else {
            escape_terminal(&out, entry->name, strlen(entry->name));
            text_add_string(&out, is_marked ? " (view)\n" : "\n");
        }
    }
    if (as_json)
        printf("[%s]\n", must_have_text(&json));
    else
        text_flush(&out, stdout);
    if (!as_json && !entries->name)
        say("No tables in %s.", varve_lake_location(call->lake));
    buf_reset(&json);
    text_reset(&out);
    varve_free(entries);
    return VARVE_OK;
}

const struct verb ls_verb = {
    .name = "ls",
    .arguments = "",
    .summary = "List the tables and views",
    .examples = "varve -w s3://lake/warehouse ls",
    .flags = {json_flags},
    .run = run_ls,
};

/* Reduces an object to the members in `keys`, in that order. `keys` ends with NULL. */
static void keep_members(json_t *object, const char *const *keys)
{
    json_t *all = must_have(json_copy(object));

    json_object_clear(object);
    for (; *keys; keys++)
        json_object_set(object, *keys, json_object_get(all, *keys));
    json_decref(all);
}

static varve_status show_info(struct call *call, varve_table *table, varve_error *err)
{
    /* The settings for upkeep and reading are left to 'varve settings'. */
    static const char *const essentials[] = {
        "time_column",        "series_key", "chunk",     "buckets",     "dedup",
        "dedup_rule",         "dedup_key",  "retention", "other_times", "rollups",
        "ingest_time_column", NULL};
    json_t *info;
    char *json;

    TRY(varve_table_info(table, &json, err));
    if (call_has(call, "json"))
        return report_show(json, true, err);
    TRY(report_parse(json, &info, err));
    keep_members(json_object_get(info, "contract"), essentials);
    json_object_del(info, "properties");
    report_print(info);
    json_decref(info);
    return VARVE_OK;
}

static varve_status show_view(struct call *call, varve_error *err)
{
    varve_view_definition *view;

    TRY(varve_view_load(call->lake, call->arguments[0], &view, err));

    json_t *columns = must_have(json_array());
    for (size_t i = 0; i < view->column_count; i++)
        json_array_append_new(
            columns,
            must_have(json_pack("{ssssss*}", "name", view->column_names[i], "type",
                                view->column_types[i], "comment", view->column_comments[i])));

    json_t *info = must_have(
        json_pack("{ssssss*sIssssssso}", "name", view->name, "kind", "view", "comment",
                  view->comment, "version", (json_int_t)view->version, "dialect", view->dialect,
                  "namespace", view->default_namespace, "sql", view->sql, "schema", columns));
    (call_has(call, "json") ? report_print_json : report_print)(info);
    json_decref(info);
    varve_view_definition_free(view);
    return VARVE_OK;
}

static varve_status run_info(struct call *call, varve_error *err)
{
    const varve_status rc = with_table(call, show_info, err);

    return rc == VARVE_NOT_FOUND && call_names_view(call) ? show_view(call, err) : rc;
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

static varve_status print_settings(char *json, bool with_values, varve_error *err)
{
    const char *const columns[] = {"name", with_values ? "value" : "default", "meaning", NULL};
    json_t *settings;

    TRY(report_parse(json, &settings, err));
    for (size_t i = 0; i < json_array_size(settings); i++)
        keep_members(json_array_get(settings, i), columns);
    report_print(settings);
    json_decref(settings);
    return VARVE_OK;
}

static varve_status show_settings(struct call *call, varve_table *table, varve_error *err)
{
    varve_contract *contract = NULL;
    char *json;

    if (table)
        TRY(varve_table_contract(table, &contract, err));
    const varve_status rc = varve_settings_json(contract, &json, err);
    if (contract)
        varve_contract_free(contract);
    TRY(rc);
    if (call_has(call, "json"))
        return report_show(json, true, err);
    return print_settings(json, table != NULL, err);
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

static void show_stats(const varve_lake *lake, const varve_scan *scan)
{
    varve_lake_counts counts = {.struct_size = sizeof counts};
    varve_scan_stats stats = {.struct_size = sizeof stats};

    varve_lake_get_counts(lake, &counts);
    varve_scan_get_stats(scan, &stats);
    say("{\"route\":\"%s\",\"files_read\":%" PRIu64 ",\"rows_decoded\":%" PRIu64
        ",\"bytes_read\":%" PRIu64 ",\"requests\":%" PRIu64 ",\"round_trips\":%" PRIu64 "}",
        stats.route, stats.files_read, stats.rows_decoded, counts.bytes_read, counts.requests,
        counts.round_trips);
}

static varve_status show_scan(struct call *call, varve_scan *scan, varve_error *err)
{
    struct output_options options;
    struct ArrowArrayStream stream;

    TRY(output_options_read(call, &options, err));
    TRY(varve_scan_stream(scan, &stream, err));
    TRY(output_stream(&stream, &options, err));
    if (call_has(call, "stats"))
        show_stats(call->lake, scan);
    return VARVE_OK;
}

static varve_status show_latest(struct call *call, varve_table *table, varve_error *err)
{
    varve_scan_options options = {.struct_size = sizeof options, .latest = true, .series_rows = 1};
    varve_scan *scan = NULL;
    varve_view *view;

    TRY(call_count(call, "rows", &options.series_rows, err));
    if (options.series_rows == 0)
        return error_set(err, VARVE_INVALID, "--rows must be at least 1");
    TRY(varve_view_open(table, NULL, &view, err));
    varve_status rc = varve_scan_open(view, &options, &scan, err);
    if (rc == VARVE_OK)
        rc = show_scan(call, scan, err);
    varve_scan_close(scan);
    varve_view_close(view);
    return rc;
}

static varve_status run_latest(struct call *call, varve_error *err)
{
    const varve_prefetch_options options = {sizeof options, .skip_footers = true};

    /* Opening the table explains any other failure better. */
    if (varve_table_prefetch(call->lake, call->arguments[0], &options, err) == VARVE_IO)
        return VARVE_IO;
    return with_table(call, show_latest, err);
}

static const struct flag latest_flags[] = {
    {"rows", "N", "Show so many rows of every series, in no particular order"},
    {"stats", NULL, "Print what was read, as JSON on standard error"},
    {0},
};

const struct verb latest_verb = {
    .name = "latest",
    .arguments = "TABLE",
    .summary = "Show the newest row of every series",
    .examples = "varve latest plant.sensor\n"
                "varve latest plant.sensor --format jsonl",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {output_flags, latest_flags},
    .run = run_latest,
};
