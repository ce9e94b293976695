/* Numbers as text, exactly and whatever the locale.
 *
 * Parsers take the whole slice, with no space around it, and fail on a value out of range.
 * Formatters write a terminated string of at most NUMBER_TEXT_SIZE bytes and return its length. */
#ifndef BASE_NUMBER_TEXT_H
#define BASE_NUMBER_TEXT_H

#include "base/bits.h"
#include "base/slice.h"

#define NUMBER_TEXT_SIZE 48

/* Decimal digits, after an optional sign for the signed types. */
bool int32_parse(struct slice text, int32_t *out);
bool int64_parse(struct slice text, int64_t *out);
bool uint64_parse(struct slice text, uint64_t *out);
size_t int64_format(int64_t value, char *out);
size_t uint64_format(uint64_t value, char *out);

/* The nearest value, with ties to even. Also takes `nan`, `inf` and `infinity` in any case. A
 * finite number that would become an infinity is out of range. */
bool double_parse(struct slice text, double *out);
bool float_parse(struct slice text, float *out);

/* The fewest digits that parse back to the same value, spelled as Python and DuckDB do: `3.0`,
 * `0.0001`, `1e-05`, `1e+16`, `nan`, `-inf`. */
size_t double_format(double value, char *out);
size_t float_format(float value, char *out);

/* `unscaled` is the number times 10^scale. Fails rather than round, or exceed `precision` digits.
 * Both are from 0 to 38. */
bool decimal_parse(struct slice text, int precision, int scale, int128 *unscaled);
size_t decimal_format(int128 unscaled, int scale, char *out);

/* Bytes, as in `4096`, `256MiB` or `1.5 GB`, in any case. KB to TB are powers of 1000; KiB to TiB
 * and the bare K to T are powers of 1024. */
bool size_parse(struct slice text, uint64_t *bytes);

/* For people, and so rounded: `512 B`, `1.5 MiB`. */
size_t size_format(uint64_t bytes, char *out);

#endif
