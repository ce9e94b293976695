/* Upserts. Each call is one durable commit, or changes nothing. `options` and `result` may be NULL.
 *
 * A table's key is its dedup key, or without a time column its primary key. Nulls in it are equal.
 */
#ifndef VARVE_MERGE_H
#define VARVE_MERGE_H

#include "varve/change.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns a count, which is 0 if there is no key, and points `*columns` at that many names. */
VARVE_API size_t varve_contract_key(const varve_contract *contract, const char *const **columns);

/* Each row of `data`, which is moved, updates the row with its key, or is added if there is none.
 * Columns that `data` lacks keep their values, and in new rows get their defaults. It is
 * VARVE_INVALID if `data` has a key twice. The merge is redone if another commit gets in its way.
 */
VARVE_API varve_status varve_table_merge(varve_table *table, struct ArrowArrayStream *data,
                                         const varve_change_options *options,
                                         varve_change_result *result, varve_error *err);

/* The rest is for conditions and values of the caller's own. */

/* Whether rows may leave out this column of the key, and then have null in it: it is for tags that
 * came after the table was made. */
VARVE_API bool varve_view_is_later_key(const varve_view *view, const char *column);

/* A view of the same snapshot, in which a scan with addresses looks for the rows that equal a row
 * of `keys` in each of its columns. Others may come too, even replaced ones. `keys` is moved. */
VARVE_API varve_status varve_view_narrow(varve_view *view, struct ArrowArrayStream *keys,
                                         varve_view **out, varve_error *err);

/* As varve_table_update_rows, with one more column before the address: a boolean, which is true for
 * a row to delete. A row whose address is null is added.
 *
 * It is also VARVE_CONFLICT if another merge has meanwhile written rows that `view` looks for. */
VARVE_API varve_status varve_table_merge_rows(varve_table *table, varve_view *view,
                                              struct ArrowArrayStream *rows,
                                              const varve_change_options *options,
                                              varve_change_result *result, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
