/* What the extension modules share. They are thin: arguments arrive already checked and shaped by
 * the Python package, and handles travel as capsules.
 *
 * To add a feature, write a file with a table of functions, list it in functions.h and module.c,
 * describe the functions in varve/_native.pyi, and call them from a method of Lake or Table. */
#ifndef NATIVE_SUPPORT_H
#define NATIVE_SUPPORT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "varve.h"

/* One call into the library. All zero is ready for use; call_end finishes it. */
struct call {
    varve_status status;
    varve_error error;
    PyObject *memory;    /* A list that owns what call_alloc gave out. */
    PyObject *interrupt; /* What a signal handler raised meanwhile. */
    int64_t next_check_ms;
};

/* Runs a library function, whose last argument is `&call->error`, without the GIL. */
#define CALL_RUN(call, expression)                          \
    do {                                                    \
        PyThreadState *thread_state_ = PyEval_SaveThread(); \
        (call)->status = (expression);                      \
        PyEval_RestoreThread(thread_state_);                \
    } while (0)

/* Lets Python's signal handlers run during the call, and stops it if one raises. */
varve_progress call_progress(struct call *call);

/* Takes the exception that a callback has set, for call_end to raise. Needs the GIL. */
void call_stop_with_exception(struct call *call);

/* Frees the call's memory and leaves it ready for reuse. False, with an exception set, if the
 * library failed, a signal handler raised, or an exception was set already. */
bool call_end(struct call *call);

/* call_end for a function that returns None, or text that it must give to varve_free. */
PyObject *call_end_none(struct call *call);
PyObject *call_end_text(struct call *call, char *text);

/* call_end for a function that returns a schema, which is moved into a capsule. */
PyObject *call_end_schema(struct call *call, struct ArrowSchema *schema);

PyObject *capsule_of_copy(const void *value, size_t size, const char *name,
                          PyCapsule_Destructor drop);

/* The next three give memory that lasts until call_end, or NULL, and then it fails. Text is
 * borrowed from tuples, because no other thread can change those while the GIL is released. */
void *call_alloc(struct call *call, size_t count, size_t size);
const char **call_texts(struct call *call, PyObject *tuple, size_t *count);
varve_property *call_properties(struct call *call, PyObject *tuple_of_pairs, size_t *count);

/* From a tuple of (function, column, name, argument). */
const varve_aggregate *call_aggregates(struct call *call, PyObject *tuple, size_t *count);

/* From (op, column, values, children), where a value is (kind, int or float or bytes). A column
 * of None stands for the time column of `view`. */
const varve_filter *call_filter(struct call *call, PyObject *tuple, const varve_view *view);

/* A capsule that calls `close` when dropped, unless the process has forked since: the child has
 * neither the threads nor the locks that closing needs. `close` may run without the GIL. Closes
 * `pointer` on failure. */
PyObject *handle_new(const char *name, void *pointer, void (*close)(void *pointer));
void *handle_get(PyObject *capsule, const char *name);

#define LAKE_NAME "varve.lake"
#define TABLE_NAME "varve.table"
#define TRANSACTION_NAME "varve.transaction"

/* Converters for the "O&" of PyArg_ParseTuple. */
int as_lake(PyObject *capsule, void *out);
int as_table(PyObject *capsule, void *out);
int as_transaction(PyObject *capsule, void *out);

/* A result that Python pulls batch by batch, so that failures keep their class. */
struct result {
    struct ArrowArrayStream stream;
    struct call call; /* The one to give to call_progress, since it lives as long as the stream. */

    /* Optional: the handle that the stream came from, why it failed, and how to close it. */
    void *source;
    varve_status (*source_status)(void *source, varve_error *err);
    void (*source_close)(void *source);
};

#define RESULT_NAME "varve.result"

/* A capsule that owns an empty result. */
PyObject *result_new(struct result **out);

/* Ends the call that opened the result. Returns the capsule, or drops it on failure. */
PyObject *result_opened(PyObject *capsule, struct result *result);

#endif
