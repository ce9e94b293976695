#include "stream/iggy/reply.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "stream/pointer.h"
#include "text/parse/json_rows.h"

/* Leaves room to add to an offset. */
#define LARGEST_NUMBER (INT64_MAX / 4)

static varve_status not_iggy(const char *lack, varve_error *err)
{
    return error_set(err, VARVE_IO, "the reply is not one of Iggy's: it lacks a valid %s", lack);
}

/* Gives a row for an object, or for each in an array. */
static varve_status parse_rows(struct sheets *sheets, struct slice body, struct sheet **sheet,
                               varve_error *err)
{
    sheets_begin(sheets, slice_of_text(""));
    TRY(sheets_find(sheets, slice_of_text(""), sheet, err));

    const varve_status rc =
        body.length ? json_rows_parse_stream(body, false, true, sheets, err) : VARVE_INVALID;
    if (rc == VARVE_OK || rc == VARVE_NO_MEMORY ||
        (rc == VARVE_LIMIT && body.length > LIMIT_VALUE_BYTES))
        return rc;
    sheets_reset(sheets);
    return not_iggy("JSON object", err);
}

static varve_status parse(struct sheets *sheets, struct slice body, const struct cell_column **root,
                          varve_error *err)
{
    struct sheet *sheet;

    TRY(parse_rows(sheets, body, &sheet, err));
    *root = &sheet->root;
    return sheet_row_count(sheet) == 1 ? VARVE_OK : not_iggy("JSON object", err);
}

/* `parent` may be NULL. */
static const struct cell_column *member(const struct cell_column *parent, const char *name)
{
    return parent ? column_member(parent, slice_of_text(name)) : NULL;
}

/* The member of the object in `slot`, if it and each object before it has one of this kind. */
static const struct cell *cell_of(const struct cell_column *column, uint32_t slot,
                                  enum cell_kind kind)
{
    const struct cell *cell =
        column && slot < column_cell_count(column) ? &column_cells(column)[slot] : NULL;

    return cell && cell->slot == slot && cell->kind == kind ? cell : NULL;
}

static bool read_number(const struct cell_column *column, uint32_t slot, int64_t *out)
{
    const struct cell *cell = cell_of(column, slot, CELL_LITERAL);

    return cell && int64_parse(cell_text(cell), out) && *out >= 0 && *out <= LARGEST_NUMBER;
}

varve_status iggy_read_login(struct sheets *sheets, struct slice body, struct slice *token,
                             varve_error *err)
{
    const struct cell_column *root;

    TRY(parse(sheets, body, &root, err));

    const struct cell *cell =
        cell_of(member(member(root, "access_token"), "token"), 0, CELL_QUOTED);
    if (!cell || !cell->length)
        return not_iggy("access token", err);
    for (size_t i = 0; i < cell->length; i++) {
        if (cell->data[i] <= ' ' || cell->data[i] > '~')
            return not_iggy("access token", err);
    }
    *token = cell_text(cell);
    return VARVE_OK;
}

static int compare_partitions(const void *a, const void *b)
{
    const int32_t left = ((const struct source_partition *)a)->id;
    const int32_t right = ((const struct source_partition *)b)->id;

    return (left > right) - (left < right);
}

/* `current_offset` is that of the last message, and 0 also before the first. */
static bool read_partition(const struct cell_column *objects, uint32_t slot,
                           struct source_partition *out)
{
    int64_t id;
    int64_t last;
    int64_t count;

    if (!read_number(member(objects, "id"), slot, &id) || id > INT32_MAX ||
        !read_number(member(objects, "current_offset"), slot, &last) ||
        !read_number(member(objects, "messages_count"), slot, &count))
        return false;

    const bool is_vague = !count && !last;
    const int64_t high = is_vague ? 0 : last + 1;
    *out = (struct source_partition){(int32_t)id, count ? SOURCE_UNKNOWN : high, high, is_vague};
    return true;
}

varve_status iggy_read_topic(struct sheets *sheets, struct slice body, struct arena *arena,
                             struct source_topic *out, varve_error *err)
{
    const struct cell_column *root;
    int64_t created_us;
    int64_t id;

    *out = (struct source_topic){0};
    TRY(parse(sheets, body, &root, err));

    if (!read_number(member(root, "id"), 0, &id) ||
        !read_number(member(root, "created_at"), 0, &created_us))
        return not_iggy("topic id and creation time", err);
    (void)snprintf(out->identity, sizeof out->identity, "%" PRId64 "@%" PRId64, id, created_us);

    const struct cell_column *list = member(root, "partitions");
    if (!cell_of(list, 0, CELL_ARRAY))
        return not_iggy("list of partitions", err);
    out->partition_count = column_element_count(list);
    if (out->partition_count > SOURCE_MAX_PARTITIONS)
        return error_set(err, VARVE_LIMIT, "the topic has more than the limit of %d partitions",
                         SOURCE_MAX_PARTITIONS);
    TRY(ARENA_NEW(arena, out->partitions, out->partition_count, err));
    for (uint32_t i = 0; i < out->partition_count; i++) {
        if (!read_partition(list->element, i, &out->partitions[i]))
            return not_iggy("partition", err);
    }
    qsort(out->partitions, out->partition_count, sizeof *out->partitions, compare_partitions);
    for (size_t i = 1; i < out->partition_count; i++) {
        if (out->partitions[i].id == out->partitions[i - 1].id)
            return not_iggy("list of partitions", err);
    }
    return VARVE_OK;
}

struct iggy_identity iggy_identity_parse(const char *identity)
{
    char *rest;
    const int64_t id = strtoll(identity, &rest, 10);
    const int64_t created_us = *rest == '@' ? strtoll(rest + 1, NULL, 10) : 0;

    return (struct iggy_identity){id, MAX(created_us, 0)};
}

varve_status iggy_read_stream_ids(struct sheets *sheets, struct slice body, struct arena *arena,
                                  int64_t **ids, size_t *count, varve_error *err)
{
    struct sheet *sheet;

    TRY(parse_rows(sheets, body, &sheet, err));
    *count = sheet_row_count(sheet);
    TRY(ARENA_NEW(arena, *ids, *count, err));
    for (uint32_t i = 0; i < *count; i++) {
        if (!read_number(member(&sheet->root, "id"), i, &(*ids)[i]))
            return not_iggy("stream id", err);
    }
    return VARVE_OK;
}

varve_status iggy_read_messages(struct sheets *sheets, struct slice body, size_t cursor,
                                struct arena *arena, struct buf *messages, varve_error *err)
{
    const struct cell_column *root;
    int64_t previous = -1;
    uint8_t *bytes;

    TRY(parse(sheets, body, &root, err));

    const struct cell_column *list = member(root, "messages");
    if (!cell_of(list, 0, CELL_ARRAY))
        return not_iggy("list of messages", err);

    const struct cell_column *offsets = member(member(list->element, "header"), "offset");
    const struct cell_column *times = member(member(list->element, "header"), "timestamp");
    const struct cell_column *payloads = member(list->element, "payload");
    TRY(ARENA_NEW(arena, bytes, body.length, err));
    for (uint32_t i = 0; i < column_element_count(list); i++) {
        const struct cell *payload = cell_of(payloads, i, CELL_QUOTED);
        struct source_message message = {.cursor = cursor, .payload.data = bytes};

        if (!read_number(offsets, i, &message.offset) || message.offset <= previous)
            return not_iggy("offset", err);
        if (!payload || !base64_parse(cell_text(payload), bytes, &message.payload.length))
            return not_iggy("payload", err);
        if (!read_number(times, i, &message.time_us))
            message.time_us = SOURCE_UNKNOWN;
        TRY(buf_append(messages, &message, sizeof message, err));
        bytes += message.payload.length;
        previous = message.offset;
    }
    return VARVE_OK;
}

struct slice iggy_error_code(struct sheets *sheets, struct slice body)
{
    const struct cell_column *root;

    if (parse(sheets, body, &root, NULL) != VARVE_OK)
        return slice_of_text("");

    const struct cell *code = cell_of(member(root, "code"), 0, CELL_QUOTED);
    return code ? cell_text(code) : slice_of_text("");
}
