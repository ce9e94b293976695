/* One connection to an MQTT broker, which acknowledges nothing until it is told to.
 *
 * libmosquitto makes a message's PUBACK before it shows the message. But once told that threads are
 * in use it only queues what it sends, and the whole queue leaves in mqtt_client_flush and nowhere
 * else. At QoS 2 it would show a message only after the broker had let go of it, so the
 * subscription is at QoS 1, which brings those messages too. Not thread-safe. */
#ifndef STREAM_MQTT_CLIENT_H
#define STREAM_MQTT_CLIENT_H

#include "stream/mqtt/library.h"
#include "stream/mqtt/settings.h"

/* The owner sets the first part. It must stay in place. */
struct mqtt_client {
    struct mqtt_library library;
    struct mqtt_settings settings;

    /* `is_resent` is the DUP flag, but only up to the first message of QoS 1 that lacks it. */
    void (*on_message)(void *context, const struct mosquitto_message *message, bool is_resent);
    void *context;

    struct mosquitto *handle; /* NULL while there is no connection. */
    int version;
    bool has_session; /* The broker had kept one. */
    bool is_subscribed;

    /* The rest is the client's own. */
    int connack;
    int suback;
    uint64_t packets;
    bool is_resent;
    bool is_past_resent;
    char complaint[SOURCE_REASON_SIZE];
};

enum mqtt_purpose {
    MQTT_RESUME, /* The binding's session. Messages may arrive while it connects. */
    MQTT_END,    /* That session, with whatever it holds. */
    MQTT_LOOK,   /* Under another name, which disturbs no reader. */
};

/* Each of these leaves the client closed if it fails. */

varve_status mqtt_client_connect(struct mqtt_client *client, enum mqtt_purpose purpose,
                                 varve_error *err);

/* The request leaves with the next flush. MQTT 3.1.1 sends retained messages in any case. */
varve_status mqtt_client_subscribe(struct mqtt_client *client, bool wants_retained,
                                   varve_error *err);

/* Takes in about one packet, waiting for it until that time on the monotonic clock. */
varve_status mqtt_client_read(struct mqtt_client *client, int64_t until_us, bool *has_read,
                              varve_error *err);

/* Acknowledges every message that has been shown, and keeps the connection alive. */
varve_status mqtt_client_flush(struct mqtt_client *client, varve_error *err);

/* Closes it, and returns VARVE_IO with the broker's name and `reason`. */
varve_status mqtt_client_fail(struct mqtt_client *client, const char *reason, varve_error *err);

bool mqtt_client_has_input(const struct mqtt_client *client);

/* Saying goodbye is a flush. */
void mqtt_client_close(struct mqtt_client *client, bool says_goodbye);

#endif
