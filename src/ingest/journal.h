/* A local folder in which parcels are durable until they are committed. docs/format.md has its
 * bytes. The caller serializes its use, except where a comment says otherwise.
 *
 * Parcels are added to the newest of a row of segments, one frame for each sync. A segment is
 * sealed before it is committed, and removed for good before the next one is. So the table's
 * bookmark need only name a segment, by a random tag, and count the parcels that it has had of it.
 *
 * A frame is begun only once all before it are synced. So only the last frame of the last segment
 * can be torn, and nobody was told that it is durable. A bad frame anywhere else is damage. */
#ifndef INGEST_JOURNAL_H
#define INGEST_JOURNAL_H

#include "base/runtime.h"
#include "ingest/parcel.h"

struct journal;

/* Makes and locks the folder, checks all that is in it, and cuts off a torn frame. A segment is
 * sealed when it reaches `segment_bytes`. */
varve_status journal_open(const struct runtime *runtime, const char *folder, size_t segment_bytes,
                          struct journal **out, varve_error *err);
void journal_close(struct journal *journal); /* Accepts NULL. */

/* These two never change. */
const char *journal_folder(const struct journal *journal);
const char *journal_bookmark(const struct journal *journal);

/* The shape that was last remembered; NULL in a new journal. */
struct shape *journal_shape(const struct journal *journal);
varve_status journal_remember(struct journal *journal, struct shape *shape, varve_error *err);

/* Makes a list of parcels durable, all or none, and marks those whose batch ids it has. */
varve_status journal_add(struct journal *journal, struct parcel *first, varve_error *err);

uint64_t journal_bytes(const struct journal *journal);
size_t journal_segment_count(const struct journal *journal);
bool journal_has_sealed(const struct journal *journal);

struct segment_name {
    uint64_t number;
    uint64_t tag;
};

/* The oldest segment, of which there must be one. Nothing more is added to it. */
varve_status journal_seal_oldest(struct journal *journal, struct segment_name *out,
                                 varve_error *err);
varve_status journal_remove_oldest(struct journal *journal, varve_error *err);

/* Reads a sealed segment, from any thread. The parcels borrow from `bytes`. */
varve_status journal_read(const struct journal *journal, struct segment_name name,
                          struct buf *bytes, struct parcel **first, varve_error *err);

/* The reader of a segment's bytes. With `whole_bytes` it may end in a torn frame, which starts
 * there. Free the parcels whatever happens. */
varve_status segment_parse(struct slice bytes, uint64_t tag, size_t *whole_bytes,
                           struct parcel **first, varve_error *err);

/* Fills in the head of a frame, for which its first FRAME_HEAD_BYTES are kept. */
#define FRAME_HEAD_BYTES 16
void frame_finish(uint8_t *frame, size_t length, uint64_t tag, uint64_t offset);

#endif
