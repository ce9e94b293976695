/* POST /api/tables/NS.TABLE/rows: JSON, JSON Lines, CSV or Parquet, read as an import reads them.
 */
#include <stdio.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/suggest.h"
#include "serve/http/http.h"
#include "varve/decode.h"

#define HEADER_LINE "header-line"
#define NULL_SPELLING "null"

static const struct {
    const char *type;
    const char *format;
} media[] = {
    {"application/json", "json"},
    {"application/jsonl", "json"},
    {"application/x-ndjson", "json"},
    {"application/ndjson", "json"},
    {"application/jsonlines", "json"},
    {"application/x-jsonlines", "json"},
    {"text/csv", "csv"},
    {"text/tab-separated-values", "csv"},
    {"application/vnd.apache.parquet", "parquet"},
    {"application/x-parquet", "parquet"},
    {"application/parquet", "parquet"},
};

/* A client may shape a new table, but not say where its files go or when they are deleted. */
static const char *const contract_parameters[] = {"time-column", "series-key", "dedup", "dedup-key",
                                                  "chunk"};

struct parameter {
    const char *name;
    size_t offset;
};

static const struct parameter reading_parameters[] = {
    {"timezone", offsetof(varve_import_options, timezone)},
    {"time-format", offsetof(varve_import_options, time_format)},
    {"time-unit", offsetof(varve_import_options, time_unit)},
    {"clock-change", offsetof(varve_import_options, clock_change)},
    {"delimiter", offsetof(varve_import_options, delimiter)},
    {"decimal", offsetof(varve_import_options, decimal)},
    {"encoding", offsetof(varve_import_options, encoding)},
};

static const struct parameter switches[] = {
    {"dry-run", offsetof(varve_import_options, dry_run)},
    {"no-header", offsetof(varve_import_options, no_header)},
    {"truncate-times", offsetof(varve_import_options, truncate_times)},
};

static varve_status choose_format(struct request *request, const char **out, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(media); i++) {
        *out = media[i].format;
        if (request_has_type(request, media[i].type))
            return VARVE_OK;
    }
    return request_fail(request, 415, err,
                        "Content-Type must be application/json, application/jsonl, text/csv or "
                        "application/vnd.apache.parquet");
}

static bool is_named(struct suggestion *nearest, const char *known)
{
    suggest_consider(nearest, known);
    return strcmp(nearest->typed, known) == 0;
}

static varve_status check_parameter(const char *name, varve_error *err)
{
    struct suggestion nearest = {.typed = name};
    bool is_known = is_named(&nearest, HEADER_LINE) || is_named(&nearest, NULL_SPELLING);

    for (size_t i = 0; i < COUNT_OF(contract_parameters); i++)
        is_known |= is_named(&nearest, contract_parameters[i]);
    for (size_t i = 0; i < COUNT_OF(reading_parameters); i++)
        is_known |= is_named(&nearest, reading_parameters[i].name);
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        is_known |= is_named(&nearest, switches[i].name);
    return is_known ? VARVE_OK
                    : error_set(err, VARVE_INVALID, "there is no parameter '%.200s'%s", name,
                                suggest_hint(&nearest));
}

static varve_status read_switches(const struct request *request, varve_import_options *out,
                                  varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const char *value = request_parameter(request, switches[i].name);

        if (value && *value && strcmp(value, "true") != 0)
            return error_set(err, VARVE_INVALID, "%s takes no value but true", switches[i].name);
        *(bool *)((char *)out + switches[i].offset) = value != NULL;
    }
    return VARVE_OK;
}

static varve_status read_parameters(const struct request *request, varve_property *settings,
                                    varve_import_options *out, varve_error *err)
{
    const char *header_line = request_parameter(request, HEADER_LINE);
    const char *name;
    int32_t line = 0;

    if (header_line && (!int32_parse(slice_of_text(header_line), &line) || line < 1))
        return error_set(err, VARVE_INVALID, HEADER_LINE " is the number of a line, from 1");
    out->header_line = (uint32_t)line;
    for (size_t i = 0; (name = request_parameter_name(request, i)); i++)
        TRY(check_parameter(name, err));
    for (size_t i = 0; i < COUNT_OF(contract_parameters); i++) {
        const char *value = request_parameter(request, contract_parameters[i]);

        if (value)
            settings[out->setting_count++] = (varve_property){contract_parameters[i], value};
    }
    for (size_t i = 0; i < COUNT_OF(reading_parameters); i++)
        *(const char **)((char *)out + reading_parameters[i].offset) =
            request_parameter(request, reading_parameters[i].name);
    return read_switches(request, out, err);
}

/* Import's messages name flags of the command, which are parameters here. */
static void spell_parameters(char *message)
{
    static const char no_time[] = "--no-time-column";

    for (char *at = message; (at = strstr(at, "--")); at++) {
        const size_t length = strspn(at, "-abcdefghijklmnopqrstuvwxyz");
        char spelled[VARVE_ERROR_MESSAGE_SIZE];
        char name[sizeof no_time + 2];

        snprintf(name, sizeof name, "%.*s", (int)length - 2, at + 2);

        const bool is_no_time = strcmp(name, no_time + 2) == 0;
        if (!is_no_time && check_parameter(name, NULL) != VARVE_OK)
            continue;
        snprintf(spelled, sizeof spelled, "?%s%s", is_no_time ? "time-column=none" : name,
                 at + length);
        snprintf(at, VARVE_ERROR_MESSAGE_SIZE - (size_t)(at - message), "%s", spelled);
    }
}

static int64_t take_times(void *request, uint64_t count)
{
    return request_take_times(request, count);
}

static varve_status take_rows(void *request, struct ArrowArrayStream *rows,
                              const varve_property *settings, size_t setting_count,
                              varve_error *err)
{
    const struct delivery delivery = {request_wildcard(request), rows, settings, setting_count,
                                      .batch_id = request_header(request, "Idempotency-Key")};

    return request_write(request, &delivery, err);
}

static varve_status post_rows(struct request *request, varve_error *err)
{
    const char *name = request_wildcard(request);
    const struct slice body = request_body(request);
    varve_property settings[COUNT_OF(contract_parameters)];
    const char *null = request_parameter(request, NULL_SPELLING);
    varve_import_options import = {sizeof import,       settings,
                                   .nulls = &null,      .null_count = null != NULL,
                                   .add_columns = true, .raw = true};
    char *report = NULL;
    varve_decode_options options = {sizeof options,
                                    &import,
                                    .most_bytes = MOST_EXPANSION * request_body_limit(request),
                                    .take_times = take_times,
                                    .take_rows = take_rows,
                                    .context = request,
                                    .report = &report};
    uint64_t rows;

    TRY(request_table(request, name, &options.table, err));
    TRY(choose_format(request, &import.format, err));
    TRY(read_parameters(request, settings, &import, err));

    /* Its report has the table's columns and contract. */
    if (import.dry_run)
        TRY(request_check_may_read(request, name, err));

    const varve_status rc = varve_decode_rows(request_lake(request), name, body.data, body.length,
                                              &options, &rows, err);
    if (rc != VARVE_OK) {
        spell_parameters(err->message);
        return rc;
    }

    struct json_writer json = {.out = request_reply(request, 200, MEDIA_JSON)};
    if (report) {
        buf_put_text(json.out, report);
        varve_free(report);
    } else {
        json_begin_object(&json);
        json_member_int(&json, "rows", (int64_t)rows);
        json_end_object(&json);
    }
    buf_put_byte(json.out, '\n');
    return VARVE_OK;
}

const struct route rows_route = {"POST", "/api/tables/*/rows", VARVE_ACCESS_WRITE, post_rows};
