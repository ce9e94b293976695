/* A Delta table's log: which files it has, and the version that replaying them gives. See
 * PROTOCOL.md in delta-io/delta. Nothing here writes. Errors name the file. */
#ifndef DELTA_LOG_H
#define DELTA_LOG_H

#include <inttypes.h>

#include "delta/actions.h"

#define DELTA_LOG_FOLDER "_delta_log"
#define DELTA_HINT_NAME "_last_checkpoint"
#define DELTA_VERSION_NONE ((int64_t)-1)

/* The start of a log file's location, from the log's folder and a version. */
#define DELTA_NAME_FORMAT "%s/%020" PRId64

struct log_file {
    const struct store_object *object;
    int64_t version;
    bool is_checkpoint;
    int64_t parts; /* Of a checkpoint; 1 unless it is multi-part. */
};

/* All zero is empty. */
struct delta_log {
    struct store *store;
    const struct runtime *runtime;
    const char *folder;
    const char *sidecar_folder;
    struct store_listing listing;
    struct log_file *entries; /* By version. The parts of a checkpoint are neighbours. */
    size_t entry_count;
    int64_t version; /* The newest, or DELTA_VERSION_NONE. */

    /* Set by delta_log_replay. */
    int64_t checkpoint_version; /* Where it started, or DELTA_VERSION_NONE. */
    json_t *protocol;
    json_t *metadata;
    json_t *files;      /* Adds by their decoded path, in the order first met. */
    json_t *tombstones; /* Removes. */
    json_t *sidecars;   /* An array: those of the checkpoint. */
};

/* Lists the log of the table in `table_folder`. The caller resets `log` whatever happens. */
varve_status delta_log_list(struct delta_log *log, struct store *store,
                            const struct runtime *runtime, const char *table_folder,
                            varve_error *err);
void delta_log_reset(struct delta_log *log);

/* Reads the newest whole checkpoint and the commits after it. */
varve_status delta_log_replay(struct delta_log *log, varve_error *err);

/* Applies one action of a commit. It is an action_visitor, whose context is the log. */
varve_status delta_log_apply(void *context, const char *kind, json_t *body, varve_error *err);

/* Visits the actions of one file, and then those of its sidecars. */
varve_status delta_log_visit(const struct delta_log *log, const struct log_file *file,
                             action_visitor visit, void *context, varve_error *err);

/* A table property; NULL if it is not set. */
static inline const char *delta_log_property(const struct delta_log *log, const char *name)
{
    return member_text(json_object_get(log->metadata, "configuration"), name);
}

/* VARVE_UNSUPPORTED, naming the reader version or feature that Varve lacks. */
varve_status delta_log_check_readable(const struct delta_log *log, varve_error *err);

/* Whether the protocol lists this reader feature. */
bool delta_log_has_feature(const struct delta_log *log, const char *name);

#endif
