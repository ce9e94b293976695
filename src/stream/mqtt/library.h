/* libmosquitto, loaded when an MQTT source is first used, so that nothing else needs it. */
#ifndef STREAM_MQTT_LIBRARY_H
#define STREAM_MQTT_LIBRARY_H

#include <mosquitto.h>

#include "base/error.h"

#define MQTT_FUNCTIONS(X)              \
    X(lib_init)                        \
    X(new)                             \
    X(destroy)                         \
    X(threaded_set)                    \
    X(int_option)                      \
    X(username_pw_set)                 \
    X(tls_set)                         \
    X(connect_with_flags_callback_set) \
    X(subscribe_callback_set)          \
    X(message_callback_set)            \
    X(log_callback_set)                \
    X(property_add_int32)              \
    X(property_free_all)               \
    X(connect_bind_v5)                 \
    X(subscribe_v5)                    \
    X(topic_matches_sub)               \
    X(disconnect)                      \
    X(socket)                          \
    X(want_write)                      \
    X(loop_read)                       \
    X(loop_write)                      \
    X(loop_misc)                       \
    X(strerror)                        \
    X(connack_string)                  \
    X(reason_string)

struct mqtt_library {
#define MQTT_POINTER(name) __typeof__(mosquitto_##name) *(name);
    MQTT_FUNCTIONS(MQTT_POINTER)
#undef MQTT_POINTER
};

varve_status mqtt_library_load(struct mqtt_library *out, varve_error *err);

#endif
