/* Parsed text before it has types: what each format's parser makes, and all that the later steps
 * see. Cells are kept by column, so that those steps run tight loops, and a column lists only the
 * rows that have a value in it.
 *
 * Cells borrow the parsed text, or memory of their `struct sheets`. Not thread-safe. */
#ifndef TEXT_PARSE_SHEET_H
#define TEXT_PARSE_SHEET_H

#include "base/arena.h"
#include "base/intern.h"
#include "text/options.h"
#include "text/parse/line_protocol.h"

enum cell_kind {
    CELL_BARE,     /* A CSV field, which may be anything. */
    CELL_LITERAL,  /* A number or boolean in JSON's syntax. */
    CELL_REAL,     /* A number that is declared to be floating point. */
    CELL_QUOTED,   /* A JSON string, which may hold a time. */
    CELL_STRING,   /* Declared to be text. */
    CELL_TAG,      /* Text that names the series. */
    CELL_ENCLOSED, /* "" or "NULL" in CSV: text where text is wanted, and otherwise null. */
    CELL_NULL,
    CELL_OBJECT, /* The text of these two is their JSON. */
    CELL_ARRAY,
};

struct cell {
    const uint8_t *data;
    uint32_t length : 28;
    uint32_t kind : 4;
    uint32_t slot; /* The row; inside an array, the element's number among all in its column. */
};

struct cell_column {
    struct buf cells; /* struct cell, by rising slot. */
    bool declared;    /* It has its place among the columns even without values. */
    bool unnamed;     /* Its header is blank, so without values it is only a spacer. */
    struct cell_column *parent;

    struct intern names; /* Of the members of objects, or of a sheet's columns. */
    struct cell_column **members;
    size_t member_capacity;

    struct cell_column *element; /* Of arrays. */
    struct buf owners;           /* For each element, the uint32_t slot of its array. */
};

struct sheet_row {
    const uint8_t *data;
    uint32_t length;
    uint32_t line; /* From 0 at the start of the text. */
};

/* The rows for one table. */
struct sheet {
    struct cell_column root;
    struct buf rows; /* struct sheet_row */
    size_t column_count;
};

/* A row that could not be read. */
struct problem {
    struct sheet_row row;
    const char *reason;
};

/* All zero is empty. Line protocol has a sheet for each measurement; the others one, named "". */
struct sheets {
    struct intern names;
    struct sheet **items;
    size_t capacity;

    struct buf problems; /* struct problem */
    uint32_t line;       /* Where the parser is; afterwards, the number of line ends. */
    struct slice header; /* See csv_parse. */
    bool check_rows;     /* The text is not all valid UTF-8. */
    struct arena arena;
    struct line_reader lines;
};

void sheets_reset(struct sheets *sheets);

/* Drops all rows to make room for those of `text`, keeping columns and memory. */
void sheets_begin(struct sheets *sheets, struct slice text);

/* Keeps only the first `rows` rows. */
void sheet_truncate(struct sheet *sheet, uint32_t rows);

/* These three add what they do not find. */
varve_status sheets_find(struct sheets *sheets, struct slice name, struct sheet **out,
                         varve_error *err);
varve_status sheet_element(struct sheet *sheet, struct cell_column *arrays,
                           struct cell_column **out, varve_error *err);

/* `*position` is where the member is expected, and is left just after it. */
varve_status sheet_member(struct sheet *sheet, struct cell_column *parent, struct slice name,
                          uint32_t *position, struct cell_column **out, varve_error *err);

/* Completes the row whose cells were just added. If `parsed` is VARVE_INVALID, the row becomes a
 * problem with the reason in `cause` instead; `sheet` may then be NULL. Any other failure is passed
 * on. */
varve_status sheets_end_row(struct sheets *sheets, struct sheet *sheet, struct slice text,
                            uint32_t line, varve_status parsed, const varve_error *cause,
                            varve_error *err);

varve_status sheets_add_problem(struct sheets *sheets, struct sheet_row row, const char *reason,
                                varve_error *err);

/* Applies the user's null spellings, and moves a separate time of day into its date column. */
varve_status sheets_apply_options(struct sheets *sheets, const struct text_options *options,
                                  varve_error *err);

/* The row that a slot of `column` belongs to. */
uint32_t column_row_of(const struct cell_column *column, uint32_t slot);

static inline uint32_t sheet_row_count(const struct sheet *sheet)
{
    return (uint32_t)(sheet->rows.length / sizeof(struct sheet_row));
}

static inline struct sheet_row sheet_row_at(const struct sheet *sheet, uint32_t row)
{
    return ((const struct sheet_row *)sheet->rows.data)[row];
}

static inline size_t column_cell_count(const struct cell_column *column)
{
    return column->cells.length / sizeof(struct cell);
}

static inline struct cell *column_cells(const struct cell_column *column)
{
    return (struct cell *)column->cells.data;
}

static inline uint32_t column_element_count(const struct cell_column *arrays)
{
    return (uint32_t)(arrays->owners.length / sizeof(uint32_t));
}

static inline struct slice cell_text(const struct cell *cell)
{
    return slice_of(cell->data, cell->length);
}

static inline bool cell_equal(const struct cell *a, const struct cell *b)
{
    return a->kind == b->kind && slice_equal_short(cell_text(a), cell_text(b));
}

/* Whether the slot, which is the newest, has its cell already. */
static inline bool column_has_slot(const struct cell_column *column, uint32_t slot)
{
    return column->cells.length && column_cells(column)[column_cell_count(column) - 1].slot == slot;
}

static inline varve_status column_add_cell(struct cell_column *column, struct slice text,
                                           enum cell_kind kind, uint32_t slot, varve_error *err)
{
    TRY(buf_reserve(&column->cells, sizeof(struct cell), err));
    *(struct cell *)(column->cells.data + column->cells.length) =
        (struct cell){text.data, (uint32_t)text.length, kind, slot};
    column->cells.length += sizeof(struct cell);
    return VARVE_OK;
}

/* The error for a line past LIMIT_VALUE_BYTES. */
varve_status error_line_too_long(varve_error *err);

#endif
