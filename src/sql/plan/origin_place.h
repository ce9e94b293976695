/* Finding the table or subquery that a column's name stands for. For the origin files alone. */
#ifndef SQL_PLAN_ORIGIN_PLACE_H
#define SQL_PLAN_ORIGIN_PLACE_H

#include <strings.h>

#include "sql/plan/origin.h"

enum finding {
    ABSENT,
    POSSIBLE, /* In a table whose columns only DuckDB knows. */
    FOUND
};

/* A column, in one table or subquery of a FROM clause. */
struct place {
    json_t *from;  /* NULL if it may be in several. */
    uint64_t path; /* Tells the sides of joins apart. */

    const struct pin *pin; /* Of a lake table, with the next two. */
    int column;
    bool is_numbered; /* As the results of a route are. */

    json_t *query; /* Behind `from`, if any, with the next three. */
    struct scope around;
    const json_t *aliases;
    json_t *expression; /* In the query. It is owned. */
};

bool tracer_has_memory(struct tracer *tracer, bool enough);

bool tracer_may_go_on(struct tracer *tracer, unsigned depth);

/* Counted from the column's own name. */
const char *column_name_part(const json_t *column, size_t index);

static inline bool is_named(const char *name, const char *wanted)
{
    return name && strcasecmp(name, wanted) == 0;
}

/* The names of a UNION are those of its first query. */
json_t *first_select(json_t *query);

enum finding place_find_in_query(struct tracer *tracer, const char *name, unsigned depth,
                                 struct place *out);

/* `out` has only its path set. Release its expression, whatever is found. */
enum finding place_locate(struct tracer *tracer, const struct scope *scope, json_t *from,
                          const json_t *column, unsigned depth, struct place *out);

#endif
