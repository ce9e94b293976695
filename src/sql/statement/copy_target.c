#include "sql/statement/copy_target.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

#define WALK_DESCRIPTORS 16

static bool is_sign_of_table(const char *name)
{
    return strstr(name, ".metadata.json") || strcmp(name, "_delta_log") == 0;
}

static bool is_table_folder(const char *table)
{
    char folder[PATH_MAX];
    bool found = false;

    if (snprintf(folder, sizeof folder, "%s/metadata", table) >= (int)sizeof folder)
        return false;

    DIR *dir = opendir(folder);
    for (const struct dirent *entry; dir && !found && (entry = readdir(dir));)
        found = is_sign_of_table(entry->d_name);
    if (dir)
        closedir(dir);
    return found;
}

/* Cuts `path`, which is absolute, down to the folder of the table that has it. */
static bool is_part_of_table(char *path)
{
    for (char *slash; (slash = strrchr(path, '/'));) {
        const char *name = slash + 1;

        *slash = '\0';
        if (strcmp(name, "_delta_log") == 0)
            return true;
        if ((strcmp(name, "data") == 0 || strcmp(name, "metadata") == 0) && is_table_folder(path))
            return true;
    }
    return false;
}

static int stop_at_table(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    return is_sign_of_table(path + place->base);
}

static varve_status check_resolved(const char *path, char *resolved, bool empties, varve_error *err)
{
    if (empties && nftw(resolved, stop_at_table, WALK_DESCRIPTORS, FTW_PHYS) > 0)
        return error_set(err, VARVE_INVALID, "COPY would empty %s, which holds a table", path);
    if (is_part_of_table(resolved))
        return error_set(err, VARVE_INVALID,
                         "COPY would write %s, among the files of the table in %s", path, resolved);
    return VARVE_OK;
}

varve_status copy_target_check(const char *path, bool empties, varve_error *err)
{
    const char *home = getenv("HOME");
    const char *local = path;
    char resolved[PATH_MAX];

    /* DuckDB takes these spellings too. */
    if (strncmp(local, "file://localhost/", strlen("file://localhost/")) == 0)
        local += strlen("file://localhost");
    else if (strncmp(local, "file:/", strlen("file:/")) == 0)
        local += strlen("file:");

    char *expanded =
        *local == '~' && home ? mem_format("%s%s", home, local + 1) : mem_strdup(local);
    if (!expanded)
        return error_no_memory(err);

    /* A new file is judged by the nearest folder that exists. */
    bool exists = realpath(expanded, resolved) != NULL;
    empties &= exists;
    for (char *slash; !exists && (slash = strrchr(expanded, '/'));) {
        *slash = '\0';
        exists = realpath(*expanded ? expanded : "/", resolved) != NULL;
    }
    exists = exists || realpath(".", resolved);
    mem_free(expanded);
    return exists ? check_resolved(path, resolved, empties, err) : VARVE_OK;
}
