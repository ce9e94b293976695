#include "scan/read/directory.h"

#include "base/hash.h"
#include "column/key.h"
#include "column/key_runs.h"
#include "scan/read/file.h"

/* Even a scan that will not read its files again keeps these, since pruning and cuts revisit them.
 */
#define SMALL_DIRECTORY_BYTES ((size_t)32 * 1024)

/* One series in so many, or fewer, is worth looking up. */
#define FEW_SERIES_SHARE 8

static void destroy_directory(struct cache_item *item)
{
    struct directory *directory = (struct directory *)item;

    vector_reset(&directory->series);
    mem_free(directory);
}

void directory_release(const struct directory *directory)
{
    cache_item_release((struct cache_item *)directory);
}

static varve_status read_key_runs(const struct scan *scan, const struct scan_file *file, size_t key,
                                  struct row_range rows, struct vector *out, varve_error *err)
{
    const struct field *field = scan->view->sort_columns[key];
    struct file_column column = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(vector_init(out, &field->type, VECTOR_RUNS, err));
    TRY_DONE(file_column_open(scan, file, field, &column, err));
    TRY_DONE(file_column_read(&column, &rows, 1, out, err));
done:
    file_column_close(&column);
    return rc;
}

/* Floats with other bits, such as the two zeros, can have the same key. */
static varve_status join_equal_series(struct vector *series, varve_error *err)
{
    struct vector joined = {0};
    varve_status rc;

    TRY_DONE(series_ready(&joined, err));
    for (size_t i = 0; i < series_count(series); i++) {
        TRY_DONE(series_append(&joined, series_key(series, i),
                               series_end(series, i) - series_start(series, i), err));
    }
    vector_swap(series, &joined);
done:
    vector_reset(&joined);
    return rc;
}

static varve_status fill_directory(const struct scan *scan, const struct scan_file *file,
                                   struct directory *directory, varve_error *err)
{
    const size_t key_count = scan->key_count;
    struct vector *series = &directory->series;
    const struct vector **keys = NULL;
    struct vector *columns = NULL;
    bool has_floats = false;
    varve_status rc = VARVE_OK;

    TRY_DONE(MEM_NEW(keys, key_count, err));
    TRY_DONE(MEM_NEW(columns, key_count, err));
    TRY_DONE(series_ready(series, err));
    for (size_t i = 0; i < key_count; i++) {
        TRY_DONE(read_key_runs(scan, file, i, directory->rows, &columns[i], err));
        keys[i] = &columns[i];
        has_floats |= type_is_floating(columns[i].type);
    }
    TRY_DONE(key_encode_runs(keys, key_count, series, err));
    if (has_floats)
        rc = join_equal_series(series, err);
done:
    for (size_t i = 0; columns && i < key_count; i++)
        vector_reset(&columns[i]);
    mem_free(columns);
    mem_free(keys);
    return rc;
}

/* The same file gives another directory once a key column has been widened. */
static struct cache_key key_in_cache(const struct scan *scan, const struct scan_file *file,
                                     struct row_range rows)
{
    struct cache_key key = file->cache_key;

    key.kind = CACHE_SERIES_DIRECTORY;
    key.part = hash_bytes(slice_of(&rows, sizeof rows));
    for (size_t i = 0; i < scan->key_count; i++) {
        const struct field *field = scan->view->sort_columns[i];
        const uint64_t words[] = {key.part, (uint64_t)field->id, field->type.kind};
        key.part = hash_bytes(slice_of(words, sizeof words));
    }
    return key;
}

static varve_status directory_load(const struct scan *scan, const struct scan_file *file,
                                   struct row_range rows, const struct directory **out,
                                   varve_error *err)
{
    struct cache *cache = scan->view->runtime->cache;
    const struct cache_key key = key_in_cache(scan, file, rows);
    varve_status rc = VARVE_OK;
    struct directory *directory;

    *out = (const struct directory *)cache_find(cache, &key);
    if (*out)
        return VARVE_OK;

    TRY(MEM_NEW(directory, 1, err));
    cache_item_init(&directory->item, destroy_directory);
    directory->key = key;
    directory->rows = rows;
    TRY_DONE(fill_directory(scan, file, directory, err));

    const size_t bytes = sizeof *directory + vector_bytes(&directory->series);
    if (!scan->request.uncached || bytes <= SMALL_DIRECTORY_BYTES)
        cache_add(cache, &key, &directory->item, bytes);
    *out = directory;
    directory = NULL;
done:
    directory_release(directory);
    return rc;
}

static varve_status find_rows_around(const struct scan *scan, const struct scan_file *file,
                                     uint64_t row, struct row_range *out, varve_error *err)
{
    const struct field *first_key = scan->view->sort_columns[0];
    const size_t row_group = file_row_group_of(file, row);
    struct parquet_pages pages = {0};

    *out = parquet_file_group(file->parquet, row_group);
    if (!directories_are_of_pages(scan) || !file_stores(scan, file, first_key))
        return VARVE_OK;
    TRY(parquet_pages_load(file->parquet, first_key, row_group, &pages, err));
    for (size_t i = 0; i < pages.count && pages.pages[i].rows.start <= row; i++)
        *out = pages.pages[i].rows;
    parquet_pages_reset(&pages);
    return VARVE_OK;
}

varve_status directory_seek(const struct scan *scan, const struct scan_file *file, uint64_t row,
                            const struct directory **directory, varve_error *err)
{
    struct row_range rows;

    if (*directory && row >= (*directory)->rows.start && row < range_end((*directory)->rows))
        return VARVE_OK;
    TRY(find_rows_around(scan, file, row, &rows, err));
    directory_release(*directory);
    return directory_load(scan, file, rows, directory, err);
}

/* The first series whose key, cut to the length of `prefix`, is not below it, or is above it. */
static size_t first_past(const struct vector *series, struct slice prefix, bool past_equal)
{
    size_t first = 0;

    for (size_t end = series_count(series); first < end;) {
        const size_t middle = first + (end - first) / 2;
        struct slice key = series_key(series, middle);
        key.length = MIN(key.length, prefix.length);
        if (slice_compare(key, prefix) < (past_equal ? 1 : 0))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static varve_status look_up(const struct vector *series, const struct predicate *list,
                            struct ranges *out, varve_error *err)
{
    struct buf prefix = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < list->value_count; i++) {
        buf_clear(&prefix);
        key_put_value(&prefix, &list->field->type, &list->values[i]);
        TRY_DONE(buf_check(&prefix, err));

        const size_t start = first_past(series, buf_slice(&prefix), false);
        TRY_DONE(ranges_add(out, start, first_past(series, buf_slice(&prefix), true) - start, err));
    }
done:
    buf_reset(&prefix);
    return rc;
}

/* The series of a directory by the hash of one later key column. Each link is an index plus one, or
 * 0 at the end of a chain. */
struct key_index {
    struct cache_item item;
    size_t bucket_count;
    uint32_t *links; /* The first of each bucket, and then the next of each series. */
};

static void destroy_index(struct cache_item *item)
{
    mem_free(((struct key_index *)item)->links);
    mem_free(item);
}

static varve_status fill_index(const struct scan *scan, const struct vector *series, size_t column,
                               struct key_index *index, varve_error *err)
{
    struct slice *parts;

    index->bucket_count = (size_t)1 << bit_width(series_count(series));
    TRY(MEM_NEW(index->links, index->bucket_count + series_count(series), err));
    TRY(MEM_NEW(parts, column + 1, err));
    for (size_t i = 0; i < series_count(series); i++) {
        key_split(series_key(series, i), scan->view->sort_columns, column + 1, parts);

        uint32_t *first = &index->links[hash_bytes(parts[column]) & (index->bucket_count - 1)];
        index->links[index->bucket_count + i] = *first;
        *first = (uint32_t)i + 1;
    }
    mem_free(parts);
    return VARVE_OK;
}

/* Release it even after a failure. */
static varve_status load_index(const struct scan *scan, const struct directory *directory,
                               size_t column, struct key_index **out, varve_error *err)
{
    struct cache *cache = scan->view->runtime->cache;
    const uint64_t words[] = {directory->key.part, column};
    struct cache_key key = directory->key;

    key.kind = CACHE_KEY_INDEX;
    key.part = hash_bytes(slice_of(words, sizeof words));
    *out = (struct key_index *)cache_find(cache, &key);
    if (*out)
        return VARVE_OK;
    TRY(MEM_NEW(*out, 1, err));
    cache_item_init(&(*out)->item, destroy_index);
    TRY(fill_index(scan, &directory->series, column, *out, err));
    if (!scan->request.uncached)
        cache_add(cache, &key, &(*out)->item,
                  sizeof **out +
                      ((*out)->bucket_count + series_count(&directory->series)) * sizeof(uint32_t));
    return VARVE_OK;
}

/* Adds the series that may have one of the values, unless they are too many to be worth it. */
static varve_status look_up_by_hash(const struct scan *scan, const struct directory *directory,
                                    const struct predicate *list, struct ranges *out, bool *is_done,
                                    varve_error *err)
{
    const size_t count = series_count(&directory->series);
    struct key_index *index = NULL;
    struct buf part = {0};
    uint8_t *mask = NULL;
    size_t found = 0;
    varve_status rc;

    TRY_DONE(load_index(scan, directory, (size_t)scan_find_key(scan, list->field), &index, err));
    TRY_DONE(MEM_NEW(mask, count, err));
    for (size_t i = 0; i < list->value_count; i++) {
        buf_clear(&part);
        key_put_value(&part, &list->field->type, &list->values[i]);
        TRY_DONE(buf_check(&part, err));
        for (uint32_t link = index->links[hash_bytes(buf_slice(&part)) & (index->bucket_count - 1)];
             link && found * FEW_SERIES_SHARE <= count;
             link = index->links[index->bucket_count + link - 1]) {
            mask[link - 1] = 1;
            found++;
        }
    }
    *is_done = found * FEW_SERIES_SHARE <= count;
    if (*is_done)
        rc = ranges_add_mask(out, 0, mask, count, err);
done:
    cache_item_release((struct cache_item *)index);
    buf_reset(&part);
    mem_free(mask);
    return rc;
}

static bool is_short_list(const struct predicate *term, const struct vector *series)
{
    return term->op == PREDICATE_IN && term->value_count * FEW_SERIES_SHARE <= series_count(series);
}

/* A short list of values is looked up, so that only its series are tested. The first key column is
 * sorted, and the others need an index. */
static varve_status find_candidates(const struct scan *scan, const struct directory *directory,
                                    const struct ranges *rows, struct ranges *out, varve_error *err)
{
    const struct vector *series = &directory->series;
    const struct row_range own = directory->rows;

    for (size_t i = 0; i < scan->key_filter.child_count; i++) {
        const struct predicate *term = &scan->key_filter.children[i];
        if (is_short_list(term, series) && scan_find_key(scan, term->field) == 0)
            return look_up(series, term, out, err);
    }
    for (size_t i = 0; i < scan->key_filter.child_count; i++) {
        const struct predicate *term = &scan->key_filter.children[i];
        bool is_done = false;

        if (is_short_list(term, series))
            TRY(look_up_by_hash(scan, directory, term, out, &is_done, err));
        if (is_done)
            return VARVE_OK;
    }
    for (size_t i = ranges_find(rows, own.start);
         i < rows->count && rows->items[i].start < range_end(own); i++) {
        const uint64_t start = MAX(rows->items[i].start, own.start);
        const uint64_t end = MIN(range_end(rows->items[i]), range_end(own));
        const size_t first = vector_find_run(series, start - own.start);
        TRY(ranges_add(out, first, vector_find_run(series, end - 1 - own.start) + 1 - first, err));
    }
    return VARVE_OK;
}

/* The keys of some series, column by column. */
struct key_test {
    const struct scan *scan;
    struct vector *columns;
    struct vector **targets;
    struct buf mask;
};

static const struct vector *key_column(const void *context, const struct field *field)
{
    const struct key_test *test = context;

    return &test->columns[scan_find_key(test->scan, field)];
}

static varve_status add_passing(struct key_test *test, const struct vector *series,
                                struct row_range indexes, struct ranges *out, varve_error *err)
{
    const struct scan *scan = test->scan;
    const struct predicate_input input = {key_column, test, {0, indexes.count}};

    for (size_t i = 0; i < scan->key_count; i++) {
        test->targets[i] = &test->columns[i];
        TRY(vector_ready(&test->columns[i], &scan->view->sort_columns[i]->type, VECTOR_FLAT, err));
    }
    TRY(key_decode_all(series->children, indexes.start, indexes.count, test->targets,
                       scan->key_count, err));
    TRY(buf_resize(&test->mask, indexes.count, err));
    TRY(predicate_test(&scan->key_filter, &input, test->mask.data, err));
    return ranges_add_mask(out, indexes.start, test->mask.data, indexes.count, err);
}

varve_status directory_match(const struct scan *scan, const struct directory *directory,
                             const struct ranges *rows, struct ranges *out, varve_error *err)
{
    struct key_test test = {scan};
    struct ranges candidates = {0};
    varve_status rc = VARVE_OK;

    if (predicate_is_true(&scan->key_filter))
        return find_candidates(scan, directory, rows, out, err);
    TRY_DONE(MEM_NEW(test.targets, scan->key_count, err));
    TRY_DONE(MEM_NEW(test.columns, scan->key_count, err));
    TRY_DONE(find_candidates(scan, directory, rows, &candidates, err));
    for (size_t i = 0; i < candidates.count; i++)
        TRY_DONE(add_passing(&test, &directory->series, candidates.items[i], out, err));
done:
    for (size_t i = 0; test.columns && i < scan->key_count; i++)
        vector_reset(&test.columns[i]);
    mem_free(test.columns);
    mem_free(test.targets);
    buf_reset(&test.mask);
    ranges_reset(&candidates);
    return rc;
}
