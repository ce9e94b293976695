/* For streams: making a table ready for rows that have outgrown it. */
#ifndef VARVE_ADAPT_H
#define VARVE_ADAPT_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_adapt_options {
    size_t struct_size;

    /* A struct of some or all of the rows' columns. Those that the table lacks, nested ones too,
     * are added. A column of the table is widened if its type here is wider: int to long, float to
     * double, either integer to double, microseconds to nanoseconds. Of the key, only times and
     * int to long are. Any other difference is for the append to convert or refuse. */
    const struct ArrowSchema *schema;

    /* NULL, or rows of that schema. A column is then widened only if a value needs it. */
    const struct ArrowArray *rows;

    /* The columns of `schema` that tell series apart. New ones join the end of the series key, in
     * this order, and appends may leave them out. It is VARVE_INVALID if the table has one outside
     * its key, or if the key has the column "_tags", which is there to hold all further tags. */
    const char *const *tags;
    size_t tag_count;

    varve_progress progress; /* Of a rewrite. */
} varve_adapt_options;

/* Why a change that the rows may rightly ask for was refused. The message may then show what is
 * stored. */
typedef enum varve_obstacle {
    VARVE_OBSTACLE_NONE = 0,
    VARVE_OBSTACLE_VALUE = 1,     /* A stored one would change. */
    VARVE_OBSTACLE_DEPENDENT = 2, /* A rollup, a branch or the Delta log could not follow. */
} varve_obstacle;

typedef struct varve_adapt_result {
    size_t struct_size;
    bool changed;   /* By this call. */
    bool rewritten; /* An integer became a double, or microseconds nanoseconds. */
    varve_obstacle obstacle;
} varve_adapt_result;

/* Makes at most one commit, and no request if the table as last seen needs none. Safe beside other
 * callers and writers. Nanoseconds move the table to format version 3.
 *
 * A rewrite takes as long as the table is large. It is VARVE_INVALID, and changes nothing, if a
 * stored value would change or a rollup stands in the way. Everything is borrowed, and `result`
 * may be NULL. */
VARVE_API varve_status varve_table_adapt(varve_table *table, const varve_adapt_options *options,
                                         varve_adapt_result *result, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
