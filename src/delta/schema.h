/* A Delta table's schema and partition values in Varve's types. */
#ifndef DELTA_SCHEMA_H
#define DELTA_SCHEMA_H

#include "column/value.h"
#include "delta/log.h"

struct delta_schema {
    struct type named;    /* As users see it. */
    struct type physical; /* The same under the names in files and partition values. */
    bool is_mapped;
    bool matches_by_id;
    int32_t last_id;     /* Of dropped columns too. */
    int *partitioned_by; /* Positions of columns. */
    size_t partition_count;
};

/* Of a replayed log. Only fields that column mapping numbers have ids as yet. */
varve_status delta_schema_parse(struct arena *arena, const struct delta_log *log,
                                struct delta_schema *out, varve_error *err);

/* Numbers the other fields: as in `sample`, the schema of a data file, where that has ids. */
varve_status delta_schema_number(struct delta_schema *schema, const struct type *sample,
                                 varve_error *err);

/* Fills in a value, in the arena, for each partition column of an add action. */
varve_status delta_partition_parse(struct arena *arena, const struct delta_schema *schema,
                                   const json_t *add, struct value *out, varve_error *err);

/* Sets the bits of the rows that a deletion vector descriptor names, in a clear bitmap. */
varve_status delta_deletion_vector_read(struct store *store, const char *table_folder,
                                        const json_t *descriptor, uint8_t *bitmap, uint64_t rows,
                                        varve_error *err);

/* As type_find_name, but as Delta does: with no exact match, the case of ASCII letters is ignored.
 */
int delta_find_name(const struct type *parent, const char *name);

#endif
