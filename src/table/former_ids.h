/* A column that is rewritten in another type gets a new id. The table lists old:new for each. */
#ifndef TABLE_FORMER_IDS_H
#define TABLE_FORMER_IDS_H

#define PROPERTY_FORMER_IDS "varve.former-ids"

#endif
