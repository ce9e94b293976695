/* Naming and checking the derived objects. */
#include "maintain/derived.h"

#include "scan/latest/last_values.h"
#include "table/head.h"
#include "write/timelake_index.h"

const char *derived_object_of(const struct snapshot *snapshot)
{
    return properties_get(&snapshot->summary, SUMMARY_TIMELAKE_INDEX);
}

bool derived_path_is_of_snapshot(const char *path)
{
    const char *suffix = strrchr(path, '.');

    return slice_starts_with(slice_of_text(path),
                             slice_of_text("metadata/" TIMELAKE_INDEX_PREFIX)) &&
           suffix && strcmp(suffix, ".parquet") == 0;
}

/* The functions below give VARVE_CORRUPT for a finding. */

static void put_series_and_times(const struct view *view, const struct last_rows *rows,
                                 struct buf *out)
{
    const struct vector *times = &rows->rows.children[view->state->columns.time];

    buf_put(out, rows->keys.values.data, rows->keys.values.length);
    buf_put(out, times->values.data, times->values.length);
}

/* Without dedup, any of the rows that share a series' newest time may be its last, and compaction
 * can change which one the files give. */
static varve_status encode_rows(const struct view *view, const struct last_values *values,
                                struct buf *out, varve_error *err)
{
    struct last_rows *rows;

    TRY(last_values_rows(view, values, &rows, err));
    if (!view->contract.dedup)
        put_series_and_times(view, rows, out);
    const varve_status rc =
        view->contract.dedup ? last_rows_encode(view, rows, out, err) : buf_check(out, err);
    last_rows_release(rows);
    return rc;
}

/* Equal rows make equal Parquet, whatever their types. Data files that cannot be read leave nothing
 * to compare with, and are not this object's fault. */
static varve_status compare_with_files(const struct view *view, const struct last_values *stored,
                                       varve_error *err)
{
    const struct scan_request request = {.view = view, .uncached = true};
    struct last_values *claimed = NULL;
    struct last_values *actual = NULL;
    struct buf claimed_bytes = {0};
    struct buf actual_bytes = {0};
    varve_status rc = last_values_get(&request, LAST_FROM_FILES, NULL, &actual, err);

    if (!actual)
        return rc == VARVE_CORRUPT || rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
    TRY_DONE(last_values_advance(&request, stored, NULL, &claimed, err));
    TRY_DONE(encode_rows(view, claimed, &claimed_bytes, err));
    TRY_DONE(encode_rows(view, actual, &actual_bytes, err));
    if (!slice_equal(buf_slice(&claimed_bytes), buf_slice(&actual_bytes)))
        rc = error_set(err, VARVE_CORRUPT, "the last values differ from those of the data files");
done:
    buf_reset(&actual_bytes);
    buf_reset(&claimed_bytes);
    last_values_release(actual);
    last_values_release(claimed);
    return rc;
}

static varve_status verify_last_values(const struct view *view, struct slice bytes,
                                       varve_error *err)
{
    struct last_values *stored;
    struct last_stamp stamp;

    if (!last_values_apply(view))
        return last_stamp_parse(bytes, &stamp, err);
    TRY(last_values_decode(view, bytes, &stored, err));
    const varve_status rc = stored ? compare_with_files(view, stored, err) : VARVE_OK;
    last_values_release(stored);
    return rc;
}

/* A stale head may have parts of files that have rightly gone. */
static varve_status verify_part(const struct view *view, const struct head_part *part,
                                varve_error *err)
{
    struct buf bytes = {0};
    struct store_read read = {part->location, &bytes, .if_present = true,
                              .offset = part->file_size - part->bytes.length,
                              .length = part->bytes.length};
    varve_status rc = store_read_together(view->store, &read, 1, err);

    if (rc == VARVE_OK && read.found && !slice_equal(buf_slice(&bytes), part->bytes))
        rc = error_set(err, VARVE_CORRUPT, "the head's copy differs from %s", part->location);
    buf_reset(&bytes);
    return rc;
}

static varve_status verify_head(const struct view *view, struct slice bytes, varve_error *err)
{
    varve_status rc = VARVE_OK;
    struct head *head;

    TRY(head_decode(bytes, &head, err));
    if (strcmp(head->table_uuid, view->metadata->uuid) != 0)
        goto done;
    for (size_t i = 0; i < head->part_count; i++)
        TRY_DONE(verify_part(view, &head->parts[i], err));
    if (head->last_values.length)
        TRY_DONE(verify_last_values(view, head->last_values, err));
done:
    head_release(head);
    return rc;
}

varve_status derived_verify(const struct view *view, derived_finding report, void *context,
                            varve_error *err)
{
    static const struct {
        const char *name;
        varve_status (*verify)(const struct view *view, struct slice bytes, varve_error *err);
    } objects[] = {{LAST_VALUES_NAME, verify_last_values},
                   {HEAD_NAME, verify_head},
                   {HEAD_FOOTERS_NAME, verify_head}};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < COUNT_OF(objects) && rc == VARVE_OK && !view->state->is_guarded; i++) {
        char *location = mem_format("%s/metadata/%s", view->metadata->location, objects[i].name);
        struct buf bytes = {0};
        struct store_read read = {location, &bytes, .if_present = true};
        varve_error problem = {0};

        rc = location ? store_read_together(view->store, &read, 1, &problem)
                      : error_no_memory(&problem);
        if (rc == VARVE_OK && read.found)
            rc = objects[i].verify(view, buf_slice(&bytes), &problem);
        if (rc == VARVE_CORRUPT || rc == VARVE_LIMIT)
            rc = report(context, location, problem.message, err);
        else if (rc != VARVE_OK)
            rc = error_copy(err, &problem);
        buf_reset(&bytes);
        mem_free(location);
    }
    return rc;
}
