/* Bindings, which keep a table in step with an Iggy, Kafka or MQTT topic. Link with
 * libvarve_stream. The conventions of varve.h apply. Reports are JSON for varve_free, and `report`
 * may be NULL; docs/bindings.md describes them and the settings. */
#ifndef VARVE_STREAM_H
#define VARVE_STREAM_H

#include "varve.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_binding_options {
    size_t struct_size;

    /* Needed to add a binding. Later the source may follow its topic to another address, but the
     * table is fixed. */
    const char *source; /* iggy://HOST:PORT/STREAM/TOPIC, kafka://BROKERS/TOPIC or
                           mqtt://HOST:PORT/FILTER */
    const char *table;

    /* In these three a NULL value takes the entry away. */

    /* policy, payload, measurement, add-columns, time-unit, time-format, timezone, truncate-times,
     * batch-size, batch-age and timeout. */
    const varve_property *settings;
    size_t setting_count;

    /* Columns and their JSON pointers. Other columns take the member of their own name. */
    const varve_property *fields;
    size_t field_count;

    /* For the broker's client. They are stored, so a credential is refused. */
    const varve_property *source_settings;
    size_t source_setting_count;

    /* The schema and contract of a table that has to be created, as in varve_create_options.
     * Without a schema the first messages decide it. */
    const char *schema_text;
    const varve_property *table_settings;
    size_t table_setting_count;

    /* Only for changing: lets a binding that has stopped go on, from the start of the log. */
    bool restart;
} varve_binding_options;

/* Stores a binding. The table must be missing or empty. The broker need not be reachable. */
VARVE_API varve_status varve_binding_add(varve_lake *lake, const char *name,
                                         const varve_binding_options *options, char **report,
                                         varve_error *err);

/* Changes what `options` names, and keeps the rest. Runners take it up by themselves. */
VARVE_API varve_status varve_binding_set(varve_lake *lake, const char *name,
                                         const varve_binding_options *options, char **report,
                                         varve_error *err);

typedef struct varve_binding_drop_options {
    size_t struct_size;
    bool drop_tables; /* Also drop its table and its dead letters. */
} varve_binding_drop_options;

VARVE_API varve_status varve_binding_drop(varve_lake *lake, const char *name,
                                          const varve_binding_drop_options *options,
                                          varve_error *err);

typedef struct varve_binding_list_options {
    size_t struct_size;
    bool offline; /* Ask no broker, and so give no lag. */

    /* As in varve_binding_run_options. */
    const varve_property *source_settings;
    size_t source_setting_count;
} varve_binding_list_options;

/* A JSON array of the bindings, by name. A broker that is down is reported there, and no failure.
 */
VARVE_API varve_status varve_binding_list(varve_lake *lake,
                                          const varve_binding_list_options *options, char **json,
                                          varve_error *err);

typedef struct varve_binding_run_options {
    size_t struct_size;

    /* Catch up, apply the policy and return. An outage is then a failure, and not waited out. */
    bool once;

    /* For the brokers' clients, on top of the stored ones. This is where credentials go. */
    const varve_property *source_settings;
    size_t source_setting_count;

    /* When it asks to stop, the messages in hand are committed and the call succeeds. */
    varve_progress progress;

    /* Borrows a JSON object with "binding", "event" and "message". Runs on the calling thread. */
    void (*on_event)(void *context, const char *event);
    void *on_event_context;
} varve_binding_run_options;

/* Runs the named bindings, or with `name_count` 0 all of them, side by side. One that fails does
 * not stop the others; the first failure is returned once they all have ended. Unlike other
 * outputs, `*report` is given even then. Any number of processes may run a binding at once. */
VARVE_API varve_status varve_binding_run(varve_lake *lake, const char *const *names,
                                         size_t name_count,
                                         const varve_binding_run_options *options, char **report,
                                         varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
