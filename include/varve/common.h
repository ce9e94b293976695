/* Small types that several parts of the API share. */
#ifndef VARVE_COMMON_H
#define VARVE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "varve/arrow.h"
#include "varve/error.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VARVE_VERSION "0.2.0"

/* The version of the library in use, which may be newer than VARVE_VERSION. */
VARVE_API const char *varve_version(void);

/* Frees text that a Varve function returned through a `char **`. Accepts NULL. */
VARVE_API void varve_free(void *text);

/* For an option whose default is not simply false. */
typedef enum varve_choice {
    VARVE_UNSET = 0,
    VARVE_YES = 1,
    VARVE_NO = 2
} varve_choice;

/* A setting, table property or storage option. */
typedef struct varve_property {
    const char *name;
    const char *value;
} varve_property;

/* Lets the caller watch and stop a long call. All zero means neither.
 *
 * `report` runs often, and only on the calling thread. `total` is 0 when unknown. Returning false
 * stops the call with VARVE_CANCELLED; it is not asked again once a commit has begun. */
typedef struct varve_progress {
    bool (*report)(void *context, const char *stage, uint64_t done, uint64_t total);
    void *context;
} varve_progress;

#ifdef __cplusplus
}
#endif

#endif
