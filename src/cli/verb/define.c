/* create, alter and drop. */
#include <stdlib.h>

#include "cli/confirm.h"
#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/contract_flags.h"

static varve_status print_info_json(varve_table *table, varve_error *err)
{
    char *json;

    TRY(varve_table_info(table, &json, err));
    return report_show(json, true, err);
}

static varve_status announce(struct call *call, varve_table *table, varve_error *err)
{
    varve_contract *contract;
    char *chunk = NULL;

    if (call_has(call, "json"))
        return print_info_json(table, err);
    TRY(varve_table_contract(table, &contract, err));

    const char *time_column = varve_contract_time_column(contract);
    const varve_status rc = varve_contract_get(contract, "chunk-interval", &chunk, err);
    if (time_column && chunk)
        say("%s is ready: time column '%s', one chunk per %s.", varve_table_name(table),
            time_column, chunk);
    else
        say("%s is ready: a plain table with no time column.", varve_table_name(table));
    varve_free(chunk);
    varve_contract_free(contract);
    return rc;
}

/* DATE,none leaves the date column its name. */
static const char *joined_name(const char *pair, const struct ArrowSchema *schema)
{
    const size_t length = strcspn(pair, ",");

    for (int64_t i = 0; i < schema->n_children && strcmp(pair + length, ",none") == 0; i++) {
        const char *name = schema->children[i]->name;

        if (strlen(name) == length && strncmp(name, pair, length) == 0)
            return name;
    }
    return "time";
}

static varve_status schema_of_file(struct call *call, struct settings *settings,
                                   struct ArrowSchema *schema, varve_error *err)
{
    const varve_import_options options = {.struct_size = sizeof options,
                                          .settings = settings->items,
                                          .setting_count = settings->count};

    TRY(varve_import_schema(call->lake, call_value(call, "from"), &options, schema, err));
    /* The importer has joined DATE,TIME into one column. */
    for (varve_property *item = settings->items; item < settings->items + settings->count; item++) {
        if (strcmp(item->name, "time-column") == 0 && strchr(item->value, ','))
            item->value = joined_name(item->value, schema);
    }
    return VARVE_OK;
}

static varve_status run_create(struct call *call, varve_error *err)
{
    struct settings settings = {0};
    struct ArrowSchema schema = {0};
    varve_table *table = NULL;

    if (call_has(call, "schema") && call_has(call, "from"))
        return usage_error(call, err, "create needs one of --schema and --from, not both");
    if (!call_has(call, "schema") && !call_has(call, "from") && !call_has(call, "template"))
        return usage_error(call, err, "create needs one of --schema, --from and --template");

    varve_status rc = contract_flags_read(call, &settings, err);
    if (rc == VARVE_OK && call_has(call, "from"))
        rc = schema_of_file(call, &settings, &schema, err);
    const varve_create_options options = {.struct_size = sizeof options,
                                          .schema = schema.release ? &schema : NULL,
                                          .schema_text = call_value(call, "schema"),
                                          .template_name = call_value(call, "template"),
                                          .settings = settings.items,
                                          .setting_count = settings.count,
                                          .if_not_exists = call_has(call, "if-not-exists")};
    if (rc == VARVE_OK)
        rc = varve_table_create(call->lake, call->arguments[0], &options, &table, err);
    if (rc == VARVE_OK) {
        rc = announce(call, table, err);
        varve_table_close(table);
    }
    if (schema.release)
        schema.release(&schema);
    settings_reset(&settings);
    return rc;
}

static const struct flag create_flags[] = {
    {"schema", "NAME:TYPE,...", "The columns"},
    {"from", "FILE", "Take the columns from a file, without loading it"},
    {"template", "narrow|wide|event|dimension", "Start from a usual schema and contract"},
    {"if-not-exists", NULL, "Do nothing if the table is there"},
    {0},
};

const struct verb create_verb = {
    .name = "create",
    .arguments = "TABLE",
    .summary = "Create an empty table",
    .examples = "varve create plant.sensor --template narrow --retention 90d\n"
                "varve create plant.flow --schema pump:string,ts:timestamptz,rate:double \\\n"
                "    --time-column ts --series-key pump",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {create_flags, contract_flags, json_flags},
    .run = run_create,
};

static const struct {
    const char *flag;
    char separator;
} column_flags[] = {
    [VARVE_COLUMN_ADD] = {"add-column", ':'},
    [VARVE_COLUMN_RENAME] = {"rename-column", '='},
    [VARVE_COLUMN_WIDEN] = {"widen-column", ':'},
    [VARVE_COLUMN_DROP] = {"drop-column", '\0'},
};

/* Fills `changes` in the order of the flags. Their columns are for free. */
static varve_status read_column_changes(struct call *call, varve_column_change *changes,
                                        size_t *count, varve_error *err)
{
    for (const varve_property *flag = call->flags; flag < call->flags + call->flag_count; flag++) {
        for (varve_column_action action = 0; action <= VARVE_COLUMN_DROP; action++) {
            if (strcmp(flag->name, column_flags[action].flag) != 0)
                continue;
            const char *end = strchr(flag->value, column_flags[action].separator);
            if (!end)
                return usage_error(call, err, "--%s needs a '%c' after the column's name",
                                   flag->name, column_flags[action].separator);
            char *column = must_have(strndup(flag->value, (size_t)(end - flag->value)));
            changes[(*count)++] = (varve_column_change){action, column, *end ? end + 1 : NULL};
        }
    }
    return VARVE_OK;
}

static varve_status confirm_losses(struct call *call, varve_table *table,
                                   const varve_modify_options *options,
                                   varve_alter_preview *preview, varve_error *err)
{
    TRY(varve_table_preview_alter(table, options->settings, options->setting_count, preview, err));
    if (preview->shortens_retention)
        TRY(confirm(call, err, "%s Go on?", preview->notice));
    for (size_t i = 0; i < options->change_count; i++) {
        if (options->changes[i].action == VARVE_COLUMN_DROP)
            TRY(confirm(call, err, "Drop the column %s of %s, with all its values?",
                        options->changes[i].column, varve_table_name(table)));
    }
    return VARVE_OK;
}

static varve_status modify(struct call *call, varve_table *table, varve_modify_options options,
                           varve_error *err)
{
    varve_alter_preview preview = {.struct_size = sizeof preview};
    const char *name = varve_table_name(table);

    TRY(confirm_losses(call, table, &options, &preview, err));
    options.progress = progress_begin();

    const varve_status rc = varve_table_modify(table, &options, err);
    progress_end();
    TRY(rc);
    if (options.change_count && !call_has(call, "json"))
        say("Made %zu change%s to the columns of %s.", options.change_count,
            plural(options.change_count), name);
    if (preview.shortens_retention && !confirm_is_needed(call))
        say("%s", preview.notice);
    if (call_has(call, "json"))
        return print_info_json(table, err);
    if (options.setting_count)
        say("Changed %zu setting%s of %s.", options.setting_count, plural(options.setting_count),
            name);
    return VARVE_OK;
}

static varve_status alter(struct call *call, varve_table *table, varve_error *err)
{
    varve_column_change *changes = allocate(call->flag_count, sizeof *changes);
    varve_modify_options options = {sizeof options, changes};
    struct settings settings = {0};
    size_t unset_count;
    const char **unset = call_values(call, "unset", &unset_count);

    for (size_t i = 0; i < unset_count; i++)
        settings_add(&settings, unset[i], NULL);
    varve_status rc = call_settings(call, "set", &settings, err);
    if (rc == VARVE_OK)
        rc = read_column_changes(call, changes, &options.change_count, err);
    options.settings = settings.items;
    options.setting_count = settings.count;
    if (rc == VARVE_OK)
        rc = modify(call, table, options, err);
    for (size_t i = 0; i < options.change_count; i++)
        free((char *)changes[i].column);
    free(changes);
    settings_reset(&settings);
    free(unset);
    return rc;
}

static varve_status run_alter(struct call *call, varve_error *err)
{
    bool has_work = call_has(call, "set") || call_has(call, "unset");

    for (varve_column_action action = 0; action <= VARVE_COLUMN_DROP; action++)
        has_work |= call_has(call, column_flags[action].flag);
    if (!has_work)
        return usage_error(call, err, "alter needs --set or --unset, or a change to a column");
    return with_table(call, alter, err);
}

static const struct flag alter_flags[] = {
    {"set", "NAME=VALUE", "Change a setting; 'varve settings' lists them", true},
    {"unset", "NAME", "Restore a setting's default", true},
    {"add-column", "NAME:TYPE", "Add a column; a.b names a field of the struct a", true},
    {"rename-column", "OLD=NEW", "Rename a column", true},
    {"widen-column", "NAME:TYPE", "To long, double, nanoseconds or more digits", true},
    {"drop-column", "NAME", "Drop a column", true},
    {0},
};

const struct verb alter_verb = {
    .name = "alter",
    .arguments = "TABLE",
    .summary = "Change a table's settings or columns",
    .examples = "varve alter plant.sensor --set retention=30d\n"
                "varve alter plant.sensor --unset retention\n"
                "varve alter plant.sensor --set chunk=month\n"
                "varve alter plant.sensor --add-column unit:string --rename-column ts=time",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {alter_flags, yes_flags, json_flags},
    .run = run_alter,
};

static varve_status drop_view(struct call *call, const char *name, varve_error *err)
{
    TRY(confirm(call, err, "Drop the view %s?", name));
    TRY(varve_view_drop(call->lake, name, err));
    say("Dropped the view %s.", name);
    return VARVE_OK;
}

static varve_status run_drop(struct call *call, varve_error *err)
{
    const char *name = call->arguments[0];
    varve_table *table;

    /* A table too damaged to open can still be dropped. */
    if (call_open_table(call, name, &table, err) == VARVE_NOT_FOUND)
        return call_names_view(call) ? drop_view(call, name, err) : VARVE_NOT_FOUND;

    varve_status rc = confirm_drop(call, name, table, err);
    if (rc == VARVE_OK)
        rc = table ? varve_table_drop_opened(table, err) : varve_table_drop(call->lake, name, err);
    if (rc == VARVE_OK)
        say("Dropped %s.", name);
    varve_table_close(table);
    return rc;
}

const struct verb drop_verb = {
    .name = "drop",
    .arguments = "TABLE",
    .summary = "Remove a table and its files, or a view",
    .examples = "varve drop plant.sensor",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {yes_flags},
    .run = run_drop,
};

static varve_status run_rename(struct call *call, varve_error *err)
{
    const char *from = call->arguments[0];
    const char *to = call->arguments[1];

    TRY((call_names_view(call) ? varve_view_rename : varve_table_rename)(call->lake, from, to,
                                                                         err));
    say("Renamed %s to %s.", from, to);
    return VARVE_OK;
}

const struct verb rename_verb = {
    .name = "rename",
    .arguments = "TABLE NEW_NAME",
    .summary = "Give a table or a view another name",
    .examples = "varve rename plant.sensor plant.readings",
    .min_arguments = 2,
    .max_arguments = 2,
    .run = run_rename,
};
