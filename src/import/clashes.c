#include "import/clashes.h"

#include <inttypes.h>

#include "base/mem.h"
#include "column/cell.h"
#include "column/key.h"

/* The positions of the key's columns, and then of those with values. */
struct columns {
    size_t *positions;
    size_t key_count;
    size_t count;
};

/* Text comes before other values, since the first to differ is suggested for the key. */
static void order_columns(const struct contract *contract, const struct type *schema,
                          struct columns *out)
{
    enum {
        KEY,
        TEXT,
        OTHER
    };

    for (int wanted = KEY; wanted <= OTHER; wanted++) {
        for (size_t i = 0; i < schema->field_count; i++) {
            const struct field *field = &schema->fields[i];
            const int role = name_list_has(contract_key(contract), field->name) ? KEY
                             : field->type.kind == TYPE_STRING                  ? TEXT
                                                                                : OTHER;

            if (role == wanted && !(contract->ingest_time_column &&
                                    strcmp(field->name, contract->ingest_time_column) == 0))
                out->positions[out->count++] = i;
        }
        if (wanted == KEY)
            out->key_count = out->count;
    }
}

/* `first` is where the values of an earlier row with this key start. */
static varve_status compare(struct clashes *clashes, const struct columns *columns,
                            const struct vector *batch, size_t row, size_t first, varve_error *err)
{
    struct buf *cell = &clashes->key;

    for (size_t i = columns->key_count; i < columns->count; i++, first += cell->length) {
        const size_t position = columns->positions[i];

        buf_clear(cell);
        cell_encode(cell, &batch->children[position], row);
        TRY(buf_check(cell, err));
        if (!slice_starts_with(
                slice_of(clashes->values.data + first, clashes->values.length - first),
                buf_slice(cell)))
            return error_set(
                err, VARVE_INVALID,
                "row %" PRIu64
                " has the key and time of an earlier row, and dedup would keep only one. "
                "'%s' tells them apart. To keep both, the table needs such a column in its "
                "series-key; if the later row corrects the earlier, give dedup=last",
                clashes->rows, batch->type->fields[position].name);
    }
    return VARVE_OK;
}

static varve_status check_row(struct clashes *clashes, const struct columns *columns,
                              const struct vector *batch, size_t row, varve_error *err)
{
    const uint32_t known = clashes->keys.count;
    uint32_t id;

    clashes->rows++;
    buf_clear(&clashes->key);
    for (size_t i = 0; i < columns->key_count; i++) {
        const struct vector *column = &batch->children[columns->positions[i]];
        const struct value value = vector_get(column, row);

        key_put_value(&clashes->key, column->type, &value);
    }
    TRY(buf_check(&clashes->key, err));
    TRY(intern_add(&clashes->keys, buf_slice(&clashes->key), &id, err));
    if (id < known)
        return compare(clashes, columns, batch, row, ((const size_t *)clashes->starts.data)[id],
                       err);
    TRY(buf_append(&clashes->starts, &clashes->values.length, sizeof(size_t), err));
    for (size_t i = columns->key_count; i < columns->count; i++)
        cell_encode(&clashes->values, &batch->children[columns->positions[i]], row);
    return buf_check(&clashes->values, err);
}

varve_status clashes_check(struct clashes *clashes, struct vector *batch, varve_error *err)
{
    struct columns columns = {0};
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(columns.positions, batch->child_count, err));
    order_columns(clashes->contract, batch->type, &columns);
    for (size_t i = columns.key_count; i < columns.count; i++)
        TRY_DONE(vector_flatten(&batch->children[columns.positions[i]], err));
    for (size_t row = 0; row < batch->length; row++)
        TRY_DONE(check_row(clashes, &columns, batch, row, err));
done:
    mem_free(columns.positions);
    return rc;
}

void clashes_reset(struct clashes *clashes)
{
    intern_reset(&clashes->keys);
    buf_reset(&clashes->starts);
    buf_reset(&clashes->values);
    buf_reset(&clashes->key);
}
