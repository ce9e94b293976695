#include <stdio.h>

#include "cli/verb/verb.h"

static varve_status print_view(struct call *call, varve_table *table, varve_error *err)
{
    const varve_engine_view_options options = {.struct_size = sizeof options,
                                               .name = call_value(call, "name"),
                                               .catalog = call_value(call, "engine-catalog")};
    char *sql;

    TRY(varve_table_engine_view(table, call_value(call, "engine"), &options, &sql, err));
    printf("%s;\n", sql);
    varve_free(sql);
    return VARVE_OK;
}

static varve_status run_view(struct call *call, varve_error *err)
{
    if (!call_has(call, "engine"))
        return usage_error(call, err, "name an --engine: duckdb, spark or trino");
    return with_table(call, print_view, err);
}

static const struct flag view_flags[] = {
    {"engine", "duckdb|spark|trino", "Whose SQL to print"},
    {"name", "NAME", "The name of the view; by default TABLE_view"},
    {"engine-catalog", "NAME", "What the engine calls the catalog that has the table"},
    {0},
};

const struct verb view_verb = {
    .name = "view",
    .arguments = "TABLE",
    .summary = "Print a view that hides replaced rows from another engine",
    .examples = "varve view plant.sensor --engine duckdb\n"
                "varve view plant.sensor --engine spark --engine-catalog lake --name sensor",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {view_flags},
    .run = run_view,
};
