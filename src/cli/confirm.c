#include "cli/confirm.h"

#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

#include "cli/render/escape.h"
#include "cli/terminal.h"

const struct flag yes_flags[] = {
    {"yes", NULL, "Do not ask first", .letter = 'y'},
    {0},
};

bool confirm_is_needed(const struct call *call)
{
    return !call_has(call, "yes") && isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

static bool hears_yes(void)
{
    char *line = NULL;
    size_t capacity = 0;

    if (getline(&line, &capacity, stdin) < 0) {
        free(line);
        fputc('\n', stderr);
        return false;
    }
    line[strcspn(line, "\r\n")] = '\0';

    const bool is_yes = strcasecmp(line, "y") == 0 || strcasecmp(line, "yes") == 0;
    free(line);
    return is_yes;
}

varve_status confirm(const struct call *call, varve_error *err, const char *format, ...)
{
    struct text shown = {0};
    va_list args;

    if (!confirm_is_needed(call))
        return VARVE_OK;
    va_start(args, format);
    escape_terminal_format(&shown, format, args);
    va_end(args);
    text_add_string(&shown, " [y/N] ");

    /* Nothing has begun, so Ctrl-C may simply end the process. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    /* What was typed or pasted before the question is no answer to it. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    text_flush(&shown, stderr);
    text_reset(&shown);
    return hears_yes() ? VARVE_OK : fail(err, VARVE_CANCELLED, "nothing was changed");
}

static varve_status count_rows(varve_table *table, uint64_t *rows, varve_error *err)
{
    static const char *const no_columns[] = {NULL};
    const varve_scan_options options = {.struct_size = sizeof options,
                                        .columns = no_columns,
                                        .any_order = true,
                                        .progress = progress_begin()};
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    int failure;

    TRY(varve_table_scan(table, &options, &stream, err));
    while ((failure = stream.get_next(&stream, &batch)) == 0 && batch.release) {
        *rows += (uint64_t)batch.length;
        batch.release(&batch);
    }
    stream.release(&stream);
    return failure ? VARVE_IO : VARVE_OK;
}

varve_status confirm_drop(const struct call *call, const char *name, varve_table *table,
                          varve_error *err)
{
    char count[VARVE_TEXT_SIZE];
    uint64_t rows = 0;

    if (!confirm_is_needed(call))
        return VARVE_OK;

    const bool is_counted = table && count_rows(table, &rows, NULL) == VARVE_OK;
    progress_end();
    if (interrupt_pending())
        return fail(err, VARVE_CANCELLED, "nothing was changed");
    if (!is_counted)
        return confirm(call, err, "Drop %s, whose rows cannot be counted?", name);
    return confirm(call, err, "Drop %s and its %s row%s?", name, with_commas(rows, count),
                   plural(rows));
}
