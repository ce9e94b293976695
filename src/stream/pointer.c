#include "stream/pointer.h"

#include "base/limits.h"
#include "base/number_text.h"

struct step {
    struct slice name;
    int32_t index; /* -1 unless the name is one. */
};

varve_status pointer_check(const char *pointer, varve_error *err)
{
    size_t depth = 0;
    bool is_valid = !*pointer || *pointer == '/';

    for (const char *at = pointer; *at; at++) {
        depth += *at == '/';
        is_valid &= *at != '~' || at[1] == '0' || at[1] == '1';
    }
    if (is_valid && depth <= LIMIT_NESTING)
        return VARVE_OK;
    return error_set(
        err, VARVE_INVALID,
        "'%.200s' is not a JSON pointer such as /device/id, with ~0 for ~ and ~1 for /", pointer);
}

struct cell_column *column_member(const struct cell_column *parent, struct slice name)
{
    uint32_t id;

    return intern_find(&parent->names, name, &id) ? parent->members[id] : NULL;
}

static varve_status split(struct arena *arena, const char *pointer, struct step *steps,
                          size_t *count, varve_error *err)
{
    uint8_t *text;

    TRY(ARENA_NEW(arena, text, strlen(pointer), err));
    for (*count = 0; *pointer; ++*count) {
        struct step *step = &steps[*count];
        size_t length = 0;

        for (pointer++; *pointer && *pointer != '/'; pointer++) {
            if (*pointer == '~')
                text[length++] = *++pointer == '0' ? '~' : '/';
            else
                text[length++] = (uint8_t)*pointer;
        }
        step->name = slice_of(text, length);
        if (!length || !ascii_is_digit(*text) || (*text == '0' && length > 1) ||
            !int32_parse(step->name, &step->index))
            step->index = -1;
        text += length;
    }
    return VARVE_OK;
}

/* The first of `count` rising numbers, `stride` bytes apart, that is at least `wanted`. */
static size_t lower_bound(const uint8_t *numbers, size_t stride, size_t count, uint32_t wanted)
{
    size_t low = 0;

    while (low < count) {
        const size_t middle = (low + count) / 2;

        if (load_u32(numbers + middle * stride) < wanted)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static const struct cell *cell_at(const struct cell_column *column, uint32_t slot)
{
    const size_t count = column ? column_cell_count(column) : 0;

    if (!count)
        return NULL;

    const size_t at = lower_bound(column->cells.data + offsetof(struct cell, slot),
                                  sizeof(struct cell), count, slot);
    return at < count && column_cells(column)[at].slot == slot ? &column_cells(column)[at] : NULL;
}

static const struct cell *resolve(const struct cell_column *column, uint32_t slot,
                                  const struct step *steps, size_t count)
{
    const struct cell *cell = NULL;

    for (size_t i = 0; i < count; i++) {
        if (cell && cell->kind == CELL_ARRAY) {
            const size_t elements = column_element_count(column);
            const size_t at = lower_bound(column->owners.data, sizeof slot, elements, slot) +
                              (uint32_t)steps[i].index;

            if (steps[i].index < 0 || at >= elements ||
                load_u32(column->owners.data + at * sizeof slot) != slot)
                return NULL;
            column = column->element;
            slot = (uint32_t)at;
        } else {
            column = column_member(column, steps[i].name);
        }
        cell = cell_at(column, slot);
        if (!cell)
            return NULL;
    }
    return cell;
}

static varve_status select_by_row(struct arena *arena, const struct sheet *sheet,
                                  const struct step *steps, size_t step_count,
                                  struct cell_column **out, varve_error *err)
{
    struct cell *cells;
    size_t count = 0;

    TRY(ARENA_NEW(arena, *out, 1, err));
    TRY(ARENA_NEW(arena, cells, sheet_row_count(sheet), err));
    for (uint32_t row = 0; row < sheet_row_count(sheet); row++) {
        const struct sheet_row text = sheet_row_at(sheet, row);
        const struct cell whole = {text.data, text.length, CELL_OBJECT};
        const struct cell *cell =
            step_count ? resolve(&sheet->root, row, steps, step_count) : &whole;

        if (cell)
            cells[count++] = (struct cell){cell->data, cell->length,
                                           cell->kind > CELL_NULL ? CELL_STRING : cell->kind, row};
    }
    (*out)->cells = buf_borrow(cells, count * sizeof *cells);
    return VARVE_OK;
}

varve_status pointer_select(struct arena *arena, const struct sheet *sheet, const char *pointer,
                            struct cell_column **out, varve_error *err)
{
    const struct cell_column *column = &sheet->root;
    struct step steps[LIMIT_NESTING];
    size_t count;

    *out = NULL;
    TRY(split(arena, pointer, steps, &count, err));
    if (!count)
        return select_by_row(arena, sheet, steps, count, out, err);
    for (size_t i = 0; i < count && column; i++) {
        if (steps[i].index >= 0 && column_element_count(column))
            return select_by_row(arena, sheet, steps, count, out, err);
        column = *out = column_member(column, steps[i].name);
    }
    return VARVE_OK;
}
