#include "serve/journals.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "serve/tables.h"

#define OWNER_FILE "warehouse"
#define SEGMENT_SUFFIX ".rows"

/* A power cut must not take a new folder with the journals in it. */
static varve_status sync_parent(DIR *folder, const char *path, varve_error *err)
{
    const int parent = openat(dirfd(folder), "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const varve_status rc = parent >= 0 && fsync(parent) == 0
                                ? VARVE_OK
                                : error_from_errno(err, errno, "sync the folder above %s", path);

    if (parent >= 0)
        close(parent);
    return rc;
}

/* A warehouse is known by its mark, or else by its location. `file` is empty until it has one. */
static varve_status check_owner(varve_lake *lake, const char *folder, int file, varve_error *err)
{
    char known[PATH_MAX] = "";
    char found[PATH_MAX];
    int64_t mark;

    if (read(file, known, sizeof known - 1) < 0)
        return error_from_errno(err, errno, "read %s/" OWNER_FILE, folder);
    TRY(varve_lake_pin(lake, !*known, &mark, err));
    if (mark)
        snprintf(found, sizeof found, "%" PRId64, mark);
    else
        snprintf(found, sizeof found, "%s", varve_lake_location(lake));
    if (*known && strcmp(known, found) != 0)
        return error_set(err, VARVE_INVALID,
                         "the journal %s belongs to another warehouse than %s, or the disk of that "
                         "is not mounted; if neither is so, delete %s/" OWNER_FILE,
                         folder, varve_lake_location(lake), folder);
    if (!*known && (pwrite(file, found, strlen(found), 0) != (ssize_t)strlen(found) || fsync(file)))
        return error_from_errno(err, errno, "write %s/" OWNER_FILE, folder);
    return VARVE_OK;
}

varve_status journals_open(varve_lake *lake, const char *folder, DIR **out, varve_error *err)
{
    const bool is_new = mkdir(folder, 0700) == 0;

    *out = is_new || errno == EEXIST ? opendir(folder) : NULL;
    if (!*out)
        return error_from_errno(err, errno, "open the journal %s", folder);
    if (flock(dirfd(*out), LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, VARVE_CONFLICT, "another server uses the journal %s", folder)
                   : error_from_errno(err, errno, "lock the journal %s", folder);
    if (is_new)
        TRY(sync_parent(*out, folder, err));

    const int file = openat(dirfd(*out), OWNER_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0)
        return error_from_errno(err, errno, "open %s/" OWNER_FILE, folder);

    const varve_status rc = check_owner(lake, folder, file, err);
    close(file);
    return rc;
}

bool journals_have_rows(DIR *journals, const char *table)
{
    const int fd = openat(dirfd(journals), table, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *journal = fd >= 0 ? fdopendir(fd) : NULL;
    bool has_rows = !journal && errno != ENOTDIR;

    for (const struct dirent *entry; journal && !has_rows && (entry = readdir(journal));)
        has_rows = strcmp(strchrnul(entry->d_name, '.'), SEGMENT_SUFFIX) == 0;
    if (journal)
        closedir(journal);
    else if (fd >= 0)
        close(fd);
    return has_rows;
}

const char *journals_next(DIR *journals)
{
    struct slice namespace;

    for (const struct dirent *entry; (entry = readdir(journals));) {
        if (name_split(entry->d_name, &namespace, NULL) == VARVE_OK)
            return entry->d_name;
    }
    rewinddir(journals);
    return NULL;
}
