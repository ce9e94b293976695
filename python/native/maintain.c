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

PyMethodDef maintain_functions[] = {
    {"table_maintain", table_maintain, METH_VARARGS},
    {0},
};
