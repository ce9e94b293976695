/* Nulls, booleans and numbers as people write them. */
#ifndef TEXT_INFER_SPELLING_H
#define TEXT_INFER_SPELLING_H

#include "base/slice.h"

/* Null in any column: NULL, \N, #N/A. */
bool spelling_is_null(struct slice text);

/* Null where a number or a time should be, but a word elsewhere: NA is also Namibia. Includes the
 * former. */
bool spelling_is_missing(struct slice text);

/* True or false, in any case. */
bool spelling_boolean(struct slice text, bool *out);

/* Whether it is the one way in which a program writes its integer: not 007, +7, 7.0 or -0. */
bool spelling_is_plain_integer(struct slice text);

#define PLAIN_NUMBER_SIZE 96

/* Respells a number that may have thousands separators or an unusual minus, and `decimal_mark`
 * before its fraction, so that base/number_text.h can parse it. The result is in `storage`, and is
 * empty if the text is not such a number. */
struct slice spelling_plain_number(struct slice text, char decimal_mark,
                                   char storage[PLAIN_NUMBER_SIZE]);

/* Whether a double holds the integer exactly. */
static inline bool integer_fits_double(uint64_t magnitude)
{
    return magnitude >> 53 == 0 || magnitude >> __builtin_ctzll(magnitude) >> 53 == 0;
}

#endif
