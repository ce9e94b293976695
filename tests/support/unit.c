#include "support/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void unit_check_status(varve_status actual, varve_status expected, const varve_error *err,
                       const char *message_part, const char *file, int line)
{
    if (actual == expected && strstr(err->message, message_part))
        return;
    print_error("expected status %d with \"%s\", got %d: %s\n", expected, message_part, actual,
                err->message);
    _fail(file, line);
}

bool unit_is_thorough(void)
{
    return getenv("THOROUGH") != NULL;
}

char *unit_make_folder(void)
{
    const char *parent = getenv("TMPDIR");
    char *folder = mem_format("%s/varve-test-XXXXXX", parent ? parent : "/tmp");

    assert_non_null(folder);
    assert_non_null(mkdtemp(folder));
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void unit_remove_folder(char *folder)
{
    assert_int_equal(nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    mem_free(folder);
}
