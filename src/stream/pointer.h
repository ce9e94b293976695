/* JSON pointers (RFC 6901) into parsed rows, resolved a column at a time. */
#ifndef STREAM_POINTER_H
#define STREAM_POINTER_H

#include "text/parse/sheet.h"

varve_status pointer_check(const char *pointer, varve_error *err);

/* The values that a checked pointer finds, with their rows as slots; NULL if it finds none. The
 * column is the sheet's own or in the arena. An object or array that lies inside an array comes as
 * its text. */
varve_status pointer_select(struct arena *arena, const struct sheet *sheet, const char *pointer,
                            struct cell_column **out, varve_error *err);

/* NULL if `parent` has no such member. */
struct cell_column *column_member(const struct cell_column *parent, struct slice name);

#endif
