#include "stream/position.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/json_reader.h"
#include "base/mem.h"

#define FORMAT_VERSION 1

void position_reset(struct position *position)
{
    mem_free(position->places);
    *position = (struct position){0};
}

varve_status position_copy(const struct position *position, struct position *out, varve_error *err)
{
    struct place *places;

    TRY(MEM_NEW(places, position->place_count + 1, err));
    for (size_t i = 0; i < position->place_count; i++)
        places[i] = position->places[i];
    position_reset(out);
    *out = *position;
    out->places = places;
    return VARVE_OK;
}

static void read_text(struct json_reader *reader, const json_t *object, const char *key, char *out,
                      size_t size)
{
    const char *text = json_read_text_or(reader, object, key, "");

    if (strlen(text) < size)
        memcpy(out, text, strlen(text) + 1);
    else
        json_reader_fail(reader, VARVE_CORRUPT, "\"%s\" is too long", key);
}

/* JSON's integers are signed. */
static uint64_t read_hash(struct json_reader *reader, const json_t *object, const char *key)
{
    return strtoull(json_read_text_or(reader, object, key, "0"), NULL, 16);
}

static void put_hash(struct json_writer *json, const char *key, uint64_t hash)
{
    char text[2 * sizeof hash + 1];

    (void)snprintf(text, sizeof text, "%016" PRIx64, hash);
    json_member_text(json, key, text);
}

/* Leaves room to add to it. */
static int64_t read_count(struct json_reader *reader, const json_t *object, const char *key)
{
    const int64_t count = json_read_int64(reader, object, key);

    if (count < 0 || count > INT64_MAX / 2)
        json_reader_fail(reader, VARVE_CORRUPT, "\"%s\" is out of range", key);
    return count;
}

static void read_places(struct json_reader *reader, const json_t *places, struct position *out)
{
    if (json_array_size(places) > SOURCE_MAX_PARTITIONS)
        json_reader_fail(reader, VARVE_CORRUPT, "too many partitions");
    if (reader->status == VARVE_OK)
        reader->status = MEM_NEW(out->places, json_array_size(places) + 1, reader->err);
    for (size_t i = 0; i < json_array_size(places) && reader->status == VARVE_OK; i++) {
        const json_t *place = json_array_get(places, i);

        out->places[out->place_count++] = (struct place){
            json_read_int32(reader, place, "id"), read_count(reader, place, "next"),
            json_read_int64_or(reader, place, "last", SOURCE_UNKNOWN),
            read_hash(reader, place, "hash"), json_read_int64_or(reader, place, "time", 0)};
        if (i && out->places[i].partition <= out->places[i - 1].partition)
            json_reader_fail(reader, VARVE_CORRUPT, "the partitions are out of order");
    }
}

static void read_position(struct json_reader *reader, const json_t *root, struct position *out)
{
    const json_t *gaps = json_read_array(reader, root, "gaps");
    const json_t *levels = json_read_member(root, "levels");

    if (json_read_int64(reader, root, "version") != FORMAT_VERSION)
        json_reader_fail(reader, VARVE_UNSUPPORTED, "a later version of Varve wrote it");
    read_text(reader, root, "binding", out->binding_id, sizeof out->binding_id);
    out->serial = read_count(reader, root, "serial");
    out->generation = json_read_int32(reader, root, "generation");
    if (out->generation < 0 || out->generation == INT32_MAX)
        json_reader_fail(reader, VARVE_CORRUPT, "\"generation\" is out of range");
    out->is_seen = json_read_member(root, "source") != NULL;
    out->source = read_hash(reader, root, "source");
    read_text(reader, root, "topic", out->identity, sizeof out->identity);
    read_text(reader, root, "cluster", out->cluster, sizeof out->cluster);
    out->is_deleted = json_is_true(json_read_member(root, "deleted"));
    read_text(reader, root, "stopped", out->stopped, sizeof out->stopped);
    out->runner = read_hash(reader, root, "runner");
    out->is_challenged = json_is_true(json_read_member(root, "challenged"));
    out->level_count = MIN(json_array_size(levels), COUNT_OF(out->level_ids));
    for (size_t i = 0; i < out->level_count; i++)
        out->level_ids[i] = (int32_t)json_integer_value(json_array_get(levels, i));
    out->missed = read_count(reader, root, "missed");
    for (size_t i = 0; i < MIN(json_array_size(gaps), POSITION_GAPS_KEPT); i++) {
        const json_t *gap = json_array_get(gaps, i);

        out->gaps[out->gap_count++] =
            (struct gap){json_read_int32(reader, gap, "partition"),
                         read_count(reader, gap, "first"), read_count(reader, gap, "count")};
    }
    read_places(reader, json_read_array(reader, root, "partitions"), out);
}

varve_status position_parse(const char *text, struct position *out, varve_error *err)
{
    struct arena arena = {0};
    struct json_reader reader = {&arena, err};
    json_t *root;

    position_reset(out);
    reader.status = json_parse(slice_of_text(text), &root, err);
    if (reader.status == VARVE_OK)
        read_position(&reader, root, out);
    if (reader.status != VARVE_OK) {
        error_prefix(err, "the stored offsets");
        position_reset(out);
    }
    json_decref(root);
    arena_reset(&arena);
    return reader.status;
}

void position_put_gaps(const struct position *position, struct json_writer *json)
{
    json_member_int(json, "missed", position->missed);
    json_member_array(json, "gaps");
    for (size_t i = 0; i < position->gap_count; i++) {
        json_begin_object(json);
        json_member_int(json, "partition", position->gaps[i].partition);
        json_member_int(json, "first", position->gaps[i].first);
        json_member_int(json, "count", position->gaps[i].count);
        json_end_object(json);
    }
    json_end_array(json);
}

varve_status position_format(const struct position *position, char **text, varve_error *err)
{
    struct buf out = {0};
    struct json_writer json = {.out = &out};

    json_begin_object(&json);
    json_member_int(&json, "version", FORMAT_VERSION);
    json_member_text(&json, "binding", position->binding_id);
    json_member_int(&json, "serial", position->serial);
    json_member_int(&json, "generation", position->generation);
    if (position->is_seen) {
        put_hash(&json, "source", position->source);
        json_member_text(&json, "topic", position->identity);
        json_member_text(&json, "cluster", position->cluster);
    }
    if (position->is_deleted)
        json_member_bool(&json, "deleted", true);
    if (*position->stopped)
        json_member_scrubbed(&json, "stopped", position->stopped);
    if (position->runner)
        put_hash(&json, "runner", position->runner);
    if (position->is_challenged)
        json_member_bool(&json, "challenged", true);
    if (position->level_count) {
        json_member_array(&json, "levels");
        for (size_t i = 0; i < position->level_count; i++)
            json_put_int(&json, position->level_ids[i]);
        json_end_array(&json);
    }
    position_put_gaps(position, &json);
    json_member_array(&json, "partitions");
    for (size_t i = 0; i < position->place_count; i++) {
        const struct place *place = &position->places[i];

        json_begin_object(&json);
        json_member_int(&json, "id", place->partition);
        json_member_int(&json, "next", place->next);
        if (place->last != SOURCE_UNKNOWN) {
            json_member_int(&json, "last", place->last);
            put_hash(&json, "hash", place->fingerprint);
            json_member_int(&json, "time", place->time_us);
        }
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    return buf_take_text(&out, text, err);
}

/* The index of the partition, or of where it would go. */
static size_t seek(const struct position *position, int32_t partition)
{
    size_t low = 0;
    size_t high = position->place_count;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (position->places[middle].partition < partition)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct place *position_find(const struct position *position, int32_t partition)
{
    const size_t at = seek(position, partition);

    return at < position->place_count && position->places[at].partition == partition
               ? &position->places[at]
               : NULL;
}

void position_restart(struct position *position)
{
    position->generation += position->is_seen;
    position->is_seen = false;
    position->identity[0] = position->cluster[0] = position->stopped[0] = '\0';
    position->place_count = 0;
}

static void add_gap(struct position *position, struct gap gap)
{
    if (position->gap_count == POSITION_GAPS_KEPT)
        memmove(position->gaps, position->gaps + 1, --position->gap_count * sizeof gap);
    position->gaps[position->gap_count++] = gap;
    position->missed = MIN(position->missed + MIN(gap.count, INT64_MAX / 2), INT64_MAX / 2);
}

static bool learn(char known[SOURCE_IDENTITY_SIZE], const char seen[SOURCE_IDENTITY_SIZE])
{
    if (!*seen || strcmp(known, seen) == 0)
        return false;
    memcpy(known, seen, SOURCE_IDENTITY_SIZE);
    return true;
}

varve_status position_follow(struct position *position, const char *source,
                             const struct source_topic *topic, bool *changed, varve_error *err)
{
    const uint64_t address = hash_bytes(slice_of_text(source));
    struct place *places;

    *changed |= !position->is_seen || position->is_deleted || position->source != address ||
                position->place_count != topic->partition_count;
    TRY(MEM_NEW(places, topic->partition_count + 1, err));
    for (size_t i = 0; i < topic->partition_count; i++) {
        const struct source_partition *partition = &topic->partitions[i];
        const struct place *known = position_find(position, partition->id);
        struct place *place = &places[i];

        *place = known ? *known : (struct place){partition->id, 0, SOURCE_UNKNOWN};
        if (topic->is_new_queue && position->is_seen) {
            add_gap(position, (struct gap){partition->id, place->next, 0});
            *changed = true;
        }
        if (place->next < partition->low) {
            add_gap(position,
                    (struct gap){partition->id, place->next, partition->low - place->next});
            place->next = partition->low;
            *changed = true;
        }
    }
    mem_free(position->places);
    position->places = places;
    position->place_count = topic->partition_count;
    position->is_seen = true;
    position->is_deleted = false;
    position->source = address;
    *changed |= learn(position->identity, topic->identity);
    *changed |= learn(position->cluster, topic->cluster);
    return VARVE_OK;
}

uint64_t message_fingerprint(const struct source_message *message)
{
    if (message->topic.length)
        return message->receipt;
    return hash_bytes(message->payload) ^ (uint64_t)message->time_us;
}
