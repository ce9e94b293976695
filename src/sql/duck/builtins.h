/* What the planner may assume of a function, by its name. */
#ifndef SQL_DUCK_BUILTINS_H
#define SQL_DUCK_BUILTINS_H

enum builtin_kind {
    BUILTIN_OTHER,  /* Unknown, volatile, or more than a function of one row. */
    BUILTIN_STABLE, /* Within a query, its one value depends only on its arguments. */
    BUILTIN_AGGREGATE
};

/* Of one of DuckDB's functions or ours, in any case. A user's macro may hide either. */
enum builtin_kind builtin_kind(const char *name);

#endif
