/* The time-series contract: what a table declares about its time, series, dedup and upkeep. */
#ifndef VARVE_CONTRACT_H
#define VARVE_CONTRACT_H

#include "varve/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable. */
typedef struct varve_contract varve_contract;

/* Reads a contract from Iceberg table properties, filling in defaults. Unknown keys are ignored;
 * a malformed value is an error. */
VARVE_API varve_status varve_contract_from_properties(const varve_property *properties,
                                                      size_t count, varve_contract **out,
                                                      varve_error *err);
VARVE_API void varve_contract_free(varve_contract *contract);

/* VARVE_UNSUPPORTED, naming the format version or feature, if this library must not read, or
 * write, such a table. */
VARVE_API varve_status varve_contract_check_readable(const varve_contract *contract,
                                                     varve_error *err);
VARVE_API varve_status varve_contract_check_writable(const varve_contract *contract,
                                                     varve_error *err);

VARVE_API bool varve_contract_is_time_series(const varve_contract *contract);
VARVE_API bool varve_contract_is_rollup(const varve_contract *contract);

/* NULL for a plain table. */
VARVE_API const char *varve_contract_time_column(const varve_contract *contract);

/* NULL if the table has none. */
VARVE_API const char *varve_contract_ingest_time_column(const varve_contract *contract);

/* These return a count and point `*columns` at that many names. */
VARVE_API size_t varve_contract_series_key(const varve_contract *contract,
                                           const char *const **columns);

/* The order of rows in a file: the series key, time, then any further dedup key columns. */
VARVE_API size_t varve_contract_sort_columns(const varve_contract *contract,
                                             const char *const **columns);

/* The order in which copies of a row are weighed: the sort columns, then the ingest time. */
VARVE_API size_t varve_contract_write_order(const varve_contract *contract,
                                            const char *const **columns);

/* The value in force of any field or setting, as text for varve_free; NULL if it has none. */
VARVE_API varve_status varve_contract_get(const varve_contract *contract, const char *name,
                                          char **value, varve_error *err);

/* A JSON array, for varve_free, that describes every setting: name, default, scope and meaning,
 * and its value under `contract`, which may be NULL. */
VARVE_API varve_status varve_settings_json(const varve_contract *contract, char **json,
                                           varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
