#include "stream/rows.h"

#include "base/mem.h"
#include "column/arrow/stream.h"

struct listed_source {
    struct batch_source base;
    struct vector *batches;
    size_t left;
};

static varve_status listed_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct listed_source *source = (struct listed_source *)base;

    (void)err;
    *batch = NULL;
    if (source->left) {
        source->left--;
        *batch = source->batches++;
    }
    return VARVE_OK;
}

static void listed_close(struct batch_source *base)
{
    mem_free(base);
}

varve_status rows_stream(const struct type *type, struct vector *batches, size_t count,
                         struct ArrowArrayStream *out, varve_error *err)
{
    struct listed_source *source;
    bool *as_dictionary;

    TRY(MEM_NEW(as_dictionary, type->field_count + 1, err));
    for (size_t i = 0; count && i < type->field_count; i++)
        as_dictionary[i] = batches->children[i].layout == VECTOR_DICTIONARY;

    varve_status rc = MEM_NEW(source, 1, err);
    if (rc == VARVE_OK) {
        *source = (struct listed_source){{type, listed_next, listed_close}, batches, count};
        rc = arrow_stream_export(&source->base, as_dictionary, out, err);
    }
    mem_free(as_dictionary);
    return rc;
}

varve_status rows_scan(varve_view *view, varve_scan_options options, rows_fn visit, void *context,
                       varve_error *err)
{
    struct batch_source *source = NULL;
    struct ArrowArrayStream stream;
    struct vector *batch;
    varve_scan *scan;
    varve_status rc;

    options.struct_size = sizeof options;
    options.any_order = true;
    TRY(varve_scan_open(view, &options, &scan, err));
    TRY_DONE(varve_scan_stream(scan, &stream, err));
    TRY_DONE(arrow_source_open(&stream, NULL, NULL, &source, err));
    for (;;) {
        TRY_DONE(source->next(source, &batch, err));
        if (!batch)
            break;
        for (size_t i = 0; i < batch->child_count; i++)
            TRY_DONE(vector_flatten(&batch->children[i], err));
        TRY_DONE(visit(context, batch, err));
    }
done:
    if (source)
        source->close(source);
    varve_scan_close(scan);
    return rc;
}

varve_status rows_view(varve_table *table, varve_view **out, varve_error *err)
{
    const varve_property fresh = {"version-check-interval", "0s"};
    const varve_view_options options = {
        .struct_size = sizeof options, .settings = &fresh, .setting_count = 1};

    return varve_view_open(table, &options, out, err);
}

static varve_status add_length(void *count, const struct vector *batch, varve_error *err)
{
    (void)err;
    *(uint64_t *)count += batch->length;
    return VARVE_OK;
}

varve_status rows_count_in(varve_view *view, const varve_filter *filter, uint64_t *count,
                           varve_error *err)
{
    static const char *const no_columns[1];
    const varve_scan_options options = {.columns = no_columns, .filter = filter};

    *count = 0;
    return rows_scan(view, options, add_length, count, err);
}

varve_status rows_count(varve_table *table, const varve_filter *filter, uint64_t *count,
                        varve_error *err)
{
    varve_view *view;

    *count = 0;
    TRY(rows_view(table, &view, err));

    const varve_status rc = rows_count_in(view, filter, count, err);
    varve_view_close(view);
    return rc;
}
