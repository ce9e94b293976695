/* Which snapshot the rows that a thread brings to an overwrite may stem from. Rows lose any mark of
 * that on their way through other libraries, so a handle keeps what each thread last read. A read
 * takes the place of an earlier one only if it could have given as many of the rows: a count says
 * nothing of where a frame in memory came from. Nothing here does I/O. */
#ifndef TABLE_SEEN_H
#define TABLE_SEEN_H

#include <pthread.h>

#include "iceberg/metadata/metadata.h"

#define SEEN_OWN_WRITES 64

enum read_extent {
    READ_NOTHING,
    READ_SUMMARY, /* Aggregates, the latest rows, or some of the columns. */
    READ_SOME_ROWS,
    READ_ALL_ROWS,
};

struct read_mark {
    enum read_extent extent;
    int64_t snapshot_id; /* SNAPSHOT_NONE for an empty table. */
    int64_t sequence_number;
    int64_t chain; /* Its first snapshot; see table/chain.h. */
};

/* The rows that a caller knows of: those that it read, and those that it has written since. */
struct seen_rows {
    struct read_mark read;
    int64_t own_snapshots[SEEN_OWN_WRITES];
    size_t own_count;
};

struct reader {
    pthread_t thread;
    struct read_mark for_all; /* For an overwrite of the whole table. */
    struct read_mark for_part;
};

/* A handle's own, under its lock. */
struct readers {
    struct reader *threads; /* The system reuses their ids, which keeps them few. */
    size_t count;
    size_t capacity;
    struct reader anyone; /* For a thread that has read nothing, and may have been handed rows. */
    struct {
        pthread_t thread;
        int64_t snapshot_id;
    } writes[SEEN_OWN_WRITES]; /* A ring. */
    size_t write_count;
};

struct table;

/* `snapshot` is NULL for none. */
struct read_mark read_mark_of(const struct metadata *metadata, const struct snapshot *snapshot,
                              enum read_extent extent);

varve_status seen_note_read(struct table *table, pthread_t thread, struct read_mark read,
                            varve_error *err);

/* The rest speak of the calling thread. */

/* It led the table from one current snapshot to another. Who saw the first knows both, if the
 * commit is its own or only upkeep. */
void seen_note_commit(struct table *table, const struct metadata *from, const struct metadata *to);

/* It brought the new rows of this snapshot. */
void seen_note_written(struct table *table, int64_t snapshot_id);

/* It was told to read again, so its next read counts, however little that takes. */
void seen_note_refusal(struct table *table);

/* The table has gone on under another name, with the same snapshots. */
varve_status seen_hand_over(struct table *from, struct table *to, varve_error *err);

struct seen_rows seen_rows_of(struct table *table, bool overwrites_all);

#endif
