/* Lets Python pass Arrow streams through the column layer. */
#include "base/mem.h"
#include "column/arrow/schema.h"
#include "column/arrow/stream.h"

VARVE_API varve_status bridge_table_schema(const struct ArrowSchema *in, struct ArrowSchema *out,
                                           varve_error *err);
VARVE_API varve_status bridge_convert(struct ArrowArrayStream *in, const struct ArrowSchema *target,
                                      const char *filled_later, const bool *as_dictionary,
                                      struct ArrowArrayStream *out, varve_error *err);

varve_status bridge_table_schema(const struct ArrowSchema *in, struct ArrowSchema *out,
                                 varve_error *err)
{
    struct arena arena = {0};
    struct type schema;

    varve_status rc = arrow_schema_import(&arena, in, ARROW_FOR_TABLE, &schema, err);
    if (rc == VARVE_OK)
        rc = arrow_schema_export(&schema, NULL, out, err);
    arena_reset(&arena);
    return rc;
}

/* A source that also owns the schema it converts to. */
struct converter {
    struct batch_source source;
    struct batch_source *input;
    struct arena arena;
    struct type target;
};

static varve_status converter_next(struct batch_source *source, struct vector **batch,
                                   varve_error *err)
{
    struct batch_source *input = ((struct converter *)source)->input;

    return input->next(input, batch, err);
}

static void converter_close(struct batch_source *source)
{
    struct converter *self = (struct converter *)source;

    if (self->input)
        self->input->close(self->input);
    arena_reset(&self->arena);
    mem_free(self);
}

varve_status bridge_convert(struct ArrowArrayStream *in, const struct ArrowSchema *target,
                            const char *filled_later, const bool *as_dictionary,
                            struct ArrowArrayStream *out, varve_error *err)
{
    struct converter *self = NULL;
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(self, 1, err));
    if (target)
        rc = arrow_schema_import(&self->arena, target, ARROW_FOR_DATA, &self->target, err);
    if (rc == VARVE_OK)
        rc = arrow_source_open(in, target ? &self->target : NULL, filled_later, &self->input, err);
    if (rc != VARVE_OK) {
        converter_close(&self->source);
        return rc;
    }
    self->source = (struct batch_source){self->input->schema, converter_next, converter_close};
    return arrow_stream_export(&self->source, as_dictionary, out, err);
}
