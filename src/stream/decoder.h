/* Turns messages into the rows of a table, a few thousand at a time and column by column. Whatever
 * the table would refuse becomes a dead letter here. Not thread-safe. */
#ifndef STREAM_DECODER_H
#define STREAM_DECODER_H

#include "stream/batch.h"
#include "stream/design.h"
#include "stream/events.h"
#include "stream/stamps.h"
#include "text/convert.h"

/* All zero is empty. It points into itself, and so must stay in place. */
struct decoder {
    const struct binding *binding;
    const struct layout *layout;
    const struct events *events;

    bool widens_columns; /* The caller may set it. Otherwise what does not fit is a dead letter. */

    /* Set when the messages call for a table, columns or types that do not exist. */
    bool has_design;
    struct design design;

    /* The rest is the decoder's own. */
    struct parsed parsed;
    struct field data;
    struct reading reading;
    struct vector converted;
    struct intern names; /* Of the data columns. */
    struct intern key_tags;
    struct intern left_out; /* Members that the user has been told of. */
    struct stamps stamps;
    struct arena arena;
};

/* Borrows its arguments. The caller resets the decoder whatever happens. */
varve_status decoder_init(struct decoder *decoder, const struct binding *binding,
                          const struct layout *layout, const struct events *events,
                          varve_error *err);
void decoder_reset(struct decoder *decoder);

/* The messages of one poll. */
struct delivery {
    struct source_batch polled;
    const struct source_cursor *cursors;
    int32_t generation;
    int64_t now_us;
    size_t
        most_bytes; /* Of rows. Short messages for a wide table become far larger than they are. */
};

/* Adds rows or a dead letter for each message, or for the first `*taken` if they pass `most_bytes`.
 * After a failure, or once `has_design` is set, the
 * batch holds only some of them and must not be committed. The time at which the rows are
 * materialized is left for the commit to fill in. */
varve_status decoder_add(struct decoder *decoder, const struct delivery *delivery,
                         struct batch *batch, size_t *taken, varve_error *err);

#endif
