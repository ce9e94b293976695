/* Percent-encoding (RFC 3986). The functions that append leave the buffer to be checked. */
#ifndef BASE_PERCENT_H
#define BASE_PERCENT_H

#include "base/buf.h"

/* What no part of a URL escapes, besides letters and digits. */
#define UNRESERVED "-._~"

/* Both escape all but letters, digits and `kept`. The first returns how much it wrote. */
size_t percent_encode_byte(uint8_t byte, const char *kept, char out[3]);
void percent_encode(struct buf *out, struct slice text, const char *kept);

/* False for a malformed escape or a zero byte. */
bool percent_decode(const char *text, struct buf *out);

#endif
