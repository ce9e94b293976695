#include "migrate/delta_source.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "iceberg/metadata/name_mapping.h"
#include "store/location.h"
#include "table/commit/next_snapshot.h"
#include "table/parquet_names.h"

#define MANIFEST_ENTRIES 4096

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
