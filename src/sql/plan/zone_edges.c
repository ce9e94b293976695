#include "sql/plan/zone_edges.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "sql/function/functions.h"
#include "sql/scan/span.h"

/* A sample costs about as much as giving DuckDB this many rows. */
#define ROWS_FOR_A_SAMPLE 16
#define FREE_SAMPLES 2000
#define MAX_SAMPLES 200000

/* Samples the times for their buckets. An edge counts only if it is in its own bucket, and the
 * moments just before it, and before a repeated hour, are in the previous one. */
static void put_query(const struct binding *binding, struct span_us span, int64_t step_us,
                      struct buf *out)
{
    const varve_aggregate_options *width = &binding->grouping;
    static const char *const times[] = {"t", "e", "e - 1", "e - 3600000000"};
    static const char *const names[] = {"e", "at_edge", "just_before", "hour_before"};
    static const char *const between[] = {
        "WITH edges AS (SELECT DISTINCT ",
        " FROM samples), tested AS (SELECT e, lag(e) OVER (ORDER BY e) AS previous, ", ", ", ", "};

    buf_put_format(
        out, "WITH samples AS (FROM range(%" PRId64 ", %" PRId64 ", %" PRId64 ") r(t)) FROM (",
        span.first, span.last, step_us);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        buf_put_format(out, "%sepoch_us(", between[i]);
        if (!binding->bucket_unit && !binding->bucket_days && is_shift_width(width->bucket_us)) {
            buf_put_format(out,
                           "list_transform([{'w': to_microseconds(%" PRId64
                           "), 't': make_timestamptz(%s)}], lambda s: %s)[1]) AS %s",
                           width->bucket_us, times[i], SHIFT_BUCKET("s.w", "s.t", "$1::VARCHAR"),
                           names[i]);
            continue;
        }
        if (binding->bucket_unit) {
            buf_put_text(out, "date_trunc(");
            sql_put_string(out, slice_of_text(binding->bucket_unit));
        } else {
            buf_put_format(out,
                           "time_bucket(to_months(%" PRId32 ") + to_days(%" PRId32
                           ") + to_microseconds(%" PRId64 ")",
                           width->bucket_months, binding->bucket_days,
                           width->bucket_us - binding->bucket_days * US_PER_DAY);
        }
        buf_put_format(out, ", make_timestamptz(%s)%s)) AS %s", times[i],
                       binding->bucket_unit ? "" : ", $1::VARCHAR", names[i]);
    }
    buf_put_text(out,
                 " FROM edges) SELECT CASE WHEN $1::VARCHAR IS NOT NULL AND bool_and(at_edge = e "
                 "AND just_before = previous AND hour_before = previous) "
                 "THEN string_agg(e::VARCHAR, ',' ORDER BY e) ELSE '' END FROM tested)");
}

/* The session's own connection is busy with the statement. */
static varve_status ask(const struct binding *binding, struct buf *query, struct buf *answer,
                        varve_error *err)
{
    duck_connection connection = NULL;
    struct buf setting = {0};
    varve_status rc;

    buf_put_text(&setting, "SET SESSION TimeZone = ");
    sql_put_string(&setting, slice_of_text(binding->bucket_zone));
    TRY_DONE(buf_check(&setting, err));
    TRY_DONE(buf_check(query, err));
    TRY_DONE(DUCK(err, connection_create, binding->sql->engine->instance, &connection));
    TRY_DONE(duck_run(connection, buf_text(&setting), err));
    rc = duck_ask(connection, buf_text(query), binding->bucket_zone, answer, err);
done:
    duckdb_v2_connection_destroy(&connection);
    buf_reset(&setting);
    return rc;
}

static varve_status parse_edges(const char *text, struct buf *edges, varve_error *err)
{
    do {
        const size_t length = strcspn(text, ",");
        int64_t edge;

        if (!int64_parse(slice_of(text, length), &edge))
            return error_set(err, VARVE_UNSUPPORTED, "a change of the clock splits a bucket");
        TRY(buf_append(edges, &edge, sizeof edge, err));
        text += length + (text[length] == ',');
    } while (*text);
    return VARVE_OK;
}

varve_status zone_edges_find(const struct binding *binding, const struct pin *pin,
                             struct buf *edges, varve_aggregate_options *options, varve_error *err)
{
    const varve_filter filter = binding_filter(binding);
    const int128 longest_us = options->bucket_us + (int128)options->bucket_months * 31 * US_PER_DAY;
    const int64_t step_us = (int64_t)MIN(longest_us, US_PER_DAY) / 2;
    const uint64_t worthwhile =
        FREE_SAMPLES + varve_view_stored_rows(pin->view) / ROWS_FOR_A_SAMPLE;
    struct span_us span = {0};
    struct buf query = {0};
    struct buf answer = {0};
    varve_status rc;

    if (longest_us < US_PER_HOUR)
        return error_set(err, VARVE_UNSUPPORTED, "buckets in a zone must be an hour or longer");
    TRY(span_find(pin, &filter, &span, err));

    /* Far enough to meet the edge that ends the last bucket. */
    const int128 end = MAX(span.first, span.last) + longest_us + 2 * US_PER_DAY;
    if (end > INT64_MAX || (end - span.first) / step_us > MIN(worthwhile, MAX_SAMPLES))
        return error_set(err, VARVE_UNSUPPORTED, "there are too many buckets in the zone to list");
    span.last = (int64_t)end;

    put_query(binding, span, step_us, &query);
    TRY_DONE(ask(binding, &query, &answer, err));
    TRY_DONE(parse_edges(buf_text(&answer), edges, err));
    options->bucket_us = 0;
    options->bucket_months = 0;
    options->bucket_edges_us = (const int64_t *)edges->data;
    options->bucket_edge_count = edges->length / sizeof(int64_t);
done:
    buf_reset(&answer);
    buf_reset(&query);
    return rc;
}
