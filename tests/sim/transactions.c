/* Transactions: an intent of several steps, and what it must do to the rows. */
#include "api/table.h"
#include "base/mem.h"
#include "sim/sim.h"
#include "table/commit/draft.h"

#define MOST_STEPS 4

/* The rows that it sees after all its steps. */
static struct rows private_rows(struct sim *sim, const struct intent *intent, int64_t first_us)
{
    struct rows rows = rows_from(sim, &sim->commits[intent->read_version].rows, first_us);

    for (const struct intent *step = intent->steps; step < intent->steps + intent->step_count;
         step++) {
        struct rows read = rows_from(sim, &rows, first_us);

        if (step->kind)
            rows_apply(sim, &rows, step, &read, step->ingest_us);
        rows_reset(&read);
    }
    return rows;
}

static bool is_same_row(const struct row *a, const struct row *b)
{
    return readings_compare(&a->reading, &b->reading) == 0 && a->id == b->id &&
           a->ingest_us == b->ingest_us && !a->was_resent && !b->was_resent;
}

static bool has_same_reading(const struct row *a, const struct row *b)
{
    return readings_compare(&a->reading, &b->reading) == 0;
}

static bool has_same_key(const struct row *a, const struct row *b)
{
    return a->reading.device == b->reading.device && a->reading.time_us == b->reading.time_us;
}

static bool remove_one(struct rows *rows, const struct row *like,
                       bool (*matches)(const struct row *, const struct row *))
{
    for (size_t i = 0; i < rows->count; i++) {
        if (matches(&rows->items[i], like)) {
            rows->items[i] = rows->items[--rows->count];
            return true;
        }
    }
    return false;
}

/* Snapshot isolation: what it removed must still be there, and nobody has written what it adds. */
static void apply_difference(struct sim *sim, const struct intent *intent, struct commit *commit)
{
    const struct rows *read = &sim->commits[intent->read_version].rows;
    struct rows added = private_rows(sim, intent, commit->kept_from_us);
    bool is_isolated = true;

    for (const struct row *row = read->items; row < read->items + read->count; row++) {
        if (row->reading.time_us >= commit->kept_from_us && !remove_one(&added, row, is_same_row))
            is_isolated &= remove_one(&commit->rows, row, has_same_reading);
    }
    for (const struct row *row = added.items; row < added.items + added.count; row++) {
        is_isolated &=
            !sim->newest->contract.dedup || !remove_one(&commit->rows, row, has_same_key);
        rows_add(sim, &commit->rows, *row);
    }
    if (!is_isolated)
        sim_fail(sim, "version %zu undoes a write that it never saw", sim->version);
    rows_reset(&added);
}

void transaction_apply(struct sim *sim, const struct intent *intent, struct commit *commit)
{
    sim->stamp_is_low = false;
    for (size_t i = 0; i < intent->step_count; i++) {
        const struct intent *step = &intent->steps[i];

        commit->ingest_high_us = MAX(commit->ingest_high_us, step->ingest_us);
        if (intent->is_blind)
            rows_apply(sim, &commit->rows, step, &(struct rows){0}, step->ingest_us);
    }
    if (!intent->is_blind)
        apply_difference(sim, intent, commit);
    sim->tally.overtaken_transactions += intent->read_version + 1 < sim->version;

    struct rows all = commit->rows;
    commit->rows = rows_from(sim, &all, commit->kept_from_us);
    rows_sort(&commit->rows);
    rows_reset(&all);
}

void transaction_pick(struct sim *sim, struct intent *intent)
{
    intent->step_count = 1 + sim_pick(sim, MOST_STEPS);
    intent->is_blind = sim_pick(sim, 3) == 0;
    SIM_MUST(sim, MEM_NEW(intent->steps, intent->step_count, &err));

    /* The first has the batch id, so it must be sure to change something. */
    for (size_t i = 0; i < intent->step_count; i++)
        intent_pick(sim,
                    !i || intent->is_blind
                        ? INTENT_APPEND
                        : SIM_PICK_OF(sim, enum intent_kind, INTENT_APPEND, INTENT_DELETE,
                                      INTENT_UPDATE, INTENT_UPDATE, INTENT_OVERWRITE, INTENT_MERGE),
                    sim->newest->contract.dedup && sim_pick(sim, 3) == 0, &intent->steps[i]);
}

static varve_status read_own_writes(struct process *process, varve_table *table, varve_error *err)
{
    struct sim *sim = process->sim;
    const struct readings_query *query =
        SIM_PICK_OF(sim, const struct readings_query *, &READINGS_LATEST, &READINGS_TOTALS);
    const int64_t first_us = sim->commits[process->intent.read_version].kept_from_us;
    struct rows rows = private_rows(sim, &process->intent, first_us);
    struct commit expected = {.rows = rows_from(sim, &rows, first_us), .kept_from_us = first_us};
    struct readings scanned = {0};
    struct readings answer = {0};
    varve_view *view = NULL;
    varve_status rc;

    rows_sort(&expected.rows);
    TRY_DONE(varve_view_open(table, NULL, &view, err));
    TRY_DONE(query->read(view, &answer, err));
    TRY_DONE(READINGS_SCAN.read(view, &scanned, err));
    check_scan_of(sim, &expected, "a transaction", &scanned);
    check_query(sim, query, &answer, &scanned);
done:
    varve_view_close(view);
    readings_reset(&answer);
    readings_reset(&scanned);
    rows_reset(&expected.rows);
    rows_reset(&rows);
    return rc;
}

static varve_status take_steps(struct process *process, varve_table *table,
                               varve_change_result *result, varve_error *err)
{
    struct intent *intent = &process->intent;

    intent->read_version = (size_t)table->table->draft->start->version;
    for (size_t i = 0; i < intent->step_count && !result->duplicate; i++) {
        struct intent *step = &intent->steps[i];
        const varve_status rc =
            step->kind ? intent_call(process, table, step, !i, result, err) : VARVE_OK;
        const struct table_state *state = table->table->state;

        /* A write that is refused changes nothing, and the transaction goes on. */
        if (intent_is_past_retention(process->sim, step, rc, err))
            step->kind = INTENT_NONE;
        else
            TRY(rc);
        step->ingest_us = state->columns.ingest == COLUMN_NONE ? 0 : state->ingest_high_us;
    }
    return intent->is_blind || result->duplicate ? VARVE_OK : read_own_writes(process, table, err);
}

static varve_status run(struct process *process, bool commits, varve_change_result *result,
                        varve_error *err)
{
    varve_transaction_result outcome = {.struct_size = sizeof outcome};
    varve_transaction *transaction;
    varve_table *table = NULL;
    varve_status rc;

    TRY(varve_transaction_begin(process->lake, NULL, &transaction, err));
    TRY_DONE(varve_transaction_join(transaction, process->table, &table, err));
    TRY_DONE(take_steps(process, table, result, err));
    process_wait(process, SIM_PICK_OF(process->sim, int64_t, 0, 0, US_PER_SECOND, US_PER_MINUTE));
    if (commits && !result->duplicate)
        TRY_DONE(varve_transaction_commit(transaction, &outcome, err));
    result->maintenance = outcome.maintenance;
done:
    varve_table_close(table);
    varve_transaction_close(transaction);
    return rc;
}

/* If the one that is rolled back left a trace, the batch would land twice or be a duplicate. */
varve_status transaction_call(struct process *process, varve_change_result *result,
                              varve_error *err)
{
    if (sim_pick(process->sim, 4) == 0)
        TRY(run(process, false, &(varve_change_result){.struct_size = sizeof *result}, err));
    return run(process, true, result, err);
}
