/* AWS Signature Version 4. */
#ifndef STORE_S3_SIGN_H
#define STORE_S3_SIGN_H

#include "store/s3/account.h"

#define SHA256_TEXT_SIZE 65

varve_status aws_hash(const struct net_libraries *lib, struct slice data,
                      char out[SHA256_TEXT_SIZE], varve_error *err);

/* Adds the headers that sign the request. Its URL is encoded already, with the query in order and
 * an "=" after every name. */
varve_status aws_sign(const struct net_libraries *lib, const struct aws_account *account,
                      const char *body_hash, int64_t now_s, struct http_request *request,
                      varve_error *err);

#endif
