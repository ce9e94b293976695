/* The limits that the manual states. Past one comes VARVE_LIMIT with a message that names it. */
#ifndef BASE_LIMITS_H
#define BASE_LIMITS_H

#include <stddef.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define LIMIT_SERIES 10000000
#define LIMIT_COLUMNS 10000
#define LIMIT_NESTING 64
#define LIMIT_SQL_NESTING 1000        /* Parentheses in a statement. */
#define LIMIT_VALUE_BYTES (64 * MIB)  /* One text line or value. */
#define LIMIT_BLOCK_BYTES (256 * MIB) /* One metadata file, footer or page, decompressed. */

#define LIMIT_CHANGE_TRIES 10 /* Of a delete or update that other commits keep ruling out. */
#define LIMIT_MERGE_TRIES 100 /* Of merges that race for one row, only one wins each time. */

#endif
