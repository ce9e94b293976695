#include "table/batch_ids.h"

#include <inttypes.h>
#include <stdlib.h>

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

/* What is remembered of one snapshot. */
struct trace {
    int64_t sequence_number;
    int64_t parent;   /* Its sequence number: 0 if there is none, and usually the one before. */
    const char *hash; /* HASH_LETTERS letters, or NULL. */
};

static bool follows_a_gap(const struct trace *trace)
{
    return trace->parent != trace->sequence_number - 1;
}

/* Reads the property, newest first. Malformed text ends it. */
struct trace_reader {
    const char *at;
    int64_t next; /* The sequence number of the next hash in the run. */
};

static struct trace_reader trace_reader_of(const struct metadata *metadata)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_BATCH_IDS);

    return (struct trace_reader){.at = text ? text : ""};
}

static bool take_number(const char **at, int64_t *out)
{
    const struct slice digits = slice_of(*at, strspn(*at, "0123456789"));

    *at += digits.length;
    return int64_parse(digits, out);
}

static bool read_trace(struct trace_reader *reader, struct trace *out)
{
    const bool starts_run = reader->next <= 0 || *reader->at == ',';

    reader->at += *reader->at == ',';
    if (starts_run && !take_number(&reader->at, &reader->next))
        return false;
    *out = (struct trace){reader->next, reader->next - 1};
    if (starts_run && *reader->at == '>') {
        reader->at++;
        if (!take_number(&reader->at, &out->parent))
            return false;
    }
    if (starts_run && *reader->at++ != ':')
        return false;
    reader->next--;
    if (*reader->at == ',' || strnlen(reader->at, HASH_LETTERS) < HASH_LETTERS)
        return starts_run;
    out->hash = reader->at;
    reader->at += HASH_LETTERS;
    return true;
}

/* PyIceberg clears the parent of a snapshot whose parent it removes. So a missing parent is
 * believed only of a snapshot that is newer than all that were traced. */
static bool is_untraced_root(const struct metadata *metadata, const struct snapshot *snapshot)
{
    struct trace_reader reader = trace_reader_of(metadata);
    struct trace newest;

    return snapshot->parent_id == SNAPSHOT_NONE &&
           (!read_trace(&reader, &newest) || snapshot->sequence_number > newest.sequence_number);
}

/* Follows the lineage on from its oldest snapshot that is left. */
static bool is_remembered(const struct metadata *metadata, const struct snapshot *oldest,
                          const char *batch_id)
{
    struct trace_reader reader = trace_reader_of(metadata);
    int64_t ancestor = oldest->sequence_number;
    char hash[HASH_LETTERS];

    spell_hash(batch_id, hash);
    for (struct trace trace; read_trace(&reader, &trace);) {
        if (trace.sequence_number > ancestor)
            continue;
        if (trace.hash && memcmp(trace.hash, hash, HASH_LETTERS) == 0)
            return true;
        ancestor = trace.parent;
    }
    return false;
}

bool batch_id_is_known(const struct metadata *metadata, const char *batch_id)
{
    const struct snapshot *oldest = NULL;

    for (struct lineage walk = lineage_start(metadata); walk.snapshot; lineage_step(&walk)) {
        const char *seen = properties_get(&walk.snapshot->summary, SUMMARY_BATCH_ID);

        if (seen && strcmp(seen, batch_id) == 0)
            return true;
        oldest = walk.snapshot;
    }
    return oldest && !is_untraced_root(metadata, oldest) &&
           is_remembered(metadata, oldest, batch_id);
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

/* The highest sequence number that the removal can put out of a lineage's reach. */
static int64_t find_horizon(const struct metadata *metadata, const struct intern *removed)
{
    int64_t horizon = 0;

    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct snapshot *snapshot = metadata->snapshots[i];

        if (intern_find(removed, slice_of(&snapshot->id, sizeof(int64_t)), NULL))
            horizon = MAX(horizon, snapshot->sequence_number);
        else if (intern_find(removed, slice_of(&snapshot->parent_id, sizeof(int64_t)), NULL))
            horizon = MAX(horizon, snapshot->sequence_number - 1);
    }
    return horizon;
}

/* Snapshots that stay, such as tagged ones, are traced too: they may be cut off from the lineage.
 */
static varve_status trace_snapshots(struct arena *arena, const struct metadata *metadata,
                                    int64_t horizon, struct buf *traces, varve_error *err)
{
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct snapshot *snapshot = metadata->snapshots[i];
        struct trace trace = {snapshot->sequence_number, snapshot->sequence_number - 1};
        if (trace.sequence_number <= 0 || trace.parent > horizon)
            continue;

        const char *batch_id = properties_get(&snapshot->summary, SUMMARY_BATCH_ID);
        const struct snapshot *parent = metadata_find_snapshot(metadata, snapshot->parent_id);
        if (parent || is_untraced_root(metadata, snapshot))
            trace.parent = parent ? parent->sequence_number : 0;
        if (batch_id && trace.sequence_number <= horizon) {
            char *hash;

            TRY(ARENA_NEW(arena, hash, HASH_LETTERS, err));
            spell_hash(batch_id, hash);
            trace.hash = hash;
        }
        buf_put(traces, &trace, sizeof trace);
    }
    return buf_check(traces, err);
}

static int compare_newest_first(const void *left, const void *right)
{
    const int64_t a = ((const struct trace *)left)->sequence_number;
    const int64_t b = ((const struct trace *)right)->sequence_number;

    return (a < b) - (a > b);
}

/* `traces` are sorted. One snapshot may have two: an earlier one, and one made now. */
static void put_traces(const struct trace *traces, size_t count, struct buf *out)
{
    int64_t next_in_run = 0;
    size_t useful_length = 0; /* Gaps matter only on the way to a hash. */
    size_t hashes = 0;
    size_t gaps = 0;

    for (size_t i = 0; i < count && hashes < BATCH_IDS_KEPT && gaps <= BATCH_IDS_KEPT;) {
        struct trace trace = traces[i++];

        for (; i < count && traces[i].sequence_number == trace.sequence_number; i++) {
            trace.parent = MIN(trace.parent, traces[i].parent);
            trace.hash = trace.hash ? trace.hash : traces[i].hash;
        }

        const char *comma = out->length ? "," : "";
        if (follows_a_gap(&trace))
            buf_put_format(out, "%s%" PRId64 ">%" PRId64 ":", comma, trace.sequence_number,
                           trace.parent);
        else if (!out->length || (trace.hash && trace.sequence_number != next_in_run))
            buf_put_format(out, "%s%" PRId64 ":", comma, trace.sequence_number);
        gaps += follows_a_gap(&trace);
        next_in_run = trace.hash ? trace.sequence_number - 1 : 0;
        if (trace.hash) {
            buf_put(out, trace.hash, HASH_LETTERS);
            useful_length = out->length;
            hashes++;
        }
    }
    out->length = useful_length;
}

varve_status batch_ids_carry(struct arena *arena, const struct metadata *metadata,
                             const struct update *updates, size_t count, struct update *out,
                             bool *needed, varve_error *err)
{
    struct trace_reader reader = trace_reader_of(metadata);
    struct intern removed = {0};
    struct buf traces = {0};
    struct buf text = {0};
    varve_status rc;

    *needed = false;
    TRY_DONE(gather_removed(updates, count, &removed, err));
    if (!removed.count)
        goto done;
    for (struct trace trace; read_trace(&reader, &trace);)
        buf_put(&traces, &trace, sizeof trace);
    TRY_DONE(trace_snapshots(arena, metadata, find_horizon(metadata, &removed), &traces, err));

    const size_t trace_count = traces.length / sizeof(struct trace);
    if (trace_count)
        qsort(traces.data, trace_count, sizeof(struct trace), compare_newest_first);
    put_traces((const struct trace *)traces.data, trace_count, &text);
    TRY_DONE(buf_check(&text, err));
    if (!text.length)
        goto done;
    *out = (struct update){
        UPDATE_SET_PROPERTY,
        .property = {PROPERTY_BATCH_IDS, arena_copy(arena, text.data, text.length)}};
    *needed = out->property.value != NULL;
    rc = *needed ? VARVE_OK : error_no_memory(err);

done:
    buf_reset(&text);
    buf_reset(&traces);
    intern_reset(&removed);
    return rc;
}
