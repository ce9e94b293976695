/* Reads the input as a segment of a journal. So that the checksums do not stop every mutation, it
 * is also taken for the records of one sound frame. Rows that are accepted must be safe to copy. */
#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "ingest/journal.h"

#define TAG 1
#define MOST_ROWS 10000 /* A run may stand for billions. */

static bool is_small(const struct vector *vector)
{
    for (size_t i = 0; i < vector->child_count; i++) {
        if (!is_small(&vector->children[i]))
            return false;
    }
    return vector->length <= MOST_ROWS;
}

static void copy_rows(const struct parcel *parcel)
{
    varve_status rc = VARVE_OK;

    for (struct cursor batches = parcel_batches(parcel);
         rc == VARVE_OK && !cursor_done(&batches);) {
        struct vector copy = {0};
        struct vector batch;

        rc = parcel_read_batch(parcel, &batches, &batch, NULL);
        if (rc == VARVE_OK && is_small(&batch) &&
            vector_init(&copy, batch.type, VECTOR_FLAT, NULL) == VARVE_OK &&
            vector_append_range(&copy, &batch, 0, batch.length, NULL) == VARVE_OK)
            FUZZ_CHECK(copy.length == batch.length);
        vector_reset(&copy);
        vector_reset(&batch);
    }
}

static void read_segment(const uint8_t *bytes, size_t size)
{
    struct parcel *first;
    size_t whole;
    const varve_status rc = segment_parse(slice_of(bytes, size), TAG, &whole, &first, NULL);

    for (const struct parcel *parcel = first; parcel; parcel = parcel->next)
        copy_rows(parcel);
    parcels_free(first);
    if (rc != VARVE_OK)
        return;
    FUZZ_CHECK(whole <= size);
    FUZZ_CHECK(segment_parse(slice_of(bytes, whole), TAG, NULL, &first, NULL) == VARVE_OK);
    parcels_free(first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t length = FRAME_HEAD_BYTES + size / RECORD_ALIGN * RECORD_ALIGN;
    uint8_t *frame = mem_alloc(length, 1);

    FUZZ_CHECK(frame);
    read_segment(data, size);
    memcpy(frame + FRAME_HEAD_BYTES, data, length - FRAME_HEAD_BYTES);
    frame_finish(frame, length, TAG, 0);
    read_segment(frame, length);
    mem_free(frame);
    return 0;
}
