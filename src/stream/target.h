/* A binding's table, and its position there.
 *
 * Every write names the position that it read, so of two runners that read the same messages only
 * one commits them. The other gets VARVE_CONFLICT, which everywhere in this folder means "load the
 * binding again and start over". One thread uses a target at a time. */
#ifndef STREAM_TARGET_H
#define STREAM_TARGET_H

#include "stream/batch.h"
#include "stream/design.h"
#include "stream/position.h"
#include "stream/registry.h"

/* All zero is closed. */
struct target {
    struct registry *registry;
    const struct binding *binding;
    varve_table *table; /* NULL while it is missing. */
    struct layout layout;

    char *bookmark;           /* As the table has it, which may be NULL or another binding's. */
    bool is_claimed;          /* The bookmark is this binding's. */
    struct position position; /* As stored: in the bookmark, or else in the registry. */
};

/* Only reads. Borrows the registry and the binding. The caller closes it whatever happens. */
varve_status target_open(struct target *target, struct registry *registry,
                         const struct binding *binding, varve_error *err);
void target_close(struct target *target);

/* VARVE_INVALID if the table has rows and is not claimed. */
varve_status target_check_claimable(const struct target *target, varve_error *err);

/* Gives a table that exists the origin columns and the position, unless it has them. */
varve_status target_claim(struct target *target, varve_error *err);

/* The column that the binding's topic column of this index fills, whatever it has been renamed to;
 * or NULL. */
const struct field *target_level_column(const struct target *target, size_t index);

/* VARVE_CONFLICT if the position, the columns or the binding have changed. */
varve_status target_check_current(struct target *target, varve_error *err);

/* Commits `position`, together with the rows of `batch`, which may be NULL and loses its buffers.
 * `result` may be NULL. */
varve_status target_store(struct target *target, const struct position *position,
                          struct batch *batch, varve_append_result *result, varve_error *err);

/* Options for a change that must fail if the position has moved. */
varve_commit_options target_guard(const struct target *target);

/* Takes the position off the table. */
varve_status target_release(struct target *target, varve_error *err);

/* Creates the table, or adapts it to the design. The target must then be opened again. A binding
 * with a schema needs no design. */
varve_status target_build(struct target *target, const struct design *design, varve_error *err);

/* The rows that other writers have added. */
varve_status target_count_foreign(const struct target *target, uint64_t *rows, varve_error *err);

/* Drops the table and its dead letters, and keeps `position` in the registry along with what it
 * takes to make the table again. The target must then be opened again. */
varve_status target_drop(struct target *target, const struct position *position, varve_error *err);

/* Writes the table's columns and contract into a stored binding. */
varve_status target_remember(const struct layout *layout, json_t *stored, varve_error *err);

#endif
