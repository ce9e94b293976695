#include "base/json_writer.h"

#include <math.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/utf8.h"

static void begin_value(struct json_writer *json)
{
    if (json->after_value)
        buf_put_byte(json->out, ',');
    json->after_value = true;
}

static void begin_container(struct json_writer *json, uint8_t bracket)
{
    begin_value(json);
    buf_put_byte(json->out, bracket);
    json->after_value = false;
}

static void end_container(struct json_writer *json, uint8_t bracket)
{
    buf_put_byte(json->out, bracket);
    json->after_value = true;
}

void json_begin_object(struct json_writer *json)
{
    begin_container(json, '{');
}

void json_end_object(struct json_writer *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json_writer *json)
{
    begin_container(json, '[');
}

void json_end_array(struct json_writer *json)
{
    end_container(json, ']');
}

void json_put_key(struct json_writer *json, const char *key)
{
    json_put_text(json, key);
    buf_put_byte(json->out, ':');
    json->after_value = false;
}

static void put_escape(struct buf *out, uint8_t byte)
{
    if (byte == '"' || byte == '\\')
        buf_put_format(out, "\\%c", byte);
    else if (byte == '\n')
        buf_put_text(out, "\\n");
    else if (byte == '\t')
        buf_put_text(out, "\\t");
    else
        buf_put_format(out, "\\u%04x", byte);
}

void json_put_slice(struct json_writer *json, struct slice text)
{
    size_t start = 0;

    begin_value(json);
    buf_put_byte(json->out, '"');
    for (size_t i = 0; i < text.length; i++) {
        const uint8_t byte = text.data[i];

        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        buf_put(json->out, text.data + start, i - start);
        put_escape(json->out, byte);
        start = i + 1;
    }
    if (start < text.length)
        buf_put(json->out, text.data + start, text.length - start);
    buf_put_byte(json->out, '"');
}

void json_put_text(struct json_writer *json, const char *text)
{
    if (text)
        json_put_slice(json, slice_of_text(text));
    else
        json_put_null(json);
}

void json_put_int(struct json_writer *json, int64_t value)
{
    char text[NUMBER_TEXT_SIZE];

    json_put_raw(json, slice_of(text, int64_format(value, text)));
}

void json_put_double(struct json_writer *json, double value)
{
    char text[NUMBER_TEXT_SIZE];

    if (isfinite(value))
        json_put_raw(json, slice_of(text, double_format(value, text)));
    else
        json_put_null(json);
}

void json_put_bool(struct json_writer *json, bool value)
{
    json_put_raw(json, slice_of_text(value ? "true" : "false"));
}

void json_put_null(struct json_writer *json)
{
    json_put_raw(json, slice_of_text("null"));
}

void json_put_raw(struct json_writer *json, struct slice text)
{
    if (!text.length)
        return;
    begin_value(json);
    buf_put(json->out, text.data, text.length);
}

void json_member_text(struct json_writer *json, const char *key, const char *text)
{
    json_put_key(json, key);
    json_put_text(json, text);
}

void json_member_int(struct json_writer *json, const char *key, int64_t value)
{
    json_put_key(json, key);
    json_put_int(json, value);
}

void json_member_double(struct json_writer *json, const char *key, double value)
{
    json_put_key(json, key);
    json_put_double(json, value);
}

void json_member_bool(struct json_writer *json, const char *key, bool value)
{
    json_put_key(json, key);
    json_put_bool(json, value);
}

void json_member_object(struct json_writer *json, const char *key)
{
    json_put_key(json, key);
    json_begin_object(json);
}

void json_member_array(struct json_writer *json, const char *key)
{
    json_put_key(json, key);
    json_begin_array(json);
}

void json_member_scrubbed(struct json_writer *json, const char *key, const char *text)
{
    char *copy = text ? mem_strdup(text) : NULL;

    if (copy)
        utf8_scrub(copy, strlen(copy));
    json_member_text(json, key, copy);
    json->out->failed |= text && !copy;
    mem_free(copy);
}
