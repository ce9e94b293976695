/* Asks before a verb destroys something. Only a person is asked: scripts go straight on. */
#ifndef CLI_CONFIRM_H
#define CLI_CONFIRM_H

#include "cli/verb/verb.h"

/* --yes, for each verb that may ask. */
extern const struct flag yes_flags[];

/* Whether standard input and standard error are a terminal, and --yes was not given. */
bool confirm_is_needed(const struct call *call);

/* Puts the question if that is needed. Any answer but yes is VARVE_CANCELLED. */
varve_status confirm(const struct call *call, varve_error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The same with "Drop TABLE and its N rows?". `table` is NULL if it is too damaged to open. */
varve_status confirm_drop(const struct call *call, const char *name, varve_table *table,
                          varve_error *err);

#endif
