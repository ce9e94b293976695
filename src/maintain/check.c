#include "maintain/check.h"

#include <inttypes.h>
#include <math.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "base/pool.h"
#include "delta/publish.h"
#include "maintain/attached.h"
#include "rollup/rollup.h"
#include "scan/scan.h"
#include "table/lineage.h"
#include "table/memo.h"

/* The counts and bounds that one level of metadata repeats from the next. */

/* A negative claim is none. */
static varve_status check_count(const char *what, int64_t claimed, uint64_t found, varve_error *err)
{
    if (claimed < 0 || (uint64_t)claimed == found)
        return VARVE_OK;
    return error_set(err, VARVE_CORRUPT, "%s: %" PRId64 " recorded, but %" PRIu64 " found", what,
                     claimed, found);
}

varve_status check_size(struct store *store, const char *location, int64_t size, varve_error *err)
{
    struct store_object object;

    TRY(store_stat(store, location, &object, err));
    return check_count("bytes", size, object.size, err);
}

static bool summary_covers(const struct partition_summary *summary, const struct type *type,
                           const struct value *value)
{
    const struct bounds bounds = partition_summary_bounds(summary, type);

    if (value->is_null)
        return summary->contains_null;
    if (type_is_floating(type) && isnan(value->real))
        return summary->may_contain_nan;
    return (bounds.lower.is_null || value_compare(type, &bounds.lower, value) <= 0) &&
           (bounds.upper.is_null || value_compare(type, value, &bounds.upper) <= 0);
}

static varve_status check_partition(const struct metadata *metadata,
                                    const struct manifest_file *file, const struct data_file *data,
                                    varve_error *err)
{
    const struct partition_spec *spec = metadata_find_spec(metadata, file->spec_id);
    const size_t count = MIN(file->partition_count, data->partition_count);

    for (size_t i = 0; spec && i < MIN(count, spec->field_count); i++) {
        const struct type type = metadata_partition_type(metadata, &spec->fields[i]);
        if (!summary_covers(&file->partitions[i], &type, &data->partition[i]))
            return error_set(err, VARVE_CORRUPT, "the list's range of %s leaves out %s",
                             spec->fields[i].name, data->location);
    }
    return VARVE_OK;
}

/* Compares a manifest with what its list says about it. */
static varve_status check_manifest(const struct metadata *metadata,
                                   const struct manifest_file *file,
                                   const struct manifest *manifest, varve_error *err)
{
    uint64_t files[ENTRY_DELETED + 1] = {0};
    uint64_t rows[ENTRY_DELETED + 1] = {0};

    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];

        files[entry->status]++;
        rows[entry->status] += (uint64_t)entry->file.record_count;
        if (entry->status != ENTRY_DELETED)
            TRY(check_partition(metadata, file, &entry->file, err));
    }
    TRY(check_count("added files", file->added_files, files[ENTRY_ADDED], err));
    TRY(check_count("existing files", file->existing_files, files[ENTRY_EXISTING], err));
    TRY(check_count("deleted files", file->deleted_files, files[ENTRY_DELETED], err));
    TRY(check_count("added rows", file->added_rows, rows[ENTRY_ADDED], err));
    TRY(check_count("existing rows", file->existing_rows, rows[ENTRY_EXISTING], err));
    return check_count("deleted rows", file->deleted_rows, rows[ENTRY_DELETED], err);
}

/* Compares a snapshot's summary with its list. */
static varve_status check_totals(const struct snapshot *snapshot, const struct manifest_list *list,
                                 varve_error *err)
{
    uint64_t files = 0;
    uint64_t rows = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct manifest_file *file = &list->files[i];

        if (MIN(MIN(file->added_files, file->existing_files),
                MIN(file->added_rows, file->existing_rows)) < 0)
            return VARVE_OK;
        if (file->holds_deletes)
            continue;
        files += (uint64_t)file->added_files + (uint64_t)file->existing_files;
        rows += (uint64_t)file->added_rows + (uint64_t)file->existing_rows;
    }
    TRY(check_count("the snapshot's total-data-files",
                    snapshot_summary_count(snapshot, "total-data-files"), files, err));
    return check_count("the snapshot's total-records",
                       snapshot_summary_count(snapshot, "total-records"), rows, err);
}

/* No two rows have one id. Compaction writes ids into its files, so only the rows can tell. */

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

static varve_status check_row_ids(const struct view *view, const varve_progress *progress,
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

/* The walk over snapshots and files. */

#define FILES_TOGETHER 16

struct checker {
    struct warehouse *warehouse;
    struct table *table;
    const varve_progress *progress;
    struct check_report *report;
    struct runtime uncached;
    struct memo *memo; /* Empty, so that derived objects too come from the store. */
    struct table_state *state;
    struct view view;
    struct intern seen; /* Manifests and files. */

    const struct manifest_entry *const *files; /* Those being read. */
    varve_error outcomes[FILES_TOGETHER];
};

void check_report_reset(struct check_report *report)
{
    arena_reset(&report->arena);
    *report = (struct check_report){0};
}

static varve_status add_problem(void *context, const char *object, const char *text,
                                varve_error *err)
{
    struct check_report *report = context;

    if (report->problem_count < CHECK_PROBLEMS_KEPT) {
        struct check_problem *problem = &report->problems[report->problem_count];
        problem->object = arena_strdup(&report->arena, object);
        problem->text = arena_strdup(&report->arena, text);
        if (!problem->object || !problem->text)
            return error_no_memory(err);
    }
    report->problem_count++;
    return VARVE_OK;
}

/* A store that does not answer says nothing about the table. */
static bool stops_the_check(varve_status rc)
{
    return rc == VARVE_NO_MEMORY || rc == VARVE_CANCELLED || rc == VARVE_IO;
}

/* Turns the outcome of looking at an object into a problem, unless the fault is not the table's. */
static varve_status note(struct checker *self, const char *object, varve_status rc,
                         const varve_error *failure, varve_error *err)
{
    if (rc == VARVE_OK)
        return VARVE_OK;
    if (stops_the_check(rc))
        return error_copy(err, failure);
    return add_problem(self->report, object,
                       rc == VARVE_NOT_FOUND ? "it is missing" : failure->message, err);
}

/* Expiry may have run since the check began. */
static varve_status find_expired(struct checker *self, const struct snapshot *snapshot,
                                 bool *expired, varve_error *err)
{
    struct table_state *newest;

    TRY(table_current(self->table, TABLE_AGE_FRESH, &newest, err));
    *expired = !metadata_find_snapshot(newest->metadata, snapshot->id);
    table_state_release(newest);
    return VARVE_OK;
}

static varve_status note_in(struct checker *self, const struct snapshot *snapshot,
                            const char *object, varve_status rc, const varve_error *failure,
                            varve_error *err)
{
    bool expired = false;

    if (rc == VARVE_NOT_FOUND)
        TRY(find_expired(self, snapshot, &expired, err));
    if (!expired)
        return note(self, object, rc, failure, err);
    if (snapshot != self->state->metadata->snapshot)
        return VARVE_OK;
    return error_set(err, VARVE_CONFLICT, "the snapshot expired meanwhile; raise delete-grace");
}

static varve_status first_sight(struct checker *self, const char *location, bool *is_new,
                                varve_error *err)
{
    const uint32_t known = self->seen.count;

    TRY(locations_add(&self->seen, location, err));
    *is_new = self->seen.count > known;
    return VARVE_OK;
}

/* The current snapshot is visited first, and its data files are read later. */
static varve_status visit_entry(struct checker *self, const struct snapshot *snapshot,
                                const struct data_file *file, varve_error *err)
{
    const bool is_current = snapshot == self->state->metadata->snapshot;
    varve_error failure;
    bool is_new;

    TRY(first_sight(self, file->location, &is_new, err));
    if (is_current && !is_new && file->content == CONTENT_DATA)
        return add_problem(self->report, file->location, "the snapshot lists it twice", err);
    if ((is_current && file->content == CONTENT_DATA) || !is_new)
        return VARVE_OK;

    const varve_status rc = check_size(self->state->store, file->location, file->size, &failure);
    return note_in(self, snapshot, file->location, rc, &failure, err);
}

static varve_status visit_manifest(struct checker *self, const struct snapshot *snapshot,
                                   const struct manifest_file *file, varve_error *err)
{
    const struct table_state *state = self->state;
    struct manifest *manifest = NULL;
    varve_error failure;
    bool is_new;

    TRY(first_sight(self, file->location, &is_new, err));
    if (!is_new && snapshot == state->metadata->snapshot)
        return add_problem(self->report, file->location, "the snapshot lists it twice", err);
    if (!is_new)
        return VARVE_OK;
    self->report->manifests++;

    varve_status rc = check_size(state->store, file->location, file->size, &failure);
    if (rc == VARVE_OK)
        rc = manifests_load(state->store, NULL, state->metadata, file, 1, &manifest, &failure);
    if (rc == VARVE_OK)
        rc = check_manifest(state->metadata, file, manifest, &failure);
    TRY_DONE(note_in(self, snapshot, file->location, rc, &failure, err));
    for (size_t i = 0; manifest && i < manifest->count; i++) {
        if (manifest->entries[i].status != ENTRY_DELETED)
            TRY_DONE(visit_entry(self, snapshot, &manifest->entries[i].file, err));
    }
done:
    manifest_release(manifest);
    return rc;
}

static varve_status visit_snapshot(struct checker *self, const struct snapshot *snapshot,
                                   varve_error *err)
{
    const struct metadata *metadata = self->state->metadata;
    const char *object = snapshot->manifest_list ? snapshot->manifest_list : metadata->file;
    struct manifest_list *list = NULL;
    varve_error failure;

    TRY(progress_report(self->progress, "check metadata", self->report->snapshots++,
                        metadata->snapshot_count, err));
    varve_status rc = manifest_list_load(self->state->store, NULL, snapshot, &list, &failure);
    if (rc == VARVE_OK)
        rc = check_totals(snapshot, list, &failure);
    TRY_DONE(note_in(self, snapshot, object, rc, &failure, err));
    for (size_t i = 0; list && i < list->count; i++)
        TRY_DONE(visit_manifest(self, snapshot, &list->files[i], err));
done:
    manifest_list_release(list);
    return rc;
}

static varve_status visit_snapshots(struct checker *self, varve_error *err)
{
    const struct metadata *metadata = self->state->metadata;

    if (metadata->snapshot)
        TRY(visit_snapshot(self, metadata->snapshot, err));
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (metadata->snapshots[i] != metadata->snapshot)
            TRY(visit_snapshot(self, metadata->snapshots[i], err));
    }
    return VARVE_OK;
}

static varve_status read_file(void *context, size_t index, unsigned worker, varve_error *err)
{
    struct checker *self = context;
    varve_error *outcome = &self->outcomes[index];

    (void)worker;
    (void)err;
    outcome->code = check_data_file(&self->view, self->files[index], outcome);
    return VARVE_OK;
}

static varve_status read_files(struct checker *self, varve_error *err)
{
    const struct view *view = &self->view;
    struct check_report *report = self->report;

    while (report->files < view->file_count) {
        const size_t count = MIN(view->file_count - report->files, FILES_TOGETHER);

        self->files = view->files + report->files;
        TRY(progress_report(self->progress, "check", report->rows, view->stored_rows, err));
        TRY(pool_for(view->runtime->pool, count, read_file, self, err));
        for (size_t i = 0; i < count; i++) {
            const struct data_file *file = &self->files[i]->file;
            const varve_error *outcome = &self->outcomes[i];

            TRY(note_in(self, view->snapshot, file->location, outcome->code, outcome, err));
            report->files++;
            report->rows += (uint64_t)file->record_count;
            report->bytes += (uint64_t)file->size;
        }
    }
    return VARVE_OK;
}

/* These are judged by the table's rows, so a failure says nothing new if those are damaged. */
static varve_status verify_attached(struct checker *self, varve_error *err)
{
    const bool is_sound = self->report->problem_count == 0;
    size_t count;
    const struct attachment *attachments = attachments_list(&count);

    for (size_t i = 0; i < count; i++) {
        if (!attachments[i].verify)
            continue;
        const varve_status rc = attachments[i].verify(&self->view, add_problem, self->report, err);
        if (is_sound || stops_the_check(rc))
            TRY(rc);
    }
    return VARVE_OK;
}

static varve_status verify_row_ids(struct checker *self, varve_error *err)
{
    varve_error failure;

    if (self->report->problem_count)
        return VARVE_OK;

    const varve_status rc = check_row_ids(&self->view, self->progress, &failure);
    return note_in(self, self->view.snapshot, self->table->name, rc, &failure, err);
}

static varve_status verify_delta_log(struct checker *self, varve_error *err)
{
    varve_error failure;

    if (self->report->problem_count)
        return VARVE_OK;
    return note(self, "_delta_log", delta_check(self->table, &failure), &failure, err);
}

static varve_status verify_rollup(struct checker *self, varve_error *err)
{
    varve_error failure;

    if (!is_rollup(self->view.metadata) || self->report->problem_count)
        return VARVE_OK;

    /* A rollup may outlive its source. */
    const varve_status rc = rollup_check(self->warehouse, self->table, self->progress, &failure);
    return note(self, self->table->name, rc == VARVE_NOT_FOUND ? VARVE_OK : rc, &failure, err);
}

static varve_status run(struct checker *self, const struct table_version *version, varve_error *err)
{
    TRY(memo_new(&self->memo, err));
    TRY(table_state_new(&self->uncached, self->table->store, self->memo, version, &self->state,
                        err));
    self->state->is_guarded = self->table->catalog->guards_folders;
    TRY(visit_snapshots(self, err));

    const varve_status rc = view_init_deduped(&self->view, self->state, err);

    /* The manifest that keeps the files from being listed has been named. */
    if (rc != VARVE_OK)
        return !stops_the_check(rc) && self->report->problem_count ? VARVE_OK : rc;
    TRY(read_files(self, err));
    TRY(verify_attached(self, err));
    TRY(verify_row_ids(self, err));
    TRY(verify_delta_log(self, err));
    return verify_rollup(self, err);
}

varve_status check_table(struct warehouse *warehouse, struct table *table,
                         const varve_progress *progress, struct check_report *report,
                         varve_error *err)
{
    struct checker self = {warehouse, table, progress, report, *table->runtime};
    struct table_version version;
    struct table_state *newest;
    varve_status rc;

    self.uncached.cache = NULL;
    TRY_DONE(table_current_version(table, TABLE_AGE_FRESH, &newest, &version, err));
    TRY_DONE(run(&self, &version, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "check %s", table->name);
    intern_reset(&self.seen);
    view_reset(&self.view);
    table_state_release(self.state);
    memo_release(self.memo);
    table_state_release(newest);
    table_version_reset(&version);
    return rc;
}

varve_status check_report_format(const char *name, const struct check_report *report, char **out,
                                 varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    json_begin_object(&json);
    json_member_text(&json, "table", name);
    json_member_bool(&json, "ok", report->problem_count == 0);
    json_member_int(&json, "snapshots", (int64_t)report->snapshots);
    json_member_int(&json, "manifests", (int64_t)report->manifests);
    json_member_int(&json, "files", (int64_t)report->files);
    json_member_int(&json, "rows", (int64_t)report->rows);
    json_member_int(&json, "bytes", (int64_t)report->bytes);
    json_member_int(&json, "problem_count", (int64_t)report->problem_count);
    json_member_array(&json, "problems");
    for (size_t i = 0; i < MIN(report->problem_count, CHECK_PROBLEMS_KEPT); i++) {
        json_begin_object(&json);
        json_member_scrubbed(&json, "object", report->problems[i].object);
        json_member_scrubbed(&json, "problem", report->problems[i].text);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    return buf_take_text(&text, out, err);
}
