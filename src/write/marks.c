#include "write/marks.h"

#include <inttypes.h>

#include "column/cast.h"

varve_status marks_init(struct marks *marks, const struct view *view, varve_error *err)
{
    *marks = (struct marks){.view = view};
    TRY(MEM_NEW(marks->whole, view->file_count, err));
    TRY(MEM_NEW(marks->spans, view->file_count, err));
    return MEM_NEW(marks->bitmaps, view->file_count, err);
}

void marks_reset(struct marks *marks)
{
    for (size_t i = 0; marks->bitmaps && i < marks->view->file_count; i++)
        mem_free(marks->bitmaps[i]);
    mem_free(marks->bitmaps);
    mem_free(marks->spans);
    mem_free(marks->whole);
    *marks = (struct marks){0};
}

varve_status marks_add(struct marks *marks, struct row_address row, varve_error *err)
{
    struct marked_span *span = &marks->spans[row.file];

    if (marks->whole[row.file])
        return VARVE_OK;
    if (!marks->bitmaps[row.file]) {
        const size_t bytes = bitmap_bytes((size_t)marks->view->files[row.file]->file.record_count);

        if (marks->bytes + bytes > marks->view->runtime->memory_limit / 4)
            return error_set(err, VARVE_LIMIT,
                             "the files to change in part have more rows than memory-limit allows "
                             "for; raise it, or take a shorter stretch of time");
        TRY(MEM_NEW(marks->bitmaps[row.file], bytes, err));
        marks->bytes += bytes;
        *span = (struct marked_span){SIZE_MAX, 0};
    }
    *span = (struct marked_span){MIN(span->start, row.position), MAX(span->end, row.position + 1)};
    bit_put(marks->bitmaps[row.file], row.position, true);
    return VARVE_OK;
}

void marks_forget(struct marks *marks, size_t file)
{
    if (marks->bitmaps[file])
        marks->bytes -= bitmap_bytes((size_t)marks->view->files[file]->file.record_count);
    mem_free(marks->bitmaps[file]);
    marks->bitmaps[file] = NULL;
}

varve_status addressed_columns(struct arena *arena, const struct field *fields, size_t count,
                               struct type *out, varve_error *err)
{
    *out = (struct type){.kind = TYPE_STRUCT, .field_count = count + 2};
    TRY(ARENA_NEW(arena, out->fields, count + 2, err));
    for (size_t i = 0; i < count; i++)
        out->fields[i] = fields[i];
    out->fields[count] = SCAN_FILE;
    out->fields[count + 1] = SCAN_POSITION;
    return VARVE_OK;
}

varve_status addressed_scan_open(struct scan_request request, struct arena *arena,
                                 const varve_progress *progress, struct batch_source **out,
                                 varve_error *err)
{
    const struct type *wanted = request.columns;
    struct parted_read *read;
    struct type *columns;

    *out = NULL;
    TRY(ARENA_NEW(arena, columns, 1, err));
    TRY(addressed_columns(arena, wanted ? wanted->fields : NULL, wanted ? wanted->field_count : 0,
                          columns, err));
    request.columns = columns;
    request.any_order = true;
    TRY(scan_open(&request, &read, err));
    return parted_read_into_source(read, progress, out, err);
}

varve_status addressed_scan_drain(struct scan_request request, struct arena *arena,
                                  const varve_progress *progress, varve_error *err)
{
    struct batch_source *source;
    uint64_t rows;

    TRY(addressed_scan_open(request, arena, progress, &source, err));
    const varve_status rc = source_drain(source, &rows, err);
    source->close(source);
    return rc;
}

/* Sieves. */

static varve_status check_address(const struct view *view, int64_t file, int64_t position,
                                  varve_error *err)
{
    if (file >= 0 && (uint64_t)file < view->file_count && position >= 0 &&
        position < view->files[file]->file.record_count)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the view has no row %" PRId64 " in a file %" PRId64,
                     position, file);
}

static const struct field MERGE_COLUMNS[] = {
    {.name = "deleted", .required = true, .type.kind = TYPE_BOOLEAN},
    {.name = "file", .type.kind = TYPE_LONG},
    {.name = "position", .type.kind = TYPE_LONG},
};

static varve_status cast_flat(const struct sieve *self, struct vector *column,
                              const struct field *field, varve_error *err)
{
    TRY(vector_cast(column, field, self->rows_passed, err));
    return vector_flatten(column, err);
}

static varve_status choose_rows(struct sieve *self, struct vector *input, size_t *count,
                                varve_error *err)
{
    const bool merges = self->mode == SIEVE_MERGE;
    struct vector *files = &input->children[input->child_count - 2];
    struct vector *positions = files + 1;
    struct vector *deletes = merges ? files - 1 : NULL;

    TRY(cast_flat(self, files, merges ? &MERGE_COLUMNS[1] : &SCAN_FILE, err));
    TRY(cast_flat(self, positions, merges ? &MERGE_COLUMNS[2] : &SCAN_POSITION, err));
    if (deletes)
        TRY(cast_flat(self, deletes, &MERGE_COLUMNS[0], err));
    TRY(buf_resize(&self->rows, input->length * sizeof(uint32_t), err));
    self->addresses = files;
    *count = 0;
    for (uint32_t row = 0; row < input->length; row++) {
        const int64_t file = VECTOR_DATA(int64_t, files)[row];
        const int64_t position = VECTOR_DATA(int64_t, positions)[row];
        const struct row_address address = {(size_t)file, (uint64_t)position};
        const bool is_deleted = deletes && VECTOR_DATA(uint8_t, deletes)[row];

        if (!merges || (!vector_is_null(files, row) && !vector_is_null(positions, row))) {
            TRY(check_address(self->marks->view, file, position, err));
            if (marks_has(self->marks, address) != (self->mode == SIEVE_MARKED)) {
                self->rows_held_back++;
                continue;
            }
            if (self->mode != SIEVE_MARKED)
                TRY(marks_add(self->marks, address, err));
        } else if (is_deleted || !vector_is_null(files, row) || !vector_is_null(positions, row)) {
            return error_set(err, VARVE_INVALID, "a row lacks its address, or half of it");
        } else {
            self->rows_added++;
        }
        if (is_deleted)
            self->rows_deleted++;
        else
            ((uint32_t *)self->rows.data)[(*count)++] = row;
    }
    return VARVE_OK;
}

static varve_status take_rows(struct sieve *self, struct vector *input, size_t count,
                              varve_error *err)
{
    vector_reset(&self->batch);
    TRY(vector_init(&self->batch, &self->schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < self->schema.field_count; i++) {
        struct vector *to = &self->batch.children[i];

        if (count == input->length)
            vector_swap(to, &input->children[i]);
        else
            TRY(vector_append_rows(to, &input->children[i], (const uint32_t *)self->rows.data,
                                   count, err));
    }
    self->batch.length = count;
    self->rows_passed += count;
    return VARVE_OK;
}

static varve_status sieve_next(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct sieve *self = (struct sieve *)source;
    struct vector *input = NULL;
    size_t count = 0;

    *batch = NULL;
    while (count == 0) {
        TRY(self->input->next(self->input, &input, err));
        if (!input)
            return VARVE_OK;
        TRY(choose_rows(self, input, &count, err));
    }
    TRY(take_rows(self, input, count, err));
    *batch = &self->batch;
    return VARVE_OK;
}

struct row_address sieve_address(const struct sieve *sieve, size_t row)
{
    const uint32_t in_input = ((const uint32_t *)sieve->rows.data)[row];

    if (vector_is_null(sieve->addresses, in_input))
        return (struct row_address){NO_FILE};
    return (struct row_address){(size_t)VECTOR_DATA(int64_t, &sieve->addresses[0])[in_input],
                                (uint64_t)VECTOR_DATA(int64_t, &sieve->addresses[1])[in_input]};
}

void sieve_close(struct sieve *sieve)
{
    vector_reset(&sieve->batch);
    buf_reset(&sieve->rows);
}

static void close_source(struct batch_source *source)
{
    sieve_close((struct sieve *)source);
}

varve_status sieve_open(struct sieve *sieve, struct batch_source *input, struct marks *marks,
                        enum sieve_mode mode, varve_error *err)
{
    *sieve = (struct sieve){
        .source = {&sieve->schema, sieve_next, close_source},
        .input = input,
        .marks = marks,
        .mode = mode,
        .schema = *input->schema,
    };

    const size_t last = mode == SIEVE_MERGE ? COUNT_OF(MERGE_COLUMNS) : 2;
    if (sieve->schema.field_count < last)
        return error_set(err, VARVE_INVALID, "the rows lack the two columns of their addresses");
    sieve->schema.field_count -= last;
    return VARVE_OK;
}

varve_status source_drain(struct batch_source *source, uint64_t *rows, varve_error *err)
{
    for (*rows = 0;;) {
        struct vector *batch;

        TRY(source->next(source, &batch, err));
        if (!batch)
            return VARVE_OK;
        *rows += batch->length;
    }
}
