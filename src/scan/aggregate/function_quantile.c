/* Quantiles: exact ones by selection among all of a group's values, and those of a sketch. */
#include "scan/aggregate/function.h"

#include "base/cpu.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "scan/aggregate/sketch.h"

#define FRACTION_DIGITS 18
#define WHOLE 1000000000000000000

enum {
    SORTED_OUTRIGHT = 12,
    SAMPLED_FROM = 2048,
    BLOCK = 256
};

/* The fraction is kept exactly, in parts of WHOLE. */
static varve_status bind_fraction(struct aggregate_call *call, varve_error *err)
{
    const char *text = call->argument ? call->argument : "";
    int128 parts = WHOLE / 2;

    if (call->function->takes_argument &&
        (!decimal_parse(slice_of_text(text), FRACTION_DIGITS + 1, FRACTION_DIGITS, &parts) ||
         parts < 0 || parts > WHOLE)) {
        return error_set(err, VARVE_INVALID, "%s needs a fraction from 0 to 1, not '%s'",
                         call->function->name, text);
    }
    call->parameter = (int64_t)parts;
    call->holds_bytes = true;
    return VARVE_OK;
}

static double fraction_of(const struct aggregate_call *call)
{
    return (double)((long double)call->parameter / WHOLE);
}

/* The state is a buffer of integers that sort as the values do. */
static varve_status exact_bind(struct aggregate_call *call, varve_error *err)
{
    const size_t width = type_width(&call->input->type);

    if (value_has_bytes(&call->input->type) || (width != 4 && width != 8))
        return aggregate_call_refuse(call, err);
    call->result = call->input->type;
    call->state_size = sizeof(struct buf);
    return bind_fraction(call, err);
}

#define ADD_RANKS(T, rank_of)                                      \
    do {                                                           \
        const T *from = VECTOR_DATA(T, values) + start;            \
        for (size_t i = 0; !values->null_count && i < count; i++)  \
            ranks[kept++] = rank_of(from[i]);                      \
        for (size_t i = 0; values->null_count && i < count; i++) { \
            ranks[kept] = rank_of(from[i]);                        \
            kept += bit_get(values->validity.data, start + i);     \
        }                                                          \
    } while (0)

#define DEFINE_RANK_DOUBLES(name, attributes)                                  \
    attributes static size_t name(const double *restrict values, size_t count, \
                                  int64_t *restrict ranks)                     \
    {                                                                          \
        for (size_t i = 0; i < count; i++)                                     \
            ranks[i] = double_rank(values[i]);                                 \
        return count;                                                          \
    }

DEFINE_RANK_DOUBLES(rank_doubles_portable, )
#if HAVE_AVX2
DEFINE_RANK_DOUBLES(rank_doubles_avx2, TARGET_AVX2)
#endif

static void exact_update(const struct aggregate_call *call, void *state,
                         const struct aggregate_rows *rows)
{
    const struct vector *values = rows->values;
    const size_t start = rows->start;
    const size_t count = rows->end - start;
    struct buf *all = state;
    size_t kept = 0;

    if (buf_reserve(all, count * sizeof(int64_t), NULL) != VARVE_OK) {
        all->failed = true;
        return;
    }

    int64_t *restrict ranks = (int64_t *)(all->data + all->length);
    if (call->result.kind == TYPE_DOUBLE && aggregate_rows_values(rows) == count)
        kept = CPU_PICK(rank_doubles)(VECTOR_DATA(double, values) + start, count, ranks);
    else if (call->result.kind == TYPE_DOUBLE)
        ADD_RANKS(double, double_rank);
    else if (call->result.kind == TYPE_FLOAT)
        ADD_RANKS(float, double_rank);
    else if (type_width(&call->result) == sizeof(int64_t))
        ADD_RANKS(int64_t, (int64_t));
    else
        ADD_RANKS(int32_t, (int64_t));
    all->length += kept * sizeof(int64_t);
}

static bool exact_scatter(const struct aggregate_call *call, uint8_t *states, size_t stride,
                          const uint32_t *groups, const struct aggregate_rows *rows)
{
    const struct vector values = *rows->values;
    const size_t end = rows->end;

    if (call->result.kind != TYPE_DOUBLE)
        return false;
    for (size_t row = rows->start; row < end; row++) {
        struct buf *all = (struct buf *)(states + groups[row] * stride);
        const int64_t rank = double_rank(VECTOR_DATA(double, &values)[row]);

        if (!vector_is_null(&values, row))
            buf_put(all, &rank, sizeof rank);
    }
    return true;
}

static void exact_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct buf *other = later;

    (void)call;
    if (other->length)
        buf_put(state, other->data, other->length);
}

/* Moves the items below `limit`, or up to it, to the front, and counts them. */
static inline size_t partition(int64_t *items, size_t count, int64_t limit, bool or_equal)
{
    size_t front = 0;

    for (size_t i = 0; i < count; i++) {
        const int64_t item = items[i];

        items[i] = items[front];
        items[front] = item;
        front += or_equal ? item <= limit : item < limit;
    }
    return front;
}

/* Scatters positions, so that no pattern in the data makes poor pivots. */
static size_t next_position(uint64_t *seed, size_t count)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (size_t)((uint128)*seed * count >> 64);
}

static void sort_few(int64_t *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const int64_t item = items[i];
        size_t at = i;

        for (; at && items[at - 1] > item; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Reorders the items so that none before `index` is above it, and none after it below. */
static int64_t select_in_place(int64_t *items, size_t count, size_t index)
{
    uint64_t seed = count;

    while (count > SORTED_OUTRIGHT) {
        const int64_t a = items[next_position(&seed, count)];
        const int64_t b = items[next_position(&seed, count)];
        const int64_t c = items[next_position(&seed, count)];
        const int64_t pivot = MAX(MIN(a, b), MIN(MAX(a, b), c));
        size_t below = partition(items, count, pivot, false);

        if (index < below) {
            count = below;
            continue;
        }
        if (below == 0)
            below = partition(items, count, pivot, true);
        if (index < below)
            return pivot;
        items += below;
        count -= below;
        index -= below;
    }
    sort_few(items, count);
    return items[index];
}

static void select_pair_in_place(int64_t *items, size_t count, const size_t indexes[2],
                                 int64_t out[2])
{
    out[0] = select_in_place(items, count, indexes[0]);
    out[1] = indexes[1] == indexes[0] ? out[0] : INT64_MAX;
    for (size_t i = indexes[1]; indexes[1] > indexes[0] && i < count; i++)
        out[1] = MIN(out[1], items[i]);
}

/* Two values from a sample nearly always enclose those that are sought, and few others. False if
 * they do not, or if there is no room for what they enclose. */
static bool select_pair_by_sample(const int64_t *items, size_t count, const size_t indexes[2],
                                  int64_t *room, size_t room_count, int64_t out[2])
{
    const size_t root = (size_t)cbrt((double)count);
    const size_t sampled = root * root;
    const size_t middle = (size_t)((uint128)indexes[0] * sampled / count);
    const size_t margin = root + root / 2;
    uint64_t seed = count;
    size_t below = 0;
    size_t kept = 0;

    for (size_t i = 0; i < sampled; i++)
        room[i] = items[next_position(&seed, count)];

    const int64_t low =
        middle < margin ? INT64_MIN : select_in_place(room, sampled, middle - margin);
    const int64_t high =
        middle + margin >= sampled ? INT64_MAX : select_in_place(room, sampled, middle + margin);
    const uint64_t width = (uint64_t)high - (uint64_t)low;
    for (size_t i = 0; i < count && kept < room_count; i++) {
        const int64_t item = items[i];

        room[kept] = item;
        below += item < low;
        kept += (uint64_t)item - (uint64_t)low <= width;
    }
    if (kept == room_count || indexes[0] < below || indexes[1] >= below + kept)
        return false;
    select_pair_in_place(room, kept, (size_t[]){indexes[0] - below, indexes[1] - below}, out);
    return true;
}

/* The values at two indexes, equal or adjacent, of the sorted state. It may reorder the state. */
static varve_status select_pair(const struct buf *state, const size_t indexes[2], int64_t out[2],
                                varve_error *err)
{
    const size_t count = state->length / sizeof(int64_t);
    int64_t *items = (int64_t *)state->data;
    bool is_found = false;

    if (count >= SAMPLED_FROM) {
        int64_t *room = mem_alloc(count / 2, sizeof *room);

        if (!room)
            return error_no_memory(err);
        is_found = select_pair_by_sample(items, count, indexes, room, count / 2, out);
        mem_free(room);
    }
    if (!is_found)
        select_pair_in_place(items, count, indexes, out);
    return VARVE_OK;
}

static varve_status continuous_finish(const struct aggregate_call *call, const void *state,
                                      struct vector *out, varve_error *err)
{
    const size_t count = ((const struct buf *)state)->length / sizeof(int64_t);
    int64_t ranks[2];

    if (count == 0)
        return vector_append_nulls(out, 1, err);

    const double position = (double)(count - 1) * fraction_of(call);
    const double share = position - floor(position);
    TRY(select_pair(state, (size_t[]){(size_t)position, (size_t)ceil(position)}, ranks, err));

    const double low = double_of_rank(ranks[0]);
    const double result = share == 0 ? low : low * (1 - share) + double_of_rank(ranks[1]) * share;
    return result_append(out, &result, sizeof result, err);
}

static varve_status discrete_finish(const struct aggregate_call *call, const void *state,
                                    struct vector *out, varve_error *err)
{
    const size_t count = ((const struct buf *)state)->length / sizeof(int64_t);
    const size_t above = (size_t)((int128)count * (WHOLE - call->parameter) / WHOLE);
    const size_t index = MAX(count - above, 1) - 1;
    int64_t ranks[2];

    if (count == 0)
        return vector_append_nulls(out, 1, err);
    TRY(select_pair(state, (size_t[]){index, index}, ranks, err));

    struct value value = {.integer = ranks[0]};
    if (type_is_floating(&call->result))
        value.real = double_of_rank(ranks[0]);
    return vector_append_value(out, &value, 1, err);
}

#define EXACT(its_name)                                                                   \
    .name = (its_name), .shares_state = true, .bind = exact_bind, .update = exact_update, \
    .scatter = exact_scatter, .merge = exact_merge

const struct aggregate_function FUNCTION_MEDIAN = {
    EXACT("median"),
    .takes_doubles = true,
    .finish = continuous_finish,
};

const struct aggregate_function FUNCTION_QUANTILE_CONT = {
    EXACT("quantile_cont"),
    .takes_doubles = true,
    .takes_argument = true,
    .finish = continuous_finish,
};

const struct aggregate_function FUNCTION_QUANTILE_DISC = {
    EXACT("quantile_disc"),
    .takes_argument = true,
    .finish = discrete_finish,
};

struct sketch_state {
    bool is_damaged;
    struct sketch sketch;
};

static varve_status sketch_bind(struct aggregate_call *call, varve_error *err)
{
    call->result = *type_primitive(call->function == &FUNCTION_SKETCH ? TYPE_BINARY : TYPE_DOUBLE);
    call->state_size = sizeof(struct sketch_state);
    return bind_fraction(call, err);
}

static void sketch_update(const struct aggregate_call *call, void *state,
                          const struct aggregate_rows *rows)
{
    (void)call;
    for (size_t row = rows->start; row < rows->end;) {
        double values[BLOCK];
        size_t kept = 0;

        /* DuckDB's approx_quantile leaves out the infinities and NaN too. */
        for (; row < rows->end && kept < BLOCK; row++) {
            values[kept] = VECTOR_DATA(double, rows->values)[row];
            kept += !vector_is_null(rows->values, row) && isfinite(values[kept]);
        }
        sketch_add(&((struct sketch_state *)state)->sketch, values, kept);
    }
}

static void sketch_merge_states(const struct aggregate_call *call, void *state, const void *later)
{
    const struct sketch_state *other = later;
    struct sketch_state *own = state;

    (void)call;
    own->is_damaged |= other->is_damaged;
    sketch_merge(&own->sketch, &other->sketch);
}

static void sketch_absorb_rows(const struct aggregate_call *call, void *state,
                               const struct aggregate_rows *partials)
{
    struct sketch_state *own = state;

    (void)call;
    for (size_t row = partials->start; row < partials->end; row++) {
        const struct value stored = vector_get(partials->values, row);

        own->is_damaged |= !stored.is_null && !sketch_absorb(&own->sketch, stored.bytes);
    }
}

static varve_status sketch_finish(const struct aggregate_call *call, const void *state,
                                  struct vector *out, varve_error *err)
{
    const struct sketch_state *own = state;
    struct buf bytes = {0};
    double result;

    if (own->is_damaged)
        return error_set(err, VARVE_CORRUPT, "a stored sketch for %s is damaged", call->name);
    if (own->sketch.bin_count == 0)
        return vector_append_nulls(out, 1, err);
    if (call->function != &FUNCTION_SKETCH &&
        sketch_quantile(&own->sketch, fraction_of(call), &result))
        return result_append(out, &result, sizeof result, err);
    sketch_encode(&own->sketch, &bytes);

    varve_status rc = buf_check(&bytes, err);
    if (rc == VARVE_OK)
        rc = vector_append_value(out, &(struct value){.bytes = buf_slice(&bytes)}, 1, err);
    buf_reset(&bytes);
    return rc;
}

#define SKETCHED(its_name)                                                                \
    .name = (its_name), .takes_doubles = true, .shares_state = true, .bind = sketch_bind, \
    .update = sketch_update, .merge = sketch_merge_states, .finish = sketch_finish,       \
    .partials = {&FUNCTION_SKETCH}, .absorb = sketch_absorb_rows

const struct aggregate_function FUNCTION_SKETCH = {SKETCHED("sketch")};
const struct aggregate_function FUNCTION_APPROX_QUANTILE = {SKETCHED("approx_quantile"),
                                                            .takes_argument = true};
