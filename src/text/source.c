#include "text/source.h"

#include "base/mem.h"

struct text_source {
    struct batch_source base;
    const struct plan *plan;
    const struct text_options *options;
    struct wall_time_counts *counts;
    struct pass pass;
    struct chunk_reader *reader;
    struct repeats *repeats; /* The feed's, or else `own_repeats`. */
    struct repeats own_repeats;
    bool has_observed;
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
    varve_status rc;

    source->has_observed = true;
    pass.set.reject = NULL;
    TRY_DONE(chunks_open(&pass, &reader, err));
    do {
        TRY_DONE(chunks_next(reader, &chunk, err));
        if (chunk && chunk->batch.length)
            TRY_DONE(repeats_observe(source->repeats, source->plan, source->options->zone,
                                     &chunk->batch, chunk->result, err));
    } while (chunk);
done:
    chunks_close(reader);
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

    struct wall_times *times = chunk->result;
    if (times->repeated_row_count && !source->has_observed)
        TRY(observe_repeats(source, err));
    TRY(repeats_place(source->repeats, source->plan, source->options->zone, &chunk->batch, times,
                      err));
    source->counts->skipped += times->counts.skipped;
    source->counts->repeated += times->counts.repeated;
    source->counts->later += times->counts.later;
    *batch = &chunk->batch;
    return VARVE_OK;
}

static void source_close(struct batch_source *base)
{
    struct text_source *source = (struct text_source *)base;

    chunks_close(source->reader);
    repeats_reset(&source->own_repeats);
    mem_free(source);
}

varve_status text_source_open(const struct text_set *set, const struct plan *plan,
                              struct repeats *earlier, struct wall_time_counts *counts,
                              struct batch_source **out, varve_error *err)
{
    struct text_source *source;

    *out = NULL;
    TRY(MEM_NEW(source, 1, err));
    *source = (struct text_source){
        {&plan->row.type, source_next, source_close}, plan, set->options, counts};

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
