#include "cli/render/report.h"

#include <stdlib.h>

#include "cli/render/escape.h"
#include "cli/render/grid.h"
#include "cli/terminal.h"

varve_status report_parse(char *text, json_t **out, varve_error *err)
{
    json_error_t problem;

    *out = json_loads(text, JSON_ALLOW_NUL, &problem);
    varve_free(text);
    return *out ? VARVE_OK : fail(err, VARVE_CORRUPT, "read a report: %s", problem.text);
}

void report_print_json(const json_t *report)
{
    json_dumpf(report, stdout, JSON_INDENT(2) | (terminal_width(stdout) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
}

const char *report_string(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));

    return value ? value : "";
}

uint64_t report_count(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static bool is_empty(const json_t *value)
{
    const char *key;
    json_t *member;

    json_object_foreach((json_t *)value, key, member)
    {
        if (!is_empty(member))
            return false;
    }
    return !value || json_is_null(value) || json_is_object(value) ||
           (json_is_array(value) && json_array_size(value) == 0);
}

static bool is_table(const json_t *value)
{
    return json_object_size(json_array_get(value, 0)) > 0;
}

static void add_integer(struct text *out, const char *key, json_int_t value)
{
    char text[VARVE_TEXT_SIZE];

    if (value >= 0 && strstr(key, "bytes"))
        text_add(out, text, varve_format_size((uint64_t)value, text));
    else if (value >= 0 && strstr(key, "rows"))
        text_add_string(out, with_commas((uint64_t)value, text));
    else
        text_add_format(out, "%" JSON_INTEGER_FORMAT, value);
}

static void add_value(struct text *out, const char *key, const json_t *value)
{
    char text[VARVE_TEXT_SIZE];

    if (json_is_string(value)) {
        text_add(out, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        add_integer(out, key, json_integer_value(value));
    } else if (json_is_real(value)) {
        text_add(out, text, varve_format_double(json_real_value(value), text));
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            text_add_string(out, i ? ", " : "");
            add_value(out, key, json_array_get(value, i));
        }
    } else if (!is_empty(value)) {
        char *dumped = must_have(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));

        text_add_string(out, dumped);
        free(dumped);
    }
}

static void print_table(const json_t *rows)
{
    json_t *columns = must_have(json_object());
    struct text cell = {0};
    struct grid grid;
    const char *key;
    json_t *first;

    for (size_t row = 0; row < json_array_size(rows); row++)
        json_object_update_missing(columns, json_array_get(rows, row));
    grid_init(&grid, json_object_size(columns));
    json_object_foreach(columns, key, first)
    {
        grid.columns[grid.next_column].align_right = json_is_number(first);
        grid_add_string(&grid, key);
    }
    for (size_t row = 0; row < json_array_size(rows); row++) {
        json_object_foreach(columns, key, first)
        {
            text_clear(&cell);
            add_value(&cell, key, json_object_get(json_array_get(rows, row), key));
            grid_add(&grid, text_string(&cell), cell.length);
        }
    }
    if (grid_finish(&grid) > 0)
        say("(some columns did not fit; --json shows all)");
    text_reset(&cell);
    json_decref(columns);
}

static void print_line(size_t indent, const char *key, size_t key_width, const json_t *value)
{
    struct text line = {0};
    struct text raw = {0};

    text_add_repeated(&line, " ", indent);
    text_add_string(&line, style(value ? STYLE_DIM : STYLE_BOLD));
    escape_terminal(&line, key, strlen(key));
    text_add_string(&line, style(STYLE_PLAIN));
    if (value) {
        add_value(&raw, key, value);
        text_add_repeated(&line, " ", key_width - display_width(key) + 2);
        escape_terminal(&line, text_string(&raw), raw.length);
    }
    puts(line.data);
    text_reset(&line);
    text_reset(&raw);
}

static void print_object(const json_t *object, size_t indent)
{
    size_t key_width = 0;
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)object, key, value)
    {
        if (!is_empty(value))
            key_width = MAX(key_width, display_width(key));
    }
    json_object_foreach((json_t *)object, key, value)
    {
        if (!is_empty(value) && !json_is_object(value) && !is_table(value))
            print_line(indent, key, key_width, value);
    }
    json_object_foreach((json_t *)object, key, value)
    {
        if (is_empty(value) || (!json_is_object(value) && !is_table(value)))
            continue;
        putchar('\n');
        print_line(indent, key, 0, NULL);
        if (is_table(value))
            print_table(value);
        else
            print_object(value, indent + 2);
    }
}

void report_print(const json_t *report)
{
    if (is_table(report))
        print_table(report);
    else
        print_object(report, 0);
}

varve_status report_show(char *text, bool as_json, varve_error *err)
{
    json_t *report;

    TRY(report_parse(text, &report, err));
    (as_json ? report_print_json : report_print)(report);
    json_decref(report);
    return VARVE_OK;
}
