/* Writes position delete files, and in format version 3 deletion vectors. */
#ifndef WRITE_DELETE_FILE_H
#define WRITE_DELETE_FILE_H

#include "scan/view.h"
#include "table/commit/transaction.h"

/* What follows the UUID in their names. */
#define POSITION_DELETES_SUFFIX "-deletes.parquet"
#define DELETION_VECTOR_SUFFIX "-deletes.puffin"

/* For a hook: has the attempt delete the rows of a data file whose bits are set. The file's earlier
 * position deletes are added to `rows`, so that it never has more than one delete file of ours. */
varve_status delete_file_add(struct transaction *transaction, const struct view *view,
                             const struct manifest_entry *data, uint8_t *rows, varve_error *err);

#endif
