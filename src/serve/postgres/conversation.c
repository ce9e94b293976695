/* The messages of a client that has logged in. */
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/postgres/postgres.h"

static varve_status finish_reading(struct connection *connection, const struct reader *reader)
{
    return with_state(connection, "08P01", reader_finish(reader, "a message", &connection->error));
}

static void start_clock(struct connection *connection)
{
    const int64_t timeout_ms = varve_sql_statement_timeout_ms(connection->sql);

    connection->statement_deadline_us = timeout_ms ? monotonic_us() + timeout_ms * US_PER_MS : 0;
}

static void report_failure(struct connection *connection)
{
    if (connection->has_committed_part)
        message_put_report(&connection->out, "WARNING", "01000",
                           "some statements before the one that failed are committed, since a "
                           "transaction holds only changes to the rows of one table");
    connection_report(connection, "ERROR");
    connection->statement_deadline_us = 0;
    connection->is_cancelled = false;
    varve_sql_fail_transaction(connection->sql);
    status_ignore(implicit_end(connection, false));
}

static void put_ready(struct connection *connection)
{
    const varve_sql_transaction_state state = varve_sql_transaction_status(connection->sql);
    const size_t place = message_begin(&connection->out, 'Z');

    buf_put_byte(&connection->out, (uint8_t) "ITE"[state]);
    message_end(&connection->out, place);
    connection->has_committed_part = false;
    if (state == VARVE_SQL_TRANSACTION_NONE)
        portals_drop(connection, NULL, true);
}

static varve_status run_statement(struct connection *connection, const char *text,
                                  outline *statement, bool is_last)
{
    const size_t start = outline_number(statement, "start");
    struct portal *portal;

    start_clock(connection);
    TRY(portal_add(connection, "", slice_of(text + start, outline_number(statement, "end") - start),
                   statement, &portal));
    if (outline_has(statement, "kind", "declare"))
        portal->text += outline_number(statement, "query") - start;
    return execute_portal(connection, portal, 0, true, is_last);
}

static varve_status on_query(struct connection *connection, struct reader *reader)
{
    /* A COPY among the statements reads on, past this message. */
    char *text = mem_strdup(reader_text(reader));
    json_t *statements = NULL;
    varve_status rc;

    TRY_DONE(text ? finish_reading(connection, reader) : error_no_memory(&connection->error));
    TRY_DONE(outline_read(connection, text, &statements));
    prepared_drop(connection, "");
    if (!json_array_size(statements))
        message_put_empty(&connection->out, 'I');
    for (size_t i = 0, count = json_array_size(statements); i < count; i++) {
        TRY_DONE(run_statement(connection, text, json_array_get(statements, i), i + 1 == count));
        TRY_DONE(link_offer(connection));
    }
    rc = implicit_end(connection, true);
done:
    json_decref(statements);
    mem_free(text);
    return rc;
}

static varve_status on_parse(struct connection *connection, struct reader *reader)
{
    struct parse_message message;

    TRY(with_state(connection, "08P01",
                   message_read_parse(reader->rest, &message, &connection->error)));
    TRY(prepared_add(connection, &message));
    message_put_empty(&connection->out, '1');
    return VARVE_OK;
}

static varve_status on_bind(struct connection *connection, struct reader *reader)
{
    struct bind_message message;

    TRY(with_state(connection, "08P01",
                   message_read_bind(reader->rest, &message, &connection->error)));
    TRY(prepared_bind(connection, &message));
    message_put_empty(&connection->out, '2');
    return VARVE_OK;
}

static varve_status describe_statement(struct connection *connection, const char *name)
{
    struct prepared *prepared = prepared_find(connection, name);
    struct buf *out = &connection->out;

    if (!prepared)
        return FAIL(connection, "26000", "no statement was prepared as \"%.80s\"", name);
    TRY(prepared_describe(connection, prepared));

    const size_t place = message_begin(out, 't');
    put_integer(out, prepared->parameter_count, 2);
    for (size_t i = 0; i < prepared->parameter_count; i++)
        put_integer(out, prepared->types[i] ? prepared->types[i] : OID_TEXT, 4);
    message_end(out, place);

    const struct portal *cursor =
        outline_has(prepared->outline, "kind", "fetch")
            ? portal_find(connection, outline_text(prepared->outline, "name"))
            : NULL;
    encoder_put_description(cursor ? &cursor->encoder : &prepared->encoder, (struct formats){0},
                            out);
    prepared->has_promised = !cursor;
    return VARVE_OK;
}

static varve_status find_portal(struct connection *connection, const char *name,
                                struct portal **out)
{
    *out = portal_find(connection, name);
    return *out ? VARVE_OK : FAIL(connection, "34000", "there is no portal \"%.80s\"", name);
}

static varve_status read_subject(struct connection *connection, struct reader *reader,
                                 bool *is_portal, const char **name)
{
    const uint64_t kind = reader_unsigned(reader, 1);

    *is_portal = kind == 'P';
    *name = reader_text(reader);
    reader->has_failed |= kind != 'P' && kind != 'S';
    return finish_reading(connection, reader);
}

static varve_status on_describe(struct connection *connection, struct reader *reader)
{
    struct portal *portal;
    const char *name;
    bool is_portal;

    TRY(read_subject(connection, reader, &is_portal, &name));
    if (!is_portal)
        return describe_statement(connection, name);
    TRY(find_portal(connection, name, &portal));
    start_clock(connection);
    return execute_describe(connection, portal);
}

static varve_status on_execute(struct connection *connection, struct reader *reader)
{
    const char *name = reader_text(reader);
    const int64_t most = reader_signed(reader, 4);
    struct portal *portal;

    TRY(finish_reading(connection, reader));
    TRY(find_portal(connection, name, &portal));
    start_clock(connection);
    return execute_portal(connection, portal, (uint64_t)MAX(most, 0), false,
                          link_peek(connection) == 'S');
}

static varve_status on_close(struct connection *connection, struct reader *reader)
{
    const char *name;
    bool is_portal;

    TRY(read_subject(connection, reader, &is_portal, &name));
    if (is_portal)
        portal_drop(connection, portal_find(connection, name));
    else
        prepared_drop(connection, name);
    message_put_empty(&connection->out, '3');
    return VARVE_OK;
}

static varve_status on_message(struct connection *connection, char type, struct reader *reader)
{
    switch (type) {
    case 'Q':
        return on_query(connection, reader);
    case 'P':
        return on_parse(connection, reader);
    case 'B':
        return on_bind(connection, reader);
    case 'D':
        return on_describe(connection, reader);
    case 'E':
        return on_execute(connection, reader);
    case 'C':
        return on_close(connection, reader);
    case 'S':
        return implicit_end(connection, true);
    case 'H':
        return link_flush(connection);
    case 'F':
        return FAIL(connection, "0A000", "a function can be called only in a query");
    case 'd': /* The rest of a COPY that has failed, like the next two. */
    case 'c':
    case 'f':
        return VARVE_OK;
    default:
        connection->is_broken = true;
        return FAIL(connection, "08P01", "the protocol has no message of type %d", type);
    }
}

varve_status conversation_run(struct connection *connection)
{
    bool is_skipping = false; /* After a failure, until a Sync. */
    bool is_ready = true;

    for (;;) {
        struct reader reader = {0};
        char type;

        if (is_ready)
            put_ready(connection);
        TRY(link_offer(connection));
        TRY(link_read(connection, &type, &reader.rest));
        if (type == 'X')
            return VARVE_OK;
        TRY(login_check(connection));

        /* A request to cancel that found the connection idle came too late. */
        if (is_ready)
            connection->is_cancelled = false;
        connection->statement_deadline_us = 0;
        is_skipping &= type != 'S';
        is_ready = !is_skipping && (type == 'Q' || type == 'S' || type == 'F');
        if (is_skipping || on_message(connection, type, &reader) == VARVE_OK)
            continue;
        if (connection->is_broken)
            return connection->error.code;
        report_failure(connection);
        is_skipping = !is_ready;
    }
}
