/* The one table of settings, from which parsing, defaults, validation, listings and the manual's
 * page all follow. To add a setting, give it a field in `struct contract` and a row in
 * list.c. */
#ifndef TABLE_SETTINGS_SETTINGS_H
#define TABLE_SETTINGS_SETTINGS_H

#include "base/buf.h"
#include "base/json_writer.h"
#include "table/settings/contract.h"

enum setting_scope {
    SCOPE_CREATION, /* Fixed when the table is made. */
    SCOPE_TABLE,    /* Can be altered. */
    SCOPE_SESSION,  /* Can be altered, and overridden by a session. */
    SCOPE_MANAGED,  /* Written only by the library. */
    SCOPE_HINT,     /* Steers creation and is not stored; a field of `struct creation_hints`. */
    SCOPE_LAKE,     /* Of a process; a field of `struct lake_settings`. */
};

/* The comment on each kind is the type of its field. */
enum setting_kind {
    SETTING_COLUMN,          /* const char * */
    SETTING_LIST,            /* struct name_list */
    SETTING_BOOL,            /* bool */
    SETTING_COUNT,           /* int64_t */
    SETTING_BYTES,           /* int64_t; may be given with a unit */
    SETTING_DURATION,        /* int64_t */
    SETTING_DURATION_OR_OFF, /* int64_t */
    SETTING_CHOICE,          /* an enum, which is 0 when unset */
    SETTING_VERSION,         /* struct format_version */
};

/* The first spelling of a value is the one that is stored and shown. */
struct setting_choice {
    const char *text;
    int value;
};

struct setting {
    const char *name;
    const char *field;    /* Its name in the contract, which also serves as an alias. */
    const char *property; /* NULL if it is not stored. */
    enum setting_scope scope;
    enum setting_kind kind;
    size_t offset;
    const char *fallback;                 /* The value when absent, or NULL for none. */
    const struct setting_choice *choices; /* Ended by a NULL text. */
    int64_t minimum;
    int64_t maximum; /* 0: no bound. */
    bool lenient;    /* A stored value that Varve does not know counts as absent. */
    const char *meaning;
};

struct creation_hints {
    bool ingest_time;
    int64_t iceberg_version; /* Or SETTING_NONE. */
    int64_t rows_per_day;    /* Or SETTING_NONE. */
};

enum background_choice {
    BACKGROUND_AUTO = 1,
    BACKGROUND_ALWAYS,
    BACKGROUND_NEVER,
};

struct lake_settings {
    int64_t memory_limit;
    int64_t threads;     /* Or SETTING_NONE: one for each core. */
    int64_t cache_bytes; /* Or SETTING_NONE. */
    enum background_choice background_maintenance;
};

/* Every setting, in the manual's order. */
const struct setting *settings_list(size_t *count);

/* Matches in any case, with "_" for "-", and with or without "varve." or "timelake.". NULL if
 * there is none. */
const struct setting *setting_find(const char *name);

/* The same, but an unknown name is VARVE_INVALID, with the nearest known one in the message. */
varve_status setting_lookup(const char *name, const struct setting **out, varve_error *err);

/* The same, and a setting that a session cannot override is an error too. */
varve_status setting_lookup_session(const char *name, const struct setting **out, varve_error *err);

/* VARVE_INVALID, saying where the setting belongs. `occasion` is such as "for a session". */
varve_status setting_refuse(const struct setting *setting, const char *occasion, varve_error *err);

/* Whether `name` is a property of Iceberg or another program: dotted, and not one of ours. */
bool setting_is_foreign(const char *name);

/* Metadata is JSON, so whatever is stored in it must be UTF-8. Either may be NULL. */
varve_status property_check_text(const char *name, const char *value, varve_error *err);

/* Whether the setting is a field of `struct contract`. */
static inline bool setting_in_contract(const struct setting *setting)
{
    return setting->property != NULL;
}

/* Whether the setting is the field `member` of `struct contract`. */
#define SETTING_IS(setting, member) \
    (setting_in_contract(setting) && (setting)->offset == offsetof(struct contract, member))

const char *setting_scope_name(enum setting_scope scope);

/* The functions below take `owner`, the struct that holds the setting's field. `arena` receives
 * the text of columns and lists, and may be NULL for the other kinds. */

/* Stores a value that a user gave. NULL restores the default; so does "none" where the default is
 * to have no value. */
varve_status setting_parse(const struct setting *setting, const char *text, struct arena *arena,
                           void *owner, varve_error *err);

/* Stores a value from table properties. One that is blank, NULL or out of range gives the default,
 * so that a table which another program gave a senseless size can still be opened and altered. */
varve_status setting_load(const struct setting *setting, const char *text, struct arena *arena,
                          void *owner, varve_error *err);

/* Whether a user's value says that there is to be none. */
bool setting_text_is_none(const char *text);

/* Gives each setting of a scope its default. */
void settings_set_defaults(enum setting_scope scope, void *owner);

bool setting_has_value(const struct setting *setting, const void *owner);

/* Writes the value as it is stored, or nothing if there is none. */
void setting_format(const struct setting *setting, const void *owner, struct buf *out);

/* The same as text in the arena; NULL if there is no value. */
varve_status setting_text(const struct setting *setting, const void *owner, struct arena *arena,
                          const char **out, varve_error *err);

/* The first spelling of a choice. */
const char *setting_choice_text(const struct setting *setting, int value);

/* Describes the values that the setting takes: "true or false". */
void setting_format_syntax(const struct setting *setting, struct buf *out);

/* Settings as JSON. Check the writer's buffer afterwards. */

/* An array that describes every setting, with values as text. `contract` may be NULL. */
void settings_put_json(const struct contract *contract, struct json_writer *json);

/* An object with every field of the contract, as lists, booleans, numbers, text or null. */
void contract_put_json(const struct contract *contract, struct json_writer *json);

void name_list_put_json(const struct name_list *list, struct json_writer *json);

#endif
