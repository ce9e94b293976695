/* Iceberg's REST catalog, at /iceberg/v1. This folder has its paths, rights and statuses; the
 * bodies of tables and views are varve/rest.h's.
 *
 * Every path needs read access, since even a commit is answered with the table's metadata. Nothing
 * is looked up before the token has been found to cover its namespace. */
#ifndef SERVE_CATALOG_CATALOG_H
#define SERVE_CATALOG_CATALOG_H

#include "serve/http/http.h"

/* Name, method, path, access, handler and subject. A HEAD precedes the GET that would take it. */
#define CATALOG_ROUTES(X)                                                              \
    X(config, "GET", "config", READ, get_config, NAMESPACE)                            \
    X(namespaces, "GET", "namespaces", READ, list_namespaces, NAMESPACE)               \
    X(new_namespace, "POST", "namespaces", WRITE, create_namespace, NAMESPACE)         \
    X(has_namespace, "HEAD", "namespaces/*", READ, find_namespace, NAMESPACE)          \
    X(namespace, "GET", "namespaces/*", READ, load_namespace, NAMESPACE)               \
    X(drop_namespace, "DELETE", "namespaces/*", WRITE, drop_namespace, NAMESPACE)      \
    X(properties, "POST", "namespaces/*/properties", WRITE, set_properties, NAMESPACE) \
    X(tables, "GET", "namespaces/*/tables", READ, list_entries, TABLE)                 \
    X(new_table, "POST", "namespaces/*/tables", WRITE, create_entry, TABLE)            \
    X(register, "POST", "namespaces/*/register", WRITE, register_table, TABLE)         \
    X(has_table, "HEAD", "namespaces/*/tables/*", READ, find_entry, TABLE)             \
    X(table, "GET", "namespaces/*/tables/*", READ, load_entry, TABLE)                  \
    X(commit_table, "POST", "namespaces/*/tables/*", WRITE, commit_entry, TABLE)       \
    X(drop_table, "DELETE", "namespaces/*/tables/*", WRITE, drop_entry, TABLE)         \
    X(rename_table, "POST", "tables/rename", WRITE, rename_entry, TABLE)               \
    X(views, "GET", "namespaces/*/views", READ, list_entries, VIEW)                    \
    X(new_view, "POST", "namespaces/*/views", WRITE, create_entry, VIEW)               \
    X(has_view, "HEAD", "namespaces/*/views/*", READ, find_entry, VIEW)                \
    X(view, "GET", "namespaces/*/views/*", READ, load_entry, VIEW)                     \
    X(commit_view, "POST", "namespaces/*/views/*", WRITE, commit_entry, VIEW)          \
    X(drop_view, "DELETE", "namespaces/*/views/*", WRITE, drop_entry, VIEW)            \
    X(rename_view, "POST", "views/rename", WRITE, rename_entry, VIEW)

#define CATALOG_ROUTE_DECLARATION(name, ...) extern const struct route catalog_##name##_route;
#define CATALOG_ROUTE_ADDRESS(name, ...) &catalog_##name##_route,

CATALOG_ROUTES(CATALOG_ROUTE_DECLARATION)

#endif
