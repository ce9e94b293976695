#include "store/local/local.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/mem.h"
#include "store/local/sync.h"
#include "store/location.h"

#define TEMPORARY_PREFIX ".varve-tmp-"

/* Further files are opened for each read, so that a wide merge never runs out of descriptors. */
#define MAX_KEPT_DESCRIPTORS 192

#define WRITEBACK_BYTES (4 * MIB)

/* Threads that only wait for the disk, so that a commit's syncs reach it together however few
 * cores there are. */
#define WAITING_THREADS 8

#define REMOVED_AT_ONCE 32
#define MAX_PATCHED_BYTES 32

struct local {
    struct backend backend;
    const struct runtime *runtime;
    struct pool *waiters;
    struct syncer syncer;
    atomic_int kept_descriptors;
};

struct local_file {
    struct store_file file;
    int fd; /* -1 if it is not kept open. */
};

struct local_writer {
    struct store_writer writer;
    int fd;
    size_t dirty_bytes;
};

bool store_is_temporary(const char *location)
{
    return strncmp(location_name(location), TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0;
}

static struct store_object object_of(const struct stat *status)
{
    const bool is_folder = S_ISDIR(status->st_mode);

    return (struct store_object){
        .size = is_folder ? 0 : (uint64_t)status->st_size,
        .modified_us = (int64_t)status->st_mtim.tv_sec * 1000000 + status->st_mtim.tv_nsec / 1000,
        .is_folder = is_folder,
    };
}

/* A path that leads through a file does not exist either. */
static varve_status read_error(const char *path, varve_error *err)
{
    return error_from_errno(err, errno == ENOTDIR ? ENOENT : errno, "read %s", path);
}

varve_status local_read_at(int fd, const char *path, uint64_t offset, size_t length, uint8_t *out,
                           varve_error *err)
{
    for (size_t done = 0; done < length;) {
        const ssize_t got = pread(fd, out + done, length - done, (off_t)(offset + done));

        if (got == 0)
            return backend_ends_early(path, offset + length, err);
        if (got < 0 && errno != EINTR)
            return read_error(path, err);
        done += got > 0 ? (size_t)got : 0;
    }
    return VARVE_OK;
}

static varve_status get_from(int fd, const char *path, struct store_read *read, varve_error *err)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return read_error(path, err);
    if (!S_ISREG(status.st_mode))
        return error_set(err, VARVE_IO, "read %s: not a regular file", path);

    const uint64_t left = (uint64_t)status.st_size - MIN(read->offset, (uint64_t)status.st_size);
    const uint64_t length = read->length ? MIN(read->length, left) : left;
    if (length > LIMIT_BLOCK_BYTES)
        return backend_too_large(path, err);
    TRY(buf_resize(read->data, length, err));
    return local_read_at(fd, path, read->offset, length, read->data->data, err);
}

static varve_status get(struct store_read *read, varve_error *err)
{
    const char *path = location_path(read->location);
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    read->found = fd >= 0;
    if (fd < 0 && read->if_present && (errno == ENOENT || errno == ENOTDIR))
        return VARVE_OK;
    if (fd < 0)
        return read_error(path, err);

    const varve_status rc = get_from(fd, path, read, err);
    close(fd);
    return rc;
}

static varve_status list(const struct store_read *read, const char *folder, const char *prefix,
                         unsigned depth, varve_error *err);

static varve_status list_entry(const struct store_read *read, const char *folder, DIR *dir,
                               const char *name, unsigned depth, varve_error *err)
{
    struct stat status;

    /* A walk does not follow links, which could lead it out of the folder. */
    if (fstatat(dirfd(dir), name, &status, read->recursive ? AT_SYMLINK_NOFOLLOW : 0) != 0)
        return errno == ENOENT ? VARVE_OK : error_from_errno(err, errno, "list %s", folder);
    if (!read->recursive || !S_ISDIR(status.st_mode))
        return listing_add(read->listing, folder, slice_of_text(name), object_of(&status), err);

    char *inner;
    TRY(location_join(folder, name, &inner, err));
    const varve_status rc = list(read, inner, "", depth + 1, err);
    mem_free(inner);
    return rc;
}

static varve_status list(const struct store_read *read, const char *folder, const char *prefix,
                         unsigned depth, varve_error *err)
{
    if (depth > LIMIT_NESTING)
        return error_set(err, VARVE_LIMIT, "%s is more than %d folders deep", folder,
                         LIMIT_NESTING);
    DIR *dir = opendir(location_path(folder));
    if (!dir && (errno == ENOENT || errno == ENOTDIR))
        return VARVE_OK;
    if (!dir)
        return error_from_errno(err, errno, "list %s", folder);

    varve_status rc = VARVE_OK;
    while (rc == VARVE_OK) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            rc = errno ? error_from_errno(err, errno, "list %s", folder) : VARVE_OK;
            break;
        }
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            strncmp(name, prefix, strlen(prefix)) == 0)
            rc = list_entry(read, folder, dir, name, depth, err);
    }
    closedir(dir);
    return rc;
}

static varve_status local_read(struct backend *backend, struct store_read *reads, size_t count,
                               varve_error *err)
{
    (void)backend;
    for (struct store_read *read = reads; read < reads + count; read++)
        TRY(read->listing ? list(read, read->location, read->name_prefix, 0, err) : get(read, err));
    return VARVE_OK;
}

static varve_status local_stat(struct backend *backend, const char *location,
                               struct store_object *out, varve_error *err)
{
    struct stat status;

    (void)backend;
    if (stat(location_path(location), &status) != 0)
        return read_error(location_path(location), err);
    *out = object_of(&status);
    return VARVE_OK;
}

static varve_status local_file_open(struct store_file *file, varve_error *err)
{
    struct local *local = (struct local *)file->backend;
    struct local_file *self = (struct local_file *)file;
    const char *path = location_path(file->location);

    self->fd = -1;
    if (local->kept_descriptors >= MAX_KEPT_DESCRIPTORS)
        return VARVE_OK;
    self->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (self->fd < 0)
        return read_error(path, err);
    local->kept_descriptors++;
    return VARVE_OK;
}

static varve_status local_file_read(struct store_file *file, uint64_t offset, size_t length,
                                    void *out, varve_error *err)
{
    const char *path = location_path(file->location);
    const int kept = ((struct local_file *)file)->fd;
    const int fd = kept >= 0 ? kept : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return read_error(path, err);
    const varve_status rc = local_read_at(fd, path, offset, length, out, err);
    if (kept < 0)
        close(fd);
    return rc;
}

static void local_file_close(struct store_file *file)
{
    const int fd = ((struct local_file *)file)->fd;

    if (fd >= 0) {
        close(fd);
        ((struct local *)file->backend)->kept_descriptors--;
    }
}

varve_status local_make_folders_for(const char *path, varve_error *err)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST && errno != ENOENT)
            return error_from_errno(err, errno, "make the folder %s", folder);
        *slash = '/';
    }
    return VARVE_OK;
}

static varve_status open_new(const char *path, int *fd, varve_error *err)
{
    /* Cleanup may remove a folder again while it is still empty. */
    for (int tries_left = 5;; tries_left--) {
        *fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        if (*fd >= 0)
            return VARVE_OK;
        if (errno != ENOENT || !path[0] || tries_left == 0)
            return error_from_errno(err, errno, "create %s", path);
        TRY(local_make_folders_for(path, err));
    }
}

static varve_status write_all(int fd, const char *path, struct slice data, varve_error *err)
{
    for (size_t done = 0; done < data.length;) {
        const ssize_t written = write(fd, data.data + done, data.length - done);

        if (written < 0 && errno != EINTR)
            return error_from_errno(err, errno, "write %s", path);
        done += written > 0 ? (size_t)written : 0;
    }
    return VARVE_OK;
}

/* Sets the disk to work now, so that the sync before the commit has little left to wait for. */
static void start_writeback(int fd)
{
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

/* A network file system may report a full disk only now. */
static varve_status close_written(int fd, const char *path, varve_error *err)
{
    if (close(fd) != 0 && errno != EINTR)
        return error_from_errno(err, errno, "write %s", path);
    return VARVE_OK;
}

static varve_status local_writer_open(struct store_writer *writer, varve_error *err)
{
    return open_new(location_path(writer->location), &((struct local_writer *)writer)->fd, err);
}

static varve_status local_writer_write(struct store_writer *writer, struct slice data,
                                       varve_error *err)
{
    struct local_writer *self = (struct local_writer *)writer;

    TRY(write_all(self->fd, location_path(writer->location), data, err));
    self->dirty_bytes += data.length;
    if (self->dirty_bytes >= WRITEBACK_BYTES) {
        start_writeback(self->fd);
        self->dirty_bytes = 0;
    }
    return VARVE_OK;
}

static varve_status local_writer_finish(struct store_writer *writer, varve_error *err)
{
    struct local_writer *self = (struct local_writer *)writer;
    const int fd = self->fd;

    self->fd = -1;
    start_writeback(fd);
    return close_written(fd, location_path(writer->location), err);
}

static void local_writer_close(struct store_writer *writer)
{
    const int fd = ((struct local_writer *)writer)->fd;

    if (fd >= 0)
        close(fd);
    if (!writer->finished)
        unlink(location_path(writer->location));
}

/* Writes `data` to a new file beside `path`. */
static varve_status write_temporary(const struct local *local, const char *path, struct slice data,
                                    char temporary[PATH_MAX], varve_error *err)
{
    int fd;

    if (snprintf(temporary, PATH_MAX, "%.*s" TEMPORARY_PREFIX "%016" PRIx64,
                 (int)(location_name(path) - path), path,
                 runtime_random(local->runtime)) >= PATH_MAX)
        return error_from_errno(err, ENAMETOOLONG, "create %s", path);
    TRY(open_new(temporary, &fd, err));

    varve_status rc = write_all(fd, path, data, err);
    start_writeback(fd);
    if (rc == VARVE_OK)
        rc = close_written(fd, path, err);
    else
        close(fd);
    if (rc != VARVE_OK)
        unlink(temporary);
    return rc;
}

/* A counter usually changes only in its last digit. Writing that one byte in place is as atomic as
 * a rename, and spares the disk a file made and a file freed. A file with other names, such as
 * those of a backup, is left as it is. */
static bool patch_last_byte(const char *path, struct slice data)
{
    uint8_t old[MAX_PATCHED_BYTES + 1];
    struct stat status;

    if (data.length == 0 || data.length > MAX_PATCHED_BYTES)
        return false;

    const size_t last = data.length - 1;
    const int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;

    const bool patched =
        fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
        pread(fd, old, sizeof old, 0) == (ssize_t)data.length &&
        memcmp(old, data.data, last) == 0 && pwrite(fd, data.data + last, 1, (off_t)last) == 1;
    return close(fd) == 0 && patched;
}

static varve_status local_replace(struct backend *backend, const char *location, struct slice data,
                                  varve_error *err)
{
    const char *path = location_path(location);
    char temporary[PATH_MAX];

    if (patch_last_byte(path, data))
        return VARVE_OK;
    TRY(write_temporary((struct local *)backend, path, data, temporary, err));
    if (rename(temporary, path) == 0)
        return VARVE_OK;

    const varve_status rc = error_from_errno(err, errno, "replace %s", path);
    unlink(temporary);
    return rc;
}

static varve_status link_into_place(const char *temporary, const char *path, varve_error *err)
{
    if (link(temporary, path) == 0)
        return VARVE_OK;

    const int errnum = errno;
    if (errnum == EPERM || errnum == EOPNOTSUPP)
        return error_set(err, VARVE_UNSUPPORTED,
                         "create %s: the file system has no hard links, which commits need", path);
    const varve_status rc = error_from_errno(err, errnum, "create %s", path);
    const bool reply_lost =
        errnum == EIO || errnum == ETIMEDOUT || errnum == ESTALE || errnum == EINTR;
    return reply_lost ? backend_outcome_unknown(err) : rc;
}

static varve_status local_create(struct backend *backend, const char *location, struct slice data,
                                 const char *const *needed, size_t needed_count, varve_error *err)
{
    struct local *local = (struct local *)backend;
    const char *path = location_path(location);
    char temporary[PATH_MAX];

    /* A writer that has lost the race already need not wait for the disk. */
    if (access(path, F_OK) == 0)
        return error_from_errno(err, EEXIST, "create %s", path);
    TRY(write_temporary(local, path, data, temporary, err));

    varve_status rc = syncer_sync(&local->syncer, needed, needed_count, temporary, err);
    if (rc == VARVE_OK)
        rc = link_into_place(temporary, path, err);
    unlink(temporary);
    if (rc == VARVE_OK && sync_folder_of(path, err) != VARVE_OK)
        return backend_outcome_unknown(err);
    return rc;
}

static varve_status local_sync(struct backend *backend, const char *const *locations, size_t count,
                               varve_error *err)
{
    return syncer_sync(&((struct local *)backend)->syncer, locations, count, NULL, err);
}

static varve_status local_remove(struct backend *backend, const char *location, varve_error *err)
{
    (void)backend;
    if (unlink(location_path(location)) == 0 || errno == ENOENT)
        return VARVE_OK;
    return error_from_errno(err, errno, "delete %s", location_path(location));
}

static varve_status close_held(void *context, size_t index, unsigned worker, varve_error *err)
{
    const int *held = context;

    (void)worker;
    (void)err;
    close(held[index]);
    return VARVE_OK;
}

/* Taking a name away is quick, but freeing the blocks can wait for the disk. That is put off until
 * the file is closed, so the names go in order and the waits overlap. */
static varve_status local_remove_many(struct backend *backend, const char *const *locations,
                                      size_t count, enum delete_order order, varve_error *err)
{
    varve_status rc = VARVE_OK;

    (void)order;
    for (size_t next = 0; next < count && rc == VARVE_OK;) {
        int held[REMOVED_AT_ONCE];
        size_t held_count = 0;

        for (; next < count && held_count < REMOVED_AT_ONCE && rc == VARVE_OK; next++) {
            const int fd = open(location_path(locations[next]), O_PATH | O_NOFOLLOW | O_CLOEXEC);

            if (fd >= 0)
                held[held_count++] = fd;
            rc = local_remove(backend, locations[next], err);
        }
        status_ignore(
            pool_for(((struct local *)backend)->waiters, held_count, close_held, held, NULL));
    }
    return rc;
}

static void local_remove_empty_folder(struct backend *backend, const char *folder)
{
    (void)backend;
    rmdir(location_path(folder));
}

static bool local_link(struct backend *backend, const char *from, const char *to)
{
    (void)backend;
    return local_make_folders_for(location_path(to), NULL) == VARVE_OK &&
           linkat(AT_FDCWD, location_path(from), AT_FDCWD, location_path(to), AT_SYMLINK_FOLLOW) ==
               0;
}

static void local_destroy(struct backend *backend)
{
    struct local *local = (struct local *)backend;

    syncer_reset(&local->syncer);
    pool_free(local->waiters);
    mem_free(backend);
}

varve_status local_backend_new(const struct runtime *runtime, struct backend **out,
                               varve_error *err)
{
    static const struct backend_methods methods = {
        .destroy = local_destroy,
        .read = local_read,
        .stat = local_stat,
        .file_bytes = sizeof(struct local_file),
        .file_open = local_file_open,
        .file_read = local_file_read,
        .file_close = local_file_close,
        .writer_bytes = sizeof(struct local_writer),
        .writer_open = local_writer_open,
        .writer_write = local_writer_write,
        .writer_finish = local_writer_finish,
        .writer_close = local_writer_close,
        .replace = local_replace,
        .create = local_create,
        .remove = local_remove,
        .remove_many = local_remove_many,
        .sync = local_sync,
        .remove_empty_folder = local_remove_empty_folder,
        .link = local_link,
    };
    struct local *local;

    TRY(MEM_NEW(local, 1, err));
    local->backend.methods = &methods;
    local->runtime = runtime;
    *out = &local->backend;

    const varve_status rc =
        pool_new(pool_threads(runtime->pool) > 1 ? WAITING_THREADS : 1, &local->waiters, err);
    syncer_init(&local->syncer, local->waiters);
    return rc;
}
