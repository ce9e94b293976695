/* The files of a table's backup, which have the same paths below its folder as in the source.
 *
 * Such a file appears whole or not at all, and stays after a failure, so that another try or
 * another process can use it. One that no commit vouches for is compared with the source's first.
 */
#ifndef MIGRATE_MIRROR_H
#define MIGRATE_MIRROR_H

#include "base/intern.h"
#include "migrate/staging.h"

/* All zero is empty. */
struct mirror {
    const struct metadata *current; /* Of the table in the folder, or NULL. */
    struct intern reached;          /* By it, as for locations_add. */
    bool builds_on_current;         /* It is a whole backup, whose objects need no second look. */
    struct intern *checked; /* Borrowed: the files that this try or an earlier one has seen to. */

    uint64_t files_written;
    uint64_t bytes_written;

    /* The rest is this file's own. */
    struct intern listed;
    uint64_t *sizes;
    struct intern unsynced;
};

/* Lists the folder, and says whether it has all that is reached there. */
varve_status mirror_survey(struct mirror *mirror, const struct staging *staging, bool *is_whole,
                           varve_error *err);

/* A file of the source. */
struct original {
    struct store *store;
    const char *location;
    uint64_t size;
    bool is_parquet; /* Then it is copied only if it matches its checksums. */
};

/* Makes `to` a checked copy. */
varve_status mirror_file(struct staging *staging, const struct original *from, const char *to,
                         varve_error *err);

/* Reads back a delete file that was written anew. `vector` has the bytes of a Puffin file. */
varve_status mirror_check_deletes(const struct staging *staging, const struct data_file *file,
                                  struct slice vector, varve_error *err);

/* Makes all those files durable. */
varve_status mirror_sync(const struct staging *staging, varve_error *err);

void mirror_reset(struct mirror *mirror);

#endif
