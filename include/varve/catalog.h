/* What a lake holds by name: namespaces, tables and stored views; and their comments.
 *
 * A name is "namespace.name", or just the name for one in "default". A table and a view never
 * share a name. The views here are stored queries, not the varve_view of scan.h. */
#ifndef VARVE_CATALOG_H
#define VARVE_CATALOG_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A namespace exists if it was created, if it holds a table or a view, or if it is "default".
 * VARVE_EXISTS if it does. */
VARVE_API varve_status varve_namespace_create(varve_lake *lake, const char *name, varve_error *err);

/* VARVE_INVALID for "default" and for one that is not empty. Foreign files stay. */
VARVE_API varve_status varve_namespace_drop(varve_lake *lake, const char *name, varve_error *err);

/* The sorted names, ended by NULL, in one block for varve_free. */
VARVE_API varve_status varve_namespace_list(varve_lake *lake, char ***names, varve_error *err);

typedef enum varve_kind {
    VARVE_KIND_NONE = 0,
    VARVE_KIND_TABLE = 1,
    VARVE_KIND_ROLLUP = 2,
    VARVE_KIND_VIEW = 3,
} varve_kind;

/* What has that name, at a cost that does not grow with the lake. A name that nothing can have is
 * VARVE_KIND_NONE. A table is left ready for varve_table_open. */
VARVE_API varve_status varve_lake_find(varve_lake *lake, const char *name, varve_kind *kind,
                                       varve_error *err);

typedef struct varve_entry {
    const char *name; /* In full. */
    varve_kind kind;
} varve_entry;

typedef struct varve_list_options {
    size_t struct_size;
    const char *namespace_name; /* NULL: all. One that does not exist is empty. */
    bool tell_rollups;          /* Opens every table. Without it a rollup is VARVE_KIND_TABLE. */
} varve_list_options;

/* Tables and views, sorted by name and ended by a NULL name, in one block for varve_free. */
VARVE_API varve_status varve_lake_list(varve_lake *lake, const varve_list_options *options,
                                       varve_entry **entries, varve_error *err);

#define VARVE_VIEW_DIALECT "duckdb"

typedef struct varve_view_create_options {
    size_t struct_size;
    const char *sql;               /* The query alone. It is stored unchecked. */
    const char *dialect;           /* NULL: VARVE_VIEW_DIALECT. */
    const char *default_namespace; /* For the query's unqualified names. NULL: the view's own. */

    /* The query's columns. One of a type that Iceberg lacks is recorded as a string. */
    const struct ArrowSchema *schema;
    const char *comment;
    bool replace; /* If the view exists, give it a new version. A table is still VARVE_EXISTS. */
} varve_view_create_options;

/* Stores a view in Iceberg's view format. */
VARVE_API varve_status varve_view_create(varve_lake *lake, const char *name,
                                         const varve_view_create_options *options,
                                         varve_error *err);

/* Only the library makes one, and a later release may add to its end. */
typedef struct varve_view_definition {
    const char *name; /* In full. */
    const char *sql;
    const char *dialect; /* VARVE_VIEW_DIALECT, unless the view has only other engines' SQL. */
    const char *default_namespace;
    const char *comment; /* Or NULL. */
    size_t column_count;
    const char **column_names;
    const char **column_types;    /* As Iceberg spells them. */
    const char **column_comments; /* Each may be NULL. */
    int64_t version;              /* Rises when the view is replaced. */
    uint64_t stamp;               /* Differs after any change, a drop and a new view included. */
    const char *default_catalog;  /* Of names without one, if another engine set it; or NULL. */
} varve_view_definition;

/* Always asks the store. VARVE_NOT_FOUND for a table too. */
VARVE_API varve_status varve_view_load(varve_lake *lake, const char *name,
                                       varve_view_definition **out, varve_error *err);
VARVE_API void varve_view_definition_free(varve_view_definition *definition);

VARVE_API varve_status varve_view_drop(varve_lake *lake, const char *name, varve_error *err);

/* Both are VARVE_EXISTS if `to` is taken. Views that use the old name are not changed.
 *
 * Outside a REST catalog this makes a copy and drops the original, so a crash may leave both, each
 * whole. It is VARVE_CONFLICT if commits keep arriving meanwhile. A table is VARVE_INVALID if it is
 * or has a rollup, is bound to a topic or is published for Delta. Its handles stop working. */
VARVE_API varve_status varve_table_rename(varve_lake *lake, const char *from, const char *to,
                                          varve_error *err);
VARVE_API varve_status varve_view_rename(varve_lake *lake, const char *from, const char *to,
                                         varve_error *err);

/* As varve_table_create, but a table of that name takes the new schema, settings and rows in one
 * commit, and keeps its earlier snapshots. `rows` may be NULL, may read the table, and is moved.
 * `result` may be NULL. A failure leaves the table as it was, or absent. The tables that cannot be
 * renamed are refused. It is VARVE_CONFLICT if another writer changes the rows meanwhile, or since
 * `read_from`; without that, `rows` are guarded as in varve_table_overwrite. Batch ids and
 * bookmarks stay only if either guard applies, since the rows may then stem from the table. */
VARVE_API varve_status varve_table_replace(varve_lake *lake, const char *name,
                                           const varve_create_options *options,
                                           struct ArrowArrayStream *rows,
                                           varve_append_result *result, varve_error *err);

/* The key of a column's comment in the metadata of an Arrow field, in both directions. */
#define VARVE_ARROW_COMMENT "doc"

/* The comment of a table or a view, or with `column` of one of its columns. NULL is none.
 * `*comment` is for varve_free. */
VARVE_API varve_status varve_comment_set(varve_lake *lake, const char *name, const char *column,
                                         const char *comment, varve_error *err);
VARVE_API varve_status varve_comment_get(varve_lake *lake, const char *name, const char *column,
                                         char **comment, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
