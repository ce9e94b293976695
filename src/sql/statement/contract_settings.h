/* The contract of CREATE TABLE ... WITH (...), as SQL users write it. */
#ifndef SQL_STATEMENT_CONTRACT_SETTINGS_H
#define SQL_STATEMENT_CONTRACT_SETTINGS_H

#include "sql/statement/statement.h"

/* Turns the command's flags no_time_column and no_ingest_time into their settings, and spells
 * columns as `schema` does, since SQL ignores case. New text is in the arena. */
varve_status contract_settings_respell(struct arena *arena, const struct type *schema,
                                       struct setting_list *settings, varve_error *err);

#endif
