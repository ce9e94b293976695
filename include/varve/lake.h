/* A lake: the tables under one warehouse location, and the threads and cache they share. */
#ifndef VARVE_LAKE_H
#define VARVE_LAKE_H

#include "varve/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_lake varve_lake;

typedef struct varve_lake_options {
    size_t struct_size;

    /* Storage options (aws_region), lake settings (memory-limit, threads) and defaults for session
     * settings (version-check-interval). An unknown name is an error. */
    const varve_property *settings;
    size_t setting_count;

    /* Replaces the clock, in microseconds since the epoch. Called from any thread. */
    int64_t (*now_us)(void *context);
    void *clock_context;
} varve_lake_options;

/* `location` is a path, s3://bucket/prefix or an http(s) address. Nothing is created until the
 * first table is. */
VARVE_API varve_status varve_lake_open(const char *location, const varve_lake_options *options,
                                       varve_lake **out, varve_error *err);
VARVE_API void varve_lake_close(varve_lake *lake);

/* Another reference to the same lake, to be closed in its turn. */
VARVE_API varve_lake *varve_lake_retain(varve_lake *lake);

/* The warehouse as an absolute URI. */
VARVE_API const char *varve_lake_location(const varve_lake *lake);
VARVE_API unsigned varve_lake_threads(const varve_lake *lake);
VARVE_API uint64_t varve_lake_memory_limit(const varve_lake *lake);
VARVE_API int64_t varve_lake_now_us(const varve_lake *lake);

/* Whether the lake was opened with a memory-limit, and with `now_us`. */
VARVE_API bool varve_lake_has_own_memory_limit(const varve_lake *lake);
VARVE_API bool varve_lake_has_own_clock(const varve_lake *lake);

/* The sorted "namespace.table" names, ended by NULL, in one block for varve_free. */
VARVE_API varve_status varve_lake_tables(varve_lake *lake, char ***names, varve_error *err);

/* Something that an optional library keeps for a lake, such as the engine of its SQL. */
typedef struct varve_lake_part {
    varve_status (*make)(varve_lake *lake, void *context, void **out, varve_error *err);
    void (*release)(void *part); /* As the lake ends. So a part must not retain its lake. */
} varve_lake_part;

/* Gives the lake's one part of this kind, which the first call makes. `kind` must be static. */
VARVE_API varve_status varve_lake_get_part(varve_lake *lake, const varve_lake_part *kind,
                                           void *context, void **out, varve_error *err);

/* What the lake has asked of its store since it was opened. */
typedef struct varve_lake_counts {
    size_t struct_size;
    uint64_t requests;
    uint64_t round_trips;
    uint64_t bytes_read;
    uint64_t bytes_written;
} varve_lake_counts;

VARVE_API void varve_lake_get_counts(const varve_lake *lake, varve_lake_counts *counts);

/* Checks that a session may set `name` to `value`. The name may carry the prefix "varve." or
 * "timelake.", in any case, with "_" for "-". `*canonical_name` is static. */
VARVE_API varve_status varve_session_setting_check(const char *name, const char *value,
                                                   const char **canonical_name, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
