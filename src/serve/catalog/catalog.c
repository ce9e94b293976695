#include "serve/catalog/catalog.h"

#include <strings.h>

#include "base/json_reader.h"
#include "base/mem.h"
#include "serve/http/exchange.h"

#define ROOT "/iceberg/v1/"

enum subject {
    SUBJECT_NAMESPACE,
    SUBJECT_TABLE,
    SUBJECT_VIEW,
};

struct call {
    struct request *request;
    varve_lake *lake;
    bool is_view;
    json_t *body;
    struct json_reader reader;
    const char *namespace; /* These two are the path's, where it has them. */
    const char *entry;
    const char *missing; /* The type of the error for VARVE_NOT_FOUND. */
};

struct endpoint {
    varve_status (*run)(struct call *call, varve_error *err);
    enum subject subject;
};

#define NO_NAMESPACE "NoSuchNamespaceException"

/* Failures. */

static void put_failure(struct request *request, unsigned status, const char *type,
                        const char *message)
{
    struct json_writer json = {.out = request_reply(request, status, MEDIA_JSON)};

    json_begin_object(&json);
    json_member_object(&json, "error");
    json_member_scrubbed(&json, "message", message);
    json_member_text(&json, "type", type);
    json_member_int(&json, "code", status);
    json_end_object(&json);
    json_end_object(&json);
}

static void spell_error(struct request *request, unsigned status, const char *message)
{
    const char *type = status == MHD_HTTP_UNAUTHORIZED           ? "NotAuthorizedException"
                       : status == MHD_HTTP_FORBIDDEN            ? "ForbiddenException"
                       : status == MHD_HTTP_NOT_ACCEPTABLE       ? "UnsupportedOperationException"
                       : status == MHD_HTTP_SERVICE_UNAVAILABLE  ? "ServiceUnavailableException"
                       : status < MHD_HTTP_INTERNAL_SERVER_ERROR ? "BadRequestException"
                                                                 : "ServiceFailureException";

    put_failure(request, status, type, message);
}

/* The failures on which clients act. The others keep the server's usual statuses. */
static varve_status spell_outcome(struct call *call, varve_status rc, const varve_error *err)
{
    struct request *request = call->request;

    switch (rc) {
    case VARVE_NOT_FOUND:
        put_failure(request, MHD_HTTP_NOT_FOUND, call->missing, err->message);
        return VARVE_OK;
    case VARVE_EXISTS:
        put_failure(request, MHD_HTTP_CONFLICT, "AlreadyExistsException", err->message);
        return VARVE_OK;
    case VARVE_CONFLICT:
        put_failure(request, MHD_HTTP_CONFLICT, "CommitFailedException", err->message);
        return VARVE_OK;
    case VARVE_COMMIT_UNKNOWN:
        put_failure(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "CommitStateUnknownException",
                    err->message);
        request_log(request, "%s", err->message);
        return VARVE_OK;
    default:
        return rc;
    }
}

/* Names and rights. */

static varve_status read_status(const struct call *call)
{
    const varve_status rc = call->reader.status;

    return rc == VARVE_CORRUPT ? error_recode(call->reader.err, VARVE_INVALID) : rc;
}

/* Engines probe for names that cannot exist, as with a namespace of two levels. */
static varve_status check_possible(const char *name, const char *kind, varve_error *err)
{
    const varve_status rc = name_check(slice_of_text(name), kind, err);

    return rc == VARVE_OK ? rc : error_recode(err, VARVE_NOT_FOUND);
}

static varve_status check_covered(struct call *call, const char *namespace, varve_error *err)
{
    if (request_may_use(call->request, slice_of_text(namespace)))
        return VARVE_OK;
    return request_fail(call->request, MHD_HTTP_FORBIDDEN, err,
                        "the token '%s' may not use the namespace '%s'", call->request->grant.name,
                        namespace);
}

static varve_status join(struct call *call, const char *namespace, const char *entry,
                         const char **out, varve_error *err)
{
    TRY(name_check(slice_of_text(entry), call->is_view ? "view" : "table", err));
    *out = arena_format(request_arena(call->request), "%s.%s", namespace, entry);
    return *out ? VARVE_OK : error_no_memory(err);
}

/* From the member "namespace", a list of levels. */
static varve_status read_namespace(struct call *call, const json_t *object, const char **out,
                                   varve_error *err)
{
    const json_t *levels = json_object_get(object, "namespace");

    *out = json_string_value(json_array_get(levels, 0));
    if (!*out || json_array_size(levels) != 1)
        return error_set(err, VARVE_INVALID, "a namespace must be a list of exactly one name");
    TRY(name_check(slice_of_text(*out), "namespace", err));
    return check_covered(call, *out, err);
}

static varve_status check_namespace_exists(struct call *call, const char *namespace,
                                           varve_error *err)
{
    bool found = false;
    char **names;

    TRY(varve_namespace_list(call->lake, &names, err));
    for (size_t i = 0; names[i]; i++)
        found |= strcmp(names[i], namespace) == 0;
    varve_free(names);
    if (found)
        return VARVE_OK;
    call->missing = NO_NAMESPACE;
    return error_set(err, VARVE_NOT_FOUND, "namespace %s does not exist", namespace);
}

static varve_status check_entry_exists(struct call *call, const char *name, varve_error *err)
{
    varve_kind kind;

    TRY(varve_lake_find(call->lake, name, &kind, err));
    if (kind != VARVE_KIND_NONE && (kind == VARVE_KIND_VIEW) == call->is_view)
        return VARVE_OK;
    return error_set(err, VARVE_NOT_FOUND, "%s %s does not exist", call->is_view ? "view" : "table",
                     name);
}

static varve_status check_room(const struct call *call, size_t count, const char *kind,
                               varve_error *err)
{
    const int64_t most = call->request->server->settings.max_tables;

    if ((int64_t)count < most)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "the lake has %zu %s, as many as --max-tables allows", count,
                     kind);
}

static varve_status may_create(void *context, varve_error *err)
{
    const struct call *call = context;
    varve_entry *entries;
    size_t count = 0;

    TRY(varve_lake_list(call->lake, NULL, &entries, err));
    for (const varve_entry *entry = entries; entry->name; entry++)
        count += grant_covers(&(struct grant){0}, slice_of(entry->name, strcspn(entry->name, ".")));
    varve_free(entries);
    return check_room(call, count, "tables and views", err);
}

/* Rows in the journal are acknowledged, so what a client reads in order to write must have them. */
static varve_status settle(const struct call *call, const char *namespace, varve_error *err)
{
    const struct request *request = call->request;

    if (!(request->grant.access & VARVE_ACCESS_WRITE))
        return VARVE_OK;
    return tables_settle(request->server->tables, &(struct grant){.namespaces = namespace}, err);
}

/* Namespaces. */

static struct json_writer begin_reply(const struct call *call)
{
    struct json_writer json = {.out = request_reply(call->request, MHD_HTTP_OK, MEDIA_JSON)};

    json_begin_object(&json);
    return json;
}

static void put_levels(struct json_writer *json, const char *namespace)
{
    json_begin_array(json);
    json_put_text(json, namespace);
    json_end_array(json);
}

static void put_namespace(const struct call *call, const char *namespace)
{
    struct json_writer json = begin_reply(call);

    json_put_key(&json, "namespace");
    put_levels(&json, namespace);
    json_member_object(&json, "properties");
    json_end_object(&json);
    json_end_object(&json);
}

static varve_status list_namespaces(struct call *call, varve_error *err)
{
    const char *parent = request_parameter(call->request, "parent");
    char **names = NULL;

    if (parent && *parent) {
        TRY(check_possible(parent, "namespace", err));
        TRY(check_covered(call, parent, err));
        TRY(check_namespace_exists(call, parent, err));
    } else {
        TRY(varve_namespace_list(call->lake, &names, err));
    }

    struct json_writer json = begin_reply(call);
    json_member_array(&json, "namespaces");
    for (size_t i = 0; names && names[i]; i++) {
        if (request_may_use(call->request, slice_of_text(names[i])))
            put_levels(&json, names[i]);
    }
    json_end_array(&json);
    json_end_object(&json);
    varve_free(names);
    return VARVE_OK;
}

static varve_status set_properties(struct call *call, varve_error *err)
{
    return request_fail(call->request, MHD_HTTP_NOT_ACCEPTABLE, err,
                        "a namespace has no properties");
}

static varve_status create_namespace(struct call *call, varve_error *err)
{
    json_t *properties = json_read_object(&call->reader, call->body, "properties");
    const char *namespace;
    size_t count = 0;
    char **names;

    TRY(read_status(call));
    TRY(read_namespace(call, call->body, &namespace, err));

    /* Spark sends an owner unasked. */
    if (json_object_size(properties) > (size_t)(json_object_get(properties, "owner") != NULL))
        return set_properties(call, err);
    TRY(varve_namespace_list(call->lake, &names, err));

    bool is_new = true;
    for (; names[count]; count++)
        is_new &= strcmp(names[count], namespace) != 0;
    varve_free(names);
    if (is_new)
        TRY(check_room(call, count, "namespaces", err));
    TRY(varve_namespace_create(call->lake, namespace, err));
    put_namespace(call, namespace);
    return VARVE_OK;
}

static varve_status find_namespace(struct call *call, varve_error *err)
{
    return check_namespace_exists(call, call->namespace, err);
}

static varve_status load_namespace(struct call *call, varve_error *err)
{
    TRY(find_namespace(call, err));
    put_namespace(call, call->namespace);
    return VARVE_OK;
}

static varve_status drop_namespace(struct call *call, varve_error *err)
{
    const varve_status rc = varve_namespace_drop(call->lake, call->namespace, err);

    if (rc != VARVE_INVALID)
        return rc;
    put_failure(call->request, MHD_HTTP_CONFLICT, "NamespaceNotEmptyException", err->message);
    return VARVE_OK;
}

/* Tables and views. */

/* All in one page, as a server may. */
static varve_status list_entries(struct call *call, varve_error *err)
{
    const varve_list_options options = {sizeof options, call->namespace};
    varve_entry *entries;

    TRY(find_namespace(call, err));
    TRY(varve_lake_list(call->lake, &options, &entries, err));

    struct json_writer json = begin_reply(call);
    json_member_array(&json, "identifiers");
    for (const varve_entry *entry = entries; entry->name; entry++) {
        if ((entry->kind == VARVE_KIND_VIEW) != call->is_view)
            continue;
        json_begin_object(&json);
        json_put_key(&json, "namespace");
        put_levels(&json, call->namespace);
        json_member_text(&json, "name", strchr(entry->name, '.') + 1);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    varve_free(entries);
    return VARVE_OK;
}

static varve_status pass_on(struct call *call, varve_rest_operation operation, const char *name,
                            varve_error *err)
{
    const struct slice body = request_body(call->request);
    const varve_rest_request asked = {
        .struct_size = sizeof asked,
        .operation = operation,
        .name = name,
        .body = (const char *)body.data,
        .body_size = body.length,
        .max_columns = (size_t)call->request->server->settings.max_columns,
        .may_create = may_create,
        .context = call,
    };
    char *reply;

    TRY(varve_rest_answer(call->lake, &asked, &reply, err));
    if (reply)
        buf_put_text(request_reply(call->request, MHD_HTTP_OK, MEDIA_JSON), reply);
    varve_free(reply);
    return VARVE_OK;
}

static varve_status add_entry(struct call *call, varve_rest_operation operation, varve_error *err)
{
    const char *name = json_read_text(&call->reader, call->body, "name");

    TRY(read_status(call));
    TRY(join(call, call->namespace, name, &name, err));
    TRY(find_namespace(call, err));
    return pass_on(call, operation, name, err);
}

static varve_status create_entry(struct call *call, varve_error *err)
{
    return add_entry(call, call->is_view ? VARVE_REST_CREATE_VIEW : VARVE_REST_CREATE_TABLE, err);
}

static varve_status register_table(struct call *call, varve_error *err)
{
    return add_entry(call, VARVE_REST_REGISTER_TABLE, err);
}

static varve_status find_entry(struct call *call, varve_error *err)
{
    return check_entry_exists(call, call->entry, err);
}

static varve_status load_entry(struct call *call, varve_error *err)
{
    if (call->is_view)
        return pass_on(call, VARVE_REST_LOAD_VIEW, call->entry, err);
    TRY(settle(call, call->namespace, err));
    return pass_on(call, VARVE_REST_LOAD_TABLE, call->entry, err);
}

static varve_status commit_entry(struct call *call, varve_error *err)
{
    if (call->is_view)
        return pass_on(call, VARVE_REST_REPLACE_VIEW, call->entry, err);
    TRY(pass_on(call, VARVE_REST_UPDATE_TABLE, call->entry, err));
    tender_note_commit(call->request->server->tender, call->entry);
    return VARVE_OK;
}

static varve_status drop_entry(struct call *call, varve_error *err)
{
    const char *purge = request_parameter(call->request, "purgeRequested");

    TRY(find_entry(call, err));
    if (call->is_view)
        return varve_view_drop(call->lake, call->entry, err);
    TRY(settle(call, call->namespace, err));
    if (purge && strcasecmp(purge, "true") == 0)
        return varve_table_drop(call->lake, call->entry, err);
    return pass_on(call, VARVE_REST_DROP_TABLE, call->entry, err);
}

static varve_status read_identifier(struct call *call, const char *key, const char **namespace,
                                    const char **name, varve_error *err)
{
    const json_t *identifier = json_read_object(&call->reader, call->body, key);
    const char *entry = json_read_text(&call->reader, identifier, "name");

    TRY(read_status(call));
    TRY(read_namespace(call, identifier, namespace, err));
    return join(call, *namespace, entry, name, err);
}

static varve_status rename_entry(struct call *call, varve_error *err)
{
    const char *old_namespace;
    const char *new_namespace;
    const char *from;
    const char *to;

    TRY(read_identifier(call, "source", &old_namespace, &from, err));
    TRY(read_identifier(call, "destination", &new_namespace, &to, err));
    TRY(check_entry_exists(call, from, err));
    TRY(check_namespace_exists(call, new_namespace, err));
    if (call->is_view)
        return varve_view_rename(call->lake, from, to, err);
    TRY(settle(call, old_namespace, err));
    return varve_table_rename(call->lake, from, to, err);
}

/* The routes. */

static varve_status answer(struct request *request, varve_error *err);

/* As the specification spells it, such as "GET /v1/{prefix}/namespaces/{namespace}". */
static void put_endpoint(struct json_writer *json, const struct route *route)
{
    const struct endpoint *endpoint = route->context;
    const char *hole = "{namespace}";
    struct buf text = {0};

    buf_put_format(&text, "%s /v1/{prefix}/", route->method);
    for (const char *at = route->path + strlen(ROOT); *at; at++) {
        if (*at != '*') {
            buf_put_byte(&text, (uint8_t)*at);
            continue;
        }
        buf_put_text(&text, hole);
        hole = endpoint->subject == SUBJECT_VIEW ? "{view}" : "{table}";
    }
    json_put_text(json, buf_text(&text));
    json->out->failed |= text.failed;
    buf_reset(&text);
}

static varve_status get_config(struct call *call, varve_error *err)
{
    struct json_writer json = begin_reply(call);

    json_member_object(&json, "defaults");
    json_end_object(&json);
    json_member_object(&json, "overrides");
    json_end_object(&json);
    json_member_array(&json, "endpoints");
    for (const struct route *const *route = routes; *route; route++) {
        if ((*route)->run == answer && *route != &catalog_config_route)
            put_endpoint(&json, *route);
    }
    json_end_array(&json);
    json_end_object(&json);
    return buf_check(json.out, err);
}

/* The wildcard is "NAMESPACE", or "NAMESPACE/tables/NAME" and the like. */
static varve_status read_path(struct call *call, varve_error *err)
{
    const char *path = request_wildcard(call->request);
    const char *entry = strrchr(path, '/');

    call->namespace = arena_copy(request_arena(call->request), path, strcspn(path, "/"));
    if (!call->namespace)
        return error_no_memory(err);
    if (!entry)
        call->missing = NO_NAMESPACE;
    TRY(check_possible(call->namespace, "namespace", err));
    TRY(check_covered(call, call->namespace, err));
    if (!entry)
        return VARVE_OK;
    TRY(check_possible(entry + 1, call->is_view ? "view" : "table", err));
    return join(call, call->namespace, entry + 1, &call->entry, err);
}

static varve_status answer(struct request *request, varve_error *err)
{
    static const char *const missing[] = {
        [SUBJECT_NAMESPACE] = NO_NAMESPACE,
        [SUBJECT_TABLE] = "NoSuchTableException",
        [SUBJECT_VIEW] = "NoSuchViewException",
    };
    const struct route *route = request_route(request);
    const struct endpoint *endpoint = route->context;
    struct call call = {request, request_lake(request), endpoint->subject == SUBJECT_VIEW,
                        .reader = {request_arena(request), err},
                        .missing = missing[endpoint->subject]};
    varve_status rc;

    if (!(request->grant.access & VARVE_ACCESS_READ))
        return request_fail(request, MHD_HTTP_FORBIDDEN, err, "the token '%s' has no read access",
                            request->grant.name);
    if (strchr(route->path, '*'))
        TRY_DONE(read_path(&call, err));

    /* A commit's body, which may be large, is the library's alone. */
    if (strcmp(route->method, "POST") == 0 && !call.entry) {
        call.reader.status = json_parse(request_body(request), &call.body, err);
        TRY_DONE(read_status(&call));
    }
    rc = endpoint->run(&call, err);
done:
    json_decref(call.body);
    return spell_outcome(&call, rc, err);
}

/* Each waits for the store, so none takes a worker from the writes. */
#define DEFINE_ROUTE(name, verb, end, right, handler, subject)           \
    const struct route catalog_##name##_route = {                        \
        verb,                                                            \
        ROOT end,                                                        \
        VARVE_ACCESS_##right,                                            \
        answer,                                                          \
        spell_error,                                                     \
        .context = &(const struct endpoint){handler, SUBJECT_##subject}, \
        .is_lengthy = true};

CATALOG_ROUTES(DEFINE_ROUTE)
