/* The counts and bounds that one level of metadata repeats from the next. */
#include <inttypes.h>
#include <math.h>

#include "base/mem.h"
#include "maintain/check.h"

/* A negative claim is none. */
static varve_status check_count(const char *what, int64_t claimed, uint64_t found, varve_error *err)
{
    if (claimed < 0 || (uint64_t)claimed == found)
        return VARVE_OK;
    return error_set(err, VARVE_CORRUPT, "%s: %" PRId64 " recorded, but %" PRIu64 " found", what,
                     claimed, found);
}

varve_status check_size(struct store *store, const char *location, int64_t size, varve_error *err)
{
    struct store_object object;

    TRY(store_stat(store, location, &object, err));
    return check_count("bytes", size, object.size, err);
}

static bool summary_covers(const struct partition_summary *summary, const struct type *type,
                           const struct value *value)
{
    const struct bounds bounds = partition_summary_bounds(summary, type);

    if (value->is_null)
        return summary->contains_null;
    if (type_is_floating(type) && isnan(value->real))
        return summary->may_contain_nan;
    return (bounds.lower.is_null || value_compare(type, &bounds.lower, value) <= 0) &&
           (bounds.upper.is_null || value_compare(type, value, &bounds.upper) <= 0);
}

static varve_status check_partition(const struct metadata *metadata,
                                    const struct manifest_file *file, const struct data_file *data,
                                    varve_error *err)
{
    const struct partition_spec *spec = metadata_find_spec(metadata, file->spec_id);
    const size_t count = MIN(file->partition_count, data->partition_count);

    for (size_t i = 0; spec && i < MIN(count, spec->field_count); i++) {
        const struct type type = metadata_partition_type(metadata, &spec->fields[i]);
        if (!summary_covers(&file->partitions[i], &type, &data->partition[i]))
            return error_set(err, VARVE_CORRUPT, "the list's range of %s leaves out %s",
                             spec->fields[i].name, data->location);
    }
    return VARVE_OK;
}

varve_status check_manifest(const struct metadata *metadata, const struct manifest_file *file,
                            const struct manifest *manifest, varve_error *err)
{
    uint64_t files[ENTRY_DELETED + 1] = {0};
    uint64_t rows[ENTRY_DELETED + 1] = {0};

    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];

        files[entry->status]++;
        rows[entry->status] += (uint64_t)entry->file.record_count;
        if (entry->status != ENTRY_DELETED)
            TRY(check_partition(metadata, file, &entry->file, err));
    }
    TRY(check_count("added files", file->added_files, files[ENTRY_ADDED], err));
    TRY(check_count("existing files", file->existing_files, files[ENTRY_EXISTING], err));
    TRY(check_count("deleted files", file->deleted_files, files[ENTRY_DELETED], err));
    TRY(check_count("added rows", file->added_rows, rows[ENTRY_ADDED], err));
    TRY(check_count("existing rows", file->existing_rows, rows[ENTRY_EXISTING], err));
    return check_count("deleted rows", file->deleted_rows, rows[ENTRY_DELETED], err);
}

varve_status check_totals(const struct snapshot *snapshot, const struct manifest_list *list,
                          varve_error *err)
{
    uint64_t files = 0;
    uint64_t rows = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct manifest_file *file = &list->files[i];

        if (MIN(MIN(file->added_files, file->existing_files),
                MIN(file->added_rows, file->existing_rows)) < 0)
            return VARVE_OK;
        if (file->holds_deletes)
            continue;
        files += (uint64_t)file->added_files + (uint64_t)file->existing_files;
        rows += (uint64_t)file->added_rows + (uint64_t)file->existing_rows;
    }
    TRY(check_count("the snapshot's total-data-files",
                    snapshot_summary_count(snapshot, "total-data-files"), files, err));
    return check_count("the snapshot's total-records",
                       snapshot_summary_count(snapshot, "total-records"), rows, err);
}
