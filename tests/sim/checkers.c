/* What must hold, whatever the faults. sim.h says what each checker promises. */
#include <inttypes.h>
#include <stdio.h>

#include "api/table.h"
#include "base/limits.h"
#include "base/mem.h"
#include "scan/scan.h"
#include "sim/sim.h"
#include "support/table_files.h"
#include "table/commit/orphan_fence.h"
#include "table/lineage.h"

/* Whether at some version since the operation began, a change would have found no row. */
static bool could_find_nothing(const struct process *process)
{
    const struct sim *sim = process->sim;

    for (size_t version = process->version_at_start; version <= sim->version; version++) {
        if (!rows_match(&sim->commits[version].rows, &process->intent.condition))
            return !process->intent.rows.count && !process->intent.step_count;
    }
    return false;
}

void check_outcome(struct process *process, size_t landed_before, varve_status rc,
                   bool is_duplicate)
{
    struct sim *sim = process->sim;
    const size_t landed_in = process->intent.landed_in;
    const bool landed_now = landed_in != landed_before;

    if (rc == VARVE_OK &&
        !(is_duplicate ? landed_in != 0 : landed_now || could_find_nothing(process)))
        sim_fail(sim, "a change by p%d was acknowledged but never committed", process->number);
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN && landed_now)
        sim_fail(sim, "version %zu was committed, but its writer was told \"%s\"", landed_in,
                 varve_status_name(rc));
    if (rc == VARVE_OK)
        process->version_seen = MAX(process->version_seen, landed_in);
}

void check_failure(struct process *process, const char *operation, const varve_error *err)
{
    struct sim *sim = process->sim;

    /* An append needs only its own files, and those can go only as orphans. */
    const bool has_its_files = process->intent.kind == INTENT_APPEND &&
                               (!strcmp(operation, "append") || !strcmp(operation, "resend")) &&
                               orphan_fence_of(sim->newest) == process->orphan_fence_at_start;
    const bool lacks_file = err->code == VARVE_NOT_FOUND && !has_its_files;
    const bool was_overtaken =
        lacks_file || err->code == VARVE_CONFLICT || err->code == VARVE_COMMIT_UNKNOWN;
    const bool is_injected = err->code == VARVE_IO || err->code == VARVE_COMMIT_UNKNOWN;
    const bool is_behind = !process->sees_all_commits && process->table &&
                           process->table->table->version.number < (int64_t)sim->version &&
                           !sim->is_calm;
    const bool was_outrun = err->code == VARVE_CONFLICT && process->intent.kind > INTENT_APPEND &&
                            sim->version >= process->version_at_start + LIMIT_CHANGE_TRIES;
    const bool met_writer = err->code == VARVE_CONFLICT && process->intent.step_count &&
                            !process->intent.is_blind && sim->version > process->version_at_start;
    const bool was_rewritten = err->code == VARVE_CONFLICT &&
                               (strstr(err->message, "overwrite") == err->message ||
                                strstr(err->message, "merge") == err->message) &&
                               sim->last_rewrite > process->version_at_start;
    const bool has_cause = (process->met_failure && is_injected) || was_outrun || was_rewritten ||
                           met_writer || (lacks_file && is_behind) ||
                           (was_overtaken && sim->upsets > process->upsets_at_start);

    sim_trace(process, "%s fails: %s", operation, err->message);
    if (!has_cause || !*err->message)
        sim_fail(sim, "%s by p%d failed for no good reason (%s): %s", operation, process->number,
                 varve_status_name(err->code), err->message);
}

size_t check_view(struct process *process, const varve_view *view)
{
    struct sim *sim = process->sim;
    const int64_t snapshot_id = varve_view_snapshot_id(view);
    const size_t version = history_find(sim, snapshot_id);
    const size_t least =
        process->sees_all_commits ? process->version_at_start : process->version_seen;

    if (!version)
        sim_fail(sim, "p%d sees snapshot %" PRId64 ", which was never committed", process->number,
                 snapshot_id);
    else if (version < least)
        sim_fail(sim, "p%d sees version %zu after version %zu", process->number, version, least);

    /* Versions that share a snapshot cannot be told apart. */
    while (process->version_seen < version &&
           sim->commits[process->version_seen].snapshot_id != snapshot_id)
        process->version_seen++;
    return version;
}

void check_scan_of(struct sim *sim, const struct commit *commit, const char *what,
                   const struct readings *scanned)
{
    struct readings expected = rows_readings(sim, &commit->rows);
    struct readings kept = {0};
    varve_error why;

    for (size_t i = 0; i < scanned->count; i++) {
        if (scanned->rows[i].time_us >= commit->kept_from_us)
            SIM_MUST(sim, readings_add(&kept, scanned->rows[i], &err));
    }
    if (!readings_equal(&kept, &expected, &why))
        sim_fail(sim, "a scan of %s gave %s", what, why.message);
    readings_reset(&kept);
    readings_reset(&expected);
}

void check_scan(struct sim *sim, size_t version, const struct readings *scanned)
{
    char what[32];

    snprintf(what, sizeof what, "version %zu", version);
    check_scan_of(sim, &sim->commits[version], what, scanned);
}

/* Without dedup, any row of a device's newest time is a right answer. */
static void settle_ties(const struct readings *answer, const struct readings *scanned,
                        struct readings *expected)
{
    for (size_t i = 0; i < MIN(answer->count, expected->count); i++) {
        for (const struct reading *row = scanned->rows; row < scanned->rows + scanned->count;
             row++) {
            if (row->device == expected->rows[i].device &&
                row->time_us == expected->rows[i].time_us &&
                memcmp(row, &answer->rows[i], sizeof *row) == 0)
                expected->rows[i] = *row;
        }
    }
}

void check_query(struct sim *sim, const struct readings_query *query, struct readings *answer,
                 const struct readings *scanned)
{
    struct readings expected = {0};
    varve_error why;

    SIM_MUST(sim, query->derive(scanned, &expected, &err));
    if (query == &READINGS_LATEST)
        settle_ties(answer, scanned, &expected);
    if (!readings_equal(answer, &expected, &why))
        sim_fail(sim, "\"%s\" disagrees with the scan: %s", query->name, why.message);
    readings_reset(&expected);
}

/* The rows of a commit. */

static varve_status add_stored_rows(struct sim *sim, const struct view *view,
                                    const struct vector *batch, struct rows *rows, varve_error *err)
{
    const int ingest = view->ingest ? type_find_id(batch->type, view->ingest->id) : -1;
    const int id = type_find_id(batch->type, LINEAGE_ROW_ID->id);
    struct readings readings = {0};
    const varve_status rc = readings_add_batch(batch, &readings, err);

    for (size_t i = 0; i < readings.count; i++) {
        const struct value row_id = id < 0 ? VALUE_NULL : vector_get(&batch->children[id], i);

        rows_add(sim, rows,
                 (struct row){readings.rows[i],
                              ingest < 0 ? 0 : vector_get(&batch->children[ingest], i).integer,
                              row_id.is_null ? ROW_ID_NONE : row_id.integer});
    }
    readings_reset(&readings);
    return rc;
}

static varve_status read_stored_rows(struct sim *sim, bool with_dedup, struct rows *rows,
                                     varve_error *err)
{
    struct contract contract = sim->newest->contract;
    struct view view = {0};
    struct scan_request request = {.view = &view, .any_order = true};
    struct batch_source *source = NULL;
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    contract.read_dedup &= with_dedup;
    TRY_DONE(view_init(&view, sim->newest, &contract, err));
    TRY_DONE(lineage_schema(&view.arena, view.metadata, view.schema, &request.columns, err));
    TRY_DONE(scan_open(&request, &read, err));
    TRY_DONE(parted_read_into_source(read, NULL, &source, err));
    do {
        TRY_DONE(source->next(source, &batch, err));
        if (batch)
            TRY_DONE(add_stored_rows(sim, &view, batch, rows, err));
    } while (batch);
    sim->tally.masked_snapshots[view.metadata->format_version > 2] +=
        view.deletes && view.deletes->count;

done:
    if (source)
        source->close(source);
    view_reset(&view);
    return rc;
}

struct rows read_newest_rows(struct sim *sim, bool with_dedup)
{
    struct rows rows = {0};

    SIM_MUST(sim, read_stored_rows(sim, with_dedup, &rows, &err));
    rows_sort(&rows);
    return rows;
}

void check_row_identities(struct sim *sim, const struct rows *stored, struct rows *expected)
{
    const bool has_ids = sim->newest->metadata->format_version >= 3;
    const int64_t first_new_id = sim->next_row_id;

    for (size_t i = 0; i < stored->count; i++) {
        const struct row *row = &stored->items[i];
        struct row *known = &expected->items[i];
        const bool may_be_new = known->id == ROW_ID_NONE || known->was_resent;
        const bool is_old = row->id == known->id && known->id != ROW_ID_NONE;

        if (has_ids && !is_old && !(may_be_new && row->id >= first_new_id))
            sim_fail(sim, "in version %zu " READING_FORMAT " has the id %" PRId64 " after %" PRId64,
                     sim->version, READING_ARGS(&row->reading), row->id, known->id);
        for (size_t j = 0; has_ids && !is_old && j < i; j++) {
            if (stored->items[j].id == row->id)
                sim_fail(sim, "in version %zu two rows have the id %" PRId64, sim->version,
                         row->id);
        }
        if (known->was_resent
                ? row->ingest_us < known->ingest_us && !sim->newest->contract.mask_replaced &&
                      !sim->stamp_is_low && sim->newest->contract.dedup_rule == DEDUP_LAST
                : row->ingest_us != known->ingest_us)
            sim_fail(sim, "in version %zu " READING_FORMAT " has another ingest time", sim->version,
                     READING_ARGS(&row->reading));
        sim->tally.row_ids += is_old;
        sim->tally.resent_rows += known->was_resent;
        sim->next_row_id = MAX(sim->next_row_id, row->id + 1);
        *known = *row;
    }
}

/* Files. */

static bool is_live(struct sim *sim, const char *location)
{
    const struct metadata *metadata = sim->newest->metadata;
    uint32_t id;

    if (!sim->live.count) {
        SIM_MUST(sim, intern_add(&sim->live, table_files_key(metadata->file), &id, &err));
        for (size_t i = 0; i < metadata->snapshot_count; i++)
            SIM_MUST(sim,
                     table_files_needed(sim->newest, metadata->snapshots[i], &sim->live, &err));
    }
    return intern_find(&sim->live, table_files_key(location), NULL);
}

void check_deletion(struct sim *sim, const char *location)
{
    if (foreign_has(sim, location))
        sim_fail(sim, "%s was deleted, though it is not the table's", location);
    if (sim->newest && !sim->is_dropping && is_live(sim, location))
        sim_fail(sim, "%s was deleted, though version %zu needs it", location, sim->version);
}

void check_files_exist(struct sim *sim)
{
    const struct metadata *metadata = sim->newest->metadata;
    struct intern reach = {0};
    struct store_object object;

    if (metadata->snapshot)
        SIM_MUST(sim, table_files_needed(sim->newest, metadata->snapshot, &reach, &err));
    for (uint32_t i = 0; i < reach.count; i++) {
        const char *location = (const char *)intern_key(&reach, i).data;

        if (store_stat(sim->store, location, &object, NULL) != VARVE_OK)
            sim_fail(sim, "%s was committed without %s", metadata->file, location);
    }
    intern_reset(&reach);
}

void check_no_garbage(struct sim *sim)
{
    struct store_listing listing = {0};

    SIM_MUST(sim, store_list(sim->store, SIM_FOLDER, "", true, &listing, &err));
    for (size_t i = 0; i < listing.count; i++) {
        const char *location = listing.objects[i].location;

        if ((strstr(location, ".parquet") || strstr(location, ".avro") ||
             strstr(location, ".puffin")) &&
            !is_live(sim, location) && !foreign_may_have(sim, &listing.objects[i]))
            sim_fail(sim, "%s is never cleaned up", location);
    }
    store_listing_reset(&listing);
}
