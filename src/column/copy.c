/* Copying rows between vectors. */
#include "base/mem.h"
#include "column/bitmap.h"
#include "column/grow.h"

/* Copying ranges of rows from several vectors: the kernel of every merge. Spans are often only a
 * few rows long, so each step is taken for all of them before the next. */

/* Sources whose place among their runs is remembered. Others share a slot, and only lose time. */
#define CURSOR_COUNT 64

/* So many runs are copied in one go. */
#define MANY_RUNS 16

struct splice {
    const struct vector *const *sources;
    const struct span *spans;
    size_t span_count;
    size_t rows;
};

ALWAYS_INLINE void splice_slots(size_t width, uint8_t *out, struct splice splice)
{
    for (size_t i = 0; i < splice.span_count; i++) {
        const struct span span = splice.spans[i];
        const struct buf *in = &splice.sources[span.source]->values;
        const size_t start = span.start * width;
        copy_short(out, in->data + start, span.count * width, in->length - start);
        out += span.count * width;
    }
}

static varve_status splice_fixed(struct vector *to, const struct splice *splice, varve_error *err)
{
    const size_t width = type_width(to->type);
    uint8_t *out = NULL;

    TRY(grow_values(to, splice->rows, &out, err));
    FOR_WIDTH(width, splice_slots, out, *splice);
    return VARVE_OK;
}

/* The bytes or elements that the rows of a span hold. */
static inline struct span inner_span(const struct splice *splice, struct span span)
{
    const uint32_t *in = vector_offsets(splice->sources[span.source]);

    if (span.count == 0)
        return (struct span){span.source, 0, 0};
    return (struct span){span.source, in[span.start], in[span.start + span.count] - in[span.start]};
}

/* Writes the offsets of the new rows. `added` is the range of bytes or elements they cover. */
static varve_status splice_offsets(struct vector *to, const struct splice *splice,
                                   struct row_range *added, varve_error *err)
{
    uint32_t *out = NULL;

    TRY(grow_offsets(to, splice->rows, &out, err));
    *added = (struct row_range){.start = out[0]};
    for (size_t i = 0; i < splice->span_count; i++) {
        const struct span span = splice->spans[i];
        const struct span inner = inner_span(splice, span);
        const uint32_t *in = vector_offsets(splice->sources[span.source]);
        const uint32_t shift = out[0] - inner.start;
        for (size_t row = 1; row <= span.count; row++)
            out[row] = in[span.start + row] + shift;
        out += span.count;
        added->count += inner.count;
    }
    return grow_check(added->start, added->count, err);
}

static varve_status splice_bytes(struct vector *to, const struct splice *splice, varve_error *err)
{
    struct row_range added;
    uint8_t *out = NULL;

    TRY(splice_offsets(to, splice, &added, err));
    TRY(grow_bytes(to, added.start, added.count, &out, err));
    for (size_t i = 0; i < splice->span_count; i++) {
        const struct span inner = inner_span(splice, splice->spans[i]);
        const struct buf *in = &splice->sources[inner.source]->values;
        copy_short(out, in->data + inner.start, inner.count, in->length - inner.start);
        out += inner.count;
    }
    return VARVE_OK;
}

/* Takes `inner`, spans of the sources' children, into each child of `to`. */
static varve_status splice_children(struct vector *to, const struct splice *splice,
                                    const struct span *inner, size_t rows, varve_error *err)
{
    const struct vector **children = NULL;
    size_t source_count = 0;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < splice->span_count; i++)
        source_count = MAX(source_count, (size_t)inner[i].source + 1);
    TRY(MEM_NEW(children, source_count, err));
    for (size_t child = 0; child < to->child_count && rc == VARVE_OK; child++) {
        for (size_t i = 0; i < splice->span_count; i++)
            children[inner[i].source] = &splice->sources[inner[i].source]->children[child];
        rc = vector_append_spans(&to->children[child], children, inner, splice->span_count, rows,
                                 err);
    }
    mem_free(children);
    return rc;
}

static varve_status splice_lists(struct vector *to, const struct splice *splice, varve_error *err)
{
    struct row_range added;
    struct span *inner = NULL;

    TRY(splice_offsets(to, splice, &added, err));
    TRY(MEM_NEW(inner, splice->span_count, err));
    for (size_t i = 0; i < splice->span_count; i++)
        inner[i] = inner_span(splice, splice->spans[i]);
    const varve_status rc = splice_children(to, splice, inner, added.count, err);
    mem_free(inner);
    return rc;
}

static varve_status splice_validity(struct vector *to, const struct splice *splice,
                                    varve_error *err)
{
    size_t at = to->length;

    TRY(grow_validity(to, splice->rows, err));
    for (size_t i = 0; i < splice->span_count; i++) {
        const struct span span = splice->spans[i];
        const struct vector *from = splice->sources[span.source];
        if (from->null_count)
            bitmap_copy(to->validity.data, at, from->validity.data, span.start, span.count);
        at += span.count;
    }
    to->null_count += splice->rows - bitmap_count(to->validity.data, to->length, splice->rows);
    to->length += splice->rows;
    return VARVE_OK;
}

static varve_status splice_flat(struct vector *to, const struct splice *splice, bool has_nulls,
                                varve_error *err)
{
    if (to->type->kind == TYPE_STRUCT)
        TRY(splice_children(to, splice, splice->spans, splice->rows, err));
    else if (type_is_nested(to->type))
        TRY(splice_lists(to, splice, err));
    else if (type_is_bytes(to->type))
        TRY(splice_bytes(to, splice, err));
    else
        TRY(splice_fixed(to, splice, err));
    if (has_nulls)
        return splice_validity(to, splice, err);
    return vector_extend(to, NULL, 0, splice->rows, err);
}

/* Copies the whole runs from `first` up to `last`, which follow one that `to` ends with. */
static varve_status copy_runs(struct vector *to, const struct vector *from, size_t first,
                              size_t last, varve_error *err)
{
    const uint32_t *in = VECTOR_DATA(uint32_t, from);
    const uint32_t shift = (uint32_t)to->length - in[first - 1];
    const size_t runs_before = to->children->length;

    TRY(grow_check(to->length, in[last - 1] - in[first - 1], err));
    TRY(vector_append_range(to->children, from->children, first, last - first, err));
    TRY(buf_resize(&to->values, to->children->length * sizeof *in, err));

    uint32_t *out = VECTOR_DATA(uint32_t, to) + runs_before;
    for (size_t run = first; run < last; run++)
        *out++ = in[run] + shift;
    to->length = out[-1];
    return VARVE_OK;
}

static varve_status append_runs(struct vector *to, const struct vector *from, struct span span,
                                size_t *cursor, varve_error *err)
{
    const uint32_t *ends = VECTOR_DATA(uint32_t, from);
    const size_t end = (size_t)span.start + span.count;

    for (size_t row = span.start; row < end;) {
        *cursor = vector_seek_run(from, row, *cursor);
        const size_t stop = MIN(ends[*cursor], end);
        TRY(vector_append_copies(to, from->children, *cursor, stop - row, err));
        row = stop;
        if (to->layout == VECTOR_RUNS && *cursor + MANY_RUNS < from->children->length &&
            ends[*cursor + MANY_RUNS] < end) {
            const size_t last = vector_find_run(from, end - 1);
            TRY(copy_runs(to, from, *cursor + 1, last, err));
            *cursor = last;
            row = ends[last - 1];
        }
    }
    return VARVE_OK;
}

/* The general case: a source or the target is not flat. */
static varve_status splice_each(struct vector *to, const struct splice *splice, varve_error *err)
{
    size_t cursors[CURSOR_COUNT] = {0};

    for (size_t i = 0; i < splice->span_count; i++) {
        const struct span span = splice->spans[i];
        const struct vector *from = splice->sources[span.source];
        if (from->layout == VECTOR_RUNS) {
            TRY(append_runs(to, from, span, &cursors[span.source % CURSOR_COUNT], err));
        } else if (from->layout == VECTOR_DICTIONARY) {
            const uint32_t *indexes = VECTOR_DATA(uint32_t, from) + span.start;
            TRY(vector_append_rows(to, from->children, indexes, span.count, err));
        } else if (to->layout == VECTOR_FLAT) {
            TRY(vector_append_range(to, from, span.start, span.count, err));
        } else {
            for (size_t row = 0; row < span.count; row++)
                TRY(vector_append_copies(to, from, span.start + row, 1, err));
        }
    }
    return VARVE_OK;
}

varve_status vector_append_spans(struct vector *to, const struct vector *const *sources,
                                 const struct span *spans, size_t span_count, size_t rows,
                                 varve_error *err)
{
    const struct splice splice = {sources, spans, span_count, rows};
    bool flat = to->layout == VECTOR_FLAT;
    bool has_nulls = false;

    if (rows == 0)
        return VARVE_OK;
    for (size_t i = 0; i < span_count && flat; i++) {
        const struct vector *from = sources[spans[i].source];
        flat = from->layout == VECTOR_FLAT;
        has_nulls |= from->null_count != 0;
    }
    return flat ? splice_flat(to, &splice, has_nulls, err) : splice_each(to, &splice, err);
}

varve_status vector_append_range(struct vector *to, const struct vector *from, size_t start,
                                 size_t count, varve_error *err)
{
    const struct span span = {0, (uint32_t)start, (uint32_t)count};

    return vector_append_spans(to, &from, &span, 1, count, err);
}

/* Copying rows chosen one by one: the kernel of every sort and filter. */

/* Row numbers are translated this many at a time, on the stack. */
#define BLOCK_ROWS 512

/* No AVX2 twin: its gather instruction measured no faster than this loop. */
ALWAYS_INLINE void gather_slots(size_t width, uint8_t *restrict out, const uint8_t *restrict in,
                                const uint32_t *restrict rows, size_t count)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, in + rows[i] * width, width);
}

static varve_status gather_fixed(struct vector *to, const struct vector *from, const uint32_t *rows,
                                 size_t count, varve_error *err)
{
    const size_t width = type_width(to->type);
    uint8_t *out = NULL;

    TRY(grow_values(to, count, &out, err));
    FOR_WIDTH(width, gather_slots, out, from->values.data, rows, count);
    return VARVE_OK;
}

/* Writes the offsets of the new rows, and points `*out` at the first of them. */
static varve_status gather_offsets(struct vector *to, const struct vector *from,
                                   const uint32_t *rows, size_t count, uint32_t **out,
                                   varve_error *err)
{
    const uint32_t *in = vector_offsets(from);

    TRY(grow_offsets(to, count, out, err));
    uint32_t *offsets = *out;
    size_t end = offsets[0];
    for (size_t i = 0; i < count; i++) {
        end += in[rows[i] + 1] - in[rows[i]];
        offsets[i + 1] = (uint32_t)end;
    }
    return grow_check(0, end, err);
}

static varve_status gather_bytes(struct vector *to, const struct vector *from, const uint32_t *rows,
                                 size_t count, varve_error *err)
{
    const uint32_t *in = vector_offsets(from);
    const uint8_t *bytes = from->values.data;
    const size_t readable = from->values.length + (from->values.capacity ? BUF_SLACK : 0);
    uint32_t *offsets = NULL;
    uint8_t *out = NULL;

    TRY(gather_offsets(to, from, rows, count, &offsets, err));
    TRY(grow_bytes(to, offsets[0], offsets[count] - offsets[0], &out, err));
    if (offsets[count] == offsets[0])
        return VARVE_OK; /* `bytes` may be NULL. */
    for (size_t i = 0; i < count; i++) {
        const uint32_t start = in[rows[i]];
        const uint32_t length = offsets[i + 1] - offsets[i];
        copy_short(out, bytes + start, length, readable - start);
        out += length;
    }
    return VARVE_OK;
}

static varve_status gather_lists(struct vector *to, const struct vector *from, const uint32_t *rows,
                                 size_t count, varve_error *err)
{
    const uint32_t *in = vector_offsets(from);
    uint32_t *offsets = NULL;
    struct span *spans = NULL;
    varve_status rc = VARVE_OK;

    TRY(gather_offsets(to, from, rows, count, &offsets, err));
    TRY(MEM_NEW(spans, count, err));
    for (size_t i = 0; i < count; i++)
        spans[i] = (struct span){0, in[rows[i]], offsets[i + 1] - offsets[i]};
    for (size_t i = 0; i < to->child_count && rc == VARVE_OK; i++) {
        const struct vector *source = &from->children[i];
        rc = vector_append_spans(&to->children[i], &source, spans, count,
                                 offsets[count] - offsets[0], err);
    }
    mem_free(spans);
    return rc;
}

static varve_status gather_validity(struct vector *to, const struct vector *from,
                                    const uint32_t *rows, size_t count, varve_error *err)
{
    if (!from->null_count)
        return vector_extend(to, NULL, 0, count, err);

    for (size_t done = 0; done < count; done += BLOCK_ROWS) {
        const size_t block = MIN(count - done, BLOCK_ROWS);
        uint64_t words[BLOCK_ROWS / 64];
        for (size_t first = 0; first < block; first += 64) {
            uint64_t word = 0;
            for (size_t i = MIN(block - first, 64); i--;)
                word = 2 * word + bit_get(from->validity.data, rows[done + first + i]);
            words[first / 64] = word;
        }
        TRY(vector_extend(to, (const uint8_t *)words, 0, block, err));
    }
    return VARVE_OK;
}

static varve_status gather_flat(struct vector *to, const struct vector *from, const uint32_t *rows,
                                size_t count, varve_error *err)
{
    if (to->type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < to->child_count; i++)
            TRY(vector_append_rows(&to->children[i], &from->children[i], rows, count, err));
    } else if (type_is_nested(to->type)) {
        TRY(gather_lists(to, from, rows, count, err));
    } else if (type_is_bytes(to->type)) {
        TRY(gather_bytes(to, from, rows, count, err));
    } else {
        TRY(gather_fixed(to, from, rows, count, err));
    }
    return gather_validity(to, from, rows, count, err);
}

static varve_status gather_into_runs(struct vector *to, const struct vector *from,
                                     const uint32_t *rows, size_t count, varve_error *err)
{
    size_t end = 0;

    for (size_t start = 0; start < count; start = end) {
        while (end < count && rows[end] == rows[start])
            end++;
        TRY(vector_append_copies(to, from, rows[start], end - start, err));
    }
    return VARVE_OK;
}

/* Turns rows of a dictionary or of runs into rows of its child, and gathers those. */
static varve_status gather_encoded(struct vector *to, const struct vector *from,
                                   const uint32_t *rows, size_t count, varve_error *err)
{
    uint32_t indexes[BLOCK_ROWS];
    size_t run = 0;

    for (size_t done = 0; done < count; done += BLOCK_ROWS) {
        const size_t block = MIN(count - done, BLOCK_ROWS);
        if (from->layout == VECTOR_DICTIONARY) {
            gather_slots(sizeof *indexes, (uint8_t *)indexes, from->values.data, rows + done,
                         block);
        } else {
            for (size_t i = 0; i < block; i++) {
                run = vector_seek_run(from, rows[done + i], run);
                indexes[i] = (uint32_t)run;
            }
        }
        TRY(vector_append_rows(to, from->children, indexes, block, err));
    }
    return VARVE_OK;
}

varve_status vector_append_rows(struct vector *to, const struct vector *from, const uint32_t *rows,
                                size_t count, varve_error *err)
{
    if (count == 0)
        return VARVE_OK;
    if (from->layout != VECTOR_FLAT)
        return gather_encoded(to, from, rows, count, err);
    if (to->layout == VECTOR_RUNS)
        return gather_into_runs(to, from, rows, count, err);
    return gather_flat(to, from, rows, count, err);
}

/* Nulls are mostly rare, so the values between them are copied in stretches. */
ALWAYS_INLINE void pack_slots(size_t width, uint8_t *out, const struct vector *from)
{
    const uint8_t *in = from->values.data;
    size_t start = 0;

    for (size_t first = 0; first < from->length; first += 64) {
        const size_t rows = MIN(from->length - first, 64);
        const uint64_t beyond = rows == 64 ? 0 : UINT64_MAX << rows;
        uint64_t word = 0;

        memcpy(&word, from->validity.data + first / 8, bitmap_bytes(rows));
        for (uint64_t nulls = ~(word | beyond); nulls; nulls &= nulls - 1) {
            const size_t row = first + (size_t)__builtin_ctzll(nulls);
            copy_short(out, in + start * width, (row - start) * width,
                       (from->length - start) * width);
            out += (row - start) * width;
            start = row + 1;
        }
    }
    memcpy(out, in + start * width, (from->length - start) * width);
}

varve_status vector_append_present(struct vector *to, const struct vector *from, varve_error *err)
{
    const size_t count = from->length - from->null_count;
    uint32_t rows[BLOCK_ROWS];

    if (!count || !from->null_count)
        return vector_append_range(to, from, 0, count, err);
    if (!type_is_bytes(from->type)) {
        const size_t width = type_width(from->type);
        uint8_t *out = NULL;

        TRY(grow_values(to, count, &out, err));
        FOR_WIDTH(width, pack_slots, out, from);
        return vector_extend(to, NULL, 0, count, err);
    }
    for (size_t first = 0; first < from->length; first += BLOCK_ROWS) {
        size_t kept = 0;

        for (size_t row = first; row < MIN(first + BLOCK_ROWS, from->length); row++) {
            rows[kept] = (uint32_t)row;
            kept += bit_get(from->validity.data, row);
        }
        TRY(gather_bytes(to, from, rows, kept, err));
        TRY(vector_extend(to, NULL, 0, kept, err));
    }
    return VARVE_OK;
}
