/* Rows that are taken, kept and committed as one. They are held as the bytes of a journal's record,
 * whether or not there is a journal; docs/format.md has those. */
#ifndef INGEST_PARCEL_H
#define INGEST_PARCEL_H

#include "base/cursor.h"
#include "ingest/shape.h"

/* Records, and the buffers in them, start at multiples of this. */
#define RECORD_ALIGN 16

struct parcel {
    struct parcel *next;
    struct shape *shape; /* A reference. */
    struct buf record;   /* Borrowed if it was read from a journal. */
    struct buf rest;     /* Stands in for the record once some rows have been set aside. */
    bool is_duplicate;

    /* As in varve_batch_options. */
    void (*on_durable)(void *context, bool duplicate, const varve_error *failure);
    void *context;
};

/* A parcel with no rows. `batch_id` may be NULL. */
varve_status parcel_new(struct shape *shape, const char *batch_id, struct parcel **out,
                        varve_error *err);

/* Frees the whole list. */
void parcels_free(struct parcel *first);

/* Copies the columns that have `names`, converted to the shape's. `batch` is left as it is. After a
 * failure the parcel can only be freed. */
varve_status parcel_add(struct parcel *parcel, const struct vector *batch, const char *const *names,
                        varve_error *err);

/* The same for a batch that has the shape's schema. */
varve_status parcel_put_batch(struct parcel *parcel, const struct vector *batch, varve_error *err);

const char *parcel_batch_id(const struct parcel *parcel); /* Or NULL. */
uint64_t parcel_rows(const struct parcel *parcel);

/* What it takes of the buffer. */
static inline size_t parcel_bytes(const struct parcel *parcel)
{
    return sizeof *parcel + parcel->record.capacity;
}

/* Where its batches are. */
struct cursor parcel_batches(const struct parcel *parcel);

/* Makes `out` the next of them, which borrows from the parcel. Reset it whatever happens. */
varve_status parcel_read_batch(const struct parcel *parcel, struct cursor *batches,
                               struct vector *out, varve_error *err);

/* The record that gives the shape of those after it. */
void record_put_shape(struct buf *out, const struct shape *shape);

/* Reads one record, which must be aligned. Either it replaces `*shape`, which may start as NULL, or
 * `*out` is a parcel that borrows from the input. */
varve_status record_read(struct cursor *records, struct shape **shape, struct parcel **out,
                         varve_error *err);

#endif
