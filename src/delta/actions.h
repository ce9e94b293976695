/* The files of a Delta log as lists of actions, whether they are JSON lines or Parquet. An action
 * is a JSON object with one member that names its kind, as in {"add": {...}}. Of a Parquet file
 * only the kinds and fields that Varve uses are read. */
#ifndef DELTA_ACTIONS_H
#define DELTA_ACTIONS_H

#include "base/json_reader.h"
#include "store/store.h"

/* `body` is an object. It is borrowed; take a reference to keep it. */
typedef varve_status (*action_visitor)(void *context, const char *kind, json_t *body,
                                       varve_error *err);

/* Errors name the file. */
varve_status actions_read(struct store *store, const struct runtime *runtime, const char *location,
                          action_visitor visit, void *context, varve_error *err);

/* Adds an action to an array. `body` is borrowed; NULL is taken for a failed allocation. */
varve_status actions_add(json_t *actions, const char *kind, json_t *body, varve_error *err);

/* Sets a member to `value`, which is moved; NULL is taken for a failed allocation. */
static inline varve_status member_set(json_t *object, const char *key, json_t *value,
                                      varve_error *err)
{
    return json_object_set_new_nocheck(object, key, value) == 0 ? VARVE_OK : error_no_memory(err);
}

/* NULL unless the member is text. */
static inline const char *member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* 0 unless the member is an integer. */
static inline int64_t member_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

enum action_format {
    ACTIONS_JSON,
    ACTIONS_CHECKPOINT,    /* Parquet, with the columns of a classic checkpoint. */
    ACTIONS_CHECKPOINT_V2, /* And those for sidecars and checkpoint metadata. */
    ACTIONS_SIDECAR,       /* Only adds and removes. */
};

/* Appends a whole file. */
varve_status actions_encode(const json_t *actions, enum action_format format, struct buf *out,
                            varve_error *err);

#endif
