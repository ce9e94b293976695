#include "text/parse/line_sheets.h"

struct filler {
    const struct line_filter *filter;
    struct sheets *sheets;
    struct sheet *sheet;
    uint32_t position;
    struct buf late_tags; /* const struct line_tag * */
    struct buf overflow;
};

static varve_status add_cell(struct filler *filler, struct slice name, struct slice text,
                             enum cell_kind kind, varve_error *err)
{
    const uint32_t row = sheet_row_count(filler->sheet);
    struct cell_column *column;

    TRY(sheet_member(filler->sheet, &filler->sheet->root, name, &filler->position, &column, err));
    if (column_has_slot(column, row))
        return error_set(err, VARVE_INVALID, "'%.*s' appears twice", SLICE_ARGS(name));
    return column_add_cell(column, text, kind, row, err);
}

static varve_status add_overflow(struct filler *filler, varve_error *err)
{
    struct buf *text = &filler->overflow;

    buf_clear(text);
    line_put_tags((const struct line_tag **)filler->late_tags.data,
                  filler->late_tags.length / sizeof(struct line_tag *), text);
    TRY(buf_check(text, err));

    const char *kept = arena_copy(&filler->sheets->arena, text->data, text->length);
    if (!kept)
        return error_no_memory(err);
    return add_cell(filler, slice_of_text(LINE_OVERFLOW_COLUMN), slice_of(kept, text->length),
                    CELL_TAG, err);
}

static varve_status add_tags(struct filler *filler, const struct line_series *series,
                             varve_error *err)
{
    const struct intern *key_tags = filler->filter->key_tags;

    buf_clear(&filler->late_tags);
    for (size_t i = 0; i < series->tag_count; i++) {
        const struct line_tag *tag = series->tags[i];

        if (key_tags && !intern_find(key_tags, tag->name->text, NULL))
            TRY(buf_append(&filler->late_tags, &tag, sizeof(struct line_tag *), err));
        else
            TRY(add_cell(filler, tag->name->text, tag->value, CELL_TAG, err));
    }
    return filler->late_tags.length ? add_overflow(filler, err) : VARVE_OK;
}

static varve_status add_point(struct filler *filler, struct line_point *point, varve_error *err)
{
    static const enum cell_kind kinds[] = {
        [LINE_INTEGER] = CELL_LITERAL, [LINE_REAL] = CELL_REAL,     [LINE_BOOLEAN] = CELL_LITERAL,
        [LINE_STRING] = CELL_STRING,   [LINE_LARGE] = CELL_LITERAL,
    };
    const bool joins = filler->filter->joins_measurements;
    const struct slice measurement = point->measurement->text;
    struct cell_column *times;

    TRY(line_read_fields(&filler->sheets->lines, point, err));
    TRY(sheets_find(filler->sheets, joins ? slice_of_text("") : measurement, &filler->sheet, err));
    filler->position = 0;
    TRY(sheet_member(filler->sheet, &filler->sheet->root, slice_of_text(LINE_TIME_COLUMN),
                     &filler->position, &times, err));
    times->declared = true;
    if (joins)
        TRY(add_cell(filler, slice_of_text(LINE_MEASUREMENT_COLUMN), measurement, CELL_TAG, err));
    TRY(add_tags(filler, point->series, err));
    for (size_t i = 0; i < point->field_count; i++) {
        const struct line_field *field = &point->fields[i];

        TRY(add_cell(filler, field->name->text, field->text, kinds[field->kind], err));
    }
    if (!point->time_text.length)
        return VARVE_OK;
    return column_add_cell(times, point->time_text, CELL_LITERAL, sheet_row_count(filler->sheet),
                           err);
}

static varve_status add_line(struct filler *filler, struct line_point *point, varve_error *err)
{
    const struct slice wanted = filler->filter->measurement;
    varve_error cause;
    varve_status parsed = line_read_series(&filler->sheets->lines, point, &cause);

    if (wanted.length && (parsed == VARVE_OK || parsed == VARVE_INVALID) &&
        !(point->measurement && slice_equal(wanted, point->measurement->text)))
        return VARVE_OK;
    filler->sheet = NULL;
    filler->sheets->line = point->number;
    if (parsed == VARVE_OK)
        parsed = add_point(filler, point, &cause);
    return sheets_end_row(filler->sheets, filler->sheet, point->line, point->number, parsed, &cause,
                          err);
}

varve_status line_protocol_parse(struct slice text, const struct line_filter *filter,
                                 struct sheets *out, varve_error *err)
{
    struct line_input in = {cursor_of(text), out->line};
    struct filler filler = {.filter = filter, .sheets = out};
    struct line_point point;
    varve_status rc = VARVE_OK;

    while (line_next(&in, &point))
        TRY_DONE(add_line(&filler, &point, err));
    out->line = in.line_feeds;

done:
    buf_reset(&filler.late_tags);
    buf_reset(&filler.overflow);
    return rc;
}
