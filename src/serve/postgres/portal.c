/* Portals, which are also cursors: a statement with its values, and the rows that it has left. */
#include "base/mem.h"
#include "base/runtime.h"
#include "serve/postgres/postgres.h"

#define MOST_PORTALS 256

struct portal *portal_find(struct connection *connection, const char *name)
{
    struct portal *each = connection->portals;

    while (each && strcmp(each->name, name) != 0)
        each = each->next;
    return each;
}

static void drop_batches(struct portal *portal)
{
    for (size_t i = portal->first_batch; i < portal->batch_count; i++)
        portal->batches[i].release(&portal->batches[i]);
    portal->first_batch = portal->batch_count = portal->held_bytes = 0;
}

static void end_stream(struct portal *portal)
{
    if (portal->stream.release)
        portal->stream.release(&portal->stream);
}

void portal_drop(struct connection *connection, struct portal *portal)
{
    struct portal **link = &connection->portals;

    if (!portal)
        return;
    while (*link != portal)
        link = &(*link)->next;
    *link = portal->next;
    drop_batches(portal);
    end_stream(portal);
    encoder_reset(&portal->encoder);
    if (portal->schema.release)
        portal->schema.release(&portal->schema);
    json_decref(portal->outline);
    arena_reset(&portal->arena);
    mem_free(portal->batches);
    mem_free(portal);
}

void portals_drop(struct connection *connection, const struct portal *kept, bool keeps_held)
{
    for (struct portal *each = connection->portals, *next; each; each = next) {
        next = each->next;
        if (each != kept && !(keeps_held && each->outlasts_transaction))
            portal_drop(connection, each);
    }
}

static size_t held_bytes(const struct connection *connection)
{
    size_t bytes = 0;

    for (const struct portal *each = connection->portals; each; each = each->next)
        bytes += each->held_bytes + each->arena.bytes + outline_bytes(each->outline);
    return bytes;
}

varve_status portal_add(struct connection *connection, const char *name, struct slice text,
                        outline *statement, struct portal **out)
{
    struct portal *portal = portal_find(connection, name);
    size_t count = 0;

    *out = NULL;
    if (portal && *name)
        return FAIL(connection, "42P03", "there is a cursor \"%.80s\" already", name);
    portal_drop(connection, portal);
    for (const struct portal *each = connection->portals; each; each = each->next)
        count++;
    if (*name && (count >= MOST_PORTALS ||
                  held_bytes(connection) > (size_t)connection->server->settings.max_body_bytes))
        return FAIL(connection, "54000",
                    "a connection may have %d cursors, within --max-body in all", MOST_PORTALS);
    TRY(MEM_NEW(portal, 1, &connection->error));
    portal->next = connection->portals;
    connection->portals = portal;
    portal->outline = json_incref(statement);
    portal->name = arena_strdup(&portal->arena, name);
    portal->text = arena_copy(&portal->arena, text.data, text.length);
    if (!portal->name || !portal->text) {
        portal_drop(connection, portal);
        return error_no_memory(&connection->error);
    }
    *out = portal;
    return VARVE_OK;
}

static bool is_overdue(const struct connection *connection)
{
    const int64_t deadline_us = connection->statement_deadline_us;

    return deadline_us && monotonic_us() > deadline_us;
}

varve_status connection_check_progress(struct connection *connection)
{
    if (is_overdue(connection))
        return FAIL(connection, "57014", "canceling statement due to statement timeout");
    return connection->is_cancelled
               ? FAIL(connection, "57014", "canceling statement due to user request")
               : VARVE_OK;
}

bool connection_must_stop(void *context)
{
    const struct connection *connection = context;

    return connection->is_cancelled || is_overdue(connection);
}

static varve_status run(struct connection *connection, const char *text,
                        struct ArrowArrayStream *out)
{
    portals_set_aside(connection);
    return varve_sql_query(connection->sql, text, NULL, out, &connection->error);
}

varve_status connection_run(struct connection *connection, const char *text)
{
    return run(connection, text, NULL);
}

/* Adds the next batch, or ends the stream, perhaps with the portal's failure. */
static void pull(struct connection *connection, struct portal *portal)
{
    struct ArrowArray batch = {0};

    if (MEM_GROW(portal->batches, portal->batch_capacity, portal->batch_count + 1,
                 &portal->failure) == VARVE_OK &&
        portal->stream.get_next(&portal->stream, &batch) != 0 &&
        varve_sql_status(connection->sql, &portal->failure) == VARVE_OK)
        error_write(&portal->failure, VARVE_IO, "%s",
                    portal->stream.get_last_error(&portal->stream));
    if (batch.release)
        portal->batches[portal->batch_count++] = batch;
    else
        end_stream(portal);
}

bool portals_are_streaming(const struct connection *connection)
{
    const struct portal *each = connection->portals;

    while (each && !each->stream.release)
        each = each->next;
    return each != NULL;
}

static void set_aside(struct connection *connection, struct portal *portal)
{
    const size_t most = (size_t)connection->server->settings.max_body_bytes;

    for (size_t measured = portal->first_batch;; pull(connection, portal)) {
        for (; measured < portal->batch_count; measured++)
            portal->held_bytes += encoder_measure(&portal->encoder, &portal->batches[measured]);
        if (held_bytes(connection) > most) {
            drop_batches(portal);
            end_stream(portal);
            error_write(&portal->failure, VARVE_LIMIT,
                        "another statement ran while this result had more left than --max-body; "
                        "finish it first, or use another connection");
        }
        if (!portal->stream.release)
            return;
    }
}

void portals_set_aside(struct connection *connection)
{
    for (struct portal *each = connection->portals; each; each = each->next) {
        if (each->stream.release)
            set_aside(connection, each);
    }
}

/* Whatever a column turns out to be, it can be sent as text. */
static varve_status check_promises(struct connection *connection, struct portal *portal)
{
    struct encoder *encoder = &portal->encoder;
    bool are_kept = !portal->promised || portal->promised_count == encoder->count;

    if (!formats_fit(portal->formats, encoder->count) && !portal->promised)
        return FAIL(connection, "08P01", "the formats do not fit the %zu columns", encoder->count);
    for (size_t i = 0; portal->promised && are_kept && i < encoder->count; i++)
        are_kept = encoder_promise(encoder, i, portal->promised[i]);
    if (!are_kept || !formats_fit(portal->formats, encoder->count))
        return FAIL(connection, "0A000", "cached plan must not change result type");
    return VARVE_OK;
}

varve_status portal_start(struct connection *connection, struct portal *portal, const char *text)
{
    varve_status rc;

    portal->has_run = true;
    TRY_DONE(run(connection, text, &portal->stream));
    if (portal->stream.get_schema(&portal->stream, &portal->schema) != 0)
        TRY_DONE(error_no_memory(&connection->error));
    TRY_DONE(encoder_init(&portal->encoder, &portal->schema, &connection->error));
    if (portal->encoder.count)
        TRY_DONE(check_promises(connection, portal));
done:
    if (rc != VARVE_OK || !portal->encoder.count)
        end_stream(portal);
    if (rc != VARVE_OK)
        portal->failure = connection->error;
    return rc;
}

static varve_status advance(struct connection *connection, struct portal *portal, uint64_t most,
                            bool sends, uint64_t *sent)
{
    for (*sent = 0; !most || *sent < most;) {
        if (portal->first_batch == portal->batch_count) {
            drop_batches(portal);
            if (!portal->stream.release)
                return portal->failure.code ? error_copy(&connection->error, &portal->failure)
                                            : VARVE_OK;
            pull(connection, portal);
            continue;
        }

        struct ArrowArray *batch = &portal->batches[portal->first_batch];
        const uint64_t left = (uint64_t)(batch->length - portal->next_row);
        int64_t count = (int64_t)(most ? MIN(left, most - *sent) : left);

        if (sends)
            count = encoder_put_rows(&portal->encoder, batch, portal->next_row, count,
                                     &connection->out);
        *sent += (uint64_t)count;
        portal->next_row += count;
        if (portal->next_row == batch->length) {
            batch->release(batch);
            portal->first_batch++;
            portal->next_row = 0;
        }
        TRY(link_offer(connection));
        TRY(connection_check_progress(connection));
    }
    return VARVE_OK;
}

varve_status portal_send(struct connection *connection, struct portal *portal, uint64_t most,
                         uint64_t *sent)
{
    return advance(connection, portal, most, true, sent);
}

varve_status portal_skip(struct connection *connection, struct portal *portal, uint64_t most,
                         uint64_t *skipped)
{
    return advance(connection, portal, most, false, skipped);
}
