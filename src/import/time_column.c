/* What the time column of CSV or JSON takes from outside its own values: a time of day from
 * another column, and a zone from its name. */
#include "base/mem.h"
#include "import/import.h"
#include "table/settings/settings.h"
#include "text/infer/infer.h"
#include "text/names.h"
#include "text/time/choice.h"

static int find_column(const struct evidence *sheet, const char *name)
{
    return names_find_key(&sheet->names, slice_of_text(name));
}

static const char *column_name(struct import *import, int position)
{
    const struct slice name =
        intern_key(&import->survey.root.members[0]->names, (uint32_t)position);

    return arena_copy(&import->arena, name.data, name.length);
}

static varve_status join(struct import *import, struct table_load *load, int dates, int clocks,
                         const char *name, varve_error *err)
{
    struct text_options *text = &import->text;

    text->joined =
        (struct time_join){column_name(import, dates), column_name(import, clocks), name};
    if (!text->joined.dates || !text->joined.clocks)
        return error_no_memory(err);

    /* In one piece of a feed, 15 may be an hour or the minutes after midnight. */
    if (!text->time_pattern && !import->importer->options.follow_every_us)
        text->joined.digits = clock_digits(import->survey.root.members[0]->members[clocks]);
    return table_load_set(load, "time-column", name, err);
}

static varve_status join_as_told(struct import *import, struct table_load *load, varve_error *err)
{
    const struct importer *importer = import->importer;
    const struct evidence *sheet = import->survey.root.members[0];
    const char *known = load->state ? load->state->contract.time_column : NULL;
    const int dates = find_column(sheet, importer->date_column);
    const int clocks = find_column(sheet, importer->clock_column);

    if (clocks < 0 && setting_text_is_none(importer->clock_column))
        return table_load_set(load, "time-column", importer->date_column, err);
    if (dates < 0 || clocks < 0 || dates == clocks)
        return error_set(err, VARVE_NOT_FOUND, "--time-column: there is no column '%s'",
                         dates < 0 ? importer->date_column : importer->clock_column);
    return join(import, load, dates, clocks, known ? known : JOINED_TIME_COLUMN, err);
}

/* The sheet's one column of dates, or -1. */
static int find_only_dates(const struct evidence *sheet)
{
    int found = -1;

    for (uint32_t i = 0; i < sheet->names.count; i++) {
        if (!time_holds_dates(sheet->members[i]))
            continue;
        if (found >= 0)
            return -1;
        found = (int)i;
    }
    return found;
}

/* The column that would be the time by itself, or -1. `name` is the time column's, or NULL. */
static int find_dates(const struct evidence *sheet, const char *name)
{
    int found = name ? find_column(sheet, name) : -1;

    if (!name && time_choose_column(sheet, &found, NULL) != VARVE_OK)
        return -1;
    if (found < 0)
        return name && strcmp(name, JOINED_TIME_COLUMN) == 0 ? find_only_dates(sheet) : -1;

    /* "Time" is often the name of the other half. */
    const struct evidence *column = sheet->members[found];
    if (tally_is_mostly(&column->tally, SHAPE_BIT(SHAPE_CLOCK)) || clock_is_resembled(column) ||
        clock_digits(column))
        return find_only_dates(sheet);
    return time_holds_dates(column) ? found : -1;
}

/* Columns that the table has, or that its key is to have, hold values of their own. */
static varve_status mark_spoken_for(struct import *import, const struct table_load *load,
                                    const char *time_column, bool **out, varve_error *err)
{
    static const char *const keys[] = {"series-key", "dedup-key"};
    const struct evidence *sheet = import->survey.root.members[0];
    struct placement place;

    TRY(ARENA_NEW(&import->arena, *out, sheet->names.count, err));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct name_list key;

        TRY(table_load_get_list(import, load, keys[i], &key, err));
        for (uint32_t j = 0; j < sheet->names.count; j++)
            (*out)[j] |= names_is_one_of(intern_key(&sheet->names, j), key.names, key.count);
    }
    if (!load->state)
        return VARVE_OK;
    TRY(infer_placement(&import->arena, sheet, load->state->schema, NULL, NULL, &place, err));
    for (uint32_t i = 0; i < sheet->names.count; i++)
        (*out)[i] |= place.matches[i] >= 0 && strcmp(place.names[i], time_column) != 0;
    return VARVE_OK;
}

varve_status import_find_time_pair(struct import *import, struct table_load *load, varve_error *err)
{
    const struct evidence *sheet = import->survey.root.members[0];
    const char *given = settings_get(load->settings, load->setting_count, "time-column");
    const char *name = load->state ? load->state->contract.time_column : given;
    bool *is_spoken_for;
    int clocks;

    if (import->importer->date_column)
        return join_as_told(import, load, err);
    if (name ? setting_text_is_none(name) : load->state != NULL)
        return VARVE_OK;

    const int dates = find_dates(sheet, name);
    if (dates < 0)
        return VARVE_OK;
    TRY(mark_spoken_for(import, load, name, &is_spoken_for, err));

    const varve_status rc = clock_choose_column(sheet, dates, is_spoken_for, &clocks, err);
    if (rc != VARVE_OK)
        error_prefix(err, "%s", import->files[0].input.name);
    if (rc != VARVE_OK || clocks < 0)
        return rc;

    /* A name that the caller gave is spelled as the file has it. */
    if (!load->state && name && find_column(sheet, name) == dates)
        name = column_name(import, dates);
    else if (!name)
        name = JOINED_TIME_COLUMN;
    if (load->state && given && find_column(sheet, given) != dates &&
        !names_alike(slice_of_text(given), slice_of_text(name)))
        return VARVE_OK;
    TRY(join(import, load, dates, clocks, name, err));
    return notes_add(&import->notes, err,
                     "Columns '%s' and '%s' are joined into the time column '%s'.",
                     import->text.joined.dates, import->text.joined.clocks, name);
}

/* As in "Time (GMT+02:00)". */
static struct slice find_named_offset(const char *name)
{
    for (const char *at = name; *at; at++) {
        struct cursor in = cursor_of(slice_of_text(at));
        int32_t offset;

        if ((strncmp(at, "GMT", 3) == 0 || strncmp(at, "UTC", 3) == 0) &&
            moment_take_offset(&in, &offset) && offset)
            return slice_of(at, (size_t)((const char *)in.at - at));
    }
    return (struct slice){0};
}

/* CET, PST, AEDT and MESZ. Most stand for several offsets, or are written all year round. */
static bool is_abbreviation(const char *word)
{
    const size_t length = strlen(word);

    return length >= 3 && length <= 4 && strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length &&
           strchr("TZ", word[length - 1]) && strcmp(word, "GMT") != 0;
}

static varve_status take_named_zone(struct import *import, const char *name, varve_error *err)
{
    const char *bracket = strpbrk(name, "([");
    struct slice text = find_named_offset(name);
    const bool is_offset = text.length > 0;

    if (!is_offset && bracket)
        text = ascii_trim(slice_of(bracket + 1, strcspn(bracket + 1, ")]")));
    if (!text.length || import->text.zone)
        return VARVE_OK;

    const char *zone = arena_copy(&import->arena, text.data, text.length);
    if (!zone)
        return error_no_memory(err);
    if (is_abbreviation(zone))
        return error_set(err, VARVE_INVALID,
                         "the times of '%s' are in %s, which may or may not follow summer time; "
                         "give --timezone, as a name such as Europe/Berlin or an offset",
                         name, zone);
    if (!is_offset && !strchr(zone, '/'))
        return VARVE_OK;

    /* It may be "dd/mm/yyyy". */
    const varve_status rc = zone_load(&import->arena, zone, &import->text.zone, err);
    if (rc != VARVE_OK)
        return is_offset || rc == VARVE_NO_MEMORY ? rc : VARVE_OK;
    return notes_add(&import->notes, err,
                     "Times without an offset are read as %s, as the column's name says.", zone);
}

static bool holds_half_days(const struct evidence *column)
{
    static const char *const words[] = {"am", "pm", "a.m.", "p.m."};
    const struct example *example = column->examples[SHAPE_TEXT];

    for (size_t i = 0; example && i < COUNT_OF(words); i++) {
        if (ascii_is_word(ascii_trim(slice_of_text(example->text)), words[i]))
            return true;
    }
    return false;
}

varve_status import_read_around_time(struct import *import, const char *name, varve_error *err)
{
    const struct evidence *sheet = import->survey.root.members[0];
    const struct time_join *joined = &import->text.joined;
    const int times = find_column(sheet, joined->dates ? joined->dates : name);
    const struct tally *tally = times >= 0 ? &sheet->members[times]->tally : NULL;

    if (!tally || !tally->lacks_offset || !tally->has_time_of_day)
        return VARVE_OK;
    for (int i = 0; i < (int)sheet->names.count && !tally->passes_noon; i++) {
        if ((joined->dates || i == times + 1) && !import->text.time_pattern &&
            holds_half_days(sheet->members[i]))
            return error_set(err, VARVE_INVALID,
                             "column '%s' seems to hold the AM and PM of the times; write them in "
                             "one field, or give a pattern with %%H as --time-format",
                             column_name(import, i));
    }
    if (!joined->dates)
        return take_named_zone(import, name, err);
    TRY(take_named_zone(import, joined->clocks, err));
    return take_named_zone(import, joined->dates, err);
}
