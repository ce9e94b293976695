/* As many input rows as fit in memory, on their way into files. Private to this folder.
 *
 * Rows stay in order of arrival, and only their numbers are sorted. The rows of one series in one
 * partition form a group; the partition and the series key are kept once for each group, and a row
 * holds only the group's id. */
#ifndef WRITE_LOAD_H
#define WRITE_LOAD_H

#include "write/grouper.h"
#include "write/partitioner.h"
#include "write/rows.h"
#include "write/sorted_writer.h"

/* Set on a row number in `order` when dedup drops the row. */
#define ROW_DROPPED UINT32_C(0x80000000)

/* Fewer rows than this are done before another thread could wake. */
#define PARALLEL_ROWS 16384

/* Positions [start, end) of a load's order. */
struct stretch {
    uint32_t start;
    uint32_t end;
};

struct load {
    const struct table_state *state;
    struct new_files *files;
    const struct row_input *input;
    struct row_counts *counts;
    struct series_tally *tally;
    int64_t ingest_time; /* In the unit of its column. */
    int64_t future_time; /* These two are in the unit of the time column. */
    int64_t expiry_time;
    int64_t late_time;

    struct partitioner *partitioners;
    size_t partitioner_count;
    struct grouper grouper; /* By the partition fields, then the series key. */
    const struct vector **grouper_inputs;

    /* One flat vector for each column of the table. Those of the series key stay empty, as does
     * that of the ingest time until the input supplies one. */
    struct vector *columns;
    size_t rows;
    bool overflowed; /* The input takes more than one load. */
    struct buf ids;  /* uint32_t */

    /* After load_sort: the group of rank r is `order` from starts[r] to starts[r + 1]. */
    struct buf order;           /* uint32_t */
    struct buf starts;          /* uint32_t */
    uint32_t differing_pair[2]; /* Two of the rows that `counts` has as differing. */
};

/* A time in the unit of the column at `position`, clamped to 64 bits. */
int64_t time_in_column(const struct table_state *state, int position, int64_t time_us);

/* `load` must stay where it is. Reset it even after a failure. */
varve_status load_init(struct load *load, struct new_files *files, const struct row_input *input,
                       struct row_counts *counts, varve_error *err);
void load_reset(struct load *load);

/* Drops the rows of a sorted load, keeping their memory. */
void load_clear(struct load *load, bool may_keep_groups);

/* `batch` has the table's schema and at least one row, and no null time. */
varve_status load_add(struct load *load, const struct vector *batch, varve_error *err);

/* Takes the address space to grow to `memory_bytes` with rows like those it has. That spares the
 * copies of gradual growth, and lets the system use huge pages. */
varve_status load_reserve(struct load *load, size_t memory_bytes, varve_error *err);

/* What its rows take, and will need for sorting. Their keys are the grouper's. */
size_t load_memory(const struct load *load);

/* The pool, if the load is large enough to gain from it. */
struct pool *load_pool(const struct load *load);

/* Orders the rows, marks those that dedup drops, and adds to the counts. */
varve_status load_sort(struct load *load, varve_error *err);

/* The rest is for a sorted load. */

/* The rank of the group that holds a position of `order`. */
size_t load_group_at(const struct load *load, size_t position);

/* A group's value in one of the grouper's columns. */
static inline struct value load_key_value(const struct load *load, size_t column, size_t rank)
{
    const struct grouper_column *key = &load->grouper.columns[column];

    return vector_get(&key->values, key->codes[rank]);
}

/* The partition that starts at a position. */
struct stretch load_partition_at(const struct load *load, uint32_t start);

/* Makes `out` a batch of some rows, by their numbers, with null for their ingest times. */
varve_status load_gather(const struct load *load, const uint32_t *rows, size_t count,
                         struct vector *out, varve_error *err);

/* Gathers the rows at the positions whose bits are set, and takes them out of the order. */
varve_status load_take_rows(struct load *load, const uint8_t *positions, struct vector *out,
                            varve_error *err);

/* Writes the sorted rows, using about `memory_bytes` more. */
varve_status load_write(const struct load *load, size_t memory_bytes, varve_error *err);

#endif
