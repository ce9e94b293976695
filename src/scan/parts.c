#include "scan/parts.h"

#include "base/limits.h"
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

/* All parts of a read in order. A ring of lanes reads the next few parts ahead on the pool. A part
 * that is too long to buffer whole goes on filling one queue while the consumer empties another. */

/* Enough for one reader to stay busy while its consumer is. */
#define SERIAL_QUEUE_BYTES (3 * MIB)

/* Batches keep their buffers from one use to the next. */
struct batch_queue {
    struct scan_batch *batches;
    size_t count;
    size_t capacity;
};

/* Its job owns all of it until the job has been waited for. */
struct lane {
    struct pool_job job;
    struct part_stream *stream;
    struct part_reader *reader;
    size_t part;
    bool started;
    bool finished;
    struct batch_queue filling;
    varve_error failure;
};

struct part_stream {
    struct parted_read *read;
    struct pool *pool;
    varve_progress progress;
    size_t part;
    size_t parts_submitted;
    struct batch_queue ready; /* Of the present part. */
    size_t ready_taken;
    size_t lane_count;
    struct lane lanes[];
};

static varve_status lane_next(struct lane *lane, struct scan_batch **batch, varve_error *err)
{
    struct parted_read *read = lane->stream->read;

    if (!lane->reader)
        TRY(read->new_reader(read, &lane->reader, err));
    if (!lane->started)
        TRY(lane->reader->start(lane->reader, lane->part, err));
    lane->started = true;
    TRY(lane->reader->next(lane->reader, batch, err));
    lane->finished = *batch == NULL;
    for (size_t i = 0; *batch && read->wants_flat && i < (*batch)->rows.child_count; i++)
        TRY(vector_flatten(&(*batch)->rows.children[i], err));
    return VARVE_OK;
}

/* A reused buffer keeps the size of the largest batch that it has held. */
static size_t held_bytes(const struct vector *vector)
{
    size_t bytes = sizeof *vector + vector->validity.capacity + vector->values.capacity +
                   vector->offsets.capacity;

    for (size_t i = 0; i < vector->child_count; i++)
        bytes += held_bytes(&vector->children[i]);
    return bytes;
}

static varve_status buffer_batches(struct lane *lane, varve_error *err)
{
    const struct parted_read *read = lane->stream->read;
    const size_t share = part_memory(read->runtime) / 3;
    const size_t limit = read->is_serial ? MIN(share, SERIAL_QUEUE_BYTES) : share;
    struct batch_queue *queue = &lane->filling;

    for (size_t bytes = 0; bytes < limit;) {
        struct scan_batch *batch;
        TRY(MEM_GROW(queue->batches, queue->capacity, queue->count + 1, err));
        TRY(lane_next(lane, &batch, err));
        if (!batch)
            break;
        struct scan_batch *kept = &queue->batches[queue->count++];
        vector_swap(&kept->rows, &batch->rows);
        vector_swap(&kept->series, &batch->series);
        bytes += held_bytes(&kept->rows) + held_bytes(&kept->series);
    }
    /* As buffers grow, fewer fit; those left over would stay for ever. */
    for (size_t i = queue->count; !lane->finished && i < queue->capacity; i++)
        scan_batch_reset(&queue->batches[i]);
    return VARVE_OK;
}

static void read_ahead(void *context)
{
    struct lane *lane = context;

    lane->failure.code = buffer_batches(lane, &lane->failure);
}

/* With one thread, or one part, nothing is gained by reading ahead. */
static void submit_parts(struct part_stream *stream)
{
    const size_t end = MIN(stream->part + stream->lane_count, stream->read->part_count);

    for (; stream->parts_submitted < end; stream->parts_submitted++) {
        struct lane *lane = &stream->lanes[stream->parts_submitted % stream->lane_count];
        lane->part = stream->parts_submitted;
        lane->started = false;
        lane->finished = false;
        if (stream->lane_count > 1)
            pool_submit(stream->pool, &lane->job);
    }
}

/* Makes what the lane has read ready, and has it read on. */
static void take_queue(struct part_stream *stream, struct lane *lane)
{
    const struct batch_queue emptied = stream->ready;

    stream->ready = lane->filling;
    stream->ready_taken = 0;
    lane->filling = emptied;
    lane->filling.count = 0;
    if (!lane->finished)
        pool_submit(stream->pool, &lane->job);
}

varve_status part_stream_next(struct part_stream *stream, struct scan_batch **batch,
                              varve_error *err)
{
    const size_t part_count = stream->read->part_count;

    *batch = NULL;
    while (stream->part < part_count && !*batch) {
        struct lane *lane = &stream->lanes[stream->part % stream->lane_count];
        TRY(progress_report(&stream->progress, "scan", stream->part, part_count, err));
        if (stream->ready_taken < stream->ready.count) {
            *batch = &stream->ready.batches[stream->ready_taken++];
            break;
        }

        submit_parts(stream);
        pool_wait(stream->pool, &lane->job);
        if (stream->lane_count == 1 && lane->failure.code == VARVE_OK)
            lane->failure.code = lane_next(lane, batch, &lane->failure);
        if (lane->failure.code != VARVE_OK)
            return error_copy(err, &lane->failure);
        if (lane->filling.count)
            take_queue(stream, lane);
        else if (lane->finished)
            stream->part++;
    }
    return VARVE_OK;
}

varve_status part_stream_new(struct parted_read *read, const varve_progress *progress,
                             struct part_stream **out, varve_error *err)
{
    struct pool *pool = read->runtime->pool;
    const unsigned threads = pool_threads(pool);
    const size_t lane_count = MAX(MIN(threads > 1 ? threads + 1 : 1, read->part_count), 1);
    struct part_stream *stream = mem_zalloc(1, sizeof *stream + lane_count * sizeof(struct lane));

    *out = stream;
    if (!stream)
        return error_no_memory(err);
    stream->read = read;
    stream->pool = pool;
    stream->lane_count = lane_count;
    if (progress)
        stream->progress = *progress;
    for (size_t i = 0; i < lane_count; i++) {
        struct lane *lane = &stream->lanes[i];
        lane->stream = stream;
        lane->job = (struct pool_job){.run = read_ahead, .context = lane, .group = stream};
    }
    return VARVE_OK;
}

static void queue_reset(struct batch_queue *queue)
{
    for (size_t i = 0; i < queue->capacity; i++)
        scan_batch_reset(&queue->batches[i]);
    mem_free(queue->batches);
}

void part_stream_free(struct part_stream *stream)
{
    if (!stream)
        return;
    for (size_t i = 0; i < stream->lane_count; i++) {
        struct lane *lane = &stream->lanes[i];
        pool_cancel(stream->pool, &lane->job);
        queue_reset(&lane->filling);
        part_reader_free(lane->reader);
    }
    queue_reset(&stream->ready);
    mem_free(stream);
}
