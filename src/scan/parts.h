/* A read that is cut into parts, which threads take independently: the common shape of scans,
 * aggregates and latest values. The read may be shared between threads; a reader or a stream
 * belongs to one. */
#ifndef SCAN_PARTS_H
#define SCAN_PARTS_H

#include "base/runtime.h"
#include "scan/read/series.h"

/* Never empty. */
struct scan_batch {
    struct vector rows;
    struct vector series;      /* See scan/read/series.h. Only an ordered scan promises it. */
    struct cache_item *lender; /* As a batch source's. */
};

void scan_batch_reset(struct scan_batch *batch);

/* A reader keeps its buffers from one part to the next. */
struct part_reader {
    varve_status (*start)(struct part_reader *reader, size_t part, varve_error *err);

    /* Points `*batch` at the part's next rows, or at NULL after the last. The batch is the
     * reader's until the next call; the caller may change it or move its vectors out. */
    varve_status (*next)(struct part_reader *reader, struct scan_batch **batch, varve_error *err);
    void (*free)(struct part_reader *reader);
};

/* Each part may be read once, and may turn out to be empty. */
struct parted_read {
    const struct type *schema;
    const struct runtime *runtime;
    const char *route; /* As --stats shows it. */
    size_t part_count;
    varve_status (*new_reader)(struct parted_read *read, struct part_reader **out,
                               varve_error *err);
    void (*free)(struct parted_read *read);

    bool is_serial;  /* Most likely all rows will be in the first part. */
    bool wants_flat; /* The consumer would flatten every column, so readers may as well. */
};

/* Both accept NULL. Free the readers first. */
void part_reader_free(struct part_reader *reader);
void parted_read_free(struct parted_read *read);

/* The memory that reading one part may take. */
size_t part_memory(const struct runtime *runtime);

/* A read whose one part is the batches of `source`, which is moved: closed whatever happens. */
varve_status parted_read_from_source(struct batch_source *source, const struct runtime *runtime,
                                     const char *route, struct parted_read **out, varve_error *err);

/* All parts in order, read ahead on the runtime's pool within its memory limit. */
struct part_stream;

/* Borrows `read`. `progress` is copied, and may be NULL. */
varve_status part_stream_new(struct parted_read *read, const varve_progress *progress,
                             struct part_stream **out, varve_error *err);
void part_stream_free(struct part_stream *stream);

/* As a reader's `next`. A stream that has failed stays failed. */
varve_status part_stream_next(struct part_stream *stream, struct scan_batch **batch,
                              varve_error *err);

/* The same stream as a source of batches. `read` is moved: freed whatever happens. */
varve_status parted_read_into_source(struct parted_read *read, const varve_progress *progress,
                                     struct batch_source **out, varve_error *err);

#endif
