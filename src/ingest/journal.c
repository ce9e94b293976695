#include "ingest/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"
#include "store/local/local.h"
#include "store/local/sync.h"

#define TABLE_FILE "table"
#define NEW_TABLE_FILE "table.new"
#define NAME_SIZE 48
#define HEX_DIGITS 16

/* The table's file starts with a checksum of the rest, and the journal's id, each with a space. */
#define TABLE_HEAD_BYTES ((size_t)2 * (HEX_DIGITS + 1))

#define KEPT_FRAME_BYTES (4 * MIB)

struct segment {
    struct segment_name name;
    uint64_t bytes;
    struct intern batch_ids;
};

struct journal {
    const struct runtime *runtime;
    char *folder;
    int folder_fd; /* Holds the lock. */
    uint64_t id;
    char bookmark[NAME_SIZE];
    struct shape *shape;
    size_t segment_bytes;

    struct segment *segments; /* Oldest first. */
    size_t segment_count;
    size_t segment_capacity;
    uint64_t bytes;

    /* Of the newest segment, until it is sealed. */
    int fd;
    struct shape *written_shape;
    bool is_named;        /* Its entry in the folder is durable. */
    bool has_failed_tail; /* Bytes of a frame that failed may follow its end. */
    struct buf frame;
};

/* Frames. The checksums depend on the place, so that no stale or misplaced bytes can pass. */

static uint32_t head_check(uint32_t length, uint64_t tag, uint64_t offset)
{
    return (uint32_t)XXH3_64bits_withSeed(&length, sizeof length, tag + offset);
}

void frame_finish(uint8_t *frame, size_t length, uint64_t tag, uint64_t offset)
{
    store_u32(frame, (uint32_t)length);
    store_u32(frame + 4, head_check((uint32_t)length, tag, offset));
    store_u64(frame + 8, XXH3_64bits_withSeed(frame + FRAME_HEAD_BYTES, length - FRAME_HEAD_BYTES,
                                              tag + offset));
}

/* The length that a sound head at `offset` gives, or 0. */
static size_t frame_length(struct slice bytes, uint64_t tag, size_t offset)
{
    if (bytes.length - offset < FRAME_HEAD_BYTES)
        return 0;

    const uint32_t length = load_u32(bytes.data + offset);
    const bool is_sound = length >= FRAME_HEAD_BYTES && length % RECORD_ALIGN == 0 &&
                          load_u32(bytes.data + offset + 4) == head_check(length, tag, offset);
    return is_sound ? length : 0;
}

static bool frame_is_whole(struct slice bytes, uint64_t tag, size_t offset)
{
    const size_t length = frame_length(bytes, tag, offset);
    const uint8_t *frame = bytes.data + offset;

    return length && length <= bytes.length - offset &&
           load_u64(frame + 8) == XXH3_64bits_withSeed(frame + FRAME_HEAD_BYTES,
                                                       length - FRAME_HEAD_BYTES, tag + offset);
}

static bool is_last_frame(struct slice bytes, uint64_t tag, size_t offset)
{
    const size_t length = frame_length(bytes, tag, offset);

    if (length)
        return length >= bytes.length - offset;
    for (offset += RECORD_ALIGN; offset < bytes.length; offset += RECORD_ALIGN) {
        if (frame_is_whole(bytes, tag, offset))
            return false;
    }
    return true;
}

varve_status segment_parse(struct slice bytes, uint64_t tag, size_t *whole_bytes,
                           struct parcel **first, varve_error *err)
{
    struct shape *shape = NULL;
    struct parcel **link = first;
    varve_status rc = VARVE_OK;
    size_t offset = 0;

    *first = NULL;
    while (offset < bytes.length && frame_is_whole(bytes, tag, offset)) {
        const size_t end = offset + frame_length(bytes, tag, offset);
        struct cursor records = {bytes.data + offset + FRAME_HEAD_BYTES, bytes.data + end};

        while (!cursor_done(&records)) {
            TRY_DONE(record_read(&records, &shape, link, err));
            link = *link ? &(*link)->next : link;
        }
        offset = end;
    }
    if (offset < bytes.length && !(whole_bytes && is_last_frame(bytes, tag, offset)))
        rc = error_set(err, VARVE_CORRUPT,
                       "it is damaged at byte %zu; to go on without the rows from there to its "
                       "end, cut it to that length",
                       offset);
    else if (whole_bytes)
        *whole_bytes = offset;
done:
    shape_release(shape);
    return rc;
}

/* Files. */

static const char *spell(struct segment_name name, char text[NAME_SIZE])
{
    snprintf(text, NAME_SIZE, "%016" PRIx64 "-%016" PRIx64 ".rows", name.number, name.tag);
    return text;
}

static varve_status failed(const struct journal *journal, const char *verb, const char *name,
                           varve_error *err)
{
    return error_from_errno(err, errno, "%s %s/%s", verb, journal->folder, name);
}

static varve_status sync_entries(const struct journal *journal, varve_error *err)
{
    return fsync(journal->folder_fd) == 0 ? VARVE_OK : failed(journal, "sync", "", err);
}

static varve_status read_file(const struct journal *journal, const char *name, struct buf *out,
                              varve_error *err)
{
    const int fd = openat(journal->folder_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    varve_status rc;

    if (fd < 0 || fstat(fd, &status) != 0)
        TRY_DONE(failed(journal, "read", name, err));
    else
        TRY_DONE(buf_resize(out, (size_t)status.st_size, err));
    rc = local_read_at(fd, journal->folder, 0, out->length, out->data, err);
done:
    if (fd >= 0)
        close(fd);
    return rc;
}

static bool write_durably(int fd, struct slice data, uint64_t offset)
{
    for (size_t done = 0; done < data.length;) {
        const ssize_t written =
            pwrite(fd, data.data + done, data.length - done, (off_t)(offset + done));

        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return fdatasync(fd) == 0;
}

static bool cut_durably(int fd, uint64_t length)
{
    return ftruncate(fd, (off_t)length) == 0 && fdatasync(fd) == 0;
}

/* The table's file. */

static varve_status replace_table_file(const struct journal *journal, struct slice data,
                                       varve_error *err)
{
    const int folder = journal->folder_fd;
    const int fd = openat(folder, NEW_TABLE_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    const bool is_done = fd >= 0 && write_durably(fd, data, 0) &&
                         renameat(folder, NEW_TABLE_FILE, folder, TABLE_FILE) == 0;
    const varve_status rc =
        is_done ? sync_entries(journal, err) : failed(journal, "write", TABLE_FILE, err);

    if (fd >= 0)
        close(fd);
    return rc;
}

varve_status journal_remember(struct journal *journal, struct shape *shape, varve_error *err)
{
    char checksum[HEX_DIGITS + 1];
    struct buf text = {0};
    varve_status rc;

    if (journal->shape && slice_equal(journal->shape->text, shape->text))
        return VARVE_OK;
    buf_put_format(&text, "%016d %016" PRIx64 " ", 0, journal->id);
    buf_put(&text, shape->text.data, shape->text.length);
    TRY_DONE(buf_check(&text, err));
    snprintf(checksum, sizeof checksum, "%016" PRIx64,
             hash_bytes(slice_of(text.data + HEX_DIGITS, text.length - HEX_DIGITS)));
    memcpy(text.data, checksum, HEX_DIGITS);
    TRY_DONE(replace_table_file(journal, buf_slice(&text), err));
    shape_release(journal->shape);
    journal->shape = shape_retain(shape);
done:
    buf_reset(&text);
    return rc;
}

static varve_status read_table_file(struct journal *journal, varve_error *err)
{
    struct buf bytes = {0};
    varve_status rc = read_file(journal, TABLE_FILE, &bytes, err);

    if (rc == VARVE_NOT_FOUND && !journal->segment_count) {
        journal->id = runtime_random(journal->runtime);
        return VARVE_OK;
    }
    if (rc == VARVE_NOT_FOUND)
        rc = error_recode(err, VARVE_CORRUPT);
    TRY_DONE(rc);

    const char *text = buf_text(&bytes);
    TRY_DONE(buf_check(&bytes, err));
    if (bytes.length < TABLE_HEAD_BYTES ||
        strtoull(text, NULL, 16) !=
            hash_bytes(slice_of(text + HEX_DIGITS, bytes.length - HEX_DIGITS)))
        TRY_DONE(error_set(err, VARVE_CORRUPT, "%s/" TABLE_FILE " is damaged", journal->folder));
    journal->id = strtoull(text + HEX_DIGITS, NULL, 16);
    rc = shape_parse(slice_of(text + TABLE_HEAD_BYTES, bytes.length - TABLE_HEAD_BYTES),
                     &journal->shape, err);
done:
    buf_reset(&bytes);
    return rc;
}

/* Opening. */

static varve_status lock_folder(struct journal *journal, varve_error *err)
{
    char *inside = mem_format("%s/" TABLE_FILE, journal->folder);
    varve_status rc = inside ? local_make_folders_for(inside, err) : error_no_memory(err);

    mem_free(inside);
    TRY(rc);
    journal->folder_fd = open(journal->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (journal->folder_fd < 0)
        return failed(journal, "open", "", err);
    if (flock(journal->folder_fd, LOCK_EX | LOCK_NB) == 0)
        return VARVE_OK;
    if (errno != EWOULDBLOCK)
        return failed(journal, "lock", "", err);
    return error_set(err, VARVE_CONFLICT, "the journal %s is in use by another writer",
                     journal->folder);
}

static varve_status note_file(struct journal *journal, const char *file, varve_error *err)
{
    char text[NAME_SIZE];
    char *end;
    struct segment_name name = {strtoull(file, &end, 16)};

    name.tag = *end ? strtoull(end + 1, NULL, 16) : 0;
    if (strcmp(spell(name, text), file) != 0)
        return VARVE_OK;
    TRY(MEM_GROW(journal->segments, journal->segment_capacity, journal->segment_count + 1, err));
    journal->segments[journal->segment_count++] = (struct segment){name};
    return VARVE_OK;
}

static int compare_segments(const void *left, const void *right)
{
    const uint64_t a = ((const struct segment *)left)->name.number;
    const uint64_t b = ((const struct segment *)right)->name.number;

    return (a > b) - (a < b);
}

static varve_status list_segments(struct journal *journal, varve_error *err)
{
    DIR *dir = opendir(journal->folder);
    varve_status rc = dir ? VARVE_OK : failed(journal, "list", "", err);

    while (dir && rc == VARVE_OK) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            rc = errno ? failed(journal, "list", "", err) : VARVE_OK;
            break;
        }
        rc = note_file(journal, entry->d_name, err);
    }
    if (dir)
        closedir(dir);
    if (journal->segment_count)
        qsort(journal->segments, journal->segment_count, sizeof(struct segment), compare_segments);
    return rc;
}

static varve_status read_segment(const struct journal *journal, struct segment_name name,
                                 size_t *whole_bytes, struct buf *bytes, struct parcel **first,
                                 varve_error *err)
{
    char file[NAME_SIZE];

    *first = NULL;
    TRY(read_file(journal, spell(name, file), bytes, err));

    const varve_status rc = segment_parse(buf_slice(bytes), name.tag, whole_bytes, first, err);
    if (rc != VARVE_OK)
        error_prefix(err, "%s/%s", journal->folder, file);
    return rc;
}

varve_status journal_read(const struct journal *journal, struct segment_name name,
                          struct buf *bytes, struct parcel **first, varve_error *err)
{
    return read_segment(journal, name, NULL, bytes, first, err);
}

/* The commit weeds out duplicates for itself, so an id that is not noted only goes unreported. */
static void note_batch_ids(struct journal *journal, struct segment *segment, struct parcel *first)
{
    for (struct parcel *parcel = first; parcel; parcel = parcel->next) {
        const char *id = parcel_batch_id(parcel);
        uint32_t number;

        for (size_t i = 0; id && i < journal->segment_count; i++)
            parcel->is_duplicate |=
                intern_find(&journal->segments[i].batch_ids, slice_of_text(id), NULL);
        if (id)
            status_ignore(intern_add(&segment->batch_ids, slice_of_text(id), &number, NULL));
    }
}

/* A writer that was killed may have left its last frame whole, but not synced. */
static varve_status settle_tail(const struct journal *journal, const struct segment *segment,
                                varve_error *err)
{
    char file[NAME_SIZE];
    const int fd = openat(journal->folder_fd, spell(segment->name, file), O_WRONLY | O_CLOEXEC);
    const bool is_done = fd >= 0 && cut_durably(fd, segment->bytes);
    const varve_status rc = is_done ? VARVE_OK : failed(journal, "write", file, err);

    if (fd >= 0)
        close(fd);
    return rc;
}

static varve_status check_segment(struct journal *journal, size_t index, varve_error *err)
{
    struct segment *segment = &journal->segments[index];
    const bool is_last = index + 1 == journal->segment_count;
    struct parcel *parcels = NULL;
    struct buf bytes = {0};
    size_t whole_bytes = 0;
    char file[NAME_SIZE];
    varve_status rc;

    if (index && segment->name.number != segment[-1].name.number + 1)
        return error_set(err, VARVE_CORRUPT, "the segment before %s/%s is missing", journal->folder,
                         spell(segment->name, file));
    TRY_DONE(
        read_segment(journal, segment->name, is_last ? &whole_bytes : NULL, &bytes, &parcels, err));
    segment->bytes = is_last ? whole_bytes : bytes.length;
    journal->bytes += segment->bytes;
    note_batch_ids(journal, segment, parcels);
    if (is_last)
        rc = settle_tail(journal, segment, err);
done:
    parcels_free(parcels);
    buf_reset(&bytes);
    return rc;
}

/* Also makes the work of a killed writer durable: a removal that was not could be undone after the
 * bookmark has moved on. */
static varve_status sync_folders(const struct journal *journal, varve_error *err)
{
    char path[PATH_MAX];

    if (!realpath(journal->folder, path))
        return failed(journal, "open", "", err);
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0')
        TRY(sync_folder_of(path, err));
    return sync_entries(journal, err);
}

varve_status journal_open(const struct runtime *runtime, const char *folder, size_t segment_bytes,
                          struct journal **out, varve_error *err)
{
    struct journal *journal;
    varve_status rc;

    *out = NULL;
    if (!*folder || strstr(folder, "://"))
        return error_set(err, VARVE_INVALID, "a journal must be a local folder, not '%s'", folder);
    TRY(MEM_NEW(journal, 1, err));
    *journal =
        (struct journal){runtime, mem_strdup(folder), -1, .segment_bytes = segment_bytes, .fd = -1};
    TRY_DONE(journal->folder ? lock_folder(journal, err) : error_no_memory(err));
    TRY_DONE(list_segments(journal, err));
    TRY_DONE(read_table_file(journal, err));
    for (size_t i = 0; i < journal->segment_count; i++)
        TRY_DONE(check_segment(journal, i, err));
    TRY_DONE(sync_folders(journal, err));
    snprintf(journal->bookmark, sizeof journal->bookmark, "journal-%016" PRIx64, journal->id);
    *out = journal;
    journal = NULL;
done:
    journal_close(journal);
    return rc;
}

/* Adding. */

static struct segment *newest(const struct journal *journal)
{
    return &journal->segments[journal->segment_count - 1];
}

static varve_status cut_failed_tail(struct journal *journal, varve_error *err)
{
    char file[NAME_SIZE];

    if (journal->has_failed_tail && !cut_durably(journal->fd, newest(journal)->bytes))
        return failed(journal, "write", spell(newest(journal)->name, file), err);
    journal->has_failed_tail = false;
    return VARVE_OK;
}

/* Writes nothing, so that a full disk can be emptied. */
static varve_status seal(struct journal *journal, varve_error *err)
{
    TRY(cut_failed_tail(journal, err));
    if (journal->fd >= 0)
        close(journal->fd);
    journal->fd = -1;
    shape_release(journal->written_shape);
    journal->written_shape = NULL;
    return VARVE_OK;
}

static varve_status start_segment(struct journal *journal, varve_error *err)
{
    const struct segment_name name = {journal->segment_count ? newest(journal)->name.number + 1 : 1,
                                      runtime_random(journal->runtime)};
    char file[NAME_SIZE];

    TRY(MEM_GROW(journal->segments, journal->segment_capacity, journal->segment_count + 1, err));
    journal->fd = openat(journal->folder_fd, spell(name, file),
                         O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (journal->fd < 0)
        return failed(journal, "create", file, err);
    journal->segments[journal->segment_count++] = (struct segment){name};
    journal->is_named = false;
    return VARVE_OK;
}

/* Gives the shape of the last parcel. */
static struct shape *fill_frame(struct journal *journal, const struct parcel *first)
{
    static const uint8_t head[FRAME_HEAD_BYTES];
    struct shape *shape = journal->written_shape;

    buf_clear(&journal->frame);
    buf_put(&journal->frame, head, sizeof head);
    for (const struct parcel *parcel = first; parcel; parcel = parcel->next) {
        if (parcel->shape != shape)
            record_put_shape(&journal->frame, parcel->shape);
        shape = parcel->shape;
        buf_put(&journal->frame, parcel->record.data, parcel->record.length);
    }
    return shape;
}

static varve_status write_frame(struct journal *journal, varve_error *err)
{
    struct segment *segment = newest(journal);
    struct buf *frame = &journal->frame;
    char file[NAME_SIZE];

    TRY(buf_check(frame, err));
    TRY(cut_failed_tail(journal, err));
    if (!journal->is_named)
        TRY(sync_entries(journal, err));
    journal->is_named = true;
    frame_finish(frame->data, frame->length, segment->name.tag, segment->bytes);
    if (write_durably(journal->fd, buf_slice(frame), segment->bytes)) {
        segment->bytes += frame->length;
        journal->bytes += frame->length;
        return VARVE_OK;
    }

    /* After a failed sync the kernel takes the pages for clean, so they are never synced again. */
    const varve_status rc = failed(journal, "write", spell(segment->name, file), err);
    journal->has_failed_tail = true;
    if (cut_failed_tail(journal, NULL) == VARVE_OK)
        return rc;
    return error_outcome_unknown(err, "the rows may have reached the journal");
}

varve_status journal_add(struct journal *journal, struct parcel *first, varve_error *err)
{
    if (journal->fd >= 0 && newest(journal)->bytes >= journal->segment_bytes)
        TRY(seal(journal, err));
    if (journal->fd < 0)
        TRY(start_segment(journal, err));

    struct shape *shape = fill_frame(journal, first);
    TRY(write_frame(journal, err));
    if (journal->frame.capacity > KEPT_FRAME_BYTES)
        buf_reset(&journal->frame);
    shape_retain(shape);
    shape_release(journal->written_shape);
    journal->written_shape = shape;
    note_batch_ids(journal, newest(journal), first);
    return VARVE_OK;
}

/* Taking out. */

varve_status journal_seal_oldest(struct journal *journal, struct segment_name *out,
                                 varve_error *err)
{
    *out = journal->segments[0].name;
    return journal->segment_count == 1 ? seal(journal, err) : VARVE_OK;
}

varve_status journal_remove_oldest(struct journal *journal, varve_error *err)
{
    struct segment *oldest = journal->segments;
    char file[NAME_SIZE];

    if (unlinkat(journal->folder_fd, spell(oldest->name, file), 0) != 0 && errno != ENOENT)
        return failed(journal, "delete", file, err);
    TRY(sync_entries(journal, err));
    journal->bytes -= oldest->bytes;
    intern_reset(&oldest->batch_ids);
    memmove(oldest, oldest + 1, --journal->segment_count * sizeof *oldest);
    return VARVE_OK;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;

    /* After an empty frame, damage to the last rows cannot pass for a torn write. */
    if (journal->fd >= 0) {
        fill_frame(journal, NULL);
        status_ignore(write_frame(journal, NULL));
        close(journal->fd);
    }
    if (journal->folder_fd >= 0)
        close(journal->folder_fd);
    for (size_t i = 0; i < journal->segment_count; i++)
        intern_reset(&journal->segments[i].batch_ids);
    mem_free(journal->segments);
    shape_release(journal->shape);
    shape_release(journal->written_shape);
    buf_reset(&journal->frame);
    mem_free(journal->folder);
    mem_free(journal);
}

const char *journal_folder(const struct journal *journal)
{
    return journal->folder;
}

const char *journal_bookmark(const struct journal *journal)
{
    return journal->bookmark;
}

struct shape *journal_shape(const struct journal *journal)
{
    return journal->shape;
}

uint64_t journal_bytes(const struct journal *journal)
{
    return journal->bytes;
}

size_t journal_segment_count(const struct journal *journal)
{
    return journal->segment_count;
}

bool journal_has_sealed(const struct journal *journal)
{
    return journal->segment_count > (journal->fd >= 0);
}
