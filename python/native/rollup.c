#include "functions.h"

static PyObject *rollup_create(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_rollup_options options = {.struct_size = sizeof options,
                                    .progress = call_progress(&call)};
    varve_filter where = {.op = VARVE_FILTER_EXPRESSION};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *columns = NULL;
    PyObject *settings = NULL;
    long long bucket_us = 0;
    long long origin_us = 0;
    int has_origin = 0;
    int if_not_exists = 0;

    if (!PyArg_ParseTuple(args, "O&ss(Li)pLOzOp", as_lake, &lake, &name, &options.source,
                          &bucket_us, &options.bucket_months, &has_origin, &origin_us, &columns,
                          &where.column, &settings, &if_not_exists))
        return NULL;
    options.filter = where.column ? &where : NULL;
    options.bucket_us = bucket_us;
    options.has_origin = has_origin;
    options.origin_us = origin_us;
    options.if_not_exists = if_not_exists;
    options.columns = call_aggregates(&call, columns, &options.column_count);
    if (options.columns)
        options.settings = call_properties(&call, settings, &options.setting_count);
    if (!PyErr_Occurred())
        CALL_RUN(&call, varve_rollup_create(lake, name, &options, &call.error));
    return call_end_none(&call);
}

static PyObject *rollup_refresh(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_rollup_refresh_options options = {sizeof options, .progress = call_progress(&call)};
    varve_rollup_refresh_result result = {.struct_size = sizeof result};
    varve_lake *lake = NULL;
    const char *name = NULL;
    int full = 0;

    if (!PyArg_ParseTuple(args, "O&sp", as_lake, &lake, &name, &full))
        return NULL;
    options.full = full;
    CALL_RUN(&call, varve_rollup_refresh(lake, name, &options, &result, &call.error));
    if (!call_end(&call))
        return NULL;
    return Py_BuildValue("{sKsKsK}", "rows_read", (unsigned long long)result.rows_read,
                         "rows_written", (unsigned long long)result.rows_written, "rows_refused",
                         (unsigned long long)result.rows_refused);
}

static PyObject *rollup_drop(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_lake, &lake, &name))
        return NULL;
    CALL_RUN(&call, varve_rollup_drop(lake, name, &call.error));
    return call_end_none(&call);
}

PyMethodDef rollup_functions[] = {
    {"rollup_create", rollup_create, METH_VARARGS},
    {"rollup_refresh", rollup_refresh, METH_VARARGS},
    {"rollup_drop", rollup_drop, METH_VARARGS},
    {0},
};
