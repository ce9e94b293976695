#include "sql/duck/clusters.h"

#define MOST_CLUSTERS 4096

/* With fewer on average, DuckDB's work for each chunk outweighs the gain. */
#define CLUSTER_ROWS 512

static size_t count_clusters(const struct ArrowArray *batch)
{
    size_t count = 1;

    for (int64_t i = 0; i < batch->n_children && count <= MOST_CLUSTERS; i++) {
        if (batch->children[i]->dictionary)
            count *= (size_t)batch->children[i]->dictionary->length;
    }
    return count;
}

static void number_rows(const struct ArrowArray *batch, uint16_t *restrict numbers)
{
    const size_t rows = (size_t)batch->length;

    memset(numbers, 0, rows * sizeof *numbers);
    for (int64_t i = 0; i < batch->n_children; i++) {
        const struct ArrowArray *column = batch->children[i];
        const int32_t entries = column->dictionary ? (int32_t)column->dictionary->length : 0;

        if (entries < 2)
            continue;

        const int32_t *indexes = (const int32_t *)column->buffers[1] + column->offset;
        for (size_t row = 0; row < rows; row++)
            numbers[row] = (uint16_t)(numbers[row] * entries + indexes[row]);
    }
}

varve_status clusters_find(struct clusters *clusters, const struct ArrowArray *batch,
                           varve_error *err)
{
    const size_t rows = (size_t)batch->length;
    const size_t count = count_clusters(batch);
    size_t used = 0;

    clusters->count = 0;
    if (count < 2 || count > MOST_CLUSTERS || rows < 2 * CLUSTER_ROWS)
        return VARVE_OK;
    TRY(buf_resize(&clusters->numbers, rows * sizeof(uint16_t), err));
    TRY(buf_resize(&clusters->rows, rows * sizeof(uint32_t), err));
    TRY(buf_resize(&clusters->ends, count * sizeof(uint32_t), err));

    uint16_t *restrict numbers = (uint16_t *)clusters->numbers.data;
    uint32_t *restrict order = (uint32_t *)clusters->rows.data;
    uint32_t *restrict next = memset(clusters->ends.data, 0, clusters->ends.length);
    number_rows(batch, numbers);
    for (size_t row = 0; row < rows; row++)
        next[numbers[row]]++;
    for (uint32_t i = 0, start = 0; i < count; i++) {
        const uint32_t size = next[i];

        next[i] = start;
        start += size;
        used += size > 0;
    }
    if (used < 2 || used * CLUSTER_ROWS > rows)
        return VARVE_OK;
    for (uint32_t row = 0; row < rows; row++)
        order[next[numbers[row]]++] = row;
    clusters->count = count;
    return VARVE_OK;
}

void clusters_reset(struct clusters *clusters)
{
    buf_reset(&clusters->ends);
    buf_reset(&clusters->rows);
    buf_reset(&clusters->numbers);
}
