/* iceberg is the table format as its specification has it, with none of Varve's own rules:
 * metadata, manifests, and the catalogs that make a version current. A written file never
 * changes.
 *
 * One version of an Iceberg table's metadata, format versions 1 to 3.
 *
 * It is immutable, counted by reference and safe to share between threads. Everything reached
 * through it lives as long as it does. Consecutive versions share their snapshots, schemas, specs
 * and sort orders, each with its JSON text, so that a commit neither copies nor re-encodes them,
 * and whatever we do not interpret survives. */
#ifndef ICEBERG_METADATA_METADATA_H
#define ICEBERG_METADATA_METADATA_H

#include <stdatomic.h>

#include "iceberg/transform.h"
#include "varve/common.h"

#define SNAPSHOT_NONE ((int64_t)-1)
#define ROW_ID_NONE ((int64_t)-1)
#define PARTITION_FIELD_FIRST_ID 1000
#define BRANCH_MAIN "main"

struct properties {
    const varve_property *items;
    size_t count;
};

/* NULL if absent. */
const char *properties_get(const struct properties *properties, const char *name);

/* -1 if absent or not a count. */
int64_t properties_get_count(const struct properties *properties, const char *name);

/* In the next four structs `json` is filled in by this layer; leave it empty in an update. */

struct schema {
    int32_t id;
    struct type type; /* A struct. */
    struct slice json;

    /* The primary key that other engines upsert by. Varve only carries it along. */
    const int32_t *identifier_ids;
    size_t identifier_count;
};

struct partition_field {
    int32_t source_id;
    int32_t id; /* From PARTITION_FIELD_FIRST_ID. */
    const char *name;
    struct transform transform;
};

struct partition_spec {
    int32_t id;
    const struct partition_field *fields;
    size_t field_count;
    struct slice json;
};

struct sort_field {
    int32_t source_id;
    struct transform transform;
    bool descending;
    bool nulls_last;
};

struct sort_order {
    int32_t id; /* 0 is reserved for the order with no fields. */
    const struct sort_field *fields;
    size_t field_count;
    struct slice json;
};

struct snapshot {
    int64_t id;
    int64_t parent_id; /* Or SNAPSHOT_NONE. */
    int64_t sequence_number;
    int64_t timestamp_ms;
    int32_t schema_id;         /* -1 if not recorded. */
    const char *manifest_list; /* NULL only in early version 1 tables, which cannot be scanned. */
    struct properties summary; /* "operation" included. */
    int64_t first_row_id;      /* These two count only in version 3. */
    int64_t added_rows;
    struct slice json;
};

/* A count in the summary, such as "total-records"; -1 if absent or not a count. */
int64_t snapshot_summary_count(const struct snapshot *snapshot, const char *name);

struct snapshot_ref {
    const char *name;
    int64_t snapshot_id;
    bool is_tag;
    int64_t min_snapshots_to_keep; /* These three are 0 when not set. */
    int64_t max_snapshot_age_ms;
    int64_t max_ref_age_ms;
};

struct snapshot_log_entry {
    int64_t timestamp_ms;
    int64_t snapshot_id;
};

struct metadata_log_entry {
    int64_t timestamp_ms;
    const char *file;
};

struct metadata {
    const char *file; /* Where this version is stored; NULL if nowhere. */
    int32_t format_version;
    const char *uuid;     /* "" in a version 1 table that has none. */
    const char *location; /* The table's folder, with no slash at the end. */
    int64_t last_sequence_number;
    int64_t last_updated_ms;
    int32_t last_column_id;
    int32_t last_partition_id;
    int64_t next_row_id; /* ROW_ID_NONE before version 3. */
    struct properties properties;

    const struct schema *schema; /* The current or default one of each. */
    const struct partition_spec *spec;
    const struct sort_order *sort_order;
    const struct snapshot *snapshot; /* NULL while the table has none. */

    const struct schema **schemas;
    size_t schema_count;
    const struct partition_spec **specs;
    size_t spec_count;
    const struct sort_order **sort_orders;
    size_t sort_order_count;
    const struct snapshot **snapshots; /* In the file's order; ours are added at the end. */
    size_t snapshot_count;
    struct snapshot_ref *refs; /* Has BRANCH_MAIN whenever there is a current snapshot. */
    size_t ref_count;
    struct snapshot_log_entry *snapshot_log; /* Both logs are oldest first. */
    size_t snapshot_log_count;
    struct metadata_log_entry *metadata_log;
    size_t metadata_log_count;

    /* The rest is this layer's own. */
    struct slice other_members; /* The JSON of the keys we do not interpret. */
    atomic_size_t references;
    struct arena arena;
    struct definitions *definitions;
};

/* Parses plain or gzipped JSON that was read from `file`, which errors name. */
varve_status metadata_parse(struct slice bytes, const char *file, struct metadata **out,
                            varve_error *err);

/* Appends the JSON. */
varve_status metadata_encode(const struct metadata *metadata, struct buf *out, varve_error *err);

/* Returns its argument. */
struct metadata *metadata_retain(const struct metadata *metadata);

/* Accepts NULL. */
void metadata_release(const struct metadata *metadata);

/* VARVE_NOT_FOUND if the table `name` now has another UUID than `uuid`. NULL matches any. */
varve_status metadata_check_uuid(const struct metadata *metadata, const char *name,
                                 const char *uuid, varve_error *err);

/* False under gc.enabled=false. */
bool metadata_allows_deletion(const struct metadata *metadata);

/* Each gives NULL if there is none. */
const struct schema *metadata_find_schema(const struct metadata *metadata, int32_t id);
const struct partition_spec *metadata_find_spec(const struct metadata *metadata, int32_t id);
const struct sort_order *metadata_find_sort_order(const struct metadata *metadata, int32_t id);
const struct snapshot *metadata_find_snapshot(const struct metadata *metadata, int64_t id);
const struct snapshot_ref *metadata_find_ref(const struct metadata *metadata, const char *name);

/* The snapshot that was current at that time, by the snapshot log. */
const struct snapshot *metadata_snapshot_at(const struct metadata *metadata, int64_t timestamp_ms);

/* A field at any depth of the current schema, or else of the newest schema that had it. */
const struct field *metadata_find_field(const struct metadata *metadata, int32_t id);

/* The type of a partition field's values. It is binary where nothing is known about them. */
struct type metadata_partition_type(const struct metadata *metadata,
                                    const struct partition_field *field);

/* Appends the folders for one partition under data/, each with its slash: "ts_day=2026-01-01/". */
void metadata_partition_path(const struct metadata *metadata, const struct partition_spec *spec,
                             const struct value *partition, struct buf *out);

/* Whether the folders of a file's path are such, for one of the specs or for the default one with
 * another chunk, by transform_has_label. */
bool metadata_is_in_partition(const struct metadata *metadata, const char *path);

#endif
