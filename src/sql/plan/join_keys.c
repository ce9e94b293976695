#include "sql/plan/join_keys.h"

#include "base/mem.h"
#include "column/arrow/stream.h"

/* Past this, the keys would cost more than they are likely to save. */
#define MAX_KEYS 10000

bool join_keys_can_match(const struct type *a, const struct type *b)
{
    return a->kind == b->kind && (a->kind == TYPE_STRING || type_is_integer(a));
}

static varve_status collect(struct batch_source *source, struct intern *keys, varve_error *err)
{
    while (keys->count <= MAX_KEYS) {
        struct vector *batch;

        TRY(source->next(source, &batch, err));
        if (!batch)
            break;

        const struct vector *column = &batch->children[0];
        for (size_t row = 0; row < batch->length; row++) {
            const struct value key = vector_get(column, row);
            const struct slice bytes = type_is_integer(column->type)
                                           ? slice_of(&key.integer, sizeof key.integer)
                                           : key.bytes;
            uint32_t id;

            if (!key.is_null)
                TRY(intern_add(keys, bytes, &id, err));
        }
    }
    return VARVE_OK;
}

static varve_status read_distinct(const struct binding *small, varve_view *view,
                                  struct intern *keys, varve_error *err)
{
    const varve_filter filter = binding_filter(small);
    const varve_scan_options options = {.struct_size = sizeof options,
                                        .columns = &small->link_column->name,
                                        .column_count = 1,
                                        .filter = &filter,
                                        .any_order = true};
    struct ArrowArrayStream stream = {0};
    struct batch_source *source = NULL;
    varve_scan *scan = NULL;
    varve_status rc;

    TRY(varve_scan_open(view, &options, &scan, err));
    TRY_DONE(varve_scan_worker(scan, &stream, err));
    TRY_DONE(arrow_source_open(&stream, NULL, NULL, &source, err));
    rc = collect(source, keys, err);
    source->close(source);
done:
    varve_scan_close(scan);
    return rc;
}

static varve_status make_filter(const struct field *column, struct join_keys *keys,
                                varve_error *err)
{
    TRY(MEM_NEW(keys->values, keys->distinct.count, err));
    for (uint32_t i = 0; i < keys->distinct.count; i++) {
        const struct slice key = intern_key(&keys->distinct, i);

        if (type_is_integer(&column->type))
            keys->values[i] = (varve_literal){VARVE_LITERAL_INTEGER, (int64_t)load_u64(key.data)};
        else
            keys->values[i] = (varve_literal){VARVE_LITERAL_TEXT, .bytes = (const char *)key.data,
                                              .length = key.length};
    }
    keys->filter =
        (varve_filter){VARVE_FILTER_IN, column->name, keys->values, keys->distinct.count};
    return VARVE_OK;
}

varve_status join_keys_read(const struct binding *large, struct join_keys *out, varve_error *err)
{
    const struct join_link *link = large->takes_keys;
    const struct pin *pin;

    /* If the optimiser has copied the join, there is no telling which sides belong together. */
    if (!link || link->binds != 2 || !link->small ||
        !join_keys_can_match(&link->small->link_column->type, &large->link_column->type))
        return VARVE_OK;
    TRY(tables_pin(large->sql, link->small->table, &pin, err));
    TRY(read_distinct(link->small, pin->view, &out->distinct, err));
    return out->distinct.count > MAX_KEYS ? VARVE_OK : make_filter(large->link_column, out, err);
}

void join_keys_reset(struct join_keys *keys)
{
    intern_reset(&keys->distinct);
    mem_free(keys->values);
    *keys = (struct join_keys){0};
}
