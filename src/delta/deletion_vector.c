/* Reading deletion vectors: inline, or in a file that a UUID or a path names. */
#include "base/limits.h"
#include "base/mem.h"
#include "column/roaring.h"
#include "delta/schema.h"
#include "delta/text.h"
#include "iceberg/puffin.h"

#define UUID_Z85_LENGTH 20
#define WORD 4

static varve_status read_inline(const char *text, size_t size, uint8_t *bitmap, uint64_t rows,
                                uint64_t *count, varve_error *err)
{
    struct buf bytes = {0};
    const bool is_z85 = z85_decode(slice_of_text(text), &bytes);
    varve_status rc;

    TRY_DONE(buf_check(&bytes, err));
    if (!is_z85 || size > bytes.length || memcmp(bytes.data, DELETION_VECTOR_MAGIC, WORD) != 0)
        TRY_DONE(error_set(err, VARVE_CORRUPT, "its inline deletion vector is malformed"));
    TRY_DONE(roaring_decode(slice_of(bytes.data + WORD, size - WORD), bitmap, rows, count, err));
done:
    buf_reset(&bytes);
    return rc;
}

/* The text is a folder, which may be empty, and then the UUID. */
static varve_status locate_by_uuid(const char *table_folder, const char *text, char **out,
                                   varve_error *err)
{
    const size_t prefix = strlen(text) - MIN(strlen(text), UUID_Z85_LENGTH);
    struct buf location = {0};
    struct buf uuid = {0};
    const bool is_z85 = z85_decode(slice_of_text(text + prefix), &uuid);
    varve_status rc;

    TRY_DONE(buf_check(&uuid, err));
    if (!is_z85 || uuid.length != 16)
        TRY_DONE(error_set(err, VARVE_CORRUPT, "\"%s\" does not name a deletion vector", text));
    buf_put_format(&location, "%s/", table_folder);
    buf_put(&location, text, prefix);
    buf_put_text(&location, prefix ? "/deletion_vector_" : "deletion_vector_");
    for (size_t i = 0; i < uuid.length; i++)
        buf_put_format(&location, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                       uuid.data[i]);
    buf_put_text(&location, ".bin");
    TRY_DONE(buf_take_text(&location, out, err));
done:
    buf_reset(&uuid);
    buf_reset(&location);
    return rc;
}

/* In a file, a vector has the framing that Iceberg took over. */
static varve_status read_stored(struct store *store, const char *location, uint64_t offset,
                                size_t size, uint8_t *bitmap, uint64_t rows, uint64_t *count,
                                varve_error *err)
{
    struct store_file *file = NULL;
    struct store_object object;
    struct buf blob = {0};
    const size_t framed = WORD + size + WORD;
    varve_status rc;

    TRY(store_stat(store, location, &object, err));
    if (offset > object.size || framed > object.size - offset)
        return error_set(err, VARVE_CORRUPT, "%s ends before its deletion vector", location);
    TRY_DONE(buf_resize(&blob, framed, err));
    TRY_DONE(store_file_open(store, location, object.size, &file, err));
    TRY_DONE(store_file_read(file, offset, blob.length, blob.data, err));
    rc = deletion_vector_decode(buf_slice(&blob), bitmap, rows, count, err);
    if (rc != VARVE_OK)
        error_prefix(err, "%s", location);
done:
    store_file_close(file);
    buf_reset(&blob);
    return rc;
}

varve_status delta_deletion_vector_read(struct store *store, const char *table_folder,
                                        const json_t *descriptor, uint8_t *bitmap, uint64_t rows,
                                        varve_error *err)
{
    const char *kind = member_text(descriptor, "storageType");
    const char *text = member_text(descriptor, "pathOrInlineDv");
    const uint64_t size = (uint64_t)member_int(descriptor, "sizeInBytes");
    const uint64_t offset = (uint64_t)member_int(descriptor, "offset");
    char *location = NULL;
    uint64_t count = 0;
    varve_status rc;

    if (!kind || !text || size < WORD || size > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_CORRUPT, "its deletion vector's descriptor is malformed");
    if (strcmp(kind, "i") == 0)
        TRY(read_inline(text, size, bitmap, rows, &count, err));
    else if (strcmp(kind, "u") == 0)
        TRY(locate_by_uuid(table_folder, text, &location, err));
    else if (strcmp(kind, "p") == 0)
        TRY(delta_path_resolve(table_folder, text, &location, err));
    else
        return error_set(err, VARVE_UNSUPPORTED, "deletion vector storage \"%s\" is unknown", kind);
    rc =
        location ? read_stored(store, location, offset, size, bitmap, rows, &count, err) : VARVE_OK;
    mem_free(location);
    if (rc == VARVE_OK && count != (uint64_t)member_int(descriptor, "cardinality"))
        return error_set(err, VARVE_CORRUPT,
                         "its deletion vector has %" PRIu64 " rows, but the log says %" PRId64,
                         count, member_int(descriptor, "cardinality"));
    return rc;
}
