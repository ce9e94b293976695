/* varve_binding_set and varve_binding_drop. Each changes the registry and then the table's
 * bookmark, so that once it returns no runner can commit or delete under the old definition. */
#include "base/sized.h"
#include "stream/dead_letters.h"
#include "stream/request.h"
#include "stream/status.h"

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

    varve_status rc = status_review(&request->binding, (struct pairs){0}, &request->target.position,
                                    &review, err);
    if (rc == VARVE_OK && review.verdict != VERDICT_DOUBTFUL)
        rc = error_set(err, VARVE_INVALID,
                       "it has not stopped, and a restart would add its messages a second time");
    review_reset(&review);
    return rc;
}

static varve_status edit_binding(void *context, json_t *bindings, varve_error *err)
{
    struct request *request = context;
    const varve_binding_options *options = &request->options;
    struct target *target = &request->target;
    json_t *stored;

    TRY(registry_find(bindings, request->name, &stored, err));

    target_close(target);
    TRY(request_apply(request, stored, err));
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

static varve_status drop(struct request *request, bool drops_tables, varve_error *err)
{
    varve_lake *lake = request->registry.lake;

    TRY(registry_edit(&request->registry, remove_binding, request, err));
    TRY(on_target(request, release_table, err));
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
