#include "sql/catalog/definition.h"

#include "column/arrow/schema.h"
#include "column/value.h"
#include "sql/catalog/tables.h"
#include "sql/duck/tree.h"
#include "sql/duck/types.h"

varve_status definition_read_columns(varve_table *table, struct arena *arena, struct type *out,
                                     varve_error *err)
{
    struct ArrowSchema schema = {0};

    TRY(varve_table_schema(table, &schema, err));
    const varve_status rc = arrow_schema_import(arena, &schema, ARROW_FOR_V3_TABLE, out, err);
    schema.release(&schema);
    return rc;
}

void definition_put_default(const struct field *field, struct buf *out)
{
    struct buf text = {0};

    if (!field->write_default)
        return;
    value_format(&field->type, field->write_default, &text);
    sql_put_string(out, buf_slice(&text));
    out->failed |= text.failed;
    buf_reset(&text);
}

static void put_column(const struct field *field, struct buf *out)
{
    char quoted[VARVE_ERROR_MESSAGE_SIZE];
    idx_t length;

    if (duckdb_v2_identifier_render_quoted(DUCK_TEXT(field->name), quoted, sizeof quoted, &length,
                                           NULL) == DUCKDB_V2_ERROR_NONE)
        buf_put(out, quoted, length);
    else
        sql_put_name(out, field->name);
    buf_put_byte(out, ' ');
    if (field->type.flavor)
        type_format(&field->type, out);
    else
        types_put_sql(&field->type, out);
    buf_put_text(out, field->write_default ? " DEFAULT " : "");
    definition_put_default(field, out);
    buf_put_text(out, field->required ? " NOT NULL" : "");
}

/* Those that a user can give, and that are not what the table would get anyway. */
static void put_settings(const json_t *settings, const char *comma, struct buf *out)
{
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *setting = json_array_get(settings, i);
        const char *value = tree_text(setting, "value");

        if (strcmp(tree_text(setting, "name"), "reader-features") == 0 && strstr(value, "v3")) {
            buf_put_format(out, "%s\"iceberg-version\" = '3'", comma);
            comma = ", ";
        }
        if (!*value || strcmp(value, tree_text(setting, "default")) == 0 ||
            strcmp(tree_text(setting, "scope"), "lake") == 0 ||
            strcmp(tree_text(setting, "scope"), "managed") == 0)
            continue;
        buf_put_text(out, comma);
        sql_put_name(out, tree_text(setting, "name"));
        buf_put_text(out, " = ");
        sql_put_string(out, slice_of_text(value));
        comma = ", ";
    }
}

varve_status definition_put_table(varve_table *table, struct buf *out, varve_error *err)
{
    varve_contract *contract = NULL;
    struct arena arena = {0};
    struct type columns;
    char *text = NULL;
    json_t *settings = NULL;
    varve_status rc;

    TRY_DONE(definition_read_columns(table, &arena, &columns, err));
    TRY_DONE(varve_table_contract(table, &contract, err));
    TRY_DONE(varve_settings_json(contract, &text, err));
    settings = json_loads(text, 0, NULL);
    out->failed |= !settings;

    buf_put_text(out, "CREATE TABLE ");
    tables_put_name(out, varve_table_name(table));
    for (size_t i = 0; i < columns.field_count; i++) {
        buf_put_text(out, i ? ", " : " (");
        put_column(&columns.fields[i], out);
    }
    buf_put_text(out, ") WITH (");
    buf_put_text(out, varve_contract_is_time_series(contract) ? "" : "\"time-column\" = 'none'");
    put_settings(settings, varve_contract_is_time_series(contract) ? "" : ", ", out);
    buf_put_text(out, ");");
    rc = buf_check(out, err);
done:
    json_decref(settings);
    varve_free(text);
    varve_contract_free(contract);
    arena_reset(&arena);
    return rc;
}

void definition_put_view(const varve_view_definition *view, struct buf *out)
{
    buf_put_text(out, "CREATE VIEW ");
    tables_put_name(out, view->name);
    buf_put_text(out, " AS ");
    buf_put_text(out, view->sql);
    buf_put_byte(out, ';');
}
