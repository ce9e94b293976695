/* The small XML documents that S3 answers with. */
#ifndef STORE_S3_XML_H
#define STORE_S3_XML_H

#include "store/http/http.h"

/* Called at the end of each element, with a path such as "Error/Code" and the text inside. */
typedef varve_status (*xml_element_fn)(void *context, const char *path, const char *text,
                                       varve_error *err);

/* Reads the body of the request's reply. VARVE_IO if it is not well-formed. */
varve_status xml_read(struct http *http, const struct http_request *request, xml_element_fn fn,
                      void *context, varve_error *err);

/* The text of the element at `path`, for mem_free; NULL if there is none. */
varve_status xml_find(struct http *http, const struct http_request *request, const char *path,
                      char **out, varve_error *err);

#endif
