/* InfluxDB's HTTP APIs. influx.c has the three ways to write and their replies, influx_load.c takes
 * a body to its tables, and influx_query.c answers what clients ask before they write. */
#ifndef SERVE_HTTP_INFLUX_H
#define SERVE_HTTP_INFLUX_H

#include "serve/http/http.h"
#include "text/points/points.h"

enum {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_TOO_LARGE = 413,
    STATUS_UNPROCESSABLE = 422,
};

/* What a server's requests share: the series that earlier ones brought. Safe between threads. */
struct influx;

varve_status influx_new(size_t most_columns, struct influx **out, varve_error *err);
void influx_free(struct influx *influx); /* Accepts NULL. */

/* One request's body. Set the first three, and end it even after a failure. */
struct influx_load {
    struct request *request;
    const char *namespace;
    int64_t unit_ns; /* As in struct points. */

    struct points *points;
    uint64_t written; /* Lines that have been given to their tables. */
    struct buf views; /* Private: varve_view *, which the points borrow from. */
};

/* Judges every line, and writes none. */
varve_status influx_load_read(struct influx_load *load, varve_error *err);

/* Writes the accepted lines. More may be refused meanwhile. */
varve_status influx_load_write(struct influx_load *load, varve_error *err);
void influx_load_end(struct influx_load *load);

/* As a route's spell_error, for version 1. */
void influx_spell_error(struct request *request, unsigned status, const char *message);

#endif
