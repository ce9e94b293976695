#include "stream/parsed.h"

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "stream/pointer.h"
#include "text/parse/json_rows.h"

/* Sheets remember each member that they have met, and a feed may keep making up new ones. */
#define MOST_IDLE_COLUMNS 2000

#define PREFETCH_MESSAGES 8
#define PREFETCH_BYTES 256
#define CACHE_LINE_BYTES 64

void parsed_reset(struct parsed *parsed)
{
    sheets_reset(&parsed->sheets);
    arena_reset(&parsed->reason_arena);
    *parsed = (struct parsed){0};
}

varve_status parsed_begin(struct parsed *parsed, const struct source_message *messages,
                          size_t count, varve_error *err)
{
    if (parsed->sheet && parsed->sheet->column_count > MOST_IDLE_COLUMNS)
        parsed_reset(parsed);
    arena_reset(&parsed->reason_arena);
    parsed->messages = messages;
    parsed->count = count;
    parsed->hit_limit = false;
    return ARENA_NEW(&parsed->reason_arena, parsed->reasons, count, err);
}

varve_status parsed_refuse(struct parsed *parsed, size_t message, const char *reason,
                           varve_error *err)
{
    if (parsed->reasons[message])
        return VARVE_OK;

    char *kept = arena_strdup(&parsed->reason_arena, reason);
    if (!kept)
        return error_no_memory(err);
    utf8_scrub(kept, strlen(kept));
    parsed->reasons[message] = kept;
    return VARVE_OK;
}

static varve_status parse_points(struct sheets *sheets, struct slice payload,
                                 const struct line_filter *filter, varve_error *err)
{
    buf_clear(&sheets->problems);
    sheets->line = 0;
    TRY(line_protocol_parse(payload, filter, sheets, err));
    if (!sheets->problems.length)
        return VARVE_OK;

    const struct problem *problem = (const struct problem *)sheets->problems.data;
    return error_set(err, VARVE_INVALID, "line %u: %s", problem->row.line + 1, problem->reason);
}

/* Whether it could be a number or a word such as true, and nothing more. */
static bool is_one_token(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!text.data[i] || !strchr("0123456789+-.EINaefilnrstuy", text.data[i]))
            return false;
    }
    return text.length > 0;
}

/* The JSON parser says what is a number. */
static varve_status parse_token(struct parsed *parsed, struct slice token, varve_error *err)
{
    const char *object = arena_format(&parsed->sheets.arena, "{\"" VALUE_COLUMN "\":%.*s}",
                                      (int)token.length, (const char *)token.data);

    if (!object)
        return error_no_memory(err);
    return json_rows_parse_stream(slice_of_text(object), false, true, &parsed->sheets, err);
}

static bool is_boolean(struct slice text)
{
    return slice_equal(text, slice_of_text("true")) || slice_equal(text, slice_of_text("false"));
}

bool parsed_sorts_values(const struct binding *binding)
{
    return (binding->is_queue || binding->is_bare_value) && !binding->is_line_protocol &&
           binding->adds_columns && !binding->schema_text && !binding->fields.count;
}

varve_status parsed_move_numbers(struct parsed *parsed, struct slice name, varve_error *err)
{
    struct cell_column *from = column_member(&parsed->sheet->root, name);
    struct cell_column *to = NULL;
    size_t kept = 0;

    for (size_t i = 0; from && i < column_cell_count(from); i++) {
        const struct cell cell = column_cells(from)[i];

        if ((cell.kind != CELL_LITERAL && cell.kind != CELL_REAL) || is_boolean(cell_text(&cell))) {
            column_cells(from)[kept++] = cell;
            continue;
        }
        if (!to) {
            const char *twin = arena_format(&parsed->sheets.arena, "%.*s" NUMBER_SUFFIX,
                                            (int)name.length, (const char *)name.data);
            uint32_t position = 0;

            if (!twin)
                return error_no_memory(err);
            if (parsed->sheet->column_count == LIMIT_COLUMNS)
                return VARVE_OK;
            TRY(sheet_member(parsed->sheet, &parsed->sheet->root, slice_of_text(twin), &position,
                             &to, err));

            /* The sender has a use of its own for that name. */
            if (column_cell_count(to))
                return VARVE_OK;
        }
        TRY(column_add_cell(to, cell_text(&cell), cell.kind, cell.slot, err));
    }
    if (to)
        from->cells.length = kept * sizeof(struct cell);
    return VARVE_OK;
}

static varve_status parse_value(struct parsed *parsed, const struct binding *binding,
                                struct slice text, varve_error *err)
{
    const uint32_t row = sheet_row_count(parsed->sheet);
    const bool sorts = parsed_sorts_values(binding);
    struct cell_column *column;
    uint32_t position = 0;

    if (is_one_token(text) && !(sorts && is_boolean(text))) {
        const varve_status rc = parse_token(parsed, text, err);

        if (rc != VARVE_INVALID || !binding->is_bare_value)
            return rc;
        sheet_truncate(parsed->sheet, row);
    }
    TRY(sheet_member(parsed->sheet, &parsed->sheet->root,
                     slice_of_text(sorts ? WORD_COLUMN : VALUE_COLUMN), &position, &column, err));
    TRY(column_add_cell(column, text, CELL_STRING, row, err));
    return sheets_end_row(&parsed->sheets, parsed->sheet, text, 0, VARVE_OK, NULL, err);
}

static bool find_level(struct slice topic, int level, struct slice *out)
{
    *out = topic;
    for (int i = 0; i <= level; i++) {
        const uint8_t *slash = memchr(topic.data, '/', topic.length);

        *out = slice_of(topic.data, slash ? (size_t)(slash - topic.data) : topic.length);
        if (!slash)
            return i == level;
        topic = slice_of(slash + 1, topic.length - out->length - 1);
    }
    return true;
}

/* Gives the rows from `first` on their value of the topic. They may have the same one already. */
static varve_status add_level(struct parsed *parsed, const struct topic_column *level,
                              struct slice topic, enum cell_kind kind, uint32_t first,
                              varve_error *err)
{
    struct cell_column *column;
    uint32_t position = 0;
    struct slice text;

    if (!find_level(topic, level->level, &text))
        return error_set(err, VARVE_INVALID, "the topic has no level for '%s'", level->name);
    TRY(sheet_member(parsed->sheet, &parsed->sheet->root, slice_of_text(level->name), &position,
                     &column, err));
    for (size_t i = column_cell_count(column); i-- > 0 && column_cells(column)[i].slot >= first;) {
        const struct cell *cell = &column_cells(column)[i];

        if (cell->kind != CELL_NULL && !slice_equal(cell_text(cell), text))
            return error_set(err, VARVE_INVALID, "the message and its topic differ in '%s'",
                             level->name);
        column->cells.length -= sizeof *cell;
    }
    for (uint32_t row = first; row < sheet_row_count(parsed->sheet); row++)
        TRY(column_add_cell(column, text, kind, row, err));
    return VARVE_OK;
}

/* `filter` is NULL unless it is line protocol. */
static varve_status parse_message(struct parsed *parsed, const struct binding *binding,
                                  const struct source_message *message,
                                  const struct line_filter *filter, varve_error *err)
{
    const struct slice payload = message->payload;
    const uint32_t rows_before = sheet_row_count(parsed->sheet);

    if (message->is_stray)
        return error_set(err, VARVE_INVALID,
                         "the session of this client-id has another subscription too");
    if (!payload.length)
        return error_set(err, VARVE_INVALID, "the message is empty");
    if (payload.length > LIMIT_VALUE_BYTES)
        return error_set(err, VARVE_INVALID, "the message is over the limit of %zu MiB",
                         LIMIT_VALUE_BYTES / MIB);
    if (!utf8_is_valid(payload))
        return error_set(err, VARVE_INVALID, "the message is not valid UTF-8");
    if (filter)
        TRY(parse_points(&parsed->sheets, payload, filter, err));
    else if (binding->is_bare_value || (binding->is_queue && is_one_token(ascii_trim(payload))))
        TRY(parse_value(parsed, binding, ascii_trim(payload), err));
    else
        TRY(json_rows_parse_stream(payload, false, true, &parsed->sheets, err));
    if (sheet_row_count(parsed->sheet) == rows_before && !(filter && filter->measurement.length))
        return error_set(err, VARVE_INVALID, "the message holds no rows");
    for (size_t i = 0; i < binding->topic_columns.count; i++)
        TRY(add_level(parsed, &binding->topic_columns.items[i], message->topic,
                      filter ? CELL_TAG : CELL_STRING, rows_before, err));
    return VARVE_OK;
}

varve_status parsed_fill(struct parsed *parsed, const struct binding *binding,
                         const struct intern *key_tags, varve_error *err)
{
    const struct line_filter filter = {
        slice_of_text(binding->measurement ? binding->measurement : ""), key_tags, true};
    varve_error cause;

    sheets_begin(&parsed->sheets, slice_of_text(""));
    TRY(sheets_find(&parsed->sheets, slice_of_text(""), &parsed->sheet, err));
    for (size_t i = 0; i < parsed->count; i++) {
        const uint32_t first = sheet_row_count(parsed->sheet);

        /* The broker's client received the payloads on another core. */
        if (i + PREFETCH_MESSAGES < parsed->count) {
            const struct slice ahead = parsed->messages[i + PREFETCH_MESSAGES].payload;

            for (size_t at = 0; at < MIN(ahead.length, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
                __builtin_prefetch(ahead.data + at);
        }
        if (parsed->reasons[i])
            continue;

        const varve_status rc = parse_message(parsed, binding, &parsed->messages[i],
                                              binding->is_line_protocol ? &filter : NULL, &cause);
        if (rc == VARVE_INVALID || rc == VARVE_LIMIT) {
            parsed->hit_limit |= parsed->sheet->column_count == LIMIT_COLUMNS;
            sheet_truncate(parsed->sheet, first);
            TRY(parsed_refuse(parsed, i, cause.message, err));
        } else if (rc != VARVE_OK) {
            return error_copy(err, &cause);
        }
        for (uint32_t row = first; row < sheet_row_count(parsed->sheet); row++)
            ((struct sheet_row *)parsed->sheet->rows.data)[row].line = (uint32_t)i;
    }
    buf_clear(&parsed->sheets.problems);
    return VARVE_OK;
}

bool column_has_values(const struct cell_column *column)
{
    for (size_t i = 0; i < column_cell_count(column); i++) {
        if (column_cells(column)[i].kind != CELL_NULL)
            return true;
    }
    return false;
}

/* A row without a time takes that of its message. `*out` may be NULL at first. */
static varve_status complete_times(struct parsed *parsed, struct cell_column **out,
                                   varve_error *err)
{
    static const struct cell_column none;
    const struct cell_column *given = *out ? *out : &none;
    const uint32_t rows = sheet_row_count(parsed->sheet);
    struct arena *arena = &parsed->sheets.arena;
    struct cell *cells;

    bool is_complete = column_cell_count(given) == rows;
    for (uint32_t row = 0; is_complete && row < rows; row++)
        is_complete = column_cells(given)[row].kind != CELL_NULL;
    parsed->is_stamped = NULL;
    if (is_complete)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, parsed->is_stamped, rows, err));
    TRY(ARENA_NEW(arena, *out, 1, err));
    TRY(ARENA_NEW(arena, cells, rows, err));
    for (uint32_t row = 0, next = 0; row < rows; row++) {
        const int64_t time_us = parsed->messages[sheet_row_at(parsed->sheet, row).line].time_us;
        char *text;

        if (next < column_cell_count(given) && column_cells(given)[next].slot == row) {
            cells[row] = column_cells(given)[next++];
            if (cells[row].kind != CELL_NULL)
                continue;
        }
        parsed->is_stamped[row] = true;
        TRY(ARENA_NEW(arena, text, TIME_TEXT_SIZE, err));
        cells[row] = (struct cell){(const uint8_t *)text,
                                   (uint32_t)timestamp_format_us(time_us, TIMESTAMP_Z, text),
                                   time_us == SOURCE_UNKNOWN ? CELL_NULL : CELL_QUOTED, row};
    }
    **out = *given;
    (*out)->cells = buf_borrow(cells, rows * sizeof *cells);
    return VARVE_OK;
}

static const char *pointer_of(const struct binding *binding, struct slice column)
{
    for (size_t i = 0; i < binding->fields.count; i++) {
        if (slice_equal(column, slice_of_text(binding->fields.items[i].name)))
            return binding->fields.items[i].value;
    }
    return NULL;
}

varve_status parsed_project(struct parsed *parsed, const struct binding *binding,
                            const struct intern *names, const char *time_column, struct sheet *out,
                            varve_error *err)
{
    struct arena *arena = &parsed->sheets.arena;

    *out = (struct sheet){.root.names = *names, .rows = parsed->sheet->rows};
    TRY(ARENA_NEW(arena, out->root.members, names->count, err));
    for (uint32_t i = 0; i < names->count; i++) {
        const struct slice name = intern_key(names, i);
        const char *pointer = pointer_of(binding, name);
        const bool is_time = time_column && slice_equal(name, slice_of_text(time_column));
        struct cell_column **column = &out->root.members[i];

        if (pointer)
            TRY(pointer_select(arena, parsed->sheet, pointer, column, err));
        else if (binding->is_line_protocol && is_time)
            *column = column_member(&parsed->sheet->root, slice_of_text(LINE_TIME_COLUMN));
        else
            *column = column_member(&parsed->sheet->root, name);
        if (is_time && (binding->is_line_protocol || binding->is_queue))
            TRY(complete_times(parsed, column, err));
        if (!*column)
            TRY(ARENA_NEW(arena, *column, 1, err));
    }
    return VARVE_OK;
}
