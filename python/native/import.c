#include "functions.h"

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
    int must_exist = 0;
    int dry_run = 0;
    int maintain = 0;
    int add_columns = 0;
    int truncate_times = 0;
    size_t path_count = 0;
    char *report = NULL;

    if (!PyArg_ParseTuple(args, "O&sOOppzzzzOzzizzzIpp", as_lake, &lake, &name, &path_tuple,
                          &settings, &must_exist, &dry_run, &options.format, &options.timezone,
                          &options.time_format, &options.time_unit, &nulls, &options.rejects_path,
                          &options.batch_id, &maintain, &options.delimiter, &options.decimal,
                          &options.encoding, &options.header_line, &add_columns, &truncate_times))
        return NULL;
    options.must_exist = must_exist;
    options.dry_run = dry_run;
    options.add_columns = add_columns;
    options.truncate_times = truncate_times;
    options.maintain = (varve_maintain_choice)maintain;

    const char **paths = call_texts(&call, path_tuple, &path_count);
    if (paths)
        options.settings = call_properties(&call, settings, &options.setting_count);
    if (options.settings)
        options.nulls = call_texts(&call, nulls, &options.null_count);
    if (options.nulls)
        CALL_RUN(&call,
                 varve_import(lake, name, paths, path_count, &options, &report, &call.error));
    return call_end_text(&call, report);
}

PyMethodDef import_functions[] = {
    {"lake_import", lake_import, METH_VARARGS},
    {0},
};
