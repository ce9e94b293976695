/* Locations as text. Nothing here is ever percent-encoded or decoded. Results are for mem_free. */
#ifndef STORE_LOCATION_H
#define STORE_LOCATION_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum location_scheme {
    SCHEME_FILE,
    SCHEME_MEMORY,
    SCHEME_S3,
    SCHEME_HTTP,
    SCHEME_UNKNOWN,
};

enum location_scheme location_scheme(const char *location);

/* What follows the scheme, borrowed: "/d/t" for a file, "bucket/key" for an object. */
const char *location_path(const char *location);

/* The last part of the path, borrowed. */
const char *location_name(const char *location);

/* `folder`, one slash, and `name`. */
varve_status location_join(const char *folder, const char *name, char **out, varve_error *err);

/* The one spelling that is stored in metadata, without a final slash. A relative or bare path and
 * "file:/d" become "file:///d"; "s3a" and "s3n" become "s3". */
varve_status location_canonical(const char *location, char **out, varve_error *err);

/* As location_canonical, with symbolic links followed as far as the path exists. Cleanup compares
 * and deletes only locations that went through this. */
varve_status location_resolve(const char *location, char **out, varve_error *err);

/* These two see through the spellings of a scheme and repeated slashes in a file's path, but not
 * through symbolic links. */
bool location_same(const char *a, const char *b);

/* The path of `location` below `folder`, borrowed; NULL if it is not below, or has a ".." part. */
const char *location_below(const char *location, const char *folder);

static inline bool location_is_under(const char *location, const char *folder)
{
    return location_below(location, folder) != NULL;
}

#endif
