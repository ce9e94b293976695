/* MERGE INTO, and the forms of INSERT that are spelled out as one.
 *
 * The source is staged, so that it is evaluated once. A first query gives the library the values
 * that ON equates with the table's columns, which narrows the scan to those series and times. A
 * second joins the two, and gives each row as the first clause that applies would leave it. */
#ifndef SQL_STATEMENT_MERGE_H
#define SQL_STATEMENT_MERGE_H

#include "sql/duck/tree.h"
#include "sql/statement/staged.h"

enum merge_side {
    MERGE_MATCHED,
    MERGE_ONLY_SOURCE,
    MERGE_ONLY_TARGET,
    MERGE_SIDES
};

enum merge_action {
    MERGE_NOTHING,
    MERGE_ERROR,
    MERGE_DELETE,
    MERGE_UPDATE,
    MERGE_INSERT
};

/* Expressions are text, in which names mean what they do in the join. */
struct merge_clause {
    enum merge_side side;
    enum merge_action action;
    struct tokens heading; /* From WHEN to before THEN. */
    const char *condition; /* May be NULL, like the next. */
    const char *message;

    const char **targets;
    const char **values; /* NULL stands for DEFAULT. */
    size_t count;
};

struct merge {
    struct statement *statement;
    const struct pin *pin;
    const char *alias;
    bool is_upsert; /* The source is staged already, and a name that both sides have is the table's.
                     */

    const char *source;       /* As it stands in a FROM clause. */
    const char *source_alias; /* NULL for a join, which keeps its own names and is not staged. */
    struct type source_columns;

    struct tokens join; /* ON and its condition, or USING and its columns. */
    struct merge_clause *clauses;
    size_t clause_count;
    struct returning returning;
};

/* Takes the source and the join. */
varve_status merge_take_source(struct merge *merge, struct tokens *tokens, struct tokens *source,
                               varve_error *err);

/* Once the source's columns are known: takes the clauses, which DuckDB's parser has accepted. */
varve_status merge_take_clauses(struct merge *merge, struct tokens tokens, varve_error *err);

enum merge_owner {
    OWNER_NONE = 0,
    OWNER_TARGET = 1,
    OWNER_SOURCE = 2,
    OWNER_BOTH = OWNER_TARGET | OWNER_SOURCE
};

/* Which side a column reference may be of. */
enum merge_owner merge_find_owner(const struct merge *merge, const json_t *reference);

/* Gives a narrowed view of the table, or NULL if the join does not allow for one. */
varve_status merge_narrow(const struct merge *merge, varve_view **out, varve_error *err);

/* One try at an INSERT whose rows are in STAGE_SOURCE. `conflict` is what follows ON CONFLICT, and
 * `given` names the columns that the rows came with. With `replaces` it is not used. */
struct upsert {
    const struct pin *pin;
    struct tokens conflict;
    bool replaces;
    const char *const *given;
    size_t given_count;
    struct returning returning;
};

varve_status merge_upsert(struct statement *statement, const struct upsert *upsert,
                          varve_error *err);

#endif
