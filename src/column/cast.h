/* Exact conversion between types. A value either keeps its meaning or is an error that names its
 * column, its row (counted from 1) and itself.
 *
 *   - Integers, floats and decimals convert to one another when the value is the same number. A
 *     float is the same as a decimal with a fraction when its shortest text spells that decimal.
 *   - Timestamps of any unit and dates convert to one another; one without a zone is in UTC.
 *   - Text converts to dates, times, timestamps (ISO 8601) and UUIDs.
 *   - Strings, binary, fixed and UUID convert when the bytes fit.
 *   - JSON text converts to a variant, and binary WKB to a geometry or geography.
 *   - Structs convert field by field, matched by name; lists and maps, child by child.
 *   - A column that holds only nulls converts to anything. */
#ifndef COLUMN_CAST_H
#define COLUMN_CAST_H

#include "column/vector.h"

/* Converts in place to the type of `column`, which is borrowed, and refuses nulls in it or in
 * nested fields that are required. `first_row` is the number of rows that came before, for
 * messages. The layout may change. After a failure the vector can only be reset. */
varve_status vector_cast(struct vector *vector, const struct field *column, uint64_t first_row,
                         varve_error *err);

/* Checks the names alone: each column of `input` is in `schema`, once, and no required column but
 * `filled_later` is missing. */
varve_status conform_check(const struct type *input, const struct type *schema,
                           const char *filled_later, varve_error *err);

/* Makes `out`, a batch of `schema`, by moving the columns out of `batch` and casting them. Missing
 * columns get their default, or null. `filled_later` is NULL, or names a column, such as
 * _ingest_ts, that may be missing or hold nulls although required, because the caller fills them
 * in. */
varve_status batch_conform(struct vector *batch, const struct type *schema,
                           const char *filled_later, uint64_t first_row, struct vector *out,
                           varve_error *err);

/* A source of the batches of `input`, conformed. `input` is moved: it is closed whatever happens.
 * `schema` and `filled_later` are borrowed. */
varve_status conform_source_open(struct batch_source *input, const struct type *schema,
                                 const char *filled_later, struct batch_source **out,
                                 varve_error *err);

#endif
