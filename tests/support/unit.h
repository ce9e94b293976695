/* What every C test includes: cmocka, and checks that print a failure's message. */
#ifndef SUPPORT_UNIT_H
#define SUPPORT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"

/* The call passes `&err` as its error; these macros declare it. */
#define assert_ok(call)                                                    \
    do {                                                                   \
        varve_error err = {0};                                             \
        unit_check_status((call), VARVE_OK, &err, "", __FILE__, __LINE__); \
    } while (0)

#define assert_fails(call, status, message_part)                                   \
    do {                                                                           \
        varve_error err = {0};                                                     \
        unit_check_status((call), status, &err, message_part, __FILE__, __LINE__); \
    } while (0)

void unit_check_status(varve_status actual, varve_status expected, const varve_error *err,
                       const char *message_part, const char *file, int line);

/* Whether THOROUGH is set, and a test is to take its long form: every step of a sweep, all its
 * seeds. `make test-slow` runs each program that asks. */
bool unit_is_thorough(void);

/* A new, empty folder. unit_remove_folder deletes it with all it holds, and frees the name. */
char *unit_make_folder(void);
void unit_remove_folder(char *folder);

#endif
