/* Planning a scan from manifests: which files it reads, in which groups and how many parts. */
#include "scan/plan/plan.h"

#include <stdlib.h>

#include "base/limits.h"
#include "scan/plan/group.h"
#include "scan/plan/prefetch.h"
#include "scan/plan/prune.h"
#include "scan/read/directory.h"
#include "scan/read/file.h"
#include "scan/time_set.h"
#include "table/head.h"
#include "table/layout.h"
#include "table/lineage.h"

/* See combines_within. With fewer series than this, their states stay in the processor's cache. */
#define MANY_SERIES 4096
#define FEW_ROWS_A_SERIES 64

#define SAMPLE_BYTES (256 * KIB)

uint64_t scan_part_rows(const struct scan *scan)
{
    /* The rows of an unsorted file are held twice while they are sorted, beside their keys. */
    const uint64_t fitting = part_memory(scan->view->runtime) / (2 * scan->row_bytes + 96);

    return MIN(MAX(fitting, 16), 512 * 1024);
}

struct group *scan_group_of_part(const struct scan *scan, size_t part)
{
    size_t first = 0;

    for (size_t end = scan->group_count; end - first > 1;) {
        const size_t middle = first + (end - first) / 2;
        if (scan->groups[middle].first_part <= part)
            first = middle;
        else
            end = middle;
    }
    return &scan->groups[first];
}

static varve_status select_files(struct scan *scan, varve_error *err)
{
    const struct view *view = scan->view;
    const struct scan_request *request = &scan->request;
    const struct manifest_entry *const *entries = request->files ? request->files : view->files;
    const size_t count = request->files ? request->file_count : view->file_count;
    const struct predicate *filter = scan->rule == DEDUP_NONE ? &scan->filter : &scan->copy_filter;
    size_t capacity = 0;

    if (scan->time_filter.first > scan->time_filter.last)
        return VARVE_OK;
    for (size_t i = 0; i < count; i++) {
        const struct data_file *file = entries[i] ? &entries[i]->file : NULL;
        if (!file || file->record_count == 0 || prune_match_file(view, file, filter) == MATCH_NONE)
            continue;
        TRY(MEM_GROW(scan->files, capacity, scan->file_count + 1, err));
        scan->files[scan->file_count++] = (struct scan_file){
            .entry = entries[i],
            .index = i,
            .times = prune_file_times(view, file),
        };
    }
    return VARVE_OK;
}

static int compare_commit_order(const void *left, const void *right)
{
    return view_compare_commits(((const struct scan_file *)left)->entry,
                                ((const struct scan_file *)right)->entry);
}

static int compare_first_times(const void *left, const void *right)
{
    const int64_t a = ((const struct scan_file *)left)->times.first;
    const int64_t b = ((const struct scan_file *)right)->times.first;

    return a == b ? compare_commit_order(left, right) : (a > b) - (a < b);
}

static bool ingest_follows_commits(const struct scan *scan, const struct group *group)
{
    int64_t latest = INT64_MIN;

    for (size_t i = 0; i < group->file_count; i++) {
        const struct bounds bounds =
            data_file_bounds(&group->files[i].entry->file, scan->view->ingest);
        if (bounds.lower.is_null || bounds.upper.is_null || bounds.lower.integer < latest)
            return false;
        if (bounds.null_count != 0 && !scan->view->ingest->required)
            return false;
        latest = bounds.upper.integer;
    }
    return true;
}

static void mark_loser(const struct scan *scan, struct group *group)
{
    if (scan->rule == DEDUP_NONE) {
        for (size_t i = 0; i < group->file_count; i++)
            group->files[i].never_wins = true;
    } else if (group->file_count == 1 || (scan->rule == DEDUP_LAST && !group->needs_ingest_time)) {
        group->files[0].never_wins = true;
    } else if (scan->rule == DEDUP_FIRST && !group->needs_ingest_time) {
        group->files[group->file_count - 1].never_wins = true;
    }
}

/* A row that passes is one of some file's rows, unless it is merged from several. */
static bool group_can_match(const struct scan *scan, const struct group *group)
{
    if (scan->rule == DEDUP_MERGE || predicate_is_true(&scan->row_filter))
        return true;
    for (size_t i = 0; i < group->file_count; i++) {
        if (prune_match_file(scan->view, &group->files[i].entry->file, &scan->filter) != MATCH_NONE)
            return true;
    }
    return false;
}

static void add_group(struct scan *scan, struct scan_file *files, size_t count,
                      struct time_range times)
{
    struct group *group = &scan->groups[scan->group_count];
    uint64_t rows = 0;

    qsort(files, count, sizeof *files, compare_commit_order);
    *group = (struct group){.files = files, .file_count = count, .times = times};
    if (!group_can_match(scan, group))
        return;

    group->needs_ingest_time =
        scan->ingest_slot != SLOT_NONE && !ingest_follows_commits(scan, group);
    mark_loser(scan, group);
    for (size_t i = 0; i < count; i++)
        rows += (uint64_t)files[i].entry->file.record_count;
    group->first_part = scan->read.part_count;
    group->part_count = (rows - 1) / scan_part_rows(scan) + 1;
    pthread_mutex_init(&group->lock, NULL);
    scan->read.part_count += group->part_count;
    scan->group_count++;
}

/* Judges by the first row group of the largest file. */
static varve_status has_many_short_series(const struct scan *scan, bool *out, varve_error *err)
{
    struct scan_stats uncounted = {0};
    struct scan probe = *scan;
    struct scan_file file = scan->files[0];
    const struct directory *directory = NULL;
    varve_status rc;

    for (size_t i = 1; i < scan->file_count; i++) {
        if (scan->files[i].entry->file.record_count > file.entry->file.record_count)
            file = scan->files[i];
    }
    if (file.entry->file.record_count < MANY_SERIES)
        return VARVE_OK;

    probe.stats = &uncounted;
    TRY_DONE(file_open(&probe, &file, err));
    if (file.sorted) {
        TRY_DONE(directory_seek(&probe, &file, 0, &directory, err));
        const size_t series = series_count(&directory->series);
        *out = series >= MANY_SERIES && series * FEW_ROWS_A_SERIES >= directory->rows.count;
    }
done:
    directory_release(directory);
    file_close(&file);
    return file_explain_failure(rc, err);
}

/* The files are in order of their first times. */
static bool shares_bucket(const struct scan *scan, struct time_range earlier, size_t next)
{
    const struct buckets *buckets = scan->request.combines_within;

    return buckets_find(buckets, earlier.last).last >= scan->files[next].times.first;
}

static varve_status should_join_groups(const struct scan *scan, bool *out, varve_error *err)
{
    struct time_range times = scan->files[0].times;

    *out = false;
    if (!scan->request.combines_within || !scan->key_count || scan->named.column_count)
        return VARVE_OK;
    for (size_t i = 1; i < scan->file_count; i++) {
        if (scan->files[i].times.first > times.last && shares_bucket(scan, times, i))
            return has_many_short_series(scan, out, err);
        times = time_range_join(times, scan->files[i].times);
    }
    return VARVE_OK;
}

/* Adds what a slot's first values take, beyond what was assumed. */
static varve_status weigh_slot(struct scan *scan, const struct scan_file *file,
                               const struct field *field, varve_error *err)
{
    struct row_weight weight = {.end_row = parquet_file_rows(file->parquet)};
    struct file_column column;
    struct vector values = {0};
    varve_status rc;

    TRY_DONE(file_column_open(scan, file, field, &column, err));
    TRY_DONE(file_column_weigh(&column, 0, &weight, err));

    const struct row_range rows = {0,
                                   MIN(1 + SAMPLE_BYTES / (weight.row_bytes + 1), weight.end_row)};
    TRY_DONE(vector_init(&values, &field->type, VECTOR_FLAT, err));
    TRY_DONE(file_column_read(&column, &rows, 1, &values, err));

    const size_t stored = column.parquet ? parquet_column_stored_row_bytes(column.parquet) : 0;
    const size_t bytes = MAX(vector_bytes(&values) / rows.count, stored);
    scan->row_bytes += bytes - MIN(bytes, VARIABLE_VALUE_BYTES);
done:
    vector_reset(&values);
    file_column_close(&column);
    return rc;
}

static int64_t stored_row_bytes(const struct scan_file *file)
{
    return file->entry->file.size / file->entry->file.record_count;
}

/* A part holds all its rows of an unsorted file, so the size of parts must follow that of the rows.
 * Judges by the heaviest of the files that do not claim the table's order. */
static varve_status weigh_unsorted_rows(struct scan *scan, varve_error *err)
{
    struct scan_stats uncounted = {0};
    struct scan probe = *scan;
    struct scan_file file = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; scan->ordered && i < scan->file_count; i++) {
        const struct data_file *data = &scan->files[i].entry->file;

        if ((data->sort_order_id <= 0 || !layout_claims_order(scan->view->state, data)) &&
            (!file.entry || stored_row_bytes(&scan->files[i]) > stored_row_bytes(&file)))
            file = scan->files[i];
    }
    probe.stats = &uncounted;
    for (size_t i = 0; file.entry && !file.sorted && i < scan->slot_count; i++) {
        if (scan->slots[i].varies)
            TRY_DONE(file_open(&probe, &file, err));
        if (scan->slots[i].varies && !file.sorted)
            TRY_DONE(weigh_slot(scan, &file, scan->slots[i].field, err));
    }
done:
    file_close(&file);
    return file_explain_failure(rc, err);
}

static varve_status form_groups(struct scan *scan, varve_error *err)
{
    if (scan->file_count == 0)
        return VARVE_OK;

    TRY(ARENA_NEW(&scan->arena, scan->groups, scan->file_count, err));
    qsort(scan->files, scan->file_count, sizeof *scan->files, compare_first_times);

    bool joins;
    TRY(should_join_groups(scan, &joins, err));
    for (size_t first = 0, end = 0; first < scan->file_count; first = end) {
        struct time_range times = scan->files[first].times;
        for (end = first + 1; end < scan->file_count && scan->ordered; end++) {
            const bool is_joined =
                scan->request.one_group ||
                (joins && end - first < SCAN_MOST_JOINED_FILES && shares_bucket(scan, times, end));
            if (scan->files[end].times.first > times.last && !is_joined)
                break;
            times.last = MAX(times.last, scan->files[end].times.last);
        }
        add_group(scan, &scan->files[first], end - first, times);
    }
    /* Reading a short series whole costs less than skipping to its last row. */
    if (joins && scan->group_count == 1)
        scan->ends_only = false;
    return VARVE_OK;
}

static void free_read(struct parted_read *read)
{
    scan_free((struct scan *)read);
}

varve_status scan_new(const struct scan_request *request, struct scan **out, varve_error *err)
{
    varve_status rc = VARVE_OK;
    struct scan *scan;

    *out = NULL;
    TRY(MEM_NEW(scan, 1, err));
    scan->read = (struct parted_read){
        .schema = request->columns,
        .runtime = request->view->runtime,
        .route = "scan",
        .new_reader = scan_reader_new,
        .free = free_read,
    };
    scan->request = *request;
    scan->view = request->view;
    scan->stats = request->stats ? request->stats : &scan->own_stats;
    if (!request->uncached)
        scan->head = memo_get(scan->view->state->memo, MEMO_HEAD);

    TRY_DONE(scan_plan_columns(scan, err));
    TRY_DONE(named_series_find(scan->view, &scan->filter, &scan->arena, &scan->named, err));
    TRY_DONE(select_files(scan, err));
    TRY_DONE(weigh_unsorted_rows(scan, err));
    TRY_DONE(form_groups(scan, err));
    TRY_DONE(prefetch_scan(scan, err));
    *out = scan;
    scan = NULL;
done:
    scan_free(scan);
    return rc;
}

varve_status scan_open(const struct scan_request *request, struct parted_read **out,
                       varve_error *err)
{
    struct scan *scan;

    *out = NULL;
    TRY(scan_new(request, &scan, err));
    *out = &scan->read;
    return VARVE_OK;
}

void scan_free(struct scan *scan)
{
    if (!scan)
        return;
    for (size_t i = 0; i < scan->group_count; i++) {
        group_release(&scan->groups[i]);
        pthread_mutex_destroy(&scan->groups[i].lock);
    }
    head_release(scan->head);
    mem_free(scan->files);
    arena_reset(&scan->arena);
    mem_free(scan);
}

/* Deciding which columns a scan reads, and where each term of its filter is applied. */

/* Iceberg reserves these two ids for the same purpose. */
const struct field SCAN_POSITION = {2147483645, true, "_pos", NULL, {.kind = TYPE_LONG}};
const struct field SCAN_FILE = {2147483646, true, "_file", NULL, {.kind = TYPE_LONG}};

size_t scan_find_slot(const struct scan *scan, const struct field *field)
{
    for (size_t i = 0; i < scan->slot_count; i++) {
        if (scan->slots[i].field->id == field->id)
            return i;
    }
    return SLOT_NONE;
}

size_t scan_find_key(const struct scan *scan, const struct field *field)
{
    const size_t index = view_find_sort_column(scan->view, field);

    return index < scan->key_count ? index : SLOT_NONE;
}

double scan_key_choices(const struct scan *scan, size_t key)
{
    double choices = (double)UINT32_MAX;

    for (size_t i = 0; i < scan->key_filter.child_count; i++) {
        const struct predicate *term = &scan->key_filter.children[i];
        if (term->op == PREDICATE_IN && scan_find_key(scan, term->field) == key)
            choices = MIN(choices, (double)term->value_count);
    }
    return choices;
}

double scan_most_series(const struct scan *scan)
{
    double product = 1;

    for (size_t key = 0; key < scan->key_count; key++)
        product *= scan_key_choices(scan, key);
    return product;
}

varve_status scan_ask_for_ends(struct scan_request *request, const struct intern *known,
                               struct arena *arena, struct type *columns, size_t *time_column,
                               varve_error *err)
{
    static const struct buckets all_time = {0};
    const struct type *asked = request->columns;
    const int found = type_find_id(asked, request->view->time->id);

    request->columns = columns;
    request->any_order = false;
    request->series_unused = false;
    request->combines_within = &all_time;
    request->known_series = known;
    *columns = *asked;
    *time_column = found < 0 ? asked->field_count : (size_t)found;
    if (found >= 0)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, columns->fields, asked->field_count + 1, err));
    for (size_t i = 0; i < asked->field_count; i++)
        columns->fields[i] = asked->fields[i];
    columns->fields[columns->field_count++] = *request->view->time;
    return VARVE_OK;
}

static size_t add_slot(struct scan *scan, const struct field *field)
{
    const size_t found = scan_find_slot(scan, field);

    if (found != SLOT_NONE)
        return found;

    const bool is_key = view_find_sort_column(scan->view, field) < scan->view->key_count;
    const size_t width = type_width(&field->type);
    scan->slots[scan->slot_count] =
        (struct slot){field, is_key ? VECTOR_RUNS : VECTOR_FLAT, .varies = !width};
    scan->row_bytes += width ? width : VARIABLE_VALUE_BYTES;
    return scan->slot_count++;
}

static bool want_field(void *context, const struct field *field)
{
    struct scan *scan = context;

    if (scan_find_key(scan, field) == SLOT_NONE)
        scan->slots[add_slot(scan, field)].wanted = true;
    else
        scan->needs_series = true;
    return true;
}

static bool filter_field(void *context, const struct field *field)
{
    struct scan *scan = context;

    want_field(scan, field);
    if (scan_find_key(scan, field) == SLOT_NONE)
        scan->slots[scan_find_slot(scan, field)].filtered = true;
    return true;
}

static varve_status plan_slots(struct scan *scan, varve_error *err)
{
    const struct view *view = scan->view;
    const struct type *columns = scan->request.columns;

    TRY(ARENA_NEW(&scan->arena, scan->slots, view->schema->field_count + 2 + LINEAGE_COLUMN_COUNT,
                  err));
    scan->needs_series = !scan->request.series_unused && !scan->request.any_order;
    scan->row_bytes = 1;
    scan->ingest_slot = SLOT_NONE;
    if (scan->ordered) {
        for (size_t i = view->key_count; i < view->sort_count; i++)
            add_slot(scan, view->sort_columns[i]);
        scan->extra_count = scan->slot_count - 1;
    }
    if (view->ingest && (scan->rule == DEDUP_LAST || scan->rule == DEDUP_FIRST))
        scan->ingest_slot = add_slot(scan, view->ingest);
    for (size_t i = 0; i < columns->field_count; i++)
        want_field(scan, &columns->fields[i]);
    predicate_visit_fields(&scan->row_filter, filter_field, scan);
    return VARVE_OK;
}

static bool is_key(void *context, const struct field *field)
{
    return scan_find_key(context, field) != SLOT_NONE;
}

static bool is_same_in_copies(void *context, const struct field *field)
{
    const struct scan *scan = context;

    return view_find_sort_column(scan->view, field) != SIZE_MAX;
}

static varve_status split_filter(struct scan *scan, varve_error *err)
{
    const size_t count = scan->filter.child_count;
    struct predicate *terms;

    TRY(ARENA_NEW(&scan->arena, terms, 3 * count, err));
    struct predicate *on_keys = terms;
    struct predicate *on_rows = terms + count;
    struct predicate *on_copies = terms + 2 * count;
    scan->key_filter.children = on_keys;
    scan->row_filter.children = on_rows;
    scan->copy_filter.children = on_copies;
    scan->time_filter = TIME_RANGE_ALL;

    for (size_t i = 0; i < count; i++) {
        const struct predicate *term = &scan->filter.children[i];
        if (predicate_has_expression(term)) {
            on_rows[scan->row_filter.child_count++] = *term;
            continue;
        }
        if (predicate_visit_fields(term, is_same_in_copies, scan))
            on_copies[scan->copy_filter.child_count++] = *term;
        if (scan->key_count && predicate_visit_fields(term, is_key, scan))
            on_keys[scan->key_filter.child_count++] = *term;
        else if (!scan->ordered || !time_range_narrow(&scan->time_filter, scan->view->time, term))
            on_rows[scan->row_filter.child_count++] = *term;
    }
    return VARVE_OK;
}

varve_status scan_plan_columns(struct scan *scan, varve_error *err)
{
    const struct view *view = scan->view;

    scan->rule = view->contract.read_dedup ? view->contract.dedup_rule : DEDUP_NONE;
    scan->ordered = view->time &&
                    (scan->rule != DEDUP_NONE || !scan->request.any_order || scan->request.sought);
    scan->key_count = scan->ordered ? view->key_count : 0;
    scan->read.is_serial = scan->request.one_group;

    TRY(predicate_conjoin(&scan->arena, &scan->request.filter, 1, &scan->filter, err));
    TRY(split_filter(scan, err));
    scan->ends_only =
        scan->request.ends.count && scan->ordered && predicate_is_true(&scan->row_filter);
    return plan_slots(scan, err);
}
