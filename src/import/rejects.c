/* The rejects file: CSV with the columns file, line, reason and text. It may hold the only copy of
 * its rows, so it is only ever added to. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/formula.h"
#include "import/import.h"
#include "store/location.h"

#define HEADER "file,line,reason,text\n"

static bool is_same_file(const struct stat *file, const struct input *input)
{
    struct stat other;
    const int result = input->kind == INPUT_STORE ? stat(location_path(input->location), &other)
                                                  : fstat(STDIN_FILENO, &other);

    return result == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

static bool starts_with_header(const char *path)
{
    char start[sizeof HEADER] = "";
    FILE *file = fopen(path, "re");

    if (!file)
        return false;

    const bool has_header = fgets(start, sizeof start, file) && strcmp(start, HEADER) == 0;
    (void)fclose(file);
    return has_header;
}

static varve_status check_extendable(const struct import *import, const char *path,
                                     varve_error *err)
{
    struct stat existing;

    if (stat(path, &existing) != 0 || !S_ISREG(existing.st_mode))
        return VARVE_OK;
    for (size_t i = 0; i < import->file_count; i++) {
        if (is_same_file(&existing, &import->files[i].input))
            return error_set(err, VARVE_INVALID, "--rejects would overwrite the input %s", path);
    }
    if (existing.st_size && !starts_with_header(path))
        return error_set(err, VARVE_EXISTS,
                         "--rejects would overwrite %s, which is not an earlier file of rejects",
                         path);
    return VARVE_OK;
}

varve_status rejects_open(struct import *import, varve_error *err)
{
    struct importer *importer = import->importer;
    const char *path = importer->options.rejects_path;
    struct stat existing;

    if (!path || importer->rejects)
        return VARVE_OK;
    TRY(check_extendable(import, path, err));
    if (importer->options.dry_run)
        return VARVE_OK;

    /* Unbuffered, so that each row is written whole, and before the commit that leaves it out. */
    FILE *file = importer->rejects = fopen(path, "ae");
    if (!file || setvbuf(file, NULL, _IONBF, 0) != 0 || fstat(fileno(file), &existing) != 0 ||
        (!existing.st_size && fputs(HEADER, file) == EOF))
        return error_from_errno(err, errno, "write %s", path);
    return VARVE_OK;
}

static void put_quoted(struct buf *out, struct slice text, uint8_t after)
{
    buf_put_byte(out, '"');
    if (formula_needs_guard(text))
        buf_put_byte(out, FORMULA_GUARD);
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '"')
            buf_put_byte(out, '"');
        buf_put_byte(out, text.data[i]);
    }
    buf_put_byte(out, '"');
    buf_put_byte(out, after);
}

varve_status rejects_write(void *context, const char *file, uint64_t line, const char *reason,
                           struct slice text, varve_error *err)
{
    struct import *import = context;
    const struct importer *importer = import->importer;
    struct buf row = {0};

    if (!import->rows_rejected++)
        TRY(notes_add(&import->notes, err, "The first rejected row is %s: line %" PRIu64 ": %s.",
                      file, line, reason));
    if (!importer->rejects)
        return VARVE_OK;
    put_quoted(&row, slice_of_text(file), ',');
    buf_put_format(&row, "%" PRIu64 ",", line);
    put_quoted(&row, slice_of_text(reason), ',');
    put_quoted(&row, text, '\n');

    varve_status rc = buf_check(&row, err);
    if (rc == VARVE_OK && fwrite(row.data, 1, row.length, importer->rejects) != row.length)
        rc = error_from_errno(err, errno, "write %s", importer->options.rejects_path);
    buf_reset(&row);
    return rc;
}
