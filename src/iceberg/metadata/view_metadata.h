/* The metadata of a stored view, in version 1 of Iceberg's view format. It is edited as JSON, so
 * whatever Varve does not interpret comes along. Nothing here does I/O. */
#ifndef ICEBERG_METADATA_VIEW_METADATA_H
#define ICEBERG_METADATA_VIEW_METADATA_H

#include "base/json_reader.h"
#include "column/type.h"

/* The property with the comment of a table or a view. */
#define PROPERTY_COMMENT "comment"

struct view_query {
    const char *sql;
    const char *dialect;
    const char *default_namespace;
    struct type columns;
    int64_t version;             /* Only when read. */
    const char *default_catalog; /* Likewise. NULL for the one that keeps the view. */
};

/* NULL for JSON that is no view's. */
const char *view_metadata_uuid(const json_t *root);
const char *view_metadata_property(const json_t *root, const char *name);

/* Borrows from `root`. */
varve_status view_metadata_current(const json_t *root, json_t **version, json_t **schema,
                                   varve_error *err);

/* The current version in `dialect`, or else in the first that it has. */
varve_status view_metadata_read(struct arena *arena, const json_t *root, const char *dialect,
                                struct view_query *out, varve_error *err);

/* The rest changes `root`, which may be an empty object. After a failure it can only be freed. */

/* Makes the query current, unless it is. Its columns have their ids. */
varve_status view_metadata_set_query(json_t *root, const struct view_query *query, int64_t now_ms,
                                     varve_error *err);

/* The same for the query that it has, in all its dialects. */
varve_status view_metadata_set_columns(json_t *root, const struct type *columns, int64_t now_ms,
                                       varve_error *err);

/* The same for a copy of a version's JSON, whose ids and time are set here. */
varve_status view_metadata_set_version(json_t *root, const json_t *version,
                                       const struct type *columns, int64_t now_ms,
                                       varve_error *err);

/* NULL removes it. */
varve_status view_metadata_set_property(json_t *root, const char *name, const char *value,
                                        varve_error *err);

#endif
