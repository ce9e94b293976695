/* Rows of Arrow as CSV and JSON, for the command and the server alike. */
#ifndef TEXT_PRINT_PRINT_H
#define TEXT_PRINT_PRINT_H

#include "text/print/cell.h"

enum print_format {
    PRINT_CSV,
    PRINT_JSON, /* An array of objects. */
    PRINT_JSON_LINES,
};

/* All but the first two start as zero. The caller checks `out`, and may empty it at any time. */
struct printer {
    enum print_format format;
    bool is_raw; /* CSV has no guard on formulas. */
    struct buf out;
    struct buf value;
    uint64_t rows;
};

/* The header of CSV. */
void printer_begin(struct printer *printer, const struct column *row_type);
void printer_add_row(struct printer *printer, struct cell row);

/* Only after the last row, so that no parser of JSON takes a part for the whole. */
void printer_end(struct printer *printer);
void printer_reset(struct printer *printer);

#endif
