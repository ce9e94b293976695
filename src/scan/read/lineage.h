/* Reading the two columns of table/lineage.h from a data file. */
#ifndef SCAN_READ_LINEAGE_H
#define SCAN_READ_LINEAGE_H

#include "scan/read/file.h"

varve_status lineage_column_open(const struct scan_file *file, struct file_column *column,
                                 varve_error *err);

/* Appends the stored values, and in place of nulls the inherited ones. */
varve_status lineage_column_read(struct file_column *column, struct row_range rows,
                                 struct vector *out, varve_error *err);

#endif
