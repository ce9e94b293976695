/* Gives the names in a query's tree their meaning, so that later steps need know no names.
 *
 * A lake table becomes a call of the scan function, at the snapshot that it asks for, and a view
 * becomes a subquery. A stored view is anybody's text, so it may only read the lake: it sees no
 * file, and nothing of the session. */
#ifndef SQL_PLAN_RESOLVE_H
#define SQL_PLAN_RESOLVE_H

#include "sql/catalog/tables.h"
#include "sql/duck/tokens.h"
#include "sql/duck/tree.h"

/* A temporary view that had to be spelled out keeps its query as written in a WITH clause of this
 * name, since the views that it reads may yet be replaced. */
#define WRITTEN_QUERY "#written"

struct resolution {
    varve_sql *sql;
    struct tokens before; /* Of the statement, where a WITH clause may have made names. */
    const varve_view_definition *view; /* Whose query it is, or NULL. */
    bool lasts;                        /* Views stay names. */
    bool is_binding;                   /* The session's connection is busy. */
    json_t *files;                     /* Is added to, unless NULL; see plan.h. */

    bool changed; /* The text as written would not mean the same. */
    bool calls_macro;
    bool reads_the_past;
    bool reads_more; /* Than lake tables, or joins or samples them. */
    size_t lake_reads;
    size_t views_opened;
};

varve_status resolve_names(struct resolution *resolution, json_t *root, varve_error *err);

varve_status resolve_parse_view(varve_sql *sql, const varve_view_definition *view, json_t **root,
                                varve_error *err);

#endif
