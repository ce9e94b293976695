/* What would be left after a power loss, on a disk that keeps only what it must: a file's bytes as
 * they were when it was synced, and the entries that a folder had when it was.
 *
 * The linker sends the library's calls of fsync, fdatasync and link here. All that a version needs
 * must be safe before the link that publishes it, and the link itself before the acknowledgement.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/table.h"
#include "base/time_text.h"
#include "iceberg/catalog/path_table.h"
#include "store/location.h"
#include "support/properties.h"
#include "support/readings.h"
#include "support/table_files.h"
#include "support/unit.h"

#define FACT_SIZE 400

int __real_link(const char *from, const char *to);
int __wrap_link(const char *from, const char *to);
int __wrap_fsync(int fd);
int __wrap_fdatasync(int fd);

static struct disk {
    char *root; /* Was safe before the test. */
    char *warehouse;
    struct intern safe; /* Facts. */
    char newest[PATH_MAX];
    unsigned links;
    bool syncs_fail;
    bool syncs_fail_after_link;
} disk;

/* The time of birth tells a file from a later one with its inode. */
static struct statx describe(int folder, const char *name)
{
    struct statx status = {0};

    assert_int_equal(statx(folder, name, AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status),
                     0);
    return status;
}

static struct slice content_fact(struct statx file, char text[FACT_SIZE])
{
    snprintf(text, FACT_SIZE, "%llu born %lld.%u has %llu bytes of %lld.%u", file.stx_ino,
             file.stx_btime.tv_sec, file.stx_btime.tv_nsec, file.stx_size, file.stx_mtime.tv_sec,
             file.stx_mtime.tv_nsec);
    return slice_of_text(text);
}

static struct slice entry_fact(int folder, const char *name, char text[FACT_SIZE])
{
    const struct statx file = describe(folder, name);

    snprintf(text, FACT_SIZE, "%llu names %llu born %lld.%u %s", describe(folder, "").stx_ino,
             file.stx_ino, file.stx_btime.tv_sec, file.stx_btime.tv_nsec, name);
    return slice_of_text(text);
}

static bool is_in_test(int fd)
{
    char link[64];
    char path[PATH_MAX] = "";

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, location_name(disk.root));
}

static void keep_entries(int folder)
{
    DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY));
    char text[FACT_SIZE];
    uint32_t id;

    assert_non_null(listing);
    for (const struct dirent *entry; (entry = readdir(listing));)
        assert_ok(intern_add(&disk.safe, entry_fact(folder, entry->d_name, text), &id, &err));
    closedir(listing);
}

int __wrap_fsync(int fd)
{
    const struct statx file = describe(fd, "");
    char text[FACT_SIZE];
    uint32_t id;

    if (disk.syncs_fail) {
        errno = EIO;
        return -1;
    }
    if (!S_ISDIR(file.stx_mode))
        assert_ok(intern_add(&disk.safe, content_fact(file, text), &id, &err));
    else if (is_in_test(fd))
        keep_entries(fd);
    return 0;
}

int __wrap_fdatasync(int fd)
{
    return __wrap_fsync(fd);
}

static void assert_content_is_safe(const char *path)
{
    char text[FACT_SIZE];

    if (!intern_find(&disk.safe, content_fact(describe(AT_FDCWD, path), text), NULL))
        fail_msg("the bytes of %s were not synced", path);
}

/* The first step from the root to `path` that a power loss could undo, or NULL. */
static const char *find_unsafe_entry(const char *path)
{
    char folder[PATH_MAX];
    char text[FACT_SIZE];

    snprintf(folder, sizeof folder, "%s", path);
    while (strcmp(location_name(folder), location_name(disk.root)) != 0) {
        char *slash = strrchr(folder, '/');

        *slash = '\0';
        const int fd = open(folder, O_RDONLY | O_DIRECTORY);
        const bool safe = intern_find(&disk.safe, entry_fact(fd, slash + 1, text), NULL);
        close(fd);
        if (!safe)
            return path + (slash + 1 - folder);
    }
    return NULL;
}

static void assert_is_safe(const char *path)
{
    const char *unsafe = find_unsafe_entry(path);

    assert_content_is_safe(path);
    if (unsafe)
        fail_msg("the entry that leads to %s was not synced, in %s", unsafe, path);
}

static void assert_needed_files_are_safe(const char *version_file)
{
    const struct runtime runtime = runtime_default();
    struct intern needed = {0};
    struct table_state *state;
    struct store *store;

    assert_ok(store_new(&runtime, NULL, 0, &store, &err));
    assert_ok(table_files_load_state(&runtime, store, version_file, &state, &err));
    if (state->metadata->snapshot)
        assert_ok(table_files_needed(state, state->metadata->snapshot, &needed, &err));
    for (uint32_t i = 0; i < needed.count; i++)
        assert_is_safe(location_path((const char *)intern_key(&needed, i).data));
    intern_reset(&needed);
    table_state_release(state);
    store_free(store);
}

int __wrap_link(const char *from, const char *to)
{
    if (path_version_number(to)) {
        assert_content_is_safe(from);
        assert_needed_files_are_safe(from);
        snprintf(disk.newest, sizeof disk.newest, "%s", to);
        disk.links++;
        disk.syncs_fail = disk.syncs_fail_after_link;
    }
    return __real_link(from, to);
}

/* The tests. */

static varve_lake *open_lake(void)
{
    const varve_lake_options options = {sizeof options, PROPERTIES({"threads", "1"})};
    varve_lake *lake;

    assert_ok(varve_lake_open(disk.warehouse, &options, &lake, &err));
    return lake;
}

static int set_up(void **state)
{
    disk = (struct disk){.root = unit_make_folder()};
    disk.warehouse = mem_format("%s/new/lake", disk.root);

    varve_lake *lake = open_lake();

    assert_ok(readings_create(lake,
                              PROPERTIES({"compact-min-files", "2"}, {"buckets", "2"},
                                         {"min-snapshots", "1"}, {"max-snapshots", "1"},
                                         {"delete-grace", "0s"}),
                              (varve_table **)state, &err));
    assert_is_safe(disk.newest);
    varve_lake_close(lake);
    return 0;
}

static int tear_down(void **state)
{
    varve_table_close(*state);
    intern_reset(&disk.safe);
    mem_free(disk.warehouse);
    unit_remove_folder(disk.root);
    return 0;
}

static varve_status append(varve_table *table, int64_t batch, varve_choice maintain,
                           varve_append_result *result, varve_error *err)
{
    struct reading rows[] = {{batch, batch / 4 * US_PER_DAY, batch, 1}, {1, -batch, batch, 2}};

    return readings_append(table, &(struct readings){rows, COUNT_OF(rows)}, maintain, result, err);
}

static void each_kind_of_commit_is_safe_when_acknowledged(void **state)
{
    varve_table *table = *state;

    for (int64_t batch = 1; batch <= 12; batch++) {
        assert_ok(append(table, batch, batch % 3 ? VARVE_NO : VARVE_YES, NULL, &err));
        assert_is_safe(disk.newest);
    }
    assert_ok(varve_table_alter(table, PROPERTIES({"retention", "1d"}), &err));
    assert_is_safe(disk.newest);
    assert_ok(varve_table_maintain(table, NULL, NULL, &err));
    assert_is_safe(disk.newest);

    /* Retention has removed the folders that this makes again. */
    assert_ok(append(table, 13, VARVE_NO, NULL, &err));
    assert_is_safe(disk.newest);
    assert_true(disk.links > 17);
}

static void a_failed_sync_publishes_nothing(void **state)
{
    disk.syncs_fail = true;
    assert_fails(append(*state, 1, VARVE_NO, NULL, &err), VARVE_IO, "sync");
    assert_int_equal(disk.links, 1);

    disk.syncs_fail = false;
    assert_ok(append(*state, 1, VARVE_NO, NULL, &err));
    assert_is_safe(disk.newest);
}

/* A writer that is killed just after its link leaves the same behind. */
static void a_duplicate_is_safe_when_acknowledged(void **state)
{
    varve_append_result result;
    varve_table *table;

    disk.syncs_fail_after_link = true;
    assert_fails(append(*state, 1, VARVE_NO, NULL, &err), VARVE_COMMIT_UNKNOWN, "unknown");
    assert_non_null(find_unsafe_entry(disk.newest));
    disk.syncs_fail = disk.syncs_fail_after_link = false;

    varve_lake *lake = open_lake();

    assert_ok(varve_table_open(lake, READINGS_TABLE, &table, &err));
    assert_ok(append(table, 1, VARVE_NO, &result, &err));
    assert_true(result.duplicate);
    assert_is_safe(disk.newest);
    varve_table_close(table);
    varve_lake_close(lake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_kind_of_commit_is_safe_when_acknowledged, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_failed_sync_publishes_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_duplicate_is_safe_when_acknowledged, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
