/* The texts that the processes of a staged append send each other.
 *
 * Each is sixteen hexadecimal digits of the XXH3-64 of the rest, and then a JSON object. A part
 * holds its files as an Iceberg manifest in base64. */
#ifndef WRITE_APPEND_STAGED_TEXT_H
#define WRITE_APPEND_STAGED_TEXT_H

#include "write/rows.h"

struct staged_plan {
    const char *id;
    const char *table_uuid;
    const char *batch_id;
    int64_t ingest_us;
    int64_t fence_us; /* The orphan fence from before any file was written. */
};

struct staged_part {
    const char *plan_id;
    uint32_t number;
    struct row_counts counts;
    int32_t spec_id;
    struct slice manifest; /* Empty if there are no files. */
};

/* `*out` is for mem_free. */
varve_status staged_plan_format(const struct staged_plan *plan, char **out, varve_error *err);
varve_status staged_part_format(const struct staged_part *part, char **out, varve_error *err);

/* What `out` points to is the arena's. Text that is NULL or damaged is VARVE_INVALID. */
varve_status staged_plan_parse(struct arena *arena, const char *text, struct staged_plan *out,
                               varve_error *err);
varve_status staged_part_parse(struct arena *arena, const char *text, struct staged_part *out,
                               varve_error *err);

#endif
