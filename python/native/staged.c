/* Appends in parts. */
#include "functions.h"

static PyObject *table_plan_append(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    const char *batch_id = NULL;
    bool duplicate = false;
    char *plan = NULL;

    if (!PyArg_ParseTuple(args, "O&z", as_table, &table, &batch_id))
        return NULL;
    CALL_RUN(&call, varve_table_plan_append(table, batch_id, &plan, &duplicate, &call.error));

    PyObject *text = call_end_text(&call, plan);
    return text ? Py_BuildValue("NN", text, PyBool_FromLong(duplicate)) : NULL;
}

static PyObject *table_write_part(PyObject *module, PyObject *args)
{
    struct call call = {0};
    const varve_part_options options = {.struct_size = sizeof options,
                                        .progress = call_progress(&call)};
    varve_table *table = NULL;
    const char *plan = NULL;
    PyObject *capsule = NULL;
    char *description = NULL;
    unsigned part = 0;

    if (!PyArg_ParseTuple(args, "O&sIO", as_table, &table, &plan, &part, &capsule))
        return NULL;

    struct ArrowArrayStream *data = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (!data)
        return NULL;
    CALL_RUN(&call,
             varve_table_write_part(table, plan, part, data, &options, &description, &call.error));
    return call_end_text(&call, description);
}

static PyObject *table_commit_parts(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_append_options options = {.struct_size = sizeof options,
                                    .progress = call_progress(&call)};
    varve_append_result result = {.struct_size = sizeof result};
    varve_commit_options commit;
    varve_table *table = NULL;
    const char *plan = NULL;
    PyObject *tuple = NULL;
    size_t count = 0;
    int maintain = 0;
    int keep_ingest_time = 0;

    if (!PyArg_ParseTuple(args, "O&sO!ipO&", as_table, &table, &plan, &PyTuple_Type, &tuple,
                          &maintain, &keep_ingest_time, as_commit_options, &commit))
        return NULL;
    options.commit = &commit;
    options.keep_ingest_time = keep_ingest_time;
    options.maintain = (varve_choice)maintain;

    const char **descriptions = call_texts(&call, tuple, &count);
    if (!PyErr_Occurred())
        CALL_RUN(&call, varve_table_commit_parts(table, plan, descriptions, count, &options,
                                                 &result, &call.error));
    return call_end_append(&call, &result);
}

PyMethodDef staged_functions[] = {
    {"table_commit_parts", table_commit_parts, METH_VARARGS},
    {"table_plan_append", table_plan_append, METH_VARARGS},
    {"table_write_part", table_write_part, METH_VARARGS},
    {0},
};
