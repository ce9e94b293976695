/* Each change is worked out in a hook, against the very state that it is committed on. */
#include "table/evolve.h"

#include <assert.h>
#include <inttypes.h>
#include <strings.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/suggest.h"
#include "column/convert.h"
#include "table/columns.h"
#include "table/former_ids.h"
#include "table/parquet_names.h"

/* OLD:NEW for each top-level column that a rewrite gave a new id, oldest first, joined by commas.
 */

struct draft {
    const struct table_state *base;
    struct arena *arena;
    struct type schema; /* A deep copy, changed in place. */
    int32_t last_id;
    bool changed;
    bool may_upgrade; /* To the format version that has nanoseconds. */
};

/* Where a path leads: to a field of `parent`, or else to a name that it lacks. */
struct place {
    struct type *parent;
    struct field *field;
    const char *name;
    bool in_map_key;
};

/* A name may hold dots itself, so the longest one that fits is taken. */
static struct field *match_name(const struct type *parent, const char *path, bool whole)
{
    struct field *best = NULL;

    for (size_t i = 0; i < parent->field_count; i++) {
        struct field *field = &parent->fields[i];
        const size_t length = strlen(field->name);
        if (strncasecmp(field->name, path, length) != 0 || path[length] != (whole ? '\0' : '.') ||
            (!whole && !type_is_nested(&field->type)))
            continue;
        if (!best || length > strlen(best->name) ||
            (length == strlen(best->name) && strncmp(field->name, path, length) == 0))
            best = field;
    }
    return best;
}

static struct place find_place(struct type *schema, const char *path)
{
    struct place place = {.parent = schema, .name = path};

    for (;;) {
        place.field = match_name(place.parent, place.name, true);
        struct field *step =
            place.field ? place.field : match_name(place.parent, place.name, false);
        place.in_map_key |= place.parent->kind == TYPE_MAP && step == place.parent->fields;
        if (place.field || !step)
            return place;
        place.parent = &step->type;
        place.name += strlen(step->name) + 1;
    }
}

static varve_status no_such_column(const struct place *place, const char *path, varve_error *err)
{
    struct suggestion nearest = {.typed = place->name};

    for (size_t i = 0; i < place->parent->field_count; i++)
        suggest_consider(&nearest, place->parent->fields[i].name);
    return error_set(err, VARVE_NOT_FOUND, "there is no column '%s'%s", path,
                     suggest_hint(&nearest));
}

static varve_status add_field(struct draft *draft, struct type *parent, const struct field *given,
                              varve_error *err)
{
    struct field *fields;

    TRY(ARENA_NEW(draft->arena, fields, parent->field_count + 1, err));
    memcpy(fields, parent->fields, parent->field_count * sizeof *fields);
    struct type added = {
        .kind = TYPE_STRUCT, .field_count = 1, .fields = fields + parent->field_count};
    TRY(column_copy(draft->arena, given, added.fields, err));
    added.fields->required = false;
    type_assign_ids(&added, &draft->last_id);
    parent->fields = fields;
    parent->field_count++;
    draft->changed = true;
    return VARVE_OK;
}

static varve_status add_column(struct draft *draft, const struct place *place,
                               const struct column_change *change, varve_error *err)
{
    if (place->field)
        return error_set(err, VARVE_EXISTS, "there is a column '%s' already", change->path);
    if (strchr(place->name, '.'))
        return error_set(err, VARVE_NOT_FOUND, "there is no struct to hold '%s'", change->path);

    struct field field = {.name = place->name, .type = *change->type};
    if (change->default_text)
        TRY(value_parse_default(draft->arena, &field, slice_of_text(change->default_text),
                                &field.write_default, err));
    field.initial_default = field.write_default;
    return add_field(draft, place->parent, &field, err);
}

static bool widens_by_rewrite(const struct type *from, const struct type *to)
{
    struct type coarser = *to;

    type_use_microseconds(&coarser);
    if (type_is_integer(from))
        return !from->flavor && to->kind == TYPE_DOUBLE;
    return type_is_nanoseconds(to) && from->kind == coarser.kind;
}

static varve_status convert_default(struct draft *draft, const struct field *field,
                                    const struct type *type, const struct value **value,
                                    varve_error *err)
{
    uint8_t scratch[UUID_BYTES];
    struct value *converted;

    if (!*value || type_widens_to(&field->type, type))
        return VARVE_OK;
    TRY(ARENA_NEW(draft->arena, converted, 1, err));
    if (!value_convert(&field->type, *value, type, scratch, converted))
        return error_set(err, VARVE_INVALID, "the default of '%s' would change", field->name);
    *value = converted;
    return VARVE_OK;
}

static varve_status retype(struct draft *draft, struct field *field, const struct type *type,
                           varve_error *err)
{
    TRY(convert_default(draft, field, type, &field->initial_default, err));
    TRY(convert_default(draft, field, type, &field->write_default, err));
    field->type = *type;
    draft->changed = true;
    draft->may_upgrade |= type_is_nanoseconds(type);
    return VARVE_OK;
}

static varve_status widen_column(struct draft *draft, struct field *field, const struct type *wider,
                                 varve_error *err)
{
    char from[TYPE_TEXT_SIZE];
    char to[TYPE_TEXT_SIZE];

    if (!type_is_nested(wider) &&
        (type_widens_to(&field->type, wider) || widens_by_rewrite(&field->type, wider)))
        return retype(draft, field, wider, err);
    return error_set(err, VARVE_INVALID,
                     "'%s' cannot change from %s to %s; only int to long, int, long or float to "
                     "double, a decimal to more digits, timestamp to timestamp_ns and timestamptz "
                     "to timestamptz_ns can",
                     field->name, type_text(&field->type, from), type_text(wider, to));
}

static bool holds_id(const struct field *field, int32_t id)
{
    return field->id == id || type_find_nested_id(&field->type, id);
}

/* What the table needs the field for, or NULL. */
static const char *role_of(const struct table_state *state, const struct field *field)
{
    const struct key_columns *columns = &state->columns;
    const struct metadata *metadata = state->metadata;

    for (size_t i = 0; i < columns->sort_count; i++) {
        if (state->schema->fields[columns->sort[i]].id == field->id)
            return i == columns->series_count ? "is the time column" : "is part of the key";
    }
    if (columns->ingest != COLUMN_NONE && state->schema->fields[columns->ingest].id == field->id)
        return "decides which write is the latest";
    for (size_t i = 0; i < metadata->spec_count; i++) {
        for (size_t j = 0; j < metadata->specs[i]->field_count; j++) {
            if (holds_id(field, metadata->specs[i]->fields[j].source_id))
                return "partitions the table";
        }
    }
    for (size_t i = 0; i < metadata->sort_order->field_count; i++) {
        if (holds_id(field, metadata->sort_order->fields[i].source_id))
            return "is in the table's sort order";
    }
    for (size_t i = 0; i < metadata->schema->identifier_count; i++) {
        if (holds_id(field, metadata->schema->identifier_ids[i]))
            return "identifies rows for other engines";
    }
    return NULL;
}

static varve_status drop_column(struct draft *draft, const struct place *place, varve_error *err)
{
    struct type *parent = place->parent;
    const char *role = role_of(draft->base, place->field);

    if (role)
        return error_set(err, VARVE_INVALID, "'%s' %s, and cannot be dropped", place->name, role);
    if (parent->field_count == 1)
        return error_set(err, VARVE_INVALID, "'%s' is the only column left there", place->name);
    parent->field_count--;
    memmove(place->field, place->field + 1,
            (size_t)(parent->fields + parent->field_count - place->field) * sizeof *place->field);
    return VARVE_OK;
}

static varve_status apply_change(struct draft *draft, const struct column_change *change,
                                 varve_error *err)
{
    const struct place place = find_place(&draft->schema, change->path);

    if (!place.field && (change->kind != COLUMN_ADD || place.parent->kind != TYPE_STRUCT))
        return no_such_column(&place, change->path, err);
    if (place.in_map_key)
        return error_set(err, VARVE_INVALID, "'%s' is the key of a map, or in one", change->path);
    if (place.parent->kind != TYPE_STRUCT && change->kind != COLUMN_WIDEN)
        return error_set(err, VARVE_INVALID, "'%s' is not a field of a struct", change->path);

    draft->changed = true;
    switch (change->kind) {
    case COLUMN_ADD:
        return add_column(draft, &place, change, err);
    case COLUMN_RENAME:
        place.field->name = change->new_name;
        return VARVE_OK;
    case COLUMN_COMMENT:
        place.field->doc = change->comment;
        return VARVE_OK;
    case COLUMN_WIDEN:
        return widen_column(draft, place.field, change->type, err);
    default:
        return drop_column(draft, &place, err);
    }
}

static varve_status add_missing(struct draft *draft, struct type *ours, const struct type *theirs,
                                varve_error *err)
{
    if (ours->kind != theirs->kind)
        return VARVE_OK;
    for (size_t i = ours->kind == TYPE_MAP; i < theirs->field_count; i++) {
        const struct field *field = &theirs->fields[i];
        const int found = ours->kind == TYPE_STRUCT ? type_find_name(ours, field->name) : (int)i;
        if (found < 0)
            TRY(add_field(draft, ours, field, err));
        else
            TRY(add_missing(draft, &ours->fields[found].type, &field->type, err));
    }
    return VARVE_OK;
}

/* The type for a column of `ours` that is to hold values of `theirs`; NULL if it stays. */
static const struct type *wider_type(const struct type *ours, const struct type *theirs,
                                     bool widens_sums)
{
    const bool is_whole = widens_sums && ours->kind == TYPE_DECIMAL && !ours->scale;

    if (ours->flavor || theirs->flavor || type_equal(ours, theirs))
        return NULL;
    if (type_is_timestamp(ours) && !type_is_nanoseconds(ours) && type_is_nanoseconds(theirs))
        return type_primitive(type_is_zoned(ours) ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMP_NS);
    if ((type_is_integer(ours) || is_whole) && type_is_floating(theirs))
        return type_primitive(TYPE_DOUBLE);
    return (widens_sums || ours->kind != TYPE_DECIMAL) && type_widens_to(ours, theirs) ? theirs
                                                                                       : NULL;
}

static varve_status widen_all(struct draft *draft, struct type *ours, const struct type *theirs,
                              bool widens_sums, varve_error *err)
{
    if (ours->kind != theirs->kind)
        return VARVE_OK;
    for (size_t i = ours->kind == TYPE_MAP; i < theirs->field_count; i++) {
        const struct field *given = &theirs->fields[i];
        const int found = ours->kind == TYPE_STRUCT ? type_find_name(ours, given->name) : (int)i;
        if (found < 0)
            continue;

        struct field *field = &ours->fields[found];
        const struct type *wider = wider_type(&field->type, &given->type, widens_sums);

        /* As names of series, 1.1 and 1.10 are two. */
        const bool is_key = ours == &draft->schema &&
                            name_list_has(&draft->base->contract.sort_columns, field->name);
        if (type_is_nested(&field->type))
            TRY(widen_all(draft, &field->type, &given->type, widens_sums, err));
        else if (wider && (widens_sums || !is_key || !type_is_floating(wider)))
            TRY(retype(draft, field, wider, err));
    }
    return VARVE_OK;
}

/* Whether Iceberg reads the files of the base as this field, and all within it. */
static bool is_readable_as(const struct type *base, const struct field *field)
{
    const struct field *before = type_find_nested_id(base, field->id);

    for (size_t i = 0; before && i < field->type.field_count; i++) {
        if (!is_readable_as(&before->type, &field->type.fields[i]))
            return false;
    }
    return !before || type_is_nested(&field->type) || type_widens_to(&before->type, &field->type);
}

/* Gives new ids to the other columns, and notes that in `*former`, which is NULL if there are none.
 */
static varve_status renumber(struct draft *draft, const char **former, varve_error *err)
{
    const char *text = properties_get(&draft->base->metadata->properties, PROPERTY_FORMER_IDS);

    *former = NULL;
    for (size_t i = 0; i < draft->schema.field_count; i++) {
        struct field *field = &draft->schema.fields[i];
        const int32_t old_id = field->id;

        if (is_readable_as(draft->base->schema, field))
            continue;
        type_assign_ids(&(struct type){.kind = TYPE_STRUCT, .field_count = 1, .fields = field},
                        &draft->last_id);
        text = *former = arena_format(draft->arena, "%s%s%" PRId32 ":%" PRId32, text ? text : "",
                                      text ? "," : "", old_id, field->id);
        if (!text)
            return error_no_memory(err);
    }
    return VARVE_OK;
}

int32_t columns_current_id(const struct metadata *metadata, int32_t id)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_FORMER_IDS);

    while (text && *text) {
        const size_t length = strcspn(text, ",");
        const size_t colon = strcspn(text, ":");
        int32_t from;
        int32_t to;

        if (colon < length && int32_parse(slice_of(text, colon), &from) && from == id &&
            int32_parse(slice_of(text + colon + 1, length - colon - 1), &to))
            id = to;
        text += length + (text[length] == ',');
    }
    return id;
}

/* Iceberg lets only an identity partition have the name of a column, and only of its source. Its
 * Java library holds earlier specs to that as well, whenever it loads the table. */
varve_status columns_check_partition_names(const struct metadata *metadata,
                                           const struct type *schema, varve_error *err)
{
    for (size_t i = 0; i < metadata->spec_count; i++) {
        for (size_t j = 0; j < metadata->specs[i]->field_count; j++) {
            const struct partition_field *part = &metadata->specs[i]->fields[j];
            const int found = type_find_name(schema, part->name);
            if (found < 0 || !type_find_nested_id(schema, part->source_id))
                continue;

            const enum transform_kind kind = part->transform.kind;
            if (schema->fields[found].id != part->source_id ||
                (kind != TRANSFORM_IDENTITY && kind != TRANSFORM_VOID))
                return error_set(err, VARVE_INVALID, "'%s' is the name of a partition", part->name);
        }
    }
    return VARVE_OK;
}

static varve_status plan_schema(struct draft *draft, const struct schema *schema,
                                struct update *updates, size_t *count, varve_error *err)
{
    const struct metadata *base = draft->base->metadata;
    int32_t version = base->format_version;

    if (version < 3 && draft->may_upgrade && columns_find_v3(&schema->type)) {
        version = 3;
        updates[(*count)++] = (struct update){UPDATE_UPGRADE_FORMAT_VERSION, .number = version};
    }
    TRY(columns_check_names(&schema->type, err));
    TRY(columns_check_version(&schema->type, version, err));
    TRY(columns_check_partition_names(base, &schema->type, err));
    updates[(*count)++] = (struct update){.kind = UPDATE_ADD_SCHEMA, .schema = schema};
    updates[(*count)++] = (struct update){UPDATE_SET_CURRENT_SCHEMA, .number = UPDATE_LAST_ADDED};
    return parquet_names_update(draft->arena, draft->base, &schema->type, updates, count, err);
}

static varve_status draft_columns(struct draft *draft, const struct evolution *evolution,
                                  varve_error *err)
{
    TRY(type_copy(draft->arena, draft->base->schema, &draft->schema, err));
    for (size_t i = 0; i < evolution->count; i++)
        TRY(apply_change(draft, &evolution->changes[i], err));
    if (evolution->wanted)
        TRY(add_missing(draft, &draft->schema, evolution->wanted, err));
    if (!evolution->widest)
        return VARVE_OK;
    return widen_all(draft, &draft->schema, evolution->widest, evolution->widens_sums, err);
}

/* Rows are rewritten by the names of their columns. */
static varve_status check_names_stay(const struct evolution *evolution, varve_error *err)
{
    for (size_t i = 0; i < evolution->count; i++) {
        const enum column_change_kind kind = evolution->changes[i].kind;

        if (kind == COLUMN_RENAME || kind == COLUMN_DROP)
            return error_set(err, VARVE_INVALID,
                             "a change that rewrites the table cannot also rename or drop '%s'; do "
                             "that by itself",
                             evolution->changes[i].path);
    }
    return VARVE_OK;
}

varve_status evolution_plan(struct arena *arena, const struct table_state *base,
                            const struct evolution *evolution, struct evolution_plan *out,
                            varve_error *err)
{
    struct draft draft = {base, arena, .last_id = base->metadata->last_column_id,
                          .may_upgrade = evolution->widest != NULL};
    const char *former_ids = NULL;
    struct update *updates;
    struct schema *schema;
    size_t count = 0;

    TRY(draft_columns(&draft, evolution, err));
    TRY(ARENA_NEW(arena, schema, 1, err));
    TRY(ARENA_NEW(arena, updates, 5 + CONTRACT_COLUMN_SETTINGS + LAYOUT_MOST_UPDATES, err));
    *schema = *base->metadata->schema;
    schema->type = draft.schema;
    if (draft.changed) {
        /* By the ids that the base has, so before any changes. */
        TRY(columns_follow_names(arena, base, &schema->type, updates, &count, err));
        TRY(renumber(&draft, &former_ids, err));
        TRY(plan_schema(&draft, schema, updates, &count, err));
    }
    *out = (struct evolution_plan){.schema = &schema->type, .rewrites = former_ids != NULL};
    if (former_ids || evolution->layout.series_key || evolution->layout.chunk)
        TRY(check_names_stay(evolution, err));
    if (former_ids) {
        updates[count++] =
            (struct update){UPDATE_SET_PROPERTY, .property = {PROPERTY_FORMER_IDS, former_ids}};
    }
    TRY(layout_plan(arena, base, &evolution->layout, schema, updates, &count, &out->rewrites, err));
    out->change = (struct change){.updates = updates, .update_count = count};
    return VARVE_OK;
}

varve_status evolution_commit(struct transaction *transaction, const struct table_state *base,
                              const struct evolution_plan *plan, varve_error *err)
{
    const struct metadata *metadata = base->metadata;
    const struct requirement same_schema = {REQUIRE_CURRENT_SCHEMA, .number = metadata->schema->id};
    const struct requirement same_ids = {REQUIRE_LAST_COLUMN_ID,
                                         .number = metadata->last_column_id};

    assert(!plan->rewrites);
    TRY(transaction_require(transaction, &same_schema, err));
    TRY(transaction_require(transaction, &same_ids, err));
    for (size_t i = 0; i < plan->change.update_count; i++)
        TRY(transaction_update(transaction, &plan->change.updates[i], err));
    return VARVE_OK;
}

static varve_status evolve(void *evolution, struct transaction *transaction,
                           const struct table_state *base, varve_error *err)
{
    struct evolution_plan plan;

    TRY(evolution_plan(transaction_arena(transaction), base, evolution, &plan, err));
    return evolution_commit(transaction, base, &plan, err);
}

varve_status table_evolve(struct table *table, const struct evolution *evolution, varve_error *err)
{
    return transaction_commit_hook(table, evolve, (void *)evolution, err);
}

varve_status columns_find(struct type *schema, const char *path, struct field **out,
                          varve_error *err)
{
    const struct place place = find_place(schema, path);

    *out = place.field;
    return *out ? VARVE_OK : no_such_column(&place, path, err);
}

varve_status columns_after_adding(struct arena *arena, const struct table_state *state,
                                  const struct type *columns, struct type *out, varve_error *err)
{
    struct draft draft = {state, arena, .last_id = state->metadata->last_column_id};

    TRY(type_copy(arena, state->schema, &draft.schema, err));
    TRY(add_missing(&draft, &draft.schema, columns, err));
    *out = draft.schema;
    return VARVE_OK;
}

/* Whole columns that came or went are fine: a reader by name fills in nulls or leaves them out. */
static bool is_misread_by_name(const struct type *earlier, const struct type *now)
{
    for (size_t i = 0; i < now->field_count; i++) {
        const int by_id = type_find_id(earlier, now->fields[i].id);
        if (by_id != type_find_name(earlier, now->fields[i].name))
            return true;
        if (by_id >= 0 && !type_equal(&earlier->fields[by_id].type, &now->fields[i].type))
            return true;
        if (by_id >= 0 && now->fields[i].type.field_count &&
            is_misread_by_name(&earlier->fields[by_id].type, &now->fields[i].type))
            return true;
    }
    return false;
}

bool columns_have_evolved(const struct metadata *metadata)
{
    for (size_t i = 0; i < metadata->schema_count; i++) {
        if (metadata->schemas[i] != metadata->schema &&
            is_misread_by_name(&metadata->schemas[i]->type, &metadata->schema->type))
            return true;
    }
    return false;
}
