/* The values of one page, in any encoding, decoded into vectors of the wanted type. */
#ifndef PARQUET_ENCODING_DECODE_VALUES_H
#define PARQUET_ENCODING_DECODE_VALUES_H

#include "column/vector.h"
#include "parquet/encoding/decode_delta.h"
#include "parquet/encoding/decode_rle.h"
#include "parquet/read/convert.h"

/* How many values pass through scratch memory at once: few enough to stay in the first cache. */
#define DECODE_BATCH ((size_t)1024)

/* Set `conversion`, and zero the rest. */
struct value_decoder {
    struct conversion conversion;
    enum {
        VALUES_PLAIN,
        VALUES_BOOLEAN,
        VALUES_DICTIONARY,
        VALUES_DELTA,
        VALUES_BYTE_STREAMS,
        VALUES_DELTA_LENGTH,
        VALUES_DELTA_PREFIX,
    } kind;

    struct input in; /* Plain values, the bytes of delta-encoded strings, or the first stream. */
    size_t stream_length;
    struct rle_decoder rle;
    struct delta_decoder delta; /* Integers, or the lengths of strings or of their suffixes. */
    struct delta_decoder prefixes;
    struct buf previous; /* The string that the next prefix is taken from. */
    const struct vector *dictionary;
    struct buf scratch;
};

static inline bool encoding_uses_dictionary(int32_t encoding)
{
    return encoding == ENCODING_PLAIN_DICTIONARY || encoding == ENCODING_RLE_DICTIONARY;
}

/* Borrows `in`, which lies in an owned buf, and the flat `dictionary` if the encoding uses one. */
varve_status values_start(struct value_decoder *decoder, int32_t encoding, struct input in,
                          const struct vector *dictionary, varve_error *err);

/* Frees memory. The decoder can be started again. */
void values_release(struct value_decoder *decoder);

varve_status values_skip(struct value_decoder *decoder, size_t count, varve_error *err);

/* Adds `rows` rows to a flat vector, of which the `present` that are set in `validity` take a
 * value. `validity` is not read if they all do. */
varve_status values_append(struct value_decoder *decoder, size_t rows, const uint8_t *validity,
                           size_t present, struct vector *out, varve_error *err);

/* For VALUES_DICTIONARY: the next indexes, checked against the dictionary. */
varve_status values_read_indexes(struct value_decoder *decoder, size_t count, uint32_t *out,
                                 varve_error *err);

/* The same if the next indexes are one repeated: takes at most `*count` and says how many, or 0. */
varve_status values_read_repeat(struct value_decoder *decoder, size_t *count, uint32_t *index,
                                varve_error *err);

/* For the rest of a page of plain or delta-encoded strings: the most bytes that one takes from the
 * string before it, and the most that one has of its own. */
size_t values_longest_prefix(const struct value_decoder *decoder);
size_t values_longest_suffix(const struct value_decoder *decoder);

#endif
