#include "sql/result.h"

#include "base/mem.h"
#include "base/runtime.h"
#include "column/arrow/schema.h"
#include "column/arrow/stream.h"
#include "sql/confine.h"
#include "sql/postgres/postgres.h"
#include "sql/scan/function.h"

struct result {
    varve_sql *sql;
    duckdb_v2_arrow_result_handle running; /* NULL once it has ended. */
    struct running_scan *direct;           /* If set, it gives the rows that `running` did not. */
    struct ArrowArray first;
    char *marks;
    varve_error failure;

    /* DuckDB's handle must go when the query ends, and the schema may be asked for later. */
    struct shared_schema *schema;
};

/* Every copy given out refers to the one schema. */
struct shared_schema {
    atomic_size_t references;
    struct ArrowSchema root;
};

static void shared_schema_release(struct shared_schema *shared)
{
    if (!shared || atomic_fetch_sub(&shared->references, 1) != 1)
        return;
    if (shared->root.release)
        shared->root.release(&shared->root);
    mem_free(shared);
}

static void release_node(struct ArrowSchema *node)
{
    if (node && node->release)
        node->release(node);
    mem_free(node);
}

static void release_copy(struct ArrowSchema *copy)
{
    for (int64_t i = 0; i < copy->n_children; i++)
        release_node(copy->children[i]);
    release_node(copy->dictionary);
    mem_free(copy->children);
    shared_schema_release(copy->private_data);
    copy->release = NULL;
}

/* `out` must be released even after a failure. */
static varve_status copy_schema(struct shared_schema *shared, const struct ArrowSchema *from,
                                struct ArrowSchema *out, varve_error *err)
{
    atomic_fetch_add(&shared->references, 1);
    *out = (struct ArrowSchema){
        from->format,          from->name, from->metadata, from->flags, .release = release_copy,
        .private_data = shared};
    TRY(MEM_NEW(out->children, (size_t)from->n_children, err));
    out->n_children = from->n_children;
    for (int64_t i = 0; i < from->n_children; i++) {
        TRY(MEM_NEW(out->children[i], 1, err));
        TRY(copy_schema(shared, from->children[i], out->children[i], err));
    }
    if (!from->dictionary)
        return VARVE_OK;
    TRY(MEM_NEW(out->dictionary, 1, err));
    return copy_schema(shared, from->dictionary, out->dictionary, err);
}

/* Waits for DuckDB's threads to leave the query. `reason` is NULL for an orderly end. */
static void stop(struct result *result, const char *reason)
{
    if (!result->running)
        return;
    duckdb_v2_arrow_result_destroy(&result->running);
    scan_function_release(result->direct);
    result->direct = NULL;
    result->sql->result = NULL;
    if (reason)
        error_write(&result->failure, VARVE_CANCELLED, "%s", reason);
}

static void end(struct result *result)
{
    pthread_mutex_lock(&result->sql->result_lock);
    stop(result, NULL);
    pthread_mutex_unlock(&result->sql->result_lock);
}

void result_abandon(varve_sql *sql)
{
    pthread_mutex_lock(&sql->result_lock);
    if (sql->result)
        stop(sql->result, "a later statement on the connection ended this result");
    pthread_mutex_unlock(&sql->result_lock);
}

static varve_status step_to_batch(struct result *result, struct ArrowArray *out, varve_error *err)
{
    varve_sql *sql = result->sql;

    for (;;) {
        DUCKDB_V2_RESULT_STEP_STATUS status;

        if (atomic_load(&sql->interrupted))
            break;
        TRY(progress_report(&sql->execution.progress, "query", 0, 0, err));
        if (result->direct)
            return direct_next(result->direct->direct, out, err);
        TRY(DUCK(err, arrow_result_step, result->running, out, &status));
        if (status == DUCKDB_V2_RESULT_STEP_STATUS_CANCELLED)
            break;
        if (status != DUCKDB_V2_RESULT_STEP_STATUS_WAITING)
            return VARVE_OK;
        TRY(DUCK(err, arrow_result_wait, result->running));
    }
    return error_set(err, VARVE_CANCELLED, "the query was interrupted");
}

/* Leaves `out` released at the end. */
static varve_status next_batch(struct result *result, struct ArrowArray *out, varve_error *err)
{
    varve_sql *sql = result->sql;

    const varve_status rc = step_to_batch(result, out, err);
    if (rc == VARVE_OK)
        return rc;
    duckdb_v2_connection_interrupt(sql->connection, NULL);
    end(result);
    return session_blame(sql, rc, err);
}

static varve_status pull(struct result *result, struct ArrowArray *out, varve_error *err)
{
    confine_resume(result->sql);

    const varve_status rc = next_batch(result, out, err);
    confine_pause(result->sql, rc == VARVE_OK ? NULL : err);
    return rc;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    struct result *result = stream->private_data;

    const varve_status rc =
        copy_schema(result->schema, &result->schema->root, out, &result->failure);
    if (rc != VARVE_OK)
        out->release(out);
    else
        postgres_mark_columns(result->marks, out);
    return arrow_errno(rc);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    struct result *result = stream->private_data;
    varve_error failure;

    out->release = NULL;
    if (result->failure.code != VARVE_OK)
        return arrow_errno(result->failure.code);
    if (result->first.release) {
        *out = result->first;
        result->first.release = NULL;
    } else if (result->running && pull(result, out, &failure) != VARVE_OK) {
        result->failure = failure;
        result->sql->execution.outcome = failure;

        /* A statement that is still running answers for the results that it reads itself. */
        if (!result->sql->execution.parameters)
            result->sql->transaction_failed = result->sql->transaction != NULL;
    } else if (!out->release) {
        end(result);
    }
    return arrow_errno(result->failure.code);
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    const struct result *result = stream->private_data;

    return result->failure.code == VARVE_OK ? NULL : result->failure.message;
}

static void result_free(struct result *result)
{
    end(result);
    if (result->first.release)
        result->first.release(&result->first);
    shared_schema_release(result->schema);
    mem_free(result->marks);
    session_release(result->sql);
    mem_free(result);
}

static void release(struct ArrowArrayStream *stream)
{
    result_free(stream->private_data);
    stream->release = NULL;
}

static varve_status run_to_end(struct result *result, DUCKDB_V2_RESULT_TYPE type, varve_error *err)
{
    struct ArrowArray *batch = &result->first;

    while (batch->release) {
        if (type == DUCKDB_V2_RESULT_TYPE_CHANGED_ROWS && batch->length > 0) {
            const struct ArrowArray *count = batch->children[0];

            result->sql->execution.rows_changed =
                ((const uint64_t *)count->buffers[1])[count->offset];
        }
        batch->release(batch);
        TRY(next_batch(result, batch, err));
    }
    return VARVE_OK;
}

static varve_status start_direct(struct result *result, varve_error *err)
{
    result->direct = scan_function_take_direct(result->sql);
    if (!result->direct)
        return VARVE_OK;

    result->sql->execution.is_direct = true;
    if (result->first.release)
        return error_set(err, VARVE_UNSUPPORTED, "DuckDB has rows of its own for the result");
    TRY(direct_start(result->direct->direct, &result->direct->read, &result->schema->root, err));
    return next_batch(result, &result->first, err);
}

static varve_status start(struct result *result, varve_error *err)
{
    DUCKDB_V2_RESULT_TYPE type;

    TRY(next_batch(result, &result->first, err));
    TRY(DUCK(err, arrow_result_get_result_type, result->running, &type));
    if (type != DUCKDB_V2_RESULT_TYPE_QUERY_RESULT)
        return run_to_end(result, type, err);

    TRY(MEM_NEW(result->schema, 1, err));
    atomic_init(&result->schema->references, 1);
    TRY(DUCK(err, arrow_result_get_schema, result->running, &result->schema->root));
    TRY(start_direct(result, err));
    if (!result->first.release)
        end(result);
    return VARVE_OK;
}

varve_status result_open(varve_sql *sql, duckdb_v2_arrow_result_handle running, const char *marks,
                         struct ArrowArrayStream *out, varve_error *err)
{
    struct result *result = mem_zalloc(1, sizeof *result);

    if (!result) {
        duckdb_v2_arrow_result_destroy(&running);
        return error_no_memory(err);
    }
    session_retain(sql);
    result->sql = sql;
    result->running = running;
    pthread_mutex_lock(&sql->result_lock);
    sql->result = result;
    pthread_mutex_unlock(&sql->result_lock);

    result->marks = marks ? mem_strdup(marks) : NULL;

    const varve_status rc = marks && !result->marks ? error_no_memory(err) : start(result, err);
    if (rc == VARVE_OK && result->schema)
        *out = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, result};
    else
        result_free(result);
    return rc;
}

varve_status result_discard(struct ArrowArrayStream *stream, varve_error *err)
{
    varve_status rc = VARVE_OK;

    while (stream->release) {
        struct ArrowArray batch = {0};

        rc = arrow_stream_check(stream, stream->get_next(stream, &batch), err);
        if (batch.release)
            batch.release(&batch);
        else
            stream->release(stream);
    }
    return rc;
}

static int empty_get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    static const struct type no_columns = {.kind = TYPE_STRUCT};

    (void)stream;
    return arrow_errno(arrow_schema_export(&no_columns, NULL, out, NULL));
}

static int empty_get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    (void)stream;
    out->release = NULL;
    return 0;
}

static const char *empty_get_last_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return NULL;
}

static void empty_release(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

void result_empty(struct ArrowArrayStream *out)
{
    *out = (struct ArrowArrayStream){empty_get_schema, empty_get_next, empty_get_last_error,
                                     empty_release};
}
