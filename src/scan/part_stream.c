/* All parts of a read in order. A ring of lanes reads the next few parts ahead on the pool, each
 * until its share of memory is full; the consumer reads on from there. */
#include "base/pool.h"
#include "scan/parts.h"

struct lane {
    struct pool_job job;
    struct part_stream *stream;
    struct part_reader *reader;
    size_t part;
    bool started;
    bool finished;

    struct scan_batch *batches;
    size_t batch_count;
    size_t batch_capacity;
    size_t batches_taken;
    varve_error failure;
};

struct part_stream {
    struct parted_read *read;
    struct pool *pool;
    varve_progress progress;
    size_t part;
    size_t parts_submitted;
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
    return VARVE_OK;
}

static varve_status buffer_batches(struct lane *lane, varve_error *err)
{
    const size_t limit = part_memory(lane->stream->read->runtime) / 2;

    for (size_t bytes = 0; bytes < limit;) {
        struct scan_batch *batch;
        TRY(MEM_GROW(lane->batches, lane->batch_capacity, lane->batch_count + 1, err));
        TRY(lane_next(lane, &batch, err));
        if (!batch)
            break;
        struct scan_batch *kept = &lane->batches[lane->batch_count++];
        vector_swap(&kept->rows, &batch->rows);
        vector_swap(&kept->series, &batch->series);
        bytes += vector_bytes(&kept->rows) + vector_bytes(&kept->series);
    }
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
        lane->batch_count = 0;
        lane->batches_taken = 0;
        if (stream->lane_count > 1)
            pool_submit(stream->pool, &lane->job);
    }
}

varve_status part_stream_next(struct part_stream *stream, struct scan_batch **batch,
                              varve_error *err)
{
    *batch = NULL;
    while (stream->part < stream->read->part_count) {
        struct lane *lane = &stream->lanes[stream->part % stream->lane_count];
        TRY(progress_report(&stream->progress, "scan", stream->part, stream->read->part_count,
                            err));
        submit_parts(stream);
        pool_wait(stream->pool, &lane->job);

        if (lane->failure.code == VARVE_OK && lane->batches_taken < lane->batch_count)
            *batch = &lane->batches[lane->batches_taken++];
        else if (lane->failure.code == VARVE_OK && !lane->finished)
            lane->failure.code = lane_next(lane, batch, &lane->failure);
        if (lane->failure.code != VARVE_OK)
            return error_copy(err, &lane->failure);
        if (*batch)
            break;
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

void part_stream_free(struct part_stream *stream)
{
    if (!stream)
        return;
    for (size_t i = 0; i < stream->lane_count; i++) {
        struct lane *lane = &stream->lanes[i];
        pool_cancel(stream->pool, &lane->job);
        for (size_t j = 0; j < lane->batch_capacity; j++)
            scan_batch_reset(&lane->batches[j]);
        mem_free(lane->batches);
        part_reader_free(lane->reader);
    }
    mem_free(stream);
}
