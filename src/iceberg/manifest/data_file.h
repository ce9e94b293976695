/* What a manifest records about one data or delete file. */
#ifndef ICEBERG_MANIFEST_DATA_FILE_H
#define ICEBERG_MANIFEST_DATA_FILE_H

#include "iceberg/metadata/metadata.h"

#define FILE_FORMAT_PARQUET "PARQUET"

enum file_content {
    CONTENT_DATA,
    CONTENT_POSITION_DELETES, /* Deletion vectors too. */
    CONTENT_EQUALITY_DELETES,
};

/* Bounds stay in Iceberg's binary form, which means the same after a column is widened. */
struct column_metrics {
    int32_t field_id;
    int64_t size; /* These four are -1 when unknown. */
    int64_t value_count;
    int64_t null_count;
    int64_t nan_count;
    struct slice lower; /* `data` is NULL when unknown. */
    struct slice upper;
};

/* Borrows all it points to. Start from DATA_FILE_INIT. */
struct data_file {
    enum file_content content;
    const char *location;
    const char *format; /* In upper case. */
    int64_t record_count;
    int64_t size;

    int32_t spec_id;
    const struct value
        *partition; /* One for each field of the spec; see metadata_partition_type. */
    size_t partition_count;

    const struct column_metrics *columns; /* In any order. */
    size_t column_count;
    const int64_t *split_offsets;
    size_t split_offset_count;
    int32_t sort_order_id;     /* -1 if none. */
    struct slice key_metadata; /* Not empty if the file is encrypted. */
    int64_t first_row_id;      /* Or ROW_ID_NONE. */

    /* Delete files only. */
    const int64_t *equality_ids;
    size_t equality_id_count;
    const char *referenced_data_file; /* May be NULL. */
    int64_t content_offset;           /* Of a deletion vector; else both are -1. */
    int64_t content_size;
};

#define DATA_FILE_INIT                                 \
    ((struct data_file){.format = FILE_FORMAT_PARQUET, \
                        .sort_order_id = -1,           \
                        .first_row_id = ROW_ID_NONE,   \
                        .content_offset = -1,          \
                        .content_size = -1})

/* What it adds to a table's size: a deletion vector may share its file. */
static inline int64_t data_file_bytes(const struct data_file *file)
{
    return file->content_size >= 0 ? file->content_size : file->size;
}

/* Encodes a primitive field's statistics into the arena. Long strings and binary values are cut to
 * bounds that still hold. */
varve_status column_metrics_from_bounds(struct arena *arena, const struct field *field,
                                        const struct bounds *bounds, int64_t size,
                                        struct column_metrics *out, varve_error *err);

/* What the file's metrics say about a primitive field, whose type may have been widened since.
 * Whatever is missing or malformed is unknown. Bytes are borrowed from the file. */
struct bounds data_file_bounds(const struct data_file *file, const struct field *field);

/* False if the metrics show that no value of a primitive field, null included, is in both files. */
bool data_files_may_share(const struct data_file *a, const struct data_file *b,
                          const struct field *field);

/* A deep copy. The file's spec must be one of `metadata`. */
varve_status data_file_copy(struct arena *arena, const struct metadata *metadata,
                            const struct data_file *file, struct data_file *out, varve_error *err);

/* Moves bytes that may be absent into the arena. */
varve_status slice_keep(struct arena *arena, struct slice *bytes, varve_error *err);

#endif
