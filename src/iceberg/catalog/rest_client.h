/* Authenticated requests to an Iceberg REST catalog. Safe to share between threads. No error
 * message holds a secret, and redirects are not followed, so that none leaves for another host. */
#ifndef ICEBERG_CATALOG_REST_CLIENT_H
#define ICEBERG_CATALOG_REST_CLIENT_H

#include "base/json_reader.h"
#include "store/http/http.h"

struct rest_client;

/* Borrows the store, whose options say where the catalog is and who we are. Makes no request. */
varve_status rest_client_new(struct store *store, struct rest_client **out, varve_error *err);
void rest_client_free(struct rest_client *client);

struct rest_call {
    const char *method;
    const char *path; /* Below the catalog's prefix, encoded already; may end in a query. */
    struct slice body;
    bool tries_once;

    /* Set by the call. */
    long status;     /* 0 if no reply came. */
    int64_t date_us; /* The server's clock, or 0. */
    bool may_have_applied;
    json_t *reply; /* For json_decref. NULL after a failure, or if there is no body. */
};

/* 404 is VARVE_NOT_FOUND, 409 VARVE_CONFLICT, 400 VARVE_INVALID and any other refusal VARVE_IO. */
varve_status rest_send(struct rest_client *client, struct rest_call *call, varve_error *err);

#endif
