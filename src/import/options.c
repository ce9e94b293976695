/* Checks the caller's options and turns their text into values. */
#include "base/sized.h"
#include "import/import.h"

struct choice {
    const char *text;
    int value;
};

/* Leaves `*out` zero if `text` is NULL. */
static varve_status choose(const char *flag, const char *text, const struct choice *choices,
                           const char *expected, int *out, varve_error *err)
{
    *out = 0;
    if (!text)
        return VARVE_OK;
    for (; choices->text; choices++) {
        if (ascii_is_word(slice_of_text(text), choices->text)) {
            *out = choices->value;
            return VARVE_OK;
        }
    }
    return error_set(err, VARVE_INVALID, "%s must be %s, not '%s'", flag, expected, text);
}

/* What is called Latin-1 mostly has the further signs of Windows, as has Shift JIS, whose strict
 * form lacks the backslash and the tilde. */
static const char *usual_encoding_name(const char *name)
{
    const struct slice text = slice_of_text(name);

    if (ascii_is_word(text, ENCODING_UTF8) || ascii_is_word(text, "utf8"))
        return ENCODING_UTF8;
    if (ascii_is_word(text, "shift_jis") || ascii_is_word(text, "shift-jis") ||
        ascii_is_word(text, "sjis"))
        return "cp932";
    return ascii_is_word(text, "latin1") ? ENCODING_WESTERN : name;
}

static varve_status read_choices(const varve_import_options *given, struct text_options *out,
                                 varve_error *err)
{
    static const struct choice formats[] = {{"csv", FORMAT_CSV},         {"tsv", FORMAT_CSV},
                                            {"json", FORMAT_JSON},       {"jsonl", FORMAT_JSON},
                                            {"line", FORMAT_LINE},       {"lp", FORMAT_LINE},
                                            {"parquet", FORMAT_PARQUET}, {0}};
    static const struct choice marks[] = {
        {".", '.'}, {"point", '.'}, {",", ','}, {"comma", ','}, {0}};
    static const struct choice sides[] = {
        {"before", CLOCK_CHANGE_BEFORE}, {"after", CLOCK_CHANGE_AFTER}, {0}};
    int value;

    TRY(choose("--clock-change", given->clock_change, sides, "before or after", &value, err));
    out->clock_change = (enum clock_change)value;
    TRY(choose("--format", given->format, formats, "parquet, csv, json or line", &value, err));
    out->format = (enum text_format)value;
    out->encoding = given->encoding ? usual_encoding_name(given->encoding) : NULL;
    TRY(choose("--decimal", given->decimal, marks, "'.' or ','", &value, err));
    out->decimal_mark = (char)value;
    return VARVE_OK;
}

static varve_status read_delimiter(const char *text, char *out, varve_error *err)
{
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
        text = "\t";
    if (strlen(text) != 1 || (uint8_t)*text >= 0x80 || strchr("\"\r\n", *text))
        return error_set(err, VARVE_INVALID,
                         "--delimiter must be 'tab' or one ASCII character, not '%s'", text);
    *out = *text;
    return VARVE_OK;
}

static varve_status read_joined_time(struct importer *importer, varve_error *err)
{
    const varve_import_options *given = &importer->options;
    const char *time = settings_get(given->settings, given->setting_count, "time-column");
    const char *comma = time ? strchr(time, ',') : NULL;

    if (!comma)
        return VARVE_OK;
    importer->date_column = arena_copy(&importer->arena, time, (size_t)(comma - time));
    importer->clock_column = comma + 1;
    return importer->date_column ? VARVE_OK : error_no_memory(err);
}

static varve_status check_lists(const varve_import_options *given, varve_error *err)
{
    if (given->merge && (given->keep_ingest_time || given->follow_every_us))
        return error_set(err, VARVE_INVALID, "--merge and --%s rule each other out",
                         given->keep_ingest_time ? "keep-ingest-time" : "follow");
    for (size_t i = 0; i < given->setting_count; i++) {
        if (!given->settings || !given->settings[i].name)
            return error_set(err, VARVE_INVALID, "a setting has no name");
    }
    for (size_t i = 0; i < given->null_count; i++) {
        if (!given->nulls || !given->nulls[i])
            return error_set(err, VARVE_INVALID, "a spelling of null is missing");
    }
    return VARVE_OK;
}

varve_status importer_init(struct importer *importer, const struct upkeep *upkeep, const char *name,
                           const varve_import_options *options, varve_error *err)
{
    const varve_import_options *given = &importer->options;
    struct text_options *text = &importer->text;
    struct store *store = warehouse_store(upkeep->warehouse);

    *importer = (struct importer){*upkeep, store, store_runtime(store), name};
    TRY(options_read(options, &importer->options, sizeof importer->options, err));
    TRY(check_lists(given, err));
    *text = (struct text_options){
        .header_line = given->header_line,
        .no_header = given->no_header,
        .raw = given->raw,
        .nulls = given->nulls,
        .null_count = given->null_count,
        .keeps_wall_clock = given->keep_wall_clock != 0,
        .truncate_times = given->truncate_times,
        .skips_bad_rows = given->rejects_path != NULL,
    };
    if (given->no_header && given->header_line)
        return error_set(err, VARVE_INVALID, "give --header-line or --no-header, not both");
    TRY(read_choices(given, text, err));
    if (given->delimiter)
        TRY(read_delimiter(given->delimiter, &text->delimiter, err));
    TRY(text_options_set_times(text, &importer->arena, given->time_unit, given->time_format,
                               given->timezone, err));
    return read_joined_time(importer, err);
}

void importer_reset(struct importer *importer)
{
    if (importer->rejects)
        (void)fclose(importer->rejects); /* It is unbuffered. */
    arena_reset(&importer->arena);
}
