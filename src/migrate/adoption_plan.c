/* From a contract and an existing table to the updates that join them. */
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/intern.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "migrate/adoption.h"
#include "parquet/read/reader.h"
#include "table/features.h"
#include "table/settings/settings.h"

#define KEEP_SNAPSHOTS_US (30 * US_PER_DAY)
#define DEFAULT_COUNT 4

void adoption_plan_reset(struct adoption_plan *plan)
{
    mem_free(plan->updates);
    arena_reset(&plan->arena);
    *plan = (struct adoption_plan){0};
}

static varve_status plan_add(struct adoption_plan *plan, struct update update, varve_error *err)
{
    TRY(MEM_GROW(plan->updates, plan->capacity, plan->count + 1, err));
    plan->updates[plan->count++] = update;
    return VARVE_OK;
}

varve_status plan_preview(const struct adoption_plan *plan, const struct destination *to,
                          const struct metadata *base, struct view *out, varve_error *err)
{
    const struct change change = {.updates = plan->updates, .update_count = plan->count};
    struct table_version version = {0};
    struct table_state *state = NULL;
    struct memo *memo = NULL;
    varve_status rc;

    view_reset(out);
    TRY_DONE(metadata_apply(base, &change, NULL, &version.metadata, err));
    TRY_DONE(memo_new(&memo, err));
    TRY_DONE(table_state_new(to->runtime, to->store, memo, &version, &state, err));
    TRY_DONE(view_init(out, state, NULL, err));
done:
    table_state_release(state);
    memo_release(memo);
    table_version_reset(&version);
    return rc;
}

varve_status plan_name_mapping(struct adoption_plan *plan, const struct view *plain,
                               varve_error *err)
{
    struct update update = {UPDATE_SET_PROPERTY, .property = {NAME_MAPPING_PROPERTY}};
    bool has_ids = true;

    /* After a change of schema, today's names may not be those in the files. */
    if (plain->name_mapping || plain->metadata->schema_count > 1)
        return VARVE_OK;
    for (size_t i = 0; i < plain->file_count && has_ids; i++) {
        const struct data_file *data = &plain->files[i]->file;
        const struct parquet_read_options options = {.uncached = true};
        struct parquet_file *file;

        if (strcmp(data->format, FILE_FORMAT_PARQUET) != 0)
            continue;
        TRY(parquet_file_open(plain->store, plain->runtime, data->location, (uint64_t)data->size,
                              &options, &file, err));
        has_ids = parquet_file_has_ids(file);
        parquet_file_close(file);
    }
    if (has_ids)
        return VARVE_OK;
    TRY(name_mapping_text(&plan->arena, plain->schema, &update.property.value, err));
    return plan_add(plan, update, err);
}

/* The value that the caller gave a setting, or NULL. */
static const char *given(const varve_adopt_options *options, const char *name)
{
    const struct setting *wanted = setting_find(name);

    for (size_t i = options->setting_count; wanted && i-- > 0;) {
        if (options->settings[i].name && setting_find(options->settings[i].name) == wanted)
            return options->settings[i].value;
    }
    return NULL;
}

bool plan_has_chosen_dedup(const varve_adopt_options *options)
{
    return given(options, "dedup") || given(options, "dedup-rule") || given(options, "dedup-key");
}

static const struct partition_field *time_partition(const struct metadata *base, int32_t source_id)
{
    for (size_t i = 0; i < base->spec->field_count; i++) {
        const struct partition_field *field = &base->spec->fields[i];

        if (field->source_id == source_id && transform_is_time(field->transform))
            return field;
    }
    return NULL;
}

/* The one timestamp that the table is partitioned by, or else the only one it has. */
static varve_status guess_time_column(const struct metadata *base, const char **out,
                                      varve_error *err)
{
    const struct type *schema = &base->schema->type;

    for (int any = 0; any <= 1; any++) {
        size_t found = 0;

        for (const struct field *field = schema->fields;
             field < schema->fields + schema->field_count; field++) {
            if (type_is_timestamp(&field->type) && strcmp(field->name, INGEST_COLUMN_NAME) != 0 &&
                (any || time_partition(base, field->id))) {
                *out = field->name;
                found++;
            }
        }
        if (found == 1)
            return VARVE_OK;
    }
    return error_set(err, VARVE_INVALID,
                     "the table does not have exactly one timestamp column; name the time column, "
                     "or ask for a table without one");
}

/* Puts what the table suggests before the caller's settings, which therefore win. */
static varve_status define(struct arena *arena, const struct metadata *base,
                           const varve_adopt_options *options, int64_t now_us,
                           struct table_definition *out, varve_error *err)
{
    const struct type *schema = &base->schema->type;
    const char *time = given(options, "time-column");
    const char *until = arena_format(arena, "%" PRId64, (now_us + KEEP_SNAPSHOTS_US) / US_PER_MS);
    varve_property *settings;
    char *chunk;
    size_t count = 0;

    if (!until)
        return error_no_memory(err);
    if (given(options, "primary-key"))
        return error_set(err, VARVE_INVALID,
                         "an adopted table's primary key is its identifier fields; set those with "
                         "the engine that made it");
    TRY(ARENA_NEW(arena, settings, DEFAULT_COUNT + options->setting_count, err));
    TRY(ARENA_NEW(arena, chunk, TRANSFORM_TEXT_SIZE, err));
    if (!time)
        TRY(guess_time_column(base, &time, err));
    settings[count++] = (varve_property){"time-column", time};
    settings[count++] = (varve_property){"keep-snapshots-until", until};
    if (!given(options, "ingest-time-column") && type_find_name(schema, INGEST_COLUMN_NAME) < 0)
        settings[count++] = (varve_property){"ingest-time", "false"};

    const int position = type_find_name(schema, time);
    const struct partition_field *field =
        position < 0 ? NULL : time_partition(base, schema->fields[position].id);
    if (field && !given(options, "rows-per-day"))
        settings[count++] = (varve_property){"chunk", transform_text(field->transform, chunk)};
    for (size_t i = 0; i < options->setting_count; i++) {
        if (options->settings[i].value)
            settings[count++] = options->settings[i];
    }
    *out = (struct table_definition){schema, settings, count};
    return VARVE_OK;
}

/* A design numbers its fields afresh. */
static int32_t existing_id(const struct table_design *design, const struct metadata *base,
                           int32_t id)
{
    return base->schema->type.fields[type_find_id(&design->schema.type, id)].id;
}

static bool is_name_taken(const struct metadata *base, const char *name)
{
    for (size_t i = 0; i < base->spec_count; i++) {
        for (size_t j = 0; j < base->specs[i]->field_count; j++) {
            if (strcasecmp(base->specs[i]->fields[j].name, name) == 0)
                return true;
        }
    }
    return type_find_name(&base->schema->type, name) >= 0;
}

/* A field that the table has had keeps its name, so that an equal spec is found to be the same. A
 * new one gets an unused name, since engines show the fields of all specs as one struct. NULL if
 * out of memory. */
static const char *partition_name(struct arena *arena, const struct metadata *base,
                                  const struct partition_field *field)
{
    for (size_t i = 0; i < base->spec_count; i++) {
        for (size_t j = 0; j < base->specs[i]->field_count; j++) {
            const struct partition_field *known = &base->specs[i]->fields[j];

            if (known->source_id == field->source_id &&
                known->transform.kind == field->transform.kind &&
                known->transform.parameter == field->transform.parameter)
                return known->name;
        }
    }

    const char *name = field->name;
    while (name && is_name_taken(base, name))
        name = arena_format(arena, "%s_", name);
    return name;
}

static varve_status plan_layout(struct adoption_plan *plan, const struct metadata *base,
                                varve_error *err)
{
    struct table_design *design = &plan->design;
    struct partition_field *partition;
    struct sort_field *sort;

    TRY(ARENA_NEW(&plan->arena, partition, design->spec.field_count, err));
    TRY(ARENA_NEW(&plan->arena, sort, design->sort_order.field_count, err));
    for (size_t i = 0; i < design->spec.field_count; i++) {
        partition[i] = design->spec.fields[i];
        partition[i].source_id = existing_id(design, base, partition[i].source_id);
        partition[i].name = partition_name(&plan->arena, base, &partition[i]);
        if (!partition[i].name)
            return error_no_memory(err);
    }
    for (size_t i = 0; i < design->sort_order.field_count; i++)
        sort[i].source_id = existing_id(design, base, design->sort_order.fields[i].source_id);
    design->spec.fields = partition;
    design->sort_order.fields = sort;

    const struct update updates[] = {
        {UPDATE_ADD_SPEC, .spec = &design->spec},
        {UPDATE_SET_DEFAULT_SPEC, .number = UPDATE_LAST_ADDED},
        {UPDATE_ADD_SORT_ORDER, .sort_order = &design->sort_order},
        {UPDATE_SET_DEFAULT_SORT_ORDER, .number = UPDATE_LAST_ADDED},
    };
    for (size_t i = 0; i < COUNT_OF(updates); i++)
        TRY(plan_add(plan, updates[i], err));
    return VARVE_OK;
}

/* Iceberg's own write settings stay as the table's owner chose them, unless the caller names one.
 */
static bool is_wanted(const struct update *update, const struct metadata *base,
                      const varve_adopt_options *options)
{
    if (update->kind != UPDATE_SET_PROPERTY)
        return false;

    const char *name = update->property.name;
    for (size_t i = 0; i < options->setting_count; i++) {
        if (options->settings[i].name && strcmp(options->settings[i].name, name) == 0)
            return true;
    }
    return strncmp(name, "write.", strlen("write.")) != 0 || given(options, name) ||
           !properties_get(&base->properties, name);
}

varve_status plan_contract(struct adoption_plan *plan, const struct metadata *base,
                           const varve_adopt_options *options, int64_t now_us, varve_error *err)
{
    const struct table_design *design = &plan->design;
    struct table_definition definition;

    if (given(options, "iceberg-version"))
        return error_set(err, VARVE_INVALID, "adopt the table first, and then upgrade it");
    TRY(define(&plan->arena, base, options, now_us, &definition, err));
    TRY(definition_resolve(&plan->arena, &definition, &plan->design, err));
    if (design->schema.type.field_count != base->schema->type.field_count)
        return error_set(err, VARVE_INVALID, "the table has no column \"%s\" for the ingest time",
                         design->contract.ingest_time_column);
    if (base->format_version == 1)
        TRY(plan_add(plan, (struct update){UPDATE_UPGRADE_FORMAT_VERSION, .number = 2}, err));
    if (design->contract.time_column)
        TRY(plan_layout(plan, base, err));
    for (size_t i = 0; i < design->change.update_count; i++) {
        if (is_wanted(&design->change.updates[i], base, options))
            TRY(plan_add(plan, design->change.updates[i], err));
    }
    return VARVE_OK;
}

varve_status plan_features(struct adoption_plan *plan, const struct view *adopted, varve_error *err)
{
    const struct setting *const settings[] = {setting_find("reader-features"),
                                              setting_find("format-version")};
    const struct holdings holdings = {&adopted->contract, adopted->metadata,
                                      adopted->deletes->count > 0};
    struct contract contract = adopted->contract;

    TRY(features_compute(&plan->arena, &holdings, &contract, err));
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct update update = {UPDATE_SET_PROPERTY, .property = {settings[i]->property}};

        TRY(setting_text(settings[i], &contract, &plan->arena, &update.property.value, err));
        if (update.property.value)
            TRY(plan_add(plan, update, err));
    }
    return VARVE_OK;
}

/* Gives the files of a version 1 table the sequence numbers that it never recorded. */

#define MANIFEST_ENTRIES 4096

/* The ids of the current snapshot's ancestors get rising numbers; a file that an expired snapshot
 * added is older than all of them, and keeps 0. */
static varve_status number_entries(const struct view *view, struct manifest_entry *entries,
                                   varve_error *err)
{
    const struct metadata *metadata = view->metadata;
    struct intern ancestors = {0};
    varve_status rc = VARVE_OK;
    uint32_t age;

    for (const struct snapshot *snapshot = view->snapshot;
         snapshot && !intern_find(&ancestors, slice_of(&snapshot->id, sizeof snapshot->id), NULL);
         snapshot = metadata_find_snapshot(metadata, snapshot->parent_id))
        TRY_DONE(intern_add(&ancestors, slice_of(&snapshot->id, sizeof snapshot->id), &age, err));
    for (size_t i = 0; i < view->file_count; i++) {
        struct manifest_entry *entry = &entries[i];

        *entry = *view->files[i];
        entry->status = ENTRY_EXISTING;
        if (intern_find(&ancestors, slice_of(&entry->snapshot_id, sizeof entry->snapshot_id), &age))
            entry->sequence_number = (int64_t)(metadata->snapshot_count - age);
        entry->file_sequence_number = entry->sequence_number;
    }
done:
    intern_reset(&ancestors);
    return rc;
}

static int compare_specs(const void *left, const void *right)
{
    const struct manifest_entry *a = left;
    const struct manifest_entry *b = right;

    if (a->file.spec_id != b->file.spec_id)
        return a->file.spec_id < b->file.spec_id ? -1 : 1;
    return view_compare_commits(a, b);
}

static varve_status write_snapshot(struct adoption_plan *plan, const struct view *view,
                                   struct staging *staging, varve_error *err)
{
    struct manifest_entry *entries;
    struct manifest_file *manifests;
    size_t count = 0;

    TRY(ARENA_NEW(&plan->arena, entries, view->file_count, err));
    TRY(ARENA_NEW(&plan->arena, manifests, view->file_count, err));
    TRY(number_entries(view, entries, err));
    qsort(entries, view->file_count, sizeof *entries, compare_specs);
    for (size_t first = 0, end = 0; first < view->file_count; first = end) {
        const int32_t spec_id = entries[first].file.spec_id;

        while (end < MIN(view->file_count, first + MANIFEST_ENTRIES) &&
               entries[end].file.spec_id == spec_id)
            end++;

        const struct manifest_draft draft = {NULL, plan->ordered.id, spec_id, entries + first,
                                             end - first};
        TRY(staging_put_manifest(staging, view->metadata, draft, &manifests[count++], err));
    }
    return staging_put_list(staging, &plan->ordered, manifests, count, err);
}

/* The files are the same, and so are the totals. */
static varve_status summarise(struct adoption_plan *plan, const struct properties *old,
                              varve_error *err)
{
    varve_property *items;
    size_t count = 0;

    TRY(ARENA_NEW(&plan->arena, items, old->count + 1, err));
    items[count++] = (varve_property){"operation", "replace"};
    for (size_t i = 0; i < old->count; i++) {
        if (strncmp(old->items[i].name, "total-", strlen("total-")) == 0)
            items[count++] = old->items[i];
    }
    plan->ordered.summary = (struct properties){items, count};
    return VARVE_OK;
}

varve_status plan_commit_order(struct adoption_plan *plan, const struct view *adopted,
                               struct staging *staging, varve_error *err)
{
    const struct metadata *metadata = adopted->metadata;
    const struct runtime *runtime = adopted->runtime;

    if (metadata->last_sequence_number > 0 || metadata->format_version != 2 ||
        !adopted->contract.dedup || adopted->file_count < 2)
        return VARVE_OK;
    plan->ordered = (struct snapshot){
        .id = (int64_t)(runtime_random(runtime) % INT64_MAX) + 1,
        .parent_id = adopted->snapshot->id,
        .sequence_number = (int64_t)metadata->snapshot_count + 1,
        .timestamp_ms = MAX(runtime_now_us(runtime) / US_PER_MS, metadata->last_updated_ms),
        .schema_id = metadata->schema->id,
        .first_row_id = ROW_ID_NONE,
    };
    TRY(summarise(plan, &adopted->snapshot->summary, err));
    TRY(write_snapshot(plan, adopted, staging, err));

    struct update advance = {UPDATE_SET_REF, .ref = *metadata_find_ref(metadata, BRANCH_MAIN)};
    advance.ref.snapshot_id = plan->ordered.id;
    TRY(plan_add(plan, (struct update){UPDATE_ADD_SNAPSHOT, .snapshot = &plan->ordered}, err));
    return plan_add(plan, advance, err);
}
