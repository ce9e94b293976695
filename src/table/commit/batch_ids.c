#include "table/commit/batch_ids.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/utf8.h"
#include "store/location.h"
#include "table/commit/batch_files.h"
#include "table/commit/transaction_parts.h"

#define HASH_LETTERS 11 /* Of six bits each. */

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static void spell_hash(uint64_t hash, char text[HASH_LETTERS])
{
    for (size_t i = 0; i < HASH_LETTERS; i++, hash >>= 6)
        text[i] = letters[hash & 63];
}

static uint64_t read_hash(const char text[HASH_LETTERS])
{
    uint64_t hash = 0;

    for (size_t i = HASH_LETTERS; i-- > 0;) {
        const char *letter = strchr(letters, text[i]);

        hash = hash << 6 | (uint64_t)(letter ? letter - letters : 0);
    }
    return hash;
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

static int64_t newest_traced(const struct metadata *metadata)
{
    struct trace_reader reader = trace_reader_of(metadata);
    struct trace newest;

    return read_trace(&reader, &newest) ? newest.sequence_number : 0;
}

/* PyIceberg clears the parent of a snapshot whose parent it removes. So a missing parent is
 * believed only of a snapshot that is newer than all that were traced, and that inherits no file.
 */
static bool is_untraced_root(const struct metadata *metadata, const struct snapshot *snapshot)
{
    return snapshot->parent_id == SNAPSHOT_NONE &&
           snapshot->sequence_number > newest_traced(metadata) &&
           snapshot_summary_count(snapshot, "total-data-files") <=
               MAX(snapshot_summary_count(snapshot, "added-data-files"), 0);
}

/* The sequence number in one of the two properties that a replacement sets, or -1. */
static int64_t replaced_through(const struct metadata *metadata, const char *property)
{
    const char *text = properties_get(&metadata->properties, property);
    int64_t number;

    /* Another engine may have rolled back to before it. */
    return text && int64_parse(slice_of_text(text), &number) && metadata->snapshot &&
                   number < metadata->snapshot->sequence_number
               ? number
               : -1;
}

varve_status batch_ids_set_aside(struct transaction *transaction, const struct metadata *base,
                                 bool forgets, varve_error *err)
{
    const char *text = arena_format(&transaction->arena, "%" PRId64, base->last_sequence_number);

    return text ? transaction_set_property(
                      transaction, forgets ? PROPERTY_BATCH_IDS_AFTER : PROPERTY_BATCH_IDS_DOUBTED,
                      text, err)
                : error_no_memory(err);
}

/* Follows the lineage on from its oldest snapshot that is left. */
static bool is_expired_ancestor(const struct metadata *metadata, const struct snapshot *oldest,
                                int64_t sequence_number)
{
    struct trace_reader reader = trace_reader_of(metadata);
    int64_t ancestor = oldest->sequence_number;

    for (struct trace trace;
         read_trace(&reader, &trace) && trace.sequence_number > sequence_number;) {
        if (trace.sequence_number <= ancestor)
            ancestor = trace.parent;
    }
    return sequence_number <= ancestor && !is_untraced_root(metadata, oldest);
}

static bool is_ancestor(const struct metadata *metadata, int64_t sequence_number)
{
    const struct snapshot *oldest = NULL;

    for (struct lineage walk = lineage_start(metadata); walk.snapshot; lineage_step(&walk)) {
        if (walk.snapshot->sequence_number <= sequence_number)
            return walk.snapshot->sequence_number == sequence_number;
        oldest = walk.snapshot;
    }
    return oldest && is_expired_ancestor(metadata, oldest, sequence_number);
}

static varve_status is_remembered(const struct table_state *state, int64_t forgotten,
                                  const char *batch_id, bool *known, varve_error *err)
{
    const uint64_t hash = hash_bytes(slice_of_text(batch_id));
    struct trace_reader reader = trace_reader_of(state->metadata);
    struct buf found = {0};
    char spelled[HASH_LETTERS];

    spell_hash(hash, spelled);
    for (struct trace trace; read_trace(&reader, &trace) && trace.sequence_number > forgotten;) {
        *known = trace.hash && memcmp(trace.hash, spelled, HASH_LETTERS) == 0 &&
                 is_ancestor(state->metadata, trace.sequence_number);
        if (*known)
            return VARVE_OK;
    }

    const varve_status rc = batch_files_find(state, hash, &found, err);
    const struct batch_entry *entries = (const struct batch_entry *)found.data;
    for (size_t i = 0; rc == VARVE_OK && i < found.length / sizeof *entries; i++)
        *known |= entries[i].sequence_number > forgotten &&
                  is_ancestor(state->metadata, entries[i].sequence_number);
    buf_reset(&found);
    return rc;
}

/* The ids of snapshots up to the sequence number `forgotten` do not count. */
static varve_status is_known_after(const struct table_state *state, int64_t forgotten,
                                   const char *batch_id, bool *known, varve_error *err)
{
    *known = false;
    for (struct lineage walk = lineage_start(state->metadata);
         walk.snapshot && walk.snapshot->sequence_number > forgotten; lineage_step(&walk)) {
        const char *seen = properties_get(&walk.snapshot->summary, SUMMARY_BATCH_ID);

        *known = seen && strcmp(seen, batch_id) == 0;
        if (*known)
            return VARVE_OK;
    }
    if (!state->metadata->snapshot)
        return VARVE_OK;
    return is_remembered(state, MAX(forgotten, 0), batch_id, known, err);
}

varve_status batch_id_check(const char *batch_id, varve_error *err)
{
    const struct slice text = slice_of_text(batch_id);

    /* An empty id is most likely an unset variable, and would make every later batch a copy. */
    if (!text.length || text.length > BATCH_ID_MAX_BYTES || !utf8_is_valid(text))
        return error_set(err, VARVE_INVALID, "a batch id must be 1 to %d bytes of UTF-8",
                         BATCH_ID_MAX_BYTES);
    return VARVE_OK;
}

varve_status batch_ids_add(struct transaction *transaction, const char *batch_id, varve_error *err)
{
    char hash[HASH_LETTERS];

    spell_hash(hash_bytes(slice_of_text(batch_id)), hash);
    return buf_append(&transaction->shared_batch_ids, hash, sizeof hash, err);
}

varve_status batch_id_is_known(const struct table_state *state, const char *batch_id, bool *known,
                               varve_error *err)
{
    const int64_t forgotten = replaced_through(state->metadata, PROPERTY_BATCH_IDS_AFTER);
    const int64_t doubted = replaced_through(state->metadata, PROPERTY_BATCH_IDS_DOUBTED);
    bool is_in_doubt = false;

    TRY(is_known_after(state, MAX(forgotten, doubted), batch_id, known, err));
    if (!*known && doubted > forgotten)
        TRY(is_known_after(state, forgotten, batch_id, &is_in_doubt, err));
    if (is_in_doubt)
        return error_set(err, VARVE_EXISTS,
                         "the batch %s was written before the table was replaced, perhaps with its "
                         "own rows; if those are not there now, give it another id",
                         batch_id);
    return VARVE_OK;
}

/* Writing the property. */

struct traces {
    struct trace *items; /* Newest first, once they are all there. */
    size_t count;
    size_t capacity;
};

/* A `batch_id` takes the place of the trace's hash. */
static varve_status add_trace(struct arena *arena, struct traces *traces, struct trace trace,
                              const char *batch_id, varve_error *err)
{
    if (batch_id) {
        char *hash;

        TRY(ARENA_NEW(arena, hash, HASH_LETTERS, err));
        spell_hash(hash_bytes(slice_of_text(batch_id)), hash);
        trace.hash = hash;
    }
    TRY(MEM_GROW(traces->items, traces->capacity, traces->count + 1, err));
    traces->items[traces->count++] = trace;
    return VARVE_OK;
}

static int compare_newest_first(const void *left, const void *right)
{
    const int64_t a = ((const struct trace *)left)->sequence_number;
    const int64_t b = ((const struct trace *)right)->sequence_number;

    return (a < b) - (a > b);
}

/* The newest that was traced is among them, since its trace may lack its hash. */
static varve_status trace_new_snapshots(struct arena *arena, const struct metadata *metadata,
                                        struct traces *traces, varve_error *err)
{
    const int64_t first = MAX(newest_traced(metadata), 1);

    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct snapshot *snapshot = metadata->snapshots[i];
        struct trace trace = {snapshot->sequence_number, snapshot->sequence_number - 1};
        if (trace.sequence_number < first)
            continue;

        const struct snapshot *parent = metadata_find_snapshot(metadata, snapshot->parent_id);
        if (parent || is_untraced_root(metadata, snapshot))
            trace.parent = parent ? parent->sequence_number : 0;
        TRY(add_trace(arena, traces, trace, properties_get(&snapshot->summary, SUMMARY_BATCH_ID),
                      err));
    }
    if (traces->count)
        qsort(traces->items, traces->count, sizeof *traces->items, compare_newest_first);
    return VARVE_OK;
}

static varve_status add_stored_traces(const struct metadata *metadata, struct traces *traces,
                                      varve_error *err)
{
    struct trace_reader reader = trace_reader_of(metadata);

    for (struct trace trace; read_trace(&reader, &trace);) {
        struct trace *last = traces->count ? &traces->items[traces->count - 1] : NULL;

        if (last && last->sequence_number == trace.sequence_number &&
            (!last->hash || !trace.hash || memcmp(last->hash, trace.hash, HASH_LETTERS) == 0)) {
            last->parent = MIN(last->parent, trace.parent);
            last->hash = last->hash ? last->hash : trace.hash;
        } else {
            TRY(add_trace(NULL, traces, trace, NULL, err));
        }
    }
    return VARVE_OK;
}

/* Moves the hashes to a file, all but the newest, and forgets the gaps that lead to none. */
static varve_status move_to_file(struct transaction *transaction, const struct table_state *base,
                                 struct traces *traces, varve_error *err)
{
    struct buf entries = {0};
    int64_t first;
    varve_status rc;

    for (size_t i = 1; i < traces->count; i++) {
        const struct trace *trace = &traces->items[i];

        if (trace->hash)
            buf_put(&entries, &(struct batch_entry){read_hash(trace->hash), trace->sequence_number},
                    sizeof(struct batch_entry));
    }
    TRY_DONE(buf_check(&entries, err));
    TRY_DONE(batch_files_add(transaction, base, &entries, &first, err));
    for (size_t i = 1; i < traces->count; i++)
        traces->items[i].hash = NULL;
    while (traces->count > 1 && traces->items[traces->count - 1].sequence_number < first)
        traces->count--;
done:
    buf_reset(&entries);

    /* Where the file's name is refused, the hashes stay in the property. */
    const bool may_refuse = base->is_guarded && store_is_remote(base->metadata->location);
    return rc == VARVE_IO && may_refuse ? VARVE_OK : rc;
}

static void put_traces(const struct traces *traces, struct buf *out)
{
    int64_t next_in_run = 0;

    for (size_t i = 0; i < traces->count; i++) {
        const struct trace *trace = &traces->items[i];
        const char *comma = i ? "," : "";

        if (follows_a_gap(trace))
            buf_put_format(out, "%s%" PRId64 ">%" PRId64 ":", comma, trace->sequence_number,
                           trace->parent);
        else if (!i || (trace->hash && trace->sequence_number != next_in_run))
            buf_put_format(out, "%s%" PRId64 ":", comma, trace->sequence_number);
        next_in_run = trace->hash ? trace->sequence_number - 1 : 0;
        if (trace->hash)
            buf_put(out, trace->hash, HASH_LETTERS);
    }
}

static varve_status store_traces(struct transaction *transaction, const struct table_state *base,
                                 struct traces *traces, varve_error *err)
{
    struct buf text = {0};
    size_t hashes = 0;

    for (size_t i = 0; i < traces->count; i++)
        hashes += traces->items[i].hash != NULL;
    if (!hashes && !newest_traced(base->metadata))
        return VARVE_OK;
    if (hashes > BATCH_IDS_IN_PROPERTY)
        TRY(move_to_file(transaction, base, traces, err));
    put_traces(traces, &text);

    const char *value = buf_text(&text);
    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = transaction_set_property(transaction, PROPERTY_BATCH_IDS, value, err);
    buf_reset(&text);
    return rc;
}

static bool removes_snapshots(const struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->count.updates; i++) {
        if (transaction->updates[i].kind == UPDATE_REMOVE_SNAPSHOT)
            return true;
    }
    return false;
}

varve_status batch_ids_carry(struct transaction *transaction, const struct table_state *base,
                             bool makes_snapshot, varve_error *err)
{
    const struct metadata *metadata = base->metadata;
    const struct trace own = {MIN(metadata->last_sequence_number, INT64_MAX - 1) + 1,
                              metadata->snapshot ? metadata->snapshot->sequence_number : 0};
    const struct buf *shared = &transaction->shared_batch_ids;
    struct traces traces = {0};
    varve_status rc = VARVE_OK;

    if (!(makes_snapshot && (transaction->batch_id || shared->length || follows_a_gap(&own))) &&
        !removes_snapshots(transaction))
        return VARVE_OK;
    if (makes_snapshot && (transaction->batch_id || !shared->length))
        TRY_DONE(add_trace(&transaction->arena, &traces, own, transaction->batch_id, err));
    for (size_t at = 0; makes_snapshot && at < shared->length; at += HASH_LETTERS) {
        /* Only a snapshot's first trace tells its parent. */
        const struct trace trace = {own.sequence_number,
                                    traces.count ? own.sequence_number - 1 : own.parent,
                                    (const char *)shared->data + at};

        TRY_DONE(add_trace(NULL, &traces, trace, NULL, err));
    }
    TRY_DONE(trace_new_snapshots(&transaction->arena, metadata, &traces, err));
    TRY_DONE(add_stored_traces(metadata, &traces, err));
    if (traces.count)
        rc = store_traces(transaction, base, &traces, err);
done:
    mem_free(traces.items);
    return rc;
}
