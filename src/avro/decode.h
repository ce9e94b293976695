/* Reads Avro's binary encoding, guided by the writer's schema.
 *
 * A decoder remembers its first problem and from then on gives harmless values, so a caller can
 * read a whole record and check once. Every function that takes a type looks through a union. */
#ifndef AVRO_DECODE_H
#define AVRO_DECODE_H

#include "avro/schema.h"

struct avro_decoder {
    const uint8_t *next;
    const uint8_t *end;
    size_t budget;       /* Values left to read; stops schemas whose values take no bytes. */
    const char *problem; /* Static text, or NULL. */
};

struct avro_decoder avro_decoder_of(struct slice data);
void avro_fail(struct avro_decoder *in, const char *problem);

/* VARVE_CORRUPT with the problem, if there was one. */
varve_status avro_check(const struct avro_decoder *in, varve_error *err);

/* The building blocks, which need no schema. Slices are borrowed from the data. */
int64_t avro_take_long(struct avro_decoder *in);
struct slice avro_take_fixed(struct avro_decoder *in, size_t length);
struct slice avro_take_bytes(struct avro_decoder *in);

/* Whether another item of an array or map follows. `*left` starts at 0. */
bool avro_next_item(struct avro_decoder *in, size_t *left);

/* The type of the value that comes next: never a union, and AVRO_NULL after a problem. */
const struct avro_type *avro_resolve(struct avro_decoder *in, const struct avro_type *type);

/* A boolean, an int or a long. */
int64_t avro_read_integer(struct avro_decoder *in, const struct avro_type *type, int64_t if_null);

/* A float or a double, which must not be null. */
double avro_read_real(struct avro_decoder *in, const struct avro_type *type);

/* Bytes, a string or a fixed value. `data` is NULL for null. */
struct slice avro_read_bytes(struct avro_decoder *in, const struct avro_type *type);

/* The record whose fields come next. It must not be null. */
const struct avro_type *avro_read_record(struct avro_decoder *in, const struct avro_type *type);

/* The type of the items that avro_next_item will announce, or NULL for null. */
const struct avro_type *avro_read_array(struct avro_decoder *in, const struct avro_type *type);

/* The number of those items, which stay unread. */
size_t avro_count_items(struct avro_decoder *in, const struct avro_type *item);

void avro_skip(struct avro_decoder *in, const struct avro_type *type);

#endif
