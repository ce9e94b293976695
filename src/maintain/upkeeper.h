/* Routine maintenance for all the tables of a lake, on the thread that appended or on one of its
 * own. Safe to share between threads.
 *
 * The thread lets the work on a table gather while writes to it come back to back, so that one wide
 * merge does for several narrow ones. Once they pause it does all that is due. */
#ifndef MAINTAIN_UPKEEPER_H
#define MAINTAIN_UPKEEPER_H

#include "maintain/maintain.h"
#include "table/settings/settings.h"

struct upkeeper;

/* The thread starts on first use and blocks all signals. */
varve_status upkeeper_new(enum background_choice choice, struct upkeeper **out, varve_error *err);

/* Waits for the work that was asked for. Accepts NULL. */
void upkeeper_free(struct upkeeper *upkeeper);

/* Does what has fallen due in a table. In the background it only asks for that, and takes no
 * progress callback. A failure of an earlier run on the table is returned, once. `options` is
 * copied; what it points to must outlive the upkeeper. */
varve_status upkeeper_run(struct upkeeper *upkeeper, struct table *table,
                          const struct maintain_options *options, bool prefers_background,
                          varve_error *err);

/* Cancels the work on one table, by its full name, and returns once that has stopped. */
void upkeeper_abandon(struct upkeeper *upkeeper, const char *name);

/* Waits for the work that has been asked for on one table, by its full name. */
void upkeeper_settle(struct upkeeper *upkeeper, const char *name);

/* Returns once the thread is idle, with a failure that nobody has been told of. With `cancel` it
 * drops the work that waits, and stops the current run at its next report of progress. */
varve_status upkeeper_finish(struct upkeeper *upkeeper, bool cancel, varve_error *err);

#endif
