#include "scan/read/file_ids.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/buf.h"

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

varve_status file_ids_check(const struct type *file_schema, const struct data_file *data,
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
