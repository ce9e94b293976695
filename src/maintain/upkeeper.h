/* Routine maintenance for all the tables of a lake, on the thread that appended or on one of its
 * own. Safe to share between threads. */
#ifndef MAINTAIN_UPKEEPER_H
#define MAINTAIN_UPKEEPER_H

#include "maintain/maintain.h"

struct upkeeper;

/* The thread starts on first use and blocks all signals. */
varve_status upkeeper_new(bool in_background, struct upkeeper **out, varve_error *err);

/* Waits for the work that was asked for. Accepts NULL. */
void upkeeper_free(struct upkeeper *upkeeper);

/* Does what has fallen due in a table. In the background it only asks for that, takes no progress
 * callback, and returns how an earlier run on the table failed, once. `options` is copied; what it
 * points to must outlive the upkeeper. */
varve_status upkeeper_run(struct upkeeper *upkeeper, struct table *table,
                          const struct maintain_options *options, varve_error *err);

/* Cancels the work on one table, by its full name, and returns once that has stopped. */
void upkeeper_abandon(struct upkeeper *upkeeper, const char *name);

/* Returns once the thread is idle, with a failure that nobody has been told of. With `cancel` it
 * drops the work that waits, and stops the current run at its next report of progress. */
varve_status upkeeper_finish(struct upkeeper *upkeeper, bool cancel, varve_error *err);

#endif
