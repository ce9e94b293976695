/* Which delete files apply to which data files, by the rules of the specification's "Scan
 * Planning". Nothing here does I/O. An index is immutable, and borrows its entries and metadata.
 * All zero is empty. */
#ifndef ICEBERG_MANIFEST_DELETE_INDEX_H
#define ICEBERG_MANIFEST_DELETE_INDEX_H

#include "iceberg/manifest/manifest.h"

/* The columns of a position delete file. */
extern const struct field DELETE_FILE_PATH;
extern const struct field DELETE_POSITION;

static inline bool is_deletion_vector(const struct data_file *file)
{
    return file->content == CONTENT_POSITION_DELETES && file->content_offset >= 0;
}

/* A Puffin file holds several vectors, so a location alone does not tell deletes apart. */
static inline bool is_same_delete(const struct data_file *a, const struct data_file *b)
{
    return a->content_offset == b->content_offset && strcmp(a->location, b->location) == 0;
}

struct indexed_delete {
    uint64_t scope; /* A hash of the one data file, or of the partition, that it can apply to. */
    const struct manifest_entry *entry;
};

struct delete_index {
    const struct metadata *metadata;
    struct indexed_delete *items;
    size_t count;
};

/* No sequence number of an entry, here or below, may be SEQUENCE_PENDING. */
varve_status delete_index_init(struct delete_index *index, const struct metadata *metadata,
                               const struct manifest_entry *const *entries, size_t count,
                               varve_error *err);
void delete_index_reset(struct delete_index *index);

/* Goes through the deletes that may apply to a data file, in an order that depends only on them. */
struct delete_walk {
    const struct delete_index *index;
    const struct manifest_entry *data;
    uint64_t scopes[3];
    size_t scope;
    size_t next; /* Just past the item that was given last. */
    bool has_vector;
};

struct delete_walk delete_walk_start(const struct delete_index *index,
                                     const struct manifest_entry *data);

/* NULL after the last. */
const struct manifest_entry *delete_walk_next(struct delete_walk *walk);

static inline bool deletes_apply(const struct delete_index *index,
                                 const struct manifest_entry *data)
{
    struct delete_walk walk = delete_walk_start(index, data);

    return delete_walk_next(&walk) != NULL;
}

/* Whether both indexes apply the same delete files to a data file. */
bool deletes_are_same(const struct delete_index *then, const struct delete_index *now,
                      const struct manifest_entry *data);

#endif
