#include "text/parse/sheet.h"

#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "text/names.h"

#define KNOWN_SERIES_BYTES (4 * MIB)

static void column_reset(struct cell_column *column)
{
    for (uint32_t i = 0; i < column->names.count; i++) {
        column_reset(column->members[i]);
        mem_free(column->members[i]);
    }
    if (column->element)
        column_reset(column->element);
    mem_free(column->element);
    mem_free(column->members);
    intern_reset(&column->names);
    buf_reset(&column->owners);
    buf_reset(&column->cells);
}

void sheets_reset(struct sheets *sheets)
{
    for (uint32_t i = 0; i < sheets->names.count; i++) {
        column_reset(&sheets->items[i]->root);
        buf_reset(&sheets->items[i]->rows);
        mem_free(sheets->items[i]);
    }
    mem_free(sheets->items);
    intern_reset(&sheets->names);
    buf_reset(&sheets->problems);
    arena_reset(&sheets->arena);
    line_reader_reset(&sheets->lines);
    *sheets = (struct sheets){0};
}

/* Drops the cells from `slot` on. */
static void column_truncate(struct cell_column *column, uint32_t slot)
{
    const uint32_t *owners = (const uint32_t *)column->owners.data;
    size_t cells = slot ? column_cell_count(column) : 0;
    uint32_t elements = slot ? column_element_count(column) : 0;

    while (cells && column_cells(column)[cells - 1].slot >= slot)
        cells--;
    while (elements && owners[elements - 1] >= slot)
        elements--;
    column->cells.length = cells * sizeof(struct cell);
    column->owners.length = elements * sizeof *owners;
    for (uint32_t i = 0; i < column->names.count; i++)
        column_truncate(column->members[i], slot);
    if (column->element)
        column_truncate(column->element, elements);
}

void sheet_truncate(struct sheet *sheet, uint32_t rows)
{
    column_truncate(&sheet->root, rows);
    sheet->rows.length = rows * sizeof(struct sheet_row);
}

void sheets_begin(struct sheets *sheets, struct slice text)
{
    for (uint32_t i = 0; i < sheets->names.count; i++) {
        const struct cell_column *root = &sheets->items[i]->root;

        sheet_truncate(sheets->items[i], 0);
        for (uint32_t j = 0; j < root->names.count; j++)
            root->members[j]->declared = false;
    }
    buf_clear(&sheets->problems);
    arena_reset(&sheets->arena);
    line_reader_trim(&sheets->lines, KNOWN_SERIES_BYTES);
    sheets->line = 0;
    sheets->header = (struct slice){0};
    sheets->check_rows = !utf8_is_valid(text);
}

varve_status sheets_find(struct sheets *sheets, struct slice name, struct sheet **out,
                         varve_error *err)
{
    struct sheet *sheet;
    uint32_t id = 0;

    /* There is mostly one sheet, and it is asked for once a message. */
    const bool is_first = sheets->names.count && slice_equal(intern_key(&sheets->names, 0), name);
    if (!is_first && !intern_find(&sheets->names, name, &id)) {
        if (sheets->names.count == LIMIT_COLUMNS)
            return error_set(err, VARVE_LIMIT, "more than %d measurements", LIMIT_COLUMNS);
        TRY(MEM_GROW(sheets->items, sheets->capacity, sheets->names.count + 1, err));
        TRY(MEM_NEW(sheet, 1, err));
        if (intern_add(&sheets->names, name, &id, err) != VARVE_OK) {
            mem_free(sheet);
            return error_no_memory(err);
        }
        sheets->items[id] = sheet;
    }
    *out = sheets->items[id];
    return VARVE_OK;
}

static varve_status column_new(struct sheet *sheet, struct cell_column *parent,
                               struct cell_column **out, varve_error *err)
{
    if (sheet->column_count == LIMIT_COLUMNS)
        return error_set(err, VARVE_LIMIT, "more than the limit of %d columns", LIMIT_COLUMNS);
    TRY(MEM_NEW(*out, 1, err));
    (*out)->parent = parent;
    sheet->column_count++;
    return VARVE_OK;
}

varve_status sheet_element(struct sheet *sheet, struct cell_column *arrays,
                           struct cell_column **out, varve_error *err)
{
    if (!arrays->element)
        TRY(column_new(sheet, arrays, &arrays->element, err));
    *out = arrays->element;
    return VARVE_OK;
}

varve_status sheet_member(struct sheet *sheet, struct cell_column *parent, struct slice name,
                          uint32_t *position, struct cell_column **out, varve_error *err)
{
    struct intern *names = &parent->names;
    uint32_t id = *position;

    if ((id >= names->count || !slice_equal(intern_key(names, id), name)) &&
        !intern_find(names, name, &id)) {
        struct cell_column *member;

        TRY(MEM_GROW(parent->members, parent->member_capacity, names->count + 1, err));
        TRY(column_new(sheet, parent, &member, err));
        if (intern_add(names, name, &id, err) != VARVE_OK) {
            mem_free(member);
            return error_no_memory(err);
        }
        parent->members[id] = member;
    }
    *position = id + 1;
    *out = parent->members[id];
    return VARVE_OK;
}

varve_status error_line_too_long(varve_error *err)
{
    return error_set(err, VARVE_LIMIT,
                     "the line is longer than the limit of %zu MiB, or a quote is never closed",
                     LIMIT_VALUE_BYTES / MIB);
}

varve_status sheets_add_problem(struct sheets *sheets, struct sheet_row row, const char *reason,
                                varve_error *err)
{
    char *kept = arena_strdup(&sheets->arena, reason);
    const struct problem problem = {row, kept};

    if (!kept)
        return error_no_memory(err);
    utf8_scrub(kept, strlen(kept));
    return buf_append(&sheets->problems, &problem, sizeof problem, err);
}

varve_status sheets_end_row(struct sheets *sheets, struct sheet *sheet, struct slice text,
                            uint32_t line, varve_status parsed, const varve_error *cause,
                            varve_error *err)
{
    const struct sheet_row row = {text.data, (uint32_t)text.length, line};

    if (text.length > LIMIT_VALUE_BYTES) {
        sheets->line = line;
        return error_line_too_long(err);
    }
    if (parsed == VARVE_OK && (!sheets->check_rows || utf8_is_valid(text)))
        return buf_append(&sheet->rows, &row, sizeof row, err);
    if (parsed != VARVE_OK && parsed != VARVE_INVALID)
        return error_copy(err, cause);
    if (sheet)
        column_truncate(&sheet->root, sheet_row_count(sheet));
    return sheets_add_problem(sheets, row, parsed ? cause->message : "the text is not valid UTF-8",
                              err);
}

uint32_t column_row_of(const struct cell_column *column, uint32_t slot)
{
    for (; column->parent; column = column->parent) {
        if (column->parent->element == column)
            slot = ((const uint32_t *)column->parent->owners.data)[slot];
    }
    return slot;
}

static void apply_nulls(struct cell_column *column, struct slice spelling)
{
    struct cell *cells = column_cells(column);

    for (size_t i = 0; i < column_cell_count(column); i++) {
        if (cells[i].kind < CELL_NULL && slice_equal(cell_text(&cells[i]), spelling))
            cells[i].kind = CELL_NULL;
    }
    for (uint32_t i = 0; i < column->names.count; i++)
        apply_nulls(column->members[i], spelling);
    if (column->element)
        apply_nulls(column->element, spelling);
}

static struct cell_column *find_column(struct sheet *sheet, const char *name)
{
    const int found = names_find_key(&sheet->root.names, slice_of_text(name));

    return found < 0 ? NULL : sheet->root.members[found];
}

/* A spreadsheet writes a date as its midnight. */
static struct slice without_midnight(struct slice date)
{
    size_t length = date.length;

    while (length && date.data[length - 1] && strchr("0:.", date.data[length - 1]))
        length--;
    if (length && memchr(date.data + length, ':', date.length - length) &&
        (date.data[length - 1] == ' ' || date.data[length - 1] == 'T'))
        date.length = length - 1;
    return date;
}

/* And a time of day as being on its day zero. */
static struct slice without_day_zero(struct slice clock)
{
    struct timestamp_parts parts;
    size_t at = 0;

    if (clock.length <= strlen("1899-12-30 ") || !moment_parse(clock, ORDER_UNKNOWN, &parts) ||
        !moment_is_on_day_zero(&parts))
        return clock;
    while (at < clock.length && clock.data[at] != ' ' && clock.data[at] != 'T')
        at++;
    return at < clock.length ? slice_of(clock.data + at + 1, clock.length - at - 1) : clock;
}

/* Respells a number of at most `digits` digits as HH:MM:SS. */
static struct slice spell_clock(struct slice clock, unsigned digits, uint8_t storage[8])
{
    if (clock.length > digits)
        return clock;
    for (size_t i = 0; i < 8; i++)
        storage[i] = i % 3 == 2 ? ':' : '0';
    for (size_t i = 0, place = digits - clock.length; i < clock.length; i++, place++)
        storage[place + place / 2] = clock.data[i];
    return slice_of(storage, 8);
}

/* Extends each date with its time. A date without one becomes unreadable, rather than midnight. */
static varve_status append_clocks(struct arena *arena, struct cell_column *dates,
                                  const struct cell_column *clocks, unsigned digits,
                                  varve_error *err)
{
    size_t next = 0;

    for (size_t i = 0; i < column_cell_count(dates); i++) {
        struct cell *cell = &column_cells(dates)[i];
        struct slice clock = slice_of_text("(no time)");
        uint8_t storage[8];
        uint8_t *joined;

        while (next < column_cell_count(clocks) && column_cells(clocks)[next].slot < cell->slot)
            next++;
        if (next < column_cell_count(clocks) && column_cells(clocks)[next].slot == cell->slot &&
            column_cells(clocks)[next].length)
            clock = spell_clock(without_day_zero(cell_text(&column_cells(clocks)[next])), digits,
                                storage);
        if (cell->kind >= CELL_NULL)
            continue;

        const struct slice date = without_midnight(cell_text(cell));
        const size_t length = date.length + 1 + clock.length;
        TRY(ARENA_NEW(arena, joined, length, err));
        memcpy(joined, date.data, date.length);
        joined[date.length] = ' ';
        memcpy(joined + date.length + 1, clock.data, clock.length);
        *cell = (struct cell){joined, (uint32_t)length, CELL_BARE, cell->slot};
    }
    return VARVE_OK;
}

varve_status sheets_apply_options(struct sheets *sheets, const struct text_options *options,
                                  varve_error *err)
{
    for (uint32_t i = 0; i < sheets->names.count; i++) {
        struct sheet *sheet = sheets->items[i];

        for (size_t j = 0; j < options->null_count; j++)
            apply_nulls(&sheet->root, slice_of_text(options->nulls[j]));
        if (!options->joined.dates || !sheet_row_count(sheet))
            continue;

        struct cell_column *dates = find_column(sheet, options->joined.dates);
        struct cell_column *clocks = find_column(sheet, options->joined.clocks);
        if (!dates || !clocks || dates == clocks)
            return error_set(err, VARVE_NOT_FOUND, "--time-column: there is no column '%s'",
                             dates ? options->joined.clocks : options->joined.dates);
        TRY(append_clocks(&sheets->arena, dates, clocks, options->joined.digits, err));
        column_truncate(clocks, 0);
        clocks->declared = false;
    }
    return VARVE_OK;
}
