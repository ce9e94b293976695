/* Carries out a portal's statement.
 *
 * PostgreSQL makes one transaction of the statements of a Query, or of those before a Sync. Ours
 * can write to one table, so a run of changes to one table is one, with the queries among them. So
 * is a DROP with a CREATE of the same name. */
#include <inttypes.h>
#include <strings.h>

#include "base/mem.h"
#include "serve/postgres/postgres.h"

static bool is_kind(const struct portal *portal, const char *kind)
{
    return outline_has(portal->outline, "kind", kind);
}

static bool is_command(const struct portal *portal, const char *command)
{
    return outline_has(portal->outline, "command", command);
}

static varve_sql_transaction_state transaction_state(const struct connection *connection)
{
    return varve_sql_transaction_status(connection->sql);
}

varve_status execute_read_outcome(struct connection *connection, uint64_t *rows)
{
    static const char *const warnings[][2] = {
        {"warning", ""},
        {"maintenance_error", "the rows are committed, but their upkeep failed: "},
        {"rows_superseded", "rows that another of the same key replaced: "},
        {"rows_future", "rows far in the future: "},
        {"rows_expired", "rows past the table's retention: "},
    };
    char *text;

    TRY(varve_sql_stats(connection->sql, &text, &connection->error));

    json_t *stats = json_loads(text, 0, NULL);
    varve_free(text);
    *rows = outline_number(stats, "rows_changed");
    for (size_t i = 0; i < COUNT_OF(warnings); i++) {
        const json_t *value = json_object_get(stats, warnings[i][0]);
        varve_error warning;

        if (json_is_string(value))
            error_write(&warning, VARVE_INVALID, "%s%s", warnings[i][1], json_string_value(value));
        else if (value)
            error_write(&warning, VARVE_INVALID, "%s%lld", warnings[i][1],
                        json_integer_value(value));
        if (value)
            message_put_report(&connection->out, "WARNING", "01000", warning.message);
    }
    json_decref(stats);
    return stats ? VARVE_OK : error_no_memory(&connection->error);
}

varve_status implicit_begin(struct connection *connection, const char *table)
{
    if (!table || transaction_state(connection) != VARVE_SQL_TRANSACTION_NONE)
        return VARVE_OK;
    connection->implicit_table = mem_strdup(table);
    return connection->implicit_table ? connection_run(connection, "BEGIN")
                                      : error_no_memory(&connection->error);
}

varve_status implicit_end(struct connection *connection, bool commits)
{
    uint64_t rows;

    if (!connection->implicit_table)
        return VARVE_OK;
    mem_free(connection->implicit_table);
    connection->implicit_table = NULL;
    connection->implicit_drops = false;
    if (commits && transaction_state(connection) == VARVE_SQL_TRANSACTION_FAILED) {
        TRY(connection_run(connection, "ROLLBACK"));
        return FAIL(connection, "25P02", "a statement failed, so those before it were rolled back");
    }
    TRY(connection_run(connection, commits ? "COMMIT" : "ROLLBACK"));
    return commits ? execute_read_outcome(connection, &rows) : VARVE_OK;
}

static bool is_any_command(const struct portal *portal, const char *const *commands)
{
    while (*commands && !is_command(portal, *commands))
        commands++;
    return *commands != NULL;
}

/* Whether the statement cannot be part of the implicit transaction. */
static varve_status check_leaves(struct connection *connection, const struct portal *portal,
                                 const char *table, bool *out)
{
    static const char *const staying[] = {"EXPLAIN",  "PREPARE",   "RELEASE", "RESET",
                                          "ROLLBACK", "SAVEPOINT", "SET",     NULL};
    bool is_same = table && strcmp(table, connection->implicit_table) == 0;

    if (table && !is_same) {
        portals_set_aside(connection);
        TRY(varve_sql_is_same_table(connection->sql, connection->implicit_table, table, &is_same,
                                    &connection->error));
    }
    *out = table ? !is_same
                 : is_kind(portal, "discard") ||
                       (is_kind(portal, "other") && !is_any_command(portal, staying));
    return VARVE_OK;
}

static varve_status commit_part(struct connection *connection)
{
    TRY(implicit_end(connection, true));
    connection->has_committed_part = true;
    return VARVE_OK;
}

/* Settles the transaction that the statement is to be part of. */
static varve_status enter(struct connection *connection, struct portal *portal, bool is_last)
{
    const bool recovers = is_command(portal, "COMMIT") || is_command(portal, "ROLLBACK");
    const bool ends = recovers && !json_is_true(json_object_get(portal->outline, "is_partial"));
    const char *table = is_kind(portal, "copy-out") ? NULL : outline_text(portal->outline, "table");
    const char *drops = outline_text(portal->outline, "drops");
    const char *creates = outline_text(portal->outline, "creates");
    bool leaves = false;

    if (transaction_state(connection) == VARVE_SQL_TRANSACTION_FAILED && !recovers)
        return FAIL(connection, "25P02",
                    "current transaction is aborted, commands ignored until "
                    "end of transaction block");
    if (connection->implicit_drops && creates &&
        strcasecmp(creates, connection->implicit_table) == 0)
        return VARVE_OK;
    if (connection->implicit_drops && !ends)
        TRY(commit_part(connection));
    if (ends || is_command(portal, "BEGIN") || is_command(portal, "START TRANSACTION")) {
        connection->implicit_drops = false;
        mem_free(connection->implicit_table);
        connection->implicit_table = NULL;
    }
    if (ends)
        portals_drop(connection, portal, true);
    if (connection->implicit_table)
        TRY(check_leaves(connection, portal, table, &leaves));
    if (leaves)
        TRY(commit_part(connection));
    if (is_last)
        return VARVE_OK;
    TRY(implicit_begin(connection, drops ? drops : table));
    connection->implicit_drops = drops && connection->implicit_table;
    return VARVE_OK;
}

static varve_status find_cursor(struct connection *connection, const struct portal *portal,
                                struct portal **out)
{
    const char *name = outline_text(portal->outline, "name");

    *out = portal_find(connection, name);
    if (!*out || *out == portal || (!is_kind(portal, "close") && !(*out)->has_run))
        return FAIL(connection, "34000", "there is no cursor \"%.80s\"", name);
    if (is_kind(portal, "fetch") && !formats_fit(portal->formats, (*out)->encoder.count))
        return FAIL(connection, "08P01", "the formats do not fit the cursor's columns");
    return VARVE_OK;
}

/* Without running it. */
static varve_status describe_change(struct connection *connection, const struct portal *portal)
{
    varve_error *err = &connection->error;
    struct ArrowSchema columns = {0};
    struct encoder encoder = {0};

    portals_set_aside(connection);
    TRY(varve_sql_describe(connection->sql, portal->text, NULL, &columns, err));

    varve_status rc = encoder_init(&encoder, &columns, err);
    if (rc == VARVE_OK && !formats_fit(portal->formats, encoder.count))
        rc = FAIL(connection, "08P01", "the formats do not fit the %zu columns", encoder.count);
    if (rc == VARVE_OK)
        encoder_put_description(&encoder, portal->formats, &connection->out);
    encoder_reset(&encoder);
    columns.release(&columns);
    return rc;
}

/* A query is started, which costs less than to bind it twice. */
varve_status execute_describe(struct connection *connection, struct portal *portal)
{
    struct portal *source = portal;

    if (is_kind(portal, "fetch")) {
        TRY(find_cursor(connection, portal, &source));
    } else if (!portal->has_run && is_kind(portal, "read")) {
        TRY(enter(connection, portal, true));
        TRY(portal_start(connection, portal, portal->text));
    } else if (!portal->has_run && json_is_true(json_object_get(portal->outline, "gives_rows"))) {
        return describe_change(connection, portal);
    }
    if (source->failure.code && !source->batch_count)
        return error_copy(&connection->error, &source->failure);
    encoder_put_description(&source->encoder, portal->formats, &connection->out);
    return VARVE_OK;
}

static varve_status declare(struct connection *connection, const struct portal *portal)
{
    const bool holds = json_is_true(json_object_get(portal->outline, "hold"));
    json_t *query = json_pack("{ssss}", "kind", "read", "command", "SELECT");
    struct portal *cursor = NULL;
    varve_status rc;

    if (!holds && transaction_state(connection) == VARVE_SQL_TRANSACTION_NONE)
        TRY_DONE(FAIL(connection, "25P01", "a cursor needs a transaction, or WITH HOLD"));
    if (!*outline_text(portal->outline, "name"))
        TRY_DONE(FAIL(connection, "42601", "a cursor needs a name"));
    TRY_DONE(portal_add(connection, outline_text(portal->outline, "name"), slice_of_text(""), query,
                        &cursor));
    cursor->outlasts_transaction = holds;
    rc = portal_start(connection, cursor, portal->text);
    if (rc != VARVE_OK)
        portal_drop(connection, cursor);
done:
    json_decref(query);
    return rc;
}

static varve_status close_cursors(struct connection *connection, const struct portal *portal)
{
    struct portal *cursor;

    if (!outline_text(portal->outline, "name")) {
        portals_drop(connection, portal, false);
        return VARVE_OK;
    }
    TRY(find_cursor(connection, portal, &cursor));
    portal_drop(connection, cursor);
    return VARVE_OK;
}

static varve_status move(struct connection *connection, const struct portal *portal, uint64_t *rows)
{
    struct portal *cursor;

    TRY(find_cursor(connection, portal, &cursor));
    return portal_skip(connection, cursor, outline_number(portal->outline, "count"), rows);
}

/* The session has statements of its own, from PREPARE. */
static varve_status deallocate(struct connection *connection, const struct portal *portal)
{
    const char *name = outline_text(portal->outline, "name");
    const bool is_ours = name && prepared_find(connection, name);

    prepared_drop(connection, name);
    return is_ours ? VARVE_OK : connection_run(connection, portal->text);
}

static void put_complete(struct connection *connection, const char *command, const uint64_t *rows)
{
    struct buf *out = &connection->out;
    const size_t place = message_begin(out, 'C');

    buf_put_text(out, command);
    if (rows)
        buf_put_format(out, "%s %" PRIu64, strcmp(command, "INSERT") == 0 ? " 0" : "", *rows);
    buf_put_byte(out, 0);
    message_end(out, place);
}

static varve_status discard(struct connection *connection)
{
    if (transaction_state(connection) != VARVE_SQL_TRANSACTION_NONE)
        return FAIL(connection, "25001", "DISCARD ALL cannot run inside a transaction block");

    const varve_status rc = login_open_session(connection);
    connection->is_broken |= rc != VARVE_OK;
    TRY(rc);
    put_complete(connection, "DISCARD ALL", NULL);
    return login_report_settings(connection);
}

static varve_status send_rows(struct connection *connection, struct portal *source,
                              struct formats formats, uint64_t most, bool describes, uint64_t *rows)
{
    source->encoder.formats = formats;
    if (describes && source->encoder.count)
        encoder_put_description(&source->encoder, formats, &connection->out);
    return portal_send(connection, source, most, rows);
}

static bool is_definition(const struct portal *portal)
{
    const char *command = outline_text(portal->outline, "command");

    return !strncmp(command, "CREATE", strlen("CREATE")) ||
           !strncmp(command, "ALTER", strlen("ALTER")) || !strncmp(command, "DROP", strlen("DROP"));
}

/* Runs the statement, and leaves any rows to be sent. */
static varve_status start(struct connection *connection, struct portal *portal, uint64_t *rows)
{
    if (is_kind(portal, "copy-out"))
        return copy_out(connection, portal, rows);
    if (is_kind(portal, "copy-in"))
        return copy_in(connection, portal->outline, rows);
    if (is_kind(portal, "declare"))
        return declare(connection, portal);
    if (is_kind(portal, "close"))
        return close_cursors(connection, portal);
    if (is_kind(portal, "move"))
        return move(connection, portal, rows);
    if (is_kind(portal, "deallocate"))
        return deallocate(connection, portal);
    if (is_kind(portal, "fetch"))
        return VARVE_OK;
    TRY(portal_start(connection, portal, portal->text));
    if (is_kind(portal, "read"))
        return VARVE_OK;
    TRY(execute_read_outcome(connection, rows));
    return is_kind(portal, "other") ? login_report_settings(connection) : VARVE_OK;
}

varve_status execute_portal(struct connection *connection, struct portal *portal, uint64_t most,
                            bool is_simple, bool is_last)
{
    const bool had_failed = transaction_state(connection) == VARVE_SQL_TRANSACTION_FAILED;
    const bool is_counted =
        is_kind(portal, "change") || is_kind(portal, "move") || is_command(portal, "COPY");
    struct portal *source = portal;
    uint64_t changed = 0;
    uint64_t sent = 0;

    if (!portal->outline) {
        message_put_empty(&connection->out, 'I');
        return VARVE_OK;
    }
    if (!portal->has_run || had_failed)
        TRY(enter(connection, portal, is_last));
    if (is_kind(portal, "discard"))
        return discard(connection);
    if (!portal->has_run) {
        portal->has_run = true;
        TRY(start(connection, portal, &changed));
        connection->has_committed_part |=
            transaction_state(connection) == VARVE_SQL_TRANSACTION_NONE && is_definition(portal);
    }
    if (is_kind(portal, "fetch")) {
        TRY(find_cursor(connection, portal, &source));
        most = outline_number(portal->outline, "count");
    }
    if (!is_kind(portal, "copy-out"))
        TRY(send_rows(connection, source, portal->formats, most, is_simple, &sent));
    if (most && sent == most && source == portal) {
        message_put_empty(&connection->out, 's');
        return VARVE_OK;
    }

    /* The last statement's tag says that all is durable. */
    if (is_last)
        TRY(implicit_end(connection, true));
    if (connection->implicit_drops && outline_text(portal->outline, "creates"))
        TRY(commit_part(connection));
    if (is_counted)
        put_complete(connection, outline_text(portal->outline, "command"),
                     changed ? &changed : &sent);
    else if (source != portal || (portal->encoder.count && !is_command(portal, "SHOW") &&
                                  !is_command(portal, "EXPLAIN")))
        put_complete(connection, source != portal ? "FETCH" : "SELECT", &sent);
    else
        put_complete(connection, had_failed ? "ROLLBACK" : outline_text(portal->outline, "command"),
                     NULL);
    return VARVE_OK;
}
