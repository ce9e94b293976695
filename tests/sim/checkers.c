/* What must hold, whatever the faults. sim.h says what each checker promises. */
#include <inttypes.h>

#include "base/mem.h"
#include "lake/handles.h"
#include "sim/sim.h"
#include "support/table_files.h"

void check_outcome(struct process *process, size_t landed_before, varve_status rc,
                   bool is_duplicate)
{
    struct sim *sim = process->sim;
    const size_t landed_in = process->intent.landed_in;
    const bool landed_now = landed_in != landed_before;

    if (rc == VARVE_OK && !(is_duplicate ? landed_in != 0 : landed_now))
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
    const bool was_overtaken = err->code == VARVE_NOT_FOUND || err->code == VARVE_CONFLICT ||
                               err->code == VARVE_COMMIT_UNKNOWN;
    const bool is_injected = err->code == VARVE_IO || err->code == VARVE_COMMIT_UNKNOWN;
    const bool is_behind = !process->sees_all_commits && process->table &&
                           process->table->table->version.number < (int64_t)sim->version &&
                           !sim->is_calm;
    const bool has_cause = (process->met_failure && is_injected) ||
                           (err->code == VARVE_NOT_FOUND && is_behind) ||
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

void check_scan(struct sim *sim, size_t version, const struct readings *scanned)
{
    struct readings expected = history_rows(sim, version);
    struct readings kept = {0};
    varve_error why;

    for (size_t i = 0; i < scanned->count; i++) {
        if (scanned->rows[i].time_us >= sim->commits[version].kept_from_us)
            SIM_MUST(sim, readings_add(&kept, scanned->rows[i], &err));
    }
    if (!readings_equal(&kept, &expected, &why))
        sim_fail(sim, "a scan of version %zu gave %s", version, why.message);
    readings_reset(&kept);
    readings_reset(&expected);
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
    if (sim->newest && is_live(sim, location))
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
            !is_live(sim, location))
            sim_fail(sim, "%s is never cleaned up", location);
    }
    store_listing_reset(&listing);
}
