#include "text/source.h"

#include "base/mem.h"

struct text_source {
    struct batch_source base;
    const struct plan *plan;
    const struct text_options *options;
    struct wall_time_counts *counts;
    struct chunk_reader *reader;
};

static varve_status convert_chunk(const void *context, struct chunk_of_text *chunk,
                                  varve_error *err)
{
    const struct text_source *source = context;
    struct wall_time_counts *counts;
    struct sheet *sheet;

    TRY(ARENA_NEW(&chunk->sheets.arena, counts, 1, err));
    chunk->result = counts;
    TRY(sheets_find(&chunk->sheets, source->plan->measurement, &sheet, err));
    return convert_sheet(&chunk->sheets, sheet, &source->plan->reading, source->options,
                         &chunk->batch, counts, err);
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

    const struct wall_time_counts *counts = chunk->result;
    source->counts->skipped += counts->skipped;
    source->counts->repeated += counts->repeated;
    *batch = &chunk->batch;
    return VARVE_OK;
}

static void source_close(struct batch_source *base)
{
    struct text_source *source = (struct text_source *)base;

    chunks_close(source->reader);
    mem_free(source);
}

varve_status text_source_open(const struct text_set *set, const struct plan *plan,
                              struct wall_time_counts *counts, struct batch_source **out,
                              varve_error *err)
{
    struct text_source *source;

    *out = NULL;
    TRY(MEM_NEW(source, 1, err));
    *source = (struct text_source){
        {&plan->row.type, source_next, source_close}, plan, set->options, counts};

    struct pass pass = {
        .set = *set,
        .stage = "reading",
        .filter = {plan->measurement, plan->has_overflow ? &plan->key_tags : NULL},
        .unparsed_are_known = true,
        .work = convert_chunk,
        .context = source,
    };
    if (!pass.set.chunk_bytes)
        pass.set.chunk_bytes = plan->chunk_bytes;

    const varve_status rc = chunks_open(&pass, &source->reader, err);
    if (rc == VARVE_OK)
        *out = &source->base;
    else
        mem_free(source);
    return rc;
}
