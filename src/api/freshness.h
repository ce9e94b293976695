/* How up to date a table is, for `varve info`. */
#ifndef API_FRESHNESS_H
#define API_FRESHNESS_H

#include "base/json_writer.h"
#include "table/state.h"

/* Adds the member "freshness" for a time-series table, from its snapshots and the latest row of
 * each series. If those rows cannot be read, it says why in their place. */
varve_status freshness_put_json(const struct table_state *state, struct json_writer *json,
                                varve_error *err);

#endif
