/* Columns are matched by field id, and one that is not found reads as null. So a damaged id must
 * not pass for a column that was added after the file was written. */
#ifndef SCAN_READ_FILE_IDS_H
#define SCAN_READ_FILE_IDS_H

#include "iceberg/manifest/data_file.h"

/* VARVE_CORRUPT if two fields of the file share an id, or none has an id for which the manifest
 * records stored bytes. */
varve_status file_ids_check(const struct type *file_schema, const struct data_file *data,
                            varve_error *err);

#endif
