#include "functions.h"

typedef varve_status (*name_call)(varve_lake *lake, const char *name, varve_error *err);

static PyObject *call_with_name(PyObject *args, name_call function)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_lake, &lake, &name))
        return NULL;
    CALL_RUN(&call, function(lake, name, &call.error));
    return call_end_none(&call);
}

static PyObject *namespace_create(PyObject *module, PyObject *args)
{
    return call_with_name(args, varve_namespace_create);
}

static PyObject *namespace_drop(PyObject *module, PyObject *args)
{
    return call_with_name(args, varve_namespace_drop);
}

static PyObject *table_drop(PyObject *module, PyObject *args)
{
    return call_with_name(args, varve_table_drop);
}

static PyObject *view_drop(PyObject *module, PyObject *args)
{
    return call_with_name(args, varve_view_drop);
}

/* Takes over `item`, and drops the list on failure. */
static void add_item(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *list_names(PyObject *capsule,
                            varve_status (*function)(varve_lake *, char ***, varve_error *))
{
    struct call call = {0};
    varve_lake *lake = NULL;
    char **names = NULL;

    if (!as_lake(capsule, &lake))
        return NULL;
    CALL_RUN(&call, function(lake, &names, &call.error));

    PyObject *list = call_end(&call) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && names[i]; i++)
        add_item(&list, PyUnicode_DecodeFSDefault(names[i]));
    varve_free(names);
    return list;
}

static PyObject *lake_tables(PyObject *module, PyObject *capsule)
{
    return list_names(capsule, varve_lake_tables);
}

static PyObject *lake_namespaces(PyObject *module, PyObject *capsule)
{
    return list_names(capsule, varve_namespace_list);
}

static PyObject *lake_views(PyObject *module, PyObject *capsule)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    varve_entry *entries = NULL;

    if (!as_lake(capsule, &lake))
        return NULL;
    CALL_RUN(&call, varve_lake_list(lake, NULL, &entries, &call.error));

    PyObject *list = call_end(&call) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && entries[i].name; i++) {
        if (entries[i].kind == VARVE_KIND_VIEW)
            add_item(&list, PyUnicode_DecodeFSDefault(entries[i].name));
    }
    varve_free(entries);
    return list;
}

static PyObject *lake_rename(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *from = NULL;
    const char *to = NULL;
    int is_view = 0;

    if (!PyArg_ParseTuple(args, "O&ssp", as_lake, &lake, &from, &to, &is_view))
        return NULL;
    CALL_RUN(&call,
             (is_view ? varve_view_rename : varve_table_rename)(lake, from, to, &call.error));
    return call_end_none(&call);
}

static PyObject *view_create(PyObject *module, PyObject *args)
{
    varve_view_create_options options = {.struct_size = sizeof options};
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *schema = NULL;
    int replace = 0;

    if (!PyArg_ParseTuple(args, "O&ssOzzp", as_lake, &lake, &name, &options.sql, &schema,
                          &options.default_namespace, &options.comment, &replace))
        return NULL;
    options.replace = replace;
    options.schema = PyCapsule_GetPointer(schema, "arrow_schema");
    if (!options.schema)
        return NULL;
    CALL_RUN(&call, varve_view_create(lake, name, &options, &call.error));
    return call_end_none(&call);
}

static PyObject *view_load(PyObject *module, PyObject *args)
{
    varve_view_definition *view = NULL;
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_lake, &lake, &name))
        return NULL;
    CALL_RUN(&call, varve_view_load(lake, name, &view, &call.error));

    PyObject *columns = call_end(&call) ? PyList_New(0) : NULL;
    for (size_t i = 0; columns && i < view->column_count; i++)
        add_item(&columns, PyUnicode_FromString(view->column_names[i]));

    PyObject *result =
        columns
            ? Py_BuildValue("{ssssssssszsNsL}", "name", view->name, "sql", view->sql, "dialect",
                            view->dialect, "namespace", view->default_namespace, "comment",
                            view->comment, "columns", columns, "version", (long long)view->version)
            : NULL;
    varve_view_definition_free(view);
    return result;
}

static PyObject *comment_set(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;
    const char *column = NULL;
    const char *comment = NULL;

    if (!PyArg_ParseTuple(args, "O&szz", as_lake, &lake, &name, &column, &comment))
        return NULL;
    CALL_RUN(&call, varve_comment_set(lake, name, column, comment, &call.error));
    return call_end_none(&call);
}

static PyObject *comment_get(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;
    const char *column = NULL;
    char *comment = NULL;

    if (!PyArg_ParseTuple(args, "O&sz", as_lake, &lake, &name, &column))
        return NULL;
    CALL_RUN(&call, varve_comment_get(lake, name, column, &comment, &call.error));
    return comment ? call_end_text(&call, comment) : call_end_none(&call);
}

static PyObject *table_replace(PyObject *module, PyObject *args)
{
    varve_create_options options = {.struct_size = sizeof options};
    varve_append_result result = {.struct_size = sizeof result};
    struct ArrowArrayStream *rows = NULL;
    struct call call = {0};
    varve_lake *lake = NULL;
    const char *name = NULL;
    PyObject *schema = NULL;
    PyObject *settings = NULL;
    PyObject *stream = NULL;
    int replace_unseen = 0;

    if (!PyArg_ParseTuple(args, "O&sOzOOp", as_lake, &lake, &name, &schema, &options.schema_text,
                          &settings, &stream, &replace_unseen))
        return NULL;
    options.replace_unseen = replace_unseen != 0;
    if ((schema != Py_None && !(options.schema = PyCapsule_GetPointer(schema, "arrow_schema"))) ||
        (stream != Py_None && !(rows = PyCapsule_GetPointer(stream, "arrow_array_stream"))))
        return NULL;
    options.settings = call_properties(&call, settings, &options.setting_count);
    if (options.settings)
        CALL_RUN(&call, varve_table_replace(lake, name, &options, rows, &result, &call.error));
    return call_end_append(&call, &result);
}

PyMethodDef catalog_functions[] = {
    {"namespace_create", namespace_create, METH_VARARGS},
    {"namespace_drop", namespace_drop, METH_VARARGS},
    {"table_drop", table_drop, METH_VARARGS},
    {"table_replace", table_replace, METH_VARARGS},
    {"lake_tables", lake_tables, METH_O},
    {"lake_namespaces", lake_namespaces, METH_O},
    {"lake_views", lake_views, METH_O},
    {"lake_rename", lake_rename, METH_VARARGS},
    {"view_create", view_create, METH_VARARGS},
    {"view_load", view_load, METH_VARARGS},
    {"view_drop", view_drop, METH_VARARGS},
    {"comment_set", comment_set, METH_VARARGS},
    {"comment_get", comment_get, METH_VARARGS},
    {0},
};
