/* metrics has the messages of Prometheus and OpenTelemetry, and the tables that they fill. It knows
 * nothing of HTTP.
 *
 * - What is not stored is counted.
 * - A double keeps its bits, since a stale marker is one particular NaN.
 * - Labels and attributes are JSON with sorted keys, so that a series has one spelling.
 * - A malformed message is VARVE_INVALID, and one that would take too much memory VARVE_LIMIT. */
#ifndef SERVE_METRICS_METRICS_H
#define SERVE_METRICS_METRICS_H

#include "base/json_writer.h"
#include "column/vector.h"
#include "varve/table.h"

/* The rows of one message. Set `most_bytes`, and reset `batch` even after a failure. */
struct metric_rows {
    size_t most_bytes;

    struct vector batch;
    uint64_t refused;   /* Samples or points. */
    varve_error reason; /* For the first of them, in UTF-8. */
    uint64_t omitted;   /* Exemplars and metadata. */
};

/* rows.c */

/* The first `run_columns` are strings, and held as runs. */
varve_status metric_rows_begin(struct metric_rows *rows, const struct type *schema,
                               size_t run_columns, varve_error *err);

void metric_rows_refuse(struct metric_rows *rows, uint64_t count, struct slice metric,
                        const char *why);

/* VARVE_LIMIT if `bytes` are more than `most_bytes`. */
varve_status metric_check_size(size_t bytes, size_t most_bytes, varve_error *err);

/* As json_put_key, for text that may have a zero byte. */
void metric_put_key(struct json_writer *json, struct slice key);

struct metric_table {
    const char *name;
    struct type schema;
    varve_property settings[4];
    size_t setting_count;
};

/* remote_write.c */

#define NAME_LABEL "__name__"

/* The years 1 to 9999. */
#define FIRST_SAMPLE_MS INT64_C(-62135596800000)
#define LAST_SAMPLE_MS INT64_C(253402300799999)

enum {
    SAMPLE_NAME,
    SAMPLE_LABELS,
    SAMPLE_TIME,
    SAMPLE_VALUE,
    SAMPLE_COLUMNS
};

extern const struct metric_table samples_table;

struct label {
    struct slice name;
    struct slice value;
};

void labels_sort(struct label *labels, size_t count);

/* `body` is followed by BUF_SLACK bytes. VARVE_UNSUPPORTED for a message of version 2. */
varve_status remote_write_parse(struct slice body, struct metric_rows *out, varve_error *err);

/* remote_read.c */

struct remote_read_options {
    size_t most_bytes;
    int64_t most_us;
    bool dot_takes_newline; /* In regular expressions. */
};

/* Puts the reply to `body` in `out`, not yet compressed. `table` is NULL if there is none. */
varve_status remote_read_answer(varve_table *table, struct slice body,
                                const struct remote_read_options *options, struct buf *out,
                                varve_error *err);

/* otlp.c */

extern const struct metric_table otlp_table;

varve_status otlp_parse(struct slice body, bool is_json, struct metric_rows *out, varve_error *err);

#endif
