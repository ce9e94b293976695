#include "write/series_tally.h"

#include "base/limits.h"
#include "base/mem.h"
#include "column/key.h"

#define TALLY_BITS ((size_t)1 << 28)
#define GROUPS_AT_ONCE 64

/* Most writes have fewer groups than this, and are spared the work and the memory. */
#define UNCOUNTED_GROUPS (LIMIT_SERIES / 100)

void series_tally_reset(struct series_tally *tally)
{
    mem_free(tally->bits);
    buf_reset(&tally->key);
    *tally = (struct series_tally){0};
}

static varve_status find_bit(struct series_tally *tally, const struct load *load, size_t rank,
                             size_t *bit, varve_error *err)
{
    buf_clear(&tally->key);
    for (size_t i = load->partitioner_count; i < load->grouper.column_count; i++) {
        const struct grouper_column *column = &load->grouper.columns[i];
        const struct value value = vector_get(&column->values, column->codes[rank]);

        key_put_value(&tally->key, column->type, &value);
    }
    *bit = key_hash(buf_slice(&tally->key)) % TALLY_BITS;
    return buf_check(&tally->key, err);
}

/* Nearly every bit misses the processor's cache, so a few are fetched together. */
static varve_status add_groups(struct series_tally *tally, const struct load *load, size_t first,
                               size_t end, varve_error *err)
{
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    size_t bits[GROUPS_AT_ONCE];
    size_t count = 0;

    for (size_t rank = first; rank < end; rank++) {
        if (starts[rank + 1] == starts[rank])
            continue;
        TRY(find_bit(tally, load, rank, &bits[count], err));
        __builtin_prefetch(&tally->bits[bits[count++] / 8]);
    }
    for (size_t i = 0; i < count; i++) {
        tally->series += !bit_get(tally->bits, bits[i]);
        tally->bits[bits[i] / 8] |= (uint8_t)(1U << bits[i] % 8);
    }
    return VARVE_OK;
}

varve_status series_tally_add(struct series_tally *tally, const struct load *load, bool is_last,
                              varve_error *err)
{
    const size_t groups = load->grouper.group_count;

    tally->groups += groups;
    if (tally->groups <= (is_last ? LIMIT_SERIES : UNCOUNTED_GROUPS))
        return VARVE_OK;
    if (!tally->bits)
        TRY(MEM_NEW(tally->bits, TALLY_BITS / 8, err));
    for (size_t rank = 0; rank < groups; rank += GROUPS_AT_ONCE)
        TRY(add_groups(tally, load, rank, MIN(rank + GROUPS_AT_ONCE, groups), err));
    if (tally->series <= LIMIT_SERIES)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT,
                     "the rows have more than the limit of %d series; a column that differs in "
                     "every row, such as an id, belongs in the dedup key, not the series key",
                     LIMIT_SERIES);
}
