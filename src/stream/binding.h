/* One binding as the registry has it, checked and with its defaults filled in. */
#ifndef STREAM_BINDING_H
#define STREAM_BINDING_H

#include "column/type.h"
#include "stream/policy.h"
#include "stream/registry.h"
#include "stream/source.h"
#include "text/options.h"

#define DEAD_LETTERS_SUFFIX "_dead_letters"
#define VALUE_COLUMN "value"
#define WORD_COLUMN "value_text"
#define NUMBER_SUFFIX "_number"

struct pairs {
    const varve_property *items;
    size_t count;
};

/* NULL if the name is not there. */
const char *pairs_get(struct pairs pairs, const char *name);

/* All zero is empty. Everything is in the arena. */
struct binding {
    const char *name;
    const char *id;   /* Tells it from an earlier binding of the same name. */
    int64_t revision; /* Rises when the user changes it. */
    const char *table;
    const char *dead_letters;

    const char *source;
    const struct source_kind *kind;
    const char *address;
    struct pairs source_settings;
    int64_t timeout_us;
    bool is_queue;
    struct topic_columns topic_columns;
    const char *home; /* Where the registry was when the user named the queue's reader; or "". */

    struct policy policy;
    struct slice policy_json;

    struct pairs settings; /* As given; the next members are what they come to. */
    bool is_line_protocol;
    bool is_bare_value;
    const char *measurement; /* NULL for all. */
    bool adds_columns;
    struct text_options text;
    uint64_t batch_bytes;
    int64_t batch_age_us;
    struct pairs fields;

    /* For a table that is missing: how to make it, and the position to start from. */
    const char *schema_text; /* NULL: from the messages. */
    struct pairs table_settings;
    const char *start;

    struct arena arena;
};

/* Replaces the contents of `out`, which the caller resets whatever happens. */
varve_status binding_read(const char *name, json_t *stored, struct binding *out, varve_error *err);
void binding_reset(struct binding *binding);

/* VARVE_NOT_FOUND if a field names a column that the schema lacks. */
varve_status binding_check_fields(const struct binding *binding, const struct type *schema,
                                  varve_error *err);

/* Refuses a bad address, and settings that must not come from a lake. */
varve_status binding_check_source(const struct binding *binding, varve_error *err);

/* Opens the binding's source, with `extra` settings on top of its own. They and the binding are
 * borrowed until it is closed. `timeout_us` may be 0 for the binding's. */
varve_status binding_open_source(struct binding *binding, struct registry *registry,
                                 struct pairs extra, int64_t timeout_us, struct source **out,
                                 varve_error *err);

/* Accepts NULL. */
void source_close(struct source *source);

/* Checks a caller's list, in which only values may be NULL, and only if `may_unset`. */
varve_status pairs_check(struct pairs pairs, bool may_unset, varve_error *err);

#endif
