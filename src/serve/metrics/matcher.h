/* A condition on a label, with Prometheus's meaning. One thread uses it at a time. */
#ifndef SERVE_METRICS_MATCHER_H
#define SERVE_METRICS_MATCHER_H

#include "base/intern.h"

/* As Prometheus numbers them. */
enum matcher_type {
    MATCH_EQUAL,
    MATCH_NOT_EQUAL,
    MATCH_PATTERN,
    MATCH_NOT_PATTERN
};

struct matcher {
    struct slice label; /* Borrowed. */
    bool is_negated;
    struct pattern *pattern; /* If NULL, these are all the values that match: */
    struct intern values;
};

/* A pattern is in RE2's syntax, and must match the whole value. Reset `out` after a failure too. */
varve_status matcher_init(struct matcher *out, int type, struct slice label, struct slice value,
                          bool dot_takes_newline, varve_error *err);
void matcher_reset(struct matcher *matcher);

/* An absent label has the empty value. */
varve_status matcher_test(struct matcher *matcher, struct slice value, bool *out, varve_error *err);

#endif
