#include "write/new_files.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "store/location.h"
#include "table/lineage.h"

#define RANK_DIGITS 8

/* The last eight digits of the UUID count the files. */
#define UUID_KEPT_CHARACTERS (UUID_TEXT_SIZE - 1 - 8)

#define SUFFIX ".parquet"
#define SUFFIX_LENGTH (sizeof SUFFIX - 1)

/* A dot and a UUID. */
#define FOLLOWER_LENGTH UUID_TEXT_SIZE

void new_files_init(struct new_files *files, const struct table_state *state)
{
    *files = (struct new_files){.state = state,
                                .columns = state->schema,
                                .format = state->contract.storage_format,
                                .spec = state->metadata->spec};
    pthread_mutex_init(&files->lock, NULL);
    runtime_uuid(state->runtime, files->uuid);
    if (state->draft_rank)
        new_files_rank(files, state->draft_rank);
}

varve_status new_files_keep_lineage(struct new_files *files, varve_error *err)
{
    const struct table_state *state = files->state;

    if (files->columns != state->schema)
        return VARVE_OK;
    return lineage_schema(&files->arena, state->metadata, state->schema, &files->columns, err);
}

void new_files_rank(struct new_files *files, uint32_t rank)
{
    (void)snprintf(files->rank, sizeof files->rank, "%08" PRIx32 "-", rank);
}

const char *new_files_skip_rank(const char *name)
{
    /* A UUID starts with as many digits, but its second group is shorter. */
    for (size_t group = 0; group < 2; group++) {
        const char *digits = name + group * (RANK_DIGITS + 1);

        if (strspn(digits, "0123456789abcdef") != RANK_DIGITS || digits[RANK_DIGITS] != '-')
            return name;
    }
    return name + RANK_DIGITS + 1;
}

void new_files_reset(struct new_files *files)
{
    if (files->state)
        pthread_mutex_destroy(&files->lock);
    mem_free(files->files);
    arena_reset(&files->arena);
    *files = (struct new_files){0};
}

void new_files_drop_first(struct new_files *files, size_t count, bool from_store)
{
    for (size_t i = 0; i < count; i++) {
        if (from_store)
            status_ignore(store_delete(files->state->store, files->files[i].location, NULL));
        files->rows -= (uint64_t)files->files[i].record_count;
        files->bytes -= (uint64_t)files->files[i].size;
    }
    files->count -= count;
    if (count)
        memmove(files->files, files->files + count, files->count * sizeof *files->files);
}

void new_files_discard(struct new_files *files)
{
    new_files_drop_first(files, files->count, true);
}

static bool has_suffix(const char *name)
{
    const size_t length = strlen(name);

    return length > SUFFIX_LENGTH && strcmp(name + length - SUFFIX_LENGTH, SUFFIX) == 0;
}

bool new_files_can_follow(const struct table_state *state, const char *location)
{
    const char *folder = state->metadata->location;
    const char *path =
        strncmp(location, folder, strlen(folder)) == 0 ? location + strlen(folder) : "";

    return strncmp(path, "/data/", strlen("/data/")) == 0 && !strstr(path, "/../") &&
           has_suffix(path);
}

bool new_files_is_follower(const char *name)
{
    const size_t length = strlen(name);

    if (!has_suffix(name) || length <= FOLLOWER_LENGTH + SUFFIX_LENGTH)
        return false;

    const char *dot = name + length - SUFFIX_LENGTH - FOLLOWER_LENGTH;
    return *dot == '.' && uuid_text_skip(dot + 1);
}

/* The part of a location that comes before the UUID. */
static void put_prefix(const struct new_files *files, const struct value *partition,
                       struct buf *out)
{
    const struct metadata *metadata = files->state->metadata;

    if (files->follows) {
        const size_t own =
            new_files_is_follower(location_name(files->follows)) ? FOLLOWER_LENGTH : 0;

        buf_put(out, files->follows, strlen(files->follows) - SUFFIX_LENGTH - own);
        buf_put_byte(out, '.');
        return;
    }
    buf_put_format(out, "%s/data/", metadata->location);
    metadata_partition_path(metadata, files->spec, partition, out);
    buf_put_text(out, files->rank);
}

varve_status new_files_name(struct new_files *files, const struct value *partition,
                            const char **location, varve_error *err)
{
    struct buf prefix = {0};

    *location = NULL;
    put_prefix(files, partition, &prefix);
    if (!prefix.failed) {
        pthread_mutex_lock(&files->lock);
        *location = arena_format(&files->arena, "%s%.*s%08" PRIx32 SUFFIX, buf_text(&prefix),
                                 UUID_KEPT_CHARACTERS, files->uuid, files->named++);
        pthread_mutex_unlock(&files->lock);
    }
    buf_reset(&prefix);
    return *location ? VARVE_OK : error_no_memory(err);
}

static bool is_dedup_column(const struct table_state *state, const struct field *field)
{
    for (size_t i = 0; state->contract.dedup && i < state->columns.sort_count; i++) {
        if (state->metadata->schema->type.fields[state->columns.sort[i]].id == field->id)
            return true;
    }
    return false;
}

static varve_status describe_columns(struct arena *arena, const struct table_state *state,
                                     const struct parquet_summary *summary, struct data_file *file,
                                     varve_error *err)
{
    struct column_metrics *columns;

    TRY(ARENA_NEW(arena, columns, summary->leaf_count, err));
    for (size_t i = 0; i < summary->leaf_count; i++) {
        const struct parquet_leaf_summary *leaf = &summary->leaves[i];
        /* Engines disagree on what counts and bounds mean inside lists and maps. */
        struct bounds bounds =
            leaf->repeated || leaf->field->type.flavor ? BOUNDS_UNKNOWN : leaf->bounds;

        /* The two parts of a variant are no columns to Iceberg. */
        if (leaf->field->id == FIELD_ID_NONE)
            continue;

        /* Timelake finds the files that may share a key by bounds alone, and bounds leave nulls
         * out. Without a lower bound it takes the file to overlap every other. */
        if (bounds.null_count > 0 && is_dedup_column(state, leaf->field))
            bounds.lower = VALUE_NULL;
        TRY(column_metrics_from_bounds(arena, leaf->field, &bounds, (int64_t)leaf->bytes,
                                       &columns[file->column_count++], err));
    }
    file->columns = columns;
    return VARVE_OK;
}

varve_status new_files_keep(struct new_files *files, const struct data_file *file, varve_error *err)
{
    TRY(MEM_GROW(files->files, files->capacity, files->count + 1, err));
    TRY(data_file_copy(&files->arena, files->state->metadata, file, &files->files[files->count],
                       err));
    files->count++;
    files->rows += (uint64_t)file->record_count;
    files->bytes += (uint64_t)file->size;
    return VARVE_OK;
}

varve_status new_files_add(struct new_files *files, const char *location,
                           const struct value *partition, int32_t sort_order_id,
                           const struct parquet_summary *summary, varve_error *err)
{
    const struct partition_spec *spec = files->spec;
    struct data_file file = DATA_FILE_INIT;
    struct arena scratch = {0};

    file.location = location;
    file.record_count = (int64_t)summary->rows;
    file.size = (int64_t)summary->bytes;
    file.spec_id = spec->id;
    file.partition = partition;
    file.partition_count = spec->field_count;
    file.split_offsets = summary->split_offsets;
    file.split_offset_count = summary->row_group_count;
    file.sort_order_id = sort_order_id;

    varve_status rc = describe_columns(&scratch, files->state, summary, &file, err);
    if (rc == VARVE_OK) {
        pthread_mutex_lock(&files->lock);
        rc = new_files_keep(files, &file, err);
        pthread_mutex_unlock(&files->lock);
    }
    if (rc != VARVE_OK)
        status_ignore(store_delete(files->state->store, location, NULL));
    arena_reset(&scratch);
    return rc;
}
