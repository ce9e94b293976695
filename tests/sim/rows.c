/* What the manual says that appends, deletes, updates, merges and overwrites do to a table's rows.
 */
#include <stdlib.h>

#include "base/mem.h"
#include "sim/sim.h"

void rows_reset(struct rows *rows)
{
    mem_free(rows->items);
    *rows = (struct rows){0};
}

void rows_add(struct sim *sim, struct rows *rows, struct row row)
{
    SIM_MUST(sim, MEM_GROW(rows->items, rows->capacity, rows->count + 1, &err));
    rows->items[rows->count++] = row;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    const int order = readings_compare(&a->reading, &b->reading);

    if (!order && a->ingest_us != b->ingest_us)
        return a->ingest_us < b->ingest_us ? -1 : 1;
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

void rows_sort(struct rows *rows)
{
    if (rows->count)
        qsort(rows->items, rows->count, sizeof *rows->items, compare_rows);
}

struct rows rows_from(struct sim *sim, const struct rows *rows, int64_t first_us)
{
    struct rows kept = {0};

    for (size_t i = 0; i < rows->count; i++) {
        if (rows->items[i].reading.time_us >= first_us)
            rows_add(sim, &kept, rows->items[i]);
    }
    return kept;
}

struct readings rows_readings(struct sim *sim, const struct rows *rows)
{
    struct readings readings = {0};

    for (size_t i = 0; i < rows->count; i++)
        SIM_MUST(sim, readings_add(&readings, rows->items[i].reading, &err));
    return readings;
}

bool rows_equal(struct sim *sim, const struct rows *actual, const struct rows *expected,
                varve_error *why)
{
    struct readings first = rows_readings(sim, actual);
    struct readings second = rows_readings(sim, expected);
    const bool are_equal = readings_equal(&first, &second, why);

    readings_reset(&first);
    readings_reset(&second);
    return are_equal;
}

/* A null value is below every bound but the lowest, which stands for none. */
static bool passes(const struct reading *row, const struct condition *condition)
{
    const struct reading *least = &condition->least;
    const struct reading *most = &condition->most;

    return row->device >= least->device && row->device <= most->device &&
           row->time_us >= least->time_us && row->time_us <= most->time_us &&
           row->batch >= least->batch && row->batch <= most->batch && row->value >= least->value;
}

bool rows_match(const struct rows *rows, const struct condition *condition)
{
    for (size_t i = 0; i < rows->count; i++) {
        if (passes(&rows->items[i].reading, condition))
            return true;
    }
    return false;
}

static struct row *find_copy(struct rows *rows, struct reading reading)
{
    for (struct row *row = rows->items; row < rows->items + rows->count; row++) {
        if (row->reading.device == reading.device && row->reading.time_us == reading.time_us)
            return row;
    }
    return NULL;
}

/* With masks the order of commits decides, and without them that of ingest times. */
static void meet_later_copy(const struct sim *sim, struct row *row, struct row later)
{
    const struct contract *contract = &sim->newest->contract;
    const enum dedup_rule rule = contract->dedup_rule;
    const bool is_later =
        contract->mask_replaced || sim->stamp_is_low || later.ingest_us >= row->ingest_us;

    if (rule == DEDUP_MERGE && later.reading.value == READINGS_NULL)
        later.reading.value = row->reading.value;
    if (rule == DEDUP_MERGE || is_later == (rule == DEDUP_LAST))
        *row = later;
}

static void add_rows(struct sim *sim, struct rows *rows, const struct readings *added,
                     int64_t ingest_us)
{
    const enum dedup_rule rule = sim->newest->contract.dedup_rule;
    struct rows batch = {0};

    for (size_t i = 0; i < added->count; i++) {
        const struct row later = {added->rows[i], ingest_us, ROW_ID_NONE};
        struct row *row = rule == DEDUP_NONE ? NULL : find_copy(&batch, later.reading);

        if (row)
            meet_later_copy(sim, row, later);
        else
            rows_add(sim, &batch, later);
    }
    for (const struct row *later = batch.items; later < batch.items + batch.count; later++) {
        struct row *row = rule == DEDUP_NONE ? NULL : find_copy(rows, later->reading);
        struct row met = row ? *row : *later;

        meet_later_copy(sim, &met, *later);
        if (!row)
            rows_add(sim, rows, *later);
        else if (readings_compare(&met.reading, &row->reading) != 0)
            *row = met;
        else if (met.id != row->id || met.ingest_us != row->ingest_us)
            row->was_resent = true;
    }
    rows_reset(&batch);
}

/* Moves one row with this reading out of `rows`. */
static bool take_row(struct rows *rows, const struct reading *reading, struct row *out)
{
    for (size_t i = 0; i < rows->count; i++) {
        if (readings_compare(&rows->items[i].reading, reading) == 0) {
            *out = rows->items[i];
            rows->items[i] = rows->items[--rows->count];
            return true;
        }
    }
    return false;
}

/* Whatever it read, a merge must act as if it had come last. */
static void merge_rows(struct sim *sim, struct rows *rows, const struct intent *intent,
                       int64_t ingest_us)
{
    for (size_t i = 0; i < intent->rows.count; i++) {
        struct reading reading = intent->rows.rows[i];
        struct row *row = find_copy(rows, reading);

        if (row && intent->keeps_value)
            reading.value = row->reading.value;
        if (row)
            row->reading = reading;
        else
            rows_add(sim, rows, (struct row){reading, ingest_us, ROW_ID_NONE});
    }
    rows_sort(rows);
}

bool rows_apply(struct sim *sim, struct rows *rows, const struct intent *intent,
                const struct rows *read, int64_t ingest_us)
{
    struct rows updated = {0};
    bool has_all = true;

    if (intent->kind == INTENT_MERGE) {
        merge_rows(sim, rows, intent, ingest_us);
        return true;
    }
    for (size_t i = 0; intent->kind != INTENT_APPEND && has_all && i < read->count; i++) {
        struct row row;

        if (!passes(&read->items[i].reading, &intent->condition))
            continue;
        has_all = take_row(rows, &read->items[i].reading, &row);
        row.reading.value = intent->value;
        if (has_all && intent->kind == INTENT_UPDATE)
            rows_add(sim, &updated, row);
    }
    for (size_t i = 0; i < updated.count; i++)
        rows_add(sim, rows, updated.items[i]);
    rows_reset(&updated);
    add_rows(sim, rows, &intent->rows, ingest_us);
    rows_sort(rows);
    return has_all;
}
