/* Delivering a scan's rows as Arrow streams. */
#include "api/reading.h"

#include "column/arrow/stream.h"

/* A stream joins smaller batches, such as a filter leaves, since each costs its consumer time. */
#define SMALL_BATCH_ROWS 2048

/* Has either `stream` or `reader`. */
struct delivery {
    struct batch_source source;
    varve_scan *scan;
    struct part_stream *stream;
    struct part_reader *reader;
    bool in_part;
    size_t part;

    struct vector joined;
    struct scan_batch *waiting; /* The stream's last batch, if it follows the rows in `joined`. */
};

static bool claim_part(varve_scan *scan, size_t *part)
{
    pthread_mutex_lock(&scan->lock);
    const bool claimed = scan->next_part < scan->read->part_count;
    if (claimed)
        *part = scan->next_part++;
    pthread_mutex_unlock(&scan->lock);
    return claimed;
}

static varve_status next_from_reader(struct delivery *self, struct vector **rows, varve_error *err)
{
    struct scan_batch *batch = NULL;

    while (!batch) {
        if (!self->in_part) {
            if (!claim_part(self->scan, &self->part))
                return VARVE_OK;
            TRY(self->reader->start(self->reader, self->part, err));
        }
        TRY(self->reader->next(self->reader, &batch, err));
        self->in_part = batch != NULL;
    }
    self->source.lender = batch->lender;
    *rows = &batch->rows;
    return VARVE_OK;
}

static varve_status next_from_stream(struct delivery *self, struct vector **rows, varve_error *err)
{
    const size_t most_bytes = MIN(ARROW_BATCH_BYTES, part_memory(self->scan->read->runtime) / 4);
    struct vector *joined = &self->joined;

    TRY(vector_ready(joined, self->source.schema, VECTOR_FLAT, err));
    while (joined->length < SMALL_BATCH_ROWS) {
        if (!self->waiting)
            TRY(part_stream_next(self->stream, &self->waiting, err));

        struct scan_batch *batch = self->waiting;
        const bool is_small = batch && batch->rows.length < SMALL_BATCH_ROWS && !batch->lender &&
                              vector_bytes(&batch->rows) + vector_bytes(joined) < most_bytes &&
                              !self->scan->as_dictionary;
        if (!batch || (!is_small && joined->length))
            break;
        self->waiting = NULL;
        if (!is_small) {
            self->source.lender = batch->lender;
            *rows = &batch->rows;
            return VARVE_OK;
        }
        TRY(vector_append_range(joined, &batch->rows, 0, batch->rows.length, err));
    }
    *rows = joined->length ? joined : NULL;
    return VARVE_OK;
}

static varve_status delivery_next(struct batch_source *source, struct vector **rows,
                                  varve_error *err)
{
    struct delivery *self = (struct delivery *)source;
    varve_error failure;

    *rows = NULL;
    failure.code = self->stream ? next_from_stream(self, rows, &failure)
                                : next_from_reader(self, rows, &failure);
    if (failure.code == VARVE_OK)
        return VARVE_OK;

    pthread_mutex_lock(&self->scan->lock);
    if (self->scan->failure.code == VARVE_OK)
        self->scan->failure = failure;
    pthread_mutex_unlock(&self->scan->lock);
    return error_copy(err, &failure);
}

static void delivery_close(struct batch_source *source)
{
    struct delivery *self = (struct delivery *)source;

    vector_reset(&self->joined);
    part_stream_free(self->stream);
    part_reader_free(self->reader);
    varve_scan_close(self->scan);
    mem_free(self);
}

static varve_status claim_scan(varve_scan *scan, bool shared, varve_error *err)
{
    pthread_mutex_lock(&scan->lock);
    const bool allowed = scan->use == SCAN_UNREAD || (shared && scan->use == SCAN_SHARED);
    if (allowed)
        scan->use = shared ? SCAN_SHARED : SCAN_STREAMED;
    pthread_mutex_unlock(&scan->lock);
    return allowed ? VARVE_OK : error_set(err, VARVE_INVALID, "a scan can be read only once");
}

static varve_status deliver(varve_scan *scan, bool shared, struct ArrowArrayStream *out,
                            varve_error *err)
{
    struct parted_read *read = scan->read;
    struct delivery *self;

    *out = (struct ArrowArrayStream){0};
    TRY(claim_scan(scan, shared, err));
    TRY(MEM_NEW(self, 1, err));
    self->source = (struct batch_source){read->schema, delivery_next, delivery_close};
    self->scan = scan;
    scan->references++;
    if (!shared)
        read->wants_flat = !scan->as_dictionary;

    const varve_status rc = shared ? read->new_reader(read, &self->reader, err)
                                   : part_stream_new(read, &scan->progress, &self->stream, err);
    if (rc != VARVE_OK) {
        delivery_close(&self->source);
        return rc;
    }
    return arrow_stream_export(&self->source, scan->as_dictionary, out, err);
}

varve_status varve_scan_stream(varve_scan *scan, struct ArrowArrayStream *out, varve_error *err)
{
    return deliver(scan, false, out, err);
}

varve_status varve_scan_worker(varve_scan *scan, struct ArrowArrayStream *out, varve_error *err)
{
    return deliver(scan, true, out, err);
}

size_t varve_scan_worker_part(const struct ArrowArrayStream *worker)
{
    return ((const struct delivery *)arrow_stream_source(worker))->part;
}

varve_status varve_scan_status(varve_scan *scan, varve_error *err)
{
    pthread_mutex_lock(&scan->lock);
    const varve_status rc =
        scan->failure.code == VARVE_OK ? VARVE_OK : error_copy(err, &scan->failure);
    pthread_mutex_unlock(&scan->lock);
    return rc;
}
