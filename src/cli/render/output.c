#include "cli/render/output.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/render/escape.h"
#include "cli/render/grid.h"
#include "cli/render/plot.h"
#include "cli/terminal.h"
#include "text/print/print.h"

#define TERMINAL_MAX_ROWS 100
#define FLUSH_BYTES 65536

const struct flag output_flags[] = {
    {"format", "table|csv|json|jsonl|chart|svg", "How to print rows"},
    {"json", NULL, "The same as --format json"},
    {"raw", NULL, "Write CSV with no guard on text that a spreadsheet would run"},
    {"max-rows", "N", "Rows that a table shows; 0 for all (100 on a terminal, else all)"},
    {0},
};

struct output {
    struct output_options options;
    const struct column *row_type;
    uint64_t rows;
    bool on_terminal;
    struct printer printer;
    struct buf value;
    struct grid grid;
    struct plot plot;
};

varve_status output_format_parse(const char *name, enum output_format *out, varve_error *err)
{
    static const char *const names[] = {"table", "csv", "json", "jsonl", "chart", "svg"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *out = (enum output_format)i;
            return VARVE_OK;
        }
    }
    return fail(err, VARVE_INVALID, "the format is one of %s, not '%s'", output_flags[0].value,
                name);
}

varve_status output_options_read(struct call *call, struct output_options *out, varve_error *err)
{
    const char *format = call_value(call, "format");

    *out = (struct output_options){call_has(call, "json") ? FORMAT_JSON : FORMAT_TABLE,
                                   terminal_width(stdout) ? TERMINAL_MAX_ROWS : 0,
                                   call_has(call, "raw")};
    if (format && output_format_parse(format, &out->format, err) != VARVE_OK)
        return usage_error(call, err, "%s", err->message);
    return call_count(call, "max-rows", &out->max_rows, err);
}

static varve_status stream_error(struct ArrowArrayStream *stream, int errnum, varve_error *err)
{
    const char *message = stream->get_last_error(stream);

    return fail(err, errnum == ECANCELED ? VARVE_CANCELLED : VARVE_IO, "%s",
                message ? message : strerror(errnum));
}

/* A stream whose first batch has been pulled, so that a query that fails at once prints nothing. */
struct rows {
    struct ArrowArrayStream *stream;
    struct ArrowSchema schema;
    struct arena arena;
    struct column type;
    struct ArrowArray batch;
};

static varve_status rows_pull(struct rows *rows, varve_error *err)
{
    if (rows->batch.release)
        rows->batch.release(&rows->batch);
    if (interrupt_pending())
        return fail(err, VARVE_CANCELLED, "cancelled");

    const int errnum = rows->stream->get_next(rows->stream, &rows->batch);
    return errnum ? stream_error(rows->stream, errnum, err) : VARVE_OK;
}

static varve_status rows_open(struct rows *rows, varve_error *err)
{
    const int errnum = rows->stream->get_schema(rows->stream, &rows->schema);

    if (errnum)
        return stream_error(rows->stream, errnum, err);
    TRY(column_init(&rows->type, &rows->schema, &rows->arena, err));
    return rows_pull(rows, err);
}

typedef varve_status (*row_fn)(void *context, struct cell row, varve_error *err);

static varve_status rows_each(struct rows *rows, row_fn fn, void *context, varve_error *err)
{
    while (rows->batch.release) {
        for (int64_t row = 0; row < rows->batch.length; row++)
            TRY(fn(context, cell_at(&rows->type, &rows->batch, row), err));
        TRY(rows_pull(rows, err));
    }
    return VARVE_OK;
}

static void rows_close(struct rows *rows)
{
    if (rows->batch.release)
        rows->batch.release(&rows->batch);
    arena_reset(&rows->arena);
    if (rows->schema.release)
        rows->schema.release(&rows->schema);
    rows->stream->release(rows->stream);
}

static void flush(struct output *output)
{
    struct buf *text = &output->printer.out;
    const char *bytes = must_have_text(text);

    /* CSV has no escapes of its own for what a terminal would obey. */
    if (output->on_terminal) {
        struct text visible = {0};

        progress_end();
        escape_terminal_lines(&visible, bytes, text->length);
        text_flush(&visible, stdout);
        text_reset(&visible);
    } else {
        fwrite(bytes, 1, text->length, stdout);
    }
    buf_clear(text);
}

static void add_table_row(struct output *output, struct cell row)
{
    if (output->options.max_rows && output->rows > output->options.max_rows)
        return;
    for (size_t i = 0; i < row.column->child_count; i++) {
        const struct cell cell = cell_field(row, i);

        buf_clear(&output->value);
        if (cell.array)
            cell_add_text(&output->value, cell);
        else
            buf_put_text(&output->value, "NULL");
        grid_add(&output->grid, must_have_text(&output->value), output->value.length);
    }
}

static varve_status add_row(void *context, struct cell row, varve_error *err)
{
    struct output *output = context;

    output->rows++;
    switch (output->options.format) {
    case FORMAT_TABLE:
        add_table_row(output, row);
        break;
    case FORMAT_CSV:
    case FORMAT_JSON:
    case FORMAT_JSONL:
        printer_add_row(&output->printer, row);
        break;
    default:
        return plot_add(&output->plot, row, err);
    }
    if (output->printer.out.length < FLUSH_BYTES)
        return VARVE_OK;
    flush(output);
    if (ferror(stdout))
        return fail(err, VARVE_IO, "write the result: %s", strerror(errno));
    return VARVE_OK;
}

static varve_status begin(struct output *output, varve_error *err)
{
    const struct column *type = output->row_type;

    if (output->options.format == FORMAT_CHART || output->options.format == FORMAT_SVG)
        return plot_init(&output->plot, type, err);
    if (output->options.format == FORMAT_TABLE) {
        grid_init(&output->grid, type->child_count);
        for (size_t i = 0; i < type->child_count; i++) {
            output->grid.columns[i].align_right = column_is_number(&type->children[i]);
            grid_add_string(&output->grid, type->children[i].name);
        }
    }
    if (output->options.format == FORMAT_CSV && !output->options.continues)
        printer_begin(&output->printer, type);
    return VARVE_OK;
}

static void end_table(struct output *output)
{
    const size_t hidden = grid_finish(&output->grid);
    const uint64_t max_rows = output->options.max_rows;
    char count[VARVE_TEXT_SIZE];

    if (max_rows && output->rows > max_rows)
        say("(%s rows, not all shown; --max-rows 0 shows them)", with_commas(output->rows, count));
    if (hidden)
        say("(%zu more column%s did not fit; --format jsonl shows all)", hidden, plural(hidden));
}

/* After a failure JSON is left open, so that no parser takes a part for the whole. */
static void end(struct output *output, bool complete)
{
    const enum output_format format = output->options.format;

    progress_end();
    if (output->grid.columns)
        end_table(output);
    if (complete && format == FORMAT_JSON)
        printer_end(&output->printer);
    if (complete && format == FORMAT_SVG)
        plot_print_svg(&output->plot);
    if (complete && format == FORMAT_CHART && output->plot.series_count > 0)
        plot_print_chart(&output->plot);
    else if (complete && format == FORMAT_CHART)
        say("(nothing to draw)");
    flush(output);
    fflush(stdout);
    plot_reset(&output->plot);
    printer_reset(&output->printer);
    buf_reset(&output->value);
}

varve_status output_stream(struct ArrowArrayStream *stream, const struct output_options *options,
                           varve_error *err)
{
    struct rows rows = {stream};
    struct output output = {*options, &rows.type, .on_terminal = terminal_width(stdout) > 0};
    varve_status rc = rows_open(&rows, err);

    output.printer.format = options->format == FORMAT_CSV    ? PRINT_CSV
                            : options->format == FORMAT_JSON ? PRINT_JSON
                                                             : PRINT_JSON_LINES;
    output.printer.is_raw = options->raw;
    if (rc == VARVE_OK && rows.type.child_count > 0) {
        rc = begin(&output, err);
        if (rc == VARVE_OK)
            rc = rows_each(&rows, add_row, &output, err);
        end(&output, rc == VARVE_OK);
    }
    rows_close(&rows);
    return rc;
}
