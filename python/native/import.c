#include "functions.h"

struct listener {
    struct call *call;
    PyObject *on_commit;
};

static void tell_commit(void *context, const char *report)
{
    const struct listener *listener = context;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(listener->on_commit, "s", report);

    if (!result)
        call_stop_with_exception(listener->call);
    Py_XDECREF(result);
    PyGILState_Release(gil);
}

static PyObject *lake_import(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_import_options options = {.struct_size = sizeof options,
                                    .progress = call_progress(&call)};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *path_tuple = NULL;
    PyObject *settings = NULL;
    PyObject *nulls = NULL;
    struct listener listener = {.call = &call};
    long long follow_us = 0;
    int must_exist = 0;
    int dry_run = 0;
    int maintain = 0;
    int add_columns = 0;
    int keep_ingest_time = 0;
    int truncate_times = 0;
    int no_header = 0;
    int raw = 0;
    int merge = 0;
    size_t path_count = 0;
    char *report = NULL;

    if (!PyArg_ParseTuple(args, "O&sOOppzzzzOzzizzzIppLOzpppp", as_lake, &lake, &name, &path_tuple,
                          &settings, &must_exist, &dry_run, &options.format, &options.timezone,
                          &options.time_format, &options.time_unit, &nulls, &options.rejects_path,
                          &options.batch_id, &maintain, &options.delimiter, &options.decimal,
                          &options.encoding, &options.header_line, &add_columns, &truncate_times,
                          &follow_us, &listener.on_commit, &options.clock_change, &no_header,
                          &keep_ingest_time, &raw, &merge))
        return NULL;
    options.follow_every_us = follow_us;
    options.on_commit = listener.on_commit == Py_None ? NULL : tell_commit;
    options.on_commit_context = &listener;
    options.must_exist = must_exist;
    options.dry_run = dry_run;
    options.no_header = no_header;
    options.raw = raw;
    options.merge = (uint64_t)merge;
    options.add_columns = add_columns;
    options.keep_ingest_time = keep_ingest_time;
    options.truncate_times = truncate_times;
    options.maintain = (varve_choice)maintain;

    const char **paths = call_texts(&call, path_tuple, &path_count);
    if (paths)
        options.settings = call_properties(&call, settings, &options.setting_count);
    if (options.settings)
        options.nulls = call_texts(&call, nulls, &options.null_count);
    if (options.nulls)
        CALL_RUN(&call,
                 varve_import_files(lake, name, paths, path_count, &options, &report, &call.error));
    return call_end_text(&call, report);
}

PyMethodDef import_functions[] = {
    {"lake_import", lake_import, METH_VARARGS},
    {0},
};
