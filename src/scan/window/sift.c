#include "scan/window/sift.h"

/* Strings stay in dictionaries of this size until their rows are picked. */
#define MOST_ENTRIES 512

struct sifter_reader {
    struct part_reader base;
    const struct sifter *sifter;
    struct part_reader *input;
    struct sifter_state state;
    struct buf spans;
    struct scan_batch batch;
};

static varve_status keep_picks(struct sifter_reader *self, struct vector *rows, varve_error *err)
{
    const struct ranges *picks = &self->state.picks;
    struct vector *kept = &self->batch.rows;

    if (!kept->type)
        TRY(vector_init(kept, self->sifter->read.schema, VECTOR_FLAT, err));
    kept->length = ranges_rows(picks);
    TRY(buf_resize(&self->spans, picks->count * sizeof(struct span), err));

    struct span *spans = (struct span *)self->spans.data;
    for (size_t i = 0; i < picks->count; i++)
        spans[i] =
            (struct span){0, (uint32_t)picks->items[i].start, (uint32_t)picks->items[i].count};
    for (size_t i = 0; i < kept->child_count; i++) {
        const struct vector *column = &rows->children[i];

        if (kept->length == rows->length && column->layout != VECTOR_DICTIONARY) {
            vector_swap(&kept->children[i], &rows->children[i]);
            continue;
        }
        TRY(vector_ready(&kept->children[i], column->type,
                         column->layout == VECTOR_RUNS ? VECTOR_RUNS : VECTOR_FLAT, err));
        TRY(vector_append_spans(&kept->children[i], &column, spans, picks->count, kept->length,
                                err));
    }
    return VARVE_OK;
}

static varve_status read_next(struct part_reader *base, struct scan_batch **batch, varve_error *err)
{
    struct sifter_reader *self = (struct sifter_reader *)base;
    struct scan_batch *input;

    *batch = NULL;
    do {
        TRY(self->input->next(self->input, &input, err));
        if (!input)
            return VARVE_OK;
        self->state.picks.count = 0;
        TRY(self->sifter->pick(self->sifter, &self->state, input, err));
    } while (self->state.picks.count == 0);
    TRY(keep_picks(self, &input->rows, err));
    *batch = &self->batch;
    return VARVE_OK;
}

static varve_status start_reader(struct part_reader *base, size_t part, varve_error *err)
{
    struct sifter_reader *self = (struct sifter_reader *)base;

    return self->input->start(self->input, part, err);
}

static void free_reader(struct part_reader *base)
{
    struct sifter_reader *self = (struct sifter_reader *)base;

    part_reader_free(self->input);
    buf_reset(&self->state.series);
    buf_reset(&self->state.held);
    buf_reset(&self->state.scratch);
    vector_reset(&self->state.computed);
    ranges_reset(&self->state.picks);
    buf_reset(&self->spans);
    scan_batch_reset(&self->batch);
    mem_free(self);
}

static varve_status new_reader(struct parted_read *read, struct part_reader **out, varve_error *err)
{
    const struct sifter *sifter = (struct sifter *)read;
    struct sifter_reader *self;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->base = (struct part_reader){start_reader, read_next, free_reader};
    self->sifter = sifter;

    const varve_status rc = sifter->input->new_reader(sifter->input, &self->input, err);
    if (rc == VARVE_OK)
        *out = &self->base;
    else
        free_reader(&self->base);
    return rc;
}

static void free_read(struct parted_read *read)
{
    struct sifter *self = (struct sifter *)read;

    parted_read_free(self->input);
    intern_reset(&self->keys);
    arena_reset(&self->arena);
    mem_free(self);
}

varve_status sifter_new(const struct scan_request *request, const char *route, struct sifter **out,
                        varve_error *err)
{
    const struct type *columns = request->columns;
    struct sifter *self;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    *out = self;
    self->read = (struct parted_read){columns, request->view->runtime, route,
                                      .new_reader = new_reader, .free = free_read};
    self->request = *request;
    self->request.columns = &self->inputs;
    self->request.dictionary_entries = MOST_ENTRIES;
    self->inputs.kind = TYPE_STRUCT;
    TRY(ARENA_NEW(&self->arena, self->inputs.fields,
                  columns->field_count + request->view->schema->field_count, err));
    for (; self->inputs.field_count < columns->field_count; self->inputs.field_count++)
        self->inputs.fields[self->inputs.field_count] = columns->fields[self->inputs.field_count];
    return VARVE_OK;
}

varve_status sifter_start(struct sifter *sifter, struct parted_read **out, varve_error *err)
{
    TRY(scan_open(&sifter->request, &sifter->input, err));
    sifter->read.part_count = sifter->input->part_count;
    *out = &sifter->read;
    return VARVE_OK;
}
