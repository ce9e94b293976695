/* Prints the library's JSON reports, as they are or for people. */
#ifndef CLI_RENDER_REPORT_H
#define CLI_RENDER_REPORT_H

#include <jansson.h>

#include "cli/common.h"

/* Frees `text`, which came from the library. */
varve_status report_parse(char *text, json_t **out, varve_error *err);

void report_print_json(const json_t *report);

/* An object as labelled lines, and an array of objects as a table. Members that are null or empty
 * are left out. */
void report_print(const json_t *report);

/* Parses and frees `text`, and prints it in one of those two ways. */
varve_status report_show(char *text, bool as_json, varve_error *err);

/* "" or 0 where the member is missing. */
const char *report_string(const json_t *object, const char *key);
uint64_t report_count(const json_t *object, const char *key);

#endif
