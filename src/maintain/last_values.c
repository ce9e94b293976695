/* When to store the last-value index, and storing it. */
#include "maintain/derived.h"

#include "maintain/maintain.h"
#include "scan/latest/last_values.h"

/* How much further the index may fall behind while appends keep coming. */
#define HURRIED_LAG_FACTOR 32

struct known_stamp {
    struct cache_item item;
    struct last_stamp stamp;
};

static void destroy_known(struct cache_item *item)
{
    mem_free(item);
}

static varve_status remember_stamp(const struct view *view, const struct last_stamp *stamp,
                                   varve_error *err)
{
    struct known_stamp *known;

    TRY(MEM_NEW(known, 1, err));
    cache_item_init(&known->item, destroy_known);
    known->stamp = *stamp;
    memo_put(view->state->memo, MEMO_STORED_STAMP, &known->item);
    cache_item_release(&known->item);
    return VARVE_OK;
}

/* The stamp of the stored index as the handle last saw it, if it has. */
static bool recall_stamp(const struct view *view, struct last_stamp *stamp)
{
    struct known_stamp *known = memo_get(view->state->memo, MEMO_STORED_STAMP);

    if (!known)
        return false;
    *stamp = known->stamp;
    cache_item_release(&known->item);
    return true;
}

static varve_status fetch_stamp(const struct view *view, struct last_stamp *stamp, varve_error *err)
{
    TRY(last_stamp_fetch(view, stamp, err));
    return remember_stamp(view, stamp, err);
}

/* Pages of local files are cheap to read again, and would only fill the cache. Remote ones may be
 * in the head or the cache already. */
static varve_status encode_current(const struct view *view, struct buf *out, varve_error *err)
{
    const struct scan_request request = {.view = view,
                                         .uncached = !store_is_remote(view->metadata->location)};
    struct last_values *values;

    TRY(last_values_get(&request, LAST_ALWAYS, NULL, &values, err));
    const varve_status rc = last_values_encode(view, values, out, err);
    last_values_release(values);
    return rc;
}

static varve_status store_encoded(const struct view *view, const struct buf *encoded,
                                  varve_error *err)
{
    char *location = last_values_location(view);
    struct last_stamp stamp;
    const varve_status rc = location ? store_replace(view->store, location, buf_slice(encoded), err)
                                     : error_no_memory(err);

    mem_free(location);
    TRY(rc);
    view->state->memo->stored_after_head = true;
    memcpy(&stamp, encoded->data, sizeof stamp);
    return remember_stamp(view, &stamp, err);
}

/* Waiting for as many new rows as there are series keeps the cost in proportion to the rows. A
 * table with too many series is tried again only by full maintenance. */
static bool is_due(const struct last_stamp *stamp, const struct view *view, enum refresh_need need,
                   uint64_t rewritten_rows)
{
    if (stamp->series == LAST_VALUES_TOO_MANY)
        return false;
    if (!last_stamp_holds(stamp, view))
        return !rewritten_rows;

    const uint64_t lag = last_stamp_lag_rows(stamp, view);
    const uint64_t dear = MAX(LAST_VALUES_LAG_ROWS, stamp->series);
    if (rewritten_rows)
        return lag && lag < rewritten_rows / 2 && rewritten_rows >= dear;
    return lag / (need == REFRESH_HURRIED ? HURRIED_LAG_FACTOR : 1) >= dear;
}

static varve_status check_routine(const struct view *view, enum refresh_need need,
                                  uint64_t rewritten_rows, bool *due, varve_error *err)
{
    struct last_stamp stamp;

    *due = !recall_stamp(view, &stamp) || is_due(&stamp, view, need, rewritten_rows);
    if (!*due)
        return VARVE_OK;
    /* Another process may have seen to it. */
    TRY(fetch_stamp(view, &stamp, err));
    *due = is_due(&stamp, view, need, rewritten_rows);
    return VARVE_OK;
}

static varve_status check_full(const struct view *view, bool *due, varve_error *err)
{
    char *location = last_values_location(view);
    struct buf stored = {0};
    struct store_read read = {location, &stored, .if_present = true};
    struct last_stamp stamp;
    const varve_status rc =
        location ? store_read_together(view->store, &read, 1, err) : error_no_memory(err);

    *due = last_stamp_parse(buf_slice(&stored), &stamp, NULL) != VARVE_OK ||
           stamp.series == LAST_VALUES_TOO_MANY || !last_stamp_holds(&stamp, view) ||
           last_stamp_lag_rows(&stamp, view) > 0;
    buf_reset(&stored);
    mem_free(location);
    return rc == VARVE_LIMIT ? VARVE_OK : rc;
}

varve_status derived_refresh_last_values(struct table *table, enum refresh_need need,
                                         uint64_t rewritten_rows, varve_error *err)
{
    const bool routine = need != REFRESH_FULL;
    struct buf encoded = {0};
    struct view view;
    bool due = false;
    varve_status rc;

    TRY_DONE(maintain_view(table, &view, err));
    if (last_values_apply(&view) && !view.state->is_guarded) {
        TRY_DONE(routine ? check_routine(&view, need, rewritten_rows, &due, err)
                         : check_full(&view, &due, err));
    }
    if (due) {
        if (!routine)
            view.state->memo->too_many_series = false;
        TRY_DONE(encode_current(&view, &encoded, err));
        TRY_DONE(store_encoded(&view, &encoded, err));
    }
done:
    if (rc != VARVE_OK)
        error_prefix(err, "store the last values of %s", table->name);
    buf_reset(&encoded);
    view_reset(&view);
    return rc;
}

varve_status last_values_for_head(const struct view *view, size_t room_bytes, bool fitted_before,
                                  struct buf *out, varve_error *err)
{
    struct last_stamp stamp = {0};

    buf_clear(out);
    if (!last_values_apply(view) || room_bytes <= sizeof stamp)
        return VARVE_OK;
    if (!recall_stamp(view, &stamp) && !fitted_before)
        TRY(fetch_stamp(view, &stamp, err));
    if (stamp.series == LAST_VALUES_TOO_MANY || stamp.parquet_bytes > room_bytes - sizeof stamp)
        return VARVE_OK;

    TRY(encode_current(view, out, err));
    if (out->length > sizeof stamp && out->length <= room_bytes)
        return VARVE_OK;
    /* Its stamp keeps the next commit from trying again. */
    TRY(store_encoded(view, out, err));
    buf_clear(out);
    return VARVE_OK;
}
