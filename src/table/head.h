/* The head object, metadata/varve-head: copies of what a new process needs to plan a query, so that
 * one request brings it all. docs/format.md has its two encodings.
 *
 * The footers of data files are most of it, and a read of the last values needs none. So they are
 * a second object in the same encoding, metadata/varve-head-footers, fetched alongside if wanted.
 *
 * Only its metadata has to be confirmed as the newest. Its parts are copies from files that never
 * change, and its last values say which snapshot they hold for, so a stale head is harmless.
 *
 * A head is counted by reference. Once shared it is immutable.
 *
 * maintain/head.c writes it, since that takes a scan. */
#ifndef TABLE_HEAD_H
#define TABLE_HEAD_H

#include "base/cache.h"
#include "base/limits.h"
#include "iceberg/catalog/catalog.h"
#include "table/settings/contract.h"

#define HEAD_NAME "varve-head"
#define HEAD_FOOTERS_NAME "varve-head-footers"
#define HEAD_MAGIC "VarveHd1"

/* The most that a head holds of metadata, of manifests, and of last values and footers. */
#define HEAD_MAX_METADATA_BYTES (8 * MIB)
#define HEAD_MAX_MANIFEST_BYTES (8 * MIB)
#define HEAD_MAX_INLINE_BYTES (32 * MIB)

/* The last bytes of a file: all of a manifest or its list, or a data file's indexes and footer. */
struct head_part {
    const char *location;
    uint64_t file_size;
    struct slice bytes;
};

struct head {
    struct cache_item item;
    struct arena arena; /* For all that it points to. */
    const char *table_uuid;
    int64_t version;
    int64_t sequence_number; /* The last that the table had given out. */
    uint64_t version_tag;    /* The metadata file's, as a listing shows it; or 0. */
    struct slice metadata;
    struct slice last_values; /* May be empty. */
    struct head_part *parts;  /* By rising location. */
    size_t part_count;
    struct head *footers; /* A reference, or NULL. Only its parts and sequence number count. */
    bool is_ours;         /* This process made it, and so has parsed its manifests already. */
};

varve_status head_new(struct head **out, varve_error *err);

/* Accepts NULL. */
void head_release(const struct head *head);

void head_sort_parts(struct head *head);

/* NULL if the head, which may be NULL, has nothing of that file, nor have its footers. */
const struct head_part *head_find_part(const struct head *head, const char *location);

/* Replaces the contents of `out`. `format` is HEAD_BINARY or HEAD_JSON. */
varve_status head_encode(const struct head *head, enum head_format format, struct buf *out,
                         varve_error *err);

/* Reads either encoding, and borrows nothing. Damage is VARVE_CORRUPT. */
varve_status head_decode(struct slice bytes, struct head **out, varve_error *err);

/* The catalog's `load`, in one round trip if the table has a head for its newest version. `*head`
 * is NULL if there is no sound one that is worth keeping. */
varve_status head_load_table(const struct runtime *runtime, struct store *store,
                             struct catalog *catalog, const char *name, bool with_footers,
                             struct table_version *version, struct head **head, varve_error *err);

#endif
