/* varve._native: libvarve for the Python package. */
#include "functions.h"

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "varve._native"};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyMethodDef *const tables[] = {
        adopt_functions,       append_functions,   catalog_functions, change_functions,
        commit_functions,      engine_functions,   history_functions, import_functions,
        lake_functions,        maintain_functions, result_functions,  rollup_functions,
        scan_functions,        staged_functions,   table_functions,   writer_functions,
        transaction_functions, feed_functions,
    };
    PyObject *module = PyModule_Create(&definition);

    for (size_t i = 0; module && i < sizeof tables / sizeof tables[0]; i++) {
        if (PyModule_AddFunctions(module, tables[i]) < 0)
            Py_CLEAR(module);
    }
    if (module && PyModule_AddStringConstant(module, "version", varve_version()) < 0)
        Py_CLEAR(module);
    return module;
}
