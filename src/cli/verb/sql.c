#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/confirm.h"
#include "cli/session.h"
#include "cli/terminal.h"

/* Reads it all first: a syntax error on a later line must keep the earlier ones from running. */
static varve_status run_standard_input(struct session *session, varve_error *err)
{
    struct text script = {0};
    varve_status rc = VARVE_OK;
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length;

    while (rc == VARVE_OK && (length = getline(&line, &capacity, stdin)) > 0) {
        text_add_string(&script, line);
        if (strlen(line) != (size_t)length)
            rc = fail(err, VARVE_INVALID, "standard input holds a zero byte, so it is not SQL");
        else if (interrupt_pending())
            rc = fail(err, VARVE_CANCELLED, "cancelled");
    }
    if (rc == VARVE_OK && ferror(stdin))
        rc = fail(err, VARVE_IO, "read standard input: %s", strerror(errno));
    if (rc == VARVE_OK)
        rc = session_run(session, text_string(&script), err);
    text_reset(&script);
    free(line);
    return rc;
}

static varve_status run_session(struct call *call, struct session *session,
                                struct settings *settings, varve_error *err)
{
    TRY(output_options_read(call, &session->output, err));
    TRY(call_settings(call, "set", settings, err));
    TRY(call_settings(call, "param", &session->parameters, err));
    TRY(session_open(session, call, err));
    if (call_has(call, "namespace"))
        TRY(session->api.set(session->sql, "search_path", call_value(call, "namespace"), err));
    for (size_t i = 0; i < settings->count; i++)
        TRY(session->api.set(session->sql, settings->items[i].name, settings->items[i].value, err));

    if (call->argument_count > 0 && strcmp(call->arguments[0], "-") != 0)
        return session_run(session, call->arguments[0], err);
    if (!isatty(STDIN_FILENO))
        return run_standard_input(session, err);
    shell_run(session);
    return VARVE_OK;
}

static varve_status run_sql(struct call *call, varve_error *err)
{
    struct session session = {.show_stats = call_has(call, "stats")};
    struct settings settings = {0};
    const varve_status rc =
        session_finish(&session, run_session(call, &session, &settings, err), err);

    settings_reset(&settings);
    session_close(&session);
    return rc;
}

static const struct flag sql_flags[] = {
    {"namespace", "NS", "The same as a USE statement first"},
    {"param", "NAME=VALUE", "The value of $NAME, or of $1 and so on", true},
    {"set", "NAME=VALUE", "The same as a SET statement first", true},
    {"stats", NULL, "Print what each statement read, as JSON on standard error"},
    {0},
};

const struct verb sql_verb = {
    .name = "sql",
    .arguments = "[QUERY]",
    .summary = "Run SQL; with no query, a shell or standard input",
    .examples = "varve sql \"SELECT device_id, avg(value) FROM plant.sensor GROUP BY ALL\"\n"
                "varve sql \"SELECT ts, device_id, value FROM plant.sensor\" --format chart\n"
                "varve sql --format csv < report.sql > report.csv",
    .max_arguments = 1,
    .flags = {output_flags, sql_flags, yes_flags},
    .run = run_sql,
};
