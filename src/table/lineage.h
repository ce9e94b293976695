/* Row lineage, from Iceberg's format version 3 on.
 *
 * A new row's id is its position plus the first id that the commit gave its file, and it was last
 * updated by that commit. A file of rows that moved holds both values as columns, in which a null
 * means the same inheritance. */
#ifndef TABLE_LINEAGE_H
#define TABLE_LINEAGE_H

#include "iceberg/metadata/metadata.h"

#define LINEAGE_COLUMN_COUNT 2

/* _row_id, then _last_updated_sequence_number. */
extern const struct field LINEAGE_COLUMNS[LINEAGE_COLUMN_COUNT];

#define LINEAGE_ROW_ID (&LINEAGE_COLUMNS[0])
#define LINEAGE_LAST_UPDATED (&LINEAGE_COLUMNS[1])

static inline bool lineage_is_column(const struct field *field)
{
    return field->id == LINEAGE_ROW_ID->id || field->id == LINEAGE_LAST_UPDATED->id;
}

/* NULL if neither column has this name. */
const struct field *lineage_find_column(const char *name);

/* Whether every row of the current snapshot has an id. */
bool lineage_is_on(const struct metadata *metadata);

/* The first id that no snapshot has given out. The table's counter is behind it if a catalog took
 * a snapshot whose range began past the counter, and added only its length. */
int64_t lineage_next_row_id(const struct metadata *metadata);

/* The columns that a row takes along when it moves: those of `schema`, which are borrowed, and in
 * version 3 the two above. */
varve_status lineage_schema(struct arena *arena, const struct metadata *metadata,
                            const struct type *schema, const struct type **out, varve_error *err);

/* Fails if a column of a version 3 table would hide one of the two. */
varve_status lineage_check_names(const struct type *schema, varve_error *err);

#endif
