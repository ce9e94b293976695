#include "table/definition.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "table/columns.h"
#include "table/features.h"
#include "table/layout.h"
#include "table/settings/settings.h"

/* What the settings say, before creation fills in what they leave open. */
struct request {
    struct contract contract;
    struct creation_hints hints;
    bool *given; /* By position in settings_list. */
    bool wants_dedup;
    bool refuses_dedup;
    bool names_rule;
};

/* `dedup` takes a rule as well as a truth value. */
static varve_status read_dedup(const struct setting *setting, const char *text,
                               struct request *request, varve_error *err)
{
    const struct setting *rule = setting_find("dedup-rule");
    struct contract parsed = {0};

    if (SETTING_IS(setting, dedup) &&
        setting_parse(setting, text, NULL, &parsed, NULL) == VARVE_OK) {
        request->wants_dedup |= parsed.dedup;
        request->refuses_dedup |= !parsed.dedup;
        return VARVE_OK;
    }
    if (setting_parse(rule, text, NULL, &parsed, NULL) != VARVE_OK)
        return error_set(err, VARVE_INVALID, "%s must be last, first, merge or none, not \"%s\"",
                         setting->name, text);
    if (request->names_rule && parsed.dedup_rule != request->contract.dedup_rule)
        return error_set(err, VARVE_INVALID, "dedup and dedup-rule name different rules");
    request->contract.dedup_rule = parsed.dedup_rule;
    request->names_rule = true;
    request->wants_dedup = true;
    return VARVE_OK;
}

static varve_status read_setting(struct arena *arena, const struct setting *setting,
                                 const char *text, struct request *request, varve_error *err)
{
    const bool is_rule = SETTING_IS(setting, dedup) || SETTING_IS(setting, dedup_rule);

    if (setting->scope == SCOPE_HINT)
        return setting_parse(setting, text, NULL, &request->hints, err);
    if ((is_rule || SETTING_IS(setting, dedup_key)) && setting_text_is_none(text)) {
        request->refuses_dedup = true;
        return VARVE_OK;
    }
    if (is_rule)
        return read_dedup(setting, text, request, err);
    TRY(setting_parse(setting, text, arena, &request->contract, err));
    request->wants_dedup |= request->contract.dedup_key.count > 0;
    return VARVE_OK;
}

static varve_status read_settings(struct arena *arena, const varve_property *given, size_t count,
                                  struct request *request, varve_error *err)
{
    size_t known_count;
    const struct setting *known = settings_list(&known_count);

    *request = (struct request){0};
    TRY(ARENA_NEW(arena, request->given, known_count, err));
    settings_set_defaults(SCOPE_CREATION, &request->contract);
    settings_set_defaults(SCOPE_TABLE, &request->contract);
    settings_set_defaults(SCOPE_SESSION, &request->contract);
    settings_set_defaults(SCOPE_HINT, &request->hints);

    /* Backwards, so that only the last mention of a setting counts. */
    for (size_t i = count; i-- > 0;) {
        const struct setting *setting;

        TRY(property_check_text(given[i].name, given[i].value, err));
        if (setting_is_foreign(given[i].name))
            continue;
        TRY(setting_lookup(given[i].name, &setting, err));
        if (setting->scope == SCOPE_MANAGED || setting->scope == SCOPE_LAKE)
            return setting_refuse(setting, "on a table", err);
        if (!given[i].value || request->given[setting - known])
            continue;
        request->given[setting - known] = true;
        TRY(read_setting(arena, setting, given[i].value, request, err));
    }
    if (request->wants_dedup && request->refuses_dedup)
        return error_set(err, VARVE_INVALID,
                         "dedup, dedup-rule and dedup-key disagree on whether there is dedup");
    request->contract.dedup = request->wants_dedup;
    return VARVE_OK;
}

static bool was_given(const struct request *request, const char *name)
{
    size_t count;

    return request->given[setting_find(name) - settings_list(&count)];
}

/* Retention drops whole chunks, so a chunk that we choose is not much longer than it. */
static enum chunk choose_chunk(const struct request *request)
{
    const int64_t retention_us = request->contract.retention_us;
    const int64_t rows_per_day = request->hints.rows_per_day;
    enum chunk chunk =
        rows_per_day == SETTING_NONE ? CHUNK_DAY : chunk_for_volume((double)rows_per_day);

    if (retention_us != SETTING_NONE && retention_us < 3 * 365 * US_PER_DAY)
        chunk = MIN(chunk, retention_us < 90 * US_PER_DAY ? CHUNK_DAY : CHUNK_MONTH);
    return chunk;
}

static varve_status check_plain(const struct request *request, varve_error *err)
{
    const struct contract *contract = &request->contract;
    const struct {
        bool is_set;
        const char *name;
    } needs_time[] = {
        {contract->series_key.count > 0, "series-key"},
        {contract->chunk != CHUNK_NONE, "chunk-interval"},
        {request->wants_dedup, "dedup"},
        {contract->ingest_time_column != NULL, "ingest-time-column"},
    };

    for (size_t i = 0; i < COUNT_OF(needs_time); i++) {
        if (needs_time[i].is_set)
            return error_set(err, VARVE_INVALID, "%s needs a time column", needs_time[i].name);
    }
    return VARVE_OK;
}

static varve_status complete_contract(struct arena *arena, struct request *request,
                                      varve_error *err)
{
    struct contract *contract = &request->contract;

    if (!contract->time_column) {
        TRY(check_plain(request, err));
    } else if (contract->primary_key.count) {
        return error_set(err, VARVE_INVALID,
                         "a primary key is for a table without a time column; in a time series, "
                         "series-key, the time and dedup-key identify a row");
    } else {
        if (contract->chunk == CHUNK_NONE)
            contract->chunk = choose_chunk(request);
        if (!request->wants_dedup && !request->refuses_dedup)
            contract->dedup = contract->series_key.count > 0;
        if (!was_given(request, "dedup-assumed"))
            contract->dedup_assumed =
                contract->dedup && !request->names_rule && !was_given(request, "dedup");
        if (!request->hints.ingest_time)
            contract->ingest_time_column = NULL;
        else if (!was_given(request, "ingest-time-column"))
            contract->ingest_time_column = INGEST_COLUMN_NAME;
    }
    if (contract->buckets != SETTING_NONE && !contract->series_key.count)
        return error_set(err, VARVE_INVALID, "buckets needs a series key");
    return contract_derive(arena, contract, err);
}

/* A column that stays as it was keeps its id, and with that its name in Parquet files. */
static void keep_ids(struct type *schema, const struct type *old)
{
    for (struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++) {
        const int before = type_find_name(old, field->name);

        if (before >= 0 && !type_is_nested(&field->type) &&
            type_equal(&field->type, &old->fields[before].type))
            field->id = old->fields[before].id;
    }
}

static varve_status design_primary_key(struct arena *arena, struct table_design *design,
                                       varve_error *err)
{
    const struct name_list *key = &design->contract.primary_key;
    struct type *schema = &design->schema.type;
    int32_t *ids;

    TRY(ARENA_NEW(arena, ids, key->count, err));
    for (size_t i = 0; i < key->count; i++) {
        struct field *field = &schema->fields[type_find_name(schema, key->names[i])];

        if (name_list_has(&(struct name_list){key->names, i}, field->name))
            return error_set(err, VARVE_INVALID, "primary-key names \"%s\" twice", field->name);
        if (type_is_floating(&field->type))
            return error_set(err, VARVE_INVALID,
                             "Iceberg allows no float or double in a primary key, such as \"%s\"",
                             field->name);
        field->required = true;
        ids[i] = field->id;
    }
    design->schema.identifier_ids = ids;
    design->schema.identifier_count = key->count;
    return VARVE_OK;
}

static varve_status design_schema(struct arena *arena, const struct table_definition *definition,
                                  struct table_design *design, varve_error *err)
{
    const struct contract *contract = &design->contract;
    const char *ingest = contract->ingest_time_column;
    struct type *schema = &design->schema.type;
    const struct type *given = definition->schema;
    int32_t last_id = definition->replaces ? definition->replaces->last_column_id : 0;

    if (!given || given->kind != TYPE_STRUCT || !given->field_count)
        return error_set(err, VARVE_INVALID, "a table needs at least one column");
    *schema = (struct type){.kind = TYPE_STRUCT};
    TRY(ARENA_NEW(arena, schema->fields, given->field_count + 1, err));
    for (size_t i = 0; i < given->field_count; i++)
        TRY(column_copy(arena, &given->fields[i], &schema->fields[schema->field_count++], err));
    if (ingest && type_find_name(schema, ingest) == COLUMN_NONE)
        schema->fields[schema->field_count++] =
            (struct field){.name = ingest, .type.kind = TYPE_TIMESTAMPTZ};
    TRY(columns_check_names(schema, err));
    TRY(columns_check_contract(schema, contract, err));

    if (contract->time_column)
        schema->fields[type_find_name(schema, contract->time_column)].required = true;
    if (ingest)
        schema->fields[type_find_name(schema, ingest)].required = true;
    type_assign_ids(schema, &last_id);
    if (definition->replaces)
        keep_ids(schema, &definition->replaces->schema->type);
    return design_primary_key(arena, design, err);
}

static varve_status choose_version(struct arena *arena, struct request *request,
                                   struct table_design *design, varve_error *err)
{
    const struct field *needy = columns_find_v3(&design->schema.type);
    int64_t *version = &request->hints.iceberg_version;

    if (*version == SETTING_NONE)
        *version = needy ? 3 : 2;
    TRY(columns_check_version(&design->schema.type, (int32_t)*version, err));

    const struct holdings holdings = {
        .contract = &design->contract, .is_v3 = *version == 3, .row_ids = *version == 3};
    return features_compute(arena, &holdings, &design->contract, err);
}

static varve_status add_partition_field(struct arena *arena, const char *column, const char *suffix,
                                        struct transform transform, struct table_design *design,
                                        struct partition_field *fields, varve_error *err)
{
    const struct type *schema = &design->schema.type;
    const struct field *source = &schema->fields[type_find_name(schema, column)];
    const char *name = arena_format(arena, "%s_%s", column, suffix);
    char text[TYPE_TEXT_SIZE];

    if (!transform_accepts(transform, &source->type))
        return error_set(err, VARVE_INVALID, "the %s column \"%s\" cannot be partitioned by %s",
                         type_text(&source->type, text), column, suffix);
    /* Iceberg does not let a partition field share a column's name. */
    while (name && type_find_name(schema, name) != COLUMN_NONE)
        name = arena_format(arena, "%s_", name);
    if (!name)
        return error_no_memory(err);
    fields[design->spec.field_count++] =
        (struct partition_field){.source_id = source->id, .name = name, .transform = transform};
    return VARVE_OK;
}

static varve_status design_layout(struct arena *arena, struct table_design *design,
                                  varve_error *err)
{
    const struct contract *contract = &design->contract;
    const struct type *schema = &design->schema.type;
    const char *chunk = chunk_name(contract->chunk);
    struct partition_field *partition;
    struct sort_field *sort;

    TRY(ARENA_NEW(arena, partition, 2, err));
    TRY(add_partition_field(arena, contract->time_column, chunk, transform_parse(chunk), design,
                            partition, err));
    if (contract->buckets != SETTING_NONE)
        TRY(add_partition_field(arena, contract->series_key.names[0], "bucket",
                                (struct transform){TRANSFORM_BUCKET, (int32_t)contract->buckets},
                                design, partition, err));
    design->spec.fields = partition;

    TRY(ARENA_NEW(arena, sort, contract->sort_columns.count, err));
    for (size_t i = 0; i < contract->sort_columns.count; i++)
        sort[i].source_id =
            schema->fields[type_find_name(schema, contract->sort_columns.names[i])].id;
    design->sort_order.fields = sort;
    design->sort_order.field_count = contract->sort_columns.count;
    return VARVE_OK;
}

/* Defaults are left out, so that a table follows them as they improve. What defines it is not. */
static bool is_stored(const struct setting *setting, const struct contract *contract, bool given)
{
    if (SETTING_IS(setting, dedup))
        return contract->time_column != NULL;
    if (SETTING_IS(setting, dedup_rule) || SETTING_IS(setting, dedup_key))
        return name_list_has(&contract->reader_features, setting->name);
    if (SETTING_IS(setting, dedup_assumed))
        return contract->dedup_assumed;
    if (SETTING_IS(setting, primary_key))
        return false;
    if (SETTING_IS(setting, storage_format))
        return given;
    if (setting->scope == SCOPE_CREATION || setting->scope == SCOPE_MANAGED)
        return true;
    return setting_in_contract(setting) && (given || SETTING_IS(setting, compression));
}

static struct update set_property(const char *name, const char *value)
{
    return (struct update){.kind = UPDATE_SET_PROPERTY, .property = {name, value}};
}

static varve_status design_change(struct arena *arena, const struct table_definition *definition,
                                  const struct request *request, struct table_design *design,
                                  varve_error *err)
{
    size_t known_count;
    const struct setting *known = settings_list(&known_count);
    struct update *updates;
    size_t count = 0;

    TRY(ARENA_NEW(arena, updates,
                  6 + known_count + definition->setting_count + definition->managed.count, err));
    if (request->hints.iceberg_version == 3)
        updates[count++] = (struct update){.kind = UPDATE_UPGRADE_FORMAT_VERSION, .number = 3};
    updates[count++] = (struct update){.kind = UPDATE_ADD_SCHEMA, .schema = &design->schema};
    if (design->contract.time_column) {
        updates[count++] = (struct update){.kind = UPDATE_ADD_SPEC, .spec = &design->spec};
        updates[count++] =
            (struct update){.kind = UPDATE_ADD_SORT_ORDER, .sort_order = &design->sort_order};
    }
    updates[count++] = set_property("write.format.default", "parquet");
    updates[count++] = set_property("write.metadata.previous-versions-max", "20");
    for (size_t i = 0; i < known_count; i++) {
        const char *text = NULL;

        if (is_stored(&known[i], &design->contract, request->given[i]))
            TRY(setting_text(&known[i], &design->contract, arena, &text, err));
        if (text)
            updates[count++] = set_property(known[i].property, text);
    }
    for (size_t i = 0; i < definition->setting_count; i++) {
        const varve_property *property = &definition->settings[i];

        if (property->value && setting_is_foreign(property->name))
            updates[count++] = set_property(property->name, property->value);
    }
    for (size_t i = 0; i < definition->managed.count; i++) {
        const varve_property *property = &definition->managed.items[i];

        updates[count++] = set_property(property->name, property->value);
    }
    design->change = (struct change){.updates = updates, .update_count = count};
    return VARVE_OK;
}

varve_status definition_resolve(struct arena *arena, const struct table_definition *definition,
                                struct table_design *out, varve_error *err)
{
    struct request request;

    *out = (struct table_design){0};
    TRY(read_settings(arena, definition->settings, definition->setting_count, &request, err));
    TRY(complete_contract(arena, &request, err));
    out->contract = request.contract;
    TRY(design_schema(arena, definition, out, err));
    TRY(choose_version(arena, &request, out, err));
    if (out->contract.time_column)
        TRY(design_layout(arena, out, err));
    return design_change(arena, definition, &request, out, err);
}

bool definition_asks_for_v3(const struct table_definition *definition)
{
    const struct setting *version = setting_find("iceberg-version");
    struct creation_hints hints = {0};

    for (size_t i = 0; i < definition->setting_count; i++) {
        const varve_property *given = &definition->settings[i];

        if (given->name && given->value && setting_find(given->name) == version)
            status_ignore(setting_parse(version, given->value, NULL, &hints, NULL));
    }
    return hints.iceberg_version == 3;
}

static varve_status check_same(struct arena *arena, const struct setting *setting,
                               const struct contract *wanted, const struct contract *actual,
                               varve_error *err)
{
    const char *wanted_text;
    const char *actual_text;

    TRY(setting_text(setting, wanted, arena, &wanted_text, err));
    TRY(setting_text(setting, actual, arena, &actual_text, err));
    wanted_text = wanted_text ? wanted_text : "none";
    actual_text = actual_text ? actual_text : "none";
    if (strcmp(wanted_text, actual_text) == 0)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the table exists with %s = %s, not %s%s", setting->name,
                     actual_text, wanted_text,
                     setting->scope == SCOPE_CREATION ? "" : "; alter it first");
}

static varve_status check_agrees(struct arena *arena, const struct contract *actual,
                                 struct request *request, varve_error *err)
{
    struct contract *wanted = &request->contract;
    size_t count;
    const struct setting *known = settings_list(&count);
    const bool names_dedup = request->wants_dedup || request->refuses_dedup;

    /* What is left unsaid is taken from the table, so that the derived fields can be compared. */
    if (!was_given(request, "time-column"))
        wanted->time_column = actual->time_column;
    if (!was_given(request, "series-key"))
        wanted->series_key = actual->series_key;
    if (!names_dedup)
        wanted->dedup = actual->dedup;
    if (!request->hints.ingest_time)
        wanted->ingest_time_column = NULL;
    if (!wanted->time_column)
        TRY(check_plain(request, err));
    TRY(contract_derive(arena, wanted, err));

    for (const struct setting *setting = known; setting < known + count; setting++) {
        const bool is_named =
            request->given[setting - known] || (SETTING_IS(setting, dedup) && names_dedup) ||
            (SETTING_IS(setting, dedup_rule) && request->names_rule) ||
            (SETTING_IS(setting, ingest_time_column) && !request->hints.ingest_time);

        if (is_named && setting_in_contract(setting))
            TRY(check_same(arena, setting, wanted, actual, err));
    }
    return VARVE_OK;
}

/* Whoever made the table may not know of the tags that its key has gained since. */
static void allow_later_keys(const struct table_state *state, struct name_list *wanted)
{
    const struct name_list *actual = &state->contract.series_key;

    for (size_t i = 0; i < actual->count; i++) {
        if (i < wanted->count ? strcmp(wanted->names[i], actual->names[i]) != 0
                              : !layout_is_later_key(state, actual->names[i]))
            return;
    }
    if (wanted->count < actual->count)
        *wanted = *actual;
}

varve_status definition_check_agrees(const struct table_state *state,
                                     const varve_property *settings, size_t count, varve_error *err)
{
    struct arena arena = {0};
    struct request request;
    varve_status rc = read_settings(&arena, settings, count, &request, err);

    if (rc == VARVE_OK) {
        allow_later_keys(state, &request.contract.series_key);
        rc = check_agrees(&arena, &state->contract, &request, err);
    }
    arena_reset(&arena);
    return rc;
}

static bool identifies_rows(const struct setting *setting)
{
    return SETTING_IS(setting, time_column) || SETTING_IS(setting, series_key) ||
           SETTING_IS(setting, dedup_key) || SETTING_IS(setting, dedup) ||
           SETTING_IS(setting, dedup_rule) || SETTING_IS(setting, primary_key);
}

varve_status definition_check_keys(const struct table_state *state, const varve_property *settings,
                                   size_t count, varve_error *err)
{
    varve_property *keys;
    size_t key_count = 0;

    TRY(MEM_NEW(keys, count, err));
    for (size_t i = 0; i < count; i++) {
        const struct setting *setting = settings[i].name ? setting_find(settings[i].name) : NULL;

        if (setting && identifies_rows(setting))
            keys[key_count++] = settings[i];
    }

    const varve_status rc = definition_check_agrees(state, keys, key_count, err);
    mem_free(keys);
    return rc;
}

/* The usual shapes of table, to start from. */

#define MOST_COLUMNS 6
#define MOST_SETTINGS 3

struct shape {
    const char *name;
    struct {
        const char *name;
        enum type_kind kind;
        bool is_example; /* Left out when the user gives columns. */
    } columns[MOST_COLUMNS];
    varve_property settings[MOST_SETTINGS];
};

static const struct shape templates[] = {
    {"narrow",
     {{"device_id", TYPE_STRING, false},
      {"metric", TYPE_STRING, false},
      {"ts", TYPE_TIMESTAMPTZ, false},
      {"value", TYPE_DOUBLE, false},
      {"quality", TYPE_INT, false}},
     {{"time-column", "ts"}, {"series-key", "device_id,metric"}}},
    {"wide",
     {{"device_id", TYPE_STRING, false},
      {"ts", TYPE_TIMESTAMPTZ, false},
      {"temperature", TYPE_DOUBLE, true},
      {"pressure", TYPE_DOUBLE, true},
      {"humidity", TYPE_DOUBLE, true}},
     {{"time-column", "ts"}, {"series-key", "device_id"}}},
    /* Two events may share an instant, so neither replaces the other. */
    {"event",
     {{"device_id", TYPE_STRING, false},
      {"event_type", TYPE_STRING, false},
      {"ts", TYPE_TIMESTAMPTZ, false},
      {"severity", TYPE_INT, false},
      {"message", TYPE_STRING, false},
      {"payload", TYPE_STRING, false}},
     {{"time-column", "ts"}, {"series-key", "device_id,event_type"}, {"dedup", "none"}}},
    {"dimension",
     {{"device_id", TYPE_STRING, false},
      {"name", TYPE_STRING, true},
      {"site", TYPE_STRING, true},
      {"line", TYPE_STRING, true},
      {"model", TYPE_STRING, true}},
     {{NULL, NULL}}},
};

static varve_status apply_columns(struct arena *arena, const struct shape *shape,
                                  struct table_definition *definition, varve_error *err)
{
    const struct type none = {.kind = TYPE_STRUCT};
    const struct type *given = definition->schema ? definition->schema : &none;
    struct type *schema;

    TRY(ARENA_NEW(arena, schema, 1, err));
    TRY(ARENA_NEW(arena, schema->fields, MOST_COLUMNS + given->field_count, err));
    schema->kind = TYPE_STRUCT;
    for (size_t i = 0; i < MOST_COLUMNS && shape->columns[i].name; i++) {
        if (!shape->columns[i].is_example || !given->field_count)
            schema->fields[schema->field_count++] =
                (struct field){.name = shape->columns[i].name, .type.kind = shape->columns[i].kind};
    }

    const struct type own = *schema;
    const int payload = type_find_name(&own, "payload");

    if (payload >= 0 && definition_asks_for_v3(definition))
        own.fields[payload].type = (struct type){.kind = TYPE_BINARY, .flavor = FLAVOR_VARIANT};

    for (size_t i = 0; i < given->field_count; i++) {
        const int position = type_find_name(&own, given->fields[i].name);

        schema->fields[position < 0 ? schema->field_count++ : (size_t)position] = given->fields[i];
    }
    definition->schema = schema;
    return VARVE_OK;
}

static bool speaks_of_dedup(const struct table_definition *definition)
{
    for (size_t i = 0; i < definition->setting_count; i++) {
        const char *name = definition->settings[i].name;
        const struct setting *setting = name ? setting_find(name) : NULL;

        if (setting && (SETTING_IS(setting, dedup_rule) || SETTING_IS(setting, dedup_key)))
            return true;
    }
    return false;
}

static varve_status apply_settings(struct arena *arena, const struct shape *shape,
                                   struct table_definition *definition, varve_error *err)
{
    varve_property *settings;
    size_t count = 0;

    TRY(ARENA_NEW(arena, settings, MOST_SETTINGS + definition->setting_count, err));
    for (size_t i = 0; i < MOST_SETTINGS && shape->settings[i].name; i++) {
        if (strcmp(shape->settings[i].name, "dedup") != 0 || !speaks_of_dedup(definition))
            settings[count++] = shape->settings[i];
    }
    for (size_t i = 0; i < definition->setting_count; i++)
        settings[count++] = definition->settings[i];
    definition->settings = settings;
    definition->setting_count = count;
    return VARVE_OK;
}

varve_status definition_apply_template(struct arena *arena, const char *name,
                                       struct table_definition *definition, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(templates); i++) {
        if (ascii_is_word(slice_of_text(name), templates[i].name)) {
            TRY(apply_columns(arena, &templates[i], definition, err));
            return apply_settings(arena, &templates[i], definition, err);
        }
    }
    return error_set(err, VARVE_INVALID,
                     "the template must be narrow, wide, event or dimension, not \"%s\"", name);
}
