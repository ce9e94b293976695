/* Writes position delete files, and in format version 3 deletion vectors. */
#ifndef WRITE_DELETE_FILE_H
#define WRITE_DELETE_FILE_H

#include "scan/view.h"
#include "table/commit/transaction.h"
#include "write/new_files.h"

/* What follows the UUID in their names. */
#define POSITION_DELETES_SUFFIX "-deletes.parquet"
#define DELETION_VECTOR_SUFFIX "-deletes.puffin"

/* Writes a file that deletes the rows of a data file whose bits are set. Its earlier position
 * deletes are added to `rows`, so that it never has more than one delete file of ours. */
varve_status delete_file_write(const struct view *view, const struct manifest_entry *data,
                               uint8_t *rows, struct arena *arena, struct new_files *out,
                               varve_error *err);

/* For a hook: the same for the attempt in hand, whose own deletes `view` must show. The file takes
 * the place of one that an earlier hook added for that data file. */
varve_status delete_file_add(struct transaction *transaction, const struct view *view,
                             const struct manifest_entry *data, uint8_t *rows, varve_error *err);

/* For a hook: whether the attempt has the file. */
bool delete_file_is_added(const struct transaction *transaction, const struct data_file *file);

#endif
