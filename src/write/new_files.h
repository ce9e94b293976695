/* The data files written for one commit, until the commit takes them or they are discarded.
 *
 * Their names rise strictly in the order in which they were asked for. That matters because, of
 * two copies of a row in one commit, the one with the greater path counts as the later. */
#ifndef WRITE_NEW_FILES_H
#define WRITE_NEW_FILES_H

#include "parquet/write/writer.h"
#include "table/state.h"

struct new_files {
    const struct table_state *state;
    enum storage_format format; /* The table's, unless the caller sets another. */
    const struct type
        *columns; /* Of the rows: the table's, unless new_files_keep_lineage is called. */
    struct data_file *files; /* In no particular order. */
    size_t count;
    uint64_t rows;
    uint64_t bytes;

    /* These two may be set between files. */
    const struct partition_spec *spec;
    const char *follows; /* A file whose place in the order of paths the next ones take; or NULL. */

    /* The rest is private. */
    pthread_mutex_t lock;
    struct arena arena;
    size_t capacity;
    char rank[sizeof "00000000-"];
    char uuid[UUID_TEXT_SIZE];
    uint32_t named;
};

/* Borrows `state`. Files go to its default partition spec at first. */
void new_files_init(struct new_files *files, const struct table_state *state);

/* Whether `follows` may be set to this location. */
bool new_files_can_follow(const struct table_state *state, const char *location);

/* Whether a file was named after another: STEM.UUID.parquet. */
bool new_files_is_follower(const char *name);

/* For rows that move: they may bring the columns of lineage_schema, and the files store those. */
varve_status new_files_keep_lineage(struct new_files *files, varve_error *err);

/* For one of several writers of a commit: its names come after all those of a lower rank. */
void new_files_rank(struct new_files *files, uint32_t rank);

/* A file's name without the rank that it may start with. */
const char *new_files_skip_rank(const char *name);

/* Records a copy of a file that another process wrote. */
varve_status new_files_keep(struct new_files *files, const struct data_file *file,
                            varve_error *err);

/* Frees the memory and leaves the files in the store. Accepts all zero. */
void new_files_reset(struct new_files *files);

/* Removes the files from the store, as far as it lets us, and forgets them. Accepts all zero. */
void new_files_discard(struct new_files *files);

/* Forgets the first `count` files, and if asked removes them likewise. */
void new_files_drop_first(struct new_files *files, size_t count, bool from_store);

/* The next two may be called from several threads. `partition` has a value for each field of the
 * spec. */

/* A location that nobody has used, which lasts as long as `files`. */
varve_status new_files_name(struct new_files *files, const struct value *partition,
                            const char **location, varve_error *err);

/* Records a finished file, copying what it needs. On failure the file is removed. */
varve_status new_files_add(struct new_files *files, const char *location,
                           const struct value *partition, int32_t sort_order_id,
                           const struct parquet_summary *summary, varve_error *err);

#endif
