#include "import/import.h"

#include "base/mem.h"
#include "column/arrow/schema.h"
#include "maintain/drop.h"
#include "maintain/reshape.h"
#include "table/commit/draft.h"
#include "table/settings/settings.h"
#include "write/change/merge.h"

#define PREVIEW_ROWS 5

struct import import_begin(struct importer *importer)
{
    struct import import = {.importer = importer, .text = importer->text};

    import.text.now_us = MAX(runtime_now_us(importer->runtime), importer->next_untimed_us);
    return import;
}

void import_end(struct import *import)
{
    for (size_t i = 0; i < import->load_count; i++) {
        struct table_load *load = &import->loads[i];

        buf_reset(&load->preview);
        plan_reset(&load->plan);
        table_state_release(load->state);
        table_release(load->table);
    }
    survey_reset(&import->survey);
    import_close_inputs(import);
    notes_reset(&import->notes);
    arena_reset(&import->arena);
}

static bool is_parquet(const struct import *import)
{
    return import->file_count && import->files[0].format == FORMAT_PARQUET;
}

/* CSV and JSON go together; the other formats only with themselves. */
static varve_status check_formats(const struct import *import, varve_error *err)
{
    const struct text_file *first = import->files;

    for (size_t i = 1; i < import->file_count; i++) {
        const struct text_file *file = &import->files[i];

        if (file->format != first->format && MAX(file->format, first->format) > FORMAT_JSON)
            return error_set(err, VARVE_INVALID, "%s is %s and %s is %s; import them separately",
                             first->input.name, text_format_name(first->format), file->input.name,
                             text_format_name(file->format));
    }
    return VARVE_OK;
}

static varve_status extend_schema(struct import *import, struct table_load *load, varve_error *err)
{
    const struct type *before = load->state->schema;
    struct type *after;

    load->table_schema = before;
    if (!load->plan.added.field_count)
        return VARVE_OK;
    TRY(ARENA_NEW(&import->arena, after, 1, err));
    TRY(columns_after_adding(&import->arena, load->state, &load->plan.added, after, err));
    for (size_t i = 0; i < after->field_count; i++) {
        const struct field *field = &after->fields[i];

        if (i >= before->field_count)
            TRY(notes_add(
                &import->notes, err, "Column '%s' is new in %s%s.", field->name, load->name,
                name_list_has(&load->tags, field->name) ? ", and joins its series key" : ""));
        else if (!type_equal(&field->type, &before->fields[i].type))
            TRY(notes_add(&import->notes, err, "Column '%s' has new fields in %s.", field->name,
                          load->name));
    }
    load->table_schema = after;
    return VARVE_OK;
}

/* Works out the table as it will be, so that a bad setting fails before any table is written. */
varve_status import_design_load(struct import *import, struct table_load *load, varve_error *err)
{
    const struct table_definition definition = {load->schema, load->settings, load->setting_count};
    struct table_design *design;

    if (load->state) {
        if (load->schema)
            TRY(definition_check_agrees(load->state, load->settings, load->setting_count, err));
        load->contract = load->state->contract;
        return extend_schema(import, load, err);
    }
    if (!load->schema && import->importer->options.follow_every_us)
        return VARVE_OK;
    if (!load->schema)
        return error_set(err, VARVE_INVALID, "%s has no rows%s to make a table from",
                         import->only_name ? import->only_name : "the input",
                         import->rows_rejected ? " but rejected ones" : "");
    TRY(ARENA_NEW(&import->arena, design, 1, err));
    TRY(definition_resolve(&import->arena, &definition, design, err));
    load->table_schema = &design->schema.type;
    load->contract = design->contract;
    load->created = true;
    return VARVE_OK;
}

varve_status import_check_merged(const struct import *import, const struct type *columns,
                                 lacked_by_fn lacked_by, const void *input, varve_error *err)
{
    for (size_t i = 0; import->importer->options.merge && i < columns->field_count; i++) {
        const char *file = lacked_by(input, columns->fields[i].name);

        if (file)
            return error_set(err, VARVE_INVALID,
                             "%s lacks the column '%s', which others have, and would erase "
                             "its values; give it as null if that is meant, or merge them apart",
                             file, columns->fields[i].name);
    }
    return VARVE_OK;
}

varve_status import_plan_loads(struct import *import, varve_error *err)
{
    TRY(check_formats(import, err));
    if (import->importer->options.merge && import->file_count &&
        import->files[0].format == FORMAT_LINE)
        return error_set(err, VARVE_UNSUPPORTED,
                         "--merge is not for line protocol, whose points lack fields one by one; "
                         "a table with dedup = merge keeps those");
    return is_parquet(import) ? import_plan_parquet(import, err) : import_plan_text(import, err);
}

/* Passes a load's rows on, with a look at the first ones. */
struct watched_source {
    struct batch_source base;
    struct batch_source *rows;
    struct import *import;
    struct table_load *load;
    bool has_started;
};

static varve_status watched_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct watched_source *source = (struct watched_source *)base;
    struct table_load *load = source->load;

    TRY(source->rows->next(source->rows, batch, err));
    if (!*batch)
        return VARVE_OK;
    if (!source->has_started && load->created && load->contract.time_column &&
        !load->contract.series_key.count)
        TRY(import_suggest_key(&source->import->arena, *batch, load->contract.time_column,
                               &load->key_hint, err));
    source->has_started = true;
    return VARVE_OK;
}

varve_status import_rehearse(struct import *import, struct table_load *load,
                             struct batch_source *rows, varve_error *err)
{
    struct watched_source source = {.rows = rows, .import = import, .load = load};
    struct vector *batch;

    for (;;) {
        TRY(watched_next(&source.base, &batch, err));
        if (!batch)
            return VARVE_OK;
        if (load->result.rows < PREVIEW_ROWS)
            import_add_preview(load, batch, MIN(batch->length, PREVIEW_ROWS - load->result.rows));
        load->result.rows += batch->length;
        if (is_parquet(import))
            TRY(progress_report(&import->importer->options.progress, "checking", load->result.rows,
                                0, err));
    }
}

/* The table of a stream grows with it. */
static bool is_stream(const struct importer *importer, const struct table_load *load)
{
    return load->plan.measurement.length || importer->options.follow_every_us > 0;
}

varve_status import_adapt_table(const struct import *import, const struct table_load *load,
                                varve_error *err)
{
    const struct importer *importer = import->importer;
    const struct plan *plan = &load->plan;
    const struct reshape reshape = {
        .evolution = {.wanted = &plan->added,
                      .widest = is_stream(importer, load) ? &plan->row.type : NULL,
                      .layout.tags = load->tags},
        .progress = importer->options.progress,
    };

    if (!plan->added.field_count && !plan->widened.field_count)
        return VARVE_OK;

    /* Rows that wait count in whether a column can be widened. */
    if (import->outlets && plan->widened.field_count)
        TRY(outlets_commit(import->outlets, load, err));
    return upkeep_reshape(&importer->upkeep, load->table, "alter", reshape, NULL, err);
}

static varve_status prepare_table(const struct import *import, struct table_load *load,
                                  varve_error *err)
{
    const struct importer *importer = import->importer;
    const struct upkeep *upkeep = &importer->upkeep;
    const struct table_definition definition = {load->schema, load->settings, load->setting_count};

    if (load->created) {
        const varve_status rc =
            warehouse_create_table(upkeep->warehouse, load->name, &definition, &load->table, err);

        if (rc != VARVE_OK && rc != VARVE_EXISTS)
            return rc;
        load->created = rc == VARVE_OK;
        if (!load->created)
            TRY(warehouse_open_table(upkeep->warehouse, load->name, &load->table, err));
        TRY(table_current(load->table, TABLE_AGE_ANY, &load->state, err));

        /* Another import made it first, perhaps with other tags. The append checks the rows. */
        for (size_t i = 0; !load->created && load->tags.count && i < load->setting_count; i++) {
            if (setting_find(load->settings[i].name) == setting_find("series-key"))
                load->settings[i].value = NULL;
        }
        if (!load->created)
            TRY(definition_check_agrees(load->state, load->settings, load->setting_count, err));
    }
    return load->created ? VARVE_OK : import_adapt_table(import, load, err);
}

static varve_status merge(const struct upkeep *upkeep, struct table_load *load,
                          struct batch_source *source, const varve_append_options *options,
                          varve_error *err)
{
    const struct row_change change = {
        .rows = source, .batch_id = options->batch_id, .progress = options->progress};
    struct change_result done;

    TRY(write_merge(load->table, &change, &done, err));
    load->rows_inserted = done.rows_inserted;
    load->result.rows = done.rows;
    load->result.duplicate = done.duplicate;
    if (done.snapshot_id &&
        upkeep_after_change(upkeep, load->table, done.snapshot_id, options->maintain,
                            &options->progress, &load->result.maintenance))
        load->result.rows_unkept = done.rows;
    return VARVE_OK;
}

static varve_status commit(struct import *import, struct table_load *load,
                           struct batch_source *source, varve_error *err)
{
    const struct importer *importer = import->importer;
    const varve_append_options options = {
        .struct_size = sizeof options,
        .batch_id = importer->options.batch_id,
        .maintain = importer->options.maintain,
        .keep_ingest_time = importer->options.keep_ingest_time,
        .progress = importer->options.progress,
    };

    TRY(prepare_table(import, load, err));
    if (import->outlets && !load->created)
        return outlets_write(import->outlets, load, source, err);

    const varve_status rc =
        importer->options.merge
            ? merge(&importer->upkeep, load, source, &options, err)
            : upkeep_append(&importer->upkeep, load->table, source, &options, &load->result, err);
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN && load->created)
        status_ignore(drop_unused(&importer->upkeep, load->table, NULL));
    return rc;
}

static varve_status run_load(struct import *import, struct table_load *load, bool commits,
                             varve_error *err)
{
    struct watched_source source = {.base.next = watched_next, .import = import, .load = load};

    if (!load->schema)
        return VARVE_OK;
    if (is_parquet(import))
        TRY(import_open_parquet(import, load, &source.rows, err));
    else
        TRY(import_open_text(import, load, &source.rows, err));
    source.base.schema = source.rows->schema;

    const varve_status rc = commits ? commit(import, load, &source.base, err)
                                    : import_rehearse(import, load, source.rows, err);
    source.rows->close(source.rows);
    return rc;
}

/* Each table has its own commit, so a value that does not fit a later one must be found first. */
static varve_status check_later_loads(struct import *import, varve_error *err)
{
    for (size_t i = 1; i < import->load_count && !import->text.skips_bad_rows; i++) {
        struct table_load *load = &import->loads[i];

        if (load->plan.may_misfit)
            TRY(run_load(import, load, false, err));
        load->result.rows = 0;
    }
    return VARVE_OK;
}

varve_status import_run(struct import *import, char **report, varve_error *err)
{
    const bool commits = !import->importer->options.dry_run;

    TRY(rejects_open(import, err));
    TRY(import_plan_loads(import, err));
    for (size_t i = 0; i < import->load_count; i++) {
        struct table_load *load = &import->loads[i];

        TRY(import_design_load(import, load, err));
        if (load->schema && !is_parquet(import))
            TRY(import_check_text_keys(import, load, err));
    }
    if (commits)
        TRY(check_later_loads(import, err));
    for (size_t i = 0; i < import->load_count; i++) {
        const varve_status rc = run_load(import, &import->loads[i], commits, err);

        if (rc != VARVE_OK && i && commits)
            error_prefix(err, "%s was not loaded, but %zu of %zu tables were; importing again %s",
                         import->loads[i].name, i, import->load_count,
                         import->outcome.untimed_span_us && !import->importer->options.batch_id
                             ? "would repeat their points that have no timestamp"
                             : "is safe");
        TRY(rc);
    }
    return report ? import_report(import, report, err) : VARVE_OK;
}

static varve_status import_paths(struct importer *importer, const char *const *paths, size_t count,
                                 char **report, varve_error *err)
{
    struct import import = import_begin(importer);
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < count; i++)
        TRY_DONE(import_add_path(&import, paths[i], err));
    import.only_name = count == 1 ? paths[0] : NULL;
    if (import.only_name && strcmp(import.only_name, "-") == 0)
        import.only_name = STDIN_NAME;
    rc = import_run(&import, report, err);

done:
    import_end(&import);
    return rc;
}

varve_status import_files(const struct upkeep *upkeep, const char *name, struct table *table,
                          const char *const *paths, size_t path_count,
                          const varve_import_options *options, char **report, varve_error *err)
{
    struct importer importer;
    char *text = NULL;
    varve_status rc;

    if (report)
        *report = NULL;
    if (!name || !path_count)
        return error_set(err, VARVE_INVALID, "an import needs a table's name and a file");
    TRY_DONE(importer_init(&importer, upkeep, name, options, err));
    importer.table = table;
    if (table && importer.options.follow_every_us > 0)
        TRY_DONE(table_refuse_draft(table, "an endless import", err));
    if (importer.options.follow_every_us <= 0)
        rc = import_paths(&importer, paths, path_count, &text, err);
    else if (path_count == 1 && paths[0] && strcmp(paths[0], "-") == 0)
        rc = import_follow(&importer, &text, err);
    else
        rc =
            error_set(err, VARVE_INVALID, "--follow reads only standard input; give - as the file");

done:
    importer_reset(&importer);
    if (report)
        *report = text;
    else
        mem_free(text);
    return rc;
}

static varve_status export_schema(struct import *import, const char *path, struct ArrowSchema *out,
                                  varve_error *err)
{
    TRY(import_add_path(import, path, err));
    TRY(import_plan_loads(import, err));
    if (!import->load_count || (import->load_count == 1 && !import->loads->schema))
        return error_set(err, VARVE_INVALID, "%s has no rows to take a schema from", path);
    if (import->load_count > 1)
        return error_set(err, VARVE_INVALID, "%s holds %zu measurements, and so no one schema",
                         path, import->load_count);
    return arrow_schema_export(import->loads->schema, NULL, out, err);
}

varve_status import_schema(const struct upkeep *upkeep, const char *path,
                           const varve_import_options *options, struct ArrowSchema *out,
                           varve_error *err)
{
    struct importer importer;
    varve_status rc = importer_init(&importer, upkeep, NULL, options, err);

    *out = (struct ArrowSchema){0};
    if (rc == VARVE_OK) {
        struct import import = import_begin(&importer);

        rc = export_schema(&import, path, out, err);
        import_end(&import);
    }
    importer_reset(&importer);
    return rc;
}
