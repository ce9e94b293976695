/* Takes typed members out of documents that jansson parsed.
 *
 * A reader remembers its first failure and from then on gives harmless values, so a parser can
 * read a whole object and check `status` once. A member that is null counts as absent. */
#ifndef BASE_JSON_READER_H
#define BASE_JSON_READER_H

#include <jansson.h>

#include "base/arena.h"
#include "base/json_writer.h"

/* VARVE_CORRUPT, with the position, if `text` is not JSON. Release `*out` with json_decref. */
varve_status json_parse(struct slice text, json_t **out, varve_error *err);

/* Writes a parsed value out again. */
void json_put_value(struct json_writer *json, json_t *value);

struct json_reader {
    struct arena *arena; /* Takes the texts and arrays that are read. */
    varve_error *err;
    varve_status status;
};

#define json_reader_fail(reader, code, ...)                                 \
    do {                                                                    \
        if ((reader)->status == VARVE_OK)                                   \
            (reader)->status = error_set((reader)->err, code, __VA_ARGS__); \
    } while (0)

/* NULL if absent. */
json_t *json_read_member(const json_t *object, const char *key);

/* These fail if the member is absent. */
int64_t json_read_int64(struct json_reader *reader, const json_t *object, const char *key);
int32_t json_read_int32(struct json_reader *reader, const json_t *object, const char *key);
bool json_read_bool(struct json_reader *reader, const json_t *object, const char *key);
const char *json_read_text(struct json_reader *reader, const json_t *object, const char *key);

/* These give `fallback`, or NULL, if it is. jansson takes NULL for an empty array or object. */
int64_t json_read_int64_or(struct json_reader *reader, const json_t *object, const char *key,
                           int64_t fallback);
int32_t json_read_int32_or(struct json_reader *reader, const json_t *object, const char *key,
                           int32_t fallback);
const char *json_read_text_or(struct json_reader *reader, const json_t *object, const char *key,
                              const char *fallback);
json_t *json_read_array(struct json_reader *reader, const json_t *object, const char *key);
json_t *json_read_object(struct json_reader *reader, const json_t *object, const char *key);

/* Zeroed memory in the reader's arena; NULL once the reader has failed. */
void *json_read_alloc(struct json_reader *reader, size_t count, size_t size);

/* A copy of `text` in the reader's arena; empty once the reader has failed. */
const char *json_read_keep(struct json_reader *reader, const char *text);

/* The compact text of `value`, in the reader's arena. */
struct slice json_read_source(struct json_reader *reader, json_t *value);

#endif
