/* Writes readings one at a time, through Varve's writer or SQLite's prepared insert.
 *
 *     rows ENGINE FOLDER DEVICES SECONDS SYNC_EVERY COMMIT_EVERY
 *
 * Each device gives a reading each second, of a clock that runs as fast as the engine can. Rows are
 * made durable every SYNC_EVERY seconds. Varve has a journal if its commits are further apart. It
 * prints the seconds taken, the bytes sent to the disk, the count and sum of what it then reads
 * back, and the engine's version. */
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <varve.h>

#define START_US 1767225600000000LL
#define US_PER_SECOND 1000000
#define MOST_DEVICES 10000

static const char *folder;
static long devices, seconds, sync_every, commit_every;
static char names[MOST_DEVICES][16];
static _Atomic int64_t clock_us = START_US;
static varve_error err;

static struct {
    double seconds;
    long long bytes, rows;
    double sum;
} outcome;

static void check(int has_failed, const char *message)
{
    if (has_failed) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

/* A random walk in steps of an eighth, so that sums are exact. */
static double next_value(long device)
{
    static int levels[MOST_DEVICES];
    static uint64_t seed = 1;

    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (levels[device] += (int)(seed >> 60) - 7) / 8.0;
}

/* Call it with -1 before the work, and with 1 after. */
static void measure(int sign)
{
    FILE *file = fopen("/proc/self/io", "r");
    struct timespec now;
    char line[100];

    check(!file, "cannot read /proc/self/io");
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, "write_bytes:", 12) == 0)
            outcome.bytes += sign * strtoll(line + 12, NULL, 10);
    }
    fclose(file);
    clock_gettime(CLOCK_MONOTONIC, &now);
    outcome.seconds += sign * ((double)now.tv_sec + (double)now.tv_nsec / 1e9);
}

static int64_t read_clock(void *context)
{
    (void)context;
    return clock_us;
}

static void write_varve(varve_writer *writer)
{
    for (long second = 1; second <= seconds; second++) {
        const int64_t time_us = START_US + second * US_PER_SECOND;

        clock_us = time_us;
        for (long device = 0; device < devices; device++) {
            varve_writer_set_text(writer, "device", names[device]);
            varve_writer_set_time(writer, "ts", time_us);
            varve_writer_set_double(writer, "value", next_value(device));
            check(varve_writer_end_row(writer, &err), err.message);
        }
        if (second % commit_every == 0)
            check(varve_writer_flush(writer, &err), err.message);
        else if (second % sync_every == 0)
            check(varve_writer_sync(writer, &err), err.message);
    }
}

static const char *run_varve(void)
{
    const varve_property contract[] = {{"time-column", "ts"}, {"series-key", "device"}};
    const varve_create_options create = {sizeof create, .settings = contract, .setting_count = 2,
                                         .schema_text =
                                             "device:string,ts:timestamptz,value:double"};
    const varve_lake_options clocked = {sizeof clocked, .now_us = read_clock};
    varve_writer_options options = {sizeof options, &create};
    struct ArrowArrayStream stream;
    varve_writer *writer = NULL;
    varve_table *table;
    varve_lake *lake;
    varve_rows *rows = NULL;
    char journal[4096];

    snprintf(journal, sizeof journal, "%s/journal", folder);
    options.journal = sync_every < commit_every ? journal : NULL;
    measure(-1);
    check(varve_lake_open(folder, &clocked, &lake, &err) ||
              varve_writer_open(lake, "bench.rows", &options, &writer, &err),
          err.message);
    write_varve(writer);
    check(varve_writer_close(writer, &err), err.message);
    varve_lake_close(lake); /* It waits for maintenance. */
    measure(1);

    check(varve_lake_open(folder, &clocked, &lake, &err) ||
              varve_table_open(lake, "bench.rows", &table, &err) ||
              varve_table_scan(table, NULL, &stream, &err) || varve_rows_open(&stream, &rows, &err),
          err.message);
    for (; varve_rows_next(rows); outcome.rows++)
        outcome.sum += varve_rows_double(rows, 2);
    check(varve_rows_close(rows, &err), err.message);
    return varve_version();
}

static void execute(sqlite3 *db, const char *sql)
{
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        check(1, sqlite3_errmsg(db));
}

/* Its table has no index, which is its cheapest. */
static const char *run_sqlite(void)
{
    sqlite3_stmt *statement;
    char path[4096];
    sqlite3 *db;

    snprintf(path, sizeof path, "%s/rows.db", folder);
    measure(-1);
    check(sqlite3_open_v2(path, &db,
                          SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL),
          "cannot open the database");
    execute(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "CREATE TABLE readings (device TEXT, ts INTEGER, value REAL); BEGIN");
    sqlite3_prepare_v2(db, "INSERT INTO readings VALUES (?, ?, ?)", -1, &statement, NULL);
    for (long second = 1; second <= seconds; second++) {
        for (long device = 0; device < devices; device++) {
            sqlite3_bind_text(statement, 1, names[device], -1, SQLITE_STATIC);
            sqlite3_bind_int64(statement, 2, START_US + second * US_PER_SECOND);
            sqlite3_bind_double(statement, 3, next_value(device));
            check(sqlite3_step(statement) != SQLITE_DONE, "cannot insert");
            sqlite3_reset(statement);
        }
        if (second % sync_every == 0)
            execute(db, "COMMIT; BEGIN");
    }
    sqlite3_finalize(statement);
    execute(db, "COMMIT");
    measure(1);

    sqlite3_prepare_v2(db, "SELECT count(*), sum(value) FROM readings", -1, &statement, NULL);
    check(sqlite3_step(statement) != SQLITE_ROW, "cannot read back");
    outcome.rows = sqlite3_column_int64(statement, 0);
    outcome.sum = sqlite3_column_double(statement, 1);
    return sqlite3_libversion();
}

int main(int argc, char **argv)
{
    check(argc != 7, "usage: rows ENGINE FOLDER DEVICES SECONDS SYNC_EVERY COMMIT_EVERY");
    folder = argv[2];
    devices = strtol(argv[3], NULL, 10);
    seconds = strtol(argv[4], NULL, 10);
    sync_every = strtol(argv[5], NULL, 10);
    commit_every = strtol(argv[6], NULL, 10);
    check(devices > MOST_DEVICES || sync_every < 1 || commit_every < 1, "a count is out of range");
    for (int device = 0; device < devices; device++)
        snprintf(names[device], sizeof *names, "pump-%d", device);

    const char *version = strcmp(argv[1], "varve") == 0 ? run_varve() : run_sqlite();
    printf("%f %lld %lld %f %s\n", outcome.seconds, outcome.bytes, outcome.rows, outcome.sum,
           version);
    return 0;
}
