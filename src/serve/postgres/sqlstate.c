/* The SQLSTATE of an error. DuckDB's C API gives a kind of error only in its words. */
#include "base/mem.h"
#include "serve/postgres/postgres.h"

struct wording {
    const char *start;
    const char *inside;
    const char *state;
};

/* The first that fits is taken. */
static const struct wording wordings[] = {
    {"Parser Error", "", "42601"},
    {"syntax error", "", "42601"},
    {"Catalog Error", "already exists", "42P07"},
    {"Catalog Error", "Function with name", "42883"},
    {"Catalog Error", "Table with name", "42P01"},
    {"Catalog Error", "", "42704"},
    {"Binder Error", "Referenced column", "42703"},
    {"Binder Error", "does not have a column", "42703"},
    {"Binder Error", "Referenced table", "42P01"},
    {"Binder Error", "Ambiguous reference", "42702"},
    {"Binder Error", "No function matches", "42883"},
    {"Binder Error", "best candidate", "42725"},
    {"Binder Error", "GROUP BY clause", "42803"},
    {"Binder Error", "Cannot compare", "42804"},
    {"Binder Error", "", "42000"},
    {"Conversion Error", "out of range", "22003"},
    {"Conversion Error", "timestamp", "22007"},
    {"Conversion Error", "", "22P02"},
    {"Out of Range Error", "", "22003"},
    {"Invalid Input Error", "Division by zero", "22012"},
    {"Constraint Error", "NOT NULL", "23502"},
    {"Constraint Error", "", "23505"},
    {"no namespace", "", "3F000"},
    {"no savepoint", "", "3B001"},
    {"a savepoint needs", "", "25P01"},
    {"no statement was prepared", "", "26000"},
    {"", "has no column", "42703"},
    {"", "transaction is read-only", "25006"},
};

static const char *state_of(const varve_error *error)
{
    static const char *const by_status[] = {
        [VARVE_INVALID] = "22000",        [VARVE_NOT_FOUND] = "42P01",
        [VARVE_EXISTS] = "42P07",         [VARVE_CONFLICT] = "40001",
        [VARVE_COMMIT_UNKNOWN] = "40003", [VARVE_CORRUPT] = "XX001",
        [VARVE_UNSUPPORTED] = "0A000",    [VARVE_IO] = "58030",
        [VARVE_NO_MEMORY] = "53200",      [VARVE_LIMIT] = "54000",
        [VARVE_CANCELLED] = "57014"};

    for (size_t i = 0; error->code <= VARVE_NOT_FOUND && i < COUNT_OF(wordings); i++) {
        if (strncmp(error->message, wordings[i].start, strlen(wordings[i].start)) == 0 &&
            strstr(error->message, wordings[i].inside))
            return wordings[i].state;
    }
    return error->code && error->code < COUNT_OF(by_status) ? by_status[error->code] : "XX000";
}

void connection_report(struct connection *connection, const char *severity)
{
    varve_error *error = &connection->error;

    /* Clients know these two by their words. */
    if (error->code == VARVE_CANCELLED)
        status_ignore(connection_check_progress(connection));
    if (!connection->state && connection->sql && varve_sql_was_denied(connection->sql) &&
        strstr(error->message, "permission denied"))
        connection->state = "42501";
    message_put_report(&connection->out, severity,
                       connection->state ? connection->state : state_of(error), error->message);
    connection->state = NULL;
}
