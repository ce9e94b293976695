/* Setting and passing on errors. `err` may be NULL everywhere. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "varve/error.h"

#define PRINTF_LIKE(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

/* Returns on failure. Only for code that holds nothing. */
#define TRY(call)                                \
    do {                                         \
        const varve_status try_status_ = (call); \
        if (try_status_ != VARVE_OK)             \
            return try_status_;                  \
    } while (0)

/* Stores the status in `rc` and jumps to the `done:` label on failure. */
#define TRY_DONE(call)      \
    do {                    \
        rc = (call);        \
        if (rc != VARVE_OK) \
            goto done;      \
    } while (0)

void error_write(varve_error *err, varve_status code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Fills `err` and yields `code`. A macro, so that the compiler sees which status comes back. */
#define error_set(err, code, ...) (error_write(err, code, __VA_ARGS__), (varve_status)(code))

#define error_no_memory(err) error_set(err, VARVE_NO_MEMORY, "out of memory")

/* Appends the text for `errnum`, and picks VARVE_NOT_FOUND, VARVE_EXISTS, VARVE_NO_MEMORY or
 * VARVE_IO to match it. */
varve_status error_from_errno(varve_error *err, int errnum, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Puts "context: " before the message. */
void error_prefix(varve_error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Passes on an error that was kept aside, and returns its code. */
varve_status error_copy(varve_error *err, const varve_error *from);

/* For best-effort calls whose failure changes no result. */
static inline void status_ignore(varve_status status)
{
    (void)status;
}

/* Puts context before the message of a failure, and makes it VARVE_COMMIT_UNKNOWN. */
#define error_outcome_unknown(err, ...) \
    (error_prefix(err, __VA_ARGS__), error_recode(err, VARVE_COMMIT_UNKNOWN))

static inline varve_status error_recode(varve_error *err, varve_status code)
{
    if (err)
        err->code = code;
    return code;
}

#endif
