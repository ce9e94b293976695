/* Status codes and error messages, shared by every Varve library. */
#ifndef VARVE_ERROR_H
#define VARVE_ERROR_H

#if defined(__GNUC__)
#define VARVE_API __attribute__((visibility("default")))
#else
#define VARVE_API
#endif

#if defined(__clang__)
#define VARVE_MUST_CHECK __attribute__((warn_unused_result))
#elif defined(__GNUC__) && __GNUC__ >= 11 && !defined(__STRICT_ANSI__)
#define VARVE_MUST_CHECK [[nodiscard]]
#else
#define VARVE_MUST_CHECK
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* New codes may be added at the end; treat one you do not know as a plain failure. */
typedef enum VARVE_MUST_CHECK varve_status {
    VARVE_OK = 0,
    VARVE_INVALID = 1,        /* A bad argument, setting, statement or input value. */
    VARVE_NOT_FOUND = 2,      /* No such table, column, snapshot or file. */
    VARVE_EXISTS = 3,         /* The table or object is already there. */
    VARVE_CONFLICT = 4,       /* Another writer's commit rules this one out. Nothing changed. */
    VARVE_COMMIT_UNKNOWN = 5, /* The commit may have landed. Retry with the same batch id. */
    VARVE_CORRUPT = 6,        /* Stored bytes break their format or checksum. */
    VARVE_UNSUPPORTED = 7,    /* Valid, but needs a feature this version lacks. */
    VARVE_IO = 8,             /* The disk, network or store failed. */
    VARVE_NO_MEMORY = 9,
    VARVE_LIMIT = 10,    /* A documented limit was passed. */
    VARVE_CANCELLED = 11 /* The caller asked to stop. Nothing changed. */
} varve_status;

#define VARVE_ERROR_MESSAGE_SIZE 1024

/* Owned by the caller and filled only on failure, so reporting never allocates.
 * Every function that takes one also accepts NULL. */
typedef struct varve_error {
    varve_status code;
    char message[VARVE_ERROR_MESSAGE_SIZE];
} varve_error;

/* A short, static, lower-case name such as "not found". */
VARVE_API const char *varve_status_name(varve_status status);

#ifdef __cplusplus
}
#endif

#endif
