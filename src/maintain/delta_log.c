/* The upkeep of a published Delta log. */
#include "delta/checkpoint.h"
#include "delta/describe.h"
#include "delta/publish.h"
#include "maintain/expired_list.h"
#include "maintain/maintain.h"
#include "maintain/reach.h"

varve_status maintain_delta_log(struct table *table, const struct maintain_options *options,
                                struct maintain_report *report, varve_error *err)
{
    struct table_state *state = NULL;
    struct intern released = {0};
    struct delta_outcome outcome;
    varve_status rc;

    (void)report;
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    rc = VARVE_OK;
    if (options->dry_run || !properties_get(&state->metadata->properties, PROPERTY_DELTA_PUBLISH))
        goto done;

    /* Without a checkpoint, the log of a table that has gone quiet would hold old files for ever.
     */
    TRY_DONE(delta_sync(table, !options->routine, &outcome, err));
    TRY_DONE(delta_log_trim(state, &released, err));

    /* Cleanup passed over these while the log named them, so they are proposed again. */
    if (released.count && reach_may_delete(state))
        TRY_DONE(expired_list_propose(state, &released, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "keep the Delta log of %s", table->name);
    intern_reset(&released);
    table_state_release(state);
    return rc;
}
