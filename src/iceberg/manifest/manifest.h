/* Manifest lists and manifests: read in format versions 1 to 3, written in versions 2 and 3.
 *
 * Loaded ones are immutable, counted by reference, safe to share between threads, and borrow
 * nothing. `cache` may be NULL everywhere. Errors name the file. */
#ifndef ICEBERG_MANIFEST_MANIFEST_H
#define ICEBERG_MANIFEST_MANIFEST_H

#include "base/cache.h"
#include "iceberg/manifest/data_file.h"
#include "store/store.h"

/* A sequence number that the commit will give out. Because a manifest does not spell it out, the
 * same manifest serves every attempt at a commit. */
#define SEQUENCE_PENDING ((int64_t)-1)

/* The range of one partition field over a manifest's entries. */
struct partition_summary {
    bool contains_null;
    bool may_contain_nan;
    struct slice lower; /* `data` is NULL when unknown, or if all are null or NaN. */
    struct slice upper;
};

/* As bounds on partition values of `type`, in which a count is 0 or unknown. */
struct bounds partition_summary_bounds(const struct partition_summary *summary,
                                       const struct type *type);

/* A manifest as its list describes it. Borrows all it points to. */
struct manifest_file {
    const char *location;
    int64_t size;
    int32_t spec_id;
    bool holds_deletes;
    int64_t sequence_number;
    int64_t min_sequence_number;
    int64_t added_snapshot_id;
    int64_t added_files; /* These six are -1 when unknown, in version 1 only. */
    int64_t existing_files;
    int64_t deleted_files;
    int64_t added_rows;
    int64_t existing_rows;
    int64_t deleted_rows;
    const struct partition_summary *partitions; /* One for each field of the spec, or none. */
    size_t partition_count;
    struct slice key_metadata;
    int64_t first_row_id; /* Or ROW_ID_NONE. */
};

struct manifest_list {
    struct cache_item item;
    struct arena arena;
    struct manifest_file *files;
    size_t count;
};

enum entry_status {
    ENTRY_EXISTING,
    ENTRY_ADDED,
    ENTRY_DELETED, /* A record of a removal: scans skip it. */
};

/* Once loaded, inherited snapshot ids, sequence numbers and row ids are filled in. */
struct manifest_entry {
    enum entry_status status;
    int64_t snapshot_id;     /* The one that added the file, or that deleted it. */
    int64_t sequence_number; /* Of the data. Either may be SEQUENCE_PENDING if ENTRY_ADDED. */
    int64_t file_sequence_number;
    struct data_file file;
};

struct manifest {
    struct cache_item item;
    struct arena arena;
    struct manifest_entry *entries;
    size_t count;
};

/* Both accept NULL. For another reference, call cache_item_retain on `item`. */
void manifest_list_release(const struct manifest_list *list);
void manifest_release(const struct manifest *manifest);

/* Reading. */

varve_status manifest_list_load(struct store *store, struct cache *cache,
                                const struct snapshot *snapshot, struct manifest_list **out,
                                varve_error *err);

/* Brings the lists of several snapshots into the cache in few round trips, as far as it can. */
void manifest_lists_prefetch(struct store *store, struct cache *cache,
                             const struct snapshot *const *snapshots, size_t count);

/* Fills `out[i]` for each of `files`, fetching those not cached together. */
varve_status manifests_load(struct store *store, struct cache *cache,
                            const struct metadata *metadata, const struct manifest_file *files,
                            size_t count, struct manifest **out, varve_error *err);

/* The same two from bytes. */
varve_status manifest_list_parse(struct slice bytes, const char *location,
                                 struct manifest_list **out, varve_error *err);
varve_status manifest_parse(struct slice bytes, const struct metadata *metadata,
                            const struct manifest_file *file, struct manifest **out,
                            varve_error *err);

/* The same for several, side by side. After a failure `out` is all NULL. */
varve_status manifests_parse(struct pool *pool, const struct slice *contents,
                             const struct metadata *metadata, const struct manifest_file *files,
                             size_t count, struct manifest **out, varve_error *err);

/* Writing. */

struct manifest_draft {
    const char *location;
    int64_t snapshot_id; /* Of the commit that adds the manifest. */
    int32_t spec_id;
    const struct manifest_entry *entries; /* All of that spec; all data, or all deletes. */
    size_t count;
};

/* Appends the manifest's bytes to `out` and describes it in `*file`, whose memory is the arena's
 * and whose sequence number is SEQUENCE_PENDING. */
varve_status manifest_encode(const struct metadata *metadata, const struct manifest_draft *draft,
                             struct arena *arena, struct manifest_file *file, struct buf *out,
                             varve_error *err);

/* What loading would give for the manifest that was encoded from `entries`, with no parsing, and
 * offered to the cache. `file` is its element of the list that manifest_list_new made. */
varve_status manifest_from_entries(struct cache *cache, const struct metadata *metadata,
                                   const struct manifest_file *file,
                                   const struct manifest_entry *entries, size_t count,
                                   struct manifest **out, varve_error *err);

/* Copies `files` into the list of `snapshot`, whose sequence number replaces SEQUENCE_PENDING. */
varve_status manifest_list_new(const struct snapshot *snapshot, const struct manifest_file *files,
                               size_t count, struct manifest_list **out, varve_error *err);

/* Gives ids, from the snapshot's `first_row_id` but none below `lowest`, to the rows of the new
 * list's manifests that have none. Its `added_rows` counts the skipped ids too, since Iceberg's
 * Java library just adds it to the table's counter. Does nothing before version 3. */
varve_status manifest_list_number_rows(struct manifest_list *list, struct snapshot *snapshot,
                                       int64_t lowest, varve_error *err);

/* Appends the list's bytes, in version 3 if the snapshot has a `first_row_id`. */
varve_status manifest_list_encode(const struct snapshot *snapshot, const struct manifest_list *list,
                                  struct buf *out, varve_error *err);

/* Offers the cache a list from manifest_list_new, once its snapshot is committed. */
void manifest_list_remember(struct cache *cache, const struct snapshot *snapshot,
                            struct manifest_list *list);

#endif
