#include "varve/import.h"

#include "api/table.h"
#include "import/import.h"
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
