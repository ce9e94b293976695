#include "maintain/attached.h"

#include "base/mem.h"
#include "maintain/derived.h"

/* Timelake would have deleted its index along with the snapshot that we expire. */
static varve_status timelake_index(const struct table_state *state, const struct snapshot *snapshot,
                                   struct intern *locations, varve_error *err)
{
    const char *location = derived_object_of(snapshot);

    (void)state;
    return location ? locations_add(locations, location, err) : VARVE_OK;
}

static const struct attachment attachments[] = {
    {.of_snapshot = timelake_index, .recognises = derived_path_is_of_snapshot},
    {.verify = derived_verify},
};

const struct attachment *attachments_list(size_t *count)
{
    *count = COUNT_OF(attachments);
    return attachments;
}
