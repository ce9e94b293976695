/* Adding, changing and dropping bindings. */
#include "base/sized.h"
#include "base/utf8.h"
#include "column/arrow/schema.h"
#include "stream/dead_letters.h"
#include "stream/status.h"
#include "stream/target.h"
#include "text/notes.h"
#include "varve_stream.h"

/* A caller's wish to add or change a binding, on its way into the stored form. */

struct request {
    const char *name;
    varve_binding_options options;
    struct registry registry;

    struct binding binding; /* As it is to be. */
    struct target target;
    struct notes notes;
    struct arena arena;
};

#define NAME_MAX_BYTES 128

static varve_status check_name(const char *name, varve_error *err)
{
    const size_t length =
        name ? strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.")
             : 0;

    if (length && !name[length] && length <= NAME_MAX_BYTES && *name != '-')
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "a binding's name must be 1 to %d letters, digits, '_', '.' or '-'",
                     NAME_MAX_BYTES);
}

/* The caller ends the request whatever happens. */
static varve_status request_begin(struct request *request, varve_lake *lake, const char *name,
                                  const varve_binding_options *options, varve_error *err)
{
    const varve_binding_options *own = &request->options;

    *request = (struct request){.registry = REGISTRY_OF(lake, "bindings")};
    TRY(check_name(name, err));
    request->name = name;
    TRY(options_read(options, &request->options, sizeof request->options, err));

    const varve_property texts[] = {
        {"the source", own->source}, {"the table", own->table}, {"the schema", own->schema_text}};
    TRY(pairs_check((struct pairs){texts, COUNT_OF(texts)}, true, err));
    TRY(pairs_check((struct pairs){own->settings, own->setting_count}, true, err));
    TRY(pairs_check((struct pairs){own->fields, own->field_count}, true, err));
    TRY(pairs_check((struct pairs){own->source_settings, own->source_setting_count}, true, err));
    return pairs_check((struct pairs){own->table_settings, own->table_setting_count}, true, err);
}

static varve_status write_report(const struct request *request, char **report, varve_error *err)
{
    struct buf out = {0};
    struct json_writer json = {.out = &out};

    json_begin_object(&json);
    status_put_definition(&json, &request->binding);
    json_member_array(&json, "notes");
    for (uint32_t i = 0; i < request->notes.sentences.count; i++) {
        const struct slice note = intern_key(&request->notes.sentences, i);

        json_put_slice(&json, slice_of(note.data, utf8_valid_length(note)));
    }
    json_end_array(&json);
    json_end_object(&json);
    return buf_take_text(&out, report, err);
}

/* Passes on `status`, saying what failed to `verb`; or else writes the report. */
static varve_status request_end(struct request *request, const char *verb, varve_status status,
                                char **report, varve_error *err)
{
    if (report)
        *report = NULL;
    if (status == VARVE_OK && report)
        status = write_report(request, report, err);
    if (status != VARVE_OK && request->name)
        error_prefix(err, "%s binding %s", verb, request->name);
    target_close(&request->target);
    binding_reset(&request->binding);
    notes_reset(&request->notes);
    arena_reset(&request->arena);
    registry_reset(&request->registry);
    return status;
}

/* The stored spelling of one of our settings; the name of an Iceberg property has a dot. */
static const char *spell(struct arena *arena, const char *given)
{
    static const char *const prefixes[] = {"varve.", "timelake."};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (slice_starts_with(slice_of_text(given), slice_of_text(prefixes[i])))
            given += strlen(prefixes[i]);
    }
    if (strchr(given, '.'))
        return given;

    char *name = arena_strdup(arena, given);
    for (char *at = name; at && *at; at++)
        *at = (char)(*at == '_' ? '-' : ascii_lower((uint8_t)*at));
    return name;
}

static varve_status set_policy(json_t *stored, const char *text, varve_error *err)
{
    json_t *policy;

    TRY(policy_parse(text ? text : "keep", &policy, err));
    return registry_set(stored, "retention", policy, err);
}

/* With an arena, the names are those of our settings. */
static varve_status merge(json_t *stored, const char *key, struct pairs pairs, struct arena *arena,
                          varve_error *err)
{
    json_t *object;

    TRY(registry_child(stored, key, &object, err));
    for (size_t i = 0; i < pairs.count; i++) {
        const char *name = arena ? spell(arena, pairs.items[i].name) : pairs.items[i].name;
        const char *value = pairs.items[i].value;

        if (!name)
            return error_no_memory(err);
        if (strcmp(key, "settings") == 0 && strcmp(name, "policy") == 0)
            TRY(set_policy(stored, value, err));
        else if (value)
            TRY(registry_set(object, name, json_string(value), err));
        else
            json_object_del(object, name);
    }
    return VARVE_OK;
}

static varve_status check_queue(const struct binding *binding, varve_error *err)
{
    if (policy_drops_table(binding->policy))
        return error_set(err, VARVE_INVALID,
                         "MQTT has no log to mirror, and no topic that could be deleted: the "
                         "policy must be keep, ttl=DURATION or max-rows=N");
    for (size_t i = 0; i < binding->topic_columns.count; i++) {
        const char *column = binding->topic_columns.items[i].name;

        if (layout_name_is_reserved(slice_of_text(column)) || pairs_get(binding->fields, column) ||
            (binding->is_bare_value && strcmp(column, VALUE_COLUMN) == 0))
            return error_set(err, VARVE_INVALID,
                             "the column '%s' cannot be filled by the topic too", column);
    }
    return VARVE_OK;
}

static varve_status check_binding(const struct binding *binding, varve_error *err)
{
    if (binding->fields.count && binding->is_line_protocol)
        return error_set(err, VARVE_INVALID, "fields are for the payload json, not line");
    for (size_t i = 0; i < binding->fields.count; i++) {
        const char *column = binding->fields.items[i].name;

        if (layout_name_is_reserved(slice_of_text(column)))
            return error_set(err, VARVE_INVALID, "the column '%s' is filled by Varve", column);
    }
    if (binding->is_queue)
        TRY(check_queue(binding, err));
    return binding_check_source(binding, err);
}

/* Writes what the options name into a stored binding, checks the result, and reads it into
 * `request->binding`. */
static varve_status request_apply(struct request *request, json_t *stored, varve_error *err)
{
    const varve_binding_options *own = &request->options;
    struct arena *arena = &request->arena;

    if (own->source)
        TRY(registry_set(stored, "source", json_string(own->source), err));
    if (own->schema_text)
        TRY(registry_set(stored, "schema", json_string(own->schema_text), err));
    TRY(merge(stored, "settings", (struct pairs){own->settings, own->setting_count}, arena, err));
    TRY(merge(stored, "fields", (struct pairs){own->fields, own->field_count}, NULL, err));
    TRY(merge(stored, "source-settings",
              (struct pairs){own->source_settings, own->source_setting_count}, NULL, err));
    TRY(merge(stored, "table-settings",
              (struct pairs){own->table_settings, own->table_setting_count}, arena, err));
    TRY(binding_read(request->name, stored, &request->binding, err));
    return check_binding(&request->binding, err);
}

/* A reader's name holds only in the lake where it was given. */
static varve_status request_note_home(struct request *request, json_t *stored, varve_error *err)
{
    const struct pairs given = {request->options.source_settings,
                                request->options.source_setting_count};
    struct binding *binding = &request->binding;

    if (!binding->is_queue || !pairs_get(given, QUEUE_READER_SETTING))
        return VARVE_OK;
    TRY(registry_locate(&request->registry, &binding->arena, &binding->home, err));
    return registry_set(stored, "home", json_string(binding->home), err);
}

/* Notes what the policy will delete. */
static varve_status request_explain_policy(struct request *request, varve_error *err)
{
    struct buf text = {0};

    policy_explain(request->binding.policy, request->binding.table, !request->binding.is_queue,
                   &text);

    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = notes_add(&request->notes, err, "%s", buf_text(&text));
    buf_reset(&text);
    return rc;
}

/* varve_binding_add. All is checked first. Storing the binding is the one step that counts: a
 * runner makes up for the table and the claim on it if they do not follow. */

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

    varve_status rc = status_review(&request->binding, &request->registry, (struct pairs){0}, true,
                                    &addition->start, &review, &outage);
    if (rc == VARVE_NO_MEMORY)
        rc = error_no_memory(err);
    else if (rc != VARVE_OK && request->binding.is_queue)
        rc = notes_add(&request->notes, err, "Messages are kept only from the first run on: %s.",
                       outage.message);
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
    TRY(request_note_home(request, addition->stored, err));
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

/* varve_binding_set and varve_binding_drop. Each changes the registry and then the table's
 * bookmark, so that once it returns no runner can commit or delete under the old definition. */

#define MOST_TRIES 100

typedef varve_status (*target_fn)(struct request *request, varve_error *err);

/* Runners move the bookmark too, so it may take several tries. */
static varve_status on_target(struct request *request, target_fn fn, varve_error *err)
{
    varve_status rc = VARVE_CONFLICT;

    for (unsigned i = 0; i < MOST_TRIES && rc == VARVE_CONFLICT; i++) {
        target_close(&request->target);
        TRY(target_open(&request->target, &request->registry, &request->binding, err));
        rc = fn(request, err);
    }
    return rc;
}

/* Setting. */

static void resume(const varve_binding_options *options, struct position *position)
{
    if (options->restart) {
        position_restart(position);
        position->is_deleted = false;
    } else if (options->source) {
        position->stopped[0] = '\0';
    }
}

static varve_status resume_start(struct request *request, json_t *stored, varve_error *err)
{
    char *text;

    resume(&request->options, &request->target.position);
    TRY(position_format(&request->target.position, &text, err));

    const varve_status rc = registry_set(stored, "start", json_string(text), err);
    mem_free(text);
    return rc;
}

/* A doubt about the address is not stored, so the broker has to be asked. A caller who names the
 * source again is taken at their word. */
static varve_status check_restart(struct request *request, varve_error *err)
{
    struct review review = {0};

    if (!request->options.restart || request->options.source || *request->target.position.stopped)
        return VARVE_OK;

    varve_status rc = status_review(&request->binding, &request->registry, (struct pairs){0}, false,
                                    &request->target.position, &review, err);
    if (rc == VARVE_OK && review.verdict != VERDICT_DOUBTFUL)
        rc = error_set(err, VARVE_INVALID,
                       "it has not stopped, and a restart would add its messages a second time");
    review_reset(&review);
    return rc;
}

/* The broker would keep the old subscription beside the new one. */
static varve_status check_same_queue(const struct request *request, const json_t *stored,
                                     varve_error *err)
{
    const char *before = json_string_value(json_object_get(stored, "source"));
    const char *after = request->options.source ? request->options.source : before;
    const struct source_kind *kinds[2];
    const char *addresses[2];

    if (!before || source_kind_find(before, &kinds[0], &addresses[0], NULL) != VARVE_OK)
        return VARVE_OK;
    TRY(source_kind_find(after, &kinds[1], &addresses[1], err));
    if (!kinds[0]->queue && !kinds[1]->queue)
        return VARVE_OK;
    if (request->options.restart)
        return error_set(err, VARVE_INVALID, "MQTT has no log to read again");
    if (kinds[0]->queue == kinds[1]->queue &&
        strcmp(addresses[0] + strcspn(addresses[0], "/"),
               addresses[1] + strcspn(addresses[1], "/")) == 0)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "an MQTT source can move to another broker, but another filter needs another "
                     "binding");
}

static varve_status edit_binding(void *context, json_t *bindings, varve_error *err)
{
    struct request *request = context;
    const varve_binding_options *options = &request->options;
    struct target *target = &request->target;
    json_t *stored;

    TRY(registry_find(bindings, request->name, &stored, err));

    TRY(check_same_queue(request, stored, err));
    target_close(target);
    TRY(request_apply(request, stored, err));
    TRY(request_note_home(request, stored, err));
    TRY(target_open(target, &request->registry, &request->binding, err));
    TRY(check_restart(request, err));
    if (target->table && options->field_count)
        TRY(binding_check_fields(&request->binding, &target->layout.schema, err));
    if (target->table && (options->schema_text || options->table_setting_count))
        return error_set(err, VARVE_INVALID, "%s exists; alter the table instead",
                         request->binding.table);
    if (!target->is_claimed)
        TRY(resume_start(request, stored, err));
    return registry_set(stored, "revision", json_integer(request->binding.revision + 1), err);
}

static varve_status move_bookmark(struct request *request, varve_error *err)
{
    struct target *target = &request->target;

    if (!target->is_claimed)
        return VARVE_OK;
    resume(&request->options, &target->position);
    return target_store(target, &target->position, NULL, NULL, err);
}

static varve_status set(struct request *request, varve_error *err)
{
    if (request->options.table)
        return error_set(err, VARVE_INVALID, "its table cannot be changed");
    TRY(registry_edit(&request->registry, edit_binding, request, err));
    TRY(on_target(request, move_bookmark, err));
    TRY(request_explain_policy(request, err));
    if (!request->options.restart)
        return VARVE_OK;
    return notes_add(&request->notes, err,
                     "The next run reads the log from its start, and %s the rows read so far.",
                     request->binding.policy.kind == POLICY_MIRROR_LOG ? "deletes" : "keeps");
}

varve_status varve_binding_set(varve_lake *lake, const char *name,
                               const varve_binding_options *options, char **report,
                               varve_error *err)
{
    struct request request;
    varve_status rc = request_begin(&request, lake, name, options, err);

    if (rc == VARVE_OK)
        rc = set(&request, err);
    return request_end(&request, "set", rc, report, err);
}

/* Dropping. */

/* One that this version cannot read can still be dropped. */
static varve_status remove_binding(void *context, json_t *bindings, varve_error *err)
{
    struct request *request = context;
    json_t *stored;

    TRY(registry_find(bindings, request->name, &stored, err));

    const varve_status rc = binding_read(request->name, stored, &request->binding, err);
    if (rc != VARVE_OK && !request->binding.dead_letters)
        return rc;
    json_object_del(bindings, request->name);
    return VARVE_OK;
}

static varve_status release_table(struct request *request, varve_error *err)
{
    return request->target.is_claimed ? target_release(&request->target, err) : VARVE_OK;
}

/* A broker that is down is no failure. */
static void end_queue(struct request *request)
{
    struct source *source;

    if (binding_open_source(&request->binding, &request->registry, (struct pairs){0},
                            LOOK_TIMEOUT_US, &source, NULL) == VARVE_OK)
        source->kind->queue->end(source);
    source_close(source);
}

static varve_status drop(struct request *request, bool drops_tables, varve_error *err)
{
    varve_lake *lake = request->registry.lake;

    TRY(registry_edit(&request->registry, remove_binding, request, err));
    TRY(on_target(request, release_table, err));
    if (request->binding.is_queue)
        end_queue(request);
    if (!drops_tables)
        return VARVE_OK;
    TRY(dead_letters_drop(lake, request->binding.dead_letters, err));

    /* A table that has taken the name since is not the binding's to drop. */
    return request->target.is_claimed ? varve_table_drop_opened(request->target.table, err)
                                      : VARVE_OK;
}

varve_status varve_binding_drop(varve_lake *lake, const char *name,
                                const varve_binding_drop_options *options, varve_error *err)
{
    varve_binding_drop_options own;
    struct request request;

    TRY(options_read(options, &own, sizeof own, err));

    varve_status rc = request_begin(&request, lake, name, NULL, err);
    if (rc == VARVE_OK)
        rc = drop(&request, own.drop_tables, err);
    return request_end(&request, "drop", rc, NULL, err);
}
