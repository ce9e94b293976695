#include "write/append/staged_text.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/hash.h"
#include "base/json_reader.h"

#define CHECKSUM_DIGITS 16
#define FORMAT_VERSION 1

/* The member that holds the format version also says what the text is. */
#define PLAN_KIND "varve-plan"
#define PART_KIND "varve-part"

static void format_checksum(struct slice body, char digits[CHECKSUM_DIGITS + 1])
{
    (void)snprintf(digits, CHECKSUM_DIGITS + 1, "%016" PRIx64, (uint64_t)hash_bytes(body));
}

static void begin_text(struct json_writer *json, const char *kind)
{
    buf_put_format(json->out, "%*s", CHECKSUM_DIGITS, "");
    json_begin_object(json);
    json_member_int(json, kind, FORMAT_VERSION);
}

static varve_status end_text(struct json_writer *json, char **out, varve_error *err)
{
    struct buf *text = json->out;
    char digits[CHECKSUM_DIGITS + 1];

    json_end_object(json);
    if (!text->failed) {
        format_checksum(slice_of(text->data + CHECKSUM_DIGITS, text->length - CHECKSUM_DIGITS),
                        digits);
        memcpy(text->data, digits, CHECKSUM_DIGITS);
    }

    const varve_status rc = buf_take_text(text, out, err);
    buf_reset(text);
    return rc;
}

static varve_status open_text(const char *text, const char *kind, json_t **out, varve_error *err)
{
    char digits[CHECKSUM_DIGITS + 1];

    if (!text || strlen(text) < CHECKSUM_DIGITS)
        return error_set(err, VARVE_INVALID, "the text is missing or cut short");

    const struct slice body = slice_of_text(text + CHECKSUM_DIGITS);
    format_checksum(body, digits);
    if (memcmp(text, digits, CHECKSUM_DIGITS) != 0)
        return error_set(err, VARVE_INVALID, "the text is damaged: its checksum does not match");
    TRY(json_parse(body, out, err));
    if (json_integer_value(json_object_get(*out, kind)) == FORMAT_VERSION)
        return VARVE_OK;
    json_decref(*out);
    return error_set(err, VARVE_INVALID, "the text is not a %s of version %d", kind,
                     FORMAT_VERSION);
}

varve_status staged_plan_format(const struct staged_plan *plan, char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    begin_text(&json, PLAN_KIND);
    json_member_text(&json, "id", plan->id);
    json_member_text(&json, "table-uuid", plan->table_uuid);
    json_member_text(&json, "batch-id", plan->batch_id);
    json_member_int(&json, "ingest-us", plan->ingest_us);
    json_member_int(&json, "fence-us", plan->fence_us);
    return end_text(&json, out, err);
}

varve_status staged_plan_parse(struct arena *arena, const char *text, struct staged_plan *out,
                               varve_error *err)
{
    struct json_reader reader = {.arena = arena, .err = err};
    json_t *object;

    TRY(open_text(text, PLAN_KIND, &object, err));
    out->id = json_read_text(&reader, object, "id");
    out->table_uuid = json_read_text(&reader, object, "table-uuid");
    out->batch_id = json_read_text(&reader, object, "batch-id");
    out->ingest_us = json_read_int64(&reader, object, "ingest-us");
    out->fence_us = json_read_int64(&reader, object, "fence-us");
    json_decref(object);
    return reader.status;
}

varve_status staged_part_format(const struct staged_part *part, char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    begin_text(&json, PART_KIND);
    json_member_text(&json, "plan", part->plan_id);
    json_member_int(&json, "part", part->number);
    json_member_int(&json, "replaced", (int64_t)part->counts.replaced);
    json_member_int(&json, "differing", (int64_t)part->counts.differing);
    json_member_int(&json, "future", (int64_t)part->counts.future);
    json_member_int(&json, "expired", (int64_t)part->counts.expired);
    json_member_int(&json, "late", (int64_t)part->counts.late);
    json_member_int(&json, "spec-id", part->spec_id);
    buf_put_text(&text, ",\"manifest\":\"");
    base64_put(&text, part->manifest);
    buf_put_byte(&text, '"');
    return end_text(&json, out, err);
}

static struct slice read_base64(struct json_reader *reader, const json_t *object, const char *key)
{
    const struct slice digits = slice_of_text(json_read_text(reader, object, key));
    uint8_t *bytes = json_read_alloc(reader, digits.length + 1, 1);
    size_t length = 0;

    if (bytes && !base64_parse(digits, bytes, &length))
        json_reader_fail(reader, VARVE_INVALID, "'%s' is not base64", key);
    return slice_of(bytes, length);
}

varve_status staged_part_parse(struct arena *arena, const char *text, struct staged_part *out,
                               varve_error *err)
{
    struct json_reader reader = {.arena = arena, .err = err};
    json_t *object;

    TRY(open_text(text, PART_KIND, &object, err));
    out->plan_id = json_read_text(&reader, object, "plan");
    out->number = (uint32_t)json_read_int64(&reader, object, "part");
    out->counts.replaced = (uint64_t)json_read_int64(&reader, object, "replaced");
    out->counts.differing = (uint64_t)json_read_int64(&reader, object, "differing");
    out->counts.future = (uint64_t)json_read_int64(&reader, object, "future");
    out->counts.expired = (uint64_t)json_read_int64(&reader, object, "expired");
    out->counts.late = (uint64_t)json_read_int64(&reader, object, "late");
    out->spec_id = json_read_int32(&reader, object, "spec-id");
    out->manifest = read_base64(&reader, object, "manifest");
    json_decref(object);
    return reader.status;
}
