#include "sql/confine.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/sized.h"
#include "sql/duck/builtins.h"
#include "sql/watchdog.h"

/* It has the tokens and the bindings. */
#define OWN_NAMESPACE "varve"

/* Parsing cannot be interrupted, and DuckDB does not count the memory that it takes. */
#define MAX_TEXT_BYTES (4 * MIB)
#define PARSED_TOKEN_BYTES KIB

varve_status varve_sql_open_confined(varve_lake *lake, const varve_sql_confinement *options,
                                     varve_sql **out, varve_error *err)
{
    varve_sql_confinement given;
    varve_sql *sql;
    varve_status rc;

    *out = NULL;
    TRY(options_read(options, &given, sizeof given, err));
    TRY(varve_sql_open(lake, &sql, err));
    TRY_DONE(MEM_NEW(sql->confinement, 1, err));
    if (given.namespaces && !(given.namespaces = mem_strdup(given.namespaces)))
        TRY_DONE(error_no_memory(err));
    sql->confinement->given = given;
    TRY_DONE(session_start(sql, "", err));
    TRY_DONE(watchdog_new(sql, &sql->confinement->given, &sql->confinement->watchdog, err));
    *out = sql;
    sql = NULL;
done:
    varve_sql_close(sql);
    return rc;
}

void confine_close(varve_sql *sql)
{
    if (!sql->confinement)
        return;
    watchdog_free(sql->confinement->watchdog);
    mem_free((char *)sql->confinement->given.namespaces);
    mem_free(sql->confinement);
    sql->confinement = NULL;
}

bool varve_sql_was_denied(const varve_sql *sql)
{
    return sql->confinement && sql->confinement->was_denied;
}

bool varve_sql_is_as_new(const varve_sql *sql)
{
    return sql->confinement && !sql->confinement->has_state;
}

void confine_note_state(varve_sql *sql)
{
    if (sql->confinement)
        sql->confinement->has_state = true;
}

varve_status confine_deny(const varve_sql *sql, varve_error *err, const char *format, ...)
{
    char reason[VARVE_ERROR_MESSAGE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    sql->confinement->was_denied = true;
    return error_set(err, VARVE_INVALID, "permission denied: %s", reason);
}

varve_status confine_require(const varve_sql *sql, enum need need, const char *what,
                             varve_error *err)
{
    if (!sql->confinement)
        return VARVE_OK;
    if (need == NEED_FREEDOM)
        return confine_deny(sql, err, "%s could reach more than the lake", what);
    if ((need & NEED_WRITE) && !sql->confinement->given.may_write)
        return confine_deny(sql, err, "%s writes, and this session may not", what);
    if ((need & NEED_READ) && !sql->confinement->given.may_read)
        return confine_deny(sql, err, "%s reads, and this session may not", what);
    return VARVE_OK;
}

varve_status confine_before_write(const varve_sql *sql, varve_error *err)
{
    const varve_sql_confinement *given = sql->confinement ? &sql->confinement->given : NULL;

    return given && given->before_write ? given->before_write(given->context, err) : VARVE_OK;
}

/* Namespaces. */

bool confine_covers(const varve_sql *sql, const char *name)
{
    const struct slice namespace = slice_of(name, strcspn(name, "."));

    if (!sql->confinement)
        return true;

    /* In any case, since a file system may not tell the difference. */
    if (ascii_is_word(namespace, OWN_NAMESPACE))
        return false;
    for (const char *at = sql->confinement->given.namespaces; at;) {
        const size_t length = strcspn(at, ",");

        if (slice_equal(slice_of(at, length), namespace))
            return true;
        at = at[length] ? at + length + 1 : NULL;
    }
    return !sql->confinement->given.namespaces;
}

varve_status confine_check_name(const varve_sql *sql, const char *name, varve_error *err)
{
    if (confine_covers(sql, name))
        return VARVE_OK;
    return confine_deny(sql, err, "this session may not use the namespace '%.*s'",
                        (int)strcspn(name, "."), name);
}

varve_status confine_list(const varve_sql *sql, const varve_list_options *options,
                          varve_entry **out, varve_error *err)
{
    TRY(varve_lake_list(sql->lake, options, out, err));

    varve_entry *kept = *out;
    for (const varve_entry *entry = *out; entry->name; entry++) {
        if (confine_covers(sql, entry->name))
            *kept++ = *entry;
    }
    kept->name = NULL;
    return VARVE_OK;
}

varve_status confine_namespaces(const varve_sql *sql, char ***out, varve_error *err)
{
    TRY(varve_namespace_list(sql->lake, out, err));

    char **kept = *out;
    for (char **name = *out; *name; name++) {
        if (confine_covers(sql, *name))
            *kept++ = *name;
    }
    *kept = NULL;
    return VARVE_OK;
}

const char *confine_location(const varve_sql *sql)
{
    return sql->confinement ? "the lake" : varve_lake_location(sql->lake);
}

/* Room. */

varve_status confine_check_room(const varve_sql *sql, const char *name, varve_error *err)
{
    const size_t most = sql->confinement ? sql->confinement->given.max_tables : 0;
    const bool is_namespace = !strchr(name, '.');
    varve_entry *entries = NULL;
    char **namespaces = NULL;
    bool exists = false;
    size_t count = 0;

    if (!most)
        return VARVE_OK;
    TRY(is_namespace ? varve_namespace_list(sql->lake, &namespaces, err)
                     : varve_lake_list(sql->lake, NULL, &entries, err));
    for (const char *other; (other = entries ? entries[count].name : namespaces[count]); count++)
        exists |= strcmp(other, name) == 0;
    varve_free(entries);
    varve_free(namespaces);
    if (exists || count < most)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "this session makes no more %s in a lake that has %zu",
                     is_namespace ? "namespaces" : "tables", most);
}

static size_t count_fields(const struct type *type)
{
    size_t count = type->field_count;

    for (size_t i = 0; i < type->field_count; i++)
        count += count_fields(&type->fields[i].type);
    return count;
}

varve_status confine_check_columns(const varve_sql *sql, const struct type *columns,
                                   const struct type *added, varve_error *err)
{
    const size_t count = count_fields(columns) + (added ? 1 + count_fields(added) : 0);
    const size_t most = sql->confinement ? sql->confinement->given.max_columns : 0;

    if (!most || count <= most)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "this session gives a table at most %zu columns", most);
}

/* Functions. */

/* Those that compute rows, or list what is the session's own. The lock on DuckDB's options does not
 * bind functions such as enable_logging, and query() would run text that nobody has checked. */
static bool is_harmless(struct slice function)
{
    static const char *const names[] = {
        "duckdb_columns",
        "duckdb_constraints",
        "duckdb_databases",
        "duckdb_dependencies",
        "duckdb_functions",
        "duckdb_indexes",
        "duckdb_keywords",
        "duckdb_prepared_statements",
        "duckdb_schemas",
        "duckdb_sequences",
        "duckdb_settings",
        "duckdb_tables",
        "duckdb_triggers",
        "duckdb_types",
        "duckdb_variables",
        "duckdb_views",
        "glob", /* Also an operator. The engine refuses the function. */
        "histogram_values",
        "icu_calendar_names",
        "json_each",
        "json_tree",
        "pg_timezone_names",
        "pragma_collations",
        "pragma_table_info",
        "pragma_version",
        "query_table",
        "repeat_row",
        "summary",
        "unnest",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (ascii_is_word(function, names[i]))
            return true;
    }
    return false;
}

varve_status confine_check_length(const varve_sql *sql, const char *text, varve_error *err)
{
    if (!sql->confinement || strnlen(text, MAX_TEXT_BYTES + 1) <= MAX_TEXT_BYTES)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "this session takes at most %d MiB of SQL at once",
                     (int)(MAX_TEXT_BYTES / MIB));
}

/* By tokens, since not every statement has a tree, and a macro's is opened only by DuckDB. */
varve_status confine_check_tokens(varve_sql *sql, struct tokens text, varve_error *err)
{
    if (!sql->confinement)
        return VARVE_OK;

    const uint64_t most = sql->confinement->given.memory_limit_bytes / PARSED_TOKEN_BYTES;
    if (most && (uint64_t)(text.end - text.next) > most)
        return error_set(err, VARVE_LIMIT,
                         "within its memory limit this session parses at most %" PRIu64
                         " words and signs at once",
                         most);
    while (text.end - text.next > 1) {
        /* The name of a table comes before a list of its columns. */
        if (tokens_accept(&text, "INSERT INTO") || tokens_accept(&text, "CREATE TABLE")) {
            while (text.end - text.next > 2 && text.next[1].text.data[0] == '.')
                text.next += 2;
            text.next += !tokens_at_end(&text);
            continue;
        }

        struct slice word = text.next++->text;
        char name[64];
        if (text.next->text.data[0] != '(' || word.length >= sizeof name)
            continue;
        if (word.data[0] == '"' && word.length > 2)
            word = slice_of(word.data + 1, word.length - 2);
        snprintf(name, sizeof name, "%.*s", SLICE_WHOLE(word));

        /* The second binds any text. */
        if ((builtin_is_table_function(name) && !is_harmless(word)) ||
            ascii_is_word(word, "json_serialize_plan"))
            return confine_deny(sql, err, "\"%s\" could reach more than the lake", name);
        if (ascii_is_word(word, "setseed"))
            confine_note_state(sql);
    }
    return VARVE_OK;
}

/* Limits. */

void confine_begin_call(varve_sql *sql)
{
    if (!sql->confinement)
        return;
    sql->confinement->was_denied = false;
    watchdog_rewind(sql->confinement->watchdog);
    confine_resume(sql);
}

void confine_resume(varve_sql *sql)
{
    if (sql->confinement)
        watchdog_resume(sql->confinement->watchdog);
}

static void explain(varve_sql *sql, bool is_late, varve_error *failure)
{
    const varve_sql_confinement *given = &sql->confinement->given;
    char amount[NUMBER_TEXT_SIZE];

    if (failure->code == VARVE_COMMIT_UNKNOWN)
        return;
    if (is_late) {
        error_write(failure, VARVE_CANCELLED, "the query was stopped at its time limit of %g s",
                    (double)given->time_limit_us / 1e6);
    } else if (failure->code == VARVE_NO_MEMORY && given->memory_limit_bytes) {
        size_format(given->memory_limit_bytes, amount);
        error_write(failure, VARVE_LIMIT, "the query was stopped at its memory limit of %s",
                    amount);
    } else if (slice_starts_with(slice_of_text(failure->message),
                                 slice_of_text("Permission Error"))) {
        status_ignore(confine_deny(sql, failure, "this session reaches no files or addresses"));
    }
    if (failure->code == VARVE_CANCELLED || failure->code == VARVE_LIMIT)
        confine_note_state(sql);
}

void confine_pause(varve_sql *sql, varve_error *failure)
{
    if (!sql->confinement)
        return;

    const bool is_late = watchdog_pause(sql->confinement->watchdog);
    if (failure)
        explain(sql, is_late, failure);
}

static bool goes_on(void *context, const char *stage, uint64_t done, uint64_t total)
{
    varve_sql *sql = context;

    return !atomic_load(&sql->interrupted) &&
           progress_report(&sql->confinement->progress, stage, done, total, NULL) == VARVE_OK;
}

varve_progress confine_progress(varve_sql *sql, varve_progress given)
{
    if (!sql->confinement)
        return given;
    sql->confinement->progress = given;
    return (varve_progress){goes_on, sql};
}
