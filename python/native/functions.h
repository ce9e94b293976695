/* The functions of varve._native, one table for each file. */
#ifndef NATIVE_FUNCTIONS_H
#define NATIVE_FUNCTIONS_H

#include "support.h"

extern PyMethodDef adopt_functions[];
extern PyMethodDef append_functions[];
extern PyMethodDef catalog_functions[];
extern PyMethodDef commit_functions[];
extern PyMethodDef engine_functions[];
extern PyMethodDef feed_functions[];
extern PyMethodDef history_functions[];
extern PyMethodDef change_functions[];
extern PyMethodDef import_functions[];
extern PyMethodDef lake_functions[];
extern PyMethodDef maintain_functions[];
extern PyMethodDef result_functions[];
extern PyMethodDef rollup_functions[];
extern PyMethodDef scan_functions[];
extern PyMethodDef staged_functions[];
extern PyMethodDef table_functions[];
extern PyMethodDef transaction_functions[];

/* call_end for a function that opens a table. */
PyObject *call_end_table(struct call *call, varve_table *table);
extern PyMethodDef writer_functions[];

/* call_end for a function that appends. */
PyObject *call_end_append(struct call *call, const varve_append_result *result);

/* Has a result give the rows of a scan, which is moved. Needs no GIL. */
varve_status result_start_scan(varve_scan *scan, struct result *result);

/* An "O&" converter from what _commit.pack gives, which it borrows from. */
int as_commit_options(PyObject *packed, void *out);

#endif
