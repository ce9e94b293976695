/* How versions of a table's metadata share memory: for the code that builds them. */
#ifndef ICEBERG_METADATA_PARTS_H
#define ICEBERG_METADATA_PARTS_H

#include "base/json_reader.h"
#include "iceberg/metadata/metadata.h"

#define FORMAT_VERSION_MAX 3

/* The memory of schemas, specs and sort orders. A version that adds one gets a new link. */
struct definitions {
    atomic_size_t references;
    struct arena arena;
    struct definitions *older; /* A reference, or NULL. */
};

/* Every snapshot of a `struct metadata` is the first member of one of these. */
struct shared_snapshot {
    struct snapshot snapshot;
    atomic_size_t references;
    struct arena arena;
};

/* An empty version with one reference. */
varve_status metadata_new(const char *file, struct metadata **out, varve_error *err);

/* Starts a new link of definitions. */
varve_status metadata_add_definitions(struct metadata *metadata, varve_error *err);

/* Adds an empty snapshot to `snapshots`, which must have room. NULL if out of memory. */
struct shared_snapshot *metadata_add_snapshot(struct metadata *metadata);

void snapshot_retain(const struct snapshot *snapshot);
void snapshot_release(const struct snapshot *snapshot);
void snapshot_put(struct json_writer *json, const struct snapshot *snapshot, int format_version);

/* All but its name, into an open object. */
void snapshot_ref_put_members(struct json_writer *json, const struct snapshot_ref *ref);

/* Into the reader's arena. A snapshot's `json` is left empty. */
struct properties properties_read(struct json_reader *reader, const json_t *parent,
                                  const char *key);
void snapshot_read(struct json_reader *reader, json_t *object, struct snapshot *snapshot);
struct snapshot_ref snapshot_ref_read(struct json_reader *reader, const char *name,
                                      const json_t *object);

/* A copy in the version's arena with no slash at the end, or NULL. */
const char *metadata_keep_location(struct metadata *metadata, const char *location);

/* The updates that add a schema, spec or sort order to a version under construction, whose arrays
 * must have room. Each reuses an equal one that the table already has, and tells the id. */

varve_status update_add_schema(struct metadata *next, const struct schema *schema, int32_t *id,
                               varve_error *err);
varve_status update_add_spec(struct metadata *next, const struct partition_spec *spec, int32_t *id,
                             varve_error *err);
varve_status update_add_sort_order(struct metadata *next, const struct sort_order *order,
                                   int32_t *id, varve_error *err);

#endif
