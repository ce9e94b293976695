/* Changes of the types, the series key and the chunk, which must leave the rows as they are. */
#include <inttypes.h>
#include <stdio.h>

#include "column/arrow/schema.h"
#include "sim/sim.h"

#define NAME_SIZE 32

/* No row has a value in the new column, so the model needs to know nothing of it. */
static varve_status adapt_to(struct process *process, const char *name, enum type_kind kind,
                             bool is_tag, varve_error *err)
{
    struct field field = {.id = FIELD_ID_NONE, .name = name, .type.kind = kind};
    struct ArrowSchema schema;
    const varve_adapt_options options = {sizeof options, &schema, .tags = &name, is_tag};

    TRY(arrow_schema_export(&(struct type){.kind = TYPE_STRUCT, .field_count = 1, .fields = &field},
                            NULL, &schema, err));

    const varve_status rc = varve_table_adapt(process->table, &options, NULL, err);
    schema.release(&schema);
    return rc;
}

varve_status rewrite_table(struct process *process, varve_error *err)
{
    struct sim *sim = process->sim;
    const varve_property chunk = {"chunk",
                                  sim->newest->contract.chunk == CHUNK_DAY ? "hour" : "day"};
    char name[NAME_SIZE];

    if (!sim->has_reshapes)
        return VARVE_OK;
    if (sim_pick(sim, 2)) {
        TRY(varve_table_alter(process->table, &chunk, 1, err));
    } else {
        snprintf(name, sizeof name, "count%" PRIu64, sim->names++);
        TRY(adapt_to(process, name, TYPE_LONG, false, err));
        TRY(adapt_to(process, name, TYPE_DOUBLE, false, err));
    }
    sim->tally.rewrites++;
    return VARVE_OK;
}

varve_status add_a_tag(struct process *process, varve_error *err)
{
    struct sim *sim = process->sim;

    if (!sim->has_reshapes)
        return VARVE_OK;
    TRY(adapt_to(process, SIM_PICK_OF(sim, const char *, "rack", "row"), TYPE_STRING, true, err));
    sim->tally.later_tags++;
    return VARVE_OK;
}
