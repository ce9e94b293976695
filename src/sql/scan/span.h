/* The times that a read covers. */
#ifndef SQL_SCAN_SPAN_H
#define SQL_SCAN_SPAN_H

#include "sql/catalog/tables.h"

struct span_us {
    int64_t first;
    int64_t last;
};

/* Of all rows, which the manifests mostly tell, less what `filter` plainly rules out. That may be
 * NULL. All zero if there are no rows. */
varve_status span_find(const struct pin *pin, const varve_filter *filter, struct span_us *out,
                       varve_error *err);

/* From 1980 to 2099, in which zones are tidy and a double of seconds keeps microseconds apart. */
static inline bool span_is_modern(struct span_us span)
{
    return span.first >= INT64_C(315532800000000) && span.last < INT64_C(4102444800000000);
}

#endif
