#include "maintain/attached.h"

#include "base/mem.h"
#include "delta/checkpoint.h"
#include "maintain/derived.h"
#include "table/transaction_file.h"

/* Timelake would have deleted its index along with the snapshot that we expire. */
static varve_status timelake_index(const struct table_state *state, const struct snapshot *snapshot,
                                   struct intern *locations, varve_error *err)
{
    const char *location = derived_object_of(snapshot);

    (void)state;
    return location ? locations_add(locations, location, err) : VARVE_OK;
}

static varve_status transaction_file(const struct table_state *state,
                                     const struct snapshot *snapshot, struct intern *locations,
                                     varve_error *err)
{
    struct arena arena = {0};
    const char *location;
    varve_status rc = transaction_file_locate(state->metadata, snapshot, &arena, &location, err);

    if (rc == VARVE_OK && location)
        rc = locations_add(locations, location, err);
    arena_reset(&arena);
    return rc;
}

static const struct attachment attachments[] = {
    {.of_snapshot = transaction_file, .recognises = transaction_file_has_path},
    {.of_snapshot = timelake_index, .recognises = derived_path_is_of_snapshot},
    {.verify = derived_verify},
    {.of_table = delta_named_files},
};

const struct attachment *attachments_list(size_t *count)
{
    *count = COUNT_OF(attachments);
    return attachments;
}
