/* The bodies of the REST catalog's requests. Nothing here does I/O; check `out` afterwards. */
#ifndef ICEBERG_CATALOG_REST_BODIES_H
#define ICEBERG_CATALOG_REST_BODIES_H

#include "base/buf.h"
#include "iceberg/metadata/metadata.h"
#include "iceberg/metadata/view_metadata.h"

/* Creates a table like `first`. The catalog chooses its folder and its UUID. */
void rest_put_create(struct buf *out, const char *table, const struct metadata *first);

/* Turns `base` into `next`, requiring all that the protocol can require of `base`. */
void rest_put_commit(struct buf *out, const char *space, const char *table,
                     const struct metadata *base, const struct metadata *next);

/* Turns the view `base` into `next`, or creates that if `base` is NULL. This one checks `out`. */
varve_status rest_put_view(struct buf *out, const char *view, const json_t *base, json_t *next,
                           varve_error *err);

#endif
