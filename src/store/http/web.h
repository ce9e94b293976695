/* Objects on a plain web server: read-only, and with no listing. */
#ifndef STORE_HTTP_WEB_H
#define STORE_HTTP_WEB_H

#include "store/http/http.h"

varve_status web_backend_new(struct http *http, struct backend **out, varve_error *err);

#endif
