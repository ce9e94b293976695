/* The change feed, and its consumers. */
#include "feed/feed.h"

#include "api/reading.h"

struct varve_changes {
    varve_view *view; /* Of no snapshot: it keeps the lake open for the scans. */
    struct feed *feed;
};

varve_status varve_changes_open(varve_table *table, const varve_changes_options *given,
                                varve_changes **out, varve_error *err)
{
    varve_changes_options options;
    varve_changes *changes;
    varve_status rc;

    *out = NULL;
    TRY(options_read(given, &options, sizeof options, err));
    TRY(MEM_NEW(changes, 1, err));
    TRY_DONE(MEM_NEW(changes->view, 1, err));
    changes->view->references = 1;
    changes->view->lake = varve_lake_retain(table->lake);
    rc = feed_open(table->table, &options, &changes->feed, err);
    if (rc != VARVE_OK || (options.consumer && changes->feed->offer.path.count > 1))
        TRY_DONE(upkeep_finish_change(table->table, "read the changes of", rc, err));
    *out = changes;
    changes = NULL;
done:
    varve_changes_close(changes);
    return rc;
}

void varve_changes_close(varve_changes *changes)
{
    if (!changes)
        return;
    feed_release(changes->feed);
    varve_view_close(changes->view);
    mem_free(changes);
}

static varve_status plan_changes(varve_scan *scan, const void *feed, varve_error *err)
{
    return feed_read((struct feed *)feed, &scan->progress, &scan->stats, &scan->read, err);
}

varve_status varve_changes_scan(varve_changes *changes, const varve_progress *progress,
                                varve_scan **out, varve_error *err)
{
    const struct scan_opening opening = {plan_changes, changes->feed,
                                         progress ? *progress : (varve_progress){0}};

    *out = NULL;
    return lake_scan_open(changes->view, &opening, out, err);
}

int64_t varve_changes_snapshot_id(const varve_changes *changes)
{
    const struct snapshot *last = path_last(&changes->feed->offer.path);

    return last ? last->id : 0;
}

int64_t varve_changes_position(const varve_changes *changes)
{
    return changes->feed->offer.position;
}

bool varve_changes_has_more(const varve_changes *changes)
{
    return changes->feed->offer.has_more;
}

varve_status varve_changes_acknowledge(varve_changes *changes, varve_error *err)
{
    struct feed *feed = changes->feed;
    const varve_status rc = feed_acknowledge(feed, err);

    if (rc == VARVE_OK && feed->offer.path.count == 1)
        return VARVE_OK;
    return upkeep_finish_change(feed->table, "acknowledge the changes of", rc, err);
}

varve_status varve_table_consumers(varve_table *table, char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct table_state *state;

    *out = NULL;
    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));

    varve_status rc = consumers_put_json(state, &json, err);
    if (rc == VARVE_OK)
        rc = buf_take_text(&text, out, err);
    table_state_release(state);
    buf_reset(&text);
    return rc;
}

varve_status varve_table_drop_consumer(varve_table *table, const char *name, varve_error *err)
{
    return upkeep_finish_change(table->table, "drop a consumer of",
                                consumer_drop(table->table, name, err), err);
}
