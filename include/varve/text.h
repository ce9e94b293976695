/* Numbers and times as Varve reads and prints them, whatever the locale and time zone. */
#ifndef VARVE_TEXT_H
#define VARVE_TEXT_H

#include "varve/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Room for the result of any varve_format function. Each returns the length it wrote. */
#define VARVE_TEXT_SIZE 64

/* The shortest text that reads back as the same number. */
VARVE_API size_t varve_format_double(double value, char text[VARVE_TEXT_SIZE]);
VARVE_API size_t varve_format_float(float value, char text[VARVE_TEXT_SIZE]);

/* `unscaled` is a little-endian 128-bit integer, as Arrow holds it. `scale` is at most 38. */
VARVE_API size_t varve_format_decimal(const uint8_t unscaled[16], unsigned scale,
                                      char text[VARVE_TEXT_SIZE]);

/* ISO 8601 with no zone, counted from 1970-01-01. A fraction is only as long as it needs to be. */
VARVE_API size_t varve_format_date(int32_t days, char text[VARVE_TEXT_SIZE]);
VARVE_API size_t varve_format_timestamp(int64_t seconds, uint32_t nanos,
                                        char text[VARVE_TEXT_SIZE]);

/* For people, and so rounded: "1.5 MiB". The wording may change. */
VARVE_API size_t varve_format_size(uint64_t bytes, char text[VARVE_TEXT_SIZE]);

/* An ISO 8601 time; in UTC unless it has an offset. */
VARVE_API varve_status varve_parse_time(const char *text, int64_t *time_us, varve_error *err);

/* A duration such as "90d", "5 minutes" or "6mo". "6M" is refused as ambiguous. */
VARVE_API varve_status varve_parse_duration(const char *text, int64_t *duration_us,
                                            varve_error *err);

/* Whether text in CSV needs an apostrophe before it, lest a spreadsheet run it as a formula. An
 * import takes that apostrophe off again. */
VARVE_API bool varve_text_needs_guard(const char *bytes, size_t length);

/* The choice nearest to a misspelled word, or NULL if none is near. What counts as near may change.
 */
VARVE_API const char *varve_suggest(const char *word, const char *const *choices, size_t count);

#ifdef __cplusplus
}
#endif

#endif
