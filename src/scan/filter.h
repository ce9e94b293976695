/* Turning a caller's filter into a predicate whose constants have their columns' types. */
#ifndef SCAN_FILTER_H
#define SCAN_FILTER_H

#include "column/predicate.h"
#include "scan/view.h"
#include "varve/scan.h"

/* Converts a caller's constant to the type of a column, exactly, and copies it into the arena. */
varve_status filter_bind_literal(const varve_literal *literal, const struct field *field,
                                 struct arena *arena, struct value *out, varve_error *err);

/* Checks a caller's filter, which may be NULL, against the view, and copies it into the arena. */
varve_status filter_bind(const struct view *view, const varve_filter *filter, struct arena *arena,
                         struct predicate *out, varve_error *err);

#endif
