/* The newest rows of a table, whichever series they belong to. */
#include "scan/latest/rounds.h"

/* A round costs about the same for this many rows as for one. */
#define FIRST_ROUND_ROWS 4096.0

struct newest {
    struct rounds rounds;
    struct scan_request request;
    uint64_t wanted;
    uint64_t found;
};

static int64_t first_time(struct rounds *rounds, int64_t last, double density, double growth)
{
    const double rows = 2.0 * (double)((struct newest *)rounds)->wanted + FIRST_ROUND_ROWS;

    return time_before_span(last, rows * growth / density);
}

static varve_status open_round(struct rounds *rounds, struct predicate filter,
                               struct parted_read **out, varve_error *err)
{
    struct scan_request request = ((struct newest *)rounds)->request;

    request.filter = filter;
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

varve_status scan_newest_open(const struct scan_request *request, uint64_t count,
                              const varve_progress *progress, struct parted_read **out,
                              varve_error *err)
{
    struct newest *self;

    *out = NULL;
    TRY(view_check_time_series(request->view, "newest rows", err));
    TRY(MEM_NEW(self, 1, err));
    self->rounds = (struct rounds){
        .source.schema = request->columns,
        .progress = progress ? *progress : (varve_progress){0},
        .first_time = first_time,
        .open = open_round,
        .tally = tally,
        .free = free_newest,
    };
    self->request = *request;
    self->request.any_order = true;
    self->wanted = count;
    return rounds_open(&self->rounds, request, "newest-first", out, err);
}
