#include "table/engine_view.h"

#include <strings.h>

#include "base/buf.h"
#include "base/mem.h"
#include "base/sized.h"

#define RANK_COLUMN "_varve_rank"

struct statement;

struct dialect {
    const char *engine;
    char quote;
    const char *create;

    /* The engine's hidden columns. Without `sequence` it comes from the table of entries. */
    const char *sequence;
    const char *path;
    const char *position; /* May be NULL. */

    void (*put_table)(struct statement *self);
    void (*put_entries)(struct statement *self);
};

struct statement {
    struct buf text;
    const struct dialect *dialect;
    const struct table_state *state;
    const char *catalog; /* May be NULL. */
    struct slice space;
    const char *table;
};

static void put(struct statement *self, const char *text)
{
    buf_put_text(&self->text, text);
}

/* `suffix` needs no escaping. */
static void put_quoted(struct statement *self, char quote, struct slice text, const char *suffix)
{
    buf_put_byte(&self->text, (uint8_t)quote);
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == (uint8_t)quote)
            buf_put_byte(&self->text, text.data[i]);
        buf_put_byte(&self->text, text.data[i]);
    }
    buf_put_format(&self->text, "%s%c", suffix, quote);
}

static void put_name(struct statement *self, const char *name)
{
    put_quoted(self, self->dialect->quote, slice_of_text(name), "");
}

/* A column of the table, which is always called t. */
static void put_column(struct statement *self, const char *name)
{
    put(self, "t.");
    put_name(self, name);
}

static void put_qualified(struct statement *self, const char *suffix)
{
    if (self->catalog) {
        put_name(self, self->catalog);
        put(self, ".");
    }
    put_quoted(self, self->dialect->quote, self->space, "");
    put(self, ".");
    put_quoted(self, self->dialect->quote, slice_of_text(self->table), suffix);
}

static void put_catalog_table(struct statement *self)
{
    put_qualified(self, "");
}

static void put_duckdb_table(struct statement *self)
{
    if (self->catalog) {
        put_catalog_table(self);
        return;
    }
    put(self, "iceberg_scan(");
    put_quoted(self, '\'', slice_of_text(self->state->metadata->location), "");
    put(self, ")");
}

static void put_spark_entries(struct statement *self)
{
    put_catalog_table(self);
    put(self, ".entries");
}

static void put_trino_entries(struct statement *self)
{
    put_qualified(self, "$entries");
}

static const struct dialect DIALECTS[] = {
    {"duckdb", '"', "CREATE OR REPLACE VIEW ", "_last_updated_sequence_number", "filename",
     "file_row_number", put_duckdb_table},
    /* Spark's Hadoop catalog cannot store views. */
    {"spark", '`', "CREATE OR REPLACE TEMPORARY VIEW ", NULL, "_file", "_pos", put_catalog_table,
     put_spark_entries},
    {"trino", '"', "CREATE OR REPLACE VIEW ", NULL, "$path", NULL, put_catalog_table,
     put_trino_entries},
};

static bool is_key(const struct table_state *state, size_t column)
{
    for (size_t i = 0; i < state->columns.sort_count; i++) {
        if ((size_t)state->columns.sort[i] == column)
            return true;
    }
    return false;
}

static void put_keys(struct statement *self)
{
    const struct table_state *state = self->state;

    for (size_t i = 0; i < state->columns.sort_count; i++) {
        put(self, i ? ", " : "");
        put_column(self, state->schema->fields[state->columns.sort[i]].name);
    }
}

static void put_select_list(struct statement *self)
{
    const struct table_state *state = self->state;

    put(self, "SELECT");
    for (size_t i = 0; i < state->schema->field_count; i++) {
        const char *name = state->schema->fields[i].name;

        put(self, i ? ",\n  " : "\n  ");
        if (state->contract.dedup_rule != DEDUP_MERGE || is_key(state, i)) {
            put_column(self, name);
            continue;
        }
        put(self, "min_by(");
        put_column(self, name);
        put(self, ", " RANK_COLUMN ") FILTER (WHERE ");
        put_column(self, name);
        put(self, " IS NOT NULL) AS ");
        put_name(self, name);
    }
}

static void put_order(struct statement *self)
{
    const struct table_state *state = self->state;
    const struct dialect *dialect = self->dialect;
    const bool oldest_first = state->contract.dedup_rule == DEDUP_FIRST;
    const char *direction = oldest_first ? "" : " DESC";

    if (state->columns.ingest != COLUMN_NONE && state->contract.dedup_rule != DEDUP_MERGE) {
        put_column(self, state->schema->fields[state->columns.ingest].name);
        put(self, oldest_first ? " NULLS FIRST, " : " DESC NULLS LAST, ");
    }
    if (dialect->sequence)
        put_column(self, dialect->sequence);
    else
        put(self, "e.sequence_number");
    buf_put_format(&self->text, "%s, ", direction);
    put_column(self, dialect->path);
    put(self, direction);
    if (dialect->position) {
        put(self, ", ");
        put_column(self, dialect->position);
        put(self, direction);
    }
}

static void put_ranked_copies(struct statement *self)
{
    put(self, "(\n  SELECT t.*, row_number() OVER (\n    PARTITION BY ");
    put_keys(self);
    put(self, "\n    ORDER BY ");
    put_order(self);
    put(self, "\n  ) AS " RANK_COLUMN "\n  FROM ");
    self->dialect->put_table(self);
    put(self, " AS t");
    if (!self->dialect->sequence) {
        /* Status 2 is the record of a removal. */
        put(self, "\n  LEFT JOIN ");
        self->dialect->put_entries(self);
        put(self, " AS e ON e.status <> 2 AND e.data_file.file_path = ");
        put_column(self, self->dialect->path);
    }
    put(self, "\n)");
}

static void put_query(struct statement *self)
{
    const enum dedup_rule rule = self->state->contract.dedup_rule;

    put_select_list(self);
    put(self, "\nFROM ");
    if (rule == DEDUP_NONE)
        self->dialect->put_table(self);
    else
        put_ranked_copies(self);
    put(self, " AS t");
    if (rule == DEDUP_MERGE) {
        put(self, "\nGROUP BY ");
        put_keys(self);
    } else if (rule != DEDUP_NONE) {
        put(self, "\nWHERE " RANK_COLUMN " = 1");
    }
}

/* Such a column would take the place of the hidden one, and the wrong copy would win. */
static varve_status check_names(const struct statement *self, varve_error *err)
{
    const struct dialect *dialect = self->dialect;
    const struct type *schema = self->state->schema;
    const char *const taken[] = {RANK_COLUMN, dialect->sequence, dialect->path, dialect->position};

    for (size_t i = 0; self->state->contract.dedup && i < schema->field_count; i++) {
        for (size_t k = 0; k < COUNT_OF(taken); k++) {
            if (taken[k] && strcasecmp(schema->fields[i].name, taken[k]) == 0)
                return error_set(err, VARVE_UNSUPPORTED,
                                 "the view for %s needs the name of column '%s' to order copies; "
                                 "rename the column",
                                 dialect->engine, schema->fields[i].name);
        }
    }
    return VARVE_OK;
}

static varve_status find_dialect(const char *engine, const struct dialect **out, varve_error *err)
{
    for (size_t i = 0; engine && i < COUNT_OF(DIALECTS); i++) {
        *out = &DIALECTS[i];
        if (strcasecmp(engine, DIALECTS[i].engine) == 0)
            return VARVE_OK;
    }
    return error_set(err, VARVE_INVALID, "the engine must be duckdb, spark or trino, not '%s'",
                     engine ? engine : "");
}

varve_status engine_view_sql(struct table *table, const char *engine,
                             const varve_engine_view_options *options, char **sql, varve_error *err)
{
    const char *name = table->name;
    const size_t dot = strcspn(name, ".");
    struct statement self = {.space = slice_of(name, dot), .table = name + dot + 1};
    varve_engine_view_options own;
    struct table_state *state;
    varve_status rc;

    *sql = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    TRY(find_dialect(engine, &self.dialect, err));
    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));
    self.state = state;
    self.catalog = own.catalog;
    TRY_DONE(check_names(&self, err));
    if (state->is_guarded && !own.catalog && self.dialect->put_table == put_duckdb_table)
        TRY_DONE(error_set(err, VARVE_INVALID,
                           "DuckDB cannot find a REST catalog's table in its folder; attach the "
                           "catalog there, and give its name as the engine's catalog"));

    put(&self, self.dialect->create);
    if (own.name)
        put_name(&self, own.name);
    else
        put_quoted(&self, self.dialect->quote, slice_of_text(self.table), "_view");
    put(&self, " AS\n");
    put_query(&self);
    TRY_DONE(buf_take_text(&self.text, sql, err));
done:
    buf_reset(&self.text);
    table_state_release(state);
    return rc;
}
