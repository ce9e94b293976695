/* Each of DuckDB's threads pulls Arrow batches from a worker stream of the scan. */
#include "sql/scan/function.h"

#include <unistd.h>

#include "base/mem.h"
#include "column/arrow/stream.h"
#include "sql/duck/chunks.h"
#include "sql/plan/plan.h"
#include "sql/scan/binding.h"
#include "sql/scan/pushdown.h"
#include "sql/scan/read.h"

struct worker {
    struct ArrowArrayStream stream;
    struct chunks *chunks;
    size_t part;
    uint64_t rows_given;
};

static void add_work(const struct running_scan *running, struct work *work)
{
    varve_scan_stats stats = {.struct_size = sizeof stats};

    varve_scan_get_stats(running->read.scan, &stats);
    work->files_read += stats.files_read;
    work->rows_decoded += stats.rows_decoded;
    work->rows_given += running->rows_given;
    work->kept_order |= running->kept_order;
    running->binding->route_taken = stats.route;
    if (!work->route && strcmp(stats.route, "scan") != 0)
        work->route = stats.route;
}

struct work scan_function_work(varve_sql *sql)
{
    pthread_mutex_lock(&sql->lock);
    struct work work = sql->execution.finished;
    for (struct running_scan *running = sql->execution.running; running; running = running->next)
        add_work(running, &work);
    pthread_mutex_unlock(&sql->lock);
    return work;
}

struct running_scan *scan_function_take_direct(varve_sql *sql)
{
    pthread_mutex_lock(&sql->lock);
    struct running_scan *running = sql->execution.direct_scan;
    sql->execution.direct_scan = NULL;
    pthread_mutex_unlock(&sql->lock);
    return running;
}

void scan_function_release(struct running_scan *running)
{
    if (!running || atomic_fetch_sub(&running->references, 1) != 1)
        return;

    varve_sql *sql = running->binding->sql;
    direct_free(running->direct);
    pthread_mutex_lock(&sql->lock);
    for (struct running_scan **link = &sql->execution.running; *link; link = &(*link)->next) {
        if (*link == running) {
            *link = running->next;
            add_work(running, &sql->execution.finished);
            break;
        }
    }
    pthread_mutex_unlock(&sql->lock);
    read_reset(&running->read);
    binding_release(running->binding);
    mem_free(running);
}

static void release_state(void *running)
{
    scan_function_release(running);
}

static varve_status open_read(duckdb_v2_table_function_init_global_info_handle info,
                              struct running_scan *running, varve_error *err)
{
    idx_t count = 0;
    idx_t *wanted;
    varve_status rc = VARVE_OK;

    TRY(DUCK(err, table_function_init_global_get_column_count, info, &count));
    TRY(MEM_NEW(wanted, count, err));
    for (idx_t i = 0; i < count; i++)
        TRY_DONE(DUCK(err, table_function_init_global_get_column_index, info, i, &wanted[i]));
    TRY_DONE(direct_new(running->binding, wanted, count, &running->direct, err));
    running->read.is_direct = running->direct != NULL;
    rc = read_open(running->binding, wanted, count, &running->read, err);
done:
    mem_free(wanted);
    return rc;
}

static varve_status start_scan(duckdb_v2_table_function_init_global_info_handle info,
                               struct binding *binding, varve_error *err)
{
    varve_sql *sql = binding->sql;
    struct running_scan *running;
    varve_status rc;

    TRY(MEM_NEW(running, 1, err));
    atomic_fetch_add(&binding->references, 1);
    atomic_init(&running->references, 1);
    running->binding = binding;
    TRY_DONE(open_read(info, running, err));

    const size_t parts = running->direct ? 1 : varve_scan_part_count(running->read.scan);
    duckdb_v2_opaque state = {running, release_state};
    TRY_DONE(DUCK(err, table_function_init_global_set_max_threads, info, MAX(parts, 1)));
    TRY_DONE(DUCK(err, table_function_init_global_set_global_state, info, &state));

    pthread_mutex_lock(&sql->lock);
    running->next = sql->execution.running;
    sql->execution.running = running;
    if (running->direct) {
        atomic_fetch_add(&running->references, 1);
        sql->execution.direct_scan = running;
    }
    pthread_mutex_unlock(&sql->lock);
done:
    if (rc != VARVE_OK)
        scan_function_release(running);
    return rc;
}

static void init_global(duckdb_v2_table_function_init_global_info_handle info, duck_context context,
                        duck_error *slot)
{
    void *data = NULL;
    varve_error failure;

    (void)context;
    duckdb_v2_table_function_init_global_get_bind_data(info, &data, NULL);
    struct binding *binding = data;
    if (start_scan(info, binding, &failure) != VARVE_OK)
        session_raise(binding->sql, &failure, slot);
}

static void worker_free(void *data)
{
    struct worker *worker = data;

    duck_chunks_free(worker->chunks);
    if (worker->stream.release)
        worker->stream.release(&worker->stream);
    mem_free(worker);
}

static varve_status start_worker(duckdb_v2_table_function_init_local_info_handle info,
                                 const struct read *read, varve_error *err)
{
    struct ArrowSchema schema = {0};
    struct worker *worker;
    varve_status rc;

    TRY(MEM_NEW(worker, 1, err));
    TRY_DONE(varve_scan_worker(read->scan, &worker->stream, err));
    TRY_DONE(varve_scan_schema(read->scan, &schema, err));
    TRY_DONE(duck_chunks_new(&schema, read->column_count, &worker->chunks, err));

    duckdb_v2_opaque state = {worker, worker_free};
    rc = DUCK(err, table_function_init_local_set_local_state, info, &state);
done:
    if (rc != VARVE_OK)
        worker_free(worker);
    return rc;
}

static void init_local(duckdb_v2_table_function_init_local_info_handle info, duck_context context,
                       duck_error *slot)
{
    void *data = NULL;
    varve_error failure;

    (void)context;
    duckdb_v2_table_function_init_local_get_global_state(info, &data, NULL);
    const struct running_scan *running = data;
    if (!running->direct && start_worker(info, &running->read, &failure) != VARVE_OK)
        session_raise(running->binding->sql, &failure, slot);
}

/* Finds no rows only at the end of the scan. */
static varve_status next_chunk(struct running_scan *running, struct worker *worker, size_t *rows,
                               varve_error *err)
{
    while ((*rows = duck_chunks_next(worker->chunks)) == 0) {
        struct ArrowArray batch = {0};

        if (atomic_load(&running->binding->sql->interrupted))
            return error_set(err, VARVE_CANCELLED, "the query was interrupted");
        TRY(arrow_stream_check(&worker->stream, worker->stream.get_next(&worker->stream, &batch),
                               err));
        if (!batch.release)
            break;
        worker->part = varve_scan_worker_part(&worker->stream);
        running->rows_given += (uint64_t)batch.length;
        TRY(duck_chunks_start(worker->chunks, &batch, running->binding->takes_any_order, err));
    }
    return VARVE_OK;
}

/* Parts are numbered in the order of the scan, and one worker reads all of a part. */
static varve_status give_order(duck_chunk output, size_t column, const struct worker *worker,
                               size_t rows, varve_error *err)
{
    const uint64_t first = ((uint64_t)worker->part << 40) + worker->rows_given;
    duck_vector to;
    void *numbers = NULL;

    TRY(DUCK(err, data_chunk_get_vector, output, column, &to));
    TRY(DUCK(err, vector_set_size, to, rows));
    TRY(DUCK(err, vector_get_data_mutable, to, &numbers));
    for (size_t row = 0; row < rows; row++)
        ((uint64_t *)numbers)[row] = first + row;
    return VARVE_OK;
}

static varve_status give_chunk(struct running_scan *running, struct worker *worker,
                               duck_context context, duck_chunk output, varve_error *err)
{
    const struct read *read = &running->read;
    size_t rows;

    TRY(next_chunk(running, worker, &rows, err));
    for (size_t i = 0; rows && i < read->column_count; i++) {
        if (read->sources[i] == SOURCE_ORDER)
            TRY(give_order(output, i, worker, rows, err));
        else
            TRY(duck_chunks_fill(worker->chunks, context, read->sources[i], output, i, err));
    }
    worker->rows_given += rows;
    return VARVE_OK;
}

static void execute(duckdb_v2_table_function_exec_info_handle info, duck_context context,
                    duck_error *slot)
{
    void *data = NULL;
    void *worker = NULL;
    duck_chunk output = NULL;
    varve_error failure;

    duckdb_v2_table_function_exec_get_global_state(info, &data, NULL);
    duckdb_v2_table_function_exec_get_local_state(info, &worker, NULL);
    duckdb_v2_table_function_exec_get_output_chunk(info, &output, NULL);
    struct running_scan *running = data;
    if (running->direct || give_chunk(running, worker, context, output, &failure) == VARVE_OK)
        return;

    /* An expression may have failed on a row that DuckDB would have dropped first, and DuckDB may
     * have room for groups that the scan has not. So it has the last word. */
    if (running->binding->mode == READ_GROUPED_WHERE &&
        (failure.code == VARVE_INVALID || failure.code == VARVE_LIMIT))
        failure.code = VARVE_UNSUPPORTED;
    session_raise(running->binding->sql, &failure, slot);
}

/* Lets DuckDB scan in parallel and still keep the rows in order. */
static void report_part(duckdb_v2_table_function_partition_data_info_handle info,
                        duck_context context, duck_error *slot)
{
    void *data = NULL;

    (void)context;
    duckdb_v2_table_function_partition_data_get_global_state(info, &data, NULL);
    ((struct running_scan *)data)->kept_order = true;
    duckdb_v2_table_function_partition_data_get_local_state(info, &data, NULL);
    const struct worker *worker = data;
    duckdb_v2_table_function_partition_data_set_batch_index(info, worker ? worker->part : 0, slot);
}

varve_status scan_function_register(struct engine *engine, varve_error *err)
{
    duckdb_v2_table_function_handle function = NULL;
    duckdb_v2_function_signature_handle signature = NULL;
    duckdb_v2_opaque data = {engine};
    varve_status rc;

    TRY(DUCK(err, table_function_create, engine->factory, &function));
    TRY_DONE(DUCK(err, table_function_set_name, function, DUCK_TEXT(SCAN_FUNCTION)));
    TRY_DONE(DUCK(err, table_function_get_signature, function, &signature));
    TRY_DONE(binding_declare_arguments(engine->factory, signature, err));
    TRY_DONE(DUCK(err, table_function_set_user_data, function, &data));
    TRY_DONE(DUCK(err, table_function_set_bind_callback, function, binding_bind));
    TRY_DONE(DUCK(err, table_function_set_projection_pushdown, function, true));
    TRY_DONE(DUCK(err, table_function_set_filter_pushdown_callback, function, pushdown_filters));
    TRY_DONE(DUCK(err, table_function_set_init_global_callback, function, init_global));
    TRY_DONE(DUCK(err, table_function_set_init_local_callback, function, init_local));
    TRY_DONE(DUCK(err, table_function_set_exec_callback, function, execute));
    TRY_DONE(DUCK(err, table_function_set_partition_data_callback, function, report_part));
    rc = DUCK(err, connection_register_table_function, engine->connection, function);
done:
    duckdb_v2_table_function_destroy(&function);
    return rc;
}

static varve_status claim(varve_sql *sql, duckdb_v2_replacement_scan_info_handle info,
                          const char *table, varve_error *err)
{
    duckdb_v2_qname_handle function = NULL;
    duck_value name = NULL;
    varve_status rc;

    TRY_DONE(DUCK(err, qname_create, DUCK_TEXT(SCAN_FUNCTION), 1, &function));
    TRY_DONE(DUCK(err, replacement_scan_set_function_name, info, function));
    TRY_DONE(duck_text_value(sql->factory, table, &name, err));
    rc = DUCK(err, replacement_scan_add_named_argument, info, DUCK_TEXT("name"), name);
done:
    duckdb_v2_value_destroy(&name);
    duckdb_v2_qname_destroy(&function);
    return rc;
}

static varve_status claim_view(varve_sql *sql, duckdb_v2_replacement_scan_info_handle info,
                               const struct pin *pin, varve_error *err)
{
    struct buf query = {0};

    varve_status rc = plan_stored_view(sql, pin, &query, err);
    if (rc == VARVE_OK)
        rc = DUCK(err, replacement_scan_set_subquery, info, DUCK_TEXT(buf_text(&query)));
    buf_reset(&query);
    return rc;
}

/* DuckDB takes `FROM data.csv` for a file, even without quotes. */
static varve_status resolve(varve_sql *sql, duckdb_v2_replacement_scan_info_handle info,
                            varve_error *err)
{
    duckdb_v2_qname_handle qualified = NULL;
    const struct pin *pin = NULL;
    struct arena arena = {0};
    const char *name;
    varve_status rc;

    TRY(DUCK(err, replacement_scan_get_name, info, &qualified));
    TRY_DONE(tables_read_name(sql, qualified, &arena, &name, err));
    if (!name)
        goto done;
    rc = tables_pin_any(sql, name, &pin, err);
    if (rc == VARVE_OK)
        rc = pin->stored_view ? claim_view(sql, info, pin, err) : claim(sql, info, pin->name, err);
    else if (rc == VARVE_NOT_FOUND &&
             (sql->confinement || !strchr(name, '.') || access(name, F_OK) != 0))
        rc = tables_not_found(sql, name, err);
    else if (rc == VARVE_NOT_FOUND)
        rc = VARVE_OK;
done:
    arena_reset(&arena);
    duckdb_v2_qname_destroy(&qualified);
    return rc;
}

static void replace_table(duckdb_v2_replacement_scan_info_handle info, duck_context context,
                          duck_error *slot)
{
    void *sql = NULL;
    varve_error failure;

    (void)context;
    duckdb_v2_replacement_scan_get_user_data(info, &sql, NULL);
    if (resolve(sql, info, &failure) != VARVE_OK)
        session_raise(sql, &failure, slot);
}

varve_status scan_function_resolve_names(varve_sql *sql, varve_error *err)
{
    duckdb_v2_replacement_scan_handle scan = NULL;
    duckdb_v2_opaque session = {sql};
    varve_status rc;

    TRY(DUCK(err, replacement_scan_create, sql->factory, &scan));
    TRY_DONE(DUCK(err, replacement_scan_set_callback, scan, replace_table));
    TRY_DONE(DUCK(err, replacement_scan_set_user_data, scan, &session));
    rc = DUCK(err, connection_register_replacement_scan, sql->connection, scan);
done:
    duckdb_v2_replacement_scan_destroy(&scan);
    return rc;
}
