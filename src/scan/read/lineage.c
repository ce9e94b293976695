#include "scan/read/lineage.h"

#include "table/lineage.h"

varve_status lineage_column_open(const struct scan_file *file, struct file_column *column,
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

varve_status lineage_column_read(struct file_column *column, struct row_range rows,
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
