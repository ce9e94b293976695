#include "functions.h"

static varve_status scan_status(void *scan, varve_error *err)
{
    return varve_scan_status(scan, err);
}

static void close_scan(void *scan)
{
    varve_scan_close(scan);
}

static varve_status open_stream(varve_view *view, const varve_scan_options *options,
                                struct result *result)
{
    varve_scan *scan = NULL;
    const varve_status rc = varve_scan_open(view, options, &scan, &result->call.error);

    if (rc != VARVE_OK)
        return rc;
    result->source = scan;
    result->source_status = scan_status;
    result->source_close = close_scan;
    return varve_scan_stream(scan, &result->stream, &result->call.error);
}

static PyObject *table_scan(PyObject *module, PyObject *args)
{
    varve_scan_options options = {.struct_size = sizeof options};
    varve_table *table = NULL;
    varve_view *view = NULL;
    struct result *result = NULL;
    PyObject *columns = NULL;
    PyObject *filter = NULL;
    int latest = 0;
    int dictionary_keys = 0;

    if (!PyArg_ParseTuple(args, "O&OOpp", as_table, &table, &columns, &filter, &latest,
                          &dictionary_keys))
        return NULL;
    PyObject *capsule = result_new(&result);
    if (!capsule)
        return NULL;

    struct call *call = &result->call;
    options.latest = latest;
    options.dictionary_keys = dictionary_keys;
    options.progress = call_progress(call);
    if (columns != Py_None)
        options.columns = call_texts(call, columns, &options.column_count);
    if (!PyErr_Occurred())
        CALL_RUN(call, varve_view_open(table, NULL, &view, &call->error));
    if (view && filter != Py_None)
        options.filter = call_filter(call, filter, view);
    if (view && (options.filter || filter == Py_None))
        CALL_RUN(call, open_stream(view, &options, result));
    if (view)
        varve_view_close(view);
    return result_opened(capsule, result);
}

PyMethodDef scan_functions[] = {
    {"table_scan", table_scan, METH_VARARGS},
    {0},
};
