/* Deciding which columns a scan reads, and where each term of its filter is applied. */
#include "scan/plan/plan.h"

#include "scan/time_set.h"
#include "table/lineage.h"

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
    predicate_visit_fields(&scan->row_filter, want_field, scan);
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
    scan->ordered = view->time && (scan->rule != DEDUP_NONE || !scan->request.any_order);
    scan->key_count = scan->ordered ? view->key_count : 0;
    scan->read.is_serial = scan->request.one_group;

    TRY(predicate_conjoin(&scan->arena, &scan->request.filter, 1, &scan->filter, err));
    TRY(split_filter(scan, err));
    scan->last_rows_only =
        scan->request.last_rows_only && scan->ordered && predicate_is_true(&scan->row_filter);
    return plan_slots(scan, err);
}
