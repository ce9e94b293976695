#include "sql/duck/builtins.h"

#include <stdlib.h>
#include <strings.h>

#include "base/mem.h"
#include "scan/aggregate/measure_decay.h"

struct builtin {
    const char *name;
    enum builtin_kind kind;
};

/* Sorted; see cmake/list_functions.c. */
static const struct builtin duckdbs[] = {
#include "builtins.inc"
};

static int compare_name(const void *name, const void *builtin)
{
    return strcasecmp(name, ((const struct builtin *)builtin)->name);
}

static enum builtin_kind find(const char *name)
{
    const struct builtin *found =
        bsearch(name, duckdbs, COUNT_OF(duckdbs), sizeof *duckdbs, compare_name);

    return found ? found->kind : BUILTIN_OTHER;
}

bool builtin_is_table_function(const char *name)
{
    return find(name) == BUILTIN_TABLE;
}

enum builtin_kind builtin_kind(const char *name)
{
    const enum builtin_kind kind = find(name);

    if (kind == BUILTIN_STABLE || kind == BUILTIN_AGGREGATE)
        return kind;
    if (measure_find(name) || strcasecmp(name, "value_at") == 0 ||
        strcasecmp(name, DECAY_FUNCTION) == 0)
        return BUILTIN_AGGREGATE;
    if (strcmp(name, "varve_series") == 0 || strncasecmp(name, "opc_ua_", strlen("opc_ua_")) == 0 ||
        strncasecmp(name, "opc_da_", strlen("opc_da_")) == 0 ||
        strcasecmp(name, "counter_diff_after") == 0 || strcasecmp(name, "counter_rate_after") == 0)
        return BUILTIN_STABLE;
    return BUILTIN_OTHER;
}
