#include "stream/status.h"

#include <stdlib.h>

#include "base/sized.h"
#include "base/slice.h"
#include "stream/dead_letters.h"
#include "stream/target.h"
#include "varve_stream.h"

static void put_pairs(struct json_writer *json, const char *key, struct pairs pairs)
{
    json_member_object(json, key);
    for (size_t i = 0; i < pairs.count; i++)
        json_member_text(json, pairs.items[i].name, pairs.items[i].value);
    json_end_object(json);
}

void status_put_definition(struct json_writer *json, const struct binding *binding)
{
    const char *payload = pairs_get(binding->settings, "payload");
    char policy[POLICY_TEXT_SIZE];

    policy_format(binding->policy, policy);
    json_member_text(json, "name", binding->name);
    json_member_text(json, "source", binding->source);
    json_member_text(json, "table", binding->table);
    json_member_text(json, "dead_letter_table", binding->dead_letters);
    json_member_text(json, "payload", payload ? payload : "json");
    json_member_text(json, "policy", policy);
    json_put_key(json, "retention");
    json_put_raw(json, binding->policy_json);
    put_pairs(json, "fields", binding->fields);
    put_pairs(json, "settings", binding->settings);
    put_pairs(json, "source_settings", binding->source_settings);
}

/* All that is found out about one binding. All zero is empty. */
struct findings {
    struct binding binding;
    bool is_defined;
    struct target target;
    uint64_t dead_letters;
    varve_error failure; /* Of reading those. */

    struct review review;
    bool is_reviewed;
    varve_error outage;
};

static varve_status read_stored(struct findings *findings, struct registry *registry,
                                const char *name, json_t *stored, varve_error *err)
{
    TRY(binding_read(name, stored, &findings->binding, err));
    findings->is_defined = true;
    TRY(target_open(&findings->target, registry, &findings->binding, err));
    TRY(dead_letters_count(registry->lake, findings->binding.dead_letters, &findings->dead_letters,
                           err));

    const varve_status rc = target_check_claimable(&findings->target, err);
    return rc == VARVE_CONFLICT ? VARVE_OK : rc;
}

varve_status status_review(struct binding *binding, struct registry *registry,
                           struct pairs settings, bool is_new, const struct position *position,
                           struct review *out, varve_error *err)
{
    struct source *source;

    TRY(binding_open_source(binding, registry, settings, LOOK_TIMEOUT_US, &source, err));
    if (is_new && binding->is_queue)
        source->kind->queue->settle(source, 0, 0);

    const varve_status rc = review_topic(source, binding->source, position, NULL, out, err);
    source_close(source);
    return rc;
}

/* `*reason` is left alone where there is none. */
static const char *state_of(const struct findings *findings, const char **reason)
{
    const struct position *position = &findings->target.position;
    const struct review *review = &findings->review;

    if (findings->failure.code != VARVE_OK) {
        *reason = findings->failure.message;
        return "failed";
    }
    if (*position->stopped || (findings->is_reviewed && review->verdict == VERDICT_DOUBTFUL)) {
        *reason = *position->stopped ? position->stopped : review->reason;
        return "stopped";
    }
    if (findings->outage.code != VARVE_OK) {
        *reason = findings->outage.message;
        return "unreachable";
    }
    if (findings->is_reviewed ? review->verdict == VERDICT_DELETED : position->is_deleted)
        return "source-deleted";
    if (findings->is_reviewed && review->verdict == VERDICT_REPLACED)
        return "source-replaced";
    if (findings->is_reviewed ? review->verdict == VERDICT_AWAITED : !position->is_seen)
        return "waiting";
    return "active";
}

/* Gaps count from when they can be seen, also before a runner has stored them. */
static varve_status put_progress(struct json_writer *json, struct findings *findings,
                                 varve_error *err)
{
    const bool is_live = findings->is_reviewed && findings->review.verdict == VERDICT_SAME &&
                         !*findings->target.position.stopped && !findings->binding.is_queue;
    const struct source_topic *topic = &findings->review.topic;
    struct position *position = &findings->target.position;
    bool changed = false;
    int64_t lag = 0;

    if (is_live)
        TRY(position_follow(position, findings->binding.source, topic, &changed, err));
    json_member_int(json, "generation", position->generation);
    json_member_array(json, "partitions");
    for (size_t i = 0; i < position->place_count; i++) {
        const struct place *place = &position->places[i];

        json_begin_object(json);
        json_member_int(json, "partition", place->partition);
        json_member_int(json, "next_offset", place->next);
        if (is_live) {
            const int64_t behind = MAX(topic->partitions[i].high - place->next, 0);

            json_member_int(json, "lag", behind);
            lag += MIN(behind, INT64_MAX - lag);
        }
        json_end_object(json);
    }
    json_end_array(json);
    json_put_key(json, "lag");
    if (is_live)
        json_put_int(json, lag);
    else
        json_put_null(json);
    position_put_gaps(position, json);
    json_member_int(json, "dead_letters", (int64_t)findings->dead_letters);
    return VARVE_OK;
}

static varve_status put_binding(struct json_writer *json, struct registry *registry,
                                const char *name, json_t *stored,
                                const varve_binding_list_options *options, varve_error *err)
{
    const struct pairs settings = {options->source_settings, options->source_setting_count};
    struct findings findings = {0};
    const char *reason = NULL;
    varve_status rc = VARVE_OK;

    findings.failure.code = read_stored(&findings, registry, name, stored, &findings.failure);
    if (findings.failure.code == VARVE_OK && !options->offline) {
        findings.outage.code =
            status_review(&findings.binding, registry, settings, false, &findings.target.position,
                          &findings.review, &findings.outage);
        findings.is_reviewed = findings.outage.code == VARVE_OK;
    }

    json_begin_object(json);
    if (findings.is_defined)
        status_put_definition(json, &findings.binding);
    else
        json_member_text(json, "name", name);
    json_member_text(json, "state", state_of(&findings, &reason));
    if (reason)
        json_member_scrubbed(json, "reason", reason);
    if (findings.failure.code == VARVE_OK)
        rc = put_progress(json, &findings, err);
    json_end_object(json);

    review_reset(&findings.review);
    target_close(&findings.target);
    binding_reset(&findings.binding);
    if (findings.failure.code == VARVE_NO_MEMORY || findings.outage.code == VARVE_NO_MEMORY)
        return error_no_memory(err);
    return rc;
}

varve_status varve_binding_list(varve_lake *lake, const varve_binding_list_options *options,
                                char **json, varve_error *err)
{
    struct registry registry = REGISTRY_OF(lake, "bindings");
    varve_binding_list_options own;
    struct buf out = {0};
    struct json_writer writer = {.out = &out};
    json_t *bindings = NULL;
    const char **names = NULL;
    size_t count = 0;
    varve_status rc;

    *json = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    TRY(pairs_check((struct pairs){own.source_settings, own.source_setting_count}, false, err));
    TRY_DONE(registry_read(&registry, &bindings, err));
    TRY_DONE(MEM_NEW(names, json_object_size(bindings) + 1, err));
    for (void *at = json_object_iter(bindings); at; at = json_object_iter_next(bindings, at))
        names[count++] = json_object_iter_key(at);
    qsort(names, count, sizeof *names, compare_texts);

    json_begin_array(&writer);
    for (size_t i = 0; i < count; i++)
        TRY_DONE(put_binding(&writer, &registry, names[i], json_object_get(bindings, names[i]),
                             &own, err));
    json_end_array(&writer);
    rc = buf_take_text(&out, json, err);
done:
    buf_reset(&out);
    mem_free(names);
    json_decref(bindings);
    registry_reset(&registry);
    return rc;
}
