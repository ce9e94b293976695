/* Finds the distinct values of a column chunk. Values are compared by their bytes, so that -0.0
 * and every NaN are written as they came. */
#ifndef PARQUET_ENCODING_ENCODE_DICTIONARY_H
#define PARQUET_ENCODING_ENCODE_DICTIONARY_H

#include "base/intern.h"
#include "parquet/encoding/encode.h"

/* All zero is empty, for this and the next. Their memory is reused from chunk to chunk. */
struct encoded_dictionary {
    struct buf page;    /* The entries, encoded as PLAIN. */
    struct buf indexes; /* A uint32_t for each value. */
    size_t entries;
    bool is_sorted;
};

/* Needed only while a dictionary is made, so that one serves many columns. */
struct dictionary_encoder {
    struct buf words; /* The entries as uint64_t, for numbers. */
    struct buf slots;
    struct intern strings;
};

void encoded_dictionary_reset(struct encoded_dictionary *dictionary);
void dictionary_encoder_reset(struct dictionary_encoder *encoder);

/* Leaves no entries if there would be more than `max_entries`, or more than `max_bytes` of them. */
varve_status dictionary_encoder_build(struct dictionary_encoder *encoder,
                                      const struct physical_values *values, size_t max_entries,
                                      size_t max_bytes, struct encoded_dictionary *dictionary,
                                      varve_error *err);

/* Puts the entries for numbers in order, in which they take about half the room once compressed.
 * Others stay as they are. The arguments are those of the last build. */
varve_status dictionary_encoder_sort(struct dictionary_encoder *encoder,
                                     const struct physical_values *values,
                                     struct encoded_dictionary *dictionary, varve_error *err);

#endif
