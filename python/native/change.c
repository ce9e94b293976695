#include "functions.h"

static PyObject *describe(const varve_change_result *result)
{
    return Py_BuildValue("{sKsKsKsKsKsKsLsLsNsz}", "rows", result->rows, "rows_inserted",
                         result->rows_inserted, "rows_unkept", result->rows_unkept,
                         "rows_differing", result->rows_differing, "files_dropped",
                         result->files_dropped, "files_rewritten", result->files_rewritten,
                         "version", result->version, "snapshot_id", result->snapshot_id,
                         "duplicate", PyBool_FromLong(result->duplicate), "maintenance_error",
                         result->maintenance.code == VARVE_OK ? NULL : result->maintenance.message);
}

/* False if the call has failed. The filter borrows from the view. */
static bool read_filter(struct call *call, const varve_view *view, PyObject *tuple,
                        const varve_filter **out)
{
    *out = view && tuple != Py_None ? call_filter(call, tuple, view) : NULL;
    return view && (*out || tuple == Py_None);
}

/* Each child of `equalities` has a column and its one value, or none for null. */
static varve_assignment *read_assignments(struct call *call, const varve_filter *equalities)
{
    varve_assignment *out = call_alloc(call, equalities->child_count, sizeof *out);

    for (size_t i = 0; out && i < equalities->child_count; i++) {
        const varve_filter *each = &equalities->children[i];

        out[i] = (varve_assignment){each->column,
                                    each->value_count ? each->values[0] : (varve_literal){0}};
    }
    return out;
}

/* Updates if given values, overwrites if given a stream, and else deletes. */
static PyObject *table_change(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_commit_options commit;
    varve_change_options options = {
        .struct_size = sizeof options, .commit = &commit, .progress = call_progress(&call)};
    varve_change_result result = {.struct_size = sizeof result};
    const varve_filter *filter = NULL;
    const varve_filter *equalities = NULL;
    struct ArrowArrayStream *data = NULL;
    varve_table *table = NULL;
    varve_view *view = NULL;
    PyObject *wanted = NULL;
    PyObject *values = NULL;
    PyObject *capsule = NULL;
    int maintain = 0;
    int replace_unseen = 0;

    if (!PyArg_ParseTuple(args, "O&OOOpziO&", as_table, &table, &wanted, &values, &capsule,
                          &replace_unseen, &options.batch_id, &maintain, as_commit_options,
                          &commit))
        return NULL;
    options.replace_unseen = replace_unseen;
    options.maintain = (varve_choice)maintain;
    if (capsule != Py_None && !(data = PyCapsule_GetPointer(capsule, "arrow_array_stream")))
        return NULL;
    CALL_RUN(&call, varve_view_open(table, NULL, &view, &call.error));
    if (!read_filter(&call, view, wanted, &filter) ||
        !read_filter(&call, view, values, &equalities)) {
        varve_view_close(view);
        return call_end_none(&call);
    }

    if (data) {
        CALL_RUN(&call, varve_table_overwrite(table, filter, data, &options, &result, &call.error));
    } else if (!equalities) {
        CALL_RUN(&call, varve_table_delete(table, filter, &options, &result, &call.error));
    } else {
        const varve_assignment *assignments = read_assignments(&call, equalities);
        if (assignments)
            CALL_RUN(&call, varve_table_update(table, filter, assignments, equalities->child_count,
                                               &options, &result, &call.error));
    }
    varve_view_close(view);
    return call_end(&call) ? describe(&result) : NULL;
}

static PyObject *table_merge(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_commit_options commit;
    varve_change_options options = {
        .struct_size = sizeof options, .commit = &commit, .progress = call_progress(&call)};
    varve_change_result result = {.struct_size = sizeof result};
    varve_table *table = NULL;
    PyObject *capsule = NULL;
    int maintain = 0;

    if (!PyArg_ParseTuple(args, "O&OziO&", as_table, &table, &capsule, &options.batch_id, &maintain,
                          as_commit_options, &commit))
        return NULL;
    options.maintain = (varve_choice)maintain;

    struct ArrowArrayStream *data = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (!data)
        return NULL;
    CALL_RUN(&call, varve_table_merge(table, data, &options, &result, &call.error));
    return call_end(&call) ? describe(&result) : NULL;
}

PyMethodDef change_functions[] = {
    {"table_merge", table_merge, METH_VARARGS},
    {"table_change", table_change, METH_VARARGS},
    {0},
};
