/* feed gives the upserts and deletes that lead from one snapshot to another.
 *
 * It goes along a path of snapshots, and gives the difference of each from the one before. That is
 * worked out from the two alone, so any snapshot in between may expire, and its commit is then
 * folded into the next. A copy is taken to match the feed's columns by name; where that would leave
 * it with wrong values, or the table was replaced, all rows are stated again.
 *
 * A feed is counted by reference, and safe to share between threads. */
#ifndef FEED_FEED_H
#define FEED_FEED_H

#include "feed/consumer.h"
#include "feed/difference.h"
#include "varve/feed.h"

#define FEED_OWN_COLUMNS 4

struct feed_step {
    const struct view *view;
    const struct snapshot *snapshots[SIDE_COUNT];
    int64_t snapshot_id;    /* What its rows are labelled with. */
    int64_t expired_before; /* It was retention that deleted rows before this time. */
};

struct feed {
    atomic_size_t references;
    struct table *table;
    const char *consumer; /* May be NULL. */
    struct offer offer;   /* Without a consumer, just its state and path. */
    struct arena arena;

    struct view view;
    struct view old_view; /* For steps from before a change of columns; else all zero. */
    struct view *between; /* For those between one replacement and the next. */
    size_t between_count;
    bool deletes_old_rows; /* All of them, so that the copy may go by any key. */
    struct type schema;
    struct feed_step *steps;
    size_t step_count;

    atomic_bool was_begun;
    atomic_bool was_read; /* To the end. */
    atomic_bool was_acknowledged;
};

varve_status feed_open(struct table *table, const varve_changes_options *options, struct feed **out,
                       varve_error *err);

/* Accepts NULL. */
void feed_release(struct feed *feed);

/* The read keeps a reference to the feed, and borrows the other two. */
varve_status feed_read(struct feed *feed, const varve_progress *progress, struct scan_stats *stats,
                       struct parted_read **out, varve_error *err);

varve_status feed_acknowledge(struct feed *feed, varve_error *err);

#endif
