#include "write/load.h"

#include "base/mem.h"
#include "base/pool.h"
#include "column/bitmap.h"

#define DAY_US (INT64_C(24) * 60 * 60 * 1000 * 1000)

/* Sorting a group whose rows are all late takes this much for each. With few groups that comes to
 * nearly all rows at once, and must fit in as much memory again as the load has. */
enum {
    SORT_BYTES_PER_ROW = 40,
    FEW_GROUPS = 16,
};

int64_t time_in_column(const struct table_state *state, int position, int64_t time_us)
{
    int64_t time_ns;

    if (position == COLUMN_NONE)
        return time_us;

    const enum type_kind kind = state->schema->fields[position].type.kind;
    if (kind != TYPE_TIMESTAMP_NS && kind != TYPE_TIMESTAMPTZ_NS)
        return time_us;
    if (__builtin_mul_overflow(time_us, 1000, &time_ns))
        return time_us < 0 ? INT64_MIN : INT64_MAX;
    return time_ns;
}

static void set_times(struct load *load, int64_t ingest_us)
{
    const struct table_state *state = load->state;
    const int64_t now_us = runtime_now_us(state->runtime);
    const int64_t retention_us = state->contract.retention_us;
    int64_t future_us;
    int64_t expiry_us;
    int64_t late_us;

    if (__builtin_add_overflow(now_us, DAY_US, &future_us))
        future_us = INT64_MAX;
    if (retention_us == SETTING_NONE || __builtin_sub_overflow(now_us, retention_us, &expiry_us))
        expiry_us = INT64_MIN;
    if (__builtin_sub_overflow(now_us, state->contract.late_after_us, &late_us))
        late_us = INT64_MIN;
    load->late_time = time_in_column(state, state->columns.time, late_us);
    load->ingest_time = time_in_column(state, state->columns.ingest, ingest_us);
    load->future_time = time_in_column(state, state->columns.time, future_us);
    load->expiry_time = time_in_column(state, state->columns.time, expiry_us);
}

static varve_status init_groups(struct load *load, varve_error *err)
{
    const struct table_state *state = load->state;
    const struct partition_spec *spec = state->metadata->spec;
    const size_t key_count = spec->field_count + state->columns.series_count;

    TRY(MEM_NEW(load->partitioners, spec->field_count, err));
    load->partitioner_count = spec->field_count;
    TRY(MEM_NEW(load->grouper_inputs, key_count, err));
    TRY(grouper_init(&load->grouper, key_count, state->runtime->pool, err));

    struct grouper_column *key = load->grouper.columns;
    for (size_t i = 0; i < spec->field_count; i++, key++) {
        TRY(partitioner_init(&load->partitioners[i], state, &spec->fields[i], err));
        key->type = &load->partitioners[i].type;
    }
    for (size_t i = 0; i < state->columns.series_count; i++, key++)
        key->type = &state->schema->fields[state->columns.sort[i]].type;
    return VARVE_OK;
}

varve_status load_init(struct load *load, struct new_files *files, const struct row_input *input,
                       struct row_counts *counts, varve_error *err)
{
    const struct type *schema = files->columns;

    *load = (struct load){files->state, files, input, counts};
    set_times(load, input->ingest_us);
    TRY(MEM_NEW(load->columns, schema->field_count, err));
    for (size_t i = 0; i < schema->field_count; i++)
        TRY(vector_init(&load->columns[i], &schema->fields[i].type, VECTOR_FLAT, err));
    return init_groups(load, err);
}

void load_reset(struct load *load)
{
    grouper_reset(&load->grouper);
    mem_free(load->grouper_inputs);
    for (size_t i = 0; i < load->partitioner_count; i++)
        partitioner_reset(&load->partitioners[i]);
    mem_free(load->partitioners);
    for (size_t i = 0; load->columns && i < load->files->columns->field_count; i++)
        vector_reset(&load->columns[i]);
    mem_free(load->columns);
    buf_reset(&load->ids);
    buf_reset(&load->order);
    buf_reset(&load->starts);
    *load = (struct load){0};
}

/* Whether the next rows are likely to bring the same keys, which are then known and sorted. */
static bool groups_are_busy(const struct load *load)
{
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    size_t idle = 0;

    for (size_t rank = 0; rank < load->grouper.group_count; rank++)
        idle += starts[rank] == starts[rank + 1];
    return idle <= load->grouper.group_count / 4;
}

void load_clear(struct load *load, bool may_keep_groups)
{
    if (!may_keep_groups || !groups_are_busy(load))
        grouper_clear(&load->grouper);
    for (size_t i = 0; i < load->files->columns->field_count; i++)
        vector_clear(&load->columns[i]);
    buf_clear(&load->ids);
    load->rows = 0;
}

size_t load_memory(const struct load *load)
{
    size_t bytes = 2 * load->rows * sizeof(uint32_t);

    for (size_t i = 0; i < load->files->columns->field_count; i++)
        bytes += vector_bytes(&load->columns[i]);
    if (grouper_id_count(&load->grouper) <= FEW_GROUPS)
        return MAX(bytes, load->rows * SORT_BYTES_PER_ROW);
    return bytes;
}

struct pool *load_pool(const struct load *load)
{
    return load->rows < PARALLEL_ROWS ? NULL : load->state->runtime->pool;
}

/* Adding rows. */

static bool is_all_null(const struct vector *column)
{
    const struct vector *values = column->layout == VECTOR_FLAT ? column : &column->children[0];

    return values->null_count == values->length;
}

static varve_status add_ingest_times(struct load *load, const struct vector *from, varve_error *err)
{
    struct vector *to = &load->columns[load->state->columns.ingest];
    const struct value ours = {.integer = load->ingest_time};

    if (!to->length && is_all_null(from))
        return VARVE_OK;

    TRY(vector_append_value(to, &ours, load->rows - to->length, err));
    TRY(vector_append_range(to, from, 0, from->length, err));
    for (size_t row = load->rows; to->null_count && row < to->length; row++) {
        if (vector_is_null(to, row))
            VECTOR_DATA(int64_t, to)[row] = ours.integer;
    }
    to->null_count = 0;
    buf_clear(&to->validity);
    return VARVE_OK;
}

struct addition {
    struct load *load;
    const struct vector *batch;
};

/* The first items are the partition fields, and the rest the columns. */
static varve_status add_item(void *context, size_t index, unsigned worker, varve_error *err)
{
    const struct addition *addition = context;
    const struct vector *batch = addition->batch;
    struct load *load = addition->load;

    (void)worker;
    if (index < load->partitioner_count)
        return partitioner_apply(&load->partitioners[index], batch, &load->grouper_inputs[index],
                                 err);

    const size_t position = index - load->partitioner_count;
    const struct vector *column = &batch->children[position];
    const int series_index = series_key_index(load->state, position);
    if (series_index >= 0) {
        load->grouper_inputs[load->partitioner_count + (size_t)series_index] = column;
        return VARVE_OK;
    }
    if ((int)position == load->state->columns.ingest && !load->input->keeps_null_stamps)
        return add_ingest_times(load, column, err);
    return vector_append_range(&load->columns[position], column, 0, batch->length, err);
}

static varve_status reserve_times(struct buf *buf, size_t factor, varve_error *err)
{
    return buf->length ? buf_reserve(buf, buf->length * factor, err) : VARVE_OK;
}

varve_status load_reserve(struct load *load, size_t memory_bytes, varve_error *err)
{
    const size_t factor = memory_bytes / load_memory(load);

    for (size_t i = 0; i < load->files->columns->field_count; i++) {
        TRY(reserve_times(&load->columns[i].values, factor, err));
        TRY(reserve_times(&load->columns[i].offsets, factor, err));
    }
    return reserve_times(&load->ids, factor, err);
}

varve_status load_add(struct load *load, const struct vector *batch, varve_error *err)
{
    struct pool *pool = batch->length < PARALLEL_ROWS ? NULL : load->state->runtime->pool;
    struct addition addition = {load, batch};

    TRY(pool_for(pool, load->partitioner_count + batch->child_count, add_item, &addition, err));
    TRY(buf_resize(&load->ids, (load->rows + batch->length) * sizeof(uint32_t), err));
    TRY(grouper_assign(&load->grouper, load->grouper_inputs, batch->length,
                       (uint32_t *)load->ids.data + load->rows, err));
    load->rows += batch->length;
    return VARVE_OK;
}

/* Taking rows out. */

varve_status load_gather(const struct load *load, const uint32_t *rows, size_t count,
                         struct vector *out, varve_error *err)
{
    const struct type *schema = load->files->columns;
    const uint32_t *ranks = (const uint32_t *)load->ids.data;

    TRY(vector_init(out, schema, VECTOR_FLAT, err));
    out->length = count;
    for (size_t i = 0; i < schema->field_count; i++) {
        const int key = series_key_index(load->state, i);
        struct vector *column = &out->children[i];

        if ((int)i == load->state->columns.ingest)
            TRY(vector_append_nulls(column, count, err));
        else if (key < 0)
            TRY(vector_append_rows(column, &load->columns[i], rows, count, err));
        else
            TRY(vector_ready(column, &schema->fields[i].type, VECTOR_RUNS, err));
        for (size_t start = 0, end = 0; key >= 0 && start < count; start = end) {
            const struct value value =
                load_key_value(load, load->partitioner_count + (size_t)key, ranks[rows[start]]);

            while (end < count && ranks[rows[end]] == ranks[rows[start]])
                end++;
            TRY(vector_append_value(column, &value, end - start, err));
        }
    }
    return VARVE_OK;
}

varve_status load_take_rows(struct load *load, const uint8_t *positions, struct vector *out,
                            varve_error *err)
{
    /* Only the merge rule has a use for dropped rows, and no row with such copies is taken. */
    const uint32_t unwanted = load->state->contract.dedup_rule == DEDUP_MERGE ? 0 : ROW_DROPPED;
    uint32_t *order = (uint32_t *)load->order.data;
    uint32_t *starts = (uint32_t *)load->starts.data;
    struct buf taken = {0};
    uint32_t kept = 0;

    if (bitmap_find(positions, 0, load->rows, true) == load->rows)
        return VARVE_OK;
    for (size_t rank = 0, at = 0; rank < load->grouper.group_count; starts[++rank] = kept) {
        for (; at < starts[rank + 1]; at++) {
            if (bit_get(positions, at))
                buf_put(&taken, &order[at], sizeof *order);
            else if (!(order[at] & unwanted))
                order[kept++] = order[at];
        }
    }

    varve_status rc = buf_check(&taken, err);
    if (rc == VARVE_OK)
        rc =
            load_gather(load, (const uint32_t *)taken.data, taken.length / sizeof *order, out, err);
    buf_reset(&taken);
    return rc;
}
