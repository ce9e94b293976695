#include "base/mem.h"
#include "lake/handles.h"

const char *varve_version(void)
{
    return VARVE_VERSION;
}

void varve_free(void *text)
{
    mem_free(text);
}

/* More than any options struct will have; a larger size is an uninitialised one. */
#define STRUCT_SIZE_MAX 4096

varve_status options_read(const void *given, void *out, size_t size, varve_error *err)
{
    const uint8_t *bytes = given;
    size_t given_size;

    memset(out, 0, size);
    if (!given)
        return VARVE_OK;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > STRUCT_SIZE_MAX)
        return error_set(err, VARVE_INVALID, "struct_size must be the size of the options, not %zu",
                         given_size);
    for (size_t i = size; i < given_size; i++) {
        if (bytes[i])
            return error_set(err, VARVE_UNSUPPORTED, "an option is set that Varve %s lacks",
                             VARVE_VERSION);
    }
    memcpy(out, given, MIN(size, given_size));
    return VARVE_OK;
}

void result_write(void *given, const void *result, size_t size)
{
    size_t room;

    if (!given)
        return;
    memcpy(&room, given, sizeof room);
    if (room > sizeof room)
        memcpy((char *)given + sizeof room, (const char *)result + sizeof room,
               MIN(room, size) - sizeof room);
}

bool varve_lake_has_own_clock(const varve_lake *lake)
{
    return lake->runtime.host.now_us != runtime_default().host.now_us;
}
