#include "text/time/untimed.h"

#include "base/mem.h"

struct series_state {
    int64_t ticks;
    uint64_t fields; /* Those given at this tick, a bit for each, wrapping around. */
};

void untimed_reset(struct untimed *untimed)
{
    intern_reset(&untimed->series);
    buf_reset(&untimed->states);
    buf_reset(&untimed->key);
    *untimed = (struct untimed){0};
}

static uint64_t fields_of(const struct plan *plan, const struct vector *batch, size_t row)
{
    uint64_t fields = 0;

    for (size_t i = 0; i < batch->child_count; i++) {
        const struct reading *reading = &plan->reading.children[i];

        if (!reading->is_key && !reading->is_time_column &&
            !vector_is_null(&batch->children[i], row))
            fields |= UINT64_C(1) << i % 64;
    }
    return fields;
}

static varve_status find_state(struct untimed *untimed, const struct plan *plan,
                               const struct vector *batch, size_t row, struct series_state **out,
                               varve_error *err)
{
    uint32_t id;

    buf_clear(&untimed->key);
    plan_put_series(plan, batch, row, &untimed->key);
    TRY(buf_check(&untimed->key, err));
    TRY(intern_add(&untimed->series, buf_slice(&untimed->key), &id, err));
    if (id == untimed->states.length / sizeof **out)
        TRY(buf_append(&untimed->states, &(struct series_state){0}, sizeof **out, err));
    *out = (struct series_state *)untimed->states.data + id;
    return VARVE_OK;
}

varve_status untimed_spread(struct untimed *untimed, const struct plan *plan, struct vector *batch,
                            varve_error *err)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        const struct reading *reading = &plan->reading.children[i];
        const int64_t tick = type_is_nanoseconds(&reading->field->type) ? NS_PER_US : 1;

        for (size_t row = 0; reading->has_default_time && row < batch->length; row++) {
            int64_t *time = &VECTOR_DATA(int64_t, &batch->children[i])[row];
            struct series_state *state;

            if (*time != reading->default_time)
                continue;
            TRY(find_state(untimed, plan, batch, row, &state, err));

            const uint64_t fields = fields_of(plan, batch, row);
            if (state->fields & fields)
                *state = (struct series_state){state->ticks + 1};
            state->fields |= fields;
            *time += state->ticks * tick;
            untimed->most_ticks = MAX(untimed->most_ticks, state->ticks);
        }
    }
    return VARVE_OK;
}
