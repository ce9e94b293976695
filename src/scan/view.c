#include "scan/view.h"

#include <stdlib.h>

#include "base/suggest.h"
#include "base/time_text.h"
#include "table/lineage.h"

static varve_status resolve_columns(struct view *view, varve_error *err)
{
    const struct key_columns *columns = &view->state->columns;
    const struct field *fields = view->schema->fields;

    TRY(ARENA_NEW(&view->arena, view->sort_columns, columns->sort_count, err));
    for (size_t i = 0; i < columns->sort_count; i++)
        view->sort_columns[i] = &fields[columns->sort[i]];
    view->sort_count = columns->sort_count;
    view->key_count = columns->series_count;
    view->time = columns->time == COLUMN_NONE ? NULL : &fields[columns->time];
    view->ingest = columns->ingest == COLUMN_NONE ? NULL : &fields[columns->ingest];
    return VARVE_OK;
}

varve_status view_init_bare(struct view *view, const struct table_state *state,
                            const struct contract *contract, varve_error *err)
{
    *view = (struct view){
        .state = table_state_retain(state),
        .runtime = state->runtime,
        .store = state->store,
        .metadata = state->metadata,
        .snapshot = state->metadata->snapshot,
        .schema = state->schema,
        .contract = contract ? *contract : state->contract,
    };
    TRY(resolve_columns(view, err));
    return name_mapping_load(&view->arena, view->metadata, &view->name_mapping, err);
}

varve_status view_init(struct view *view, const struct table_state *state,
                       const struct contract *contract, varve_error *err)
{
    const struct file_set *files;
    varve_status rc = VARVE_OK;

    TRY_DONE(view_init_bare(view, state, contract, err));
    TRY_DONE(table_state_files(state, &files, err));
    view->files = files->entries;
    view->file_count = files->count;
    view->stored_rows = files->rows;
    view->deletes = &files->deletes;
done:
    if (rc != VARVE_OK)
        view_reset(view);
    return rc;
}

varve_status view_init_deduped(struct view *view, const struct table_state *state, varve_error *err)
{
    struct contract contract = state->contract;

    contract.read_dedup = contract.dedup;
    return view_init(view, state, &contract, err);
}

void view_reset(struct view *view)
{
    table_state_release(view->state);
    arena_reset(&view->arena);
    *view = (struct view){0};
}

struct view view_of_copies(const struct view *view, const struct manifest_entry *const *files,
                           size_t count)
{
    struct view copies = *view;

    copies.contract.read_dedup = false;
    copies.files = files;
    copies.file_count = count;
    return copies;
}

varve_status view_find_column(const struct view *view, const char *name, const struct field **out,
                              varve_error *err)
{
    const struct type *schema = view->schema;
    const int position = name ? type_find_name(schema, name) : -1;

    *out = position < 0 ? NULL : &schema->fields[position];
    if (*out)
        return VARVE_OK;
    if (!name)
        return error_set(err, VARVE_INVALID, "a column name is missing");
    if (lineage_find_column(name) && view->metadata->format_version < 3)
        return error_set(err, VARVE_INVALID, "the table has no column '%s' until it is upgraded",
                         name);
    *out = lineage_find_column(name);
    if (*out)
        return VARVE_OK;

    struct suggestion nearest = {.typed = name};
    for (size_t i = 0; i < schema->field_count; i++)
        suggest_consider(&nearest, schema->fields[i].name);
    return error_set(err, VARVE_INVALID, "the table has no column '%s'%s", name,
                     suggest_hint(&nearest));
}

int64_t view_time_to_us(const struct view *view, int64_t time)
{
    return type_is_nanoseconds(&view->time->type) ? floor_div(time, NS_PER_US) : time;
}

int64_t view_time_from_us(const struct view *view, int64_t time_us)
{
    int64_t time;

    if (__builtin_mul_overflow(time_us, type_is_nanoseconds(&view->time->type) ? NS_PER_US : 1,
                               &time))
        return time_us < 0 ? INT64_MIN : INT64_MAX;
    return time;
}

int view_compare_commits(const struct manifest_entry *a, const struct manifest_entry *b)
{
    if (a->sequence_number != b->sequence_number)
        return a->sequence_number < b->sequence_number ? -1 : 1;
    return strcmp(a->file.location, b->file.location);
}

static int compare_commits(const void *left, const void *right)
{
    return view_compare_commits(*(const struct manifest_entry *const *)left,
                                *(const struct manifest_entry *const *)right);
}

void view_sort_by_commit(const struct manifest_entry **files, size_t count)
{
    qsort(files, count, sizeof *files, compare_commits);
}

varve_status view_check_time_series(const struct view *view, const char *things, varve_error *err)
{
    if (view->time)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "a table without a time column has no %s", things);
}

size_t view_find_sort_column(const struct view *view, const struct field *field)
{
    for (size_t i = 0; i < view->sort_count; i++) {
        if (view->sort_columns[i]->id == field->id)
            return i;
    }
    return SIZE_MAX;
}

const struct partition_spec *view_file_spec(const struct view *view, const struct data_file *file)
{
    static const struct partition_spec unknown = {0};
    const struct partition_spec *spec = metadata_find_spec(view->metadata, file->spec_id);

    return spec && spec->field_count == file->partition_count ? spec : &unknown;
}

const struct value *view_identity_partition(const struct view *view, const struct data_file *file,
                                            const struct field *field)
{
    const struct partition_spec *spec = view_file_spec(view, file);

    for (size_t i = 0; i < spec->field_count; i++) {
        const struct partition_field *part = &spec->fields[i];
        if (part->source_id == field->id && part->transform.kind == TRANSFORM_IDENTITY)
            return &file->partition[i];
    }
    return NULL;
}
