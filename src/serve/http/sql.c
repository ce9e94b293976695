/* POST /api/sql. A reply that is short, or fails early, is sent whole. A longer one streams, and if
 * it then fails, it ends in bytes that its format forbids and the connection is cut. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/ascii.h"
#include "base/cursor.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "column/arrow/stream.h"
#include "parquet/write/writer.h"
#include "serve/http/http.h"
#include "serve/sessions.h"
#include "text/print/print.h"

#define FLUSH_BYTES (256 * KIB)

struct format {
    const char *accepted;
    const char *type;
    enum print_format print;
    bool is_parquet;
};

#define MEDIA_CSV "text/csv; charset=utf-8"
#define MEDIA_PARQUET "application/vnd.apache.parquet"

static const struct format formats[] = {
    {"*/*", MEDIA_JSON, PRINT_JSON},
    {"application/*", MEDIA_JSON, PRINT_JSON},
    {"text/*", MEDIA_CSV, PRINT_CSV},
    {MEDIA_JSON, MEDIA_JSON, PRINT_JSON},
    {"application/jsonl", "application/jsonl", PRINT_JSON_LINES},
    {"application/x-ndjson", "application/x-ndjson", PRINT_JSON_LINES},
    {"text/csv", MEDIA_CSV, PRINT_CSV},
    {MEDIA_PARQUET, MEDIA_PARQUET, .is_parquet = true},
};

struct answer {
    struct request *request;
    const struct format *format;
    const char *text;
    varve_sql_options options;
    struct session *session;
    struct ArrowArrayStream rows;
    struct buf *reply;
    bool has_begun; /* The client has had some of it. */
};

/* What was asked. */

/* From 0 to 1. Among equals, a type that is named goes before a wildcard. */
static double preference(struct slice item, const struct format *format)
{
    const uint8_t *weight = memmem(item.data, item.length, "q=", 2);
    const double value = weight ? strtod((const char *)weight + 2, NULL) : 1;

    return strchr(format->accepted, '*') ? value * 0.9999 : value;
}

static varve_status choose_format(struct answer *self, varve_error *err)
{
    const char *at = request_header(self->request, "Accept");
    double best = 0;

    for (at = at && *at ? at : "*/*"; *at; at += *at == ',') {
        const struct slice item = slice_of(at, strcspn(at, ","));
        const struct slice type = ascii_trim(slice_of(at, strcspn(at, ",;")));

        for (const struct format *format = formats; format < formats + COUNT_OF(formats);
             format++) {
            if (ascii_is_word(type, format->accepted) && preference(item, format) > best) {
                best = preference(item, format);
                self->format = format;
            }
        }
        at += item.length;
    }
    if (self->format)
        return VARVE_OK;
    return request_fail(
        self->request, 406, err,
        "Accept takes application/json, application/jsonl, text/csv or " MEDIA_PARQUET);
}

/* Takes the next parameter as it was written, since jansson keeps numbers only as doubles. The body
 * is valid, and has nothing else in inner brackets. `*depth` counts those that are open. */
static struct slice take_written(struct cursor *body, size_t *depth)
{
    const uint8_t *start = body->at;

    for (bool is_quoted = false; !cursor_done(body);) {
        const uint8_t byte = *body->at++;

        if (is_quoted || byte == '"') {
            body->at += byte == '\\';
            is_quoted ^= byte == '"';
        } else if (*depth == 2 && strchr(",]}", byte)) {
            break;
        } else if (byte == '[' || byte == '{') {
            start = ++*depth == 2 ? body->at : start;
        } else if (byte == ']' || byte == '}') {
            --*depth;
        } else if (byte == ':' && *depth == 2) {
            start = body->at;
        }
    }
    return ascii_trim(slice_of(start, (size_t)(body->at - 1 - start)));
}

static varve_status read_parameter(struct arena *arena, const char *name, const json_t *value,
                                   struct slice written, varve_property *out, varve_error *err)
{
    const struct slice text =
        json_is_string(value) ? slice_of_text(json_string_value(value)) : written;

    *out = (varve_property){name ? arena_strdup(arena, name) : NULL,
                            arena_copy(arena, text.data, text.length)};
    if (!out->name || !out->value)
        return error_no_memory(err);
    out->value = json_is_null(value) ? NULL : out->value;
    return VARVE_OK;
}

static varve_status read_parameters(struct answer *self, json_t *given, varve_error *err)
{
    struct arena *arena = request_arena(self->request);
    size_t *count = &self->options.text_parameter_count;
    struct cursor body = cursor_of(request_body(self->request));
    size_t depth = 0;
    varve_property *list;
    const char *name;
    json_t *value;

    if (given && !json_is_null(given) && !json_is_array(given) && !json_is_object(given))
        return error_set(err, VARVE_INVALID, "\"parameters\" must be an array or an object");
    TRY(ARENA_NEW(arena, list, json_array_size(given) + json_object_size(given), err));
    self->options.text_parameters = list;
    for (; *count < json_array_size(given); ++*count)
        TRY(read_parameter(arena, arena_format(arena, "%zu", *count + 1),
                           json_array_get(given, *count), take_written(&body, &depth),
                           &list[*count], err));
    json_object_foreach(given, name, value)
    {
        TRY(read_parameter(arena, name, value, take_written(&body, &depth), &list[(*count)++],
                           err));
    }
    return VARVE_OK;
}

/* No statement starts with a brace, so the type that the client gives does not matter. */
static varve_status read_body(struct answer *self, varve_error *err)
{
    struct slice body = request_body(self->request);
    const char *text = (const char *)body.data;
    json_t *parameters = NULL;
    json_t *root = NULL;
    json_error_t problem;
    varve_status rc = VARVE_OK;

    if (memchr(body.data, 0, body.length) || !utf8_is_valid(body))
        return error_set(err, VARVE_INVALID, "the body must be text in UTF-8, without zero bytes");
    while (text < (const char *)body.data + body.length && strchr(" \t\r\n", *text))
        text++;
    if (text == (const char *)body.data + body.length)
        return error_set(err, VARVE_INVALID, "send a statement as the body");
    if (*text == '{') {
        /* So that no integer is too long. */
        root = json_loadb((const char *)body.data, body.length,
                          JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
        if (!root || json_unpack_ex(root, &problem, JSON_STRICT, "{ss s?o}", "query", &text,
                                    "parameters", &parameters) != 0)
            TRY_DONE(error_set(err, VARVE_INVALID,
                               "the body is not {\"query\": ..., \"parameters\": ...}: %s",
                               problem.text));
        TRY_DONE(read_parameters(self, parameters, err));
        body = slice_of_text(text);
    }
    self->text = arena_copy(request_arena(self->request), body.data, body.length);
    rc = self->text ? VARVE_OK : error_no_memory(err);
done:
    json_decref(root);
    return rc;
}

/* The rows. */

/* Moves `made` to the reply, once there is enough of it or no more will come. */
static varve_status pass_on(struct answer *self, struct buf *made, bool is_last, varve_error *err)
{
    if (made->length < FLUSH_BYTES && !is_last)
        return VARVE_OK;
    TRY(buf_check(made, err));

    const struct buf emptied = *self->reply;
    *self->reply = *made;
    *made = emptied;
    self->has_begun |= !is_last;
    return is_last ? VARVE_OK : request_flush(self->request, err);
}

static varve_status send_text(struct answer *self, const struct ArrowSchema *schema,
                              varve_error *err)
{
    struct printer printer = {self->format->print};
    struct ArrowArray batch = {0};
    struct column type;
    varve_status rc;

    TRY(column_init(&type, schema, request_arena(self->request), err));
    printer_begin(&printer, &type);
    for (;;) {
        TRY_DONE(arrow_stream_check(&self->rows, self->rows.get_next(&self->rows, &batch), err));
        if (!batch.release)
            break;
        for (int64_t row = 0; row < batch.length; row++) {
            printer_add_row(&printer, cell_at(&type, &batch, row));
            TRY_DONE(pass_on(self, &printer.out, false, err));
        }
        batch.release(&batch);
    }
    printer_end(&printer);
    rc = pass_on(self, &printer.out, true, err);
done:
    if (batch.release)
        batch.release(&batch);
    printer_reset(&printer);
    return rc;
}

static varve_status send_parquet(struct answer *self, varve_error *err)
{
    const struct parquet_write_options options = {.codec = CODEC_ZSTD};
    struct parquet_writer *writer = NULL;
    struct batch_source *source;
    struct vector *batch;
    struct buf file = {0};
    varve_status rc;

    TRY(arrow_source_open(&self->rows, NULL, NULL, &source, err));
    TRY_DONE(parquet_writer_open_memory(&file, source->schema, &options, &writer, err));
    for (;;) {
        TRY_DONE(source->next(source, &batch, err));
        if (!batch)
            break;
        TRY_DONE(parquet_writer_write(writer, batch, NULL, 0, err));
        TRY_DONE(pass_on(self, &file, false, err));
    }
    TRY_DONE(parquet_writer_finish(writer, NULL, err));
    rc = pass_on(self, &file, true, err);
done:
    parquet_writer_free(writer);
    source->close(source);
    buf_reset(&file);
    return rc;
}

static varve_status send_count(struct answer *self, varve_error *err)
{
    char count[VARVE_TEXT_SIZE];
    char *text;

    TRY(varve_sql_stats(session_sql(self->session), &text, err));

    json_t *stats = json_loads(text, 0, NULL);
    snprintf(count, sizeof count, "%" JSON_INTEGER_FORMAT,
             json_integer_value(json_object_get(stats, "rows_changed")));
    if (stats)
        request_add_header(self->request, "Varve-Rows-Changed", count);
    json_decref(stats);
    varve_free(text);
    if (self->format->print == PRINT_JSON)
        buf_put_text(self->reply, "[]\n");
    else
        request_reply(self->request, 204, NULL);
    return VARVE_OK;
}

static varve_status run_query(struct answer *self, varve_error *err)
{
    varve_sql *sql = session_sql(self->session);
    struct ArrowSchema schema;

    TRY(varve_sql_query(sql, self->text, &self->options, &self->rows, err));
    if (varve_sql_transaction_status(sql) != VARVE_SQL_TRANSACTION_NONE)
        return error_set(err, VARVE_INVALID,
                         "a transaction ends with its request, so this one was rolled back; send "
                         "BEGIN and COMMIT together");
    TRY(arrow_stream_check(&self->rows, self->rows.get_schema(&self->rows, &schema), err));
    self->reply = request_reply(self->request, 200, self->format->type);

    const varve_status rc = !schema.n_children         ? send_count(self, err)
                            : self->format->is_parquet ? send_parquet(self, err)
                                                       : send_text(self, &schema, err);
    schema.release(&schema);
    return rc;
}

/* Failures. */

/* A proxy may hide the cut. An open quotation ends no CSV or JSON, and Parquet lacks its footer. */
static void spoil(struct answer *self, const char *message)
{
    buf_put_text(self->reply, self->format->print == PRINT_JSON ? "\n\"error: " : "\"error: ");
    for (; *message && *message != '\n'; message++)
        buf_put_byte(self->reply, *message == '"' ? '\'' : (uint8_t)*message);
}

static unsigned status_of(const struct answer *self, varve_status rc)
{
    if (varve_sql_was_denied(session_sql(self->session)))
        return 403;
    if (rc == VARVE_NOT_FOUND || (rc == VARVE_CANCELLED && !session_is_abandoned(self->session)))
        return 400;
    return request_status_of(self->request, rc);
}

static void put_place(const char *text, size_t place, struct json_writer *json)
{
    int64_t line = 1;
    int64_t column = 1;

    for (size_t seen = 1; seen < place && *text; text++) {
        const bool ends_character = !utf8_is_continuation((uint8_t)text[1]);

        seen += ends_character;
        line += *text == '\n';
        column = *text == '\n' ? 1 : column + ends_character;
    }
    json_member_int(json, "line", line);
    json_member_int(json, "column", column);
}

static void refuse(struct answer *self, varve_status rc, const char *message)
{
    const size_t place = varve_sql_error_place(self->text, message);
    struct json_writer json = {request_reply(self->request, status_of(self, rc), MEDIA_JSON)};

    json_begin_object(&json);
    json_member_scrubbed(&json, "error", message);
    if (place)
        put_place(self->text, place, &json);
    json_end_object(&json);
    buf_put_byte(json.out, '\n');
    request_log(self->request, "%.*s", (int)strcspn(message, "\n"), message);
}

static varve_status answer_sql(struct request *request, varve_error *err)
{
    struct answer self = {request, .options = {sizeof self.options}};

    TRY(choose_format(&self, err));
    TRY(read_body(&self, err));
    TRY(request_session(request, request_parameter(request, "read-only") != NULL, &self.session,
                        err));

    const varve_status rc = run_query(&self, err);
    if (self.rows.release)
        self.rows.release(&self.rows);
    if (rc != VARVE_OK && self.has_begun)
        spoil(&self, err->message);
    else if (rc != VARVE_OK)
        refuse(&self, rc, err->message);
    session_give_back(self.session);
    return self.has_begun ? rc : VARVE_OK;
}

const struct route sql_route = {"POST", "/api/sql", VARVE_ACCESS_READ | VARVE_ACCESS_WRITE,
                                answer_sql, .is_lengthy = true};
