/* Objects that belong to a table although no manifest names them: indexes, logs of other formats,
 * the files of open transactions.
 *
 * This is the one place where a feature meets cleanup and `check`. It adds a row to the table in
 * attached.c, and gives whichever of the four functions it needs. An object that no row recognises
 * is never taken for an orphan. */
#ifndef MAINTAIN_ATTACHED_H
#define MAINTAIN_ATTACHED_H

#include "base/intern.h"
#include "maintain/derived.h"

struct attachment {
    /* Adds the locations that one snapshot needs. They are deleted once no kept snapshot does. */
    varve_status (*of_snapshot)(const struct table_state *state, const struct snapshot *snapshot,
                                struct intern *locations, varve_error *err);

    /* Adds locations that must stay whatever has expired; data files may be among them. An error
     * stops the cleanup. */
    varve_status (*of_table)(const struct table_state *state, struct intern *locations,
                             varve_error *err);

    /* Whether a path below the table's folder, such as "metadata/x", is the feature's to delete as
     * an orphan when neither function above names it. */
    bool (*recognises)(const char *path);

    /* Reports each object that is damaged or disagrees with the view's rows. */
    varve_status (*verify)(const struct view *view, derived_finding report, void *context,
                           varve_error *err);
};

const struct attachment *attachments_list(size_t *count);

/* The `of_table` of the one attachment that cannot be made again. */
varve_status attached_batch_files(const struct table_state *state, struct intern *locations,
                                  varve_error *err);

/* For the first two functions. The set's keys end in their zero byte. */
static inline varve_status locations_add(struct intern *locations, const char *location,
                                         varve_error *err)
{
    uint32_t id;

    return intern_add(locations, slice_of(location, strlen(location) + 1), &id, err);
}

/* Valid until the next addition. */
static inline const char *locations_get(const struct intern *locations, uint32_t id)
{
    return (const char *)intern_key(locations, id).data;
}

#endif
