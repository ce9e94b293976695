/* ingest is the writer of varve/writer.h.
 *
 * Rows are checked against a *shape*, the table as last seen, and become *parcels* in a queue. From
 * there they go to the table, or else to the journal and from that to the table, always in order.
 * Each move is a *step*. A crew's thread takes one when it falls due, and so does any caller that
 * needs it done: to flush, or to make room. Callers thus wait only for a turn at a step.
 *
 * A parcel leaves its writer in one of three ways: it is committed; its callback is told that it
 * failed; or it is saved in a file that an error names. */
#ifndef INGEST_INGEST_H
#define INGEST_INGEST_H

#include "maintain/upkeep.h"
#include "varve/writer.h"

/* The threads of any number of writers. Journals have their own, so that a store that is out of
 * reach cannot hold up a sync. */
struct writer_crews {
    struct crew *commits;
    struct crew *syncs;
};

varve_status writer_crews_new(struct writer_crews **out, varve_error *err);
void writer_crews_free(struct writer_crews *crews); /* Accepts NULL. */

struct writer;

/* The first step of opening, which touches only the journal. Borrows the crews, and what `upkeep`
 * points to. `options` has been read by options_read; its `create` is for the caller. */
varve_status writer_new(const struct upkeep *upkeep, const struct writer_crews *crews,
                        const char *name, const varve_writer_options *options, struct writer **out,
                        varve_error *err);

/* Fails if the journal's warehouse is not there, so that no table may be created in its place. */
varve_status writer_check_warehouse(struct writer *writer, varve_error *err);

/* The second. `unreachable` may be why the caller has just failed to reach the table. */
varve_status writer_start(struct writer *writer, const varve_error *unreachable, varve_error *err);

/* Frees a writer that has not started, or has been finished. Accepts NULL. */
void writer_free(struct writer *writer);

/* Commits the rows that wait, so that they count in whether a column can be widened. After success,
 * and only then, appends wait until writer_resume. */
varve_status writer_pause(struct writer *writer, varve_error *err);
void writer_resume(struct writer *writer);

/* The rest are as in varve/writer.h. Finishing is closing without freeing. */

varve_status writer_finish(struct writer *writer, varve_error *err);

void writer_set(struct writer *writer, const char *column, enum type_kind kind,
                const struct value *value);
varve_status writer_end_row(struct writer *writer, varve_error *err);
void writer_drop_row(struct writer *writer);

/* Reads `source` to its end, without closing it. */
varve_status writer_append(struct writer *writer, struct batch_source *source,
                           const varve_batch_options *options, varve_error *err);
varve_status writer_sync(struct writer *writer, varve_error *err);
varve_status writer_flush(struct writer *writer, varve_error *err);
varve_writer_counts writer_counts(struct writer *writer);

#endif
