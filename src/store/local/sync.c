#include "store/local/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/location.h"

#define MAX_REMEMBERED_FOLDERS 65536

/* Tells a folder from a later one that reuses its name and inode. */
struct folder_identity {
    uint64_t device;
    uint64_t inode;
    int64_t born_s;
    uint64_t born_ns;
};

struct sync_plan {
    struct intern paths; /* The files, then the folders; each with its final zero. */
    uint32_t file_count;
    struct intern walked;  /* Folders whose entries have been considered. */
    struct intern entries; /* Identities of the folders that this makes durable. */
};

void syncer_init(struct syncer *syncer, struct pool *pool)
{
    *syncer = (struct syncer){.pool = pool};
    pthread_mutex_init(&syncer->lock, NULL);
}

void syncer_reset(struct syncer *syncer)
{
    intern_reset(&syncer->durable_folders);
    pthread_mutex_destroy(&syncer->lock);
}

/* Turns a path into that of its folder. False at the top. */
static bool go_up(char *path)
{
    char *slash = strrchr(path, '/');

    if (strcmp(path, "/") == 0 || strcmp(path, ".") == 0)
        return false;
    if (slash)
        slash[slash == path] = '\0';
    else
        memcpy(path, ".", 2);
    return true;
}

static varve_status sync_file(const char *path, varve_error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int errnum = fd < 0 || fdatasync(fd) != 0 ? errno : 0;

    if (fd >= 0)
        close(fd);
    return errnum ? error_from_errno(err, errnum, "sync %s", path) : VARVE_OK;
}

static varve_status sync_folder(const char *path, varve_error *err)
{
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int errnum = fd < 0 || fsync(fd) != 0 ? errno : 0;

    if (fd >= 0)
        close(fd);
    /* Some folders cannot be synced at all: a closed home, a read-only root, a shared drive. */
    if (errnum == 0 || errnum == EACCES || errnum == EROFS || errnum == EINVAL)
        return VARVE_OK;
    return error_from_errno(err, errnum, "sync the folder %s", path);
}

varve_status sync_folder_of(const char *path, varve_error *err)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s", path);
    go_up(folder);
    return sync_folder(folder, err);
}

static varve_status add_path(struct intern *set, const char *path, varve_error *err)
{
    uint32_t id;

    return intern_add(set, slice_of(path, strlen(path) + 1), &id, err);
}

static bool identify(const char *folder, struct folder_identity *out)
{
    struct statx status;

    if (statx(AT_FDCWD, folder, 0, STATX_INO | STATX_BTIME, &status) != 0)
        return false;
    *out =
        (struct folder_identity){(uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
                                 status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
    return status.stx_mask & STATX_BTIME;
}

static bool is_durable(struct syncer *syncer, struct slice identity)
{
    pthread_mutex_lock(&syncer->lock);
    const bool found = intern_find(&syncer->durable_folders, identity, NULL);
    pthread_mutex_unlock(&syncer->lock);
    return found;
}

static varve_status plan_folders(struct syncer *syncer, struct sync_plan *plan, const char *file,
                                 bool entry_matters, varve_error *err)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s", file);
    go_up(folder);
    if (entry_matters)
        TRY(add_path(&plan->paths, folder, err));

    for (;;) {
        const uint32_t walked = plan->walked.count;
        struct folder_identity identity;
        const struct slice key = slice_of(&identity, sizeof identity);
        uint32_t id;

        TRY(add_path(&plan->walked, folder, err));
        if (plan->walked.count == walked)
            return VARVE_OK;
        if (identify(folder, &identity)) {
            if (is_durable(syncer, key))
                return VARVE_OK;
            TRY(intern_add(&plan->entries, key, &id, err));
        }
        if (!go_up(folder))
            return VARVE_OK;
        TRY(add_path(&plan->paths, folder, err));
    }
}

static varve_status make_plan(struct syncer *syncer, struct sync_plan *plan,
                              const char *const *locations, size_t count, const char *unnamed,
                              varve_error *err)
{
    if (unnamed)
        TRY(add_path(&plan->paths, unnamed, err));
    for (size_t i = 0; i < count; i++) {
        if (location_scheme(locations[i]) == SCHEME_FILE)
            TRY(add_path(&plan->paths, location_path(locations[i]), err));
    }
    plan->file_count = plan->paths.count;

    for (size_t i = 0; i < count; i++) {
        if (location_scheme(locations[i]) == SCHEME_FILE)
            TRY(plan_folders(syncer, plan, location_path(locations[i]), true, err));
    }
    return unnamed ? plan_folders(syncer, plan, unnamed, false, err) : VARVE_OK;
}

static varve_status sync_planned(void *context, size_t index, unsigned worker, varve_error *err)
{
    const struct sync_plan *plan = context;
    const char *path = (const char *)intern_key(&plan->paths, (uint32_t)index).data;

    (void)worker;
    return index < plan->file_count ? sync_file(path, err) : sync_folder(path, err);
}

static void remember(struct syncer *syncer, const struct intern *entries)
{
    uint32_t id;

    pthread_mutex_lock(&syncer->lock);
    if (syncer->durable_folders.count > MAX_REMEMBERED_FOLDERS)
        intern_clear(&syncer->durable_folders);
    for (uint32_t i = 0; i < entries->count; i++)
        status_ignore(intern_add(&syncer->durable_folders, intern_key(entries, i), &id, NULL));
    pthread_mutex_unlock(&syncer->lock);
}

varve_status syncer_sync(struct syncer *syncer, const char *const *locations, size_t count,
                         const char *unnamed, varve_error *err)
{
    struct sync_plan plan = {0};
    varve_status rc;

    TRY_DONE(make_plan(syncer, &plan, locations, count, unnamed, err));
    TRY_DONE(pool_for(syncer->pool, plan.paths.count, sync_planned, &plan, err));
    remember(syncer, &plan.entries);

done:
    intern_reset(&plan.paths);
    intern_reset(&plan.walked);
    intern_reset(&plan.entries);
    return rc;
}
