#include "functions.h"

PyObject *call_end_append(struct call *call, const varve_append_result *result)
{
    if (!call_end(call))
        return NULL;
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsLsLsIsNsz}", "rows", result->rows, "rows_differing",
                         result->rows_differing, "rows_unchanged", result->rows_unchanged,
                         "rows_superseded", result->rows_superseded, "rows_replaced",
                         result->rows_replaced, "rows_future", result->rows_future, "rows_expired",
                         result->rows_expired, "rows_unkept", result->rows_unkept, "files",
                         result->files, "bytes", result->bytes, "version", result->version,
                         "snapshot_id", result->snapshot_id, "attempts", result->attempts,
                         "duplicate", PyBool_FromLong(result->duplicate), "maintenance_error",
                         result->maintenance.code == VARVE_OK ? NULL : result->maintenance.message);
}

static PyObject *table_append(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_append_options options = {.struct_size = sizeof options,
                                    .progress = call_progress(&call)};
    varve_append_result result = {.struct_size = sizeof result};
    varve_commit_options commit;
    varve_table *table = NULL;
    PyObject *capsule = NULL;
    int maintain = 0;
    int add_columns = 0;
    int keep_ingest_time = 0;

    if (!PyArg_ParseTuple(args, "O&OzippO&", as_table, &table, &capsule, &options.batch_id,
                          &maintain, &add_columns, &keep_ingest_time, as_commit_options, &commit))
        return NULL;
    options.maintain = (varve_choice)maintain;
    options.add_columns = add_columns;
    options.keep_ingest_time = keep_ingest_time;
    options.commit = &commit;

    struct ArrowArrayStream *data = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (!data)
        return NULL;
    CALL_RUN(&call, varve_table_append(table, data, &options, &result, &call.error));
    return call_end_append(&call, &result);
}

static PyObject *table_adapt(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_adapt_options options = {.struct_size = sizeof options, .progress = call_progress(&call)};
    varve_adapt_result result = {.struct_size = sizeof result};
    varve_table *table = NULL;
    PyObject *schema = NULL;
    PyObject *rows = NULL;
    PyObject *tags = NULL;

    if (!PyArg_ParseTuple(args, "O&OOO", as_table, &table, &schema, &rows, &tags))
        return NULL;
    options.schema = PyCapsule_GetPointer(schema, "arrow_schema");
    options.rows = options.schema ? PyCapsule_GetPointer(rows, "arrow_array") : NULL;
    options.tags = options.rows ? call_texts(&call, tags, &options.tag_count) : NULL;
    if (options.tags)
        CALL_RUN(&call, varve_table_adapt(table, &options, &result, &call.error));
    return call_end(&call) ? PyBool_FromLong(result.changed) : NULL;
}

PyMethodDef append_functions[] = {
    {"table_append", table_append, METH_VARARGS},
    {"table_adapt", table_adapt, METH_VARARGS},
    {0},
};
