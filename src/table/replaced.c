#include "table/replaced.h"

#include "base/hash.h"
#include "base/mem.h"
#include "iceberg/metadata/name_mapping.h"
#include "table/evolve.h"
#include "table/parquet_names.h"
#include "table/settings/settings.h"

/* With the settings that speak of rows and columns, these go with the table that is replaced. */
static const char *const OTHER_PROPERTIES[] = {PROPERTY_COMMENT, NAME_MAPPING_PROPERTY,
                                               PROPERTY_LATER_KEYS};

/* NULL after the last. */
static const char *defining_property(size_t index)
{
    size_t count;
    const struct setting *known = settings_list(&count);

    for (const struct setting *setting = known; setting < known + count; setting++) {
        if ((setting->scope == SCOPE_CREATION || SETTING_IS(setting, other_times) ||
             SETTING_IS(setting, retention_us) || SETTING_IS(setting, dedup_assumed) ||
             SETTING_IS(setting, read_dedup)) &&
            index-- == 0)
            return setting->property;
    }
    return index < COUNT_OF(OTHER_PROPERTIES) ? OTHER_PROPERTIES[index] : NULL;
}

static size_t most_defining(void)
{
    size_t count;

    settings_list(&count);
    return count + COUNT_OF(OTHER_PROPERTIES);
}

/* Features are the commit's to work out, and what creation only defaults stays as it is. */
static bool is_wanted(const varve_property *property, const struct metadata *base,
                      const struct table_definition *definition)
{
    const struct setting *setting = setting_find(property->name);

    if (setting && setting->scope == SCOPE_MANAGED)
        return false;
    for (size_t i = 0; i < definition->setting_count; i++) {
        const char *given = definition->settings[i].name;

        if (setting ? setting_find(given) == setting : strcmp(given, property->name) == 0)
            return true;
    }
    for (size_t i = 0; defining_property(i); i++) {
        if (strcmp(defining_property(i), property->name) == 0)
            return true;
    }
    return !properties_get(&base->properties, property->name);
}

static varve_status load_records(const struct metadata *metadata, json_t **out, varve_error *err)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_REPLACED);
    const varve_status rc = json_parse(slice_of_text(text ? text : "[]"), out, err);

    if (rc != VARVE_OK)
        error_prefix(err, "the property " PROPERTY_REPLACED);
    return rc;
}

/* Files of earlier snapshots may name orders that the metadata has lost. */
static int32_t last_sort_order_id(const struct metadata *metadata, const json_t *records)
{
    const json_t *newest = json_array_get(records, json_array_size(records) - 1);
    int64_t last = json_integer_value(json_object_get(newest, "last-sort-order-id"));

    for (size_t i = 0; i < metadata->sort_order_count; i++)
        last = MAX(last, metadata->sort_orders[i]->id);
    return (int32_t)MIN(MAX(last, 0), INT32_MAX - 1);
}

varve_status replaced_next_sort_order_id(const struct metadata *metadata, int32_t *id,
                                         varve_error *err)
{
    json_t *records;

    TRY(load_records(metadata, &records, err));
    *id = last_sort_order_id(metadata, records) + 1;
    json_decref(records);
    return VARVE_OK;
}

varve_status replaced_plan(struct arena *arena, const struct table_state *base,
                           const struct table_definition *definition, struct change *out,
                           varve_error *err)
{
    struct table_definition successor = *definition;
    struct table_design *design;
    struct update *updates;
    size_t count = 0;

    successor.replaces = base->metadata;
    TRY(ARENA_NEW(arena, design, 1, err));
    TRY(definition_resolve(arena, &successor, design, err));
    TRY(columns_check_partition_names(base->metadata, &design->schema.type, err));
    if (definition->drops_sort_orders)
        TRY(replaced_next_sort_order_id(base->metadata, &design->sort_order.id, err));
    TRY(ARENA_NEW(arena, updates, 7 + most_defining() + design->change.update_count, err));
    updates[count++] = (struct update){UPDATE_ADD_SCHEMA, .schema = &design->schema};
    updates[count++] = (struct update){UPDATE_SET_CURRENT_SCHEMA, .number = UPDATE_LAST_ADDED};
    updates[count++] = (struct update){UPDATE_ADD_SPEC, .spec = &design->spec};
    updates[count++] = (struct update){UPDATE_SET_DEFAULT_SPEC, .number = UPDATE_LAST_ADDED};
    updates[count++] = (struct update){UPDATE_ADD_SORT_ORDER, .sort_order = &design->sort_order};
    updates[count++] = (struct update){UPDATE_SET_DEFAULT_SORT_ORDER, .number = UPDATE_LAST_ADDED};
    TRY(parquet_names_update(arena, base, &design->schema.type, updates, &count, err));
    for (size_t i = 0; defining_property(i); i++)
        updates[count++] = (struct update){UPDATE_REMOVE_PROPERTY, .text = defining_property(i)};
    for (size_t i = 0; i < design->change.update_count; i++) {
        const struct update *update = &design->change.updates[i];

        if (update->kind == UPDATE_UPGRADE_FORMAT_VERSION && base->metadata->format_version < 3)
            return error_set(
                err, VARVE_INVALID,
                "the new table needs Iceberg's format version 3; upgrade the old one first");
        if (update->kind == UPDATE_SET_PROPERTY &&
            is_wanted(&update->property, base->metadata, definition))
            updates[count++] = *update;
    }
    *out = (struct change){.updates = updates, .update_count = count};
    return VARVE_OK;
}

static json_t *record_of(const json_t *records, const struct snapshot *snapshot)
{
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);

        if (snapshot->sequence_number <= json_integer_value(json_object_get(record, "through")))
            return record;
    }
    return NULL;
}

static bool has_snapshots(const struct metadata *metadata, const json_t *records,
                          const json_t *record)
{
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (record_of(records, metadata->snapshots[i]) == record)
            return true;
    }
    return false;
}

/* The stamp that the table got when it was last given other rows. */
static int64_t origin_of(const struct metadata *metadata, const json_t *records)
{
    const json_t *newest = json_array_get(records, json_array_size(records) - 1);
    const json_t *origin = json_object_get(newest, "rows-of");

    return origin ? json_integer_value(origin) : replaced_stamp(metadata);
}

bool replaced_only_by_rewrites(const struct metadata *earlier, const struct metadata *later)
{
    json_t *before = NULL;
    json_t *after = NULL;
    const bool has_same_rows = replaced_stamp(earlier) != replaced_stamp(later) &&
                               load_records(earlier, &before, NULL) == VARVE_OK &&
                               load_records(later, &after, NULL) == VARVE_OK &&
                               origin_of(earlier, before) == origin_of(later, after);

    json_decref(before);
    json_decref(after);
    return has_same_rows;
}

bool replaced_is_defined_alike(const struct metadata *a, const struct metadata *b)
{
    return a->schema->id == b->schema->id && a->last_column_id == b->last_column_id &&
           a->schema_count == b->schema_count && a->spec_count == b->spec_count &&
           a->last_partition_id == b->last_partition_id &&
           a->sort_order_count == b->sort_order_count && replaced_stamp(a) == replaced_stamp(b);
}

varve_status replaced_record(struct arena *arena, const struct metadata *base, bool keeps_rows,
                             const char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    json_t *records;

    TRY(load_records(base, &records, err));
    json_begin_array(&json);
    for (size_t i = 0; i < json_array_size(records); i++) {
        if (has_snapshots(base, records, json_array_get(records, i)))
            json_put_value(&json, json_array_get(records, i));
    }
    json_begin_object(&json);
    json_member_int(&json, "through", base->last_sequence_number);
    json_member_int(&json, "schema-id", base->schema->id);
    json_member_int(&json, "last-sort-order-id", last_sort_order_id(base, records));
    if (keeps_rows)
        json_member_int(&json, "rows-of", origin_of(base, records));
    json_member_object(&json, "properties");
    for (size_t i = 0; defining_property(i); i++) {
        const char *value = properties_get(&base->properties, defining_property(i));

        if (value)
            json_member_text(&json, defining_property(i), value);
    }
    json_end_object(&json);
    json_end_object(&json);
    json_end_array(&json);
    *out = text.failed ? NULL : arena_copy(arena, text.data, text.length);
    json_decref(records);
    buf_reset(&text);
    return *out ? VARVE_OK : error_no_memory(err);
}

int64_t replaced_stamp(const struct metadata *metadata)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_REPLACED);

    return text ? (int64_t)(hash_bytes(slice_of_text(text)) >> 1) : 0;
}

varve_status replaced_between(const struct metadata *metadata, const struct snapshot *one,
                              const struct snapshot *other, bool *out, varve_error *err)
{
    json_t *records;

    TRY(load_records(metadata, &records, err));
    *out = record_of(records, one) != record_of(records, other);
    json_decref(records);
    return VARVE_OK;
}

varve_status replaced_state_at(const struct table_state *state, const struct snapshot *snapshot,
                               struct table_state **out, varve_error *err)
{
    struct update *updates = NULL;
    json_t *records;
    size_t count = 0;
    varve_status rc = VARVE_OK;

    *out = NULL;
    TRY(load_records(state->metadata, &records, err));

    const json_t *record = record_of(records, snapshot);
    if (!record)
        goto done;
    TRY_DONE(MEM_NEW(updates, 1 + most_defining(), err));

    /* Another engine may have removed the schema since. */
    const int32_t last_id = (int32_t)json_integer_value(json_object_get(record, "schema-id"));
    updates[count++] = (struct update){
        UPDATE_SET_CURRENT_SCHEMA,
        .number = metadata_find_schema(state->metadata, last_id) ? last_id : snapshot->schema_id};
    for (size_t i = 0; defining_property(i); i++) {
        const char *name = defining_property(i);
        const char *value =
            json_string_value(json_object_get(json_object_get(record, "properties"), name));

        updates[count++] = value ? (struct update){UPDATE_SET_PROPERTY, .property = {name, value}}
                                 : (struct update){UPDATE_REMOVE_PROPERTY, .text = name};
    }
    rc = table_state_derive(state, &(struct change){.updates = updates, .update_count = count}, out,
                            err);
done:
    mem_free(updates);
    json_decref(records);
    return rc;
}
