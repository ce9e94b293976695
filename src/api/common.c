#include "api/handles.h"
#include "base/mem.h"

const char *varve_version(void)
{
    return VARVE_VERSION;
}

void varve_free(void *text)
{
    mem_free(text);
}

bool varve_lake_has_own_memory_limit(const varve_lake *lake)
{
    return lake->has_own_memory_limit;
}

bool varve_lake_has_own_clock(const varve_lake *lake)
{
    return runtime_has_own_clock(&lake->runtime);
}
