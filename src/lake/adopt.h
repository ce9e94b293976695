/* One call of varve_table_adopt, as each kind of source sees it. */
#ifndef LAKE_ADOPT_H
#define LAKE_ADOPT_H

#include "base/json_writer.h"
#include "lake/handles.h"
#include "varve/adopt.h"

struct adopt_call {
    varve_lake *lake;
    const char *name; /* In full. */
    const varve_adopt_options *options;
    const char *from; /* Canonical, or NULL. */

    /* Inside the report's object, after "table", "source_kind" and "dry_run". An array "warnings"
     * of texts is shown to the user. */
    struct json_writer *report;
};

struct adopt_source {
    const char *name;

    /* Whether `call->from`, which is not NULL, is such a table. */
    varve_status (*detect)(const struct adopt_call *call, bool *found, varve_error *err);
    varve_status (*run)(const struct adopt_call *call, varve_error *err);
};

#endif
