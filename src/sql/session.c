#include "sql/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json_writer.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "sql/catalog/tables.h"
#include "sql/function/functions.h"
#include "sql/plan/foresight.h"
#include "sql/plan/plans.h"
#include "sql/result.h"
#include "sql/scan/function.h"

/* With less for each thread, a sort of wide rows fails instead of spilling. */
#define THREAD_MEMORY_BYTES (64 * MIB)

static bool make_private_folder(const char *path)
{
    struct stat status;

    mkdir(path, S_IRWXU);
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IRWXG | S_IRWXO));
}

/* DuckDB would spill into the working directory, in files that anyone can read. It makes this one
 * when it needs it, and removes it. Empty, for no spilling, if there is no private place. */
static char *spill_directory(void)
{
    const struct runtime runtime = runtime_default();
    const char *shared = getenv("TMPDIR");
    char *own =
        mem_format("%s/varve-%ju", shared && *shared ? shared : "/tmp", (uintmax_t)geteuid());
    char uuid[UUID_TEXT_SIZE];

    if (!own)
        return NULL;
    runtime_uuid(&runtime, uuid);

    char *path = make_private_folder(own) ? mem_format("%s/%s", own, uuid) : mem_strdup("");
    mem_free(own);
    return path;
}

static varve_status open_instance(varve_sql *sql, varve_error *err)
{
    const bool is_limited = varve_lake_has_own_memory_limit(sql->lake);
    const uint64_t limit = MAX(varve_lake_memory_limit(sql->lake), THREAD_MEMORY_BYTES);
    const uint64_t most_threads = is_limited ? limit / THREAD_MEMORY_BYTES : UINT64_MAX;
    char threads[24];
    char memory[24];
    char *spill = spill_directory();

    if (!spill)
        return error_no_memory(err);
    snprintf(threads, sizeof threads, "%" PRIu64, MIN(varve_lake_threads(sql->lake), most_threads));
    snprintf(memory, sizeof memory, "%" PRIu64 "B", limit);

    const varve_property options[] = {
        {"threads", threads},
        {"temp_directory", spill},
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
        /* In DuckDB 2.0.0 it drops a join whose rows a LIMIT or a window counts. */
        {"disabled_optimizers", "join_elimination"},
        {"memory_limit", memory}, /* The last, so that it can be left out. */
    };
    const size_t count = COUNT_OF(options) - !is_limited;
    duckdb_v2_str names[COUNT_OF(options)];
    duckdb_v2_str values[COUNT_OF(options)];
    for (size_t i = 0; i < count; i++) {
        names[i] = *DUCK_TEXT(options[i].name);
        values[i] = *DUCK_TEXT(options[i].value);
    }
    const varve_status rc = DUCK(err, instance_create_with_options, sql->environment, names, values,
                                 count, &sql->instance);
    mem_free(spill);
    return rc;
}

static varve_status open_engine(varve_sql *sql, varve_error *err)
{
    TRY(DUCK(err, environment_create, &sql->environment));
    TRY(open_instance(sql, err));
    TRY(DUCK(err, instance_attach, sql->instance, DUCK_TEXT("memory"), DUCK_TEXT(":memory:"), NULL,
             true));
    TRY(DUCK(err, connection_create, sql->instance, &sql->connection));
    TRY(DUCK(err, connection_get_factory, sql->connection, &sql->factory));
    TRY(duck_set_option(sql->connection, "TimeZone", "UTC", err));
    sql->is_gregorian = true;
    sql->in_utc = true;
    sql->sorts_ascending = true;
    TRY(measures_register(sql, err));
    TRY(steps_register(sql, err));
    TRY(nanoseconds_register(sql, err));
    TRY(time_offsets_register(sql, err));
    return scan_function_register(sql, err);
}

static void close_engine(varve_sql *sql)
{
    duckdb_v2_connection_destroy(&sql->connection);
    duckdb_v2_instance_destroy(&sql->instance);
    duckdb_v2_environment_destroy(&sql->environment);
}

struct prefetch {
    varve_lake *lake;
    struct foreseen_table tables[FORESIGHT_MAX_TABLES];
    size_t count;
    varve_error failure;
};

/* The statement will meet any other failure for itself, but should not sit through the retries of
 * a store that is out of reach a second time. */
static void prefetch_tables(void *context)
{
    struct prefetch *prefetch = context;

    for (size_t i = 0; i < prefetch->count && prefetch->failure.code != VARVE_IO; i++) {
        const struct foreseen_table *table = &prefetch->tables[i];
        const varve_prefetch_options options = {sizeof options,
                                                .skip_footers = !table->is_selective};

        prefetch->failure.code =
            varve_table_prefetch(prefetch->lake, table->name, &options, &prefetch->failure);
    }
}

/* DuckDB builds its list of keywords, once for the process, when it first prints a name. */
static void learn_keywords(void *context)
{
    char quoted[16];
    idx_t length;

    (void)context;
    duckdb_v2_identifier_render_quoted(DUCK_TEXT("select"), quoted, sizeof quoted, &length, NULL);
}

varve_status session_start(varve_sql *sql, const char *text, varve_error *err)
{
    struct prefetch prefetch = {.lake = sql->lake};
    struct pool_job jobs[] = {{prefetch_tables, &prefetch}, {learn_keywords}};
    struct pool *helpers;

    if (sql->connection)
        return VARVE_OK;
    prefetch.count = foresee_tables(text, prefetch.tables);
    TRY(pool_new(varve_lake_threads(sql->lake) > 1 ? 1 + COUNT_OF(jobs) : 1, &helpers, err));
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        pool_submit(helpers, &jobs[i]);

    const uint64_t number = sql->execution.number;
    sql->execution.number = 0;
    const varve_status rc = open_engine(sql, err);
    sql->execution.number = number;
    pool_wait(helpers, &jobs[0]);
    pool_cancel(helpers, &jobs[1]);
    pool_free(helpers);
    sql->has_prefetched = prefetch.count > 0;
    if (rc != VARVE_OK) {
        error_prefix(err, "start DuckDB");
        close_engine(sql);
        return rc;
    }
    return prefetch.failure.code == VARVE_IO ? error_copy(err, &prefetch.failure) : VARVE_OK;
}

varve_status varve_sql_open(varve_lake *lake, varve_sql **out, varve_error *err)
{
    varve_sql *sql;

    *out = NULL;
    TRY(MEM_NEW(sql, 1, err));
    atomic_init(&sql->references, 1);
    pthread_mutex_init(&sql->lock, NULL);
    pthread_mutex_init(&sql->result_lock, NULL);
    sql->lake = varve_lake_retain(lake);
    session_begin_statement(sql);
    *out = sql;
    return VARVE_OK;
}

static void execution_reset(varve_sql *sql)
{
    struct execution *execution = &sql->execution;
    const uint64_t number = execution->number;

    tables_unpin(sql);
    mem_free(execution->unknown_table);
    buf_reset(&execution->explanation);
    *execution = (struct execution){.number = number + 1};
}

void session_retain(varve_sql *sql)
{
    atomic_fetch_add(&sql->references, 1);
}

void session_release(varve_sql *sql)
{
    if (atomic_fetch_sub(&sql->references, 1) != 1)
        return;

    plans_clear(sql);
    duckdb_v2_prepared_statement_destroy(&sql->to_tree);
    duckdb_v2_prepared_statement_destroy(&sql->to_text);
    duckdb_v2_prepared_statement_destroy(&sql->find_database);
    duckdb_v2_prepared_statement_destroy(&sql->find_table);
    duckdb_v2_prepared_statement_destroy(&sql->find_prepared);
    close_engine(sql);

    execution_reset(sql);
    tables_close(sql);
    for (size_t i = 0; i < sql->setting_count; i++)
        mem_free((char *)sql->settings[i].value);
    mem_free(sql->settings);
    intern_reset(&sql->macros);
    varve_lake_close(sql->lake);
    pthread_mutex_destroy(&sql->result_lock);
    pthread_mutex_destroy(&sql->lock);
    mem_free(sql);
}

void varve_sql_close(varve_sql *sql)
{
    if (sql)
        session_release(sql);
}

void session_begin_statement(varve_sql *sql)
{
    varve_lake_counts *counts = &sql->execution.counts_before;
    const varve_lake_counts earlier = *counts;

    result_abandon(sql);
    plans_note_work(sql);
    execution_reset(sql);
    counts->struct_size = sizeof *counts;
    varve_lake_get_counts(sql->lake, counts);
    if (sql->has_prefetched)
        *counts = earlier;
}

void session_repeat_statement(varve_sql *sql)
{
    const struct parameters *parameters = sql->execution.parameters;
    const varve_progress progress = sql->execution.progress;

    session_begin_statement(sql);
    sql->execution.parameters = parameters;
    sql->execution.progress = progress;
}

varve_status session_changed(varve_sql *sql, varve_error *err)
{
    struct buf zone = {0};
    struct buf calendar = {0};
    struct buf order = {0};
    struct buf collation = {0};
    varve_status rc;

    plans_clear(sql);
    TRY_DONE(duck_option(sql->connection, "TimeZone", &zone, err));
    TRY_DONE(duck_option(sql->connection, "Calendar", &calendar, err));
    TRY_DONE(duck_option(sql->connection, "default_order", &order, err));
    TRY_DONE(duck_option(sql->connection, "default_collation", &collation, err));
done:
    sql->is_gregorian = duck_is_gregorian(buf_text(&calendar));
    sql->in_utc = sql->is_gregorian && (strcasecmp(buf_text(&zone), "UTC") == 0 ||
                                        strcasecmp(buf_text(&zone), "Etc/UTC") == 0);
    sql->sorts_ascending = strncasecmp(buf_text(&order), "ASC", 3) == 0;
    sql->collates = collation.length && strcmp(buf_text(&collation), "NULL") != 0;
    buf_reset(&collation);
    buf_reset(&order);
    buf_reset(&calendar);
    buf_reset(&zone);
    return rc;
}

void session_raise(varve_sql *sql, const varve_error *failure, duck_error *slot)
{
    pthread_mutex_lock(&sql->lock);
    if (sql->execution.failure.code == VARVE_OK)
        sql->execution.failure = *failure;
    pthread_mutex_unlock(&sql->lock);
    duck_raise(slot, failure->message);
}

varve_status session_blame(varve_sql *sql, varve_status rc, varve_error *err)
{
    struct execution *execution = &sql->execution;

    if (rc == VARVE_OK)
        return rc;
    if (execution->failure.code != VARVE_OK)
        return error_copy(err, &execution->failure);
    if (execution->unknown_table && strstr(err->message, "Catalog Error: Table with name"))
        return tables_not_found(sql, execution->unknown_table, err);
    return rc;
}

varve_status varve_sql_status(varve_sql *sql, varve_error *err)
{
    const varve_error *outcome = &sql->execution.outcome;

    return outcome->code == VARVE_OK ? VARVE_OK : error_copy(err, outcome);
}

void varve_sql_on_confirm(varve_sql *sql, bool (*confirm)(void *context, const char *notice),
                          void *context)
{
    sql->confirm = confirm;
    sql->confirm_context = context;
}

void varve_sql_interrupt(varve_sql *sql)
{
    atomic_store(&sql->interrupted, true);
}

varve_status varve_sql_stats(varve_sql *sql, char **json, varve_error *err)
{
    const varve_lake_counts *before = &sql->execution.counts_before;
    const struct work work = scan_function_work(sql);
    varve_lake_counts now = {.struct_size = sizeof now};
    struct buf text = {0};
    struct json_writer writer = {.out = &text};

    varve_lake_get_counts(sql->lake, &now);
    json_begin_object(&writer);
    json_member_text(&writer, "route", work.route ? work.route : "scan");
    json_member_int(&writer, "files_read", (int64_t)work.files_read);
    json_member_int(&writer, "rows_decoded", (int64_t)work.rows_decoded);
    json_member_int(&writer, "bytes_read", (int64_t)(now.bytes_read - before->bytes_read));
    json_member_int(&writer, "requests", (int64_t)(now.requests - before->requests));
    json_member_int(&writer, "round_trips", (int64_t)(now.round_trips - before->round_trips));
    json_member_int(&writer, "rows_changed", (int64_t)sql->execution.rows_changed);
    if (sql->execution.is_direct)
        json_member_bool(&writer, "direct", true);
    if (sql->notes.rows_differing)
        json_member_int(&writer, "rows_differing", (int64_t)sql->notes.rows_differing);
    if (sql->notes.rows_superseded)
        json_member_int(&writer, "rows_superseded", (int64_t)sql->notes.rows_superseded);
    if (sql->notes.rows_future)
        json_member_int(&writer, "rows_future", (int64_t)sql->notes.rows_future);
    if (sql->notes.rows_expired)
        json_member_int(&writer, "rows_expired", (int64_t)sql->notes.rows_expired);
    if (sql->notes.rows_unkept)
        json_member_int(&writer, "rows_unkept", (int64_t)sql->notes.rows_unkept);
    if (sql->notes.shortened_retention)
        json_member_int(&writer, "rows_to_drop", (int64_t)sql->notes.rows_to_drop);
    if (sql->notes.maintenance.code != VARVE_OK)
        json_member_scrubbed(&writer, "maintenance_error", sql->notes.maintenance.message);
    json_end_object(&writer);

    const varve_status rc = buf_take_text(&text, json, err);
    buf_reset(&text);
    return rc;
}
