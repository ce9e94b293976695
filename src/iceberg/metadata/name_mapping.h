/* Field ids for data files that carry none: the property schema.name-mapping.default. */
#ifndef ICEBERG_METADATA_NAME_MAPPING_H
#define ICEBERG_METADATA_NAME_MAPPING_H

#include "iceberg/metadata/metadata.h"

#define NAME_MAPPING_PROPERTY "schema.name-mapping.default"

/* One entry for each name; a field that has had several names appears under each. */
struct name_mapping {
    struct mapped_name *names;
    size_t count;
};

struct mapped_name {
    const char *name;
    int32_t id; /* Or FIELD_ID_NONE. */
    struct name_mapping children;
};

/* `*out` lives in the arena, and is NULL if the table has no mapping. */
varve_status name_mapping_load(struct arena *arena, const struct metadata *metadata,
                               const struct name_mapping **out, varve_error *err);

/* The property's value that maps each field of a schema by its name, in the arena. */
varve_status name_mapping_text(struct arena *arena, const struct type *schema, const char **out,
                               varve_error *err);

/* Gives every field of a file's schema, at any depth, its mapped id or FIELD_ID_NONE. */
void name_mapping_apply(const struct name_mapping *mapping, struct type *file_schema);

#endif
