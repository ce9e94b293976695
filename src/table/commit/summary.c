/* The summary of a new snapshot. Timelake trusts the totals, so they are always written. */
#include <inttypes.h>

#include "base/mem.h"
#include "table/chain.h"
#include "table/commit/batch_ids.h"
#include "table/commit/next_snapshot.h"
#include "table/exactness.h"

#define MOST_OWN_KEYS 24

struct summary {
    struct arena *arena;
    varve_property *items;
    size_t count;
    bool failed;
};

/* A key that is set again takes the later value. */
static void put_text(struct summary *summary, const char *name, const char *value)
{
    size_t i = 0;

    while (i < summary->count && strcmp(summary->items[i].name, name) != 0)
        i++;
    summary->items[i] = (varve_property){name, value};
    summary->count = MAX(summary->count, i + 1);
    summary->failed |= !value;
}

static void put_number(struct summary *summary, const char *name, int64_t number)
{
    put_text(summary, name, arena_format(summary->arena, "%" PRId64, number));
}

static void put_change(struct summary *summary, const char *name, int64_t number)
{
    if (number)
        put_number(summary, name, number);
}

/* Unsigned, because another program's totals may be anything. */
static void put_total(struct summary *summary, const char *name, int64_t before, int64_t added,
                      int64_t removed)
{
    put_number(summary, name, (int64_t)((uint64_t)before + (uint64_t)added - (uint64_t)removed));
}

static void add_to(int64_t *total, int64_t number)
{
    *total = (int64_t)((uint64_t)*total + (uint64_t)number);
}

void file_totals_add(struct file_totals *totals, const struct data_file *file)
{
    int64_t *const rows[] = {
        [CONTENT_DATA] = &totals->rows,
        [CONTENT_POSITION_DELETES] = &totals->position_deletes,
        [CONTENT_EQUALITY_DELETES] = &totals->equality_deletes,
    };

    add_to(file->content == CONTENT_DATA ? &totals->files : &totals->delete_files, 1);
    add_to(rows[file->content], file->record_count);
    add_to(&totals->bytes, data_file_bytes(file));
}

static void put_delete_counts(struct summary *summary, const struct file_totals *before,
                              const struct file_totals *added, const struct file_totals *removed)
{
    put_change(summary, "added-delete-files", added->delete_files);
    put_change(summary, "added-position-deletes", added->position_deletes);
    put_change(summary, "added-equality-deletes", added->equality_deletes);
    put_change(summary, "removed-delete-files", removed->delete_files);
    put_change(summary, "removed-position-deletes", removed->position_deletes);
    put_change(summary, "removed-equality-deletes", removed->equality_deletes);
    put_total(summary, "total-delete-files", before->delete_files, added->delete_files,
              removed->delete_files);
    put_total(summary, "total-position-deletes", before->position_deletes, added->position_deletes,
              removed->position_deletes);
    put_total(summary, "total-equality-deletes", before->equality_deletes, added->equality_deletes,
              removed->equality_deletes);
}

static void put_counts(struct summary *summary, const struct transaction *transaction,
                       const struct next_snapshot *next)
{
    const struct file_totals *before = &next->before;
    const struct file_totals *removed = &next->removed;
    struct file_totals added = {0};

    for (size_t i = 0; i < transaction->count.added; i++)
        file_totals_add(&added, &transaction->added[i].file);
    put_change(summary, "added-data-files", added.files);
    put_change(summary, "added-records", added.rows);
    put_change(summary, "added-files-size", added.bytes);
    put_change(summary, "deleted-data-files", removed->files);
    put_change(summary, "deleted-records", removed->rows);
    put_change(summary, "removed-files-size", removed->bytes);
    put_total(summary, "total-data-files", before->files, added.files, removed->files);
    put_total(summary, "total-records", before->rows, added.rows, removed->rows);
    put_total(summary, "total-files-size", before->bytes, added.bytes, removed->bytes);
    put_delete_counts(summary, before, &added, removed);
}

static const char *operation_name(enum operation operation)
{
    static const char *const operations[] = {
        [OPERATION_APPEND] = "append",
        [OPERATION_REPLACE] = "replace",
        [OPERATION_OVERWRITE] = "overwrite",
        [OPERATION_DELETE] = "delete",
    };

    return operations[operation];
}

/* To other engines an append promises that no row was deleted, and a replace that none changed. */
static bool hides_copies(const struct transaction *transaction)
{
    const struct properties summary = {transaction->summary, transaction->count.summary};

    if (transaction->operation == OPERATION_REPLACE &&
        properties_get(&summary, SUMMARY_REPLACED_ROWS))
        return true;
    return (transaction->operation == OPERATION_APPEND ||
            transaction->operation == OPERATION_REPLACE) &&
           transaction_adds_deletes(transaction);
}

const char *transaction_label(const struct transaction *transaction)
{
    return operation_name(hides_copies(transaction) ? OPERATION_OVERWRITE : transaction->operation);
}

varve_status next_snapshot_summarise(const struct transaction *transaction,
                                     const struct table_state *base, struct next_snapshot *next,
                                     varve_error *err)
{
    const int64_t ingest_high_us = MAX(base->ingest_high_us, transaction->ingest_us);
    struct summary summary = {.arena = &next->arena};

    TRY(ARENA_NEW(&next->arena, summary.items, MOST_OWN_KEYS + transaction->count.summary, err));

    put_text(&summary, "operation", transaction_label(transaction));
    if (hides_copies(transaction))
        put_text(&summary, SUMMARY_INTENT, operation_name(transaction->operation));
    if (exact_through(base->metadata) >= 0)
        put_number(&summary, SUMMARY_EXACT_THROUGH, exact_through(base->metadata));
    put_counts(&summary, transaction, next);
    if (transaction->batch_id)
        put_text(&summary, SUMMARY_BATCH_ID, transaction->batch_id);
    if (base->columns.ingest != COLUMN_NONE && ingest_high_us != INGEST_NONE)
        put_number(&summary, SUMMARY_INGEST_HIGH, ingest_high_us);
    if (base->columns.time != COLUMN_NONE)
        put_text(&summary, SUMMARY_CHAIN,
                 chain_next_text(&next->arena, transaction, base->metadata));
    for (size_t i = 0; i < transaction->count.summary; i++)
        put_text(&summary, transaction->summary[i].name, transaction->summary[i].value);
    next->snapshot.summary = (struct properties){summary.items, summary.count};
    return summary.failed ? error_no_memory(err) : VARVE_OK;
}
