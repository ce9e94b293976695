/* Settings as JSON. Check the writer's buffer afterwards. */
#ifndef TABLE_SETTINGS_JSON_H
#define TABLE_SETTINGS_JSON_H

#include "base/json_writer.h"
#include "table/settings/settings.h"

/* An array that describes every setting, with values as text. `contract` may be NULL. */
void settings_put_json(const struct contract *contract, struct json_writer *json);

/* An object with every field of the contract, as lists, booleans, numbers, text or null. */
void contract_put_json(const struct contract *contract, struct json_writer *json);

void name_list_put_json(const struct name_list *list, struct json_writer *json);

#endif
