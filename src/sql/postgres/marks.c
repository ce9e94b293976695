/* DuckDB gives a UUID and JSON as plain Arrow strings. To tell them takes one more binding, so that
 * is done only for a statement that may have them. */
#include "base/mem.h"
#include "sql/catalog/tables.h"
#include "sql/postgres/postgres.h"
#include "varve_sql_postgres.h"

/* Arrow's metadata with one pair, for four letters. */
#define MARK(type) "\1\0\0\0\15\0\0\0" VARVE_POSTGRES_TYPE_KEY "\4\0\0\0" type
_Static_assert(sizeof VARVE_POSTGRES_TYPE_KEY - 1 == 015, "MARK has the key's length");

static bool may_have_them(const varve_sql *sql, const char *text)
{
    for (const struct pin *pin = sql->execution.pins; pin; pin = pin->next) {
        for (size_t i = 0; i < pin->schema.field_count; i++) {
            if (pin->schema.fields[i].type.kind == TYPE_UUID)
                return true;
        }
    }
    return strcasestr(text, "uuid") || strcasestr(text, "json") || strstr(text, "->") ||
           json_object_size(sql->names.temporaries);
}

varve_status postgres_find_marks(varve_sql *sql, duck_statement statement, const char *text,
                                 char **out, varve_error *err)
{
    const size_t scans_bound = sql->execution.scans_bound;
    duckdb_v2_identifier_t name;
    duck_schema columns = NULL;
    struct buf marks = {0};
    struct buf spelled = {0};
    duck_type type;

    if (!sql->postgres || !may_have_them(sql, text))
        return VARVE_OK;

    /* If it cannot be bound, running it will say why. */
    duckdb_v2_statement_bind(sql->connection, statement, &columns, NULL, NULL);
    sql->execution.scans_bound = scans_bound;
    for (idx_t i = 0; !duckdb_v2_schema_get_field(columns, i, &name, &type, NULL); i++) {
        buf_clear(&spelled);
        marks.failed |= duck_type_text(type, &spelled, NULL) != VARVE_OK;
        buf_put_byte(&marks, !strcmp(buf_text(&spelled), "UUID")   ? 'u'
                             : !strcmp(buf_text(&spelled), "JSON") ? 'j'
                                                                   : ' ');
    }
    buf_reset(&spelled);
    duckdb_v2_schema_destroy(&columns);
    return buf_take_text(&marks, out, err);
}

void postgres_mark_columns(const char *marks, struct ArrowSchema *columns)
{
    for (int64_t i = 0; marks && marks[i] && i < columns->n_children; i++) {
        if (marks[i] != ' ')
            columns->children[i]->metadata = marks[i] == 'u' ? MARK("uuid") : MARK("json");
    }
}
