/* Line protocol as sheets: one for each measurement, with a column for the timestamp and one for
 * each tag and field. */
#ifndef TEXT_PARSE_LINE_SHEETS_H
#define TEXT_PARSE_LINE_SHEETS_H

#include "table/settings/contract.h"
#include "text/parse/sheet.h"

#define LINE_MEASUREMENT_COLUMN "_measurement"

/* All zero reads everything. */
struct line_filter {
    struct slice measurement;      /* If not empty, other lines are passed over. */
    const struct intern *key_tags; /* If not NULL, other tags overflow. */

    /* All points go to one sheet, named "", and their measurement to LINE_MEASUREMENT_COLUMN. */
    bool joins_measurements;
};

varve_status line_protocol_parse(struct slice text, const struct line_filter *filter,
                                 struct sheets *out, varve_error *err);

#endif
