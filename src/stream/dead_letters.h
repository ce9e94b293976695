/* The table of the messages that could not be read.
 *
 * Letters are committed before the offsets that pass them, so none is lost, and a crash in between
 * brings them round again. Those that the table has already are then left out; a bookmark makes
 * sure that no other runner adds any between that look and the commit. */
#ifndef STREAM_DEAD_LETTERS_H
#define STREAM_DEAD_LETTERS_H

#include "stream/batch.h"
#include "stream/source.h"
#include "varve.h"

varve_status dead_letters_add(struct batch *batch, int32_t generation, int32_t partition,
                              const struct source_message *message, const char *reason,
                              int64_t now_us, varve_error *err);

/* That of the first letter. */
struct slice dead_letters_reason(const struct vector *letters);

/* Creates the table if it is missing. `letters` are of one generation. */
varve_status dead_letters_commit(varve_lake *lake, const char *name, const struct vector *letters,
                                 varve_error *err);

/* `*out` is NULL if the table is missing. VARVE_EXISTS if the name is taken by another kind. */
varve_status dead_letters_open(varve_lake *lake, const char *name, varve_table **out,
                               varve_error *err);

/* These two accept a table that is missing, and leave one of another kind alone. */
varve_status dead_letters_count(varve_lake *lake, const char *name, uint64_t *count,
                                varve_error *err);
varve_status dead_letters_drop(varve_lake *lake, const char *name, varve_error *err);

#endif
