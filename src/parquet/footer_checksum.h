/* Parquet has checksums for pages but none for the footer, where one wrong bit can turn a column
 * into nulls or hide rows from a filter.
 *
 * Ours stands where `created_by` has the writer's build. Any other writer replaces that text, while
 * key-value metadata is carried along by tools that rewrite a file. */
#ifndef PARQUET_FOOTER_CHECKSUM_H
#define PARQUET_FOOTER_CHECKSUM_H

#include "base/slice.h"
#include "varve/common.h"

#define CHECKSUM_MARK "(build xxh3-"
#define CHECKSUM_DIGITS 16

/* Parquet's Java library distrusts the statistics of a writer that it cannot parse. */
#define CREATED_BY_UNSIGNED "varve version " VARVE_VERSION " " CHECKSUM_MARK "0000000000000000)"

/* Fills in the digits of a finished footer, whose `created_by` ends at that offset. */
void footer_checksum_sign(uint8_t *footer, size_t length, size_t created_by_end);

/* True also for a footer without one. `created_by` is a part of `footer`, or empty. */
bool footer_checksum_holds(struct slice footer, struct slice created_by);

#endif
