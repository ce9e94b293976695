/* Verbs, and one call of a verb.
 *
 * To add a verb, define a `struct verb` in a file of its own and name it in verbs.c. Parsing, help,
 * "did you mean" and shell completion follow from that. */
#ifndef CLI_VERB_VERB_H
#define CLI_VERB_VERB_H

#include "cli/common.h"

#define MAX_FLAG_GROUPS 5
#define MANY SIZE_MAX

/* A list of flags ends with an empty one. */
struct flag {
    const char *name;  /* Without the dashes. */
    const char *value; /* As help shows it, with "|" between choices; NULL for a switch. */
    const char *help;
    bool repeats;
    char letter;
};

struct call;

struct verb {
    const char *name;      /* One word, or two as in "delta publish". */
    const char *arguments; /* As help shows them. Completion offers tables for a leading TABLE. */
    const char *summary;
    const char *examples; /* Lines. */
    size_t min_arguments;
    size_t max_arguments;
    const struct flag *flags[MAX_FLAG_GROUPS];
    bool needs_no_lake;
    varve_status (*run)(struct call *call, varve_error *err);
};

/* Ends with NULL. */
extern const struct verb *const verbs[];

/* Flags that every verb takes; and --json, for verbs that report. */
extern const struct flag global_flags[];
extern const struct flag json_flags[];

struct call {
    const struct verb *verb;
    varve_lake *lake;
    const char **arguments;
    size_t argument_count;
    varve_property *flags; /* In the order given. A switch has the value "". */
    size_t flag_count;
    int64_t now_us; /* The value of --now. */
    bool wrong_usage;
};

/* `call->verb` stays NULL if none was named. The caller resets the call whatever happens. */
varve_status call_parse(struct call *call, int argc, char **argv, varve_error *err);
void call_reset(struct call *call);

/* Opens `call->lake` as the global flags say. */
varve_status call_open_lake(struct call *call, varve_error *err);

/* Another lake with the same options and clock. `catalog` may be NULL. */
varve_status call_open_lake_at(struct call *call, const char *location, const char *catalog,
                               varve_lake **out, varve_error *err);

/* Finds the verb that the words start with, and says how many of them name it. */
varve_status verb_find(struct call *call, const char *const *words, size_t count,
                       const struct verb **out, size_t *used, varve_error *err);

/* A failure that ends in exit status 2. */
varve_status usage_error(struct call *call, varve_error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* NULL if the flag was not given. */
const char *call_value(const struct call *call, const char *flag);

static inline bool call_has(const struct call *call, const char *flag)
{
    return call_value(call, flag) != NULL;
}

/* Every value of a flag that repeats, in an array for free. */
const char **call_values(const struct call *call, const char *flag, size_t *count);

/* A whole number. Leaves `*out` alone if the flag was not given. */
varve_status call_count(struct call *call, const char *flag, uint64_t *out, varve_error *err);

/* Settings for the library. All zero is empty. It owns the names and borrows the values. */
struct settings {
    varve_property *items;
    size_t count;
};

void settings_add(struct settings *settings, const char *name, const char *value);
void settings_reset(struct settings *settings);

/* Adds each name=value that was given with `flag`. */
varve_status call_settings(struct call *call, const char *flag, struct settings *settings,
                           varve_error *err);

/* As varve_table_open, with "did you mean". */
varve_status call_open_table(const struct call *call, const char *name, varve_table **out,
                             varve_error *err);

/* Whether the first argument is the name of a stored view. */
bool call_names_view(const struct call *call);

/* Opens the table that the first argument names, runs `fn` and closes the table. */
typedef varve_status (*table_fn)(struct call *call, varve_table *table, varve_error *err);
varve_status with_table(struct call *call, table_fn fn, varve_error *err);

void help_print(const struct verb *verb); /* NULL: the list of verbs. */

#endif
