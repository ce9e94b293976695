/* The values of settings, to and from text. The stored forms are those that Timelake reads. */
#include <inttypes.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "table/settings/settings.h"

/* Leaves room to add a duration to any time, or take it away, without overflow. */
#define NUMBER_MAX (INT64_MAX / 2)

/* The place of a setting's value in its owner. */
#define FIELD(T, setting, owner) ((T *)((char *)(owner) + (setting)->offset))

enum outcome {
    PARSED,
    MALFORMED,
    OUT_OF_RANGE,
    NO_MEMORY,
};

static enum outcome parse_number(const struct setting *setting, struct slice text, int64_t *out)
{
    const int64_t maximum = setting->maximum ? setting->maximum : NUMBER_MAX;
    uint64_t number;
    int64_t duration_us;

    if (setting->kind == SETTING_COUNT || setting->kind == SETTING_BYTES) {
        if (!(setting->kind == SETTING_COUNT ? uint64_parse : size_parse)(text, &number))
            return MALFORMED;
    } else {
        if (!duration_parse(text, &duration_us) || duration_us > NUMBER_MAX)
            return MALFORMED;
        number = (uint64_t)duration_us;
    }
    if (number < (uint64_t)setting->minimum || number > (uint64_t)maximum)
        return OUT_OF_RANGE;
    *out = (int64_t)number;
    return PARSED;
}

/* "1.2.3", or a bare N for 0.N.0. */
static enum outcome parse_version(struct slice text, struct format_version *out)
{
    uint32_t parts[3];
    size_t count = 0;

    for (size_t start = 0, end = 0; end <= text.length; end++) {
        uint64_t number;

        if (end < text.length && text.data[end] != '.')
            continue;
        if (count == COUNT_OF(parts) ||
            !uint64_parse(slice_of(text.data + start, end - start), &number) || number > UINT32_MAX)
            return MALFORMED;
        parts[count++] = (uint32_t)number;
        start = end + 1;
    }
    if (count == 3)
        *out = (struct format_version){parts[0], parts[1], parts[2]};
    else if (count == 1)
        *out = (struct format_version){0, parts[0], 0};
    else
        return MALFORMED;
    return PARSED;
}

static enum outcome parse_list(struct slice text, struct arena *arena, struct name_list *out)
{
    struct name_list list = {0};
    size_t most = 1;

    for (size_t i = 0; i < text.length; i++)
        most += text.data[i] == ',';
    list.names = arena_alloc(arena, most, sizeof *list.names);
    if (!list.names)
        return NO_MEMORY;
    for (size_t start = 0, end = 0; end <= text.length; end++) {
        if (end < text.length && text.data[end] != ',')
            continue;

        const struct slice item = ascii_trim(slice_of(text.data + start, end - start));

        start = end + 1;
        if (!item.length)
            continue;
        list.names[list.count] = arena_copy(arena, item.data, item.length);
        if (!list.names[list.count++])
            return NO_MEMORY;
    }
    *out = list;
    return PARSED;
}

static enum outcome parse_choice(const struct setting *setting, struct slice text, void *out)
{
    for (const struct setting_choice *choice = setting->choices; choice->text; choice++) {
        if (ascii_is_word(text, choice->text)) {
            memcpy(out, &choice->value, sizeof choice->value);
            return PARSED;
        }
    }
    return MALFORMED;
}

/* `text` is trimmed and not empty. */
static enum outcome parse_value(const struct setting *setting, struct slice text,
                                struct arena *arena, void *owner)
{
    void *field = FIELD(void, setting, owner);

    switch (setting->kind) {
    case SETTING_COLUMN:
        *(const char **)field = arena_copy(arena, text.data, text.length);
        return *(const char **)field ? PARSED : NO_MEMORY;
    case SETTING_LIST:
        return parse_list(text, arena, field);
    case SETTING_BOOL:
        if (!ascii_is_word(text, "true") && !ascii_is_word(text, "false"))
            return MALFORMED;
        *(bool *)field = ascii_is_word(text, "true");
        return PARSED;
    case SETTING_COUNT:
    case SETTING_BYTES:
    case SETTING_DURATION:
        return parse_number(setting, text, field);
    case SETTING_DURATION_OR_OFF:
        if (!ascii_is_word(text, "off"))
            return parse_number(setting, text, field);
        *(int64_t *)field = SETTING_NONE;
        return PARSED;
    case SETTING_CHOICE:
        return parse_choice(setting, text, field);
    case SETTING_VERSION:
        return parse_version(text, field);
    }
    return MALFORMED;
}

/* Settings that take text have no default, so this never allocates. */
static void set_default(const struct setting *setting, void *owner)
{
    if (setting->fallback)
        (void)parse_value(setting, slice_of_text(setting->fallback), NULL, owner);
    else if (setting->kind == SETTING_COLUMN)
        *FIELD(const char *, setting, owner) = NULL;
    else if (setting->kind == SETTING_LIST)
        *FIELD(struct name_list, setting, owner) = (struct name_list){0};
    else if (setting->kind == SETTING_CHOICE)
        memset(FIELD(void, setting, owner), 0, sizeof(int));
    else
        *FIELD(int64_t, setting, owner) = SETTING_NONE;
}

void settings_set_defaults(enum setting_scope scope, void *owner)
{
    size_t count;
    const struct setting *settings = settings_list(&count);

    for (size_t i = 0; i < count; i++) {
        if (settings[i].scope == scope)
            set_default(&settings[i], owner);
    }
}

static varve_status report(enum outcome outcome, const struct setting *setting, const char *name,
                           struct slice text, varve_error *err)
{
    struct buf syntax = {0};

    if (outcome == PARSED)
        return VARVE_OK;
    if (outcome == NO_MEMORY)
        return error_no_memory(err);
    setting_format_syntax(setting, &syntax);

    varve_status rc = buf_check(&syntax, err);

    if (rc == VARVE_OK)
        rc = error_set(err, VARVE_INVALID, "%s must be %s, not \"%.*s\"", name, buf_text(&syntax),
                       SLICE_ARGS(text));
    buf_reset(&syntax);
    return rc;
}

/* A person may write months, which the stored form lacks, but not the M that it has. */
static varve_status parse_typed_duration(const struct setting *setting, struct slice text,
                                         void *owner, varve_error *err)
{
    struct slice stored = text;
    char plain[TIME_TEXT_SIZE];
    int64_t duration_us;

    if (duration_is_ambiguous(text))
        return error_set(err, VARVE_INVALID, "%s cannot be \"%.*s\": " DURATION_AMBIGUOUS,
                         setting->name, SLICE_ARGS(text));
    if (duration_parse_typed(text, &duration_us))
        stored = slice_of(plain, duration_format(duration_us, plain));
    return report(parse_value(setting, stored, NULL, owner), setting, setting->name, text, err);
}

bool setting_text_is_none(const char *text)
{
    return text && ascii_is_word(ascii_trim(slice_of_text(text)), "none");
}

varve_status setting_parse(const struct setting *setting, const char *text, struct arena *arena,
                           void *owner, varve_error *err)
{
    const struct slice value = ascii_trim(slice_of_text(text ? text : ""));
    const bool takes_text = setting->kind == SETTING_COLUMN || setting->kind == SETTING_LIST;

    if (!text || (takes_text && !value.length) ||
        (!setting->fallback && setting_text_is_none(text))) {
        set_default(setting, owner);
        return VARVE_OK;
    }
    if (setting->kind == SETTING_DURATION || setting->kind == SETTING_DURATION_OR_OFF)
        return parse_typed_duration(setting, value, owner, err);
    return report(parse_value(setting, value, arena, owner), setting, setting->name, value, err);
}

varve_status setting_load(const struct setting *setting, const char *text, struct arena *arena,
                          void *owner, varve_error *err)
{
    const struct slice value = ascii_trim(slice_of_text(text ? text : ""));

    if (value.length) {
        const enum outcome outcome = parse_value(setting, value, arena, owner);

        if (outcome != OUT_OF_RANGE && !(outcome == MALFORMED && setting->lenient))
            return report(outcome, setting, setting->property, value, err);
    }
    set_default(setting, owner);
    return VARVE_OK;
}

static int choice_value(const struct setting *setting, const void *owner)
{
    int value;

    memcpy(&value, FIELD(const void, setting, owner), sizeof value);
    return value;
}

bool setting_has_value(const struct setting *setting, const void *owner)
{
    switch (setting->kind) {
    case SETTING_COLUMN:
        return *FIELD(const char *, setting, owner) != NULL;
    case SETTING_LIST:
        return FIELD(const struct name_list, setting, owner)->count > 0;
    case SETTING_COUNT:
    case SETTING_BYTES:
    case SETTING_DURATION:
        return *FIELD(const int64_t, setting, owner) != SETTING_NONE;
    case SETTING_CHOICE:
        return choice_value(setting, owner) != 0;
    default:
        return true;
    }
}

const char *setting_choice_text(const struct setting *setting, int value)
{
    const struct setting_choice *choice = setting->choices;

    while (choice->text && choice->value != value)
        choice++;
    return choice->text ? choice->text : "none";
}

static void format_duration(int64_t duration_us, struct buf *out)
{
    char text[TIME_TEXT_SIZE] = "off";

    if (duration_us != SETTING_NONE)
        duration_format(duration_us, text);
    buf_put_text(out, text);
}

static void format_list(const struct name_list *list, struct buf *out)
{
    for (size_t i = 0; i < list->count; i++)
        buf_put_format(out, "%s%s", i ? "," : "", list->names[i]);
}

static void format_version(const struct format_version *version, struct buf *out)
{
    buf_put_format(out, "%" PRIu32 ".%" PRIu32 ".%" PRIu32, version->major, version->minor,
                   version->patch);
}

void setting_format(const struct setting *setting, const void *owner, struct buf *out)
{
    const void *field = FIELD(const void, setting, owner);

    if (!setting_has_value(setting, owner))
        return;
    switch (setting->kind) {
    case SETTING_COLUMN:
        buf_put_text(out, *(const char *const *)field);
        break;
    case SETTING_LIST:
        format_list(field, out);
        break;
    case SETTING_BOOL:
        buf_put_text(out, *(const bool *)field ? "true" : "false");
        break;
    case SETTING_COUNT:
    case SETTING_BYTES:
        buf_put_format(out, "%" PRId64, *(const int64_t *)field);
        break;
    case SETTING_DURATION:
    case SETTING_DURATION_OR_OFF:
        format_duration(*(const int64_t *)field, out);
        break;
    case SETTING_CHOICE:
        buf_put_text(out, setting_choice_text(setting, choice_value(setting, owner)));
        break;
    case SETTING_VERSION:
        format_version(field, out);
        break;
    }
}

varve_status setting_text(const struct setting *setting, const void *owner, struct arena *arena,
                          const char **out, varve_error *err)
{
    struct buf text = {0};
    varve_status rc = VARVE_OK;

    *out = NULL;
    if (!setting_has_value(setting, owner))
        return VARVE_OK;
    setting_format(setting, owner, &text);
    if (!text.failed)
        *out = arena_copy(arena, text.data, text.length);
    if (!*out)
        rc = error_no_memory(err);
    buf_reset(&text);
    return rc;
}

static void format_choices(const struct setting_choice *choices, struct buf *out)
{
    const struct setting_choice *last = choices;

    while (last[1].text)
        last++;
    for (const struct setting_choice *choice = choices; choice->text; choice++) {
        if (choice > choices && choice->value == choice[-1].value)
            continue;
        if (choice > choices)
            buf_put_text(out, choice->value == last->value ? " or " : ", ");
        buf_put_text(out, choice->text);
    }
}

static void format_duration_syntax(const struct setting *setting, struct buf *out)
{
    char least[TIME_TEXT_SIZE];

    if (setting->minimum >= US_PER_SECOND) {
        duration_format(setting->minimum, least);
        buf_put_format(out, "a duration of at least %s", least);
    } else {
        buf_put_format(out, "a duration%s such as 30s, 12h or 90d",
                       setting->minimum ? " above zero" : "");
    }
    buf_put_text(out, setting->kind == SETTING_DURATION ? "" : ", or off");
}

static void format_range(const struct setting *setting, struct buf *out)
{
    if (setting->minimum)
        buf_put_format(out, " from %" PRId64, setting->minimum);
    if (setting->maximum)
        buf_put_format(out, " to %" PRId64, setting->maximum);
}

void setting_format_syntax(const struct setting *setting, struct buf *out)
{
    switch (setting->kind) {
    case SETTING_COLUMN:
        buf_put_text(out, "a column");
        break;
    case SETTING_LIST:
        buf_put_text(out, "names joined by commas");
        break;
    case SETTING_BOOL:
        buf_put_text(out, "true or false");
        break;
    case SETTING_COUNT:
        buf_put_text(out, "a whole number");
        format_range(setting, out);
        break;
    case SETTING_BYTES:
        buf_put_text(out, "a size in bytes");
        format_range(setting, out);
        buf_put_text(out, ", such as 64MiB");
        break;
    case SETTING_DURATION:
    case SETTING_DURATION_OR_OFF:
        format_duration_syntax(setting, out);
        break;
    case SETTING_CHOICE:
        format_choices(setting->choices, out);
        break;
    case SETTING_VERSION:
        buf_put_text(out, "a version such as 0.3.0");
        break;
    }
}
