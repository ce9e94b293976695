#include "column/arrow/stream.h"

#include <errno.h>

#include "base/mem.h"
#include "column/arrow/array.h"
#include "column/arrow/schema.h"
#include "column/cast.h"
#include "column/variant.h"

static const int errno_of_status[] = {
    [VARVE_OK] = 0,
    [VARVE_INVALID] = EINVAL,
    [VARVE_NOT_FOUND] = ENOENT,
    [VARVE_EXISTS] = EEXIST,
    [VARVE_CONFLICT] = EBUSY,
    [VARVE_COMMIT_UNKNOWN] = EINPROGRESS,
    [VARVE_CORRUPT] = EBADMSG,
    [VARVE_UNSUPPORTED] = ENOSYS,
    [VARVE_IO] = EIO,
    [VARVE_NO_MEMORY] = ENOMEM,
    [VARVE_LIMIT] = EOVERFLOW,
    [VARVE_CANCELLED] = ECANCELED,
};

int arrow_errno(varve_status status)
{
    return (size_t)status < COUNT_OF(errno_of_status) ? errno_of_status[status] : EIO;
}

varve_status arrow_stream_check(struct ArrowArrayStream *stream, int result, varve_error *err)
{
    varve_status code = VARVE_IO;

    if (result == 0)
        return VARVE_OK;
    for (size_t i = 0; i < COUNT_OF(errno_of_status); i++) {
        if (errno_of_status[i] == result)
            code = (varve_status)i;
    }
    const char *message = stream->get_last_error ? stream->get_last_error(stream) : NULL;
    if (message && *message)
        return error_set(err, code, "%s", message);
    return error_set(err, code, "the Arrow stream failed with error number %d", result);
}

struct arrow_source {
    struct batch_source source;
    struct ArrowArrayStream stream;
    struct ArrowSchema arrow_schema;
    struct arena arena;
    struct type schema;

    struct ArrowArray array;
    uint64_t array_rows_done;
    uint64_t rows_done;
    size_t batch_rows; /* Shrinks when rows turn out to be large. */
    bool ended;
    struct vector batch;
};

/* Leaves `array` with rows to read, or the source ended. */
static varve_status find_rows(struct arrow_source *self, varve_error *err)
{
    while (!self->ended &&
           (!self->array.release || self->array_rows_done == (uint64_t)self->array.length)) {
        struct ArrowArray next = {0};
        if (self->array.release)
            self->array.release(&self->array);
        self->array = next;
        TRY(arrow_stream_check(&self->stream, self->stream.get_next(&self->stream, &next), err));
        self->array = next;
        self->array_rows_done = 0;
        self->batch_rows = ARROW_BATCH_ROWS;
        self->ended = !next.release;
    }
    return VARVE_OK;
}

/* Leaves out dictionaries, which do not shrink when there are fewer rows. */
static size_t row_bytes(const struct vector *vector)
{
    size_t bytes = vector->values.length + vector->offsets.length;

    for (size_t i = 0; i < vector->child_count && vector->layout != VECTOR_DICTIONARY; i++)
        bytes += row_bytes(&vector->children[i]);
    return bytes;
}

static varve_status import_batch(struct arrow_source *self, varve_error *err)
{
    for (;;) {
        const uint64_t left = (uint64_t)self->array.length - self->array_rows_done;
        const struct row_range rows = {self->array_rows_done, MIN(left, self->batch_rows)};
        const varve_status rc =
            arrow_array_import(&self->arrow_schema, &self->array, rows, &self->schema,
                               self->rows_done, &self->batch, err);
        const bool too_large =
            rc == VARVE_LIMIT || (rc == VARVE_OK && row_bytes(&self->batch) > ARROW_BATCH_BYTES);
        if (!too_large || rows.count == 1)
            return rc;
        vector_reset(&self->batch);
        self->batch_rows = rows.count / 2;
    }
}

static varve_status source_next(struct batch_source *source, struct vector **batch,
                                varve_error *err)
{
    struct arrow_source *self = (struct arrow_source *)source;

    *batch = NULL;
    vector_reset(&self->batch);
    TRY(find_rows(self, err));
    if (self->ended)
        return VARVE_OK;
    TRY(import_batch(self, err));
    if (self->batch.null_count)
        return error_set(err, VARVE_INVALID, "a whole row of the Arrow stream is null");
    if (row_bytes(&self->batch) < ARROW_BATCH_BYTES / 4)
        self->batch_rows = MIN(2 * self->batch_rows, ARROW_BATCH_ROWS);
    self->array_rows_done += self->batch.length;
    self->rows_done += self->batch.length;
    *batch = &self->batch;
    return VARVE_OK;
}

static void source_close(struct batch_source *source)
{
    struct arrow_source *self = (struct arrow_source *)source;

    vector_reset(&self->batch);
    if (self->array.release)
        self->array.release(&self->array);
    if (self->arrow_schema.release)
        self->arrow_schema.release(&self->arrow_schema);
    self->stream.release(&self->stream);
    arena_reset(&self->arena);
    mem_free(self);
}

static varve_status read_schema(struct arrow_source *self, varve_error *err)
{
    struct ArrowSchema schema = {0};

    TRY(arrow_stream_check(&self->stream, self->stream.get_schema(&self->stream, &schema), err));
    self->arrow_schema = schema;
    TRY(arrow_schema_import(&self->arena, &self->arrow_schema, ARROW_FOR_DATA, &self->schema, err));
    if (self->schema.kind != TYPE_STRUCT)
        return error_set(err, VARVE_INVALID, "the Arrow stream holds one column, not a table");
    return VARVE_OK;
}

varve_status arrow_source_open(struct ArrowArrayStream *stream, const struct type *schema,
                               const char *filled_later, struct batch_source **out,
                               varve_error *err)
{
    *out = NULL;
    if (!stream || !stream->release)
        return error_set(err, VARVE_INVALID, "the Arrow stream is missing or has been released");

    struct arrow_source *self = mem_zalloc(1, sizeof *self);
    if (!self) {
        stream->release(stream);
        return error_no_memory(err);
    }
    self->source = (struct batch_source){&self->schema, source_next, source_close};
    self->stream = *stream;
    stream->release = NULL;

    const varve_status rc = read_schema(self, err);
    if (rc != VARVE_OK) {
        source_close(&self->source);
        return rc;
    }
    if (schema)
        return conform_source_open(&self->source, schema, filled_later, out, err);
    *out = &self->source;
    return VARVE_OK;
}

struct exported_stream {
    struct batch_source *source;
    varve_status status;
    varve_error error;
    bool ended;
    bool as_dictionary[];
};

static int stream_get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    struct exported_stream *self = stream->private_data;

    return arrow_errno(
        arrow_schema_export(self->source->schema, self->as_dictionary, out, &self->error));
}

static varve_status export_batch(struct exported_stream *self, struct vector *batch,
                                 struct ArrowArray *out)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        const struct type *type = &self->source->schema->fields[i].type;

        if (type->flavor == FLAVOR_VARIANT && type->kind == TYPE_BINARY)
            TRY(variants_spell(&batch->children[i], &self->error));
    }
    return arrow_array_export(batch, self->as_dictionary, self->source->lender, out, &self->error);
}

static int stream_get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    struct exported_stream *self = stream->private_data;
    struct vector *batch = NULL;

    *out = (struct ArrowArray){0};
    if (self->status == VARVE_OK && !self->ended)
        self->status = self->source->next(self->source, &batch, &self->error);
    if (self->status == VARVE_OK && batch)
        self->status = export_batch(self, batch, out);
    self->ended = !batch;
    return arrow_errno(self->status);
}

static const char *stream_get_last_error(struct ArrowArrayStream *stream)
{
    const struct exported_stream *self = stream->private_data;

    return self->error.message[0] ? self->error.message : NULL;
}

static void stream_release(struct ArrowArrayStream *stream)
{
    struct exported_stream *self = stream->private_data;

    self->source->close(self->source);
    mem_free(self);
    stream->release = NULL;
}

const struct batch_source *arrow_stream_source(const struct ArrowArrayStream *stream)
{
    return ((const struct exported_stream *)stream->private_data)->source;
}

varve_status arrow_stream_export(struct batch_source *source, const bool *as_dictionary,
                                 struct ArrowArrayStream *out, varve_error *err)
{
    const size_t flags_size = source->schema->field_count * sizeof *as_dictionary;
    struct exported_stream *self = mem_zalloc(1, sizeof *self + flags_size);

    *out = (struct ArrowArrayStream){0};
    if (!self) {
        source->close(source);
        return error_no_memory(err);
    }
    self->source = source;
    if (as_dictionary)
        memcpy(self->as_dictionary, as_dictionary, flags_size);
    *out = (struct ArrowArrayStream){stream_get_schema, stream_get_next, stream_get_last_error,
                                     stream_release, self};
    return VARVE_OK;
}
