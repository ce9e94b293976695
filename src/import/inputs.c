/* From the caller's paths to inputs that can be read twice. Pipes are copied aside first. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "import/import.h"
#include "store/location.h"

#define PIPE_BLOCK_BYTES MIB
#define PIPE_WAIT_MS 100

varve_status import_read_pipe(int descriptor, const char *name, struct buf *out, bool *ended,
                              varve_error *err)
{
    struct pollfd waiting = {.fd = descriptor, .events = POLLIN};

    *ended = false;
    TRY(buf_reserve(out, PIPE_BLOCK_BYTES, err));

    ssize_t got = poll(&waiting, 1, PIPE_WAIT_MS);
    if (got > 0) {
        got = read(descriptor, out->data + out->length, PIPE_BLOCK_BYTES);
        *ended = got == 0;
    }
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ? VARVE_OK
                                                 : error_from_errno(err, errno, "read %s", name);
    out->length += (size_t)got;
    return VARVE_OK;
}

static varve_status open_spool(struct arena *arena, struct input *input, varve_error *err)
{
    const char *folder = getenv("TMPDIR");
    char *path = arena_format(arena, "%s/varve-XXXXXX", folder && *folder ? folder : "/tmp");

    if (!path)
        return error_no_memory(err);
    input->descriptor = mkostemp(path, O_CLOEXEC);
    if (input->descriptor < 0)
        return error_from_errno(err, errno, "make the temporary file %s", path);
    input->kind = INPUT_DESCRIPTOR;
    unlink(path);
    return VARVE_OK;
}

static varve_status write_spool(struct arena *arena, struct input *input, struct buf *block,
                                varve_error *err)
{
    if (input->kind != INPUT_DESCRIPTOR)
        TRY(open_spool(arena, input, err));
    for (size_t at = 0; at < block->length;) {
        const ssize_t written = write(input->descriptor, block->data + at, block->length - at);

        if (written < 0 && errno != EINTR)
            return error_from_errno(err, errno, "copy %s to $TMPDIR", input->name);
        at += written < 0 ? 0 : (size_t)written;
    }
    input->size += block->length;
    block->length = 0;
    return VARVE_OK;
}

/* Keeps a short input in memory, and a long one in a file without a name. */
static varve_status spool(struct import *import, int descriptor, struct input *input,
                          varve_error *err)
{
    struct buf block = {0};
    bool ended = false;
    varve_status rc = VARVE_OK;

    while (!ended) {
        TRY_DONE(import_read_pipe(descriptor, input->name, &block, &ended, err));
        TRY_DONE(progress_report(&import->importer->options.progress, "receiving",
                                 input->size + block.length, 0, err));
        if (block.length >= PIPE_BLOCK_BYTES || (ended && input->kind == INPUT_DESCRIPTOR))
            TRY_DONE(write_spool(&import->arena, input, &block, err));
    }
    if (input->kind == INPUT_MEMORY) {
        input->size = block.length;
        input->memory = arena_copy(&import->arena, block.data, block.length);
        if (!input->memory)
            rc = error_no_memory(err);
    }

done:
    buf_reset(&block);
    return rc;
}

static void close_input(const struct input *input)
{
    if (input->kind == INPUT_DESCRIPTOR)
        close(input->descriptor);
}

static varve_status note_layout(struct import *import, const struct text_file *file,
                                varve_error *err)
{
    const char *name = file->input.name;

    if (!file->format)
        return notes_add(&import->notes, err, "%s is empty.", name);
    if (file->csv.title_lines)
        TRY(notes_add(&import->notes, err,
                      "%s: the table starts on line %" PRIu32 ", and what is above is left out; "
                      "--header-line changes that.",
                      name,
                      file->csv.header_line ? file->csv.header_line : file->csv.data_line + 1));
    if (file->csv.column_count && !file->csv.header_line && !import->text.no_header)
        TRY(notes_add(
            &import->notes, err,
            "%s seems to have no header, so its columns are column_1, column_2 and so on; "
            "--header-line changes that.",
            name));
    return VARVE_OK;
}

/* Takes over the input. */
varve_status import_add_input(struct import *import, const struct input *input, varve_error *err)
{
    struct text_file file = {.input = *input};
    varve_status rc;

    TRY_DONE(MEM_GROW(import->files, import->file_capacity, import->file_count + 1, err));
    TRY_DONE(text_file_sniff(&import->arena, &file, &import->text, err));
    TRY_DONE(note_layout(import, &file, err));
    TRY_DONE(import_read_folders(&import->arena, &file, err));
    if (file.format) {
        import->files[import->file_count++] = file;
        return VARVE_OK;
    }

done:
    close_input(input);
    return rc;
}

static varve_status add_pipe(struct import *import, int descriptor, const char *name,
                             varve_error *err)
{
    struct input input = {.name = name};
    const varve_status rc = spool(import, descriptor, &input, err);

    if (rc == VARVE_OK)
        return import_add_input(import, &input, err);
    close_input(&input);
    return rc;
}

static varve_status add_object(struct import *import, const char *name, const char *location,
                               uint64_t size, varve_error *err)
{
    const struct input input = {
        .name = name,
        .size = size,
        .kind = INPUT_STORE,
        .store = import->importer->store,
        .location = arena_strdup(&import->arena, location),
    };

    return input.name && input.location ? import_add_input(import, &input, err)
                                        : error_no_memory(err);
}

static int compare_objects(const void *a, const void *b)
{
    return strverscmp(((const struct store_object *)a)->location,
                      ((const struct store_object *)b)->location);
}

/* Such as .DS_Store, _SUCCESS and all that is in _delta_log; but _site=a holds a column. */
static bool is_hidden(const char *path)
{
    for (const char *end; (end = strchr(path, '/')); path = end + 1) {
        if (*path == '.' || (*path == '_' && !memchr(path, '=', (size_t)(end - path))))
            return true;
    }
    return *path == '.' || *path == '_';
}

/* Files come in the order of their names, with numbers compared as numbers, for dedup's sake. */
static varve_status add_folder(struct import *import, const char *path, const char *location,
                               varve_error *err)
{
    struct store_listing listing = {0};
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    varve_status rc;

    TRY_DONE(store_list(import->importer->store, location, "", true, &listing, err));
    if (!listing.count)
        TRY_DONE(error_set(err, VARVE_NOT_FOUND, "%s: no such file, and no files under it", path));
    qsort(listing.objects, listing.count, sizeof *listing.objects, compare_objects);
    for (size_t i = 0; i < listing.count; i++) {
        const struct store_object *object = &listing.objects[i];
        const char *below = location_below(object->location, location);

        if (below && !is_hidden(below))
            TRY_DONE(add_object(import, arena_format(&import->arena, "%s%s%s", path, slash, below),
                                object->location, object->size, err));
    }

done:
    store_listing_reset(&listing);
    return rc;
}

static varve_status add_local(struct import *import, const char *path, const char *location,
                              varve_error *err)
{
    struct stat status;

    if (stat(location_path(location), &status) != 0)
        return error_from_errno(err, errno, "%s", path);
    if (S_ISDIR(status.st_mode))
        return add_folder(import, path, location, err);
    if (S_ISREG(status.st_mode))
        return add_object(import, path, location, (uint64_t)status.st_size, err);

    const int descriptor = open(location_path(location), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(err, errno, "%s", path);

    const varve_status rc = add_pipe(import, descriptor, path, err);
    close(descriptor);
    return rc;
}

static varve_status add_remote(struct import *import, const char *path, const char *location,
                               varve_error *err)
{
    struct store_object object;
    varve_status rc = VARVE_NOT_FOUND;

    if (path[strlen(path) - 1] != '/')
        rc = store_stat(import->importer->store, location, &object, err);
    if (rc == VARVE_NOT_FOUND && location_scheme(location) != SCHEME_HTTP)
        return add_folder(import, path, location, err);
    if (rc == VARVE_NOT_FOUND)
        return error_set(err, rc, "%s: no such file", path);
    return rc == VARVE_OK ? add_object(import, path, location, object.size, err) : rc;
}

varve_status import_add_path(struct import *import, const char *path, varve_error *err)
{
    char *location;

    if (!path || !*path)
        return error_set(err, VARVE_INVALID, "a path to import is empty");
    if (strcmp(path, "-") == 0)
        return add_pipe(import, STDIN_FILENO, STDIN_NAME, err);
    TRY(location_canonical(path, &location, err));

    const varve_status rc = location_scheme(location) == SCHEME_FILE
                                ? add_local(import, path, location, err)
                                : add_remote(import, path, location, err);
    mem_free(location);
    return rc;
}

void import_close_inputs(struct import *import)
{
    for (size_t i = 0; i < import->file_count; i++)
        close_input(&import->files[i].input);
    mem_free(import->files);
}
