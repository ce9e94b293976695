/* No two rows have one id. Compaction writes ids into its files, so only the rows can tell. */
#include <inttypes.h>

#include "base/mem.h"
#include "column/bitmap.h"
#include "maintain/check.h"
#include "scan/scan.h"
#include "table/lineage.h"

/* One pass over the table looks at the ids from `first` that the bitmap has room for. */
struct window {
    int64_t first;
    uint64_t size;
    uint8_t *seen;
    int64_t next_first; /* The lowest id past it, or INT64_MAX. */
};

static varve_status mark_ids(struct window *window, struct vector *ids, varve_error *err)
{
    TRY(vector_flatten(ids, err));
    for (size_t row = 0; row < ids->length; row++) {
        const int64_t id = VECTOR_DATA(int64_t, ids)[row];

        if (vector_is_null(ids, row) || id < window->first)
            continue;

        const uint64_t bit = (uint64_t)(id - window->first);
        if (bit >= window->size)
            window->next_first = MIN(window->next_first, id);
        else if (bit_get(window->seen, bit))
            return error_set(err, VARVE_CORRUPT, "two rows have the _row_id %" PRId64, id);
        else
            bit_put(window->seen, bit, true);
    }
    return VARVE_OK;
}

static varve_status check_window(const struct view *view, const varve_progress *progress,
                                 struct window *window, varve_error *err)
{
    struct field id = *LINEAGE_ROW_ID;
    const struct type columns = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &id};
    const struct scan_request request = {
        .view = view, .columns = &columns, .any_order = true, .uncached = true};
    struct batch_source *source;
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    TRY(scan_open(&request, &read, err));
    TRY(parted_read_into_source(read, progress, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch)
        TRY_DONE(mark_ids(window, batch->children, err));
done:
    source->close(source);
    return rc;
}

varve_status check_row_ids(const struct view *view, const varve_progress *progress,
                           varve_error *err)
{
    if (!lineage_is_on(view->metadata))
        return VARVE_OK;

    /* Half of the memory, at a bit for each id. */
    const uint64_t most = (uint64_t)view->runtime->memory_limit * 4;
    struct window window = {.size = MIN((uint64_t)lineage_next_row_id(view->metadata) + 1, most)};
    varve_status rc = VARVE_OK;

    for (; rc == VARVE_OK && window.first < INT64_MAX; window.first = window.next_first) {
        window.next_first = INT64_MAX;
        TRY(MEM_NEW(window.seen, bitmap_bytes(window.size), err));
        rc = check_window(view, progress, &window, err);
        mem_free(window.seen);
    }
    return rc;
}
