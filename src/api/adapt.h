#ifndef API_ADAPT_H
#define API_ADAPT_H

#include "ingest/ingest.h"
#include "varve/adapt.h"

/* varve_table_adapt, or with a `writer` varve_writer_adapt. */
varve_status adapt_table(varve_table *table, struct writer *writer,
                         const varve_adapt_options *options, varve_adapt_result *result,
                         varve_error *err);

#endif
