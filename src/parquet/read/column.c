/* Matches a wanted field to the file's, and puts nested values back together.
 *
 * Every leaf under a struct, list or map carries that field's shape in its levels. So the leaves
 * are read first, each into its own vector, and each nested field takes its nulls and offsets from
 * the first leaf below it. */
#include "parquet/read/reader.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/pool.h"
#include "column/grow.h"
#include "parquet/read/file.h"
#include "parquet/read/leaf.h"

/* One wanted field. */
struct part {
    const struct schema_node *node; /* NULL if the file lacks it. */
    struct part *children;

    /* A primitive's own leaf; one that gives only levels, if the file has no wanted child; or
     * else that of a child. */
    struct leaf *leaf;
    bool owns_leaf;
};

struct leaf_link {
    struct leaf leaf;
    struct leaf_link *next;
};

struct parquet_column {
    struct parquet_file *file;
    const struct field *wanted;
    struct arena arena;
    struct part top;
    struct leaf_link *leaves;
    struct leaf_link first_leaf; /* Spares a primitive column the arena. */
};

static varve_status add_leaf(struct parquet_column *column, struct part *part,
                             const struct type *wanted, varve_error *err)
{
    struct leaf_link *link = &column->first_leaf;

    if (column->leaves)
        TRY(ARENA_NEW(&column->arena, link, 1, err));
    link->leaf = leaf_of(column->file, column->top.node, part->node->first_leaf, wanted);
    link->next = column->leaves;
    column->leaves = link;
    part->leaf = &link->leaf;
    part->owns_leaf = true;
    return VARVE_OK;
}

static varve_status match(struct parquet_column *column, const struct type *stored,
                          const struct type *wanted, struct part *part, varve_error *err)
{
    TRY(conversion_check(part->node, stored, wanted, err));
    if (!type_is_nested(wanted))
        return add_leaf(column, part, wanted, err);

    TRY(ARENA_NEW(&column->arena, part->children, wanted->field_count, err));
    for (size_t i = 0; i < wanted->field_count; i++) {
        const struct field *field = &wanted->fields[i];
        struct part *child = &part->children[i];
        const int position =
            wanted->kind == TYPE_STRUCT ? file_find_field(column->file, stored, field) : (int)i;
        if (position < 0 || part->node->children[position].is_always_null)
            continue;

        child->node = &part->node->children[position];
        const varve_status rc =
            match(column, &stored->fields[position].type, &field->type, child, err);
        if (rc != VARVE_OK) {
            error_prefix(err, "field \"%s\"", field->name);
            return rc;
        }
        if (!part->leaf)
            part->leaf = child->leaf;
    }
    return part->leaf ? VARVE_OK : add_leaf(column, part, NULL, err);
}

static varve_status match_top(struct parquet_column *column, varve_error *err)
{
    const struct parquet_file *file = column->file;
    const int position = file_find_field(file, &file->schema, column->wanted);

    if (position < 0 || file->footer->schema.root.children[position].is_always_null)
        return VARVE_OK;
    column->top.node = &file->footer->schema.root.children[position];
    return match(column, &file->schema.fields[position].type, &column->wanted->type, &column->top,
                 err);
}

varve_status parquet_column_open(struct parquet_file *file, const struct field *wanted,
                                 struct parquet_column **out, varve_error *err)
{
    varve_status rc = MEM_NEW(*out, 1, err);

    if (rc == VARVE_OK) {
        (*out)->file = file;
        (*out)->wanted = wanted;
        rc = match_top(*out, err);
    }
    if (rc != VARVE_OK) {
        parquet_column_close(*out);
        *out = NULL;
    }
    return file_column_status(file, wanted, rc, err);
}

void parquet_column_close(struct parquet_column *column)
{
    if (!column)
        return;
    for (struct leaf_link *link = column->leaves; link; link = link->next)
        leaf_reset(&link->leaf);
    arena_reset(&column->arena);
    mem_free(column);
}

void parquet_column_share(struct parquet_column *column, struct parquet_scratch *scratch)
{
    for (struct leaf_link *link = column->leaves; link; link = link->next)
        link->leaf.pager.loader.shared = scratch;
}

void parquet_column_release(struct parquet_column *column)
{
    for (struct leaf_link *link = column->leaves; link; link = link->next)
        leaf_release(&link->leaf);
}

static varve_status shapes_disagree(varve_error *err)
{
    return error_corrupt(err, "the levels of its nested values contradict each other");
}

/* Adds the rows that `count` entries start to a struct, list or map, but not to its children.
 * `*is_open` says whether the row before them is a list that may have more elements. */
static varve_status add_shape(const struct schema_node *node, const uint8_t *repetition,
                              const uint8_t *definition, size_t count, bool *is_open,
                              struct vector *out, varve_error *err)
{
    uint8_t validity[DECODE_BATCH / 8] = {0};
    uint32_t *offsets = NULL;
    size_t rows = 0;

    if (out->type->kind != TYPE_STRUCT)
        TRY(grow_offsets(out, count, &offsets, err));
    for (size_t i = 0; i < count; i++) {
        const bool has_element = definition[i] > node->defined;
        if (repetition[i] <= node->repetition) {
            *is_open = has_element;
            if (definition[i] < node->present)
                continue;
            bit_put(validity, rows++, definition[i] >= node->defined);
            if (offsets)
                offsets[rows] = offsets[rows - 1] + has_element;
        } else if (offsets && repetition[i] == node->repetition + 1) {
            if (!*is_open || !has_element)
                return shapes_disagree(err);
            offsets[rows]++;
        }
    }
    if (offsets)
        out->offsets.length = (out->length + rows + 1) * sizeof *offsets;
    return vector_extend(out, validity, 0, rows, err);
}

static varve_status add_rows(const struct part *part, struct vector *out, varve_error *err)
{
    const struct buf *repetition = &part->leaf->repetition_levels;
    const struct buf *definition = &part->leaf->definition_levels;
    bool is_open = false;

    for (size_t done = 0; done < repetition->length; done += DECODE_BATCH)
        TRY(add_shape(part->node, repetition->data + done, definition->data + done,
                      MIN(repetition->length - done, DECODE_BATCH), &is_open, out, err));

    size_t child_rows = out->length;
    if (out->type->kind != TYPE_STRUCT && out->length)
        child_rows = vector_offsets(out)[out->length];
    for (size_t i = 0; i < out->child_count; i++) {
        struct vector *child = &out->children[i];
        if (!part->children[i].node)
            TRY(vector_append_nulls(child, child_rows - child->length, err));
        if (child->length != child_rows)
            return shapes_disagree(err);
    }
    if (out->type->kind == TYPE_MAP && out->children[0].null_count)
        return error_corrupt(err, "a map has a null key");
    return VARVE_OK;
}

static varve_status read_nested(const struct part *part, struct row_range rows, struct vector *out,
                                varve_error *err)
{
    if (!type_is_nested(out->type))
        return leaf_read_nested(part->leaf, rows, out, err);

    if (part->owns_leaf)
        TRY(leaf_read_nested(part->leaf, rows, NULL, err));
    for (size_t i = 0; i < out->child_count; i++)
        if (part->children[i].node)
            TRY(read_nested(&part->children[i], rows, &out->children[i], err));
    return add_rows(part, out, err);
}

static varve_status check_rows(const struct parquet_column *column, struct row_range rows,
                               varve_error *err)
{
    const uint64_t total = column->file->footer->rows;

    if (rows.start > total || rows.count > total - rows.start)
        return error_corrupt(err,
                             "%" PRIu64 " rows from row %" PRIu64 " were expected, but the file "
                             "has only %" PRIu64,
                             rows.count, rows.start, total);
    return VARVE_OK;
}

static varve_status read_rows(struct parquet_column *column, const struct row_range *rows,
                              size_t count, struct vector *out, varve_error *err)
{
    for (size_t i = 0; i < count; i++)
        TRY(check_rows(column, rows[i], err));
    if (column->top.node && !type_is_nested(&column->wanted->type))
        return leaf_read_flat(column->top.leaf, rows, count, out, err);
    for (size_t i = 0; i < count; i++)
        TRY(column->top.node ? read_nested(&column->top, rows[i], out, err)
                             : leaf_read_absent(rows[i].count, out, err));
    return VARVE_OK;
}

varve_status parquet_column_read_ranges(struct parquet_column *column, const struct row_range *rows,
                                        size_t count, struct vector *out, varve_error *err)
{
    const varve_status rc = read_rows(column, rows, count, out, err);

    /* The decoders may have stopped anywhere. */
    if (rc != VARVE_OK)
        parquet_column_release(column);
    return file_column_status(column->file, column->wanted, rc, err);
}

varve_status parquet_column_weigh(struct parquet_column *column, uint64_t row,
                                  struct row_weight *weight, varve_error *err)
{
    varve_status rc = check_rows(column, (struct row_range){row, 1}, err);

    for (struct leaf_link *link = column->leaves; link && rc == VARVE_OK; link = link->next)
        rc = leaf_weigh(&link->leaf, row, weight, err);
    if (rc != VARVE_OK)
        parquet_column_release(column);
    return file_column_status(column->file, column->wanted, rc, err);
}

size_t parquet_column_stored_row_bytes(const struct parquet_column *column)
{
    const struct footer *footer = column->file->footer;
    size_t most = 0;

    for (const struct row_group *group = footer->groups;
         group < footer->groups + footer->group_count; group++) {
        size_t bytes = 0;

        for (const struct leaf_link *link = column->leaves; link && group->rows.count;
             link = link->next)
            bytes +=
                MIN(group->chunks[link->leaf.pager.leaf].uncompressed_bytes / group->rows.count,
                    LIMIT_BLOCK_BYTES);
        most = MAX(most, bytes);
    }
    return most;
}

size_t parquet_column_held_bytes(const struct parquet_column *column)
{
    size_t bytes = 0;

    for (const struct leaf_link *link = column->leaves; link; link = link->next)
        bytes += pager_held_bytes(&link->leaf.pager);
    return bytes;
}

varve_status parquet_column_byte_ranges(struct parquet_column *column, const struct row_range *rows,
                                        size_t count, struct parquet_byte_ranges *out,
                                        varve_error *err)
{
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < count; i++)
        TRY_DONE(check_rows(column, rows[i], err));
    for (const struct leaf_link *link = column->leaves; link; link = link->next)
        TRY_DONE(pager_byte_ranges(&link->leaf.pager, rows, count, out, err));

done:
    return file_column_status(column->file, column->wanted, rc, err);
}

varve_status parquet_column_choose_layout(struct parquet_column *column, uint64_t row,
                                          size_t most_entries, enum vector_layout *out,
                                          varve_error *err)
{
    size_t entries = 0;
    varve_status rc = check_rows(column, (struct row_range){row, 1}, err);

    if (rc == VARVE_OK && column->top.node && type_is_bytes(&column->wanted->type))
        rc = leaf_dictionary_size(column->top.leaf, row, &entries, err);
    *out = entries && entries <= most_entries ? VECTOR_DICTIONARY : VECTOR_FLAT;
    return file_column_status(column->file, column->wanted, rc, err);
}

/* A whole file as batches. A batch stays within one row group, and so within one dictionary. */

enum {
    BATCH_ROWS = 128 * 1024,
    BATCHES_IN_MEMORY_LIMIT = 32,
};

struct parquet_source {
    struct batch_source base;
    struct parquet_file *file;
    struct parquet_column **columns;
    struct vector batch;
    struct row_range rows; /* Of the batch. */
};

/* An estimate: a dictionary can hide long strings. */
static uint64_t bytes_per_row(const struct footer *footer, const struct row_group *group)
{
    uint64_t total = 1;

    for (size_t i = 0; i < group->chunk_count; i++) {
        const struct column_chunk *chunk = &group->chunks[i];
        const uint64_t width = MAX(type_width(&footer->schema.leaves[i].type), 8);
        const uint64_t values = MIN(chunk->value_count / group->rows.count, INT32_MAX);
        const uint64_t stored = chunk->uncompressed_bytes / group->rows.count;
        total += MIN(MAX(width * values, stored), INT32_MAX);
    }
    return total;
}

static struct row_range next_rows(const struct parquet_source *source)
{
    const struct footer *footer = source->file->footer;
    const uint64_t start = rows_end(source->rows);
    const struct row_group *group = &footer->groups[footer_find_group(footer, start)];
    const uint64_t budget = source->file->runtime->memory_limit / BATCHES_IN_MEMORY_LIMIT;
    const uint64_t fitting = budget / bytes_per_row(footer, group) + 1;

    return (struct row_range){start, MIN(MIN(fitting, BATCH_ROWS), rows_end(group->rows) - start)};
}

static varve_status read_column(void *context, size_t index, unsigned worker, varve_error *err)
{
    struct parquet_source *source = context;
    const struct type *type = &source->base.schema->fields[index].type;
    struct vector *out = &source->batch.children[index];
    enum vector_layout layout = VECTOR_FLAT;

    (void)worker;
    TRY(parquet_column_choose_layout(source->columns[index], source->rows.start,
                                     source->rows.count / 2, &layout, err));
    if (out->type == type && out->layout == layout) {
        vector_clear(out);
    } else {
        vector_reset(out);
        TRY(vector_init(out, type, layout, err));
    }
    return parquet_column_read(source->columns[index], source->rows, out, err);
}

static varve_status next_batch(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct parquet_source *source = (struct parquet_source *)base;

    *batch = NULL;
    if (rows_end(source->rows) == parquet_file_rows(source->file))
        return VARVE_OK;
    if (source->batch.type != base->schema) {
        vector_reset(&source->batch);
        TRY(vector_init(&source->batch, base->schema, VECTOR_FLAT, err));
    }

    source->rows = next_rows(source);
    const varve_status rc =
        pool_for(source->file->runtime->pool, base->schema->field_count, read_column, source, err);
    if (rc != VARVE_OK) {
        /* Another call must not carry on past these rows. */
        source->rows.count = 0;
        return rc;
    }
    source->batch.length = source->rows.count;
    *batch = &source->batch;
    return VARVE_OK;
}

static void close_source(struct batch_source *base)
{
    struct parquet_source *source = (struct parquet_source *)base;

    vector_reset(&source->batch);
    for (size_t i = 0; source->columns && i < base->schema->field_count; i++)
        parquet_column_close(source->columns[i]);
    mem_free(source->columns);
    parquet_file_close(source->file);
    mem_free(source);
}

varve_status parquet_source_open(struct parquet_file *file, struct batch_source **out,
                                 varve_error *err)
{
    const struct type *schema = parquet_file_schema(file);
    struct parquet_source *source = NULL;
    varve_status rc = MEM_NEW(source, 1, err);

    *out = NULL;
    if (rc != VARVE_OK) {
        parquet_file_close(file);
        return rc;
    }
    source->base = (struct batch_source){schema, next_batch, close_source};
    source->file = file;
    TRY_DONE(MEM_NEW(source->columns, schema->field_count, err));
    for (size_t i = 0; i < schema->field_count; i++)
        TRY_DONE(parquet_column_open(file, &schema->fields[i], &source->columns[i], err));
    *out = &source->base;

done:
    if (rc != VARVE_OK)
        close_source(&source->base);
    return rc;
}
