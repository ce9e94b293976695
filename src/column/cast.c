#include "column/cast.h"

#include "base/mem.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "column/convert.h"
#include "column/grow.h"
#include "column/place.h"
#include "column/variant.h"

/* The usual conversions, over all slots and with no regard for nulls. One that meets a slot it
 * cannot convert returns false, and the column is then done value by value. */
typedef bool (*cast_kernel)(const void *from, void *to, size_t count);

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_KERNEL(name, From, To, is_exact, result)        \
    static bool name(const void *from, void *to, size_t count) \
    {                                                          \
        const From *restrict in = from;                        \
        To *restrict out = to;                                 \
        for (size_t i = 0; i < count; i++) {                   \
            const From x = in[i];                              \
            if (!(is_exact))                                   \
                return false;                                  \
            out[i] = (To)(result);                             \
        }                                                      \
        return true;                                           \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define WITHIN(x, limit) ((x) >= -(limit) && (x) <= (limit))

DEFINE_KERNEL(int_to_long, int32_t, int64_t, true, x)
DEFINE_KERNEL(int_to_double, int32_t, double, true, x)
DEFINE_KERNEL(long_to_int, int64_t, int32_t, x == (int32_t)x, x)
DEFINE_KERNEL(long_to_double, int64_t, double, WITHIN(x, INT64_C(1) << 53), x)
DEFINE_KERNEL(float_to_double, float, double, true, x)
DEFINE_KERNEL(double_to_float, double, float, (float)x == x || x != x, x)
DEFINE_KERNEL(double_to_long, double, int64_t, WITHIN(x, 0x1p62) && (double)(int64_t)x == x, x)
DEFINE_KERNEL(whole_to_long, int128, int64_t, x == (int64_t)x, x)
DEFINE_KERNEL(ns_to_us, int64_t, int64_t, x % NS_PER_US == 0, x / NS_PER_US)
DEFINE_KERNEL(us_to_ns, int64_t, int64_t, WITHIN(x, INT64_MAX / NS_PER_US), (x * NS_PER_US))

static cast_kernel find_kernel(const struct type *from, const struct type *to)
{
    static const struct {
        enum type_kind from;
        enum type_kind to;
        cast_kernel kernel;
    } kernels[] = {
        {TYPE_INT, TYPE_LONG, int_to_long},         {TYPE_INT, TYPE_DOUBLE, int_to_double},
        {TYPE_LONG, TYPE_INT, long_to_int},         {TYPE_LONG, TYPE_DOUBLE, long_to_double},
        {TYPE_FLOAT, TYPE_DOUBLE, float_to_double}, {TYPE_DOUBLE, TYPE_FLOAT, double_to_float},
        {TYPE_DOUBLE, TYPE_LONG, double_to_long},
    };

    if (type_is_timestamp(from) && type_is_timestamp(to))
        return type_tick_ns(from) == 1 ? ns_to_us : us_to_ns;
    if (from->kind == TYPE_DECIMAL && from->scale == 0 && to->kind == TYPE_LONG)
        return whole_to_long;
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        if (kernels[i].from == from->kind && kernels[i].to == to->kind)
            return kernels[i].kernel;
    }
    return NULL;
}

/* Whether every value of `from` is already stored as the same value of `to`. */
static bool is_stored_alike(const struct type *from, const struct type *to)
{
    if (from->kind == TYPE_STRING)
        return type_is_bytes(to);
    if (value_has_bytes(from) && value_has_bytes(to) && to->kind != TYPE_STRING)
        return type_width(from) == type_width(to);
    if (type_tick_ns(from))
        return type_tick_ns(from) == type_tick_ns(to);
    return type_width(from) == type_width(to) && type_widens_to(from, to);
}

static void replace(struct vector *vector, const struct vector *with)
{
    vector_reset(vector);
    *vector = *with;
}

static varve_status refuse_value(const struct place *place, size_t row, const struct type *to,
                                 varve_error *err)
{
    const struct type *from = place->vector->type;
    const char *quote = from->kind == TYPE_STRING ? "\"" : "";
    struct value value = vector_get(place->vector, row);
    struct buf text = {0};
    char from_text[TYPE_TEXT_SIZE];
    char to_text[TYPE_TEXT_SIZE];

    if (type_is_bytes(from) || from->kind == TYPE_FIXED)
        value.bytes = utf8_truncate(value.bytes, 80);
    value_format(from, &value, &text);
    error_write(err, VARVE_INVALID, "the %s %s%s%s does not convert exactly to %s",
                type_text(from, from_text), quote, buf_text(&text), quote, type_text(to, to_text));
    buf_reset(&text);
    return place_name_row(place, row, VARVE_INVALID, err);
}

static varve_status convert_rows(const struct place *place, struct vector *out, varve_error *err)
{
    const struct vector *in = place->vector;

    for (size_t row = 0; row < in->length; row++) {
        const struct value value = vector_get(in, row);
        struct value converted = VALUE_NULL;
        uint8_t scratch[UUID_BYTES];
        if (!value.is_null && !value_convert(in->type, &value, out->type, scratch, &converted)) {
            if (!place_hides(place, row))
                return refuse_value(place, row, out->type, err);
            converted = VALUE_NULL;
        }
        TRY(vector_append_value(out, &converted, 1, err));
    }
    return VARVE_OK;
}

/* A failure leaves the vector as it was. */
static varve_status cast_values(struct vector *vector, const struct type *to,
                                const struct place *place, varve_error *err)
{
    const cast_kernel kernel = find_kernel(vector->type, to);
    struct vector out = {.type = to};
    uint8_t *slots = NULL;
    varve_status rc = VARVE_OK;

    if (is_stored_alike(vector->type, to)) {
        vector->type = to;
        return VARVE_OK;
    }
    if (kernel)
        TRY_DONE(grow_values(&out, vector->length, &slots, err));
    if (kernel && kernel(vector->values.data, slots, vector->length))
        TRY_DONE(vector_extend(&out, vector->null_count ? vector->validity.data : NULL, 0,
                               vector->length, err));
    else
        TRY_DONE(convert_rows(place, &out, err));
    replace(vector, &out);
done:
    if (rc != VARVE_OK)
        vector_reset(&out);
    return rc;
}

/* Makes `length` nulls; as one run where the place allows it. */
static varve_status make_nulls(const struct type *type, size_t length, bool is_column,
                               struct vector *out, varve_error *err)
{
    TRY(vector_init(out, type, is_column && !type_is_nested(type) ? VECTOR_RUNS : VECTOR_FLAT,
                    err));
    return vector_append_nulls(out, length, err);
}

/* For types that do not convert, which only a vector with no values survives. */
static varve_status cast_nulls(struct vector *vector, const struct type *to,
                               const struct place *place, varve_error *err)
{
    const size_t length = vector->length;
    char from_text[TYPE_TEXT_SIZE];
    char to_text[TYPE_TEXT_SIZE];

    for (size_t row = 0; row < length; row++) {
        if (place_hides(place, row))
            continue;
        error_write(err, VARVE_INVALID, "a value of type %s cannot be stored as %s",
                    type_text(vector->type, from_text), type_text(to, to_text));
        return place_name_row(place, row, VARVE_INVALID, err);
    }
    vector_reset(vector);
    return make_nulls(to, length, false, vector, err);
}

static varve_status cast_json(struct vector *vector, const struct type *to,
                              const struct place *place, varve_error *err)
{
    struct vector out = {.type = to};
    struct buf variant = {0};
    varve_status rc = VARVE_OK;

    for (size_t row = 0; row < vector->length; row++) {
        struct value value = vector_get(vector, row);

        buf_clear(&variant);
        rc = value.is_null ? VARVE_OK : variant_from_json(value.bytes, &variant, err);
        if (rc != VARVE_OK)
            TRY_DONE(place_name_row(place, row, rc, err));
        value.bytes = buf_slice(&variant);
        TRY_DONE(vector_append_value(&out, &value, 1, err));
    }
    vector_swap(vector, &out);
done:
    buf_reset(&variant);
    vector_reset(&out);
    return rc;
}

/* Only the start is looked at: a byte order, and one of ISO's geometry types. */
static bool starts_as_wkb(struct slice bytes)
{
    if (bytes.length < 1 + 2 * sizeof(uint32_t) || bytes.data[0] > 1)
        return false;

    const uint32_t stored = load_u32(bytes.data + 1);
    const uint32_t code = bytes.data[0] ? stored : __builtin_bswap32(stored);
    return code / 1000 <= 3 && code % 1000 >= 1 && code % 1000 <= 7;
}

static varve_status cast_flavored(struct vector *vector, const struct type *to,
                                  const struct place *place, varve_error *err)
{
    const struct type *from = vector->type;
    const bool is_variant = to->flavor == FLAVOR_VARIANT;

    if (is_variant && from->kind == TYPE_STRING)
        return cast_json(vector, to, place, err);
    if (to->flavor == FLAVOR_UNKNOWN || from->kind != TYPE_BINARY ||
        is_variant != (from->flavor == FLAVOR_VARIANT))
        return cast_nulls(vector, to, place, err);
    for (size_t row = 0; !is_variant && row < vector->length; row++) {
        if (!place_hides(place, row) && !starts_as_wkb(vector_bytes_at(vector, row))) {
            error_write(err, VARVE_INVALID, "the value is not WKB");
            return place_name_row(place, row, VARVE_INVALID, err);
        }
    }
    vector->type = to;
    return VARVE_OK;
}

static varve_status refuse_nulls(const struct place *place, varve_error *err)
{
    const struct vector *vector = place->vector;

    for (size_t row = 0; row < vector->length && vector->null_count; row++) {
        if (vector_is_null(vector, row) && !place_parent_hides(place, row)) {
            error_write(err, VARVE_INVALID, "a value is required, but it is null");
            return place_name_row(place, row, VARVE_INVALID, err);
        }
    }
    return VARVE_OK;
}

/* Columns mostly come in the same order, so `guess` spares a search. */
static int find_field(const struct type *parent, const char *name, size_t guess)
{
    if (guess < parent->field_count && strcmp(parent->fields[guess].name, name) == 0)
        return (int)guess;
    return type_find_name(parent, name);
}

static bool is_filled_later(const struct field *field, const char *filled_later)
{
    return filled_later && strcmp(field->name, filled_later) == 0;
}

varve_status conform_check(const struct type *input, const struct type *schema,
                           const char *filled_later, varve_error *err)
{
    bool *given = NULL;
    varve_status rc = MEM_NEW(given, schema->field_count, err);

    for (size_t i = 0; i < input->field_count && rc == VARVE_OK; i++) {
        const char *name = input->fields[i].name;
        const int position = find_field(schema, name, i);
        if (position < 0)
            rc = error_set(err, VARVE_INVALID, "the table has no column \"%s\"", name);
        else if (given[position])
            rc = error_set(err, VARVE_INVALID, "column \"%s\" is given twice", name);
        else
            given[position] = true;
    }
    for (size_t i = 0; i < schema->field_count && rc == VARVE_OK; i++) {
        const struct field *field = &schema->fields[i];
        if (!given[i] && field->required && !field->write_default &&
            !is_filled_later(field, filled_later))
            rc =
                error_set(err, VARVE_INVALID, "the required column \"%s\" is missing", field->name);
    }
    mem_free(given);
    return rc;
}

static varve_status cast_vector(struct vector *vector, const struct type *to, bool required,
                                const struct place *place, varve_error *err);

/* Moves the children of the struct at `place` into `out`, which starts as all zero. */
static varve_status cast_fields(struct vector *vector, const struct type *to,
                                const char *filled_later, const struct place *place,
                                struct vector *out, varve_error *err)
{
    const varve_status rc = conform_check(vector->type, to, filled_later, err);
    if (rc != VARVE_OK)
        return place_name_column(place, rc, err);

    out->type = to;
    TRY(MEM_NEW(out->children, to->field_count, err));
    out->child_count = to->field_count;
    for (size_t i = 0; i < to->field_count; i++) {
        const struct field *field = &to->fields[i];
        const int position = find_field(vector->type, field->name, i);
        struct vector *child = &out->children[i];
        if (position < 0 && field->write_default) {
            TRY(vector_init(child, &field->type, place->name ? VECTOR_FLAT : VECTOR_RUNS, err));
            TRY(vector_append_value(child, field->write_default, vector->length, err));
            continue;
        }
        if (position < 0) {
            TRY(make_nulls(&field->type, vector->length, !place->name, child, err));
            continue;
        }
        *child = vector->children[position];
        vector->children[position] = (struct vector){0};

        const struct place inner = {place, child, field->name};
        const bool required = field->required && !is_filled_later(field, filled_later);
        TRY(cast_vector(child, &field->type, required, &inner, err));
    }
    return vector_extend(out, vector->null_count ? vector->validity.data : NULL, 0, vector->length,
                         err);
}

static varve_status cast_nested(struct vector *vector, const struct type *to,
                                const struct place *place, varve_error *err)
{
    if (to->kind == TYPE_STRUCT) {
        struct vector out = {0};
        const varve_status rc = cast_fields(vector, to, NULL, place, &out, err);
        replace(vector, &out);
        return rc;
    }
    for (size_t i = 0; i < to->field_count; i++) {
        const struct field *field = &to->fields[i];
        const struct place inner = {place, &vector->children[i], field->name};
        TRY(cast_vector(&vector->children[i], &field->type, field->required, &inner, err));
    }
    vector->type = to;
    return VARVE_OK;
}

/* Converts each distinct value once. Gives up on any trouble: the value at fault may be one that
 * no row uses. */
static bool cast_encoded(struct vector *vector, const struct type *to, bool required)
{
    struct vector *values = vector->children;
    const struct place place = {.vector = values};

    if (!type_converts_to(vector->type, to) || (required && values->null_count))
        return false;
    if (values->length > vector->length && !is_stored_alike(vector->type, to))
        return false;
    if (cast_values(values, to, &place, NULL) != VARVE_OK)
        return false;
    vector->type = to;
    return true;
}

static varve_status cast_vector(struct vector *vector, const struct type *to, bool required,
                                const struct place *place, varve_error *err)
{
    if (vector->layout != VECTOR_FLAT && !to->flavor && cast_encoded(vector, to, required))
        return VARVE_OK;
    TRY(vector_flatten(vector, err));
    if (required)
        TRY(refuse_nulls(place, err));
    if (to->flavor)
        return cast_flavored(vector, to, place, err);
    if (!type_converts_to(vector->type, to))
        return cast_nulls(vector, to, place, err);
    if (type_is_nested(to))
        return cast_nested(vector, to, place, err);
    return cast_values(vector, to, place, err);
}

varve_status vector_cast(struct vector *vector, const struct field *column, uint64_t first_row,
                         varve_error *err)
{
    const struct place place = {NULL, vector, column->name ? column->name : "", first_row};

    return cast_vector(vector, &column->type, column->required, &place, err);
}

varve_status batch_conform(struct vector *batch, const struct type *schema,
                           const char *filled_later, uint64_t first_row, struct vector *out,
                           varve_error *err)
{
    const struct place place = {.vector = batch, .first_row = first_row};

    *out = (struct vector){0};
    const varve_status rc = cast_fields(batch, schema, filled_later, &place, out, err);
    if (rc != VARVE_OK)
        vector_reset(out);
    return rc;
}

struct conform_source {
    struct batch_source source;
    struct batch_source *input;
    const char *filled_later;
    uint64_t rows_done;
    struct vector batch;
};

static varve_status conform_next(struct batch_source *source, struct vector **batch,
                                 varve_error *err)
{
    struct conform_source *self = (struct conform_source *)source;
    struct vector *input = NULL;

    *batch = NULL;
    vector_reset(&self->batch);
    TRY(self->input->next(self->input, &input, err));
    if (!input)
        return VARVE_OK;
    TRY(batch_conform(input, source->schema, self->filled_later, self->rows_done, &self->batch,
                      err));
    self->rows_done += self->batch.length;
    *batch = &self->batch;
    return VARVE_OK;
}

static void conform_close(struct batch_source *source)
{
    struct conform_source *self = (struct conform_source *)source;

    vector_reset(&self->batch);
    self->input->close(self->input);
    mem_free(self);
}

varve_status conform_source_open(struct batch_source *input, const struct type *schema,
                                 const char *filled_later, struct batch_source **out,
                                 varve_error *err)
{
    struct conform_source *self = NULL;
    varve_status rc = VARVE_OK;

    *out = NULL;
    TRY_DONE(conform_check(input->schema, schema, filled_later, err));
    TRY_DONE(MEM_NEW(self, 1, err));
    self->source = (struct batch_source){schema, conform_next, conform_close};
    self->input = input;
    self->filled_later = filled_later;
    *out = &self->source;
done:
    if (rc != VARVE_OK)
        input->close(input);
    return rc;
}
