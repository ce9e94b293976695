/* The formats of COPY: text, CSV and binary. Nothing here touches a socket or the lake. */
#ifndef SERVE_POSTGRES_COPY_FORMAT_H
#define SERVE_POSTGRES_COPY_FORMAT_H

#include <jansson.h>

#include "base/buf.h"

#define COPY_SIGNATURE "PGCOPY\n\377\r\n" /* With its zero byte. */

struct copy_format {
    bool is_binary;
    bool is_csv;
    bool has_header;
    char delimiter;
    char quote;
    char escape;
    struct slice null;
};

/* `options` are those of varve_sql_outline, and are borrowed. */
varve_status copy_format_read(json_t *options, struct copy_format *out, varve_error *err);

/* Adds a value that is not null, in text or CSV. */
void copy_put_field(const struct copy_format *format, struct slice text, struct buf *out);

/* Takes rows apart, however they are cut into messages. All zero but the format is a new one. */
struct copy_reader {
    struct copy_format format;
    struct buf input;
    size_t start;   /* Of the next row in the input. */
    size_t scanned; /* Bytes of that row in which it does not end. */
    bool is_quoted; /* After those. */
    bool is_past_header;
    bool has_ended; /* By a mark in the data. */

    /* The row, until the next call. The data of a null is NULL. */
    struct slice *fields;
    size_t field_count;
    size_t field_capacity;
};

varve_status copy_reader_add(struct copy_reader *reader, struct slice data, varve_error *err);

/* `*has_row` is false if more input is needed, or with `is_last` if there are no more rows. */
varve_status copy_reader_next(struct copy_reader *reader, bool is_last, bool *has_row,
                              varve_error *err);
void copy_reader_reset(struct copy_reader *reader);

#endif
