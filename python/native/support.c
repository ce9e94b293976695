#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Taking the GIL can mean a wait, so signals are looked at only this often. */
#define SIGNAL_CHECK_MS 50

/* It is kept aside, because the library may still call into Python as it unwinds. */
void call_stop_with_exception(struct call *call)
{
    PyObject *type = NULL;
    PyObject *traceback = NULL;

    Py_CLEAR(call->interrupt);
    PyErr_Fetch(&type, &call->interrupt, &traceback);
    PyErr_NormalizeException(&type, &call->interrupt, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
}

static bool keep_going(void *context, const char *stage, uint64_t done, uint64_t total)
{
    struct call *call = context;
    struct timespec now;

    (void)stage, (void)done, (void)total;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (call->interrupt || now_ms < call->next_check_ms)
        return !call->interrupt;
    call->next_check_ms = now_ms + SIGNAL_CHECK_MS;

    const PyGILState_STATE gil = PyGILState_Ensure();
    if (PyErr_CheckSignals() < 0)
        call_stop_with_exception(call);
    PyGILState_Release(gil);
    return !call->interrupt;
}

varve_progress call_progress(struct call *call)
{
    return (varve_progress){keep_going, call};
}

static PyObject *make_exception(varve_status status, const char *message)
{
    PyObject *errors = PyImport_ImportModule("varve.errors");

    if (!errors)
        return NULL;
    PyObject *exception = PyObject_CallMethod(errors, "_from_status", "iy", (int)status, message);
    Py_DECREF(errors);
    return exception;
}

bool call_end(struct call *call)
{
    PyObject *exception = call->interrupt;

    if (!exception && call->status != VARVE_OK && !PyErr_Occurred())
        exception = make_exception(call->status, call->error.message);
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    Py_CLEAR(call->memory);
    call->interrupt = NULL;
    call->status = VARVE_OK;
    return !PyErr_Occurred();
}

PyObject *call_end_none(struct call *call)
{
    return call_end(call) ? Py_NewRef(Py_None) : NULL;
}

PyObject *call_end_text(struct call *call, char *text)
{
    PyObject *string = call_end(call) ? Py_BuildValue("z", text) : NULL;

    varve_free(text);
    return string;
}

void *call_alloc(struct call *call, size_t count, size_t size)
{
    if (count >= PY_SSIZE_T_MAX / size)
        return PyErr_NoMemory();
    if (!call->memory)
        call->memory = PyList_New(0);
    if (!call->memory)
        return NULL;

    PyObject *block = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)((count + 1) * size));
    void *memory = NULL;
    if (block && PyList_Append(call->memory, block) == 0)
        memory = memset(PyByteArray_AsString(block), 0, (count + 1) * size);
    Py_XDECREF(block);
    return memory;
}

static void *alloc_for_tuple(struct call *call, PyObject *tuple, size_t size, size_t *count)
{
    const Py_ssize_t length = PyTuple_Size(tuple);

    if (length < 0)
        return NULL;
    *count = (size_t)length;
    return call_alloc(call, *count, size);
}

const char **call_texts(struct call *call, PyObject *tuple, size_t *count)
{
    const char **texts = alloc_for_tuple(call, tuple, sizeof *texts, count);

    for (size_t i = 0; texts && i < *count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, (Py_ssize_t)i);
        if (!PyArg_Parse(item, PyBytes_Check(item) ? "y" : "s", &texts[i]))
            return NULL;
    }
    return texts;
}

const varve_aggregate *call_aggregates(struct call *call, PyObject *tuple, size_t *count)
{
    const Py_ssize_t size = PyTuple_Size(tuple);
    varve_aggregate *columns = size < 0 ? NULL : call_alloc(call, (size_t)size, sizeof *columns);

    for (Py_ssize_t i = 0; columns && i < size; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "zzzz|z", &columns[i].function,
                              &columns[i].column, &columns[i].name, &columns[i].argument,
                              &columns[i].second))
            return NULL;
    }
    *count = columns ? (size_t)size : 0;
    return columns;
}

varve_property *call_properties(struct call *call, PyObject *tuple_of_pairs, size_t *count)
{
    varve_property *pairs = alloc_for_tuple(call, tuple_of_pairs, sizeof *pairs, count);

    for (size_t i = 0; pairs && i < *count; i++) {
        PyObject *pair = PyTuple_GetItem(tuple_of_pairs, (Py_ssize_t)i);
        if (!PyArg_ParseTuple(pair, "sz", &pairs[i].name, &pairs[i].value))
            return NULL;
    }
    return pairs;
}

static bool read_literal(PyObject *pair, varve_literal *out)
{
    PyObject *value = NULL;
    Py_ssize_t length = 0;
    int kind = 0;

    if (!PyArg_ParseTuple(pair, "iO", &kind, &value))
        return false;
    out->kind = (varve_literal_kind)kind;
    if (PyFloat_Check(value))
        out->real = PyFloat_AsDouble(value);
    else if (PyLong_Check(value))
        out->integer = PyLong_AsLongLong(value);
    else if (PyArg_Parse(value, "y#", &out->bytes, &length))
        out->length = (size_t)length;
    return !PyErr_Occurred();
}

static bool read_filter(struct call *call, PyObject *tuple, const char *time_column,
                        varve_filter *out)
{
    PyObject *value_tuple = NULL;
    PyObject *child_tuple = NULL;
    int op = 0;

    if (!PyArg_ParseTuple(tuple, "izOO", &op, &out->column, &value_tuple, &child_tuple))
        return false;
    out->op = (varve_filter_op)op;
    if (!out->column && op != VARVE_FILTER_AND && op != VARVE_FILTER_OR) {
        out->column = time_column;
        if (!time_column) {
            call->status = VARVE_INVALID;
            strcpy(call->error.message, "start and end need a table with a time column");
            return false;
        }
    }

    varve_literal *values = alloc_for_tuple(call, value_tuple, sizeof *values, &out->value_count);
    varve_filter *children =
        values ? alloc_for_tuple(call, child_tuple, sizeof *children, &out->child_count) : NULL;
    bool sound = children != NULL;
    for (size_t i = 0; sound && i < out->value_count; i++)
        sound = read_literal(PyTuple_GetItem(value_tuple, (Py_ssize_t)i), &values[i]);
    for (size_t i = 0; sound && i < out->child_count; i++)
        sound = read_filter(call, PyTuple_GetItem(child_tuple, (Py_ssize_t)i), time_column,
                            &children[i]);
    out->values = values;
    out->children = children;
    return sound;
}

const varve_filter *call_filter(struct call *call, PyObject *tuple, const varve_view *view)
{
    const char *time_column = varve_contract_time_column(varve_view_contract(view));
    varve_filter *filter = call_alloc(call, 1, sizeof *filter);

    return filter && read_filter(call, tuple, time_column, filter) ? filter : NULL;
}

struct handle {
    void *pointer;
    void (*close)(void *pointer);
    pid_t owner;
};

static void drop_handle(PyObject *capsule)
{
    struct handle *handle = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));

    /* Whichever handle is the lake's last waits for its background maintenance. */
    if (handle->owner == getpid()) {
        PyThreadState *thread_state = PyEval_SaveThread();

        handle->close(handle->pointer);
        PyEval_RestoreThread(thread_state);
    }
    PyMem_Free(handle);
}

PyObject *handle_new(const char *name, void *pointer, void (*close)(void *pointer))
{
    struct handle *handle = PyMem_Malloc(sizeof *handle);
    PyObject *capsule = handle ? PyCapsule_New(handle, name, drop_handle) : PyErr_NoMemory();

    if (!capsule) {
        PyMem_Free(handle);
        close(pointer);
        return NULL;
    }
    *handle = (struct handle){pointer, close, getpid()};
    return capsule;
}

void *handle_get(PyObject *capsule, const char *name)
{
    const struct handle *handle = PyCapsule_GetPointer(capsule, name);

    if (handle && handle->owner != getpid())
        return PyErr_Format(PyExc_RuntimeError, "this %s belongs to the parent process", name);
    return handle ? handle->pointer : NULL;
}

int as_lake(PyObject *capsule, void *out)
{
    return (*(varve_lake **)out = handle_get(capsule, LAKE_NAME)) != NULL;
}

int as_transaction(PyObject *capsule, void *out)
{
    return (*(varve_transaction **)out = handle_get(capsule, TRANSACTION_NAME)) != NULL;
}

int as_table(PyObject *capsule, void *out)
{
    return (*(varve_table **)out = handle_get(capsule, TABLE_NAME)) != NULL;
}

static void close_result(void *pointer)
{
    struct result *result = pointer;

    if (result->stream.release)
        result->stream.release(&result->stream);
    if (result->source_close)
        result->source_close(result->source);
    free(result);
}

PyObject *result_new(struct result **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? handle_new(RESULT_NAME, *out, close_result) : PyErr_NoMemory();
}

PyObject *result_opened(PyObject *capsule, struct result *result)
{
    if (!call_end(&result->call))
        Py_CLEAR(capsule);
    return capsule;
}

static void drop_schema(PyObject *capsule)
{
    struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, "arrow_schema");

    if (schema->release)
        schema->release(schema);
    PyMem_Free(schema);
}

PyObject *capsule_of_copy(const void *value, size_t size, const char *name,
                          PyCapsule_Destructor drop)
{
    void *copy = PyMem_Malloc(size);
    PyObject *capsule =
        copy ? PyCapsule_New(memcpy(copy, value, size), name, drop) : PyErr_NoMemory();

    if (!capsule)
        PyMem_Free(copy);
    return capsule;
}

PyObject *call_end_schema(struct call *call, struct ArrowSchema *schema)
{
    PyObject *capsule = NULL;

    if (call_end(call))
        capsule = capsule_of_copy(schema, sizeof *schema, "arrow_schema", drop_schema);
    if (!capsule && schema->release)
        schema->release(schema);
    return capsule;
}
