#include "functions.h"

int as_commit_options(PyObject *packed, void *out)
{
    varve_commit_options *options = out;
    int features = 0;
    int legacy = 0;
    int flags[4] = {0};
    long long time = 0;
    long long next_row_id = 0;

    *options = (varve_commit_options){.struct_size = sizeof *options};
    if (!PyArg_ParseTuple(packed, "ipLppLizpzzz", &features, &flags[0], &time, &flags[1], &flags[2],
                          &next_row_id, &legacy, &options->storage_format, &flags[3],
                          &options->bookmark, &options->bookmark_from, &options->bookmark_to))
        return 0;
    options->auto_set_features = (varve_choice)features;
    options->has_timestamp = flags[0];
    options->timestamp_nanos = time;
    options->use_stable_row_ids = flags[1];
    options->is_migration = flags[2];
    options->migration_next_row_id = next_row_id;
    options->use_legacy_format = (varve_choice)legacy;
    options->disable_transaction_file = flags[3];
    return 1;
}

static PyObject *table_commit(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_commit_options options;
    varve_table *table = NULL;

    if (!PyArg_ParseTuple(args, "O&O&", as_table, &table, as_commit_options, &options))
        return NULL;
    CALL_RUN(&call, varve_table_commit(table, &options, &call.error));
    return call_end_none(&call);
}

static PyObject *table_bookmark(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    const char *name = NULL;
    char *value = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_table, &table, &name))
        return NULL;
    CALL_RUN(&call, varve_table_bookmark(table, name, &value, &call.error));
    return call_end_text(&call, value);
}

static PyObject *table_upgrade(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    int stable_row_ids = 0;

    if (!PyArg_ParseTuple(args, "O&p", as_table, &table, &stable_row_ids))
        return NULL;

    const varve_upgrade_options options = {sizeof options, stable_row_ids};
    CALL_RUN(&call, varve_table_upgrade(table, &options, &call.error));
    return call_end_none(&call);
}

PyMethodDef commit_functions[] = {
    {"table_commit", table_commit, METH_VARARGS},
    {"table_bookmark", table_bookmark, METH_VARARGS},
    {"table_upgrade", table_upgrade, METH_VARARGS},
    {0},
};
