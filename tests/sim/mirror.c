/* A consumer that keeps a copy of the table by its change feed. Any process may run it, and the
 * copy outlasts their crashes.
 *
 * Under some seeds a run changes the copy row by row, and may stop anywhere. Under the others it
 * stores the copy and its position at once, and runs may overlap. */
#include "column/arrow/stream.h"
#include "sim/sim.h"

#define CONSUMER "mirror"

static bool is_same_row(const struct sim *sim, const struct reading *a, const struct reading *b)
{
    if (sim->newest->contract.dedup)
        return a->device == b->device && a->time_us == b->time_us;
    return readings_compare(a, b) == 0;
}

static void apply_change(struct sim *sim, struct readings *copy, struct reading row, bool is_upsert)
{
    size_t at = 0;

    while (at < copy->count && !is_same_row(sim, &copy->rows[at], &row))
        at++;
    if (!is_upsert && !sim->mirror.goes_row_by_row &&
        (at == copy->count || readings_compare(&copy->rows[at], &row) != 0))
        sim_fail(sim, "the feed deletes " READING_FORMAT ", which the copy lacks",
                 READING_ARGS(&row));
    if (at < copy->count && (!is_upsert || sim->newest->contract.dedup))
        copy->rows[at] = copy->rows[--copy->count];
    if (is_upsert)
        SIM_MUST(sim, readings_add(copy, row, &err));
}

static varve_status apply_batch(struct sim *sim, const struct vector *batch, struct readings *copy,
                                varve_error *err)
{
    const struct vector *kinds = &batch->children[type_find_name(batch->type, VARVE_FEED_CHANGE)];
    struct readings rows = {0};
    const varve_status rc = readings_add_batch(batch, &rows, err);

    for (size_t i = 0; i < rows.count; i++)
        apply_change(sim, copy, rows.rows[i], vector_get(kinds, i).bytes.data[0] == 'u');
    readings_reset(&rows);
    return rc;
}

/* A worker stream, since the other kind joins small batches. */
static varve_status apply_changes(struct process *process, varve_changes *changes,
                                  struct readings *copy, bool *is_whole, varve_error *err)
{
    struct sim *sim = process->sim;
    struct batch_source *source = NULL;
    struct ArrowArrayStream stream;
    struct vector *batch = NULL;
    varve_scan *scan;
    varve_status rc;

    TRY(varve_changes_scan(changes, NULL, &scan, err));
    TRY_DONE(varve_scan_worker(scan, &stream, err));
    TRY_DONE(arrow_source_open(&stream, NULL, NULL, &source, err));
    do {
        TRY_DONE(source->next(source, &batch, err));
        if (batch && !process->crashed)
            TRY_DONE(apply_batch(sim, batch, copy, err));
    } while (batch && (sim->is_calm || sim_pick(sim, 10)));
    *is_whole = !batch && !process->crashed;
done:
    if (source)
        source->close(source);
    varve_scan_close(scan);
    return rc;
}

static varve_status run_once(struct process *process, bool *has_more, varve_error *err)
{
    struct sim *sim = process->sim;
    struct sim_mirror *mirror = &sim->mirror;
    const varve_changes_options options = {
        sizeof options, .consumer = CONSUMER, .hold_us = 36500 * US_PER_DAY,
        .has_after = !mirror->goes_row_by_row, .after = mirror->position};
    struct readings draft = {0};
    struct readings *copy = mirror->goes_row_by_row ? &mirror->copy : &draft;
    varve_changes *changes = NULL;
    bool is_whole = false;
    varve_status rc;

    *has_more = false;
    for (size_t i = 0; copy == &draft && i < mirror->copy.count; i++)
        TRY_DONE(readings_add(&draft, mirror->copy.rows[i], err));
    TRY_DONE(varve_changes_open(process->table, &options, &changes, err));
    TRY_DONE(apply_changes(process, changes, copy, &is_whole, err));
    sim->tally.mirror_runs_cut_short += !is_whole;
    if (!is_whole || mirror->position != options.after)
        goto done;
    readings_sort(copy);
    check_scan(sim, history_find(sim, varve_changes_snapshot_id(changes)), copy);
    sim->tally.mirror_runs++;
    if (copy == &draft) {
        const struct readings old = mirror->copy;

        mirror->copy = draft;
        mirror->position = varve_changes_position(changes);
        draft = old;
    }
    *has_more = varve_changes_has_more(changes);
    if (sim->is_calm && !*has_more &&
        varve_changes_snapshot_id(changes) != sim->commits[sim->version].snapshot_id)
        sim_fail(sim, "the feed ends short of the present");
    if (mirror->goes_row_by_row || sim_pick(sim, 2))
        rc = varve_changes_acknowledge(changes, err);
done:
    varve_changes_close(changes);
    readings_reset(&draft);
    return rc;
}

varve_status mirror_table(struct process *process, varve_error *err)
{
    struct sim *sim = process->sim;
    struct sim_mirror *mirror = &sim->mirror;
    varve_status rc = VARVE_OK;

    if (!mirror->runs_begun)
        mirror->goes_row_by_row = sim->newest->contract.dedup && sim_pick(sim, 2);
    if (mirror->goes_row_by_row && mirror->running)
        return VARVE_OK;

    const uint64_t number = ++mirror->runs_begun;
    const bool began_alone = mirror->running++ == 0;
    for (bool has_more = true; has_more && rc == VARVE_OK;)
        rc = run_once(process, &has_more, err);
    mirror->running--;

    /* Another run may take its place, and let go of what it reads. Nothing else may. */
    const bool was_alone = began_alone && number == mirror->runs_begun;
    if (rc == VARVE_NOT_FOUND && strstr(err->message, "expired") &&
        (was_alone || strstr(err->message, "the consumer")))
        sim_fail(sim, "a consumer has lost its snapshots: %s", err->message);
    return rc == VARVE_CONFLICT && !was_alone ? VARVE_OK : rc;
}
