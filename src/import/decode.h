/* An import of bytes in memory that gives its rows away instead of writing them. */
#ifndef IMPORT_DECODE_H
#define IMPORT_DECODE_H

#include "import/import.h"
#include "varve/decode.h"

/* As varve_decode_rows. `table` stands for that of the options. */
varve_status import_decode(const struct upkeep *upkeep, const char *name, struct table *table,
                           struct slice data, const varve_decode_options *options,
                           uint64_t *row_count, varve_error *err);

#endif
