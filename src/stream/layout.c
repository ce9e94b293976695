#include "stream/layout.h"

#include "base/ascii.h"
#include "column/arrow/schema.h"

static const struct field origin_fields[ORIGIN_COUNT] = {
    {.id = FIELD_ID_NONE, .name = COLUMN_PARTITION, .type.kind = TYPE_INT},
    {.id = FIELD_ID_NONE, .name = COLUMN_OFFSET, .type.kind = TYPE_LONG},
    {.id = FIELD_ID_NONE, .name = COLUMN_GENERATION, .type.kind = TYPE_INT},
    {.id = FIELD_ID_NONE, .name = COLUMN_MATERIALIZED, .type.kind = TYPE_TIMESTAMPTZ},
};

const struct type origin_columns = {
    .kind = TYPE_STRUCT, .field_count = ORIGIN_COUNT, .fields = (struct field *)origin_fields};

void layout_reset(struct layout *layout)
{
    varve_contract_free(layout->contract);
    arena_reset(&layout->arena);
    *layout = (struct layout){0};
}

bool layout_name_is_reserved(struct slice name)
{
    for (size_t i = 0; i < ORIGIN_COUNT; i++) {
        if (ascii_is_word(name, origin_fields[i].name))
            return true;
    }
    return ascii_is_word(name, "_ingest_ts") || ascii_is_word(name, VARVE_ROW_ID) ||
           ascii_is_word(name, VARVE_LAST_UPDATED);
}

bool layout_is_key(const struct layout *layout, const char *name)
{
    const char *const *key;

    for (size_t i = varve_contract_series_key(layout->contract, &key); i-- > 0;) {
        if (strcmp(key[i], name) == 0)
            return true;
    }
    return false;
}

bool layout_orders_by(const struct layout *layout, const char *name)
{
    const char *const *columns;
    const size_t count = varve_contract_sort_columns(layout->contract, &columns);

    for (size_t i = 0; i < count; i++) {
        if (strcmp(columns[i], name) == 0)
            return true;
    }
    return false;
}

static varve_status split_columns(struct layout *layout, varve_error *err)
{
    const char *ingest = varve_contract_ingest_time_column(layout->contract);
    struct field *fields;
    size_t count = 0;

    TRY(ARENA_NEW(&layout->arena, fields, layout->schema.field_count + ORIGIN_COUNT, err));
    for (size_t i = 0; i < layout->schema.field_count; i++) {
        const struct field *field = &layout->schema.fields[i];
        const int origin = type_find_name(&origin_columns, field->name);
        char text[TYPE_TEXT_SIZE];

        if (origin >= 0 && !type_equal(&field->type, &origin_fields[origin].type))
            return error_set(err, VARVE_INVALID, "a binding needs the column '%s' to be of type %s",
                             field->name, type_text(&origin_fields[origin].type, text));
        if (origin < 0 && !(ingest && strcmp(field->name, ingest) == 0) &&
            field->type.flavor != FLAVOR_UNKNOWN)
            fields[count++] = *field;
    }
    memcpy(fields + count, origin_fields, sizeof origin_fields);
    layout->data = (struct type){.kind = TYPE_STRUCT, .field_count = count, .fields = fields};
    layout->row = layout->data;
    layout->row.field_count += ORIGIN_COUNT;
    return VARVE_OK;
}

static varve_status read_flag(const varve_contract *contract, const char *name, bool *out,
                              varve_error *err)
{
    char *value;

    TRY(varve_contract_get(contract, name, &value, err));
    *out = value && strcmp(value, "true") == 0;
    varve_free(value);
    return VARVE_OK;
}

varve_status layout_read(varve_table *table, struct layout *out, varve_error *err)
{
    struct ArrowSchema schema;

    layout_reset(out);
    TRY(varve_table_contract(table, &out->contract, err));
    TRY(read_flag(out->contract, "dedup", &out->has_dedup, err));
    TRY(read_flag(out->contract, "dedup-assumed", &out->is_dedup_assumed, err));
    TRY(varve_table_schema(table, &schema, err));

    const varve_status rc =
        arrow_schema_import(&out->arena, &schema, ARROW_FOR_V3_TABLE, &out->schema, err);
    schema.release(&schema);
    return rc == VARVE_OK ? split_columns(out, err) : rc;
}
