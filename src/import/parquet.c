/* Plans and reads the load of Parquet files. A new table takes its schema from the first. */
#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/mem.h"
#include "column/cast.h"
#include "import/import.h"
#include "parquet/read/reader.h"
#include "table/evolve.h"
#include "text/names.h"
#include "text/time/choice.h"
#include "write/change/merge.h"

/* Reads an integer column of a Parquet file as times since 1970. */

static const struct type microseconds = {.kind = TYPE_TIMESTAMPTZ};
static const struct type nanoseconds = {.kind = TYPE_TIMESTAMPTZ_NS};

struct epoch_source {
    struct batch_source base;
    struct batch_source *input;
    struct import *import;
    struct field counts;
    size_t position;
    int64_t unit_ns; /* 0 until it is given or guessed. */
};

static varve_status refuse_count(const struct epoch_source *source, int64_t count,
                                 const char *fault, varve_error *err)
{
    return error_set(err, VARVE_INVALID, "column '%s': %" PRId64 " %s", source->counts.name, count,
                     fault);
}

/* The first count decides the unit, and the others must agree. */
static varve_status guess_unit(struct epoch_source *source, int64_t count, varve_error *err)
{
    const struct epoch_unit *unit = time_likely_unit(count > 0 ? (uint64_t)count : 0);

    if (!unit || (source->unit_ns ? unit->ns != source->unit_ns
                                  : time_is_doubtful_epoch((uint64_t)count, (uint64_t)count,
                                                           source->import->text.now_us)))
        return refuse_count(source, count,
                            "is a time in no obvious unit; give --time-unit s, ms, us or ns", err);
    if (source->unit_ns)
        return VARVE_OK;
    source->unit_ns = unit->ns;
    return time_note_unit(&source->import->notes, source->counts.name, unit, err);
}

static varve_status convert_counts(struct epoch_source *source, struct vector *times,
                                   varve_error *err)
{
    const struct text_options *options = &source->import->text;
    int64_t *values = VECTOR_DATA(int64_t, times);

    for (size_t i = 0; i < times->length && !options->epoch_unit_ns; i++) {
        if (!vector_is_null(times, i))
            TRY(guess_unit(source, values[i], err));
    }
    if (source->unit_ns == 1 && !options->truncate_times) {
        times->type = &nanoseconds;
        return VARVE_OK;
    }
    for (size_t i = 0; i < times->length; i++) {
        const int64_t count = vector_is_null(times, i) ? 0 : values[i];

        if (source->unit_ns == 1)
            values[i] = count / NS_PER_US - (count % NS_PER_US < 0);
        else if (__builtin_mul_overflow(count, source->unit_ns / NS_PER_US, &values[i]))
            return refuse_count(source, count, "is too far from 1970; check --time-unit", err);
    }
    times->type = &microseconds;
    return VARVE_OK;
}

static varve_status epochs_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct epoch_source *source = (struct epoch_source *)base;
    struct vector times = {0};
    varve_status rc;

    TRY(source->input->next(source->input, batch, err));
    if (!*batch)
        return VARVE_OK;

    /* A copy, because the column's own values may be borrowed. */
    struct vector *column = &(*batch)->children[source->position];
    TRY_DONE(vector_cast(column, &source->counts, 0, err));
    TRY_DONE(vector_init(&times, &source->counts.type, VECTOR_FLAT, err));
    TRY_DONE(vector_append_range(&times, column, 0, column->length, err));
    TRY_DONE(convert_counts(source, &times, err));
    vector_swap(column, &times);
done:
    vector_reset(&times);
    return rc;
}

static void epochs_close(struct batch_source *base)
{
    struct epoch_source *source = (struct epoch_source *)base;

    source->input->close(source->input);
    mem_free(source);
}

/* The batches of `input`, which is moved, with timestamps where `time_column` has integers. */
static varve_status import_open_epochs(struct import *import, struct batch_source *input,
                                       const char *time_column, struct batch_source **out,
                                       varve_error *err)
{
    const int position = time_column ? type_find_name(input->schema, time_column) : -1;
    struct epoch_source *source;
    varve_status rc;

    *out = input;
    if (position < 0 || !type_is_integer(&input->schema->fields[position].type)) {
        if (import->text.epoch_unit_ns || import->text.truncate_times)
            TRY_DONE(error_set(err, VARVE_UNSUPPORTED,
                               "in Parquet, %s is only for a time column of integers",
                               import->text.epoch_unit_ns ? "--time-unit" : "--truncate-times"));
        return VARVE_OK;
    }
    TRY_DONE(MEM_NEW(source, 1, err));
    *source = (struct epoch_source){
        .base = {input->schema, epochs_next, epochs_close},
        .input = input,
        .import = import,
        .counts = {.name = time_column, .type.kind = TYPE_LONG},
        .position = (size_t)position,
        .unit_ns = import->text.epoch_unit_ns,
    };
    *out = &source->base;
    return VARVE_OK;

done:
    input->close(input);
    *out = NULL;
    return rc;
}

/* Planning and reading. */

#define PROBE_ROWS 65536

/* The bytes of a spooled input, while a file reads from them. */
struct mapping {
    void *data;
    size_t length;
};

static void mapping_reset(struct mapping *mapping)
{
    if (mapping->data)
        munmap(mapping->data, mapping->length);
    *mapping = (struct mapping){0};
}

static varve_status open_file(const struct import *import, const struct input *input,
                              struct mapping *mapping, struct parquet_file **out, varve_error *err)
{
    const struct runtime *runtime = import->importer->runtime;
    const void *bytes = input->memory;

    if (input->kind == INPUT_STORE)
        return parquet_file_open(input->store, runtime, input->location, input->size,
                                 &(struct parquet_read_options){.uncached = true}, out, err);
    if (input->kind == INPUT_DESCRIPTOR) {
        void *data = mmap(NULL, input->size, PROT_READ, MAP_PRIVATE, input->descriptor, 0);

        if (data == MAP_FAILED)
            return error_from_errno(err, errno, "map the copy of %s", input->name);
        *mapping = (struct mapping){data, input->size};
        bytes = data;
    }
    return parquet_file_open_memory(runtime, input->name, slice_of(bytes, input->size), out, err);
}

/* Later files may have nulls where the first has none, and most nanoseconds are only declared. */
static void relax(struct type *type)
{
    type_use_microseconds(type);
    for (size_t i = 0; i < type->field_count; i++) {
        type->fields[i].required &= type->kind == TYPE_MAP && i == 0;
        relax(&type->fields[i].type);
    }
}

static varve_status find_nanoseconds(struct parquet_file *file, const struct field *field,
                                     bool *found, varve_error *err)
{
    const uint64_t rows = parquet_file_rows(file);
    struct parquet_column *column = NULL;
    struct vector times = {0};
    varve_status rc;

    TRY_DONE(vector_init(&times, &field->type, VECTOR_FLAT, err));
    TRY_DONE(parquet_column_open(file, field, &column, err));
    for (uint64_t start = 0; start < rows && !*found; start += times.length) {
        const struct row_range next = {start, MIN(rows - start, PROBE_ROWS)};

        vector_clear(&times);
        TRY_DONE(parquet_column_read(column, next, &times, err));
        for (size_t i = 0; i < times.length; i++)
            *found |= !vector_is_null(&times, i) && VECTOR_DATA(int64_t, &times)[i] % NS_PER_US;
    }
done:
    parquet_column_close(column);
    vector_reset(&times);
    return rc;
}

/* Gives their unit back to the columns of `schema` in which the input has real nanoseconds. */
static varve_status keep_nanoseconds(struct import *import, const struct input *input,
                                     struct type *schema, varve_error *err)
{
    struct parquet_file *file = NULL;
    struct mapping mapping = {0};
    varve_status rc;

    TRY_DONE(open_file(import, input, &mapping, &file, err));
    for (size_t i = 0; i < parquet_file_schema(file)->field_count; i++) {
        const struct field *field = &parquet_file_schema(file)->fields[i];
        const int position = type_find_name(schema, field->name);
        struct type *type = position < 0 ? NULL : &schema->fields[position].type;
        bool found = false;

        if (type_is_nanoseconds(&field->type) && type && type_is_timestamp(type) &&
            !type_is_nanoseconds(type))
            TRY_DONE(find_nanoseconds(file, field, &found, err));
        if (found)
            type->kind = field->type.kind;
    }
done:
    parquet_file_close(file);
    mapping_reset(&mapping);
    return rc;
}

static bool declares_nanoseconds(const struct type *schema)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        if (type_is_nanoseconds(&schema->fields[i].type))
            return true;
    }
    return false;
}

/* Higher is likelier to be the time column; 0 is no candidate. */
static int rank_field(const struct field *field)
{
    if (strcmp(field->name, INGEST_COLUMN_NAME) == 0)
        return 0;
    if (type_is_integer(&field->type))
        return names_is_time(slice_of_text(field->name));
    if (!type_is_timestamp(&field->type))
        return field->type.kind == TYPE_DATE ? 2 : 0;
    return names_is_time(slice_of_text(field->name)) ? 4 : 3;
}

static varve_status choose_time(struct import *import, struct table_load *load,
                                const struct type *schema, varve_error *err)
{
    const char *file = import->files[0].input.name;
    const struct field *best = NULL;
    const struct field *rival = NULL;

    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];

        /* The date of a folder is coarser than any time in its files. */
        if (best && field->type.kind == TYPE_DATE && import_find_folder(import->files, field->name))
            continue;
        if (rank_field(field) > (best ? rank_field(best) : 0)) {
            best = field;
            rival = NULL;
        } else if (best && !rival && rank_field(field) == rank_field(best)) {
            rival = field;
        }
    }
    if (!best)
        return error_set(err, VARVE_INVALID,
                         "%s: no column is a timestamp; name one with --time-column, or give "
                         "--no-time-column",
                         file);
    if (rival)
        return error_set(err, VARVE_INVALID,
                         "%s: both '%s' and '%s' look like the time; choose with --time-column",
                         file, best->name, rival->name);
    for (size_t i = 0; i < schema->field_count && best->type.kind == TYPE_DATE; i++) {
        if (schema->fields[i].type.kind == TYPE_TIME)
            return error_set(err, VARVE_INVALID,
                             "%s: column '%s' may hold the time of day of the dates in '%s'; add "
                             "the two in SQL, or give --time-column for the dates alone",
                             file, schema->fields[i].name, best->name);
    }
    TRY(notes_add(&import->notes, err, "The time column is '%s'.", best->name));
    return table_load_set(load, "time-column", best->name, err);
}

/* Text, dates and epochs convert to timestamps as they are read. */
static varve_status design_table(struct import *import, struct table_load *load,
                                 struct type *schema, varve_error *err)
{
    TRY(table_load_match_columns(import, load, schema, err));
    if (!settings_get(load->settings, load->setting_count, "time-column"))
        TRY(choose_time(import, load, schema, err));

    const int time =
        type_find_name(schema, settings_get(load->settings, load->setting_count, "time-column"));
    struct type *type = time < 0 ? NULL : &schema->fields[time].type;
    if (type && (type->kind == TYPE_STRING || type->kind == TYPE_DATE || type_is_integer(type)))
        type->kind = TYPE_TIMESTAMPTZ;
    return VARVE_OK;
}

static uint64_t days_covered(const struct parquet_file *file, const struct table_load *load)
{
    const struct type *schema = parquet_file_schema(file);
    const int time =
        type_find_name(schema, settings_get(load->settings, load->setting_count, "time-column"));
    int64_t first = INT64_MAX;
    int64_t last = INT64_MIN;

    if (time < 0 || rank_field(&schema->fields[time]) < 2)
        return 0;

    const enum type_kind kind = schema->fields[time].type.kind;
    const int64_t per_day =
        kind == TYPE_DATE ? 1 : US_PER_DAY * (kind >= TYPE_TIMESTAMP_NS ? NS_PER_US : 1);
    for (size_t group = 0; group < parquet_file_group_count(file); group++) {
        struct bounds bounds;

        if (parquet_group_bounds(file, &schema->fields[time], group, &bounds, NULL) != VARVE_OK ||
            bounds.lower.is_null || bounds.upper.is_null)
            return 0;
        first = MIN(first, bounds.lower.integer / per_day);
        last = MAX(last, bounds.upper.integer / per_day);
    }

    /* The two ends may be strays, so they count for a year at most, unless this is a history from
     * before 1970, which no unset clock gives. */
    if (last <= first)
        return 0;
    return (uint64_t)(first < -1 ? last - first : MIN(last - first, 365));
}

static varve_status plan_file(struct import *import, struct table_load *load,
                              const struct parquet_file *file, varve_error *err)
{
    struct type *schema;

    TRY(ARENA_NEW(&import->arena, schema, 1, err));
    TRY(type_copy(&import->arena, parquet_file_schema(file), schema, err));

    const bool may_have_nanoseconds =
        declares_nanoseconds(schema) && (!load->state || import->importer->options.add_columns);
    relax(schema);
    for (size_t i = 0; may_have_nanoseconds && i < import->file_count; i++)
        TRY(keep_nanoseconds(import, &import->files[i].input, schema, err));
    TRY(import_add_folder_fields(import, load->state ? load->state->schema : NULL, schema, err));
    load->schema = schema;
    if (import->importer->options.add_columns)
        load->plan.added = *schema;
    if (load->state)
        return table_load_match_columns(import, load, load->state->schema, err);
    TRY(design_table(import, load, schema, err));
    return table_load_hint_volume(import, load, parquet_file_rows(file) * import->file_count,
                                  days_covered(file, load), err);
}

static varve_status refuse_text_options(const struct import *import, varve_error *err)
{
    const varve_import_options *options = &import->importer->options;
    const struct {
        bool is_given;
        const char *flag;
    } flags[] = {
        {options->timezone && !options->keep_wall_clock, "--timezone"},
        {options->time_format != NULL, "--time-format"},
        {options->null_count > 0, "--null"},
        {import->importer->clock_column != NULL, "--time-column DATE,TIME"},
    };

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i].is_given)
            return error_set(err, VARVE_UNSUPPORTED, "%s is for text, and %s is Parquet",
                             flags[i].flag, import->files[0].input.name);
    }
    return VARVE_OK;
}

varve_status import_plan_parquet(struct import *import, varve_error *err)
{
    const struct importer *importer = import->importer;
    struct parquet_file *file = NULL;
    struct mapping mapping = {0};
    varve_status rc;

    TRY(refuse_text_options(import, err));
    TRY(ARENA_NEW(&import->arena, import->loads, 1, err));
    import->load_count = 1;
    TRY(table_load_init(import, import->loads, importer->name, importer->options.must_exist, err));
    if (import->loads->state && !importer->options.add_columns)
        TRY(import_drop_shared_folders(import, import->loads->state->schema, err));
    TRY_DONE(open_file(import, &import->files[0].input, &mapping, &file, err));
    TRY_DONE(plan_file(import, import->loads, file, err));

done:
    parquet_file_close(file);
    mapping_reset(&mapping);
    return rc;
}

/* The files one after another. */
struct file_chain {
    struct batch_source base;
    struct import *import;
    const struct contract *contract;
    size_t next_file;
    struct batch_source *current;
    struct mapping mapping;
};

static void close_current(struct file_chain *chain)
{
    if (chain->current)
        chain->current->close(chain->current);
    chain->current = NULL;
    mapping_reset(&chain->mapping);
}

struct file_columns {
    const struct text_file *file;
    const struct type *own;
    const char *name;
};

static const char *file_lacks(const void *input, const char *key)
{
    const struct file_columns *columns = input;
    const bool has = names_find_field(columns->own, slice_of_text(key)) >= 0 ||
                     import_find_folder(columns->file, key);

    return has ? NULL : columns->name;
}

/* The table's schema, with defaults from the folders of a file that has the columns `own`. */
static varve_status schema_for_file(const struct file_chain *chain, const struct text_file *file,
                                    const struct type *own, const struct type **out,
                                    varve_error *err)
{
    *out = chain->base.schema;
    TRY(import_default_to_folders(&chain->import->arena, file, own, out, err));

    const struct file_columns columns = {file, own,
                                         import_reads_files(chain->import) ? file->input.name : ""};
    TRY(contract_check_input(chain->contract, *out, file_lacks, &columns, err));
    for (size_t i = 0; chain->import->importer->options.merge && i < (*out)->field_count; i++) {
        const struct field *column = &(*out)->fields[i];
        const int position = names_find_field(own, slice_of_text(column->name));

        if (position >= 0)
            TRY(merge_check_fields(&own->fields[position].type, column, err));
    }
    return import_check_merged(chain->import, *out, file_lacks, &columns, err);
}

static varve_status next_of_file(struct file_chain *chain, const struct text_file *source,
                                 struct vector **batch, varve_error *err)
{
    if (!chain->current) {
        const struct type *schema;
        struct parquet_file *file;
        struct batch_source *rows;

        TRY(open_file(chain->import, &source->input, &chain->mapping, &file, err));

        const varve_status rc =
            schema_for_file(chain, source, parquet_file_schema(file), &schema, err);
        if (rc != VARVE_OK) {
            parquet_file_close(file);
            return rc;
        }
        TRY(parquet_source_open(file, &rows, err));
        if (chain->import->text.zone)
            TRY(import_open_wall_clock(chain->import->text.zone, rows, schema, &rows, err));
        TRY(import_open_epochs(chain->import, rows, chain->contract->time_column, &rows, err));
        TRY(conform_source_open(rows, schema, chain->contract->ingest_time_column, &chain->current,
                                err));
    }
    return chain->current->next(chain->current, batch, err);
}

static varve_status chain_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct file_chain *chain = (struct file_chain *)base;

    *batch = NULL;
    for (; chain->next_file < chain->import->file_count; chain->next_file++) {
        const struct input *input = &chain->import->files[chain->next_file].input;
        const varve_status rc =
            next_of_file(chain, &chain->import->files[chain->next_file], batch, err);

        if (rc != VARVE_OK && err && !strstr(err->message, input->name))
            error_prefix(err, "%s", input->name);
        if (rc != VARVE_OK || *batch)
            return rc;
        close_current(chain);
    }
    return VARVE_OK;
}

static void chain_close(struct batch_source *base)
{
    close_current((struct file_chain *)base);
    mem_free(base);
}

/* A merge keeps the values of the columns that the first file lacks. */
static varve_status choose_merged(struct import *import, const struct table_load *load,
                                  const struct type **out, varve_error *err)
{
    const struct type *all = load->table_schema;
    struct type *given;

    TRY(ARENA_NEW(&import->arena, given, 1, err));
    TRY(ARENA_NEW(&import->arena, given->fields, all->field_count, err));
    given->kind = TYPE_STRUCT;
    for (size_t i = 0; i < all->field_count; i++) {
        if (type_find_name(load->schema, all->fields[i].name) >= 0)
            given->fields[given->field_count++] = all->fields[i];
    }
    *out = given;
    return VARVE_OK;
}

/* For a stream: the table's schema with the input's types where those are wider. Whoever writes the
 * rows sees by their values whether the table has to follow. */
static varve_status choose_widened(struct import *import, const struct table_load *load,
                                   const struct type **out, varve_error *err)
{
    const char *time = load->contract.time_column;
    struct evolution_plan plan;
    struct type *widest;

    TRY(ARENA_NEW(&import->arena, widest, 1, err));
    TRY(type_copy(&import->arena, load->schema, widest, err));

    const int position = time ? type_find_name(widest, time) : -1;
    if (position >= 0 && type_is_integer(&widest->fields[position].type) &&
        import->text.epoch_unit_ns <= 1)
        widest->fields[position].type.kind = TYPE_TIMESTAMPTZ_NS;

    const struct evolution evolution = {.wanted = &load->plan.added, .widest = widest};
    const varve_status rc = evolution_plan(&import->arena, load->state, &evolution, &plan, err);
    if (rc == VARVE_OK)
        *out = plan.schema;

    /* Then the values must fit the types that there are. */
    return rc == VARVE_INVALID ? VARVE_OK : rc;
}

varve_status import_open_parquet(struct import *import, const struct table_load *load,
                                 struct batch_source **out, varve_error *err)
{
    const struct type *schema = load->table_schema;
    struct file_chain *chain;

    if (import->importer->options.merge)
        TRY(choose_merged(import, load, &schema, err));
    else if (import->importer->is_decoding && load->state)
        TRY(choose_widened(import, load, &schema, err));
    TRY(MEM_NEW(chain, 1, err));
    *chain = (struct file_chain){{schema, chain_next, chain_close}, import, &load->contract};
    *out = &chain->base;
    return VARVE_OK;
}
