#include "sql/scan/series_set.h"

#include "base/mem.h"
#include "column/arrow/stream.h"
#include "column/key.h"
#include "sql/duck/literal.h"
#include "sql/function/functions.h"

#define MAX_ROWS 250000

/* The scan tries each on every series. */
#define MAX_ALTERNATIVES 1000

static varve_status give_condition(duckdb_v2_scalar_function_exec_info_handle info,
                                   varve_error *err)
{
    duck_vector condition;
    duck_vector result;

    TRY(DUCK(err, scalar_function_exec_get_arg, info, 1, &condition));
    TRY(DUCK(err, scalar_function_exec_get_result, info, &result));
    return DUCK(err, vector_reference, result, condition);
}

static void execute(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                    duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (give_condition(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

varve_status series_function_register(struct engine *engine, varve_error *err)
{
    static const struct scalar_parameter parameters[] = {
        {"number", TYPE_ID(INTEGER)}, {"condition", TYPE_ID(BOOLEAN)}, {"keys", TYPE_ID(ANY)}, {0}};
    const struct scalar_definition definition = {SERIES_FUNCTION, parameters, TYPE_ID(BOOLEAN),
                                                 .execute = execute, .takes_nulls = true};

    return scalar_register(engine, &definition, err);
}

varve_status series_count(const struct pin *pin, const char *key, uint64_t *out, varve_error *err)
{
    const char *name = key ? key : pin->schema.fields[pin->time_column].name;
    const varve_scan_options options = {sizeof options, &name, 1, .latest = true};
    struct ArrowArrayStream stream;
    struct batch_source *source = NULL;
    struct intern seen = {0};
    struct buf text = {0};
    struct vector *rows;
    varve_scan *scan;
    uint32_t id;
    varve_status rc;

    *out = 0;
    TRY(varve_scan_open(pin->view, &options, &scan, err));
    TRY_DONE(varve_scan_stream(scan, &stream, err));
    TRY_DONE(arrow_source_open(&stream, NULL, NULL, &source, err));
    while ((rc = source->next(source, &rows, err)) == VARVE_OK && rows) {
        for (size_t row = 0; key && row < rows->length; row++) {
            const struct value value = vector_get(rows->children, row);

            buf_clear(&text);
            key_put_value(&text, rows->children->type, &value);
            TRY_DONE(intern_add(&seen, buf_slice(&text), &id, err));
        }
        *out = key ? seen.count : *out + rows->length;
    }
done:
    if (source)
        source->close(source);
    varve_scan_close(scan);
    intern_reset(&seen);
    buf_reset(&text);
    return rc;
}

void series_set_reset(struct series_set *set)
{
    arena_reset(&set->arena);
    buf_reset(&set->values);
    intern_reset(&set->known);
    *set = (struct series_set){0};
}

static varve_status read_value(struct series_set *set, const struct operand *operand,
                               duck_vector column, size_t row, varve_error *err)
{
    varve_literal literal = {VARVE_LITERAL_NULL};
    duck_value value = NULL;
    bool is_null = false;
    varve_status rc;

    TRY(DUCK(err, vector_get_value, column, row, &value));
    TRY_DONE(DUCK(err, value_is_null, value, &is_null));
    if (!is_null)
        TRY_DONE(literal_read(&set->arena, operand, value, &literal, err));
    rc = buf_append(&set->values, &literal, sizeof literal, err);
done:
    duckdb_v2_value_destroy(&value);
    return rc;
}

static size_t row_count(const struct series_set *set)
{
    return set->values.length / sizeof(varve_literal) / set->key_count;
}

static const varve_literal *cell(const struct series_set *set, size_t row, size_t key)
{
    return (const varve_literal *)set->values.data + row * set->key_count + key;
}

/* Bytes that are equal for equal rows, but for one key, which may be none of them. */
static void spell_row(const struct series_set *set, size_t row, size_t left_out, struct buf *out)
{
    buf_clear(out);
    for (size_t i = 0; i < set->key_count; i++) {
        const varve_literal *value = cell(set, row, i);
        const int64_t head[] = {value->kind, value->integer, (int64_t)value->length};

        if (i != left_out) {
            buf_put(out, head, sizeof head);
            buf_put(out, value->bytes, value->length);
        }
    }
}

static varve_status read_chunk(struct series_set *set, const struct operand *operands,
                               duck_chunk chunk, varve_error *err)
{
    struct buf key = {0};
    idx_t rows = 0;
    varve_status rc;

    TRY_DONE(DUCK(err, data_chunk_get_size, chunk, &rows));
    for (size_t row = 0; row < rows; row++) {
        uint32_t id;

        for (size_t i = 0; i < set->key_count; i++) {
            duck_vector column;

            TRY_DONE(DUCK(err, data_chunk_get_vector, chunk, i, &column));
            TRY_DONE(read_value(set, &operands[i], column, row, err));
        }
        spell_row(set, row_count(set) - 1, SIZE_MAX, &key);
        TRY_DONE(buf_check(&key, err));
        TRY_DONE(intern_add(&set->known, buf_slice(&key), &id, err));
        set->values.length = set->known.count * set->key_count * sizeof(varve_literal);
    }
    set->rows_read += rows;
    rc = set->rows_read > MAX_ROWS ? VARVE_UNSUPPORTED : VARVE_OK;
done:
    buf_reset(&key);
    return rc;
}

static varve_status read_columns(const struct pin *pin, duckdb_v2_result_handle result,
                                 struct series_set *set, struct operand *operands, varve_error *err)
{
    duck_schema schema = NULL;
    idx_t count = 0;
    varve_status rc;

    TRY(DUCK(err, result_get_schema, result, &schema));
    TRY_DONE(DUCK(err, schema_get_count, schema, &count));
    for (; set->key_count < count; set->key_count++) {
        struct operand *operand = &operands[set->key_count];
        duckdb_v2_str name;
        duck_type type;

        TRY_DONE(DUCK(err, schema_get_field, schema, set->key_count, &name, &type));
        TRY_DONE(DUCK(err, logical_type_get_id, type, &operand->compared_as));

        const char *copy = arena_copy(&set->arena, name.ptr, name.len);
        if (!copy)
            TRY_DONE(error_no_memory(err));
        operand->field = set->keys[set->key_count] =
            &pin->schema.fields[pin_find_column(pin, copy)];
    }
done:
    duckdb_v2_schema_destroy(&schema);
    return rc;
}

varve_status series_set_read(const struct pin *pin, duckdb_v2_result_handle result,
                             struct series_set *out, varve_error *err)
{
    struct operand operands[SERIES_SET_MAX_KEYS] = {0};
    duck_chunk chunk = NULL;

    do {
        duckdb_v2_data_chunk_destroy(&chunk);
        TRY(DUCK(err, result_fetch_chunk, result, &chunk));

        varve_status rc = out->key_count ? VARVE_OK : read_columns(pin, result, out, operands, err);
        if (rc == VARVE_OK && chunk)
            rc = read_chunk(out, operands, chunk, err);
        if (rc != VARVE_OK) {
            duckdb_v2_data_chunk_destroy(&chunk);
            series_set_reset(out);
            return rc == VARVE_UNSUPPORTED ? VARVE_OK : rc;
        }
    } while (chunk);
    return VARVE_OK;
}

/* The filter is an OR over the values of all keys but one, each with a list for that one. */

struct building {
    const struct series_set *set;
    const struct field *const *columns;
    struct arena *arena;
    uint32_t *groups; /* For each row. */
    size_t group_count;
    size_t listed; /* The key. */
};

static varve_status group_rows(struct building *self, varve_error *err)
{
    const struct series_set *set = self->set;
    struct intern groups = {0};
    struct buf key = {0};
    varve_status rc = VARVE_OK;

    for (size_t row = 0; row < row_count(set); row++) {
        spell_row(set, row, self->listed, &key);
        TRY_DONE(buf_check(&key, err));
        TRY_DONE(intern_add(&groups, buf_slice(&key), &self->groups[row], err));
    }
    self->group_count = groups.count;
done:
    buf_reset(&key);
    intern_reset(&groups);
    return rc;
}

/* The key is that of one of these rows, of which there is at least one. */
static varve_status make_list(const struct building *self, size_t key, const size_t *rows,
                              size_t count, varve_filter *out, varve_error *err)
{
    const char *name = self->columns[key]->name;
    varve_literal *values;
    varve_filter *either;
    bool has_null = false;

    TRY(ARENA_NEW(self->arena, values, count, err));
    *out = (varve_filter){VARVE_FILTER_IN, name, values};
    for (size_t i = 0; i < count; i++) {
        varve_literal value = *cell(self->set, rows[i], key);

        if (value.bytes && !(value.bytes = arena_copy(self->arena, value.bytes, value.length)))
            return error_no_memory(err);
        has_null |= value.kind == VARVE_LITERAL_NULL;
        if (value.kind != VARVE_LITERAL_NULL)
            values[out->value_count++] = value;
    }
    if (!has_null)
        return VARVE_OK;
    TRY(ARENA_NEW(self->arena, either, 2, err));
    either[0] = (varve_filter){VARVE_FILTER_IS_NULL, name};
    either[1] = *out;
    *out =
        (varve_filter){VARVE_FILTER_OR, .children = either, .child_count = 1 + !!out->value_count};
    return VARVE_OK;
}

static varve_status make_alternatives(const struct building *self, size_t *rows, varve_filter *out,
                                      varve_error *err)
{
    const size_t keys = self->set->key_count;
    varve_filter *alternatives;

    TRY(ARENA_NEW(self->arena, alternatives, self->group_count, err));
    for (size_t group = 0; group < self->group_count; group++) {
        varve_filter *terms;
        size_t count = 0;

        for (size_t row = 0, end = row_count(self->set); row < end; row++) {
            if (self->groups[row] == group)
                rows[count++] = row;
        }
        TRY(ARENA_NEW(self->arena, terms, keys, err));
        for (size_t i = 0; i < keys; i++)
            TRY(make_list(self, i, rows, i == self->listed ? count : 1, &terms[i], err));
        alternatives[group] =
            keys == 1 ? *terms : (varve_filter){.children = terms, .child_count = keys};
    }
    *out = self->group_count == 1 ? *alternatives
                                  : (varve_filter){VARVE_FILTER_OR, .children = alternatives,
                                                   .child_count = self->group_count};
    return VARVE_OK;
}

varve_status series_set_make_filter(const struct series_set *set,
                                    const struct field *const *columns, struct arena *arena,
                                    varve_filter *out, varve_error *err)
{
    struct building self = {set, columns, arena};
    size_t fewest = SIZE_MAX;
    size_t best = 0;
    size_t *rows = NULL;
    varve_status rc;

    TRY_DONE(MEM_NEW(self.groups, row_count(set), err));
    TRY_DONE(MEM_NEW(rows, row_count(set), err));
    for (; self.listed < set->key_count; self.listed++) {
        if (!type_equal(&columns[self.listed]->type, &set->keys[self.listed]->type))
            TRY_DONE(VARVE_UNSUPPORTED);
        TRY_DONE(group_rows(&self, err));
        best = self.group_count < fewest ? self.listed : best;
        fewest = MIN(fewest, self.group_count);
    }
    self.listed = best;
    TRY_DONE(fewest > MAX_ALTERNATIVES ? VARVE_UNSUPPORTED : group_rows(&self, err));
    rc = make_alternatives(&self, rows, out, err);
done:
    mem_free(rows);
    mem_free(self.groups);
    return rc;
}
