#include "stream/mqtt/library.h"

#include "base/mem.h"
#include "base/symbols.h"

#define SYMBOL(name) {"mosquitto_" #name, offsetof(struct mqtt_library, name)},

static const struct symbol symbols[] = {MQTT_FUNCTIONS(SYMBOL)};

varve_status mqtt_library_load(struct mqtt_library *out, varve_error *err)
{
    const varve_status rc = symbols_load("libmosquitto.so.1", symbols, COUNT_OF(symbols), out, err);

    if (rc != VARVE_OK) {
        error_prefix(err, "MQTT needs libmosquitto; install it (libmosquitto1 on Debian)");
        return rc;
    }

    /* It is never cleaned up, since the program may use it too. */
    return out->lib_init() == MOSQ_ERR_SUCCESS ? VARVE_OK : error_no_memory(err);
}
