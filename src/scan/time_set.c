#include "scan/time_set.h"

void time_set_reset(struct time_set *set)
{
    mem_free(set->items);
    *set = (struct time_set){0};
}

/* Whether at least one time lies between the two. */
static bool ends_before(struct time_range earlier, struct time_range later)
{
    return earlier.last < later.first && earlier.last + 1 < later.first;
}

varve_status time_set_add(struct time_set *set, struct time_range range, varve_error *err)
{
    if (range.first > range.last)
        return VARVE_OK;
    TRY(MEM_GROW(set->items, set->capacity, set->count + 1, err));

    size_t end = set->count;
    while (end > 0 && ends_before(range, set->items[end - 1]))
        end--;

    size_t first = end;
    while (first > 0 && !ends_before(set->items[first - 1], range))
        range = time_range_join(range, set->items[--first]);

    memmove(&set->items[first + 1], &set->items[end], (set->count - end) * sizeof range);
    set->items[first] = range;
    set->count = first + 1 + set->count - end;
    return VARVE_OK;
}

varve_status time_set_add_all(struct time_set *set, const struct time_set *other, varve_error *err)
{
    for (size_t i = 0; i < other->count; i++)
        TRY(time_set_add(set, other->items[i], err));
    return VARVE_OK;
}

void time_set_clip(struct time_set *set, struct time_range range)
{
    size_t kept = 0;

    for (size_t i = 0; i < set->count; i++) {
        const struct time_range common = time_range_common(set->items[i], range);
        if (common.first <= common.last)
            set->items[kept++] = common;
    }
    set->count = kept;
}

varve_status time_set_intersect(struct time_set *set, const struct time_set *other,
                                varve_error *err)
{
    struct time_set common = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0, j = 0; i < set->count && j < other->count && rc == VARVE_OK;) {
        rc = time_set_add(&common, time_range_common(set->items[i], other->items[j]), err);
        if (set->items[i].last < other->items[j].last)
            i++;
        else
            j++;
    }
    time_set_reset(set);
    *set = common;
    return rc;
}

varve_status time_set_subtract(struct time_set *set, const struct time_set *other, varve_error *err)
{
    struct time_set rest = {0};
    varve_status rc;

    TRY_DONE(time_set_add_all(&rest, other, err));
    TRY_DONE(time_set_invert(&rest, err));
    rc = time_set_intersect(set, &rest, err);
done:
    time_set_reset(&rest);
    return rc;
}

varve_status time_set_invert(struct time_set *set, varve_error *err)
{
    int64_t first = INT64_MIN;
    bool reaches_end = false;
    size_t kept = 0;

    TRY(MEM_GROW(set->items, set->capacity, set->count + 1, err));
    for (size_t i = 0; i < set->count; i++) {
        const struct time_range range = set->items[i];
        if (range.first > first)
            set->items[kept++] = (struct time_range){first, range.first - 1};
        reaches_end = range.last == INT64_MAX;
        first = reaches_end ? first : range.last + 1;
    }
    if (!reaches_end)
        set->items[kept++] = (struct time_range){first, INT64_MAX};
    set->count = kept;
    return VARVE_OK;
}

void time_set_widen(struct time_set *set, const struct buckets *buckets)
{
    size_t kept = 0;

    for (size_t i = 0; i < set->count; i++) {
        const struct time_range wide = {buckets_find(buckets, set->items[i].first).first,
                                        buckets_find(buckets, set->items[i].last).last};
        if (kept && !ends_before(set->items[kept - 1], wide))
            set->items[kept - 1].last = wide.last;
        else
            set->items[kept++] = wide;
    }
    set->count = kept;
}

/* Joins the ranges whose gap is at most `width`, or only counts what that would leave. */
static size_t fill_gaps(struct time_set *set, uint64_t width, bool count_only)
{
    size_t kept = 1;

    for (size_t i = 1; i < set->count; i++) {
        const struct time_range range = set->items[i];
        const bool joins = (uint64_t)range.first - (uint64_t)set->items[i - 1].last <= width;
        kept += !joins;
        if (!count_only && joins)
            set->items[kept - 1].last = range.last;
        else if (!count_only)
            set->items[kept - 1] = range;
    }
    return kept;
}

void time_set_coarsen(struct time_set *set, size_t count)
{
    uint64_t width = 1;

    if (set->count <= count)
        return;
    while (fill_gaps(set, width, true) > count)
        width = width * 2 + 1;
    set->count = fill_gaps(set, width, false);
}

bool time_set_meets(const struct time_set *set, struct time_range range)
{
    for (size_t i = 0; i < set->count; i++) {
        if (time_range_meets(set->items[i], range))
            return true;
    }
    return false;
}

varve_status time_range_predicate(struct arena *arena, const struct field *time,
                                  struct time_range range, struct predicate *out, varve_error *err)
{
    struct predicate *terms;
    struct value *ends;

    TRY(ARENA_NEW(arena, terms, 2, err));
    TRY(ARENA_NEW(arena, ends, 2, err));
    ends[0].integer = range.first;
    ends[1].integer = range.last;
    *out = (struct predicate){.children = terms};
    if (range.first > INT64_MIN)
        terms[out->child_count++] = predicate_leaf(PREDICATE_GREATER_EQUAL, time, &ends[0], 1);
    if (range.last < INT64_MAX)
        terms[out->child_count++] = predicate_leaf(PREDICATE_LESS_EQUAL, time, &ends[1], 1);
    return VARVE_OK;
}

varve_status time_set_predicate(struct arena *arena, const struct field *time,
                                const struct time_set *set, struct predicate *out, varve_error *err)
{
    struct predicate *choices;

    TRY(ARENA_NEW(arena, choices, set->count, err));
    for (size_t i = 0; i < set->count; i++)
        TRY(time_range_predicate(arena, time, set->items[i], &choices[i], err));
    *out = (struct predicate){.op = PREDICATE_OR, .children = choices, .child_count = set->count};
    return VARVE_OK;
}

bool time_range_narrow(struct time_range *range, const struct field *column,
                       const struct predicate *term)
{
    if (!predicate_is_leaf(term) || term->field->id != column->id)
        return false;
    if (term->op == PREDICATE_IS_NOT_NULL)
        return true;
    if (term->value_count != 1 || term->op == PREDICATE_NOT_IN)
        return false;

    const int64_t time = term->values[0].integer;
    if (time == INT64_MIN || time == INT64_MAX)
        return false;
    if (term->op != PREDICATE_LESS && term->op != PREDICATE_LESS_EQUAL)
        range->first = MAX(range->first, time + (term->op == PREDICATE_GREATER));
    if (term->op != PREDICATE_GREATER && term->op != PREDICATE_GREATER_EQUAL)
        range->last = MIN(range->last, time - (term->op == PREDICATE_LESS));
    return true;
}
