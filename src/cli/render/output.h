/* Prints results to standard output.
 *
 * This folder has the formats: tables, charts, CSV and JSON. Users' text stays text in each, and
 * cannot drive the terminal. */
#ifndef CLI_RENDER_OUTPUT_H
#define CLI_RENDER_OUTPUT_H

#include "cli/verb/verb.h"

enum output_format {
    FORMAT_TABLE,
    FORMAT_CSV,
    FORMAT_JSON,
    FORMAT_JSONL,
    FORMAT_CHART,
    FORMAT_SVG,
};

struct output_options {
    enum output_format format;
    uint64_t max_rows; /* That a table shows; 0 for all. */
    bool raw;          /* CSV has no guard on formulas. */
    bool continues;    /* CSV has no header. */
};

/* --format, --json, --raw and --max-rows. */
extern const struct flag output_flags[];

varve_status output_options_read(struct call *call, struct output_options *out, varve_error *err);
varve_status output_format_parse(const char *name, enum output_format *out, varve_error *err);

/* Both release the stream. One with no columns prints nothing. */
varve_status output_stream(struct ArrowArrayStream *stream, const struct output_options *options,
                           varve_error *err);

#endif
