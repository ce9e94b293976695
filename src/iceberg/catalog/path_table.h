/* One table of the path catalog, for the length of one call: its files and its versions.
 *
 * Version N is metadata/v<N>.metadata.json, and the highest N is the table. Old versions are
 * deleted oldest first. So while version N still has the bytes we read, no later one has been
 * deleted: a missing N+1 means that N is the newest, and an N+1 that we create is a real commit.
 * Once N is gone or changed, only a listing can tell. */
#ifndef ICEBERG_CATALOG_PATH_TABLE_H
#define ICEBERG_CATALOG_PATH_TABLE_H

#include "iceberg/catalog/catalog.h"

#define VERSION_HINT_NAME "version-hint.text"

struct path_table {
    const struct runtime *runtime;
    struct store *store;
    const char *name;
    const char *folder;
    const char *metadata_folder;
    struct arena arena; /* Holds the folders, and the locations made below. */
};

/* Both give NULL if out of memory. */
const char *path_table_file(struct path_table *table, const char *name);
const char *path_table_version_file(struct path_table *table, int64_t number);

/* The N of a version file's location, plain or gzipped; 0 for any other file. */
int64_t path_version_number(const char *location);

/* The version that the text of a hint names; 0 if none. */
int64_t path_hint_number(const char *text);

/* VARVE_CORRUPT, for a hint that is ahead of every version in its folder. */
varve_status path_version_lost(const char *metadata_folder, int64_t hinted, varve_error *err);

/* The highest version in a listing; 0 if none. `file` may be NULL. */
int64_t path_newest_listed(const struct store_listing *listing, const char **file);

/* The version files in rising order, after any other files that start like them. */
varve_status path_table_list_versions(struct path_table *table, struct store_listing *out,
                                      varve_error *err);

varve_status path_table_missing(const struct path_table *table, varve_error *err);

/* The file of that version, or NULL. */
varve_status path_table_find_version(struct path_table *table, int64_t number, const char **file,
                                     varve_error *err);

/* Whether the file of `version` is still there, with the same bytes. */
varve_status path_table_is_intact(struct path_table *table, const struct table_version *version,
                                  bool *intact, varve_error *err);

/* See struct catalog for these. */
varve_status path_table_load(struct path_table *table, struct table_version *out, varve_error *err);
varve_status path_table_refresh(struct path_table *table, const struct table_version *known,
                                struct table_version *out, varve_error *err);
varve_status path_table_create(struct path_table *table, const struct change *change,
                               struct table_version *out, varve_error *err);
varve_status path_table_enrol(struct path_table *table, const struct table_version *base,
                              const struct metadata *metadata, const char *const *new_files,
                              size_t new_file_count, varve_error *err);
varve_status path_table_commit(struct path_table *table, const struct table_version *base,
                               const struct change *change, const char *const *new_files,
                               size_t new_file_count, struct table_version *out, varve_error *err);
varve_status path_table_prune(struct path_table *table, const struct table_version *newest,
                              struct pruning *pruning, varve_error *err);
varve_status path_table_drop(struct path_table *table, const char *uuid, varve_error *err);
varve_status path_view_load(struct path_table *table, struct stored_view *out, varve_error *err);
varve_status path_view_commit(struct path_table *table, const struct stored_view *base,
                              json_t *next, varve_error *err);
varve_status path_view_drop(struct path_table *table, const struct stored_view *view,
                            varve_error *err);

/* The commit point. VARVE_CONFLICT if another writer made the file. */
varve_status path_table_create_file(struct path_table *table, const char *file, struct slice json,
                                    const char *const *needed, size_t needed_count,
                                    varve_error *err);
varve_status path_outcome_unknown(const char *file, varve_error *err);
varve_status path_table_name_taken(struct path_table *table, varve_error *err);

/* Deletes the head objects, which a reader might believe of a later table in the same folder. */
varve_status path_table_remove_heads(struct path_table *table, varve_error *err);
varve_status path_table_remove_hint(struct path_table *table, varve_error *err);

/* Data files up to this time, by the store's clock, were in the folder before the table was. */
#define PROPERTY_FOUND_FILES "varve.found-files-through-us"

/* What a folder holds before a table is made in it. */
struct folder_survey {
    bool has_metadata;
    bool has_versions;
    bool has_hint;
    bool has_foreign_versions;
    const char *other_table; /* Such as "a Delta table"; or NULL. */
    int64_t found_us;        /* For PROPERTY_FOUND_FILES; 0 if there are no such files. */
};

varve_status path_folder_survey(struct store *store, const char *folder, struct folder_survey *out,
                                varve_error *err);

/* Fails unless a first version may be made there, and clears what a drop has left in its way. */
varve_status path_table_check_vacant(struct path_table *table, bool takes_over,
                                     struct folder_survey *survey, varve_error *err);

#endif
