/* import and append. */
#include <stdlib.h>

#include "cli/render/grid.h"
#include "cli/render/report.h"
#include "cli/terminal.h"
#include "cli/verb/contract_flags.h"

static void say_loaded(const json_t *table)
{
    const char *name = report_string(table, "table");
    const uint64_t rows = report_count(table, "rows");
    const uint64_t files = report_count(table, "files");
    const uint64_t superseded = report_count(table, "rows_superseded");
    char row_text[VARVE_TEXT_SIZE];
    char replaced[VARVE_TEXT_SIZE];
    char size[VARVE_TEXT_SIZE];

    if (json_is_true(json_object_get(table, "duplicate"))) {
        say("%s has this batch already; nothing was added.", name);
        return;
    }
    if (json_object_get(table, "rows_inserted")) {
        const uint64_t inserted = report_count(table, "rows_inserted");

        say("Merged into %s: %s row%s updated, %s added.", name,
            with_commas(rows - inserted, row_text), plural(rows - inserted),
            with_commas(inserted, replaced));
        return;
    }
    varve_format_size(report_count(table, "bytes"), size);
    say("%s %s: %s row%s in %zu file%s (%s), %s replaced by dedup.",
        json_is_true(json_object_get(table, "created")) ? "Created" : "Appended to", name,
        with_commas(rows, row_text), plural(rows), (size_t)files, plural(files), size,
        with_commas(report_count(table, "rows_replaced") + superseded, replaced));
    if (superseded)
        say("Rows with the key of a row that the table had: %s. One of each pair was kept.",
            with_commas(superseded, row_text));
    if (report_count(table, "rows_unchanged"))
        say("Rows that changed nothing, and were not stored again: %s.",
            with_commas(report_count(table, "rows_unchanged"), row_text));
}

static void show_input(const json_t *input)
{
    const char *delimiter = report_string(input, "delimiter");
    const char *encoding = report_string(input, "encoding");

    say("%s: %s%s%s", report_string(input, "file"), report_string(input, "format"),
        *encoding ? " in " : "", encoding);
    if (*delimiter)
        say("  delimiter '%s', header on line %zu", *delimiter == '\t' ? "\\t" : delimiter,
            (size_t)report_count(input, "header_line"));
}

/* The columns, with their types and then the first rows beneath them. */
static void show_preview(const json_t *table)
{
    static const char *const headings[] = {"name", "type"};
    const json_t *schema = json_object_get(table, "schema");
    const json_t *rows = json_object_get(table, "preview");
    const size_t width = json_array_size(schema);
    struct grid grid;

    grid_init(&grid, width);
    for (size_t i = 0; i < 2 * width; i++)
        grid_add_string(&grid,
                        report_string(json_array_get(schema, i % width), headings[i / width]));
    for (size_t i = 0; i < json_array_size(rows) * width; i++) {
        const json_t *cell = json_array_get(json_array_get(rows, i / width), i % width);

        grid_add(&grid, json_is_string(cell) ? json_string_value(cell) : "",
                 json_string_length(cell));
    }

    const size_t hidden = grid_finish(&grid);
    if (hidden)
        say("%zu more column%s; --json shows all.", hidden, plural(hidden));
}

static void show_rehearsal(const json_t *table)
{
    const uint64_t rows = report_count(table, "rows");
    char row_text[VARVE_TEXT_SIZE];

    printf("Would %s %s from %s row%s.\n",
           json_is_true(json_object_get(table, "created")) ? "create" : "append to",
           report_string(table, "table"), with_commas(rows, row_text), plural(rows));
    report_print(json_object_get(table, "contract"));
    putchar('\n');
    show_preview(table);
    putchar('\n');
}

static void show_report(const struct call *call, const json_t *report)
{
    const json_t *inputs = json_object_get(report, "inputs");
    const json_t *notes = json_object_get(report, "notes");
    const json_t *tables = json_object_get(report, "tables");

    for (size_t i = 0; i < json_array_size(inputs) && !call_has(call, "json"); i++)
        show_input(json_array_get(inputs, i));
    for (size_t i = 0; i < json_array_size(notes); i++)
        say("%s", json_string_value(json_array_get(notes, i)));
    if (call_has(call, "json"))
        report_print_json(report);
    for (size_t i = 0; i < json_array_size(tables) && !call_has(call, "json"); i++)
        (call_has(call, "dry-run") ? show_rehearsal : say_loaded)(json_array_get(tables, i));
}

static void show_commit(void *context, const char *text)
{
    json_t *report = json_loads(text, JSON_ALLOW_NUL, NULL);

    if (report)
        show_report(context, report);
    json_decref(report);
    (void)fflush(stdout);
}

static varve_status read_follow(struct call *call, varve_import_options *options, varve_error *err)
{
    const char *every = call_value(call, "every");

    if (!call_has(call, "follow"))
        return every ? usage_error(call, err, "--every needs --follow") : VARVE_OK;
    if (varve_parse_duration(every ? every : "5s", &options->follow_every_us, NULL) != VARVE_OK ||
        !options->follow_every_us)
        return usage_error(call, err, "--every needs a duration such as 5s, not '%s'", every);
    options->on_commit = show_commit;
    options->on_commit_context = call;
    return VARVE_OK;
}

static varve_status read_options(struct call *call, varve_import_options *options, varve_error *err)
{
    uint64_t header_line = 0;

    TRY(call_count(call, "header-line", &header_line, err));
    *options = (varve_import_options){
        .struct_size = sizeof *options,
        .dry_run = call_has(call, "dry-run"),
        .format = call_value(call, "format"),
        .timezone = call_value(call, "timezone"),
        .time_format = call_value(call, "time-format"),
        .time_unit = call_value(call, "time-unit"),
        .rejects_path = call_value(call, "rejects"),
        .batch_id = call_value(call, "batch-id"),
        .maintain = call_has(call, "no-maintain") ? VARVE_NO : VARVE_UNSET,
        .delimiter = call_value(call, "delimiter"),
        .decimal = call_value(call, "decimal"),
        .encoding = call_value(call, "encoding"),
        .header_line = header_line < UINT32_MAX ? (uint32_t)header_line : UINT32_MAX,
        .no_header = call_has(call, "no-header"),
        .raw = call_has(call, "raw"),
        .clock_change = call_value(call, "clock-change"),
        .add_columns = call_has(call, "add-columns"),
        .keep_ingest_time = call_has(call, "keep-ingest-time"),
        .merge = call_has(call, "merge"),
        .truncate_times = call_has(call, "truncate-times"),
    };
    return read_follow(call, options, err);
}

static varve_status load(struct call *call, bool must_exist, varve_error *err)
{
    struct settings settings = {0};
    varve_import_options options;
    json_t *report = NULL;
    char *text;

    TRY(read_options(call, &options, err));

    const char **nulls = call_values(call, "null", &options.null_count);
    varve_status rc = contract_flags_read(call, &settings, err);
    options.settings = settings.items;
    options.setting_count = settings.count;
    options.must_exist = must_exist;
    options.nulls = nulls;
    options.progress = progress_begin();
    if (options.follow_every_us)
        progress_end(); /* A bar would be torn by the report of each commit. */
    if (rc == VARVE_OK)
        rc = varve_import_files(call->lake, call->arguments[0], call->arguments + 1,
                                call->argument_count - 1, &options, &text, err);
    progress_end();
    if (rc == VARVE_OK)
        rc = report_parse(text, &report, err);
    if (rc == VARVE_OK && !options.follow_every_us)
        show_report(call, report);
    json_decref(report);
    settings_reset(&settings);
    free(nulls);
    return rc;
}

static varve_status run_import(struct call *call, varve_error *err)
{
    return load(call, false, err);
}

static varve_status run_append(struct call *call, varve_error *err)
{
    return load(call, true, err);
}

static const struct flag load_flags[] = {
    {"format", "parquet|csv|json|line", "The kind of file, where it cannot be detected"},
    {"timezone", "ZONE", "The zone of times that have no offset, such as Europe/Berlin"},
    {"clock-change", "before|after", "The offset of times that the clocks showed twice or skipped"},
    {"time-format", "FORMAT",
     "How times are written: dmy, mdy or a pattern such as %d/%m/%y %H:%M"},
    {"time-unit", "s|ms|us|ns", "The unit of times that are numbers"},
    {"truncate-times", NULL, "Drop digits finer than a microsecond instead of failing"},
    {"keep-ingest-time", NULL, "Store the _ingest_ts that the rows bring, not the present time"},
    {"delimiter", "CHAR", "What separates the fields of CSV; 'tab' for a tab"},
    {"decimal", "point|comma", "The decimal mark in CSV"},
    {"encoding", "NAME", "The encoding of text, such as utf-16le, windows-1250 or shift_jis"},
    {"header-line", "N", "The line of CSV that has the column names"},
    {"no-header", NULL, "The first row of CSV has values, not names"},
    {"raw", NULL, "Keep the apostrophe before a formula in CSV"},
    {"null", "VALUE", "One more spelling of null", true},
    {"rejects", "FILE", "Load the good rows, and add the others to this file with reasons"},
    {"merge", NULL, "Update the rows that have these keys, keeping the columns left out"},
    {"add-columns", NULL, "Add columns that the table lacks"},
    {"follow", NULL, "Read an endless standard input, committing as it goes"},
    {"every", "DURATION", "How often --follow commits; 5s by default"},
    {"batch-id", "ID", "Do nothing if the table has seen this id"},
    {"no-maintain", NULL, "Skip maintenance afterwards"},
    {"dry-run", NULL, "Show what was detected, and load nothing"},
    {0},
};

const struct verb import_verb = {
    .name = "import",
    .arguments = "TABLE FILE...",
    .summary = "Load files, creating the table if it is missing",
    .examples = "varve import plant.temp export.csv --time-column timestamp --series-key sensor\n"
                "varve import plant.temp export.csv --timezone Europe/Berlin --dry-run\n"
                "zcat metrics.lp.gz | varve import telegraf -",
    .min_arguments = 2,
    .max_arguments = MANY,
    .flags = {load_flags, contract_flags, json_flags},
    .run = run_import,
};

const struct verb append_verb = {
    .name = "append",
    .arguments = "TABLE FILE...",
    .summary = "Load files into a table that exists",
    .examples = "varve append plant.temp today.parquet --batch-id gateway-7/1042\n"
                "tail -F metrics.lp | varve append telegraf - --follow --every 10s",
    .min_arguments = 2,
    .max_arguments = MANY,
    .flags = {load_flags, contract_flags, json_flags},
    .run = run_append,
};
