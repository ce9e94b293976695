/* The arguments of varve_scan, and the read and the columns that they stand for. */
#include "sql/scan/binding.h"

#include <jansson.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "sql/scan/call.h"
#include "sql/scan/changes.h"
#include "sql/scan/windows.h"

enum argument {
    ARGUMENT_TABLE,
    ARGUMENT_MODE,
    ARGUMENT_COLUMNS,    /* JSON names: those not to be null, or to group by. */
    ARGUMENT_AGGREGATES, /* JSON names: a function, its column or "", its argument or "", and so on.
                          */
    ARGUMENT_WINDOWS,    /* JSON texts; see windows.h. */
    ARGUMENT_PARTIAL_GROUPS, /* Any number allows them. */
    ARGUMENT_NEWEST,
    ARGUMENT_ENDS, /* JSON; see ends.h. */
    ARGUMENT_BUCKET,
    ARGUMENT_ORIGIN,
    ARGUMENT_ZONE,
    ARGUMENT_UNIT,
    ARGUMENT_MODERN, /* Any number; see time_grain.h. */
    ARGUMENT_AT_VERSION,
    ARGUMENT_AT_TIME,   /* In microseconds. */
    ARGUMENT_LINEAGE,   /* Any number adds the columns of row lineage. */
    ARGUMENT_ORDERED,   /* Any number adds ORDER_COLUMN. */
    ARGUMENT_ANY_ORDER, /* Any number lets rows come in any order. */
    ARGUMENT_SINCE,
    ARGUMENT_UNTIL,
    ARGUMENT_COUNT
};

static const struct {
    const char *name;
    DUCKDB_V2_LOGICAL_TYPE_ID type;
} arguments[ARGUMENT_COUNT] = {
    [ARGUMENT_TABLE] = {"name", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_MODE] = {"mode", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_COLUMNS] = {"column_names", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_AGGREGATES] = {"aggregates", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_WINDOWS] = {"windows", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_PARTIAL_GROUPS] = {"partial_groups", DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT},
    [ARGUMENT_NEWEST] = {"newest", DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT},
    [ARGUMENT_ENDS] = {"ends", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_BUCKET] = {"bucket", DUCKDB_V2_LOGICAL_TYPE_ID_INTERVAL},
    [ARGUMENT_ORIGIN] = {"origin", DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_TZ},
    [ARGUMENT_ZONE] = {"zone", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_UNIT] = {"unit", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_MODERN] = {"modern", DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT},
    [ARGUMENT_LINEAGE] = {"lineage", DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT},
    [ARGUMENT_ANY_ORDER] = {"any_order", DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT},
    [ARGUMENT_ORDERED] = {"ordered", DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT},
    [ARGUMENT_AT_VERSION] = {"at_version", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_AT_TIME] = {"at_time", DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT},
    [ARGUMENT_SINCE] = {"since", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
    [ARGUMENT_UNTIL] = {"until", DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR},
};

const char *read_mode_name(enum read_mode mode)
{
    static const char *const names[READ_MODE_COUNT] = {
        [READ_ALL] = "scan",
        [READ_LATEST] = "latest",
        [READ_LATEST_WHERE] = "last-values",
        [READ_GROUPED_WHERE] = "aggregate",
        [READ_TO_CHANGE] = "change",
        [READ_WINDOW_WHERE] = "window",
        [READ_PROBED_WHERE] = "as-of matches",
        [READ_ASOF_WHERE] = "as-of",
        [READ_CHANGES] = "changes",
        [READ_SPANS] = "spans",
    };

    return names[mode];
}

static varve_status declare_argument(duck_factory factory,
                                     duckdb_v2_function_signature_handle signature,
                                     enum argument which, varve_error *err)
{
    duck_value absent = NULL;
    duck_type type = NULL;
    varve_status rc;

    TRY_DONE(duck_null_value(factory, arguments[which].type, &absent, err));
    TRY_DONE(DUCK(err, value_get_logical_type, absent, &type));
    rc = DUCK(err, function_signature_add_parameter, signature, DUCK_TEXT(arguments[which].name),
              type, absent, DUCKDB_V2_FUNCTION_PARAMETER_KIND_NAMED_ONLY);
done:
    duckdb_v2_logical_type_destroy(&type);
    duckdb_v2_value_destroy(&absent);
    return rc;
}

varve_status binding_declare_arguments(duck_factory factory,
                                       duckdb_v2_function_signature_handle signature,
                                       varve_error *err)
{
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        TRY(declare_argument(factory, signature, i, err));
    return VARVE_OK;
}

/* What is needed only while binding. */
struct call {
    duck_value values[ARGUMENT_COUNT]; /* NULL for a null. */
    const struct pin *pin;
    struct binding *binding;
};

static varve_status bad_argument(enum argument which, varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED, "varve_scan cannot use this value of %s",
                     arguments[which].name);
}

static varve_status read_arguments(duckdb_v2_function_bind_info_handle info, struct call *call,
                                   varve_error *err)
{
    for (idx_t i = 0; i < ARGUMENT_COUNT; i++) {
        bool is_null = false;

        TRY(DUCK(err, function_bind_get_arg_value, info, i, &call->values[i]));
        TRY(DUCK(err, value_is_null, call->values[i], &is_null));
        if (is_null)
            duckdb_v2_value_destroy(&call->values[i]);
    }
    return VARVE_OK;
}

/* NULL in `*out` stands for a null. */
static varve_status read_text(struct call *call, enum argument which, const char **out,
                              varve_error *err)
{
    duckdb_v2_str text;

    *out = NULL;
    if (!call->values[which])
        return VARVE_OK;
    TRY(DUCK(err, value_get_varchar, call->values[which], &text));
    *out = arena_copy(&call->binding->arena, text.ptr, text.len);
    return *out ? VARVE_OK : error_no_memory(err);
}

/* Reads a JSON array of strings. A null gives none. */
static varve_status read_names(struct call *call, enum argument which, const char ***names,
                               size_t *count, varve_error *err)
{
    struct arena *arena = &call->binding->arena;
    const char *text;
    varve_status rc;

    *count = 0;
    TRY(read_text(call, which, &text, err));
    json_t *list = json_loads(text ? text : "[]", 0, NULL);
    if (!json_is_array(list))
        TRY_DONE(bad_argument(which, err));
    TRY_DONE(ARENA_NEW(arena, *names, json_array_size(list), err));
    for (; *count < json_array_size(list); ++*count) {
        const char *name = json_string_value(json_array_get(list, *count));

        if (!name)
            TRY_DONE(bad_argument(which, err));
        (*names)[*count] = arena_strdup(arena, name);
        if (!(*names)[*count])
            TRY_DONE(error_no_memory(err));
    }
done:
    json_decref(list);
    return rc;
}

static varve_status read_mode(struct call *call, varve_error *err)
{
    struct binding *binding = call->binding;
    const char *name;

    TRY(read_text(call, ARGUMENT_MODE, &name, err));
    while (name && strcmp(name, read_mode_name(binding->mode)) != 0) {
        if (++binding->mode == READ_MODE_COUNT)
            return bad_argument(ARGUMENT_MODE, err);
    }
    if (binding->mode != READ_ALL && binding->mode != READ_GROUPED_WHERE &&
        binding->mode != READ_TO_CHANGE && binding->mode != READ_ASOF_WHERE &&
        binding->mode != READ_CHANGES && call->pin->time_column < 0)
        return error_set(err, VARVE_INVALID, "%s has no time column, so no row is the latest",
                         call->pin->name);
    return VARVE_OK;
}

static varve_status read_newest(struct call *call, varve_error *err)
{
    int64_t rows = -1;

    if (call->values[ARGUMENT_NEWEST])
        TRY(DUCK(err, value_get_bigint, call->values[ARGUMENT_NEWEST], &rows));
    if (rows < 0)
        return bad_argument(ARGUMENT_NEWEST, err);
    call->binding->newest = (uint64_t)MAX(rows, 1);
    return VARVE_OK;
}

static varve_status read_ends(struct call *call, varve_error *err)
{
    struct binding *binding = call->binding;
    const char *text;

    TRY(read_text(call, ARGUMENT_ENDS, &text, err));
    return text ? ends_parse(binding->sql, text, &binding->arena, &binding->ends, err) : VARVE_OK;
}

static varve_status read_bucket(struct call *call, varve_error *err)
{
    varve_aggregate_options *grouping = &call->binding->grouping;
    duckdb_v2_interval_t width;
    int64_t days_us;

    TRY(DUCK(err, value_get_interval, call->values[ARGUMENT_BUCKET], &width));
    if (call->pin->time_column < 0 || width.months < 0 || width.days < 0 || width.micros < 0 ||
        __builtin_mul_overflow(width.days, US_PER_DAY, &days_us) ||
        __builtin_add_overflow(days_us, width.micros, &grouping->bucket_us) ||
        (width.months > 0) + (width.days > 0) + (width.micros > 0) != 1)
        return bad_argument(ARGUMENT_BUCKET, err);
    grouping->bucket_months = width.months;
    call->binding->bucket_days = width.days;
    call->binding->needs_modern_times = call->values[ARGUMENT_MODERN] != NULL;
    TRY(read_text(call, ARGUMENT_ZONE, &call->binding->bucket_zone, err));
    TRY(read_text(call, ARGUMENT_UNIT, &call->binding->bucket_unit, err));
    grouping->has_origin = call->values[ARGUMENT_ORIGIN] != NULL;
    if (!grouping->has_origin)
        return VARVE_OK;
    TRY(DUCK(err, value_get_timestamp_tz, call->values[ARGUMENT_ORIGIN], &grouping->origin_us));

    /* DuckDB has several ways to count months from the middle of one, and gives null for an
     * infinite origin. */
    const bool is_infinite = grouping->origin_us == INT64_MAX || grouping->origin_us == -INT64_MAX;
    return width.months || is_infinite ? bad_argument(ARGUMENT_ORIGIN, err) : VARVE_OK;
}

static varve_status add_column(struct binding *binding, const char *name, const struct type *type,
                               struct bound_column column, varve_error *err)
{
    column.field.id = FIELD_ID_NONE;
    column.field.name = arena_strdup(&binding->arena, name);
    if (!column.field.name)
        return error_no_memory(err);
    TRY(type_copy(&binding->arena, type, &column.field.type, err));
    binding->columns[binding->column_count++] = column;
    return VARVE_OK;
}

static bool is_grouped_by(const struct binding *binding, const char *name)
{
    for (size_t i = 0; i < binding->grouping.group_count; i++) {
        if (strcmp(binding->grouping.group_by[i], name) == 0)
            return true;
    }
    return false;
}

static bool filter_commutes(const struct call *call, size_t column)
{
    switch (call->binding->mode) {
    case READ_ALL:
    case READ_TO_CHANGE:
        return true;
    case READ_LATEST:
    case READ_LATEST_WHERE:
        return call->pin->is_key[column];
    case READ_GROUPED_WHERE:
        return is_grouped_by(call->binding, call->pin->schema.fields[column].name);
    default:
        return false;
    }
}

static varve_status add_table_columns(struct call *call, bool before_read, varve_error *err)
{
    const struct type *schema = &call->pin->schema;

    for (size_t i = 0; i < schema->field_count; i++) {
        const struct bound_column column = {.before_read = before_read,
                                            .commutes = filter_commutes(call, i)};

        TRY(add_column(call->binding, schema->fields[i].name, &schema->fields[i].type, column,
                       err));
    }
    return VARVE_OK;
}

static varve_status add_aggregate_columns(struct call *call, const char **texts, size_t count,
                                          varve_error *err)
{
    struct binding *binding = call->binding;
    varve_aggregate *aggregates;

    TRY(ARENA_NEW(&binding->arena, aggregates, count, err));
    for (size_t i = 0; i < count; i++) {
        const char *column = texts[3 * i + 1];
        const char *argument = texts[3 * i + 2];

        aggregates[i].function = texts[3 * i];
        aggregates[i].argument = *argument ? argument : NULL;
        aggregates[i].column = *column ? column : NULL;
        aggregates[i].name = arena_format(&binding->arena, "#%zu", binding->column_count);
        if (!aggregates[i].name)
            return error_no_memory(err);

        struct type type;
        if (!scan_call_complete(call->pin, &binding->arena, &aggregates[i], &type))
            return bad_argument(ARGUMENT_AGGREGATES, err);
        TRY(add_column(binding, aggregates[i].name, &type, (struct bound_column){0}, err));
    }
    binding->grouping.aggregates = aggregates;
    binding->grouping.aggregate_count = count;
    return VARVE_OK;
}

static varve_status add_grouped_columns(struct call *call, varve_error *err)
{
    struct binding *binding = call->binding;
    const struct type *schema = &call->pin->schema;
    const char **groups;
    const char **texts;
    size_t group_count;
    size_t text_count;

    TRY(read_names(call, ARGUMENT_COLUMNS, &groups, &group_count, err));
    TRY(read_names(call, ARGUMENT_AGGREGATES, &texts, &text_count, err));
    TRY(ARENA_NEW(&binding->arena, binding->columns,
                  group_count + 1 + text_count / 3 + schema->field_count, err));
    binding->grouping.struct_size = sizeof binding->grouping;
    binding->grouping.group_by = groups;
    binding->grouping.group_count = group_count;
    binding->grouping.partial_groups = call->values[ARGUMENT_PARTIAL_GROUPS] != NULL;

    for (size_t i = 0; i < group_count; i++) {
        const struct type *type = scan_input_type(&call->pin->schema, &binding->arena, groups[i]);
        const struct bound_column column = {.commutes = type_find_name(schema, groups[i]) >= 0};

        if (!type)
            return bad_argument(ARGUMENT_COLUMNS, err);
        TRY(add_column(binding, groups[i], type, column, err));
    }
    if (call->values[ARGUMENT_BUCKET]) {
        TRY(read_bucket(call, err));
        TRY(add_column(binding, "bucket", &schema->fields[call->pin->time_column].type,
                       (struct bound_column){0}, err));
    }
    return add_aggregate_columns(call, texts, text_count / 3, err);
}

static varve_status add_lineage_columns(struct call *call, varve_error *err)
{
    const struct bound_column column = {.commutes = call->binding->mode == READ_ALL};

    if (!call->values[ARGUMENT_LINEAGE] &&
        (call->binding->mode != READ_TO_CHANGE || !varve_view_has_lineage(call->pin->view)))
        return VARVE_OK;
    TRY(add_column(call->binding, VARVE_ROW_ID, type_primitive(TYPE_LONG), column, err));
    return add_column(call->binding, VARVE_LAST_UPDATED, type_primitive(TYPE_LONG), column, err);
}

static varve_status add_window_columns(struct call *call, varve_error *err)
{
    struct texts keys;
    struct texts windows;

    TRY(read_names(call, ARGUMENT_COLUMNS, &keys.items, &keys.count, err));
    TRY(read_names(call, ARGUMENT_WINDOWS, &windows.items, &windows.count, err));
    if (call->values[ARGUMENT_BUCKET])
        TRY(read_bucket(call, err));
    return windows_bind(call->binding, call->pin, keys, windows, err);
}

static varve_status add_columns(struct call *call, varve_error *err)
{
    struct binding *binding = call->binding;

    if (binding->mode == READ_CHANGES) {
        TRY(read_text(call, ARGUMENT_SINCE, &binding->since, err));
        TRY(read_text(call, ARGUMENT_UNTIL, &binding->until, err));
        return changes_bind(binding, call->pin, err);
    }
    if (windows_take_mode(binding->mode))
        return add_window_columns(call, err);
    if (binding->mode == READ_GROUPED_WHERE) {
        TRY(add_grouped_columns(call, err));
    } else {
        TRY(ARENA_NEW(&binding->arena, binding->columns, 2 * call->pin->schema.field_count + 4,
                      err));
        TRY(add_table_columns(call, false, err));
        TRY(add_lineage_columns(call, err));
        binding->takes_any_order =
            call->values[ARGUMENT_ANY_ORDER] && !call->values[ARGUMENT_ORDERED];
        if (call->values[ARGUMENT_ORDERED] && binding->mode != READ_TO_CHANGE) {
            TRY(add_column(binding, ORDER_COLUMN, type_primitive(TYPE_LONG),
                           (struct bound_column){.is_order = true}, err));
        }
    }
    if (binding->mode == READ_TO_CHANGE) {
        const struct type *number = type_primitive(TYPE_LONG);

        TRY(add_column(binding, call->pin->file_column, number, (struct bound_column){0}, err));
        return add_column(binding, call->pin->position_column, number, (struct bound_column){0},
                          err);
    }
    if (binding->mode == READ_ALL || binding->mode == READ_LATEST)
        return VARVE_OK;
    return add_table_columns(call, true, err);
}

/* Adds to a table's name the snapshot that the call asks for, if any. */
static varve_status read_moment(struct call *call, const char **name, varve_error *err)
{
    struct arena *arena = &call->binding->arena;
    const char *version;
    int64_t time_us;

    TRY(read_text(call, ARGUMENT_AT_VERSION, &version, err));
    if (version) {
        *name = arena_format(arena, "%s" PIN_AT_VERSION "%s", *name, version);
    } else if (call->values[ARGUMENT_AT_TIME]) {
        TRY(DUCK(err, value_get_bigint, call->values[ARGUMENT_AT_TIME], &time_us));
        *name = arena_format(arena, "%s" PIN_AT_TIME "%lld", *name, (long long)time_us);
    }
    return *name ? VARVE_OK : error_no_memory(err);
}

static varve_status read_values(struct call *call, varve_error *err)
{
    struct binding *binding = call->binding;
    const char *name;

    TRY(read_text(call, ARGUMENT_TABLE, &name, err));
    if (!name)
        return error_set(err, VARVE_INVALID, "the name of a table cannot be null");
    TRY(read_moment(call, &name, err));
    TRY(tables_pin(binding->sql, name, &call->pin, err));
    binding->table = arena_strdup(&binding->arena, call->pin->name);
    if (!binding->table)
        return error_no_memory(err);
    binding->fingerprint = call->pin->fingerprint;
    binding->takes_filters = call->pin->switches[SWITCH_FILTER_PUSHDOWN];
    binding->may_be_direct = call->pin->switches[SWITCH_DIRECT_RESULTS];

    TRY(read_mode(call, err));
    if (binding->mode == READ_LATEST_WHERE ||
        (binding->mode == READ_GROUPED_WHERE && call->values[ARGUMENT_NEWEST]))
        TRY(read_newest(call, err));
    if (binding->mode == READ_LATEST_WHERE)
        TRY(read_names(call, ARGUMENT_COLUMNS, &binding->not_null, &binding->not_null_count, err));
    TRY(read_ends(call, err));
    return add_columns(call, err);
}

varve_status binding_read_call(struct binding *binding, duckdb_v2_function_bind_info_handle info,
                               const struct pin **pin, varve_error *err)
{
    struct call call = {.binding = binding};
    varve_status rc;

    TRY_DONE(read_arguments(info, &call, err));
    TRY_DONE(read_values(&call, err));
    *pin = call.pin;
done:
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        duckdb_v2_value_destroy(&call.values[i]);
    return rc;
}
