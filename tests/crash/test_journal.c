/* A writer that is killed, and its journal on a disk that loses power, fills up or fails.
 *
 * The two functions that sync are replaced by ones that only note what a disk would have kept. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/lake.h"
#include "base/time_text.h"
#include "support/writing.h"

#define MOST_LIVES 200
#define LISTING_SIZE 4096

static struct disk {
    char *root;
    char journal[PATH_MAX];
    bool is_watched;
    char safe_names[LISTING_SIZE]; /* Of the segments, when their folder was last synced. */
    off_t safe_bytes;              /* Of the newest. */
    unsigned syncs;
    atomic_int syncs_to_fail;
} disk;

/* Gives the status of the newest segment. */
static struct stat list_segments(char names[LISTING_SIZE])
{
    char pattern[PATH_MAX + 8];
    struct stat newest = {0};
    glob_t found = {0};
    int length = 0;

    snprintf(pattern, sizeof pattern, "%s/*.rows", disk.journal);
    glob(pattern, 0, NULL, &found);
    names[0] = '\0';
    for (size_t i = 0; i < found.gl_pathc; i++) {
        length +=
            snprintf(names + length, (size_t)(LISTING_SIZE - length), "%s", found.gl_pathv[i]);
        stat(found.gl_pathv[i], &newest);
    }
    globfree(&found);
    return newest;
}

int fsync(int fd)
{
    struct stat file;
    struct stat folder;
    char names[LISTING_SIZE];

    if (disk.syncs_to_fail) {
        disk.syncs_to_fail--;
        errno = EIO;
        return -1;
    }
    if (!disk.is_watched || fstat(fd, &file) != 0 || stat(disk.journal, &folder) != 0)
        return 0;
    disk.syncs++;
    if (file.st_ino == list_segments(names).st_ino)
        disk.safe_bytes = file.st_size;
    if (file.st_ino == folder.st_ino)
        memcpy(disk.safe_names, names, sizeof names);
    return 0;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

static int set_up(void **state)
{
    disk = (struct disk){unit_make_folder()};
    snprintf(disk.journal, sizeof disk.journal, "%s/new/journal", disk.root);
    return 0;
}

static int tear_down(void **state)
{
    unit_remove_folder(disk.root);
    return 0;
}

static varve_writer *open_writer(varve_lake *lake)
{
    const varve_writer_options options = {sizeof options, .every_us = US_PER_HOUR,
                                          .sync_every_us = US_PER_HOUR, .journal = disk.journal};
    varve_writer *writer;

    assert_ok(varve_writer_open(lake, READINGS_TABLE, &options, &writer, &err));
    return writer;
}

static varve_lake *make_lake(const char *location)
{
    varve_lake *lake = writing_open_lake(location);

    writing_create_table(lake);
    return lake;
}

static void assert_journal_is_safe(void)
{
    char names[LISTING_SIZE];
    const struct stat newest = list_segments(names);

    assert_string_equal(names, disk.safe_names);
    assert_true(!*names || newest.st_size == disk.safe_bytes);
}

static void a_sync_is_one_call_and_leaves_nothing_unsafe(void **state)
{
    varve_lake *lake = make_lake("memory://lake");
    varve_writer *writer = open_writer(lake);

    disk.is_watched = true;
    for (int i = 0; i < 12; i++) {
        disk.syncs = 0;
        assert_ok(writing_write(writer, 0, i, &err));
        assert_ok(varve_writer_sync(writer, &err));
        assert_int_equal(disk.syncs, i % 4 ? 1 : 2);
        assert_journal_is_safe();
        if (i % 4 == 3)
            assert_ok(varve_writer_flush(writer, &err));
        assert_journal_is_safe();
    }
    writing_finish(lake, writer, 12);
}

static void rows_whose_sync_failed_are_written_again_and_land_once(void **state)
{
    varve_lake *lake = make_lake("memory://lake");
    varve_writer *writer = open_writer(lake);

    for (int i = 0; i < 8; i++) {
        assert_ok(writing_write(writer, 0, i, &err));
        disk.syncs_to_fail = i % 3;
        assert_int_equal(varve_writer_sync(writer, NULL) == VARVE_OK, i % 3 == 0);
        disk.syncs_to_fail = 0;
        if (i == 5)
            assert_ok(varve_writer_flush(writer, &err));
    }
    writing_finish(lake, writer, 8);
}

/* The limit on a file's size cuts a write short, as a full disk does. */
static void limit_files(rlim_t bytes)
{
    struct rlimit limit;

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void a_full_journal_refuses_and_is_emptied_by_a_commit(void **state)
{
    varve_lake *lake = make_lake("memory://lake");
    varve_writer *writer = open_writer(lake);
    varve_status rc = VARVE_OK;
    int64_t taken = 0;

    limit_files(3001);
    while (rc == VARVE_OK && writing_write(writer, 0, taken++, NULL) == VARVE_OK)
        rc = varve_writer_sync(writer, NULL);

    const varve_status flushed = varve_writer_flush(writer, NULL);
    limit_files(0);

    const varve_status written = writing_write(writer, 0, taken++, NULL);
    const varve_status closed = varve_writer_close(writer, NULL);
    limit_files(RLIM_INFINITY);
    assert_int_equal(rc, VARVE_IO);
    assert_true(taken > 5 && flushed == VARVE_OK && written == VARVE_OK && closed == VARVE_OK);
    writing_finish(lake, open_writer(lake), taken);
}

/* Kills. */

/* `acknowledged` is shared with the parent. */
static void live(const char *journal, int64_t life, _Atomic int64_t *acknowledged)
{
    const varve_writer_options options = {sizeof options, .every_us = 3 * US_PER_MS,
                                          .buffer_bytes = 8000, .journal = journal};
    varve_writer *writer;
    varve_lake *lake;

    if (varve_lake_open(disk.root, NULL, &lake, NULL) != VARVE_OK ||
        varve_writer_open(lake, READINGS_TABLE, &options, &writer, NULL) != VARVE_OK)
        _exit(1);
    for (int64_t number = 0; writing_write(writer, life, number, NULL) == VARVE_OK; number++) {
        if (number % 7 != 6)
            continue;
        if (varve_writer_sync(writer, NULL) != VARVE_OK)
            break;
        *acknowledged = number + 1;
        usleep(200);
    }
    _exit(1);
}

static void kill_repeatedly(const char *journal)
{
    const int lives = unit_is_thorough() ? MOST_LIVES : 25;
    _Atomic int64_t *acknowledged = mmap(NULL, MOST_LIVES * sizeof *acknowledged,
                                         PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int64_t counts[MOST_LIVES];
    uint64_t seed = 1;

    varve_lake_close(make_lake(disk.root));
    for (int life = 0; life < lives; life++) {
        const pid_t child = fork();
        int status = 0;

        assert_true(child >= 0);
        if (!child)
            live(journal, life, &acknowledged[life]);

        /* Every third is killed as it starts, when it may be catching up. */
        while (life % 3 && !acknowledged[life]) {
            assert_int_equal(waitpid(child, &status, WNOHANG), 0);
            usleep(500);
        }
        usleep((useconds_t)(random_next(&seed) % 15000));
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }

    varve_lake *lake = writing_open_lake(disk.root);
    assert_ok(varve_writer_close(open_writer(lake), &err));
    writing_count(lake, counts, MOST_LIVES);
    for (int life = 0; life < lives; life++)
        assert_in_range(counts[life], acknowledged[life], acknowledged[life] + 7);
    varve_lake_close(lake);
    munmap((void *)acknowledged, MOST_LIVES * sizeof *acknowledged);
}

static void kills_lose_and_double_nothing_with_a_journal(void **state)
{
    kill_repeatedly(disk.journal);
}

static void kills_lose_and_double_nothing_without_one(void **state)
{
    kill_repeatedly(NULL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_sync_is_one_call_and_leaves_nothing_unsafe),
        TEST(rows_whose_sync_failed_are_written_again_and_land_once),
        TEST(a_full_journal_refuses_and_is_emptied_by_a_commit),
        TEST(kills_lose_and_double_nothing_with_a_journal),
        TEST(kills_lose_and_double_nothing_without_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
