/* The values that some rows have in a few of a table's columns, as a way to narrow a scan to the
 * stored rows that may equal one of them. Memory is bounded: past that, the set only narrows less.
 * Immutable once read. All zero narrows nothing. */
#ifndef WRITE_KEY_SET_H
#define WRITE_KEY_SET_H

#include "scan/scan.h"

struct key_set {
    struct arena arena;
    struct predicate filter;

    /* If the columns include the series key and the time. */
    bool has_sought;
    struct sought_rows sought;
    struct buf times;
};

/* Reads `keys` to its end, without closing it. The set borrows the view's fields. Reset it even
 * after a failure. */
varve_status key_set_read(struct key_set *set, const struct view *view, struct batch_source *keys,
                          varve_error *err);
void key_set_reset(struct key_set *set);

/* `set` may be NULL. */
varve_status key_set_narrow(const struct key_set *set, struct arena *arena,
                            struct scan_request *request, varve_error *err);

#endif
