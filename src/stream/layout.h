/* The columns of a bound table, and those that the binding adds to it. */
#ifndef STREAM_LAYOUT_H
#define STREAM_LAYOUT_H

#include "column/type.h"
#include "varve.h"

#define COLUMN_PARTITION "_partition"
#define COLUMN_OFFSET "_offset"
#define COLUMN_GENERATION "_generation"
#define COLUMN_MATERIALIZED "_materialized_ts"

/* Their order in `origin_columns`. */
enum origin {
    ORIGIN_PARTITION,
    ORIGIN_OFFSET,
    ORIGIN_GENERATION,
    ORIGIN_MATERIALIZED,
    ORIGIN_COUNT,
};

/* Where each row came from. They are null in the rows of other writers. */
extern const struct type origin_columns;

/* All zero stands for a table that is missing. Immutable once read. */
struct layout {
    struct type schema;
    struct type data; /* The columns that messages fill. */
    struct type row;  /* Those, and then the origin columns. */
    varve_contract *contract;
    bool has_dedup;
    bool is_dedup_assumed; /* Nobody chose it. */
    struct arena arena;
};

/* The caller resets `out` whatever happens. */
varve_status layout_read(varve_table *table, struct layout *out, varve_error *err);
void layout_reset(struct layout *layout);

bool layout_is_key(const struct layout *layout, const char *name);

/* Whether it is in the series key or the dedup key, or is the time. */
bool layout_orders_by(const struct layout *layout, const char *name);

/* Whether a column may not have this name, in any case, since the library fills one that has. */
bool layout_name_is_reserved(struct slice name);

#endif
