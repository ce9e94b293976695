/* Text that a statement casts to a time in microseconds, as in TIMESTAMPTZ '...' or ?::TIMESTAMP.
 * DuckDB's cast drops further digits, and guesses at a change of the clocks, without a word. */
#ifndef SQL_PLAN_TIME_LITERALS_H
#define SQL_PLAN_TIME_LITERALS_H

#include "sql/duck/tokens.h"
#include "sql/statement/parameters.h"

/* Fails if such text has a digit finer than a microsecond. `parameters` may be NULL. */
varve_status time_literals_check_digits(struct tokens statement,
                                        const struct parameters *parameters, varve_error *err);

/* Adds each text that is cast to TIMESTAMPTZ, as a string and a comma. */
varve_status time_literals_put_zoned(struct tokens statement, const struct parameters *parameters,
                                     struct buf *out, varve_error *err);

#endif
