/* What a writer knows of its table: enough to check rows while the table is out of reach, and to
 * find their columns again after it has changed. Immutable, and counted by reference. */
#ifndef INGEST_SHAPE_H
#define INGEST_SHAPE_H

#include "column/vector.h"
#include "table/state.h"

/* Where a writer looks for its table. */
struct address {
    const char *table;
    const char *folder; /* That the name stands for, or "" where names are not folders. */
    int64_t mark;       /* Of the warehouse, if there is a journal; see path_mark.h. */
};

struct shape {
    struct slice text; /* JSON, from which all the rest is read. */
    struct address address;
    const char *location;
    const char *uuid;
    int64_t replaced; /* See replaced_stamp. */

    /* The time column is required here, and that of the ingest time is not. */
    struct type schema;
    int ingest;
    const bool *is_key; /* For each column: rows that leave it out would replace others. */

    atomic_size_t references;
    struct arena arena;
};

/* Gives `last`, which may be NULL, again if that is still right. */
varve_status shape_of_table(const struct address *address, const struct table_state *state,
                            struct shape *last, struct shape **out, varve_error *err);
varve_status shape_parse(struct slice text, struct shape **out, varve_error *err);
struct shape *shape_retain(struct shape *shape);
void shape_release(struct shape *shape); /* Accepts NULL. */

varve_status shape_refuse_missing(const struct shape *shape, size_t column, varve_error *err);

/* Makes `out` a batch with the columns of `batch`, which has the shape's schema, under the names
 * that they have in `state`. Columns that have been dropped are left out. `out` borrows buffers
 * from `batch`, and its type is in the arena. */
varve_status shape_follow(struct arena *arena, const struct shape *shape,
                          const struct table_state *state, const struct vector *batch,
                          struct vector *out, varve_error *err);

/* The same for any batch, with one column for each of `names` that is not NULL. */
varve_status batch_select(struct arena *arena, const struct vector *batch, const char *const *names,
                          struct vector *out, varve_error *err);

#endif
