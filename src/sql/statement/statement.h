/* Statements: which are ours rather than DuckDB's, and what their handlers share.
 *
 * A statement is classified once, by its first words. Each handler that changes the lake makes one
 * commit, and parses all of its statement before it acts. To add one, write it in a file of its own
 * and give it a row in dispatch.c. */
#ifndef SQL_STATEMENT_STATEMENT_H
#define SQL_STATEMENT_STATEMENT_H

#include "column/type.h"
#include "sql/catalog/tables.h"
#include "sql/duck/tokens.h"
#include "varve/change.h"

struct statement {
    varve_sql *sql;
    struct tokens whole;
    struct tokens with;             /* The WITH clause before a change of rows, if any. */
    struct tokens rest;             /* What follows the words that chose the handler. */
    struct arena arena;             /* Lasts until the handler returns. */
    struct ArrowArrayStream result; /* Left released if there are no rows to give. */
    bool has_inspected_files;       /* See guessed_files.h. */
    bool only_parses;               /* A handler with its own grammar returns before it acts. */
};

/* `err` is never NULL. */
typedef varve_status statement_handler(struct statement *statement, varve_error *err);

statement_handler statement_alter_table;
statement_handler statement_alter_view;
statement_handler statement_attach;
statement_handler statement_comment;
statement_handler statement_copy;
statement_handler statement_create_other;
statement_handler statement_create_rollup;
statement_handler statement_create_schema;
statement_handler statement_create_table;
statement_handler statement_create_view;
statement_handler statement_deallocate;
statement_handler statement_delete;
statement_handler statement_describe;
statement_handler statement_drop_rollup;
statement_handler statement_drop_schema;
statement_handler statement_drop_table;
statement_handler statement_drop_view;
statement_handler statement_erase;
statement_handler statement_execute;
statement_handler statement_explain;
statement_handler statement_insert;
statement_handler statement_load;
statement_handler statement_overwrite;
statement_handler statement_pragma;
statement_handler statement_prepare;
statement_handler statement_refresh_rollup;
statement_handler statement_reset;
statement_handler statement_set;
statement_handler statement_show;
statement_handler statement_show_create;
statement_handler statement_show_schemas;
statement_handler statement_show_tables;
statement_handler statement_update;
statement_handler statement_use;

/* Lets DuckDB run a statement that turned out not to be ours. */
statement_handler statement_pass_on;

/* Classifies and runs the statement in `whole`; or else only checks its syntax; or else fills in
 * the execution's description. */
statement_handler statement_run;
statement_handler statement_check;
statement_handler statement_bind;

/* Fills in the description of a change of rows, whose table comes next. */
statement_handler statement_bind_change;

/* Gives the tokens of a text, which last as long as the arena. The buffer is checked and reset. */
varve_status statement_tokenize(struct statement *statement, struct buf *text, struct tokens *out,
                                varve_error *err);

/* statement_pass_on, for this text in the statement's place. */
varve_status statement_pass_on_text(struct statement *statement, struct buf *text,
                                    varve_error *err);

/* Fails unless DuckDB's grammar accepts `before` followed by the tokens. */
varve_status statement_parse(struct statement *statement, const char *before,
                             const struct tokens *tokens, varve_error *err);

/* Whether a query starts here. */
bool statement_peek_query(const struct tokens *tokens);

/* Takes names joined by dots. */
varve_status statement_take_name(struct statement *statement, struct tokens *tokens,
                                 struct written_name *out, varve_error *err);

/* Takes the name of a table or view of the lake. If what comes next is anything else, such as one
 * of DuckDB's temporary tables, it takes nothing and gives NULL. */
varve_status statement_take_table(struct statement *statement, const char **name, varve_error *err);

/* The same for one that is to be made, whose name is given in full. */
varve_status statement_take_new_table(struct statement *statement, const char **name,
                                      varve_error *err);

/* Takes what follows RENAME TO, and gives a table or a view that name. */
varve_status statement_rename(struct statement *statement, const char *name, bool if_exists,
                              varve_error *err);

/* Takes the words of a type, up to any constraint. */
varve_status statement_take_type(struct statement *statement, struct tokens *column,
                                 struct type *out, varve_error *err);

struct setting_list {
    varve_property *items; /* In the statement's arena. */
    size_t count;
};

/* Takes `(name = value, ...)`, or `(name, ...)` to give NULL values. */
varve_status statement_take_settings(struct statement *statement, bool with_values,
                                     struct setting_list *out, varve_error *err);

/* Fails if the clause is among the tokens. `what` is such as "INSERT into". */
varve_status statement_refuse_clause(const struct tokens *tokens, const char *what,
                                     const char *clause, varve_error *err);

/* Whether the word DEFAULT stands as a whole value in a list or an assignment. */
bool statement_has_default_value(const struct tokens *tokens);

/* Runs a query for rows that go into a table. `columns` and `targets` are as below, and `extra`
 * more columns of the query follow them as they are. */
varve_status statement_open_rows(struct statement *statement, const struct pin *pin,
                                 const struct tokens *select, const struct type *columns,
                                 const char *const *targets, size_t extra,
                                 struct ArrowArrayStream *out, varve_error *err);

/* Adds an append to the statement's statistics. */
void statement_note_append(struct statement *statement, const varve_append_result *result);

/* For a change of rows: its options, and afterwards its share of the statement's statistics. */
varve_change_options statement_change_options(const struct statement *statement);
void statement_note_change(struct statement *statement, const varve_change_result *result);

/* Appends the rows of a query to a table, in one commit. `columns` is what query_columns gave,
 * and `targets` names the table's column for each. */
varve_status statement_append(struct statement *statement, const char *table,
                              const struct tokens *select, const struct type *columns,
                              const char *const *targets, varve_error *err);

/* Takes DEFAULT and a constant, if they come next. `*out` is its text, or NULL for none. */
varve_status statement_take_default(struct statement *statement, struct tokens *column,
                                    const char **out, varve_error *err);

#endif
