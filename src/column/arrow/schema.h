/* Arrow schemas to and from our types. Field ids travel as PARQUET:field_id metadata. */
#ifndef COLUMN_ARROW_SCHEMA_H
#define COLUMN_ARROW_SCHEMA_H

#include "column/type.h"
#include "varve/arrow.h"

/* Under both rules small integers become int, uint32 long, float16 float, and dictionaries and
 * run ends the type of their values. */
enum arrow_rule {
    /* The columns of a new table: every timestamp in microseconds, date64 as date. uint64, the
     * null type and decimals of more than 38 digits are refused. */
    ARROW_FOR_TABLE,

    /* The same, but nanoseconds stay. They do under either rule in a schema that we exported. */
    ARROW_FOR_V3_TABLE,

    /* Types that lose nothing, for data about to be cast: nanoseconds stay, uint64 is
     * decimal(20, 0), date64 a timestamp, and the null type a boolean. The schema may be
     * that of a single column. */
    ARROW_FOR_DATA,
};

/* Borrows `schema`. A field without an id gets FIELD_ID_NONE; one that is not nullable is
 * required. VARVE_UNSUPPORTED names a column whose type no table can hold. */
varve_status arrow_schema_import(struct arena *arena, const struct ArrowSchema *schema,
                                 enum arrow_rule rule, struct type *out, varve_error *err);

/* `schema` is a struct type, and need not outlive `out`. `as_dictionary` is NULL, or says for each
 * column whether to declare it as a dictionary with int32 indexes; only primitive ones can be. */
varve_status arrow_schema_export(const struct type *schema, const bool *as_dictionary,
                                 struct ArrowSchema *out, varve_error *err);

#endif
