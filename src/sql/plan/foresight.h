/* Guesses which tables a statement will read, before DuckDB is there to say. A wrong guess costs
 * a request or a round trip, and changes no answer. */
#ifndef SQL_PLAN_FORESIGHT_H
#define SQL_PLAN_FORESIGHT_H

#include <stdbool.h>
#include <stddef.h>

#define FORESIGHT_MAX_TABLES 4
#define FORESIGHT_NAME_SIZE 256

struct foreseen_table {
    char name[FORESIGHT_NAME_SIZE];

    /* The statement may read a small part of its data files. Otherwise it reads the last values,
     * the metadata, or so much that a trip for the footers does not count. */
    bool is_selective;
};

/* Looks at the first statement of `text`, and returns the number of tables. */
size_t foresee_tables(const char *text, struct foreseen_table out[FORESIGHT_MAX_TABLES]);

#endif
