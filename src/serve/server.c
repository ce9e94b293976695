/* Starting and stopping the server's parts, and running the lake's bindings. */
#include "base/mem.h"
#include "base/sized.h"
#include "base/time_text.h"
#include "serve/http/influx.h"
#include "serve/serve.h"
#include "serve/sessions.h"
#include "varve_stream.h"

/* Handlers wait for the store when they create or change a table. */
#define FEWEST_WORKERS 4

#define BINDINGS_LOOK_US (2 * US_PER_SECOND)
#define BINDINGS_RETRY_US US_PER_MINUTE

static void log_event(void *context, const char *text)
{
    varve_server *server = context;
    json_t *event = json_loads(text, 0, NULL);
    const char *binding;
    const char *kind;
    const char *message;

    if (json_unpack(event, "{ss ss ss}", "binding", &binding, "event", &kind, "message",
                    &message) == 0 &&
        strcmp(kind, "commit") != 0) {
        server->counts.binding_failures +=
            strcmp(kind, "failed") == 0 || strcmp(kind, "retry") == 0;
        log_line(&server->log, "binding %s: %s", binding, message);
    }
    json_decref(event);
}

/* A run takes up new bindings by itself, but ends when there is none, or all have failed. */
static void *run_bindings(void *context)
{
    varve_server *server = context;
    const varve_binding_run_options options = {
        .struct_size = sizeof options,
        .source_settings = server->source_settings,
        .source_setting_count = server->source_setting_count,
        .progress = chore_progress(&server->bindings),
        .on_event = log_event,
        .on_event_context = server,
    };
    int64_t pause_us;
    varve_error err;

    do {
        char *report;
        const varve_status rc = varve_binding_run(server->lake, NULL, 0, &options, &report, &err);
        const bool has_none = !report && rc == VARVE_NOT_FOUND;

        /* With a report, the events have told of it. */
        if (rc != VARVE_OK && !report && !has_none)
            log_line(&server->log, "run the bindings: %s", err.message);
        pause_us = rc == VARVE_OK || has_none ? BINDINGS_LOOK_US : BINDINGS_RETRY_US;
        varve_free(report);
    } while (chore_rest(&server->bindings, pause_us));
    return NULL;
}

static varve_status read_options(varve_server *server, const varve_server_options *given,
                                 varve_error *err)
{
    struct json_reader copier = {&server->arena, err};
    varve_server_options options;

    TRY(options_read(given, &options, sizeof options, err));
    server->log.write = options.on_log;
    server->log.context = options.on_log_context;
    server->source_setting_count = options.source_setting_count;
    TRY(ARENA_NEW(&server->arena, server->source_settings, options.source_setting_count, err));
    for (size_t i = 0; i < options.source_setting_count; i++) {
        const varve_property *setting =
            options.source_settings ? &options.source_settings[i] : NULL;

        if (!setting || !setting->name || !setting->value)
            return error_set(err, VARVE_INVALID, "a source setting lacks its name or its value");
        server->source_settings[i] = (varve_property){json_read_keep(&copier, setting->name),
                                                      json_read_keep(&copier, setting->value)};
    }
    TRY(copier.status);
    return serve_settings_read(options.settings, options.setting_count, &server->arena,
                               &server->settings, err);
}

static varve_status open_parts(varve_server *server, varve_error *err)
{
    const struct serve_settings *settings = &server->settings;
    const unsigned workers = MAX(FEWEST_WORKERS, 2 * varve_lake_threads(server->lake));
    int64_t mark;

    if (settings->http)
        TRY(http_open(server, &server->http, err));
    if (settings->postgres)
        TRY(postgres_open(server, &server->postgres, err));
    if ((settings->http || settings->postgres) && !settings->no_auth)
        TRY(keyring_open(server->lake, &server->log, &server->keyring, err));
    if (!settings->read_only)
        TRY(tender_new(server, &server->tender, err));
    TRY(influx_new((size_t)settings->max_columns, &server->influx, err));
    TRY(sessions_new(&server->sessions, err));

    /* A journal pins the lake itself, to the warehouse that it has served. */
    if (!settings->journal)
        TRY(varve_lake_pin(server->lake, !settings->read_only, &mark, err));
    TRY(tables_open(server, &server->tables, err));
    return pool_new(workers + 1, &server->workers, err);
}

static varve_status start_parts(varve_server *server, varve_error *err)
{
    if (server->http)
        TRY(http_start(server->http, err));
    if (server->postgres)
        TRY(postgres_start(server->postgres, err));
    if (server->settings.read_only)
        return VARVE_OK;
    TRY(tender_start(server->tender, err));
    return chore_start(&server->bindings, run_bindings, server, err);
}

static varve_status provide_token(varve_server *server, varve_error *err)
{
    if (!server->keyring || !keyring_is_empty(server->keyring))
        return VARVE_OK;
    if (!server->settings.read_only)
        return tokens_add_first(server->lake, &server->first_token, err);
    log_line(&server->log, "the lake has no token, so nobody gets in until 'varve token add'");
    return VARVE_OK;
}

varve_status varve_server_open(varve_lake *lake, const varve_server_options *options,
                               varve_server **out, varve_error *err)
{
    varve_server *server;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(server, 1, err));
    server->lake = varve_lake_retain(lake);
    pthread_mutex_init(&server->log.lock, NULL);
    TRY_DONE(read_options(server, options, err));
    TRY_DONE(open_parts(server, err));
    TRY_DONE(start_parts(server, err));

    /* Last, so that a start that fails leaves no token that nobody has seen. */
    TRY_DONE(provide_token(server, err));
    *out = server;
    server = NULL;
done:
    status_ignore(varve_server_close(server, NULL));
    return rc;
}

varve_status varve_server_close(varve_server *server, varve_error *err)
{
    if (!server)
        return VARVE_OK;

    /* The bindings commit what they hold meanwhile. */
    server->bindings.is_stopping = true;
    sessions_stop(server->sessions);
    http_drain(server->http);
    postgres_close(server->postgres);
    tender_stop(server->tender);

    const varve_status rc = tables_close(server->tables, err);
    http_close(server->http);
    chore_stop(&server->bindings);
    pool_free(server->workers);
    tender_free(server->tender);
    sessions_free(server->sessions);
    influx_free(server->influx);
    keyring_close(server->keyring);
    varve_lake_close(server->lake);
    pthread_mutex_destroy(&server->log.lock);
    arena_reset(&server->arena);
    mem_free(server->first_token);
    mem_free(server);
    return rc;
}

const char *varve_server_address(const varve_server *server, const char *protocol)
{
    if (server->postgres && protocol && strcmp(protocol, "postgres") == 0)
        return postgres_address(server->postgres);
    return server->http && protocol && strcmp(protocol, "http") == 0 ? http_address(server->http)
                                                                     : NULL;
}

const char *varve_server_first_token(const varve_server *server)
{
    return server->first_token;
}
