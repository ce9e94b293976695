#include "text/source.h"

#include "base/mem.h"
#include "text/time/untimed.h"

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
