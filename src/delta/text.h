/* The two text encodings of a Delta log: percent-escaped paths, and Z85. The functions that append
 * leave the buffer to be checked. */
#ifndef DELTA_TEXT_H
#define DELTA_TEXT_H

#include "base/buf.h"

void delta_path_encode(const char *path, struct buf *out);

/* False for a malformed escape or a zero byte. */
bool delta_path_decode(const char *path, struct buf *out);

/* The location, for mem_free, of a path that is absolute or relative to `folder`. */
varve_status delta_path_resolve(const char *folder, const char *path, char **out, varve_error *err);

/* Pads the bytes with zeros to a multiple of four. */
void z85_encode(struct slice bytes, struct buf *out);
bool z85_decode(struct slice text, struct buf *out);

#endif
