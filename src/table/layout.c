#include "table/layout.h"

#include <inttypes.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "iceberg/metadata/name_mapping.h"
#include "table/columns.h"
#include "table/replaced.h"
#include "table/settings/settings.h"

struct planner {
    struct arena *arena;
    const struct table_state *base;
    const struct type *schema;
    struct contract contract; /* As it will be. */
    struct update *updates;
    size_t *count;
};

static void add_update(struct planner *self, struct update update)
{
    self->updates[(*self->count)++] = update;
}

static void set_property(struct planner *self, const char *name, const char *value)
{
    add_update(self, value ? (struct update){UPDATE_SET_PROPERTY, .property = {name, value}}
                           : (struct update){UPDATE_REMOVE_PROPERTY, .text = name});
}

static varve_status store_setting(struct planner *self, const char *name, bool is_stored,
                                  varve_error *err)
{
    const struct setting *setting = setting_find(name);
    const char *text = NULL;

    if (is_stored)
        TRY(setting_text(setting, &self->contract, self->arena, &text, err));
    set_property(self, setting->property, text);
    return VARVE_OK;
}

static bool same_names(const struct name_list *a, const struct name_list *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        if (strcmp(a->names[i], b->names[i]) != 0)
            return false;
    }
    return a->count == b->count;
}

static int32_t id_of(const struct planner *self, const char *column)
{
    return self->schema->fields[type_find_name(self->schema, column)].id;
}

/* The id that a field of the base has in the new schema. `role` is what it is needed for. */
static varve_status follow_id(const struct planner *self, const char *role, int32_t *id,
                              varve_error *err)
{
    const struct type *old = self->base->schema;
    const struct field *field = type_find_nested_id(old, *id);

    if (!field || type_find_nested_id(self->schema, *id))
        return VARVE_OK;

    const int now = type_find_id(old, *id) < 0 ? -1 : type_find_name(self->schema, field->name);
    if (now < 0 || type_is_floating(&self->schema->fields[now].type))
        return error_set(err, VARVE_INVALID, "'%s' %s, and cannot change so", field->name, role);
    *id = self->schema->fields[now].id;
    return VARVE_OK;
}

/* The contract. */

static varve_status check_tag(const struct planner *self, const char *tag, varve_error *err)
{
    const struct table_state *base = self->base;

    if (type_find_name(base->schema, tag) >= 0)
        return error_set(err, VARVE_INVALID,
                         "the tag '%s' is a column outside the series key; alter series-key to "
                         "take it in",
                         tag);
    if (name_list_has(&base->contract.series_key, LINE_OVERFLOW_COLUMN))
        return error_set(err, VARVE_INVALID,
                         "the tag '%s' belongs in the column '" LINE_OVERFLOW_COLUMN "'", tag);
    if (strchr(tag, ',') || ascii_trim(slice_of_text(tag)).length != strlen(tag))
        return error_set(err, VARVE_INVALID,
                         "the tag '%s' can have neither a comma nor spaces around it", tag);
    return VARVE_OK;
}

static varve_status add_tags(struct planner *self, const struct name_list *tags, varve_error *err)
{
    const struct name_list *old = &self->base->contract.series_key;
    const char *later = properties_get(&self->base->metadata->properties, PROPERTY_LATER_KEYS);
    struct name_list key = {0};

    TRY(ARENA_NEW(self->arena, key.names, old->count + tags->count, err));
    for (; key.count < old->count; key.count++)
        key.names[key.count] = old->names[key.count];
    for (const char **tag = tags->names; tag < tags->names + tags->count; tag++) {
        if (name_list_has(&key, *tag) || name_list_has(&self->base->contract.sort_columns, *tag))
            continue;
        TRY(check_tag(self, *tag, err));
        if (type_find_name(self->schema, *tag) < 0)
            return error_set(err, VARVE_INVALID, "the tag '%s' is not among the columns", *tag);
        key.names[key.count++] = *tag;
        later = arena_format(self->arena, "%s%s%" PRId32, later ? later : "", later ? "," : "",
                             id_of(self, *tag));
        if (!later)
            return error_no_memory(err);
    }
    if (key.count > old->count)
        set_property(self, PROPERTY_LATER_KEYS, later);
    self->contract.series_key = key;
    return VARVE_OK;
}

static varve_status read_change(struct planner *self, const struct layout_change *change,
                                varve_error *err)
{
    struct contract *contract = &self->contract;
    const varve_property *given[] = {change->series_key, change->chunk};

    for (size_t i = 0; i < COUNT_OF(given); i++) {
        const struct setting *setting = given[i] ? setting_find(given[i]->name) : NULL;

        if (setting && !contract->time_column)
            return error_set(err, VARVE_INVALID, "%s needs a time column", setting->name);
        if (setting)
            TRY(setting_parse(setting, given[i]->value, self->arena, contract, err));
    }
    if (change->chunk && contract->chunk == CHUNK_NONE)
        return error_set(err, VARVE_INVALID, "the chunk must be hour, day, month or year");
    return change->tags.count && contract->time_column ? add_tags(self, &change->tags, err)
                                                       : VARVE_OK;
}

static varve_status store_key(struct planner *self, varve_error *err)
{
    struct contract *contract = &self->contract;
    const size_t implied = self->base->contract.series_key.count + 1;

    /* Another engine's upsert would take two series for one, or one for two. */
    if (self->base->metadata->schema->identifier_count)
        return error_set(err, VARVE_INVALID,
                         "the series key cannot change, since identifier-field-ids tells other "
                         "engines which rows are the same");
    if (contract->buckets != SETTING_NONE && !contract->series_key.count)
        return error_set(err, VARVE_INVALID, "buckets needs a series key");
    if (contract->dedup) {
        contract->dedup_key.names += implied;
        contract->dedup_key.count -= implied;
    }
    TRY(contract_derive(self->arena, contract, err));
    TRY(columns_check_contract(self->schema, contract, err));
    TRY(store_setting(self, "series-key", true, err));
    return store_setting(self, "dedup-key",
                         contract->dedup_key.count > contract->series_key.count + 1, err);
}

/* The order and the partitions. */

static varve_status plan_order(struct planner *self, bool has_new_key, varve_error *err)
{
    const struct name_list *columns = &self->contract.sort_columns;
    const struct sort_order *old = self->base->metadata->sort_order;
    struct sort_order *order;
    struct sort_field *fields;
    bool is_stale = has_new_key;

    for (size_t i = 0; i < old->field_count; i++)
        is_stale |= !type_find_nested_id(self->schema, old->fields[i].source_id);
    if (!is_stale)
        return VARVE_OK;
    TRY(ARENA_NEW(self->arena, order, 1, err));
    TRY(ARENA_NEW(self->arena, fields, columns->count, err));
    for (size_t i = 0; i < columns->count; i++)
        fields[i].source_id = id_of(self, columns->names[i]);
    *order = (struct sort_order){.fields = fields, .field_count = columns->count};
    TRY(replaced_next_sort_order_id(self->base->metadata, &order->id, err));
    add_update(self, (struct update){UPDATE_ADD_SORT_ORDER, .sort_order = order});
    add_update(self, (struct update){UPDATE_SET_DEFAULT_SORT_ORDER, .number = UPDATE_LAST_ADDED});
    return VARVE_OK;
}

static bool partitions_by(const struct planner *self, const struct partition_field *field,
                          const char *column)
{
    const struct type *old = self->base->schema;

    return field->source_id == old->fields[type_find_name(old, column)].id;
}

/* Iceberg does not let a partition field share a column's name, nor its libraries an earlier one's.
 */
static bool name_is_taken(const struct planner *self, const struct partition_field *field)
{
    const struct metadata *metadata = self->base->metadata;

    for (size_t i = 0; i < metadata->spec_count; i++) {
        for (size_t j = 0; j < metadata->specs[i]->field_count; j++) {
            const struct partition_field *other = &metadata->specs[i]->fields[j];

            if (strcmp(other->name, field->name) == 0 && other->source_id != field->source_id)
                return true;
        }
    }
    return type_find_name(self->schema, field->name) >= 0;
}

static varve_status new_partition(const struct planner *self, const char *column,
                                  struct transform transform, struct partition_field *out,
                                  varve_error *err)
{
    char text[TRANSFORM_TEXT_SIZE];
    const char *kind = transform_text(transform, text);

    *out = (struct partition_field){
        .source_id = id_of(self, column),
        .name = arena_format(self->arena, "%s_%.*s", column, (int)strcspn(kind, "["), kind),
        .transform = transform,
    };
    while (out->name && name_is_taken(self, out))
        out->name = arena_format(self->arena, "%s_", out->name);
    return out->name ? VARVE_OK : error_no_memory(err);
}

/* Leaves the field's id only if it stays as it is. */
static varve_status follow_partition(const struct planner *self, struct partition_field *field,
                                     varve_error *err)
{
    const struct contract *before = &self->base->contract;
    const struct contract *after = &self->contract;
    int32_t source_id = field->source_id;

    if (field->transform.kind == TRANSFORM_BUCKET && before->buckets != SETTING_NONE &&
        before->series_key.count && partitions_by(self, field, before->series_key.names[0]) &&
        strcmp(before->series_key.names[0], after->series_key.names[0]) != 0)
        return new_partition(self, after->series_key.names[0], field->transform, field, err);
    TRY(follow_id(self, "partitions the table", &source_id, err));
    if (source_id == field->source_id)
        return VARVE_OK;
    return new_partition(self, type_find_nested_id(self->schema, source_id)->name, field->transform,
                         field, err);
}

static varve_status plan_spec(struct planner *self, varve_error *err)
{
    const struct partition_spec *old = self->base->metadata->spec;
    const struct contract *contract = &self->contract;
    const bool has_new_chunk = contract->chunk != self->base->contract.chunk;
    struct partition_field *fields;
    struct partition_spec *spec;
    bool is_stale = has_new_chunk;
    size_t count = 0;

    TRY(ARENA_NEW(self->arena, fields, old->field_count + 1, err));
    if (has_new_chunk) {
        TRY(store_setting(self, "chunk", true, err));
        TRY(new_partition(self, contract->time_column, transform_parse(chunk_name(contract->chunk)),
                          &fields[count++], err));
    }
    for (size_t i = 0; i < old->field_count; i++) {
        if (has_new_chunk && transform_is_time(old->fields[i].transform) &&
            partitions_by(self, &old->fields[i], contract->time_column))
            continue;
        fields[count] = old->fields[i];
        TRY(follow_partition(self, &fields[count], err));
        is_stale |= !fields[count++].id;
    }
    if (!is_stale)
        return VARVE_OK;
    TRY(ARENA_NEW(self->arena, spec, 1, err));
    *spec = (struct partition_spec){.fields = fields, .field_count = count};
    add_update(self, (struct update){UPDATE_ADD_SPEC, .spec = spec});
    add_update(self, (struct update){UPDATE_SET_DEFAULT_SPEC, .number = UPDATE_LAST_ADDED});
    return VARVE_OK;
}

static varve_status follow_identifiers(const struct planner *self, struct schema *schema,
                                       varve_error *err)
{
    int32_t *ids;

    TRY(ARENA_NEW(self->arena, ids, schema->identifier_count, err));
    for (size_t i = 0; i < schema->identifier_count; i++) {
        ids[i] = schema->identifier_ids[i];
        TRY(follow_id(self, "identifies rows", &ids[i], err));
    }
    schema->identifier_ids = ids;
    return VARVE_OK;
}

varve_status layout_plan(struct arena *arena, const struct table_state *base,
                         const struct layout_change *change, struct schema *schema,
                         struct update *updates, size_t *count, bool *rewrites, varve_error *err)
{
    struct planner self = {arena, base, &schema->type, base->contract, updates, count};

    TRY(read_change(&self, change, err));

    const bool has_new_key = !same_names(&self.contract.series_key, &base->contract.series_key);
    *rewrites |= (has_new_key && change->series_key) || self.contract.chunk != base->contract.chunk;
    if (!has_new_key && !*rewrites)
        return VARVE_OK;
    if (has_new_key)
        TRY(store_key(&self, err));

    /* It is for files without field ids, and may name ids that are gone. */
    if (*rewrites)
        set_property(&self, NAME_MAPPING_PROPERTY, NULL);
    TRY(follow_identifiers(&self, schema, err));
    TRY(plan_order(&self, has_new_key, err));
    return plan_spec(&self, err);
}

/* What follows from it. */

static bool is_later_id(const struct metadata *metadata, int32_t id)
{
    const char *list = properties_get(&metadata->properties, PROPERTY_LATER_KEYS);

    while (list && *list) {
        const size_t length = strcspn(list, ",");
        int32_t listed;

        if (int32_parse(slice_of(list, length), &listed) && listed == id)
            return true;
        list += length + (list[length] == ',');
    }
    return false;
}

bool layout_is_later_key(const struct table_state *state, const char *column)
{
    const int position = type_find_name(state->schema, column);

    return position >= 0 && is_later_id(state->metadata, state->schema->fields[position].id);
}

bool layout_claims_order(const struct table_state *state, const struct data_file *file)
{
    const struct sort_order *now = state->metadata->sort_order;
    size_t matched = 0;

    if (file->sort_order_id == now->id)
        return true;

    const struct sort_order *then = metadata_find_sort_order(state->metadata, file->sort_order_id);
    for (size_t i = 0; then && i < now->field_count; i++) {
        const int32_t id = now->fields[i].source_id;

        if (matched < then->field_count && then->fields[matched].source_id == id)
            matched++;
        else if (!is_later_id(state->metadata, id))
            return false;
    }
    return matched && matched == then->field_count;
}

bool layout_keeps_apart(const struct contract *before, const struct contract *after)
{
    for (size_t i = 0; i < before->dedup_key.count; i++) {
        if (!name_list_has(&after->dedup_key, before->dedup_key.names[i]))
            return false;
    }
    return true;
}
