/* A heap holds the best values so far, and a row passes unless it is worse than all of them. */
#include "scan/aggregate/aggregate.h"
#include "scan/read/series.h"
#include "scan/window/rows.h"
#include "scan/window/sift.h"

/* With more, too few rows would be left out to pay for the heap. */
#define MOST_LEADERS 10000

/* Rows that are tested at once for having none that passes. */
#define CHUNK 32

struct ranking {
    struct leaders leaders;
    const struct field *field;
    const struct expression *computed; /* If set, `field` is its result. */
};

/* The least of the heap is first. */
static void replace_least(int64_t *heap, size_t count, int64_t value)
{
    size_t at = 0;

    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= value)
            break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

static bool has_at_least(const int64_t *ranks, int64_t least)
{
    int64_t differences = 0;

    /* Halves cannot overflow. Some that are a little less count too. */
    for (size_t i = 0; i < CHUNK; i++)
        differences |= ~((ranks[i] >> 1) - (least >> 1));
    return differences < 0;
}

/* The first row from `row` on that may have at least this rank. */
static size_t skip_less(const int64_t *ranks, size_t row, size_t end, int64_t least)
{
    while (end - row >= CHUNK && !has_at_least(ranks + row, least))
        row += CHUNK;
    while (row < end && ranks[row] < least)
        row++;
    return row;
}

static varve_status pick_rows(const struct vector *values, int64_t *ranks, size_t start, size_t end,
                              struct sifter_state *state, varve_error *err)
{
    int64_t *heap = (int64_t *)state->held.data;
    size_t first = end;

    for (size_t row = start; (row = skip_less(ranks, row, end, heap[0])) < end; row++) {
        first = MIN(first, row);
        if (!vector_is_null(values, row))
            replace_least(heap, state->held.length / sizeof *heap, ranks[row]);
    }
    for (size_t row = first; (row = skip_less(ranks, row, end, heap[0])) < end; row++)
        TRY(ranges_add(&state->picks, row, 1, err));
    return VARVE_OK;
}

/* The heap starts out full of values that any row matches. */
static varve_status enter_series(const struct leaders *leaders, struct sifter_state *state,
                                 struct slice key, varve_error *err)
{
    if (state->held.length && slice_equal(key, buf_slice(&state->series)))
        return VARVE_OK;
    buf_clear(&state->series);
    TRY(buf_append(&state->series, key.data, key.length, err));
    TRY(buf_resize(&state->held, leaders->count * sizeof(int64_t), err));
    for (size_t i = 0; i < leaders->count; i++)
        ((int64_t *)state->held.data)[i] = INT64_MIN;
    return VARVE_OK;
}

static varve_status pick(const struct sifter *sifter, struct sifter_state *state,
                         struct scan_batch *batch, varve_error *err)
{
    const struct ranking *ranking = sifter->context;
    const struct leaders *leaders = &ranking->leaders;
    const size_t count = batch->rows.length;
    const struct predicate_input input = {rows_find_column, &batch->rows, {0, count}};
    struct vector *values = &state->computed;
    int64_t *ranks;

    if (ranking->computed)
        TRY(expression_evaluate(ranking->computed, &input, values, err));
    else
        values = &batch->rows.children[type_find_id(&sifter->inputs, ranking->field->id)];
    TRY(vector_flatten(values, err));
    TRY(rows_rank(values, leaders->least, &state->scratch, &ranks, err));
    for (size_t row = 0; values->null_count && row < count; row++)
        ranks[row] = vector_is_null(values, row) ? INT64_MAX : ranks[row];
    if (!leaders->of_each_series) {
        TRY(enter_series(leaders, state, slice_of_text(""), err));
        return pick_rows(values, ranks, 0, count, state, err);
    }
    for (size_t i = 0; i < series_count(&batch->series); i++) {
        const size_t start = series_start(&batch->series, i);
        const size_t end = series_end(&batch->series, i);

        if (end - start <= leaders->count) {
            TRY(ranges_add(&state->picks, start, end - start, err));
            continue;
        }
        TRY(enter_series(leaders, state, series_key(&batch->series, i), err));
        TRY(pick_rows(values, ranks, start, end, state, err));
    }
    return VARVE_OK;
}

static varve_status open_sifter(struct sifter *self, const struct scan_request *request,
                                struct leaders leaders, struct parted_read **out, varve_error *err)
{
    struct ranking *ranking;

    TRY(ARENA_NEW(&self->arena, ranking, 1, err));
    ranking->leaders = leaders;
    TRY(aggregate_bind_input(&self->arena, request->view, leaders.by, &ranking->field,
                             &ranking->computed, err));
    if (!rows_can_rank(&ranking->field->type) || leaders.count > MOST_LEADERS ||
        (leaders.of_each_series && !request->view->time))
        return scan_open(request, out, err);
    if (ranking->computed)
        columns_want_inputs(&self->inputs, ranking->computed);
    else
        columns_want(&self->inputs, ranking->field);
    self->pick = pick;
    self->context = ranking;
    self->request.series_unused = self->request.any_order = !leaders.of_each_series;
    return sifter_start(self, out, err);
}

varve_status sift_open_leaders(const struct scan_request *request, struct leaders leaders,
                               struct parted_read **out, varve_error *err)
{
    struct sifter *self;
    varve_status rc = sifter_new(request, "extremes", &self, err);

    *out = NULL;
    if (rc == VARVE_OK)
        rc = open_sifter(self, request, leaders, out, err);
    if (self && *out != &self->read)
        parted_read_free(&self->read);
    return rc;
}
