#include "scan/latest/rounds.h"

#include "scan/plan/prune.h"

enum {
    GROWTH_EACH_ROUND = 8
};

int64_t time_before_span(int64_t last, double span)
{
    int64_t first;

    if (!(span < 0x1p62) || __builtin_sub_overflow(last, (int64_t)span, &first))
        return INT64_MIN;
    return first;
}

/* Finds the times that the filter can match, and how dense rows are at their densest. */
static varve_status survey(struct rounds *rounds, varve_error *err)
{
    const struct view *view = rounds->view;
    const struct type no_columns = {.kind = TYPE_STRUCT};
    struct scan scan = {.request = {view, &no_columns, rounds->filter}, .view = view};
    const varve_status rc = scan_plan_columns(&scan, err);
    struct time_range all = {INT64_MAX, INT64_MIN};

    for (size_t i = 0; rc == VARVE_OK && i < view->file_count; i++) {
        const struct data_file *file = &view->files[i]->file;
        if (prune_match_file(view, file, &scan.copy_filter) == MATCH_NONE)
            continue;
        const struct time_range times = prune_file_times(view, file);
        const double span = (double)times.last - (double)times.first + 1;
        rounds->density = MAX(rounds->density, (double)file->record_count / span);
        all = time_range_join(all, times);
    }
    rounds->unread.first = MAX(all.first, scan.time_filter.first);
    rounds->unread.last = MIN(all.last, scan.time_filter.last);
    arena_reset(&scan.arena);
    return rc;
}

static varve_status start_round(struct rounds *rounds, varve_error *err)
{
    const struct field *time = rounds->view->time;
    const int64_t near = rounds->rises ? rounds->unread.first : rounds->unread.last;
    const int64_t far = rounds->far_time(rounds, near, rounds->density, rounds->growth);
    const int64_t first = MIN(near, far);
    const int64_t last = MAX(near, far);
    struct parted_read *read;
    struct predicate filter;
    struct value *ends;

    TRY(ARENA_NEW(&rounds->arena, ends, 2, err));
    ends[0].integer = first;
    ends[1].integer = last;
    const struct predicate terms[] = {
        rounds->filter,
        predicate_leaf(PREDICATE_GREATER_EQUAL, time, &ends[0], 1),
        predicate_leaf(PREDICATE_LESS_EQUAL, time, &ends[1], 1),
    };
    TRY(predicate_conjoin(&rounds->arena, terms, COUNT_OF(terms), &filter, err));
    TRY(rounds->open(rounds, filter, &read, err));

    rounds->growth *= GROWTH_EACH_ROUND;
    if (first <= rounds->unread.first && last >= rounds->unread.last)
        rounds->enough = true;
    else if (rounds->rises)
        rounds->unread.first = last + 1;
    else
        rounds->unread.last = first - 1;
    return parted_read_into_source(read, &rounds->progress, &rounds->round, err);
}

static varve_status rounds_next(struct batch_source *source, struct vector **batch,
                                varve_error *err)
{
    struct rounds *rounds = (struct rounds *)source;

    *batch = NULL;
    while (rounds->round || !rounds->enough) {
        if (!rounds->round)
            TRY(start_round(rounds, err));
        TRY(rounds->round->next(rounds->round, batch, err));
        if (*batch)
            return rounds->tally(rounds, *batch, err);
        rounds->round->close(rounds->round);
        rounds->round = NULL;
    }
    return VARVE_OK;
}

static void rounds_close(struct batch_source *source)
{
    struct rounds *rounds = (struct rounds *)source;

    if (rounds->round)
        rounds->round->close(rounds->round);
    arena_reset(&rounds->arena);
    rounds->free(rounds);
}

varve_status rounds_open(struct rounds *rounds, const struct scan_request *request,
                         const char *route, struct parted_read **out, varve_error *err)
{
    *out = NULL;
    rounds->source.next = rounds_next;
    rounds->source.close = rounds_close;
    rounds->view = request->view;
    rounds->filter = request->filter;
    rounds->growth = 1;

    const varve_status rc = survey(rounds, err);
    if (rc != VARVE_OK) {
        rounds_close(&rounds->source);
        return rc;
    }
    rounds->enough = rounds->unread.first > rounds->unread.last;
    return parted_read_from_source(&rounds->source, rounds->view->runtime, route, out, err);
}

/* The newest or the oldest rows of a table, whichever series they belong to. */

/* A round costs about the same for this many rows as for one. */
#define FIRST_ROUND_ROWS 4096.0

struct newest {
    struct rounds rounds;
    struct scan_request request;
    uint64_t wanted;
    uint64_t found;
};

static int64_t far_time(struct rounds *rounds, int64_t near, double density, double growth)
{
    const double rows = 2.0 * (double)((struct newest *)rounds)->wanted + FIRST_ROUND_ROWS;

    const double span = rows * growth / density;

    /* The complement mirrors the line of time without overflow. */
    return rounds->rises ? ~time_before_span(~near, span) : time_before_span(near, span);
}

static varve_status open_round(struct rounds *rounds, struct predicate filter,
                               struct parted_read **out, varve_error *err)
{
    struct scan_request request = ((struct newest *)rounds)->request;

    request.filter = filter;
    if (request.ends.count)
        return scan_ends_open(&request, NULL, out, err);
    return scan_open(&request, out, err);
}

static varve_status tally(struct rounds *rounds, const struct vector *batch, varve_error *err)
{
    struct newest *self = (struct newest *)rounds;

    (void)err;
    self->found += batch->length;
    rounds->enough |= self->found >= self->wanted;
    return VARVE_OK;
}

static void free_newest(struct rounds *rounds)
{
    mem_free(rounds);
}

varve_status scan_newest_open(const struct scan_request *request, uint64_t count, bool oldest,
                              const varve_progress *progress, struct parted_read **out,
                              varve_error *err)
{
    const char *route = oldest ? "oldest-first" : "newest-first";
    struct scan probe = {.request = *request, .view = request->view};
    struct newest *self;

    *out = NULL;
    TRY(view_check_time_series(request->view, "newest or oldest rows", err));
    probe.request.any_order = false;

    const varve_status rc = scan_plan_columns(&probe, err);
    const uint64_t each = request->ends.count;
    const bool goes_by_ends = rc == VARVE_OK && each && (double)each <= FIRST_ROUND_ROWS &&
                              predicate_is_true(&probe.row_filter);
    const bool has_few =
        goes_by_ends && scan_most_series(&probe) * (double)each <= FIRST_ROUND_ROWS;
    arena_reset(&probe.arena);
    TRY(rc);

    probe.request.ends = (struct series_ends){goes_by_ends ? each : 0, oldest, .with_ties = true};

    /* The density of the whole table says little about that of a few series. */
    if (has_few) {
        TRY(scan_ends_open(&probe.request, progress, out, err));
        (*out)->route = route;
        return VARVE_OK;
    }
    TRY(MEM_NEW(self, 1, err));
    self->rounds = (struct rounds){
        .source.schema = request->columns,
        .progress = progress ? *progress : (varve_progress){0},
        .rises = oldest,
        .far_time = far_time,
        .open = open_round,
        .tally = tally,
        .free = free_newest,
    };
    self->request = probe.request;
    self->request.any_order = true;
    self->wanted = count;
    return rounds_open(&self->rounds, request, route, out, err);
}
