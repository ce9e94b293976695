/* One DuckDB for a lake: its threads, its memory and our functions, which all sessions share.
 *
 * Its own database holds nothing but empty schemas. What a session makes is temporary, and so
 * private to its connection; the lake's names are resolved by sql/catalog.
 *
 * A confined session has an engine to itself, since DuckDB limits memory only for a whole one. */
#ifndef SQL_ENGINE_H
#define SQL_ENGINE_H

#include <pthread.h>
#include <stdatomic.h>

#include "sql/duck/duck.h"
#include "varve_sql.h"

/* What SQL calls the lake, as in varve.plant.sensor. */
#define LAKE_DATABASE "varve"
#define DEFAULT_NAMESPACE "default"

/* In DuckDB 2.0.0 it drops a join whose rows a LIMIT or a window counts. */
#define FAULTY_OPTIMIZER "join_elimination"

struct engine {
    varve_lake *lake; /* Which owns the engine, unless its one confined session does. */
    bool is_confined;
    duckdb_v2_environment_handle environment;
    duckdb_v2_instance_handle instance;
    atomic_uint attachments; /* How often a session has attached or detached a database. */

    pthread_mutex_t lock; /* Guards the rest, once it has started. */
    duck_connection connection;
    duck_factory factory;
    varve_sql *sessions;
};

/* Gives a session its connections, and starts the engine unless it runs. That takes as long as a
 * trip to a bucket, so meanwhile the tables that `text` seems to read are fetched. */
varve_status engine_join(varve_sql *sql, const char *text, varve_error *err);

/* Whether a confined session may set this option of DuckDB's. */
bool engine_option_is_open(const char *name);

/* Accepts a session that has not joined, or only partly. */
void engine_leave(varve_sql *sql);

/* The session on whose connection a callback runs. If NULL, the callback has been made to fail. */
varve_sql *engine_find_session(struct engine *engine, duck_context context, duck_error *slot);

/* DuckDB's search path takes only schemas that it has. */
varve_status engine_add_schema(struct engine *engine, const char *name, varve_error *err);

#endif
