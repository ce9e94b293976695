/* What a rollup computes, as its table stores it. Columns are named by field id on both sides, so
 * either table may rename them. docs/format.md describes the JSON. */
#ifndef ROLLUP_DEFINITION_H
#define ROLLUP_DEFINITION_H

#include "base/json_writer.h"
#include "column/predicate.h"
#include "scan/aggregate/buckets.h"
#include "table/definition.h"
#include "varve/rollup.h"

#define PROPERTY_ROLLUP "varve.rollup"

struct view;

struct rollup_column {
    int32_t id;
    int32_t source_id;    /* FIELD_ID_NONE for count(*), and with an expression. */
    const char *function; /* NULL for a key, and for a derived column. */
    const char *argument; /* May be NULL, like the two expressions. */
    bool is_state;        /* It holds the function's state rather than its result. */

    /* The function's input, of the source's columns. Without a function the column is derived, and
     * this is of the rollup's own. */
    const char *expression;
    const char *second;
};

/* A column of the source that the filter or an expression reads. */
struct rollup_input {
    int32_t source_id;
    bool is_float; /* Widening it would change results, as no other widening does. */
};

/* The bucket is the time column of the rollup's table, and is not among `columns`. */
struct rollup_definition {
    const char *source;
    const char *source_uuid;
    int32_t source_time_id;
    int64_t width_us; /* One of these two is 0. */
    int32_t months;
    int64_t origin_us;
    struct rollup_column *columns;
    size_t column_count;
    struct slice filter; /* JSON, or empty. */
    struct rollup_input *inputs;
    size_t input_count;
};

/* VARVE_UNSUPPORTED if a newer Varve wrote it. */
varve_status rollup_definition_parse(struct arena *arena, const char *text,
                                     struct rollup_definition *out, varve_error *err);

/* The same from the metadata of the table `name`. VARVE_INVALID if that is no rollup. */
varve_status rollup_definition_load(const char *name, const struct metadata *metadata,
                                    struct arena *arena, struct rollup_definition *out,
                                    varve_error *err);

void rollup_definition_put_json(const struct rollup_definition *definition,
                                struct json_writer *json);

/* The first input that the source lacks or has widened from float, or NULL. */
const struct rollup_input *rollup_find_lost_input(const struct rollup_definition *definition,
                                                  const struct metadata *source);

/* Parses an expression of a definition, whose columns may have been widened since. `schema` is that
 * of `metadata`, or has the types that it is about to get. VARVE_UNSUPPORTED if the meaning would
 * change. */
varve_status rollup_expression_parse(struct arena *arena, const char *text,
                                     const struct metadata *metadata, const struct type *schema,
                                     const struct expression **out, varve_error *err);

/* The definition's `filter` from and to a predicate on the source. Both results are in the arena.
 */
varve_status rollup_filter_encode(struct arena *arena, const struct predicate *filter,
                                  struct slice *out, varve_error *err);
varve_status rollup_filter_decode(struct arena *arena, struct slice text, const struct view *source,
                                  struct predicate *out, varve_error *err);

/* The width of a bucket for people: "1h", "3 months". Returns `text`. */
const char *rollup_bucket_text(const struct rollup_definition *definition,
                               char text[TIME_TEXT_SIZE]);

/* Fails unless a source with this retention keeps a bucket's rows until it is full. */
varve_status rollup_check_retention(const struct rollup_definition *definition,
                                    int64_t retention_us, varve_error *err);

/* Checks that a rollup can be kept of `source`, which is called `source_name`, and works out its
 * table. The result borrows from the arguments. */
varve_status rollup_design(struct arena *arena, const struct view *source, const char *source_name,
                           const varve_rollup_options *options, struct table_definition *out,
                           varve_error *err);

#endif
