/* The rows with the greatest or the least values of a column.
 *
 * The bounds of its pages say where those are. Each round asks for a band of values that a few more
 * pages reach into, and pruning does the rest. The bounds only steer: the bands together are all
 * values, so wrong or missing ones cost time alone. */
#include <math.h>
#include <stdlib.h>

#include "scan/plan/prune.h"
#include "scan/read/file.h"

enum {
    GROWTH_EACH_ROUND = 8
};

struct page_bound {
    double rank; /* Rises towards the end that is asked for. */
    struct value value;
};

struct extremes {
    struct batch_source source;
    struct scan_request request;
    varve_progress progress;
    const struct field *field;
    bool least;
    uint64_t wanted;
    uint64_t found;

    struct page_bound *bounds; /* The most extreme first. */
    size_t bound_count;
    size_t bound_capacity;
    size_t bounds_passed;

    struct arena arena;
    struct batch_source *round;
    bool is_last_round;
};

static varve_status add_bound(struct extremes *self, struct value value, varve_error *err)
{
    const double number = type_is_floating(&self->field->type) ? value.real : (double)value.integer;

    if (value.is_null || isnan(number))
        return VARVE_OK;
    TRY(MEM_GROW(self->bounds, self->bound_capacity, self->bound_count + 1, err));
    self->bounds[self->bound_count++] = (struct page_bound){self->least ? -number : number, value};
    return VARVE_OK;
}

static varve_status add_page_bounds(struct extremes *self, const struct scan_file *file,
                                    size_t group, varve_error *err)
{
    struct parquet_pages pages = {0};
    varve_status rc = parquet_pages_load(file->parquet, self->field, group, &pages, err);

    for (size_t i = 0; i < pages.count && rc == VARVE_OK; i++) {
        const struct parquet_page_bounds *page = &pages.pages[i];
        const size_t next = ranges_find(&file->rows, page->rows.start);

        if (next < file->rows.count && file->rows.items[next].start < range_end(page->rows))
            rc = add_bound(self, self->least ? page->bounds.lower : page->bounds.upper, err);
    }
    parquet_pages_reset(&pages);
    return rc;
}

static varve_status add_file_bounds(struct extremes *self, const struct scan *scan,
                                    struct scan_file file, varve_error *err)
{
    varve_status rc;

    TRY_DONE(file_open(scan, &file, err));
    TRY_DONE(prune_by_statistics(scan, &file, &file.rows, err));
    if (!file.rows.count || !file_stores(scan, &file, self->field))
        goto done;
    for (size_t i = 0; i < parquet_file_group_count(file.parquet); i++)
        TRY_DONE(add_page_bounds(self, &file, i, err));
done:
    file_close(&file);
    return file_explain_failure(rc, err);
}

static int compare_falling_ranks(const void *left, const void *right)
{
    const double a = ((const struct page_bound *)left)->rank;
    const double b = ((const struct page_bound *)right)->rank;

    return (a < b) - (a > b);
}

static varve_status find_bounds(struct extremes *self, varve_error *err)
{
    struct scan_stats uncounted = {0};
    struct scan_request request = self->request;
    struct scan *scan;
    varve_status rc = VARVE_OK;

    request.stats = &uncounted;
    TRY(scan_new(&request, &scan, err));
    for (size_t i = 0; i < scan->file_count && rc == VARVE_OK; i++)
        rc = add_file_bounds(self, scan, scan->files[i], err);
    scan_free(scan);
    if (self->bound_count)
        qsort(self->bounds, self->bound_count, sizeof *self->bounds, compare_falling_ranks);
    return rc;
}

static struct predicate compare_with(struct extremes *self, size_t bound, bool reaches)
{
    const enum predicate_op reaching = self->least ? PREDICATE_LESS_EQUAL : PREDICATE_GREATER_EQUAL;
    const enum predicate_op short_of = self->least ? PREDICATE_GREATER : PREDICATE_LESS;

    return predicate_leaf(reaches ? reaching : short_of, self->field, &self->bounds[bound].value,
                          1);
}

static varve_status start_round(struct extremes *self, varve_error *err)
{
    const size_t passed = self->bounds_passed;
    size_t next = passed ? passed * GROWTH_EACH_ROUND : self->wanted;
    struct predicate terms[3] = {self->request.filter};
    struct scan_request request = self->request;
    struct predicate *rest;
    struct parted_read *read;

    while (passed && next <= self->bound_count &&
           self->bounds[next - 1].rank == self->bounds[passed - 1].rank)
        next++;
    self->is_last_round = next > self->bound_count;
    self->bounds_passed = next;
    if (!self->is_last_round)
        terms[1] = compare_with(self, next - 1, true);
    if (passed)
        terms[2] = compare_with(self, passed - 1, false);
    if (passed && self->is_last_round) {
        TRY(ARENA_NEW(&self->arena, rest, 2, err));
        rest[0] = terms[2];
        rest[1] = (struct predicate){PREDICATE_IS_NULL, self->field};
        terms[2] = (struct predicate){PREDICATE_OR, .children = rest, .child_count = 2};
    }
    TRY(predicate_conjoin(&self->arena, terms, COUNT_OF(terms), &request.filter, err));
    TRY(scan_open(&request, &read, err));
    return parted_read_into_source(read, &self->progress, &self->round, err);
}

static varve_status extremes_next(struct batch_source *source, struct vector **batch,
                                  varve_error *err)
{
    struct extremes *self = (struct extremes *)source;

    *batch = NULL;
    while (self->round || (!self->is_last_round && self->found < self->wanted)) {
        if (!self->round)
            TRY(start_round(self, err));
        TRY(self->round->next(self->round, batch, err));
        if (*batch) {
            self->found += (*batch)->length;
            break;
        }
        self->round->close(self->round);
        self->round = NULL;
    }
    return VARVE_OK;
}

static void extremes_close(struct batch_source *source)
{
    struct extremes *self = (struct extremes *)source;

    if (self->round)
        self->round->close(self->round);
    mem_free(self->bounds);
    arena_reset(&self->arena);
    mem_free(self);
}

varve_status scan_extremes_open(const struct scan_request *request, const struct field *field,
                                uint64_t count, bool least, const varve_progress *progress,
                                struct parted_read **out, varve_error *err)
{
    struct extremes *self;
    varve_status rc = VARVE_OK;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    *self = (struct extremes){{request->columns, extremes_next, extremes_close},
                              *request,
                              progress ? *progress : (varve_progress){0},
                              field,
                              least,
                              count};
    if (type_is_floating(&field->type) || type_is_integer(&field->type))
        rc = find_bounds(self, err);
    if (rc == VARVE_OK && self->bound_count >= count)
        return parted_read_from_source(&self->source, request->view->runtime, "extremes", out, err);
    extremes_close(&self->source);
    return rc == VARVE_OK ? scan_open(request, out, err) : rc;
}
