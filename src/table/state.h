/* One committed version of a table, with its contract resolved against its current schema.
 *
 * A state is immutable, counted by reference and safe to share between threads. Everything reached
 * through it lives as long as it does. It exists only for a table that Varve may read. */
#ifndef TABLE_STATE_H
#define TABLE_STATE_H

#include <pthread.h>

#include "iceberg/catalog/catalog.h"
#include "iceberg/manifest/delete_index.h"
#include "table/memo.h"
#include "table/settings/contract.h"

#define COLUMN_NONE (-1)

/* The snapshot summary key that carries `ingest_high_us` from commit to commit. */
#define SUMMARY_INGEST_HIGH "varve.ingest-high-us"

/* Set by table_seal: to the new name after a rename, and otherwise to "true". */
#define PROPERTY_DROPPING "varve.dropping"

/* Kept by retention in rollups and their sources: it has dropped no row from this time on. */
#define PROPERTY_EXPIRED_BEFORE "varve.expired-before-us"

/* Kept with it: the sequence number of retention's last commit. */
#define PROPERTY_LAST_DROP "varve.last-retention"

/* The contract's columns, as positions among the top-level fields of the current schema. */
struct key_columns {
    int time;   /* COLUMN_NONE in a plain table. */
    int ingest; /* COLUMN_NONE if there is none. */

    /* The order of rows in a file, which is also the dedup key: `series_count` columns of the
     * series key, then time, then any further dedup columns. Empty in a plain table. */
    const int *sort;
    size_t sort_count;
    size_t series_count;

    const int *other_times;
    size_t other_time_count;
};

/* The live files of one snapshot, in no particular order. All zero is empty. */
struct file_set {
    const struct manifest_entry **entries; /* Of data files, as are the three counts. */
    size_t count;
    uint64_t rows; /* As stored, replaced copies and deleted rows included. */
    uint64_t bytes;
    struct delete_index deletes;

    struct manifest **manifests; /* Which hold the entries. */
    size_t manifest_count;
};

struct table_state {
    const struct runtime *runtime;
    struct store *store;
    int64_t version;
    const struct metadata *metadata;
    const struct type *schema;        /* The current one. */
    const struct type *stored_schema; /* The same under the names of table/parquet_names.h. */
    struct contract contract;         /* The rule is `contract.dedup_rule`. */
    struct key_columns columns;
    int64_t ingest_high_us; /* No ingest time given out so far is later; INT64_MIN if none was. */
    struct memo *memo;      /* Shared with the other states of its handle. */
    bool is_guarded;        /* See guards_folders in struct catalog. No derived object is stored. */
    uint32_t draft_rank;    /* In a draft, the number of its next commit, from 1. Otherwise 0. */

    /* The rest is this layer's own. */
    bool is_successor; /* A replacement under way: the snapshot is still that of the old table. */
    bool is_copy;      /* See struct catalog. */
    const struct table_state *twin; /* May be NULL. If not, it keeps the files. */
    atomic_size_t references;
    struct arena arena;
    pthread_mutex_t files_lock;
    bool has_files;
    struct file_set files;
};

/* Does no I/O. Borrows the runtime and the store for the state's life. */
varve_status table_state_new(const struct runtime *runtime, struct store *store, struct memo *memo,
                             const struct table_version *version, struct table_state **out,
                             varve_error *err);

/* The state that a change would lead to, under the same version. Does no I/O. */
varve_status table_state_derive(const struct table_state *state, const struct change *change,
                                struct table_state **out, varve_error *err);

/* Another state of the same version, which shares all that the first has read. Does no I/O. */
varve_status table_state_twin(const struct table_state *state, struct table_state **out,
                              varve_error *err);

/* Returns its argument. */
struct table_state *table_state_retain(const struct table_state *state);

/* Accepts NULL. */
void table_state_release(const struct table_state *state);

/* Fails, naming the cause, if Varve must not commit on top of this state, nor write or delete any
 * file for it. */
varve_status table_state_check_writable(const struct table_state *state, varve_error *err);

/* The files of the current snapshot, gathered on first use and kept by the state. */
varve_status table_state_files(const struct table_state *state, const struct file_set **out,
                               varve_error *err);

/* The same for any of the state's snapshots, or for none if NULL. The caller resets `out`. */
varve_status file_set_load(const struct table_state *state, const struct snapshot *snapshot,
                           struct file_set *out, varve_error *err);
void file_set_reset(struct file_set *files);

/* Whether a data file has a higher sequence number. */
bool file_set_has_later(const struct file_set *files, int64_t sequence_number);

#endif
