#include "stream/retention.h"

#include <stdlib.h>

#include "base/hash.h"
#include "stream/rows.h"
#include "varve/maintain.h"

static const varve_filter own_rows = {.op = VARVE_FILTER_IS_NOT_NULL, .column = COLUMN_OFFSET};

static varve_status delete_where(struct target *target, const varve_filter *filter,
                                 uint64_t *deleted, varve_error *err)
{
    const varve_commit_options guard = target_guard(target);
    const varve_change_options options = {.struct_size = sizeof options, .commit = &guard};
    varve_change_result result = {.struct_size = sizeof result};

    TRY(varve_table_delete(target->table, filter, &options, &result, err));
    *deleted += result.rows;
    return VARVE_OK;
}

varve_status retention_clear(struct target *target, uint64_t *deleted, varve_error *err)
{
    return delete_where(target, &own_rows, deleted, err);
}

/* Mirror log. */

/* The rows of one partition below an offset. */
struct expired_range {
    varve_literal values[2];
    varve_filter tests[2];
};

static varve_status mirror_log(struct target *target, const struct review *review,
                               struct arena *arena, uint64_t *applied, uint64_t *deleted,
                               varve_error *err)
{
    const struct position *position = &target->position;
    const varve_literal generation = rows_integer(position->generation);
    uint64_t signature = (uint64_t)position->generation;
    struct expired_range *ranges;
    varve_filter *cases;
    size_t count = 0;

    TRY(ARENA_NEW(arena, ranges, position->place_count, err));
    TRY(ARENA_NEW(arena, cases, position->place_count + 1, err));
    if (position->generation)
        cases[count++] = rows_compare(COLUMN_GENERATION, VARVE_FILTER_LESS, &generation);
    for (size_t i = 0; i < position->place_count; i++) {
        const struct place *place = &position->places[i];
        const struct source_partition *partition = review_partition(review, place->partition);
        const int64_t bound = partition ? MIN(partition->low, place->next) : 0;
        const int64_t facts[] = {(int64_t)signature, place->partition, bound};
        struct expired_range *range = &ranges[i];

        if (bound <= 0)
            continue;
        range->values[0] = rows_integer(place->partition);
        range->values[1] = rows_integer(bound);
        range->tests[0] = rows_compare(COLUMN_PARTITION, VARVE_FILTER_IN, &range->values[0]);
        range->tests[1] = rows_compare(COLUMN_OFFSET, VARVE_FILTER_LESS, &range->values[1]);
        cases[count++] = (varve_filter){.children = range->tests, .child_count = 2};
        signature = hash_bytes(slice_of(facts, sizeof facts));
    }
    if (signature == *applied || !count)
        return VARVE_OK;

    const varve_filter expired = {.op = VARVE_FILTER_OR, .children = cases, .child_count = count};
    TRY(delete_where(target, &expired, deleted, err));
    *applied = signature;
    return VARVE_OK;
}

/* Time to live. */

static varve_status time_to_live(struct target *target, uint64_t *deleted, varve_error *err)
{
    varve_literal cutoff = {.kind = VARVE_LITERAL_TIMESTAMP_US};
    const varve_filter tests[] = {
        rows_compare(COLUMN_MATERIALIZED, VARVE_FILTER_LESS_EQUAL, &cutoff), own_rows};

    TRY(varve_table_time_ago(target->table, target->binding->policy.amount, &cutoff.integer, err));
    if (cutoff.integer == INT64_MIN)
        return VARVE_OK;
    return delete_where(target, &(varve_filter){.children = tests, .child_count = 2}, deleted, err);
}

/* Max rows. Rows may tie on everything that a filter could test, so they go by their address. */

#define AGE_COLUMNS 4
#define ADDRESS_COLUMNS 2

struct aged_row {
    int64_t values[AGE_COLUMNS + ADDRESS_COLUMNS];
};

/* Gathers the `wanted` oldest rows in an array of twice that size. */
struct oldest {
    struct aged_row *rows;
    size_t count;
    size_t wanted;
    bool is_full; /* The first `wanted` are in order, so that nothing newer need be looked at. */
};

static int compare_ages(const void *a, const void *b)
{
    const int64_t *left = ((const struct aged_row *)a)->values;
    const int64_t *right = ((const struct aged_row *)b)->values;

    for (size_t i = 0; i < AGE_COLUMNS + ADDRESS_COLUMNS; i++) {
        if (left[i] != right[i])
            return left[i] < right[i] ? -1 : 1;
    }
    return 0;
}

static void settle(struct oldest *oldest)
{
    qsort(oldest->rows, oldest->count, sizeof *oldest->rows, compare_ages);
    oldest->is_full = oldest->count >= oldest->wanted;
    oldest->count = MIN(oldest->count, oldest->wanted);
}

static varve_status consider(void *context, const struct vector *batch, varve_error *err)
{
    struct oldest *oldest = context;
    const size_t lacking = AGE_COLUMNS + ADDRESS_COLUMNS - batch->child_count;

    (void)err;
    for (size_t row = 0; row < batch->length; row++) {
        struct aged_row aged = {0};

        for (size_t i = 0; i < batch->child_count; i++)
            aged.values[lacking + i] = vector_get(&batch->children[i], row).integer;
        if (oldest->is_full && compare_ages(&aged, &oldest->rows[oldest->wanted - 1]) > 0)
            continue;
        oldest->rows[oldest->count++] = aged;
        if (oldest->count == 2 * oldest->wanted)
            settle(oldest);
    }
    return VARVE_OK;
}

static varve_status delete_gathered(struct target *target, varve_view *view,
                                    const struct oldest *oldest, uint64_t *deleted,
                                    varve_error *err)
{
    struct field fields[ADDRESS_COLUMNS] = {
        {.id = FIELD_ID_NONE, .name = "file", .type.kind = TYPE_LONG},
        {.id = FIELD_ID_NONE, .name = "position", .type.kind = TYPE_LONG}};
    const struct type type = {
        .kind = TYPE_STRUCT, .field_count = ADDRESS_COLUMNS, .fields = fields};
    const varve_commit_options guard = target_guard(target);
    const varve_change_options options = {.struct_size = sizeof options, .commit = &guard};
    varve_change_result result = {.struct_size = sizeof result};
    struct ArrowArrayStream stream;
    struct vector addresses = {0};
    varve_status rc;

    TRY_DONE(vector_init(&addresses, &type, VECTOR_FLAT, err));
    for (size_t i = 0; i < ADDRESS_COLUMNS; i++) {
        for (size_t row = 0; row < oldest->count; row++) {
            const struct value value = {.integer = oldest->rows[row].values[AGE_COLUMNS + i]};

            TRY_DONE(vector_append_value(&addresses.children[i], &value, 1, err));
        }
    }
    addresses.length = oldest->count;
    TRY_DONE(rows_stream(&type, &addresses, 1, &stream, err));
    TRY_DONE(varve_table_delete_rows(target->table, view, &stream, &options, &result, err));
    *deleted += result.rows;
done:
    vector_reset(&addresses);
    return rc;
}

/* `*is_done` is false if there was memory for only some of the surplus. */
static varve_status trim_view(struct target *target, varve_view *view, bool *is_done,
                              uint64_t *deleted, varve_error *err)
{
    const char *time_column = varve_contract_time_column(target->layout.contract);
    const char *ages[AGE_COLUMNS] = {time_column, COLUMN_GENERATION, COLUMN_MATERIALIZED,
                                     COLUMN_OFFSET};
    const varve_scan_options options = {.columns = ages + !time_column,
                                        .column_count = AGE_COLUMNS - !time_column,
                                        .filter = &own_rows,
                                        .addresses = true};
    const uint64_t limit = (uint64_t)target->binding->policy.amount;
    const uint64_t most =
        varve_lake_memory_limit(target->registry->lake) / 8 / sizeof(struct aged_row) + 1;
    uint64_t rows = 0;

    *is_done = true;
    if (varve_view_stored_rows(view) > limit)
        TRY(rows_count_in(view, &own_rows, &rows, err));
    if (rows <= limit)
        return VARVE_OK;

    struct oldest oldest = {.wanted = MIN(rows - limit, most)};
    varve_status rc;

    *is_done = oldest.wanted == rows - limit;
    TRY(MEM_NEW(oldest.rows, 2 * oldest.wanted, err));
    TRY_DONE(rows_scan(view, options, consider, &oldest, err));
    settle(&oldest);
    rc = delete_gathered(target, view, &oldest, deleted, err);
done:
    mem_free(oldest.rows);
    return rc;
}

static varve_status max_rows(struct target *target, uint64_t *applied, uint64_t *deleted,
                             varve_error *err)
{
    const uint64_t signature = (uint64_t)target->position.serial + 1;

    for (bool is_done = signature == *applied; !is_done;) {
        varve_view *view;

        TRY(rows_view(target->table, &view, err));

        const varve_status rc = trim_view(target, view, &is_done, deleted, err);
        varve_view_close(view);
        TRY(rc);
    }
    *applied = signature;
    return VARVE_OK;
}

varve_status retention_apply(struct target *target, const struct review *review, uint64_t *applied,
                             uint64_t *deleted, varve_error *err)
{
    const enum policy_kind kind = target->binding->policy.kind;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    if (kind == POLICY_MIRROR_LOG && review->verdict == VERDICT_SAME)
        rc = mirror_log(target, review, &arena, applied, deleted, err);
    else if (kind == POLICY_TIME_TO_LIVE)
        rc = time_to_live(target, deleted, err);
    else if (kind == POLICY_MAX_ROWS)
        rc = max_rows(target, applied, deleted, err);
    arena_reset(&arena);
    return rc;
}
