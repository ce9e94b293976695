#include "base/mem.h"
#include "iceberg/manifest/format.h"

/* No valid record of a manifest or a list is shorter. */
#define RECORD_MIN_BYTES 5

varve_status manifest_check_record_count(const struct avro_file *file, varve_error *err)
{
    if (file->record_count <= file->records.length / RECORD_MIN_BYTES)
        return VARVE_OK;
    return error_set(err, VARVE_CORRUPT, "the file is too short for its %zu records",
                     file->record_count);
}

varve_status manifest_decoder_init(struct manifest_decoder *decoder, struct arena *arena,
                                   struct slice records, varve_error *err)
{
    TRY(slice_keep(arena, &records, err));
    *decoder = (struct manifest_decoder){.in = avro_decoder_of(records), .arena = arena};
    return VARVE_OK;
}

varve_status manifest_decoder_finish(struct manifest_decoder *decoder, varve_error *err)
{
    if (decoder->out_of_memory)
        return error_no_memory(err);
    if (decoder->in.next != decoder->in.end)
        avro_fail(&decoder->in, "bytes follow the last Avro record");
    return avro_check(&decoder->in, err);
}

void *manifest_decoder_alloc(struct manifest_decoder *decoder, size_t count, size_t size)
{
    void *memory = arena_alloc(decoder->arena, count, size);

    if (!memory) {
        decoder->out_of_memory = true;
        avro_fail(&decoder->in, "out of memory");
    }
    return memory;
}

int32_t manifest_read_int32(struct manifest_decoder *decoder, const struct avro_type *type,
                            int32_t if_null)
{
    const int64_t value = avro_read_integer(&decoder->in, type, if_null);

    if (value >= INT32_MIN && value <= INT32_MAX)
        return (int32_t)value;
    avro_fail(&decoder->in, "an Avro int is out of range");
    return if_null;
}

int64_t manifest_read_count(struct manifest_decoder *decoder, const struct avro_type *type)
{
    const int64_t value = avro_read_integer(&decoder->in, type, -1);

    return MAX(value, -1);
}

const char *manifest_read_text(struct manifest_decoder *decoder, const struct avro_type *type)
{
    const struct slice bytes = avro_read_bytes(&decoder->in, type);

    if (!bytes.data)
        return NULL;
    if (memchr(bytes.data, 0, bytes.length))
        avro_fail(&decoder->in, "a name holds a zero byte");

    char *text = manifest_decoder_alloc(decoder, bytes.length + 1, 1);
    return text ? memcpy(text, bytes.data, bytes.length) : NULL;
}
