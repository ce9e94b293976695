#include "functions.h"

#define CHANGES_NAME "varve.changes"

static void close_changes(void *changes)
{
    varve_changes_close(changes);
}

/* Gives (handle, snapshot id, position, has more). */
static PyObject *changes_open(PyObject *module, PyObject *args)
{
    varve_changes_options options = {.struct_size = sizeof options};
    struct call call = {0};
    varve_changes *changes = NULL;
    varve_table *table = NULL;
    const char *hold = NULL;
    long long after = 0;
    int has_after = 0;

    if (!PyArg_ParseTuple(args, "O&zzzzpL", as_table, &table, &options.consumer, &options.since,
                          &options.until, &hold, &has_after, &after))
        return NULL;
    options.has_after = has_after;
    options.after = after;
    if (hold)
        call.status = varve_parse_duration(hold, &options.hold_us, &call.error);
    if (hold && !options.hold_us)
        options.hold_us = -1; /* Refused, where 0 would keep the old one. */
    if (call.status == VARVE_OK)
        CALL_RUN(&call, varve_changes_open(table, &options, &changes, &call.error));
    if (!call_end(&call)) {
        varve_changes_close(changes);
        return NULL;
    }

    const long long snapshot_id = varve_changes_snapshot_id(changes);
    const long long position = varve_changes_position(changes);
    PyObject *has_more = varve_changes_has_more(changes) ? Py_True : Py_False;
    return Py_BuildValue("NLLO", handle_new(CHANGES_NAME, changes, close_changes), snapshot_id,
                         position, has_more);
}

static varve_status open_stream(varve_changes *changes, struct result *result)
{
    const varve_progress progress = call_progress(&result->call);
    varve_scan *scan = NULL;
    const varve_status rc = varve_changes_scan(changes, &progress, &scan, &result->call.error);

    return rc == VARVE_OK ? result_start_scan(scan, result) : rc;
}

static PyObject *changes_read(PyObject *module, PyObject *handle)
{
    varve_changes *changes = handle_get(handle, CHANGES_NAME);
    struct result *result = NULL;
    PyObject *capsule = changes ? result_new(&result) : NULL;

    if (!capsule)
        return NULL;
    result->call.status = open_stream(changes, result);
    return result_opened(capsule, result);
}

static PyObject *changes_acknowledge(PyObject *module, PyObject *handle)
{
    varve_changes *changes = handle_get(handle, CHANGES_NAME);
    struct call call = {0};

    if (!changes)
        return NULL;
    CALL_RUN(&call, varve_changes_acknowledge(changes, &call.error));
    return call_end_none(&call);
}

static PyObject *table_consumers(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    char *json = NULL;

    if (!PyArg_ParseTuple(args, "O&", as_table, &table))
        return NULL;
    CALL_RUN(&call, varve_table_consumers(table, &json, &call.error));
    return call_end_text(&call, json);
}

static PyObject *table_drop_consumer(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    const char *name = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_table, &table, &name))
        return NULL;
    CALL_RUN(&call, varve_table_drop_consumer(table, name, &call.error));
    return call_end_none(&call);
}

PyMethodDef feed_functions[] = {
    {"changes_acknowledge", changes_acknowledge, METH_O},
    {"changes_open", changes_open, METH_VARARGS},
    {"changes_read", changes_read, METH_O},
    {"table_consumers", table_consumers, METH_VARARGS},
    {"table_drop_consumer", table_drop_consumer, METH_VARARGS},
    {0},
};
