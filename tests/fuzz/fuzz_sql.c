/* Runs the input as one of our own statements, on a table in memory and with DuckDB kept from files
 * and the network. A statement that fails must leave the rows alone, and a DELETE must leave those
 * that it leaves of a table of DuckDB's. */
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "varve_sql.h"

#define MOST_STEPS 200
#define ALL_ROWS 15

#define CONFINE                                                                                 \
    "SET memory_limit = '64MiB'; SET enable_external_access = false; SET lock_configuration = " \
    "true;"
#define COLUMNS "(k STRING, ts TIMESTAMPTZ, v INT, f DOUBLE)"
#define FILL                                                                      \
    "INSERT INTO p.x (k, ts, v, f) VALUES ('a', '2024-03-10 10:00', 1, 0.5), "    \
    "('b', '2024-03-10 20:00', 2, 'NaN'::DOUBLE), ('b', '2024-03-11', 4, NULL), " \
    "('', '2024-03-11 02:00', 8, -0.0);"

struct world {
    varve_lake *lake;
    varve_sql *sql;
};

/* In the second, DuckDB's table hides the name. */
static struct world ours;
static struct world theirs;

/* An open session holds DuckDB's objects through its own allocator, where they seem lost. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:operator new\n";
}

static void start(struct world *world, const char *script)
{
    const varve_property settings[] = {{"threads", "1"}, {"background-maintenance", "false"}};
    const varve_lake_options options = {sizeof options, settings, COUNT_OF(settings)};

    if (world->sql)
        return;
    FUZZ_CHECK(varve_lake_open("memory://fuzz", &options, &world->lake, NULL) == VARVE_OK);
    FUZZ_CHECK(varve_sql_open(world->lake, &world->sql, NULL) == VARVE_OK);
    FUZZ_CHECK(varve_sql_query(world->sql, script, NULL, NULL, NULL) == VARVE_OK);
}

static void stop(struct world *world)
{
    varve_sql_close(world->sql);
    varve_lake_close(world->lake);
    *world = (struct world){0};
}

static bool goes_on(void *steps, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage;
    (void)done;
    (void)total;
    return ++*(unsigned *)steps < MOST_STEPS;
}

static bool runs(const struct world *world, const char *text)
{
    unsigned steps = 0;
    const varve_sql_options options = {sizeof options, .progress = {goes_on, &steps}};

    return varve_sql_query(world->sql, text, &options, NULL, NULL) == VARVE_OK;
}

/* A bit for each of the first rows that is still there. */
static int64_t rows_left(const struct world *world)
{
    struct ArrowArrayStream stream;
    struct ArrowArray batch;

    FUZZ_CHECK(varve_sql_query(world->sql, "SELECT coalesce(sum(v), 0)::BIGINT FROM p.x", NULL,
                               &stream, NULL) == VARVE_OK);
    FUZZ_CHECK(stream.get_next(&stream, &batch) == 0 && batch.release);

    const int64_t rows = *(const int64_t *)batch.children[0]->buffers[1];
    batch.release(&batch);
    stream.release(&stream);
    return rows;
}

static bool starts_with(const char *text, const char *words)
{
    return strncasecmp(text, words, strlen(words)) == 0;
}

static bool is_ours(const char *text)
{
    static const char *const openings[] = {"ALTER TABLE", "CREATE TABLE", "CREATE MATERIALIZED",
                                           "DELETE",      "DESCRIBE",     "DROP",
                                           "EXPLAIN",     "INSERT",       "REFRESH",
                                           "RESET varve", "SET varve",    "SHOW",
                                           "TRUNCATE",    "UPDATE",       "WITH"};

    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (starts_with(text, openings[i]))
            return !strchr(text, ';');
    }
    return false;
}

static void compare_delete(const char *text)
{
    start(&theirs, CONFINE "CREATE SCHEMA p; CREATE TABLE memory.p.x " COLUMNS ";" FILL);
    if (!runs(&theirs, text))
        return;
    FUZZ_CHECK(rows_left(&ours) == rows_left(&theirs));
    FUZZ_CHECK(runs(&theirs, "TRUNCATE p.x;" FILL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = mem_strndup((const char *)data, size);

    if (text && is_ours(text)) {
        start(&ours,
              CONFINE "CREATE TABLE p.x " COLUMNS " WITH (time_column = ts, series_key = k);" FILL);
        if (runs(&ours, text)) {
            if (starts_with(text, "DELETE") && !strcasestr(text, "random") &&
                !strcasestr(text, "sample"))
                compare_delete(text);
            stop(&ours);
        } else {
            FUZZ_CHECK(rows_left(&ours) == ALL_ROWS);
        }
    }
    mem_free(text);
    return 0;
}
