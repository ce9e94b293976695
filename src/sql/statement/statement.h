/* Statements: which are ours rather than DuckDB's, and what their handlers share.
 *
 * A statement is classified once, by its first words. Each handler that changes the lake makes one
 * commit, and parses all of its statement before it acts. To add one, write it in a file of its own
 * and give it a row in dispatch.c. */
#ifndef SQL_STATEMENT_STATEMENT_H
#define SQL_STATEMENT_STATEMENT_H

#include "column/type.h"
#include "sql/catalog/tables.h"
#include "sql/confine.h"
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
statement_handler statement_merge;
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

/* The same for one that stores rows, whose files are inspected first. */
statement_handler statement_change_elsewhere;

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

/* Takes a WITH clause if a change of rows follows it, and otherwise nothing. */
struct tokens statement_take_with(struct tokens *tokens);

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

/* Takes the alias of a table that is to be changed, if one comes next; else gives its own name. */
varve_status statement_take_alias(struct statement *statement, const char *table, const char **out,
                                  varve_error *err);

/* Runs a handler again, up to `most` times in all, while it meets a conflict that another try may
 * not. That takes a table from statement_pin_to_change, which pins the newest snapshot. */
varve_status statement_retry(struct statement *statement, statement_handler *once, unsigned most,
                             varve_error *err);
varve_status statement_pin_to_change(struct statement *statement, const char *table,
                                     const struct pin **out, varve_error *err);

/* Whether the word DEFAULT stands as a whole value in a list or an assignment. */
bool statement_has_default_value(const struct tokens *tokens);

/* Runs a query for rows that go into a table. `columns` and `targets` are as below, and `extra`
 * more columns of the query follow them as they are. */
varve_status statement_open_rows(struct statement *statement, const struct pin *pin,
                                 const struct tokens *select, const struct type *columns,
                                 const char *const *targets, size_t extra,
                                 struct ArrowArrayStream *out, varve_error *err);

/* Its first step: refuses a query whose values would be altered before they reach a column, or has
 * it check them. `passed` gets the types that they then have. */
varve_status statement_guard_query(struct statement *statement, const struct pin *pin,
                                   struct tokens *select, const struct type *columns,
                                   const char *const *targets, struct type *passed,
                                   varve_error *err);

/* Its second: writes a value of the type `given` as it should reach a column. */
varve_status statement_put_passed(struct statement *statement, const char *value,
                                  const struct type *given, const struct field *target,
                                  struct buf *out, varve_error *err);

/* Gives each of the table's columns its place among `targets`, or -1. */
varve_status statement_place_columns(struct statement *statement, const struct pin *pin,
                                     const char *const *targets, size_t count, int **out,
                                     varve_error *err);

/* For columns that go to `targets` by position: fails if one has the name of another's target. */
varve_status statement_check_places(const struct type *columns, const char *const *targets,
                                    size_t count, varve_error *err);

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
