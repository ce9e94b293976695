#include "text/print/print.h"

#include "text/print/quote.h"

void printer_begin(struct printer *printer, const struct column *row_type)
{
    for (size_t i = 0; printer->format == PRINT_CSV && i < row_type->child_count; i++) {
        const char *name = row_type->children[i].name;

        quote_csv(&printer->out, name, strlen(name), !printer->is_raw);
        buf_put_byte(&printer->out, i + 1 < row_type->child_count ? ',' : '\n');
    }
}

static void add_csv_row(struct printer *printer, struct cell row)
{
    for (size_t i = 0; i < row.column->child_count; i++) {
        const struct cell cell = cell_field(row, i);

        buf_put(&printer->out, ",", i > 0);
        if (cell.array && cell.column->kind < KIND_STRING) {
            cell_add_text(&printer->out, cell);
        } else if (cell.array) {
            buf_clear(&printer->value);
            cell_add_text(&printer->value, cell);
            quote_csv(&printer->out, buf_text(&printer->value), printer->value.length,
                      !printer->is_raw);
            printer->out.failed |= printer->value.failed;
        }
    }
}

void printer_add_row(struct printer *printer, struct cell row)
{
    if (printer->format == PRINT_JSON)
        buf_put_text(&printer->out, printer->rows ? ",\n" : "[");
    if (printer->format == PRINT_CSV)
        add_csv_row(printer, row);
    else
        cell_add_json(&printer->out, row);
    if (printer->format != PRINT_JSON)
        buf_put_byte(&printer->out, '\n');
    printer->rows++;
}

void printer_end(struct printer *printer)
{
    if (printer->format == PRINT_JSON)
        buf_put_text(&printer->out, printer->rows ? "]\n" : "[]\n");
}

void printer_reset(struct printer *printer)
{
    buf_reset(&printer->out);
    buf_reset(&printer->value);
}
