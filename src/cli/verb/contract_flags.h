/* The flags that describe a new table. */
#ifndef CLI_VERB_CONTRACT_FLAGS_H
#define CLI_VERB_CONTRACT_FLAGS_H

#include "cli/verb/verb.h"

extern const struct flag contract_flags[];

/* Adds them to `settings` under the names of varve_create_options. */
varve_status contract_flags_read(struct call *call, struct settings *settings, varve_error *err);

#endif
