/* InfluxDB line protocol: `measurement,tag=a field=1.5,count=2i,text="b" 1700000000`. Each
 * measurement gets a sheet, with a column for the timestamp and one for each tag and field. */
#ifndef TEXT_PARSE_LINE_PROTOCOL_H
#define TEXT_PARSE_LINE_PROTOCOL_H

#include "table/settings/contract.h"
#include "text/parse/sheet.h"

#define LINE_TIME_COLUMN "time"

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

/* The length of the whole lines at the start of `text`. A string may hold line feeds. */
size_t line_protocol_cut(struct slice text);

#endif
