/* Prepared statements. Binding one writes the values of its parameters into its text, so that the
 * planner sees constants, and keeps one plan for all of them. */
#include "base/ascii.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "serve/postgres/postgres.h"

#define MOST_STATEMENTS 4096
#define OID_LEFT_OPEN 705

/* The items of each of an outline's parameters. */
enum {
    PLACE_START,
    PLACE_END,
    PLACE_NUMBER,
    PLACE_ROLE
};

static size_t place_number(const json_t *place, size_t item)
{
    return (size_t)json_integer_value(json_array_get(place, item));
}

static varve_status refuse_length(struct connection *connection)
{
    return FAIL(connection, "54000",
                "a statement may have %d MiB, with its values; COPY takes more",
                (int)(MOST_TEXT_BYTES / MIB));
}

varve_status outline_read(struct connection *connection, const char *text, json_t **out)
{
    char *json;

    *out = NULL;
    if (strlen(text) > MOST_TEXT_BYTES)
        return refuse_length(connection);
    TRY(varve_sql_outline(connection->sql, text, &json, &connection->error));
    *out = json_loads(json, 0, NULL);
    varve_free(json);
    return *out ? VARVE_OK : error_no_memory(&connection->error);
}

struct prepared *prepared_find(struct connection *connection, const char *name)
{
    struct prepared *each = connection->statements;

    while (each && strcmp(each->name, name) != 0)
        each = each->next;
    return each;
}

static void forget_columns(struct prepared *prepared)
{
    encoder_reset(&prepared->encoder);
    if (prepared->columns.release)
        prepared->columns.release(&prepared->columns);
}

static void prepared_free(struct prepared *prepared)
{
    forget_columns(prepared);
    json_decref(prepared->outline);
    arena_reset(&prepared->arena);
    mem_free(prepared);
}

void prepared_drop(struct connection *connection, const char *name)
{
    for (struct prepared **link = &connection->statements, *each; (each = *link);) {
        if (name && strcmp(each->name, name) != 0) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        prepared_free(each);
    }
}

static varve_status check_room(struct connection *connection, const struct parse_message *message)
{
    size_t bytes = strlen(message->text) + strlen(message->name);
    size_t count = 0;

    for (const struct prepared *each = connection->statements; each; each = each->next, count++) {
        if (strcmp(each->name, message->name) == 0)
            return FAIL(connection, "42P05", "a statement was prepared as \"%.80s\" already",
                        message->name);
        bytes += each->arena.bytes + outline_bytes(each->outline);
    }
    if (count >= MOST_STATEMENTS ||
        (count && bytes > (size_t)connection->server->settings.max_body_bytes))
        return FAIL(connection, "54000",
                    "a connection may prepare %d statements, within --max-body in all",
                    MOST_STATEMENTS);
    return VARVE_OK;
}

static varve_status fill(struct connection *connection, struct parse_message *message,
                         struct prepared *prepared)
{
    const json_t *places = json_object_get(prepared->outline, "parameters");
    varve_error *err = &connection->error;

    prepared->name = arena_strdup(&prepared->arena, message->name);
    prepared->text = arena_strdup(&prepared->arena, message->text);
    if (!prepared->name || !prepared->text)
        return error_no_memory(err);
    prepared->parameter_count = message->type_count;
    for (size_t i = 0; i < json_array_size(places); i++)
        prepared->parameter_count =
            MAX(prepared->parameter_count, place_number(json_array_get(places, i), PLACE_NUMBER));
    TRY(ARENA_NEW(&prepared->arena, prepared->types, prepared->parameter_count, err));
    for (size_t i = 0; i < message->type_count; i++) {
        const uint32_t oid = (uint32_t)reader_unsigned(&message->types, 4);

        prepared->types[i] = oid == OID_LEFT_OPEN ? OID_UNKNOWN : oid;
    }
    return VARVE_OK;
}

varve_status prepared_add(struct connection *connection, struct parse_message *message)
{
    struct prepared *prepared = NULL;
    json_t *statements = NULL;
    varve_status rc;

    if (!*message->name)
        prepared_drop(connection, "");
    TRY(check_room(connection, message));
    TRY(outline_read(connection, message->text, &statements));
    if (json_array_size(statements) > 1)
        TRY_DONE(FAIL(connection, "42601", "only one statement can be prepared at a time"));
    TRY_DONE(MEM_NEW(prepared, 1, &connection->error));
    prepared->outline = json_incref(json_array_get(statements, 0));
    TRY_DONE(fill(connection, message, prepared));
    prepared->next = connection->statements;
    connection->statements = prepared;
    prepared = NULL;
done:
    if (prepared)
        prepared_free(prepared);
    json_decref(statements);
    return rc;
}

static bool has_role(const json_t *place, const char *role)
{
    return strcmp(json_string_value(json_array_get(place, PLACE_ROLE)), role) == 0;
}

/* DuckDB finds the type of an item of IN, but not that of a list. */
static void put_parameter(const json_t *place, uint32_t oid, struct buf *out)
{
    const bool is_list = has_role(place, "any");

    buf_put_format(out, " %s$%zu",
                   !is_list ? ""
                   : oid    ? "= ANY ("
                            : "IN (",
                   place_number(place, PLACE_NUMBER));
    wire_type_put_cast(oid, out);
    buf_put_text(out, is_list ? ")" : " ");
}

/* A letter before a string could make it another kind of string, so there is a space. */
static void put_value(const json_t *place, const char *literal, struct buf *out)
{
    const size_t digits = *literal == '\'' ? strspn(literal + 1, "0123456789") : 0;

    /* The planner reads a count of rows only from a bare number. */
    if (has_role(place, "count") && digits && strncmp(literal + 1 + digits, "'::", 3) == 0)
        buf_put_format(out, " %.*s ", (int)digits, literal + 1);
    else
        buf_put_format(out, has_role(place, "any") ? " = ANY (%s) " : " %s ", literal);
}

/* Adds the statement, or a cursor's query, with each parameter's literal; or without `literals`,
 * with the cast of each whose type is known. */
static varve_status put_text(struct connection *connection, const struct prepared *prepared,
                             struct buf *literals, struct buf *out)
{
    const json_t *places = json_object_get(prepared->outline, "parameters");
    const bool is_cursor = outline_has(prepared->outline, "kind", "declare");
    size_t copied = outline_number(prepared->outline, is_cursor ? "query" : "start");

    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *place = json_array_get(places, i);
        const size_t index = place_number(place, PLACE_NUMBER) - 1;

        buf_put(out, prepared->text + copied, place_number(place, PLACE_START) - copied);
        copied = place_number(place, PLACE_END);
        if (literals)
            put_value(place, buf_text(&literals[index]), out);
        else
            put_parameter(place, prepared->types[index], out);
        if (out->length > MOST_TEXT_BYTES)
            return refuse_length(connection);
    }
    buf_put(out, prepared->text + copied, outline_number(prepared->outline, "end") - copied);
    return buf_check(out, &connection->error);
}

static void adopt_types(struct prepared *prepared, const struct encoder *inferred)
{
    const json_t *places = json_object_get(prepared->outline, "parameters");

    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *place = json_array_get(places, i);
        const size_t index = place_number(place, PLACE_NUMBER) - 1;

        if (prepared->types[index] || index >= inferred->count)
            continue;
        prepared->types[index] = inferred->fields[index].oid;
        if (has_role(place, "any"))
            prepared->types[index] = wire_type_find(prepared->types[index])->array_oid;
    }
    prepared->is_described = true;
}

static bool can_be_described(const struct prepared *prepared)
{
    const outline *statement = prepared->outline;

    if (outline_has(statement, "kind", "read") ||
        json_is_true(json_object_get(statement, "gives_rows")))
        return true;
    return json_array_size(json_object_get(statement, "parameters")) > 0;
}

varve_status prepared_describe(struct connection *connection, struct prepared *prepared)
{
    varve_error *err = &connection->error;
    struct ArrowSchema parameters = {0};
    struct encoder inferred = {0};
    struct buf text = {0};
    varve_status rc;

    if (!can_be_described(prepared))
        return VARVE_OK;
    portals_set_aside(connection);
    forget_columns(prepared);
    TRY_DONE(put_text(connection, prepared, NULL, &text));
    TRY_DONE(
        varve_sql_describe(connection->sql, buf_text(&text), &parameters, &prepared->columns, err));
    if (!outline_has(prepared->outline, "kind", "declare"))
        TRY_DONE(encoder_init(&prepared->encoder, &prepared->columns, err));
    TRY_DONE(encoder_init(&inferred, &parameters, err));
    adopt_types(prepared, &inferred);
done:
    encoder_reset(&inferred);
    if (parameters.release)
        parameters.release(&parameters);
    buf_reset(&text);
    return rc;
}

static bool is_boolean(struct slice text)
{
    return ascii_is_word(text, "t") || ascii_is_word(text, "true") || ascii_is_word(text, "f") ||
           ascii_is_word(text, "false");
}

/* Most text without a type can take that of its place, as any literal does. A number could be
 * rounded there, bytes and arrays be misread, a boolean be refused, and a time be shifted by its
 * offset. */
static bool needs_description(const struct prepared *prepared, const struct bind_message *message)
{
    struct reader values = message->values;
    double number;

    for (size_t i = 0; !prepared->is_described && i < message->value_count; i++) {
        const struct slice value = reader_value(&values);

        if (!prepared->types[i] && value.length &&
            (formats_is_binary(message->value_formats, i) || value.data[0] == '\\' ||
             value.data[0] == '{' || is_boolean(value) ||
             value_without_offset(value).length < value.length ||
             double_parse(ascii_trim(value), &number)))
            return true;
    }
    return false;
}

static varve_status put_literal(struct connection *connection, uint32_t oid, bool is_binary,
                                struct slice value, struct buf *out)
{
    varve_error *err = &connection->error;
    struct buf text = {0};
    varve_status rc;

    if (is_binary && value.data) {
        TRY_DONE(with_state(connection, "22P03",
                            value_put_text(oid ? oid : OID_TEXT, value, &text, err)));
        value = slice_of(buf_text(&text), text.length);
    }
    TRY_DONE(with_state(connection, "22P02", value_put_literal(oid, value, out, err)));
    rc = buf_check(out, err);
done:
    buf_reset(&text);
    return rc;
}

static varve_status put_bound_text(struct connection *connection, const struct prepared *prepared,
                                   struct bind_message *message, struct buf *out)
{
    struct buf *literals;
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(literals, message->value_count, &connection->error));
    for (size_t i = 0; rc == VARVE_OK && i < message->value_count; i++) {
        rc = put_literal(connection, prepared->types[i],
                         formats_is_binary(message->value_formats, i),
                         reader_value(&message->values), &literals[i]);
        if (rc != VARVE_OK)
            error_prefix(&connection->error, "parameter $%zu", i + 1);
    }
    if (rc == VARVE_OK)
        rc = put_text(connection, prepared, literals, out);
    for (size_t i = 0; i < message->value_count; i++)
        buf_reset(&literals[i]);
    mem_free(literals);
    return rc;
}

static varve_status keep_promises(const struct prepared *prepared, struct formats formats,
                                  struct portal *portal, varve_error *err)
{
    uint32_t *types;

    portal->formats.codes = slice_of(
        arena_copy(&portal->arena, formats.codes.data, formats.codes.length), formats.codes.length);
    if (!portal->formats.codes.data)
        return error_no_memory(err);
    if (!prepared->has_promised || !prepared->encoder.count)
        return VARVE_OK;
    TRY(ARENA_NEW(&portal->arena, types, prepared->encoder.count, err));
    for (size_t i = 0; i < prepared->encoder.count; i++)
        types[i] = prepared->encoder.fields[i].oid;
    portal->promised = types;
    portal->promised_count = prepared->encoder.count;
    return VARVE_OK;
}

varve_status prepared_bind(struct connection *connection, struct bind_message *message)
{
    struct prepared *prepared = prepared_find(connection, message->statement);
    struct portal *portal = NULL;
    struct buf text = {0};
    varve_status rc;

    if (!prepared)
        return FAIL(connection, "26000", "no statement was prepared as \"%.80s\"",
                    message->statement);
    if (message->value_count != prepared->parameter_count)
        return FAIL(connection, "08P01", "%zu values were given for %zu parameters",
                    message->value_count, prepared->parameter_count);
    if (!*message->portal)
        portal_drop(connection, portal_find(connection, ""));
    if (message->values.rest.length > MOST_TEXT_BYTES)
        return refuse_length(connection);
    if (needs_description(prepared, message))
        TRY(prepared_describe(connection, prepared));
    TRY_DONE(put_bound_text(connection, prepared, message, &text));
    TRY_DONE(portal_add(connection, message->portal, buf_slice(&text), prepared->outline, &portal));
    rc = keep_promises(prepared, message->result_formats, portal, &connection->error);
    if (rc != VARVE_OK)
        portal_drop(connection, portal);
done:
    buf_reset(&text);
    return rc;
}
