#include "base/number_text.h"
#include "base/utf8.h"
#include "serve/metrics/metrics.h"

varve_status metric_rows_begin(struct metric_rows *rows, const struct type *schema,
                               size_t run_columns, varve_error *err)
{
    TRY(vector_init(&rows->batch, schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < run_columns; i++)
        TRY(vector_ready(&rows->batch.children[i], &schema->fields[i].type, VECTOR_RUNS, err));
    return VARVE_OK;
}

void metric_rows_refuse(struct metric_rows *rows, uint64_t count, struct slice metric,
                        const char *why)
{
    if (count && !rows->refused) {
        error_write(&rows->reason, VARVE_INVALID, "'%.*s': %s", SLICE_ARGS(metric), why);
        utf8_scrub(rows->reason.message, strlen(rows->reason.message));
    }
    rows->refused += count;
}

varve_status metric_check_size(size_t bytes, size_t most_bytes, varve_error *err)
{
    char text[NUMBER_TEXT_SIZE];

    if (bytes <= most_bytes)
        return VARVE_OK;
    size_format(most_bytes, text);
    return error_set(err, VARVE_LIMIT, "this takes more than the %s that --max-body allows for",
                     text);
}

void metric_put_key(struct json_writer *json, struct slice key)
{
    json_put_slice(json, key);
    buf_put_byte(json->out, ':');
    json->after_value = false;
}
