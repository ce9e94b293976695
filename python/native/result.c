/* Pulling from a result, and handing Arrow structs to Python. */
#include "functions.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void drop_array(PyObject *capsule)
{
    struct ArrowArray *array = PyCapsule_GetPointer(capsule, "arrow_array");

    if (array->release)
        array->release(array);
    PyMem_Free(array);
}

/* The status behind the error number that a call to the stream returned. */
static varve_status status_of(struct result *result, int error_number)
{
    varve_error *err = &result->call.error;

    if (error_number == 0)
        return VARVE_OK;
    if (result->source_status) {
        const varve_status status = result->source_status(result->source, err);
        if (status != VARVE_OK)
            return status;
    }
    const char *message = result->stream.get_last_error(&result->stream);
    snprintf(err->message, sizeof err->message, "%s", message ? message : "the result failed");
    return error_number == ENOMEM ? VARVE_NO_MEMORY : VARVE_IO;
}

static PyObject *result_schema(PyObject *module, PyObject *capsule)
{
    struct result *result = handle_get(capsule, RESULT_NAME);
    struct ArrowSchema schema = {0};

    if (!result)
        return NULL;
    result->call.status = status_of(result, result->stream.get_schema(&result->stream, &schema));
    return call_end_schema(&result->call, &schema);
}

static PyObject *result_next(PyObject *module, PyObject *capsule)
{
    struct result *result = handle_get(capsule, RESULT_NAME);
    struct ArrowArray array = {0};
    PyObject *batch = NULL;

    if (!result)
        return NULL;
    CALL_RUN(&result->call, status_of(result, result->stream.get_next(&result->stream, &array)));
    if (call_end(&result->call))
        batch = array.release ? capsule_of_copy(&array, sizeof array, "arrow_array", drop_array)
                              : Py_NewRef(Py_None);
    if (!batch && array.release)
        array.release(&array);
    return batch;
}

PyMethodDef result_functions[] = {
    {"result_schema", result_schema, METH_O},
    {"result_next", result_next, METH_O},
    {0},
};
