/* The guard for text in CSV that a spreadsheet would run as a formula: an apostrophe before it.
 *
 * Text that looks guarded already gets one more, so taking one off always gives the original. */
#ifndef BASE_FORMULA_H
#define BASE_FORMULA_H

#include "base/slice.h"

#define FORMULA_GUARD '\''

/* The same rule for SQL: text needs the guard if it has the first pattern and not the second. */
#define FORMULA_PATTERN "^'* *[-+=@\\t\\r\\n]"
#define FORMULA_NUMBER_PATTERN "^'* *[-+](([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][-+]?[0-9]+)?)?[ \\t]*$"

/* A number, or a sign alone, needs none. */
bool formula_needs_guard(struct slice text);

static inline struct slice formula_unguard(struct slice field)
{
    if (field.length && field.data[0] == FORMULA_GUARD && formula_needs_guard(field))
        return slice_of(field.data + 1, field.length - 1);
    return field;
}

#endif
