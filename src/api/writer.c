#include "api/adapt.h"
#include "api/table.h"
#include "base/mem.h"
#include "column/arrow/stream.h"
#include "iceberg/catalog/path_mark.h"
#include "ingest/ingest.h"

struct varve_writer {
    varve_lake *lake;
    struct writer *writer;
};

static varve_status make_crews(varve_lake *lake, void *context, void **out, varve_error *err)
{
    struct writer_crews *crews;

    (void)lake;
    (void)context;
    TRY(writer_crews_new(&crews, err));
    *out = crews;
    return VARVE_OK;
}

static void release_crews(void *crews)
{
    writer_crews_free(crews);
}

static varve_status create_if_missing(varve_lake *lake, const char *name,
                                      const varve_create_options *options, varve_error *err)
{
    varve_create_options own;
    varve_table *table;

    TRY(options_read(options, &own, sizeof own, err));
    own.struct_size = sizeof own;
    own.if_not_exists = true;
    TRY(varve_table_create(lake, name, &own, &table, err));
    varve_table_close(table);
    return VARVE_OK;
}

varve_status varve_writer_open(varve_lake *lake, const char *name,
                               const varve_writer_options *options, varve_writer **out,
                               varve_error *err)
{
    static const varve_lake_part crews_kind = {make_crews, release_crews};
    varve_writer_options own;
    varve_error failure;
    varve_writer *self;
    void *crews;
    varve_status rc;

    *out = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    TRY(lake_check_name(name, err));
    TRY(varve_lake_get_part(lake, &crews_kind, NULL, &crews, err));
    TRY(MEM_NEW(self, 1, err));
    TRY_DONE(writer_new(&lake->upkeep, crews, name, &own, &self->writer, err));

    const bool failed =
        own.create && (writer_check_warehouse(self->writer, &failure) != VARVE_OK ||
                       create_if_missing(lake, name, own.create, &failure) != VARVE_OK);
    TRY_DONE(writer_start(self->writer, failed ? &failure : NULL, err));
    self->lake = varve_lake_retain(lake);
    *out = self;
    return VARVE_OK;
done:
    writer_free(self->writer);
    mem_free(self);
    return rc;
}

varve_status varve_writer_close(varve_writer *writer, varve_error *err)
{
    if (!writer)
        return VARVE_OK;

    const varve_status rc = writer_finish(writer->writer, err);
    writer_free(writer->writer);
    varve_lake_close(writer->lake);
    mem_free(writer);
    return rc;
}

void varve_writer_set_null(varve_writer *writer, const char *column)
{
    writer_set(writer->writer, column, TYPE_BOOLEAN, &VALUE_NULL);
}

void varve_writer_set_bool(varve_writer *writer, const char *column, bool value)
{
    writer_set(writer->writer, column, TYPE_BOOLEAN, &(struct value){.integer = value});
}

void varve_writer_set_int(varve_writer *writer, const char *column, int64_t value)
{
    writer_set(writer->writer, column, TYPE_LONG, &(struct value){.integer = value});
}

void varve_writer_set_float(varve_writer *writer, const char *column, float value)
{
    writer_set(writer->writer, column, TYPE_FLOAT, &(struct value){.real = value});
}

void varve_writer_set_double(varve_writer *writer, const char *column, double value)
{
    writer_set(writer->writer, column, TYPE_DOUBLE, &(struct value){.real = value});
}

void varve_writer_set_time(varve_writer *writer, const char *column, int64_t epoch_us)
{
    writer_set(writer->writer, column, TYPE_TIMESTAMPTZ, &(struct value){.integer = epoch_us});
}

void varve_writer_set_time_ns(varve_writer *writer, const char *column, int64_t epoch_ns)
{
    writer_set(writer->writer, column, TYPE_TIMESTAMPTZ_NS, &(struct value){.integer = epoch_ns});
}

void varve_writer_set_text(varve_writer *writer, const char *column, const char *text)
{
    const struct value value = {.is_null = !text, .bytes = slice_of_text(text ? text : "")};

    writer_set(writer->writer, column, TYPE_STRING, &value);
}

void varve_writer_set_bytes(varve_writer *writer, const char *column, const void *data,
                            size_t length)
{
    const struct value value = {.is_null = !data, .bytes = slice_of(data, length)};

    writer_set(writer->writer, column, TYPE_BINARY, &value);
}

varve_status varve_writer_end_row(varve_writer *writer, varve_error *err)
{
    return writer_end_row(writer->writer, err);
}

void varve_writer_drop_row(varve_writer *writer)
{
    writer_drop_row(writer->writer);
}

varve_status varve_writer_append(varve_writer *writer, struct ArrowArrayStream *data,
                                 const varve_batch_options *options, varve_error *err)
{
    struct batch_source *source;
    varve_batch_options own;

    TRY(arrow_source_open(data, NULL, NULL, &source, err));

    varve_status rc = options_read(options, &own, sizeof own, err);
    if (rc == VARVE_OK)
        rc = writer_append(writer->writer, source, &own, err);
    source->close(source);
    return rc;
}

varve_status varve_writer_adapt(varve_writer *writer, varve_table *table,
                                const varve_adapt_options *options, varve_adapt_result *result,
                                varve_error *err)
{
    return adapt_table(table, writer->writer, options, result, err);
}

varve_status varve_lake_pin(varve_lake *lake, bool may_mark, int64_t *mark, varve_error *err)
{
    *mark = 0;
    return catalog_pin(warehouse_catalog(lake->warehouse), may_mark, mark, err);
}

varve_status varve_writer_sync(varve_writer *writer, varve_error *err)
{
    return writer_sync(writer->writer, err);
}

varve_status varve_writer_flush(varve_writer *writer, varve_error *err)
{
    return writer_flush(writer->writer, err);
}

void varve_writer_get_counts(varve_writer *writer, varve_writer_counts *counts)
{
    const varve_writer_counts result = writer_counts(writer->writer);

    result_write(counts, &result, sizeof result);
}
