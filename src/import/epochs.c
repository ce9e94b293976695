/* Reads an integer column of a Parquet file as times since 1970. */
#include <inttypes.h>

#include "base/mem.h"
#include "column/cast.h"
#include "import/import.h"
#include "text/time/choice.h"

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

varve_status import_open_epochs(struct import *import, struct batch_source *input,
                                const char *time_column, struct batch_source **out,
                                varve_error *err)
{
    const int position = time_column ? type_find_name(input->schema, time_column) : -1;
    struct epoch_source *source;
    varve_status rc;

    *out = input;
    if (position < 0 || !import_is_epoch_type(&input->schema->fields[position].type)) {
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
