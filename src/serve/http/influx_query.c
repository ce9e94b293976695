/* /ping, /health, and the two statements of InfluxQL that writers send. */
#include "base/json_writer.h"
#include "base/percent.h"
#include "serve/http/influx.h"
#include "varve/catalog.h"

#define MOST_STATEMENTS 100

static struct json_writer begin_reply(struct request *request)
{
    struct json_writer json = {.out = request_reply(request, STATUS_OK, MEDIA_JSON)};

    json_begin_object(&json);
    return json;
}

static varve_status end_reply(struct json_writer *json, varve_error *err)
{
    json_end_object(json);
    buf_put_byte(json->out, '\n');
    return buf_check(json->out, err);
}

static varve_status ping(struct request *request, varve_error *err)
{
    const char *verbose = request_parameter(request, "verbose");

    request_add_header(request, "X-Influxdb-Build", "Varve");
    request_add_header(request, "X-Influxdb-Version", varve_version());
    if (!verbose || !*verbose || strcmp(verbose, "false") == 0 || strcmp(verbose, "0") == 0)
        return VARVE_OK;

    struct json_writer json = begin_reply(request);
    json_member_text(&json, "version", varve_version());
    return end_reply(&json, err);
}

static varve_status health(struct request *request, varve_error *err)
{
    struct json_writer json = begin_reply(request);

    json_member_text(&json, "name", "varve");
    json_member_text(&json, "message", "ready for writes");
    json_member_text(&json, "status", "pass");
    json_member_array(&json, "checks");
    json_end_array(&json);
    json_member_text(&json, "version", varve_version());
    return end_reply(&json, err);
}

/* The parameter `q`, from a form in the body or else from the address. Empty if there is none. */
static varve_status read_query(struct request *request, struct buf *out, varve_error *err)
{
    const struct slice body = request_body(request);
    const char *in_address = request_parameter(request, "q");
    char *form = arena_copy(request_arena(request), body.data, body.length);

    if (!form)
        return error_no_memory(err);
    while (form && request_has_type(request, "application/x-www-form-urlencoded")) {
        char *pair = strsep(&form, "&");

        if (strncmp(pair, "q=", 2) != 0)
            continue;
        for (char *plus = pair; (plus = strchr(plus, '+'));)
            *plus = ' ';
        if (!percent_decode(pair + 2, out))
            return error_set(err, VARVE_INVALID, "the form's parameter \"q\" has a bad escape");
        return buf_check(out, err);
    }
    buf_put_text(out, in_address ? in_address : "");
    return buf_check(out, err);
}

static void skip_spaces(struct cursor *in)
{
    while (ascii_is_space(cursor_peek(in)))
        in->at++;
}

/* A word, or a name in double quotes; empty at the end of a statement. No namespace needs an
 * escape. */
static struct slice take_word(struct cursor *in)
{
    skip_spaces(in);

    const uint8_t *start = in->at;
    const uint8_t *quote =
        cursor_take(in, '"') ? memchr(in->at, '"', cursor_rest(in).length) : NULL;
    if (quote) {
        in->at = quote + 1;
        return slice_of(start + 1, (size_t)(quote - start - 1));
    }
    while (!cursor_done(in) && *in->at != ';' && !ascii_is_space(*in->at))
        in->at++;
    return slice_of(start, (size_t)(in->at - start));
}

/* `*created` is the name after CREATE DATABASE, and empty for SHOW DATABASES. */
static varve_status take_statement(struct request *request, struct cursor *in,
                                   struct slice *created, varve_error *err)
{
    const struct slice verb = take_word(in);
    const struct slice object = take_word(in);
    const bool shows = ascii_is_word(verb, "SHOW");
    const bool creates = ascii_is_word(verb, "CREATE") && ascii_is_word(object, "DATABASE");

    if (!creates && !(shows && ascii_is_word(object, "DATABASES"))) {
        const size_t named = ascii_is_word(verb, "SELECT") ? 0 : object.length;

        return error_set(
            err, VARVE_INVALID,
            "%.*s%s%.*s is not supported: /query answers only CREATE DATABASE and SHOW "
            "DATABASES; read the tables with SQL",
            SLICE_ARGS(verb), named ? " " : "", SLICE_ARGS(slice_of(object.data, named)));
    }
    *created = creates ? take_word(in) : slice_of("", 0);
    if (creates)
        TRY(request_check_may_write(request, *created, err));

    const struct slice extra = take_word(in);
    if (extra.length)
        return error_set(err, VARVE_INVALID, "%.*s is not supported after %s", SLICE_ARGS(extra),
                         creates ? "CREATE DATABASE; set each table's retention instead"
                                 : "SHOW DATABASES");
    while (cursor_take(in, ';'))
        skip_spaces(in);
    return VARVE_OK;
}

static varve_status create_database(struct request *request, struct slice name, varve_error *err)
{
    const char *text = arena_copy(request_arena(request), name.data, name.length);

    if (!text)
        return error_no_memory(err);

    const varve_status rc = varve_namespace_create(request_lake(request), text, err);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

static varve_status show_databases(struct request *request, struct json_writer *json,
                                   varve_error *err)
{
    char **names;

    TRY(varve_namespace_list(request_lake(request), &names, err));
    json_member_array(json, "series");
    json_begin_object(json);
    json_member_text(json, "name", "databases");
    json_put_raw(json, slice_of_text("\"columns\":[\"name\"]"));
    json_member_array(json, "values");
    for (char **name = names; *name; name++) {
        if (!request_may_use(request, slice_of_text(*name)))
            continue;
        json_begin_array(json);
        json_put_text(json, *name);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
    json_end_array(json);
    varve_free(names);
    return VARVE_OK;
}

/* Nothing runs unless all can. */
static varve_status run_statements(struct request *request, struct slice text, varve_error *err)
{
    struct cursor in = cursor_of(text);
    struct slice created[MOST_STATEMENTS];
    size_t count = 0;

    if (!text.length)
        return error_set(err, VARVE_INVALID, "missing required parameter \"q\"");
    for (; !cursor_done(&in); count++) {
        if (count == MOST_STATEMENTS)
            return error_set(err, VARVE_LIMIT, "more than %d statements", MOST_STATEMENTS);
        TRY(take_statement(request, &in, &created[count], err));
    }

    struct json_writer json = begin_reply(request);
    json_member_array(&json, "results");
    for (size_t i = 0; i < count; i++) {
        json_begin_object(&json);
        json_member_int(&json, "statement_id", (int64_t)i);
        TRY(created[i].length ? create_database(request, created[i], err)
                              : show_databases(request, &json, err));
        json_end_object(&json);
    }
    json_end_array(&json);
    return end_reply(&json, err);
}

static varve_status query(struct request *request, varve_error *err)
{
    struct buf text = {0};

    varve_status rc = read_query(request, &text, err);
    if (rc == VARVE_OK)
        rc = run_statements(request, ascii_trim(buf_slice(&text)), err);
    buf_reset(&text);
    return rc;
}

const struct route ping_route = {"GET", "/ping", 0, ping, influx_spell_error, "p"};
const struct route health_route = {"GET", "/health", 0, health};
const struct route query_get_route = {"GET", "/query", 0, query, influx_spell_error, "p"};
const struct route query_post_route = {"POST", "/query", 0, query, influx_spell_error, "p"};
