/* The text encodings of a Delta log: paths, which are percent-encoded, and Z85. The functions that
 * append leave the buffer to be checked. */
#ifndef DELTA_TEXT_H
#define DELTA_TEXT_H

#include "base/buf.h"

/* The location, for mem_free, of a path that is absolute or relative to `folder`. */
varve_status delta_path_resolve(const char *folder, const char *path, char **out, varve_error *err);

/* Pads the bytes with zeros to a multiple of four. */
void z85_encode(struct slice bytes, struct buf *out);
bool z85_decode(struct slice text, struct buf *out);

#endif
