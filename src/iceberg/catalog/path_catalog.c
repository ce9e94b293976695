/* The catalog that is only a folder: names, the list of tables, and the way into path_table.h. */
#include <inttypes.h>
#include <stdio.h>

#include "base/ascii.h"
#include "base/json_reader.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "iceberg/catalog/path_mark.h"
#include "iceberg/catalog/path_table.h"
#include "store/location.h"

/* Read only where the store cannot list. */
#define TABLE_LIST_NAME "timelake-tables.json"

/* Keeps an empty namespace in being. */
#define NAMESPACE_MARK_NAME ".varve-namespace"

#define WAREHOUSE_MARK_NAME "varve-warehouse.id"

struct path_catalog {
    struct catalog catalog;
    const struct runtime *runtime;
    struct store *store;
    char *warehouse;
    char *table_list;
    char *mark_file;
    _Atomic int64_t pinned_mark; /* Or 0. */
};

static void catalog_close(struct catalog *base);

/* The mark. */

/* NULL unless the catalog is a folder on a disk. */
static struct path_catalog *as_marked(struct catalog *base)
{
    struct path_catalog *catalog = (struct path_catalog *)base;

    return base->close == catalog_close && location_scheme(catalog->warehouse) == SCHEME_FILE
               ? catalog
               : NULL;
}

/* 0 if there is none. */
static varve_status read_mark(struct path_catalog *catalog, int64_t *mark, varve_error *err)
{
    struct buf text = {0};
    varve_status rc = store_get(catalog->store, catalog->mark_file, &text, err);

    *mark = 0;
    if (rc == VARVE_OK && !int64_parse(ascii_trim(buf_slice(&text)), mark))
        rc = error_set(err, VARVE_IO, "%s is damaged", catalog->mark_file);
    buf_reset(&text);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

static varve_status make_mark(struct path_catalog *catalog, varve_error *err)
{
    char text[NUMBER_TEXT_SIZE];

    snprintf(text, sizeof text, "%" PRIu64 "\n", runtime_random(catalog->runtime) >> 1 | 1);

    const varve_status rc =
        store_create(catalog->store, catalog->mark_file, slice_of_text(text), NULL, 0, err);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

static varve_status check_mark(struct path_catalog *catalog, int64_t wanted, varve_error *err)
{
    int64_t found;

    if (!wanted)
        return VARVE_OK;
    TRY(read_mark(catalog, &found, err));
    return found == wanted ? VARVE_OK
                           : error_set(err, VARVE_IO,
                                       "the warehouse is not there, as when its disk is not "
                                       "mounted: %s should hold %" PRId64,
                                       catalog->mark_file, wanted);
}

varve_status catalog_check_pin(struct catalog *base, varve_error *err)
{
    struct path_catalog *catalog = as_marked(base);

    return catalog ? check_mark(catalog, catalog->pinned_mark, err) : VARVE_OK;
}

varve_status catalog_pin(struct catalog *base, bool may_make, int64_t *mark, varve_error *err)
{
    struct path_catalog *catalog = as_marked(base);

    if (!catalog)
        return VARVE_OK;
    TRY(catalog_check_pin(base, err));
    TRY(*mark ? check_mark(catalog, *mark, err) : read_mark(catalog, mark, err));
    if (!*mark && may_make) {
        TRY(make_mark(catalog, err));
        TRY(read_mark(catalog, mark, err));
    }
    if (*mark)
        catalog->pinned_mark = *mark;
    return VARVE_OK;
}

/* What was read is void if the warehouse has gone meanwhile. `version` may be NULL. */
static varve_status confirm(struct catalog *catalog, varve_status rc, struct table_version *version,
                            varve_error *err)
{
    varve_error absence;

    if (catalog_check_pin(catalog, &absence) == VARVE_OK)
        return rc;
    if (version)
        table_version_reset(version);
    return error_copy(err, &absence);
}

/* Tables. */

/* Reset the table's arena even after a failure. */
static varve_status open_table(struct catalog *base, const char *name, struct path_table *table,
                               varve_error *err)
{
    const struct path_catalog *catalog = (const struct path_catalog *)base;
    char *full_name;

    *table = (struct path_table){catalog->runtime, catalog->store, name};
    TRY(table_name_resolve(name, &full_name, err));
    *strchr(full_name, '.') = '/';
    table->folder = arena_format(&table->arena, "%s/%s", catalog->warehouse, full_name);
    mem_free(full_name);
    if (table->folder)
        table->metadata_folder = arena_format(&table->arena, "%s/metadata", table->folder);
    return table->metadata_folder ? VARVE_OK : error_no_memory(err);
}

static varve_status open_to_change(struct catalog *base, const char *name, struct path_table *table,
                                   varve_error *err)
{
    TRY(open_table(base, name, table, err));
    return catalog_check_pin(base, err);
}

/* The name of a listed folder that could be a namespace or a table; else empty. */
static struct slice name_part_of(const struct store_object *object)
{
    struct slice name = slice_of_text(object->location);

    while (name.length && name.data[name.length - 1] == '/')
        name.length--;

    const uint8_t *slash = memrchr(name.data, '/', name.length);
    name = slice_of(slash + 1, (size_t)(name.data + name.length - slash - 1));
    return object->is_folder && table_name_part_is_valid(name) ? name : (struct slice){0};
}

/* The hint is the cheap sign of a table, but a crash can leave a table without one. */
static varve_status add_entry(struct catalog *catalog, const char *name, struct table_names *tables,
                              struct table_names *views, varve_error *err)
{
    struct store_listing listing = {0};
    struct stored_view view = {0};
    struct store_object hint;
    struct path_table table;
    varve_status rc;

    TRY_DONE(open_table(catalog, name, &table, err));

    const char *file = path_table_file(&table, VERSION_HINT_NAME);
    rc = file ? store_stat(table.store, file, &hint, err) : error_no_memory(err);
    if (rc == VARVE_NOT_FOUND) {
        TRY_DONE(store_list(table.store, table.metadata_folder, "v", false, &listing, err));
        if (!path_newest_listed(&listing, NULL))
            goto done;
        rc = path_view_load(&table, &view, err);
    }

    struct table_names *names = view.root ? views : tables;
    if (rc == VARVE_OK || rc == VARVE_NOT_FOUND)
        rc = names ? table_names_add(names, name, err) : VARVE_OK;

done:
    stored_view_reset(&view);
    store_listing_reset(&listing);
    arena_reset(&table.arena);
    return rc;
}

/* Stops once there are `enough` tables. */
static varve_status list_namespace(struct path_catalog *catalog, struct slice space, size_t enough,
                                   struct table_names *tables, struct table_names *views,
                                   varve_error *err)
{
    char *folder = mem_format("%s/%.*s", catalog->warehouse, SLICE_WHOLE(space));
    struct store_listing listing = {0};
    varve_status rc;

    TRY_DONE(folder ? store_list(catalog->store, folder, "", false, &listing, err)
                    : error_no_memory(err));
    for (size_t i = 0; i < listing.count && tables->count < enough; i++) {
        const struct slice table = name_part_of(&listing.objects[i]);

        if (!table.length)
            continue;

        const char *name =
            arena_format(&listing.arena, "%.*s.%.*s", SLICE_WHOLE(space), SLICE_WHOLE(table));
        TRY_DONE(name ? add_entry(&catalog->catalog, name, tables, views, err)
                      : error_no_memory(err));
    }

done:
    store_listing_reset(&listing);
    mem_free(folder);
    return rc;
}

static varve_status read_table_list(struct path_catalog *catalog, const char *space,
                                    struct table_names *names, varve_error *err)
{
    struct buf text = {0};
    json_t *list = NULL;
    varve_status rc = store_get(catalog->store, catalog->table_list, &text, err);

    if (rc != VARVE_OK) {
        buf_reset(&text);
        return rc;
    }
    TRY_DONE(json_parse(buf_slice(&text), &list, err));
    if (!json_is_array(list))
        TRY_DONE(error_set(err, VARVE_CORRUPT, "not an array"));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));

        if (!name)
            TRY_DONE(error_set(err, VARVE_CORRUPT, "a table's name is not a string"));
        if (!space || slice_equal(slice_of(name, strcspn(name, ".")), slice_of_text(space)))
            TRY_DONE(table_names_add(names, name, err));
    }

done:
    if (rc != VARVE_OK)
        error_prefix(err, "%s", catalog->table_list);
    json_decref(list);
    buf_reset(&text);
    return rc;
}

static varve_status catalog_list(struct catalog *base, const char *space,
                                 struct table_names *tables, struct table_names *views,
                                 varve_error *err)
{
    struct path_catalog *catalog = (struct path_catalog *)base;
    struct store_listing listing = {0};
    varve_status rc =
        space ? list_namespace(catalog, slice_of_text(space), SIZE_MAX, tables, views, err)
              : store_list(catalog->store, catalog->warehouse, "", false, &listing, err);

    if (rc == VARVE_UNSUPPORTED)
        rc = read_table_list(catalog, space, tables, err);
    for (size_t i = 0; i < listing.count && rc == VARVE_OK; i++) {
        const struct slice listed = name_part_of(&listing.objects[i]);

        if (listed.length)
            rc = list_namespace(catalog, listed, SIZE_MAX, tables, views, err);
    }
    store_listing_reset(&listing);
    return confirm(base, rc, NULL, err);
}

static char *namespace_file(const struct path_catalog *catalog, struct slice space,
                            const char *name)
{
    return mem_format("%s/%.*s/%s", catalog->warehouse, SLICE_WHOLE(space), name);
}

/* VARVE_NOT_FOUND unless it has the mark, a table or a view. */
static varve_status find_namespace(struct path_catalog *catalog, struct slice space,
                                   varve_error *err)
{
    char *mark = namespace_file(catalog, space, NAMESPACE_MARK_NAME);
    struct table_names held = {0};
    struct store_object object;
    varve_status rc = mark ? store_stat(catalog->store, mark, &object, err) : error_no_memory(err);

    if (rc == VARVE_NOT_FOUND &&
        (rc = list_namespace(catalog, space, 1, &held, &held, err)) == VARVE_OK)
        rc = held.count ? VARVE_OK : VARVE_NOT_FOUND;
    table_names_reset(&held);
    mem_free(mark);
    return rc;
}

static varve_status catalog_list_namespaces(struct catalog *base, struct table_names *out,
                                            varve_error *err)
{
    struct path_catalog *catalog = (struct path_catalog *)base;
    struct store_listing listing = {0};
    varve_status rc = store_list(catalog->store, catalog->warehouse, "", false, &listing, err);

    if (rc == VARVE_UNSUPPORTED)
        rc = read_table_list(catalog, NULL, out, err);
    for (size_t i = 0; i < out->count; i++)
        *strchrnul(out->names[i], '.') = '\0';
    for (size_t i = 0; i < listing.count && rc == VARVE_OK; i++) {
        const struct slice space = name_part_of(&listing.objects[i]);

        if (!space.length)
            continue;

        const char *name = arena_copy(&listing.arena, space.data, space.length);
        rc = name ? find_namespace(catalog, space, err) : error_no_memory(err);
        if (rc == VARVE_OK)
            rc = table_names_add(out, name, err);
        else if (rc == VARVE_NOT_FOUND)
            rc = VARVE_OK;
    }
    store_listing_reset(&listing);
    return rc;
}

static varve_status catalog_create_namespace(struct catalog *base, const char *space,
                                             varve_error *err)
{
    struct path_catalog *catalog = (struct path_catalog *)base;
    varve_status rc = find_namespace(catalog, slice_of_text(space), err);

    if (rc != VARVE_NOT_FOUND)
        return rc == VARVE_OK ? VARVE_EXISTS : rc;
    TRY(catalog_check_pin(base, err));

    char *mark = namespace_file(catalog, slice_of_text(space), NAMESPACE_MARK_NAME);
    rc = mark ? store_create(catalog->store, mark, slice_of_text("{}"), NULL, 0, err)
              : error_no_memory(err);
    mem_free(mark);
    return rc;
}

/* A table that arrives meanwhile loses nothing, and brings the namespace back. */
static varve_status catalog_drop_namespace(struct catalog *base, const char *space,
                                           varve_error *err)
{
    struct path_catalog *catalog = (struct path_catalog *)base;
    char *probe = namespace_file(catalog, slice_of_text(space), STORE_PROBE_NAME);
    char *mark = namespace_file(catalog, slice_of_text(space), NAMESPACE_MARK_NAME);
    varve_status rc;

    TRY_DONE(probe && mark ? find_namespace(catalog, slice_of_text(space), err)
                           : error_no_memory(err));
    TRY_DONE(store_delete(catalog->store, probe, err));
    TRY_DONE(store_delete(catalog->store, mark, err));
    *strrchr(mark, '/') = '\0';
    store_remove_empty_folder(catalog->store, mark);
done:
    mem_free(probe);
    mem_free(mark);
    return rc;
}

/* Best effort: the next create or drop repairs a list that is out of date. */
static void write_table_list(struct catalog *base)
{
    const struct path_catalog *catalog = (const struct path_catalog *)base;
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct table_names names = {0};
    const varve_status listed = catalog_list(base, NULL, &names, NULL, NULL);

    table_names_sort(&names);
    json_begin_array(&json);
    for (size_t i = 0; i < names.count; i++)
        json_put_text(&json, names.names[i]);
    json_end_array(&json);
    if (listed == VARVE_OK && !text.failed)
        status_ignore(store_replace(catalog->store, catalog->table_list, buf_slice(&text), NULL));
    buf_reset(&text);
    table_names_reset(&names);
}

static varve_status catalog_locate(struct catalog *catalog, const char *name, char **out,
                                   varve_error *err)
{
    struct path_table table;
    varve_status rc = open_table(catalog, name, &table, err);

    *out = NULL;
    if (rc == VARVE_OK && !(*out = mem_strdup(table.folder)))
        rc = error_no_memory(err);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_load(struct catalog *catalog, const char *name,
                                 struct table_version *out, varve_error *err)
{
    struct path_table table;
    varve_status rc = open_table(catalog, name, &table, err);

    *out = (struct table_version){0};
    if (rc == VARVE_OK)
        rc = confirm(catalog, path_table_load(&table, out, err), out, err);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_refresh(struct catalog *catalog, const char *name,
                                    const struct table_version *known, struct table_version *out,
                                    varve_error *err)
{
    struct path_table table;
    varve_status rc = open_table(catalog, name, &table, err);

    *out = (struct table_version){0};
    if (rc == VARVE_OK)
        rc = confirm(catalog, path_table_refresh(&table, known, out, err), out, err);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_is_copy(struct catalog *catalog, const char *name,
                                    const struct metadata *metadata, bool *out, varve_error *err)
{
    struct path_table table;
    char *recorded = NULL;
    char *actual = NULL;
    varve_status rc;

    *out = false;
    TRY_DONE(open_table(catalog, name, &table, err));

    /* On a web server the store maps the original onto the copy, and refuses every write. */
    if (location_same(metadata->location, table.folder) ||
        location_scheme(table.folder) == SCHEME_HTTP)
        goto done;
    if (location_scheme(metadata->location) != location_scheme(table.folder)) {
        *out = true;
        goto done;
    }
    TRY_DONE(location_resolve(metadata->location, &recorded, err));
    TRY_DONE(location_resolve(table.folder, &actual, err));
    *out = !location_same(recorded, actual);

done:
    mem_free(recorded);
    mem_free(actual);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_follow_copy(struct catalog *catalog, const char *name,
                                        const struct metadata *metadata, varve_error *err)
{
    struct path_table table;
    char *original = NULL;
    char *warehouse = NULL;
    varve_status rc;

    TRY_DONE(open_table(catalog, name, &table, err));
    TRY_DONE(location_resolve(((struct path_catalog *)catalog)->warehouse, &warehouse, err));
    if (location_scheme(metadata->location) == SCHEME_FILE)
        TRY_DONE(location_resolve(metadata->location, &original, err));

    const char *place = original ? original : metadata->location;
    if (!location_is_under(place, warehouse) && !location_is_under(warehouse, place))
        rc = store_add_mirror(table.store, metadata->location, table.folder, err);

done:
    mem_free(warehouse);
    mem_free(original);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_create(struct catalog *catalog, const char *name,
                                   const struct change *change, struct table_version *out,
                                   varve_error *err)
{
    struct path_table table;
    varve_status rc = open_to_change(catalog, name, &table, err);

    *out = (struct table_version){0};
    if (rc == VARVE_OK)
        rc = path_table_create(&table, change, out, err);
    if (rc == VARVE_OK)
        write_table_list(catalog);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_enrol(struct catalog *catalog, const char *name,
                                  const struct table_version *base, const struct metadata *metadata,
                                  const char *const *new_files, size_t new_file_count,
                                  varve_error *err)
{
    struct path_table table;
    varve_status rc = open_to_change(catalog, name, &table, err);

    if (rc == VARVE_OK)
        rc = path_table_enrol(&table, base, metadata, new_files, new_file_count, err);
    if (rc == VARVE_OK && !base)
        write_table_list(catalog);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_commit(struct catalog *catalog, const char *name,
                                   const struct table_version *base, const struct change *change,
                                   const char *const *new_files, size_t new_file_count,
                                   struct table_version *out, varve_error *err)
{
    struct path_table table;
    varve_status rc = open_to_change(catalog, name, &table, err);

    *out = (struct table_version){0};
    if (rc == VARVE_OK)
        rc = path_table_commit(&table, base, change, new_files, new_file_count, out, err);
    if (rc == VARVE_OK && confirm(catalog, rc, out, err) != VARVE_OK)
        rc = error_recode(err, VARVE_COMMIT_UNKNOWN);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_prune(struct catalog *catalog, const char *name,
                                  const struct table_version *newest, struct pruning *pruning,
                                  varve_error *err)
{
    struct path_table table;
    varve_status rc = open_to_change(catalog, name, &table, err);

    if (rc == VARVE_OK)
        rc = path_table_prune(&table, newest, pruning, err);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_drop(struct catalog *catalog, const char *name, const char *uuid,
                                 varve_error *err)
{
    struct path_table table;
    varve_status rc = open_to_change(catalog, name, &table, err);

    if (rc == VARVE_OK)
        rc = path_table_drop(&table, uuid, err);
    if (rc == VARVE_OK)
        write_table_list(catalog);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_load_view(struct catalog *catalog, const char *name,
                                      struct stored_view *out, varve_error *err)
{
    struct path_table table;
    varve_status rc = open_table(catalog, name, &table, err);

    *out = (struct stored_view){0};
    if (rc == VARVE_OK)
        rc = path_view_load(&table, out, err);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_commit_view(struct catalog *catalog, const char *name,
                                        const struct stored_view *base, json_t *next,
                                        varve_error *err)
{
    struct path_table table;
    varve_status rc = open_to_change(catalog, name, &table, err);

    if (rc == VARVE_OK)
        rc = path_view_commit(&table, base, next, err);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_drop_view(struct catalog *catalog, const char *name,
                                      const struct stored_view *view, varve_error *err)
{
    struct path_table table;
    varve_status rc = open_to_change(catalog, name, &table, err);

    if (rc == VARVE_OK)
        rc = path_view_drop(&table, view, err);
    arena_reset(&table.arena);
    return rc;
}

static void catalog_close(struct catalog *base)
{
    struct path_catalog *catalog = (struct path_catalog *)base;

    mem_free(catalog->warehouse);
    mem_free(catalog->table_list);
    mem_free(catalog->mark_file);
    mem_free(catalog);
}

varve_status path_catalog_open(const struct runtime *runtime, struct store *store,
                               const char *warehouse, struct catalog **out, varve_error *err)
{
    const size_t length = strlen(warehouse);
    struct path_catalog *catalog;

    *out = NULL;
    TRY(MEM_NEW(catalog, 1, err));
    catalog->catalog = (struct catalog){
        .list = catalog_list,
        .list_namespaces = catalog_list_namespaces,
        .create_namespace = catalog_create_namespace,
        .drop_namespace = catalog_drop_namespace,
        .load_view = catalog_load_view,
        .commit_view = catalog_commit_view,
        .drop_view = catalog_drop_view,
        .locate = catalog_locate,
        .load = catalog_load,
        .refresh = catalog_refresh,
        .is_copy = catalog_is_copy,
        .follow_copy = catalog_follow_copy,
        .create = catalog_create,
        .enrol = catalog_enrol,
        .commit = catalog_commit,
        .prune = catalog_prune,
        .drop = catalog_drop,
        .close = catalog_close,
        .lists_versions = true,
        .commits_on_base = true,
    };
    catalog->runtime = runtime;
    catalog->store = store;
    catalog->warehouse = mem_strndup(warehouse, length - (length && warehouse[length - 1] == '/'));
    if (catalog->warehouse)
        catalog->table_list = mem_format("%s/" TABLE_LIST_NAME, catalog->warehouse);
    if (catalog->table_list)
        catalog->mark_file = mem_format("%s/" WAREHOUSE_MARK_NAME, catalog->warehouse);
    if (!catalog->mark_file) {
        catalog_close(&catalog->catalog);
        return error_no_memory(err);
    }
    *out = &catalog->catalog;
    return VARVE_OK;
}
