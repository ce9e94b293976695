/* The state of one copy, shared by the files that copy manifests and delete files. */
#ifndef MIGRATE_COPIER_H
#define MIGRATE_COPIER_H

#include "base/intern.h"
#include "migrate/rehome.h"

struct copier {
    const struct metadata *source;
    struct metadata *target; /* As yet with the old snapshots: for encoding manifests. */
    struct store *store;     /* Of the source. */
    struct staging *staging;
    const char *data_folder; /* Of the source. */
    struct buf bytes;        /* Scratch. */
    struct buf path;

    /* What has been copied, since snapshots share manifests and manifests share files. */
    struct intern file_keys;
    struct data_file *files; /* Only numbers and the metrics of position deletes stay valid. */
    size_t file_capacity;
    struct intern manifest_names;
    struct copied_manifest *manifests;
    size_t manifest_capacity;
};

/* Where a file of the source goes, valid until the next call. */
varve_status copier_map(struct copier *copier, struct slice location, struct slice *out,
                        varve_error *err);

/* These two write the delete file `from` to the location in `to`, with the new paths of the rows
 * that it deletes, and correct `to`. Its new parts are in the staging's arena. */
varve_status copy_position_deletes(struct copier *copier, const struct data_file *from,
                                   struct data_file *to, varve_error *err);
varve_status copy_deletion_vector(struct copier *copier, const struct data_file *from,
                                  uint64_t data_rows, struct data_file *to, varve_error *err);

#endif
