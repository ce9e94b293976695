#include "write/stored_columns.h"

#include "base/mem.h"
#include "column/variant.h"

varve_status stored_schema_make(struct arena *arena, const struct type *columns,
                                const struct type **out, varve_error *err)
{
    struct type *stored;

    TRY(ARENA_NEW(arena, stored, 1, err));
    TRY(ARENA_NEW(arena, stored->fields, columns->field_count, err));
    stored->kind = TYPE_STRUCT;
    for (size_t i = 0; i < columns->field_count; i++) {
        struct field field = columns->fields[i];

        if (field.type.flavor == FLAVOR_VARIANT)
            field.type = VARIANT_PARTS;
        if (field.type.flavor != FLAVOR_UNKNOWN)
            stored->fields[stored->field_count++] = field;
    }
    *out = stored;
    return VARVE_OK;
}

varve_status stored_positions(struct arena *arena, const struct type *columns,
                              const int **positions, size_t count, varve_error *err)
{
    int *moved;

    TRY(ARENA_NEW(arena, moved, count, err));
    for (size_t i = 0; i < count; i++) {
        for (int before = 0; before < (*positions)[i]; before++)
            moved[i] += columns->fields[before].type.flavor != FLAVOR_UNKNOWN;
    }
    *positions = moved;
    return VARVE_OK;
}

varve_status stored_rows_write(struct parquet_writer *file, const struct type *stored,
                               const struct vector *batch, const uint32_t *breaks,
                               size_t break_count, varve_error *err)
{
    /* It borrows all its children but the variants. */
    struct vector rows = {.type = stored, .length = batch->length};
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(rows.children, stored->field_count, err));
    for (size_t i = 0; i < batch->child_count; i++) {
        const struct vector *column = &batch->children[i];

        if (column->type->flavor == FLAVOR_VARIANT) {
            struct vector *parts = &rows.children[rows.child_count++];

            TRY_DONE(vector_init(parts, &VARIANT_PARTS, VECTOR_FLAT, err));
            TRY_DONE(variants_split(column, parts, err));
        } else if (column->type->flavor != FLAVOR_UNKNOWN) {
            rows.children[rows.child_count++] = *column;
        }
    }
    rc = parquet_writer_write(file, &rows, breaks, break_count, err);
done:
    for (size_t i = 0; i < rows.child_count; i++) {
        if (stored->fields[i].type.flavor == FLAVOR_VARIANT)
            vector_reset(&rows.children[i]);
    }
    mem_free(rows.children);
    return rc;
}
