/* Delivering a scan's rows as Arrow streams. */
#include "lake/reading.h"

#include "column/arrow_stream.h"

/* Has either `stream` or `reader`. */
struct delivery {
    struct batch_source source;
    varve_scan *scan;
    struct part_stream *stream;
    struct part_reader *reader;
    bool in_part;
    size_t part;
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

static varve_status next_from_reader(struct delivery *self, struct scan_batch **batch,
                                     varve_error *err)
{
    *batch = NULL;
    while (!*batch) {
        if (!self->in_part) {
            if (!claim_part(self->scan, &self->part))
                break;
            TRY(self->reader->start(self->reader, self->part, err));
        }
        TRY(self->reader->next(self->reader, batch, err));
        self->in_part = *batch != NULL;
    }
    return VARVE_OK;
}

static varve_status delivery_next(struct batch_source *source, struct vector **rows,
                                  varve_error *err)
{
    struct delivery *self = (struct delivery *)source;
    struct scan_batch *batch;
    varve_error failure;

    failure.code = self->stream ? part_stream_next(self->stream, &batch, &failure)
                                : next_from_reader(self, &batch, &failure);
    *rows = failure.code == VARVE_OK && batch ? &batch->rows : NULL;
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
