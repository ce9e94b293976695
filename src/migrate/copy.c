/* Copies a table: data files byte for byte, and all that names them anew. */
#include <inttypes.h>

#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"
#include "delta/describe.h"
#include "iceberg/manifest/delete_index.h"
#include "iceberg/puffin.h"
#include "migrate/mirror.h"
#include "migrate/rehome.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"
#include "rollup/rollup.h"
#include "store/location.h"
#include "write/delete_file.h"

struct copier {
    const struct metadata *source;
    struct metadata *target; /* As yet with the old snapshots: for encoding manifests. */
    struct store *store;     /* Of the source. */
    struct staging *staging;
    const char *data_folder; /* Of the source. */
    struct buf bytes;        /* Scratch. */
    struct buf path;

    /* What has been copied, since snapshots share manifests and manifests share files. */
    struct intern file_keys;
    struct data_file *files; /* Only numbers and the metrics of position deletes stay valid. */
    size_t file_capacity;
    struct intern manifest_names;
    struct copied_manifest *manifests;
    size_t manifest_capacity;
};

#define COPY_BLOCK_BYTES (8 * MIB)

struct copied_manifest {
    struct manifest_file file;
    int64_t added_bytes;
};

/* Where a file of the source goes, valid until the next call.
 *
 * Paths order the files of one commit, so each keeps its old path below a common folder. */
static varve_status copier_map(struct copier *copier, struct slice location, struct slice *out,
                               varve_error *err)
{
    const struct staging *staging = copier->staging;
    char *old = mem_strndup((const char *)location.data, location.length);

    if (!old)
        return error_no_memory(err);

    const char *below = location_below(old, copier->data_folder);
    const char *path = below ? below : location_path(old);
    const bool climbs = strstr(old, "/../") != NULL;

    buf_clear(&copier->path);
    buf_put_format(&copier->path, "%s/data/", staging->folder);
    if (!staging->mirror)
        buf_put_format(&copier->path, "%s%s", staging->id, below ? "/" : "-");
    buf_put_format(&copier->path, "%s%s", below ? "" : "outside/", path + strspn(path, "/"));
    mem_free(old);
    if (climbs)
        return error_set(err, VARVE_UNSUPPORTED, "%.*s has \"..\" in its path",
                         SLICE_ARGS(location));
    *out = buf_slice(&copier->path);
    return buf_check(&copier->path, err);
}

/* Position deletes name their data files, so a copy writes them anew. */

#define GROUP_ROWS (1 << 20)

enum {
    PATH,
    POSITION,
    COLUMN_COUNT
};

struct position_copy {
    struct field fields[COLUMN_COUNT];
    struct type schema;
    struct parquet_file *file;
    struct parquet_column *columns[COLUMN_COUNT];
    struct parquet_writer *writer;
    struct vector paths;
    struct vector batch;
};

static varve_status copy_group(struct copier *copier, struct position_copy *self,
                               struct row_range rows, varve_error *err)
{
    struct vector *mapped = &self->batch.children[PATH];

    TRY(vector_ready(&self->paths, &self->fields[PATH].type, VECTOR_RUNS, err));
    TRY(vector_ready(mapped, &self->fields[PATH].type, VECTOR_RUNS, err));
    vector_clear(&self->batch.children[POSITION]);
    TRY(parquet_column_read(self->columns[PATH], rows, &self->paths, err));
    TRY(parquet_column_read(self->columns[POSITION], rows, &self->batch.children[POSITION], err));
    for (size_t run = 0; mapped->length < rows.count; run++) {
        struct value path = vector_get(&self->paths, mapped->length);

        if (!path.is_null)
            TRY(copier_map(copier, path.bytes, &path.bytes, err));
        TRY(vector_append_value(mapped, &path,
                                VECTOR_DATA(uint32_t, &self->paths)[run] - mapped->length, err));
    }
    self->batch.length = rows.count;
    return parquet_writer_write(self->writer, &self->batch, NULL, 0, err);
}

/* Readers match a delete file to one data file by the bounds of its paths, so those stay whole. */
static varve_status describe(struct arena *arena, const struct parquet_summary *summary,
                             struct data_file *to, varve_error *err)
{
    const struct bounds *paths = &summary->leaves[PATH].bounds;
    struct column_metrics *metrics;

    TRY(ARENA_NEW(arena, metrics, 1, err));
    *metrics = (struct column_metrics){DELETE_FILE_PATH.id, -1, to->record_count, 0, -1};
    if (!paths->lower.is_null && !paths->upper.is_null) {
        metrics->lower = paths->lower.bytes;
        metrics->upper = paths->upper.bytes;
    }
    to->size = (int64_t)summary->bytes;
    to->columns = metrics;
    to->column_count = 1;
    TRY(slice_keep(arena, &metrics->lower, err));
    return slice_keep(arena, &metrics->upper, err);
}

/* These two write the delete file `from` to the location in `to`, with the new paths of the rows
 * that it deletes, and correct `to`. Its new parts are in the staging's arena. */
static varve_status copy_position_deletes(struct copier *copier, const struct data_file *from,
                                          struct data_file *to, varve_error *err)
{
    struct staging *staging = copier->staging;
    struct position_copy self = {.fields = {DELETE_FILE_PATH, DELETE_POSITION}};
    struct parquet_summary summary;
    varve_status rc;

    self.schema =
        (struct type){.kind = TYPE_STRUCT, .fields = self.fields, .field_count = COLUMN_COUNT};
    TRY_DONE(parquet_file_open(copier->store, staging->to->runtime, from->location,
                               (uint64_t)from->size, NULL, &self.file, err));
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        TRY_DONE(parquet_column_open(self.file, &self.fields[i], &self.columns[i], err));
    TRY_DONE(vector_init(&self.batch, &self.schema, VECTOR_FLAT, err));
    TRY_DONE(staging_own(staging, to->location, err));
    TRY_DONE(parquet_writer_open(staging->to->store, to->location, &self.schema,
                                 &(struct parquet_write_options){0}, &self.writer, err));
    for (uint64_t row = 0, rows = parquet_file_rows(self.file); row < rows; row += GROUP_ROWS)
        TRY_DONE(
            copy_group(copier, &self, (struct row_range){row, MIN(GROUP_ROWS, rows - row)}, err));
    TRY_DONE(parquet_writer_finish(self.writer, &summary, err));
    TRY_DONE(describe(&staging->arena, &summary, to, err));
    staging->bytes += summary.bytes;
done:
    parquet_writer_free(self.writer);
    vector_reset(&self.batch);
    vector_reset(&self.paths);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        parquet_column_close(self.columns[i]);
    parquet_file_close(self.file);
    return rc;
}

static varve_status copy_deletion_vector(struct copier *copier, const struct data_file *from,
                                         uint64_t data_rows, struct data_file *to, varve_error *err)
{
    struct store_read read = {.location = from->location,
                              .data = &copier->bytes,
                              .offset = (uint64_t)from->content_offset,
                              .length = (uint64_t)from->content_size};
    uint8_t *bitmap = NULL;
    uint64_t deleted = 0;
    varve_status rc;

    TRY_DONE(MEM_NEW(bitmap, data_rows / 8 + BUF_SLACK, err));

    /* A vector that has outlived its data file deletes nothing. */
    if (data_rows) {
        TRY_DONE(store_read_together(copier->store, &read, 1, err));
        TRY_DONE(
            deletion_vector_decode(buf_slice(&copier->bytes), bitmap, data_rows, &deleted, err));
    }
    buf_clear(&copier->bytes);
    to->column_count = 0;
    TRY_DONE(deletion_vector_encode(bitmap, data_rows, to, &copier->bytes, err));
    TRY_DONE(staging_put(copier->staging, to->location, buf_slice(&copier->bytes), err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "%s", from->location);
    mem_free(bitmap);
    return rc;
}

/* Manifests, and the table. */

/* NULL stays NULL. */
static varve_status map_location(struct copier *copier, const char **location, varve_error *err)
{
    struct slice mapped;

    if (!*location)
        return VARVE_OK;
    TRY(copier_map(copier, slice_of_text(*location), &mapped, err));
    *location = arena_copy(&copier->staging->arena, mapped.data, mapped.length);
    return *location ? VARVE_OK : error_no_memory(err);
}

static varve_status copy_bytes(struct copier *copier, const struct data_file *from, const char *to,
                               varve_error *err)
{
    struct staging *staging = copier->staging;
    const uint64_t size = (uint64_t)from->size;
    const bool is_parquet =
        strcmp(from->format, FILE_FORMAT_PARQUET) == 0 && !from->key_metadata.length;
    const struct original original = {copier->store, from->location, size, is_parquet};
    struct store_writer *writer = NULL;
    struct store_file *file = NULL;
    varve_status rc;

    if (staging->mirror)
        return mirror_file(staging, &original, to, err);
    TRY(staging_own(staging, to, err));
    if (staging->may_link && store_link(copier->store, from->location, to))
        return VARVE_OK;
    TRY_DONE(store_file_open(copier->store, from->location, size, &file, err));
    TRY_DONE(store_writer_open(staging->to->store, to, &writer, err));
    for (uint64_t offset = 0; offset < size; offset += COPY_BLOCK_BYTES) {
        const size_t length = MIN(COPY_BLOCK_BYTES, size - offset);

        TRY_DONE(progress_report(staging->to->progress, "copy", staging->bytes, 0, err));
        TRY_DONE(buf_resize(&copier->bytes, length, err));
        TRY_DONE(store_file_read(file, offset, length, copier->bytes.data, err));
        TRY_DONE(store_writer_write(writer, buf_slice(&copier->bytes), err));
        staging->bytes += length;
    }
    TRY_DONE(store_writer_finish(writer, err));
done:
    store_writer_free(writer);
    store_file_close(file);
    return rc;
}

/* The rows of the data file that a vector refers to; 0 if no snapshot so far has that file. */
static uint64_t referenced_rows(const struct copier *copier, const struct data_file *vector)
{
    uint32_t id;

    if (!vector->referenced_data_file ||
        !intern_find(&copier->file_keys, slice_of_text(vector->referenced_data_file), &id))
        return 0;
    return (uint64_t)copier->files[id].record_count;
}

/* Its bytes are not the source's, so in a folder that has had other runs it needs its own name. */
static varve_status rename_deletes(struct staging *staging, struct data_file *file,
                                   varve_error *err)
{
    const int folder_length = (int)(location_name(file->location) - file->location);
    char uuid[UUID_TEXT_SIZE];

    runtime_uuid(staging->to->runtime, uuid);
    file->location =
        arena_format(&staging->arena, "%.*s%s%s", folder_length, file->location, uuid,
                     is_deletion_vector(file) ? DELETION_VECTOR_SUFFIX : POSITION_DELETES_SUFFIX);
    return file->location ? VARVE_OK : error_no_memory(err);
}

static varve_status copy_content(struct copier *copier, const struct data_file *from,
                                 struct data_file *to, varve_error *err)
{
    if (from->content != CONTENT_POSITION_DELETES)
        return copy_bytes(copier, from, to->location, err);
    if (copier->staging->mirror)
        TRY(rename_deletes(copier->staging, to, err));
    buf_clear(&copier->bytes);
    TRY(is_deletion_vector(from)
            ? copy_deletion_vector(copier, from, referenced_rows(copier, to), to, err)
            : copy_position_deletes(copier, from, to, err));
    if (!copier->staging->mirror)
        return VARVE_OK;
    return mirror_check_deletes(copier->staging, to, buf_slice(&copier->bytes), err);
}

static varve_status copy_entry(struct copier *copier, const struct manifest_entry *from,
                               struct manifest_entry *to, varve_error *err)
{
    const uint32_t known = copier->file_keys.count;
    struct data_file *file = &to->file;
    uint32_t id;

    *to = *from;
    TRY(map_location(copier, &file->location, err));
    TRY(map_location(copier, &file->referenced_data_file, err));

    /* Each vector gets a Puffin file of its own. */
    if (is_deletion_vector(file))
        file->location = arena_format(&copier->staging->arena, "%s-%" PRId64 ".puffin",
                                      file->location, file->content_offset);
    if (!file->location)
        return error_no_memory(err);
    if (from->status == ENTRY_DELETED)
        return VARVE_OK;

    TRY(MEM_GROW(copier->files, copier->file_capacity, (size_t)known + 1, err));
    TRY(intern_add(&copier->file_keys, slice_of_text(file->location), &id, err));

    struct data_file *copied = &copier->files[id];
    if (id == known) {
        *copied = *file;
        TRY(copy_content(copier, &from->file, copied, err));
    }
    if (file->content == CONTENT_POSITION_DELETES) {
        file->location = copied->location;
        file->size = copied->size;
        file->columns = copied->columns;
        file->column_count = copied->column_count;
        file->split_offset_count = 0;
        file->content_offset = copied->content_offset;
        file->content_size = copied->content_size;
    }
    return VARVE_OK;
}

static varve_status copy_manifest(struct copier *copier, const struct manifest_file *from,
                                  struct copied_manifest *out, varve_error *err)
{
    struct manifest_draft draft = {.snapshot_id = from->added_snapshot_id,
                                   .spec_id = from->spec_id};
    struct manifest_entry *entries = NULL;
    struct manifest *manifest = NULL;
    varve_status rc;

    TRY_DONE(manifests_load(copier->store, NULL, copier->source, from, 1, &manifest, err));
    TRY_DONE(MEM_NEW(entries, manifest->count, err));
    for (size_t i = 0; i < manifest->count; i++) {
        TRY_DONE(copy_entry(copier, &manifest->entries[i], &entries[i], err));
        out->added_bytes += entries[i].file.size - manifest->entries[i].file.size;
    }
    draft.entries = entries;
    draft.count = manifest->count;
    TRY_DONE(staging_put_manifest(copier->staging, copier->target, draft, &out->file, err));
    out->file.min_sequence_number = from->min_sequence_number;
done:
    mem_free(entries);
    manifest_release(manifest);
    return rc;
}

/* Learns what copying would have of a manifest that an earlier run has copied to `out->file`. */
static varve_status reuse_manifest(struct copier *copier, const struct manifest_file *from,
                                   struct copied_manifest *out, varve_error *err)
{
    struct manifest *original = NULL;
    struct manifest *copy = NULL;
    struct manifest_entry entry;
    varve_status rc;

    /* Only deletion vectors ask about data files. */
    if (!from->holds_deletes && copier->source->format_version < 3)
        return VARVE_OK;
    TRY_DONE(manifests_load(copier->store, NULL, copier->source, from, 1, &original, err));
    for (size_t i = 0; i < original->count && !from->holds_deletes; i++)
        TRY_DONE(copy_entry(copier, &original->entries[i], &entry, err));
    if (!from->holds_deletes)
        goto done;
    TRY_DONE(manifests_load(copier->staging->to->store, NULL, copier->target, &out->file, 1, &copy,
                            err));
    for (size_t i = 0; i < MIN(original->count, copy->count); i++)
        out->added_bytes += copy->entries[i].file.size - original->entries[i].file.size;
done:
    manifest_release(copy);
    manifest_release(original);
    return rc;
}

/* `earlier` is its copy, or NULL. */
static varve_status find_or_copy_manifest(struct copier *copier, const struct manifest_file *from,
                                          const struct manifest_file *earlier,
                                          struct manifest_file *out, int64_t *added_bytes,
                                          varve_error *err)
{
    const uint32_t known = copier->manifest_names.count;
    uint32_t id;

    TRY(MEM_GROW(copier->manifests, copier->manifest_capacity, (size_t)known + 1, err));
    TRY(intern_add(&copier->manifest_names, slice_of_text(from->location), &id, err));
    if (id == known && earlier) {
        copier->manifests[id].file = *earlier;
        TRY(reuse_manifest(copier, from, &copier->manifests[id], err));
    } else if (id == known) {
        TRY(copy_manifest(copier, from, &copier->manifests[id], err));
    }
    *out = copier->manifests[id].file;
    out->sequence_number = from->sequence_number;
    out->first_row_id = from->first_row_id;
    *added_bytes += copier->manifests[id].added_bytes;
    return VARVE_OK;
}

/* `earlier` is the list of its copy, which has the same order; or NULL to write one. */
static varve_status copy_snapshot(struct copier *copier, struct snapshot snapshot,
                                  const struct manifest_list *earlier, struct copied_snapshot *out,
                                  varve_error *err)
{
    struct manifest_list *list = NULL;
    struct manifest_file *files = NULL;
    varve_status rc;

    TRY_DONE(manifest_list_load(copier->store, NULL, &snapshot, &list, err));
    if (earlier && earlier->count != list->count)
        goto done;
    TRY_DONE(MEM_NEW(files, list->count, err));

    /* Data goes first, because a deletion vector needs the length of its file. */
    for (int deletes = 0; deletes <= 1; deletes++) {
        for (size_t i = 0; i < list->count; i++) {
            if (list->files[i].holds_deletes == deletes)
                TRY_DONE(find_or_copy_manifest(copier, &list->files[i],
                                               earlier ? &earlier->files[i] : NULL, &files[i],
                                               &out->added_bytes, err));
        }
    }
    if (!earlier)
        TRY_DONE(staging_put_list(copier->staging, &snapshot, files, list->count, err));
    out->manifest_list = snapshot.manifest_list;
done:
    mem_free(files);
    manifest_list_release(list);
    return rc;
}

/* A backup keeps the snapshots that it has, and new ones share the manifests of the last of those.
 * `*shared` is that one's list. */
static varve_status keep_snapshots(struct copier *copier, const struct metadata *current,
                                   struct copied_snapshot *copied, struct manifest_list **shared,
                                   varve_error *err)
{
    const struct metadata *source = copier->source;

    for (size_t i = source->snapshot_count; i-- > 0;) {
        const struct snapshot *snapshot = source->snapshots[i];
        const struct snapshot *kept = metadata_find_snapshot(current, snapshot->id);

        if (kept && !*shared) {
            TRY(manifest_list_load(copier->staging->to->store, NULL, kept, shared, err));
            TRY(copy_snapshot(copier, *snapshot, *shared, &copied[i], err));
        }
        if (kept)
            copied[i] = (struct copied_snapshot){
                kept->manifest_list, snapshot_summary_count(kept, "total-files-size") -
                                         snapshot_summary_count(snapshot, "total-files-size")};
    }
    return VARVE_OK;
}

varve_status metadata_copy_files(const struct metadata *source, struct store *store,
                                 struct staging *staging, struct metadata **out, varve_error *err)
{
    struct copier copier = {.source = source, .store = store, .staging = staging};
    struct manifest_list *shared = NULL;
    struct metadata *renamed = NULL;
    struct copied_snapshot *copied;
    varve_status rc;

    *out = NULL;
    copier.data_folder = arena_format(&staging->arena, "%s/data", source->location);
    if (!copier.data_folder)
        return error_no_memory(err);
    TRY(ARENA_NEW(&staging->arena, copied, source->snapshot_count, err));
    TRY(metadata_rehome(source, staging, NULL, &copier.target, err));
    if (staging->mirror && staging->mirror->builds_on_current)
        TRY_DONE(keep_snapshots(&copier, staging->mirror->current, copied, &shared, err));
    for (size_t i = 0; i < source->snapshot_count; i++) {
        if (!copied[i].manifest_list)
            TRY_DONE(copy_snapshot(&copier, *source->snapshots[i], NULL, &copied[i], err));
    }
    TRY_DONE(metadata_copy_batch_files(source, store, staging, &renamed, err));
    TRY_DONE(metadata_rehome(renamed, staging, copied, out, err));
done:
    metadata_release(renamed);
    manifest_list_release(shared);
    mem_free(copier.manifests);
    mem_free(copier.files);
    intern_reset(&copier.manifest_names);
    intern_reset(&copier.file_keys);
    buf_reset(&copier.path);
    buf_reset(&copier.bytes);
    metadata_release(copier.target);
    return rc;
}

static void report_copy(const struct table_state *source, const struct staging *staging,
                        struct json_writer *report)
{
    json_member_text(report, "location", staging->folder);
    json_member_int(report, "snapshots", (int64_t)source->metadata->snapshot_count);
    json_member_int(report, "objects", (int64_t)staging->count);
    json_member_int(report, "bytes", (int64_t)staging->bytes);
    json_member_array(report, "warnings");
    if (source->contract.rollups.count)
        json_put_text(report,
                      "the table's rollups were not copied; `varve backup` takes them along");
    if (is_rollup(source->metadata))
        json_put_text(report, "the copy of a rollup is an ordinary table, and is not refreshed");
    if (properties_get(&source->metadata->properties, PROPERTY_DELTA_PUBLISH))
        json_put_text(report, "the table's Delta log was not copied; publish it again there");
    json_end_array(report);
}

varve_status migrate_copy(const struct table_state *source, const struct destination *to,
                          struct json_writer *report, varve_error *err)
{
    struct metadata *metadata = NULL;
    struct staging staging;
    varve_status rc;

    TRY(contract_check_writable(&source->contract, err));
    TRY_DONE(staging_begin(&staging, to, NULL, err));
    TRY_DONE(staging_check_alone(&staging, err));
    TRY_DONE(metadata_copy_files(source->metadata, source->store, &staging, &metadata, err));
    TRY_DONE(staging_enrol(&staging, NULL, metadata, err));
    report_copy(source, &staging, report);
done:
    metadata_release(metadata);
    staging_end(&staging, rc);
    return rc;
}
