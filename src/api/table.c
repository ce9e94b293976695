/* Opening, creating, altering and dropping tables. */
#include "api/table.h"
#include "api/reading.h"
#include "base/ascii.h"
#include "base/mem.h"
#include "column/arrow/schema.h"
#include "column/arrow/stream.h"
#include "maintain/drop.h"
#include "maintain/info.h"
#include "migrate/rename.h"
#include "table/commit/options.h"
#include "table/engine_view.h"
#include "varve/catalog.h"

varve_status lake_wrap_table(varve_lake *lake, struct table *table, varve_table **out,
                             varve_error *err)
{
    *out = mem_alloc(1, sizeof **out);
    if (!*out) {
        table_release(table);
        return error_no_memory(err);
    }
    **out = (varve_table){varve_lake_retain(lake), table};
    return VARVE_OK;
}

varve_status varve_table_open(varve_lake *lake, const char *name, varve_table **out,
                              varve_error *err)
{
    struct table *table;

    *out = NULL;
    TRY(lake_check_name(name, err));
    TRY(warehouse_open_table(lake->warehouse, name, &table, err));
    return lake_wrap_table(lake, table, out, err);
}

varve_status varve_table_prefetch(varve_lake *lake, const char *name,
                                  const varve_prefetch_options *options, varve_error *err)
{
    varve_prefetch_options own;

    TRY(options_read(options, &own, sizeof own, err));
    TRY(lake_check_name(name, err));
    return warehouse_prefetch_table(lake->warehouse, name, !own.skip_footers, err);
}

void varve_table_close(varve_table *table)
{
    if (!table)
        return;
    table_release(table->table);
    varve_lake_close(table->lake);
    mem_free(table);
}

static varve_status create_table(varve_lake *lake, const char *name,
                                 const struct table_definition *definition, varve_table **out,
                                 varve_error *err)
{
    struct table *table;

    *out = NULL;
    TRY(lake_check_name(name, err));
    TRY(warehouse_create_table(lake->warehouse, name, definition, &table, err));
    return lake_wrap_table(lake, table, out, err);
}

/* "a:int,b:decimal(9, 2)" is the inside of a struct type. */
static varve_status parse_schema(struct arena *arena, const char *text, struct type *out,
                                 varve_error *err)
{
    const char *whole = arena_format(arena, "struct<%s>", text);

    if (!whole)
        return error_no_memory(err);
    if (!ascii_trim(slice_of_text(text)).length)
        return error_set(err, VARVE_INVALID, "the schema has no columns");

    const varve_status rc = type_parse(arena, slice_of_text(whole), out, err);

    if (rc != VARVE_OK)
        error_prefix(err, "the schema must be name:type,\"other name\":type and so on");
    return rc;
}

/* At creation the options come down to settings, which win over the caller's. */
static varve_status read_commit(struct arena *arena, const varve_commit_options *given,
                                struct table_definition *out, varve_error *err)
{
    enum storage_format format;
    varve_property *settings;

    TRY(options_read(given, &out->commit, sizeof out->commit, err));
    TRY(commit_options_check(&out->commit, &format, err));
    if (out->commit.is_migration || out->commit.migration_next_row_id)
        return error_set(err, VARVE_INVALID, "a new table has nothing to migrate");
    if (out->commit.bookmark)
        return error_set(err, VARVE_INVALID, "a bookmark cannot be set at creation");
    TRY(ARENA_NEW(arena, settings, out->setting_count + 2, err));
    for (size_t i = 0; i < out->setting_count; i++)
        settings[i] = out->settings[i];
    if (out->commit.use_stable_row_ids)
        settings[out->setting_count++] = (varve_property){"iceberg-version", "3"};
    if (format != STORAGE_UNSET)
        settings[out->setting_count++] =
            (varve_property){"storage-format", format == STORAGE_LEGACY ? "legacy" : "compact"};
    out->settings = settings;
    return VARVE_OK;
}

static varve_status read_definition(struct arena *arena, const varve_create_options *options,
                                    struct table_definition *out, varve_error *err)
{
    struct type *schema = NULL;

    if (options->schema && options->schema_text)
        return error_set(err, VARVE_INVALID, "the schema is given twice");
    if (!options->schema && !options->schema_text && !options->template_name)
        return error_set(err, VARVE_INVALID, "a new table needs a schema or a template");
    if (options->schema || options->schema_text)
        TRY(ARENA_NEW(arena, schema, 1, err));
    *out = (struct table_definition){schema, options->settings, options->setting_count};
    TRY(read_commit(arena, options->commit, out, err));

    const enum arrow_rule rule = definition_asks_for_v3(out) ? ARROW_FOR_V3_TABLE : ARROW_FOR_TABLE;
    if (options->schema)
        TRY(arrow_schema_import(arena, options->schema, rule, schema, err));
    if (options->schema_text)
        TRY(parse_schema(arena, options->schema_text, schema, err));
    if (options->template_name)
        TRY(definition_apply_template(arena, options->template_name, out, err));
    return VARVE_OK;
}

static varve_status check_existing(struct table *table, const struct table_definition *definition,
                                   bool only_keys, varve_error *err)
{
    const varve_property *settings = definition->settings;
    const size_t count = definition->setting_count;
    struct table_state *state;

    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));

    const varve_status rc = only_keys ? definition_check_keys(state, settings, count, err)
                                      : definition_check_agrees(state, settings, count, err);
    if (rc != VARVE_OK && only_keys)
        error_prefix(err, "create %s", table->name);
    table_state_release(state);
    return rc;
}

static varve_status rehearse(varve_lake *lake, const char *name, struct arena *arena,
                             const struct table_definition *definition, bool if_not_exists,
                             varve_error *err)
{
    struct table_design design;
    struct table *table;

    TRY(lake_check_name(name, err));

    varve_status rc = warehouse_open_table(lake->warehouse, name, &table, err);
    if (rc == VARVE_NOT_FOUND)
        return definition_resolve(arena, definition, &design, err);
    TRY(rc);
    rc = check_existing(table, definition, if_not_exists, err);
    table_release(table);
    return rc;
}

/* Under another key than the caller's, rows that it holds distinct would replace one another. */
static varve_status create_or_open(varve_lake *lake, const char *name,
                                   const struct table_definition *definition, varve_table **out,
                                   varve_error *err)
{
    struct table *table;
    varve_status rc = create_table(lake, name, definition, out, err);

    if (rc != VARVE_EXISTS)
        return rc;
    TRY(warehouse_open_table(lake->warehouse, name, &table, err));
    rc = check_existing(table, definition, true, err);
    if (rc == VARVE_OK)
        return lake_wrap_table(lake, table, out, err);
    table_release(table);
    return rc;
}

varve_status varve_table_create(varve_lake *lake, const char *name,
                                const varve_create_options *options, varve_table **out,
                                varve_error *err)
{
    struct table_definition definition;
    varve_create_options own;
    struct arena arena = {0};
    varve_status rc;

    *out = NULL;
    TRY_DONE(options_read(options, &own, sizeof own, err));
    TRY_DONE(read_definition(&arena, &own, &definition, err));
    if (own.dry_run)
        TRY_DONE(rehearse(lake, name, &arena, &definition, own.if_not_exists, err));
    else if (own.if_not_exists)
        TRY_DONE(create_or_open(lake, name, &definition, out, err));
    else
        TRY_DONE(create_table(lake, name, &definition, out, err));

done:
    arena_reset(&arena);
    return rc;
}

varve_status varve_table_replace(varve_lake *lake, const char *name,
                                 const varve_create_options *options, struct ArrowArrayStream *rows,
                                 varve_append_result *result, varve_error *err)
{
    const varve_append_result nothing = {0};
    struct table_definition definition;
    struct batch_source *source = NULL;
    varve_create_options own;
    struct arena arena = {0};
    char *full_name = NULL;
    varve_status rc;

    result_write(result, &nothing, sizeof nothing);
    if (rows)
        TRY(arrow_source_open(rows, NULL, NULL, &source, err));
    TRY_DONE(options_read(options, &own, sizeof own, err));
    if (own.if_not_exists || own.dry_run)
        TRY_DONE(
            error_set(err, VARVE_INVALID, "a replacement takes neither if_not_exists nor dry_run"));
    TRY_DONE(lake_check_name(name, err));
    TRY_DONE(table_name_resolve(name, &full_name, err));
    TRY_DONE(read_definition(&arena, &own, &definition, err));
    definition.replace_unseen = own.replace_unseen;
    definition.read_from = own.read_from ? own.read_from->view.metadata : NULL;
    rc = migrate_replace(&lake->upkeep, full_name, &definition, source, result, err);
    if (rc != VARVE_OK)
        error_prefix(err, "replace %s", full_name);
done:
    if (source)
        source->close(source);
    arena_reset(&arena);
    mem_free(full_name);
    return rc;
}

varve_status varve_table_drop(varve_lake *lake, const char *name, varve_error *err)
{
    TRY(lake_check_name(name, err));
    return drop_table(&lake->upkeep, name, NULL, false, err);
}

varve_status varve_table_drop_opened(varve_table *table, varve_error *err)
{
    return drop_opened(&table->lake->upkeep, table->table, err);
}

varve_status varve_table_drop_unused(varve_table *table, varve_error *err)
{
    return drop_unused(&table->lake->upkeep, table->table, err);
}

const char *varve_table_name(const varve_table *table)
{
    return table->table->name;
}

varve_status varve_table_refresh(varve_table *table, varve_error *err)
{
    struct table_state *state;

    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));
    table_state_release(state);
    return VARVE_OK;
}

static varve_status apply_sessions(const varve_lake *lake, const varve_property *settings,
                                   size_t count, struct contract *contract, varve_error *err)
{
    TRY(contract_apply_session(contract, lake->session, lake->session_count, err));
    return contract_apply_session(contract, settings, count, err);
}

varve_status lake_read_state(varve_table *table, const varve_property *settings, size_t count,
                             struct table_state **state, struct contract *contract,
                             varve_error *err)
{
    struct contract session = {.version_check_interval_us = TABLE_AGE_CONTRACT};

    *state = NULL;
    TRY(apply_sessions(table->lake, settings, count, &session, err));
    TRY(table_current(table->table, session.version_check_interval_us, state, err));
    *contract = (*state)->contract;
    /* The same settings passed a moment ago. */
    status_ignore(apply_sessions(table->lake, settings, count, contract, NULL));
    return VARVE_OK;
}

varve_status varve_table_schema(varve_table *table, struct ArrowSchema *out, varve_error *err)
{
    struct table_state *state;
    struct contract contract;

    *out = (struct ArrowSchema){0};
    TRY(lake_read_state(table, NULL, 0, &state, &contract, err));

    const varve_status rc = arrow_schema_export(state->schema, NULL, out, err);

    table_state_release(state);
    return rc;
}

varve_status varve_table_info(varve_table *table, char **json, varve_error *err)
{
    return table_info(table->table, json, err);
}

varve_status varve_table_engine_view(varve_table *table, const char *engine,
                                     const varve_engine_view_options *options, char **sql,
                                     varve_error *err)
{
    return engine_view_sql(table->table, engine, options, sql, err);
}
