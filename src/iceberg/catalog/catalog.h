/* Where tables are found and commits become visible. Safe to share between threads.
 *
 * A table's name is "namespace.table", in full. A missing table is VARVE_NOT_FOUND. */
#ifndef ICEBERG_CATALOG_CATALOG_H
#define ICEBERG_CATALOG_CATALOG_H

#include "iceberg/metadata/update.h"
#include "iceberg/metadata/view_metadata.h"
#include "store/store.h"

#define DEFAULT_NAMESPACE "default"

/* One committed version of a table. All zero is empty. */
struct table_version {
    struct metadata *metadata; /* A reference of its own. */
    int64_t number;            /* Rises with each commit. */
    uint64_t fingerprint;      /* Tells it from another version with the same number. */
    int64_t seen_us;           /* When it was last known to be the newest. */
};

struct table_version table_version_copy(const struct table_version *version);
void table_version_reset(struct table_version *version);

/* One committed version of a view. All zero is empty. */
struct stored_view {
    json_t *root;
    int64_t number; /* The catalog's own. */
    uint64_t stamp; /* Tells it from every other. */
};

void stored_view_reset(struct stored_view *view);

struct table_names {
    struct arena arena;
    const char **names; /* Sorted. */
    size_t count;
    size_t capacity;
};

void table_names_reset(struct table_names *names);
varve_status table_names_add(struct table_names *names, const char *name, varve_error *err);
void table_names_sort(struct table_names *names); /* And drops repeats. */
bool table_names_has(const struct table_names *sorted, const char *name);

/* Whether a namespace, or a table within one, may be called so. */
bool table_name_part_is_valid(struct slice part);

/* Checks a name that a user gave, and returns it in full for mem_free: "t" is "default.t". */
varve_status table_name_resolve(const char *name, char **out, varve_error *err);

/* What a catalog's `prune` is asked to do, and what it did. */
struct pruning {
    int64_t min_age_us;
    uint64_t most;
    bool dry_run;

    int64_t oldest; /* No earlier version exists; 0 if unknown. Passing it back spares a listing. */
    uint64_t deleted;
};

/* Call these as `catalog->load(catalog, ...)`. Outputs are empty after a failure. */
struct catalog {
    /* These two add in any order, and the caller resets the lists whatever happens. `space` is NULL
     * for all namespaces, and `views` if they are not wanted. */
    varve_status (*list)(struct catalog *catalog, const char *space, struct table_names *tables,
                         struct table_names *views, varve_error *err);
    varve_status (*list_namespaces)(struct catalog *catalog, struct table_names *out,
                                    varve_error *err);

    /* VARVE_EXISTS and VARVE_NOT_FOUND come without a message. The caller has seen it empty. */
    varve_status (*create_namespace)(struct catalog *catalog, const char *space, varve_error *err);
    varve_status (*drop_namespace)(struct catalog *catalog, const char *space, varve_error *err);

    varve_status (*load_view)(struct catalog *catalog, const char *name, struct stored_view *out,
                              varve_error *err);

    /* Publishes `next`, whose UUID and location are set here. With an empty `base` it makes a new
     * view, as `create` does a table. Otherwise it fails as `commit` does. */
    varve_status (*commit_view)(struct catalog *catalog, const char *name,
                                const struct stored_view *base, json_t *next, varve_error *err);
    varve_status (*drop_view)(struct catalog *catalog, const char *name,
                              const struct stored_view *view, varve_error *err);

    /* VARVE_EXISTS if `to` is taken. NULL in a catalog where the name is the folder. */
    varve_status (*rename)(struct catalog *catalog, const char *from, const char *to, bool is_view,
                           varve_error *err);

    /* The folder that a new table of this name gets, for mem_free. */
    varve_status (*locate)(struct catalog *catalog, const char *name, char **out, varve_error *err);

    varve_status (*load)(struct catalog *catalog, const char *name, struct table_version *out,
                         varve_error *err);

    /* The newest version, found cheaply if it is still `known`; then `out->metadata` is the same
     * pointer. VARVE_NOT_FOUND if the table was dropped, even if another has taken its name. */
    varve_status (*refresh)(struct catalog *catalog, const char *name,
                            const struct table_version *known, struct table_version *out,
                            varve_error *err);

    /* Whether the table's folder is a copy, whose metadata still points at the original. Writing
     * would put files there, and maintenance delete files that the original needs. Makes no
     * request. NULL in a catalog that has no such tables. */
    varve_status (*is_copy)(struct catalog *catalog, const char *name,
                            const struct metadata *metadata, bool *out, varve_error *err);

    /* For such a copy: has the store read the original's files from the copy's folder, unless the
     * original's place is in this warehouse, where it may belong to another table. */
    varve_status (*follow_copy)(struct catalog *catalog, const char *name,
                                const struct metadata *metadata, varve_error *err);

    /* See metadata_create for the change. VARVE_EXISTS if the name is taken, and VARVE_INVALID if
     * the folder holds some other kind of table. */
    varve_status (*create)(struct catalog *catalog, const char *name, const struct change *change,
                           struct table_version *out, varve_error *err);

    /* Makes the `new_files` durable, then makes a copy of `metadata`, whose location is the one
     * that `locate` gave, the table's first version. VARVE_EXISTS if the name is taken. With a
     * `base` it is the version after that, as in `commit`. NULL in a catalog that cannot. */
    varve_status (*enrol)(struct catalog *catalog, const char *name,
                          const struct table_version *base, const struct metadata *metadata,
                          const char *const *new_files, size_t new_file_count, varve_error *err);

    /* Makes the `new_files` durable, then publishes `base` with the change applied.
     *
     * VARVE_CONFLICT: `base` is no longer the newest, or a requirement failed; refresh and retry.
     * VARVE_COMMIT_UNKNOWN: the commit may have landed, so keep every file it names.
     * After any other failure nothing was published. */
    varve_status (*commit)(struct catalog *catalog, const char *name,
                           const struct table_version *base, const struct change *change,
                           const char *const *new_files, size_t new_file_count,
                           struct table_version *out, varve_error *err);

    /* Deletes the files of versions that the metadata log of `newest` no longer lists. NULL in a
     * catalog that sees to this itself. */
    varve_status (*prune)(struct catalog *catalog, const char *name,
                          const struct table_version *newest, struct pruning *pruning,
                          varve_error *err);

    /* Removes the table. A catalog that has `lists_versions` deletes those and leaves the other
     * files to the caller; any other is asked to purge them, unless gc.enabled=false.
     * Unless `uuid` is NULL, a table with another one is left alone, with VARVE_NOT_FOUND. */
    varve_status (*drop)(struct catalog *catalog, const char *name, const char *uuid,
                         varve_error *err);

    void (*close)(struct catalog *catalog);

    /* Whether a listing of a table's metadata folder shows its newest version. */
    bool lists_versions;

    /* Whether any other commit since `base`, even to a property alone, makes a commit fail. */
    bool commits_on_base;

    /* Whether a table's folder may refuse, even to read, any name but those of Iceberg's files. */
    bool guards_folders;

    /* How far our clock was ahead of the server's at its last reply, if it has one. */
    _Atomic int64_t clock_ahead_us;
};

/* The catalog that is only a folder: <warehouse>/<namespace>/<table>/metadata/v<N>.metadata.json.
 * `warehouse` is an absolute location with its scheme. Borrows the runtime and the store, and makes
 * no request. */
varve_status path_catalog_open(const struct runtime *runtime, struct store *store,
                               const char *warehouse, struct catalog **out, varve_error *err);

/* The REST catalog that the store's options name, if they name one. Borrows the runtime and the
 * store, and makes no request. */
bool rest_catalog_is_wanted(const struct store *store);
varve_status rest_catalog_open(const struct runtime *runtime, struct store *store,
                               struct catalog **out, varve_error *err);

#endif
