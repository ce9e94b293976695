/* Adding to a rollup's new groups the columns that are expressions of its others. */
#include "rollup/rollup.h"

struct deriving {
    struct batch_source source;
    const struct rollup *rollup;
    struct batch_source *groups;
    struct type schema;
    struct vector batch; /* Its first children are on loan from `lent`. */
    struct vector *lent;
};

static const struct vector *column_of(const void *context, const struct field *field)
{
    const struct deriving *self = context;

    return &self->batch.children[type_find_name(&self->schema, field->name)];
}

static void swap_groups(struct deriving *self)
{
    for (size_t i = 0; self->lent && i < self->lent->child_count; i++)
        vector_swap(&self->lent->children[i], &self->batch.children[i]);
}

static varve_status next(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct deriving *self = (struct deriving *)source;
    const struct rollup *rollup = self->rollup;

    *batch = NULL;
    swap_groups(self);
    self->lent = NULL;
    TRY(self->groups->next(self->groups, batch, err));
    self->lent = *batch;
    if (!self->lent)
        return VARVE_OK;
    swap_groups(self);
    self->batch.length = self->lent->length;
    source->lender = self->groups->lender;
    *batch = &self->batch;

    const struct predicate_input input = {column_of, self, {0, self->batch.length}};
    for (size_t i = 0; i < rollup->derived_count; i++) {
        const varve_status rc =
            expression_evaluate(rollup->derived[i].expression, &input,
                                &self->batch.children[self->lent->child_count + i], err);
        if (rc != VARVE_OK) {
            error_prefix(err, "column '%s'", rollup->derived[i].column->name);
            return rc;
        }
    }
    return VARVE_OK;
}

static void close_deriving(struct batch_source *source)
{
    struct deriving *self = (struct deriving *)source;

    swap_groups(self);
    vector_reset(&self->batch);
    self->groups->close(self->groups);
    mem_free(self->schema.fields);
    mem_free(self);
}

varve_status rollup_derive(const struct rollup *rollup, struct batch_source **groups,
                           varve_error *err)
{
    const struct type *given = (*groups)->schema;
    struct deriving *self;

    if (!rollup->derived_count)
        return VARVE_OK;
    TRY(MEM_NEW(self, 1, err));
    *self = (struct deriving){{&self->schema, next, close_deriving}, rollup, *groups, *given};
    self->schema.fields = NULL;
    *groups = &self->source;
    TRY(MEM_NEW(self->schema.fields, given->field_count + rollup->derived_count, err));
    memcpy(self->schema.fields, given->fields, given->field_count * sizeof *given->fields);
    for (size_t i = 0; i < rollup->derived_count; i++)
        self->schema.fields[self->schema.field_count++] = *rollup->derived[i].column;
    return vector_init(&self->batch, &self->schema, VECTOR_FLAT, err);
}
