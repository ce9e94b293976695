/* A backup or copy of a table lacks what its source does later, which a consumer of the feed may
 * have been given. So it begins a new era, and a place from another era is not taken on trust. */
#ifndef TABLE_ERA_H
#define TABLE_ERA_H

#include <stdbool.h>
#include <string.h>

/* Random text. A table that was never copied has none. */
#define PROPERTY_ERA "varve.era"

#define PROPERTY_CONSUMER_PREFIX "varve.consumer."

/* The value for a consumer that the table had, but not the backup that took its place. */
#define CONSUMER_WITHOUT_PLACE "restored"

static inline bool property_is_consumer(const char *name)
{
    return strncmp(name, PROPERTY_CONSUMER_PREFIX, strlen(PROPERTY_CONSUMER_PREFIX)) == 0;
}

#endif
