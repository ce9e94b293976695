/* The columns that messages call for: those of a new table, or those that a table lacks. Types are
 * inferred as an import infers them. */
#ifndef STREAM_DESIGN_H
#define STREAM_DESIGN_H

#include "stream/layout.h"
#include "stream/parsed.h"
#include "text/convert.h"

/* Members past this many get no column, so that a feed of made-up names cannot ruin its table. */
#define DESIGN_MOST_COLUMNS 1000

/* All zero is empty. It borrows from the binding. */
struct design {
    struct type columns;
    struct name_list tags;    /* Those of them that join the series key of a table that exists. */
    bool widens;              /* They are the table's own, with wider types. */
    varve_property *settings; /* For a new table. */
    size_t setting_count;
    struct arena arena;
};

/* `parsed` has rows. `out->columns` is empty if the table needs no more. */
varve_status design_columns(struct parsed *parsed, const struct binding *binding,
                            const struct layout *layout, struct design *out, varve_error *err);

/* The same for columns that are too narrow. `reading` is for the layout's data. */
varve_status design_widening(struct parsed *parsed, const struct binding *binding,
                             const struct layout *layout, const struct reading *reading,
                             struct design *out, varve_error *err);
varve_status design_table(struct parsed *parsed, const struct binding *binding, struct design *out,
                          varve_error *err);

/* Columns of likely types for those that the table's settings name, so that the settings can be
 * checked before any message is seen. */
varve_status design_sketch(const struct binding *binding, struct design *out, varve_error *err);

/* Whether the member of the messages is a tag of line protocol. */
bool design_is_tag(const struct cell_column *root, uint32_t member);

void design_reset(struct design *design);

#endif
