/* The server, and its tokens. Link with libvarve_serve. The conventions of varve.h apply, and
 * docs/server.md describes the settings and the paths. */
#ifndef VARVE_SERVE_H
#define VARVE_SERVE_H

#include "varve.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_server varve_server;

typedef struct varve_server_options {
    size_t struct_size;

    /* The flags of `varve serve`, without their dashes and with "_" for "-" if you like. A switch
     * is "true" or "false", and a list is joined by commas. */
    const varve_property *settings;
    size_t setting_count;

    /* For the brokers of the lake's bindings, as in varve_binding_run_options. */
    const varve_property *source_settings;
    size_t source_setting_count;

    /* Borrows one line of UTF-8, without controls or tokens. It is called from any thread, but one
     * at a time, and the server waits for it. */
    void (*on_log)(void *context, const char *line);
    void *on_log_context;
} varve_server_options;

/* Starts serving, on threads of its own that block all signals. */
VARVE_API varve_status varve_server_open(varve_lake *lake, const varve_server_options *options,
                                         varve_server **out, varve_error *err);

/* Stops listening, commits the rows in hand, answers their requests and frees the server, even on
 * failure. No acknowledged row is lost by one. Accepts NULL. */
VARVE_API varve_status varve_server_close(varve_server *server, varve_error *err);

/* "ADDRESS:PORT" for the protocol "http" or "postgres"; NULL if that is off. */
VARVE_API const char *varve_server_address(const varve_server *server, const char *protocol);

/* The admin token that this start made because the lake had no token; else NULL. */
VARVE_API const char *varve_server_first_token(const varve_server *server);

typedef enum varve_access {
    VARVE_ACCESS_READ = 1,
    VARVE_ACCESS_WRITE = 2, /* Also creates tables and adds columns, but does not read. */
    VARVE_ACCESS_ADMIN = 4  /* Includes the others. */
} varve_access;

typedef struct varve_token_options {
    size_t struct_size;
    const char *access; /* read, write or admin; several are joined by commas. It must be given. */
    const char *const *namespaces; /* With none, the token is good for all. */
    size_t namespace_count;
} varve_token_options;

/* `*secret` is for varve_free. The lake keeps only verifiers, so it cannot be had again. */
VARVE_API varve_status varve_token_add(varve_lake *lake, const char *name,
                                       const varve_token_options *options, char **secret,
                                       varve_error *err);

/* A JSON array, for varve_free, of objects with "name", "access", "namespaces" and "created". */
VARVE_API varve_status varve_token_list(varve_lake *lake, char **json, varve_error *err);

/* Each server that can reach the warehouse refuses the token within two seconds or so. */
VARVE_API varve_status varve_token_drop(varve_lake *lake, const char *name, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
