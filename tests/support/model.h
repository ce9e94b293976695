/* A table in memory beside a plain list of every row that was written to it, for property tests.
 * The seed picks the contract, the limits, and rows that are late, resent, null or before 1970. */
#ifndef SUPPORT_MODEL_H
#define SUPPORT_MODEL_H

#include "scan/scan.h"
#include "table/warehouse.h"

/* In the order of the table's schema. */
enum model_column {
    MODEL_DEVICE,
    MODEL_SITE,
    MODEL_TIME,
    MODEL_TRADE,
    MODEL_VALUE,
    MODEL_COUNT,
    MODEL_INGEST,
    MODEL_COLUMNS
};

struct model_row {
    struct value cells[MODEL_COLUMNS];
    size_t order; /* Of writing. */
};

struct model_rows {
    struct model_row *rows;
    size_t count;
    size_t capacity;
};

struct model {
    uint64_t random;
    struct runtime runtime;
    struct store *store;
    struct warehouse *warehouse;
    struct table *table;
    struct table_state *state; /* As created; for its schema and contract. */
    struct model_rows written;
    bool supplies_ingest_times;
    bool has_foreign_files;
};

void model_open(struct model *model, uint64_t seed);

/* With a pool, no cache, and the contract of "name=value" pairs with spaces between. */
void model_open_with(struct model *model, const char *settings);
void model_close(struct model *model);

/* A number below `limit`. */
size_t model_pick(struct model *model, size_t limit);
struct value model_random_cell(struct model *model, enum model_column column);

/* One commit of random rows: through the write path, or as an unsorted file of another engine. */
void model_append(struct model *model, size_t rows);
void model_append_foreign(struct model *model, size_t rows);

/* Through the write path, at times from `first_time` to before `first_time + span`. */
void model_append_within(struct model *model, size_t rows, int64_t first_time, int64_t span);

/* Deletes the rows that pass the filter, and checks how many those are said to be. */
void model_delete(struct model *model, const struct predicate *filter);

/* A filter on one to three random columns. */
struct predicate model_random_filter(struct model *model, struct arena *arena);

/* What a read must give: the rows that survive dedup and pass the filter, in the table's order. */
struct model_rows model_expected(const struct model *model, const struct predicate *filter);

/* Compares the first `count` sort columns. */
int model_compare_keys(const struct model *model, const struct model_row *a,
                       const struct model_row *b, size_t count);

void model_rows_add(struct model_rows *rows, struct model_row row);

/* Reads and frees `read`, whose columns are some of the table's. The rest are null. */
struct model_rows model_read(struct parted_read *read);

/* Checks that both have the same rows, in any order, in the columns of `columns`; frees both. */
void model_assert_same(const struct type *columns, struct model_rows actual,
                       struct model_rows expected);

#endif
