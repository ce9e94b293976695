#include "base/mem.h"
#include "lake/handles.h"

const char *varve_version(void)
{
    return VARVE_VERSION;
}

void varve_free(void *text)
{
    mem_free(text);
}

bool varve_lake_has_own_clock(const varve_lake *lake)
{
    return lake->runtime.host.now_us != runtime_default().host.now_us;
}
