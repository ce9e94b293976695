/* Settings of the brokers' clients that are not stored, for the verbs that reach a broker. */
#ifndef CLI_VERB_SOURCE_FLAGS_H
#define CLI_VERB_SOURCE_FLAGS_H

#include "cli/verb/verb.h"

extern const struct flag source_flags[];

typedef varve_status (*source_fn)(struct call *call, const struct settings *settings,
                                  varve_error *err);
varve_status with_source_settings(struct call *call, source_fn fn, varve_error *err);

#endif
