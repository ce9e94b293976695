/* varve._native_stream: a module of its own, so that only bindings load libvarve_stream. */
#include "support.h"
#include "varve_stream.h"

typedef __typeof__(varve_binding_add) *define_fn;

static PyObject *define(PyObject *args, define_fn store)
{
    struct call call = {0};
    varve_binding_options options = {.struct_size = sizeof options};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *lists[4] = {0};
    int restart = 0;
    char *report = NULL;

    if (!PyArg_ParseTuple(args, "O&szzOOOzOp", as_lake, &lake, &name, &options.source,
                          &options.table, &lists[0], &lists[1], &lists[2], &options.schema_text,
                          &lists[3], &restart))
        return NULL;
    options.restart = restart;
    options.settings = call_properties(&call, lists[0], &options.setting_count);
    if (options.settings)
        options.fields = call_properties(&call, lists[1], &options.field_count);
    if (options.fields)
        options.source_settings = call_properties(&call, lists[2], &options.source_setting_count);
    if (options.source_settings)
        options.table_settings = call_properties(&call, lists[3], &options.table_setting_count);
    if (options.table_settings)
        CALL_RUN(&call, store(lake, name, &options, &report, &call.error));
    return call_end_text(&call, report);
}

static PyObject *binding_add(PyObject *module, PyObject *args)
{
    return define(args, varve_binding_add);
}

static PyObject *binding_set(PyObject *module, PyObject *args)
{
    return define(args, varve_binding_set);
}

static PyObject *binding_drop(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;
    int drop_tables = 0;

    if (!PyArg_ParseTuple(args, "O&sp", as_lake, &lake, &name, &drop_tables))
        return NULL;

    const varve_binding_drop_options options = {sizeof options, drop_tables};
    CALL_RUN(&call, varve_binding_drop(lake, name, &options, &call.error));
    return call_end_none(&call);
}

static PyObject *binding_list(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_binding_list_options options = {.struct_size = sizeof options};
    varve_lake *lake = NULL;
    PyObject *settings = NULL;
    int offline = 0;
    char *json = NULL;

    if (!PyArg_ParseTuple(args, "O&pO", as_lake, &lake, &offline, &settings))
        return NULL;
    options.offline = offline;
    options.source_settings = call_properties(&call, settings, &options.source_setting_count);
    if (options.source_settings)
        CALL_RUN(&call, varve_binding_list(lake, &options, &json, &call.error));
    return call_end_text(&call, json);
}

/* The callbacks of one run. Either may be None. */
struct listener {
    struct call call;
    PyObject *on_event;
    PyObject *should_stop;
};

static void tell_event(void *context, const char *event)
{
    struct listener *listener = context;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(listener->on_event, "s", event);

    if (!result)
        call_stop_with_exception(&listener->call);
    Py_XDECREF(result);
    PyGILState_Release(gil);
}

static bool keep_running(void *context, const char *stage, uint64_t done, uint64_t total)
{
    struct listener *listener = context;
    const varve_progress signals = call_progress(&listener->call);

    if (!signals.report(signals.context, stage, done, total))
        return false;
    if (listener->should_stop == Py_None)
        return true;

    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *answer = PyObject_CallNoArgs(listener->should_stop);
    const int stops = answer ? PyObject_IsTrue(answer) : -1;
    if (stops < 0)
        call_stop_with_exception(&listener->call);
    Py_XDECREF(answer);
    PyGILState_Release(gil);
    return stops == 0;
}

static PyObject *binding_run(PyObject *module, PyObject *args)
{
    struct listener listener = {0};
    struct call *call = &listener.call;
    varve_binding_run_options options = {.struct_size = sizeof options,
                                         .progress = {keep_running, &listener},
                                         .on_event_context = &listener};
    varve_lake *lake = NULL;
    PyObject *name_tuple = NULL;
    PyObject *settings = NULL;
    size_t name_count = 0;
    int once = 0;
    char *report = NULL;

    if (!PyArg_ParseTuple(args, "O&OpOOO", as_lake, &lake, &name_tuple, &once, &settings,
                          &listener.on_event, &listener.should_stop))
        return NULL;
    options.once = once;
    options.on_event = listener.on_event == Py_None ? NULL : tell_event;

    const char **names = call_texts(call, name_tuple, &name_count);
    if (names)
        options.source_settings = call_properties(call, settings, &options.source_setting_count);
    if (options.source_settings)
        CALL_RUN(call, varve_binding_run(lake, names, name_count, &options, &report, &call->error));
    return call_end_text(call, report);
}

static PyMethodDef functions[] = {
    {"binding_add", binding_add, METH_VARARGS},   {"binding_set", binding_set, METH_VARARGS},
    {"binding_drop", binding_drop, METH_VARARGS}, {"binding_list", binding_list, METH_VARARGS},
    {"binding_run", binding_run, METH_VARARGS},   {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "varve._native_stream",
                                        .m_methods = functions};

PyMODINIT_FUNC PyInit__native_stream(void);

PyMODINIT_FUNC PyInit__native_stream(void)
{
    return PyModule_Create(&definition);
}
