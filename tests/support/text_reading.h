/* Takes text in memory through the sniffer, the survey, the plan and the batch source, as an import
 * into new plain tables would, and writes out what came of it. */
#ifndef SUPPORT_TEXT_READING_H
#define SUPPORT_TEXT_READING_H

#include "text/source.h"

struct text_reading {
    struct text_options options;
    size_t chunk_bytes;
    struct pool *pool;

    /* For each table a line of `name:type` and then its rows, with `|` after each value. */
    struct buf rows;
    uint64_t rejected;
    uint64_t rejected_lines; /* The sum of their numbers. */
};

static inline varve_status text_reading_reject(void *context, const char *file, uint64_t line,
                                               const char *reason, struct slice text,
                                               varve_error *err)
{
    struct text_reading *reading = context;

    (void)file, (void)reason, (void)text, (void)err;
    reading->rejected++;
    reading->rejected_lines += line;
    return VARVE_OK;
}

static inline void text_reading_put(const struct vector *column, size_t row, struct buf *out)
{
    if (!type_is_nested(column->type)) {
        const struct value value = vector_get(column, row);

        value_format(column->type, &value, out);
    } else if (vector_is_null(column, row)) {
        buf_put_text(out, "null");
    } else {
        const uint32_t *offsets = (const uint32_t *)column->offsets.data;
        const bool is_list = column->type->kind == TYPE_LIST;

        buf_put_byte(out, is_list ? '[' : '{');
        for (size_t i = 0; !is_list && i < column->child_count; i++)
            text_reading_put(&column->children[i], row, out);
        for (size_t i = is_list ? offsets[row] : 0; is_list && i < offsets[row + 1]; i++)
            text_reading_put(column->children, i, out);
        buf_put_byte(out, is_list ? ']' : '}');
    }
    buf_put_byte(out, '|');
}

static inline varve_status text_reading_drain(struct batch_source *source, struct buf *out,
                                              varve_error *err)
{
    struct vector *batch;

    for (size_t i = 0; i < source->schema->field_count; i++) {
        buf_put_format(out, "%s:", source->schema->fields[i].name);
        type_format(&source->schema->fields[i].type, out);
        buf_put_byte(out, '|');
    }
    buf_put_byte(out, '\n');
    for (;;) {
        TRY(source->next(source, &batch, err));
        if (!batch)
            return buf_check(out, err);
        for (size_t row = 0; row < batch->length; row++) {
            for (size_t i = 0; i < batch->child_count; i++)
                text_reading_put(&batch->children[i], row, out);
            buf_put_byte(out, '\n');
        }
    }
}

static inline varve_status text_reading_run(struct text_reading *reading, struct slice text,
                                            varve_error *err)
{
    static const char *line_key[] = {"host", LINE_OVERFLOW_COLUMN};
    struct runtime runtime = runtime_default();
    struct text_file file = {.input = {.name = "input", .memory = text.data, .size = text.length}};
    const struct text_set set = {.runtime = &runtime,
                                 .options = &reading->options,
                                 .files = &file,
                                 .file_count = 1,
                                 .chunk_bytes = reading->chunk_bytes,
                                 .reject = text_reading_reject,
                                 .reject_context = reading};
    struct arena arena = {0};
    struct notes notes = {0};
    struct survey survey = {0};
    struct plan plan = {0};
    struct plan_request request = {.options = &reading->options, .survey = &survey};
    varve_status rc;

    runtime.pool = reading->pool;
    TRY_DONE(text_file_sniff(&arena, &file, &reading->options, err));
    if (file.format == FORMAT_UNKNOWN || file.format == FORMAT_PARQUET)
        goto done;
    if (file.format == FORMAT_LINE) {
        request.is_line_protocol = true;
        request.time_column = LINE_TIME_COLUMN;
        request.series_key = (struct name_list){line_key, 2};
    }
    TRY_DONE(survey_run(&set, &survey, err));
    for (; request.sheet < survey.root.names.count && rc == VARVE_OK; request.sheet++) {
        struct source_outcome counts = {0};
        struct batch_source *source;

        plan_reset(&plan);
        TRY_DONE(plan_make(&arena, &request, &notes, &plan, err));
        TRY_DONE(text_source_open(&set, &plan, NULL, &counts, &source, err));
        rc = text_reading_drain(source, &reading->rows, err);
        source->close(source);
    }

done:
    plan_reset(&plan);
    survey_reset(&survey);
    notes_reset(&notes);
    arena_reset(&arena);
    return rc;
}

#endif
