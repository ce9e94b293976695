/* The JSON that tells what an import did, or would do. */
#include <inttypes.h>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "import/import.h"
#include "table/settings/settings.h"

static void put_scrubbed(struct json_writer *json, struct buf *text)
{
    utf8_scrub((char *)text->data, text->length);
    json_put_slice(json, buf_slice(text));
    json->out->failed |= text->failed;
    buf_clear(text);
}

/* For people, so nested values are in a loose form. */
static void format_row(const struct vector *column, size_t row, struct buf *out)
{
    const struct type *type = column->type;

    if (!type_is_nested(type)) {
        const struct value value = vector_get(column, row);
        value_format(type, &value, out);
        return;
    }
    if (vector_is_null(column, row)) {
        buf_put_text(out, "null");
        return;
    }

    const uint32_t *offsets = (const uint32_t *)column->offsets.data;
    const size_t first = type->kind == TYPE_STRUCT ? 0 : offsets[row];
    const size_t end = type->kind == TYPE_STRUCT ? type->field_count : offsets[row + 1];
    buf_put_byte(out, type->kind == TYPE_LIST ? '[' : '{');
    for (size_t i = first; i < end; i++) {
        buf_put_text(out, i > first ? ", " : "");
        if (type->kind == TYPE_STRUCT) {
            buf_put_format(out, "%s: ", type->fields[i].name);
            format_row(&column->children[i], row, out);
            continue;
        }
        format_row(&column->children[0], i, out);
        if (type->kind == TYPE_MAP) {
            buf_put_text(out, ": ");
            format_row(&column->children[1], i, out);
        }
    }
    buf_put_byte(out, type->kind == TYPE_LIST ? ']' : '}');
}

void import_add_preview(struct table_load *load, const struct vector *batch, size_t rows)
{
    struct json_writer json = {.out = &load->preview, .after_value = load->preview.length > 0};
    struct buf text = {0};

    for (size_t row = 0; row < rows; row++) {
        json_begin_array(&json);
        for (size_t i = 0; i < load->table_schema->field_count; i++) {
            const int found = type_find_name(batch->type, load->table_schema->fields[i].name);
            const struct vector *column = found < 0 ? NULL : &batch->children[found];

            if (!column || (type_is_nested(column->type) ? vector_is_null(column, row)
                                                         : vector_get(column, row).is_null)) {
                json_put_null(&json);
                continue;
            }
            format_row(column, row, &text);
            put_scrubbed(&json, &text);
        }
        json_end_array(&json);
    }
    buf_reset(&text);
}

static void put_design(struct json_writer *json, const struct table_load *load, struct buf *text)
{
    size_t count;
    const struct setting *settings = settings_list(&count);

    json_member_array(json, "schema");
    for (size_t i = 0; i < load->table_schema->field_count; i++) {
        json_begin_object(json);
        json_member_text(json, "name", load->table_schema->fields[i].name);
        json_put_key(json, "type");
        type_format(&load->table_schema->fields[i].type, text);
        put_scrubbed(json, text);
        json_end_object(json);
    }
    json_end_array(json);

    json_member_object(json, "contract");
    for (size_t i = 0; i < count; i++) {
        const bool defines_table =
            settings[i].scope == SCOPE_CREATION || SETTING_IS(&settings[i], retention_us);

        if (defines_table && setting_has_value(&settings[i], &load->contract)) {
            json_put_key(json, settings[i].name);
            setting_format(&settings[i], &load->contract, text);
            put_scrubbed(json, text);
        }
    }
    json_end_object(json);

    json_member_array(json, "preview");
    json_put_raw(json, buf_slice(&load->preview));
    json->out->failed |= load->preview.failed;
    json_end_array(json);
}

static void put_counts(struct json_writer *json, const struct table_load *load)
{
    const varve_append_result *result = &load->result;

    json_member_text(json, "table", load->table ? load->table->name : load->name);
    json_member_bool(json, "created", load->created);
    json_member_int(json, "rows", (int64_t)result->rows);
    json_member_int(json, "rows_replaced", (int64_t)result->rows_replaced);
    json_member_int(json, "rows_differing", (int64_t)result->rows_differing);
    json_member_int(json, "rows_superseded", (int64_t)result->rows_superseded);
    json_member_int(json, "rows_unchanged", (int64_t)result->rows_unchanged);
    json_member_int(json, "rows_future", (int64_t)result->rows_future);
    json_member_int(json, "rows_expired", (int64_t)result->rows_expired);
    json_member_int(json, "rows_unkept", (int64_t)result->rows_unkept);
    json_member_int(json, "files", (int64_t)result->files);
    json_member_int(json, "bytes", (int64_t)result->bytes);
    json_member_bool(json, "duplicate", result->duplicate);
    if (result->maintenance.code != VARVE_OK)
        json_member_scrubbed(json, "maintenance_error", result->maintenance.message);
}

static void put_input(struct json_writer *json, const struct text_file *file, struct buf *text)
{
    json_begin_object(json);
    json_put_key(json, "file");
    buf_put_text(text, file->input.name);
    put_scrubbed(json, text);
    json_member_text(json, "format", text_format_name(file->format));
    if (file->format != FORMAT_PARQUET)
        json_member_text(json, "encoding",
                         file->input.encoding ? file->input.encoding : ENCODING_UTF8);
    if (file->format == FORMAT_CSV) {
        json_member_text(json, "delimiter", (const char[]){file->csv.delimiter, 0});
        json_member_int(json, "header_line", file->csv.header_line);
    }
    json_end_object(json);
}

static varve_status note_load(struct notes *notes, const struct table_load *load, varve_error *err)
{
    if (load->key_hint)
        TRY(notes_add(notes, err,
                      "Many rows share a time, and %s has no series key; consider --series-key %s",
                      load->name, load->key_hint));
    if (load->result.rows_differing)
        TRY(notes_add(notes, err,
                      "Rows of %s that lost to a different row with the same key in this input: "
                      "%" PRIu64 ".",
                      load->name, load->result.rows_differing));
    if (load->result.rows_future)
        TRY(notes_add(notes, err, "Rows of %s dated more than a day ahead: %" PRIu64 ".",
                      load->name, load->result.rows_future));
    if (load->result.rows_expired)
        TRY(notes_add(notes, err, "Rows of %s already past its retention: %" PRIu64 ".", load->name,
                      load->result.rows_expired));
    if (load->result.rows_unkept)
        TRY(notes_add(
            notes, err,
            "Rows that a rollup's closed bucket may miss, or that no table will keep: %" PRIu64 ".",
            load->result.rows_unkept));
    if (load->result.maintenance.code != VARVE_OK)
        TRY(notes_add(notes, err, "The rows are committed, but maintenance failed: %s",
                      load->result.maintenance.message));
    return VARVE_OK;
}

static varve_status note_outcome(struct import *import, varve_error *err)
{
    const varve_import_options *options = &import->importer->options;
    struct notes *notes = &import->notes;

    if (import->outcome.wall_times.skipped)
        TRY(notes_add(notes, err, "Times that the clocks in %s skipped, moved %s: %" PRIu64 ".",
                      options->timezone,
                      import->text.clock_change == CLOCK_CHANGE_AFTER ? "back" : "forward",
                      import->outcome.wall_times.skipped));
    if (import->outcome.wall_times.repeated)
        TRY(notes_add(notes, err,
                      "Times that the clocks in %s showed twice: %" PRIu64
                      " read as the earlier, %" PRIu64 " as the later.",
                      options->timezone,
                      import->outcome.wall_times.repeated - import->outcome.wall_times.later,
                      import->outcome.wall_times.later));
    if (import->rows_rejected)
        TRY(notes_add(notes, err, "Rows rejected: %" PRIu64 "%s%s.", import->rows_rejected,
                      options->dry_run ? "" : ", saved with reasons in ",
                      options->dry_run ? "" : options->rejects_path));
    for (size_t i = 0; i < import->load_count; i++)
        TRY(note_load(notes, &import->loads[i], err));
    return VARVE_OK;
}

varve_status import_report(struct import *import, char **report, varve_error *err)
{
    const bool is_dry_run = import->importer->options.dry_run;
    struct buf out = {0};
    struct buf text = {0};
    struct json_writer json = {.out = &out};

    TRY(note_outcome(import, err));
    json_begin_object(&json);
    if (is_dry_run) {
        json_member_array(&json, "inputs");
        for (size_t i = 0; i < import->file_count; i++)
            put_input(&json, &import->files[i], &text);
        json_end_array(&json);
    }
    json_member_array(&json, "tables");
    for (size_t i = 0; i < import->load_count; i++) {
        const struct table_load *load = &import->loads[i];

        if (!load->table_schema)
            continue;
        json_begin_object(&json);
        put_counts(&json, load);
        if (import->importer->options.merge)
            json_member_int(&json, "rows_inserted", (int64_t)load->rows_inserted);
        if (is_dry_run)
            put_design(&json, load, &text);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_member_int(&json, "rows_rejected", (int64_t)import->rows_rejected);
    json_member_array(&json, "notes");
    for (uint32_t i = import->notes_told; i < import->notes.sentences.count; i++)
        json_put_slice(&json, intern_key(&import->notes.sentences, i));
    json_end_array(&json);
    json_end_object(&json);

    const varve_status rc = buf_take_text(&out, report, err);
    buf_reset(&out);
    buf_reset(&text);
    return rc;
}
