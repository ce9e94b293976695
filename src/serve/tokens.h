/* Tokens, and what they grant. The lake keeps their verifiers in the namespace "varve", which no
 * token reaches; docs/format.md has the stored form. */
#ifndef SERVE_TOKENS_H
#define SERVE_TOKENS_H

#include "stream/registry.h"
#include "varve_serve.h"

#define TOKEN_REGISTRY(lake) REGISTRY_OF(lake, "tokens")
#define TOKEN_HASH_SIZE 65 /* SHA-256 in hexadecimal. */

#define SCRAM_ROUNDS 4096
#define SCRAM_SALT_TEXT_SIZE 25

/* What checks a proof of SCRAM, and the token that it is for. */
struct verifier {
    uint8_t stored_key[32];
    uint8_t server_key[32];
    char hash[TOKEN_HASH_SIZE];
};

/* Gives the keys of a stored token, and the salt of all in Base64. False if they cannot be read. */
bool verifier_read(const json_t *stored, struct verifier *out, char salt[SCRAM_SALT_TEXT_SIZE]);

struct grant {
    const char *name;
    unsigned access;        /* VARVE_ACCESS bits. */
    const char *namespaces; /* Joined by commas; NULL for all. */
};

bool grant_covers(const struct grant *grant, struct slice namespace);

/* Takes the grant out of a stored token, into the reader's arena. An access that only a later
 * version knows grants nothing. */
struct grant grant_read(struct json_reader *reader, const char *name, const json_t *stored);

/* Such as "read,write". */
void access_put(struct buf *out, unsigned access, const char *separator);

/* False for text that cannot be a token. A secret is random and long, so a fast hash protects it.
 */
bool token_hash(struct slice secret, char hash[TOKEN_HASH_SIZE]);

/* Adds an admin token if the lake has no token at all. `*secret` is for mem_free, or NULL. */
varve_status tokens_add_first(varve_lake *lake, char **secret, varve_error *err);

/* Overwrites whatever looks like a token, or like the start of one. */
void tokens_hide(char *text);

#endif
