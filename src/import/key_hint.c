/* Suggests a series key, from the first rows: the columns that tell apart rows with the same time.
 */
#include "base/hash.h"
#include "base/mem.h"
#include "import/import.h"

#define SAMPLE_ROWS 8192
#define KEY_COLUMNS_MAX 4
#define CANDIDATES_MAX 32

struct sample {
    const struct vector *batch;
    size_t rows;
    uint64_t *hashes; /* Of each row's time and key so far. */
    struct intern seen;
};

static uint64_t hash_with(uint64_t hash, const struct vector *column, size_t row)
{
    const struct value value = vector_get(column, row);
    uint64_t pair[2] = {hash, 0};

    if (!value.is_null)
        pair[1] = value_has_bytes(column->type) ? hash_bytes(value.bytes) : (uint64_t)value.integer;
    return hash_bytes(slice_of(pair, sizeof pair));
}

/* With `alone`, of the column's own values; else of the key with the column added. */
static varve_status count_distinct(struct sample *sample, const struct vector *column, bool alone,
                                   size_t *out, varve_error *err)
{
    intern_clear(&sample->seen);
    for (size_t row = 0; row < sample->rows; row++) {
        const uint64_t hash = hash_with(alone ? 0 : sample->hashes[row], column, row);
        uint32_t id;

        TRY(intern_add(&sample->seen, slice_of(&hash, sizeof hash), &id, err));
    }
    *out = sample->seen.count;
    return VARVE_OK;
}

/* The column that raises `*distinct` the most; text before numbers, which may be readings. */
static varve_status best_column(struct sample *sample, size_t *distinct, int *out, varve_error *err)
{
    const size_t count = MIN(sample->batch->child_count, CANDIDATES_MAX);

    *out = -1;
    for (int numbers = 0; numbers < 2 && *out < 0; numbers++) {
        for (size_t i = 0; i < count; i++) {
            const struct vector *column = &sample->batch->children[i];
            const enum type_kind kind = column->type->kind;
            size_t values = 0;
            size_t keys;

            if (numbers ? kind != TYPE_INT && kind != TYPE_LONG : kind != TYPE_STRING)
                continue;
            if (numbers)
                TRY(count_distinct(sample, column, true, &values, err));
            TRY(count_distinct(sample, column, false, &keys, err));
            if (keys > *distinct && 2 * values <= sample->rows) {
                *distinct = keys;
                *out = (int)i;
            }
        }
    }
    return VARVE_OK;
}

static varve_status suggest(struct sample *sample, int column, struct buf *key, varve_error *err)
{
    const struct vector *batch = sample->batch;
    size_t distinct;

    TRY(count_distinct(sample, &batch->children[column], true, &distinct, err));
    for (int i = 0; i < KEY_COLUMNS_MAX && 10 * distinct < 9 * sample->rows; i++) {
        for (size_t row = 0; row < sample->rows; row++)
            sample->hashes[row] = hash_with(sample->hashes[row], &batch->children[column], row);
        TRY(best_column(sample, &distinct, &column, err));
        if (column < 0)
            break;
        buf_put_format(key, "%s%s", i ? "," : "", batch->type->fields[column].name);
    }
    return buf_check(key, err);
}

varve_status import_suggest_key(struct arena *arena, const struct vector *batch,
                                const char *time_column, const char **out, varve_error *err)
{
    struct sample sample = {.batch = batch, .rows = MIN(batch->length, SAMPLE_ROWS)};
    struct buf key = {0};
    varve_status rc;

    *out = NULL;
    TRY_DONE(MEM_NEW(sample.hashes, sample.rows, err));
    TRY_DONE(suggest(&sample, type_find_name(batch->type, time_column), &key, err));
    if (key.length) {
        *out = arena_strdup(arena, buf_text(&key));
        rc = *out ? VARVE_OK : error_no_memory(err);
    }

done:
    buf_reset(&key);
    intern_reset(&sample.seen);
    mem_free(sample.hashes);
    return rc;
}
