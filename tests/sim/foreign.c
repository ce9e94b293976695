/* Files that users and other programs leave in the table's folders. Each holds its own name. */
#include <stdio.h>

#include "base/mem.h"
#include "sim/sim.h"

#define UUID "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"

/* A number goes between the two parts. The first is named as Varve names its own, so it can only
 * come before the table. The last would keep a table from being created, so it only comes after. */
static const char *const NAMES[][2] = {
    {"data/ts_day=2001-09-0", "/" UUID ".parquet"},
    {"readings-", ".csv"},
    {"export-", ".parquet"},
    {"data/mine-", ".parquet"},
    {"data/notes/", ".txt"},
    {"data/ts_day=2001-09-09/part-0000", "-" UUID "-c000.snappy.parquet"},
    {"data/ts_day=2001-09-09/upload-", ".tmp"},
    {"metadata/schema-", ".avro"},
    {"metadata/expired/todo-", ".list"},
    {"backup/metadata/snap-", "-" UUID ".avro"},
    {"metadata/v", ".metadata.json.bak"},
};

void foreign_add_file(struct sim *sim)
{
    const char *const *name = NAMES[sim_pick(sim, COUNT_OF(NAMES) - 1) + (sim->version > 0)];
    char location[256];
    uint32_t id;

    snprintf(location, sizeof location, SIM_FOLDER "/%s%" PRIu64 "%s", name[0], ++sim->names,
             name[1]);
    SIM_MUST(sim, store_put(sim->store, location, slice_of_text(location), &err));
    SIM_MUST(sim, intern_add(&sim->foreign, slice_of_text(location), &id, &err));
    if (!sim->version)
        sim->found_through_us = sim->now_us;
    sim->tally.foreign_files++;
}

bool foreign_has(const struct sim *sim, const char *location)
{
    return intern_find(&sim->foreign, slice_of_text(location), NULL);
}

bool foreign_may_have(const struct sim *sim, const struct store_object *object)
{
    return foreign_has(sim, object->location) || object->modified_us <= sim->found_through_us;
}

void check_foreign_files(struct sim *sim, bool is_dropped)
{
    struct store_listing listing = {0};
    struct buf bytes = {0};
    uint32_t found = 0;

    SIM_MUST(sim, store_list(sim->store, SIM_FOLDER, "", true, &listing, &err));
    for (size_t i = 0; i < listing.count; i++) {
        const char *location = listing.objects[i].location;

        if (foreign_has(sim, location)) {
            SIM_MUST(sim, store_get(sim->store, location, &bytes, &err));
            found += slice_equal(buf_slice(&bytes), slice_of_text(location));
        } else if (is_dropped && !foreign_may_have(sim, &listing.objects[i])) {
            sim_fail(sim, "%s is left after the drop", location);
        }
    }
    if (found != sim->foreign.count)
        sim_fail(sim, "a file that is not the table's is gone or changed");
    buf_reset(&bytes);
    store_listing_reset(&listing);
}
