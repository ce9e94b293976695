/* Reading from one end of time in rounds, each over a longer stretch than the last, until the
 * reader has enough. A query for the newest or oldest few rows or buckets then reads little else.
 */
#ifndef SCAN_LATEST_ROUNDS_H
#define SCAN_LATEST_ROUNDS_H

#include "scan/plan/plan.h"

/* Embedded as the first member of what the callbacks need. The owner sets the fields down to
 * `free`, and leaves the rest zero. */
struct rounds {
    struct batch_source source; /* Only its schema. */
    varve_progress progress;

    bool rises; /* From the oldest time on. */

    /* The time to which a round reaches from `near`. `density` is a guess at the rows for
     * each unit of time; `growth` is 1 in the first round and rises. */
    int64_t (*far_time)(struct rounds *rounds, int64_t near, double density, double growth);
    varve_status (*open)(struct rounds *rounds, struct predicate filter, struct parted_read **out,
                         varve_error *err);

    /* Looks at each batch, and sets `enough` to make the present round the last. */
    varve_status (*tally)(struct rounds *rounds, const struct vector *batch, varve_error *err);
    void (*free)(struct rounds *rounds);

    bool enough;
    const struct view *view;
    struct predicate filter;
    struct time_range unread;
    double density;
    double growth;
    struct arena arena;
    struct batch_source *round;
};

/* Makes a read of all the rounds. Only the view and the filter of `request` count. `rounds` is
 * moved: freed whatever happens. */
varve_status rounds_open(struct rounds *rounds, const struct scan_request *request,
                         const char *route, struct parted_read **out, varve_error *err);

/* `last` less `span`, stopping at the earliest time there is. */
int64_t time_before_span(int64_t last, double span);

#endif
