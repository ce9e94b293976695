#include "varve/staged.h"

#include "api/handles.h"
#include "column/arrow/stream.h"
#include "write/append/staged.h"

varve_status varve_table_plan_append(varve_table *table, const char *batch_id, char **plan,
                                     bool *duplicate, varve_error *err)
{
    bool known = false;

    *plan = NULL;
    const varve_status rc = staged_plan(table->table, batch_id, plan, &known, err);
    if (duplicate)
        *duplicate = rc == VARVE_OK && known;
    return rc;
}

varve_status varve_table_write_part(varve_table *table, const char *plan, uint32_t part,
                                    struct ArrowArrayStream *data,
                                    const varve_part_options *options, char **description,
                                    varve_error *err)
{
    struct batch_source *source;
    varve_part_options own;

    *description = NULL;
    TRY(arrow_source_open(data, NULL, NULL, &source, err));

    varve_status rc = options_read(options, &own, sizeof own, err);
    if (rc == VARVE_OK)
        rc = lake_check_input_keys(table, source->schema, err);
    if (rc == VARVE_OK)
        rc = staged_write(table->table, plan, part, source, &own.progress, description, err);
    source->close(source);
    return rc;
}

varve_status varve_table_commit_parts(varve_table *table, const char *plan,
                                      const char *const *descriptions, size_t count,
                                      const varve_append_options *options,
                                      varve_append_result *result, varve_error *err)
{
    const varve_append_result nothing = {0};
    struct append_result written;
    varve_commit_options commit;
    varve_append_options own;

    result_write(result, &nothing, sizeof nothing);
    TRY(options_read(options, &own, sizeof own, err));
    TRY(options_read(own.commit, &commit, sizeof commit, err));
    if (own.batch_id || own.add_columns)
        return error_set(err, VARVE_INVALID,
                         "give the batch id to the plan, and add columns before making it");

    const struct append_options wanted = {NULL, own.progress, &commit, own.keep_ingest_time};
    const varve_status rc =
        staged_commit(table->table, plan, descriptions, count, &wanted, &written, err);
    if (rc == VARVE_OK)
        lake_finish_append(table, &own, &written, result);
    append_result_reset(&written);
    return rc;
}
