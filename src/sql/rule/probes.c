#include "sql/rule/probes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "sql/function/functions.h"
#include "sql/plan/clauses.h"
#include "sql/plan/plan.h"

/* Says no to whatever may pick other rows when it runs again. */
static enum verdict judge_settled(json_t *node, void *context)
{
    const char *function = tree_text(node, "function_name");

    (void)context;
    if (clauses_is_aggregate(node) && !is_named(function, "min") && !is_named(function, "max") &&
        !is_named(function, "count_star") && !is_named(function, "count"))
        return VERDICT_NO;
    return tree_is(node, "LIMIT_MODIFIER") || tree_count(node, "distinct_on_targets") ||
                   tree_is_class(node, "WINDOW") || is_named(tree_text(node, "ref_type"), "ASOF") ||
                   is_named(tree_text(node, "ref_type"), "POSITIONAL")
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

bool probes_may_repeat(varve_sql *sql, json_t *node)
{
    return first_queries_may_take(sql, node) && tree_all(node, judge_settled, NULL);
}

bool probes_take_column(const struct pin *pin, int column)
{
    const struct type *type = column < 0 ? NULL : &pin->schema.fields[column].type;

    if (!type || type->flavor)
        return false;
    return column == pin->time_column ? !type_is_nanoseconds(type)
                                      : type->kind == TYPE_STRING || type_is_integer(type);
}

/* What the result of the query is read by. It is in the plan's arena. */
struct listing {
    int kind;
    size_t count;
    DUCKDB_V2_LOGICAL_TYPE_ID *types; /* BIGINT stands for any integer that fits. */
};

/* With another type, or with a collation, DuckDB would not compare values as the scan does. */
static varve_status find_width(duck_vector column, DUCKDB_V2_LOGICAL_TYPE_ID wanted, size_t *width,
                               varve_error *err)
{
    duck_type type = NULL;
    idx_t parameters = 0;

    TRY(DUCK(err, vector_get_logical_type, column, &type));
    duckdb_v2_logical_type_get_param_count(type, &parameters, NULL);

    const DUCKDB_V2_LOGICAL_TYPE_ID id = duck_take_type_id(type);
    const bool is_narrow = wanted == TYPE_ID(BIGINT) && id == TYPE_ID(INTEGER);
    *width = is_narrow ? sizeof(int32_t) : id == TYPE_ID(VARCHAR) ? 0 : sizeof(int64_t);
    return (id == wanted || is_narrow) && !parameters ? VARVE_OK : VARVE_LIMIT;
}

/* Sets the texts of a column in `rows`, an array of arrays. A null leaves its row short. */
static varve_status read_column(duck_vector column, DUCKDB_V2_LOGICAL_TYPE_ID wanted, json_t *rows,
                                varve_error *err)
{
    duckdb_v2_vector_view view;
    size_t width;

    TRY(find_width(column, wanted, &width, err));
    TRY(duck_view(column, &view, err));
    for (size_t row = 0, slot; row < json_array_size(rows); row++) {
        if (!duck_view_find(&view, row, &slot))
            continue;

        const struct slice bytes = width ? (struct slice){0} : duck_view_bytes(&view, slot);
        json_t *text = !width ? json_stringn_nocheck((const char *)bytes.data, bytes.length)
                              : json_sprintf("%" PRId64, width == sizeof(int32_t)
                                                             ? ((const int32_t *)view.data)[slot]
                                                             : ((const int64_t *)view.data)[slot]);
        if (json_array_append_new(json_array_get(rows, row), text) != 0)
            return error_no_memory(err);
    }
    return VARVE_OK;
}

static varve_status read_chunk(const struct listing *self, duck_chunk chunk, size_t *row_count,
                               json_t *texts, varve_error *err)
{
    json_t *rows = json_array();
    duck_vector column;
    idx_t count = 0;
    varve_status rc;

    TRY_DONE(DUCK(err, data_chunk_get_size, chunk, &count));
    *row_count += count;
    TRY_DONE(*row_count <= MOST_PROBES ? VARVE_OK : VARVE_LIMIT);
    for (size_t row = 0; row < count; row++)
        TRY_DONE(json_array_append_new(rows, json_array()) ? error_no_memory(err) : VARVE_OK);
    for (size_t i = 0; i < self->count; i++) {
        TRY_DONE(DUCK(err, data_chunk_get_vector, chunk, i, &column));
        TRY_DONE(read_column(column, self->types[i], rows, err));
    }
    for (size_t row = 0; row < count; row++) {
        json_t *cells = json_array_get(rows, row);

        if (json_array_size(cells) == self->count && json_array_extend(texts, cells) != 0)
            TRY_DONE(error_no_memory(err));
    }
done:
    json_decref(rows);
    return rc;
}

/* Rows that the scan cannot seek by give the empty list. */
static varve_status spell_list(const void *context, duckdb_v2_result_handle result, struct buf *out,
                               varve_error *err)
{
    const struct listing *self = context;
    json_t *texts = json_pack("[o]", json_sprintf("%d", self->kind));
    duck_chunk chunk = NULL;
    size_t row_count = 0;
    varve_status rc = texts ? VARVE_OK : error_no_memory(err);

    while (rc == VARVE_OK && (rc = DUCK(err, result_fetch_chunk, result, &chunk)) == VARVE_OK &&
           chunk) {
        rc = read_chunk(self, chunk, &row_count, texts, err);
        duckdb_v2_data_chunk_destroy(&chunk);
    }
    if (rc == VARVE_LIMIT) {
        json_array_clear(texts);
        rc = VARVE_OK;
    }

    char *list = rc == VARVE_OK ? json_dumps(texts, JSON_COMPACT) : NULL;
    if (list)
        sql_put_string(out, slice_of_text(list));
    if (rc == VARVE_OK)
        rc = list ? buf_append(out, "", 1, err) : error_no_memory(err);
    free(list);
    json_decref(texts);
    return rc;
}

static varve_status make_listing(const struct probes *self, struct listing **out, varve_error *err)
{
    const struct pin *pin = self->table->pin;
    struct arena *arena = &self->table->sql->execution.planning->arena;

    TRY(ARENA_NEW(arena, *out, 1, err));
    **out = (struct listing){self->kind, json_array_size(self->values)};
    TRY(ARENA_NEW(arena, (*out)->types, (*out)->count, err));
    for (size_t i = 0; i < (*out)->count; i++) {
        const char *key = json_string_value(json_array_get(self->keys, i));
        const struct type *type =
            &pin->schema.fields[key ? pin_find_column(pin, key) : pin->time_column].type;

        if (key)
            (*out)->types[i] = type->kind == TYPE_STRING ? TYPE_ID(VARCHAR) : TYPE_ID(BIGINT);
        else
            (*out)->types[i] = type_is_zoned(type) ? TYPE_ID(TIMESTAMP_TZ) : TYPE_ID(TIMESTAMP);
    }
    return VARVE_OK;
}

varve_status probes_add(const struct probes *self, json_t **out, varve_error *err)
{
    varve_sql *sql = self->table->sql;
    struct listing *listing;
    int number;

    *out = NULL;
    TRY(make_listing(self, &listing, err));

    json_t *query = tree_make_select(json_deep_copy(self->values), json_deep_copy(self->from),
                                     self->where ? json_deep_copy(self->where) : json_null());
    json_t *limit = json_pack("[{ssso}]", "type", "LIMIT_MODIFIER", "limit",
                              tree_make_integer(MOST_PROBES + 1));
    if (json_object_set_new(query, "modifiers", limit) != 0) {
        json_decref(query);
        return error_no_memory(err);
    }
    TRY(first_queries_add(sql, query, (struct first_query){.spell = spell_list, .context = listing},
                          &number, err));
    if (number >= 0 && !(*out = first_queries_make_value(sql, number, 0)))
        return error_no_memory(err);
    return VARVE_OK;
}
