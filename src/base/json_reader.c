#include "base/json_reader.h"

varve_status json_parse(struct slice text, json_t **out, varve_error *err)
{
    json_error_t problem;

    *out = json_loadb(text.length ? (const char *)text.data : "", text.length, JSON_DECODE_ANY,
                      &problem);
    if (*out)
        return VARVE_OK;
    if (json_error_code(&problem) == json_error_out_of_memory)
        return error_no_memory(err);
    return error_set(err, VARVE_CORRUPT, "invalid JSON at byte %d: %s", problem.position,
                     problem.text);
}

/* jansson limits the depth of what it parses, and so this recursion. */
void json_put_value(struct json_writer *json, json_t *value)
{
    const char *key;
    json_t *member;

    switch (json_typeof(value)) {
    case JSON_OBJECT:
        json_begin_object(json);
        json_object_foreach(value, key, member)
        {
            json_put_key(json, key);
            json_put_value(json, member);
        }
        json_end_object(json);
        break;
    case JSON_ARRAY:
        json_begin_array(json);
        for (size_t i = 0; i < json_array_size(value); i++)
            json_put_value(json, json_array_get(value, i));
        json_end_array(json);
        break;
    case JSON_STRING:
        json_put_slice(json, slice_of(json_string_value(value), json_string_length(value)));
        break;
    case JSON_INTEGER:
        json_put_int(json, json_integer_value(value));
        break;
    case JSON_REAL:
        json_put_double(json, json_real_value(value));
        break;
    case JSON_TRUE:
    case JSON_FALSE:
        json_put_bool(json, json_is_true(value));
        break;
    case JSON_NULL:
        json_put_null(json);
        break;
    }
}

json_t *json_read_member(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);

    return json_is_null(member) ? NULL : member;
}

static json_t *typed_member(struct json_reader *reader, const json_t *object, const char *key,
                            json_type type, const char *type_name)
{
    json_t *member = json_read_member(object, key);

    if (!member || json_typeof(member) == type)
        return member;
    json_reader_fail(reader, VARVE_CORRUPT, "\"%s\" is not %s", key, type_name);
    return NULL;
}

static void require(struct json_reader *reader, const json_t *object, const char *key)
{
    if (!json_read_member(object, key))
        json_reader_fail(reader, VARVE_CORRUPT, "\"%s\" is missing", key);
}

int64_t json_read_int64_or(struct json_reader *reader, const json_t *object, const char *key,
                           int64_t fallback)
{
    const json_t *member = typed_member(reader, object, key, JSON_INTEGER, "an integer");

    return member ? json_integer_value(member) : fallback;
}

int32_t json_read_int32_or(struct json_reader *reader, const json_t *object, const char *key,
                           int32_t fallback)
{
    const int64_t value = json_read_int64_or(reader, object, key, fallback);

    if (value >= INT32_MIN && value <= INT32_MAX)
        return (int32_t)value;
    json_reader_fail(reader, VARVE_CORRUPT, "\"%s\" is out of range", key);
    return fallback;
}

const char *json_read_text_or(struct json_reader *reader, const json_t *object, const char *key,
                              const char *fallback)
{
    const json_t *member = typed_member(reader, object, key, JSON_STRING, "a string");

    return member ? json_read_keep(reader, json_string_value(member)) : fallback;
}

int64_t json_read_int64(struct json_reader *reader, const json_t *object, const char *key)
{
    require(reader, object, key);
    return json_read_int64_or(reader, object, key, 0);
}

int32_t json_read_int32(struct json_reader *reader, const json_t *object, const char *key)
{
    require(reader, object, key);
    return json_read_int32_or(reader, object, key, 0);
}

const char *json_read_text(struct json_reader *reader, const json_t *object, const char *key)
{
    require(reader, object, key);
    return json_read_text_or(reader, object, key, "");
}

bool json_read_bool(struct json_reader *reader, const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);

    require(reader, object, key);
    if (!json_is_boolean(member))
        json_reader_fail(reader, VARVE_CORRUPT, "\"%s\" is not true or false", key);
    return json_is_true(member);
}

json_t *json_read_array(struct json_reader *reader, const json_t *object, const char *key)
{
    return typed_member(reader, object, key, JSON_ARRAY, "an array");
}

json_t *json_read_object(struct json_reader *reader, const json_t *object, const char *key)
{
    return typed_member(reader, object, key, JSON_OBJECT, "an object");
}

void *json_read_alloc(struct json_reader *reader, size_t count, size_t size)
{
    if (reader->status != VARVE_OK)
        return NULL;

    void *memory = arena_alloc(reader->arena, count, size);
    if (!memory)
        reader->status = error_no_memory(reader->err);
    return memory;
}

const char *json_read_keep(struct json_reader *reader, const char *text)
{
    const size_t size = strlen(text) + 1;
    char *copy = json_read_alloc(reader, size, 1);

    return copy ? memcpy(copy, text, size) : "";
}

struct slice json_read_source(struct json_reader *reader, json_t *value)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct slice source = {0};

    if (reader->status != VARVE_OK)
        return source;
    json_put_value(&json, value);
    reader->status = buf_check(&text, reader->err);

    void *copy = json_read_alloc(reader, text.length, 1);
    if (copy)
        source = slice_of(memcpy(copy, text.data, text.length), text.length);
    buf_reset(&text);
    return source;
}
