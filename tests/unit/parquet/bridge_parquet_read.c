/* The Parquet reader for tests/support/parquet_reading.py. Each call gives its result as an Arrow
 * stream. */
#include "base/cache.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/pool.h"
#include "column/arrow/stream.h"
#include "parquet/read/reader.h"

enum {
    MAX_BYTE_RANGES = 64
};

struct request {
    const char *path;
    const char *column;
    const char *type; /* NULL for the file's own. */
    int32_t id;
    int32_t layout;
    const struct row_range *ranges;
    uint64_t range_count;
    bool cached;
    bool release_between_ranges;

    /* Results. The file is read twice, through separate handles. */
    uint64_t bytes_read[2];
    uint64_t child_length;
    uint64_t byte_range_count;
    uint64_t byte_ranges[MAX_BYTE_RANGES][2];
};

/* Everything behind a stream: either the source of a whole file, or one prepared batch. */
struct session {
    struct batch_source base;
    struct runtime runtime;
    struct store *store;
    struct parquet_file *file;
    struct arena arena;
    struct field wanted;
    struct field fields[6];
    struct type schema;
    struct batch_source *whole;
    struct vector batch;
    bool is_delivered;
};

typedef varve_status (*prepare_fn)(struct session *session, struct request *request,
                                   varve_error *err);

VARVE_API varve_status bridge_read_file(struct request *request, struct ArrowArrayStream *out,
                                        varve_error *err);
VARVE_API varve_status bridge_read_column(struct request *request, struct ArrowArrayStream *out,
                                          varve_error *err);
VARVE_API varve_status bridge_read_bounds(struct request *request, struct ArrowArrayStream *out,
                                          varve_error *err);

static varve_status next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct session *session = (struct session *)base;

    if (session->whole)
        return session->whole->next(session->whole, batch, err);
    session->batch.length = session->batch.children[0].length;
    *batch = session->is_delivered ? NULL : &session->batch;
    session->is_delivered = true;
    return VARVE_OK;
}

static void close_session(struct batch_source *base)
{
    struct session *session = (struct session *)base;

    if (session->whole)
        session->whole->close(session->whole);
    vector_reset(&session->batch);
    parquet_file_close(session->file);
    store_free(session->store);
    cache_free(session->runtime.cache);
    pool_free(session->runtime.pool);
    arena_reset(&session->arena);
    mem_free(session);
}

static varve_status open_file(struct session *session, const struct request *request,
                              varve_error *err)
{
    const struct parquet_read_options options = {.uncached = !request->cached};
    struct store_object object;

    parquet_file_close(session->file);
    session->file = NULL;
    TRY(store_stat(session->store, request->path, &object, err));
    return parquet_file_open(session->store, &session->runtime, request->path, object.size,
                             &options, &session->file, err);
}

static varve_status choose_field(struct session *session, const struct request *request,
                                 varve_error *err)
{
    const struct type *schema = parquet_file_schema(session->file);
    struct field *wanted = &session->wanted;

    *wanted = (struct field){.id = request->id};
    wanted->name = arena_strdup(&session->arena, request->column);
    if (!wanted->name)
        return error_no_memory(err);
    if (request->type) {
        int32_t last_id = request->id;
        TRY(type_parse(&session->arena, slice_of_text(request->type), &wanted->type, err));
        if (request->id != FIELD_ID_NONE)
            type_assign_ids(&wanted->type, &last_id);
        return VARVE_OK;
    }

    const int position = type_find_name(schema, request->column);
    if (position < 0)
        return error_set(err, VARVE_NOT_FOUND, "no column %s", request->column);
    return type_copy(&session->arena, &schema->fields[position].type, &wanted->type, err);
}

static varve_status start_batch(struct session *session, size_t field_count, varve_error *err)
{
    session->schema =
        (struct type){.kind = TYPE_STRUCT, .field_count = field_count, .fields = session->fields};
    session->base.schema = &session->schema;
    return vector_init(&session->batch, &session->schema, VECTOR_FLAT, err);
}

static varve_status prepare_file(struct session *session, struct request *request, varve_error *err)
{
    struct parquet_file *file = session->file;

    (void)request;
    session->file = NULL;
    TRY(parquet_source_open(file, &session->whole, err));
    session->base.schema = session->whole->schema;
    return VARVE_OK;
}

static varve_status read_ranges(struct session *session, struct request *request,
                                struct vector *out, varve_error *err)
{
    struct parquet_byte_ranges bytes = {0};
    struct parquet_column *column = NULL;
    varve_status rc = VARVE_OK;

    vector_reset(out);
    TRY(vector_init(out, &session->fields[0].type, request->layout, err));
    TRY(parquet_column_open(session->file, &session->wanted, &column, err));
    for (size_t i = 0; i < request->range_count; i++) {
        TRY_DONE(parquet_column_read(column, request->ranges[i], out, err));
        if (request->release_between_ranges)
            parquet_column_release(column);
    }
    request->child_length = out->child_count ? out->children[0].length : 0;

    TRY_DONE(parquet_file_index_range(session->file, &bytes, err));
    TRY_DONE(
        parquet_column_byte_ranges(column, request->ranges, request->range_count, &bytes, err));
    request->byte_range_count = MIN(bytes.count, MAX_BYTE_RANGES);
    for (size_t i = 0; i < request->byte_range_count; i++) {
        request->byte_ranges[i][0] = bytes.ranges[i].offset;
        request->byte_ranges[i][1] = bytes.ranges[i].length;
    }

done:
    parquet_byte_ranges_reset(&bytes);
    parquet_column_close(column);
    return rc;
}

static varve_status prepare_column(struct session *session, struct request *request,
                                   varve_error *err)
{
    TRY(choose_field(session, request, err));
    session->fields[0] = session->wanted;
    TRY(start_batch(session, 1, err));
    for (size_t pass = 0; pass < 2; pass++) {
        if (pass)
            TRY(open_file(session, request, err));
        TRY(read_ranges(session, request, &session->batch.children[0], err));
        request->bytes_read[pass] =
            store_counts(session->store).bytes_read - (pass ? request->bytes_read[0] : 0);
    }
    return VARVE_OK;
}

static varve_status add_bounds(struct vector *batch, bool is_page, struct row_range rows,
                               const struct bounds *bounds, varve_error *err)
{
    const struct value row[] = {
        {.integer = is_page},
        {.integer = (int64_t)rows.start},
        {.integer = (int64_t)rows.count},
        bounds->lower,
        bounds->upper,
        {.integer = bounds->null_count},
    };

    for (size_t i = 0; i < COUNT_OF(row); i++)
        TRY(vector_append_value(&batch->children[i], &row[i], 1, err));
    return VARVE_OK;
}

static varve_status add_group(struct session *session, size_t group, varve_error *err)
{
    struct parquet_pages pages = {0};
    struct bounds bounds;

    TRY(parquet_group_bounds(session->file, &session->wanted, group, &bounds, err));
    TRY(add_bounds(&session->batch, false, parquet_file_group(session->file, group), &bounds, err));

    varve_status rc = parquet_pages_load(session->file, &session->wanted, group, &pages, err);
    for (size_t i = 0; i < pages.count && rc == VARVE_OK; i++)
        rc = add_bounds(&session->batch, true, pages.pages[i].rows, &pages.pages[i].bounds, err);
    parquet_pages_reset(&pages);
    return rc;
}

static varve_status prepare_bounds(struct session *session, struct request *request,
                                   varve_error *err)
{
    static const char *const names[] = {"is_page", "start", "count", "lower", "upper", "nulls"};

    TRY(choose_field(session, request, err));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        session->fields[i] =
            (struct field){FIELD_ID_NONE, .name = names[i], .type.kind = TYPE_LONG};
    session->fields[3].type = session->wanted.type;
    session->fields[4].type = session->wanted.type;
    TRY(start_batch(session, COUNT_OF(names), err));
    for (size_t group = 0; group < parquet_file_group_count(session->file); group++)
        TRY(add_group(session, group, err));
    return VARVE_OK;
}

static varve_status run(prepare_fn prepare, struct request *request, struct ArrowArrayStream *out,
                        varve_error *err)
{
    struct session *session = NULL;
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(session, 1, err));
    session->base = (struct batch_source){.next = next, .close = close_session};
    session->runtime = runtime_default();
    TRY_DONE(pool_new(2, &session->runtime.pool, err));
    TRY_DONE(cache_new(64 * MIB, &session->runtime.cache, err));
    TRY_DONE(store_new(&session->runtime, NULL, 0, &session->store, err));
    TRY_DONE(open_file(session, request, err));
    TRY_DONE(prepare(session, request, err));
    return arrow_stream_export(&session->base, NULL, out, err);

done:
    close_session(&session->base);
    return rc;
}

varve_status bridge_read_file(struct request *request, struct ArrowArrayStream *out,
                              varve_error *err)
{
    return run(prepare_file, request, out, err);
}

varve_status bridge_read_column(struct request *request, struct ArrowArrayStream *out,
                                varve_error *err)
{
    return run(prepare_column, request, out, err);
}

varve_status bridge_read_bounds(struct request *request, struct ArrowArrayStream *out,
                                varve_error *err)
{
    return run(prepare_bounds, request, out, err);
}
