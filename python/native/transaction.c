#include "functions.h"

static void close_transaction(void *transaction)
{
    varve_transaction_close(transaction);
}

static PyObject *transaction_begin(PyObject *module, PyObject *capsule)
{
    varve_transaction *transaction = NULL;
    struct call call = {0};
    varve_lake *lake = NULL;

    if (!as_lake(capsule, &lake))
        return NULL;
    call.status = varve_transaction_begin(lake, NULL, &transaction, &call.error);
    return call_end(&call) ? handle_new(TRANSACTION_NAME, transaction, close_transaction) : NULL;
}

static PyObject *transaction_join(PyObject *module, PyObject *args)
{
    varve_transaction *transaction = NULL;
    struct call call = {0};
    varve_table *table = NULL;
    varve_table *joined = NULL;

    if (!PyArg_ParseTuple(args, "O&O&", as_transaction, &transaction, as_table, &table))
        return NULL;
    CALL_RUN(&call, varve_transaction_join(transaction, table, &joined, &call.error));
    return call_end_table(&call, joined);
}

/* Gives the reason why maintenance failed, or None. */
static PyObject *transaction_commit(PyObject *module, PyObject *capsule)
{
    varve_transaction_result result = {.struct_size = sizeof result};
    varve_transaction *transaction = NULL;
    struct call call = {0};

    if (!as_transaction(capsule, &transaction))
        return NULL;
    CALL_RUN(&call, varve_transaction_commit(transaction, &result, &call.error));
    if (!call_end(&call))
        return NULL;
    return Py_BuildValue("z", result.maintenance.code ? result.maintenance.message : NULL);
}

static PyObject *transaction_rollback(PyObject *module, PyObject *capsule)
{
    varve_transaction *transaction = NULL;
    struct call call = {0};

    if (!as_transaction(capsule, &transaction))
        return NULL;
    CALL_RUN(&call, (varve_transaction_rollback(transaction), VARVE_OK));
    return call_end_none(&call);
}

PyMethodDef transaction_functions[] = {
    {"transaction_begin", transaction_begin, METH_O},
    {"transaction_join", transaction_join, METH_VARARGS},
    {"transaction_commit", transaction_commit, METH_O},
    {"transaction_rollback", transaction_rollback, METH_O},
    {0},
};
