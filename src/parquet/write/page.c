/* Chooses the encoding of a column chunk, and writes its pages. Data pages are version 1, which
 * every reader knows. */
#include "base/limits.h"
#include "base/mem.h"
#include "column/bounds.h"
#include "parquet/write/leaf.h"

/* A reader needs the whole dictionary to read one page, so it must stay small. */
#define DICTIONARY_BYTES (1 * MIB)

enum {
    SMALL_DICTIONARY_ENTRIES = 256, /* Taken without a trial. */
    MIN_TRIAL_VALUES = 512,
    SAMPLE_VALUES = 4096,
    MAX_SAMPLES = 4,
    MAX_TRIAL_LEVEL = 3,
    GROUPS_PER_TRIAL = 4,
    SHORT_RUN_ROWS = 4, /* Runs shorter than this on average are packed like other indexes. */
};

static bool is_runs(const struct write_leaf *leaf)
{
    return leaf->column->layout == VECTOR_RUNS;
}

/* Encodes values [start, start + count) of a leaf that is not runs. */
static void put_values(const struct write_leaf *leaf, enum parquet_encoding encoding, size_t start,
                       size_t count, const struct parquet_write_options *options, struct buf *out)
{
    const struct physical_values values = physical_range(leaf->values, start, count);

    switch (encoding) {
    case ENCODING_RLE_DICTIONARY:
    case ENCODING_PLAIN_DICTIONARY:
        buf_put_byte(out, (uint8_t)leaf->index_width);
        encode_hybrid((const uint32_t *)leaf->dictionary.indexes.data + start, count,
                      leaf->index_width, out);
        break;
    case ENCODING_DELTA_BINARY_PACKED:
        encode_delta(&values, options->codec != CODEC_UNCOMPRESSED, out);
        break;
    case ENCODING_DELTA_BYTE_ARRAY:
        encode_delta_bytes(&values, out);
        break;
    case ENCODING_BYTE_STREAM_SPLIT:
        encode_byte_stream_split(&values, out);
        break;
    default:
        if (leaf->physical == PARQUET_BOOLEAN)
            encode_booleans(&values, out);
        else
            encode_plain(&values, out);
    }
}

static bool is_hasty(const struct parquet_write_options *options)
{
    return options->codec == CODEC_ZSTD && options->level == CODEC_HASTY_LEVEL;
}

static bool is_dictionary(enum parquet_encoding encoding)
{
    return encoding == ENCODING_RLE_DICTIONARY || encoding == ENCODING_PLAIN_DICTIONARY;
}

/* Indexes, split floats and the entries of numbers have few repeats, so searching harder for them
 * takes twice the time and saves under 1%. */
static int level_for(const struct write_leaf *leaf, enum parquet_page_type type,
                     enum parquet_encoding encoding, const struct parquet_write_options *options)
{
    const bool is_noisy = encoding == ENCODING_BYTE_STREAM_SPLIT ||
                          (is_dictionary(encoding) && !is_runs(leaf) && leaf->index_width > 4);

    if (is_hasty(options) && encoding == ENCODING_DELTA_BINARY_PACKED)
        return CODEC_REPEATS_LEVEL;
    if (options->codec != CODEC_ZSTD || !is_noisy || (type == PAGE_DICTIONARY && !leaf->width))
        return options->level;
    if (is_hasty(options))
        return CODEC_REPEATS_LEVEL;
    return options->level ? options->level : CODEC_HASTY_LEVEL;
}

/* Choosing an encoding. */

/* The rival of PLAIN. Integers never take BYTE_STREAM_SPLIT, which DuckDB cannot read. */
static enum parquet_encoding special_encoding(const struct write_leaf *leaf)
{
    switch (leaf->physical) {
    case PARQUET_INT32:
    case PARQUET_INT64:
        return ENCODING_DELTA_BINARY_PACKED;
    case PARQUET_FLOAT:
    case PARQUET_DOUBLE:
        return ENCODING_BYTE_STREAM_SPLIT;
    case PARQUET_BYTE_ARRAY:
        return ENCODING_DELTA_BYTE_ARRAY;
    default:
        return ENCODING_PLAIN;
    }
}

/* The stored size of all values, judged by samples spread over the chunk. */
static varve_status estimate_bytes(const struct write_leaf *leaf, enum parquet_encoding encoding,
                                   const struct parquet_write_options *options,
                                   struct write_scratch *scratch, double *bytes, varve_error *err)
{
    const size_t count = leaf->values.count;
    const size_t samples = MIN(MAX_SAMPLES, 1 + count / (32 * SAMPLE_VALUES));
    const size_t length = MIN(SAMPLE_VALUES, MAX(count / 16, MIN_TRIAL_VALUES / 2));
    size_t stored = 0;

    for (size_t i = 0; i < samples; i++) {
        const size_t start = (count - length) * (2 * i + 1) / (2 * samples);
        buf_clear(&scratch->encoded);
        buf_clear(&scratch->compressed);
        put_values(leaf, encoding, start, length, options, &scratch->encoded);
        TRY(buf_check(&scratch->encoded, err));
        TRY(codec_compress(&scratch->codec, options->codec,
                           MIN(level_for(leaf, PAGE_DATA, encoding, options), MAX_TRIAL_LEVEL),
                           buf_slice(&scratch->encoded), &scratch->compressed, err));
        stored += scratch->compressed.length;
    }
    *bytes = (double)stored * (double)count / (double)(samples * length);
    return VARVE_OK;
}

/* Codecs look for repeats byte by byte, and find few among indexes that straddle bytes. Indexes of
 * three whole bytes would save a tenth, and take twice as long to decompress. */
static unsigned aligned_width(unsigned width)
{
    if (width <= 4)
        return width + (width == 3);
    return width <= 16 ? 8 * (unsigned)bitmap_bytes(width) : width;
}

/* Widens the indexes if that pays for the longer decompression, and estimates the dictionary. */
static varve_status choose_index_width(struct write_leaf *leaf,
                                       const struct parquet_write_options *options,
                                       struct write_scratch *scratch, double *bytes,
                                       varve_error *err)
{
    const unsigned narrow = leaf->index_width;
    double aligned_bytes;

    TRY(estimate_bytes(leaf, leaf->encoding, options, scratch, bytes, err));
    leaf->index_width = is_hasty(options) ? narrow : aligned_width(narrow);
    if (leaf->index_width != narrow) {
        TRY(estimate_bytes(leaf, leaf->encoding, options, scratch, &aligned_bytes, err));
        if (aligned_bytes < 0.9 * *bytes)
            *bytes = aligned_bytes;
        else
            leaf->index_width = narrow;
    }
    *bytes += (double)leaf->dictionary.page.length / 3;
    return VARVE_OK;
}

/* Keeps the leaf's encoding unless another is clearly smaller. */
static varve_status hold_trial(struct write_leaf *leaf, const struct parquet_write_options *options,
                               struct write_scratch *scratch, varve_error *err)
{
    const enum parquet_encoding rivals[] = {ENCODING_PLAIN, special_encoding(leaf)};
    double best;

    /* Plain floats are the slowest to compress by far, and seldom much the smallest. */
    const bool spares_plain =
        leaf->values.floating && (leaf->dictionary.entries || is_hasty(options));
    if (spares_plain && !leaf->dictionary.entries) {
        leaf->encoding = ENCODING_BYTE_STREAM_SPLIT;
        return VARVE_OK;
    }

    if (leaf->dictionary.entries)
        TRY(choose_index_width(leaf, options, scratch, &best, err));
    else
        TRY(estimate_bytes(leaf, leaf->encoding, options, scratch, &best, err));
    for (size_t i = spares_plain; i < COUNT_OF(rivals); i++) {
        double bytes;
        if (rivals[i] == leaf->encoding)
            continue;
        TRY(estimate_bytes(leaf, rivals[i], options, scratch, &bytes, err));
        if (bytes < 0.95 * best) {
            best = bytes;
            leaf->encoding = rivals[i];
            leaf->dictionary.entries = 0;
        }
    }
    return VARVE_OK;
}

static varve_status follow_or_hold_trial(struct write_leaf *leaf,
                                         const struct parquet_write_options *options,
                                         struct write_scratch *scratch, varve_error *err)
{
    struct write_verdict *verdict = &leaf->verdict;

    if (!verdict->groups_left || !leaf->dictionary.entries) {
        TRY(hold_trial(leaf, options, scratch, err));
        *verdict =
            (struct write_verdict){GROUPS_PER_TRIAL, leaf->index_width % 8 == 0, leaf->encoding};
    }
    verdict->groups_left--;
    leaf->encoding = verdict->encoding;
    if (!is_dictionary(leaf->encoding))
        leaf->dictionary.entries = 0;
    else if (verdict->aligns_indexes && !is_hasty(options))
        leaf->index_width = aligned_width(leaf->index_width);
    return VARVE_OK;
}

static varve_status try_dictionary(struct write_leaf *leaf, size_t max_entries, size_t max_bytes,
                                   const struct parquet_write_options *options,
                                   struct write_scratch *scratch, varve_error *err)
{
    TRY(dictionary_encoder_build(&scratch->dictionary, &leaf->values, max_entries, max_bytes,
                                 &leaf->dictionary, err));
    if (leaf->dictionary.entries) {
        leaf->encoding = options->legacy ? ENCODING_PLAIN_DICTIONARY : ENCODING_RLE_DICTIONARY;
        leaf->index_width = MAX(1, bit_width(leaf->dictionary.entries - 1));
    }
    return VARVE_OK;
}

/* Runs always take a dictionary, so that a reader gets them back as runs. */
static varve_status index_runs(struct write_leaf *leaf, const struct parquet_write_options *options,
                               struct write_scratch *scratch, varve_error *err)
{
    const struct vector *run_values = &leaf->column->children[0];
    size_t present = leaf->values.count;

    TRY(try_dictionary(leaf, SIZE_MAX, SIZE_MAX, options, scratch, err));
    if (!run_values->null_count)
        return VARVE_OK;

    TRY(buf_resize(&leaf->dictionary.indexes, run_values->length * sizeof(uint32_t), err));
    uint32_t *indexes = (uint32_t *)leaf->dictionary.indexes.data;
    for (size_t run = run_values->length; run--;)
        indexes[run] = vector_is_null(run_values, run) ? 0 : indexes[--present];
    return VARVE_OK;
}

varve_status write_leaf_choose_encoding(struct write_leaf *leaf,
                                        const struct parquet_write_options *options,
                                        struct write_scratch *scratch, varve_error *err)
{
    const size_t count = leaf->values.count;

    leaf->encoding = ENCODING_PLAIN;
    leaf->dictionary.entries = 0;
    if (!count || leaf->physical == PARQUET_BOOLEAN)
        return VARVE_OK;
    if (is_runs(leaf))
        return index_runs(leaf, options, scratch, err);
    if (leaf->sorted && type_is_timestamp(leaf->type) && !options->legacy) {
        leaf->encoding = ENCODING_DELTA_BINARY_PACKED;
        return VARVE_OK;
    }

    /* A dictionary that lost the last trial is not worth making until the next. */
    if (leaf->verdict.groups_left && !is_dictionary(leaf->verdict.encoding)) {
        leaf->verdict.groups_left--;
        leaf->encoding = leaf->verdict.encoding;
        return VARVE_OK;
    }

    TRY(try_dictionary(leaf, count / 2, DICTIONARY_BYTES, options, scratch, err));
    const size_t entries = leaf->dictionary.entries;
    if (entries && entries <= SMALL_DICTIONARY_ENTRIES) {
        if (options->codec != CODEC_UNCOMPRESSED && !options->legacy &&
            !(is_hasty(options) && leaf->index_width > 4))
            leaf->index_width = aligned_width(leaf->index_width);
        return VARVE_OK;
    }
    if (entries && options->codec != CODEC_UNCOMPRESSED && options->level != CODEC_HASTY_LEVEL)
        TRY(dictionary_encoder_sort(&scratch->dictionary, &leaf->values, &leaf->dictionary, err));
    if (options->legacy || count < MIN_TRIAL_VALUES)
        return VARVE_OK;
    return follow_or_hold_trial(leaf, options, scratch, err);
}

/* Pages of runs. */

/* The runs of a column, cut to one page. */
struct run_walk {
    const uint32_t *ends;
    size_t run;
    size_t row;
    size_t end_row;
};

static struct run_walk walk_runs(const struct write_leaf *leaf, size_t page)
{
    const size_t row = leaf->starts[page].row;

    return (struct run_walk){VECTOR_DATA(uint32_t, leaf->column),
                             vector_find_run(leaf->column, row), row, leaf->starts[page + 1].row};
}

static bool next_run(struct run_walk *walk, size_t *run, size_t *rows)
{
    if (walk->row == walk->end_row)
        return false;
    *run = walk->run++;
    *rows = MIN(walk->ends[*run], walk->end_row) - walk->row;
    walk->row += *rows;
    return true;
}

static void put_run_definitions(const struct write_leaf *leaf, size_t page, struct buf *out)
{
    struct run_walk walk = walk_runs(leaf, page);
    bool was_null = false;
    size_t pending = 0;

    for (size_t run, rows; next_run(&walk, &run, &rows); pending += rows) {
        const bool is_null = vector_is_null(&leaf->column->children[0], run);
        if (is_null != was_null && pending) {
            encode_hybrid_run(!was_null, pending, 1, out);
            pending = 0;
        }
        was_null = is_null;
    }
    encode_hybrid_run(!was_null, pending, 1, out);
}

static varve_status put_run_indexes(const struct write_leaf *leaf, size_t page,
                                    struct write_scratch *scratch, varve_error *err)
{
    const uint32_t *indexes = (const uint32_t *)leaf->dictionary.indexes.data;
    struct run_walk walk = walk_runs(leaf, page);
    const size_t page_rows = walk.end_row - walk.row;
    const size_t runs = vector_find_run(leaf->column, walk.end_row - 1) - walk.run + 1;
    const bool packed = runs * SHORT_RUN_ROWS > page_rows;
    size_t count = 0;

    TRY(buf_resize(&scratch->indexes, packed ? page_rows * sizeof *indexes : 0, err));
    uint32_t *expanded = (uint32_t *)scratch->indexes.data;
    buf_put_byte(&scratch->encoded, (uint8_t)leaf->index_width);
    for (size_t run, rows; next_run(&walk, &run, &rows);) {
        if (vector_is_null(&leaf->column->children[0], run))
            continue;
        if (!packed)
            encode_hybrid_run(indexes[run], rows, leaf->index_width, &scratch->encoded);
        for (size_t i = 0; packed && i < rows; i++)
            expanded[count++] = indexes[run];
    }
    encode_hybrid(expanded, count, leaf->index_width, &scratch->encoded);
    return VARVE_OK;
}

/* Levels, each kind of which follows its length. */

static size_t begin_levels(struct buf *out)
{
    const uint32_t length = 0;

    buf_put(out, &length, sizeof length);
    return out->length;
}

static void end_levels(struct buf *out, size_t start)
{
    if (!out->failed)
        store_u32(out->data + start - sizeof(uint32_t), (uint32_t)(out->length - start));
}

static void put_levels(const struct write_leaf *leaf, size_t page, struct buf *out)
{
    const size_t first = leaf->starts[page].level;
    const struct bounds *bounds = &leaf->pages[page].bounds;
    const size_t count = (size_t)bounds->value_count;

    if (leaf->max_repetition) {
        const size_t start = begin_levels(out);
        encode_hybrid((const uint32_t *)leaf->repetitions.data + first, count,
                      bit_width(leaf->max_repetition), out);
        end_levels(out, start);
    }
    if (!leaf->max_definition)
        return;

    const size_t start = begin_levels(out);
    if (leaf->depth > 1)
        encode_hybrid((const uint32_t *)leaf->definitions.data + first, count,
                      bit_width(leaf->max_definition), out);
    else if (!bounds->null_count || bounds->null_count == bounds->value_count)
        encode_hybrid_run(!bounds->null_count, count, 1, out);
    else if (is_runs(leaf))
        put_run_definitions(leaf, page, out);
    else
        encode_hybrid_bitmap(leaf->column->validity.data, first, count, out);
    end_levels(out, start);
}

/* Whole pages. */

static varve_status finish_page(const struct write_leaf *leaf, enum parquet_page_type type,
                                struct slice body, size_t value_count,
                                const struct parquet_write_options *options,
                                struct write_scratch *scratch, struct written_page *page,
                                varve_error *err)
{
    struct thrift_out header = {&scratch->pages};
    struct thrift_out details;

    if (body.length > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_LIMIT, "a page of '%s' is past the limit of %zu MiB",
                         leaf->path[0].field->name, LIMIT_BLOCK_BYTES / MIB);
    buf_clear(&scratch->compressed);
    TRY(codec_compress(&scratch->codec, options->codec,
                       level_for(leaf, type, leaf->encoding, options), body, &scratch->compressed,
                       err));

    const struct slice stored = buf_slice(&scratch->compressed);
    page->offset = scratch->pages.length;
    thrift_put_i32(&header, 1, type);
    thrift_put_i32(&header, 2, (int32_t)body.length);
    thrift_put_i32(&header, 3, (int32_t)stored.length);
    thrift_put_i32(&header, 4, (int32_t)codec_crc32(stored));
    details = thrift_put_struct(&header, type == PAGE_DATA ? 5 : 7);
    thrift_put_i32(&details, 1, (int32_t)value_count);
    if (type == PAGE_DATA) {
        thrift_put_i32(&details, 2, leaf->encoding);
        thrift_put_i32(&details, 3, ENCODING_RLE);
        thrift_put_i32(&details, 4, ENCODING_RLE);
    } else {
        thrift_put_i32(&details, 2, options->legacy ? ENCODING_PLAIN_DICTIONARY : ENCODING_PLAIN);
    }
    thrift_put_end(&details);
    thrift_put_end(&header);

    const size_t header_bytes = scratch->pages.length - page->offset;
    page->stored_bytes = header_bytes + stored.length;
    page->plain_bytes = header_bytes + body.length;
    buf_put(&scratch->pages, stored.data, stored.length);
    return buf_check(&scratch->pages, err);
}

varve_status write_dictionary_page(struct write_leaf *leaf,
                                   const struct parquet_write_options *options,
                                   struct write_scratch *scratch, varve_error *err)
{
    leaf->dictionary_page = (struct written_page){0};
    if (!leaf->dictionary.entries)
        return VARVE_OK;
    return finish_page(leaf, PAGE_DICTIONARY, buf_slice(&leaf->dictionary.page),
                       leaf->dictionary.entries, options, scratch, &leaf->dictionary_page, err);
}

/* A later key column goes through a few strings again and again, and each needs comparing once. */
static struct bounds few_strings_bounds(const struct write_leaf *leaf, size_t page)
{
    const uint32_t *indexes = (const uint32_t *)leaf->dictionary.indexes.data;
    const struct vector *values = leaf->column->children;
    const struct run_walk walk = walk_runs(leaf, page);
    const size_t last = vector_find_run(leaf->column, walk.end_row - 1);
    uint32_t run_after[SMALL_DICTIONARY_ENTRIES] = {0};
    struct bounds total = BOUNDS_EMPTY;

    for (size_t run = walk.run; run <= last; run++)
        run_after[indexes[run]] = (uint32_t)run + 1;
    for (size_t entry = 0; entry < leaf->dictionary.entries; entry++) {
        if (run_after[entry]) {
            const struct bounds one = vector_bounds(values, run_after[entry] - 1, 1);

            bounds_add(leaf->type, &total, &one);
        }
    }
    total.value_count = (int64_t)(walk.end_row - walk.row);
    return total;
}

static struct bounds page_bounds(const struct write_leaf *leaf, size_t page)
{
    const struct write_position *start = &leaf->starts[page];
    const struct write_position *end = start + 1;

    if (leaf->depth == 1 && is_runs(leaf) && type_is_bytes(leaf->type) &&
        !leaf->column->children->null_count && leaf->dictionary.entries <= SMALL_DICTIONARY_ENTRIES)
        return few_strings_bounds(leaf, page);
    if (leaf->depth == 1 && (is_runs(leaf) || !leaf->column->null_count))
        return vector_bounds(leaf->column, start->row, end->row - start->row);

    const size_t values = end->value - start->value;
    struct bounds bounds = vector_bounds(&leaf->present, start->value, values);
    bounds.value_count = (int64_t)(end->level - start->level);
    bounds.null_count = bounds.value_count - (int64_t)values;
    return bounds;
}

varve_status write_data_page(struct write_leaf *leaf, size_t page,
                             const struct parquet_write_options *options,
                             struct write_scratch *scratch, varve_error *err)
{
    const struct write_position *start = &leaf->starts[page];
    struct written_page *written = &leaf->pages[page];

    written->bounds = page_bounds(leaf, page);
    buf_clear(&scratch->encoded);
    put_levels(leaf, page, &scratch->encoded);
    if (!is_runs(leaf))
        put_values(leaf, leaf->encoding, start->value, start[1].value - start->value, options,
                   &scratch->encoded);
    else if (leaf->dictionary.entries)
        TRY(put_run_indexes(leaf, page, scratch, err));
    TRY(buf_check(&scratch->encoded, err));
    return finish_page(leaf, PAGE_DATA, buf_slice(&scratch->encoded),
                       (size_t)written->bounds.value_count, options, scratch, written, err);
}
