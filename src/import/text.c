/* Plans the loads of CSV, JSON and line protocol. */
#include <stdlib.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/slice.h"
#include "iceberg/catalog/name.h"
#include "import/import.h"
#include "table/layout.h"
#include "table/settings/settings.h"
#include "text/infer/infer.h"
#include "text/time/choice.h"
#include "write/change/merge.h"

static struct text_set text_set_of(struct import *import)
{
    return (struct text_set){
        .runtime = import->importer->runtime,
        .options = &import->text,
        .files = import->files,
        .file_count = import->file_count,
        .progress = &import->importer->options.progress,
        .reject = rejects_write,
        .reject_context = import,
    };
}

static varve_status survey_files(struct import *import, varve_error *err)
{
    const struct text_set set = text_set_of(import);

    TRY(survey_run(&set, &import->survey, err));
    for (size_t i = 0; i < import->file_count; i++) {
        const struct input *input = &import->files[i].input;

        if (input->encoding_guessed && strcmp(input->encoding, ENCODING_WESTERN) == 0)
            TRY(notes_add(&import->notes, err, "%s is not UTF-8, and is read as Windows-1252.",
                          input->name));
    }
    return VARVE_OK;
}

static const char *table_load_get(const struct table_load *load, const char *name)
{
    return settings_get(load->settings, load->setting_count, name);
}

/* Where bad rows are skipped, so are those for which the table cannot be widened. */
static varve_status widen_if_possible(struct import *import, struct table_load *load,
                                      struct plan_request *request, varve_error *err)
{
    varve_error why;
    const varve_status rc = import_adapt_table(import, load, &why);

    if (rc != VARVE_INVALID)
        return rc == VARVE_OK ? rc : error_copy(err, &why);
    TRY(notes_add(&import->notes, err, "It stays as it is: %s.", why.message));
    request->widens_columns = false;
    plan_reset(&load->plan);
    return plan_make(&import->arena, request, &import->notes, &load->plan, err);
}

static varve_status plan_load(struct import *import, struct table_load *load, uint32_t sheet,
                              varve_error *err)
{
    const bool is_line_protocol = import->files[0].format == FORMAT_LINE;
    struct plan_request request = {
        .options = &import->text,
        .survey = &import->survey,
        .sheet = sheet,
        .is_line_protocol = is_line_protocol,
        .adds_columns = is_line_protocol || import->importer->options.add_columns,
        .widens_columns = is_line_protocol || import->importer->options.follow_every_us > 0 ||
                          import->importer->is_decoding,
        .key_is_tags = !load->state ||
                       properties_get(&load->state->metadata->properties, PROPERTY_MEASUREMENT),
    };

    if (load->state) {
        request.table = load->state->schema;
        request.time_column = load->state->contract.time_column;
        request.ingest_column = load->state->contract.ingest_time_column;
        request.series_key = load->tags.count ? load->tags : load->state->contract.series_key;
        request.dedup_key = *contract_key(&load->state->contract);
    } else {
        const char *time = table_load_get(load, "time-column");

        request.time_column = time && !setting_text_is_none(time) ? time : NULL;
        request.ingest_column = INGEST_COLUMN_NAME;
        TRY(table_load_get_list(import, load, "series-key", &request.series_key, err));
        TRY(table_load_get_list(import, load, request.time_column ? "dedup-key" : "primary-key",
                                &request.dedup_key, err));
    }
    if (request.time_column && !is_line_protocol && import->survey.root.names.count)
        TRY(import_read_around_time(import, request.time_column, err));
    TRY(plan_make(&import->arena, &request, &import->notes, &load->plan, err));
    if (load->plan.widened.field_count && import->text.skips_bad_rows &&
        !import->importer->options.dry_run)
        TRY(widen_if_possible(import, load, &request, err));
    load->schema = &load->plan.row.type;
    return load->state
               ? VARVE_OK
               : table_load_hint_volume(import, load, load->plan.rows, load->plan.days, err);
}

/* Line protocol. */

/* `name` is the column that the tag would get. */
static bool can_be_key(const struct table_load *load, struct slice tag, const char *name)
{
    const struct metadata *metadata = load->state ? load->state->metadata : NULL;

    for (size_t i = 0; metadata && i < metadata->spec_count; i++) {
        for (size_t j = 0; j < metadata->specs[i]->field_count; j++) {
            if (strcmp(metadata->specs[i]->fields[j].name, name) == 0)
                return false;
        }
    }

    /* It is the tag's own name, or that of its twin by case. */
    return slice_starts_with(slice_of_text(name), tag) && slice_equal(tag, ascii_trim(tag)) &&
           !strchr(name, ',') && !ascii_is_word(tag, INGEST_COLUMN_NAME) &&
           !ascii_is_word(tag, "none");
}

/* Adds the sheet's tags by name, and then the overflow column if one of them needs it. */
static varve_status add_new_tags(struct import *import, const struct table_load *load,
                                 const struct evidence *sheet, struct name_list *key,
                                 varve_error *err)
{
    const struct name_list known = *key;
    struct placement place;
    bool overflows = false;

    TRY(infer_placement(&import->arena, sheet, load->state ? load->state->schema : NULL, NULL,
                        &(struct name_list){0}, &place, err));
    TRY(ARENA_NEW(&import->arena, key->names, known.count + sheet->names.count + 1, err));
    for (size_t i = 0; i < known.count; i++)
        key->names[i] = known.names[i];
    for (uint32_t i = 0; i < sheet->names.count; i++) {
        const struct slice tag = intern_key(&sheet->names, i);
        const char *name = place.names[i];

        if (!sheet->members[i]->examples[SHAPE_TAG] ||
            (name_list_has(&known, name) && slice_starts_with(slice_of_text(name), tag)))
            continue;
        if (!can_be_key(load, tag, name))
            overflows = true;
        else if (place.matches[i] < 0)
            key->names[key->count++] = name;
    }
    qsort(key->names + known.count, key->count - known.count, sizeof *key->names, compare_texts);
    if (overflows)
        key->names[key->count++] = LINE_OVERFLOW_COLUMN;
    return VARVE_OK;
}

static bool starts_with(const struct name_list *list, const struct name_list *start)
{
    for (size_t i = 0; i < start->count; i++) {
        if (i == list->count || strcmp(list->names[i], start->names[i]) != 0)
            return false;
    }
    return true;
}

/* The key is the table's, or the tags that the caller put first, and then all other tags. */
static varve_status set_tag_key(struct import *import, struct table_load *load,
                                const struct evidence *sheet, varve_error *err)
{
    const struct contract *contract = load->state ? &load->state->contract : NULL;
    struct name_list given;

    TRY(table_load_get_list(import, load, "series-key", &given, err));
    load->tags = contract ? contract->series_key : given;
    if (contract && given.count && starts_with(&load->tags, &given))
        TRY(table_load_set_list(import, load, "series-key", load->tags, err));
    if (!name_list_has(&load->tags, LINE_OVERFLOW_COLUMN))
        TRY(add_new_tags(import, load, sheet, &load->tags, err));
    if (contract || !load->tags.count)
        return VARVE_OK;
    return table_load_set_list(import, load, "series-key", load->tags, err);
}

static varve_status name_measurement(struct import *import, uint32_t sheet, const char **out,
                                     varve_error *err)
{
    const struct slice measurement = intern_key(&import->survey.root.names, sheet);
    const char *namespace = import->importer->name ? import->importer->name : "default";
    char *table = arena_copy(&import->arena, measurement.data, measurement.length);

    if (!table)
        return error_no_memory(err);
    if (strchr(namespace, '.'))
        return error_set(err, VARVE_INVALID,
                         "line protocol makes a table for each measurement; give a namespace, not "
                         "'%s'",
                         namespace);
    table_name_part_mend(table, measurement.length);
    *out = arena_format(&import->arena, "%s.%s", namespace, table);
    if (!*out)
        return error_no_memory(err);
    for (uint32_t i = 0; i < sheet; i++) {
        if (strcmp(import->loads[i].name, *out) == 0)
            return error_set(
                err, VARVE_INVALID, "the measurements '%.*s' and '%.*s' would share %s",
                SLICE_ARGS(import->loads[i].plan.measurement), SLICE_ARGS(measurement), *out);
    }
    if (slice_equal(measurement, slice_of_text(table)))
        return VARVE_OK;
    return notes_add(&import->notes, err, "Measurement '%.*s' goes into %s.",
                     SLICE_ARGS(measurement), *out);
}

/* Two measurements may have one name once it is made fit for a table, so a table says whose it is.
 */
static varve_status claim_table(struct import *import, struct table_load *load, uint32_t sheet,
                                varve_error *err)
{
    const struct slice measurement = intern_key(&import->survey.root.names, sheet);

    if (!load->state)
        return table_load_set(load, PROPERTY_MEASUREMENT,
                              arena_copy(&import->arena, measurement.data, measurement.length),
                              err);

    const char *owner = properties_get(&load->state->metadata->properties, PROPERTY_MEASUREMENT);
    if (!owner || slice_equal(slice_of_text(owner), measurement))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "the measurements '%s' and '%.*s' would share %s; give another namespace",
                     owner, SLICE_ARGS(measurement), load->name);
}

static varve_status plan_measurements(struct import *import, varve_error *err)
{
    TRY(import_drop_shared_folders(import, NULL, err));
    for (const struct text_file *file = import->files; file < import->files + import->file_count;
         file++) {
        if (file->folders)
            return error_set(err, VARVE_UNSUPPORTED,
                             "%s: line protocol cannot take the column '%s' from a folder's name; "
                             "if its points need none, import each folder by itself",
                             file->input.name, file->folders->name);
    }
    TRY(survey_files(import, err));
    TRY(ARENA_NEW(&import->arena, import->loads, import->survey.root.names.count, err));
    for (uint32_t i = 0; i < import->survey.root.names.count; i++) {
        struct table_load *load = &import->loads[import->load_count++];
        const char *name;

        /* A feed must not stop at a new measurement, so even an append creates tables. */
        TRY(name_measurement(import, i, &name, err));
        TRY(table_load_init(import, load, name, false, err));
        TRY(claim_table(import, load, i, err));
        TRY(set_tag_key(import, load, import->survey.root.members[i], err));
        if (!load->state && (!table_load_get(load, "time-column") || !import->importer->name))
            TRY(table_load_set(load, "time-column", LINE_TIME_COLUMN, err));
        if (!load->state && !table_load_get(load, "dedup") && !table_load_get(load, "dedup-key"))
            TRY(table_load_set(load, "dedup", "merge", err));
        TRY(plan_load(import, load, i, err));
    }
    return VARVE_OK;
}

/* CSV and JSON. */

/* Where the time is in two columns, surveys them again as one. */
static varve_status join_time_pair(struct import *import, struct table_load *load, varve_error *err)
{
    struct text_set set = text_set_of(import);

    TRY(import_find_time_pair(import, load, err));
    if (!import->text.joined.dates)
        return VARVE_OK;
    survey_reset(&import->survey);
    set.reject = NULL;
    return survey_run(&set, &import->survey, err);
}

/* Under --no-header, the fields fill the columns of a table that has names of its own. */
static varve_status name_by_position(struct import *import, const struct table_load *load,
                                     varve_error *err)
{
    const struct type *table = load->state->schema;
    const char *ingest = load->state->contract.ingest_time_column;
    const char **names;
    size_t count = 0;

    TRY(ARENA_NEW(&import->arena, names, table->field_count, err));
    for (size_t i = 0; i < table->field_count; i++) {
        if (slice_starts_with(slice_of_text(table->fields[i].name), slice_of_text("column_")))
            return VARVE_OK;
        if (!ingest || strcmp(table->fields[i].name, ingest) != 0)
            names[count++] = table->fields[i].name;
    }
    for (struct text_file *file = import->files; file < import->files + import->file_count;
         file++) {
        if (file->format == FORMAT_CSV && file->csv.column_count != count)
            return error_set(err, VARVE_INVALID,
                             "%s has %zu fields and no header, but %s has %zu columns",
                             file->input.name, file->csv.column_count, load->name, count);
        file->csv.names = names;
    }
    return VARVE_OK;
}

/* Settles the time column of a new table, and the spelling of the columns that settings name. */
static varve_status name_columns(struct import *import, struct table_load *load, varve_error *err)
{
    const struct evidence *sheet = import->survey.root.members[0];
    struct type columns = {.kind = TYPE_STRUCT, .field_count = sheet->names.count};
    struct placement place;
    int time = -1;

    if (load->state)
        return table_load_match_columns(import, load, load->state->schema, err);

    TRY(infer_placement(&import->arena, sheet, NULL, &import->text.joined, NULL, &place, err));
    TRY(ARENA_NEW(&import->arena, columns.fields, columns.field_count, err));
    for (size_t i = 0; i < columns.field_count; i++)
        columns.fields[i].name = place.names[i];
    TRY(table_load_match_columns(import, load, &columns, err));
    if (table_load_get(load, "time-column"))
        return VARVE_OK;

    const varve_status rc = time_choose_column(sheet, &time, err);
    if (time < 0 && import->text.may_lack_time)
        return table_load_set(load, "time-column", LINE_TIME_COLUMN, err);
    if (rc != VARVE_OK) {
        error_prefix(err, "%s", import->files[0].input.name);
        return rc;
    }
    TRY(notes_add(&import->notes, err, "The time column is '%s'.", place.names[time]));
    return table_load_set(load, "time-column", place.names[time], err);
}

static varve_status note_types(struct import *import, const struct table_load *load,
                               varve_error *err)
{
    const size_t shown = MIN(load->schema->field_count, 12);
    struct buf list = {0};

    for (size_t i = 0; i < shown; i++) {
        buf_put_format(&list, "%s%s ", i ? ", " : "", load->schema->fields[i].name);
        type_format(&load->schema->fields[i].type, &list);
    }

    varve_status rc = buf_check(&list, err);
    if (rc == VARVE_OK)
        rc = notes_add(&import->notes, err, "Columns: %s%s.", buf_text(&list),
                       shown < load->schema->field_count ? " and more" : "");
    buf_reset(&list);
    return rc;
}

static varve_status plan_table(struct import *import, varve_error *err)
{
    const struct importer *importer = import->importer;

    TRY(ARENA_NEW(&import->arena, import->loads, 1, err));

    struct table_load *load = &import->loads[import->load_count++];
    TRY(table_load_init(import, load, importer->name, importer->options.must_exist, err));

    /* A piece of a stream cannot show that P and p are one thing. A feed of CSV has one header. */
    import->text.has_exact_names =
        importer->is_decoding || (importer->options.follow_every_us > 0 && import->file_count &&
                                  import->files->format == FORMAT_JSON);
    if (load->state && !importer->options.add_columns)
        TRY(import_drop_shared_folders(import, load->state->schema, err));
    if (import->text.no_header && load->state && !importer->date_column)
        TRY(name_by_position(import, load, err));
    else
        TRY(text_files_align_names(import->files, import->file_count,
                                   load->state ? load->state->schema : NULL, &import->arena, err));
    TRY(survey_files(import, err));
    if (!import->survey.root.names.count)
        return VARVE_OK;
    TRY(join_time_pair(import, load, err));
    TRY(name_columns(import, load, err));
    TRY(plan_load(import, load, 0, err));
    return load->state || importer->options.dry_run ? VARVE_OK : note_types(import, load, err);
}

varve_status import_plan_text(struct import *import, varve_error *err)
{
    if (import->file_count && import->files[0].format == FORMAT_LINE)
        return plan_measurements(import, err);
    return plan_table(import, err);
}

struct planned_text {
    const struct import *import;
    const struct table_load *load;
};

static const char *text_lacks(const void *input, const char *key)
{
    const struct planned_text *text = input;
    const struct evidence *sheet = text->import->survey.root.members[0];
    const int position = type_find_name(text->load->schema, key);
    const char *lacked_by = text->import->files->input.name;
    uint32_t id;

    if (position >= 0 &&
        intern_find(&sheet->names, text->load->plan.reading.children[position].source, &id))
        lacked_by = sheet->members[id]->lacked_by;
    else if (text->load->state && layout_is_later_key(text->load->state, key))
        return NULL;
    return lacked_by && !import_reads_files(text->import) ? "" : lacked_by;
}

/* In JSON a single row may lack it, which is not the same as having null. */
static const char *text_rows_lack(const void *input, const char *column)
{
    const struct planned_text *text = input;
    const struct import *import = text->import;
    const struct evidence *sheet = import->survey.root.members[0];
    const int position = type_find_name(text->load->schema, column);
    uint32_t id;

    if (!intern_find(&sheet->names, text->load->plan.reading.children[position].source, &id))
        return NULL;

    const struct evidence *found = sheet->members[id];
    const uint64_t given = tally_count(&found->tally, SHAPES_VALUE | SHAPE_BIT(SHAPE_NULL));
    if (!found->lacked_by && import->files->format == FORMAT_JSON && given < evidence_rows(sheet))
        return "a row";
    return found->lacked_by;
}

static const struct evidence *find_member(const struct evidence *parent,
                                          const struct reading *reading)
{
    uint32_t id;

    return reading->source.data && intern_find(&parent->names, reading->source, &id)
               ? parent->members[id]
               : NULL;
}

/* As merge_check_fields, for each object that `column` has seen. That may be NULL. */
static varve_status check_merged_objects(const struct evidence *column,
                                         const struct reading *reading, varve_error *err)
{
    const struct type *type = &reading->field->type;
    const uint64_t objects = column ? tally_count(&column->tally, SHAPE_BIT(SHAPE_OBJECT)) : 0;

    for (size_t i = 0; objects && type->kind == TYPE_STRUCT && i < type->field_count; i++) {
        const struct evidence *member = find_member(column, &reading->children[i]);

        if (!member || tally_count(&member->tally, SHAPES_VALUE | SHAPE_BIT(SHAPE_NULL)) < objects)
            return merge_refuse_partial("a row", reading->field, &type->fields[i], err);
        TRY(check_merged_objects(member, &reading->children[i], err));
    }
    return VARVE_OK;
}

varve_status import_check_text_keys(struct import *import, const struct table_load *load,
                                    varve_error *err)
{
    const struct text_file *first = import->files;

    for (size_t i = 0; import->importer->options.merge && i < load->schema->field_count; i++) {
        const struct reading *reading = &load->plan.reading.children[i];

        TRY(check_merged_objects(find_member(import->survey.root.members[0], reading), reading,
                                 err));
    }

    /* A point may lack any tag, and a later piece of a feed of JSON may leave out its nulls. */
    if (first->format == FORMAT_LINE || (first->format == FORMAT_JSON && first->data_line))
        return VARVE_OK;

    const struct planned_text text = {import, load};
    TRY(contract_check_input(&load->contract, load->table_schema, text_lacks, &text, err));
    return import_check_merged(import, load->schema, text_rows_lack, &text, err);
}

varve_status import_open_text(struct import *import, struct table_load *load,
                              struct batch_source **out, varve_error *err)
{
    const struct text_set set = text_set_of(import);

    import->text.has_dedup = contract_key(&load->contract)->count > 0;
    if (import->repeats && load->created)
        import->repeats->is_first_load = true;
    return text_source_open(&set, &load->plan, import->repeats, &import->outcome, out, err);
}
