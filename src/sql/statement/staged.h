/* Rows that a change keeps in DuckDB before it writes them, in the types of the table's columns:
 * to use them twice, as a merge does its source, and for RETURNING. They are in temporary tables,
 * which DuckDB moves to disk if need be, and which last until the next statement at most. */
#ifndef SQL_STATEMENT_STAGED_H
#define SQL_STATEMENT_STAGED_H

#include "sql/statement/statement.h"

enum stage {
    STAGE_SOURCE,
    STAGE_CHANGED, /* Its columns start with the table's. */
    STAGE_RETURNED,
    STAGE_COUNT
};

/* As it is written in SQL. */
const char *stage_name(enum stage stage);

/* Fills a stage from a query. `before` and `after` are as in struct query. */
varve_status stage_fill(struct statement *statement, enum stage stage, const char *before,
                        const struct tokens *select, const char *after, varve_error *err);

/* Fills it with the table's columns, and the extra ones, from what statement_open_rows takes. */
varve_status stage_rows(struct statement *statement, enum stage stage, const struct pin *pin,
                        const struct tokens *select, const struct type *columns,
                        const char *const *targets, size_t extra, varve_error *err);

/* Writes `value`, whose type is `given`, in the type of a column: exactly, or else as an error. */
varve_status stage_put_value(struct statement *statement, const struct pin *pin, const char *value,
                             const struct type *given, const struct field *column, struct buf *out,
                             varve_error *err);

/* Writes what a new row that lacks the column has there. */
void stage_put_default(const struct field *column, struct buf *out);

/* Drops the stages, or all but the last, which a result may be reading. */
void stages_drop(varve_sql *sql, bool but_returned);

/* How RETURNING names what a merge does with a row. STAGE_CHANGED has it as "#action". */
#define ACTION_COLUMN "merge_action"

struct returning {
    struct tokens list; /* Empty if the statement has no such clause. */
    const char *alias;
    bool adds_rows; /* Whose ingest time is not known yet. */
    bool has_action;
};

/* Takes the clause off the end of `tokens`. */
varve_status returning_take(struct tokens *tokens, struct returning *out, varve_error *err);

static inline bool returning_is_given(const struct returning *returning)
{
    return !tokens_at_end(&returning->list);
}

/* Works out the result from STAGE_CHANGED, so that it can fail before anything is committed. Then
 * opens a select list over that stage, for the change. */
varve_status returning_prepare(struct statement *statement, const struct pin *pin,
                               const struct returning *returning, const char *columns,
                               struct ArrowArrayStream *rows, varve_error *err);

/* After the commit: gives the statement that result, if it has one. */
varve_status returning_give(struct statement *statement, const struct returning *returning,
                            varve_error *err);

#endif
