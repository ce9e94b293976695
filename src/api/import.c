#include "varve/import.h"

#include "api/table.h"
#include "import/decode.h"
#include "varve/transaction.h"

varve_status varve_import_files(varve_lake *lake, const char *name, const char *const *paths,
                                size_t path_count, const varve_import_options *options,
                                char **report, varve_error *err)
{
    return import_files(&lake->upkeep, name, NULL, paths, path_count, options, report, err);
}

varve_status varve_table_import(varve_table *table, const char *const *paths, size_t path_count,
                                const varve_import_options *options, char **report,
                                varve_error *err)
{
    return import_files(&table->lake->upkeep, table->table->name, table->table, paths, path_count,
                        options, report, err);
}

varve_status varve_import_schema(varve_lake *lake, const char *path,
                                 const varve_import_options *options, struct ArrowSchema *out,
                                 varve_error *err)
{
    return import_schema(&lake->upkeep, path, options, out, err);
}

varve_status varve_decode_rows(varve_lake *lake, const char *name, const void *data, size_t size,
                               const varve_decode_options *options, uint64_t *row_count,
                               varve_error *err)
{
    varve_decode_options own;

    *row_count = 0;
    TRY(lake_check_name(name, err));
    TRY(options_read(options, &own, sizeof own, err));
    return import_decode(&lake->upkeep, name, own.table ? own.table->table : NULL,
                         slice_of(data, size), &own, row_count, err);
}
