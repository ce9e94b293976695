#include "table/lineage.h"

#include <strings.h>

const struct field LINEAGE_COLUMNS[LINEAGE_COLUMN_COUNT] = {
    {.id = 2147483540, .name = "_row_id", .type.kind = TYPE_LONG},
    {.id = 2147483539, .name = "_last_updated_sequence_number", .type.kind = TYPE_LONG},
};

const struct field *lineage_find_column(const char *name)
{
    for (size_t i = 0; i < LINEAGE_COLUMN_COUNT; i++) {
        if (strcasecmp(LINEAGE_COLUMNS[i].name, name) == 0)
            return &LINEAGE_COLUMNS[i];
    }
    return NULL;
}

bool lineage_is_on(const struct metadata *metadata)
{
    return metadata->format_version >= 3 &&
           (!metadata->snapshot || metadata->snapshot->first_row_id != ROW_ID_NONE);
}

varve_status lineage_schema(struct arena *arena, const struct metadata *metadata,
                            const struct type *schema, const struct type **out, varve_error *err)
{
    struct type *wider;

    *out = schema;
    if (metadata->format_version < 3)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, wider, 1, err));
    wider->kind = TYPE_STRUCT;
    wider->field_count = schema->field_count + LINEAGE_COLUMN_COUNT;
    TRY(ARENA_NEW(arena, wider->fields, wider->field_count, err));
    memcpy(wider->fields, schema->fields, schema->field_count * sizeof *schema->fields);
    memcpy(wider->fields + schema->field_count, LINEAGE_COLUMNS, sizeof LINEAGE_COLUMNS);
    *out = wider;
    return VARVE_OK;
}

varve_status lineage_check_names(const struct type *schema, varve_error *err)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        if (lineage_find_column(schema->fields[i].name))
            return error_set(err, VARVE_INVALID,
                             "Iceberg format version 3 reserves the column name \"%s\"",
                             schema->fields[i].name);
    }
    return VARVE_OK;
}

int64_t lineage_next_row_id(const struct metadata *metadata)
{
    int64_t next = metadata->next_row_id;

    for (size_t i = 0; next != ROW_ID_NONE && i < metadata->snapshot_count; i++) {
        const struct snapshot *snapshot = metadata->snapshots[i];
        int64_t end;

        if (snapshot->first_row_id != ROW_ID_NONE &&
            !__builtin_add_overflow(snapshot->first_row_id, snapshot->added_rows, &end) &&
            end > next)
            next = end;
    }
    return next;
}
