#include "cli/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/confirm.h"
#include "cli/render/report.h"
#include "cli/terminal.h"

static bool ask_or_tell(void *call, const char *notice)
{
    varve_error refusal;

    progress_end();
    if (!confirm_is_needed(call))
        say("%s", notice);

    const bool agreed = confirm(call, &refusal, "%s Go on?", notice) == VARVE_OK;
    interrupt_arm();
    return agreed;
}

varve_status session_open(struct session *session, struct call *call, varve_error *err)
{
#define SYMBOL(name)                                                 \
    {                                                                \
        "varve_sql_" #name, offsetof(__typeof__(session->api), name) \
    }
    static const struct symbol symbols[] = {
        SYMBOL(open),  SYMBOL(close),      SYMBOL(set),
        SYMBOL(query), SYMBOL(check),      SYMBOL(split),
        SYMBOL(stats), SYMBOL(on_confirm), SYMBOL(transaction_status)};

    session->lake = call->lake;
    TRY(library_load("libvarve_sql.so.0", symbols, COUNT_OF(symbols), &session->api, err));
    TRY(session->api.open(call->lake, &session->sql, err));
    session->api.on_confirm(session->sql, ask_or_tell, call);
    return VARVE_OK;
}

void session_close(struct session *session)
{
    if (session->sql)
        session->api.close(session->sql);
    settings_reset(&session->parameters);
}

varve_status session_finish(const struct session *session, varve_status status, varve_error *err)
{
    if (!session->sql ||
        session->api.transaction_status(session->sql) == VARVE_SQL_TRANSACTION_NONE)
        return status;
    if (status == VARVE_OK)
        return fail(err, VARVE_INVALID, "the transaction has no COMMIT, so it is rolled back");
    say("The transaction is rolled back.");
    return status;
}

static bool is_blank(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n;");
        if (strncmp(text, "--", 2) == 0) {
            text += strcspn(text, "\r\n");
            continue;
        }

        /* Comments within comments are left to the library. */
        const char *end = strncmp(text, "/*", 2) == 0 ? strstr(text + 2, "*/") : NULL;
        const char *inner = end ? strstr(text + 2, "/*") : NULL;
        if (!end || (inner && inner < end))
            return *text == '\0';
        text = end + 2;
    }
}

static varve_status say_outcome(struct session *session, varve_error *err)
{
    json_t *stats;
    char *text;

    TRY(session->api.stats(session->sql, &text, err));
    if (session->show_stats)
        say("%s", text);
    TRY(report_parse(text, &stats, err));

    const char *problem = report_string(stats, "maintenance_error");
    if (*problem && !session->show_stats)
        say("warning: the rows are committed, but maintenance failed: %s", problem);
    if (report_count(stats, "rows_differing") && !session->show_stats)
        say("Rows that lost to a different row with the same key in this input: %" PRIu64 ".",
            report_count(stats, "rows_differing"));
    if (report_count(stats, "rows_superseded") && !session->show_stats)
        say("Rows with the key of a row that the table had: %" PRIu64
            ". One of each pair was kept.",
            report_count(stats, "rows_superseded"));
    if (report_count(stats, "rows_future") && !session->show_stats)
        say("Rows dated more than a day ahead: %" PRIu64 ".", report_count(stats, "rows_future"));
    if (report_count(stats, "rows_expired") && !session->show_stats)
        say("Rows already past retention: %" PRIu64 ".", report_count(stats, "rows_expired"));
    if (report_count(stats, "rows_unkept") && !session->show_stats)
        say("Rows that a rollup's closed bucket may miss, or that no table will keep: %" PRIu64 ".",
            report_count(stats, "rows_unkept"));
    if (json_is_true(json_object_get(stats, "temporary_view")) && !session->show_stats)
        say("This view ends with the session. To store it, give it a namespace.");
    json_decref(stats);
    return VARVE_OK;
}

static varve_status run_statement(struct session *session, const char *text, varve_error *err)
{
    struct ArrowArrayStream stream;

    if (is_blank(text))
        return VARVE_OK;
    const varve_sql_options options = {.struct_size = sizeof options,
                                       .progress = progress_begin(),
                                       .text_parameters = session->parameters.items,
                                       .text_parameter_count = session->parameters.count};
    varve_status rc = session->api.query(session->sql, text, &options, &stream, err);
    if (rc == VARVE_OK)
        rc = output_stream(&stream, &session->output, err);
    progress_end();
    return rc == VARVE_OK ? say_outcome(session, err) : rc;
}

/* As varve_sql_split, but shows it little more than the first statement of a long script. */
static varve_status measure_statement(struct session *session, const char *text, size_t *length,
                                      varve_error *err)
{
    *length = 0;
    for (const char *end = strchr(text, ';'); end && !*length;) {
        const size_t size = (size_t)(end - text) + 1;
        char *start = must_have(strndup(text, size));
        const varve_status rc = session->api.split(session->sql, start, length, err);

        free(start);
        TRY(rc);
        if (!end[1])
            break;
        end += strnlen(end + 1, size);
        end += strcspn(end, ";");
        end -= !*end;
    }
    return VARVE_OK;
}

varve_status session_run(struct session *session, const char *text, varve_error *err)
{
    for (bool is_first = true;; is_first = false) {
        size_t length;

        TRY(measure_statement(session, text, &length, err));
        if (length == 0)
            return run_statement(session, text, err);
        if (is_first && !is_blank(text + length))
            TRY(session->api.check(session->sql, text + length, err));

        char *statement = must_have(strndup(text, length));
        const varve_status rc = run_statement(session, statement, err);
        free(statement);
        TRY(rc);
        text += length;
    }
}

varve_status session_run_complete(struct session *session, struct text *pending, varve_error *err)
{
    const char *rest = text_string(pending);
    varve_status rc = VARVE_OK;

    for (size_t length = 1; rc == VARVE_OK && length; rest += length)
        rc = measure_statement(session, rest, &length, err);
    if (rc == VARVE_OK && !is_blank(rest))
        return VARVE_OK;
    if (rc == VARVE_OK)
        rc = session_run(session, text_string(pending), err);
    text_clear(pending);
    return rc;
}
