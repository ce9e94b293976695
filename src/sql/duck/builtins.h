/* What the planner may assume of a function, by its name. */
#ifndef SQL_DUCK_BUILTINS_H
#define SQL_DUCK_BUILTINS_H

#include <stdbool.h>

enum builtin_kind {
    BUILTIN_OTHER,  /* Unknown, volatile, or more than a function of one row. */
    BUILTIN_STABLE, /* Within a query, its one value depends only on its arguments. */
    BUILTIN_AGGREGATE,
    BUILTIN_TABLE /* Only builtin_is_table_function tells these from the first. */
};

/* Of one of DuckDB's functions or ours, in any case. A user's macro may hide either. */
enum builtin_kind builtin_kind(const char *name);

/* Whether DuckDB has a table function of this name, and no function of another kind. */
bool builtin_is_table_function(const char *name);

#endif
