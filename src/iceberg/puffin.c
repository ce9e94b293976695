#include "iceberg/puffin.h"

#include <libdeflate.h>

#include "base/json_writer.h"
#include "base/number_text.h"
#include "column/bitmap.h"
#include "column/roaring.h"

#define FILE_MAGIC "PFA1"
#define WORD ((size_t)4)

/* A blob is a length, then the magic and the bitmap, then a checksum of those two. */
varve_status deletion_vector_decode(struct slice blob, uint8_t *bitmap, uint64_t rows,
                                    uint64_t *deleted, varve_error *err)
{
    if (blob.length < 3 * WORD || memcmp(blob.data + WORD, DELETION_VECTOR_MAGIC, WORD) != 0 ||
        __builtin_bswap32(load_u32(blob.data)) != blob.length - 2 * WORD)
        return error_set(err, VARVE_CORRUPT, "no deletion vector is where the manifest says");

    const struct slice body = slice_of(blob.data + WORD, blob.length - 2 * WORD);
    if (libdeflate_crc32(0, body.data, body.length) !=
        __builtin_bswap32(load_u32(body.data + body.length)))
        return error_set(err, VARVE_CORRUPT, "a deletion vector fails its checksum");
    return roaring_decode(slice_of(body.data + WORD, body.length - WORD), bitmap, rows, deleted,
                          err);
}

static void put_word(struct buf *out, uint32_t word)
{
    buf_put(out, &word, WORD);
}

static void put_footer(const struct data_file *file, struct buf *out)
{
    struct json_writer json = {.out = out};
    char cardinality[NUMBER_TEXT_SIZE];

    int64_format(file->record_count, cardinality);
    buf_put_text(out, FILE_MAGIC);

    const size_t start = out->length;
    json_begin_object(&json);
    json_member_array(&json, "blobs");
    json_begin_object(&json);
    json_member_text(&json, "type", "deletion-vector-v1");
    json_member_array(&json, "fields");
    json_end_array(&json);
    json_member_int(&json, "snapshot-id", -1);
    json_member_int(&json, "sequence-number", -1);
    json_member_int(&json, "offset", file->content_offset);
    json_member_int(&json, "length", file->content_size);
    json_member_object(&json, "properties");
    json_member_text(&json, "referenced-data-file", file->referenced_data_file);
    json_member_text(&json, "cardinality", cardinality);
    json_end_object(&json);
    json_end_object(&json);
    json_end_array(&json);
    json_end_object(&json);
    put_word(out, (uint32_t)(out->length - start));
    put_word(out, 0);
    buf_put_text(out, FILE_MAGIC);
}

varve_status deletion_vector_encode(const uint8_t *bitmap, uint64_t rows, struct data_file *file,
                                    struct buf *out, varve_error *err)
{
    buf_clear(out);
    buf_put_text(out, FILE_MAGIC);
    put_word(out, 0);
    buf_put_text(out, DELETION_VECTOR_MAGIC);
    roaring_encode(bitmap, rows, out);
    TRY(buf_check(out, err));

    const size_t length = out->length - 2 * WORD;
    store_u32(out->data + WORD, __builtin_bswap32((uint32_t)length));
    put_word(out, __builtin_bswap32(libdeflate_crc32(0, out->data + 2 * WORD, length)));

    file->format = FILE_FORMAT_PUFFIN;
    file->record_count = (int64_t)bitmap_count(bitmap, 0, rows);
    file->content_offset = WORD;
    file->content_size = (int64_t)(length + 2 * WORD);
    put_footer(file, out);
    file->size = (int64_t)out->length;
    return buf_check(out, err);
}
