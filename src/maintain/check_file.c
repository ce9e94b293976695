/* Reads a whole data file, which verifies its page checksums, and holds its rows against all that
 * a scan believes without looking: bounds at every level, the partition, and the sort mark. */
#include <inttypes.h>

#include "column/bounds.h"
#include "column/key.h"
#include "maintain/check.h"
#include "scan/read/deletes.h"
#include "scan/read/file.h"
#include "table/footer_keys.h"

#define STEP_ROWS 4096

struct file_check {
    const struct view *view;
    struct scan scan;
    struct scan_file file;
};

struct column_check {
    const struct file_check *owner;
    struct file_column column;
    struct vector values;
    struct bounds of_file;
    struct bounds of_group;
    int64_t nulls;
    int64_t nans;
};

static varve_status check_within(const struct field *field, const struct bounds *found,
                                 const struct bounds *claimed, const char *whose, varve_error *err)
{
    const struct type *type = &field->type;
    const bool below = !found->lower.is_null && !claimed->lower.is_null &&
                       value_compare(type, &found->lower, &claimed->lower) < 0;
    const bool above = !found->upper.is_null && !claimed->upper.is_null &&
                       value_compare(type, &found->upper, &claimed->upper) > 0;

    if (below || above || (claimed->null_count == 0 && found->null_count))
        return error_set(err, VARVE_CORRUPT, "column %s has values outside the bounds in %s",
                         field->name, whose);
    return VARVE_OK;
}

static varve_status check_in_partition(const struct column_check *self, varve_error *err)
{
    const struct view *view = self->owner->view;
    const struct data_file *data = &self->owner->file.entry->file;
    const struct partition_spec *spec = view_file_spec(view, data);
    const struct field *field = self->column.field;

    for (size_t i = 0; i < MIN(spec->field_count, data->partition_count); i++) {
        const struct transform transform = spec->fields[i].transform;
        if (spec->fields[i].source_id != field->id || transform.kind == TRANSFORM_UNKNOWN ||
            !transform_accepts(transform, &field->type))
            continue;

        const struct type type = transform_result_type(transform, &field->type);
        for (size_t row = 0; row < self->values.length; row++) {
            const struct value value = vector_get(&self->values, row);
            const struct value partition = transform_apply(transform, &field->type, &value);
            if (value_compare(&type, &partition, &data->partition[i]) != 0)
                return error_set(err, VARVE_CORRUPT, "it has rows of another partition of %s",
                                 spec->fields[i].name);
        }
    }
    return VARVE_OK;
}

static varve_status check_page(struct column_check *self, const struct parquet_page_bounds *page,
                               varve_error *err)
{
    const struct field *field = self->column.field;

    for (uint64_t done = 0; done < page->rows.count; done += STEP_ROWS) {
        const struct row_range rows = {page->rows.start + done,
                                       MIN(page->rows.count - done, STEP_ROWS)};

        TRY(vector_ready(&self->values, &field->type, VECTOR_FLAT, err));
        TRY(file_column_read(&self->column, &rows, 1, &self->values, err));
        if (type_is_nested(&field->type))
            continue;

        const struct bounds found = vector_bounds(&self->values, 0, self->values.length);
        self->nulls += found.null_count;
        self->nans += found.nan_count;
        TRY(check_within(field, &found, &self->of_file, "its manifest", err));
        TRY(check_within(field, &found, &self->of_group, "the footer", err));
        TRY(check_within(field, &found, &page->bounds, "the page index", err));
        TRY(check_in_partition(self, err));
    }
    return VARVE_OK;
}

static varve_status check_group(struct column_check *self, size_t group, varve_error *err)
{
    struct parquet_file *parquet = self->owner->file.parquet;
    struct parquet_pages pages = {0};
    varve_status rc;

    TRY_DONE(parquet_group_bounds(parquet, self->column.field, group, &self->of_group, err));
    TRY_DONE(parquet_pages_load(parquet, self->column.field, group, &pages, err));
    for (size_t i = 0; i < pages.count; i++)
        TRY_DONE(check_page(self, &pages.pages[i], err));
done:
    parquet_pages_reset(&pages);
    return rc;
}

static varve_status check_counts(const struct column_check *self, varve_error *err)
{
    const struct field *field = self->column.field;
    const struct bounds *claimed = &self->of_file;

    if (field->required && self->nulls)
        return error_set(err, VARVE_CORRUPT, "the required column %s has nulls", field->name);
    if ((claimed->null_count >= 0 && claimed->null_count != self->nulls) ||
        (claimed->nan_count >= 0 && claimed->nan_count != self->nans) ||
        (claimed->value_count >= 0 &&
         claimed->value_count != self->owner->file.entry->file.record_count))
        return error_set(err, VARVE_CORRUPT,
                         "its manifest miscounts the values, nulls or NaNs of column %s",
                         field->name);
    return VARVE_OK;
}

static varve_status check_column(const struct file_check *owner, const struct field *field,
                                 varve_error *err)
{
    struct column_check self = {.owner = owner, .of_file = BOUNDS_UNKNOWN};
    varve_status rc;

    if (!file_stores(&owner->scan, &owner->file, field))
        return VARVE_OK;
    if (!type_is_nested(&field->type))
        self.of_file = data_file_bounds(&owner->file.entry->file, field);
    TRY_DONE(file_column_open(&owner->scan, &owner->file, field, &self.column, err));
    for (size_t i = 0; i < parquet_file_group_count(owner->file.parquet); i++)
        TRY_DONE(check_group(&self, i, err));
    TRY_DONE(check_counts(&self, err));
done:
    vector_reset(&self.values);
    file_column_close(&self.column);
    return rc;
}

struct order_check {
    bool unique;
    struct file_column *columns;
    struct vector *values;
    const struct vector **pointers;
    struct vector keys;
    struct buf previous;
};

static varve_status check_keys(struct order_check *self, uint64_t first_row, varve_error *err)
{
    struct slice previous = buf_slice(&self->previous);

    for (size_t i = 0; i < self->keys.length; i++) {
        const struct slice key = vector_bytes_at(&self->keys, i);
        const int order = slice_compare(previous, key);

        if (order > 0)
            return error_set(err, VARVE_CORRUPT,
                             "it is marked as sorted, but row %" PRIu64 " is out of order",
                             first_row + i);
        if (order == 0 && self->unique)
            return error_set(err, VARVE_CORRUPT,
                             "it is marked as unique, but row %" PRIu64 " repeats a key",
                             first_row + i);
        previous = key;
    }
    buf_clear(&self->previous);
    return buf_append(&self->previous, previous.data, previous.length, err);
}

static varve_status walk_keys(const struct file_check *owner, struct order_check *self,
                              varve_error *err)
{
    const struct view *view = owner->view;
    const uint64_t total = parquet_file_rows(owner->file.parquet);

    for (size_t i = 0; i < view->sort_count; i++) {
        self->pointers[i] = &self->values[i];
        TRY(file_column_open(&owner->scan, &owner->file, view->sort_columns[i], &self->columns[i],
                             err));
    }
    for (uint64_t done = 0; done < total; done += STEP_ROWS) {
        const struct row_range rows = {done, MIN(total - done, STEP_ROWS)};

        for (size_t i = 0; i < view->sort_count; i++) {
            TRY(vector_ready(&self->values[i], &view->sort_columns[i]->type, VECTOR_FLAT, err));
            TRY(file_column_read(&self->columns[i], &rows, 1, &self->values[i], err));
        }
        TRY(vector_ready(&self->keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err));
        TRY(key_encode(self->pointers, view->sort_count, rows.count, &self->keys, err));
        TRY(check_keys(self, done, err));
    }
    return VARVE_OK;
}

static varve_status check_order(const struct file_check *owner, varve_error *err)
{
    const struct view *view = owner->view;
    const struct parquet_file *parquet = owner->file.parquet;
    struct order_check self = {0};
    varve_status rc;

    if (!view->time || !sort_mark_covers(parquet, view->sort_columns, view->sort_count, false))
        return VARVE_OK;
    self.unique = sort_mark_covers(parquet, view->sort_columns, view->sort_count, true);
    TRY_DONE(MEM_NEW(self.columns, view->sort_count, err));
    TRY_DONE(MEM_NEW(self.pointers, view->sort_count, err));
    TRY_DONE(MEM_NEW(self.values, view->sort_count, err));
    TRY_DONE(walk_keys(owner, &self, err));
done:
    for (size_t i = 0; self.values && i < view->sort_count; i++) {
        file_column_close(&self.columns[i]);
        vector_reset(&self.values[i]);
    }
    buf_reset(&self.previous);
    vector_reset(&self.keys);
    mem_free(self.values);
    mem_free(self.pointers);
    mem_free(self.columns);
    return rc;
}

varve_status check_data_file(const struct view *view, const struct manifest_entry *entry,
                             varve_error *err)
{
    struct scan_stats uncounted = {0};
    struct file_check self = {view, {.view = view, .stats = &uncounted}, {.entry = entry}};
    varve_status rc;

    TRY(check_size(view->store, entry->file.location, entry->file.size, err));
    TRY(file_open(&self.scan, &self.file, err));
    for (size_t i = 0; i < view->schema->field_count; i++)
        TRY_DONE(check_column(&self, &view->schema->fields[i], err));
    TRY_DONE(check_order(&self, err));
    TRY_DONE(ranges_add(&self.file.rows, 0, (uint64_t)entry->file.record_count, err));
    TRY_DONE(deletes_load(&self.scan, &self.file, err));
done:
    file_close(&self.file);
    return rc;
}
