#include "table/head.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/hash.h"
#include "base/json_reader.h"
#include "base/mem.h"
#include "iceberg/catalog/path_table.h"
#include "parquet/encoding/codec.h"

/* The head in memory, and its encodings. */

#define MAX_BODY_BYTES (64 * MIB)
#define ZSTD_LEVEL 2

/* Either encoding starts with a mark and then the checksum of all that follows it. */
#define JSON_MARK "{\"varve-head\":1,\"checksum\":\""

enum {
    MAGIC_BYTES = sizeof HEAD_MAGIC - 1,
    CHECKED_FROM = MAGIC_BYTES + 8,
    BODY_FROM = CHECKED_FROM + 8,
    JSON_MARK_BYTES = sizeof JSON_MARK - 1,
    CHECKSUM_DIGITS = 16,
    JSON_CHECKED_FROM = JSON_MARK_BYTES + CHECKSUM_DIGITS,
    LEAST_PART_BYTES = 3 * 8,
};

static void destroy_head(struct cache_item *item)
{
    struct head *head = (struct head *)item;

    head_release(head->footers);
    arena_reset(&head->arena);
    mem_free(head);
}

varve_status head_new(struct head **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    cache_item_init(&(*out)->item, destroy_head);
    return VARVE_OK;
}

void head_release(const struct head *head)
{
    cache_item_release((struct cache_item *)head);
}

static int compare_parts(const void *a, const void *b)
{
    return strcmp(((const struct head_part *)a)->location, ((const struct head_part *)b)->location);
}

void head_sort_parts(struct head *head)
{
    if (head->part_count)
        qsort(head->parts, head->part_count, sizeof *head->parts, compare_parts);
}

const struct head_part *head_find_part(const struct head *head, const char *location)
{
    const struct head_part wanted = {.location = location};
    const struct head_part *found = NULL;

    for (; head && location && !found; head = head->footers) {
        if (head->part_count)
            found = bsearch(&wanted, head->parts, head->part_count, sizeof wanted, compare_parts);
    }
    return found;
}

static uint64_t checksum_from(struct slice bytes, size_t start)
{
    return hash_bytes(slice_of(bytes.data + start, bytes.length - start));
}

static varve_status damaged(const char *how, varve_error *err)
{
    return error_set(err, VARVE_CORRUPT, "the head is damaged: %s", how);
}

/* The binary encoding. */

static void put_number(struct buf *out, uint64_t number)
{
    buf_put(out, &number, sizeof number);
}

static void put_bytes(struct buf *out, struct slice bytes)
{
    put_number(out, bytes.length);
    buf_put(out, bytes.data, bytes.length);
}

static void put_body(struct buf *out, const struct head *head)
{
    put_bytes(out, slice_of_text(head->table_uuid));
    put_number(out, (uint64_t)head->version);
    put_number(out, (uint64_t)head->sequence_number);
    put_number(out, head->version_tag);
    put_bytes(out, head->metadata);
    put_bytes(out, head->last_values);
    put_number(out, head->part_count);
    for (size_t i = 0; i < head->part_count; i++) {
        put_bytes(out, slice_of_text(head->parts[i].location));
        put_number(out, head->parts[i].file_size);
        put_bytes(out, head->parts[i].bytes);
    }
}

static varve_status encode_binary(const struct head *head, struct buf *out, varve_error *err)
{
    struct codec_context codec = {0};
    struct buf body = {0};
    varve_status rc;

    put_body(&body, head);
    buf_put_text(out, HEAD_MAGIC);
    put_number(out, 0);
    put_number(out, body.length);
    TRY_DONE(buf_check(&body, err));
    TRY_DONE(buf_check(out, err));
    TRY_DONE(codec_compress(&codec, CODEC_ZSTD, ZSTD_LEVEL, buf_slice(&body), out, err));
    store_u64(out->data + MAGIC_BYTES, checksum_from(buf_slice(out), CHECKED_FROM));
done:
    buf_reset(&body);
    codec_context_reset(&codec);
    return rc;
}

/* Past the end it gives zeros. */
struct body_reader {
    struct slice rest;
    bool ended_early;
};

static struct slice take(struct body_reader *reader, uint64_t length)
{
    if (length > reader->rest.length) {
        reader->ended_early = true;
        length = 0;
    }

    const struct slice taken = slice_of(reader->rest.data, length);
    reader->rest = slice_of(taken.data + length, reader->rest.length - length);
    return taken;
}

static uint64_t take_number(struct body_reader *reader)
{
    const struct slice bytes = take(reader, sizeof(uint64_t));

    return bytes.length ? load_u64(bytes.data) : 0;
}

static struct slice take_bytes(struct body_reader *reader)
{
    return take(reader, take_number(reader));
}

static varve_status take_text(struct body_reader *reader, struct arena *arena, const char **out,
                              varve_error *err)
{
    const struct slice text = take_bytes(reader);

    *out = arena_copy(arena, text.data, text.length);
    return *out ? VARVE_OK : error_no_memory(err);
}

static varve_status parse_body(struct slice body, struct head *head, varve_error *err)
{
    struct body_reader reader = {body};

    TRY(take_text(&reader, &head->arena, &head->table_uuid, err));
    head->version = (int64_t)take_number(&reader);
    head->sequence_number = (int64_t)take_number(&reader);
    head->version_tag = take_number(&reader);
    head->metadata = take_bytes(&reader);
    head->last_values = take_bytes(&reader);
    head->part_count = take_number(&reader);
    if (head->part_count > reader.rest.length / LEAST_PART_BYTES)
        return damaged("it counts more parts than it has", err);
    TRY(ARENA_NEW(&head->arena, head->parts, head->part_count, err));
    for (size_t i = 0; i < head->part_count; i++) {
        TRY(take_text(&reader, &head->arena, &head->parts[i].location, err));
        head->parts[i].file_size = take_number(&reader);
        head->parts[i].bytes = take_bytes(&reader);
    }
    return reader.ended_early || reader.rest.length ? damaged("a length is wrong", err) : VARVE_OK;
}

static varve_status decode_binary(struct slice bytes, struct head *head, varve_error *err)
{
    struct codec_context codec = {0};
    uint8_t *body;

    if (bytes.length < BODY_FROM ||
        load_u64(bytes.data + MAGIC_BYTES) != checksum_from(bytes, CHECKED_FROM))
        return damaged("its checksum is wrong", err);

    const uint64_t length = load_u64(bytes.data + CHECKED_FROM);
    if (length > MAX_BODY_BYTES)
        return damaged("it is too large", err);
    TRY(ARENA_NEW(&head->arena, body, length, err));

    const struct slice packed = slice_of(bytes.data + BODY_FROM, bytes.length - BODY_FROM);
    const varve_status rc = codec_decompress(&codec, CODEC_ZSTD, packed, body, length, err);
    codec_context_reset(&codec);
    return rc == VARVE_OK ? parse_body(slice_of(body, length), head, err) : rc;
}

/* The JSON encoding. */

static void member_base64(struct json_writer *json, const char *key, struct slice bytes,
                          struct buf *scratch)
{
    buf_clear(scratch);
    base64_put(scratch, bytes);
    json->out->failed |= scratch->failed;
    json_member_text(json, key, buf_text(scratch));
}

static void format_json_checksum(struct slice text, char digits[CHECKSUM_DIGITS + 1])
{
    (void)snprintf(digits, CHECKSUM_DIGITS + 1, "%016" PRIx64,
                   checksum_from(text, JSON_CHECKED_FROM));
}

static varve_status encode_json(const struct head *head, struct buf *out, varve_error *err)
{
    struct json_writer json = {.out = out, .after_value = true};
    char digits[CHECKSUM_DIGITS + 1];
    struct buf scratch = {0};

    buf_put_format(out, JSON_MARK "%*s\"", CHECKSUM_DIGITS, "");
    json_member_text(&json, "table-uuid", head->table_uuid);
    json_member_int(&json, "version", head->version);
    json_member_int(&json, "sequence-number", head->sequence_number);
    json_member_int(&json, "version-tag", (int64_t)head->version_tag);
    member_base64(&json, "metadata", head->metadata, &scratch);
    member_base64(&json, "last-values", head->last_values, &scratch);
    json_member_array(&json, "parts");
    for (size_t i = 0; i < head->part_count; i++) {
        json_begin_object(&json);
        json_member_text(&json, "location", head->parts[i].location);
        json_member_int(&json, "file-size", (int64_t)head->parts[i].file_size);
        member_base64(&json, "bytes", head->parts[i].bytes, &scratch);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    buf_reset(&scratch);
    TRY(buf_check(out, err));
    format_json_checksum(buf_slice(out), digits);
    memcpy(out->data + JSON_MARK_BYTES, digits, CHECKSUM_DIGITS);
    return VARVE_OK;
}

static struct slice read_base64(struct json_reader *reader, const json_t *object, const char *key)
{
    const json_t *member = json_read_member(object, key);
    const struct slice text = slice_of(json_string_value(member), json_string_length(member));
    uint8_t *bytes = json_read_alloc(reader, text.length, 1);
    size_t length = 0;

    if (bytes && (!text.data || !base64_parse(text, bytes, &length)))
        json_reader_fail(reader, VARVE_CORRUPT, "the head's \"%s\" is not base64", key);
    return slice_of(bytes, length);
}

static varve_status decode_json(struct slice text, struct head *head, varve_error *err)
{
    struct json_reader reader = {.arena = &head->arena, .err = err};
    char digits[CHECKSUM_DIGITS + 1];
    json_t *root;

    if (text.length < JSON_CHECKED_FROM)
        return damaged("it is cut short", err);
    format_json_checksum(text, digits);
    if (memcmp(text.data + JSON_MARK_BYTES, digits, CHECKSUM_DIGITS) != 0)
        return damaged("its checksum is wrong", err);
    TRY(json_parse(text, &root, err));

    const json_t *parts = json_read_array(&reader, root, "parts");
    head->table_uuid = json_read_text(&reader, root, "table-uuid");
    head->version = json_read_int64(&reader, root, "version");
    head->sequence_number = json_read_int64(&reader, root, "sequence-number");
    head->version_tag = (uint64_t)json_read_int64(&reader, root, "version-tag");
    head->metadata = read_base64(&reader, root, "metadata");
    head->last_values = read_base64(&reader, root, "last-values");
    head->part_count = json_array_size(parts);
    head->parts = json_read_alloc(&reader, head->part_count, sizeof *head->parts);
    for (size_t i = 0; i < head->part_count && reader.status == VARVE_OK; i++) {
        const json_t *part = json_array_get(parts, i);

        head->parts[i].location = json_read_text(&reader, part, "location");
        head->parts[i].file_size = (uint64_t)json_read_int64(&reader, part, "file-size");
        head->parts[i].bytes = read_base64(&reader, part, "bytes");
    }
    json_decref(root);
    return reader.status;
}

varve_status head_encode(const struct head *head, enum head_format format, struct buf *out,
                         varve_error *err)
{
    buf_clear(out);
    return format == HEAD_JSON ? encode_json(head, out, err) : encode_binary(head, out, err);
}

static varve_status check_parts(const struct head *head, varve_error *err)
{
    for (size_t i = 0; i < head->part_count; i++) {
        if (head->parts[i].bytes.length > head->parts[i].file_size)
            return damaged("a part is longer than its file", err);
        if (i && compare_parts(&head->parts[i - 1], &head->parts[i]) > 0)
            return damaged("its parts are out of order", err);
    }
    return VARVE_OK;
}

varve_status head_decode(struct slice bytes, struct head **out, varve_error *err)
{
    struct head *head;
    varve_status rc;

    *out = NULL;
    TRY(head_new(&head, err));
    if (slice_starts_with(bytes, slice_of_text(HEAD_MAGIC)))
        rc = decode_binary(bytes, head, err);
    else if (slice_starts_with(bytes, slice_of_text(JSON_MARK)))
        rc = decode_json(bytes, head, err);
    else
        rc = damaged("it does not start like one", err);
    if (rc == VARVE_OK)
        rc = check_parts(head, err);
    if (rc == VARVE_OK)
        *out = head;
    else
        head_release(head);
    return rc;
}

/* Opening a table through its head. Whatever goes wrong here, the catalog has the answer. */

/* Whether the listed file is the one that the head has a copy of. Its number and size are not
 * enough, since the table may have been dropped and made again. */
static bool is_confirmed(const struct head *head, const struct store_listing *listing,
                         const char *newest)
{
    for (size_t i = 0; i < listing->count; i++) {
        const struct store_object *object = &listing->objects[i];

        if (object->location == newest)
            return object->tag && object->tag == head->version_tag &&
                   object->size == head->metadata.length &&
                   path_version_number(newest) == head->version;
    }
    return false;
}

static varve_status read_newest(struct store *store, const struct head *head,
                                const struct store_listing *listing, struct table_version *version)
{
    const char *newest = NULL;
    struct buf bytes = {0};
    varve_status rc = VARVE_OK;

    version->number = path_newest_listed(listing, &newest);
    if (!newest)
        return VARVE_NOT_FOUND;
    if (head && is_confirmed(head, listing, newest))
        bytes = buf_borrow(head->metadata.data, head->metadata.length);
    else
        TRY_DONE(store_get(store, newest, &bytes, NULL));
    version->fingerprint = hash_bytes(buf_slice(&bytes));
    TRY_DONE(metadata_parse(buf_slice(&bytes), newest, &version->metadata, NULL));
done:
    buf_reset(&bytes);
    return rc;
}

/* Keeps only what is of the table with that UUID. */
static struct head *join_sound(struct head *head, struct head *footers, const char *uuid)
{
    if (!head || strcmp(head->table_uuid, uuid) != 0) {
        head_release(head);
        head = NULL;
    }
    if (head && footers && strcmp(footers->table_uuid, uuid) == 0)
        head->footers = footers;
    else
        head_release(footers);
    return head;
}

/* Leaves `version` without metadata if the catalog should be asked. A store that cannot be reached
 * has had its retries, and is not. `footers` is NULL if they are not wanted. */
static varve_status load_with_head(struct store *store, const char *table_folder,
                                   struct table_version *version, struct head **head,
                                   struct head **footers, varve_error *err)
{
    struct store_listing listing = {0};
    struct buf footer_bytes = {0};
    struct buf bytes = {0};
    struct buf hint = {0};
    struct arena arena = {0};
    struct store_read reads[] = {
        {arena_format(&arena, "%s/metadata", table_folder), .listing = &listing,
         .name_prefix = "v"},
        {arena_format(&arena, "%s/metadata/" VERSION_HINT_NAME, table_folder), &hint,
         .if_present = true},
        {arena_format(&arena, "%s/metadata/" HEAD_NAME, table_folder), &bytes, .if_present = true},
        {arena_format(&arena, "%s/metadata/" HEAD_FOOTERS_NAME, table_folder), &footer_bytes,
         .if_present = true},
    };
    const varve_status rc =
        reads[0].location && reads[1].location && reads[2].location && reads[3].location
            ? store_read_together(store, reads, footers ? 4 : 3, err)
            : error_no_memory(err);

    if (rc == VARVE_OK) {
        status_ignore(head_decode(buf_slice(&bytes), head, NULL));
        if (footers)
            status_ignore(head_decode(buf_slice(&footer_bytes), footers, NULL));
        if (path_hint_number(buf_text(&hint)) <= path_newest_listed(&listing, NULL) && !hint.failed)
            status_ignore(read_newest(store, *head, &listing, version));
    }
    arena_reset(&arena);
    buf_reset(&bytes);
    buf_reset(&hint);
    buf_reset(&footer_bytes);
    store_listing_reset(&listing);
    return rc == VARVE_UNSUPPORTED || rc == VARVE_LIMIT || rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status head_load_table(const struct runtime *runtime, struct store *store,
                             struct catalog *catalog, const char *name, bool with_footers,
                             struct table_version *version, struct head **head, varve_error *err)
{
    struct head *footers = NULL;
    struct head *found = NULL;
    char *folder = NULL;
    varve_status rc;

    *head = NULL;
    *version = (struct table_version){.seen_us = runtime_now_us(runtime)};
    if (!catalog->lists_versions)
        return catalog->load(catalog, name, version, err);
    TRY(catalog->locate(catalog, name, &folder, err));
    TRY_DONE(load_with_head(store, folder, version, &found,
                            with_footers && store_is_remote(folder) ? &footers : NULL, err));
    if (!version->metadata)
        TRY_DONE(catalog->load(catalog, name, version, err));
    *head = join_sound(found, footers, version->metadata->uuid);
    found = footers = NULL;
done:
    head_release(found);
    head_release(footers);
    mem_free(folder);
    return rc;
}
