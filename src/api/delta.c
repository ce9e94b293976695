#include "varve/delta.h"

#include "api/handles.h"
#include "base/json_writer.h"
#include "delta/publish.h"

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

static varve_status format_report(struct table *table, const struct delta_outcome *outcome,
                                  char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct table_state *state;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    json_begin_object(&json);
    json_member_text(&json, "table", table->name);
    json_member_text(&json, "location", state->metadata->location);
    json_member_int(&json, "delta_version", outcome->version);
    json_member_int(&json, "files", (int64_t)outcome->files);
    json_member_text(&json, "checkpoint", outcome->v2 ? "v2" : "classic");
    json_end_object(&json);
    table_state_release(state);

    const varve_status rc = buf_take_text(&text, out, err);
    buf_reset(&text);
    return rc;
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
    TRY_DONE(delta_enable(table->table, checkpoints, err));
    TRY_DONE(delta_sync(table->table, true, &outcome, err));
    if (report)
        TRY_DONE(format_report(table->table, &outcome, report, err));
done:
    return lake_finish_change(table, "publish", rc, err);
}

varve_status lake_finish_published_change(varve_table *table, const char *verb, varve_status status,
                                          varve_error *err)
{
    varve_error behind;

    TRY(lake_finish_change(table, verb, status, err));
    if (delta_catch_up(table->table, &behind) == VARVE_OK)
        return VARVE_OK;
    return error_set(err, VARVE_COMMIT_UNKNOWN, "%s %s: it is done, but %s", verb,
                     table->table->name, behind.message);
}
