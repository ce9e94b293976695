#include "migrate/delta_source.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "column/bitmap.h"
#include "delta/describe.h"
#include "delta/text.h"
#include "iceberg/metadata/name_mapping.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"
#include "store/location.h"
#include "table/commit/next_snapshot.h"
#include "table/parquet_names.h"

/* Shared by the two files that implement it. */
struct delta_source {
    const char *folder;
    struct staging *staging;
    struct arena arena;
    struct delta_log log;
    struct delta_schema schema;
    struct metadata *empty; /* The table before its snapshot. */
    json_t *mapping;        /* Its name mapping, which gains the spellings in the files. */
};

#define MANIFEST_ENTRIES 4096

static varve_status delta_source_file(struct delta_source *source, const json_t *add,
                                      struct data_file *data, struct data_file *deletes,
                                      varve_error *err);
static varve_status delta_source_number(struct delta_source *source, const json_t *add,
                                        varve_error *err);

varve_status migrate_is_delta(struct store *store, const struct runtime *runtime,
                              const char *folder, bool *out, varve_error *err)
{
    struct delta_log log;
    const varve_status rc = delta_log_list(&log, store, runtime, folder, err);

    *out = log.entry_count > 0;
    delta_log_reset(&log);
    return rc == VARVE_UNSUPPORTED || rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status delta_source_check_apart(const char *folder, const char *table_folder,
                                      varve_error *err)
{
    char *theirs = NULL;
    char *ours = NULL;
    varve_status rc;

    TRY_DONE(location_resolve(folder, &theirs, err));
    TRY_DONE(location_resolve(table_folder, &ours, err));
    if (location_same(theirs, ours) || location_is_under(theirs, ours) ||
        location_is_under(ours, theirs))
        rc = error_set(err, VARVE_INVALID,
                       "the Delta table in %s and the new table in %s would share a folder, and "
                       "could delete each other's files; choose another name or warehouse",
                       folder, table_folder);
done:
    mem_free(ours);
    mem_free(theirs);
    return rc;
}

static void put_physical_names(struct json_writer *json, const struct type *named,
                               const struct type *physical)
{
    for (size_t i = 0; i < named->field_count; i++) {
        char id[NUMBER_TEXT_SIZE];

        int64_format(named->fields[i].id, id);
        if (strcmp(named->fields[i].name, physical->fields[i].name) != 0)
            json_member_text(json, id, physical->fields[i].name);
        put_physical_names(json, &named->fields[i].type, &physical->fields[i].type);
    }
}

/* An earlier schema with the names in the files. It also keeps the ids of dropped columns, whose
 * values those files may still hold, from being given out again. */
static varve_status make_first_schema(struct delta_source *self, struct type *out, varve_error *err)
{
    const struct type *physical = &self->schema.physical;

    *out = *physical;
    if (type_find_nested_id(physical, self->schema.last_id))
        return VARVE_OK;
    TRY(ARENA_NEW(&self->arena, out->fields, physical->field_count + 1, err));
    memcpy(out->fields, physical->fields, physical->field_count * sizeof *out->fields);
    out->fields[out->field_count++] =
        (struct field){.id = self->schema.last_id, .name = "_dropped", .type.kind = TYPE_BINARY};
    return VARVE_OK;
}

static varve_status make_spec(struct delta_source *self, struct partition_spec *out,
                              varve_error *err)
{
    struct partition_field *fields;

    TRY(ARENA_NEW(&self->arena, fields, self->schema.partition_count + 1, err));
    for (size_t i = 0; i < self->schema.partition_count; i++) {
        const struct field *column = &self->schema.named.fields[self->schema.partitioned_by[i]];

        fields[i] = (struct partition_field){.source_id = column->id, .name = column->name};
    }
    *out = (struct partition_spec){.fields = fields, .field_count = self->schema.partition_count};
    return VARVE_OK;
}

static varve_status create_empty(struct delta_source *self, int64_t now_ms, varve_error *err)
{
    const struct schema current = {.type = self->schema.named};
    struct schema first = {0};
    struct partition_spec spec;
    struct buf names = {0};
    struct json_writer json = {.out = &names};
    struct update updates[5];
    struct change change = {.updates = updates, .timestamp_ms = now_ms};
    size_t *count = &change.update_count;
    const char *mapping;
    varve_status rc;

    TRY(make_first_schema(self, &first.type, err));
    TRY(make_spec(self, &spec, err));
    TRY(name_mapping_text(&self->arena, &self->schema.physical, &mapping, err));
    TRY(json_parse(slice_of_text(mapping), &self->mapping, err));
    json_begin_object(&json);
    put_physical_names(&json, &self->schema.named, &self->schema.physical);
    json_end_object(&json);
    TRY_DONE(buf_check(&names, err));

    if (!type_equal(&first.type, &current.type))
        updates[(*count)++] = (struct update){UPDATE_ADD_SCHEMA, .schema = &first};
    updates[(*count)++] = (struct update){UPDATE_ADD_SCHEMA, .schema = &current};
    updates[(*count)++] = (struct update){UPDATE_SET_CURRENT_SCHEMA, .number = UPDATE_LAST_ADDED};
    updates[(*count)++] = (struct update){UPDATE_ADD_SPEC, .spec = &spec};
    if (!type_equal(&self->schema.physical, &current.type))
        updates[(*count)++] = (struct update){
            UPDATE_SET_PROPERTY, .property = {PROPERTY_PARQUET_NAMES, buf_text(&names)}};
    TRY_DONE(metadata_create(self->staging->id, self->folder, &change, NULL, &self->empty, err));
done:
    buf_reset(&names);
    return rc;
}

struct ranked_add {
    const json_t *add;
    size_t order; /* In the log. */
};

/* Checkpoints forget which commit added a file, but keep when it was written. */
static int compare_adds(const void *left, const void *right)
{
    const struct ranked_add *a = left;
    const struct ranked_add *b = right;
    const int64_t a_ms = member_int(a->add, "modificationTime");
    const int64_t b_ms = member_int(b->add, "modificationTime");

    if (a_ms != b_ms)
        return a_ms < b_ms ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

struct contents {
    struct snapshot snapshot;
    struct manifest_entry *entries[2]; /* Data files, then delete files. */
    size_t counts[2];
    struct file_totals totals;
};

/* Each file gets a sequence number of its own, so that the later of two copies is known. */
static varve_status read_files(struct delta_source *self, struct contents *out, varve_error *err)
{
    json_t *files = self->log.files;
    struct ranked_add *adds;
    size_t count = 0;

    TRY(ARENA_NEW(&self->arena, adds, json_object_size(files), err));
    for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at), count++)
        adds[count] = (struct ranked_add){json_object_iter_value(at), count};
    qsort(adds, count, sizeof *adds, compare_adds);
    TRY(ARENA_NEW(&self->arena, out->entries[0], count, err));
    TRY(ARENA_NEW(&self->arena, out->entries[1], count, err));
    for (size_t i = 0; i < count; i++) {
        struct data_file made[2];

        TRY(progress_report(self->staging->to->progress, "read footers", i, count, err));
        TRY(delta_source_file(self, adds[i].add, &made[0], &made[1], err));
        for (size_t kind = 0; kind < COUNT_OF(made) && made[kind].record_count; kind++) {
            out->entries[kind][out->counts[kind]++] = (struct manifest_entry){
                ENTRY_ADDED, out->snapshot.id, (int64_t)i + 1, SEQUENCE_PENDING, made[kind]};
            file_totals_add(&out->totals, &made[kind]);
        }
    }
    out->snapshot.sequence_number = (int64_t)count;
    return VARVE_OK;
}

static varve_status summarise(struct delta_source *self, struct contents *contents,
                              varve_error *err)
{
    const struct file_totals *totals = &contents->totals;
    const struct {
        const char *name;
        int64_t value;
    } counts[] = {
        {"added-data-files", totals->files},
        {"added-records", totals->rows},
        {"total-data-files", totals->files},
        {"total-records", totals->rows},
        {"total-files-size", totals->bytes},
        {"total-delete-files", totals->delete_files},
        {"total-position-deletes", totals->position_deletes},
        {"total-equality-deletes", 0},
        {"varve.delta-version", self->log.version},
    };
    varve_property *items;

    TRY(ARENA_NEW(&self->arena, items, 1 + COUNT_OF(counts), err));
    items[0] = (varve_property){"operation", totals->delete_files ? "overwrite" : "append"};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        items[i + 1].name = counts[i].name;
        items[i + 1].value = arena_format(&self->arena, "%" PRId64, counts[i].value);
        if (!items[i + 1].value)
            return error_no_memory(err);
    }
    contents->snapshot.summary = (struct properties){items, 1 + COUNT_OF(counts)};
    return VARVE_OK;
}

static varve_status write_snapshot(struct delta_source *self, struct contents *contents,
                                   varve_error *err)
{
    struct manifest_file *manifests;
    size_t count = 0;

    TRY(read_files(self, contents, err));
    TRY(summarise(self, contents, err));
    TRY(ARENA_NEW(&self->arena, manifests, 2 * (contents->counts[0] / MANIFEST_ENTRIES + 1), err));
    for (size_t kind = 0; kind < COUNT_OF(contents->entries); kind++) {
        for (size_t first = 0; first < contents->counts[kind]; first += MANIFEST_ENTRIES) {
            const struct manifest_draft draft = {
                NULL, contents->snapshot.id, self->empty->spec->id, contents->entries[kind] + first,
                MIN(MANIFEST_ENTRIES, contents->counts[kind] - first)};

            TRY(staging_put_manifest(self->staging, self->empty, draft, &manifests[count++], err));
        }
    }
    return staging_put_list(self->staging, &contents->snapshot, manifests, count, err);
}

static varve_status convert(struct delta_source *self, struct metadata **out, varve_error *err)
{
    const struct destination *to = self->staging->to;
    const int64_t now_ms = runtime_now_us(to->runtime) / US_PER_MS;
    struct delta_log *log = &self->log;

    TRY(delta_log_list(log, to->store, to->runtime, self->folder, err));
    if (!log->entry_count)
        return error_set(err, VARVE_NOT_FOUND, "%s has no commits", log->folder);
    TRY(delta_log_replay(log, err));
    TRY(delta_log_check_readable(log, err));
    TRY(delta_schema_parse(&self->arena, log, &self->schema, err));

    const json_t *sample = json_object_iter_value(json_object_iter(log->files));
    TRY(delta_source_number(self, sample, err));
    TRY(create_empty(self, now_ms, err));

    const int64_t id = (int64_t)(runtime_random(to->runtime) % INT64_MAX) + 1;
    struct contents contents = {.snapshot = {.id = id,
                                             .parent_id = SNAPSHOT_NONE,
                                             .timestamp_ms = now_ms,
                                             .schema_id = self->empty->schema->id,
                                             .first_row_id = ROW_ID_NONE}};
    struct buf mapping = {0};

    if (sample)
        TRY(write_snapshot(self, &contents, err));
    json_put_value(&(struct json_writer){.out = &mapping}, self->mapping);

    const struct update updates[] = {
        {UPDATE_SET_PROPERTY, .property = {NAME_MAPPING_PROPERTY, buf_text(&mapping)}},
        {UPDATE_ADD_SNAPSHOT, .snapshot = &contents.snapshot},
        {UPDATE_SET_REF, .ref = {BRANCH_MAIN, id}}};
    const struct change change = {
        .updates = updates, .update_count = sample ? COUNT_OF(updates) : 1, .timestamp_ms = now_ms};
    const char *newest = log->entries[log->entry_count - 1].object->location;
    varve_status rc = buf_check(&mapping, err);

    if (rc == VARVE_OK)
        rc = metadata_apply(self->empty, &change, newest, out, err);
    buf_reset(&mapping);
    return rc;
}

varve_status delta_source_load(const char *folder, struct staging *staging, struct metadata **out,
                               varve_error *err)
{
    struct delta_source self = {.folder = folder, .staging = staging};

    *out = NULL;

    const varve_status rc = convert(&self, out, err);
    json_decref(self.mapping);
    metadata_release(self.empty);
    delta_log_reset(&self.log);
    arena_reset(&self.arena);
    return rc;
}

/* From a Delta table's add actions to manifest entries. Statistics come from the Parquet footers,
 * because the log's are optional, rounded and cut. */

#define POSITIONS_PER_GROUP (1 << 20)

static varve_status open_file(struct delta_source *source, const json_t *add,
                              struct data_file *data, struct parquet_file **out, varve_error *err)
{
    const struct parquet_read_options options = {.uncached = true};
    char *location;

    *data = DATA_FILE_INIT;
    TRY(delta_path_resolve(source->folder, member_text(add, "path"), &location, err));
    data->location = arena_strdup(&source->arena, location);
    data->size = member_int(add, "size");
    mem_free(location);
    if (!data->location)
        return error_no_memory(err);
    return parquet_file_open(source->log.store, source->log.runtime, data->location,
                             (uint64_t)data->size, &options, out, err);
}

/* Numbers the schema's fields, in keeping with the file of `add`, which may be NULL. */
static varve_status delta_source_number(struct delta_source *source, const json_t *add,
                                        varve_error *err)
{
    struct parquet_file *file = NULL;
    struct data_file data;

    if (add)
        TRY(open_file(source, add, &data, &file, err));

    const varve_status rc =
        delta_schema_number(&source->schema, file ? parquet_file_schema(file) : NULL, err);
    parquet_file_close(file);
    return rc;
}

/* Iceberg goes by id in a file that has ids, so those must lead where Delta's rules do. */
static varve_status check_ids(const struct delta_schema *schema, const struct parquet_file *file,
                              varve_error *err)
{
    if (!parquet_file_has_ids(file) && schema->matches_by_id)
        return error_set(err, VARVE_CORRUPT, "it has no field ids to map its columns by");
    if (!parquet_file_has_ids(file) || schema->matches_by_id)
        return VARVE_OK;

    const struct field *field =
        find_misnamed_field(&schema->physical, parquet_file_schema(file), delta_find_name);
    if (field)
        return error_set(err, VARVE_UNSUPPORTED,
                         "its field ids disagree with the table's about the column \"%s\"",
                         field->name);
    return VARVE_OK;
}

static bool is_ascii(const char *name)
{
    for (; *name; name++) {
        if ((uint8_t)*name > INT8_MAX)
            return false;
    }
    return true;
}

/* The name of a field of `type` that `other` lacks, unless all such are ASCII. */
static const char *find_unmatched_beyond_ascii(const struct type *type, const struct type *other)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (!is_ascii(type->fields[i].name) && delta_find_name(other, type->fields[i].name) < 0)
            return type->fields[i].name;
    }
    return NULL;
}

static varve_status add_alias(json_t *names, const char *name, varve_error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0)
            return VARVE_OK;
    }
    return json_array_append_new(names, json_string(name)) == 0 ? VARVE_OK : error_no_memory(err);
}

/* Delta ignores the case of names, and a name mapping does not. So `mapping`, which has an entry
 * for each field of `wanted`, is given each spelling that a file has. */
static varve_status map_spellings(json_t *mapping, const struct type *wanted,
                                  const struct type *stored, varve_error *err)
{
    const bool is_struct = wanted->kind == TYPE_STRUCT;

    if (wanted->kind != stored->kind)
        return VARVE_OK;

    const char *unmatched = is_struct ? find_unmatched_beyond_ascii(stored, wanted) : NULL;
    if (unmatched && find_unmatched_beyond_ascii(wanted, stored))
        return error_set(err, VARVE_UNSUPPORTED,
                         "its column \"%s\" may be one of the table's in another case", unmatched);
    for (size_t i = 0; i < stored->field_count; i++) {
        const struct field *field = &stored->fields[i];
        const int at = is_struct ? delta_find_name(wanted, field->name) : (int)i;

        if (at < 0)
            continue;
        if (is_struct && delta_find_name(stored, wanted->fields[at].name) != (int)i)
            return error_set(err, VARVE_CORRUPT, "it has the column \"%s\" twice", field->name);

        json_t *entry = json_array_get(mapping, (size_t)at);
        if (is_struct)
            TRY(add_alias(json_object_get(entry, "names"), field->name, err));
        TRY(map_spellings(json_object_get(entry, "fields"), &wanted->fields[at].type, &field->type,
                          err));
    }
    return VARVE_OK;
}

static int64_t add_counts(int64_t a, int64_t b)
{
    int64_t sum;

    return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? -1 : sum;
}

static varve_status file_bounds(const struct parquet_file *file, const struct field *field,
                                struct bounds *out, varve_error *err)
{
    bool is_known = true;

    *out = (struct bounds){VALUE_NULL, VALUE_NULL, (int64_t)parquet_file_rows(file), 0, 0};
    for (size_t i = 0; i < parquet_file_group_count(file); i++) {
        struct bounds group;

        TRY(parquet_group_bounds(file, field, i, &group, err));
        out->null_count = add_counts(out->null_count, group.null_count);
        out->nan_count = add_counts(out->nan_count, group.nan_count);
        if (group.null_count == (int64_t)parquet_file_group(file, i).count)
            continue;
        is_known &= !group.lower.is_null && !group.upper.is_null;
        if (out->lower.is_null || value_compare(&field->type, &group.lower, &out->lower) < 0)
            out->lower = group.lower;
        if (value_compare(&field->type, &group.upper, &out->upper) > 0)
            out->upper = group.upper;
    }
    if (!is_known)
        out->lower = out->upper = VALUE_NULL;
    return VARVE_OK;
}

static varve_status measure(struct delta_source *source, const struct parquet_file *file,
                            struct data_file *data, varve_error *err)
{
    const struct delta_schema *schema = &source->schema;
    const int64_t rows = data->record_count;
    struct column_metrics *columns;

    TRY(ARENA_NEW(&source->arena, columns, schema->physical.field_count, err));
    data->columns = columns;
    for (size_t i = 0; i < schema->physical.field_count; i++) {
        const struct field *field = &schema->physical.fields[i];
        const int at = delta_find_name(parquet_file_schema(file), field->name);
        struct field stored = *field;
        struct bounds bounds;

        if (type_is_nested(&field->type))
            continue;
        if (at >= 0)
            stored.name = parquet_file_schema(file)->fields[at].name;
        TRY(file_bounds(file, &stored, &bounds, err));
        for (size_t k = 0; k < schema->partition_count; k++) {
            const struct value *value = &data->partition[k];

            if (schema->partitioned_by[k] == (int)i)
                bounds = (struct bounds){*value, *value, rows, value->is_null ? rows : 0, -1};
        }
        TRY(column_metrics_from_bounds(&source->arena, field, &bounds, -1,
                                       &columns[data->column_count++], err));
    }
    return VARVE_OK;
}

static varve_status encode_positions(const struct data_file *data, const uint8_t *deleted,
                                     struct buf *out, varve_error *err)
{
    struct field fields[] = {DELETE_FILE_PATH, DELETE_POSITION};
    const struct type columns = {.kind = TYPE_STRUCT, .field_count = 2, .fields = fields};
    const struct parquet_write_options options = {.codec = CODEC_ZSTD};
    const struct value path = {.bytes = slice_of_text(data->location)};
    const size_t rows = (size_t)data->record_count;
    struct parquet_writer *writer = NULL;
    struct vector batch = {0};
    varve_status rc;

    TRY_DONE(parquet_writer_open_memory(out, &columns, &options, &writer, err));
    for (size_t row = bitmap_find(deleted, 0, rows, true); row < rows;) {
        TRY_DONE(vector_ready(&batch, &columns, VECTOR_FLAT, err));
        TRY_DONE(vector_ready(&batch.children[0], &fields[0].type, VECTOR_RUNS, err));
        for (; row < rows && batch.length < POSITIONS_PER_GROUP; batch.length++) {
            const struct value position = {.integer = (int64_t)row};

            TRY_DONE(vector_append_value(&batch.children[1], &position, 1, err));
            row = bitmap_find(deleted, row + 1, rows, true);
        }
        TRY_DONE(vector_append_value(&batch.children[0], &path, batch.length, err));
        TRY_DONE(parquet_writer_write(writer, &batch, NULL, 0, err));
    }
    TRY_DONE(parquet_writer_finish(writer, NULL, err));
done:
    parquet_writer_free(writer);
    vector_reset(&batch);
    return rc;
}

static varve_status convert_vector(struct delta_source *source, const json_t *descriptor,
                                   const struct data_file *data, struct data_file *out,
                                   varve_error *err)
{
    struct staging *staging = source->staging;
    const size_t rows = (size_t)data->record_count;
    char uuid[UUID_TEXT_SIZE];
    struct buf bytes = {0};
    uint8_t *deleted;
    varve_status rc;

    TRY(MEM_NEW(deleted, bitmap_bytes(rows), err));
    TRY_DONE(delta_deletion_vector_read(source->log.store, source->folder, descriptor, deleted,
                                        rows, err));
    out->record_count = (int64_t)bitmap_count(deleted, 0, rows);
    if (!out->record_count)
        goto done;
    TRY_DONE(encode_positions(data, deleted, &bytes, err));
    runtime_uuid(source->log.runtime, uuid);
    out->content = CONTENT_POSITION_DELETES;
    out->location = arena_format(&staging->arena, "%s/data/%s.parquet", staging->folder, uuid);
    out->size = (int64_t)bytes.length;
    out->spec_id = data->spec_id;
    out->partition = data->partition;
    out->partition_count = data->partition_count;
    out->referenced_data_file = data->location;
    TRY_DONE(staging_put(staging, out->location, buf_slice(&bytes), err));
done:
    buf_reset(&bytes);
    mem_free(deleted);
    return rc;
}

/* Describes the file of an add action, in the source's arena. Its deletion vector, if it has one,
 * becomes the position delete file `deletes`; otherwise that has no rows. */
static varve_status delta_source_file(struct delta_source *source, const json_t *add,
                                      struct data_file *data, struct data_file *deletes,
                                      varve_error *err)
{
    const json_t *descriptor = json_read_member(add, "deletionVector");
    struct parquet_file *file;
    struct value *partition;
    varve_status rc;

    *deletes = DATA_FILE_INIT;
    TRY(ARENA_NEW(&source->arena, partition, source->schema.partition_count + 1, err));
    TRY(open_file(source, add, data, &file, err));
    data->record_count = (int64_t)parquet_file_rows(file);
    data->spec_id = source->empty->spec->id;
    data->partition = partition;
    data->partition_count = source->schema.partition_count;
    TRY_DONE(check_ids(&source->schema, file, err));
    if (!source->schema.matches_by_id)
        TRY_DONE(map_spellings(source->mapping, &source->schema.physical, parquet_file_schema(file),
                               err));
    TRY_DONE(delta_partition_parse(&source->arena, &source->schema, add, partition, err));
    TRY_DONE(measure(source, file, data, err));
    if (descriptor)
        TRY_DONE(convert_vector(source, descriptor, data, deletes, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "%s", data->location);
    parquet_file_close(file);
    return rc;
}
