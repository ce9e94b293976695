#include "table/evolve.h"

#include "base/mem.h"
#include "lake/handles.h"
#include "varve/history.h"

_Static_assert((int)COLUMN_DROP == (int)VARVE_COLUMN_DROP, "the two lists of actions are the same");

static varve_status read_change(struct arena *arena, const varve_column_change *given,
                                struct column_change *out, varve_error *err)
{
    struct type *type;

    if ((unsigned)given->action > VARVE_COLUMN_DROP)
        return error_set(err, VARVE_INVALID, "unknown action %d", (int)given->action);
    if (!given->column || (!given->value && given->action != VARVE_COLUMN_DROP))
        return error_set(err, VARVE_INVALID, "a change lacks its column or its value");

    *out = (struct column_change){(enum column_change_kind)given->action, given->column};
    if (given->action == VARVE_COLUMN_RENAME)
        out->new_name = given->value;
    if (given->action == VARVE_COLUMN_RENAME || given->action == VARVE_COLUMN_DROP)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, type, 1, err));
    out->type = type;
    return type_parse(arena, slice_of_text(given->value), type, err);
}

varve_status varve_table_change_columns(varve_table *table, const varve_column_change *given,
                                        size_t count, varve_error *err)
{
    struct column_change *changes;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(ARENA_NEW(&arena, changes, count, err));
    for (size_t i = 0; i < count; i++)
        TRY_DONE(read_change(&arena, &given[i], &changes[i], err));
    TRY_DONE(table_change_columns(table->table, changes, count, err));
done:
    arena_reset(&arena);
    return lake_finish_change(table, "alter", rc, err);
}
