/* A Varve table in Delta's terms: its protocol, its schema and its files. */
#ifndef DELTA_DESCRIBE_H
#define DELTA_DESCRIBE_H

#include "delta/log.h"
#include "scan/view.h"

/* Set in a published table, to "classic" or "v2": the kind of its checkpoints. */
#define PROPERTY_DELTA_PUBLISH "varve.delta-publish"

/* How long checkpoints remember a removed file. Varve's own cleanup does not go by them. */
#define TOMBSTONE_LIFE_MS INT64_C(3600000)

/* VARVE_UNSUPPORTED, naming the first column whose type Delta lacks. */
varve_status describe_check_types(const struct type *schema, varve_error *err);

/* Adds protocol and metaData actions where the log's are out of date. A column whose type Delta
 * lacks is left out, so that adding one does not stop the rows from being published. */
varve_status describe_table(const struct view *view, const struct delta_log *log, bool v2,
                            json_t *actions, varve_error *err);

/* Appends the file's path as the log spells it before escaping: relative where it can be. */
varve_status describe_path(const struct view *view, const struct data_file *file, struct buf *out,
                           varve_error *err);

/* Whether an add action has the deletes that now apply to its file. */
bool describe_is_current(const struct view *view, const struct manifest_entry *entry,
                         const json_t *add);

/* The body of an add action, for json_decref. Deleted rows become an inline deletion vector. */
varve_status describe_file(const struct view *view, const struct manifest_entry *entry,
                           const char *path, bool data_change, json_t **out, varve_error *err);

/* VARVE_UNSUPPORTED if Delta's readers, which go by name, would misread the file. */
varve_status describe_check_file(const struct view *view, const struct data_file *file,
                                 varve_error *err);

/* The first field of `wanted`, at any depth, that matching by name and matching by id find in
 * different places of a file's schema; else NULL. */
const struct field *find_misnamed_field(const struct type *wanted, const struct type *stored,
                                        int (*find_name)(const struct type *, const char *));

#endif
