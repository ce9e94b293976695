/* The file is a row of pieces. Each starts with the place of the one before it in its pile, so that
 * memory holds only the last of each, and goes on with the buffers of its columns as they are. */
#include "scan/read/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/mem.h"

/* Of every buffer in a piece, for the widest value. */
#define ALIGNMENT 16

/* None if its size is 0. */
struct place {
    uint64_t offset;
    uint64_t size;
};

struct vector_header {
    _Alignas(ALIGNMENT) uint64_t length;
    uint64_t null_count;
    uint64_t sizes[3];
};

struct spill {
    int descriptor;
    uint64_t size;
    struct place *last_pieces;
    struct vector picked;
    struct buf piece;
};

static varve_status failed(const char *verb, int number, varve_error *err)
{
    return error_set(err, VARVE_IO, "cannot %s the temporary file of a scan: error number %d", verb,
                     number);
}

static varve_status open_nameless(int *out, varve_error *err)
{
    const char *folder = getenv("TMPDIR");
    char *path = mem_format("%s/varve-XXXXXX", folder && *folder ? folder : "/tmp");

    if (!path)
        return error_no_memory(err);
    *out = mkostemp(path, O_CLOEXEC);

    const varve_status rc = *out < 0 ? failed("make", errno, err) : VARVE_OK;
    if (rc == VARVE_OK)
        unlink(path);
    mem_free(path);
    return rc;
}

varve_status spill_new(size_t pile_count, struct spill **out, varve_error *err)
{
    struct spill *spill;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(spill, 1, err));
    spill->descriptor = -1;
    TRY_DONE(MEM_NEW(spill->last_pieces, pile_count, err));
    TRY_DONE(open_nameless(&spill->descriptor, err));
    *out = spill;
    spill = NULL;
done:
    spill_free(spill);
    return rc;
}

void spill_free(struct spill *spill)
{
    if (!spill)
        return;
    if (spill->descriptor >= 0)
        close(spill->descriptor);
    vector_reset(&spill->picked);
    buf_reset(&spill->piece);
    mem_free(spill->last_pieces);
    mem_free(spill);
}

static size_t padding(size_t size)
{
    return -size % ALIGNMENT;
}

static void put_vector(struct buf *out, const struct vector *vector)
{
    static const uint8_t zeros[ALIGNMENT];
    const struct buf *buffers[] = {&vector->validity, &vector->values, &vector->offsets};
    struct vector_header header;

    memset(&header, 0, sizeof header);
    header.length = vector->length;
    header.null_count = vector->null_count;
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        header.sizes[i] = buffers[i]->length;
    buf_put(out, &header, sizeof header);
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buf_put(out, buffers[i]->data, buffers[i]->length);
        buf_put(out, zeros, padding(buffers[i]->length));
    }
    for (size_t i = 0; i < vector->child_count; i++)
        put_vector(out, &vector->children[i]);
}

/* Makes an empty vector borrow what put_vector wrote, and returns the end of that. */
static const uint8_t *take_vector(const uint8_t *at, struct vector *vector)
{
    struct buf *buffers[] = {&vector->validity, &vector->values, &vector->offsets};
    struct vector_header header;

    memcpy(&header, at, sizeof header);
    at += sizeof header;
    vector->length = header.length;
    vector->null_count = header.null_count;
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buf_reset(buffers[i]);
        *buffers[i] = buf_borrow(at, header.sizes[i]);
        at += header.sizes[i] + padding(header.sizes[i]);
    }
    for (size_t i = 0; i < vector->child_count; i++)
        at = take_vector(at, &vector->children[i]);
    return at;
}

static varve_status transfer(const struct spill *spill, bool writes, struct place place,
                             void *memory, varve_error *err)
{
    for (uint64_t done = 0; done < place.size;) {
        uint8_t *at = (uint8_t *)memory + done;
        const off_t offset = (off_t)(place.offset + done);
        const ssize_t count = writes ? pwrite(spill->descriptor, at, place.size - done, offset)
                                     : pread(spill->descriptor, at, place.size - done, offset);

        if (count > 0)
            done += (uint64_t)count;
        else if (count == 0 || errno != EINTR)
            return failed(writes ? "write" : "read", count ? errno : EIO, err);
    }
    return VARVE_OK;
}

varve_status spill_add(struct spill *spill, size_t pile, struct vector *const *columns,
                       size_t column_count, const uint32_t *rows, size_t row_count,
                       varve_error *err)
{
    buf_clear(&spill->piece);
    buf_put(&spill->piece, &spill->last_pieces[pile], sizeof(struct place));
    for (size_t i = 0; i < column_count; i++) {
        TRY(vector_ready(&spill->picked, columns[i]->type, VECTOR_FLAT, err));
        TRY(vector_append_rows(&spill->picked, columns[i], rows, row_count, err));
        put_vector(&spill->piece, &spill->picked);
    }
    TRY(buf_check(&spill->piece, err));

    const struct place place = {spill->size, spill->piece.length};
    TRY(transfer(spill, true, place, spill->piece.data, err));
    spill->last_pieces[pile] = place;
    spill->size += place.size;
    return VARVE_OK;
}

varve_status spill_read(const struct spill *spill, size_t pile, struct vector *const *columns,
                        size_t column_count, varve_error *err)
{
    struct buf places = {0};
    struct buf piece = {0};
    struct vector stored = {0};
    varve_status rc = VARVE_OK;

    for (struct place place = spill->last_pieces[pile]; place.size;) {
        TRY_DONE(buf_append(&places, &place, sizeof place, err));
        TRY_DONE(transfer(spill, false, (struct place){place.offset, sizeof place}, &place, err));
    }
    for (size_t left = places.length / sizeof(struct place); left > 0; left--) {
        const struct place place = ((const struct place *)places.data)[left - 1];

        TRY_DONE(buf_resize(&piece, place.size, err));
        TRY_DONE(transfer(spill, false, place, piece.data, err));

        const uint8_t *at = piece.data + sizeof place;
        for (size_t i = 0; i < column_count; i++) {
            TRY_DONE(vector_ready(&stored, columns[i]->type, VECTOR_FLAT, err));
            at = take_vector(at, &stored);
            TRY_DONE(vector_append_range(columns[i], &stored, 0, stored.length, err));
        }
    }
done:
    vector_reset(&stored);
    buf_reset(&piece);
    buf_reset(&places);
    return rc;
}
