#include "functions.h"

static PyObject *table_maintain(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_maintain_options options = {.struct_size = sizeof options,
                                      .progress = call_progress(&call)};
    varve_table *table = NULL;
    char *report = NULL;
    int dry_run = 0;
    int retention = 0;
    int compact = 0;
    int expire = 0;

    if (!PyArg_ParseTuple(args, "O&pppp(II)", as_table, &table, &dry_run, &retention, &compact,
                          &expire, &options.shard_index, &options.shard_count))
        return NULL;
    options.dry_run = dry_run;
    options.skip_retention = !retention;
    options.skip_compaction = !compact;
    options.skip_expiry = !expire;
    CALL_RUN(&call, varve_table_maintain(table, &options, &report, &call.error));
    return call_end_text(&call, report);
}

static PyObject *table_check(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    const varve_check_options options = {.struct_size = sizeof options,
                                         .progress = call_progress(&call)};
    varve_table *table = NULL;
    char *report = NULL;

    if (!as_table(capsule, &table))
        return NULL;
    CALL_RUN(&call, varve_table_check(table, &options, &report, &call.error));
    return call_end_text(&call, report);
}

static PyObject *table_erase(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    const varve_erase_options options = {.struct_size = sizeof options,
                                         .progress = call_progress(&call)};
    varve_table *table = NULL;
    char *report = NULL;

    if (!as_table(capsule, &table))
        return NULL;
    CALL_RUN(&call, varve_table_erase(table, &options, &report, &call.error));
    return call_end_text(&call, report);
}

static PyObject *lake_finish_maintenance(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    int cancel = 0;

    if (!PyArg_ParseTuple(args, "O&p", as_lake, &lake, &cancel))
        return NULL;
    CALL_RUN(&call, varve_lake_finish_maintenance(lake, cancel, &call.error));
    return call_end_none(&call);
}

PyMethodDef maintain_functions[] = {
    {"lake_finish_maintenance", lake_finish_maintenance, METH_VARARGS},
    {"table_check", table_check, METH_O},
    {"table_erase", table_erase, METH_O},
    {"table_maintain", table_maintain, METH_VARARGS},
    {0},
};
