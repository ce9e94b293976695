/* varve_binding_add. All is checked first. Storing the binding is the one step that counts: a
 * runner makes up for the table and the claim on it if they do not follow. */
#include "column/arrow/schema.h"
#include "stream/dead_letters.h"
#include "stream/request.h"
#include "stream/status.h"

struct addition {
    struct request request;
    json_t *stored;
    struct position start;
};

static varve_status set_start(struct addition *addition, varve_error *err)
{
    char *text;

    TRY(position_format(&addition->start, &text, err));

    const varve_status rc = registry_set(addition->stored, "start", json_string(text), err);
    mem_free(text);
    return rc;
}

static varve_status draft(struct addition *addition, varve_error *err)
{
    struct request *request = &addition->request;
    const char *table = request->options.table;
    const struct runtime runtime = runtime_default();

    if (!request->options.source || !table)
        return error_set(err, VARVE_INVALID, "it needs a source and a table");
    if (request->options.restart)
        return error_set(err, VARVE_INVALID, "a new binding has nothing to restart");
    if (!strchr(table, '.'))
        table = arena_format(&request->arena, "default.%s", table);
    runtime_uuid(&runtime, addition->start.binding_id);
    addition->stored = json_pack("{sssisss{ss}}", "id", addition->start.binding_id, "revision", 1,
                                 "table", table, "retention", "kind", "keep");
    if (!addition->stored)
        return error_no_memory(err);
    TRY(set_start(addition, err));
    return request_apply(request, addition->stored, err);
}

static bool is_dead_letters_of(const char *name, const char *table)
{
    return strncmp(name, table, strlen(table)) == 0 &&
           strcmp(name + strlen(table), DEAD_LETTERS_SUFFIX) == 0;
}

static varve_status check_vacant(const struct binding *binding, json_t *bindings, varve_error *err)
{
    const char *name;
    json_t *other;

    if (json_object_get(bindings, binding->name))
        return error_set(err, VARVE_EXISTS, "it exists already");
    if (strcmp(binding->table, REGISTRY_TABLE) == 0)
        return error_set(err, VARVE_INVALID, "%s is where bindings are kept", REGISTRY_TABLE);
    json_object_foreach(bindings, name, other)
    {
        const char *table = json_string_value(json_object_get(other, "table"));

        if (table &&
            (strcmp(table, binding->table) == 0 || is_dead_letters_of(binding->table, table)))
            return error_set(err, VARVE_EXISTS, "the table %s belongs to the binding %s",
                             binding->table, name);
        if (table && is_dead_letters_of(table, binding->table))
            return error_set(err, VARVE_EXISTS,
                             "%s, where its dead letters would go, belongs to the binding %s",
                             table, name);
    }
    return VARVE_OK;
}

static varve_status check_names(struct request *request, varve_error *err)
{
    varve_table *letters;
    json_t *bindings;

    TRY(registry_read(&request->registry, &bindings, err));

    const varve_status rc = check_vacant(&request->binding, bindings, err);
    json_decref(bindings);
    TRY(rc);
    TRY(dead_letters_open(request->registry.lake, request->binding.dead_letters, &letters, err));
    varve_table_close(letters);
    return VARVE_OK;
}

/* Whether the settings make a table, or agree with the one that is there. */
static varve_status rehearse(const struct request *request, varve_error *err)
{
    const struct binding *binding = &request->binding;
    const char *time_column = pairs_get(binding->table_settings, "time-column");
    varve_create_options options = {.struct_size = sizeof options,
                                    .schema_text = binding->schema_text,
                                    .settings = binding->table_settings.items,
                                    .setting_count = binding->table_settings.count,
                                    .dry_run = true};
    struct ArrowSchema schema = {0};
    struct design sketch = {0};
    varve_table *none;
    varve_status rc;

    if (time_column && strchr(time_column, ','))
        return error_set(err, VARVE_INVALID, "a binding cannot join two columns into its time");
    if (!binding->schema_text) {
        TRY_DONE(design_sketch(binding, &sketch, err));
        TRY_DONE(arrow_schema_export(&sketch.columns, NULL, &schema, err));
        options.schema = &schema;
    }
    if (!binding->schema_text && !request->target.table) {
        options.settings = sketch.settings;
        options.setting_count = sketch.setting_count;
    }
    rc = varve_table_create(request->registry.lake, binding->table, &options, &none, err);
done:
    if (schema.release)
        schema.release(&schema);
    design_reset(&sketch);
    return rc;
}

/* Against the table if it exists, and else against the schema if there is one. */
static varve_status check_columns(struct request *request, varve_error *err)
{
    const struct binding *binding = &request->binding;
    const struct type *actual = request->target.table ? &request->target.layout.schema : NULL;
    struct type given = {0};

    if (binding->schema_text) {
        const char *whole = arena_format(&request->arena, "struct<%s>", binding->schema_text);

        TRY(whole ? type_parse(&request->arena, slice_of_text(whole), &given, err)
                  : error_no_memory(err));
    }
    for (size_t i = 0; i < given.field_count; i++) {
        const struct field *field = &given.fields[i];
        const int at = actual ? type_find_name(actual, field->name) : -1;

        if (!actual && layout_name_is_reserved(slice_of_text(field->name)))
            return error_set(err, VARVE_INVALID, "the column '%s' is added by Varve", field->name);
        if (actual && (at < 0 || !type_equal(&actual->fields[at].type, &field->type)))
            return error_set(err, VARVE_INVALID, "%s exists, and has no column '%s' of that type",
                             binding->table, field->name);
    }
    return actual || given.field_count
               ? binding_check_fields(binding, actual ? actual : &given, err)
               : VARVE_OK;
}

/* What has expired before the binding exists is no gap. A broker that is down is no failure. */
static varve_status look_at_topic(struct addition *addition, varve_error *err)
{
    struct request *request = &addition->request;
    struct review review = {0};
    bool changed = false;
    varve_error outage;

    varve_status rc =
        status_review(&request->binding, (struct pairs){0}, &addition->start, &review, &outage);
    if (rc == VARVE_NO_MEMORY)
        rc = error_no_memory(err);
    else if (rc != VARVE_OK)
        rc = notes_add(&request->notes, err, "The topic was not checked: %s.", outage.message);
    else if (review.verdict == VERDICT_AWAITED)
        rc = notes_add(&request->notes, err, "The topic does not exist yet.");
    else
        rc = position_follow(&addition->start, request->binding.source, &review.topic, &changed,
                             err);
    addition->start.missed = 0;
    addition->start.gap_count = 0;
    review_reset(&review);
    return rc == VARVE_OK ? set_start(addition, err) : rc;
}

static varve_status insert(void *context, json_t *bindings, varve_error *err)
{
    const struct addition *addition = context;

    TRY(check_vacant(&addition->request.binding, bindings, err));
    return registry_set(bindings, addition->request.name, json_incref(addition->stored), err);
}

static varve_status reopen(struct addition *addition, varve_error *err)
{
    struct request *request = &addition->request;

    target_close(&request->target);
    TRY(binding_read(request->name, addition->stored, &request->binding, err));
    return target_open(&request->target, &request->registry, &request->binding, err);
}

static varve_status explain_table(struct request *request, bool existed, varve_error *err)
{
    const struct binding *binding = &request->binding;
    const varve_contract *contract = request->target.layout.contract;
    const char *dedup = pairs_get(binding->table_settings, "dedup");
    const char *retention = pairs_get(binding->table_settings, "retention");
    const bool is_keyed = pairs_get(binding->table_settings, "series-key") ||
                          (!contract && binding->is_line_protocol);

    if (!existed)
        TRY(notes_add(&request->notes, err,
                      contract ? "Created %s."
                               : "The first messages will decide the columns of %s.",
                      binding->table));
    if (dedup ? strcmp(dedup, "none") != 0 && strcmp(dedup, "false") != 0 : is_keyed)
        TRY(notes_add(&request->notes, err,
                      "%s has dedup, so messages of one series and time make one row; a table with "
                      "--dedup none keeps them all.",
                      binding->table));
    if (retention)
        TRY(notes_add(&request->notes, err,
                      "Whatever the policy, the table's own retention deletes rows older than %s.",
                      retention));
    return VARVE_OK;
}

static varve_status prepare_table(struct addition *addition, varve_error *err)
{
    struct request *request = &addition->request;
    const bool existed = request->target.table != NULL;

    TRY(reopen(addition, err));
    if (!request->target.table && request->binding.schema_text) {
        TRY(target_build(&request->target, NULL, err));
        TRY(reopen(addition, err));
    }

    /* A runner may be quicker. */
    const varve_status rc = target_claim(&request->target, err);
    TRY(rc == VARVE_CONFLICT ? VARVE_OK : rc);
    return explain_table(request, existed, err);
}

static varve_status add(struct addition *addition, varve_error *err)
{
    struct request *request = &addition->request;
    const struct binding *binding = &request->binding;
    json_t *settings;

    TRY(draft(addition, err));
    TRY(check_names(request, err));
    TRY(target_open(&request->target, &request->registry, binding, err));
    TRY(target_check_claimable(&request->target, err));
    TRY(rehearse(request, err));
    TRY(check_columns(request, err));
    TRY(request_explain_policy(request, err));
    TRY(look_at_topic(addition, err));

    /* No member is left out, unless the user has picked fields or says so. */
    TRY(registry_child(addition->stored, "settings", &settings, err));
    if (request->target.table)
        TRY(target_remember(&request->target.layout, addition->stored, err));
    if (!binding->fields.count && !json_object_get(settings, "add-columns"))
        TRY(registry_set(settings, "add-columns", json_string("true"), err));

    TRY(registry_edit(&request->registry, insert, addition, err));
    return prepare_table(addition, err);
}

varve_status varve_binding_add(varve_lake *lake, const char *name,
                               const varve_binding_options *options, char **report,
                               varve_error *err)
{
    struct addition addition = {0};
    varve_status rc = request_begin(&addition.request, lake, name, options, err);

    if (rc == VARVE_OK)
        rc = add(&addition, err);
    position_reset(&addition.start);
    json_decref(addition.stored);
    return request_end(&addition.request, "add", rc, report, err);
}
