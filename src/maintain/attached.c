#include "maintain/attached.h"

#include "base/mem.h"
#include "delta/checkpoint.h"
#include "maintain/derived.h"
#include "table/commit/batch_files.h"
#include "table/commit/transaction_file.h"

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

varve_status attached_batch_files(const struct table_state *state, struct intern *locations,
                                  varve_error *err)
{
    struct batch_files files;
    struct arena arena = {0};
    varve_status rc = batch_files_list(&arena, state->metadata, &files, err);

    for (size_t i = 0; rc == VARVE_OK && i < files.count; i++) {
        const char *location =
            batch_file_location(&arena, state->metadata->location, &files.items[i]);

        rc = location ? locations_add(locations, location, err) : error_no_memory(err);
    }
    arena_reset(&arena);
    return rc;
}

static varve_status verify_batch_files(const struct view *view, derived_finding report,
                                       void *context, varve_error *err)
{
    struct batch_files files;
    struct arena arena = {0};
    struct buf entries = {0};
    varve_error problem;
    varve_status rc = batch_files_list(&arena, view->metadata, &files, &problem);

    for (size_t i = 0; rc == VARVE_OK && i < files.count; i++) {
        buf_clear(&entries);
        rc = batch_file_read(view->state, &files.items[i], &entries, &problem);
    }
    buf_reset(&entries);
    arena_reset(&arena);
    if (rc == VARVE_NOT_FOUND || rc == VARVE_CORRUPT)
        return report(context, PROPERTY_BATCH_FILES, problem.message, err);
    return rc == VARVE_OK ? VARVE_OK : error_copy(err, &problem);
}

static const struct attachment attachments[] = {
    {.of_snapshot = transaction_file, .recognises = transaction_file_has_path},
    {.of_snapshot = timelake_index, .recognises = derived_path_is_of_snapshot},
    {.of_table = attached_batch_files,
     .recognises = batch_file_has_path,
     .verify = verify_batch_files},
    {.verify = derived_verify},
    {.of_table = delta_named_files},
};

const struct attachment *attachments_list(size_t *count)
{
    *count = COUNT_OF(attachments);
    return attachments;
}
