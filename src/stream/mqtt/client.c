#include "stream/mqtt/client.h"

#include <errno.h>
#include <mqtt_protocol.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"

#define KEEP_ALIVE_S 60
#define NO_ANSWER (-1)
#define HANDSHAKE_STEP_US (10 * US_PER_MS)

static short await(int socket, short events, int64_t until_us)
{
    struct pollfd watched = {socket, events};
    const int64_t left_us = MAX(until_us - monotonic_us(), 0);

    (void)poll(&watched, 1, (int)((left_us + US_PER_MS - 1) / US_PER_MS));
    return watched.revents;
}

static void set_tcp(const struct mqtt_client *client, int option, int value)
{
    (void)setsockopt(client->library.socket(client->handle), IPPROTO_TCP, option, &value,
                     sizeof value);
}

void mqtt_client_close(struct mqtt_client *client, bool says_goodbye)
{
    if (!client->handle)
        return;
    if (says_goodbye && client->library.disconnect(client->handle) == MOSQ_ERR_SUCCESS)
        (void)client->library.loop_write(client->handle, 1);
    client->library.destroy(client->handle);
    client->handle = NULL;
}

varve_status mqtt_client_fail(struct mqtt_client *client, const char *reason, varve_error *err)
{
    const size_t length = strlen(reason);

    mqtt_client_close(client, false);
    return error_set(err, VARVE_IO, "the MQTT broker %s:%d: %.*s", client->settings.address.host,
                     client->settings.address.port,
                     (int)(length - (length && reason[length - 1] == '.')), reason);
}

static varve_status check(struct mqtt_client *client, int code, varve_error *err)
{
    const struct mqtt_library *library = &client->library;

    if (client->connack > 0)
        return mqtt_client_fail(client,
                                client->connack < MQTT_RC_UNSPECIFIED
                                    ? library->connack_string(client->connack)
                                    : library->reason_string(client->connack),
                                err);
    if (client->suback >= MQTT_RC_UNSPECIFIED)
        return mqtt_client_fail(client, "it refused the subscription", err);
    if (code == MOSQ_ERR_SUCCESS)
        return VARVE_OK;
    return mqtt_client_fail(client,
                            *client->complaint ? client->complaint : library->strerror(code), err);
}

/* Callbacks. */

static void on_connect(struct mosquitto *handle, void *context, int code, int flags)
{
    struct mqtt_client *client = context;

    (void)handle;
    client->packets++;
    client->connack = code;
    client->has_session = flags & 1;
}

static void on_subscribe(struct mosquitto *handle, void *context, int id, int count,
                         const int *granted)
{
    struct mqtt_client *client = context;

    (void)handle, (void)id;
    client->packets++;
    client->suback = count ? *granted : MQTT_RC_UNSPECIFIED;
    client->is_subscribed = true;
}

static void on_message(struct mosquitto *handle, void *context,
                       const struct mosquitto_message *message)
{
    struct mqtt_client *client = context;

    (void)handle;
    client->packets++;
    client->on_message(client->context, message, client->is_resent);
    client->is_past_resent |= message->qos && !client->is_resent;
    client->is_resent = false;
}

/* Only the log shows the DUP flag. Were its words to change, messages would double, not vanish. */
static void on_log(struct mosquitto *handle, void *context, int level, const char *text)
{
    static const char received[] = " received PUBLISH (d";
    struct mqtt_client *client = context;
    const char *found = strstr(text, received);

    (void)handle;
    if (found)
        client->is_resent = found[strlen(received)] == '1';
    else if (level == MOSQ_LOG_ERR && !*client->complaint)
        (void)snprintf(client->complaint, sizeof client->complaint, "%s", text);
}

/* Reading and writing. */

bool mqtt_client_has_input(const struct mqtt_client *client)
{
    return await(client->library.socket(client->handle), POLLIN, 0) != 0;
}

varve_status mqtt_client_read(struct mqtt_client *client, int64_t until_us, bool *has_read,
                              varve_error *err)
{
    const struct mqtt_library *library = &client->library;
    const uint64_t before = client->packets;
    const bool was_past_resent = client->is_past_resent;

    for (;;) {
        TRY(check(client, library->loop_read(client->handle, 1), err));
        *has_read = client->packets != before;
        if (client->is_past_resent && !was_past_resent)
            library->log_callback_set(client->handle, NULL);
        if (*has_read || monotonic_us() >= until_us)
            return VARVE_OK;

        /* A broker may hold small packets back until TCP has confirmed the last. */
        set_tcp(client, TCP_QUICKACK, 1);
        (void)await(library->socket(client->handle), POLLIN, until_us);
    }
}

varve_status mqtt_client_flush(struct mqtt_client *client, varve_error *err)
{
    const struct mqtt_library *library = &client->library;
    const int64_t until_us = monotonic_us() + client->settings.timeout_us;

    TRY(check(client, library->loop_misc(client->handle), err));
    while (library->want_write(client->handle)) {
        if (!await(library->socket(client->handle), POLLOUT, until_us) || monotonic_us() > until_us)
            return mqtt_client_fail(client, "it does not read what it is sent", err);

        /* Each acknowledgement is a write of four bytes. */
        set_tcp(client, TCP_CORK, 1);
        TRY(check(client, library->loop_write(client->handle, 1), err));
        set_tcp(client, TCP_CORK, 0);
    }
    return VARVE_OK;
}

varve_status mqtt_client_subscribe(struct mqtt_client *client, bool wants_retained,
                                   varve_error *err)
{
    const int options = wants_retained ? 0 : MQTT_SUB_OPT_SEND_RETAIN_NEVER;

    return check(client,
                 client->library.subscribe_v5(client->handle, NULL, client->settings.address.filter,
                                              1, options, NULL),
                 err);
}

/* Connecting. */

/* Returns 0 or an errno. */
static int knock(const struct addrinfo *address, int64_t until_us)
{
    const int probe = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int failure = ETIMEDOUT;
    socklen_t size = sizeof failure;

    if (probe < 0)
        return errno;
    if (connect(probe, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)
        failure = errno;
    else if (await(probe, POLLOUT, until_us))
        (void)getsockopt(probe, SOL_SOCKET, SO_ERROR, &failure, &size);
    close(probe);
    return failure;
}

/* libmosquitto's way to connect with MQTT 5 has no timeout, and would wait minutes for a host. */
static varve_status check_reachable(struct mqtt_client *client, varve_error *err)
{
    const int64_t until_us = monotonic_us() + client->settings.timeout_us;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    char text[SOURCE_REASON_SIZE];
    struct addrinfo *found;

    (void)snprintf(text, sizeof text, "%d", client->settings.address.port);

    int failure = getaddrinfo(client->settings.address.host, text, &hints, &found);
    if (failure)
        return mqtt_client_fail(client, gai_strerror(failure), err);
    for (const struct addrinfo *at = found; at && (failure = knock(at, until_us));)
        at = at->ai_next;
    freeaddrinfo(found);
    return failure ? mqtt_client_fail(client, strerror_r(failure, text, sizeof text), err)
                   : VARVE_OK;
}

/* OpenSSL would otherwise ask at the terminal. */
static int no_passphrase(char *out, int size, int is_writing, void *context)
{
    (void)is_writing, (void)context;
    memset(out, 0, (size_t)size);
    return 0;
}

static varve_status set_tls(struct mqtt_client *client, varve_error *err)
{
    const struct mqtt_settings *settings = &client->settings;

    if (!settings->ca_bundle)
        TRY(check(client, client->library.int_option(client->handle, MOSQ_OPT_TLS_USE_OS_CERTS, 1),
                  err));
    if ((settings->ca_bundle || settings->key) &&
        client->library.tls_set(client->handle, settings->ca_bundle,
                                settings->ca_bundle ? NULL : "/etc/ssl/certs",
                                settings->certificate, settings->key, no_passphrase))
        return mqtt_client_fail(client, "the file of ca-bundle, certificate or key cannot be read",
                                err);
    return VARVE_OK;
}

static varve_status configure(struct mqtt_client *client, varve_error *err)
{
    const struct mqtt_library *library = &client->library;
    const struct mqtt_settings *settings = &client->settings;
    struct mosquitto *handle = client->handle;

    library->connect_with_flags_callback_set(handle, on_connect);
    library->subscribe_callback_set(handle, on_subscribe);
    library->message_callback_set(handle, on_message);
    library->log_callback_set(handle, on_log);
    TRY(check(client, library->threaded_set(handle, true), err));
    TRY(check(client, library->int_option(handle, MOSQ_OPT_PROTOCOL_VERSION, client->version),
              err));
    TRY(check(client, library->int_option(handle, MOSQ_OPT_RECEIVE_MAXIMUM, UINT16_MAX), err));
    TRY(check(client, library->int_option(handle, MOSQ_OPT_TCP_NODELAY, 1), err));
    if (library->username_pw_set(handle, settings->username, settings->password))
        return mqtt_client_fail(client, "a password needs a username, in UTF-8", err);
    return settings->uses_tls ? set_tls(client, err) : VARVE_OK;
}

static int send_connect(const struct mqtt_client *client, enum mqtt_purpose purpose)
{
    const struct mqtt_library *library = &client->library;
    const struct mqtt_address *address = &client->settings.address;
    mosquitto_property *properties = NULL;
    int code = MOSQ_ERR_SUCCESS;

    if (client->version == MQTT_PROTOCOL_V5 && purpose == MQTT_RESUME)
        code =
            library->property_add_int32(&properties, MQTT_PROP_SESSION_EXPIRY_INTERVAL, UINT32_MAX);
    if (code == MOSQ_ERR_SUCCESS)
        code = library->connect_bind_v5(client->handle, address->host, address->port, KEEP_ALIVE_S,
                                        NULL, properties);
    library->property_free_all(&properties);
    return code;
}

static varve_status shake_hands(struct mqtt_client *client, int version, enum mqtt_purpose purpose,
                                varve_error *err)
{
    const int64_t until_us = monotonic_us() + client->settings.timeout_us;
    bool has_read;

    client->version = version;
    client->connack = client->suback = NO_ANSWER;
    client->is_subscribed = client->is_resent = client->is_past_resent = false;
    client->complaint[0] = '\0';
    client->handle = client->library.new(purpose == MQTT_LOOK ? NULL : client->settings.client_id,
                                         purpose != MQTT_RESUME, client);
    if (!client->handle)
        return mqtt_client_fail(client, "no client could be made; check client-id", err);
    TRY(configure(client, err));
    TRY(check(client, send_connect(client, purpose), err));

    /* No message comes before the broker's answer, so these writes acknowledge none. */
    while (client->connack == NO_ANSWER) {
        if (monotonic_us() > until_us)
            return mqtt_client_fail(client, "it does not answer", err);
        errno = 0;
        TRY(check(client, client->library.loop_write(client->handle, 1), err));
        TRY(mqtt_client_read(client, monotonic_us() + HANDSHAKE_STEP_US, &has_read, err));
    }
    return VARVE_OK;
}

varve_status mqtt_client_connect(struct mqtt_client *client, enum mqtt_purpose purpose,
                                 varve_error *err)
{
    const int wanted = client->settings.version;

    TRY(check_reachable(client, err));

    const varve_status rc = shake_hands(client, wanted ? wanted : MQTT_PROTOCOL_V5, purpose, err);
    if (rc == VARVE_OK || wanted ||
        (client->connack != MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION &&
         client->connack != CONNACK_REFUSED_PROTOCOL_VERSION))
        return rc;
    return shake_hands(client, MQTT_PROTOCOL_V311, purpose, err);
}
