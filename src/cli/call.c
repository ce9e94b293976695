/* Parses the command line. Flags may stand anywhere after the verb, and global ones before it. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "cli/verb/verb.h"

#define MAX_CHOICES 128

const struct flag global_flags[] = {
    {"warehouse", "LOCATION", "A path, s3:// or http(s):// ($VARVE_WAREHOUSE, else ./warehouse)",
     .letter = 'w'},
    {"catalog", "URL", "An Iceberg REST catalog that has the tables ($VARVE_CATALOG)"},
    {"option", "NAME=VALUE", "A storage option or setting, such as threads=2", true, 'o'},
    {"now", "TIME", "Use this time in place of the clock"},
    {"help", NULL, "Show help", .letter = 'h'},
    {"version", NULL, "Show the version"},
    {0},
};

const struct flag json_flags[] = {
    {"json", NULL, "Report as JSON"},
    {0},
};

varve_status usage_error(struct call *call, varve_error *err, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    call->wrong_usage = true;
    return fail(err, VARVE_INVALID, "%s", message);
}

/* How many of the words spell `name`; 0 if they do not. */
static size_t match_words(const char *name, const char *const *words, size_t count)
{
    for (size_t used = 0; used < count; used++) {
        const size_t length = strcspn(name, " ");

        if (strlen(words[used]) != length || strncmp(name, words[used], length) != 0)
            break;
        if (!name[length])
            return used + 1;
        name += length + 1;
    }
    return 0;
}

varve_status verb_find(struct call *call, const char *const *words, size_t count,
                       const struct verb **out, size_t *used, varve_error *err)
{
    const size_t length = strlen(words[0]);
    const char *names[MAX_CHOICES];
    struct text family = {0};
    size_t known = 0;

    for (; verbs[known]; known++) {
        names[known] = verbs[known]->name;
        *used = match_words(names[known], words, count);
        if (*used) {
            *out = verbs[known];
            return VARVE_OK;
        }
    }
    for (size_t i = 0; i < known; i++) {
        if (strncmp(names[i], words[0], length) == 0 && names[i][length] == ' ')
            text_add_format(&family, "%s%s", family.length ? ", " : "", names[i] + length + 1);
    }

    const char *near = varve_suggest(words[0], names, known);
    varve_status rc;
    if (family.length)
        rc = usage_error(call, err, "'%s' is followed by one of: %s", words[0], family.data);
    else if (near)
        rc = usage_error(call, err, "unknown verb '%s'; did you mean '%s'?", words[0], near);
    else
        rc = usage_error(call, err, "unknown verb '%s'", words[0]);
    text_reset(&family);
    return rc;
}

static size_t list_flags(const struct verb *verb, const struct flag *flags[MAX_CHOICES])
{
    size_t count = 0;

    for (const struct flag *flag = global_flags; flag->name; flag++)
        flags[count++] = flag;
    for (size_t i = 0; verb && i < MAX_FLAG_GROUPS && verb->flags[i]; i++) {
        for (const struct flag *flag = verb->flags[i]; flag->name; flag++)
            flags[count++] = flag;
    }
    return count;
}

/* `*attached` is the value in --name=value or -xvalue, or NULL. */
static varve_status find_flag(struct call *call, const char *word, const struct flag **out,
                              const char **attached, varve_error *err)
{
    const struct flag *flags[MAX_CHOICES];
    const char *names[MAX_CHOICES];
    const size_t count = list_flags(call->verb, flags);
    const bool is_long = word[1] == '-';
    const char *equals = strchr(word, '=');
    char name[64];

    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 1 + is_long, "="), word + 1 + is_long);
    if (is_long)
        *attached = equals ? equals + 1 : NULL;
    else
        *attached = word[2] ? word + 2 : NULL;
    for (size_t i = 0; i < count; i++) {
        names[i] = flags[i]->name;
        *out = flags[i];
        if (is_long ? strcmp(name, names[i]) == 0 : word[1] == flags[i]->letter)
            return VARVE_OK;
    }

    const char *near = varve_suggest(name, names, count);
    if (near)
        return usage_error(call, err, "unknown flag %.*s; did you mean --%s?",
                           (int)strcspn(word, "="), word, near);
    return usage_error(call, err, "unknown flag %.*s", (int)strcspn(word, "="), word);
}

/* Takes the flag at `argv[*at]`, and moves past its value if that is the next word. */
static varve_status take_flag(struct call *call, char **argv, int *at, varve_error *err)
{
    const struct flag *flag = NULL;
    const char *value;

    TRY(find_flag(call, argv[*at], &flag, &value, err));
    if (!flag->value && value)
        return usage_error(call, err, "--%s takes no value", flag->name);
    if (flag->value && !value && !(value = argv[++*at]))
        return usage_error(call, err, "--%s needs a value: %s", flag->name, flag->value);
    if (flag->value && !flag->repeats && call_has(call, flag->name))
        return usage_error(call, err, "--%s is given twice", flag->name);
    call->flags[call->flag_count++] = (varve_property){flag->name, value ? value : ""};
    return VARVE_OK;
}

/* Not "-", a negative number, or SQL that starts with a comment. */
static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1] && !strchr("0123456789", word[1]) &&
           strcspn(word, " \n") >= strcspn(word, "=");
}

varve_status call_parse(struct call *call, int argc, char **argv, varve_error *err)
{
    bool only_arguments = false;

    call->arguments = allocate((size_t)argc, sizeof *call->arguments);
    call->flags = allocate((size_t)argc, sizeof *call->flags);
    for (int at = 1; at < argc; at++) {
        size_t used;

        if (!only_arguments && strcmp(argv[at], "--") == 0) {
            only_arguments = true;
        } else if (!only_arguments && is_flag(argv[at])) {
            TRY(take_flag(call, argv, &at, err));
        } else if (call->verb) {
            call->arguments[call->argument_count++] = argv[at];
        } else {
            TRY(verb_find(call, (const char *const *)argv + at, (size_t)(argc - at), &call->verb,
                          &used, err));
            at += (int)used - 1;
        }
    }
    return VARVE_OK;
}

void call_reset(struct call *call)
{
    if (call->lake)
        varve_lake_close(call->lake);
    free(call->arguments);
    free(call->flags);
}

const char *call_value(const struct call *call, const char *flag)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        if (strcmp(call->flags[i].name, flag) == 0)
            return call->flags[i].value;
    }
    return NULL;
}

const char **call_values(const struct call *call, const char *flag, size_t *count)
{
    const char **values = allocate(call->flag_count, sizeof *values);

    *count = 0;
    for (size_t i = 0; i < call->flag_count; i++) {
        if (strcmp(call->flags[i].name, flag) == 0)
            values[(*count)++] = call->flags[i].value;
    }
    return values;
}

varve_status call_count(struct call *call, const char *flag, uint64_t *out, varve_error *err)
{
    const char *value = call_value(call, flag);

    if (!value)
        return VARVE_OK;
    errno = 0;
    *out = strtoull(value, NULL, 10);
    if (errno || !*value || value[strspn(value, "0123456789")])
        return usage_error(call, err, "--%s needs a whole number, not '%s'", flag, value);
    return VARVE_OK;
}

void settings_add(struct settings *settings, const char *name, const char *value)
{
    settings->items =
        must_have(reallocarray(settings->items, settings->count + 1, sizeof *settings->items));
    settings->items[settings->count++] = (varve_property){must_have(strdup(name)), value};
}

void settings_reset(struct settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        free((char *)settings->items[i].name);
    free(settings->items);
    *settings = (struct settings){0};
}

varve_status call_settings(struct call *call, const char *flag, struct settings *settings,
                           varve_error *err)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        const char *pair = call->flags[i].value;
        const size_t length = strcspn(pair, "=");

        if (strcmp(call->flags[i].name, flag) != 0)
            continue;
        /* The text is not repeated, since it may be a secret. */
        if (length == 0 || !pair[length])
            return usage_error(call, err, "--%s needs NAME=VALUE", flag);

        char *name = must_have(strndup(pair, length));
        settings_add(settings, name, pair + length + 1);
        free(name);
    }
    return VARVE_OK;
}

static int64_t fixed_clock(void *context)
{
    return *(const int64_t *)context;
}

varve_status call_open_lake_at(struct call *call, const char *location, const char *catalog,
                               varve_lake **out, varve_error *err)
{
    struct settings settings = {0};
    varve_status rc = call_settings(call, "option", &settings, err);

    if (catalog)
        settings_add(&settings, "catalog", catalog);

    const varve_lake_options options = {.struct_size = sizeof options,
                                        .settings = settings.items,
                                        .setting_count = settings.count,
                                        .now_us = call_has(call, "now") ? fixed_clock : NULL,
                                        .clock_context = &call->now_us};
    if (rc == VARVE_OK)
        rc = varve_lake_open(location, &options, out, err);
    settings_reset(&settings);
    return rc;
}

varve_status call_open_lake(struct call *call, varve_error *err)
{
    const char *location = call_value(call, "warehouse");
    const char *from_environment = getenv("VARVE_WAREHOUSE");
    const char *now = call_value(call, "now");

    if (!location)
        location = from_environment && *from_environment ? from_environment : "warehouse";
    if (now && varve_parse_time(now, &call->now_us, err) != VARVE_OK)
        return usage_error(call, err, "--now: %s", err->message);
    return call_open_lake_at(call, location, call_value(call, "catalog"), &call->lake, err);
}

varve_status call_open_table(const struct call *call, const char *name, varve_table **out,
                             varve_error *err)
{
    const varve_status rc = varve_table_open(call->lake, name, out, err);
    char **names = NULL;
    size_t count = 0;

    if (rc != VARVE_NOT_FOUND || varve_lake_tables(call->lake, &names, NULL) != VARVE_OK)
        return rc;
    while (names[count])
        count++;

    const char *near = varve_suggest(name, (const char *const *)names, count);
    const size_t length = strlen(err->message);
    if (near && strcmp(near, name) != 0)
        (void)snprintf(err->message + length, sizeof err->message - length, "; did you mean %s?",
                       near);
    varve_free(names);
    return rc;
}

bool call_names_view(const struct call *call)
{
    varve_kind kind;

    return varve_lake_find(call->lake, call->arguments[0], &kind, NULL) == VARVE_OK &&
           kind == VARVE_KIND_VIEW;
}

varve_status with_table(struct call *call, table_fn fn, varve_error *err)
{
    varve_table *table;

    TRY(call_open_table(call, call->arguments[0], &table, err));
    const varve_status rc = fn(call, table, err);
    varve_table_close(table);
    return rc;
}
