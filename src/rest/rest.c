#include "rest/rest.h"

#include "base/mem.h"
#include "base/time_text.h"
#include "maintain/drop.h"

varve_status rest_read_status(const struct rest_call *call)
{
    const varve_status rc = call->reader.status;

    return rc == VARVE_CORRUPT ? error_recode(call->reader.err, VARVE_INVALID) : rc;
}

varve_status rest_check_may_create(const struct rest_call *call, varve_error *err)
{
    const varve_rest_request *request = call->request;

    return request->may_create ? request->may_create(request->context, err) : VARVE_OK;
}

static size_t count_fields(const struct type *type)
{
    size_t count = type->field_count;

    for (size_t i = 0; i < type->field_count; i++)
        count += count_fields(&type->fields[i].type);
    return count;
}

varve_status rest_check_columns(const struct rest_call *call, const struct type *before,
                                const struct type *after, varve_error *err)
{
    const size_t most = call->request->max_columns;
    const size_t count = count_fields(after);

    if (!count)
        return error_set(err, VARVE_INVALID, "%s would have no columns", call->name);
    if (!most || count <= most || (before && count <= count_fields(before)))
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "%s would have %zu columns, and the limit is %zu",
                     call->name, count, most);
}

varve_status rest_reply_lost(varve_rest_operation operation, varve_error *err)
{
    const varve_status rc = error_no_memory(err);

    if (operation == VARVE_REST_LOAD_TABLE || operation == VARVE_REST_LOAD_VIEW)
        return rc;
    return error_outcome_unknown(err, "the change may have been made");
}

static varve_status drop_without_purge(struct rest_call *call, varve_error *err)
{
    return drop_keeping_files(call->upkeep, call->name, err);
}

static const struct {
    varve_status (*run)(struct rest_call *call, varve_error *err);
    bool has_body;
} operations[] = {
    [VARVE_REST_LOAD_TABLE] = {rest_load_table},
    [VARVE_REST_CREATE_TABLE] = {rest_create_table, true},
    [VARVE_REST_UPDATE_TABLE] = {rest_update_table, true},
    [VARVE_REST_REGISTER_TABLE] = {rest_register_table, true},
    [VARVE_REST_DROP_TABLE] = {drop_without_purge},
    [VARVE_REST_LOAD_VIEW] = {rest_load_view},
    [VARVE_REST_CREATE_VIEW] = {rest_create_view, true},
    [VARVE_REST_REPLACE_VIEW] = {rest_replace_view, true},
};

static varve_status parse_body(struct rest_call *call, varve_error *err)
{
    const varve_rest_request *request = call->request;
    const struct slice text =
        request->body ? slice_of(request->body, request->body_size) : slice_of_text("");

    call->reader.status = json_parse(text, &call->body, err);
    if (!json_is_object(call->body))
        json_reader_fail(&call->reader, VARVE_INVALID, "the body is not a JSON object");
    return rest_read_status(call);
}

varve_status rest_answer(const struct upkeep *upkeep, const varve_rest_request *request,
                         struct buf *reply, varve_error *err)
{
    struct rest_call call = {upkeep, request, warehouse_catalog(upkeep->warehouse),
                             warehouse_store(upkeep->warehouse), request->name};
    char *folder;
    varve_status rc;

    if ((size_t)request->operation >= COUNT_OF(operations))
        return error_set(err, VARVE_UNSUPPORTED, "unknown operation %d", (int)request->operation);
    if (!call.catalog->commits_on_base)
        return error_set(err, VARVE_UNSUPPORTED,
                         "the lake is in a REST catalog itself; attach to that one");
    TRY(call.catalog->locate(call.catalog, call.name, &folder, err));
    call.folder = folder;
    call.now_ms = runtime_now_us(store_runtime(call.store)) / US_PER_MS;
    call.reader = (struct json_reader){&call.arena, err};
    call.reply.out = reply;
    if (operations[request->operation].has_body)
        TRY_DONE(parse_body(&call, err));
    TRY_DONE(operations[request->operation].run(&call, err));
    if (reply->failed)
        rc = rest_reply_lost(request->operation, err);
done:
    json_decref(call.body);
    arena_reset(&call.arena);
    mem_free(folder);
    return rc;
}
