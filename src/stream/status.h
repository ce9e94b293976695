/* What reports say about a binding. */
#ifndef STREAM_STATUS_H
#define STREAM_STATUS_H

#include "stream/binding.h"
#include "stream/review.h"

/* A person is waiting. */
#define LOOK_TIMEOUT_US (3 * US_PER_SECOND)

/* A short look at the topic, through a source of its own with `settings` on top. For a
 * binding that `is_new`, a queue is also made to keep its messages. */
varve_status status_review(struct binding *binding, struct registry *registry,
                           struct pairs settings, bool is_new, const struct position *position,
                           struct review *out, varve_error *err);

/* The members of an object that tell how the binding is defined. */
void status_put_definition(struct json_writer *json, const struct binding *binding);

#endif
