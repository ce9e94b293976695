#include "iceberg/manifest/delete_index.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/mem.h"

const struct field DELETE_FILE_PATH = {2147483546, true, "file_path", NULL, {.kind = TYPE_STRING}};
const struct field DELETE_POSITION = {2147483545, true, "pos", NULL, {.kind = TYPE_LONG}};

#define SCOPE_GLOBAL 0

static bool is_global(const struct metadata *metadata, const struct data_file *file)
{
    const struct partition_spec *spec = metadata_find_spec(metadata, file->spec_id);

    if (!spec || file->content != CONTENT_EQUALITY_DELETES)
        return false;
    for (size_t i = 0; i < spec->field_count; i++) {
        if (spec->fields[i].transform.kind != TRANSFORM_VOID)
            return false;
    }
    return true;
}

static struct type partition_type(const struct metadata *metadata, const struct data_file *file,
                                  size_t position)
{
    const struct partition_spec *spec = metadata_find_spec(metadata, file->spec_id);

    if (!spec || position >= spec->field_count)
        return *type_primitive(TYPE_BINARY);
    return metadata_partition_type(metadata, &spec->fields[position]);
}

static uint64_t partition_scope(const struct metadata *metadata, const struct data_file *file)
{
    uint64_t hash = (uint64_t)file->spec_id + 1;

    for (size_t i = 0; i < file->partition_count; i++) {
        const struct type type = partition_type(metadata, file, i);
        const struct value *value = &file->partition[i];

        /* Equal floats need not have equal bits. */
        if (value->is_null || type_is_floating(&type))
            continue;
        hash = value_has_bytes(&type)
                   ? XXH3_64bits_withSeed(value->bytes.data, value->bytes.length, hash)
                   : XXH3_64bits_withSeed(&value->integer, sizeof value->integer, hash);
    }
    return hash | 1;
}

static bool same_partition(const struct metadata *metadata, const struct data_file *a,
                           const struct data_file *b)
{
    if (a->spec_id != b->spec_id || a->partition_count != b->partition_count)
        return false;
    for (size_t i = 0; i < a->partition_count; i++) {
        const struct type type = partition_type(metadata, a, i);

        if (value_compare(&type, &a->partition[i], &b->partition[i]) != 0)
            return false;
    }
    return true;
}

/* Even and not zero, unlike the other two kinds of scope. */
static uint64_t file_scope(struct slice location)
{
    return hash_bytes(location) << 2 | 2;
}

/* The one data file that position deletes are for; `data` is NULL if there may be several. */
static struct slice only_target(const struct data_file *file)
{
    if (file->content != CONTENT_POSITION_DELETES)
        return (struct slice){0};
    if (file->referenced_data_file)
        return slice_of_text(file->referenced_data_file);

    const struct bounds paths = data_file_bounds(file, &DELETE_FILE_PATH);
    const bool is_one = !paths.lower.is_null && !paths.upper.is_null &&
                        slice_equal(paths.lower.bytes, paths.upper.bytes);
    return is_one ? paths.lower.bytes : (struct slice){0};
}

static uint64_t scope_of(const struct metadata *metadata, const struct data_file *file)
{
    const struct slice target = only_target(file);

    if (target.data)
        return file_scope(target);
    return is_global(metadata, file) ? SCOPE_GLOBAL : partition_scope(metadata, file);
}

/* Within a scope the newest vector leads, since it holds all earlier position deletes. */
static int compare_items(const void *left, const void *right)
{
    const struct indexed_delete *a = left;
    const struct indexed_delete *b = right;
    const int vectors = is_deletion_vector(&b->entry->file) - is_deletion_vector(&a->entry->file);

    if (a->scope != b->scope)
        return a->scope < b->scope ? -1 : 1;
    if (vectors)
        return vectors;
    if (a->entry->sequence_number != b->entry->sequence_number)
        return a->entry->sequence_number > b->entry->sequence_number ? -1 : 1;
    return strcmp(a->entry->file.location, b->entry->file.location);
}

varve_status delete_index_init(struct delete_index *index, const struct metadata *metadata,
                               const struct manifest_entry *const *entries, size_t count,
                               varve_error *err)
{
    *index = (struct delete_index){.metadata = metadata};
    if (count == 0)
        return VARVE_OK;
    TRY(MEM_NEW(index->items, count, err));
    for (size_t i = 0; i < count; i++)
        index->items[i] =
            (struct indexed_delete){scope_of(metadata, &entries[i]->file), entries[i]};
    index->count = count;
    qsort(index->items, count, sizeof *index->items, compare_items);
    return VARVE_OK;
}

void delete_index_reset(struct delete_index *index)
{
    mem_free(index->items);
    *index = (struct delete_index){0};
}

static bool is_below(const struct type *type, const struct value *a, const struct value *b)
{
    return !a->is_null && !b->is_null && value_compare(type, a, b) < 0;
}

static bool positions_apply(const struct manifest_entry *deletes, const struct manifest_entry *data)
{
    const struct value path = {.bytes = slice_of_text(data->file.location)};
    const struct slice target = only_target(&deletes->file);

    if (data->sequence_number > deletes->sequence_number)
        return false;
    if (target.data)
        return slice_equal(target, path.bytes);

    /* A rewritten file keeps its old sequence number, but earlier deletes cannot name it. */
    const struct bounds paths = data_file_bounds(&deletes->file, &DELETE_FILE_PATH);
    return data->file_sequence_number <= deletes->file_sequence_number &&
           !is_below(&DELETE_FILE_PATH.type, &path, &paths.lower) &&
           !is_below(&DELETE_FILE_PATH.type, &paths.upper, &path);
}

static bool equalities_apply(const struct metadata *metadata, const struct manifest_entry *deletes,
                             const struct manifest_entry *data)
{
    if (data->sequence_number >= deletes->sequence_number)
        return false;
    for (size_t i = 0; i < deletes->file.equality_id_count; i++) {
        const int64_t id = deletes->file.equality_ids[i];
        const struct field *field =
            id == (int32_t)id ? metadata_find_field(metadata, (int32_t)id) : NULL;

        if (field && !type_is_nested(&field->type) &&
            !data_files_may_share(&deletes->file, &data->file, field))
            return false;
    }
    return true;
}

static bool applies(const struct delete_walk *walk, const struct manifest_entry *deletes)
{
    const struct metadata *metadata = walk->index->metadata;

    if (!is_global(metadata, &deletes->file) &&
        !same_partition(metadata, &deletes->file, &walk->data->file))
        return false;
    if (deletes->file.content == CONTENT_EQUALITY_DELETES)
        return equalities_apply(metadata, deletes, walk->data);
    return !walk->has_vector && positions_apply(deletes, walk->data);
}

static size_t first_in_scope(const struct delete_index *index, uint64_t scope)
{
    size_t first = 0;

    for (size_t end = index->count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (index->items[middle].scope < scope)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

struct delete_walk delete_walk_start(const struct delete_index *index,
                                     const struct manifest_entry *data)
{
    struct delete_walk walk = {.index = index, .data = data};

    if (index->count == 0) {
        walk.scope = COUNT_OF(walk.scopes);
        return walk;
    }
    walk.scopes[0] = file_scope(slice_of_text(data->file.location));
    walk.scopes[1] = partition_scope(index->metadata, &data->file);
    walk.scopes[2] = SCOPE_GLOBAL;
    walk.next = first_in_scope(index, walk.scopes[0]);
    return walk;
}

const struct manifest_entry *delete_walk_next(struct delete_walk *walk)
{
    const struct delete_index *index = walk->index;

    while (walk->scope < COUNT_OF(walk->scopes)) {
        if (walk->next < index->count &&
            index->items[walk->next].scope == walk->scopes[walk->scope]) {
            const struct manifest_entry *entry = index->items[walk->next++].entry;

            if (!applies(walk, entry))
                continue;
            walk->has_vector |= is_deletion_vector(&entry->file);
            return entry;
        }
        if (++walk->scope < COUNT_OF(walk->scopes))
            walk->next = first_in_scope(index, walk->scopes[walk->scope]);
    }
    return NULL;
}

bool deletes_are_same(const struct delete_index *then, const struct delete_index *now,
                      const struct manifest_entry *data)
{
    struct delete_walk first = delete_walk_start(then, data);
    struct delete_walk second = delete_walk_start(now, data);

    for (;;) {
        const struct manifest_entry *a = delete_walk_next(&first);
        const struct manifest_entry *b = delete_walk_next(&second);

        if (!a || !b || !is_same_delete(&a->file, &b->file))
            return !a && !b;
    }
}
