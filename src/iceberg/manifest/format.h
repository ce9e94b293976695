/* What the readers and writers of manifests and manifest lists share: the specification's field
 * ids, and the Avro schemas of format versions 2 and 3. */
#ifndef ICEBERG_MANIFEST_FORMAT_H
#define ICEBERG_MANIFEST_FORMAT_H

#include "avro/container.h"
#include "avro/decode.h"
#include "iceberg/manifest/manifest.h"

/* Bounds the unparsed bytes held at once. */
#define FETCH_TOGETHER 64

enum manifest_field_id {
    ID_STATUS = 0,
    ID_SNAPSHOT_ID = 1,
    ID_DATA_FILE = 2,
    ID_SEQUENCE_NUMBER = 3,
    ID_FILE_SEQUENCE_NUMBER = 4,

    ID_FILE_PATH = 100,
    ID_FILE_FORMAT = 101,
    ID_PARTITION = 102,
    ID_RECORD_COUNT = 103,
    ID_FILE_SIZE = 104,
    ID_COLUMN_SIZES = 108,
    ID_VALUE_COUNTS = 109,
    ID_NULL_COUNTS = 110,
    ID_LOWER_BOUNDS = 125,
    ID_UPPER_BOUNDS = 128,
    ID_FILE_KEY_METADATA = 131,
    ID_SPLIT_OFFSETS = 132,
    ID_FILE_CONTENT = 134,
    ID_EQUALITY_IDS = 135,
    ID_NAN_COUNTS = 137,
    ID_SORT_ORDER_ID = 140,
    ID_FILE_FIRST_ROW_ID = 142,
    ID_REFERENCED_DATA_FILE = 143,
    ID_CONTENT_OFFSET = 144,
    ID_CONTENT_SIZE = 145,

    ID_MANIFEST_PATH = 500,
    ID_MANIFEST_LENGTH = 501,
    ID_SPEC_ID = 502,
    ID_ADDED_SNAPSHOT_ID = 503,
    ID_ADDED_FILES = 504,
    ID_EXISTING_FILES = 505,
    ID_DELETED_FILES = 506,
    ID_PARTITIONS = 507,
    ID_CONTAINS_NULL = 509,
    ID_SUMMARY_LOWER = 510,
    ID_SUMMARY_UPPER = 511,
    ID_ADDED_ROWS = 512,
    ID_EXISTING_ROWS = 513,
    ID_DELETED_ROWS = 514,
    ID_MANIFEST_SEQUENCE_NUMBER = 515,
    ID_MIN_SEQUENCE_NUMBER = 516,
    ID_MANIFEST_CONTENT = 517,
    ID_CONTAINS_NAN = 518,
    ID_MANIFEST_KEY_METADATA = 519,
    ID_MANIFEST_FIRST_ROW_ID = 520,
};

/* Bounds the memory that a file can claim for its records. */
varve_status manifest_check_record_count(const struct avro_file *file, varve_error *err);

void manifest_list_schema_put(bool is_v3, struct buf *out);

/* A decoder that copies into an arena, and treats running out of memory as one more problem. */
struct manifest_decoder {
    struct avro_decoder in;
    struct arena *arena;
    bool out_of_memory;
};

/* Starts on a copy of `records`, so that slices read from it last as long as the arena. */
varve_status manifest_decoder_init(struct manifest_decoder *decoder, struct arena *arena,
                                   struct slice records, varve_error *err);

/* Call it after the last record. */
varve_status manifest_decoder_finish(struct manifest_decoder *decoder, varve_error *err);

void *manifest_decoder_alloc(struct manifest_decoder *decoder, size_t count, size_t size);
int32_t manifest_read_int32(struct manifest_decoder *decoder, const struct avro_type *type,
                            int32_t if_null);

/* -1 for null or any negative number. */
int64_t manifest_read_count(struct manifest_decoder *decoder, const struct avro_type *type);

/* NULL for null. */
const char *manifest_read_text(struct manifest_decoder *decoder, const struct avro_type *type);

/* An empty manifest with one reference. */
varve_status manifest_new(size_t count, struct manifest **out, varve_error *err);

/* Fills in what the entries inherit from their list. */
varve_status manifest_inherit(struct manifest *manifest, const struct manifest_file *file,
                              varve_error *err);

#endif
