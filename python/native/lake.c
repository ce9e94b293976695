#include "functions.h"

static void close_lake(void *lake)
{
    varve_lake_close(lake);
}

/* The context is the time itself, so that nothing has to outlive the lake. */
static int64_t fixed_clock(void *context)
{
    return (int64_t)(intptr_t)context;
}

_Static_assert(sizeof(intptr_t) >= sizeof(int64_t), "a pointer must hold a time");

static PyObject *lake_open(PyObject *module, PyObject *args)
{
    varve_lake_options options = {.struct_size = sizeof options};
    struct call call = {0};
    const char *location = NULL;
    const char *now = NULL;
    PyObject *settings = NULL;
    varve_lake *lake = NULL;

    if (!PyArg_ParseTuple(args, "yOz", &location, &settings, &now))
        return NULL;
    if (now) {
        int64_t now_us = 0;
        call.status = varve_parse_time(now, &now_us, &call.error);
        options.now_us = fixed_clock;
        options.clock_context = (void *)(intptr_t)now_us;
    }
    options.settings = call_properties(&call, settings, &options.setting_count);
    if (options.settings && call.status == VARVE_OK)
        CALL_RUN(&call, varve_lake_open(location, &options, &lake, &call.error));
    return call_end(&call) ? handle_new(LAKE_NAME, lake, close_lake) : NULL;
}

static PyObject *lake_location(PyObject *module, PyObject *capsule)
{
    varve_lake *lake = NULL;

    return as_lake(capsule, &lake) ? PyUnicode_DecodeFSDefault(varve_lake_location(lake)) : NULL;
}

static PyObject *lake_counts(PyObject *module, PyObject *capsule)
{
    varve_lake_counts counts = {.struct_size = sizeof counts};
    varve_lake *lake = NULL;

    if (!as_lake(capsule, &lake))
        return NULL;
    varve_lake_get_counts(lake, &counts);
    return Py_BuildValue("{sKsKsKsK}", "requests", counts.requests, "round_trips",
                         counts.round_trips, "bytes_read", counts.bytes_read, "bytes_written",
                         counts.bytes_written);
}

PyMethodDef lake_functions[] = {
    {"lake_open", lake_open, METH_VARARGS},
    {"lake_location", lake_location, METH_O},
    {"lake_counts", lake_counts, METH_O},
    {0},
};
