/* From what a user asks of a rollup to its table: the user's columns, then whatever partials they
 * do not already hold. Their types follow the source's. */
#include <strings.h>

#include "base/limits.h"
#include "rollup/rollup.h"
#include "scan/aggregate/partials.h"
#include "scan/filter.h"
#include "table/settings/settings.h"

#define LONGEST_MONTH_US (31 * US_PER_DAY)

/* The settings that the definition decides, and room for the chunk. */
#define OWN_SETTINGS 5

struct design {
    struct arena *arena;
    const struct view *source;
    struct rollup_definition definition;
    struct type *schema;
    const char *bucket_name;
    const char **key_names; /* For each column of the source's series key; NULL if left out. */

    struct aggregate_call *calls;
    size_t call_count;
};

varve_status rollup_check_retention(const struct rollup_definition *definition,
                                    int64_t retention_us, varve_error *err)
{
    if (retention_us == SETTING_NONE || (definition->width_us <= retention_us &&
                                         definition->months <= retention_us / LONGEST_MONTH_US))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "the bucket is longer than the retention of %s, so its first rows would "
                     "be gone before its last arrive",
                     definition->source);
}

static varve_status design_buckets(struct design *self, const varve_rollup_options *options,
                                   varve_error *err)
{
    struct rollup_definition *definition = &self->definition;
    struct buckets checked;

    definition->width_us = options->bucket_us;
    definition->months = options->bucket_months;
    definition->origin_us = options->bucket_months ? MONTH_ORIGIN_US : BUCKET_ORIGIN_US;
    if (options->has_origin)
        definition->origin_us = options->origin_us;
    TRY(buckets_init(&checked, &self->source->time->type, definition->width_us, definition->months,
                     definition->origin_us, err));
    if (!buckets_divide_time(&checked))
        return error_set(err, VARVE_INVALID, "a rollup needs a time bucket");
    if (definition->width_us % US_PER_SECOND)
        return error_set(err, VARVE_INVALID, "a rollup's bucket is a whole number of seconds");
    return rollup_check_retention(definition, self->source->contract.retention_us, err);
}

/* Creation numbers the top-level columns from 1. */
static int32_t add_field(struct design *self, const char *name, const struct type *type)
{
    const int32_t id = (int32_t)++self->schema->field_count;

    self->schema->fields[id - 1] = (struct field){.id = id, .name = name, .type = *type};
    return id;
}

static varve_status add_bucket(struct design *self, const char *name, varve_error *err)
{
    if (self->bucket_name)
        return error_set(err, VARVE_INVALID, "a rollup has only one time bucket");
    self->bucket_name = name ? name : "bucket";
    add_field(self, self->bucket_name, &self->source->time->type);
    return VARVE_OK;
}

static varve_status add_key(struct design *self, const struct field *field, const char *name,
                            varve_error *err)
{
    const size_t position = view_find_sort_column(self->source, field);

    if (position >= self->source->key_count) {
        return error_set(err, VARVE_UNSUPPORTED,
                         "a rollup groups only by columns of the series key, and '%s' is not one",
                         field->name);
    }
    if (self->key_names[position])
        return error_set(err, VARVE_INVALID, "'%s' is grouped by twice", field->name);
    self->key_names[position] = name ? name : field->name;
    self->definition.columns[self->definition.column_count++] = (struct rollup_column){
        .id = add_field(self, self->key_names[position], &field->type),
        .source_id = field->id,
    };
    return VARVE_OK;
}

static struct rollup_input *note_input(struct design *self, const struct field *column)
{
    struct rollup_definition *definition = &self->definition;
    size_t i = 0;

    while (i < definition->input_count && definition->inputs[i].source_id != column->id)
        i++;
    definition->input_count += i == definition->input_count;
    definition->inputs[i].source_id = column->id;
    return &definition->inputs[i];
}

static void note_inputs(struct design *self, const struct expression *expression, bool as_double)
{
    const struct field *field = &expression->field;

    if (expression->op == EXPRESSION_COLUMN)
        note_input(self, field)->is_float |= field->type.kind == TYPE_FLOAT && !as_double;
    for (size_t i = 0; i < expression->argument_count; i++) {
        note_inputs(self, expression->arguments[i],
                    expression->op == EXPRESSION_CAST && field->type.kind == TYPE_DOUBLE);
    }
}

static varve_status spell(struct design *self, const struct expression *expression,
                          const char **out, varve_error *err)
{
    struct buf text = {0};

    expression_format(expression, true, &text);
    *out = text.failed ? NULL : arena_copy(self->arena, text.data, text.length);
    buf_reset(&text);
    return *out ? VARVE_OK : error_no_memory(err);
}

/* `expression` may be NULL. */
static varve_status spell_input(struct design *self, const struct expression *expression,
                                const char **out, varve_error *err)
{
    if (!expression)
        return VARVE_OK;
    note_inputs(self, expression, false);
    return spell(self, expression, out, err);
}

static varve_status add_call(struct design *self, const struct aggregate_call *call,
                             varve_error *err)
{
    struct rollup_column *column = &self->definition.columns[self->definition.column_count++];

    self->calls[self->call_count++] = *call;
    *column = (struct rollup_column){
        .id = add_field(self, call->name, aggregate_call_type(call)),
        .source_id = call->input ? call->input->id : FIELD_ID_NONE,
        .function = call->function->name,
        .argument = call->argument,
        .is_state = call->state_type != NULL,
    };
    TRY(spell_input(self, call->computed, &column->expression, err));
    return spell_input(self, call->second, &column->second, err);
}

static bool is_derived(const varve_aggregate *given)
{
    return given->function && strcasecmp(given->function, "expression") == 0;
}

/* It may read columns that come after it, so design_derived finishes it. */
static varve_status add_derived(struct design *self, const varve_aggregate *given, varve_error *err)
{
    if (!given->name || !given->column || given->argument || given->second || given->filter)
        return error_set(err, VARVE_INVALID, "an expression has its text, a name and no more");
    self->definition.columns[self->definition.column_count++] = (struct rollup_column){
        .id = add_field(self, given->name, &(struct type){0}),
        .source_id = FIELD_ID_NONE,
        .expression = given->column,
    };
    return VARVE_OK;
}

static varve_status design_derived(struct design *self, varve_error *err)
{
    struct rollup_column *columns = self->definition.columns;
    struct field *fields = self->schema->fields;
    struct type readable = {.kind = TYPE_STRUCT};

    TRY(ARENA_NEW(self->arena, readable.fields, self->schema->field_count, err));
    readable.fields[readable.field_count++] =
        fields[type_find_name(self->schema, self->bucket_name)];
    for (size_t i = 0; i < self->definition.column_count; i++) {
        if (columns[i].function || !columns[i].expression)
            readable.fields[readable.field_count++] = fields[columns[i].id - 1];
    }
    for (size_t i = 0; i < self->definition.column_count; i++) {
        const struct expression *expression;

        if (columns[i].function || !columns[i].expression)
            continue;
        TRY(expression_parse(self->arena, columns[i].expression, &readable, &expression, err));
        TRY(spell(self, expression, &columns[i].expression, err));
        fields[columns[i].id - 1].type = expression->field.type;
    }
    return VARVE_OK;
}

static varve_status add_aggregate(struct design *self, const varve_aggregate *given,
                                  varve_error *err)
{
    struct aggregate_call call;

    TRY(aggregate_call_from_public(self->arena, self->source, given, &call, err));
    if (!given->name && given->column && type_find_name(self->source->schema, given->column) < 0)
        return error_set(err, VARVE_INVALID, "%s(%s) needs a name", given->function, given->column);
    if (call.function->absorb || call.function->member_count)
        return add_call(self, &call, err);
    return error_set(err, VARVE_UNSUPPORTED, "%s cannot be merged from bucket to bucket%s",
                     call.second ? given->function : "a median or other exact quantile",
                     call.second ? " unless it is by time" : "; approx_quantile can");
}

static varve_status add_given(struct design *self, const varve_aggregate *given, varve_error *err)
{
    const struct field *field;

    if (given->function)
        return is_derived(given) ? add_derived(self, given, err) : add_aggregate(self, given, err);
    TRY(view_find_column(self->source, given->column, &field, err));
    if (field == self->source->time)
        return add_bucket(self, given->name, err);
    return add_key(self, field, given->name, err);
}

static varve_status add_partials(struct design *self, const struct aggregate_call *call,
                                 varve_error *err)
{
    struct aggregate_call partials[MAX_PARTIALS];
    size_t count;

    TRY(partials_list(self->arena, call, partials, &count, err));
    for (struct aggregate_call *partial = partials; partial < partials + count; partial++) {
        if (partials_find(self->calls, self->call_count, partial) < self->call_count)
            continue;
        partial->name = arena_format(self->arena, "_%s_%s", call->name,
                                     partial->state_type ? "state" : partial->function->name);
        if (!partial->name)
            return error_no_memory(err);
        TRY(add_call(self, partial, err));
    }
    return VARVE_OK;
}

static varve_status check_calls(const struct design *self, varve_error *err)
{
    const struct view *source = self->source;

    if (self->call_count == 0)
        return error_set(err, VARVE_INVALID, "a rollup needs at least one aggregate");
    for (size_t i = 0; i < self->call_count; i++) {
        const struct aggregate_function *function = self->calls[i].function;

        for (size_t key = 0; function->needs_one_series && key < source->key_count; key++) {
            if (!self->key_names[key]) {
                return error_set(err, VARVE_UNSUPPORTED,
                                 "%s follows one series, so the rollup must also group by '%s'",
                                 function->name, source->sort_columns[key]->name);
            }
        }
    }
    return VARVE_OK;
}

static varve_status design_columns(struct design *self, const varve_rollup_options *options,
                                   varve_error *err)
{
    const size_t room = (1 + MAX_PARTIALS) * options->column_count + 1;
    bool names_time = false;

    if (options->column_count > LIMIT_COLUMNS)
        return error_set(err, VARVE_LIMIT, "a table has at most %d columns", LIMIT_COLUMNS);
    TRY(ARENA_NEW(self->arena, self->schema, 1, err));
    TRY(ARENA_NEW(self->arena, self->schema->fields, room, err));
    TRY(ARENA_NEW(self->arena, self->definition.columns, room, err));
    TRY(ARENA_NEW(self->arena, self->calls, room, err));
    TRY(ARENA_NEW(self->arena, self->key_names, self->source->key_count, err));
    self->schema->kind = TYPE_STRUCT;

    for (size_t i = 0; i < options->column_count; i++) {
        const varve_aggregate *given = &options->columns[i];
        names_time |= !given->function && given->column &&
                      strcmp(given->column, self->source->time->name) == 0;
    }
    if (!names_time)
        TRY(add_bucket(self, NULL, err));
    for (size_t i = 0; i < options->column_count; i++)
        TRY(add_given(self, &options->columns[i], err));
    TRY(check_calls(self, err));
    TRY(design_derived(self, err));

    const size_t given_calls = self->call_count;
    for (size_t i = 0; i < given_calls; i++)
        TRY(add_partials(self, &self->calls[i], err));
    return VARVE_OK;
}

static void note_filter(struct design *self, const struct predicate *filter)
{
    if (filter->op == PREDICATE_EXPRESSION)
        note_inputs(self, filter->expression, false);
    else if (predicate_is_leaf(filter))
        note_input(self, filter->field);
    for (size_t i = 0; i < filter->child_count; i++)
        note_filter(self, &filter->children[i]);
}

static varve_status design_filter(struct design *self, const varve_filter *given, varve_error *err)
{
    struct predicate filter;
    struct predicate stored;

    TRY(filter_bind(self->source, given, self->arena, &filter, err));
    TRY(predicate_conjoin(self->arena, &filter, 1, &stored, err));
    if (predicate_is_true(&stored))
        return VARVE_OK;
    note_filter(self, &stored);
    TRY(rollup_filter_encode(self->arena, &stored, &self->definition.filter, err));

    /* Not every value has a text. */
    return rollup_filter_decode(self->arena, self->definition.filter, self->source, &stored, err);
}

/* In the source's order, which prunes the same queries. */
static varve_status join_keys(const struct design *self, const char **out, varve_error *err)
{
    *out = NULL;
    for (size_t i = 0; i < self->source->key_count; i++) {
        const char *name = self->key_names[i];

        if (!name)
            continue;
        if (strchr(name, ','))
            return error_set(err, VARVE_INVALID, "the name of a key cannot hold a comma: %s", name);
        *out = *out ? arena_format(self->arena, "%s,%s", *out, name) : name;
        if (!*out)
            return error_no_memory(err);
    }
    return VARVE_OK;
}

static varve_status read_setting(varve_property given, varve_property *out, varve_error *err)
{
    const struct setting *setting;

    TRY(property_check_text(given.name, given.value, err));
    *out = given;
    if (strcasecmp(given.name, "refresh_interval") == 0 ||
        strcasecmp(given.name, "refresh-interval") == 0)
        out->name = "rollup-refresh-interval";
    if (setting_is_foreign(out->name))
        return VARVE_OK;
    TRY(setting_lookup(out->name, &setting, err));
    if ((setting->scope == SCOPE_CREATION || setting->scope == SCOPE_HINT) &&
        !SETTING_IS(setting, chunk))
        return error_set(err, VARVE_INVALID, "a rollup's %s cannot be chosen", setting->name);
    return VARVE_OK;
}

static varve_status design_settings(const struct design *self, const varve_rollup_options *options,
                                    struct table_definition *out, varve_error *err)
{
    const bool is_fine = self->definition.width_us && self->definition.width_us < US_PER_HOUR;
    varve_property *settings;
    const char *keys;
    size_t count = 0;

    TRY(join_keys(self, &keys, err));
    TRY(ARENA_NEW(self->arena, settings, OWN_SETTINGS + options->setting_count, err));
    settings[count++] = (varve_property){"time-column", self->bucket_name};
    settings[count++] = (varve_property){"series-key", keys};
    settings[count++] = (varve_property){"dedup", "none"};
    settings[count++] = (varve_property){"ingest-time", "false"};
    settings[count++] = (varve_property){"chunk", is_fine ? "day" : "month"};
    for (size_t i = 0; i < options->setting_count; i++)
        TRY(read_setting(options->settings[i], &settings[count++], err));
    out->settings = settings;
    out->setting_count = count;
    return VARVE_OK;
}

static varve_status store_definition(const struct design *self, struct table_definition *out,
                                     varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    varve_property *property;

    TRY(ARENA_NEW(self->arena, property, 1, err));
    rollup_definition_put_json(&self->definition, &json);
    property->name = PROPERTY_ROLLUP;
    property->value = text.failed ? NULL : arena_copy(self->arena, text.data, text.length);
    buf_reset(&text);
    out->managed = (struct properties){property, 1};
    return property->value ? VARVE_OK : error_no_memory(err);
}

varve_status rollup_design(struct arena *arena, const struct view *source, const char *source_name,
                           const varve_rollup_options *options, struct table_definition *out,
                           varve_error *err)
{
    struct design self = {.arena = arena, .source = source};

    *out = (struct table_definition){0};
    TRY(view_check_time_series(source, "rollups", err));
    if (is_rollup(source->metadata)) {
        return error_set(err, VARVE_UNSUPPORTED,
                         "%s is a rollup itself; roll up its source instead", source_name);
    }

    self.definition.source = source_name;
    self.definition.source_uuid = source->metadata->uuid;
    self.definition.source_time_id = source->time->id;
    TRY(design_buckets(&self, options, err));
    TRY(ARENA_NEW(arena, self.definition.inputs, source->schema->field_count, err));
    TRY(design_filter(&self, options->filter, err));
    TRY(design_columns(&self, options, err));
    out->schema = self.schema;
    TRY(design_settings(&self, options, out, err));
    return store_definition(&self, out, err);
}
