/* varve._native_serve: a module of its own, so that only a server or a token loads libvarve_serve.
 */
#include "support.h"
#include "varve_serve.h"

#include <stdlib.h>

#define SERVER_NAME "varve.server"

/* The package closes every server before Python ends, so the capsule has only memory to free. */
struct running {
    varve_server *server;
    PyObject *on_log;
};

static void tell_line(void *context, const char *line)
{
    const struct running *running = context;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(running->on_log, "s", line);

    if (!result)
        PyErr_WriteUnraisable(running->on_log);
    Py_XDECREF(result);
    PyGILState_Release(gil);
}

static void free_if_closed(void *pointer)
{
    struct running *running = pointer;

    if (!running->server)
        free(running);
}

static PyObject *server_open(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_server_options options = {.struct_size = sizeof options, .on_log = tell_line};
    varve_lake *lake = NULL;
    PyObject *lists[2] = {0};
    PyObject *on_log = NULL;

    if (!PyArg_ParseTuple(args, "O&OOO", as_lake, &lake, &lists[0], &lists[1], &on_log))
        return NULL;

    struct running *running = calloc(1, sizeof *running);
    PyObject *capsule =
        running ? handle_new(SERVER_NAME, running, free_if_closed) : PyErr_NoMemory();
    if (!capsule)
        return NULL;
    running->on_log = Py_NewRef(on_log);
    options.on_log_context = running;
    options.settings = call_properties(&call, lists[0], &options.setting_count);
    if (options.settings)
        options.source_settings = call_properties(&call, lists[1], &options.source_setting_count);
    if (options.source_settings)
        CALL_RUN(&call, varve_server_open(lake, &options, &running->server, &call.error));
    if (call_end(&call))
        return Py_BuildValue("Nzzz", capsule, varve_server_address(running->server, "http"),
                             varve_server_address(running->server, "postgres"),
                             varve_server_first_token(running->server));
    Py_CLEAR(running->on_log);
    Py_DECREF(capsule);
    return NULL;
}

static PyObject *server_close(PyObject *module, PyObject *capsule)
{
    struct running *running = handle_get(capsule, SERVER_NAME);
    struct call call = {0};

    if (!running)
        return NULL;

    varve_server *server = running->server;
    running->server = NULL;
    if (server) {
        CALL_RUN(&call, varve_server_close(server, &call.error));
        Py_CLEAR(running->on_log);
    }
    return call_end_none(&call);
}

static PyObject *token_add(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_token_options options = {.struct_size = sizeof options};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *namespaces = NULL;
    char *secret = NULL;

    if (!PyArg_ParseTuple(args, "O&ssO", as_lake, &lake, &name, &options.access, &namespaces))
        return NULL;
    options.namespaces = call_texts(&call, namespaces, &options.namespace_count);
    if (options.namespaces)
        CALL_RUN(&call, varve_token_add(lake, name, &options, &secret, &call.error));
    return call_end_text(&call, secret);
}

static PyObject *token_list(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    char *json = NULL;

    if (!PyArg_ParseTuple(args, "O&", as_lake, &lake))
        return NULL;
    CALL_RUN(&call, varve_token_list(lake, &json, &call.error));
    return call_end_text(&call, json);
}

static PyObject *token_drop(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_lake, &lake, &name))
        return NULL;
    CALL_RUN(&call, varve_token_drop(lake, name, &call.error));
    return call_end_none(&call);
}

static PyMethodDef functions[] = {
    {"server_open", server_open, METH_VARARGS}, {"server_close", server_close, METH_O},
    {"token_add", token_add, METH_VARARGS},     {"token_list", token_list, METH_VARARGS},
    {"token_drop", token_drop, METH_VARARGS},   {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "varve._native_serve",
                                        .m_methods = functions};

PyMODINIT_FUNC PyInit__native_serve(void);

PyMODINIT_FUNC PyInit__native_serve(void)
{
    return PyModule_Create(&definition);
}
