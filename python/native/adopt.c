#include "functions.h"

static PyObject *lake_adopt(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_adopt_options options = {.struct_size = sizeof options, .progress = call_progress(&call)};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *source = NULL;
    PyObject *settings = NULL;
    char *report = NULL;
    int copy = 0;
    int dry_run = 0;

    if (!PyArg_ParseTuple(args, "O&sOOip", as_lake, &lake, &name, &source, &settings, &copy,
                          &dry_run))
        return NULL;
    if (source != Py_None && !PyArg_Parse(source, "y", &options.from))
        return NULL;
    options.copy = copy == VARVE_YES;
    options.no_copy = copy == VARVE_NO;
    options.dry_run = dry_run;
    options.settings = call_properties(&call, settings, &options.setting_count);
    if (options.settings)
        CALL_RUN(&call, varve_table_adopt(lake, name, &options, &report, &call.error));
    return call_end_text(&call, report);
}

static PyObject *table_copy(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_copy_options options = {.struct_size = sizeof options, .progress = call_progress(&call)};
    varve_lake *from = NULL;
    varve_lake *to = NULL;
    const char *name = NULL;
    char *report = NULL;

    if (!PyArg_ParseTuple(args, "O&sO&z", as_lake, &from, &name, as_lake, &to, &options.name))
        return NULL;
    CALL_RUN(&call, varve_table_copy(from, name, to, &options, &report, &call.error));
    return call_end_text(&call, report);
}

static PyObject *lake_backup(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_backup_options options = {.struct_size = sizeof options,
                                    .progress = call_progress(&call)};
    varve_lake *from = NULL;
    varve_lake *to = NULL;
    PyObject *names = NULL;
    char *report = NULL;
    int replace = 0;

    if (!PyArg_ParseTuple(args, "O&O&Op", as_lake, &from, as_lake, &to, &names, &replace))
        return NULL;
    options.replace = replace;
    options.names = call_texts(&call, names, &options.name_count);
    if (options.names)
        CALL_RUN(&call, varve_lake_backup(from, to, &options, &report, &call.error));
    return call_end_text(&call, report);
}

PyMethodDef adopt_functions[] = {
    {"lake_adopt", lake_adopt, METH_VARARGS},
    {"table_copy", table_copy, METH_VARARGS},
    {"lake_backup", lake_backup, METH_VARARGS},
    {0},
};
