/* The SQL shell: line editing, history and completion. */
#include <fcntl.h>
#include <histedit.h>
#include <locale.h>
#include <regex.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/session.h"
#include "cli/terminal.h"

#define HISTORY_ENTRIES 1000
#define MAX_LISTED 60

/* Statements that may hold one: CREATE SECRET, keys of files, settings and addresses. */
#define SECRET_PATTERN "secret|password|credential|_token|encryption_key|parquet_key|://[^/ ']*@"

struct shell {
    struct session *session;
    EditLine *editor;
    History *history;
    struct text history_path;
    struct text pending;
    regex_t secret;
};

struct completion {
    const char *typed;
    size_t typed_length;
    struct text common;
    struct text listed;
    size_t count;
};

static const char *const keywords[] = {
    "SELECT", "FROM",  "WHERE",    "GROUP",     "ORDER",  "HAVING", "LIMIT",       "JOIN",
    "INSERT", "INTO",  "VALUES",   "CREATE",    "TABLE",  "TABLES", "DELETE",      "UPDATE",
    "ALTER",  "DROP",  "DESCRIBE", "EXPLAIN",   "SHOW",   "COPY",   "INTERVAL",    "DISTINCT",
    "WITH",   "UNION", "BETWEEN",  "TIMESTAMP", "ROLLUP", "latest", "time_bucket", "MATERIALIZED",
};

static struct shell *shell_of(EditLine *editor)
{
    struct shell *shell;

    el_get(editor, EL_CLIENTDATA, &shell);
    return shell;
}

static const char *prompt(EditLine *editor)
{
    return shell_of(editor)->pending.length ? "  ...> " : "varve> ";
}

static bool is_name_byte(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/* Quotes each name that SQL would not take as it is. A table's two parts are quoted apart. */
static void add_sql_name(struct text *out, const char *name, bool is_table)
{
    const size_t length = is_table ? strcspn(name, ".") : strlen(name);
    bool plain = !(name[0] >= '0' && name[0] <= '9');

    for (size_t i = 0; i < length; i++)
        plain &= is_name_byte(name[i]);
    text_add(out, "\"", !plain);
    for (size_t i = 0; i < length; i++) {
        text_add(out, "\"", name[i] == '"');
        text_add(out, name + i, 1);
    }
    text_add(out, "\"", !plain);
    if (name[length]) {
        text_add(out, ".", 1);
        add_sql_name(out, name + length + 1, false);
    }
}

static void consider(struct completion *completion, const char *name, bool is_table)
{
    struct text *common = &completion->common;
    struct text word = {0};

    if (strncasecmp(name, completion->typed, completion->typed_length) != 0)
        return;
    for (const char *c = name; *c; c++) {
        if ((unsigned char)*c < ' ')
            return;
    }
    add_sql_name(&word, name, is_table);
    if (completion->count == 0)
        text_add_string(common, word.data);
    while (strncmp(common->data, word.data, common->length) != 0)
        common->data[--common->length] = '\0';
    if (completion->count++ < MAX_LISTED)
        text_add_format(&completion->listed, "%s  ", word.data);
    text_reset(&word);
}

static void consider_columns(struct completion *completion, varve_lake *lake, const char *name)
{
    struct ArrowSchema schema;
    varve_table *table;

    if (varve_table_open(lake, name, &table, NULL) != VARVE_OK)
        return;
    if (varve_table_schema(table, &schema, NULL) == VARVE_OK) {
        for (int64_t i = 0; i < schema.n_children; i++)
            consider(completion, schema.children[i]->name, false);
        schema.release(&schema);
    }
    varve_table_close(table);
}

/* Columns come from the tables that the statement names, or from all while it names none. */
static void consider_lake(struct completion *completion, varve_lake *lake, const char *statement)
{
    bool any_named = false;
    char **names;

    if (varve_lake_tables(lake, &names, NULL) != VARVE_OK)
        return;
    for (char **name = names; *name; name++) {
        consider(completion, *name, true);
        any_named |= strcasestr(statement, *name) != NULL;
    }
    for (char **name = names; *name; name++) {
        if (any_named ? strcasestr(statement, *name) != NULL : name < names + MAX_LISTED)
            consider_columns(completion, lake, *name);
    }
    varve_free(names);
}

static unsigned char complete(EditLine *editor, int key)
{
    const struct shell *shell = shell_of(editor);
    const LineInfo *line = el_line(editor);
    struct completion completion = {.typed = line->cursor};
    struct text statement = {0};
    unsigned char outcome = CC_REFRESH_BEEP;

    (void)key;
    while (completion.typed > line->buffer &&
           (is_name_byte(completion.typed[-1]) || completion.typed[-1] == '.'))
        completion.typed--;
    completion.typed_length = (size_t)(line->cursor - completion.typed);
    text_add_format(&statement, "%s%.*s", text_string(&shell->pending),
                    (int)(line->lastchar - line->buffer), line->buffer);
    consider_lake(&completion, shell->session->lake, statement.data);
    for (size_t i = 0; i < COUNT_OF(keywords) && completion.typed_length > 0; i++)
        consider(&completion, keywords[i], false);

    if (completion.common.length > completion.typed_length) {
        el_deletestr(editor, (int)completion.typed_length);
        el_insertstr(editor, completion.common.data);
        outcome = CC_REFRESH;
    } else if (completion.count > 1) {
        say("\n%s%s", completion.listed.data, completion.count > MAX_LISTED ? "..." : "");
        outcome = CC_REDISPLAY;
    }
    text_reset(&completion.common);
    text_reset(&completion.listed);
    text_reset(&statement);
    return outcome;
}

/* $VARVE_HISTORY, else ~/.varve_history. Only its owner may read it. */
static void load_history(struct shell *shell)
{
    const char *chosen = getenv("VARVE_HISTORY");
    const char *home = getenv("HOME");
    struct stat existing;
    HistEvent event;

    shell->history = must_have(history_init());
    history(shell->history, &event, H_SETSIZE, HISTORY_ENTRIES);
    history(shell->history, &event, H_SETUNIQUE, 1);
    if (chosen)
        text_add_string(&shell->history_path, chosen);
    else if (home)
        text_add_format(&shell->history_path, "%s/.varve_history", home);

    const char *path = text_string(&shell->history_path);
    if (history(shell->history, &event, H_LOAD, path) < 0 && stat(path, &existing) == 0 &&
        existing.st_size > 0) {
        say("%s is not a history of this shell, so none is saved.", path);
        text_clear(&shell->history_path);
    }
}

static void remember(struct shell *shell, const char *line)
{
    HistEvent event;
    const int fd =
        open(text_string(&shell->history_path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    history(shell->history, &event, H_ENTER, line);
    if (file) {
        history(shell->history, &event, H_SAVE_FP, file);
        fclose(file);
    }
}

static varve_status run_command(struct session *session, const char *line, varve_error *err)
{
    char name[16] = "";
    char value[16] = "";

    sscanf(line, ".%15s %15s", name, value);
    if (strcmp(name, "format") == 0)
        return output_format_parse(value, &session->output.format, err);
    if (strcmp(name, "tables") == 0)
        return session_run(session, "SHOW TABLES", err);
    if (strcmp(name, "stats") == 0) {
        session->show_stats = strcmp(value, "off") != 0;
        return VARVE_OK;
    }
    say("End a statement with a semicolon. Tab completes names, and Ctrl-C cancels.\n"
        "  .format table|csv|json|jsonl|chart|svg\n"
        "  .stats on|off\n"
        "  .tables\n"
        "  .quit");
    return VARVE_OK;
}

static bool may_hold_secret(const struct shell *shell, const char *line)
{
    return regexec(&shell->secret, line, 0, NULL, 0) == 0 ||
           regexec(&shell->secret, text_string(&shell->pending), 0, NULL, 0) == 0;
}

/* False when the user leaves. */
static bool take_line(struct shell *shell, const char *line)
{
    const bool is_command = shell->pending.length == 0 && line[0] == '.';
    varve_error err;
    varve_status rc;

    if (is_command && (strcmp(line, ".quit\n") == 0 || strcmp(line, ".exit\n") == 0))
        return false;
    if (line[strspn(line, " \n")] && !may_hold_secret(shell, line))
        remember(shell, line);
    if (is_command) {
        rc = run_command(shell->session, line, &err);
    } else {
        text_add_string(&shell->pending, line);
        rc = session_run_complete(shell->session, &shell->pending, &err);
    }
    if (rc != VARVE_OK)
        say("%s", err.message);
    return true;
}

void shell_run(struct session *session)
{
    struct shell shell = {.session = session};

    /* Typed text is UTF-8, like all other. Only this thread's view of characters changes. */
    const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    const locale_t usual = uselocale(utf8);

    if (regcomp(&shell.secret, SECRET_PATTERN, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        must_have(NULL);
    load_history(&shell);
    shell.editor =
        must_have(el_init("varve", stdin, terminal_width(stdout) ? stdout : stderr, stderr));
    el_set(shell.editor, EL_CLIENTDATA, &shell);
    el_set(shell.editor, EL_EDITOR, "emacs");
    el_set(shell.editor, EL_PROMPT, prompt);
    el_set(shell.editor, EL_HIST, history, shell.history);
    el_set(shell.editor, EL_ADDFN, "complete", "Complete a name", complete);
    el_set(shell.editor, EL_BIND, "^I", "complete", NULL);
    el_set(shell.editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    say("Varve %s on %s. Type .help for help.", varve_version(),
        varve_lake_location(session->lake));

    for (bool more = true; more;) {
        int length;

        interrupt_arm();
        el_resize(shell.editor);
        const char *line = el_gets(shell.editor, &length);
        if (line) {
            more = take_line(&shell, line);
        } else {
            more = interrupt_pending();
            text_clear(&shell.pending);
            fputc('\n', stderr);
        }
    }
    el_end(shell.editor);
    history_end(shell.history);
    regfree(&shell.secret);
    text_reset(&shell.history_path);
    text_reset(&shell.pending);
    uselocale(usual);
    if (utf8)
        freelocale(utf8);
}
