/* varve._native_sql: a module of its own, so that DuckDB is loaded only by the first query. */
#include "support.h"
#include "varve_sql.h"

#define SESSION_NAME "varve.session"

static void close_session(void *session)
{
    varve_sql_close(session);
}

static varve_status session_status(void *session, varve_error *err)
{
    return varve_sql_status(session, err);
}

static int as_session(PyObject *capsule, void *out)
{
    return (*(varve_sql **)out = handle_get(capsule, SESSION_NAME)) != NULL;
}

static PyObject *session_open(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    varve_sql *session = NULL;

    if (!as_lake(capsule, &lake))
        return NULL;
    CALL_RUN(&call, varve_sql_open(lake, &session, &call.error));
    return call_end(&call) ? handle_new(SESSION_NAME, session, close_session) : NULL;
}

static bool read_parameters(PyObject *pair, varve_sql_options *options)
{
    PyObject *schema = NULL;
    PyObject *array = NULL;

    if (pair == Py_None)
        return true;
    if (!PyArg_ParseTuple(pair, "OO", &schema, &array))
        return false;
    options->parameter_schema = PyCapsule_GetPointer(schema, "arrow_schema");
    if (options->parameter_schema)
        options->parameters = PyCapsule_GetPointer(array, "arrow_array");
    return options->parameters != NULL;
}

/* The caller keeps the session alive, and idle, for as long as it holds the result. */
static PyObject *session_query(PyObject *module, PyObject *args)
{
    varve_sql_options options = {.struct_size = sizeof options};
    varve_sql *session = NULL;
    struct result *result = NULL;
    const char *text = NULL;
    PyObject *parameters = NULL;
    PyObject *transaction = NULL;

    if (!PyArg_ParseTuple(args, "O&sOO", as_session, &session, &text, &parameters, &transaction) ||
        (transaction != Py_None && !as_transaction(transaction, &options.transaction)) ||
        !read_parameters(parameters, &options))
        return NULL;
    PyObject *capsule = result_new(&result);
    if (!capsule)
        return NULL;

    result->source = session;
    result->source_status = session_status;
    options.progress = call_progress(&result->call);
    CALL_RUN(&result->call,
             varve_sql_query(session, text, &options, &result->stream, &result->call.error));
    return result_opened(capsule, result);
}

/* Gives the parameters, or else the columns. */
static PyObject *session_describe(PyObject *module, PyObject *args)
{
    struct ArrowSchema schema = {0};
    struct call call = {0};
    varve_sql *session = NULL;
    const char *text = NULL;
    int of_parameters = 0;

    if (!PyArg_ParseTuple(args, "O&sp", as_session, &session, &text, &of_parameters))
        return NULL;
    CALL_RUN(&call, varve_sql_describe(session, text, of_parameters ? &schema : NULL,
                                       of_parameters ? NULL : &schema, &call.error));
    return call_end_schema(&call, &schema);
}

static PyObject *session_stats(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    varve_sql *session = NULL;
    char *json = NULL;

    if (!as_session(capsule, &session))
        return NULL;
    call.status = varve_sql_stats(session, &json, &call.error);
    return call_end_text(&call, json);
}

static PyObject *session_in_transaction(PyObject *module, PyObject *capsule)
{
    varve_sql *session = NULL;

    if (!as_session(capsule, &session))
        return NULL;
    return PyBool_FromLong(varve_sql_transaction_status(session) != VARVE_SQL_TRANSACTION_NONE);
}

static PyMethodDef functions[] = {
    {"session_open", session_open, METH_O},
    {"session_query", session_query, METH_VARARGS},
    {"session_describe", session_describe, METH_VARARGS},
    {"session_stats", session_stats, METH_O},
    {"session_in_transaction", session_in_transaction, METH_O},
    {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "varve._native_sql",
                                        .m_methods = functions};

PyMODINIT_FUNC PyInit__native_sql(void);

PyMODINIT_FUNC PyInit__native_sql(void)
{
    return PyModule_Create(&definition);
}
