/* The catalog behind Iceberg's REST protocol. The server writes and prunes the metadata files.
 *
 * The protocol has no versions: a commit applies to whatever the table is by then, if its
 * requirements hold. Those cannot speak of properties or of refs that we have not seen, so a commit
 * first checks that its base is still the newest, which leaves only the time of one request. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/percent.h"
#include "iceberg/catalog/path_table.h"
#include "iceberg/catalog/rest_bodies.h"
#include "iceberg/catalog/rest_client.h"
#include "store/location.h"

#define MOST_PAGES 10000

struct rest_catalog {
    struct catalog catalog;
    const struct runtime *runtime;
    struct store *store;
    struct rest_client *client;
};

/* One table, for the length of one call. Names need no encoding; see table_name_resolve. */
struct rest_table {
    struct rest_catalog *catalog;
    const char *name;
    const char *space;
    const char *table;
    const char *tables_path;
    const char *path;
    struct arena arena;
};

/* `kind` is "tables" or "views". Reset the arena even after a failure. */
static varve_status open_entry(struct catalog *catalog, const char *kind, const char *name,
                               struct rest_table *out, varve_error *err)
{
    const size_t length = strcspn(name, ".");

    *out = (struct rest_table){(struct rest_catalog *)catalog, name, .table = name + length + 1};
    out->space = arena_copy(&out->arena, name, length);
    out->tables_path = arena_format(&out->arena, "namespaces/%.*s/%s", (int)length, name, kind);
    if (out->space && out->tables_path)
        out->path = arena_format(&out->arena, "%s/%s", out->tables_path, out->table);
    return out->path ? VARVE_OK : error_no_memory(err);
}

/* Catalogs number their files. For one that does not, the time of the commit has to serve. */
static int64_t version_number(const struct metadata *metadata)
{
    const char *name = location_name(metadata->file);
    const size_t digits = strspn(name, "0123456789");

    if (path_version_number(name))
        return path_version_number(name);

    /* Eight digits may be the start of a UUID. */
    if (digits && digits < 8 && name[digits] == '-')
        return strtoll(name, NULL, 10) + 1;
    return metadata->last_updated_ms;
}

/* Shares the metadata of `known`, which may be NULL, if the reply has the same. */
static varve_status read_version(const struct rest_table *table, json_t *reply, int64_t asked_us,
                                 const struct table_version *known, struct table_version *out,
                                 varve_error *err)
{
    const char *file = json_string_value(json_object_get(reply, "metadata-location"));
    json_t *metadata = json_object_get(reply, "metadata");
    struct table_version version = {.seen_us = asked_us};
    struct buf text = {0};
    varve_status rc;

    if (!file || !json_is_object(metadata))
        return error_set(err, VARVE_CORRUPT, "the catalog sent no metadata for table %s",
                         table->name);
    version.fingerprint = hash_bytes(slice_of_text(file));
    json_put_value(&(struct json_writer){.out = &text}, metadata);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(metadata_parse(buf_slice(&text), file, &version.metadata, err));
    version.number = version_number(version.metadata);
    if (known && known->fingerprint == version.fingerprint &&
        strcmp(known->metadata->uuid, version.metadata->uuid) == 0) {
        metadata_release(version.metadata);
        version.metadata = metadata_retain(known->metadata);
    }
    *out = version;
done:
    buf_reset(&text);
    return rc;
}

static varve_status exchange_version(const struct rest_table *table, struct rest_call *call,
                                     const struct table_version *known, struct table_version *out,
                                     varve_error *err)
{
    const int64_t asked_us = runtime_now_us(table->catalog->runtime);
    varve_status rc = rest_send(table->catalog->client, call, err);

    *out = (struct table_version){0};
    if (call->date_us)
        table->catalog->catalog.clock_ahead_us =
            asked_us > call->date_us ? asked_us - call->date_us : 0;
    if (rc == VARVE_OK)
        rc = read_version(table, call->reply, asked_us, known, out, err);
    json_decref(call->reply);
    call->reply = NULL;
    return rc;
}

static varve_status load_table(const struct rest_table *table, const struct table_version *known,
                               struct table_version *out, varve_error *err)
{
    const varve_status rc =
        exchange_version(table, &(struct rest_call){"GET", table->path}, known, out, err);

    if (rc == VARVE_NOT_FOUND)
        return error_set(err, rc, "table %s does not exist in the catalog", table->name);
    if (rc != VARVE_OK || !known || strcasecmp(known->metadata->uuid, out->metadata->uuid) == 0)
        return rc;
    table_version_reset(out);
    return error_set(err, VARVE_NOT_FOUND,
                     "table %s was dropped, and another has its name; open it again", table->name);
}

static varve_status catalog_refresh(struct catalog *catalog, const char *name,
                                    const struct table_version *known, struct table_version *out,
                                    varve_error *err)
{
    struct rest_table table;
    varve_status rc = open_entry(catalog, "tables", name, &table, err);

    *out = (struct table_version){0};
    if (rc == VARVE_OK)
        rc = load_table(&table, known, out, err);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_load(struct catalog *catalog, const char *name,
                                 struct table_version *out, varve_error *err)
{
    return catalog_refresh(catalog, name, NULL, out, err);
}

/* For a request whose reply does not matter. `path` and `body` are NULL if memory ran out. */
static varve_status send_only(struct catalog *catalog, const char *method, const char *path,
                              const char *body, varve_error *err)
{
    if (!path || !body)
        return error_no_memory(err);

    struct rest_call call = {method, path, slice_of_text(body), .tries_once = true};
    const varve_status rc = rest_send(((struct rest_catalog *)catalog)->client, &call, err);
    json_decref(call.reply);
    if (rc == VARVE_OK || !call.may_have_applied)
        return rc;
    return error_outcome_unknown(err, "the outcome is unknown");
}

static varve_status catalog_create_namespace(struct catalog *catalog, const char *space,
                                             varve_error *err)
{
    char *body = mem_format("{\"namespace\":[\"%s\"],\"properties\":{}}", space);

    if (!body)
        return error_no_memory(err);

    struct rest_call call = {"POST", "namespaces", slice_of_text(body)};
    const varve_status rc = rest_send(((struct rest_catalog *)catalog)->client, &call, err);
    json_decref(call.reply);
    mem_free(body);
    return rc == VARVE_CONFLICT ? VARVE_EXISTS : rc;
}

static varve_status catalog_drop_namespace(struct catalog *catalog, const char *space,
                                           varve_error *err)
{
    char *path = mem_format("namespaces/%s", space);
    const varve_status rc = send_only(catalog, "DELETE", path, "", err);

    mem_free(path);
    return rc;
}

/* Servers differ in how they refuse a table in a missing namespace, so this asks first. */
static varve_status ensure_namespace(struct rest_table *table, varve_error *err)
{
    struct rest_call call = {"GET", arena_format(&table->arena, "namespaces/%s", table->space)};
    varve_status rc =
        call.path ? rest_send(table->catalog->client, &call, err) : error_no_memory(err);

    json_decref(call.reply);
    if (rc == VARVE_NOT_FOUND)
        rc = catalog_create_namespace(&table->catalog->catalog, table->space, err);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

static varve_status outcome_unknown(const struct rest_table *table, varve_error *err)
{
    return error_outcome_unknown(err, "the outcome of the commit to %s is unknown", table->name);
}

static varve_status catalog_create(struct catalog *catalog, const char *name,
                                   const struct change *change, struct table_version *out,
                                   varve_error *err)
{
    struct metadata *first = NULL;
    struct buf body = {0};
    struct rest_table table;
    varve_status rc;

    *out = (struct table_version){0};
    TRY_DONE(open_entry(catalog, "tables", name, &table, err));
    TRY_DONE(metadata_create("", "", change, NULL, &first, err));
    rest_put_create(&body, table.table, first);
    TRY_DONE(buf_check(&body, err));

    /* Some servers answer a second creation with the table that is there. */
    rc = load_table(&table, NULL, out, err);
    table_version_reset(out);
    if (rc == VARVE_NOT_FOUND) {
        struct rest_call call = {"POST", table.tables_path, buf_slice(&body), .tries_once = true};

        TRY_DONE(ensure_namespace(&table, err));
        rc = exchange_version(&table, &call, NULL, out, err);
        if (rc != VARVE_OK && call.may_have_applied)
            rc = outcome_unknown(&table, err);
    } else if (rc == VARVE_OK) {
        rc = VARVE_CONFLICT;
    }
    if (rc == VARVE_CONFLICT)
        rc = error_set(err, VARVE_EXISTS, "table %s already exists", name);
done:
    buf_reset(&body);
    metadata_release(first);
    arena_reset(&table.arena);
    return rc;
}

static varve_status check_base(const struct rest_table *table, const struct table_version *base,
                               varve_error *err)
{
    struct table_version newest;

    TRY(load_table(table, base, &newest, err));

    const bool is_same = newest.metadata == base->metadata;
    table_version_reset(&newest);
    if (is_same)
        return VARVE_OK;
    return error_set(err, VARVE_CONFLICT, "another writer changed table %s first", table->name);
}

/* After a commit that was not confirmed. Even a conflict may be with our own commit, if the request
 * was repeated on its way. Absence proves nothing after no answer: the server may still be busy. */
static varve_status settle(const struct rest_table *table, const struct rest_call *call,
                           varve_status failure, const struct table_version *base,
                           const struct metadata *next, struct table_version *out, varve_error *err)
{
    const bool adds_snapshot = next->last_sequence_number > base->metadata->last_sequence_number;
    const bool is_refused = call->status / 100 == 4 && call->status != 408;

    if (!call->may_have_applied && !is_refused && call->status != 408)
        return failure;
    if (adds_snapshot) {
        if (load_table(table, base, out, NULL) != VARVE_OK)
            return is_refused && call->status != 409 ? failure : outcome_unknown(table, err);
        if (metadata_find_snapshot(out->metadata, next->snapshots[next->snapshot_count - 1]->id))
            return VARVE_OK;

        /* Servers differ in how they refuse a sequence number that was taken meanwhile. */
        if (call->status == 400 && out->metadata != base->metadata)
            failure = VARVE_CONFLICT;
        table_version_reset(out);
    }
    if (!is_refused)
        return outcome_unknown(table, err);
    return call->status == 429 ? VARVE_CONFLICT : failure;
}

static varve_status catalog_commit(struct catalog *catalog, const char *name,
                                   const struct table_version *base, const struct change *change,
                                   const char *const *new_files, size_t new_file_count,
                                   struct table_version *out, varve_error *err)
{
    struct metadata *next = NULL;
    struct buf body = {0};
    struct rest_table table;
    varve_status rc;

    *out = (struct table_version){0};
    TRY_DONE(open_entry(catalog, "tables", name, &table, err));
    TRY_DONE(metadata_apply(base->metadata, change, NULL, &next, err));
    rest_put_commit(&body, table.space, table.table, base->metadata, next);
    TRY_DONE(buf_check(&body, err));
    TRY_DONE(store_sync(table.catalog->store, new_files, new_file_count, err));
    TRY_DONE(check_base(&table, base, err));

    struct rest_call call = {"POST", table.path, buf_slice(&body), .tries_once = true};
    rc = exchange_version(&table, &call, NULL, out, err);
    if (rc != VARVE_OK)
        rc = settle(&table, &call, rc, base, next, out, err);
done:
    buf_reset(&body);
    metadata_release(next);
    arena_reset(&table.arena);
    return rc;
}

static varve_status catalog_drop(struct catalog *catalog, const char *name, const char *uuid,
                                 varve_error *err)
{
    struct rest_call call = {"DELETE", .tries_once = true};
    struct table_version version = {0};
    struct rest_table table;
    varve_status rc;

    TRY_DONE(open_entry(catalog, "tables", name, &table, err));
    TRY_DONE(load_table(&table, NULL, &version, err));
    TRY_DONE(metadata_check_uuid(version.metadata, name, uuid, err));

    call.path = arena_format(&table.arena, "%s?purgeRequested=%s", table.path,
                             metadata_allows_deletion(version.metadata) ? "true" : "false");
    rc = call.path ? rest_send(table.catalog->client, &call, err) : error_no_memory(err);
done:
    json_decref(call.reply);
    table_version_reset(&version);
    arena_reset(&table.arena);
    return rc;
}

/* A catalog without views refuses their addresses in one of several ways. */
static bool lacks_endpoint(const struct rest_call *call)
{
    return call->status == 400 || call->status == 403 || call->status == 405 ||
           call->status == 406 || call->status == 501;
}

static varve_status catalog_load_view(struct catalog *catalog, const char *name,
                                      struct stored_view *out, varve_error *err)
{
    struct rest_call call = {"GET"};
    struct rest_table view;
    varve_status rc;

    *out = (struct stored_view){0};
    TRY_DONE(open_entry(catalog, "views", name, &view, err));
    call.path = view.path;
    rc = rest_send(view.catalog->client, &call, err);
    if (rc == VARVE_NOT_FOUND || lacks_endpoint(&call))
        rc = error_set(err, VARVE_NOT_FOUND, "view %s does not exist in the catalog", name);
    TRY_DONE(rc);

    const char *file = json_string_value(json_object_get(call.reply, "metadata-location"));
    json_t *root = json_object_get(call.reply, "metadata");
    if (!file || !view_metadata_uuid(root))
        TRY_DONE(error_set(err, VARVE_CORRUPT, "the catalog sent no metadata for view %s", name));
    *out = (struct stored_view){json_incref(root), .stamp = hash_bytes(slice_of_text(file))};
done:
    json_decref(call.reply);
    arena_reset(&view.arena);
    return rc;
}

/* Not every server keeps a view from taking the name of a table. */
static varve_status check_vacant(struct catalog *catalog, const char *name, varve_error *err)
{
    struct table_version table;
    struct stored_view view = {0};
    varve_status rc = catalog_load(catalog, name, &table, err);

    if (rc == VARVE_NOT_FOUND)
        rc = catalog_load_view(catalog, name, &view, err);
    if (rc == VARVE_OK)
        rc = error_set(err, VARVE_EXISTS, "%s %s already exists", view.root ? "view" : "table",
                       name);
    table_version_reset(&table);
    stored_view_reset(&view);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

/* The protocol cannot require a version of a view, so this can only narrow the race. */
static varve_status check_view_base(struct catalog *catalog, const char *name,
                                    const struct stored_view *base, varve_error *err)
{
    struct stored_view now;

    TRY(catalog_load_view(catalog, name, &now, err));

    const bool is_same = now.stamp == base->stamp;
    stored_view_reset(&now);
    return is_same ? VARVE_OK
                   : error_set(err, VARVE_CONFLICT, "another writer has changed view %s", name);
}

static varve_status catalog_commit_view(struct catalog *catalog, const char *name,
                                        const struct stored_view *base, json_t *next,
                                        varve_error *err)
{
    struct buf body = {0};
    struct rest_table view;
    varve_status rc;

    TRY_DONE(open_entry(catalog, "views", name, &view, err));
    TRY_DONE(rest_put_view(&body, view.table, base->root, next, err));
    if (base->root) {
        TRY_DONE(check_view_base(catalog, name, base, err));
    } else {
        TRY_DONE(check_vacant(catalog, name, err));
        TRY_DONE(ensure_namespace(&view, err));
    }
    rc =
        send_only(catalog, "POST", base->root ? view.path : view.tables_path, buf_text(&body), err);
    if (rc == VARVE_CONFLICT && !base->root)
        rc = error_set(err, VARVE_EXISTS, "a table or view %s already exists", name);
    if (rc == VARVE_NOT_FOUND && !base->root)
        rc = error_set(err, VARVE_UNSUPPORTED, "the catalog does not keep views");
done:
    buf_reset(&body);
    arena_reset(&view.arena);
    return rc;
}

static varve_status catalog_drop_view(struct catalog *catalog, const char *name,
                                      const struct stored_view *known, varve_error *err)
{
    struct rest_table view;
    varve_status rc = open_entry(catalog, "views", name, &view, err);

    (void)known;
    if (rc == VARVE_OK)
        rc = send_only(catalog, "DELETE", view.path, "", err);
    arena_reset(&view.arena);
    return rc;
}

static varve_status catalog_rename(struct catalog *catalog, const char *from, const char *to,
                                   bool is_view, varve_error *err)
{
    const int space_length = (int)strcspn(from, ".");
    struct rest_table target;
    varve_status rc;

    TRY_DONE(open_entry(catalog, "tables", to, &target, err));
    TRY_DONE(check_vacant(catalog, to, err));
    TRY_DONE(ensure_namespace(&target, err));
    rc = send_only(catalog, "POST", is_view ? "views/rename" : "tables/rename",
                   arena_format(&target.arena,
                                "{\"source\":{\"namespace\":[\"%.*s\"],\"name\":\"%s\"},"
                                "\"destination\":{\"namespace\":[\"%s\"],\"name\":\"%s\"}}",
                                space_length, from, from + space_length + 1, target.space,
                                target.table),
                   err);
    if (rc == VARVE_CONFLICT)
        rc = error_set(err, VARVE_EXISTS, "a table or view %s already exists", to);
    if (rc == VARVE_NOT_FOUND && check_vacant(catalog, from, NULL) == VARVE_EXISTS)
        rc = error_set(err, VARVE_UNSUPPORTED, "the catalog cannot rename it");
done:
    arena_reset(&target.arena);
    return rc;
}

/* Adds the elements of the array `key` on every page to `all`. */
static varve_status read_pages(struct rest_client *client, const char *path, const char *key,
                               json_t *all, varve_error *err)
{
    struct rest_call call = {"GET", path};
    struct buf next = {0};
    varve_status rc;

    for (int page = 0; page < MOST_PAGES; page++) {
        rc = rest_send(client, &call, err);
        if (!page && lacks_endpoint(&call) && strcmp(location_name(path), "views") == 0)
            rc = VARVE_NOT_FOUND;
        TRY_DONE(rc);

        json_t *items = json_object_get(call.reply, key);
        const char *token = json_string_value(json_object_get(call.reply, "next-page-token"));
        if (json_is_array(items) && json_array_extend(all, items) != 0)
            TRY_DONE(error_no_memory(err));
        if (!token || !*token)
            goto done;
        buf_clear(&next);
        buf_put_format(&next, "%s?pageToken=", path);
        percent_encode(&next, slice_of_text(token), UNRESERVED);
        TRY_DONE(buf_check(&next, err));
        json_decref(call.reply);
        call = (struct rest_call){"GET", buf_text(&next)};
    }
    rc =
        error_set(err, VARVE_LIMIT, "the catalog's list of %s has over %d pages", path, MOST_PAGES);
done:
    json_decref(call.reply);
    buf_reset(&next);
    return rc;
}

static bool is_name_part(const char *text)
{
    return text && table_name_part_is_valid(slice_of_text(text));
}

static varve_status list_namespace(struct rest_client *client, const char *space, const char *kind,
                                   struct table_names *out, varve_error *err)
{
    const char *path = arena_format(&out->arena, "namespaces/%s/%s", space, kind);
    json_t *tables = json_array();
    varve_status rc = path && tables ? read_pages(client, path, "identifiers", tables, err)
                                     : error_no_memory(err);

    for (size_t i = 0; i < json_array_size(tables) && rc == VARVE_OK; i++) {
        const char *table = json_string_value(json_object_get(json_array_get(tables, i), "name"));

        if (!is_name_part(table))
            continue;

        const char *name = arena_format(&out->arena, "%s.%s", space, table);
        rc = name ? table_names_add(out, name, err) : error_no_memory(err);
    }
    json_decref(tables);

    /* It was dropped since it was listed. */
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

static varve_status catalog_list_namespaces(struct catalog *base, struct table_names *out,
                                            varve_error *err)
{
    struct rest_client *client = ((struct rest_catalog *)base)->client;
    json_t *spaces = json_array();
    varve_status rc =
        spaces ? read_pages(client, "namespaces", "namespaces", spaces, err) : error_no_memory(err);

    for (size_t i = 0; i < json_array_size(spaces) && rc == VARVE_OK; i++) {
        const json_t *levels = json_array_get(spaces, i);
        const char *space = json_string_value(json_array_get(levels, 0));

        if (json_array_size(levels) == 1 && is_name_part(space))
            rc = table_names_add(out, space, err);
    }
    json_decref(spaces);
    return rc;
}

static varve_status catalog_list(struct catalog *base, const char *space,
                                 struct table_names *tables, struct table_names *views,
                                 varve_error *err)
{
    struct rest_client *client = ((struct rest_catalog *)base)->client;
    struct table_names spaces = {0};
    varve_status rc =
        space ? table_names_add(&spaces, space, err) : catalog_list_namespaces(base, &spaces, err);

    for (size_t i = 0; i < spaces.count && rc == VARVE_OK; i++) {
        rc = list_namespace(client, spaces.names[i], "tables", tables, err);
        if (rc == VARVE_OK && views)
            rc = list_namespace(client, spaces.names[i], "views", views, err);
    }
    table_names_reset(&spaces);
    return rc;
}

static varve_status catalog_locate(struct catalog *catalog, const char *name, char **out,
                                   varve_error *err)
{
    (void)catalog;
    *out = NULL;
    return error_set(err, VARVE_UNSUPPORTED,
                     "a REST catalog chooses the folder of %s only when it creates the table",
                     name);
}

static void catalog_close(struct catalog *catalog)
{
    rest_client_free(((struct rest_catalog *)catalog)->client);
    mem_free(catalog);
}

bool rest_catalog_is_wanted(const struct store *store)
{
    const char *address = store_options_of(store)->text[OPTION_CATALOG];

    return address && strcasecmp(address, "none") != 0;
}

varve_status rest_catalog_open(const struct runtime *runtime, struct store *store,
                               struct catalog **out, varve_error *err)
{
    struct rest_catalog *catalog;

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
        .rename = catalog_rename,
        .locate = catalog_locate,
        .load = catalog_load,
        .refresh = catalog_refresh,
        .create = catalog_create,
        .commit = catalog_commit,
        .drop = catalog_drop,
        .close = catalog_close,
        .guards_folders = true,
    };
    catalog->runtime = runtime;
    catalog->store = store;

    const varve_status rc = rest_client_new(store, &catalog->client, err);
    if (rc == VARVE_OK)
        *out = &catalog->catalog;
    else
        mem_free(catalog);
    return rc;
}
