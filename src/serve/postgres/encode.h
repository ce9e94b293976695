/* Arrow batches as PostgreSQL's rows, in text or binary.
 *
 * A list of plain values is an array, and any other nested value is JSON. Nanoseconds are cut to
 * microseconds, which is all that clients can read. */
#ifndef SERVE_POSTGRES_ENCODE_H
#define SERVE_POSTGRES_ENCODE_H

#include "serve/postgres/copy_format.h"
#include "serve/postgres/message.h"
#include "serve/postgres/types.h"
#include "text/print/cell.h"

struct wire_field {
    const char *name;
    uint32_t oid;
    uint32_t item_oid; /* Of an array; else 0. */
    int32_t modifier;
};

/* All zero has no columns. */
struct encoder {
    struct arena arena;
    struct column row;
    struct wire_field *fields;
    size_t count;
    struct buf scratch;

    /* How rows are put: as those of a query unless `copy` is set. */
    struct formats formats;
    const struct copy_format *copy;
    bool owes_signature;
};

/* Borrows the schema. Reset it even after a failure. */
varve_status encoder_init(struct encoder *encoder, const struct ArrowSchema *schema,
                          varve_error *err);
void encoder_reset(struct encoder *encoder);

/* Whether a column can be sent as the type that the client expects. If so, it will be. */
bool encoder_promise(struct encoder *encoder, size_t column, uint32_t oid);

/* RowDescription, or NoData. The formats must fit. */
void encoder_put_description(const struct encoder *encoder, struct formats formats,
                             struct buf *out);

/* Gives how many of these rows it has put: at least one, but no more than are worth one send. */
int64_t encoder_put_rows(struct encoder *encoder, const struct ArrowArray *batch, int64_t first,
                         int64_t count, struct buf *out);

/* message_begin for CopyData, the first of which also has the start of the binary format. */
size_t encoder_begin_copy_data(struct encoder *encoder, struct buf *out);

/* About the memory that a batch takes. */
size_t encoder_measure(struct encoder *encoder, const struct ArrowArray *batch);

#endif
