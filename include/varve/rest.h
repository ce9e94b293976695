/* The bodies of Iceberg's REST catalog protocol, for a server that answers it over a warehouse.
 * Names, listings and renaming need no bodies, and are in varve/catalog.h.
 *
 * A request is not trusted. It may name files only in its table's own folder, and may not change
 * what Varve keeps in the table's properties, summaries and tags. */
#ifndef VARVE_REST_H
#define VARVE_REST_H

#include "varve/lake.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The specification's operations of these names. */
typedef enum varve_rest_operation {
    VARVE_REST_LOAD_TABLE = 0,
    VARVE_REST_CREATE_TABLE = 1,
    VARVE_REST_UPDATE_TABLE = 2,
    VARVE_REST_REGISTER_TABLE = 3,
    VARVE_REST_DROP_TABLE = 4, /* Leaves the data files; varve_table_drop purges. */
    VARVE_REST_LOAD_VIEW = 5,
    VARVE_REST_CREATE_VIEW = 6,
    VARVE_REST_REPLACE_VIEW = 7,
} varve_rest_operation;

typedef struct varve_rest_request {
    size_t struct_size;
    varve_rest_operation operation;
    const char *name; /* "namespace.table". A name in the body is ignored. */
    const char *body; /* JSON, or NULL. */
    size_t body_size;
    size_t max_columns; /* Past which no schema may grow, nested fields included. 0: any. */

    /* Asked before a new table or view is stored, which its failure prevents. May be NULL. */
    varve_status (*may_create)(void *context, varve_error *err);
    void *context;
} varve_rest_request;

/* `*reply` is JSON for varve_free, or NULL after a drop. VARVE_CONFLICT: a requirement failed, and
 * the client may load the table and try again. VARVE_UNSUPPORTED in a lake that is itself in a REST
 * catalog. */
VARVE_API varve_status varve_rest_answer(varve_lake *lake, const varve_rest_request *request,
                                         char **reply, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
