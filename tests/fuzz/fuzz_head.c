/* Reads the input as a head object. So that the checksum does not stop every mutation, it is made
 * right first, and input that is in neither encoding is taken for the body of a binary head.
 * Whatever is accepted must come back the same from both encodings. */
#include <inttypes.h>

#include "base/hash.h"
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "parquet/encoding/codec.h"
#include "scan/latest/last_values.h"
#include "table/head.h"

static void seal(struct slice input, struct buf *out)
{
    static const char json_mark[] = "{\"varve-head\":1,\"checksum\":\"";
    const size_t digits_at = sizeof json_mark - 1;
    struct codec_context codec = {0};
    char digits[17];

    if (slice_starts_with(input, slice_of_text(json_mark)) && input.length >= digits_at + 16) {
        const struct slice rest =
            slice_of(input.data + digits_at + 16, input.length - digits_at - 16);
        (void)snprintf(digits, sizeof digits, "%016" PRIx64, hash_bytes(rest));
        buf_put_format(out, "%s%s", json_mark, digits);
        buf_put(out, rest.data, rest.length);
        return;
    }
    if (slice_starts_with(input, slice_of_text(HEAD_MAGIC))) {
        buf_put(out, input.data, input.length);
    } else {
        const uint64_t checksum_and_length[] = {0, input.length};
        buf_put_text(out, HEAD_MAGIC);
        buf_put(out, checksum_and_length, sizeof checksum_and_length);
        FUZZ_CHECK(codec_compress(&codec, CODEC_ZSTD, -5, input, out, NULL) == VARVE_OK);
        codec_context_reset(&codec);
    }
    if (out->length >= 16)
        store_u64(out->data + 8, hash_bytes(slice_of(out->data + 16, out->length - 16)));
}

static void check_round_trip(const struct head *head, enum head_format format)
{
    struct buf bytes = {0};
    struct head *again;

    FUZZ_CHECK(head_encode(head, format, &bytes, NULL) == VARVE_OK);
    FUZZ_CHECK(head_decode(buf_slice(&bytes), &again, NULL) == VARVE_OK);
    FUZZ_CHECK(again->version == head->version && again->version_tag == head->version_tag);
    FUZZ_CHECK(slice_equal(again->metadata, head->metadata));
    FUZZ_CHECK(slice_equal(again->last_values, head->last_values));
    FUZZ_CHECK(again->part_count == head->part_count);
    for (size_t i = 0; i < head->part_count; i++) {
        FUZZ_CHECK(slice_equal(again->parts[i].bytes, head->parts[i].bytes));
        FUZZ_CHECK(head_find_part(again, head->parts[i].location));
    }
    head_release(again);
    buf_reset(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buf sealed = {0};
    struct last_stamp stamp;
    struct head *head;

    if (head_decode(slice_of(data, size), &head, NULL) != VARVE_OK) {
        seal(slice_of(data, size), &sealed);
        status_ignore(head_decode(buf_slice(&sealed), &head, NULL));
        buf_reset(&sealed);
    }
    if (!head)
        return 0;

    bool is_text = utf8_is_valid(slice_of_text(head->table_uuid));
    for (size_t i = 0; i < head->part_count; i++)
        is_text &= utf8_is_valid(slice_of_text(head->parts[i].location));
    check_round_trip(head, HEAD_BINARY);
    if (is_text)
        check_round_trip(head, HEAD_JSON);
    status_ignore(last_stamp_parse(head->last_values, &stamp, NULL));
    head_release(head);
    return 0;
}
