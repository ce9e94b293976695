/* Each column's values are encoded once for each of its own runs, and keys are then joined from
 * those parts. */
#include "column/key_runs.h"

#include "base/mem.h"
#include "column/grow.h"
#include "column/key.h"

struct column_walk {
    struct vector parts;
    const uint32_t *end;    /* Of the current run. */
    const uint32_t *offset; /* Of its part. */
};

static varve_status encode_parts(const struct vector *column, struct vector *parts,
                                 varve_error *err)
{
    const struct vector *values = column->children;

    return key_encode(&values, 1, values->length, parts, err);
}

/* Adds the key of the current runs, and moves on those that end first. */
static varve_status add_series(struct column_walk *walks, size_t count, struct vector *series,
                               varve_error *err)
{
    struct vector *keys = series->children;
    uint32_t end = UINT32_MAX;
    size_t length = 0;
    uint32_t *offsets;
    uint8_t *out;

    for (const struct column_walk *walk = walks; walk < walks + count; walk++) {
        end = MIN(end, *walk->end);
        length += walk->offset[1] - walk->offset[0];
    }
    TRY(grow_offsets(keys, 1, &offsets, err));
    TRY(grow_bytes(keys, offsets[0], length, &out, err));
    offsets[1] = offsets[0] + (uint32_t)length;
    for (struct column_walk *walk = walks; walk < walks + count; walk++) {
        const uint32_t bytes = walk->offset[1] - walk->offset[0];
        const bool has_ended = *walk->end == end;

        copy_short(out, walk->parts.values.data + walk->offset[0], bytes, BUF_SLACK);
        out += bytes;
        walk->end += has_ended;
        walk->offset += has_ended;
    }
    keys->length++;
    series->length = end;
    return buf_append(&series->values, &end, sizeof end, err);
}

varve_status key_encode_runs(const struct vector *const *columns, size_t column_count,
                             struct vector *series, varve_error *err)
{
    struct column_walk *walks;
    varve_status rc = VARVE_OK;

    if (column_count == 1) {
        TRY(encode_parts(columns[0], series->children, err));
        series->length = columns[0]->length;
        return buf_append(&series->values, columns[0]->values.data,
                          series->children->length * sizeof(uint32_t), err);
    }
    TRY(MEM_NEW(walks, column_count, err));
    for (size_t i = 0; i < column_count; i++) {
        walks[i].parts.type = series->type;
        TRY_DONE(encode_parts(columns[i], &walks[i].parts, err));
        walks[i].end = VECTOR_DATA(uint32_t, columns[i]);
        walks[i].offset = vector_offsets(&walks[i].parts);
    }
    while (series->length < columns[0]->length)
        TRY_DONE(add_series(walks, column_count, series, err));
done:
    for (size_t i = 0; i < column_count; i++)
        vector_reset(&walks[i].parts);
    mem_free(walks);
    return rc;
}
