#include "scan/read/file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/buf.h"
#include "column/key.h"
#include "column/variant.h"
#include "iceberg/manifest/data_file.h"
#include "scan/dropped.h"
#include "scan/read/spill.h"
#include "table/evolve.h"
#include "table/footer_keys.h"
#include "table/head.h"
#include "table/lineage.h"

/* Columns are matched by field id, and one that is not found reads as null. So a damaged id must
 * not pass for a column that was added after the file was written. */

static void gather(const struct type *type, struct buf *ids)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (type->fields[i].id != FIELD_ID_NONE)
            buf_put(ids, &type->fields[i].id, sizeof(int32_t));
        gather(&type->fields[i].type, ids);
    }
}

static int compare_ids(const void *left, const void *right)
{
    const int32_t a = *(const int32_t *)left;
    const int32_t b = *(const int32_t *)right;

    return (a > b) - (a < b);
}

static varve_status check_ids(int32_t *ids, size_t count, const struct data_file *data,
                              varve_error *err)
{
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 1; i < count; i++) {
        if (ids[i] == ids[i - 1])
            return error_set(err, VARVE_CORRUPT, "%s has two columns with the field id %" PRId32,
                             data->location, ids[i]);
    }
    for (size_t i = 0; i < data->column_count; i++) {
        const struct column_metrics *column = &data->columns[i];

        if (column->size > 0 && !bsearch(&column->field_id, ids, count, sizeof *ids, compare_ids))
            return error_set(err, VARVE_CORRUPT,
                             "%s has no column with the field id %" PRId32
                             ", but its manifest says so",
                             data->location, column->field_id);
    }
    return VARVE_OK;
}

/* VARVE_CORRUPT if two fields of the file share an id, or none has an id for which the manifest
 * records stored bytes. */
static varve_status file_ids_check(const struct type *file_schema, const struct data_file *data,
                                   varve_error *err)
{
    struct buf ids = {0};

    gather(file_schema, &ids);

    varve_status rc = buf_check(&ids, err);
    if (rc == VARVE_OK && ids.length)
        rc = check_ids((int32_t *)ids.data, ids.length / sizeof(int32_t), data, err);
    buf_reset(&ids);
    return rc;
}

/* Reading the two columns of table/lineage.h from a data file. */

static varve_status lineage_column_open(const struct scan_file *file, struct file_column *column,
                                        varve_error *err)
{
    const struct manifest_entry *entry = file->entry;
    const bool is_id = column->field->id == LINEAGE_ROW_ID->id;
    int64_t end;

    if (__builtin_add_overflow(entry->file.first_row_id, entry->file.record_count, &end))
        return error_set(err, VARVE_CORRUPT, "the row ids of %s overflow", entry->file.location);
    column->constant.is_null = entry->file.first_row_id == ROW_ID_NONE;
    column->constant.integer = is_id ? entry->file.first_row_id : entry->sequence_number;
    if (!parquet_file_has_column(file->parquet, column->field))
        return VARVE_OK;
    return parquet_column_open(file->parquet, column->field, &column->parquet, err);
}

/* `stored` is NULL if the file lacks the column. */
static varve_status inherit(const struct file_column *column, const struct vector *stored,
                            struct row_range rows, struct vector *out, varve_error *err)
{
    const int64_t step = column->field->id == LINEAGE_ROW_ID->id;

    TRY(buf_resize(&out->values, (out->length + rows.count) * sizeof(int64_t), err));

    int64_t *values = VECTOR_DATA(int64_t, out) + out->length;
    for (size_t i = 0; i < rows.count; i++) {
        if (stored && !vector_is_null(stored, i))
            values[i] = VECTOR_DATA(int64_t, stored)[i];
        else
            values[i] = column->constant.integer + step * (int64_t)(rows.start + i);
    }
    return vector_extend(out, NULL, 0, rows.count, err);
}

/* Appends the stored values, and in place of nulls the inherited ones. */
static varve_status lineage_column_read(struct file_column *column, struct row_range rows,
                                        struct vector *out, varve_error *err)
{
    struct vector stored = {0};
    varve_status rc;

    if (column->constant.is_null)
        return column->parquet ? parquet_column_read(column->parquet, rows, out, err)
                               : vector_append_nulls(out, rows.count, err);
    if (!column->parquet)
        return inherit(column, NULL, rows, out, err);
    TRY_DONE(vector_init(&stored, &column->field->type, VECTOR_FLAT, err));
    TRY_DONE(parquet_column_read(column->parquet, rows, &stored, err));
    TRY_DONE(inherit(column, &stored, rows, out, err));
done:
    vector_reset(&stored);
    return rc;
}

/* The file itself. */

static void assign_mapped_ids(const void *mapping, struct type *file_schema)
{
    name_mapping_apply(mapping, file_schema);
}

static varve_status check_file(const struct parquet_file *parquet, const struct data_file *data,
                               varve_error *err)
{
    const uint64_t rows = parquet_file_rows(parquet);

    if (rows != (uint64_t)data->record_count) {
        return error_set(err, VARVE_CORRUPT,
                         "%s has %" PRIu64 " rows, but its manifest says %" PRId64, data->location,
                         rows, data->record_count);
    }
    if (!parquet_file_has_ids(parquet)) {
        return error_set(err, VARVE_UNSUPPORTED,
                         "%s has no field ids, and the table has no schema.name-mapping.default to "
                         "match its columns by",
                         data->location);
    }
    if (parquet_file_ids_are_stored(parquet))
        TRY(file_ids_check(parquet_file_schema(parquet), data, err));
    return VARVE_OK;
}

/* Another engine's writer may keep to the schema from before a rewrite. Its values would read as
 * null, and compaction would then drop them. */
static varve_status follow_former_ids(const struct view *view, const struct data_file *data,
                                      struct parquet_file *parquet, varve_error *err)
{
    const struct type *stored = parquet_file_schema(parquet);

    for (size_t i = 0; i < stored->field_count; i++) {
        const int32_t id = columns_current_id(view->metadata, stored->fields[i].id);
        const struct field *field =
            id == stored->fields[i].id ? NULL : type_find_nested_id(view->schema, id);

        if (!field || parquet_file_has_column(parquet, field))
            continue;
        if (type_is_nested(&field->type))
            return error_set(err, VARVE_UNSUPPORTED,
                             "%s has '%s' as it was before it was widened; roll back the commit "
                             "that added the file, and restart its writer",
                             data->location, field->name);
        TRY(parquet_file_read_as(parquet, i, field, err));
    }
    return VARVE_OK;
}

varve_status file_open_parquet(const struct view *view, const struct data_file *data,
                               struct parquet_read_options options, struct parquet_file **out,
                               varve_error *err)
{
    *out = NULL;
    if (strcmp(data->format, FILE_FORMAT_PARQUET) != 0) {
        return error_set(err, VARVE_UNSUPPORTED, "%s is in %s format; only Parquet can be read",
                         data->location, data->format);
    }
    if (data->key_metadata.length)
        return error_set(err, VARVE_UNSUPPORTED, "%s is encrypted", data->location);

    options.assign_ids = view->name_mapping ? assign_mapped_ids : NULL;
    options.assign_ids_context = view->name_mapping;
    TRY(parquet_file_open(view->store, view->runtime, data->location, (uint64_t)data->size,
                          &options, out, err));
    varve_status rc = check_file(*out, data, err);
    if (rc == VARVE_OK && view->metadata->schema_count > 1)
        rc = follow_former_ids(view, data, *out, err);
    if (rc != VARVE_OK) {
        parquet_file_close(*out);
        *out = NULL;
    }
    return rc;
}

struct slice file_known_tail(const struct scan *scan, const struct scan_file *file)
{
    const struct data_file *data = &file->entry->file;
    const struct head_part *part = head_find_part(scan->head, data->location);

    return part && part->file_size == (uint64_t)data->size ? part->bytes : (struct slice){0};
}

static bool lacks_named_series(const struct scan *scan, const struct scan_file *file)
{
    const struct view *view = scan->view;
    struct slice text;
    struct slice digits;

    /* The mark, and the filter's count of columns, show that it is of the table's series key. */
    if (!view->key_count || scan->named.column_count != view->key_count ||
        !sort_mark_covers(file->parquet, view->sort_columns, view->sort_count, false) ||
        !parquet_file_metadata(file->parquet, SERIES_FILTER_KEY, &text) ||
        !series_filter_parse(text, view->key_count, &digits))
        return false;
    for (size_t i = 0; i < scan->named.count; i++) {
        if (series_filter_may_hold(digits, key_hash(scan->named.keys[i])))
            return false;
    }
    return true;
}

varve_status file_open(const struct scan *scan, struct scan_file *file, varve_error *err)
{
    const struct view *view = scan->view;
    const struct data_file *data = &file->entry->file;
    const struct parquet_read_options options = {
        .tail = file_known_tail(scan, file),
        .uncached = scan->request.uncached,
    };

    if (file->parquet)
        return VARVE_OK;
    TRY(file_open_parquet(view, data, options, &file->parquet, err));

    file->sorted = !scan->ordered || sort_mark_covers(file->parquet, view->sort_columns,
                                                      view->sort_count, scan->rule != DEDUP_NONE);
    file->cache_key = cache_key_of(data->location, (uint64_t)data->size, CACHE_SERIES_DIRECTORY);
    file->lacks_series = lacks_named_series(scan, file);
    scan->stats->files_read += !file->lacks_series;
    return VARVE_OK;
}

void file_close(struct scan_file *file)
{
    parquet_file_close(file->parquet);
    file->parquet = NULL;
    ranges_reset(&file->rows);
    mem_free(file->deleted);
    file->deleted = NULL;
    spill_free(file->spill);
    file->spill = NULL;
    file->spill_was_tried = false;
}

varve_status scan_file_is_sorted(const struct view *view, const struct manifest_entry *entry,
                                 bool *sorted, varve_error *err)
{
    struct scan_stats uncounted = {0};
    const struct scan scan = {
        .view = view,
        .stats = &uncounted,
        .ordered = true,
        .rule = view->contract.dedup_rule,
    };
    struct scan_file file = {.entry = entry};

    TRY(file_explain_failure(file_open(&scan, &file, err), err));
    *sorted = file.sorted;
    file_close(&file);
    return VARVE_OK;
}

static int32_t count_fields(const struct type *type)
{
    int32_t count = 0;

    for (size_t i = 0; i < type->field_count; i++)
        count += 1 + count_fields(&type->fields[i].type);
    return count;
}

static bool has_dropped(const struct view *view, const struct type *stored)
{
    for (size_t i = 0; i < stored->field_count; i++) {
        const struct field *field = &stored->fields[i];

        if ((field->id > 0 && field->id <= view->metadata->last_column_id &&
             !type_find_nested_id(view->schema, field->id)) ||
            has_dropped(view, &field->type))
            return true;
    }
    return false;
}

varve_status scan_file_has_dropped(const struct view *view, const struct manifest_entry *entry,
                                   bool *found, varve_error *err)
{
    struct scan_stats uncounted = {0};
    const struct scan scan = {.view = view, .stats = &uncounted};
    struct scan_file file = {.entry = entry};

    *found = false;
    if (count_fields(view->schema) == view->metadata->last_column_id)
        return VARVE_OK;
    TRY(file_explain_failure(file_open(&scan, &file, err), err));
    *found = has_dropped(view, parquet_file_schema(file.parquet));
    file_close(&file);
    return VARVE_OK;
}

size_t file_row_group_of(const struct scan_file *file, uint64_t row)
{
    size_t first = 0;

    for (size_t end = parquet_file_group_count(file->parquet); first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (range_end(parquet_file_group(file->parquet, middle)) <= row)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Tables that came from Hive or Delta keep an identity partition's value out of the files, and
 * a file from before a column has that column's initial default. */
static const struct value *partition_constant(const struct scan *scan, const struct scan_file *file,
                                              const struct field *field)
{
    const struct value *value = view_identity_partition(scan->view, &file->entry->file, field);

    if (!value)
        value = field->initial_default;
    return value && !parquet_file_has_column(file->parquet, field) ? value : NULL;
}

bool file_stores(const struct scan *scan, const struct scan_file *file, const struct field *field)
{
    return field->type.flavor != FLAVOR_UNKNOWN && field->type.flavor != FLAVOR_VARIANT &&
           !lineage_is_column(field) && field->id != SCAN_POSITION.id &&
           field->id != SCAN_FILE.id && !partition_constant(scan, file, field);
}

static varve_status open_variants(const struct scan_file *file, struct file_column *column,
                                  varve_error *err)
{
    TRY(MEM_NEW(column->parts, 1, err));
    *column->parts = *column->field;
    column->parts->type = VARIANT_PARTS;
    return parquet_column_open(file->parquet, column->parts, &column->parquet, err);
}

static varve_status read_variants(struct file_column *column, struct row_range rows,
                                  struct vector *out, varve_error *err)
{
    struct vector parts = {0};
    varve_status rc;

    TRY_DONE(vector_init(&parts, &column->parts->type, VECTOR_FLAT, err));
    TRY_DONE(parquet_column_read(column->parquet, rows, &parts, err));
    TRY_DONE(variants_join(&parts, out, err));
done:
    vector_reset(&parts);
    return rc;
}

varve_status file_column_open(const struct scan *scan, const struct scan_file *file,
                              const struct field *field, struct file_column *out, varve_error *err)
{
    *out = (struct file_column){.field = field};
    if (lineage_is_column(field))
        return lineage_column_open(file, out, err);
    if (field->type.flavor == FLAVOR_VARIANT)
        return open_variants(file, out, err);
    if (file_stores(scan, file, field))
        return parquet_column_open(file->parquet, field, &out->parquet, err);
    if (field->type.flavor == FLAVOR_UNKNOWN)
        out->constant = VALUE_NULL;
    else if (field->id == SCAN_FILE.id)
        out->constant.integer = (int64_t)file->index;
    else if (field->id != SCAN_POSITION.id)
        out->constant = *partition_constant(scan, file, field);
    return VARVE_OK;
}

void file_column_close(struct file_column *column)
{
    parquet_column_close(column->parquet);
    mem_free(column->parts);
    *column = (struct file_column){0};
}

static varve_status append_positions(struct row_range rows, struct vector *out, varve_error *err)
{
    TRY(buf_resize(&out->values, (out->length + rows.count) * sizeof(int64_t), err));

    int64_t *positions = VECTOR_DATA(int64_t, out) + out->length;
    for (uint64_t i = 0; i < rows.count; i++)
        positions[i] = (int64_t)(rows.start + i);
    return vector_extend(out, NULL, 0, rows.count, err);
}

varve_status file_column_read(struct file_column *column, const struct row_range *ranges,
                              size_t count, struct vector *out, varve_error *err)
{
    if (column->parquet && !column->parts && !lineage_is_column(column->field))
        return parquet_column_read_ranges(column->parquet, ranges, count, out, err);
    for (size_t i = 0; i < count; i++) {
        if (lineage_is_column(column->field))
            TRY(lineage_column_read(column, ranges[i], out, err));
        else if (column->parts)
            TRY(read_variants(column, ranges[i], out, err));
        else if (column->field->id == SCAN_POSITION.id)
            TRY(append_positions(ranges[i], out, err));
        else
            TRY(vector_append_value(out, &column->constant, ranges[i].count, err));
    }
    return VARVE_OK;
}

varve_status file_column_weigh(struct file_column *column, uint64_t row, struct row_weight *weight,
                               varve_error *err)
{
    if (column->parquet)
        return parquet_column_weigh(column->parquet, row, weight, err);
    if (!column->constant.is_null && type_is_bytes(&column->field->type))
        weight->row_bytes += column->constant.bytes.length;
    return VARVE_OK;
}

varve_status file_explain_failure(varve_status status, varve_error *err)
{
    if (status == VARVE_NOT_FOUND)
        error_prefix(err, "a data file is gone, perhaps with an expired snapshot");
    return status;
}
