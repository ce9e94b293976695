#include "base/sized.h"

#include <string.h>

#include "base/mem.h"
#include "varve/common.h"

/* More than any options struct will have; a larger size is an uninitialised one. */
#define STRUCT_SIZE_MAX 4096

varve_status reserved_check(const void *reserved, size_t size, varve_error *err)
{
    const uint8_t *bytes = reserved;

    for (size_t i = 0; i < size; i++) {
        if (bytes[i])
            return error_set(err, VARVE_UNSUPPORTED, "an option is set that Varve %s lacks",
                             VARVE_VERSION);
    }
    return VARVE_OK;
}

varve_status options_read(const void *given, void *out, size_t size, varve_error *err)
{
    size_t given_size;

    memset(out, 0, size);
    if (!given)
        return VARVE_OK;
    memcpy(&given_size, given, sizeof given_size);
    if (!given_size || given_size % sizeof given_size || given_size > STRUCT_SIZE_MAX)
        return error_set(err, VARVE_INVALID, "struct_size must be the size of the options, not %zu",
                         given_size);
    if (given_size > size)
        TRY(reserved_check((const char *)given + size, given_size - size, err));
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
