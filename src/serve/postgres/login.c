/* From a new connection to one with a session: TLS, the first message, and SCRAM by RFC 5802. */
#include <gnutls/crypto.h>
#include <strings.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/postgres/postgres.h"

#define PROTOCOL_3_0 0x30000
#define CANCEL_REQUEST 80877102
#define TLS_REQUEST 80877103
#define GSS_REQUEST 80877104

#define NONCE_BYTES 18
#define KEYRING_PAUSE_US (20 * US_PER_MS)

enum authentication {
    AUTHENTICATION_OK = 0,
    AUTHENTICATION_SASL = 10,
    AUTHENTICATION_SASL_CONTINUE = 11,
    AUTHENTICATION_SASL_FINAL = 12,
};

/* The first message. */

static varve_status keep_setting(struct connection *connection, const char *name, const char *value)
{
    if (!connection->first_settings)
        connection->first_settings = json_object();
    return json_object_set_new(connection->first_settings, name, json_string(value)) == 0
               ? VARVE_OK
               : error_no_memory(&connection->error);
}

/* Words such as `-c name=value` and `--name=value`, in which a backslash protects a space. */
static varve_status keep_options(struct connection *connection, const char *options)
{
    char *word = arena_alloc(&connection->arena, strlen(options) + 1, 1);

    if (!word)
        return error_no_memory(&connection->error);
    while (*(options += strspn(options, " "))) {
        size_t length = 0;

        for (; *options && *options != ' '; word[length++] = *options++)
            options += *options == '\\' && options[1];
        word[length] = '\0';

        char *name = word + (!strncmp(word, "-c", 2) || !strncmp(word, "--", 2) ? 2 : 0);
        char *sign = strchr(name, '=');
        if (!*name)
            continue;
        if (!sign)
            return FAIL(connection, "42601", "the option '%.80s' is not -c name=value", word);
        *sign = '\0';
        TRY(keep_setting(connection, name, sign + 1));
    }
    return VARVE_OK;
}

/* A client of a later minor version is told to make do with 3.0, and without its extensions. */
static varve_status read_parameters(struct connection *connection, struct reader *reader,
                                    bool is_later)
{
    struct buf extensions = {0};
    size_t extension_count = 0;
    varve_status rc = VARVE_OK;

    for (const char *name; rc == VARVE_OK && *(name = reader_text(reader));) {
        const char *value = reader_text(reader);

        if (strcmp(name, "user") == 0) {
            connection->user = arena_strdup(&connection->arena, value);
        } else if (strcmp(name, "database") == 0) {
            connection->database = arena_strdup(&connection->arena, value);
        } else if (strncmp(name, "_pq_.", 5) == 0) {
            put_string(&extensions, name);
            extension_count++;
        } else {
            rc = strcmp(name, "options") == 0 ? keep_options(connection, value)
                                              : keep_setting(connection, name, value);
        }
    }
    if (is_later || extension_count) {
        const size_t place = message_begin(&connection->out, 'v');

        put_integer(&connection->out, PROTOCOL_3_0, 4);
        put_integer(&connection->out, extension_count, 4);
        buf_put(&connection->out, extensions.data, extensions.length);
        message_end(&connection->out, place);
    }
    buf_reset(&extensions);
    TRY(rc);
    TRY(with_state(connection, "08P01",
                   reader_finish(reader, "the first message", &connection->error)));
    return connection->user ? VARVE_OK
                            : FAIL(connection, "28000", "no user was named; any will do");
}

static varve_status answer_encryption(struct connection *connection, bool is_tls)
{
    const bool agrees = is_tls && daemon_credentials(connection->daemon) && !connection->tls;

    /* Whoever sent these bytes could have them taken for encrypted ones. */
    if (connection->in_start < connection->in.length)
        return FAIL(connection, "08P01", "data came before the answer to a request for encryption");
    buf_put_byte(&connection->out, agrees ? 'S' : 'N');
    TRY(link_flush(connection));
    return agrees ? link_start_tls(connection) : VARVE_OK;
}

/* Leaves the user NULL after a request to cancel. */
static varve_status read_startup(struct connection *connection)
{
    /* It may ask for each kind of encryption first. */
    for (int asked = 0;; asked++) {
        struct reader reader = {0};

        TRY(link_read(connection, NULL, &reader.rest));

        const uint64_t code = reader_unsigned(&reader, 4);
        if (code == CANCEL_REQUEST) {
            if (reader.rest.length == sizeof connection->cancel_key)
                daemon_cancel(connection->daemon, reader_unsigned(&reader, 8));
            return VARVE_OK;
        }
        if ((code == TLS_REQUEST || code == GSS_REQUEST) && asked < 2) {
            TRY(answer_encryption(connection, code == TLS_REQUEST));
            continue;
        }
        if (code >> 16 != PROTOCOL_3_0 >> 16)
            return FAIL(connection, "0A000",
                        "the server speaks version 3 of PostgreSQL's protocol");
        if (daemon_credentials(connection->daemon) && !connection->tls)
            return FAIL(connection, "28000", "the server takes only connections with TLS");
        return read_parameters(connection, &reader, code != PROTOCOL_3_0);
    }
}

/* SCRAM. */

static void put_authentication(struct connection *connection, enum authentication step,
                               struct slice data)
{
    const size_t place = message_begin(&connection->out, 'R');

    put_integer(&connection->out, step, 4);
    buf_put(&connection->out, data.data, data.length);
    message_end(&connection->out, place);
}

static varve_status read_answer(struct connection *connection, struct slice *body)
{
    char type;

    TRY(link_read(connection, &type, body));
    return type == 'p' ? VARVE_OK : FAIL(connection, "08P01", "the server asked for a token");
}

/* Waits until the tokens have been read afresh, for one that may be new. */
static varve_status await_keyring(struct connection *connection)
{
    uint64_t ticket = 0;
    enum verdict verdict;

    while ((verdict = keyring_await(connection->server->keyring, &ticket)) == VERDICT_PENDING &&
           monotonic_us() < connection->login_deadline_us &&
           chore_rest(&connection->thread, KEYRING_PAUSE_US))
        continue;
    return verdict == VERDICT_REFUSED
               ? VARVE_OK
               : FAIL(connection, "57P03", "the tokens cannot be read at the moment");
}

struct exchange {
    struct buf said; /* What both sides sign. */
    struct buf nonce;
    struct buf scratch;
    uint8_t proof[SCRAM_KEY_BYTES];
};

static varve_status challenge(struct connection *connection, struct exchange *exchange)
{
    struct keyring *keyring = connection->server->keyring;
    uint8_t random[NONCE_BYTES];
    char salt[SCRAM_SALT_TEXT_SIZE];
    struct scram_first first;
    struct slice body;

    put_authentication(connection, AUTHENTICATION_SASL, slice_of("SCRAM-SHA-256\0", 15));
    TRY(read_answer(connection, &body));
    TRY(with_state(connection, "08P01",
                   message_read_scram_first(body, &first, &connection->error)));
    if (keyring_is_empty(keyring))
        TRY(await_keyring(connection));
    if (gnutls_rnd(GNUTLS_RND_RANDOM, random, sizeof random) != 0)
        return FAIL(connection, "XX000", "GnuTLS failed to make a nonce");
    keyring_get_salt(keyring, salt);
    base64_put(&exchange->scratch, first.header);
    buf_put(&exchange->nonce, first.nonce.data, first.nonce.length);
    base64_put(&exchange->nonce, slice_of(random, sizeof random));
    buf_put(&exchange->said, first.bare.data, first.bare.length);
    buf_put_format(&exchange->said, ",r=%s,s=%s,i=%d,", buf_text(&exchange->nonce), salt,
                   SCRAM_ROUNDS);
    TRY(buf_check(&exchange->nonce, &connection->error));
    TRY(buf_check(&exchange->said, &connection->error));
    put_authentication(connection, AUTHENTICATION_SASL_CONTINUE,
                       slice_of(exchange->said.data + first.bare.length + 1,
                                exchange->said.length - first.bare.length - 2));
    return VARVE_OK;
}

static varve_status read_proof(struct connection *connection, struct exchange *exchange)
{
    struct scram_final final;
    struct slice body;

    TRY(read_answer(connection, &body));
    TRY(with_state(connection, "08P01",
                   message_read_scram_final(body, &final, &connection->error)));
    if (!slice_equal(final.binding, buf_slice(&exchange->scratch)) ||
        !slice_equal(final.nonce, buf_slice(&exchange->nonce)))
        return FAIL(connection, "08P01",
                    "the last message of SCRAM does not follow from the first");
    memcpy(exchange->proof, final.proof, sizeof final.proof);
    buf_put(&exchange->said, final.without_proof.data, final.without_proof.length);
    return buf_check(&exchange->said, &connection->error);
}

/* The user's name means nothing, so each token is tried. */
static varve_status find_token(struct connection *connection, struct exchange *exchange,
                               bool *is_found)
{
    const struct slice said = buf_slice(&exchange->said);
    uint8_t key[SCRAM_KEY_BYTES];
    uint8_t digest[SCRAM_KEY_BYTES];
    struct verifier *verifiers;
    size_t count;

    TRY(keyring_copy_verifiers(connection->server->keyring, &verifiers, &count,
                               &connection->error));
    for (const struct verifier *each = verifiers; each < verifiers + count && !*is_found; each++) {
        if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, each->stored_key, sizeof key, said.data,
                             said.length, key))
            continue;
        for (size_t i = 0; i < sizeof key; i++)
            key[i] ^= exchange->proof[i];
        *is_found = gnutls_hash_fast(GNUTLS_DIG_SHA256, key, sizeof key, digest) == 0 &&
                    gnutls_memcmp(digest, each->stored_key, sizeof digest) == 0 &&
                    gnutls_hmac_fast(GNUTLS_MAC_SHA256, each->server_key, sizeof key, said.data,
                                     said.length, digest) == 0 &&
                    keyring_find(connection->server->keyring, each->hash, &connection->arena,
                                 &connection->grant);
        if (*is_found)
            memcpy(connection->token_hash, each->hash, TOKEN_HASH_SIZE);
    }
    mem_free(verifiers);
    if (*is_found) {
        buf_clear(&exchange->scratch);
        buf_put_text(&exchange->scratch, "v=");
        base64_put(&exchange->scratch, slice_of(digest, sizeof digest));
        put_authentication(connection, AUTHENTICATION_SASL_FINAL, buf_slice(&exchange->scratch));
    }
    return VARVE_OK;
}

static varve_status authenticate(struct connection *connection)
{
    struct exchange exchange = {0};
    bool is_found = false;
    varve_status rc;

    TRY_DONE(challenge(connection, &exchange));
    TRY_DONE(read_proof(connection, &exchange));
    TRY_DONE(find_token(connection, &exchange, &is_found));
    if (!is_found) {
        TRY_DONE(await_keyring(connection));
        TRY_DONE(find_token(connection, &exchange, &is_found));
    }
    if (!is_found) {
        log_sparingly(&connection->server->log, "postgres: a password was not a token");
        rc = FAIL(connection, "28P01", "password authentication failed: it must be a token");
    }
done:
    buf_reset(&exchange.scratch);
    buf_reset(&exchange.nonce);
    buf_reset(&exchange.said);
    return rc;
}

varve_status login_check(struct connection *connection)
{
    if (!*connection->token_hash ||
        keyring_find(connection->server->keyring, connection->token_hash, NULL, NULL))
        return VARVE_OK;
    connection->is_broken = true;
    return FAIL(connection, "28000", "the token has been dropped");
}

/* The session. */

static varve_status apply_setting(struct connection *connection, const char *name,
                                  const char *value)
{
    struct buf text = {0};

    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.")])
        return FAIL(connection, "42704", "there is no setting '%.80s'", name);
    buf_put_format(&text, "SET %s = ", name);
    put_quoted(&text, slice_of_text(value), '\'', '\'');

    varve_status rc = buf_check(&text, &connection->error);
    if (rc == VARVE_OK)
        rc = connection_run(connection, buf_text(&text));
    buf_reset(&text);
    return rc;
}

void login_close_session(struct connection *connection)
{
    if (!connection->session)
        return;
    portals_drop(connection, NULL, false);
    prepared_drop(connection, NULL);
    mem_free(connection->implicit_table);
    connection->implicit_table = NULL;
    daemon_set_session(connection, NULL);
    session_give_back(connection->session);
    connection->session = NULL;
}

varve_status login_open_session(struct connection *connection)
{
    varve_error *err = &connection->error;
    const char *name;
    json_t *value;

    login_close_session(connection);

    const varve_status rc = session_take(connection->server, &connection->grant, connection->socket,
                                         &connection->session, err);
    if (rc == VARVE_LIMIT)
        connection->state = "53300";
    TRY(rc);
    daemon_set_session(connection, session_sql(connection->session));
    TRY(varve_sql_speak_postgres(connection->sql, connection->user, err));
    session_stop_when(connection->session, connection_must_stop, connection);

    /* Clients name a database whether or not their user did, so any other name will do too. */
    if (connection->database &&
        grant_covers(&connection->grant, slice_of_text(connection->database)))
        status_ignore(varve_sql_set(connection->sql, "search_path", connection->database, NULL));
    json_object_foreach(connection->first_settings, name, value)
    {
        TRY(apply_setting(connection, name, json_string_value(value)));
    }
    return VARVE_OK;
}

varve_status login_report_settings(struct connection *connection)
{
    const char *name;
    json_t *value;
    char *text;

    TRY(varve_sql_reported_settings(connection->sql, &text, &connection->error));

    json_t *settings = json_loads(text, 0, NULL);
    varve_free(text);
    json_object_foreach(settings, name, value)
    {
        if (json_equal(value, json_object_get(connection->reported, name)))
            continue;

        const size_t place = message_begin(&connection->out, 'S');
        put_string(&connection->out, name);
        put_string(&connection->out, json_string_value(value));
        message_end(&connection->out, place);
    }
    json_decref(connection->reported);
    connection->reported = settings;
    return settings ? VARVE_OK : error_no_memory(&connection->error);
}

varve_status login_run(struct connection *connection)
{
    TRY(read_startup(connection));
    if (!connection->user)
        return VARVE_OK;
    if (connection->server->keyring)
        TRY(authenticate(connection));
    else
        connection->grant =
            (struct grant){"none", VARVE_ACCESS_READ | VARVE_ACCESS_WRITE | VARVE_ACCESS_ADMIN};
    put_authentication(connection, AUTHENTICATION_OK, slice_of_text(""));
    TRY(login_open_session(connection));
    connection->login_deadline_us = 0;
    TRY(login_report_settings(connection));

    const size_t place = message_begin(&connection->out, 'K');
    put_integer(&connection->out, connection->cancel_key, 8);
    message_end(&connection->out, place);
    return VARVE_OK;
}
