#include "scan/plan/parts.h"

#include "base/pool.h"

void scan_batch_reset(struct scan_batch *batch)
{
    vector_reset(&batch->rows);
    vector_reset(&batch->series);
}

void part_reader_free(struct part_reader *reader)
{
    if (reader)
        reader->free(reader);
}

void parted_read_free(struct parted_read *read)
{
    if (read)
        read->free(read);
}

size_t part_memory(const struct runtime *runtime)
{
    /* Each thread has a part in hand and one more is read ahead; the consumer gets the rest. */
    return runtime->memory_limit / 2 / (pool_threads(runtime->pool) + 1);
}

/* A source as a read. */

struct source_read {
    struct parted_read read;
    struct batch_source *source;
};

struct source_reader {
    struct part_reader reader;
    struct batch_source *source;
    struct vector *taken; /* The source's batch, while its rows are in ours. */
    struct scan_batch batch;
};

static varve_status source_reader_start(struct part_reader *reader, size_t part, varve_error *err)
{
    (void)reader;
    (void)part;
    (void)err;
    return VARVE_OK;
}

static void return_batch(struct source_reader *self)
{
    if (self->taken)
        vector_swap(self->taken, &self->batch.rows);
    self->taken = NULL;
}

static varve_status source_reader_next(struct part_reader *reader, struct scan_batch **batch,
                                       varve_error *err)
{
    struct source_reader *self = (struct source_reader *)reader;
    struct vector *rows;

    *batch = NULL;
    return_batch(self);
    TRY(self->source->next(self->source, &rows, err));
    if (rows) {
        vector_swap(rows, &self->batch.rows);
        self->batch.lender = self->source->lender;
        self->taken = rows;
        *batch = &self->batch;
    }
    return VARVE_OK;
}

static void source_reader_free(struct part_reader *reader)
{
    return_batch((struct source_reader *)reader);
    mem_free(reader);
}

static varve_status source_read_new_reader(struct parted_read *read, struct part_reader **out,
                                           varve_error *err)
{
    struct source_reader *self;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->reader =
        (struct part_reader){source_reader_start, source_reader_next, source_reader_free};
    self->source = ((struct source_read *)read)->source;
    *out = &self->reader;
    return VARVE_OK;
}

static void source_read_free(struct parted_read *read)
{
    struct batch_source *source = ((struct source_read *)read)->source;

    source->close(source);
    mem_free(read);
}

varve_status parted_read_from_source(struct batch_source *source, const struct runtime *runtime,
                                     const char *route, struct parted_read **out, varve_error *err)
{
    struct source_read *self = mem_alloc(1, sizeof *self);

    *out = NULL;
    if (!self) {
        source->close(source);
        return error_no_memory(err);
    }
    *self = (struct source_read){
        .read = {source->schema, runtime, route, 1, source_read_new_reader, source_read_free},
        .source = source,
    };
    *out = &self->read;
    return VARVE_OK;
}

/* A read as a source. */

struct read_source {
    struct batch_source source;
    struct parted_read *read;
    struct part_stream *stream;
};

static varve_status read_source_next(struct batch_source *source, struct vector **rows,
                                     varve_error *err)
{
    struct scan_batch *batch;

    *rows = NULL;
    TRY(part_stream_next(((struct read_source *)source)->stream, &batch, err));
    if (batch)
        *rows = &batch->rows;
    return VARVE_OK;
}

static void read_source_close(struct batch_source *source)
{
    struct read_source *self = (struct read_source *)source;

    part_stream_free(self->stream);
    parted_read_free(self->read);
    mem_free(self);
}

varve_status parted_read_into_source(struct parted_read *read, const varve_progress *progress,
                                     struct batch_source **out, varve_error *err)
{
    struct read_source *self = mem_zalloc(1, sizeof *self);

    *out = NULL;
    if (!self) {
        parted_read_free(read);
        return error_no_memory(err);
    }
    self->source = (struct batch_source){read->schema, read_source_next, read_source_close};
    self->read = read;

    const varve_status rc = part_stream_new(read, progress, &self->stream, err);
    if (rc == VARVE_OK)
        *out = &self->source;
    else
        read_source_close(&self->source);
    return rc;
}
