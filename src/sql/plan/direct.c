#include "sql/plan/direct.h"

#include "base/mem.h"
#include "column/arrow/stream.h"
#include "sql/scan/projection.h"

struct direct {
    struct arena arena;

    /* For each column of the result: at first its place among those wanted, then in the scan. */
    size_t *columns;
    size_t column_count;
    struct ArrowArrayStream stream;
};

/* Whether the result has each wanted column once. Any other would be for a filter. */
static bool place_columns(struct direct *self, const idx_t *wanted, size_t count)
{
    if (self->column_count != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t place = 0;

        while (place < count && wanted[place] != self->columns[i])
            place++;
        if (place == count)
            return false;
        self->columns[i] = place;
    }
    return count > 0;
}

/* DuckDB spells these in Arrow as the scan does, unless its settings say otherwise. */
static bool has_simple_types(const struct binding *binding, const idx_t *wanted, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct bound_column *column = &binding->columns[wanted[i]];
        const struct type *type = &column->field.type;

        if (column->before_read || type_is_nested(type) || type->flavor != FLAVOR_PLAIN ||
            type->kind == TYPE_UUID || type->kind == TYPE_FIXED)
            return false;
    }
    return true;
}

varve_status direct_new(const struct binding *binding, const idx_t *wanted, size_t count,
                        struct direct **out, varve_error *err)
{
    const struct projection *projection = binding->sql->execution.projection;
    struct direct *self;

    *out = NULL;
    if (!projection || !binding->may_be_direct || !has_simple_types(binding, wanted, count))
        return VARVE_OK;
    TRY(MEM_NEW(self, 1, err));

    const varve_status rc = projection_resolve(projection, binding, &self->arena, &self->columns,
                                               &self->column_count, err);
    if (rc == VARVE_OK && place_columns(self, wanted, count))
        *out = self;
    else
        direct_free(self);
    return rc;
}

void direct_free(struct direct *direct)
{
    if (!direct)
        return;
    if (direct->stream.release)
        direct->stream.release(&direct->stream);
    arena_reset(&direct->arena);
    mem_free(direct);
}

/* The zone of a timestamp only labels the same instants. */
static bool has_same_arrays(const struct ArrowSchema *a, const struct ArrowSchema *b)
{
    const size_t unit_length = strlen("tsu:");

    if (a->dictionary || b->dictionary)
        return false;
    if (strncmp(a->format, "ts", 2) == 0)
        return strncmp(a->format, b->format, unit_length) == 0;
    if (strncmp(a->format, "d:", 2) == 0 && strncmp(a->format, b->format, strlen(a->format)) == 0)
        return strcmp(b->format + strlen(a->format), ",128") == 0 || !b->format[strlen(a->format)];
    return strcmp(a->format, b->format) == 0;
}

static bool fits(const struct direct *self, const struct ArrowSchema *scanned,
                 const struct ArrowSchema *result)
{
    bool all_fit = result->n_children == (int64_t)self->column_count;

    for (size_t i = 0; all_fit && i < self->column_count; i++) {
        all_fit = has_same_arrays(scanned->children[self->columns[i]], result->children[i]);
        for (size_t j = 0; j < i; j++)
            all_fit &= self->columns[j] != self->columns[i];
    }
    return all_fit;
}

varve_status direct_start(struct direct *direct, const struct read *read,
                          const struct ArrowSchema *schema, varve_error *err)
{
    struct ArrowSchema scanned = {0};

    for (size_t i = 0; i < direct->column_count; i++)
        direct->columns[i] = read->sources[direct->columns[i]];
    TRY(varve_scan_schema(read->scan, &scanned, err));

    const bool all_fit = fits(direct, &scanned, schema);
    scanned.release(&scanned);
    if (!all_fit)
        return error_set(err, VARVE_UNSUPPORTED, "DuckDB must convert the columns of the result");
    return varve_scan_stream(read->scan, &direct->stream, err);
}

/* A batch of the scan, seen with the result's columns. */
struct picked_batch {
    struct ArrowArray whole;
    struct ArrowArray *children[];
};

static void release_picked(struct ArrowArray *array)
{
    struct picked_batch *picked = array->private_data;

    picked->whole.release(&picked->whole);
    mem_free(picked);
    array->release = NULL;
}

varve_status direct_next(struct direct *direct, struct ArrowArray *out, varve_error *err)
{
    struct ArrowArrayStream *stream = &direct->stream;
    struct ArrowArray whole = {0};

    out->release = NULL;
    TRY(arrow_stream_check(stream, stream->get_next(stream, &whole), err));
    if (!whole.release)
        return VARVE_OK;

    struct picked_batch *picked =
        mem_alloc(1, sizeof *picked + direct->column_count * sizeof(struct ArrowArray *));
    if (!picked) {
        whole.release(&whole);
        return error_no_memory(err);
    }
    picked->whole = whole;
    for (size_t i = 0; i < direct->column_count; i++)
        picked->children[i] = whole.children[direct->columns[i]];
    *out = whole;
    out->n_children = (int64_t)direct->column_count;
    out->children = picked->children;
    out->release = release_picked;
    out->private_data = picked;
    return VARVE_OK;
}
