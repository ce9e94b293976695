#include "scan/directory.h"

#include "base/hash.h"
#include "column/key.h"
#include "scan/file.h"

static void destroy_directory(struct cache_item *item)
{
    struct directory *directory = (struct directory *)item;

    for (size_t i = 0; i < directory->key_count; i++)
        vector_reset(&directory->keys[i]);
    vector_reset(&directory->series);
    mem_free(directory->keys);
    mem_free(directory->types);
    mem_free(directory);
}

void directory_release(const struct directory *directory)
{
    cache_item_release((struct cache_item *)directory);
}

/* One key column as runs, and for each series the run that it lies in. */
struct key_runs {
    struct vector runs;
    uint32_t next_run;
    struct buf run_of_series;
};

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

/* A series ends wherever any key column's run does. */
static varve_status find_series(struct directory *directory, struct key_runs *columns,
                                varve_error *err)
{
    for (uint32_t row = 0; row < directory->rows.count;) {
        row = UINT32_MAX;
        for (size_t i = 0; i < directory->key_count; i++)
            row = MIN(row, series_end(&columns[i].runs, columns[i].next_run));
        for (size_t i = 0; i < directory->key_count; i++) {
            struct key_runs *column = &columns[i];
            TRY(buf_append(&column->run_of_series, &column->next_run, sizeof(uint32_t), err));
            column->next_run += series_end(&column->runs, column->next_run) == row;
        }
        TRY(buf_append(&directory->series.values, &row, sizeof row, err));
    }
    directory->series.length = directory->rows.count;
    return VARVE_OK;
}

static varve_status fill_directory(const struct scan *scan, const struct scan_file *file,
                                   struct directory *directory, varve_error *err)
{
    const size_t key_count = directory->key_count;
    const struct vector **keys = NULL;
    struct key_runs *columns = NULL;
    varve_status rc = VARVE_OK;

    TRY_DONE(MEM_NEW(keys, key_count, err));
    TRY_DONE(MEM_NEW(columns, key_count, err));
    TRY_DONE(series_ready(&directory->series, err));
    for (size_t i = 0; i < key_count; i++)
        TRY_DONE(read_key_runs(scan, file, i, directory->rows, &columns[i].runs, err));
    TRY_DONE(find_series(directory, columns, err));

    const size_t count = directory->series.values.length / sizeof(uint32_t);
    for (size_t i = 0; i < key_count; i++) {
        directory->types[i] = scan->view->sort_columns[i]->type;
        keys[i] = &directory->keys[i];
        TRY_DONE(vector_init(&directory->keys[i], &directory->types[i], VECTOR_FLAT, err));
        TRY_DONE(vector_append_rows(&directory->keys[i], columns[i].runs.children,
                                    (const uint32_t *)columns[i].run_of_series.data, count, err));
    }
    TRY_DONE(key_encode(keys, key_count, count, directory->series.children, err));
done:
    for (size_t i = 0; columns && i < key_count; i++) {
        vector_reset(&columns[i].runs);
        buf_reset(&columns[i].run_of_series);
    }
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

static size_t directory_bytes(const struct directory *directory)
{
    size_t bytes = sizeof *directory + vector_bytes(&directory->series);

    for (size_t i = 0; i < directory->key_count; i++)
        bytes += vector_bytes(&directory->keys[i]);
    return bytes + bytes / 4;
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
    directory->rows = rows;
    TRY_DONE(MEM_NEW(directory->types, scan->key_count, err));
    TRY_DONE(MEM_NEW(directory->keys, scan->key_count, err));
    directory->key_count = scan->key_count;
    TRY_DONE(fill_directory(scan, file, directory, err));
    cache_add(cache, &key, &directory->item, directory_bytes(directory));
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

struct key_lookup {
    const struct scan *scan;
    const struct directory *directory;
};

static const struct vector *key_column(const void *context, const struct field *field)
{
    const struct key_lookup *lookup = context;

    return &lookup->directory->keys[scan_find_key(lookup->scan, field)];
}

static size_t first_past(const struct vector *sorted, const struct value *value, bool past_equal)
{
    size_t first = 0;

    for (size_t end = sorted->length; first < end;) {
        const size_t middle = first + (end - first) / 2;
        const struct value found = vector_get(sorted, middle);
        if (value_compare(sorted->type, &found, value) < (past_equal ? 1 : 0))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* The first key column is sorted, so a short list of its values is looked up, not tested. */
static varve_status find_candidates(const struct scan *scan, const struct directory *directory,
                                    struct ranges *out, varve_error *err)
{
    const struct vector *first_key = &directory->keys[0];

    for (size_t i = 0; i < scan->key_filter.child_count; i++) {
        const struct predicate *term = &scan->key_filter.children[i];
        if (term->op != PREDICATE_IN || scan_find_key(scan, term->field) != 0 ||
            term->value_count * 8 > first_key->length)
            continue;
        for (size_t j = 0; j < term->value_count; j++) {
            const size_t start = first_past(first_key, &term->values[j], false);
            const size_t end = first_past(first_key, &term->values[j], true);
            TRY(ranges_add(out, start, end - start, err));
        }
        return VARVE_OK;
    }
    return ranges_add(out, 0, first_key->length, err);
}

varve_status directory_match(const struct scan *scan, const struct directory *directory,
                             struct ranges *out, varve_error *err)
{
    const struct key_lookup lookup = {scan, directory};
    struct ranges candidates = {0};
    struct buf mask = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(find_candidates(scan, directory, &candidates, err));
    for (size_t i = 0; i < candidates.count; i++) {
        const struct predicate_input input = {key_column, &lookup, candidates.items[i]};
        TRY_DONE(buf_resize(&mask, input.rows.count, err));
        TRY_DONE(predicate_test(&scan->key_filter, &input, mask.data, err));
        TRY_DONE(ranges_add_mask(out, input.rows.start, mask.data, mask.length, err));
    }
done:
    buf_reset(&mask);
    ranges_reset(&candidates);
    return rc;
}
