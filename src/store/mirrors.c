#include "store/mirrors.h"

#include <string.h>

#include "base/mem.h"
#include "store/location.h"

struct mirror {
    struct mirror *older;
    char *original;
    char *copy;
};

static void mirror_free(struct mirror *mirror)
{
    mem_free(mirror->original);
    mem_free(mirror->copy);
    mem_free(mirror);
}

varve_status mirrors_add(struct mirrors *mirrors, const char *original, const char *copy,
                         varve_error *err)
{
    struct mirror *mirror;

    for (mirror = mirrors->newest; mirror; mirror = mirror->older) {
        if (strcmp(mirror->original, original) == 0 && strcmp(mirror->copy, copy) == 0)
            return VARVE_OK;
    }
    TRY(MEM_NEW(mirror, 1, err));
    *mirror = (struct mirror){mirrors->newest, mem_strdup(original), mem_strdup(copy)};
    if (!mirror->original || !mirror->copy) {
        mirror_free(mirror);
        return error_no_memory(err);
    }
    while (!atomic_compare_exchange_weak(&mirrors->newest, &mirror->older, mirror))
        continue;
    return VARVE_OK;
}

void mirrors_reset(struct mirrors *mirrors)
{
    for (struct mirror *mirror = mirrors->newest, *older; mirror; mirror = older) {
        older = mirror->older;
        mirror_free(mirror);
    }
    mirrors->newest = NULL;
}

varve_status mirrors_apply(const struct mirrors *mirrors, const char **location,
                           struct arena *arena, varve_error *err)
{
    for (const struct mirror *mirror = mirrors->newest; mirror; mirror = mirror->older) {
        const char *rest = location_below(*location, mirror->original);

        if (!rest || location_is_under(*location, mirror->copy))
            continue;
        const char *moved = arena_format(arena, "%s/%s", mirror->copy, rest);
        if (!moved)
            return error_no_memory(err);
        *location = moved;
        break;
    }
    return VARVE_OK;
}
