/* An append in three steps that may run in different processes; varve/staged.h has the rules.
 * Texts that come back are for mem_free. */
#ifndef WRITE_APPEND_STAGED_H
#define WRITE_APPEND_STAGED_H

#include "write/append/append.h"

/* `batch_id` may be NULL. */
varve_status staged_plan(struct table *table, const char *batch_id, char **plan, bool *duplicate,
                         varve_error *err);

/* Reads `source` to its end, without closing it. */
varve_status staged_write(struct table *table, const char *plan_text, uint32_t number,
                          struct batch_source *source, const varve_progress *progress,
                          char **description, varve_error *err);

/* The caller resets `result`. The options have no batch id. */
varve_status staged_commit(struct table *table, const char *plan, const char *const *descriptions,
                           size_t count, const struct append_options *options,
                           struct append_result *result, varve_error *err);

#endif
