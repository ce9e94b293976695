/* GET /metrics: the server's own figures, in Prometheus's text format. They name no table, since a
 * token may be limited to namespaces. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "serve/http/exchange.h"

#define REPLIES "varve_http_requests_total"
#define LATENCY "varve_http_request_duration_seconds"

static void put_head(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_put_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_latencies(struct buf *out, const struct serve_counts *counts)
{
    static const int64_t bounds_us[LATENCY_BUCKETS - 1] = LATENCY_BOUNDS_US;
    char seconds[NUMBER_TEXT_SIZE];
    uint64_t total = 0;

    put_head(out, LATENCY, "histogram", "From the head of a request to its reply.");
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        const bool is_bounded = i < COUNT_OF(bounds_us);

        if (is_bounded)
            double_format((double)bounds_us[i] / US_PER_SECOND, seconds);
        total += counts->latencies[i];
        buf_put_format(out, LATENCY "_bucket{le=\"%s\"} %" PRIu64 "\n",
                       is_bounded ? seconds : "+Inf", total);
    }
    double_format((double)counts->latency_sum_us / US_PER_SECOND, seconds);
    buf_put_format(out, LATENCY "_sum %s\n" LATENCY "_count %" PRIu64 "\n", seconds, total);
}

static uint64_t resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    char line[128];

    const char *second = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    if (file)
        (void)fclose(file);
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

static varve_status show(struct request *request, varve_error *err)
{
    const struct serve_counts *counts = &request->server->counts;
    struct buf *out = request_reply(request, MHD_HTTP_OK, "text/plain; version=0.0.4");
    varve_lake_counts store = {sizeof store};

    varve_lake_get_counts(request_lake(request), &store);

    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } figures[] = {
        {"varve_http_connections", counts->connections, "Open connections."},
        {"varve_http_body_bytes", counts->held_bytes, "Bodies of requests that have no reply yet."},
        {"varve_sql_sessions", counts->sessions, "SQL sessions in use."},
        {"varve_rows_committed_total", counts->rows_committed, "Rows of requests, once committed."},
        {"varve_rows_refused_total", counts->rows_refused, "Lines and samples left out."},
        {"varve_notes_omitted_total", counts->notes_omitted, "Exemplars and metadata left out."},
        {"varve_commits_total", counts->commits, "Commits of the rows of requests."},
        {"varve_commit_failures_total", counts->commit_failures, "Failed attempts to commit."},
        {"varve_upkeep_failures_total", counts->upkeep_failures, "Failed runs of maintenance."},
        {"varve_binding_failures_total", counts->binding_failures, "Failures of bindings."},
        {"varve_journal_bytes", tables_journal_bytes(request->server->tables),
         "What waits in the journal."},
        {"varve_store_requests_total", store.requests, "Requests to the warehouse."},
        {"varve_store_read_bytes_total", store.bytes_read, "Bytes read from the warehouse."},
        {"varve_store_written_bytes_total", store.bytes_written, "Bytes written to it."},
        {"process_resident_memory_bytes", resident_bytes(), "Resident memory."},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        put_head(out, figures[i].name, strstr(figures[i].name, "_total") ? "counter" : "gauge",
                 figures[i].help);
        buf_put_format(out, "%s %" PRIu64 "\n", figures[i].name, figures[i].value);
    }
    put_head(out, REPLIES, "counter", "Replies, by their status.");
    for (unsigned status = 0; status < HTTP_STATUS_END; status++) {
        if (counts->replies[status])
            buf_put_format(out, REPLIES "{code=\"%u\"} %" PRIu64 "\n", status,
                           (uint64_t)counts->replies[status]);
    }
    put_latencies(out, counts);
    return buf_check(out, err);
}

const struct route metrics_route = {"GET", "/metrics", VARVE_ACCESS_READ, show};
