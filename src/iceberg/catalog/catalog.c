#include "iceberg/catalog/catalog.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/slice.h"
#include "iceberg/catalog/name.h"

struct table_version table_version_copy(const struct table_version *version)
{
    if (version->metadata)
        metadata_retain(version->metadata);
    return *version;
}

void table_version_reset(struct table_version *version)
{
    metadata_release(version->metadata);
    *version = (struct table_version){0};
}

void stored_view_reset(struct stored_view *view)
{
    json_decref(view->root);
    *view = (struct stored_view){0};
}

void table_names_reset(struct table_names *names)
{
    arena_reset(&names->arena);
    mem_free(names->names);
    *names = (struct table_names){0};
}

varve_status table_names_add(struct table_names *names, const char *name, varve_error *err)
{
    TRY(MEM_GROW(names->names, names->capacity, names->count + 1, err));
    names->names[names->count] = arena_strdup(&names->arena, name);
    if (!names->names[names->count])
        return error_no_memory(err);
    names->count++;
    return VARVE_OK;
}

void table_names_sort(struct table_names *names)
{
    size_t kept = 1;

    if (!names->count)
        return;
    qsort(names->names, names->count, sizeof *names->names, compare_texts);
    for (size_t i = 1; i < names->count; i++) {
        if (strcmp(names->names[i], names->names[kept - 1]) != 0)
            names->names[kept++] = names->names[i];
    }
    names->count = kept;
}

bool table_names_has(const struct table_names *sorted, const char *name)
{
    return sorted->count &&
           bsearch(&name, sorted->names, sorted->count, sizeof *sorted->names, compare_texts);
}

varve_status table_name_resolve(const char *name, char **out, varve_error *err)
{
    const char *dot = strchr(name, '.');

    *out = NULL;
    if (!table_name_part_is_valid(slice_of_text(dot ? dot + 1 : name)) ||
        (dot && !table_name_part_is_valid(slice_of(name, (size_t)(dot - name)))))
        return error_set(
            err, VARVE_INVALID,
            "\"%.*s\" is not a table name: write namespace.table, each part at most %d "
            "bytes of letters, digits, _ and -",
            SLICE_ARGS(slice_of_text(name)), NAME_PART_MAX_BYTES);
    *out = dot ? mem_strdup(name) : mem_format(DEFAULT_NAMESPACE ".%s", name);
    return *out ? VARVE_OK : error_no_memory(err);
}
