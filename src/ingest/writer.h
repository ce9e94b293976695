/* The inside of a writer, for intake.c, which fills its queue, and steps.c, which empties it.
 *
 * Locks are taken in the order intake, commit_turn, journal_turn, lock. */
#ifndef INGEST_WRITER_H
#define INGEST_WRITER_H

#include "ingest/crew.h"
#include "ingest/delivery.h"
#include "ingest/ingest.h"
#include "ingest/journal.h"
#include "ingest/row.h"

/* When one kind of step is due. All zero: nothing waits. */
struct schedule {
    int64_t since_us;  /* When the oldest rows came that no step has yet set out to move. */
    int64_t ready_us;  /* Even a step that somebody waits for keeps this distance from the last. */
    int64_t retry_us;  /* And any other this, after a failure. */
    unsigned failures; /* In a row. */
};

/* The parcels that are on their way into the table: from the queue, or from one segment. */
struct shipment {
    struct parcel *first;
    size_t count;
    size_t limit; /* On the parcels of one commit, while those that are refused are sought. */
    struct doubt doubt;

    bool is_segment;
    struct segment_name segment;
    struct buf bytes;
    uint64_t done; /* Parcels of the segment that came before `first`. */
};

struct writer {
    struct upkeep upkeep;
    const struct writer_crews *crews;
    char *name;
    char *folder;                 /* As in struct address. */
    varve_writer_options options; /* With its defaults. */
    struct task commit_task;
    struct task sync_task;

    /* The setters' own. */
    struct draft draft;
    varve_error draft_failure;

    pthread_rwlock_t intake; /* Appends share it, and a widening keeps them out. */

    pthread_mutex_t commit_turn;
    struct shipment shipment;
    struct table *detour; /* Gets the rows of `detour_shape`, whose table has lost the name. */
    struct shape *detour_shape;

    pthread_mutex_t journal_turn;
    struct journal *journal; /* Or NULL. */

    pthread_mutex_t lock; /* Guards the rest; never held while waiting for a disk or a store. */
    struct table *table;  /* NULL while it cannot be opened. */
    int64_t mark;         /* Of the warehouse that the journal is bound to, or 0. */
    struct shape *shape;
    int64_t shape_version; /* Of the table, when the shape was last found to be right. */
    struct block block;    /* Its rows come after those of the queue. */
    struct parcel *queue;
    struct parcel **queue_end;
    size_t queue_bytes;
    uint64_t queue_rows;
    bool is_awaited;      /* A parcel of the queue has a callback. */
    bool journal_is_ripe; /* It has a sealed segment. */
    size_t callers;       /* Parcels of the queue that have a callback. */
    size_t expected_callers;
    int64_t expected_until_us;
    struct schedule commits;
    struct schedule syncs;
    varve_writer_counts counts; /* `buffer_bytes` has all parcels that are not yet durable. */
    varve_error refusal;        /* For the next flush. */
};

/* writer.c */

/* A reference to the table, which is opened if need be. */
varve_status writer_table(struct writer *writer, struct table **out, varve_error *err);

/* Has the next writer_table look for the name anew, if the failure calls for that. */
void writer_doubt_table(struct writer *writer, struct table *table, varve_status failure);

/* Brings the shape up to a state of the table that is at most so old. */
varve_status writer_follow_table(struct writer *writer, int64_t max_age_us, varve_error *err);
struct shape *writer_shape(struct writer *writer); /* A reference. */

/* Fails if the table, as last seen, takes no commits. */
varve_status writer_check_writable(struct writer *writer, varve_error *err);

/* destination.c; called in the commit's turn. */

/* A reference to the table that rows of this shape belong in. */
varve_status writer_destination(struct writer *writer, struct shape *shape, struct table **out,
                                varve_error *err);
void writer_forget_detour(struct writer *writer);

/* intake.c; called with the lock held. Moves the block's rows, if any, to the queue. */
varve_status writer_queue_block(struct writer *writer, varve_error *err);

/* steps.c */

/* Called with the lock held, whenever a step may have become due sooner. */
void writer_plan(struct writer *writer);

/* Makes all rows in the buffer durable, and so makes room. */
varve_status writer_drain(struct writer *writer, varve_error *err);

void writer_run_commits(void *writer);
void writer_run_syncs(void *writer);
void shipment_reset(struct shipment *shipment);

#endif
