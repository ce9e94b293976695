/* Changes to table metadata, as the requirements and updates of Iceberg's REST protocol.
 *
 * Nothing here does I/O or reads a clock. Arguments are borrowed, and copied where they are kept.
 */
#ifndef ICEBERG_METADATA_UPDATE_H
#define ICEBERG_METADATA_UPDATE_H

#include "iceberg/metadata/metadata.h"

enum requirement_kind {
    REQUIRE_TABLE_UUID,     /* text */
    REQUIRE_REF_SNAPSHOT,   /* text: the ref; number: its snapshot, SNAPSHOT_NONE if absent */
    REQUIRE_LAST_COLUMN_ID, /* number, as for all that follow */
    REQUIRE_CURRENT_SCHEMA,
    REQUIRE_LAST_PARTITION_ID,
    REQUIRE_DEFAULT_SPEC,
    REQUIRE_DEFAULT_SORT_ORDER,
};

struct requirement {
    enum requirement_kind kind;
    const char *text;
    int64_t number;
};

/* VARVE_CONFLICT, saying which, unless all hold. */
varve_status requirements_check(const struct metadata *metadata,
                                const struct requirement *requirements, size_t count,
                                varve_error *err);

/* As the `number` of an update that selects a schema, spec or order: the one added last. */
#define UPDATE_LAST_ADDED (-1)

/* The comment on each kind is the member it uses. */
enum update_kind {
    UPDATE_UPGRADE_FORMAT_VERSION, /* number */
    UPDATE_ADD_SCHEMA,             /* schema, with field ids assigned; its own id is chosen here */
    UPDATE_SET_CURRENT_SCHEMA,     /* number */
    UPDATE_ADD_SPEC,               /* spec; its id, and field ids left 0, are chosen here */
    UPDATE_SET_DEFAULT_SPEC,       /* number */
    UPDATE_ADD_SORT_ORDER, /* sort_order; its id is chosen here, and no lower than its own */
    UPDATE_SET_DEFAULT_SORT_ORDER, /* number */
    UPDATE_ADD_SNAPSHOT,           /* snapshot; it becomes current only through UPDATE_SET_REF */
    UPDATE_REMOVE_SNAPSHOT,        /* number; refs to it go too */
    UPDATE_SET_REF,                /* ref */
    UPDATE_REMOVE_REF,             /* text */
    UPDATE_SET_LOCATION,           /* text */
    UPDATE_SET_PROPERTY,           /* property */
    UPDATE_REMOVE_PROPERTY,        /* text */

    /* Those with a column that the current schema lacks, since Iceberg's Java library cannot write
     * beside them. The REST protocol has no such update. */
    UPDATE_REMOVE_STALE_SORT_ORDERS,

    /* text: the new `other_members`. Only for a catalog that has `commits_on_base`. */
    UPDATE_SET_OTHER_MEMBERS,
};

struct update {
    enum update_kind kind;
    union {
        int64_t number;
        const char *text;
        varve_property property;
        const struct schema *schema;
        const struct partition_spec *spec;
        const struct sort_order *sort_order;
        const struct snapshot *snapshot;
        struct snapshot_ref ref;
    };
};

/* All that one commit asks of a catalog. */
struct change {
    const struct requirement *requirements;
    size_t requirement_count;
    const struct update *updates;
    size_t update_count;
    int64_t timestamp_ms; /* Raised, if need be, so that the table's logs never run backwards. */

    /* The table's later times are wrong, and give way to `timestamp_ms`. Only for a catalog that
     * has `commits_on_base`: a server keeps the logs itself. */
    bool rewinds;

    const char *uuid; /* For a new table in the path catalog, which otherwise chooses one. */
};

/* The version after `previous`, to be stored in `file`, which may be NULL. VARVE_CONFLICT if a
 * requirement fails or a snapshot's sequence number is taken; VARVE_INVALID for a bad update. */
varve_status metadata_apply(const struct metadata *previous, const struct change *change,
                            const char *file, struct metadata **out, varve_error *err);

/* A table's first version, in format version 2 unless an update raises it. The updates must add a
 * schema. The first schema, spec and order become the defaults; without a spec or an order, the
 * table is unpartitioned or unsorted. */
varve_status metadata_create(const char *uuid, const char *location, const struct change *change,
                             const char *file, struct metadata **out, varve_error *err);

#endif
