#include "text/source.h"

#include "base/mem.h"
#include "text/plan.h"

/* Points of line protocol that have no timestamp all get the time of their import. So that they do
 * not replace one another, a series moves on by a microsecond whenever one of its fields comes
 * again. All zero is empty. Not thread-safe. */

struct untimed {
    struct intern series;
    struct buf states; /* For each series. */
    struct buf key;
    int64_t most_ticks;
};

struct series_state {
    int64_t ticks;
    uint64_t fields; /* Those given at this tick, a bit for each, wrapping around. */
};

static void untimed_reset(struct untimed *untimed)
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

/* For each batch of the plan, in order. */
static varve_status untimed_spread(struct untimed *untimed, const struct plan *plan,
                                   struct vector *batch, varve_error *err)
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

/* The source. */

struct text_source {
    struct batch_source base;
    const struct plan *plan;
    const struct text_options *options;
    struct source_outcome *outcome;
    struct pass pass;
    struct chunk_reader *reader;
    struct repeats *repeats; /* The feed's, or else `own_repeats`. */
    struct repeats own_repeats;
    bool has_observed;
    size_t batches_observed; /* Of a live feed, as they came. */
    struct untimed untimed;
};

static varve_status convert_chunk(const void *context, struct chunk_of_text *chunk,
                                  varve_error *err)
{
    const struct text_source *source = context;
    struct wall_times *times;
    struct sheet *sheet;

    TRY(ARENA_NEW(&chunk->sheets.arena, times, 1, err));
    chunk->result = times;
    TRY(sheets_find(&chunk->sheets, source->plan->measurement, &sheet, err));
    return convert_sheet(&chunk->sheets, sheet, &source->plan->reading, source->options,
                         &chunk->batch, times, err);
}

/* Reads all the rows ahead of their turn. Few inputs have a repeated time, and only those pay. */
static varve_status observe_repeats(struct text_source *source, varve_error *err)
{
    struct pass pass = source->pass;
    struct chunk_reader *reader = NULL;
    struct chunk_of_text *chunk;
    size_t batches = 0;
    varve_status rc;

    source->has_observed = true;
    pass.set.reject = NULL;
    TRY_DONE(chunks_open(&pass, &reader, err));
    do {
        TRY_DONE(chunks_next(reader, &chunk, err));
        if (chunk && chunk->batch.length && ++batches > source->batches_observed)
            TRY_DONE(repeats_observe(source->repeats, source->plan, source->options, &chunk->batch,
                                     chunk->result, err));
    } while (chunk);
done:
    chunks_close(reader);
    return rc;
}

static varve_status place_wall_times(struct text_source *source, struct chunk_of_text *chunk,
                                     varve_error *err)
{
    struct wall_time_counts *counts = &source->outcome->wall_times;
    struct wall_times *times = chunk->result;

    if (!source->has_observed && times->counts.repeated) {
        TRY(observe_repeats(source, err));
    } else if (!source->has_observed && source->repeats->is_live) {
        /* The next piece may need to know of these rows. */
        source->batches_observed++;
        TRY(repeats_observe(source->repeats, source->plan, source->options, &chunk->batch, times,
                            err));
    }

    const varve_status rc =
        repeats_place(source->repeats, source->plan, source->options, &chunk->batch, times, err);
    if (rc != VARVE_OK)
        error_prefix(err, "%s", chunk->file->input.name);
    counts->skipped += times->counts.skipped;
    counts->repeated += times->counts.repeated;
    counts->later += times->counts.later;
    return rc;
}

static varve_status source_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct text_source *source = (struct text_source *)base;
    struct chunk_of_text *chunk;

    *batch = NULL;
    do {
        TRY(chunks_next(source->reader, &chunk, err));
        if (!chunk)
            return VARVE_OK;
    } while (!chunk->batch.length);

    if (source->options->zone)
        TRY(place_wall_times(source, chunk, err));
    if (source->plan->has_untimed_points) {
        TRY(untimed_spread(&source->untimed, source->plan, &chunk->batch, err));
        source->outcome->untimed_span_us =
            MAX(source->outcome->untimed_span_us, source->untimed.most_ticks + 1);
    }
    *batch = &chunk->batch;
    return VARVE_OK;
}

static void source_close(struct batch_source *base)
{
    struct text_source *source = (struct text_source *)base;

    chunks_close(source->reader);
    untimed_reset(&source->untimed);
    repeats_reset(&source->own_repeats);
    mem_free(source);
}

varve_status text_source_open(const struct text_set *set, const struct plan *plan,
                              struct repeats *earlier, struct source_outcome *outcome,
                              struct batch_source **out, varve_error *err)
{
    struct text_source *source;

    *out = NULL;
    TRY(MEM_NEW(source, 1, err));
    *source = (struct text_source){
        {&plan->row.type, source_next, source_close}, plan, set->options, outcome};

    source->repeats = earlier ? earlier : &source->own_repeats;
    source->pass = (struct pass){
        .set = *set,
        .stage = "reading",
        .filter = {plan->measurement, plan->has_overflow ? &plan->key_tags : NULL},
        .unparsed_are_known = true,
        .work = convert_chunk,
        .context = source,
    };
    if (!set->chunk_bytes)
        source->pass.set.chunk_bytes = plan->chunk_bytes;

    const varve_status rc = chunks_open(&source->pass, &source->reader, err);
    if (rc == VARVE_OK)
        *out = &source->base;
    else
        mem_free(source);
    return rc;
}
