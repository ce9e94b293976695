/* The groups of the newest buckets. Each round covers whole buckets, so its groups are final. */
#include "scan/aggregate/aggregate.h"
#include "scan/latest/rounds.h"

struct newest_buckets {
    struct rounds rounds;
    struct aggregate_request request;
    struct type schema;
    uint64_t wanted;
    struct intern found;
};

static int64_t first_time(struct rounds *rounds, int64_t last, double density, double growth)
{
    const struct newest_buckets *self = (struct newest_buckets *)rounds;
    const struct buckets *buckets = &self->request.buckets;
    const struct time_range newest = buckets_find(buckets, last);
    const double width = (double)newest.last - (double)newest.first + 1;
    const double further_buckets = (double)self->wanted * growth - 1;

    (void)density;
    return buckets_find(buckets, time_before_span(newest.first, width * further_buckets)).first;
}

static varve_status open_round(struct rounds *rounds, struct predicate filter,
                               struct parted_read **out, varve_error *err)
{
    struct aggregate_request request = ((struct newest_buckets *)rounds)->request;

    request.filter = filter;
    return aggregate_open(&request, out, err);
}

static varve_status tally(struct rounds *rounds, const struct vector *batch, varve_error *err)
{
    struct newest_buckets *self = (struct newest_buckets *)rounds;
    const int64_t *buckets = VECTOR_DATA(int64_t, &batch->children[self->request.group_count]);

    for (size_t row = 0; row < batch->length && !rounds->enough; row++) {
        uint32_t id;
        TRY(intern_add(&self->found, slice_of(&buckets[row], sizeof *buckets), &id, err));
        rounds->enough = self->found.count >= self->wanted;
    }
    return VARVE_OK;
}

static void free_newest(struct rounds *rounds)
{
    intern_reset(&((struct newest_buckets *)rounds)->found);
    mem_free(rounds);
}

varve_status aggregate_newest_open(const struct aggregate_request *request, uint64_t count,
                                   const varve_progress *progress, struct parted_read **out,
                                   varve_error *err)
{
    const struct scan_request rows = {.view = request->view, .filter = request->filter};
    struct newest_buckets *self;

    *out = NULL;
    if (!buckets_divide_time(&request->buckets))
        return error_set(err, VARVE_INVALID, "the newest buckets need a bucket width");
    if (aggregate_follows(request))
        return aggregate_open(request, out, err);

    /* The rounds plan later, but what they would refuse must be refused now. */
    struct aggregate_request of_nothing = *request;
    const struct predicate terms[] = {request->filter, {.op = PREDICATE_OR}};
    of_nothing.filter = (struct predicate){.children = terms, .child_count = COUNT_OF(terms)};
    TRY(aggregate_open(&of_nothing, out, err));
    parted_read_free(*out);
    *out = NULL;

    TRY(MEM_NEW(self, 1, err));
    self->rounds = (struct rounds){
        .source.schema = &self->schema,
        .progress = progress ? *progress : (varve_progress){0},
        .far_time = first_time,
        .open = open_round,
        .tally = tally,
        .free = free_newest,
    };
    self->request = *request;
    self->wanted = count;

    const varve_status rc = aggregate_schema(request, &self->rounds.arena, &self->schema, err);
    if (rc == VARVE_OK)
        return rounds_open(&self->rounds, &rows, aggregate_route(request), out, err);
    mem_free(self);
    return rc;
}
