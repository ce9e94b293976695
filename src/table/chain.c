#include "table/chain.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "table/commit/draft.h"

#include "base/time_text.h"
#include "table/commit/transaction_parts.h"

static bool parse_numbers(const char *text, int64_t *const *numbers, size_t count)
{
    for (size_t i = 0; text && i < count; i++) {
        const size_t length = strcspn(text, ",");

        if (!int64_parse(slice_of(text, length), numbers[i]))
            return false;
        text += length + (text[length] == ',');
    }
    return text && !*text;
}

/* The text holds the snapshot's own sequence number, in case another program copies it forward. */
static bool recorded_chain(const struct snapshot *snapshot, struct chain *chain)
{
    const char *text = properties_get(&snapshot->summary, SUMMARY_CHAIN);
    int64_t sequence_number;
    int64_t *const numbers[] = {&sequence_number, &chain->first_snapshot_id,
                                &chain->cut_sequence_number, &chain->cutoff_us};

    return parse_numbers(text, numbers, COUNT_OF(numbers)) &&
           sequence_number == snapshot->sequence_number;
}

/* The parent of another program's snapshot, if that carries on the parent's chain. */
static const struct snapshot *appended_to(const struct metadata *metadata,
                                          const struct snapshot *snapshot)
{
    const char *operation = properties_get(&snapshot->summary, "operation");
    const struct snapshot *parent = metadata_find_snapshot(metadata, snapshot->parent_id);

    if (!parent || !operation || strcmp(operation, "append") != 0 ||
        snapshot->sequence_number <= 0 || parent->sequence_number != snapshot->sequence_number - 1)
        return NULL;
    return parent;
}

struct chain chain_of(const struct metadata *metadata, const struct snapshot *snapshot)
{
    struct chain chain;

    while (!recorded_chain(snapshot, &chain)) {
        const struct snapshot *parent = appended_to(metadata, snapshot);

        if (!parent)
            return (struct chain){.first_snapshot_id = snapshot->id};
        snapshot = parent;
    }
    return chain;
}

bool chain_only_grew(const struct metadata *earlier, const struct metadata *later)
{
    if (!earlier->snapshot || !later->snapshot)
        return earlier->snapshot == later->snapshot;

    const struct chain before = chain_of(earlier, earlier->snapshot);
    const struct chain after = chain_of(later, later->snapshot);
    return earlier->snapshot->sequence_number <= later->snapshot->sequence_number &&
           before.first_snapshot_id == after.first_snapshot_id &&
           before.cut_sequence_number == after.cut_sequence_number;
}

bool snapshot_is(const struct snapshot *snapshot, const char *operation)
{
    const char *intent = properties_get(&snapshot->summary, SUMMARY_INTENT);
    const char *found = intent ? intent : properties_get(&snapshot->summary, "operation");

    return found && strcmp(found, operation) == 0;
}

bool snapshot_is_upkeep(const struct snapshot *snapshot)
{
    return snapshot_is(snapshot, "replace") ||
           properties_get(&snapshot->summary, SUMMARY_RETENTION_CUTOFF);
}

static int64_t clamp(int128 time)
{
    return (int64_t)MAX(MIN(time, INT64_MAX), INT64_MIN);
}

bool snapshot_changed_times(const struct snapshot *snapshot, int64_t *first_us, int64_t *last_us)
{
    const char *text = properties_get(&snapshot->summary, SUMMARY_CHANGED_MINUTES);
    int64_t id;
    int64_t first;
    int64_t last;
    int64_t *const numbers[] = {&id, &first, &last};

    if (!parse_numbers(text, numbers, COUNT_OF(numbers)) || id != snapshot->id || first > last)
        return false;
    *first_us = clamp((int128)first * US_PER_MINUTE);
    *last_us = clamp(((int128)last + 1) * US_PER_MINUTE - 1);
    return true;
}

bool snapshot_retention_cutoff(const struct snapshot *snapshot, int64_t *cutoff_us)
{
    const char *text = properties_get(&snapshot->summary, SUMMARY_RETENTION_CUTOFF);

    return text && int64_parse(slice_of_text(text), cutoff_us);
}

/* The only deletes that these commits add are masks, which hide rows that dedup drops anyway. */
static bool adds_only(const struct transaction *transaction, bool as_new_rows)
{
    for (size_t i = 0; i < transaction->count.added; i++) {
        const struct manifest_entry *entry = &transaction->added[i];

        if (entry->file.content == CONTENT_DATA &&
            (entry->sequence_number == SEQUENCE_PENDING) != as_new_rows)
            return false;
    }
    return true;
}

static bool carry_on(const struct transaction *transaction, int64_t sequence_number,
                     struct chain *chain)
{
    const struct properties summary = {transaction->summary, transaction->count.summary};
    const char *cutoff = properties_get(&summary, SUMMARY_RETENTION_CUTOFF);
    int64_t cutoff_us;

    if (transaction->operation == OPERATION_APPEND)
        return !transaction->removed.count && adds_only(transaction, true);
    if (transaction->operation == OPERATION_REPLACE)
        return adds_only(transaction, false);
    if (transaction->count.added || !cutoff || !int64_parse(slice_of_text(cutoff), &cutoff_us))
        return false;
    chain->cutoff_us = chain->cut_sequence_number ? MAX(chain->cutoff_us, cutoff_us) : cutoff_us;
    chain->cut_sequence_number = sequence_number;
    return true;
}

const char *chain_next_text(struct arena *arena, const struct transaction *transaction,
                            const struct metadata *base)
{
    const int64_t sequence_number = base->last_sequence_number + 1;
    struct chain chain = {.first_snapshot_id = transaction->snapshot_id};
    const bool leaves_table = transaction->table->draft && !transaction->table->draft->commits;

    if (!leaves_table && base->snapshot &&
        base->snapshot->sequence_number == base->last_sequence_number) {
        struct chain parents = chain_of(base, base->snapshot);

        if (carry_on(transaction, sequence_number, &parents))
            chain = parents;
    }
    return arena_format(arena, "%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, sequence_number,
                        chain.first_snapshot_id, chain.cut_sequence_number, chain.cutoff_us);
}
