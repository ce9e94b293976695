#include "stream/parsed.h"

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

/* `filter` is NULL for JSON. */
static varve_status parse_payload(struct parsed *parsed, struct slice payload,
                                  const struct line_filter *filter, varve_error *err)
{
    const uint32_t rows_before = sheet_row_count(parsed->sheet);

    if (!payload.length)
        return error_set(err, VARVE_INVALID, "the message is empty");
    if (payload.length > LIMIT_VALUE_BYTES)
        return error_set(err, VARVE_INVALID, "the message is over the limit of %zu MiB",
                         LIMIT_VALUE_BYTES / MIB);
    if (!utf8_is_valid(payload))
        return error_set(err, VARVE_INVALID, "the message is not valid UTF-8");
    if (filter)
        TRY(parse_points(&parsed->sheets, payload, filter, err));
    else
        TRY(json_rows_parse_stream(payload, false, true, &parsed->sheets, err));
    if (sheet_row_count(parsed->sheet) == rows_before && !(filter && filter->measurement.length))
        return error_set(err, VARVE_INVALID, "the message holds no rows");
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

        const varve_status rc = parse_payload(parsed, parsed->messages[i].payload,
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

/* A point without a timestamp takes that of its message, which is the same on every reading. */
static varve_status select_point_times(struct parsed *parsed, struct cell_column **out,
                                       varve_error *err)
{
    struct cell_column *given =
        column_member(&parsed->sheet->root, slice_of_text(LINE_TIME_COLUMN));
    const uint32_t rows = sheet_row_count(parsed->sheet);
    struct arena *arena = &parsed->sheets.arena;
    struct cell *cells;

    *out = given;
    if (!given || column_cell_count(given) == rows)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, *out, 1, err));
    TRY(ARENA_NEW(arena, cells, rows, err));
    for (uint32_t row = 0, next = 0; row < rows; row++) {
        const int64_t time_us = parsed->messages[sheet_row_at(parsed->sheet, row).line].time_us;
        char *text;

        if (next < column_cell_count(given) && column_cells(given)[next].slot == row) {
            cells[row] = column_cells(given)[next++];
            continue;
        }
        TRY(ARENA_NEW(arena, text, TIME_TEXT_SIZE, err));
        cells[row] = (struct cell){(const uint8_t *)text,
                                   (uint32_t)timestamp_format_us(time_us, TIMESTAMP_Z, text),
                                   time_us == SOURCE_UNKNOWN ? CELL_NULL : CELL_QUOTED, row};
    }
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
        struct cell_column **column = &out->root.members[i];

        if (pointer)
            TRY(pointer_select(arena, parsed->sheet, pointer, column, err));
        else if (binding->is_line_protocol && time_column &&
                 slice_equal(name, slice_of_text(time_column)))
            TRY(select_point_times(parsed, column, err));
        else
            *column = column_member(&parsed->sheet->root, name);
        if (!*column)
            TRY(ARENA_NEW(arena, *column, 1, err));
    }
    return VARVE_OK;
}
