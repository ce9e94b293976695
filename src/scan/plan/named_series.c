#include "scan/plan/named_series.h"

#include "column/key.h"

/* Longer lists are tested like any other filter. */
#define MAX_NAMED_SERIES 4096

/* The values that some term confines a column to; NULL if none does. */
static const struct value *find_choices(const struct predicate *filter, const struct field *field,
                                        size_t *count)
{
    static const struct value null = {.is_null = true};

    for (size_t i = 0; i < filter->child_count; i++) {
        const struct predicate *term = &filter->children[i];
        if ((term->op != PREDICATE_IN && term->op != PREDICATE_IS_NULL) ||
            term->field->id != field->id)
            continue;
        *count = term->op == PREDICATE_IN ? term->value_count : 1;
        return term->op == PREDICATE_IN ? term->values : &null;
    }
    return NULL;
}

static varve_status add_column(struct named_series *named, const struct type *type,
                               const struct value *choices, size_t choice_count,
                               struct arena *arena, varve_error *err)
{
    const size_t count = named->count * choice_count;
    struct buf key = {0};
    struct slice *keys;
    varve_status rc = ARENA_NEW(arena, keys, count, err);

    for (size_t i = 0; i < count && rc == VARVE_OK; i++) {
        buf_clear(&key);
        if (named->column_count)
            buf_put(&key, named->keys[i / choice_count].data, named->keys[i / choice_count].length);
        key_put_value(&key, type, &choices[i % choice_count]);
        keys[i] = slice_of(arena_copy(arena, key.data, key.length), key.length);
        if (key.failed || !keys[i].data)
            rc = error_no_memory(err);
    }
    buf_reset(&key);
    *named = (struct named_series){named->column_count + 1, keys, count};
    return rc;
}

varve_status named_series_find(const struct view *view, const struct predicate *filter,
                               struct arena *arena, struct named_series *out, varve_error *err)
{
    struct named_series named = {.count = 1};

    *out = (struct named_series){0};
    while (named.column_count < view->key_count) {
        const struct field *field = view->sort_columns[named.column_count];
        size_t count = 0;
        const struct value *choices = find_choices(filter, field, &count);
        if (!choices || named.count * count > MAX_NAMED_SERIES)
            break;
        TRY(add_column(&named, &field->type, choices, count, arena, err));
        *out = named;
    }
    return VARVE_OK;
}
