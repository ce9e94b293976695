/* Base64 as in RFC 4648, with padding. */
#ifndef BASE_BASE64_H
#define BASE_BASE64_H

#include "base/buf.h"

/* The digit for six bits, and the reverse, which is -1 for any other character. */
char base64_digit(unsigned bits);
int base64_value(uint8_t digit);

/* Check the buffer afterwards. */
void base64_put(struct buf *out, struct slice bytes);

/* `out` has room for as many bytes as `text` has. False if the text is malformed. */
bool base64_parse(struct slice text, uint8_t *out, size_t *length);

#endif
