/* What Varve adds to the Parquet footer of a data file: the sort mark and the series filter. */
#ifndef TABLE_FOOTER_KEYS_H
#define TABLE_FOOTER_KEYS_H

#include "base/buf.h"
#include "parquet/read/reader.h"

/* The mark by which a data file says, in its Parquet footer, that Varve sorted it: the ids of the
 * columns it is sorted by, joined by commas, then ";unique" if no two rows agree on all of them.
 * A manifest's sort_order_id is no such proof, because any engine may claim it. */

#define SORT_MARK_KEY "varve.sorted"
#define SORT_MARK_UNIQUE ";unique"

/* Appends the mark for the columns at these positions of `schema`; check the buffer afterwards. */
void sort_mark_format(const struct type *schema, const int *positions, size_t count, bool unique,
                      struct buf *out);

/* Whether the file has a mark that names exactly these columns and, if that is needed, promises
 * unique rows. One that the file lacks need not be named, since it is the same in all its rows. */
bool sort_mark_covers(const struct parquet_file *file, const struct field *const *columns,
                      size_t count, bool needs_unique);

/* The series index of one data file: a Bloom filter over the hashes of its series, kept as text in
 * the Parquet footer, so that it costs no request of its own and travels in the head.
 *
 * It tells of the gaps that bounds cannot see, which are wide in a small commit to a large fleet.
 * Within a file that has the series, page bounds and the sort order find its rows. */

#define SERIES_FILTER_KEY "varve.series"

/* A file with more has no filter, which would bloat its footer. */
#define SERIES_FILTER_MAX_SERIES 16384

/* Replaces the contents of `out`. The hashes are of keys with `key_count` columns. */
varve_status series_filter_format(const uint64_t *hashes, size_t count, size_t key_count,
                                  struct buf *out, varve_error *err);

/* Points `*digits` into `text`. False if the filter is damaged, or is of another series key. */
bool series_filter_parse(struct slice text, size_t key_count, struct slice *digits);

/* False only if the file lacks the series. */
bool series_filter_may_hold(struct slice digits, uint64_t hash);

#endif
