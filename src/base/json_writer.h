/* Writes compact JSON into a buffer as it goes, placing the commas. Nothing here fails: check the
 * buffer once at the end. Start with `struct json_writer json = {.out = &buf}`. */
#ifndef BASE_JSON_WRITER_H
#define BASE_JSON_WRITER_H

#include "base/buf.h"

struct json_writer {
    struct buf *out;
    bool after_value;
};

void json_begin_object(struct json_writer *json);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json);
void json_end_array(struct json_writer *json);
void json_put_key(struct json_writer *json, const char *key);

/* Text must be UTF-8. A NULL `text` is written as null, and so are NaN and the infinities. */
void json_put_text(struct json_writer *json, const char *text);
void json_put_slice(struct json_writer *json, struct slice text);
void json_put_int(struct json_writer *json, int64_t value);
void json_put_double(struct json_writer *json, double value);
void json_put_bool(struct json_writer *json, bool value);
void json_put_null(struct json_writer *json);

/* Copies text that is JSON already: values, or inside an object whole members. Empty text adds
 * nothing. */
void json_put_raw(struct json_writer *json, struct slice text);

/* A key with its value, or with the start of it. */
void json_member_text(struct json_writer *json, const char *key, const char *text);
void json_member_int(struct json_writer *json, const char *key, int64_t value);
void json_member_double(struct json_writer *json, const char *key, double value);
void json_member_bool(struct json_writer *json, const char *key, bool value);
void json_member_object(struct json_writer *json, const char *key);
void json_member_array(struct json_writer *json, const char *key);

/* For text that may not be UTF-8, such as a message that was cut short; see utf8_scrub. */
void json_member_scrubbed(struct json_writer *json, const char *key, const char *text);

#endif
