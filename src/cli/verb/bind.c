/* bind add, set, ls, run and drop. */
#include <stdlib.h>

#include <varve_stream.h>

#include "cli/confirm.h"
#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/contract_flags.h"
#include "cli/verb/source_flags.h"

struct stream_api {
    __typeof__(varve_binding_add) *add;
    __typeof__(varve_binding_set) *set;
    __typeof__(varve_binding_drop) *drop;
    __typeof__(varve_binding_list) *list;
    __typeof__(varve_binding_run) *run;
};

static varve_status load_api(struct stream_api *api, varve_error *err)
{
#define SYMBOL(name)                                              \
    {                                                             \
        "varve_binding_" #name, offsetof(struct stream_api, name) \
    }
    static const struct symbol symbols[] = {SYMBOL(add), SYMBOL(set), SYMBOL(drop), SYMBOL(list),
                                            SYMBOL(run)};

    return library_load("libvarve_stream.so.0", symbols, COUNT_OF(symbols), api, err);
}

/* add and set. */

/* Each is the binding's setting of the same name. */
static const struct flag setting_flags[] = {
    {"policy", "mirror-log|keep|keep-until-source-deleted|ttl=DURATION|max-rows=N",
     "When rows leave the table; keep at first"},
    {"payload", "json|line|value", "What a message holds; json at first"},
    {"measurement", "NAME", "Of line protocol, take only this measurement"},
    {"add-columns", NULL, "Add columns that the table lacks; on at first without --field"},
    {"timezone", "ZONE", "The zone of times that have no offset, such as Europe/Berlin"},
    {"time-format", "FORMAT", "How times are written: dmy, mdy or a pattern"},
    {"time-unit", "s|ms|us|ns", "The unit of times that are numbers"},
    {"truncate-times", NULL, "Drop digits finer than a microsecond"},
    {"batch-size", "SIZE", "Commit once the rows in hand take this much; 32MiB at first"},
    {"batch-age", "DURATION", "Commit once a message has waited this long; 5s at first"},
    {"timeout", "DURATION", "How long the broker may take to answer; 10s at first"},
    {0},
};

static const struct flag definition_flags[] = {
    {"source", "URL",
     "iggy://HOST:PORT/STREAM/TOPIC, kafka://BROKERS/TOPIC or mqtt://HOST:PORT/FILTER"},
    {"field", "COLUMN=POINTER", "Fill a column from a JSON pointer, such as temp=/data/t", true},
    {"source-option", "NAME=VALUE", "A setting of the broker's client; stored, so no secret", true},
    {"schema", "NAME:TYPE,...", "The columns of a missing table; else the messages decide"},
    {"no-add-columns", NULL, "Leave out the members that have no column"},
    {0},
};

static const struct flag add_flags[] = {
    {"table", "TABLE", "The table to fill, which must be missing or empty"},
    {0},
};

static const struct flag set_flags[] = {
    {"unset", "SETTING", "Restore the default of a setting, such as timezone", true},
    {"unset-field", "COLUMN", "Fill a column by its name again", true},
    {"unset-source-option", "NAME", "Forget a setting of the broker's client", true},
    {"restart", NULL, "Let a binding that has stopped go on, from the start of the log"},
    {0},
};

struct lists {
    struct settings settings;
    struct settings fields;
    struct settings source;
    struct settings table;
};

static void add_unset(const struct call *call, const char *flag, struct settings *settings)
{
    size_t count;
    const char **names = call_values(call, flag, &count);

    for (size_t i = 0; i < count; i++)
        settings_add(settings, names[i], NULL);
    free(names);
}

static varve_status read_definition(struct call *call, struct lists *lists,
                                    varve_binding_options *out, varve_error *err)
{
    add_unset(call, "unset", &lists->settings);
    add_unset(call, "unset-field", &lists->fields);
    add_unset(call, "unset-source-option", &lists->source);
    for (const struct flag *flag = setting_flags; flag->name; flag++) {
        if (call_has(call, flag->name))
            settings_add(&lists->settings, flag->name,
                         flag->value ? call_value(call, flag->name) : "true");
    }
    if (call_has(call, "no-add-columns"))
        settings_add(&lists->settings, "add-columns", "false");
    TRY(call_settings(call, "field", &lists->fields, err));
    TRY(call_settings(call, "source-option", &lists->source, err));
    TRY(contract_flags_read(call, &lists->table, err));
    *out = (varve_binding_options){
        .struct_size = sizeof *out,
        .source = call_value(call, "source"),
        .table = call_value(call, "table"),
        .settings = lists->settings.items,
        .setting_count = lists->settings.count,
        .fields = lists->fields.items,
        .field_count = lists->fields.count,
        .source_settings = lists->source.items,
        .source_setting_count = lists->source.count,
        .schema_text = call_value(call, "schema"),
        .table_settings = lists->table.items,
        .table_setting_count = lists->table.count,
        .restart = call_has(call, "restart"),
    };
    return VARVE_OK;
}

static varve_status show_definition(const struct call *call, char *text, varve_error *err)
{
    json_t *report;

    TRY(report_parse(text, &report, err));

    const json_t *notes = json_object_get(report, "notes");
    say("%s binds %s to %s.", report_string(report, "name"), report_string(report, "source"),
        report_string(report, "table"));
    for (size_t i = 0; i < json_array_size(notes); i++)
        say("%s", json_string_value(json_array_get(notes, i)));
    if (call_has(call, "json"))
        report_print_json(report);
    json_decref(report);
    return VARVE_OK;
}

static varve_status define(struct call *call, __typeof__(varve_binding_add) *store,
                           varve_error *err)
{
    varve_binding_options options;
    struct lists lists = {0};
    char *report;

    varve_status rc = read_definition(call, &lists, &options, err);
    if (rc == VARVE_OK)
        rc = store(call->lake, call->arguments[0], &options, &report, err);
    if (rc == VARVE_OK)
        rc = show_definition(call, report, err);
    settings_reset(&lists.settings);
    settings_reset(&lists.fields);
    settings_reset(&lists.source);
    settings_reset(&lists.table);
    return rc;
}

static varve_status run_add(struct call *call, varve_error *err)
{
    struct stream_api api;

    if (!call_has(call, "source") || !call_has(call, "table"))
        return usage_error(call, err, "bind add needs --source and --table");
    TRY(load_api(&api, err));
    return define(call, api.add, err);
}

static varve_status run_set(struct call *call, varve_error *err)
{
    struct stream_api api;

    TRY(load_api(&api, err));
    return define(call, api.set, err);
}

/* ls. */

/* They add nothing to the count of missed messages, since nobody knows theirs. */
static void show_lost_sessions(const json_t *binding)
{
    const json_t *gaps = json_object_get(binding, "gaps");

    for (size_t i = 0; i < json_array_size(gaps); i++) {
        const json_t *gap = json_array_get(gaps, i);

        if (!json_integer_value(json_object_get(gap, "count")))
            say("%s: the broker lost the session, and any messages in it, before offset %lld",
                report_string(binding, "name"), json_integer_value(json_object_get(gap, "first")));
    }
}

static void show_list(const json_t *bindings)
{
    static const char *const columns[] = {"name", "table",  "policy",       "state",
                                          "lag",  "missed", "dead_letters", "source"};
    json_t *rows = must_have(json_array());

    for (size_t i = 0; i < json_array_size(bindings); i++) {
        json_t *row = must_have(json_object());

        for (size_t j = 0; j < COUNT_OF(columns); j++) {
            json_t *value = json_object_get(json_array_get(bindings, i), columns[j]);

            json_object_set(row, strcmp(columns[j], "missed") == 0 ? "missed_in_gaps" : columns[j],
                            value ? value : json_null());
        }
        json_array_append_new(rows, row);
    }
    if (json_array_size(rows))
        report_print(rows);
    else
        say("There are no bindings.");
    for (size_t i = 0; i < json_array_size(bindings); i++) {
        const json_t *binding = json_array_get(bindings, i);

        if (*report_string(binding, "reason"))
            say("%s: %s", report_string(binding, "name"), report_string(binding, "reason"));
        show_lost_sessions(binding);
    }
    json_decref(rows);
}

static varve_status list(struct call *call, const struct settings *settings, varve_error *err)
{
    const varve_binding_list_options options = {
        .struct_size = sizeof options,
        .offline = call_has(call, "offline"),
        .source_settings = settings->items,
        .source_setting_count = settings->count,
    };
    struct stream_api api;
    json_t *bindings;
    char *text;

    TRY(load_api(&api, err));
    TRY(api.list(call->lake, &options, &text, err));
    TRY(report_parse(text, &bindings, err));
    (call_has(call, "json") ? report_print_json : show_list)(bindings);
    json_decref(bindings);
    return VARVE_OK;
}

static varve_status run_ls(struct call *call, varve_error *err)
{
    return with_source_settings(call, list, err);
}

/* run. */

static void show_event(void *context, const char *text)
{
    const struct call *call = context;
    json_t *event = json_loads(text, JSON_ALLOW_NUL, NULL);
    const char *kind = report_string(event, "event");

    /* A failure that soon ends the command is printed then. */
    const bool ends_soon = call->argument_count == 1 || call_has(call, "once");
    if ((strcmp(kind, "commit") != 0 || call_has(call, "verbose")) &&
        (strcmp(kind, "failed") != 0 || !ends_soon))
        say("%s: %s", report_string(event, "binding"), report_string(event, "message"));
    json_decref(event);
}

static bool keep_going(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)stage, (void)done, (void)total;
    return !interrupt_pending();
}

static void show_totals(const json_t *bindings)
{
    for (size_t i = 0; i < json_array_size(bindings); i++) {
        const json_t *binding = json_array_get(bindings, i);
        char counts[4][VARVE_TEXT_SIZE];

        say("%s: messages read %s, rows added %s, dead letters %s, rows deleted %s.",
            report_string(binding, "name"),
            with_commas(report_count(binding, "messages"), counts[0]),
            with_commas(report_count(binding, "rows"), counts[1]),
            with_commas(report_count(binding, "dead_letters"), counts[2]),
            with_commas(report_count(binding, "rows_deleted"), counts[3]));
    }
}

/* The first is the command's own failure. */
static void show_further_failures(const json_t *bindings)
{
    size_t failures = 0;

    for (size_t i = 0; i < json_array_size(bindings); i++) {
        const json_t *binding = json_array_get(bindings, i);

        if (*report_string(binding, "error") && failures++)
            say("%s: %s", report_string(binding, "name"), report_string(binding, "error"));
    }
}

static varve_status follow(struct call *call, const struct settings *settings, varve_error *err)
{
    const varve_binding_run_options options = {
        .struct_size = sizeof options,
        .once = call_has(call, "once"),
        .source_settings = settings->items,
        .source_setting_count = settings->count,
        .progress = {keep_going},
        .on_event = show_event,
        .on_event_context = call,
    };
    struct stream_api api;
    json_t *report;
    char *text;

    TRY(load_api(&api, err));
    interrupt_arm();

    const varve_status rc =
        api.run(call->lake, call->arguments, call->argument_count, &options, &text, err);
    if (text) {
        TRY(report_parse(text, &report, err));
        (call_has(call, "json") ? report_print_json : show_totals)(report);
        if (options.once)
            show_further_failures(report);
        json_decref(report);
    }
    return rc;
}

static varve_status run_run(struct call *call, varve_error *err)
{
    return with_source_settings(call, follow, err);
}

/* drop. */

static varve_status confirm_bound_table(struct call *call, const struct stream_api *api,
                                        varve_error *err)
{
    const varve_binding_list_options options = {.struct_size = sizeof options, .offline = true};
    varve_status rc = VARVE_OK;
    json_t *bindings;
    char *text;

    TRY(api->list(call->lake, &options, &text, err));
    TRY(report_parse(text, &bindings, err));
    for (size_t i = 0; i < json_array_size(bindings); i++) {
        const json_t *binding = json_array_get(bindings, i);
        const char *name = report_string(binding, "table");
        varve_table *table;

        if (strcmp(report_string(binding, "name"), call->arguments[0]) != 0)
            continue;
        if (varve_table_open(call->lake, name, &table, NULL) == VARVE_NOT_FOUND)
            rc =
                confirm(call, err, "Drop the binding %s and its dead letters?", call->arguments[0]);
        else
            rc = confirm_drop(call, name, table, err);
        varve_table_close(table);
    }
    json_decref(bindings);
    return rc;
}

static varve_status run_drop(struct call *call, varve_error *err)
{
    const varve_binding_drop_options options = {.struct_size = sizeof options,
                                                .drop_tables = call_has(call, "drop-tables")};
    struct stream_api api;

    TRY(load_api(&api, err));
    if (options.drop_tables && confirm_is_needed(call))
        TRY(confirm_bound_table(call, &api, err));
    TRY(api.drop(call->lake, call->arguments[0], &options, err));
    say("Dropped the binding %s%s.", call->arguments[0],
        options.drop_tables ? " and its tables" : "; its table is kept");
    return VARVE_OK;
}

const struct verb bind_add_verb = {
    .name = "bind add",
    .arguments = "NAME",
    .summary = "Bind a table to an Iggy, Kafka or MQTT topic",
    .examples = "varve bind add temps --source kafka://broker:9092/temps --table plant.temp\n"
                "varve bind add plant --source 'mqtt://broker/plant/{device}/{metric}' --table "
                "plant.sensor\n"
                "varve bind add temps --source iggy://iggy:3000/plant/temps --table plant.temp "
                "--policy ttl=7d --field ts=/meta/at --field value=/v",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {add_flags, definition_flags, setting_flags, contract_flags, json_flags},
    .run = run_add,
};

const struct verb bind_set_verb = {
    .name = "bind set",
    .arguments = "NAME",
    .summary = "Change a binding",
    .examples = "varve bind set temps --policy max-rows=1000000\n"
                "varve bind set temps --restart",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {definition_flags, setting_flags, set_flags, contract_flags, json_flags},
    .run = run_set,
};

static const struct flag ls_flags[] = {
    {"offline", NULL, "Ask no broker, and so show no lag"},
    {0},
};

const struct verb bind_ls_verb = {
    .name = "bind ls",
    .arguments = "",
    .summary = "List the bindings, with their state and lag",
    .examples = "varve bind ls",
    .flags = {ls_flags, source_flags, json_flags},
    .run = run_ls,
};

static const struct flag run_flags[] = {
    {"once", NULL, "Catch up, apply the policy and exit"},
    {"verbose", NULL, "Tell of each commit"},
    {0},
};

const struct verb bind_run_verb = {
    .name = "bind run",
    .arguments = "[NAME...]",
    .summary = "Keep bound tables in step with their topics",
    .examples = "IGGY_USERNAME=reader IGGY_PASSWORD=... varve bind run\n"
                "varve bind run temps --once --source-config kafka.properties",
    .max_arguments = MANY,
    .flags = {run_flags, source_flags, json_flags},
    .run = run_run,
};

static const struct flag drop_flags[] = {
    {"drop-tables", NULL, "Also drop its table and its dead letters"},
    {0},
};

const struct verb bind_drop_verb = {
    .name = "bind drop",
    .arguments = "NAME",
    .summary = "Remove a binding, and keep its table",
    .examples = "varve bind drop temps",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {drop_flags, yes_flags},
    .run = run_drop,
};
