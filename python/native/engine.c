/* For other engines: the deduplicating view and the Delta log. */
#include "functions.h"

static PyObject *table_engine_view(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_engine_view_options options = {.struct_size = sizeof options};
    varve_table *table = NULL;
    const char *engine = NULL;
    char *sql = NULL;

    if (!PyArg_ParseTuple(args, "O&szz", as_table, &table, &engine, &options.name,
                          &options.catalog))
        return NULL;
    CALL_RUN(&call, varve_table_engine_view(table, engine, &options, &sql, &call.error));
    return call_end_text(&call, sql);
}

static PyObject *table_publish_delta(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_delta_options options = {.struct_size = sizeof options};
    varve_table *table = NULL;
    char *json = NULL;

    if (!PyArg_ParseTuple(args, "O&z", as_table, &table, &options.checkpoint))
        return NULL;
    CALL_RUN(&call, varve_table_publish_delta(table, &options, &json, &call.error));
    return call_end_text(&call, json);
}

PyMethodDef engine_functions[] = {
    {"table_engine_view", table_engine_view, METH_VARARGS},
    {"table_publish_delta", table_publish_delta, METH_VARARGS},
    {0},
};
