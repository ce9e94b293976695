/* Changing how a table's rows are laid out: its series key and its chunk, and with them its sort
 * order and partitions. Nothing here does I/O.
 *
 * A new column can join the end of the series key without a rewrite. No file has it yet, so each
 * is as sorted and as free of copies as before. And as the column and its place in the key come in
 * one commit, no writer or reader, of any release, knows of the one without the other. */
#ifndef TABLE_LAYOUT_H
#define TABLE_LAYOUT_H

#include "table/state.h"

/* The field ids, joined by commas, of the columns that joined the key so. */
#define PROPERTY_LATER_KEYS "varve.later-keys"

/* All zero changes nothing. */
struct layout_change {
    const varve_property *series_key; /* These two as a user gives them. */
    const varve_property *chunk;
    struct name_list tags; /* As in varve_adapt_options. */
};

#define LAYOUT_MOST_UPDATES 9

/* Adds to `updates` those that follow the one which makes `schema` current, and brings its
 * identifier fields up to date. A column of the base that has a new id there must have its old
 * name. Sets `*rewrites` if the table's files do not fit the result. */
varve_status layout_plan(struct arena *arena, const struct table_state *base,
                         const struct layout_change *change, struct schema *schema,
                         struct update *updates, size_t *count, bool *rewrites, varve_error *err);

/* Whether the column joined the series key without a rewrite. Writers may not know of it. */
bool layout_is_later_key(const struct table_state *state, const char *column);

/* Whether a manifest says that the file has the table's sort order, or had before its key grew. */
bool layout_claims_order(const struct table_state *state, const struct data_file *file);

/* Whether rows that `before` keeps apart are sure to stay apart under the dedup key of `after`. */
bool layout_keeps_apart(const struct contract *before, const struct contract *after);

#endif
