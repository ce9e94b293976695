/* What SQL does not tell of a table: its info, history and bindings. Each answer is the library's
 * JSON, cut to a list of members, since the rest names files and other namespaces. */
#include <jansson.h>

#include "serve/http/http.h"
#include "varve/history.h"
#include "varve_stream.h"

static const char *const info_members[] = {"name",        "iceberg_format_version",
                                           "updated",     "snapshots",
                                           "files",       "rows",
                                           "bytes",       "oldest_time",
                                           "newest_time", "freshness",
                                           "schema",      "contract",
                                           "rollup",      NULL};
static const char *const snapshot_members[] = {
    "snapshot_id", "time",         "operation",   "current",    "rolled_back", "tags",
    "rows_added",  "rows_removed", "rows_masked", "total_rows", NULL};
static const char *const binding_members[] = {"name",   "source",       "policy", "state",
                                              "missed", "dead_letters", NULL};

static void keep_members(json_t *object, const char *const *kept)
{
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(object, next, key, value)
    {
        const char *const *name = kept;

        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            json_object_del(object, key);
    }
}

static bool may_see(const struct request *request, const json_t *table)
{
    const char *name = json_string_value(table);

    return name && request_may_use(request, slice_of(name, strcspn(name, ".")));
}

static void trim_info(const struct request *request, json_t *info)
{
    json_t *rollups = json_object_get(json_object_get(info, "contract"), "rollups");
    json_t *rollup = json_object_get(info, "rollup");

    for (size_t i = json_array_size(rollups); i--;) {
        if (!may_see(request, json_array_get(rollups, i)))
            json_array_remove(rollups, i);
    }
    if (!may_see(request, json_object_get(rollup, "source")))
        json_object_del(rollup, "source");
    keep_members(info, info_members);
}

static void trim_history(const struct request *request, json_t *snapshots)
{
    (void)request;
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        json_t *snapshot = json_array_get(snapshots, i);
        const json_int_t id = json_integer_value(json_object_get(snapshot, "snapshot_id"));

        /* As a number, JavaScript would round it. */
        json_object_set_new(snapshot, "snapshot_id", json_sprintf("%" JSON_INTEGER_FORMAT, id));
        keep_members(snapshot, snapshot_members);
    }
}

static void trim_bindings(const struct request *request, json_t *bindings)
{
    for (size_t i = json_array_size(bindings); i--;) {
        json_t *binding = json_array_get(bindings, i);
        const char *table = json_string_value(json_object_get(binding, "table"));

        if (table && strcmp(table, request_wildcard(request)) == 0)
            keep_members(binding, binding_members);
        else
            json_array_remove(bindings, i);
    }
}

struct fact {
    varve_status (*of_table)(varve_table *table, char **json, varve_error *err); /* Or NULL. */
    void (*trim)(const struct request *request, json_t *json);
};

static varve_status look_up(struct request *request, const struct fact *fact, char **text,
                            varve_error *err)
{
    const varve_binding_list_options offline = {sizeof offline, .offline = true};
    const char *name = request_wildcard(request);
    varve_table *table;

    TRY(request_check_may_read(request, name, err));
    if (!fact->of_table)
        return varve_binding_list(request_lake(request), &offline, text, err);

    /* The library's message would name the warehouse, or a table of another namespace. */
    varve_status rc = varve_table_open(request_lake(request), name, &table, err);
    if (rc == VARVE_NOT_FOUND)
        return request_fail(request, 404, err, "there is no table %s", name);
    TRY(rc);
    rc = varve_table_refresh(table, err);
    if (rc == VARVE_OK)
        rc = fact->of_table(table, text, err);
    varve_table_close(table);
    return rc;
}

static int put_text(const char *text, size_t length, void *out)
{
    buf_put(out, text, length);
    return 0;
}

static varve_status get_fact(struct request *request, varve_error *err)
{
    const struct fact *fact = request_route(request)->context;
    char *text = NULL;

    TRY(look_up(request, fact, &text, err));

    json_t *json = json_loads(text, JSON_ALLOW_NUL, NULL);
    struct buf *body = request_reply(request, 200, MEDIA_JSON);
    varve_free(text);
    if (json)
        fact->trim(request, json);
    body->failed |= !json || json_dump_callback(json, put_text, body, JSON_COMPACT) != 0;
    json_decref(json);
    return buf_check(body, err);
}

static const struct fact info = {varve_table_info, trim_info};
static const struct fact history = {varve_table_history, trim_history};
static const struct fact bindings = {NULL, trim_bindings};

const struct route table_info_route = {"GET", "/api/tables/*", VARVE_ACCESS_READ, get_fact,
                                       .context = &info};
const struct route table_history_route = {"GET", "/api/tables/*/history", VARVE_ACCESS_READ,
                                          get_fact, .context = &history};
const struct route table_bindings_route = {"GET", "/api/tables/*/bindings", VARVE_ACCESS_READ,
                                           get_fact, .context = &bindings};
