#include "functions.h"

static PyObject *table_change_column(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_column_change change = {0};
    const varve_modify_options options = {sizeof options, &change, 1,
                                          .progress = call_progress(&call)};
    varve_table *table = NULL;
    int action = 0;

    if (!PyArg_ParseTuple(args, "O&isz|z", as_table, &table, &action, &change.column, &change.value,
                          &change.default_value))
        return NULL;
    change.action = (varve_column_action)action;
    CALL_RUN(&call, varve_table_modify(table, &options, &call.error));
    return call_end_none(&call);
}

static PyObject *table_history(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    char *json = NULL;

    if (!PyArg_ParseTuple(args, "O&", as_table, &table))
        return NULL;
    CALL_RUN(&call, varve_table_history(table, &json, &call.error));
    return call_end_text(&call, json);
}

static PyObject *table_tag(PyObject *module, PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    const char *name = NULL;
    const char *version = NULL;

    if (!PyArg_ParseTuple(args, "O&sz", as_table, &table, &name, &version))
        return NULL;
    CALL_RUN(&call, varve_table_tag(table, name, version, &call.error));
    return call_end_none(&call);
}

static PyObject *
call_with_text(varve_status (*function)(varve_table *, const char *, varve_error *), PyObject *args)
{
    struct call call = {0};
    varve_table *table = NULL;
    const char *text = NULL;

    if (!PyArg_ParseTuple(args, "O&s", as_table, &table, &text))
        return NULL;
    CALL_RUN(&call, function(table, text, &call.error));
    return call_end_none(&call);
}

static PyObject *table_untag(PyObject *module, PyObject *args)
{
    return call_with_text(varve_table_untag, args);
}

static PyObject *table_rollback(PyObject *module, PyObject *args)
{
    return call_with_text(varve_table_rollback, args);
}

PyMethodDef history_functions[] = {
    {"table_change_column", table_change_column, METH_VARARGS},
    {"table_history", table_history, METH_VARARGS},
    {"table_tag", table_tag, METH_VARARGS},
    {"table_untag", table_untag, METH_VARARGS},
    {"table_rollback", table_rollback, METH_VARARGS},
    {0},
};
