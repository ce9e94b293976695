/* A caller's wish to add or change a binding, on its way into the stored form. */
#ifndef STREAM_REQUEST_H
#define STREAM_REQUEST_H

#include "stream/target.h"
#include "text/notes.h"
#include "varve_stream.h"

struct request {
    const char *name;
    varve_binding_options options;
    struct registry registry;

    struct binding binding; /* As it is to be. */
    struct target target;
    struct notes notes;
    struct arena arena;
};

/* The caller ends the request whatever happens. */
varve_status request_begin(struct request *request, varve_lake *lake, const char *name,
                           const varve_binding_options *options, varve_error *err);

/* Passes on `status`, saying what failed to `verb`; or else writes the report. */
varve_status request_end(struct request *request, const char *verb, varve_status status,
                         char **report, varve_error *err);

/* Writes what the options name into a stored binding, checks the result, and reads it into
 * `request->binding`. */
varve_status request_apply(struct request *request, json_t *stored, varve_error *err);

/* Notes what the policy will delete. */
varve_status request_explain_policy(struct request *request, varve_error *err);

#endif
