#include "sql/duck/chunks.h"

#include <stdatomic.h>

#include "base/mem.h"
#include "column/bitmap.h"
#include "sql/duck/clusters.h"

/* For fewer, making a constant takes longer than DuckDB gains. */
#define CONSTANT_ROWS 128

struct shared_batch {
    atomic_size_t references;
    struct ArrowArray array;
};

/* What fills one column of the chunks. The importers are made on first use. */
struct feed {
    duckdb_v2_arrow_importer_handle of_values;
    duckdb_v2_arrow_importer_handle of_indexes;
    bool is_flat; /* In this batch: it has no dictionary, or one with an entry for each row. */
    duck_value constant; /* The last that was made, of this batch's entry `constant_entry`. */
    int32_t constant_entry;
};

struct chunks {
    struct ArrowSchema schema;
    struct shared_batch *batch;
    struct clusters clusters;
    size_t cluster;
    size_t start; /* Of the chunk in the batch, or in the rows of its clusters. */
    size_t rows;
    size_t feed_count;
    struct feed feeds[];
};

/* One column of one chunk. */
struct filling {
    const struct chunks *chunks;
    duck_context context;
    struct feed *feed;
    const struct ArrowSchema *field;
    const struct ArrowArray *array; /* Of the whole batch. */
    duck_vector to;
};

static void batch_release(struct shared_batch *batch)
{
    if (!batch || atomic_fetch_sub(&batch->references, 1) != 1)
        return;
    batch->array.release(&batch->array);
    mem_free(batch);
}

static void drop_batch(struct chunks *chunks)
{
    for (size_t i = 0; i < chunks->feed_count; i++)
        duckdb_v2_value_destroy(&chunks->feeds[i].constant);
    batch_release(chunks->batch);
    chunks->batch = NULL;
    chunks->start = chunks->rows = chunks->cluster = chunks->clusters.count = 0;
}

varve_status duck_chunks_new(struct ArrowSchema *schema, size_t column_count, struct chunks **out,
                             varve_error *err)
{
    *out = mem_zalloc(1, sizeof **out + column_count * sizeof(struct feed));
    if (!*out) {
        schema->release(schema);
        return error_no_memory(err);
    }
    (*out)->schema = *schema;
    (*out)->feed_count = column_count;
    schema->release = NULL;
    return VARVE_OK;
}

void duck_chunks_free(struct chunks *chunks)
{
    if (!chunks)
        return;
    drop_batch(chunks);
    for (size_t i = 0; i < chunks->feed_count; i++) {
        duckdb_v2_arrow_importer_destroy(&chunks->feeds[i].of_values);
        duckdb_v2_arrow_importer_destroy(&chunks->feeds[i].of_indexes);
    }
    clusters_reset(&chunks->clusters);
    chunks->schema.release(&chunks->schema);
    mem_free(chunks);
}

/* The width of a type whose values DuckDB holds just as Arrow does, or 0. */
static size_t shared_width(const char *format)
{
    if (strcmp(format, "i") == 0 || strcmp(format, "f") == 0 || strcmp(format, "tdD") == 0)
        return 4;
    if (strcmp(format, "l") == 0 || strcmp(format, "g") == 0 || strncmp(format, "tsu:", 4) == 0 ||
        strncmp(format, "tsn:", 4) == 0)
        return 8;
    return 0;
}

static bool can_pick_rows(const struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++) {
        if (!schema->children[i]->dictionary && !shared_width(schema->children[i]->format))
            return false;
    }
    return true;
}

varve_status duck_chunks_start(struct chunks *chunks, struct ArrowArray *batch, bool any_order,
                               varve_error *err)
{
    drop_batch(chunks);
    chunks->batch = mem_alloc(1, sizeof *chunks->batch);
    if (!chunks->batch) {
        batch->release(batch);
        return error_no_memory(err);
    }
    atomic_init(&chunks->batch->references, 1);
    chunks->batch->array = *batch;
    batch->release = NULL;
    if (any_order && can_pick_rows(&chunks->schema))
        return clusters_find(&chunks->clusters, &chunks->batch->array, err);
    return VARVE_OK;
}

size_t duck_chunks_next(struct chunks *chunks)
{
    if (!chunks->batch)
        return 0;
    chunks->start += chunks->rows;

    const uint32_t *ends = (const uint32_t *)chunks->clusters.ends.data;
    while (chunks->cluster < chunks->clusters.count && ends[chunks->cluster] == chunks->start)
        chunks->cluster++;

    const size_t end = chunks->cluster < chunks->clusters.count
                           ? ends[chunks->cluster]
                           : (size_t)chunks->batch->array.length;
    chunks->rows = MIN(end - chunks->start, DUCK_CHUNK_ROWS);
    if (chunks->rows == 0)
        drop_batch(chunks);
    return chunks->rows;
}

/* Through the importer, which copies neither numbers nor the bytes of strings. */

/* A batch of one column, which keeps the scan's batch alive. */
struct loan {
    struct shared_batch *batch;
    struct ArrowArray *child;
    struct ArrowArray column;
    struct ArrowArray dictionary;
};

static void release_loan(struct ArrowArray *array)
{
    struct loan *loan = array->private_data;

    batch_release(loan->batch);
    mem_free(loan);
    array->release = NULL;
}

/* The importer keeps a batch whole, and never moves a column out of it. */
static void release_view(struct ArrowArray *array)
{
    array->release = NULL;
}

static struct ArrowArray view_of(const struct ArrowArray *whole, size_t start, size_t count)
{
    struct ArrowArray view = *whole;

    view.offset += (int64_t)start;
    view.length = (int64_t)count;
    view.null_count = whole->null_count ? -1 : 0;
    view.release = release_view;
    return view;
}

static varve_status make_importer(const struct filling *self, bool of_indexes,
                                  duckdb_v2_arrow_importer_handle *out, varve_error *err)
{
    struct ArrowSchema field = *self->field;
    struct ArrowSchema *child = &field;
    struct ArrowSchema row = self->chunks->schema;

    if (field.dictionary && !of_indexes) {
        field.format = field.dictionary->format;
        field.dictionary = NULL;
    }
    row.n_children = 1;
    row.children = &child;
    return DUCK(err, arrow_importer_create, self->context, &row, DUCK_CHUNK_ROWS, out);
}

/* Both are views. */
static varve_status lend(const struct filling *self, struct ArrowArray column,
                         const struct ArrowArray *dictionary, varve_error *err)
{
    duckdb_v2_arrow_importer_handle *importer =
        dictionary ? &self->feed->of_indexes : &self->feed->of_values;
    struct ArrowArray row = self->chunks->batch->array;
    struct loan *loan;

    if (!*importer)
        TRY(make_importer(self, dictionary != NULL, importer, err));
    TRY(MEM_NEW(loan, 1, err));
    *loan = (struct loan){self->chunks->batch, &loan->column, column};
    atomic_fetch_add(&loan->batch->references, 1);
    if (dictionary) {
        loan->dictionary = *dictionary;
        loan->column.dictionary = &loan->dictionary;
    }
    row.length = column.length;
    row.n_children = 1;
    row.children = &loan->child;
    row.release = release_loan;
    row.private_data = loan;

    const varve_status rc = DUCK(err, arrow_importer_append, *importer, &row, true, true);
    if (row.release)
        row.release(&row);
    return rc;
}

/* An importer lets go of its loan only when it is asked for a chunk after the last. */
static varve_status take(duckdb_v2_arrow_importer_handle importer, bool is_last, duck_vector to,
                         varve_error *err)
{
    duck_chunk chunk = NULL;
    duck_chunk none = NULL;
    duck_vector from;
    varve_status rc;

    TRY(DUCK(err, arrow_importer_next_chunk, importer, &chunk));
    TRY_DONE(DUCK(err, data_chunk_get_vector, chunk, 0, &from));
    TRY_DONE(DUCK(err, vector_reference, to, from));
    if (is_last)
        rc = DUCK(err, arrow_importer_next_chunk, importer, &none);
done:
    duckdb_v2_data_chunk_destroy(&chunk);
    return rc;
}

/* The importer gets the column whole: it misreads a struct that has an offset and a struct inside.
 */
static varve_status import_values(const struct filling *self, const struct ArrowArray *values,
                                  varve_error *err)
{
    const struct chunks *chunks = self->chunks;
    const size_t length = (size_t)values->length;

    if (chunks->start == 0)
        TRY(lend(self, view_of(values, 0, length), NULL, err));
    return take(self->feed->of_values, chunks->start + chunks->rows == length, self->to, err);
}

static bool is_repeated(const uint8_t *values, size_t width, size_t count)
{
    return memcmp(values, values + width, (count - 1) * width) == 0;
}

static varve_status fill_with_entry(const struct filling *self, int32_t entry, varve_error *err)
{
    struct feed *feed = self->feed;

    if (!feed->constant || feed->constant_entry != entry) {
        duckdb_v2_value_destroy(&feed->constant);
        feed->constant_entry = entry;
        TRY(lend(self, view_of(self->array->dictionary, (size_t)entry, 1), NULL, err));
        TRY(take(feed->of_values, true, self->to, err));
        TRY(DUCK(err, vector_get_value, self->to, 0, &feed->constant));
    }
    return DUCK(err, vector_make_constant, self->to, feed->constant, self->chunks->rows);
}

/* The importer converts a dictionary again for each chunk, so it gets only the stretch in use. The
 * indexes are the scan's own memory, and are changed to match until it has copied them. */
static varve_status import_indexes(const struct filling *self, int32_t *indexes, varve_error *err)
{
    const size_t rows = self->chunks->rows;
    int32_t least = 0;
    int32_t most = (int32_t)self->array->dictionary->length - 1;

    if (most >= CONSTANT_ROWS) {
        least = INT32_MAX;
        most = 0;
        for (size_t i = 0; i < rows; i++) {
            least = MIN(least, indexes[i]);
            most = MAX(most, indexes[i]);
        }
    }
    for (size_t i = 0; least && i < rows; i++)
        indexes[i] -= least;

    const struct ArrowArray entries =
        view_of(self->array->dictionary, (size_t)least, (size_t)(most - least) + 1);
    TRY(lend(self, view_of(self->array, self->chunks->start, rows), &entries, err));
    TRY(take(self->feed->of_indexes, true, self->to, err));
    for (size_t i = 0; least && i < rows; i++)
        indexes[i] += least;
    return VARVE_OK;
}

static bool has_entry_for_each_row(const struct ArrowArray *array, const int32_t *indexes)
{
    int32_t moved = 0;

    if (array->dictionary->length != array->length)
        return false;
    for (int32_t i = 0; i < array->length; i++)
        moved |= indexes[i] ^ i;
    return !moved;
}

static varve_status fill_from_dictionary(const struct filling *self, varve_error *err)
{
    const struct chunks *chunks = self->chunks;
    int32_t *indexes = (int32_t *)self->array->buffers[1] + self->array->offset + chunks->start;

    if (chunks->start == 0)
        self->feed->is_flat = has_entry_for_each_row(self->array, indexes);
    if (self->feed->is_flat)
        return import_values(self, self->array->dictionary, err);
    if (is_repeated((const uint8_t *)indexes, sizeof *indexes, chunks->rows))
        return fill_with_entry(self, indexes[0], err);
    return import_indexes(self, indexes, err);
}

/* By copying. */

static varve_status repeat_first(duck_vector vector, size_t rows, varve_error *err)
{
    duck_value first = NULL;

    TRY(DUCK(err, vector_get_value, vector, 0, &first));
    const varve_status rc = DUCK(err, vector_make_constant, vector, first, rows);
    duckdb_v2_value_destroy(&first);
    return rc;
}

static varve_status copy_values(const struct filling *self, size_t width, varve_error *err)
{
    const size_t start = (size_t)self->array->offset + self->chunks->start;
    const size_t rows = self->chunks->rows;
    const uint8_t *validity = self->array->buffers[0];
    const uint8_t *values = (const uint8_t *)self->array->buffers[1] + start * width;
    const bool has_nulls =
        self->array->null_count && bitmap_find(validity, start, start + rows, false) < start + rows;
    const bool is_constant =
        !has_nulls && rows >= CONSTANT_ROWS && is_repeated(values, width, rows);
    uint64_t *mask = NULL;
    void *data = NULL;

    TRY(DUCK(err, vector_set_size, self->to, rows));
    TRY(DUCK(err, vector_get_data_mutable, self->to, &data));
    memcpy(data, values, is_constant ? width : rows * width);
    if (is_constant)
        return repeat_first(self->to, rows, err);
    if (has_nulls) {
        TRY(DUCK(err, vector_flat_get_validity_mutable, self->to, &mask));
        bitmap_copy((uint8_t *)mask, 0, validity, start, rows);
    }
    return VARVE_OK;
}

static varve_status fill_from_cluster(const struct filling *self, varve_error *err)
{
    const uint32_t *picks =
        (const uint32_t *)self->chunks->clusters.rows.data + self->chunks->start;
    const size_t offset = (size_t)self->array->offset;
    const size_t rows = self->chunks->rows;
    const void *values = self->array->buffers[1];
    uint64_t *mask = NULL;
    void *data = NULL;

    if (self->field->dictionary)
        return fill_with_entry(self, ((const int32_t *)values)[offset + picks[0]], err);
    TRY(DUCK(err, vector_set_size, self->to, rows));
    TRY(DUCK(err, vector_get_data_mutable, self->to, &data));
    if (shared_width(self->field->format) == sizeof(uint64_t)) {
        for (size_t i = 0; i < rows; i++)
            ((uint64_t *)data)[i] = ((const uint64_t *)values)[offset + picks[i]];
    } else {
        for (size_t i = 0; i < rows; i++)
            ((uint32_t *)data)[i] = ((const uint32_t *)values)[offset + picks[i]];
    }
    if (!self->array->null_count)
        return VARVE_OK;
    TRY(DUCK(err, vector_flat_get_validity_mutable, self->to, &mask));
    for (size_t i = 0; i < rows; i++) {
        if (!bit_get(self->array->buffers[0], offset + picks[i]))
            bit_put((uint8_t *)mask, i, false);
    }
    return VARVE_OK;
}

varve_status duck_chunks_fill(struct chunks *chunks, duck_context context, size_t source,
                              duck_chunk output, size_t column, varve_error *err)
{
    struct filling self = {chunks, context, &chunks->feeds[column], chunks->schema.children[source],
                           chunks->batch->array.children[source]};

    TRY(DUCK(err, data_chunk_get_vector, output, column, &self.to));
    if (chunks->clusters.count)
        return fill_from_cluster(&self, err);
    if (self.field->dictionary)
        return fill_from_dictionary(&self, err);

    /* The importer could not fill a HUGEINT, which DuckDB holds just as it does these. */
    if (strncmp(self.field->format, "d:38,0", strlen("d:38,0")) == 0)
        return copy_values(&self, sizeof(duckdb_v2_hugeint_t), err);

    const size_t width = shared_width(self.field->format);
    return width ? copy_values(&self, width, err) : import_values(&self, self.array, err);
}
