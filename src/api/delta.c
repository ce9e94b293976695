#include "varve/delta.h"

#include "api/table.h"
#include "delta/publish.h"
#include "table/commit/draft.h"

static varve_status parse_checkpoints(const char *text, enum delta_checkpoints *out,
                                      varve_error *err)
{
    if (!text)
        *out = CHECKPOINTS_AS_BEFORE;
    else if (strcmp(text, "classic") == 0)
        *out = CHECKPOINTS_CLASSIC;
    else if (strcmp(text, "v2") == 0)
        *out = CHECKPOINTS_V2;
    else
        return error_set(err, VARVE_INVALID, "checkpoint must be classic or v2, not \"%s\"", text);
    return VARVE_OK;
}

varve_status varve_table_publish_delta(varve_table *table, const varve_delta_options *given,
                                       char **report, varve_error *err)
{
    enum delta_checkpoints checkpoints;
    struct delta_outcome outcome;
    varve_delta_options options;
    varve_status rc;

    if (report)
        *report = NULL;
    TRY_DONE(options_read(given, &options, sizeof options, err));
    TRY_DONE(parse_checkpoints(options.checkpoint, &checkpoints, err));
    TRY_DONE(table_refuse_draft(table->table, "a Delta log", err));
    TRY_DONE(delta_enable(table->table, checkpoints, err));
    TRY_DONE(delta_sync(table->table, true, &outcome, err));
    if (report)
        TRY_DONE(delta_outcome_format(table->table, &outcome, report, err));
done:
    return upkeep_finish_change(table->table, "publish", rc, err);
}
