#include "table/batch_ids.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/intern.h"
#include "base/mem.h"
#include "base/number_text.h"

#define HASH_LETTERS 11 /* Of six bits each. */

static void spell_hash(const char *batch_id, char text[HASH_LETTERS])
{
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint64_t hash = hash_bytes(slice_of_text(batch_id));

    for (size_t i = 0; i < HASH_LETTERS; i++, hash >>= 6)
        text[i] = letters[hash & 63];
}

/* Walks from the current snapshot towards the first. */
struct lineage {
    const struct metadata *metadata;
    const struct snapshot *snapshot; /* NULL past the oldest ancestor that is left. */
    size_t position;
    size_t steps;
};

static struct lineage lineage_start(const struct metadata *metadata)
{
    return (struct lineage){.metadata = metadata, .snapshot = metadata->snapshot};
}

/* The search goes backwards from the last find, where the parent nearly always is. */
static void lineage_step(struct lineage *walk)
{
    const size_t count = walk->metadata->snapshot_count;
    const int64_t parent_id = walk->snapshot->parent_id;

    walk->snapshot = NULL;
    if (++walk->steps >= count)
        return;
    for (size_t tried = 0; tried < count && !walk->snapshot; tried++) {
        walk->position = (walk->position ? walk->position : count) - 1;
        if (walk->metadata->snapshots[walk->position]->id == parent_id)
            walk->snapshot = walk->metadata->snapshots[walk->position];
    }
}

/* The hashes in the property, if they count for a lineage that reaches back to `oldest`. */
static struct slice remembered_hashes(const struct metadata *metadata,
                                      const struct snapshot *oldest)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_BATCH_IDS);
    const char *colon = text ? strchr(text, ':') : NULL;
    int64_t moved;

    if (!colon || !oldest || !int64_parse(slice_of(text, (size_t)(colon - text)), &moved) ||
        oldest->sequence_number <= moved || oldest->parent_id == SNAPSHOT_NONE)
        return (struct slice){0};
    return slice_of(colon + 1, strlen(colon + 1) / HASH_LETTERS * HASH_LETTERS);
}

bool batch_id_is_known(const struct metadata *metadata, const char *batch_id)
{
    const struct snapshot *oldest = NULL;
    char hash[HASH_LETTERS];

    for (struct lineage walk = lineage_start(metadata); walk.snapshot; lineage_step(&walk)) {
        const char *seen = properties_get(&walk.snapshot->summary, SUMMARY_BATCH_ID);

        if (seen && strcmp(seen, batch_id) == 0)
            return true;
        oldest = walk.snapshot;
    }

    const struct slice hashes = remembered_hashes(metadata, oldest);

    spell_hash(batch_id, hash);
    for (size_t at = 0; at < hashes.length; at += HASH_LETTERS) {
        if (memcmp(hashes.data + at, hash, HASH_LETTERS) == 0)
            return true;
    }
    return false;
}

static varve_status gather_removed(const struct update *updates, size_t count, struct intern *ids,
                                   varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t unused;

        if (updates[i].kind == UPDATE_REMOVE_SNAPSHOT)
            TRY(intern_add(ids, slice_of(&updates[i].number, sizeof(int64_t)), &unused, err));
    }
    return VARVE_OK;
}

/* Lists the hashes that lie at or behind the newest removed ancestor, and returns that ancestor or
 * NULL. One that stays, such as a tagged one, is cut off from the lineage too. */
static const struct snapshot *list_hashes(const struct metadata *metadata,
                                          const struct intern *removed, struct buf *hashes)
{
    const struct snapshot *newest_removed = NULL;
    const struct snapshot *oldest = NULL;

    for (struct lineage walk = lineage_start(metadata); walk.snapshot; lineage_step(&walk)) {
        const char *batch_id = properties_get(&walk.snapshot->summary, SUMMARY_BATCH_ID);
        char hash[HASH_LETTERS];

        oldest = walk.snapshot;
        if (!newest_removed && intern_find(removed, slice_of(&oldest->id, sizeof oldest->id), NULL))
            newest_removed = oldest;
        if (newest_removed && batch_id) {
            spell_hash(batch_id, hash);
            buf_put(hashes, hash, sizeof hash);
        }
    }

    const struct slice earlier = remembered_hashes(metadata, oldest);

    buf_put(hashes, earlier.data, earlier.length);
    return newest_removed;
}

varve_status batch_ids_carry(struct arena *arena, const struct metadata *metadata,
                             const struct update *updates, size_t count, struct update *out,
                             bool *needed, varve_error *err)
{
    const struct snapshot *newest_removed = NULL;
    struct intern removed = {0};
    struct buf hashes = {0};
    varve_status rc;

    *needed = false;
    TRY_DONE(gather_removed(updates, count, &removed, err));
    if (removed.count)
        newest_removed = list_hashes(metadata, &removed, &hashes);
    TRY_DONE(buf_check(&hashes, err));
    if (newest_removed && hashes.length) {
        const int length = (int)MIN(hashes.length, (size_t)BATCH_IDS_KEPT * HASH_LETTERS);
        const char *text = arena_format(arena, "%" PRId64 ":%.*s", newest_removed->sequence_number,
                                        length, buf_text(&hashes));

        if (!text)
            TRY_DONE(error_no_memory(err));
        *out = (struct update){.kind = UPDATE_SET_PROPERTY, .property = {PROPERTY_BATCH_IDS, text}};
        *needed = true;
    } else if (newest_removed && properties_get(&metadata->properties, PROPERTY_BATCH_IDS)) {
        *out = (struct update){.kind = UPDATE_REMOVE_PROPERTY, .text = PROPERTY_BATCH_IDS};
        *needed = true;
    }

done:
    buf_reset(&hashes);
    intern_reset(&removed);
    return rc;
}
