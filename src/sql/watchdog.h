/* A thread that stops a confined session's work: at its time limit, when it is interrupted, or when
 * nobody wants it any more. The session's own thread may be deep in DuckDB, where it asks nobody.
 */
#ifndef SQL_WATCHDOG_H
#define SQL_WATCHDOG_H

#include "varve_sql.h"

struct watchdog;

/* Borrows both. The session must have its connection until the watchdog is freed. */
varve_status watchdog_new(varve_sql *sql, const varve_sql_confinement *limits,
                          struct watchdog **out, varve_error *err);
void watchdog_free(struct watchdog *self); /* Accepts NULL. */

/* Forgets the time that was spent, and any interruption. */
void watchdog_rewind(struct watchdog *self);

/* Time counts between these, which nest. The second tells whether it has run out. */
void watchdog_resume(struct watchdog *self);
bool watchdog_pause(struct watchdog *self);

#endif
