#include "stream/stamps.h"

#include "base/hash.h"
#include "base/mem.h"
#include "base/time_text.h"

/* A feed may keep making up series. */
#define MOST_SERIES 1000000

/* The last stamp of a series, and the last time that it was given. */
struct stamp_run {
    int64_t stamp;
    int64_t given;
};

void stamps_reset(struct stamps *stamps)
{
    intern_reset(&stamps->series);
    mem_free(stamps->runs);
    mem_free(stamps->hashes);
    *stamps = (struct stamps){0};
}

static varve_status hash_series(struct stamps *stamps, const struct layout *layout,
                                const struct sheet *cells, varve_error *err)
{
    TRY(MEM_GROW(stamps->hashes, stamps->hash_capacity, sheet_row_count(cells), err));
    memset(stamps->hashes, 0, sheet_row_count(cells) * sizeof *stamps->hashes);
    for (size_t i = 0; i < layout->data.field_count; i++) {
        const struct cell_column *column = cells->root.members[i];
        const struct field *field = &layout->data.fields[i];

        /* Other types have several spellings of one value, and so tell nothing apart here. */
        if (field->type.kind != TYPE_STRING || !layout_is_key(layout, field->name))
            continue;
        for (size_t j = 0; j < column_cell_count(column); j++) {
            const struct cell *cell = &column_cells(column)[j];
            uint64_t *hash = &stamps->hashes[cell->slot];

            if (cell->kind != CELL_NULL)
                *hash = XXH3_64bits_withSeed(cell->data, cell->length, *hash + i);
        }
    }
    return VARVE_OK;
}

varve_status stamps_spread(struct stamps *stamps, const struct layout *layout,
                           const struct sheet *cells, const bool *is_stamped, struct vector *rows,
                           varve_error *err)
{
    if (!is_stamped || !layout->has_dedup)
        return VARVE_OK;

    const char *name = varve_contract_time_column(layout->contract);
    struct vector *column = &rows->children[type_find_name(&layout->data, name)];
    if (!type_is_timestamp(column->type))
        return VARVE_OK;
    if (stamps->series.count > MOST_SERIES)
        stamps_reset(stamps);
    TRY(hash_series(stamps, layout, cells, err));

    const int64_t step = type_is_nanoseconds(column->type) ? NS_PER_US : 1;
    for (uint32_t row = 0; row < column->length; row++) {
        int64_t *time = &VECTOR_DATA(int64_t, column)[row];
        const uint32_t known = stamps->series.count;
        uint32_t id;

        if (!is_stamped[row])
            continue;
        TRY(MEM_GROW(stamps->runs, stamps->capacity, known + 1, err));
        TRY(intern_add(&stamps->series, slice_of(&stamps->hashes[row], sizeof *stamps->hashes), &id,
                       err));

        struct stamp_run *run = &stamps->runs[id];
        const bool is_taken = id < known && *time >= run->stamp && *time <= run->given &&
                              run->given <= INT64_MAX - step;
        *run = (struct stamp_run){*time, is_taken ? run->given + step : *time};
        *time = run->given;
    }
    return VARVE_OK;
}
