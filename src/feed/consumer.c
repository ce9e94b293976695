#include "feed/consumer.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/json_reader.h"
#include "base/mem.h"
#include "base/suggest.h"
#include "base/time_text.h"
#include "table/clock.h"
#include "table/commit/draft.h"
#include "table/era.h"
#include "table/replaced.h"
#include "table/settings/settings.h"

#define PREFIX PROPERTY_CONSUMER_PREFIX
#define MOST_NAME_BYTES 100
#define DEFAULT_HOLD_MS (7 * US_PER_DAY / US_PER_MS)
#define MOST_HOLD_MS (36500 * US_PER_DAY / US_PER_MS)

/* Runs that keep failing are given nothing new once they hold so many snapshots. */
#define MOST_UNACKNOWLEDGED 256

/* A hold lasts this fraction longer than asked, so that a run which finds nothing seldom commits.
 */
#define SLACK_DIVISOR 16

/* Shifts are multiples of the first, and positions stay exact as doubles. */
#define SHIFT_STEP (INT64_C(1) << 32)
#define MOST_SHIFT (INT64_C(1) << 52)

#define START_AGAIN "drop it and empty its copy, and its next run gives every row"

/* All zero is one that does not exist. */
struct consumer {
    const int64_t *snapshot_ids; /* Its place, then the rest. 0 stands for no snapshot. */
    size_t count;
    int64_t position; /* Of its place. */
    int32_t schema_ids[2];
    int64_t stamp;
    int64_t renewed_ms;
    int64_t hold_ms;

    /* Each era tells callers other numbers for the positions to come, or a copy that has the
     * changes of one could pass for having those of another. */
    int64_t era;
    int64_t place_shift; /* Added to its place, which may be from the era before. */
    int64_t shift;       /* Added to the rest. */
};

/* A commit that changes one consumer. */
struct edit {
    const char *name;
    struct transaction *transaction;
    const struct table_state *base;
    struct consumer old;

    /* Each is for one kind of edit. */
    int64_t hold_ms;
    const int64_t *after; /* May be NULL. */
    struct offer *offer;
    const struct offer *acknowledged;
};

static int64_t lasts_ms(const struct consumer *consumer)
{
    return consumer->hold_ms + consumer->hold_ms / SLACK_DIVISOR;
}

static int64_t last_position(const struct consumer *consumer)
{
    return consumer->position + (int64_t)consumer->count - 1;
}

static int64_t told_position(const struct consumer *consumer, int64_t position)
{
    return position + (position == consumer->position ? consumer->place_shift : consumer->shift);
}

static int64_t era_of(const struct metadata *metadata)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_ERA);

    return text ? (int64_t)(hash_bytes(slice_of_text(text)) >> 1) : 0;
}

static bool is_lost(const struct consumer *consumer, const struct metadata *metadata)
{
    for (size_t i = 0; i < consumer->count; i++) {
        if (consumer->snapshot_ids[i] &&
            !metadata_find_snapshot(metadata, consumer->snapshot_ids[i]))
            return true;
    }
    return false;
}

static const char *format_end(const struct consumer *consumer, char text[TIME_TEXT_SIZE])
{
    const int64_t end_ms = consumer->renewed_ms + consumer->hold_ms;

    timestamp_format_us(end_ms * US_PER_MS, TIMESTAMP_Z, text);
    return text;
}

/* The property. */

static const char *name_in(const varve_property *property)
{
    return property_is_consumer(property->name) ? property->name + strlen(PREFIX) : NULL;
}

struct slice consumer_of_tag(const char *tag)
{
    const char *name = name_in(&(varve_property){tag});
    const char *end = name ? strrchr(name, '.') : NULL;

    return end ? slice_of(name, (size_t)(end - name)) : (struct slice){0};
}

static bool is_sound(const struct consumer *consumer)
{
    return consumer->count && consumer->position >= 0 && consumer->position < INT64_MAX / 2 &&
           consumer->place_shift >= 0 && consumer->place_shift <= MOST_SHIFT &&
           consumer->shift >= 0 && consumer->shift <= MOST_SHIFT && consumer->hold_ms > 0 &&
           consumer->hold_ms <= MOST_HOLD_MS && consumer->renewed_ms > -MOST_HOLD_MS &&
           consumer->renewed_ms < 1000 * MOST_HOLD_MS;
}

static varve_status parse(const char *text, struct arena *arena, struct consumer *out,
                          varve_error *err)
{
    json_int_t numbers[7] = {0};
    json_t *list = NULL;
    json_t *root;
    int64_t *ids;

    *out = (struct consumer){0};
    if (strcmp(text, CONSUMER_WITHOUT_PLACE) == 0)
        return error_set(
            err, VARVE_NOT_FOUND,
            "the table was restored from a backup that is older than it; " START_AGAIN);

    varve_status rc = json_parse(slice_of_text(text), &root, err);
    if (rc == VARVE_NO_MEMORY)
        return rc;

    bool is_whole =
        rc == VARVE_OK &&
        json_unpack(root, "{sI so s[ii] sI sI sI s?I s?[II]}", "position", &numbers[0],
                    "snapshot-ids", &list, "schema-ids", &out->schema_ids[0], &out->schema_ids[1],
                    "stamp", &numbers[1], "renewed-ms", &numbers[2], "hold-ms", &numbers[3], "era",
                    &numbers[4], "shifts", &numbers[5], &numbers[6]) == 0;
    if (is_whole) {
        TRY_DONE(ARENA_NEW(arena, ids, json_array_size(list), err));
        for (; out->count < json_array_size(list); out->count++) {
            is_whole &= json_is_integer(json_array_get(list, out->count));
            ids[out->count] = json_integer_value(json_array_get(list, out->count));
        }
        out->snapshot_ids = ids;
        out->position = numbers[0];
        out->stamp = numbers[1];
        out->renewed_ms = numbers[2];
        out->hold_ms = numbers[3];
        out->era = numbers[4];
        out->place_shift = numbers[5];
        out->shift = numbers[6];
    }
    if (!is_whole || !is_sound(out)) {
        *out = (struct consumer){0};
        rc = error_set(err, VARVE_CORRUPT, "its property is damaged; drop it to start again");
    }
done:
    json_decref(root);
    return rc;
}

static const char *format(const struct consumer *consumer, struct arena *arena)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    json_begin_object(&json);
    json_member_int(&json, "position", consumer->position);
    json_member_array(&json, "snapshot-ids");
    for (size_t i = 0; i < consumer->count; i++)
        json_put_int(&json, consumer->snapshot_ids[i]);
    json_end_array(&json);
    json_member_array(&json, "schema-ids");
    json_put_int(&json, consumer->schema_ids[0]);
    json_put_int(&json, consumer->schema_ids[1]);
    json_end_array(&json);
    json_member_int(&json, "stamp", consumer->stamp);
    json_member_int(&json, "renewed-ms", consumer->renewed_ms);
    json_member_int(&json, "hold-ms", consumer->hold_ms);
    if (consumer->era) {
        json_member_int(&json, "era", consumer->era);
        json_member_array(&json, "shifts");
        json_put_int(&json, consumer->place_shift);
        json_put_int(&json, consumer->shift);
        json_end_array(&json);
    }
    json_end_object(&json);

    const char *kept = text.failed ? NULL : arena_copy(arena, text.data, text.length);
    buf_reset(&text);
    return kept;
}

/* NULL if out of memory, like the next. */
static const char *property_name(const struct edit *edit)
{
    return arena_format(transaction_arena(edit->transaction), PREFIX "%s", edit->name);
}

static const char *tag_name(const struct edit *edit, int64_t position)
{
    return arena_format(transaction_arena(edit->transaction), PREFIX "%s.%" PRId64, edit->name,
                        position);
}

/* `*text` is NULL if there is no such consumer. */
static varve_status begin_edit(struct edit *edit, struct transaction *transaction,
                               const struct table_state *base, const char **text, varve_error *err)
{
    edit->transaction = transaction;
    edit->base = base;
    edit->old = (struct consumer){0};

    const char *name = property_name(edit);
    *text = name ? properties_get(&base->metadata->properties, name) : NULL;
    if (!name)
        return error_no_memory(err);
    return *text ? parse(*text, transaction_arena(transaction), &edit->old, err) : VARVE_OK;
}

/* A catalog server cannot be asked whether a property has changed, but it can about the tags. */
static varve_status save_tag(const struct edit *edit, const struct consumer *next, int64_t position,
                             varve_error *err)
{
    const struct metadata *metadata = edit->base->metadata;
    const char *name = tag_name(edit, position);

    if (!name)
        return error_no_memory(err);

    const struct snapshot_ref *ref = metadata_find_ref(metadata, name);
    const struct requirement as_seen = {REQUIRE_REF_SNAPSHOT, name,
                                        ref ? ref->snapshot_id : SNAPSHOT_NONE};
    const struct snapshot *snapshot =
        position >= next->position && position <= last_position(next)
            ? metadata_find_snapshot(metadata, next->snapshot_ids[position - next->position])
            : NULL;
    struct update update = {UPDATE_REMOVE_REF, .text = name};

    TRY(transaction_require(edit->transaction, &as_seen, err));
    if (snapshot) {
        /* Iceberg counts a ref's age from its snapshot. */
        const int64_t made_ms = MIN(MAX(snapshot->timestamp_ms, 0), next->renewed_ms);

        update = (struct update){
            UPDATE_SET_REF, .ref = {name, snapshot->id, true,
                                    .max_ref_age_ms = next->renewed_ms - made_ms + lasts_ms(next)}};
    }
    return snapshot || ref ? transaction_update(edit->transaction, &update, err) : VARVE_OK;
}

static varve_status save(const struct edit *edit, const struct consumer *next, varve_error *err)
{
    const int64_t last = MAX(last_position(&edit->old), last_position(next));
    const char *name = property_name(edit);
    const char *text = next->count ? format(next, transaction_arena(edit->transaction)) : NULL;

    if (!name || (next->count && !text))
        return error_no_memory(err);
    for (int64_t position = edit->old.position; position <= last + 1; position++)
        TRY(save_tag(edit, next, position, err));
    return transaction_set_property(edit->transaction, name, text, err);
}

static varve_status commit_edit(struct table *table, transaction_hook hook, struct edit *edit,
                                varve_error *err)
{
    const size_t length = edit->name ? strlen(edit->name) : 0;

    if (!length || length > MOST_NAME_BYTES)
        return error_set(err, VARVE_INVALID, "a consumer needs a name of 1 to %d bytes",
                         MOST_NAME_BYTES);
    TRY(table_refuse_draft(table, "a consumer", err));
    TRY(property_check_text("a consumer's name", edit->name, err));

    const varve_status rc = transaction_commit_hook(table, hook, edit, err);
    if (rc != VARVE_OK)
        error_prefix(err, "the consumer '%s'", edit->name);
    return rc;
}

/* Moving on. */

static int64_t new_stamp(const struct runtime *runtime)
{
    return (int64_t)(runtime_random(runtime) >> 1);
}

static void move_to(struct consumer *consumer, int64_t position, int64_t stamp)
{
    const size_t passed = (size_t)(position - consumer->position);

    consumer->snapshot_ids += passed;
    consumer->count -= passed;
    consumer->position = position;
    consumer->place_shift = passed ? consumer->shift : consumer->place_shift;
    consumer->schema_ids[0] = consumer->schema_ids[1];
    consumer->stamp = stamp;
}

/* The inverse of told_position. False if it has no such one. */
static bool find_position(const struct consumer *consumer, int64_t told, int64_t *out)
{
    *out = consumer->position;
    while (*out <= last_position(consumer) && told_position(consumer, *out) != told)
        ++*out;
    return *out <= last_position(consumer);
}

static varve_status acknowledge(void *context, struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    struct edit *edit = context;
    const struct offer *offer = edit->acknowledged;
    int64_t position;
    const char *text;

    TRY(begin_edit(edit, transaction, base, &text, err));

    struct consumer next = edit->old;
    if (!text)
        return error_set(err, VARVE_CONFLICT, "it has been dropped meanwhile");
    if (next.stamp == offer->next_stamp)
        return VARVE_OK;
    if (next.stamp != offer->stamp || !find_position(&next, offer->position, &position))
        return error_set(err, VARVE_CONFLICT, "another run has moved it meanwhile");
    move_to(&next, position, offer->next_stamp);
    next.renewed_ms = clock_latest_ms(base);
    return save(edit, &next, err);
}

varve_status consumer_acknowledge(struct table *table, const char *name, const struct offer *offer,
                                  varve_error *err)
{
    struct edit edit = {name, .acknowledged = offer};

    return offer->path.count > 1 ? commit_edit(table, acknowledge, &edit, err) : VARVE_OK;
}

/* Giving changes to a run. */

void offer_reset(struct offer *offer)
{
    path_reset(&offer->path);
    table_state_release(offer->state);
    *offer = (struct offer){0};
}

static varve_status resume(const struct edit *edit, struct consumer *next, varve_error *err)
{
    static const int64_t nothing_yet = 0;
    const struct table_state *base = edit->base;
    char time[TIME_TEXT_SIZE];

    *next = edit->old;
    if (!next->count) {
        const int32_t schema_id = base->metadata->schema->id;

        *next = (struct consumer){&nothing_yet, 1, .schema_ids = {schema_id, schema_id},
                                  .stamp = new_stamp(base->runtime), .hold_ms = DEFAULT_HOLD_MS};
    }

    const int64_t era = era_of(base->metadata);
    int64_t position = next->position;
    const bool is_there = edit->after && find_position(next, *edit->after, &position);

    if (edit->old.count && next->era != era && !is_there)
        return error_set(err, VARVE_NOT_FOUND,
                         "the table comes from a backup or copy, and may lack changes that were "
                         "given since. If its copy is at position %" PRId64
                         ", pass that as after; or else " START_AGAIN,
                         told_position(next, next->position));
    if (edit->after && !is_there)
        return error_set(err, VARVE_CONFLICT,
                         "it is at position %" PRId64 ", and cannot go on from %" PRId64,
                         told_position(next, next->position), *edit->after);
    if (position > next->position)
        move_to(next, position, new_stamp(base->runtime));
    if (next->era != era) {
        next->era = era;
        next->stamp = new_stamp(base->runtime);
        next->shift = (next->stamp % (MOST_SHIFT / SHIFT_STEP) + 1) * SHIFT_STEP;
    }
    if (is_lost(next, base->metadata))
        return error_set(
            err, VARVE_NOT_FOUND,
            "the snapshots that it needs have expired (Varve held them until %s); " START_AGAIN,
            format_end(next, time));
    next->hold_ms = edit->hold_ms ? edit->hold_ms : next->hold_ms;
    return VARVE_OK;
}

/* What was given before must come again with the same columns, and so must end the run if the
 * table has others by now. */
static varve_status add_news(const struct edit *edit, struct consumer *next, varve_error *err)
{
    const struct metadata *metadata = edit->base->metadata;
    struct offer *offer = edit->offer;
    const struct snapshot *last = path_last(&offer->path);
    const bool has_new_columns = next->schema_ids[1] != metadata->schema->id;
    bool is_replaced = false;

    if (next->count > 1 && last) {
        if (metadata->snapshot)
            TRY(replaced_between(metadata, last, metadata->snapshot, &is_replaced, err));
        if (has_new_columns || is_replaced || next->count > MOST_UNACKNOWLEDGED) {
            offer->has_more = has_new_columns || last != metadata->snapshot;
            return VARVE_OK;
        }
    }
    if (edit->old.count)
        TRY(path_extend(&offer->path, metadata, metadata->snapshot, err));
    else if (metadata->snapshot)
        TRY(path_add(&offer->path, metadata->snapshot, err));
    if (offer->path.count == 1 && has_new_columns && last)
        TRY(path_add(&offer->path, last, err));
    next->schema_ids[1] = metadata->schema->id;
    return VARVE_OK;
}

static varve_status make_offer(void *context, struct transaction *transaction,
                               const struct table_state *base, varve_error *err)
{
    struct edit *edit = context;
    struct offer *offer = edit->offer;
    const int64_t now_ms = clock_latest_ms(base);
    struct consumer next;
    const char *text;
    int64_t *ids;

    offer_reset(offer);
    offer->state = table_state_retain(base);
    TRY(begin_edit(edit, transaction, base, &text, err));
    TRY(resume(edit, &next, err));
    for (size_t i = 0; i < next.count; i++)
        TRY(path_add(&offer->path, metadata_find_snapshot(base->metadata, next.snapshot_ids[i]),
                     err));
    TRY(add_news(edit, &next, err));

    /* Runs that never acknowledge must not hold on for ever. */
    const bool renews = next.count == 1 || next.stamp != edit->old.stamp;
    const bool is_due = renews && imaxabs(now_ms - next.renewed_ms) > next.hold_ms / SLACK_DIVISOR;

    TRY(ARENA_NEW(transaction_arena(transaction), ids, offer->path.count, err));
    for (size_t i = 0; i < offer->path.count; i++)
        ids[i] = offer->path.items[i] ? offer->path.items[i]->id : 0;
    next.snapshot_ids = ids;
    next.count = offer->path.count;
    next.renewed_ms = renews ? now_ms : next.renewed_ms;

    memcpy(offer->schema_ids, next.schema_ids, sizeof offer->schema_ids);
    offer->position = told_position(&next, last_position(&next));
    offer->stamp = next.stamp;
    offer->next_stamp = new_stamp(base->runtime);
    if (!is_due && next.stamp == edit->old.stamp && next.count == edit->old.count &&
        next.hold_ms == edit->old.hold_ms)
        return VARVE_OK;
    return save(edit, &next, err);
}

varve_status consumer_offer(struct table *table, const varve_changes_options *options,
                            struct offer *out, varve_error *err)
{
    const int64_t hold_us = options->hold_us;
    struct edit edit = {options->consumer, .hold_ms = hold_us / US_PER_MS,
                        .after = options->has_after ? &options->after : NULL, .offer = out};

    if (hold_us && (hold_us < US_PER_SECOND || edit.hold_ms > MOST_HOLD_MS))
        return error_set(err, VARVE_INVALID, "a consumer's hold is from a second to 100 years");
    return commit_edit(table, make_offer, &edit, err);
}

/* The others. */

static varve_status drop(void *context, struct transaction *transaction,
                         const struct table_state *base, varve_error *err)
{
    const struct properties *properties = &base->metadata->properties;
    struct edit *edit = context;
    struct suggestion nearest = {.typed = edit->name};
    const char *text;

    /* The tags of a damaged one lapse by themselves. */
    const varve_status rc = begin_edit(edit, transaction, base, &text, err);
    TRY(rc == VARVE_CORRUPT || rc == VARVE_NOT_FOUND ? VARVE_OK : rc);
    if (text)
        return save(edit, &(struct consumer){0}, err);
    for (size_t i = 0; i < properties->count; i++) {
        if (name_in(&properties->items[i]))
            suggest_consider(&nearest, name_in(&properties->items[i]));
    }
    return error_set(err, VARVE_NOT_FOUND, "there is none%s", suggest_hint(&nearest));
}

varve_status consumer_drop(struct table *table, const char *name, varve_error *err)
{
    return commit_edit(table, drop, &(struct edit){name}, err);
}

/* A damaged one is all zero. */
static varve_status parse_any(const varve_property *property, struct arena *arena,
                              struct consumer *out, varve_error *err)
{
    const varve_status rc = parse(property->value, arena, out, NULL);

    return rc == VARVE_NO_MEMORY ? error_no_memory(err) : VARVE_OK;
}

varve_status consumers_put_json(const struct table_state *state, struct json_writer *json,
                                varve_error *err)
{
    const struct properties *properties = &state->metadata->properties;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    json_begin_array(json);
    for (size_t i = 0; i < properties->count; i++) {
        char time[TIME_TEXT_SIZE];
        struct consumer consumer;

        if (!name_in(&properties->items[i]))
            continue;
        TRY_DONE(parse_any(&properties->items[i], &arena, &consumer, err));
        json_begin_object(json);
        json_member_text(json, "name", name_in(&properties->items[i]));
        json_member_int(json, "position", told_position(&consumer, consumer.position));
        json_member_int(json, "snapshot_id", consumer.count ? consumer.snapshot_ids[0] : 0);
        json_member_text(json, "held_until", consumer.count ? format_end(&consumer, time) : NULL);
        json_member_bool(json, "unacknowledged", consumer.count > 1);
        json_member_bool(json, "lost",
                         !consumer.count || is_lost(&consumer, state->metadata) ||
                             consumer.era != era_of(state->metadata));
        json_end_object(json);
    }
    json_end_array(json);
done:
    arena_reset(&arena);
    return rc;
}

varve_status consumers_hold_after(const struct table_state *state, bool wary, int64_t *out,
                                  varve_error *err)
{
    const struct metadata *metadata = state->metadata;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    *out = INT64_MAX;
    for (size_t i = 0; i < metadata->properties.count; i++) {
        struct consumer consumer = {0};

        if (name_in(&metadata->properties.items[i]))
            TRY_DONE(parse_any(&metadata->properties.items[i], &arena, &consumer, err));
        if (!consumer.count || is_lost(&consumer, metadata) ||
            consumer.renewed_ms * US_PER_MS <
                clock_ago_us(state, lasts_ms(&consumer) * US_PER_MS, wary))
            continue;

        const struct snapshot *last =
            metadata_find_snapshot(metadata, consumer.snapshot_ids[consumer.count - 1]);
        *out = MIN(*out, last ? last->sequence_number : 0);
    }
done:
    arena_reset(&arena);
    return rc;
}
