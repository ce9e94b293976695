/* The one table of settings, from which parsing, defaults, validation, listings and the manual's
 * page all follow. To add a setting, give it a field in `struct contract` and a row in
 * settings_list.c. */
#ifndef TABLE_SETTINGS_H
#define TABLE_SETTINGS_H

#include "base/buf.h"
#include "table/contract.h"

/* The properties that code refers to by name. */
#define PROPERTY_TIME_COLUMN "timelake.time-column"
#define PROPERTY_SERIES_KEY "timelake.series-key"
#define PROPERTY_CHUNK "timelake.chunk-interval"
#define PROPERTY_DEDUP "timelake.dedup"
#define PROPERTY_INGEST_COLUMN "timelake.ingest-time-column"
#define PROPERTY_FORMAT_VERSION "timelake.format-version"
#define PROPERTY_DEDUP_RULE "varve.dedup-rule"
#define PROPERTY_DEDUP_KEY "varve.dedup-key"
#define PROPERTY_READER_FEATURES "varve.reader-features"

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
    int64_t rows_per_day; /* Or SETTING_NONE. */
};

struct lake_settings {
    int64_t memory_limit;
    int64_t threads; /* Or SETTING_NONE: one for each core. */
    int64_t cache_bytes;
};

/* Every setting, in the manual's order. */
const struct setting *settings_list(size_t *count);

/* Matches in any case, with "_" for "-", and with or without "varve." or "timelake.". NULL if
 * there is none. */
const struct setting *setting_find(const char *name);

/* The same, but an unknown name is VARVE_INVALID, with the nearest known one in the message. */
varve_status setting_lookup(const char *name, const struct setting **out, varve_error *err);

/* Whether `name` is a property of Iceberg or another program: dotted, and not one of ours. */
bool setting_is_foreign(const char *name);

/* Whether the setting is a field of `struct contract`. */
static inline bool setting_in_contract(const struct setting *setting)
{
    return setting->property != NULL;
}

const char *setting_scope_name(enum setting_scope scope);

/* The functions below take `owner`, the struct that holds the setting's field. `arena` receives
 * the text of columns and lists, and may be NULL for the other kinds. */

/* Stores a value that a user gave. NULL restores the default. */
varve_status setting_parse(const struct setting *setting, const char *text, struct arena *arena,
                           void *owner, varve_error *err);

/* Stores a value from table properties. One that is blank, NULL or out of range gives the default,
 * so that a table which another program gave a senseless size can still be opened and altered. */
varve_status setting_load(const struct setting *setting, const char *text, struct arena *arena,
                          void *owner, varve_error *err);

/* Gives each setting of a scope its default. */
void settings_set_defaults(enum setting_scope scope, void *owner);

bool setting_has_value(const struct setting *setting, const void *owner);

/* Writes the value as it is stored, or nothing if there is none. */
void setting_format(const struct setting *setting, const void *owner, struct buf *out);

/* Checks a user's value for a field of the contract and gives its stored form, in `arena`. That is
 * NULL if the value stands for none. */
varve_status setting_normalise(const struct setting *setting, const char *text, struct arena *arena,
                               const char **stored, varve_error *err);

/* Describes the values that the setting takes: "true or false". */
void setting_format_syntax(const struct setting *setting, struct buf *out);

#endif
