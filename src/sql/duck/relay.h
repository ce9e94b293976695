/* Passes a text through one of DuckDB's functions without running a query. DuckDB evaluates the
 * arguments of a table function as it binds, which needs no optimiser, executor or other thread. */
#ifndef SQL_DUCK_RELAY_H
#define SQL_DUCK_RELAY_H

#include "sql/duck/duck.h"

/* A statement that gives an expression of RELAY_INPUT, whose type is VARCHAR. */
#define RELAY_INPUT "system.main.varve_relay_input()"
#define RELAY_STATEMENT(expression) "FROM system.main.varve_relay(" expression ")"

varve_status relay_register(duck_connection connection, duck_factory factory, varve_error *err);

/* Adds the value of the expression to `out`. `text` is parsed into `*statement` on first use. */
varve_status relay_pass(duck_connection connection, const char *text, duck_statement *statement,
                        const char *input, struct buf *out, varve_error *err);

#endif
