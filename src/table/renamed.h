/* Where a name is a folder, a rename makes a table with a new UUID, which lists its former ones. */
#ifndef TABLE_RENAMED_H
#define TABLE_RENAMED_H

#include "table/state.h"

#define PROPERTY_FORMER_UUIDS "varve.former-uuids"

/* Whether this is the table that had `uuid`, under whatever name. */
static inline bool renamed_is_same(const struct metadata *metadata, const char *uuid)
{
    if (strcmp(metadata->uuid, uuid) == 0)
        return true;

    const char *former = properties_get(&metadata->properties, PROPERTY_FORMER_UUIDS);
    return former && *uuid && strstr(former, uuid);
}

#endif
