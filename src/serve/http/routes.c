/* Every path of the server. */
#include "base/json_writer.h"
#include "serve/catalog/catalog.h"
#include "serve/http/exchange.h"

static varve_status list_routes(struct request *request, varve_error *err)
{
    struct json_writer json = {.out = request_reply(request, MHD_HTTP_OK, MEDIA_JSON)};

    json_begin_array(&json);
    for (const struct route *const *route = routes; *route; route++) {
        json_begin_object(&json);
        json_member_text(&json, "method", (*route)->method);
        json_member_text(&json, "path", (*route)->path);
        json_put_key(&json, "access");
        buf_put_byte(json.out, '"');
        access_put(json.out, (*route)->access, ",");
        buf_put_byte(json.out, '"');
        json_end_object(&json);
    }
    json_end_array(&json);
    return buf_check(json.out, err);
}

static const struct route index_route = {"GET", "/api", 0, list_routes};
extern const struct route page_route;
extern const struct route page_file_route;
extern const struct route table_info_route;
extern const struct route table_history_route;
extern const struct route table_bindings_route;
extern const struct route metrics_route;
extern const struct route rows_route;
extern const struct route sql_route;
extern const struct route influx_1_route;
extern const struct route influx_2_route;
extern const struct route influx_3_route;
extern const struct route ping_route;
extern const struct route health_route;
extern const struct route query_get_route;
extern const struct route query_post_route;
extern const struct route remote_write_route;
extern const struct route remote_read_route;
extern const struct route otlp_route;

/* clang-format off */
const struct route *const routes[] = {
    &index_route,
    &page_route,
    &page_file_route,
    &table_info_route,
    &table_history_route,
    &table_bindings_route,
    &metrics_route,
    &rows_route,
    &sql_route,
    &influx_1_route,
    &influx_2_route,
    &influx_3_route,
    &ping_route,
    &health_route,
    &query_get_route,
    &query_post_route,
    &remote_write_route,
    &remote_read_route,
    &otlp_route,
    CATALOG_ROUTES(CATALOG_ROUTE_ADDRESS)
    NULL,
};
/* clang-format on */

static bool matches(const char *pattern, const char *path, struct slice *wildcard)
{
    const char *first = NULL;
    const char *end = NULL;

    for (; *pattern; pattern++) {
        if (*pattern == '*') {
            first = first ? first : path;
            end = path += strcspn(path, "/");
        } else if (*path++ != *pattern) {
            return false;
        }
    }
    if (*path)
        return false;
    *wildcard = first ? slice_of(first, (size_t)(end - first)) : slice_of_text("");
    return true;
}

bool route_takes(const struct route *route, const char *method)
{
    return strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0 ||
           strcmp(route->method, method) == 0;
}

const struct route *route_find(const char *method, const char *path, struct slice *wildcard)
{
    const struct route *found = NULL;

    *wildcard = slice_of_text("");
    for (const struct route *const *route = routes; *route; route++) {
        if (!matches((*route)->path, path, wildcard))
            continue;
        found = *route;
        if (route_takes(found, method))
            break;
    }
    return found;
}
