/* The characters of names. This needs nothing of a catalog, so the server compiles it in too. */
#ifndef ICEBERG_CATALOG_NAME_H
#define ICEBERG_CATALOG_NAME_H

#include <stddef.h>

#define NAME_PART_MAX_BYTES 200

/* Turns each byte of the characters that a name cannot have into `_`. */
void table_name_part_mend(char *part, size_t length);

#endif
