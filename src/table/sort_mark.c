#include "table/sort_mark.h"

#include <inttypes.h>
#include <stdio.h>

bool sort_mark_covers(struct slice mark, const struct field *const *columns, size_t count,
                      bool needs_unique)
{
    for (size_t i = 0; i < count; i++) {
        char id[16];
        const size_t length =
            (size_t)snprintf(id, sizeof id, "%s%" PRId32, i ? "," : "", columns[i]->id);
        if (!slice_starts_with(mark, slice_of(id, length)))
            return false;
        mark = slice_of(mark.data + length, mark.length - length);
    }
    if (mark.length == 0)
        return !needs_unique;
    return slice_equal(mark, slice_of_text(SORT_MARK_UNIQUE));
}

void sort_mark_format(const struct type *schema, const int *positions, size_t count, bool unique,
                      struct buf *out)
{
    for (size_t i = 0; i < count; i++)
        buf_put_format(out, "%s%d", i ? "," : "", (int)schema->fields[positions[i]].id);
    if (unique)
        buf_put_text(out, SORT_MARK_UNIQUE);
}
