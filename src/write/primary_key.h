/* The primary key of a table without a time column. Its files are in no order, and reads know
 * nothing of the key: the commit that writes a key again masks the row that had it. So rows are
 * matched by hashing their encoded keys. */
#ifndef WRITE_PRIMARY_KEY_H
#define WRITE_PRIMARY_KEY_H

#include "write/copies.h"

/* All zero is empty. */
struct key_encoder {
    struct vector keys; /* Binary: those of the last rows. */
    struct buf columns;
};

/* `columns` are those of `schema`, which has the view's primary key. They may be flattened. */
varve_status primary_key_encode(struct key_encoder *encoder, const struct view *view,
                                const struct type *schema, struct vector *columns, size_t rows,
                                varve_error *err);
void key_encoder_reset(struct key_encoder *encoder);

/* A condition that all rows with one of the keys pass. There is at least one. */
varve_status primary_key_filter(const struct view *view, const struct intern *keys,
                                struct arena *arena, struct predicate *out, varve_error *err);

/* copies_search for such a table. The latest copy comes first, and there are no stretches. */
varve_status primary_key_search(const struct copy_search *search, varve_error *err);

#endif
