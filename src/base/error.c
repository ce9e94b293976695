#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Appends as much of `text` as fits, never ending inside a UTF-8 sequence. */
static void append_text(char *message, const char *text)
{
    const size_t used = strlen(message);
    const size_t room = VARVE_ERROR_MESSAGE_SIZE - 1 - used;
    size_t length = strlen(text);

    if (length > room) {
        length = room;
        while (length > 0 && ((unsigned char)text[length] & 0xC0) == 0x80)
            length--;
    }
    memcpy(message + used, text, length);
    message[used + length] = '\0';
}

/* Formats aside first, because the arguments may point into the message. */
PRINTF_LIKE(2, 0) static void format_message(varve_error *err, const char *format, va_list args)
{
    char text[VARVE_ERROR_MESSAGE_SIZE + 4];

    vsnprintf(text, sizeof text, format, args);
    err->message[0] = '\0';
    append_text(err->message, text);
}

void error_write(varve_error *err, varve_status code, const char *format, ...)
{
    if (!err)
        return;

    va_list args;
    va_start(args, format);
    format_message(err, format, args);
    va_end(args);
    err->code = code;
}

static varve_status status_of_errno(int errnum)
{
    switch (errnum) {
    case ENOENT:
        return VARVE_NOT_FOUND;
    case EEXIST:
        return VARVE_EXISTS;
    case ENOMEM:
        return VARVE_NO_MEMORY;
    default:
        return VARVE_IO;
    }
}

varve_status error_from_errno(varve_error *err, int errnum, const char *format, ...)
{
    const varve_status code = status_of_errno(errnum);
    if (!err)
        return code;

    va_list args;
    va_start(args, format);
    format_message(err, format, args);
    va_end(args);

    char reason[128];
    append_text(err->message, ": ");
    append_text(err->message, strerror_r(errnum, reason, sizeof reason));
    err->code = code;
    return code;
}

void error_prefix(varve_error *err, const char *format, ...)
{
    if (!err)
        return;

    const varve_error cause = *err;
    va_list args;
    va_start(args, format);
    format_message(err, format, args);
    va_end(args);
    append_text(err->message, ": ");
    append_text(err->message, cause.message);
}

varve_status error_copy(varve_error *err, const varve_error *from)
{
    if (err)
        *err = *from;
    return from->code;
}

const char *varve_status_name(varve_status status)
{
    static const char *const names[] = {
        [VARVE_OK] = "ok",
        [VARVE_INVALID] = "invalid",
        [VARVE_NOT_FOUND] = "not found",
        [VARVE_EXISTS] = "exists",
        [VARVE_CONFLICT] = "conflict",
        [VARVE_COMMIT_UNKNOWN] = "commit unknown",
        [VARVE_CORRUPT] = "corrupt",
        [VARVE_UNSUPPORTED] = "unsupported",
        [VARVE_IO] = "input or output failed",
        [VARVE_NO_MEMORY] = "out of memory",
        [VARVE_LIMIT] = "past a limit",
        [VARVE_CANCELLED] = "cancelled",
    };

    return (size_t)status < sizeof names / sizeof *names ? names[status] : "failed";
}
