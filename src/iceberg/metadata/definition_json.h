/* The JSON of schemas, partition specs and sort orders (appendix C of the specification).
 * What is read lives in the reader's arena, and is NULL after a failure. */
#ifndef ICEBERG_METADATA_DEFINITION_JSON_H
#define ICEBERG_METADATA_DEFINITION_JSON_H

#include "base/json_reader.h"
#include "iceberg/metadata/metadata.h"

/* Ids that version 1 leaves out are added to `object`, and so to the text that is kept. */
const struct schema *schema_read(struct json_reader *reader, json_t *object);
const struct partition_spec *partition_spec_read(struct json_reader *reader, json_t *object);
const struct sort_order *sort_order_read(struct json_reader *reader, json_t *object);

void schema_put(struct json_writer *json, const struct schema *schema);
void partition_spec_put(struct json_writer *json, const struct partition_spec *spec);
void sort_order_put(struct json_writer *json, const struct sort_order *order);

/* Only the array of fields. */
void partition_fields_put(struct json_writer *json, const struct partition_spec *spec);

#endif
