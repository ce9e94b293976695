/* Living with clocks that may be wrong.
 *
 * To one process, a clock that has jumped ahead looks the same as a table that was left alone. So
 * any long pause between two commits is a *leap*, which the table notes, and whose length upkeep
 * does not count until it has stood for a day. A commit from a clock that is back inside a leap
 * takes the table's times back with it. docs/format.md has the form of the note. */
#ifndef TABLE_CLOCK_H
#define TABLE_CLOCK_H

#include "table/commit/transaction.h"

#define PROPERTY_LEAPS "varve.clock-leaps"

/* Iceberg's Java library accepts times that are this far out of order. */
#define CLOCK_SKEW_MS INT64_C(60000)

/* The time that is `span_us` before the clock, or INT64_MIN. With `wary`, leaps that have not yet
 * stood for a day, or for the span if that is less, are no part of the span. */
int64_t clock_ago_us(const struct table_state *state, int64_t span_us, bool wary);

/* The table's newest time if that is ahead of the clock, or else the clock's. */
int64_t clock_latest_ms(const struct table_state *state);

/* Whether the table's times are ahead through another clock's fault, and not our own. */
bool clock_should_rewind(const struct table_state *state, int64_t now_ms);

/* Has a commit at `time_ms` bring the note of leaps up to date. */
varve_status clock_note_leaps(struct transaction *transaction, const struct table_state *base,
                              int64_t time_ms, varve_error *err);

/* Commits that note alone, if it has changed, so that a pause which ends now starts its day. */
varve_status clock_commit_leaps(struct table *table, varve_error *err);

/* As varve_table_time_ago. */
varve_status clock_time_ago(struct table *table, int64_t age_us, int64_t *time_us,
                            varve_error *err);

#endif
