#include "import/decode.h"

#include <inttypes.h>

#include "base/mem.h"
#include "column/arrow/stream.h"
#include "column/cast.h"
#include "import/clashes.h"
#include "table/settings/settings.h"
#include "text/names.h"

#define INPUT_NAME "the input"

/* A load's rows, counted and bounded, with times for those that have none. */
struct decoded {
    struct batch_source base;
    struct batch_source *rows;
    const varve_decode_options *options;
    int time; /* The column to fill, or -1. One past those of `rows` has to be added. */
    struct vector widened;
    struct clashes clashes;
    uint64_t row_count;
    uint64_t bytes;
};

/* These two codes are kept for stored bytes and tables, which a caller answers otherwise. */
static varve_status blame_input(varve_status rc, varve_error *err)
{
    return rc == VARVE_CORRUPT || rc == VARVE_NOT_FOUND ? error_recode(err, VARVE_INVALID) : rc;
}

static varve_status add_time_column(struct decoded *decoded, struct vector **batch,
                                    varve_error *err)
{
    struct vector *widened = &decoded->widened;

    vector_reset(widened);
    TRY(vector_init(widened, decoded->base.schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < (*batch)->child_count; i++)
        vector_swap(&widened->children[i], &(*batch)->children[i]);
    widened->length = (*batch)->length;
    *batch = widened;
    return vector_append_nulls(&widened->children[decoded->time], widened->length, err);
}

static void fill_times(const varve_decode_options *options, struct vector *times)
{
    const int64_t ticks = type_is_nanoseconds(times->type) ? NS_PER_US : 1;

    if (!times->null_count)
        return;

    int64_t next_us = options->take_times(options->context, times->null_count);
    for (size_t row = 0; row < times->length; row++) {
        if (vector_is_null(times, row))
            VECTOR_DATA(int64_t, times)[row] = next_us++ * ticks;
    }
    times->null_count = 0;
}

/* At least what the column takes once runs and dictionaries are spelled out, as they will be. */
static uint64_t flat_bytes(const struct vector *column)
{
    uint64_t bytes = 0;

    if (column->layout == VECTOR_FLAT)
        return vector_bytes(column);
    if (!type_is_bytes(column->type))
        return column->length * type_width(column->type);
    for (size_t row = 0; row < column->length; row++) {
        const struct value value = vector_get(column, row);

        bytes += sizeof(uint32_t) + (value.is_null ? 0 : value.bytes.length);
    }
    return bytes;
}

static varve_status decoded_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct decoded *decoded = (struct decoded *)base;
    const uint64_t most_bytes = decoded->options->most_bytes;

    TRY(blame_input(decoded->rows->next(decoded->rows, batch, err), err));
    if (!*batch)
        return VARVE_OK;
    if (decoded->time == (int)(*batch)->child_count)
        TRY(add_time_column(decoded, batch, err));
    if (decoded->time >= 0)
        fill_times(decoded->options, &(*batch)->children[decoded->time]);
    decoded->row_count += (*batch)->length;
    for (size_t i = 0; i < (*batch)->child_count && most_bytes; i++) {
        decoded->bytes += flat_bytes(&(*batch)->children[i]);
        if (decoded->bytes > most_bytes)
            return error_set(err, VARVE_LIMIT,
                             "the rows take more than %" PRIu64 " bytes; send fewer at a time",
                             most_bytes);
    }
    return decoded->clashes.contract ? clashes_check(&decoded->clashes, *batch, err) : VARVE_OK;
}

/* The caller of the stream's export closes what it reads from. */
static void decoded_close(struct batch_source *base)
{
    vector_reset(&((struct decoded *)base)->widened);
}

static bool is_read(const struct plan *plan, struct slice name)
{
    for (size_t i = 0; i < plan->row.type.field_count; i++) {
        if (slice_equal(plan->reading.children[i].source, name))
            return true;
    }
    return false;
}

/* A new column that may be the time under another name, or else an empty name. */
static struct slice find_rival_time(const struct evidence *sheet, const struct plan *plan,
                                    const char *time)
{
    for (size_t i = 0; i < plan->added.field_count; i++) {
        const struct field *field = &plan->added.fields[i];

        if (strcmp(field->name, INGEST_COLUMN_NAME) != 0 && strcmp(field->name, time) != 0 &&
            (type_is_timestamp(&field->type) || names_is_time(slice_of_text(field->name))))
            return slice_of_text(field->name);
    }

    /* One that has only blanks is not added yet. */
    for (uint32_t i = 0; i < sheet->names.count; i++) {
        const struct slice name = intern_key(&sheet->names, i);

        if (names_is_time(name) && !is_read(plan, name))
            return name;
    }
    return (struct slice){0};
}

static bool all_have_values(const struct evidence *sheet, const struct reading *reading)
{
    uint32_t id;

    return !intern_find(&sheet->names, reading->source, &id) ||
           tally_count(&sheet->members[id]->tally, SHAPES_VALUE) == evidence_rows(sheet);
}

static varve_status append_time_field(struct arena *arena, struct table_load *load,
                                      const struct field *time, varve_error *err)
{
    const size_t count = load->schema->field_count;
    struct type *schema;

    TRY(ARENA_NEW(arena, schema, 1, err));
    *schema = (struct type){.kind = TYPE_STRUCT, .field_count = count + 1};
    TRY(ARENA_NEW(arena, schema->fields, count + 1, err));
    for (size_t i = 0; i < count; i++)
        schema->fields[i] = load->schema->fields[i];
    schema->fields[count] = *time;
    load->schema = schema;
    return VARVE_OK;
}

/* Sets `*position` to the column that may need times. A blank in CSV is more likely a fault. */
static varve_status allow_missing_times(struct import *import, struct table_load *load,
                                        int *position, varve_error *err)
{
    const varve_import_options *given = &import->importer->options;
    const struct evidence *sheet = import->survey.root.members[0];
    const char *name = load->state
                           ? load->state->contract.time_column
                           : settings_get(load->settings, load->setting_count, "time-column");

    if (!name || (!load->state && setting_text_is_none(name)))
        return VARVE_OK;

    const int found = type_find_name(load->schema, name);
    if (found >= 0 && import->files->format == FORMAT_JSON) {
        load->plan.reading.children[found].may_be_null = true;
        *position = found;
    }
    if (found >= 0 &&
        (*position < 0 || all_have_values(sheet, &load->plan.reading.children[found])))
        return VARVE_OK;

    const struct slice rival = find_rival_time(sheet, &load->plan, name);
    if (rival.length && !settings_get(given->settings, given->setting_count, "time-column"))
        return error_set(err, VARVE_INVALID,
                         INPUT_NAME
                         " has rows without the time column '%s', but has '%.*s'; if they "
                         "should take the time of their arrival, give time-column=%s",
                         name, SLICE_ARGS(rival), name);
    if (found >= 0)
        return VARVE_OK;
    TRY(notes_add(&import->notes, err,
                  "No time was found, so the rows take that of their arrival; --time-column names "
                  "one, or none."));

    const struct field time = {FIELD_ID_NONE, true, name, .type.kind = TYPE_TIMESTAMPTZ};
    *position = (int)load->schema->field_count;
    return append_time_field(&import->arena, load, &time, err);
}

static varve_status add_data(struct import *import, struct slice data, varve_error *err)
{
    const struct input input = {.name = INPUT_NAME, .size = data.length, .memory = data.data};

    if (!import->text.format || import->text.format == FORMAT_LINE)
        return error_set(err, VARVE_INVALID, "the format must be csv, json or parquet");

    /* What it would unpack to has no bound. */
    if (input_is_packed(data))
        return error_set(err, VARVE_INVALID, INPUT_NAME " is compressed");
    TRY(import_add_input(import, &input, err));

    /* An import would note these guesses, but here nobody would be told of lines left out. */
    const struct text_file *file = import->file_count ? import->files : NULL;
    if (file && file->format == FORMAT_CSV && !import->text.header_line &&
        !import->text.no_header && (file->csv.title_lines || !file->csv.header_line))
        return error_set(err, VARVE_INVALID,
                         INPUT_NAME ": line 1 does not look like a header that names every column; "
                                    "give header-line to say which line is");
    return VARVE_OK;
}

/* Another input may have taken a name that these rows were to have. Needs no request. */
static bool columns_have_changed(const struct table_load *load)
{
    struct table_state *state;

    if (table_current(load->table, TABLE_AGE_ANY, &state, NULL) != VARVE_OK)
        return false;

    const bool have_changed = !type_equal(state->schema, load->state->schema);
    table_state_release(state);
    return have_changed;
}

static varve_status decode(struct import *import, struct slice data, struct decoded *decoded,
                           varve_error *err)
{
    const varve_decode_options *options = decoded->options;
    const varve_import_options *given = &import->importer->options;
    const bool is_parquet = import->text.format == FORMAT_PARQUET;
    struct ArrowArrayStream stream;

    import->text.may_lack_time = options->take_times && !is_parquet;
    import->text.defers_empty_columns = true;
    TRY(blame_input(add_data(import, data, err), err));
    if (!import->file_count)
        return VARVE_OK;
    TRY(blame_input(import_plan_loads(import, err), err));

    struct table_load *load = import->loads;
    if (!load->schema)
        return VARVE_OK;
    if (import->text.may_lack_time)
        TRY(allow_missing_times(import, load, &decoded->time, err));
    TRY(blame_input(import_design_load(import, load, err), err));
    if (!is_parquet)
        TRY(import_check_text_keys(import, load, err));
    TRY(is_parquet ? import_open_parquet(import, load, &decoded->rows, err)
                   : import_open_text(import, load, &decoded->rows, err));
    decoded->base.schema = is_parquet ? decoded->rows->schema : load->schema;

    /* The table must not gain columns for rows that it then refuses. */
    if (load->state)
        TRY(conform_check(decoded->base.schema, load->table_schema,
                          load->contract.ingest_time_column, err));
    if (load->contract.dedup && load->contract.dedup_assumed &&
        load->contract.dedup_rule == DEDUP_LAST &&
        !settings_get(given->settings, given->setting_count, "dedup"))
        decoded->clashes.contract = &load->contract;
    if (given->dry_run)
        return import_rehearse(import, load, &decoded->base, err);
    TRY(arrow_stream_export(&decoded->base, NULL, &stream, err));

    const varve_status rc =
        options->take_rows(options->context, &stream, load->settings, load->setting_count, err);
    if (rc == VARVE_INVALID && load->state && columns_have_changed(load))
        return error_set(err, VARVE_CONFLICT, "the columns of %s have just changed; try again",
                         load->name);
    return rc;
}

varve_status import_decode(const struct upkeep *upkeep, const char *name, struct table *table,
                           struct slice data, const varve_decode_options *options,
                           uint64_t *row_count, varve_error *err)
{
    struct decoded decoded = {
        {.next = decoded_next, .close = decoded_close}, .options = options, .time = -1};
    struct importer importer;

    if (!options->take_rows)
        return error_set(err, VARVE_INVALID, "there is nobody to take the rows");

    varve_status rc = importer_init(&importer, upkeep, name, options->import, err);
    if (rc == VARVE_OK && importer.options.rejects_path)
        rc = error_set(err, VARVE_UNSUPPORTED, "bad rows cannot be set aside in decoding");
    if (rc == VARVE_OK) {
        struct import import = import_begin(&importer);

        importer.table = table;
        importer.is_decoding = true;
        rc = decode(&import, data, &decoded, err);
        if (rc == VARVE_OK && importer.options.dry_run && options->report)
            rc = import_report(&import, options->report, err);
        if (importer.options.dry_run)
            decoded_close(&decoded.base);
        if (decoded.rows)
            decoded.rows->close(decoded.rows);
        clashes_reset(&decoded.clashes);
        import_end(&import);
    }
    importer_reset(&importer);
    *row_count = rc == VARVE_OK ? decoded.row_count : 0;
    return rc;
}
