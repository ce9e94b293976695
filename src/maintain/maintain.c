#include "maintain/maintain.h"

varve_status maintain_view(struct table *table, struct view *view, varve_error *err)
{
    struct table_state *state;

    *view = (struct view){0};
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));

    struct contract contract = state->contract;
    contract.read_dedup = contract.dedup;
    const varve_status rc = view_init(view, state, &contract, err);
    table_state_release(state);
    return rc;
}

static varve_status check_writable(struct table *table, int64_t max_age_us, varve_error *err)
{
    struct table_state *state;

    TRY(table_current(table, max_age_us, &state, err));
    const varve_status rc = table_state_check_writable(state, err);
    table_state_release(state);
    return rc;
}

varve_status maintain_table(struct table *table, const struct maintain_options *options,
                            struct maintain_report *report, varve_error *err)
{
    TRY(check_writable(table, options->routine ? TABLE_AGE_ANY : TABLE_AGE_FRESH, err));
    if (!options->skip_retention)
        TRY(maintain_retention(table, options, report, err));
    if (!options->skip_compaction)
        TRY(maintain_compaction(table, options, report, err));
    return VARVE_OK;
}
