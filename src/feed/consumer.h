/* Named readers of the feed, each kept in a property of its table; docs/format.md has the text.
 *
 * A consumer is a list of snapshots: its place, and then those that a run has been given but has
 * not acknowledged. A run that died may have applied any part of them, so the next must go through
 * the very same ones, or a row that came and went between two of them would stay in its copy. Each
 * has a tag that lapses with the consumer's hold, which every engine's expiry respects. */
#ifndef FEED_CONSUMER_H
#define FEED_CONSUMER_H

#include "base/json_writer.h"
#include "feed/path.h"
#include "table/table.h"
#include "varve/feed.h"

/* What one run was given. All zero is empty. */
struct offer {
    struct table_state *state; /* Which has the snapshots. */
    struct path path;
    int32_t schema_ids[2]; /* The columns of the copy so far, and those of this run. */
    int64_t position;      /* Of the end of the path. */
    bool has_more;
    int64_t stamp;      /* The consumer's, which changes whenever it moves. */
    int64_t next_stamp; /* What this run will leave. */
};

void offer_reset(struct offer *offer);

/* Reset `out` even after a failure. */
varve_status consumer_offer(struct table *table, const varve_changes_options *options,
                            struct offer *out, varve_error *err);
varve_status consumer_acknowledge(struct table *table, const char *name, const struct offer *offer,
                                  varve_error *err);
varve_status consumer_drop(struct table *table, const char *name, varve_error *err);

/* An array with an object for each. */
varve_status consumers_put_json(const struct table_state *state, struct json_writer *json,
                                varve_error *err);

/* The name of the consumer whose tag this is, which it points into; else empty. */
struct slice consumer_of_tag(const char *tag);

/* For expiry: the lowest sequence number after which a consumer whose hold lasts has snapshots yet
 * to be given; INT64_MAX if there is none. `wary` is as for clock_ago_us. */
varve_status consumers_hold_after(const struct table_state *state, bool wary, int64_t *out,
                                  varve_error *err);

#endif
