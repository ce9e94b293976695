#include "functions.h"

static varve_status scan_status(void *scan, varve_error *err)
{
    return varve_scan_status(scan, err);
}

static void close_scan(void *scan)
{
    varve_scan_close(scan);
}

varve_status result_start_scan(varve_scan *scan, struct result *result)
{
    result->source = scan;
    result->source_status = scan_status;
    result->source_close = close_scan;
    return varve_scan_stream(scan, &result->stream, &result->call.error);
}

static varve_status open_stream(varve_view *view, const varve_scan_options *options,
                                struct result *result)
{
    varve_scan *scan = NULL;
    const varve_status rc = varve_scan_open(view, options, &scan, &result->call.error);

    return rc == VARVE_OK ? result_start_scan(scan, result) : rc;
}

static varve_status open_groups(varve_view *view, const varve_aggregate_options *options,
                                struct result *result)
{
    varve_scan *scan = NULL;
    const varve_status rc = varve_aggregate_open(view, options, &scan, &result->call.error);

    return rc == VARVE_OK ? result_start_scan(scan, result) : rc;
}

/* A converter for "O&", from None, the text of a version, or microseconds. */
static int as_view_options(PyObject *at, void *out)
{
    varve_view_options *options = out;

    *options = (varve_view_options){.struct_size = sizeof *options, .has_time = PyLong_Check(at)};
    if (options->has_time)
        options->time_us = PyLong_AsLongLong(at);
    else if (at != Py_None)
        options->version = PyUnicode_AsUTF8AndSize(at, NULL);
    return !PyErr_Occurred();
}

static PyObject *table_scan(PyObject *module, PyObject *args)
{
    varve_scan_options options = {.struct_size = sizeof options};
    varve_table *table = NULL;
    varve_view_options snapshot;
    varve_view *view = NULL;
    struct result *result = NULL;
    PyObject *columns = NULL;
    PyObject *filter = NULL;
    Py_ssize_t latest = 0; /* Rows of each series. */
    int dictionary_keys = 0;

    if (!PyArg_ParseTuple(args, "O&O&OOnp", as_table, &table, as_view_options, &snapshot, &columns,
                          &filter, &latest, &dictionary_keys))
        return NULL;
    PyObject *capsule = result_new(&result);
    if (!capsule)
        return NULL;

    struct call *call = &result->call;
    options.latest = latest > 0;
    options.series_rows = (uint64_t)latest;
    options.dictionary_keys = dictionary_keys;
    options.progress = call_progress(call);
    if (columns != Py_None)
        options.columns = call_texts(call, columns, &options.column_count);
    if (!PyErr_Occurred())
        CALL_RUN(call, varve_view_open(table, &snapshot, &view, &call->error));
    if (view && filter != Py_None)
        options.filter = call_filter(call, filter, view);
    if (view && (options.filter || filter == Py_None))
        CALL_RUN(call, open_stream(view, &options, result));
    if (view)
        varve_view_close(view);
    return result_opened(capsule, result);
}

static PyObject *table_aggregate(PyObject *module, PyObject *args)
{
    varve_aggregate_options options = {.struct_size = sizeof options};
    varve_table *table = NULL;
    varve_view_options snapshot;
    varve_view *view = NULL;
    struct result *result = NULL;
    PyObject *aggregates = NULL;
    PyObject *group_by = NULL;
    PyObject *filter = NULL;
    long long bucket_us = 0;
    long long origin_us = 0;
    int has_origin = 0;
    int dictionary_keys = 0;

    if (!PyArg_ParseTuple(args, "O&O&O!O(Li)pLOp", as_table, &table, as_view_options, &snapshot,
                          &PyTuple_Type, &aggregates, &group_by, &bucket_us, &options.bucket_months,
                          &has_origin, &origin_us, &filter, &dictionary_keys))
        return NULL;
    PyObject *capsule = result_new(&result);
    if (!capsule)
        return NULL;

    struct call *call = &result->call;
    options.bucket_us = bucket_us;
    options.has_origin = has_origin;
    options.origin_us = origin_us;
    options.dictionary_keys = dictionary_keys;
    options.progress = call_progress(call);
    options.group_by = call_texts(call, group_by, &options.group_count);
    if (!PyErr_Occurred())
        options.aggregates = call_aggregates(call, aggregates, &options.aggregate_count);
    if (!PyErr_Occurred())
        CALL_RUN(call, varve_view_open(table, &snapshot, &view, &call->error));
    if (view && filter != Py_None)
        options.filter = call_filter(call, filter, view);
    if (view && (options.filter || filter == Py_None))
        CALL_RUN(call, open_groups(view, &options, result));
    if (view)
        varve_view_close(view);
    return result_opened(capsule, result);
}

static varve_status open_windows(varve_view *view, const varve_window_options *options,
                                 struct result *result)
{
    varve_scan *scan = NULL;
    const varve_status rc = varve_window_open(view, options, &scan, &result->call.error);

    return rc == VARVE_OK ? result_start_scan(scan, result) : rc;
}

/* From a tuple of (function, column, name, start, end, argument, ignore_nulls), in which an edge is
 * (kind, offset). */
static void read_windows(struct call *call, PyObject *tuple, varve_window_options *options)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    varve_window *windows = call_alloc(call, (size_t)count, sizeof *windows);

    options->windows = windows;
    options->window_count = (size_t)count;
    for (Py_ssize_t i = 0; windows && i < count; i++) {
        long long numbers[3];
        int kinds[2];
        int ignore_nulls;

        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "szs(iL)(iL)Lp", &windows[i].function,
                              &windows[i].column, &windows[i].name, &kinds[0], &numbers[0],
                              &kinds[1], &numbers[1], &numbers[2], &ignore_nulls))
            return;
        windows[i].start = (varve_edge){(varve_edge_kind)kinds[0], numbers[0]};
        windows[i].end = (varve_edge){(varve_edge_kind)kinds[1], numbers[1]};
        windows[i].argument = numbers[2];
        windows[i].ignore_nulls = ignore_nulls;
    }
}

static PyObject *table_window(PyObject *module, PyObject *args)
{
    varve_window_options options = {.struct_size = sizeof options};
    varve_table *table = NULL;
    varve_view_options snapshot;
    varve_view *view = NULL;
    struct result *result = NULL;
    PyObject *windows = NULL;
    PyObject *columns = NULL;
    PyObject *filter = NULL;
    int dictionary_keys = 0;

    if (!PyArg_ParseTuple(args, "O&O&O!OOp", as_table, &table, as_view_options, &snapshot,
                          &PyTuple_Type, &windows, &columns, &filter, &dictionary_keys))
        return NULL;
    PyObject *capsule = result_new(&result);
    if (!capsule)
        return NULL;

    struct call *call = &result->call;
    options.dictionary_keys = dictionary_keys;
    options.progress = call_progress(call);
    read_windows(call, windows, &options);
    if (!PyErr_Occurred() && columns != Py_None)
        options.columns = call_texts(call, columns, &options.column_count);
    if (!PyErr_Occurred())
        CALL_RUN(call, varve_view_open(table, &snapshot, &view, &call->error));
    if (view && filter != Py_None)
        options.filter = call_filter(call, filter, view);
    if (view && (options.filter || filter == Py_None))
        CALL_RUN(call, open_windows(view, &options, result));
    if (view)
        varve_view_close(view);
    return result_opened(capsule, result);
}

static varve_status open_join(struct ArrowArrayStream *rows, varve_view *view,
                              const varve_asof_options *options, struct result *result)
{
    varve_scan *scan = NULL;
    const varve_status rc = varve_asof_open_rows(rows, view, options, &scan, &result->call.error);

    return rc == VARVE_OK ? result_start_scan(scan, result) : rc;
}

static PyObject *table_asof(PyObject *module, PyObject *args)
{
    varve_asof_options options = {.struct_size = sizeof options, .keep_unmatched = true};
    varve_table *table = NULL;
    varve_view_options snapshot;
    varve_view *view = NULL;
    struct result *result = NULL;
    PyObject *stream = NULL;
    PyObject *columns = NULL;
    PyObject *keys = NULL;
    PyObject *filter = NULL;
    long long tolerance_us = 0;
    int has_tolerance = 0;
    int match = 0;

    if (!PyArg_ParseTuple(args, "O&O&OOOsipLO", as_table, &table, as_view_options, &snapshot,
                          &stream, &columns, &keys, &options.time, &match, &has_tolerance,
                          &tolerance_us, &filter))
        return NULL;
    struct ArrowArrayStream *rows = PyCapsule_GetPointer(stream, "arrow_array_stream");
    PyObject *capsule = rows ? result_new(&result) : NULL;
    if (!capsule)
        return NULL;

    struct call *call = &result->call;
    options.match = (varve_asof_match)match;
    options.has_tolerance = has_tolerance;
    options.tolerance_us = tolerance_us;
    options.progress = call_progress(call);
    options.keys = options.right_keys = call_texts(call, keys, &options.key_count);
    if (!PyErr_Occurred() && columns != Py_None)
        options.right_columns = call_texts(call, columns, &options.right_column_count);
    if (!PyErr_Occurred())
        CALL_RUN(call, varve_view_open(table, &snapshot, &view, &call->error));
    if (view && filter != Py_None)
        options.right_filter = call_filter(call, filter, view);
    if (view && (options.right_filter || filter == Py_None))
        CALL_RUN(call, open_join(rows, view, &options, result));
    if (view)
        varve_view_close(view);
    return result_opened(capsule, result);
}

PyMethodDef scan_functions[] = {
    {"table_aggregate", table_aggregate, METH_VARARGS},
    {"table_asof", table_asof, METH_VARARGS},
    {"table_scan", table_scan, METH_VARARGS},
    {"table_window", table_window, METH_VARARGS},
    {0},
};
