/* Choosing the rollup that spares an aggregate the most reading. Whatever rules a rollup out is an
 * error, whose message becomes the reason given. */
#include "rollup/rollup.h"
#include "scan/aggregate/partials.h"
#include "scan/plan/prune.h"

struct route_candidate {
    struct rollup rollup;
    struct time_set covered;
    struct stored_groups stored;
    double values_spared;
};

/* A rollup must spare this share of the values, since its groups are dearer than rows. */
#define LEAST_SHARE_SPARED 0.25

/* Below this it makes no difference which is read. */
#define FEW_ROWS 10000

#define refuse(err, ...) error_set(err, VARVE_UNSUPPORTED, __VA_ARGS__)

static void candidate_free(struct route_candidate *candidate)
{
    if (!candidate)
        return;
    time_set_reset(&candidate->covered);
    rollup_reset(&candidate->rollup);
    mem_free(candidate);
}

/* Whether each edge of a coarse bucket is also the edge of a fine one. */
static bool buckets_nest(const struct buckets *fine, const struct buckets *coarse)
{
    for (size_t i = 0; i < coarse->edge_count; i++) {
        if (buckets_find(fine, coarse->edges[i]).first != coarse->edges[i])
            return false;
    }
    if (!coarse->width && !coarse->months)
        return true;
    if (fine->months) {
        return coarse->months && coarse->months % fine->months == 0 &&
               coarse->offset % fine->months == fine->offset;
    }
    if (coarse->months)
        return fine->units_per_day % fine->width == 0 && fine->offset == 0;
    return coarse->width % fine->width == 0 && coarse->offset % fine->width == fine->offset;
}

struct key_search {
    const struct rollup *rollup;
    const struct field *missing;
};

static bool has_key(void *context, const struct field *field)
{
    struct key_search *search = context;
    const struct rollup *rollup = search->rollup;
    const size_t position = view_find_sort_column(rollup->source, field);

    search->missing = field;
    return position < rollup->source->key_count && rollup->keys[position];
}

/* Narrows `*times` to what the filter lets through. */
static varve_status match_filter(struct rollup *rollup, const struct predicate *filter,
                                 struct time_range *times, varve_error *err)
{
    const struct field *time = rollup->source->time;
    struct key_search search = {rollup};
    struct predicate terms;

    if (!predicate_implies(filter, &rollup->filter))
        return refuse(err, "its own filter may leave out rows that the query wants");
    TRY(predicate_conjoin(&rollup->arena, filter, 1, &terms, err));
    for (size_t i = 0; i < terms.child_count; i++) {
        const struct predicate *term = &terms.children[i];

        if (predicate_implies(&rollup->filter, term))
            continue;
        if (predicate_has_expression(term))
            return refuse(err, "the filter has an expression");
        if (time_range_narrow(times, time, term) || predicate_visit_fields(term, has_key, &search))
            continue;
        if (search.missing->id == time->id)
            return refuse(err, "the filter on '%s' is not one range", time->name);
        return refuse(err, "it is not grouped by '%s', which the filter needs",
                      search.missing->name);
    }
    return VARVE_OK;
}

static varve_status match_call(struct rollup *rollup, const struct aggregate_call *call,
                               const struct field **columns, varve_error *err)
{
    struct aggregate_call partials[MAX_PARTIALS];
    size_t count;

    TRY(partials_list(&rollup->arena, call, partials, &count, err));
    for (size_t i = 0; i < count; i++) {
        const size_t found = partials_find(rollup->calls, rollup->call_count, &partials[i]);

        if (found == rollup->call_count) {
            return refuse(err, "it lacks %s(%s%s%s)", call->function->name,
                          call->input ? call->input->name : "*", call->argument ? ", " : "",
                          call->argument ? call->argument : "");
        }
        columns[i] = rollup->call_columns[found];
    }
    return VARVE_OK;
}

varve_status rollup_match_calls(struct rollup *rollup, const struct aggregate_request *request,
                                struct stored_groups *out, varve_error *err)
{
    out->view = &rollup->view;
    out->keys = rollup->keys;
    out->filter = rollup->filter;
    TRY(ARENA_NEW(&rollup->arena, out->partials, request->call_count, err));
    for (size_t i = 0; i < request->call_count; i++)
        TRY(match_call(rollup, &request->calls[i], out->partials[i], err));
    return VARVE_OK;
}

/* Readings of one time go by the series key. Merging groups keeps that order only if none of the
 * columns that tell them apart comes after one that the rollup has left out. */
static bool keeps_ties_in_order(const struct rollup *rollup,
                                const struct aggregate_request *request)
{
    bool by_time = false;
    bool after_gap = false;

    for (size_t i = 0; i < request->call_count; i++)
        by_time |= request->calls[i].function->needs_time;
    for (size_t key = 0; by_time && key < rollup->source->key_count; key++) {
        bool is_merged = rollup->keys[key] != NULL;

        for (size_t i = 0; i < request->group_count; i++)
            is_merged &= view_find_sort_column(rollup->source, request->group_by[i]) != key;
        if (is_merged && after_gap)
            return false;
        after_gap |= !rollup->keys[key];
    }
    return true;
}

static varve_status match_shape(struct route_candidate *self,
                                const struct aggregate_request *request, varve_error *err)
{
    struct rollup *rollup = &self->rollup;
    struct key_search search = {rollup};
    char width[TIME_TEXT_SIZE];

    if (!buckets_nest(&rollup->buckets, &request->buckets)) {
        return refuse(err, "its buckets of %s do not make up the query's",
                      rollup_bucket_text(&rollup->definition, width));
    }
    for (size_t i = 0; i < request->group_count; i++) {
        if (!has_key(&search, request->group_by[i]))
            return refuse(err, "it is not grouped by '%s'", search.missing->name);
    }
    TRY(rollup_match_calls(rollup, request, &self->stored, err));
    if (!keeps_ties_in_order(rollup, request))
        return refuse(err, "it cannot tell which of its groups comes last at one time");
    if (rollup_is_behind(rollup))
        return refuse(err, "the series key or a column's type has changed since its last refresh");
    return VARVE_OK;
}

/* The whole, clean, open buckets within `times`. */
static varve_status find_covered(struct route_candidate *self, struct time_range times,
                                 struct scan_stats *stats, varve_error *err)
{
    const struct rollup *rollup = &self->rollup;
    struct time_set *set = &self->covered;

    times.first = MAX(times.first, rollup_open_from(rollup));
    TRY(rollup_find_dirty(rollup, stats, set, err));
    if (times.first > INT64_MIN)
        TRY(time_set_add(set, (struct time_range){INT64_MIN, times.first - 1}, err));
    if (times.last < INT64_MAX)
        TRY(time_set_add(set, (struct time_range){times.last + 1, INT64_MAX}, err));
    time_set_widen(set, &rollup->buckets);
    return time_set_invert(set, err);
}

static double range_length(struct time_range range)
{
    return range.first > range.last ? 0 : (double)((int128)range.last - range.first + 1);
}

/* A guess, as if each file's rows were spread evenly. Files within `known` are left out. */
static double rows_within(const struct view *view, const struct time_set *set,
                          struct time_range known)
{
    double rows = 0;

    for (size_t i = 0; i < view->file_count; i++) {
        const struct data_file *file = &view->files[i]->file;
        const struct time_range times = prune_file_times(view, file);

        for (size_t j = 0; j < set->count && !time_range_covers(known, times); j++) {
            const double common = range_length(time_range_common(times, set->items[j]));
            if (common > 0)
                rows += (double)file->record_count * common / range_length(times);
        }
    }
    return rows;
}

/* What a row or group costs beside its values. Without its time, that is a share of a run of keys.
 */
static double least_width(const struct aggregate_request *request)
{
    bool needs_time = buckets_divide_time(&request->buckets);

    for (size_t i = 0; i < request->call_count; i++)
        needs_time |= request->calls[i].function->needs_time;
    return needs_time ? 1 : 0.125;
}

/* About how many values are decoded or computed for each row. */
static double row_width(const struct rollup *rollup, const struct aggregate_request *request)
{
    double width = least_width(request) + !predicate_is_true(&rollup->filter);

    for (size_t i = 0; i < request->call_count; i++) {
        const struct aggregate_call *call = &request->calls[i];
        size_t first = 0;

        while (!aggregate_calls_share_inputs(&request->calls[first], call))
            first++;
        if (first == i)
            width += (call->input != NULL) + (call->computed != NULL) + (call->second != NULL);
    }
    return width;
}

/* The same for each group. */
static double group_width(const struct route_candidate *self,
                          const struct aggregate_request *request)
{
    const struct rollup *rollup = &self->rollup;
    double width = least_width(request);

    for (size_t i = 0; i < rollup->call_count; i++) {
        const struct field *column = rollup->call_columns[i];
        bool is_read = false;

        for (size_t j = 0; j < request->call_count * MAX_PARTIALS; j++)
            is_read |= self->stored.partials[j / MAX_PARTIALS][j % MAX_PARTIALS] == column;
        width += is_read ? (double)MAX(column->type.field_count, 1) : 0;
    }
    return width;
}

static bool is_field(void *wanted, const struct field *field)
{
    return field->id == ((const struct field *)wanted)->id;
}

/* Whether manifests alone give the answer for a file that lies within the times asked for. */
static bool counts_by_time(const struct aggregate_request *request)
{
    bool only_counts = !request->group_count && !buckets_divide_time(&request->buckets);

    for (size_t i = 0; i < request->call_count; i++)
        only_counts &= !request->calls[i].input;
    return only_counts &&
           predicate_visit_fields(&request->filter, is_field, (void *)request->view->time);
}

static varve_status weigh(struct route_candidate *self, const struct aggregate_request *request,
                          struct time_range times, varve_error *err)
{
    const bool counts = counts_by_time(request);
    const double groups = rows_within(&self->rollup.view, &self->covered, TIME_RANGE_NONE);
    const double rows = rows_within(request->view, &self->covered, TIME_RANGE_NONE);
    const double values = counts ? rows_within(request->view, &self->covered, times)
                                 : rows * row_width(&self->rollup, request);

    /* With a filter, a bucket that has no groups may well have rows. */
    if (groups == 0 && (rows == 0 || predicate_is_true(&self->rollup.filter)))
        return refuse(err, "it has no whole, up-to-date bucket in the range");
    self->values_spared = values - groups * group_width(self, request);
    if (rows < FEW_ROWS || self->values_spared >= values * LEAST_SHARE_SPARED)
        return VARVE_OK;
    if (counts)
        return refuse(err, "the table's metadata is quicker");
    return refuse(err, "its %.0f rows would be no faster to read than the table's %.0f", groups,
                  rows);
}

static varve_status assess(struct route_candidate *self, const struct aggregate_request *request,
                           varve_error *err)
{
    struct rollup *rollup = &self->rollup;
    struct time_range times = TIME_RANGE_ALL;

    TRY(rollup_bind(rollup, request->view, err));
    TRY(match_shape(self, request, err));
    TRY(match_filter(rollup, &request->filter, &times, err));
    TRY(find_covered(self, times, request->stats, err));
    TRY(weigh(self, request, times, err));
    self->stored.ranges = self->covered.items;
    self->stored.range_count = self->covered.count;
    return VARVE_OK;
}

/* A scan cannot turn back once it has given rows. The footers stay in the cache for it. */
static varve_status check_files(const struct route_candidate *self, varve_error *err)
{
    const struct view *view = &self->rollup.view;
    bool sorted;

    for (size_t i = 0; i < view->file_count; i++) {
        if (time_set_meets(&self->covered, prune_file_times(view, &view->files[i]->file)))
            TRY(scan_file_is_sorted(view, view->files[i], &sorted, err));
    }
    return VARVE_OK;
}

static varve_status consider(struct warehouse *warehouse, const char *name,
                             const struct aggregate_request *request, struct rollup_route *route,
                             varve_error *err)
{
    struct route_candidate *candidate = NULL;
    struct table *table;
    varve_status rc;

    TRY(warehouse_open_table(warehouse, name, &table, err));
    TRY_DONE(MEM_NEW(candidate, 1, err));
    TRY_DONE(rollup_load(table, TABLE_AGE_ANY, &candidate->rollup, err));
    TRY_DONE(assess(candidate, request, err));
    if (route->chosen && route->chosen->values_spared >= candidate->values_spared)
        goto done;
    TRY_DONE(check_files(candidate, err));
    candidate_free(route->chosen);
    route->chosen = candidate;
    candidate = NULL;
done:
    candidate_free(candidate);
    table_release(table);
    return rc;
}

/* Whether manifests alone give the answer, or nearly. */
static bool needs_no_rows(const struct aggregate_request *request)
{
    if (request->group_count || buckets_divide_time(&request->buckets) ||
        !predicate_is_true(&request->filter))
        return false;
    for (size_t i = 0; i < request->call_count; i++) {
        const struct aggregate_call *call = &request->calls[i];
        const bool is_bound = call->function == &FUNCTION_MIN || call->function == &FUNCTION_MAX;

        if (call->input && !(is_bound && call->input->id == request->view->time->id))
            return false;
    }
    return true;
}

static const char *reason_for_none(const struct aggregate_request *request)
{
    const struct contract *contract = &request->view->contract;

    if (!contract->rollup_routing)
        return "rollup-routing is off";
    if (contract->read_dedup != contract->dedup)
        return "read-dedup is off";
    return needs_no_rows(request) ? "the table's metadata is quicker" : NULL;
}

static void put_end(const char *word, int64_t time, struct buf *out)
{
    char text[TIME_TEXT_SIZE];

    timestamp_format_us(time, TIMESTAMP_PLAIN, text);
    buf_put_format(out, " %s %s", word, text);
}

static void describe_choice(const struct route_candidate *chosen, struct buf *out)
{
    const struct time_set *covered = &chosen->covered;
    const struct time_range span = {covered->items[0].first,
                                    covered->items[covered->count - 1].last};

    out->length = 0;
    buf_put_format(out, "reads %s", chosen->rollup.table->name);
    if (span.first > INT64_MIN)
        put_end("from", view_time_to_us(&chosen->rollup.view, span.first), out);
    if (span.last < INT64_MAX)
        put_end("before", view_time_to_us(&chosen->rollup.view, span.last + 1), out);
    if (covered->count > 1) {
        buf_put_format(out, " except for %zu changed range%s", covered->count - 1,
                       covered->count == 2 ? "" : "s");
    }
}

varve_status rollup_route(struct warehouse *warehouse, const struct aggregate_request *request,
                          struct rollup_route *route, varve_error *err)
{
    const struct name_list *names = &request->view->contract.own_rollups;
    struct buf note = {0};

    if (names->count == 0 || !request->view->time)
        return VARVE_OK;

    const char *reason = reason_for_none(request);
    if (reason)
        buf_put_format(&note, "no rollup, because %s", reason);
    for (size_t i = 0; i < names->count && !reason; i++) {
        varve_error why;
        const varve_status rc = consider(warehouse, names->names[i], request, route, &why);

        note.failed |= rc == VARVE_NO_MEMORY;
        if (rc != VARVE_OK) {
            buf_put_format(&note, "%snot %s, because %s", note.length ? "; " : "", names->names[i],
                           why.message);
        }
    }
    if (route->chosen) {
        route->stored = &route->chosen->stored;
        describe_choice(route->chosen, &note);
    }
    return buf_take_text(&note, &route->note, err);
}

void rollup_route_reset(struct rollup_route *route)
{
    candidate_free(route->chosen);
    mem_free(route->note);
    *route = (struct rollup_route){0};
}
