/* Planning a scan: the columns that it reads, the files, row groups and pages that it can rule
 * out, and how the rest is cut into groups and parts. Private to scan/.
 *
 * Pruning may keep too much but never too little, and all copies of a row are in one part. */
#ifndef SCAN_PLAN_PLAN_H
#define SCAN_PLAN_PLAN_H

#include <pthread.h>

#include "scan/aggregate/buckets.h"
#include "scan/plan/named_series.h"
#include "scan/scan.h"

/* A column that is read row by row. In an ordered scan time is the first, further dedup columns
 * follow it, and the series key has none. */
struct slot {
    const struct field *field;
    enum vector_layout layout;
    bool wanted;   /* In the output or the row filter, rather than only for merging. */
    bool varies;   /* In size from row to row. */
    bool filtered; /* The row filter names it. */
};

/* Assumed for a value of varying size, where nothing better is known. */
#define VARIABLE_VALUE_BYTES 64

#define SLOT_TIME 0
#define SLOT_NONE SIZE_MAX

/* A place in the order of an ordered scan. */
struct cut {
    struct slice key;
    int64_t time;
};

static inline int cut_compare(struct cut a, struct cut b)
{
    const int order = slice_compare(a.key, b.key);

    return order ? order : (a.time > b.time) - (a.time < b.time);
}

/* A data file of the scan. */
struct scan_file {
    const struct manifest_entry *entry;
    size_t index; /* In the list that was scanned. */
    struct time_range times;

    /* Its rows never hide another file's, so they may be pruned by any column. */
    bool never_wins;

    /* Set while its group is prepared. */
    struct parquet_file *parquet;
    struct cache_key cache_key;
    bool sorted;        /* Trusted to be in the scan's order, without copies if they matter. */
    bool lacks_series;  /* Its series index has none of those that the scan names. */
    struct ranges rows; /* Those that pruning has left. */
    uint8_t *deleted;   /* A bitmap of rows that cursors skip; NULL if there are none. */

    /* Under the group's lock. See cursor_unsorted.c. */
    struct spill *spill;
    bool spill_was_tried;
};

struct group {
    struct scan_file *files; /* In commit order. */
    size_t file_count;
    struct time_range times;
    size_t first_part;
    size_t part_count;

    /* The files' bounds do not show that commit order is also the order of ingest times. */
    bool needs_ingest_time;

    /* The first reader of any part prepares the group, and the last frees what that made. */
    pthread_mutex_t lock;
    bool prepared;
    size_t parts_finished;
    struct arena arena;
    size_t parts_used;

    /* Where each used part but the first starts. NULL if there is only one, or if the group is one
     * sorted file, which can be cut at any row. */
    struct cut *cuts;

    bool all_sorted;
    uint64_t longest_series; /* An estimate of its rows. */
};

struct scan {
    struct parted_read read;
    struct scan_request request;
    const struct view *view;
    const struct head *head; /* For its copies of footers; may be NULL. */
    struct arena arena;
    struct scan_stats own_stats;
    struct scan_stats *stats;

    /* An unordered scan treats all rows as one series, and each file as a sorted group. */
    bool ordered;
    size_t key_count;
    enum dedup_rule rule; /* DEDUP_NONE when copies are not dropped. */

    struct slot *slots;
    size_t slot_count;
    size_t extra_count; /* Further dedup columns. */
    size_t ingest_slot;
    size_t row_bytes; /* An estimate, over all slots. */

    /* The filter whole, and split by where it can be applied. */
    struct predicate filter;
    struct predicate key_filter;   /* On series. */
    struct time_range time_filter; /* On the sorted rows of a series. */
    struct predicate row_filter;   /* On rows, after dedup. */
    struct predicate copy_filter;  /* The terms on which all copies of a row agree. */
    struct named_series named;
    bool ends_only;    /* Pruning goes by the `ends` of the request. */
    bool needs_series; /* Even where nothing is merged or trimmed. */

    struct scan_file *files;
    size_t file_count;
    struct group *groups;
    size_t group_count;
    bool prefetched;
    bool by_series; /* See read/by_series.h. The one group is cut where series start. */
};

/* The position of a field among the slots or the series key, or SLOT_NONE. */
size_t scan_find_slot(const struct scan *scan, const struct field *field);
size_t scan_find_key(const struct scan *scan, const struct field *field);

/* Fills in the slots and the split filter. */
varve_status scan_plan_columns(struct scan *scan, varve_error *err);

/* No more values of a key column, and no more series, than these can pass the key filter. */
double scan_key_choices(const struct scan *scan, size_t key);
double scan_most_series(const struct scan *scan);

/* Turns a request into one for its `ends`, with series and times, that may skip the `known` series.
 * Its columns become `*columns`: those asked for, and time if it is not among them. */
varve_status scan_ask_for_ends(struct scan_request *request, const struct intern *known,
                               struct arena *arena, struct type *columns, size_t *time_column,
                               varve_error *err);

/* scan_open, for this folder's own use. */
varve_status scan_new(const struct scan_request *request, struct scan **out, varve_error *err);
void scan_free(struct scan *scan);
varve_status scan_reader_new(struct parted_read *read, struct part_reader **out, varve_error *err);

struct group *scan_group_of_part(const struct scan *scan, size_t part);

/* The rows that a part should have, to fit its memory. */
uint64_t scan_part_rows(const struct scan *scan);

#endif
