/* Reads the JSON that Iggy's HTTP API answers with. It goes through the row parser, which keeps
 * numbers as text: message ids have 128 bits, and checksums 64 without a sign.
 *
 * A body of another shape is VARVE_IO. Members that are not needed are ignored. */
#ifndef STREAM_IGGY_REPLY_H
#define STREAM_IGGY_REPLY_H

#include "stream/source.h"
#include "text/parse/sheet.h"

/* Each takes `sheets` as scratch memory. */

/* `*token` lasts as long as the body and the sheets. */
varve_status iggy_read_login(struct sheets *sheets, struct slice body, struct slice *token,
                             varve_error *err);

/* `low` is known only for the partitions that the topic calls empty. */
varve_status iggy_read_topic(struct sheets *sheets, struct slice body, struct arena *arena,
                             struct source_topic *out, varve_error *err);

/* What the identity of a topic is made of. Ids alone are used again. */
struct iggy_identity {
    int64_t id;
    int64_t created_us;
};

/* A part that cannot be read is 0. */
struct iggy_identity iggy_identity_parse(const char *identity);

/* `*ids` is in the arena. */
varve_status iggy_read_stream_ids(struct sheets *sheets, struct slice body, struct arena *arena,
                                  int64_t **ids, size_t *count, varve_error *err);

/* Adds a struct source_message to `messages` for each, in order. Payloads go in the arena. */
varve_status iggy_read_messages(struct sheets *sheets, struct slice body, size_t cursor,
                                struct arena *arena, struct buf *messages, varve_error *err);

/* The `code` of one of Iggy's error bodies; empty for any other body. */
struct slice iggy_error_code(struct sheets *sheets, struct slice body);

#endif
