/* Evaluating an expression a block of rows at a time, so that its results stay in the first cache.
 *
 * Values are held in the widest type of their kind. A kernel computes every row, null or not, in a
 * loop without branches. Only if some row came out wrong does it ask whether that row counts. */
#include "column/expression/expression.h"

#include <float.h>
#include <math.h>

#include "base/cpu.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "column/bitmap.h"
#include "column/grow.h"

#define BLOCK 512
#define EACH_BYTE 0x0101010101010101

enum lane {
    LANE_FLAG,    /* uint8_t */
    LANE_INTEGER, /* int64_t; of a narrow decimal, its low half */
    LANE_REAL,    /* double */
    LANE_DECIMAL, /* int128 */
    LANE_BYTES,   /* struct slice */
};

/* Room for one result. The arguments of a node use the slots after its own. */
struct slot {
    int128 values[BLOCK];
    uint8_t valid[BLOCK];
    uint8_t active[BLOCK];
};

struct result {
    const void *values;
    const uint8_t *valid; /* A byte for each row; NULL if none is null. */
};

struct block {
    const struct predicate_input *input;
    size_t start;
    size_t count;
    varve_error *err;
};

/* One operator, once its arguments are known. */
struct step {
    const struct expression *node;
    struct slot *slot;
    size_t count;
    const uint8_t *active; /* The rows that can fail; NULL for all. */
    struct result arguments[EXPRESSION_MOST_ARGUMENTS];
    struct result result;
};

static enum lane lane_of(const struct expression *node)
{
    const struct type *type = &node->field.type;

    if (type->kind == TYPE_BOOLEAN)
        return LANE_FLAG;
    if (type->kind == TYPE_DECIMAL)
        return type->precision > EXPRESSION_NARROW_DIGITS ? LANE_DECIMAL : LANE_INTEGER;
    if (type_is_floating(type))
        return LANE_REAL;
    return value_has_bytes(type) ? LANE_BYTES : LANE_INTEGER;
}

static int128 power_of_ten(int32_t exponent)
{
    int128 power = 1;

    while (exponent-- > 0)
        power *= 10;
    return power;
}

static bool counts(const struct step *step, size_t row)
{
    return (!step->active || step->active[row]) && (!step->result.valid || step->result.valid[row]);
}

/* In these macros `a` and `b` are the row's first and last arguments, and `r` is its result. */
#define MAP_CHECKED(From, To, statement, is_wrong)                                            \
    do {                                                                                      \
        const From *restrict lefts = step->arguments[0].values;                               \
        const From *restrict rights = step->arguments[step->node->argument_count - 1].values; \
        void *restrict results = step->slot->values;                                          \
        const size_t count = step->count;                                                     \
        uint64_t wrong = 0;                                                                   \
        for (size_t i = 0; i < count; i++) {                                                  \
            __attribute__((unused)) const From a = lefts[i], b = rights[i];                   \
            To r;                                                                             \
            statement;                                                                        \
            wrong |= (is_wrong);                                                              \
            ((To *)results)[i] = r;                                                           \
        }                                                                                     \
        for (size_t i = 0; wrong && i < count; i++) {                                         \
            __attribute__((unused)) const From a = lefts[i], b = rights[i];                   \
            __attribute__((unused)) To r;                                                     \
            statement;                                                                        \
            if ((is_wrong) && counts(step, i))                                                \
                return false;                                                                 \
        }                                                                                     \
        return true;                                                                          \
    } while (0)

#define MAP(From, To, value) MAP_CHECKED(From, To, r = (value), false)

/* Unsigned, since the slots of nulls may overflow. */
#define WRAPPED(a, op, b) ((int64_t)((uint64_t)(a)op(uint64_t)(b)))
#define OUTSIDE_INT(r) (((uint64_t)(r) + 0x80000000U) >> 32)

/* The kernels below return false if a row that counts has no result. */

ALWAYS_INLINE bool map_integers(struct step *step)
{
    const bool is_int = step->node->field.type.kind == TYPE_INT;
    const int64_t least = is_int ? INT32_MIN : INT64_MIN;
    const uint64_t bits = is_int ? 32 : 64;
    bool over;

    switch (step->node->op) {
    case EXPRESSION_ADD:
        if (is_int)
            MAP_CHECKED(int64_t, int64_t, r = WRAPPED(a, +, b), OUTSIDE_INT(r));
        MAP_CHECKED(int64_t, int64_t, r = WRAPPED(a, +, b), (uint64_t)((a ^ r) & (b ^ r)) >> 63);
    case EXPRESSION_SUBTRACT:
        if (is_int)
            MAP_CHECKED(int64_t, int64_t, r = WRAPPED(a, -, b), OUTSIDE_INT(r));
        MAP_CHECKED(int64_t, int64_t, r = WRAPPED(a, -, b), (uint64_t)((a ^ b) & (a ^ r)) >> 63);
    case EXPRESSION_MULTIPLY:
        if (is_int)
            MAP_CHECKED(int64_t, int64_t, r = WRAPPED(a, *, b), OUTSIDE_INT(r));
        MAP_CHECKED(int64_t, int64_t, over = __builtin_mul_overflow(a, b, &r), over);
    case EXPRESSION_QUOTIENT:
        MAP_CHECKED(
            int64_t, int64_t,
            r = (over = !b || (a == least && b == -1)) || b == -1 ? WRAPPED(0, -, a) : a / b, over);
    case EXPRESSION_REMAINDER:
        MAP_CHECKED(int64_t, int64_t,
                    r = (over = !b || (a == least && b == -1)) || b == -1 ? 0 : a % b, over);
    case EXPRESSION_NEGATE:
        MAP_CHECKED(int64_t, int64_t, r = WRAPPED(0, -, a), a == least);
    case EXPRESSION_ABS:
        MAP_CHECKED(int64_t, int64_t, r = a < 0 ? WRAPPED(0, -, a) : a, a == least);
    case EXPRESSION_BIT_AND:
        MAP(int64_t, int64_t, a & b);
    case EXPRESSION_BIT_OR:
        MAP(int64_t, int64_t, a | b);
    case EXPRESSION_BIT_XOR:
        MAP(int64_t, int64_t, a ^ b);
    default:
        MAP(int64_t, int64_t, (uint64_t)b < bits ? a >> b : 0);
    }
}

static inline bool multiply_decimals(int128 a, int128 b, int128 *product)
{
    if (a != (int64_t)a || b != (int64_t)b)
        return __builtin_mul_overflow(a, b, product);
    *product = (int128)(int64_t)a * (int64_t)b;
    return false;
}

static bool map_decimals(struct step *step)
{
    const int128 limit = power_of_ten(DECIMAL_MAX_DIGITS);
    bool over;

#define MAP_DECIMALS(overflows) \
    MAP_CHECKED(int128, int128, over = (overflows), over | (r >= limit) | (r <= -limit))
    switch (step->node->op) {
    case EXPRESSION_ADD:
        MAP_DECIMALS(__builtin_add_overflow(a, b, &r));
    case EXPRESSION_SUBTRACT:
        MAP_DECIMALS(__builtin_sub_overflow(a, b, &r));
    case EXPRESSION_MULTIPLY:
        MAP_DECIMALS(multiply_decimals(a, b, &r));
    case EXPRESSION_NEGATE:
        MAP_DECIMALS(multiply_decimals(a, -1, &r));
    default:
        MAP_DECIMALS(multiply_decimals(a, a < 0 ? -1 : 1, &r));
    }
}

/* As round, but in a form that is vectorised. */
ALWAYS_INLINE double round_away(double value)
{
    return trunc(value + copysign(0.49999999999999994, value));
}

ALWAYS_INLINE double finite_or(double value, double other)
{
    return fabs(value) <= DBL_MAX ? value : other;
}

ALWAYS_INLINE bool map_reals(struct step *step)
{
    const struct expression *node = step->node;
    const int64_t digits = node->op == EXPRESSION_ROUND ? node->arguments[1]->constant.integer : 0;
    const double unit = digits ? pow(10, fabs((double)digits)) : 1;

    switch (node->op) {
    case EXPRESSION_ADD:
        MAP(double, double, a + b);
    case EXPRESSION_SUBTRACT:
        MAP(double, double, a - b);
    case EXPRESSION_MULTIPLY:
        MAP(double, double, (a) * (b));
    case EXPRESSION_DIVIDE:
        MAP(double, double, a / b);
    case EXPRESSION_REMAINDER:
        MAP(double, double, fmod(a, b));
    case EXPRESSION_NEGATE:
        MAP(double, double, -a);
    case EXPRESSION_ABS:
        MAP(double, double, fabs(a));
    case EXPRESSION_FLOOR:
        MAP(double, double, floor(a));
    case EXPRESSION_CEIL:
        MAP(double, double, ceil(a));
    case EXPRESSION_TRUNC:
        MAP(double, double, trunc(a));
    case EXPRESSION_ROUND:
        if (digits < 0)
            MAP(double, double, finite_or(round_away(a / unit) * unit, a));
        MAP(double, double, finite_or(round_away(a * unit) / unit, a));
    case EXPRESSION_SQRT:
        MAP(double, double, sqrt(a));
    case EXPRESSION_POW:
        MAP(double, double, pow(a, b));
    case EXPRESSION_EXP:
        MAP(double, double, exp(a));
    case EXPRESSION_LN:
        MAP(double, double, log(a));
    case EXPRESSION_LOG10:
        MAP(double, double, log10(a));
    case EXPRESSION_LOG2:
        MAP(double, double, log2(a));
    case EXPRESSION_SIN:
        MAP(double, double, sin(a));
    case EXPRESSION_COS:
        MAP(double, double, cos(a));
    case EXPRESSION_RADIANS:
        MAP(double, double, (M_PI / 180) * a);
    default:
        MAP(double, double, (180 / M_PI) * a);
    }
}

/* A double holds any sum, product or quotient of floats well enough to round it once more. */
ALWAYS_INLINE void round_to_floats(struct step *step)
{
    double *values = (double *)step->slot->values;
    const size_t count = step->count;

    for (size_t i = 0; i < count; i++)
        values[i] = (float)values[i];
}

/* Half goes away from zero. */
static int128 divide_rounding(int128 value, int128 divisor)
{
    const int128 halves = value / (divisor / 2);

    return (halves + (halves < 0 ? -1 : 1)) / 2;
}

static inline double decimal_to_double(int128 unscaled, int32_t scale, double unit)
{
    const int64_t exact = (int64_t)1 << DBL_MANT_DIG;
    char text[NUMBER_TEXT_SIZE];
    double value = 0;

    if (unscaled <= exact && unscaled >= -exact && scale <= 22)
        return (double)(int64_t)unscaled / unit;
    return double_parse(slice_of(text, decimal_format(unscaled, scale, text)), &value) ? value : 0;
}

static inline bool rescale(int128 value, int128 unit, bool goes_up, int128 *out)
{
    *out = goes_up ? 0 : divide_rounding(value, unit);
    return goes_up && multiply_decimals(value, unit, out);
}

/* To or from a decimal. */
ALWAYS_INLINE bool cast_exactly(struct step *step)
{
    const struct type *from = &step->node->arguments[0]->field.type;
    const struct type *to = &step->node->field.type;
    const bool from_narrow = lane_of(step->node->arguments[0]) == LANE_INTEGER;
    const bool to_narrow = lane_of(step->node) == LANE_INTEGER;
    const bool goes_up = to->scale >= from->scale;
    const int128 unit = power_of_ten(MAX(to->scale, from->scale) - MIN(to->scale, from->scale));
    const int128 most = to->kind == TYPE_DECIMAL ? power_of_ten(to->precision) - 1
                        : to->kind == TYPE_INT   ? INT32_MAX
                                                 : INT64_MAX;
    const int128 least = -most - (to->kind != TYPE_DECIMAL);
    const double real_unit = (double)unit;
    int128 wide;
    bool over;

    if (to->kind == TYPE_DOUBLE && from_narrow)
        MAP(int64_t, double, decimal_to_double(a, from->scale, real_unit));
    if (to->kind == TYPE_DOUBLE)
        MAP(int128, double, decimal_to_double(a, from->scale, real_unit));
    if (from_narrow && to_narrow && goes_up) {
        const int64_t highest = (int64_t)(most / unit);
        const int64_t lowest = (int64_t)(least / unit);
        const int64_t factor = (int64_t)unit;

        MAP_CHECKED(int64_t, int64_t, r = WRAPPED(a, *, factor), (a > highest) | (a < lowest));
    }

#define MAP_RESCALED(From, To)                                     \
    MAP_CHECKED(From, To, over = rescale(a, unit, goes_up, &wide); \
                r = (To)wide, over | (wide > most) | (wide < least))
    if (from_narrow && to_narrow)
        MAP_RESCALED(int64_t, int64_t);
    if (from_narrow)
        MAP_RESCALED(int64_t, int128);
    if (to_narrow)
        MAP_RESCALED(int128, int64_t);
    MAP_RESCALED(int128, int128);
}

/* For integers of up to 51 bits, by way of the bits of 2^52 + 2^51. AVX2 has no instruction. */
ALWAYS_INLINE double small_to_double(int64_t value)
{
    const uint64_t bits = (uint64_t)value + 0x4338000000000000;
    double shifted;

    memcpy(&shifted, &bits, sizeof shifted);
    return shifted - 0x1.8p52;
}

ALWAYS_INLINE bool cast(struct step *step)
{
    const enum type_kind from = step->node->arguments[0]->field.type.kind;
    const enum type_kind to = step->node->field.type.kind;
    const bool to_real = lane_of(step->node) == LANE_REAL;
    const double limit = to == TYPE_INT ? 0x1p31 : 0x1p63;
    double whole;
    bool fits;

    if (from == TYPE_DECIMAL || to == TYPE_DECIMAL)
        return cast_exactly(step);
    if (from == TYPE_BOOLEAN && to_real)
        MAP(uint8_t, double, a);
    if (from == TYPE_BOOLEAN)
        MAP(uint8_t, int64_t, a);
    if (from == TYPE_FLOAT || from == TYPE_DOUBLE) {
        if (to == TYPE_BOOLEAN)
            MAP(double, uint8_t, a != 0);
        if (to == TYPE_DOUBLE)
            MAP(double, double, a);
        if (to == TYPE_FLOAT)
            MAP_CHECKED(double, double, r = (float)a, (fabs(r) > DBL_MAX) & (fabs(a) <= DBL_MAX));
        MAP_CHECKED(double, int64_t, whole = rint(a); fits = (whole >= -limit) & (whole < limit);
                    r = (int64_t)(fits ? whole : 0), !fits);
    }
    if (to == TYPE_BOOLEAN)
        MAP(int64_t, uint8_t, a != 0);
    if (to == TYPE_FLOAT)
        MAP(int64_t, double, (float)a);
    if (to_real && from == TYPE_INT)
        MAP(int64_t, double, small_to_double(a));
    if (to_real)
        MAP(int64_t, double, (double)a);
    if (to == TYPE_INT)
        MAP_CHECKED(int64_t, int64_t, r = a, OUTSIDE_INT(r));
    MAP(int64_t, int64_t, a);
}

/* NaN equals itself and is above every number. */
ALWAYS_INLINE bool compare(struct step *step, bool is_equality)
{
    switch (lane_of(step->node->arguments[step->node->argument_count - 1])) {
    case LANE_FLAG:
        MAP(uint8_t, uint8_t, is_equality ? a == b : a < b);
    case LANE_INTEGER:
        MAP(int64_t, uint8_t, is_equality ? a == b : a < b);
    case LANE_REAL:
        if (is_equality)
            MAP(double, uint8_t, (a == b) | ((a != a) & (b != b)));
        MAP(double, uint8_t, !(a >= b) & (a == a));
    case LANE_DECIMAL:
        MAP(int128, uint8_t, is_equality ? a == b : a < b);
    default:
        MAP(struct slice, uint8_t, is_equality ? slice_equal(a, b) : slice_compare(a, b) < 0);
    }
}

ALWAYS_INLINE void and_flags(uint8_t *restrict flags, const uint8_t *restrict other, size_t count)
{
    if (!other)
        return;
    for (size_t i = 0; i < count; i++)
        flags[i] &= other[i];
}

/* Sets the rows in which a boolean is `wanted`, and so not null. */
ALWAYS_INLINE void find_flags(uint8_t *restrict out, struct result of, bool wanted, size_t count)
{
    const uint8_t *restrict flags = of.values;

    for (size_t i = 0; i < count; i++)
        out[i] = (flags[i] != 0) == wanted;
    and_flags(out, of.valid, count);
}

ALWAYS_INLINE void find_valid(uint8_t *restrict out, struct result of, size_t count)
{
    if (of.valid)
        memcpy(out, of.valid, count);
    else
        memset(out, 1, count);
}

#define BLEND(T)                                         \
    for (size_t i = 0; i < count; i++) {                 \
        const T one = ((const T *)first.values)[i];      \
        const T other = ((const T *)second.values)[i];   \
        ((T *)values)[i] = takes_first[i] ? one : other; \
    }

ALWAYS_INLINE void blend(struct step *step, const uint8_t *restrict takes_first,
                         struct result first, struct result second)
{
    const enum lane lane = lane_of(step->node);
    void *restrict values = step->slot->values;
    uint8_t *restrict valid = step->slot->valid;
    const size_t count = step->count;
    uint8_t others[BLOCK];

    if (lane == LANE_FLAG)
        BLEND(uint8_t)
    else if (lane == LANE_INTEGER)
        BLEND(int64_t)
    else if (lane == LANE_REAL)
        BLEND(double)
    else if (lane == LANE_DECIMAL)
        BLEND(int128)
    else
        BLEND(struct slice)
    step->result.valid = first.valid || second.valid ? valid : NULL;
    if (!step->result.valid)
        return;
    find_valid(valid, first, count);
    find_valid(others, second, count);
    for (size_t i = 0; i < count; i++)
        valid[i] = (valid[i] & takes_first[i]) | (others[i] & ~takes_first[i]);
}

/* least and greatest skip nulls, and keep the first of equal values. */
ALWAYS_INLINE void pick_extreme(struct step *step)
{
    const struct result first = step->arguments[0];
    const struct result second = step->arguments[1];
    uint8_t *beaten = (uint8_t *)step->slot->values;
    const size_t count = step->count;
    uint8_t takes_first[BLOCK];

    step->arguments[step->node->op == EXPRESSION_LEAST] = first;
    step->arguments[step->node->op != EXPRESSION_LEAST] = second;
    compare(step, false);
    and_flags(beaten, second.valid, count);
    find_valid(takes_first, first, count);
    for (size_t i = 0; i < count; i++)
        takes_first[i] &= ~beaten[i];
    blend(step, takes_first, first, second);
}

/* Either side decides alone if it is false for AND, or true for OR. */
ALWAYS_INLINE void join(struct step *step)
{
    const bool deciding = step->node->op == EXPRESSION_OR;
    uint8_t *restrict values = (uint8_t *)step->slot->values;
    uint8_t *restrict valid = step->slot->valid;
    const size_t count = step->count;
    uint8_t second[BLOCK];

    find_flags(values, step->arguments[0], deciding, count);
    find_flags(second, step->arguments[1], deciding, count);
    if (step->result.valid) {
        for (size_t i = 0; i < count; i++)
            valid[i] |= values[i] | second[i];
    }
    for (size_t i = 0; i < count; i++)
        values[i] = (values[i] | second[i]) ^ !deciding;
}

/* An infinite time gives null. DuckDB takes a zoned one in milliseconds, and adds the rest. */
static void find_epochs(struct step *step)
{
    const int64_t *times = step->arguments[0].values;
    const bool is_zoned = type_is_zoned(&step->node->arguments[0]->field.type);
    double *seconds = (double *)step->slot->values;

    find_valid(step->slot->valid, step->arguments[0], step->count);
    for (size_t i = 0; i < step->count; i++) {
        const int64_t ms = is_zoned ? floor_div(times[i], 1000) : 0;

        seconds[i] =
            (double)ms / 1000 + (double)WRAPPED(times[i], -, WRAPPED(ms, *, 1000)) / US_PER_SECOND;
        if (times[i] == INT64_MAX || times[i] == -INT64_MAX) {
            step->slot->valid[i] = 0;
            step->result.valid = step->slot->valid;
        }
    }
}

ALWAYS_INLINE bool run_step(struct step *step)
{
    const struct result *arguments = step->arguments;
    uint8_t *flags = (uint8_t *)step->slot->values;
    uint8_t takes_first[BLOCK];

    step->result = (struct result){flags, NULL};
    if (arguments[0].valid || arguments[1].valid) {
        find_valid(step->slot->valid, arguments[0], step->count);
        and_flags(step->slot->valid, arguments[1].valid, step->count);
        step->result.valid = step->slot->valid;
    }
    switch (step->node->op) {
    case EXPRESSION_CAST:
        return cast(step);
    case EXPRESSION_IF:
        find_flags(takes_first, arguments[0], true, step->count);
        blend(step, takes_first, arguments[1], arguments[2]);
        return true;
    case EXPRESSION_COALESCE:
        find_valid(takes_first, arguments[0], step->count);
        blend(step, takes_first, arguments[0], arguments[1]);
        return true;
    case EXPRESSION_LEAST:
    case EXPRESSION_GREATEST:
        pick_extreme(step);
        return true;
    case EXPRESSION_AND:
    case EXPRESSION_OR:
        join(step);
        return true;
    case EXPRESSION_NOT:
        MAP(uint8_t, uint8_t, !a);
    case EXPRESSION_IS_NULL:
        find_valid(takes_first, arguments[0], step->count);
        find_flags(flags, (struct result){takes_first}, false, step->count);
        step->result.valid = NULL;
        return true;
    case EXPRESSION_EQUAL:
        return compare(step, true);
    case EXPRESSION_LESS:
        return compare(step, false);
    case EXPRESSION_IS_NAN:
        MAP(double, uint8_t, a != a);
    case EXPRESSION_IS_INFINITE:
        MAP(double, uint8_t, fabs(a) > DBL_MAX);
    case EXPRESSION_IS_FINITE:
        MAP(double, uint8_t, fabs(a) <= DBL_MAX);
    case EXPRESSION_EPOCH:
        find_epochs(step);
        return true;
    default:
        break;
    }
    if (lane_of(step->node) != LANE_REAL)
        return lane_of(step->node) == LANE_INTEGER ? map_integers(step) : map_decimals(step);
    map_reals(step);
    if (step->node->field.type.kind == TYPE_FLOAT)
        round_to_floats(step);
    return true;
}

/* Leaves. */

#define FILL(T, value)                   \
    for (size_t i = start; i < end; i++) \
    ((T *)values)[i] = (value)

ALWAYS_INLINE void fill(void *restrict values, enum lane lane, struct value value, size_t start,
                        size_t end)
{
    if (value.is_null)
        value = (struct value){.bytes = slice_of_text("")};
    if (lane == LANE_FLAG)
        FILL(uint8_t, value.integer == 1);
    else if (lane == LANE_INTEGER)
        FILL(int64_t, value.integer);
    else if (lane == LANE_REAL)
        FILL(double, value.real);
    else if (lane == LANE_DECIMAL)
        FILL(int128, value.decimal);
    else
        FILL(struct slice, value.bytes);
}

/* From any layout, a run at a time. */
static struct result load_values(const struct vector *column, const struct block *block,
                                 enum lane lane, struct slot *slot)
{
    struct result result = {slot->values};
    size_t run = 0;

    for (size_t i = 0, end; i < block->count; i = end) {
        const struct value value = vector_get(column, block->start + i);

        end = i + 1;
        if (column->layout == VECTOR_RUNS) {
            run = vector_seek_run(column, block->start + i, run);
            end = MIN(VECTOR_DATA(uint32_t, column)[run] - block->start, block->count);
        }
        fill(slot->values, lane, value, i, end);
        for (size_t row = i; row < end; row++)
            slot->valid[row] = !value.is_null;
        if (value.is_null)
            result.valid = slot->valid;
    }
    return result;
}

/* From a flat vector or a dictionary. */
static struct result load_strings(const struct vector *column, const struct block *block,
                                  struct slot *slot)
{
    const bool is_flat = column->layout == VECTOR_FLAT;
    const struct vector *strings = is_flat ? column : column->children;
    struct slice *values = (struct slice *)slot->values;

    for (size_t i = 0, row = block->start; i < block->count; i++, row++) {
        const size_t entry = is_flat ? row : VECTOR_DATA(uint32_t, column)[row];

        values[i] = vector_bytes_at(strings, entry);
        slot->valid[i] = !vector_is_null(strings, entry);
    }
    return (struct result){values, strings->null_count ? slot->valid : NULL};
}

/* Gives a byte for each bit, eight at a time, and says if any is clear. */
ALWAYS_INLINE bool spread_validity(const struct vector *column, const struct block *block,
                                   uint8_t *restrict valid)
{
    uint8_t bits[BLOCK / 8];
    uint8_t all = 0xFF;

    memset(bits, 0xFF, sizeof bits);
    bitmap_copy(bits, 0, column->validity.data, block->start, block->count);
    for (size_t i = 0; i < sizeof bits; i++)
        all &= bits[i];
    for (size_t i = 0; all != 0xFF && i < sizeof bits; i++) {
        const uint64_t own = (bits[i] * (uint64_t)EACH_BYTE) & 0x8040201008040201;

        store_u64(valid + 8 * i, (own + 0x7F7F7F7F7F7F7F7F) >> 7 & EACH_BYTE);
    }
    return all != 0xFF;
}

ALWAYS_INLINE struct result load_leaf(const struct expression *node, const struct block *block,
                                      struct slot *slot)
{
    const enum lane lane = lane_of(node);
    const size_t width = type_width(&node->field.type);
    const size_t start = 0;
    const size_t end = block->count;
    void *restrict values = slot->values;
    struct result result = {values};

    if (node->op == EXPRESSION_CONSTANT) {
        fill(values, lane, node->constant, start, end);
        result.valid = node->constant.is_null ? memset(slot->valid, 0, end) : NULL;
        return result;
    }

    const struct vector *column = block->input->column_of(block->input->context, &node->field);
    if (column->layout != VECTOR_RUNS && type_is_bytes(column->type))
        return load_strings(column, block, slot);
    if (column->layout != VECTOR_FLAT || lane == LANE_BYTES)
        return load_values(column, block, lane, slot);

    const void *restrict from = column->values.data + block->start * width;
    if (width == sizeof(int128) && lane == LANE_INTEGER)
        FILL(int64_t, (int64_t)((const int128 *)from)[i]);
    else if (width != sizeof(int32_t))
        result.values = from;
    else if (lane == LANE_REAL)
        FILL(double, ((const float *)from)[i]);
    else
        FILL(int64_t, ((const int32_t *)from)[i]);
    if (column->null_count && spread_validity(column, block, slot->valid))
        result.valid = slot->valid;
    return result;
}

static bool run_step_portable(struct step *step)
{
    return run_step(step);
}

static struct result load_leaf_portable(const struct expression *node, const struct block *block,
                                        struct slot *slot)
{
    return load_leaf(node, block, slot);
}

#if HAVE_AVX2
TARGET_AVX2 static bool run_step_avx2(struct step *step)
{
    return run_step(step);
}

TARGET_AVX2 static struct result load_leaf_avx2(const struct expression *node,
                                                const struct block *block, struct slot *slot)
{
    return load_leaf(node, block, slot);
}
#endif

/* Walking the tree. */

/* Text in a small dictionary is compared with a constant once for each entry. */
static bool compare_entries(const struct expression *node, const struct block *block,
                            struct slot *slot, struct result *out)
{
    const struct expression *left = node->arguments[0];
    const struct expression *right = node->arguments[1];
    uint8_t *restrict flags = (uint8_t *)slot->values;
    uint8_t matches[BLOCK];

    if (node->op != EXPRESSION_EQUAL || left->op != EXPRESSION_COLUMN ||
        lane_of(left) != LANE_BYTES || right->op != EXPRESSION_CONSTANT || right->constant.is_null)
        return false;

    const struct vector *column = block->input->column_of(block->input->context, &left->field);
    const struct vector *entries = column->children;
    if (column->layout != VECTOR_DICTIONARY || entries->length > BLOCK)
        return false;
    for (size_t i = 0; i < entries->length; i++) {
        const struct value entry = vector_get(entries, i);

        matches[i] = !entry.is_null && slice_equal(entry.bytes, right->constant.bytes);
    }

    const uint32_t *indexes = VECTOR_DATA(uint32_t, column) + block->start;
    const size_t count = block->count;
    for (size_t i = 0; i < count; i++)
        flags[i] = matches[indexes[i]];
    for (size_t i = 0; entries->null_count && i < count; i++)
        slot->valid[i] = bit_get(entries->validity.data, indexes[i]);
    *out = (struct result){flags, entries->null_count ? slot->valid : NULL};
    return true;
}

/* The rows that need a later argument, given the first. */
static const uint8_t *find_active(const struct step *step, size_t argument)
{
    const enum expression_op op = step->node->op;
    uint8_t *active = step->slot->active;

    if (argument == 0 || !step->node->arguments[argument]->can_fail)
        return step->active;
    if (op == EXPRESSION_COALESCE)
        find_valid(active, step->arguments[0], step->count);
    else if (op == EXPRESSION_IF || op == EXPRESSION_AND || op == EXPRESSION_OR)
        find_flags(active, step->arguments[0], op != EXPRESSION_AND, step->count);
    else
        return step->active;
    for (size_t i = 0; (op != EXPRESSION_IF || argument == 2) && i < step->count; i++)
        active[i] ^= 1;
    and_flags(active, step->active, step->count);
    return active;
}

static varve_status report_failure(const struct step *step, varve_error *err)
{
    const enum expression_op op = step->node->op;
    const int64_t *divisors = step->arguments[1].values;
    char type[TYPE_TEXT_SIZE];

    for (size_t i = 0; (op == EXPRESSION_QUOTIENT || op == EXPRESSION_REMAINDER) && i < step->count;
         i++) {
        if (divisors[i] == 0 && counts(step, i))
            return error_set(err, VARVE_INVALID, "Division by zero in %s", expression_op_name(op));
    }
    return error_set(err, VARVE_INVALID, "Overflow: the result of %s is out of range for %s",
                     expression_op_name(op), type_text(&step->node->field.type, type));
}

static varve_status evaluate(const struct expression *node, const struct block *block,
                             struct slot *slot, const uint8_t *active, struct result *out)
{
    struct step step = {node, slot, block->count, active};

    if (node->argument_count == 0) {
        *out = CPU_PICK(load_leaf)(node, block, slot);
        return VARVE_OK;
    }
    if (compare_entries(node, block, slot, out))
        return VARVE_OK;
    for (size_t i = 0; i < node->argument_count; i++)
        TRY(evaluate(node->arguments[i], block, slot + 1 + i, find_active(&step, i),
                     &step.arguments[i]));
    if (!CPU_PICK(run_step)(&step))
        return report_failure(&step, block->err);
    *out = step.result;
    return VARVE_OK;
}

static varve_status append_bytes(struct vector *to, struct result result, size_t count,
                                 varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct value value = {.is_null = result.valid && !result.valid[i],
                                    .bytes = ((const struct slice *)result.values)[i]};

        TRY(vector_append_value(to, &value, 1, err));
    }
    return VARVE_OK;
}

#define STORE(From, To)                               \
    do {                                              \
        const From *restrict from = result.values;    \
        for (size_t i = 0; !valid && i < count; i++)  \
            ((To *)values)[i] = (To)from[i];          \
        for (size_t i = 0; valid && i < count; i++) { \
            const To value = (To)from[i];             \
            ((To *)values)[i] = valid[i] ? value : 0; \
        }                                             \
    } while (0)

static varve_status append_result(struct vector *to, enum lane lane, struct result result,
                                  size_t count, varve_error *err)
{
    const bool is_narrow = type_width(to->type) == sizeof(int32_t);
    const uint8_t *restrict valid = result.valid;
    uint8_t bitmap[BLOCK / 8];
    uint8_t *slots;

    if (lane == LANE_BYTES)
        return append_bytes(to, result, count, err);
    TRY(grow_values(to, count, &slots, err));

    void *restrict values = slots;
    if (lane == LANE_FLAG)
        STORE(uint8_t, uint8_t);
    else if (lane == LANE_DECIMAL)
        STORE(int128, int128);
    else if (to->type->kind == TYPE_DECIMAL)
        STORE(int64_t, int128);
    else if (lane == LANE_REAL && is_narrow)
        STORE(double, float);
    else if (lane == LANE_REAL)
        STORE(double, double);
    else if (is_narrow)
        STORE(int64_t, int32_t);
    else
        STORE(int64_t, int64_t);

    /* The product gathers the low bits of eight bytes in its top byte. */
    for (size_t i = 0; valid && i < count; i += 8)
        bitmap[i / 8] = (uint8_t)((load_u64(valid + i) & EACH_BYTE) * 0x0102040810204080 >> 56);
    return vector_extend(to, valid ? bitmap : NULL, 0, count, err);
}

/* Gives either a vector or a narrower mask. */
static varve_status evaluate_rows(const struct expression *expression,
                                  const struct predicate_input *input, struct vector *out,
                                  uint8_t *mask, varve_error *err)
{
    struct slot *slots = mem_alloc(expression->depth, sizeof *slots);
    varve_status rc = VARVE_OK;

    if (!slots)
        return error_no_memory(err);
    for (size_t done = 0; done < input->rows.count; done += BLOCK) {
        const struct block block = {input, input->rows.start + done,
                                    MIN(input->rows.count - done, BLOCK), err};
        struct result result;

        TRY_DONE(evaluate(expression, &block, slots, mask ? mask + done : NULL, &result));
        if (mask) {
            and_flags(mask + done, result.values, block.count);
            and_flags(mask + done, result.valid, block.count);
        } else {
            TRY_DONE(append_result(out, lane_of(expression), result, block.count, err));
        }
    }
done:
    if (rc == VARVE_INVALID && expression->field.name)
        error_prefix(err, "expression %.120s", expression->field.name);
    mem_free(slots);
    return rc;
}

varve_status expression_evaluate(const struct expression *expression,
                                 const struct predicate_input *input, struct vector *out,
                                 varve_error *err)
{
    TRY(vector_ready(out, &expression->field.type, VECTOR_FLAT, err));
    return evaluate_rows(expression, input, out, NULL, err);
}

varve_status expression_narrow(const struct expression *expression,
                               const struct predicate_input *input, uint8_t *mask, varve_error *err)
{
    return evaluate_rows(expression, input, NULL, mask, err);
}
