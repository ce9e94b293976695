/* serve, and token add, ls and drop. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <varve_serve.h>

#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/source_flags.h"

struct serve_api {
    __typeof__(varve_server_open) *server_open;
    __typeof__(varve_server_close) *server_close;
    __typeof__(varve_server_address) *server_address;
    __typeof__(varve_server_first_token) *server_first_token;
    __typeof__(varve_token_add) *token_add;
    __typeof__(varve_token_list) *token_list;
    __typeof__(varve_token_drop) *token_drop;
};

static varve_status load_api(struct serve_api *api, varve_error *err)
{
#define SYMBOL(name)                                     \
    {                                                    \
        "varve_" #name, offsetof(struct serve_api, name) \
    }
    static const struct symbol symbols[] = {
        SYMBOL(server_open), SYMBOL(server_close), SYMBOL(server_address),    SYMBOL(token_add),
        SYMBOL(token_list),  SYMBOL(token_drop),   SYMBOL(server_first_token)};

    return library_load("libvarve_serve.so.0", symbols, COUNT_OF(symbols), api, err);
}

/* serve. */

/* Each is the server's setting of the same name. */
static const struct flag serve_flags[] = {
    {"http", "ADDRESS:PORT", "Where to listen, or off; 127.0.0.1:8181 at first. Port 0 picks one"},
    {"postgres", "ADDRESS:PORT", "The same for PostgreSQL's protocol; 127.0.0.1:5433 at first"},
    {"tls-cert", "FILE", "The certificate and its chain, in PEM"},
    {"tls-key", "FILE", "Its private key, in PEM"},
    {"insecure", NULL, "Listen off loopback without TLS"},
    {"hosts", "NAME,...", "Further names by which clients know the server"},
    {"no-auth", NULL, "Ask for no token; only on loopback"},
    {"read-only", NULL, "Change nothing: no writes, maintenance or bindings"},
    {"journal", "DIR", "Acknowledge rows once they are in this local folder"},
    {"commit-every", "DURATION", "How long rows stay in the journal; 5s at first"},
    {"max-body", "SIZE", "The largest body, compressed or not; 64MiB at first"},
    {"max-connections", "N", "4096 at first"},
    {"max-tables", "N", "Clients create no table in a lake that has this many; 2000 at first"},
    {"max-columns", "N", "Clients add no column to a table that has this many; 1000 at first"},
    {"max-sessions", "N", "SQL sessions at once; 64 at first"},
    {"query-timeout", "DURATION", "Stop a query that has worked this long; 1m at first"},
    {"query-memory", "SIZE", "Stop a query that needs more; 1GiB at first"},
    {"idle-timeout", "DURATION", "Close a silent connection; 2m at first"},
    {0},
};

/* systemd's journal has times of its own. */
static void show_log(void *context, const char *line)
{
    char now[VARVE_TEXT_SIZE];

    varve_format_timestamp(time(NULL), 0, now);
    if (*(const bool *)context)
        fprintf(stderr, "%sZ %s\n", now, line);
    else
        fprintf(stderr, "%s\n", line);
}

static void print_line(json_t *object)
{
    json_dumpf(must_have(object), stdout, 0);
    putchar('\n');
    json_decref(object);
}

static void announce(const struct call *call, const struct serve_api *api,
                     const varve_server *server)
{
    const char *scheme = call_has(call, "tls-cert") ? "https" : "http";
    const char *http = api->server_address(server, "http");
    const char *postgres = api->server_address(server, "postgres");
    const char *token = api->server_first_token(server);

    if (call_has(call, "json")) {
        print_line(json_pack("{ss? ss?}", "http", http, "postgres", postgres));
        if (token)
            print_line(json_pack("{ss}", "token", token));
    } else {
        if (http)
            printf("Listening on %s://%s\nOpen that in a browser for the explorer.\n", scheme,
                   http);
        if (postgres)
            printf("Listening on postgresql://%s\n", postgres);
        if (token)
            printf("\nThis admin token is shown only once:\n\n  %s\n\n", token);
        if (token && http)
            printf("A first write:\n\n"
                   "  curl '%s://%s/api/tables/plant.sensor/rows?series-key=device' "
                   "-H 'Authorization: Bearer %s' -H 'Content-Type: application/json' "
                   "-d '{\"device\": \"pump-7\", \"value\": 1.5}'\n\n",
                   scheme, http, token);
    }
    fflush(stdout);
}

/* The usual 1,024 would leave room for few clients. */
static void allow_more_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static varve_status serve(struct call *call, const struct settings *source, varve_error *err)
{
    bool shows_times = !getenv("JOURNAL_STREAM");
    struct settings settings = {0};
    struct serve_api api;
    varve_server *server;

    TRY(load_api(&api, err));
    for (const struct flag *flag = serve_flags; flag->name; flag++) {
        if (call_has(call, flag->name))
            settings_add(&settings, flag->name,
                         flag->value ? call_value(call, flag->name) : "true");
    }

    const varve_server_options options = {sizeof options, settings.items, settings.count,
                                          source->items,  source->count,  show_log,
                                          &shows_times};
    allow_more_files();
    signal(SIGPIPE, SIG_IGN);
    interrupt_arm();

    const varve_status rc = api.server_open(call->lake, &options, &server, err);
    settings_reset(&settings);
    TRY(rc);
    announce(call, &api, server);

    /* A signal ends the sleep. */
    while (!interrupt_pending())
        sleep(1);
    show_log(&shows_times, "stopping");
    return api.server_close(server, err);
}

static varve_status run_serve(struct call *call, varve_error *err)
{
    return with_source_settings(call, serve, err);
}

/* token. */

static const struct flag add_flags[] = {
    {"access", "read|write|admin", "What it may do; join several by commas. write does not read"},
    {"namespace", "NAMESPACE", "Limit it to this namespace", true},
    {0},
};

static varve_status run_add(struct call *call, varve_error *err)
{
    varve_token_options options = {sizeof options, call_value(call, "access")};
    struct serve_api api;
    char *secret;

    if (!options.access)
        return usage_error(call, err, "token add needs --access read, write or admin");
    TRY(load_api(&api, err));

    const char **namespaces = call_values(call, "namespace", &options.namespace_count);
    options.namespaces = namespaces;

    const varve_status rc = api.token_add(call->lake, call->arguments[0], &options, &secret, err);
    free(namespaces);
    TRY(rc);
    puts(secret);
    varve_free(secret);
    return VARVE_OK;
}

static varve_status run_ls(struct call *call, varve_error *err)
{
    struct serve_api api;
    char *text;

    TRY(load_api(&api, err));
    TRY(api.token_list(call->lake, &text, err));
    return report_show(text, call_has(call, "json"), err);
}

static varve_status run_drop(struct call *call, varve_error *err)
{
    struct serve_api api;

    TRY(load_api(&api, err));
    TRY(api.token_drop(call->lake, call->arguments[0], err));
    say("Dropped the token %s.", call->arguments[0]);
    return VARVE_OK;
}

const struct verb serve_verb = {
    .name = "serve",
    .arguments = "",
    .summary = "Take rows over HTTP, maintain the tables and run the bindings",
    .examples = "varve serve\n"
                "varve serve --http 0.0.0.0:8181 --tls-cert cert.pem --tls-key key.pem "
                "--journal /var/lib/varve/journal",
    .flags = {serve_flags, source_flags, json_flags},
    .run = run_serve,
};

const struct verb token_add_verb = {
    .name = "token add",
    .arguments = "NAME",
    .summary = "Make a token for the server, and print it once",
    .examples = "varve token add gateway --access write --namespace plant",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {add_flags},
    .run = run_add,
};

const struct verb token_ls_verb = {
    .name = "token ls",
    .arguments = "",
    .summary = "List the server's tokens",
    .examples = "varve token ls",
    .flags = {json_flags},
    .run = run_ls,
};

const struct verb token_drop_verb = {
    .name = "token drop",
    .arguments = "NAME",
    .summary = "Revoke a token",
    .examples = "varve token drop gateway",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run_drop,
};
