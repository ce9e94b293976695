/* Rows from JSON objects (RFC 8259, plus the NaN and Infinity that Python writes). Numbers keep
 * their text, so that nothing is rounded before its column's type is known. */
#ifndef TEXT_PARSE_JSON_ROWS_H
#define TEXT_PARSE_JSON_ROWS_H

#include "text/parse/sheet.h"

/* One object a line. A bad line is a problem, and the next is read. */
varve_status json_rows_parse_lines(struct slice text, struct sheets *out, varve_error *err);

/* Objects in any layout, loose or in arrays. There is no telling where a bad one ends, so it is an
 * error, on line `out->line`. `in_array` says that the text starts inside an array, and `is_last`
 * that no more follows. */
varve_status json_rows_parse_stream(struct slice text, bool in_array, bool is_last,
                                    struct sheets *out, varve_error *err);

/* The length of the whole objects at the start of a stream. Moves `*in_array` on to there. */
size_t json_rows_cut_stream(struct slice text, bool *in_array);

#endif
