#include "functions.h"

static void close_table(void *table)
{
    varve_table_close(table);
}

PyObject *call_end_table(struct call *call, varve_table *table)
{
    return call_end(call) ? handle_new(TABLE_NAME, table, close_table) : NULL;
}

static PyObject *table_create(PyObject *module, PyObject *args)
{
    varve_commit_options commit;
    varve_create_options options = {.struct_size = sizeof options, .commit = &commit};
    struct call call = {0};
    varve_lake *lake = NULL;
    varve_table *table = NULL;
    const char *name = NULL;
    PyObject *schema = NULL;
    PyObject *settings = NULL;
    int if_not_exists = 0;

    if (!PyArg_ParseTuple(args, "O&sOzzOpO&", as_lake, &lake, &name, &schema, &options.schema_text,
                          &options.template_name, &settings, &if_not_exists, as_commit_options,
                          &commit))
        return NULL;
    if (schema != Py_None) {
        options.schema = PyCapsule_GetPointer(schema, "arrow_schema");
        if (!options.schema)
            return NULL;
    }
    options.if_not_exists = if_not_exists;
    options.settings = call_properties(&call, settings, &options.setting_count);
    if (options.settings)
        CALL_RUN(&call, varve_table_create(lake, name, &options, &table, &call.error));
    return call_end_table(&call, table);
}

static PyObject *table_open(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    varve_table *table = NULL;
    const char *name = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_lake, &lake, &name))
        return NULL;
    CALL_RUN(&call, varve_table_open(lake, name, &table, &call.error));
    return call_end_table(&call, table);
}

static PyObject *table_prefetch(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;
    int footers = 0;

    if (!PyArg_ParseTuple(args, "O&sp", as_lake, &lake, &name, &footers))
        return NULL;

    const varve_prefetch_options options = {sizeof options, .skip_footers = !footers};
    CALL_RUN(&call, varve_table_prefetch(lake, name, &options, &call.error));
    return call_end_none(&call);
}

static PyObject *table_refresh(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    varve_table *table = NULL;

    if (!as_table(capsule, &table))
        return NULL;
    CALL_RUN(&call, varve_table_refresh(table, &call.error));
    return call_end_none(&call);
}

static PyObject *table_schema(PyObject *module, PyObject *capsule)
{
    struct ArrowSchema schema = {0};
    struct call call = {0};
    varve_table *table = NULL;

    if (!as_table(capsule, &table))
        return NULL;
    CALL_RUN(&call, varve_table_schema(table, &schema, &call.error));
    return call_end_schema(&call, &schema);
}

static PyObject *table_info(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    varve_table *table = NULL;
    char *json = NULL;

    if (!as_table(capsule, &table))
        return NULL;
    CALL_RUN(&call, varve_table_info(table, &json, &call.error));
    return call_end_text(&call, json);
}

static varve_status describe_settings(varve_table *table, char **json, varve_error *err)
{
    varve_contract *contract = NULL;
    varve_status rc = varve_table_contract(table, &contract, err);

    if (rc == VARVE_OK)
        rc = varve_settings_json(contract, json, err);
    varve_contract_free(contract);
    return rc;
}

static PyObject *table_settings(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    varve_table *table = NULL;
    char *json = NULL;

    if (!as_table(capsule, &table))
        return NULL;
    CALL_RUN(&call, describe_settings(table, &json, &call.error));
    return call_end_text(&call, json);
}

static varve_status preview_and_alter(varve_table *table, const varve_modify_options *options,
                                      bool dry_run, varve_alter_preview *preview, varve_error *err)
{
    const varve_status rc =
        varve_table_preview_alter(table, options->settings, options->setting_count, preview, err);

    return rc != VARVE_OK || dry_run ? rc : varve_table_modify(table, options, err);
}

static PyObject *table_alter(PyObject *module, PyObject *args)
{
    varve_alter_preview preview = {.struct_size = sizeof preview};
    struct call call = {0};
    varve_table *table = NULL;
    PyObject *pairs = NULL;
    size_t count = 0;
    int dry_run = 0;

    if (!PyArg_ParseTuple(args, "O&Op", as_table, &table, &pairs, &dry_run))
        return NULL;

    const varve_property *settings = call_properties(&call, pairs, &count);
    const varve_modify_options options = {sizeof options, .settings = settings, count,
                                          call_progress(&call)};
    if (settings)
        CALL_RUN(&call, preview_and_alter(table, &options, dry_run, &preview, &call.error));
    return call_end(&call) ? PyLong_FromUnsignedLongLong(preview.rows_to_drop) : NULL;
}

PyMethodDef table_functions[] = {
    {"table_create", table_create, METH_VARARGS},
    {"table_open", table_open, METH_VARARGS},
    {"table_prefetch", table_prefetch, METH_VARARGS},
    {"table_refresh", table_refresh, METH_O},
    {"table_schema", table_schema, METH_O},
    {"table_info", table_info, METH_O},
    {"table_settings", table_settings, METH_O},
    {"table_alter", table_alter, METH_VARARGS},
    {0},
};
