/* BEGIN, COMMIT and ROLLBACK, and what may come between them.
 *
 * A transaction is the library's, which each table joins as it is pinned. DuckDB knows nothing of
 * it, so whatever would change DuckDB's own catalog or tables is refused. As in PostgreSQL, once a
 * statement has failed the transaction can only be rolled back. */
#ifndef SQL_STATEMENT_TRANSACTION_H
#define SQL_STATEMENT_TRANSACTION_H

#include "sql/statement/statement.h"

statement_handler statement_begin;
statement_handler statement_commit;
statement_handler statement_rollback;

/* Fails if the session's transaction, if any, cannot take a statement that has been classified. */
statement_handler statement_check_transaction;

/* The same for one that DuckDB is about to run. */
statement_handler statement_check_passing_on;

#endif
