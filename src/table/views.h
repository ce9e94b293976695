/* Stored views, by their full names. A change starts again from the newest version if another gets
 * in first. */
#ifndef TABLE_VIEWS_H
#define TABLE_VIEWS_H

#include "table/warehouse.h"

/* The query's columns get their ids here. `comment` may be NULL. */
varve_status views_create(struct warehouse *warehouse, const char *name, struct view_query *query,
                          const char *comment, bool replace, varve_error *err);

/* `column` is NULL for the view's own comment, and `comment` for none. */
varve_status views_set_comment(struct warehouse *warehouse, const char *name, const char *column,
                               const char *comment, varve_error *err);

varve_status views_drop(struct warehouse *warehouse, const char *name, varve_error *err);
varve_status views_rename(struct warehouse *warehouse, const char *from, const char *to,
                          varve_error *err);

#endif
