/* The user's text, checked as a whole before any of its statements runs. Each ? in it becomes
 * $1, $2 and so on, so that its parts can be moved and copied. */
#ifndef SQL_STATEMENT_SCRIPT_H
#define SQL_STATEMENT_SCRIPT_H

#include "sql/duck/tokens.h"
#include "sql/statement/parameters.h"

/* All zero is empty. */
struct script {
    char *text;
    struct token_list list;
    struct tokens rest;
};

/* `out` must be reset even after a failure. */
varve_status script_read(varve_sql *sql, const char *text, const struct parameters *parameters,
                         struct script *out, varve_error *err);
void script_reset(struct script *script);

/* Takes the next statement that is not empty, or else nothing. */
struct tokens script_take_statement(struct tokens *script);

#endif
