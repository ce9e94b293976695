/* avro reads and writes as much of Avro as Iceberg's manifests need, field ids included.
 * Decoding trusts no length or count, and follows the writer's schema.
 *
 * Avro object container files, whole and in memory.
 *
 * Avro has no checksum, but a writer may choose any sync marker. Ours is a fixed tag and the XXH3
 * of the header and the records, which the reader verifies when it sees the tag. */
#ifndef AVRO_CONTAINER_H
#define AVRO_CONTAINER_H

#include "avro/schema.h"

struct avro_file {
    const struct avro_type *schema;
    struct slice records; /* Those of all blocks, decompressed and joined. */
    size_t record_count;

    struct arena arena;
    struct buf joined;
};

/* Reads the codecs null, deflate, snappy and zstandard. Reset `out` even after a failure. */
varve_status avro_file_parse(struct slice bytes, struct avro_file *out, varve_error *err);
void avro_file_reset(struct avro_file *file);

struct avro_property {
    const char *name;
    struct slice value;
};

struct avro_draft {
    struct slice schema;
    const struct avro_property *properties; /* For the header. */
    size_t property_count;
    struct slice records;
    size_t record_count;
};

/* Appends the file to `out`, deflated if it is large enough to gain by it. */
varve_status avro_file_encode(const struct avro_draft *draft, struct buf *out, varve_error *err);

#endif
