#include "sql/engine.h"

#include <inttypes.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "sql/catalog/listing.h"
#include "sql/confine.h"
#include "sql/duck/relay.h"
#include "sql/function/functions.h"
#include "sql/scan/function.h"
#include "sql/scan/series_set.h"

/* With less for each thread, a sort of wide rows fails instead of spilling. */
#define THREAD_MEMORY_BYTES (64 * MIB)

/* DuckDB tells a callback nothing of its connection but the options. This one holds a random key,
 * so that a statement which sets it cannot reach another session. */
#define SESSION_OPTION "varve_session"

#define MAX_PREFETCHES 4

/* What a confined session may set. They change only what its queries mean. */
static const char *const open_options[] = {
    "Calendar",          "TimeZone",
    "default_collation", "default_null_order",
    "default_order",     "error_on_division_by_zero",
    "explain_output",    "ieee_floating_point_ops",
    "integer_division",  "preserve_insertion_order",
};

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

/* `limit` is of memory, and 0 for DuckDB's own. */
static varve_status open_instance(struct engine *engine, uint64_t limit, varve_error *err)
{
    const bool is_limited = limit > 0;
    const uint64_t most_threads = is_limited ? MAX(limit / THREAD_MEMORY_BYTES, 1) : UINT64_MAX;
    char threads[24];
    char memory[24];
    char *spill = engine->is_confined ? mem_strdup("") : spill_directory();

    if (!spill)
        return error_no_memory(err);
    snprintf(threads, sizeof threads, "%" PRIu64,
             MIN(varve_lake_threads(engine->lake), most_threads));
    snprintf(memory, sizeof memory, "%" PRIu64 "B", MAX(limit, THREAD_MEMORY_BYTES));

    const varve_property options[] = {
        {"threads", threads},
        {"temp_directory", spill},
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
        /* A fault of DuckDB's in one query would end every session of the lake. */
        {"disable_database_invalidation", "true"},
        {"disabled_optimizers", FAULTY_OPTIMIZER},
        {"memory_limit", memory}, /* The last, so that it can be left out. */
    };
    const size_t count = COUNT_OF(options) - !is_limited;
    duckdb_v2_str names[COUNT_OF(options)];
    duckdb_v2_str values[COUNT_OF(options)];
    for (size_t i = 0; i < count; i++) {
        names[i] = *DUCK_TEXT(options[i].name);
        values[i] = *DUCK_TEXT(options[i].value);
    }
    const varve_status rc = DUCK(err, instance_create_with_options, engine->environment, names,
                                 values, count, &engine->instance);
    mem_free(spill);
    return rc;
}

static varve_status declare_session_option(struct engine *engine, varve_error *err)
{
    duckdb_v2_custom_option_handle option = NULL;
    duck_value none = NULL;
    varve_status rc;

    TRY(DUCK(err, custom_option_create, engine->factory, &option));
    TRY_DONE(duck_text_value(engine->factory, "", &none, err));
    TRY_DONE(DUCK(err, custom_option_set_name, option, DUCK_TEXT(SESSION_OPTION)));
    TRY_DONE(DUCK(err, custom_option_set_default_value, option, none));
    rc = DUCK(err, connection_register_custom_option, engine->connection, option);
done:
    duckdb_v2_value_destroy(&none);
    duckdb_v2_custom_option_destroy(&option);
    return rc;
}

static varve_status start(struct engine *engine, uint64_t memory_limit, varve_error *err)
{
    TRY(DUCK(err, environment_create, &engine->environment));
    TRY(open_instance(engine, memory_limit, err));
    TRY(DUCK(err, instance_attach, engine->instance, DUCK_TEXT(LAKE_DATABASE),
             DUCK_TEXT(":memory:"), NULL, true));
    TRY(DUCK(err, connection_create, engine->instance, &engine->connection));
    TRY(DUCK(err, connection_get_factory, engine->connection, &engine->factory));
    TRY(duck_set_option(engine->connection, "TimeZone", "UTC", SCOPE(GLOBAL), err));
    TRY(declare_session_option(engine, err));
    TRY(duck_set_option(engine->connection, "allowed_configs", "[" SESSION_OPTION "]",
                        SCOPE(GLOBAL), err));
    TRY(engine_add_schema(engine, DEFAULT_NAMESPACE, err));
    TRY(relay_register(engine->connection, engine->factory, err));
    TRY(measures_register(engine, err));
    TRY(ewma_register(engine, err));
    TRY(exact_register(engine, err));
    TRY(combine_register(engine, err));
    TRY(steps_register(engine, err));
    TRY(nanoseconds_register(engine, err));
    TRY(time_offsets_register(engine, err));
    TRY(utc_clock_register(engine, err));
    TRY(listing_register(engine, err));
    TRY(series_function_register(engine, err));
    return scan_function_register(engine, err);
}

static void release(void *part)
{
    struct engine *engine = part;

    duckdb_v2_connection_destroy(&engine->connection);
    duckdb_v2_instance_destroy(&engine->instance);
    duckdb_v2_environment_destroy(&engine->environment);
    pthread_mutex_destroy(&engine->lock);
    mem_free(engine);
}

struct prefetch {
    varve_sql *sql;
    const char *text;
    varve_error failure;
};

/* There is no parser yet, so this guesses. A wrong guess costs a request and changes no answer.
 * The statement will meet any failure for itself, but should not sit through the retries of a store
 * that is out of reach a second time. */
static void prefetch_tables(void *context)
{
    static const char source[] = "(from|join)[[:space:]]+(latest\\('|\"?)([[:alnum:]_-]+)\"?\\.\"?"
                                 "([[:alnum:]_-]+)";
    struct prefetch *prefetch = context;
    const char *text = prefetch->text;
    const bool is_selective =
        strcasestr(text, "where") || strcasestr(text, "join") || strcasestr(text, "limit");
    regmatch_t found[5];
    regex_t pattern;

    if (regcomp(&pattern, source, REG_EXTENDED | REG_ICASE) != 0)
        return;
    for (size_t i = 0; i < MAX_PREFETCHES && prefetch->failure.code != VARVE_IO &&
                       regexec(&pattern, text, COUNT_OF(found), found, 0) == 0;
         i++, text += found[0].rm_eo) {
        const bool is_latest = found[2].rm_eo - found[2].rm_so > 1;
        const varve_prefetch_options options = {sizeof options, is_latest || !is_selective};
        char *name = mem_format("%.*s.%.*s", found[3].rm_eo - found[3].rm_so, text + found[3].rm_so,
                                found[4].rm_eo - found[4].rm_so, text + found[4].rm_so);

        if (name)
            prefetch->failure.code =
                varve_table_prefetch(prefetch->sql->lake, name, &options, &prefetch->failure);
        prefetch->sql->has_prefetched = true;
        mem_free(name);
    }
    regfree(&pattern);
}

/* DuckDB builds its list of keywords, once for the process, when it first prints a name. */
static void learn_keywords(void *context)
{
    char quoted[16];
    idx_t length;

    (void)context;
    duckdb_v2_identifier_render_quoted(DUCK_TEXT("select"), quoted, sizeof quoted, &length, NULL);
}

static varve_status make(varve_lake *lake, void *prefetch, void **out, varve_error *err)
{
    struct pool_job jobs[] = {{prefetch_tables, prefetch}, {learn_keywords}};
    struct pool *helpers = NULL;
    struct engine *engine;
    varve_status rc;

    TRY(MEM_NEW(engine, 1, err));
    engine->lake = lake;
    pthread_mutex_init(&engine->lock, NULL);
    TRY_DONE(pool_new(varve_lake_threads(lake) > 1 ? 1 + COUNT_OF(jobs) : 1, &helpers, err));
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        pool_submit(helpers, &jobs[i]);
    rc = start(engine, varve_lake_has_own_memory_limit(lake) ? varve_lake_memory_limit(lake) : 0,
               err);
    pool_wait(helpers, &jobs[0]);
    pool_cancel(helpers, &jobs[1]);
done:
    pool_free(helpers);
    if (rc == VARVE_OK) {
        *out = engine;
        return rc;
    }
    error_prefix(err, "start DuckDB");
    release(engine);
    return rc;
}

static varve_status connect_to(struct engine *engine, varve_sql *sql, varve_error *err)
{
    const struct runtime runtime = runtime_default();

    runtime_uuid(&runtime, sql->key);
    pthread_mutex_lock(&engine->lock);
    sql->engine = engine;
    sql->next_in_engine = engine->sessions;
    engine->sessions = sql;
    pthread_mutex_unlock(&engine->lock);

    TRY(DUCK(err, connection_create, engine->instance, &sql->aside));
    TRY(DUCK(err, connection_create, engine->instance, &sql->connection));
    TRY(DUCK(err, connection_get_factory, sql->connection, &sql->factory));
    TRY(duck_set_option(sql->connection, SESSION_OPTION, sql->key, SCOPE(SESSION), err));
    return scan_function_resolve_names(sql, err);
}

bool engine_option_is_open(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(open_options); i++) {
        if (strcasecmp(name, open_options[i]) == 0)
            return true;
    }
    return false;
}

static varve_status lock_down(struct engine *engine, varve_error *err)
{
    struct buf list = {0};

    for (size_t i = 0; i < COUNT_OF(open_options); i++)
        buf_put_format(&list, "%s%s", i ? "," : "[", open_options[i]);
    buf_put_byte(&list, ']');

    const varve_property options[] = {
        {"async_threads", "0"}, /* They only read files. */
        /* These start with values from the environment, which a query could read. */
        {"http_proxy", ""},
        {"http_proxy_username", ""},
        {"http_proxy_password", ""},
        {"secret_directory", ""},
        {"allow_persistent_secrets", "false"},
        {"enable_external_access", "false"},
        {"allowed_configs", buf_text(&list)},
        {"lock_configuration", "true"},
    };
    varve_status rc = buf_check(&list, err);
    for (size_t i = 0; rc == VARVE_OK && i < COUNT_OF(options); i++)
        rc = duck_set_option(engine->connection, options[i].name, options[i].value, SCOPE(GLOBAL),
                             err);
    buf_reset(&list);
    return rc;
}

static varve_status join_own(varve_sql *sql, varve_error *err)
{
    struct engine *engine;

    TRY(MEM_NEW(engine, 1, err));
    engine->lake = sql->lake;
    engine->is_confined = true;
    pthread_mutex_init(&engine->lock, NULL);

    const varve_status rc = start(engine, sql->confinement->given.memory_limit_bytes, err);
    if (rc != VARVE_OK) {
        release(engine);
        return rc;
    }
    TRY(connect_to(engine, sql, err));
    return lock_down(engine, err);
}

varve_status engine_join(varve_sql *sql, const char *text, varve_error *err)
{
    static const varve_lake_part kind = {make, release};
    struct prefetch prefetch = {sql, text};
    void *engine;

    if (sql->confinement)
        return join_own(sql, err);
    TRY(varve_lake_get_part(sql->lake, &kind, &prefetch, &engine, err));
    if (prefetch.failure.code == VARVE_IO)
        return error_copy(err, &prefetch.failure);
    return connect_to(engine, sql, err);
}

void engine_leave(varve_sql *sql)
{
    struct engine *engine = sql->engine;

    if (!engine)
        return;
    duckdb_v2_connection_destroy(&sql->connection);
    duckdb_v2_connection_destroy(&sql->aside);
    pthread_mutex_lock(&engine->lock);

    varve_sql **link = &engine->sessions;
    while (*link != sql)
        link = &(*link)->next_in_engine;
    *link = sql->next_in_engine;
    pthread_mutex_unlock(&engine->lock);
    sql->engine = NULL;
    if (engine->is_confined)
        release(engine);
}

varve_sql *engine_find_session(struct engine *engine, duck_context context, duck_error *slot)
{
    duckdb_v2_config_handle config = NULL;
    struct buf key = {0};
    varve_sql *sql = NULL;

    if (DUCK(NULL, context_get_config, context, &config) == VARVE_OK &&
        duck_config_option(config, SESSION_OPTION, &key, NULL) == VARVE_OK) {
        pthread_mutex_lock(&engine->lock);
        for (sql = engine->sessions; sql && strcmp(sql->key, buf_text(&key)) != 0;)
            sql = sql->next_in_engine;
        pthread_mutex_unlock(&engine->lock);
    }
    if (!sql)
        duck_raise(slot, "the session cannot be found; " SESSION_OPTION " must not be set");
    buf_reset(&key);
    return sql;
}

varve_status engine_add_schema(struct engine *engine, const char *name, varve_error *err)
{
    struct buf text = {0};

    buf_put_text(&text, "CREATE SCHEMA IF NOT EXISTS ");
    sql_put_name(&text, name);
    pthread_mutex_lock(&engine->lock);
    const varve_status rc = duck_run_buffer(engine->connection, &text, err);
    pthread_mutex_unlock(&engine->lock);
    return rc;
}
