#include "serve/keyring.h"

#include "base/intern.h"
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/chore.h"

#define READ_EVERY_US (2 * US_PER_SECOND)

/* So that made-up tokens cannot keep the store busy. */
#define LEAST_PAUSE_US (100 * US_PER_MS)

struct keys {
    struct intern hashes;
    struct grant *grants; /* For each hash. */
    struct verifier *verifiers;
    size_t verifier_count;
    char salt[SCRAM_SALT_TEXT_SIZE];
    struct arena arena;
};

struct keyring {
    struct log *log;
    struct registry registry;
    struct chore reader;

    pthread_mutex_t lock; /* Guards what follows. */
    struct keys keys;
    uint64_t reads_begun;
    uint64_t reads_ended;
    bool is_stale; /* The last read failed. */
};

static void keys_reset(struct keys *keys)
{
    intern_reset(&keys->hashes);
    arena_reset(&keys->arena);
}

static varve_status keys_read(struct registry *registry, struct keys *keys, varve_error *err)
{
    struct json_reader reader = {&keys->arena, err};
    const char *name;
    json_t *tokens;
    json_t *stored;

    TRY(registry_read(registry, &tokens, err));
    keys->grants = json_read_alloc(&reader, json_object_size(tokens), sizeof *keys->grants);
    keys->verifiers = json_read_alloc(&reader, json_object_size(tokens), sizeof *keys->verifiers);
    json_object_foreach(tokens, name, stored)
    {
        const struct grant grant = grant_read(&reader, name, stored);
        const char *hash = json_read_text(&reader, stored, "sha256");
        uint32_t id;

        if (reader.status == VARVE_OK)
            reader.status = intern_add(&keys->hashes, slice_of_text(hash), &id, err);
        if (reader.status != VARVE_OK)
            break;
        keys->grants[id] = grant;
        keys->verifier_count +=
            verifier_read(stored, &keys->verifiers[keys->verifier_count], keys->salt);
    }
    json_decref(tokens);
    return reader.status;
}

static varve_status refresh(struct keyring *keyring, varve_error *err)
{
    struct keys keys = {0};

    pthread_mutex_lock(&keyring->lock);
    keyring->reads_begun++;
    pthread_mutex_unlock(&keyring->lock);

    const varve_status rc = keys_read(&keyring->registry, &keys, err);
    if (rc != VARVE_OK)
        error_prefix(err, "read the tokens");

    pthread_mutex_lock(&keyring->lock);
    keyring->reads_ended++;
    keyring->is_stale = rc != VARVE_OK;
    if (rc == VARVE_OK) {
        const struct keys old = keyring->keys;

        keyring->keys = keys;
        keys = old;
    }
    pthread_mutex_unlock(&keyring->lock);
    keys_reset(&keys);
    return rc;
}

static void *keep_fresh(void *context)
{
    const struct runtime system = runtime_default();
    struct keyring *keyring = context;
    bool had_failed = false;
    varve_error err;

    while (chore_rest(&keyring->reader, READ_EVERY_US - LEAST_PAUSE_US)) {
        const bool has_failed = refresh(keyring, &err) != VARVE_OK;

        if (has_failed && !had_failed)
            log_line(keyring->log, "%s; the known ones stand meanwhile", err.message);
        if (had_failed && !has_failed)
            log_line(keyring->log, "the tokens can be read again");
        had_failed = has_failed;
        runtime_sleep_us(&system, LEAST_PAUSE_US);
    }
    return NULL;
}

varve_status keyring_open(varve_lake *lake, struct log *log, struct keyring **out, varve_error *err)
{
    struct keyring *keyring;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(keyring, 1, err));
    keyring->log = log;
    keyring->registry = TOKEN_REGISTRY(lake);
    pthread_mutex_init(&keyring->lock, NULL);
    TRY_DONE(refresh(keyring, err));
    TRY_DONE(chore_start(&keyring->reader, keep_fresh, keyring, err));
    *out = keyring;
    keyring = NULL;
done:
    keyring_close(keyring);
    return rc;
}

void keyring_close(struct keyring *keyring)
{
    if (!keyring)
        return;
    chore_stop(&keyring->reader);
    registry_reset(&keyring->registry);
    keys_reset(&keyring->keys);
    pthread_mutex_destroy(&keyring->lock);
    mem_free(keyring);
}

bool keyring_is_empty(struct keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    const bool is_empty = !keyring->keys.hashes.count;
    pthread_mutex_unlock(&keyring->lock);
    return is_empty;
}

static bool copy_grant(struct arena *arena, const struct grant *grant, struct grant *out)
{
    *out = (struct grant){arena_strdup(arena, grant->name), grant->access,
                          grant->namespaces ? arena_strdup(arena, grant->namespaces) : NULL};
    return out->name && (out->namespaces || !grant->namespaces);
}

/* Under the lock. */
static enum verdict await_read(struct keyring *keyring, uint64_t *ticket)
{
    if (!*ticket) {
        /* A read that has begun already may have missed it. */
        *ticket = keyring->reads_begun + 1;
        chore_wake(&keyring->reader);
    }
    if (keyring->reads_ended < *ticket)
        return VERDICT_PENDING;
    return keyring->is_stale ? VERDICT_UNKNOWN : VERDICT_REFUSED;
}

enum verdict keyring_check(struct keyring *keyring, struct slice secret, uint64_t *ticket,
                           struct arena *arena, struct grant *out)
{
    enum verdict verdict;
    char hash[TOKEN_HASH_SIZE];
    uint32_t id;

    /* How long a look-up by hash takes tells nothing of a secret. */
    if (!token_hash(secret, hash))
        return VERDICT_REFUSED;
    pthread_mutex_lock(&keyring->lock);
    if (intern_find(&keyring->keys.hashes, slice_of_text(hash), &id)) {
        verdict =
            copy_grant(arena, &keyring->keys.grants[id], out) ? VERDICT_GRANTED : VERDICT_UNKNOWN;
    } else {
        verdict = await_read(keyring, ticket);
    }
    pthread_mutex_unlock(&keyring->lock);
    return verdict;
}

enum verdict keyring_await(struct keyring *keyring, uint64_t *ticket)
{
    pthread_mutex_lock(&keyring->lock);
    const enum verdict verdict = await_read(keyring, ticket);
    pthread_mutex_unlock(&keyring->lock);
    return verdict;
}

bool keyring_find(struct keyring *keyring, const char *hash, struct arena *arena, struct grant *out)
{
    uint32_t id;

    pthread_mutex_lock(&keyring->lock);
    const bool stands = intern_find(&keyring->keys.hashes, slice_of_text(hash), &id) &&
                        (!out || copy_grant(arena, &keyring->keys.grants[id], out));
    pthread_mutex_unlock(&keyring->lock);
    return stands;
}

/* Without tokens any salt will do. */
void keyring_get_salt(struct keyring *keyring, char salt[SCRAM_SALT_TEXT_SIZE])
{
    pthread_mutex_lock(&keyring->lock);
    memcpy(salt, *keyring->keys.salt ? keyring->keys.salt : "AAAAAAAAAAAAAAAAAAAAAA==",
           SCRAM_SALT_TEXT_SIZE);
    pthread_mutex_unlock(&keyring->lock);
}

varve_status keyring_copy_verifiers(struct keyring *keyring, struct verifier **out, size_t *count,
                                    varve_error *err)
{
    pthread_mutex_lock(&keyring->lock);
    *count = keyring->keys.verifier_count;

    const varve_status rc = MEM_NEW(*out, *count, err);
    if (rc == VARVE_OK && *count)
        memcpy(*out, keyring->keys.verifiers, *count * sizeof **out);
    pthread_mutex_unlock(&keyring->lock);
    return rc;
}
