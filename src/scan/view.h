/* One snapshot of a table as a reader sees it: its files, and the contract in terms of fields.
 * Immutable, and safe to share between threads. All zero is empty. */
#ifndef SCAN_VIEW_H
#define SCAN_VIEW_H

#include "iceberg/metadata/name_mapping.h"
#include "table/state.h"

struct view {
    const struct table_state *state;
    const struct runtime *runtime;
    struct store *store;
    const struct metadata *metadata;
    const struct snapshot *snapshot; /* NULL if the table has never had rows. */
    const struct type *schema;
    struct contract contract; /* With any session settings. */

    /* `key_count` columns of the series key, then time, then any further dedup columns. */
    const struct field **sort_columns;
    size_t sort_count;
    size_t key_count;
    const struct field *time;   /* NULL in a plain table. */
    const struct field *ingest; /* May be NULL. */

    const struct manifest_entry *const *files;
    size_t file_count;
    uint64_t stored_rows;
    const struct delete_index *deletes;

    const struct name_mapping *name_mapping; /* May be NULL. */
    struct arena arena;
};

/* A view of the state's current snapshot, which keeps a reference to the state. `contract` is NULL
 * for the state's own, and may borrow from the state. */
varve_status view_init(struct view *view, const struct table_state *state,
                       const struct contract *contract, varve_error *err);

/* The same without its files and deletes, and so without I/O. Reset it even after a failure. */
varve_status view_init_bare(struct view *view, const struct table_state *state,
                            const struct contract *contract, varve_error *err);

/* As view_init, with dedup as the table has it, whatever read-dedup says. */
varve_status view_init_deduped(struct view *view, const struct table_state *state,
                               varve_error *err);
void view_reset(struct view *view);

/* A view of every stored row of just these files, copies included. It borrows from its arguments,
 * and must not be reset. */
struct view view_of_copies(const struct view *view, const struct manifest_entry *const *files,
                           size_t count);

/* A top-level column, or one of table/lineage.h. The error suggests the name that was probably
 * meant. */
varve_status view_find_column(const struct view *view, const char *name, const struct field **out,
                              varve_error *err);

/* A value of the time column in microseconds, rounded down. */
int64_t view_time_to_us(const struct view *view, int64_t time);

/* The reverse, cut to the range of 64 bits. */
int64_t view_time_from_us(const struct view *view, int64_t time_us);

/* Commit order, which breaks ties between copies: by data sequence number, then by path. */
int view_compare_commits(const struct manifest_entry *a, const struct manifest_entry *b);
void view_sort_by_commit(const struct manifest_entry **files, size_t count);

/* Fails for a plain table, saying that it has no such `things`. */
varve_status view_check_time_series(const struct view *view, const char *things, varve_error *err);

/* The position of a field among the sort columns, or SIZE_MAX. */
size_t view_find_sort_column(const struct view *view, const struct field *field);

/* The value that all the file's rows have, if it is partitioned by the field itself; else NULL. */
const struct value *view_identity_partition(const struct view *view, const struct data_file *file,
                                            const struct field *field);

/* The file's partition spec; one with no fields if it is unknown. */
const struct partition_spec *view_file_spec(const struct view *view, const struct data_file *file);

#endif
