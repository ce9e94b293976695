#include "functions.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define WRITER_NAME "varve.writer"
#define US_PER_SECOND INT64_C(1000000)
#define SECONDS_PER_DAY 86400
#define CELLS_ON_STACK 32

/* The locks are taken only without the GIL. */
struct writer {
    pthread_rwlock_t in_use; /* Closing waits for the calls of other threads. */
    pthread_mutex_t row_lock;
    varve_writer *writer; /* NULL once closed. */

    pthread_mutex_t failure_lock;
    varve_error failure; /* The latest. Only the first since a commit is news. */
    bool is_failing;
    atomic_bool has_news;
};

/* The stable ABI has no view into a datetime, so the package lends what it takes to read one. */
enum {
    KIT_DATETIME,
    KIT_NAIVE_EPOCH,
    KIT_AWARE_EPOCH,
    KIT_TZINFO,
    KIT_DAYS,
    KIT_SECONDS,
    KIT_MICROSECONDS,
};

/* A value that can be read without the GIL, and the references that keep it alive. */
struct cell {
    PyObject *key;
    PyObject *value;
    const char *column;
    enum {
        CELL_TEXT,
        CELL_BYTES,
        CELL_BOOL,
        CELL_INT,
        CELL_DOUBLE,
        CELL_TIME
    } kind;
    int64_t integer;
    double real;
    const char *bytes; /* As text, NULL is null. */
    Py_ssize_t length;
};

static void hear(void *context, const varve_append_result *result, const varve_error *failure)
{
    struct writer *self = context;

    pthread_mutex_lock(&self->failure_lock);
    if (failure) {
        self->failure = *failure;
        self->has_news |= !self->is_failing;
    }
    self->is_failing = failure != NULL;
    pthread_mutex_unlock(&self->failure_lock);
}

static void free_writer(void *pointer)
{
    struct writer *self = pointer;
    const varve_status reported_by_the_package = varve_writer_close(self->writer, NULL);

    (void)reported_by_the_package;
    pthread_rwlock_destroy(&self->in_use);
    pthread_mutex_destroy(&self->row_lock);
    pthread_mutex_destroy(&self->failure_lock);
    free(self);
}

static int as_writer(PyObject *capsule, void *out)
{
    return (*(struct writer **)out = handle_get(capsule, WRITER_NAME)) != NULL;
}

static varve_status closed(varve_error *err)
{
    strcpy(err->message, "the writer is closed");
    return VARVE_INVALID;
}

/* CALL_RUN for an expression that needs the writer open. */
#define WRITER_RUN(call, self, expression)                                       \
    do {                                                                         \
        PyThreadState *thread_state_ = PyEval_SaveThread();                      \
        pthread_rwlock_rdlock(&(self)->in_use);                                  \
        (call)->status = (self)->writer ? (expression) : closed(&(call)->error); \
        pthread_rwlock_unlock(&(self)->in_use);                                  \
        PyEval_RestoreThread(thread_state_);                                     \
    } while (0)

/* From microseconds, text or None. */
static int as_duration(PyObject *given, void *out)
{
    int64_t *duration_us = out;
    struct call call = {0};
    const char *text = NULL;

    if (given == Py_None)
        return true;
    if (PyLong_Check(given))
        *duration_us = PyLong_AsLongLong(given);
    else if (PyArg_Parse(given, "s", &text))
        call.status = varve_parse_duration(text, duration_us, &call.error);
    if (!*duration_us)
        *duration_us = 1; /* Zero would stand for the default. */
    return call_end(&call);
}

static PyObject *writer_open(PyObject *module, PyObject *args)
{
    varve_writer_options options = {.struct_size = sizeof options, .on_commit = hear};
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *journal = NULL;
    int maintain = 0;

    if (!PyArg_ParseTuple(args, "O&sO&OO&Ki", as_lake, &lake, &name, as_duration, &options.every_us,
                          &journal, as_duration, &options.sync_every_us, &options.buffer_bytes,
                          &maintain) ||
        (journal != Py_None && !PyArg_Parse(journal, "y", &options.journal)))
        return NULL;

    struct writer *self = calloc(1, sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    pthread_rwlock_init(&self->in_use, NULL);
    pthread_mutex_init(&self->row_lock, NULL);
    pthread_mutex_init(&self->failure_lock, NULL);
    options.maintain = (varve_choice)maintain;
    options.context = self;
    CALL_RUN(&call, varve_writer_open(lake, name, &options, &self->writer, &call.error));
    if (call_end(&call))
        return handle_new(WRITER_NAME, self, free_writer);
    free_writer(self);
    return NULL;
}

static int64_t read_part(PyObject *span, PyObject *kit, int name)
{
    PyObject *part = PyObject_GetAttr(span, PyTuple_GetItem(kit, name));
    const int64_t number = part ? PyLong_AsLongLong(part) : 0;

    Py_XDECREF(part);
    return number;
}

static bool read_time(PyObject *value, PyObject *kit, int64_t *out)
{
    PyObject *zone = PyObject_GetAttr(value, PyTuple_GetItem(kit, KIT_TZINFO));
    PyObject *epoch = PyTuple_GetItem(kit, zone == Py_None ? KIT_NAIVE_EPOCH : KIT_AWARE_EPOCH);
    PyObject *span = zone ? PyNumber_Subtract(value, epoch) : NULL;

    Py_XDECREF(zone);
    if (!span)
        return false;
    *out = read_part(span, kit, KIT_DAYS) * SECONDS_PER_DAY;
    *out = (*out + read_part(span, kit, KIT_SECONDS)) * US_PER_SECOND;
    *out += read_part(span, kit, KIT_MICROSECONDS);
    Py_DECREF(span);
    return true;
}

static bool read_text(PyObject *text, const char **out)
{
    Py_ssize_t length = 0;

    *out = PyUnicode_AsUTF8AndSize(text, &length);
    return *out && strlen(*out) == (size_t)length;
}

/* False, perhaps with an exception set, for what is left to Arrow. */
static bool read_cell(struct cell *cell, PyObject *kit)
{
    PyObject *value = cell->value;
    int overflow = 0;

    if (!read_text(cell->key, &cell->column))
        return false;
    if (PyFloat_CheckExact(value)) {
        cell->kind = CELL_DOUBLE;
        cell->real = PyFloat_AsDouble(value);
    } else if ((PyObject *)Py_TYPE(value) == PyTuple_GetItem(kit, KIT_DATETIME)) {
        cell->kind = CELL_TIME;
        return read_time(value, kit, &cell->integer);
    } else if (PyUnicode_Check(value)) {
        return read_text(value, &cell->bytes);
    } else if (PyLong_Check(value)) {
        cell->kind = PyBool_Check(value) ? CELL_BOOL : CELL_INT;
        cell->integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    } else if (PyBytes_Check(value)) {
        cell->kind = CELL_BYTES;
        return PyArg_Parse(value, "y#", &cell->bytes, &cell->length);
    } else {
        return value == Py_None;
    }
    return !overflow;
}

static varve_status write_cells(struct writer *self, const struct cell *cells, size_t count,
                                varve_error *err)
{
    varve_writer *writer = self->writer;

    pthread_mutex_lock(&self->row_lock);
    for (const struct cell *cell = cells; cell < cells + count; cell++) {
        switch (cell->kind) {
        case CELL_TEXT:
            varve_writer_set_text(writer, cell->column, cell->bytes);
            break;
        case CELL_BYTES:
            varve_writer_set_bytes(writer, cell->column, cell->bytes, (size_t)cell->length);
            break;
        case CELL_BOOL:
            varve_writer_set_bool(writer, cell->column, cell->integer);
            break;
        case CELL_INT:
            varve_writer_set_int(writer, cell->column, cell->integer);
            break;
        case CELL_DOUBLE:
            varve_writer_set_double(writer, cell->column, cell->real);
            break;
        case CELL_TIME:
            varve_writer_set_time(writer, cell->column, cell->integer);
            break;
        }
    }

    const varve_status status = varve_writer_end_row(writer, err);
    pthread_mutex_unlock(&self->row_lock);
    return status;
}

/* call_end for a write: None, or the message of a failure in the background that is news. */
static PyObject *end_write(struct call *call, struct writer *self)
{
    if (!call_end(call))
        return NULL;
    if (!self->has_news || !atomic_exchange(&self->has_news, false))
        return Py_NewRef(Py_None);
    pthread_mutex_lock(&self->failure_lock);
    const varve_error failure = self->failure;
    pthread_mutex_unlock(&self->failure_lock);
    return PyUnicode_DecodeUTF8(failure.message, (Py_ssize_t)strlen(failure.message), "replace");
}

/* From (writer, kit, dict). NotImplemented for a row that has to go by way of Arrow. */
static PyObject *writer_write(PyObject *module, PyObject *const *args, Py_ssize_t arg_count)
{
    struct cell few[CELLS_ON_STACK];
    struct writer *self = NULL;
    struct call call;
    PyObject *key = NULL;
    PyObject *value = NULL;
    size_t count = 0;

    if (arg_count != 3 || !PyDict_Check(args[2]))
        return Py_NewRef(Py_NotImplemented);
    if (!as_writer(args[0], &self))
        return NULL;
    call.memory = call.interrupt = NULL; /* Zeroing its message would take as long as the row. */
    call.status = VARVE_OK;

    const size_t size = (size_t)PyDict_Size(args[2]);
    struct cell *cells = size <= CELLS_ON_STACK ? few : call_alloc(&call, size, sizeof *cells);
    if (!cells)
        return call_end_none(&call);
    for (Py_ssize_t at = 0; count < size && PyDict_Next(args[2], &at, &key, &value);)
        cells[count++] = (struct cell){Py_NewRef(key), Py_NewRef(value)};

    bool is_plain = true;
    for (size_t i = 0; is_plain && i < count; i++)
        is_plain = read_cell(&cells[i], args[1]);
    is_plain = is_plain && !PyErr_Occurred();
    if (is_plain)
        WRITER_RUN(&call, self, write_cells(self, cells, count, &call.error));
    for (size_t i = 0; i < count; i++) {
        Py_DECREF(cells[i].key);
        Py_DECREF(cells[i].value);
    }
    if (is_plain)
        return end_write(&call, self);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return call_end(&call) ? Py_NewRef(Py_NotImplemented) : NULL;
}

static PyObject *writer_append(PyObject *module, PyObject *args)
{
    varve_batch_options options = {.struct_size = sizeof options};
    struct writer *self = NULL;
    struct call call = {0};
    PyObject *capsule = NULL;

    if (!PyArg_ParseTuple(args, "O&Oz", as_writer, &self, &capsule, &options.batch_id))
        return NULL;

    struct ArrowArrayStream *data = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (!data)
        return NULL;
    WRITER_RUN(&call, self, varve_writer_append(self->writer, data, &options, &call.error));
    return end_write(&call, self);
}

static PyObject *writer_flush(PyObject *module, PyObject *args)
{
    struct writer *self = NULL;
    struct call call = {0};
    int commits = 0;

    if (!PyArg_ParseTuple(args, "O&p", as_writer, &self, &commits))
        return NULL;
    WRITER_RUN(&call, self,
               (commits ? varve_writer_flush : varve_writer_sync)(self->writer, &call.error));
    if (call.status != VARVE_OK)
        self->has_news = false;
    return call_end_none(&call);
}

static varve_status close_once(struct writer *self, varve_error *err)
{
    pthread_rwlock_wrlock(&self->in_use);
    const varve_status status = varve_writer_close(self->writer, err);
    self->writer = NULL;
    self->has_news = self->is_failing && status == VARVE_OK;
    self->is_failing = false;
    pthread_rwlock_unlock(&self->in_use);
    return status;
}

static PyObject *writer_close(PyObject *module, PyObject *capsule)
{
    struct writer *self = NULL;
    struct call call = {0};

    if (!as_writer(capsule, &self))
        return NULL;
    CALL_RUN(&call, close_once(self, &call.error));
    return end_write(&call, self);
}

PyMethodDef writer_functions[] = {
    {"writer_open", writer_open, METH_VARARGS},
    {"writer_write", (PyCFunction)(void (*)(void))writer_write, METH_FASTCALL},
    {"writer_append", writer_append, METH_VARARGS},
    {"writer_flush", writer_flush, METH_VARARGS},
    {"writer_close", writer_close, METH_O},
    {0},
};
