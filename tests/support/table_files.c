#include "support/table_files.h"

#include "support/unit.h"

#include "iceberg/catalog/path_table.h"
#include "table/commit/transaction.h"
#include "table/memo.h"
#include "write/new_files.h"

void table_files_add_foreign(struct table *table, const struct vector *batch, int64_t time_us,
                             bool with_metrics)
{
    const struct parquet_write_options options = {.page_rows = 40};
    struct transaction *transaction;
    struct parquet_writer *writer;
    struct parquet_summary summary;
    struct new_files files;
    const char *location;

    assert_ok(transaction_begin(table, OPERATION_APPEND, &transaction, &err));

    const struct table_state *state = transaction_state(transaction);
    const struct value partition = transform_apply(state->metadata->spec->fields[0].transform,
                                                   &state->schema->fields[state->columns.time].type,
                                                   &(struct value){.integer = time_us});

    new_files_init(&files, state);
    assert_ok(new_files_name(&files, &partition, &location, &err));
    assert_ok(parquet_writer_open(table->store, location, state->schema, &options, &writer, &err));
    assert_ok(parquet_writer_write(writer, batch, NULL, 0, &err));
    assert_ok(parquet_writer_finish(writer, &summary, &err));
    assert_ok(new_files_add(&files, location, &partition, 1, &summary, &err));
    if (!with_metrics)
        files.files[0].column_count = 0;
    assert_ok(transaction_add_file(transaction, &files.files[0], SEQUENCE_PENDING, &err));
    assert_ok(transaction_commit(transaction, NULL, &err));

    parquet_writer_free(writer);
    new_files_reset(&files);
    transaction_free(transaction);
}

varve_status table_files_load_state(const struct runtime *runtime, struct store *store,
                                    const char *location, struct table_state **out,
                                    varve_error *err)
{
    struct table_version version = {.number = path_version_number(location)};
    struct memo *memo = NULL;
    struct buf json = {0};
    varve_status rc;

    TRY_DONE(store_get(store, location, &json, err));
    TRY_DONE(metadata_parse(buf_slice(&json), location, &version.metadata, err));
    TRY_DONE(memo_new(&memo, err));
    TRY_DONE(table_state_new(runtime, store, memo, &version, out, err));

done:
    memo_release(memo);
    table_version_reset(&version);
    buf_reset(&json);
    return rc;
}

varve_status table_files_needed(const struct table_state *state, const struct snapshot *snapshot,
                                struct intern *locations, varve_error *err)
{
    struct manifest_list *list = NULL;
    struct file_set files = {0};
    varve_status rc;
    uint32_t id;

    TRY_DONE(intern_add(locations, table_files_key(snapshot->manifest_list), &id, err));
    TRY_DONE(manifest_list_load(state->store, state->runtime->cache, snapshot, &list, err));
    for (size_t i = 0; i < list->count; i++)
        TRY_DONE(intern_add(locations, table_files_key(list->files[i].location), &id, err));
    TRY_DONE(file_set_load(state, snapshot, &files, err));
    for (size_t i = 0; i < files.count; i++)
        TRY_DONE(intern_add(locations, table_files_key(files.entries[i]->file.location), &id, err));
    for (size_t i = 0; i < files.deletes.count; i++)
        TRY_DONE(intern_add(locations, table_files_key(files.deletes.items[i].entry->file.location),
                            &id, err));

done:
    file_set_reset(&files);
    manifest_list_release(list);
    return rc;
}
