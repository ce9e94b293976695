/* The inside of a parquet_file, for the other parts of the reader. */
#ifndef PARQUET_READ_FILE_H
#define PARQUET_READ_FILE_H

#include "parquet/read/footer.h"
#include "parquet/read/reader.h"

struct parquet_file {
    struct store *store; /* NULL if the tail is the whole file. */
    const struct runtime *runtime;
    char *location;
    uint64_t size;
    struct slice tail;
    struct cache *cache; /* May be NULL. */
    struct cache_key key;
    struct footer *footer;

    /* The footer's schema, or a copy in `arena` with ids assigned. */
    struct type schema;
    bool has_ids;
    struct arena arena;

    _Atomic(struct store_file *) handle; /* Opened by the first read. */
};

/* Replaces the contents of `out` with bytes of the file. */
varve_status file_read(struct parquet_file *file, struct extent extent, struct buf *out,
                       varve_error *err);

/* The key of what was made from a page offset or a chunk number: as stored if `type` is NULL, or
 * else converted to that type. */
struct cache_key file_cache_key(const struct parquet_file *file, enum cache_kind kind,
                                uint64_t part, const struct type *type);

/* The position of the child of `parent`, a part of the file's schema, that matches; or -1. */
int file_find_field(const struct parquet_file *file, const struct type *parent,
                    const struct field *wanted);

/* Adds bytes to `ranges`, unless the tail holds them. */
varve_status file_add_range(const struct parquet_file *file, struct extent extent,
                            struct parquet_byte_ranges *ranges, varve_error *err);

/* Passes on a status, naming the file and a column in the message of a failure. */
varve_status file_column_status(const struct parquet_file *file, const struct field *column,
                                varve_status status, varve_error *err);

#endif
