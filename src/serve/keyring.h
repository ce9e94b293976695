/* The lake's tokens in memory, so that checking one costs a hash. A thread reads them again every
 * two seconds, and sooner for a token that may be new. While the warehouse cannot be reached the
 * last ones stand, so that a journal can go on. Safe to share between threads. */
#ifndef SERVE_KEYRING_H
#define SERVE_KEYRING_H

#include "serve/log.h"
#include "serve/tokens.h"

struct keyring;

/* Borrows the lake and the log. */
varve_status keyring_open(varve_lake *lake, struct log *log, struct keyring **out,
                          varve_error *err);
void keyring_close(struct keyring *keyring);

bool keyring_is_empty(struct keyring *keyring);

enum verdict {
    VERDICT_GRANTED,
    VERDICT_REFUSED,
    VERDICT_PENDING, /* Ask again shortly, with the same ticket. */
    VERDICT_UNKNOWN, /* The tokens could not be read. */
};

/* Never waits. `*ticket` starts as 0. The grant's text is copied into the arena. */
enum verdict keyring_check(struct keyring *keyring, struct slice secret, uint64_t *ticket,
                           struct arena *arena, struct grant *out);

/* For SCRAM, whose client never sends its secret. */

void keyring_get_salt(struct keyring *keyring, char salt[SCRAM_SALT_TEXT_SIZE]);

/* A copy for mem_free, since trying them all takes a while. */
varve_status keyring_copy_verifiers(struct keyring *keyring, struct verifier **out, size_t *count,
                                    varve_error *err);

/* Whether the token with this hash stands. `out` may be NULL. */
bool keyring_find(struct keyring *keyring, const char *hash, struct arena *arena,
                  struct grant *out);

/* The verdict on a token that is not known: refused, once the tokens have been read again. */
enum verdict keyring_await(struct keyring *keyring, uint64_t *ticket);

#endif
