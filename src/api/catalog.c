/* Namespaces, listings, stored views, renaming and comments. */
#include "varve/catalog.h"

#include "api/table.h"
#include "base/mem.h"
#include "column/arrow/schema.h"
#include "migrate/rename.h"
#include "rollup/rollup.h"
#include "table/evolve.h"
#include "table/settings/settings.h"
#include "table/views.h"

static varve_status resolve(const char *name, char **out, varve_error *err)
{
    *out = NULL;
    TRY(lake_check_name(name, err));
    return table_name_resolve(name, out, err);
}

static varve_status check_namespace(const char *name, varve_error *err)
{
    if (name && table_name_part_is_valid(slice_of_text(name)))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "\"%.*s\" is not a namespace's name: use letters, digits, _ and -",
                     SLICE_ARGS(slice_of_text(name ? name : "")));
}

varve_status varve_namespace_create(varve_lake *lake, const char *name, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(lake->warehouse);

    TRY(check_namespace(name, err));

    const varve_status rc = strcmp(name, DEFAULT_NAMESPACE) == 0
                                ? VARVE_EXISTS
                                : catalog->create_namespace(catalog, name, err);
    return rc == VARVE_EXISTS ? error_set(err, rc, "namespace %s already exists", name) : rc;
}

varve_status varve_namespace_drop(varve_lake *lake, const char *name, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(lake->warehouse);
    struct table_names held = {0};

    TRY(check_namespace(name, err));
    if (strcmp(name, DEFAULT_NAMESPACE) == 0)
        return error_set(err, VARVE_INVALID, "namespace %s cannot be dropped", name);

    varve_status rc = catalog->list(catalog, name, &held, &held, err);
    table_names_sort(&held);
    if (rc == VARVE_OK && held.count)
        rc = error_set(err, VARVE_INVALID, "namespace %s still holds %s%s", name, held.names[0],
                       held.count > 1 ? " and more" : "");
    if (rc == VARVE_OK)
        rc = catalog->drop_namespace(catalog, name, err);
    table_names_reset(&held);
    return rc == VARVE_NOT_FOUND ? error_set(err, rc, "namespace %s does not exist", name) : rc;
}

/* A zeroed head of `count` + 1 elements that each start with a name, then the text of those. */
static varve_status pack(const struct table_names *names, size_t element_size, void *out,
                         varve_error *err)
{
    size_t size = (names->count + 1) * element_size;

    for (size_t i = 0; i < names->count; i++)
        size += strlen(names->names[i]) + 1;

    char *block = mem_zalloc(size, 1);
    if (!block)
        return error_no_memory(err);

    char *text = block + (names->count + 1) * element_size;
    for (size_t i = 0; i < names->count; i++) {
        memcpy(block + i * element_size, &text, sizeof text);
        text = stpcpy(text, names->names[i]) + 1;
    }
    memcpy(out, &block, sizeof block);
    return VARVE_OK;
}

varve_status varve_namespace_list(varve_lake *lake, char ***names, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(lake->warehouse);
    struct table_names listed = {0};
    varve_status rc;

    *names = NULL;
    TRY_DONE(catalog->list_namespaces(catalog, &listed, err));
    TRY_DONE(table_names_add(&listed, DEFAULT_NAMESPACE, err));
    table_names_sort(&listed);
    rc = pack(&listed, sizeof **names, names, err);
done:
    table_names_reset(&listed);
    return rc;
}

varve_status varve_lake_tables(varve_lake *lake, char ***names, varve_error *err)
{
    struct table_names listed;

    *names = NULL;
    TRY(warehouse_list(lake->warehouse, &listed, err));

    const varve_status rc = pack(&listed, sizeof **names, names, err);
    table_names_reset(&listed);
    return rc;
}

/* A table that cannot be read is still a table. */
static varve_status find_table(varve_lake *lake, const char *name, varve_kind *kind,
                               varve_error *err)
{
    struct table_state *state = NULL;
    struct table *table;
    varve_status rc = warehouse_open_table(lake->warehouse, name, &table, err);

    if (rc == VARVE_OK)
        rc = table_current(table, TABLE_AGE_ANY, &state, err);
    if (rc == VARVE_CORRUPT || rc == VARVE_UNSUPPORTED || rc == VARVE_INVALID)
        rc = VARVE_OK;
    if (rc == VARVE_OK)
        *kind = state && is_rollup(state->metadata) ? VARVE_KIND_ROLLUP : VARVE_KIND_TABLE;
    table_state_release(state);
    table_release(table);
    return rc;
}

varve_status varve_lake_find(varve_lake *lake, const char *name, varve_kind *kind, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(lake->warehouse);
    struct stored_view view = {0};
    char *full_name;
    varve_status rc = resolve(name, &full_name, err);

    *kind = VARVE_KIND_NONE;
    if (rc != VARVE_OK)
        return rc == VARVE_INVALID ? VARVE_OK : rc;
    rc = find_table(lake, full_name, kind, err);
    if (rc == VARVE_NOT_FOUND &&
        (rc = catalog->load_view(catalog, full_name, &view, err)) == VARVE_OK)
        *kind = VARVE_KIND_VIEW;
    stored_view_reset(&view);
    mem_free(full_name);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status varve_lake_list(varve_lake *lake, const varve_list_options *options,
                             varve_entry **entries, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(lake->warehouse);
    struct table_names views = {0};
    struct table_names all = {0};
    varve_entry *listed = NULL;
    varve_list_options own;
    varve_status rc;

    *entries = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    if (own.namespace_name)
        TRY(check_namespace(own.namespace_name, err));
    TRY_DONE(catalog->list(catalog, own.namespace_name, &all, &views, err));
    for (size_t i = 0; i < views.count; i++)
        TRY_DONE(table_names_add(&all, views.names[i], err));
    table_names_sort(&all);
    table_names_sort(&views);
    TRY_DONE(pack(&all, sizeof *listed, &listed, err));
    for (size_t i = 0, view = 0; i < all.count; i++) {
        const bool is_view = view < views.count && strcmp(views.names[view], all.names[i]) == 0;

        view += is_view;
        listed[i].kind = is_view ? VARVE_KIND_VIEW : VARVE_KIND_TABLE;
        rc = own.tell_rollups && !is_view ? find_table(lake, all.names[i], &listed[i].kind, err)
                                          : VARVE_OK;
        TRY_DONE(rc == VARVE_NOT_FOUND ? VARVE_OK : rc);
    }
    *entries = listed;
    listed = NULL;
done:
    mem_free(listed);
    table_names_reset(&all);
    table_names_reset(&views);
    return rc;
}

static varve_status read_columns(struct arena *arena, const struct ArrowSchema *schema,
                                 struct type *out, varve_error *err)
{
    if (!schema || !schema->release || strcmp(schema->format, "+s") != 0 || schema->n_children < 1)
        return error_set(err, VARVE_INVALID, "a view needs the schema of its columns");
    *out = (struct type){TYPE_STRUCT, .field_count = (size_t)schema->n_children};
    TRY(ARENA_NEW(arena, out->fields, out->field_count, err));
    for (size_t i = 0; i < out->field_count; i++) {
        const char *name = schema->children[i]->name;
        struct ArrowSchema one = *schema;
        struct type column;

        one.children += i;
        one.n_children = 1;

        const varve_status rc = arrow_schema_import(arena, &one, ARROW_FOR_TABLE, &column, err);
        if (rc != VARVE_UNSUPPORTED)
            TRY(rc);
        out->fields[i] = rc == VARVE_OK
                             ? column.fields[0]
                             : (struct field){.name = name ? name : "", .type.kind = TYPE_STRING};
    }
    return VARVE_OK;
}

varve_status varve_view_create(varve_lake *lake, const char *name,
                               const varve_view_create_options *options, varve_error *err)
{
    varve_view_create_options own;
    struct arena arena = {0};
    char *full_name;
    varve_status rc;

    TRY(options_read(options, &own, sizeof own, err));
    if (!own.sql || !*own.sql)
        return error_set(err, VARVE_INVALID, "a view needs a query");
    if (own.default_namespace)
        TRY(check_namespace(own.default_namespace, err));
    TRY(resolve(name, &full_name, err));

    struct view_query query = {own.sql, own.dialect ? own.dialect : VARVE_VIEW_DIALECT,
                               own.default_namespace};
    if (!query.default_namespace)
        query.default_namespace = arena_copy(&arena, full_name, strcspn(full_name, "."));
    TRY_DONE(query.default_namespace ? read_columns(&arena, own.schema, &query.columns, err)
                                     : error_no_memory(err));
    rc = views_create(lake->warehouse, full_name, &query, own.comment, own.replace, err);
done:
    arena_reset(&arena);
    mem_free(full_name);
    return rc;
}

struct loaded_view {
    varve_view_definition definition;
    struct view_query query;
    struct arena arena;
};

static varve_status describe_columns(struct loaded_view *view, varve_error *err)
{
    varve_view_definition *out = &view->definition;
    struct buf text = {0};
    bool failed = false;

    out->column_count = view->query.columns.field_count;
    TRY(ARENA_NEW(&view->arena, out->column_names, out->column_count, err));
    TRY(ARENA_NEW(&view->arena, out->column_types, out->column_count, err));
    TRY(ARENA_NEW(&view->arena, out->column_comments, out->column_count, err));
    for (size_t i = 0; i < out->column_count && !failed; i++) {
        const struct field *field = &view->query.columns.fields[i];

        buf_clear(&text);
        type_format(&field->type, &text);
        out->column_names[i] = field->name;
        out->column_types[i] = arena_strdup(&view->arena, buf_text(&text));
        out->column_comments[i] = field->doc;
        failed = text.failed || !out->column_types[i];
    }
    buf_reset(&text);
    return failed ? error_no_memory(err) : VARVE_OK;
}

static varve_status describe(struct loaded_view *view, const char *name,
                             const struct stored_view *stored, varve_error *err)
{
    const char *comment = view_metadata_property(stored->root, PROPERTY_COMMENT);
    const struct view_query *query = &view->query;
    varve_view_definition *out = &view->definition;

    TRY(view_metadata_read(&view->arena, stored->root, VARVE_VIEW_DIALECT, &view->query, err));
    *out = (varve_view_definition){
        arena_strdup(&view->arena, name), query->sql,   query->dialect, query->default_namespace,
        .version = query->version,        stored->stamp};
    out->default_catalog = query->default_catalog;
    if (!out->default_namespace)
        out->default_namespace = arena_copy(&view->arena, name, strcspn(name, "."));
    if (!out->name || !out->default_namespace ||
        (comment && !(out->comment = arena_strdup(&view->arena, comment))))
        return error_no_memory(err);
    return describe_columns(view, err);
}

varve_status varve_view_load(varve_lake *lake, const char *name, varve_view_definition **out,
                             varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(lake->warehouse);
    struct stored_view stored = {0};
    struct loaded_view *view;
    char *full_name;
    varve_status rc;

    *out = NULL;
    TRY(resolve(name, &full_name, err));
    TRY_DONE(catalog->load_view(catalog, full_name, &stored, err));
    TRY_DONE(MEM_NEW(view, 1, err));
    rc = describe(view, full_name, &stored, err);
    if (rc == VARVE_OK) {
        *out = &view->definition;
    } else {
        error_prefix(err, "view %s", full_name);
        varve_view_definition_free(&view->definition);
    }
done:
    stored_view_reset(&stored);
    mem_free(full_name);
    return rc;
}

void varve_view_definition_free(varve_view_definition *definition)
{
    if (definition)
        arena_reset(&((struct loaded_view *)definition)->arena);
    mem_free(definition);
}

varve_status varve_view_drop(varve_lake *lake, const char *name, varve_error *err)
{
    char *full_name;

    TRY(resolve(name, &full_name, err));

    const varve_status rc = views_drop(lake->warehouse, full_name, err);
    mem_free(full_name);
    return rc;
}

static varve_status rename_entry(varve_lake *lake, const char *from, const char *to, bool is_view,
                                 varve_error *err)
{
    char *new_name = NULL;
    char *old_name;
    varve_status rc;

    TRY(resolve(from, &old_name, err));
    TRY_DONE(resolve(to, &new_name, err));
    rc = is_view ? views_rename(lake->warehouse, old_name, new_name, err)
                 : migrate_rename(&lake->upkeep, old_name, new_name, err);
    if (rc != VARVE_OK)
        error_prefix(err, "rename %s to %s", old_name, new_name);
done:
    mem_free(old_name);
    mem_free(new_name);
    return rc;
}

varve_status varve_table_rename(varve_lake *lake, const char *from, const char *to,
                                varve_error *err)
{
    return rename_entry(lake, from, to, false, err);
}

varve_status varve_view_rename(varve_lake *lake, const char *from, const char *to, varve_error *err)
{
    return rename_entry(lake, from, to, true, err);
}

/* Leaves `*table` NULL for a view. */
static varve_status open_unless_view(varve_lake *lake, const char *name, varve_table **table,
                                     varve_error *err)
{
    varve_kind kind;

    *table = NULL;
    TRY(varve_lake_find(lake, name, &kind, err));
    return kind == VARVE_KIND_VIEW ? VARVE_OK : varve_table_open(lake, name, table, err);
}

varve_status varve_comment_set(varve_lake *lake, const char *name, const char *column,
                               const char *comment, varve_error *err)
{
    const char *text = comment && *comment ? comment : NULL;
    const struct column_change change = {COLUMN_COMMENT, column, .comment = text};
    varve_table *table = NULL;
    char *full_name;
    varve_status rc;

    TRY(property_check_text("the comment", text, err));
    TRY(resolve(name, &full_name, err));
    TRY_DONE(open_unless_view(lake, full_name, &table, err));
    if (!table) {
        rc = views_set_comment(lake->warehouse, full_name, column, text, err);
        goto done;
    }
    rc = column ? table_evolve(table->table, &(struct evolution){&change, 1}, err)
                : table_alter(table->table, &(varve_property){PROPERTY_COMMENT, text}, 1, err);
    rc = upkeep_finish_change(table->table, "comment on", rc, err);
done:
    varve_table_close(table);
    mem_free(full_name);
    return rc;
}

static varve_status copy_comment(const struct type *columns, const char *own, const char *column,
                                 char **out, varve_error *err)
{
    struct type schema = *columns;
    struct field *field = NULL;

    if (column)
        TRY(columns_find(&schema, column, &field, err));

    const char *text = field ? field->doc : own;
    return text && *text && !(*out = mem_strdup(text)) ? error_no_memory(err) : VARVE_OK;
}

varve_status varve_comment_get(varve_lake *lake, const char *name, const char *column,
                               char **comment, varve_error *err)
{
    varve_view_definition *view = NULL;
    struct table_state *state = NULL;
    struct contract contract;
    varve_table *table;
    varve_status rc;

    *comment = NULL;
    TRY(open_unless_view(lake, name, &table, err));
    if (table) {
        TRY_DONE(lake_read_state(table, NULL, 0, &state, &contract, err));
        rc = copy_comment(state->schema,
                          properties_get(&state->metadata->properties, PROPERTY_COMMENT), column,
                          comment, err);
    } else {
        TRY_DONE(varve_view_load(lake, name, &view, err));
        rc = copy_comment(&((struct loaded_view *)view)->query.columns, view->comment, column,
                          comment, err);
    }
done:
    varve_view_definition_free(view);
    table_state_release(state);
    varve_table_close(table);
    return rc;
}
