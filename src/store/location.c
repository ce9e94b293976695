#include "store/location.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/mem.h"

struct spelling {
    const char *prefix;
    const char *canonical;
    enum location_scheme scheme;
};

static const struct spelling spellings[] = {
    {"file://localhost/", "file://", SCHEME_FILE},
    {"file:///", "file://", SCHEME_FILE},
    {"file://", "", SCHEME_UNKNOWN}, /* A file on another host. */
    {"file:/", "file://", SCHEME_FILE},
    {"memory://", "memory://", SCHEME_MEMORY},
    {"s3://", "s3://", SCHEME_S3},
    {"s3a://", "s3://", SCHEME_S3},
    {"s3n://", "s3://", SCHEME_S3},
    {"http://", "http://", SCHEME_HTTP},
    {"https://", "https://", SCHEME_HTTP},
};

static const struct spelling *spelling_of(const char *location)
{
    static const struct spelling bare = {"", "file://", SCHEME_FILE};
    static const struct spelling unknown = {"", "", SCHEME_UNKNOWN};

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (strncasecmp(location, spellings[i].prefix, strlen(spellings[i].prefix)) == 0)
            return &spellings[i];
    }
    const size_t word = strcspn(location, ":/");
    return word > 0 && strncmp(location + word, "://", 3) == 0 ? &unknown : &bare;
}

enum location_scheme location_scheme(const char *location)
{
    return spelling_of(location)->scheme;
}

const char *location_path(const char *location)
{
    const struct spelling *spelling = spelling_of(location);
    const size_t length = strlen(spelling->prefix);
    const bool prefix_ends_in_root = spelling->scheme == SCHEME_FILE && length > 0;

    return location + length - prefix_ends_in_root;
}

const char *location_name(const char *location)
{
    const char *slash = strrchr(location, '/');

    return slash ? slash + 1 : location;
}

varve_status location_join(const char *folder, const char *name, char **out, varve_error *err)
{
    const size_t length = strlen(folder);

    *out = mem_format("%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
    return *out ? VARVE_OK : error_no_memory(err);
}

/* `path` is absolute with no final slash, so the root is empty. */
static void follow_links(struct buf *path)
{
    char real[PATH_MAX];

    if (path->failed || !realpath(buf_text(path), real))
        return;
    buf_clear(path);
    buf_put_text(path, strcmp(real, "/") == 0 ? "" : real);
}

/* Walks `steps` from `path`. As in the kernel, ".." leaves the folder that a link points to. */
static void walk(struct buf *path, const char *steps, bool resolve)
{
    for (steps += strspn(steps, "/"); *steps; steps += strspn(steps, "/")) {
        const struct slice step = slice_of(steps, strcspn(steps, "/"));

        if (slice_equal(step, slice_of_text(".."))) {
            follow_links(path);
            while (path->length > 0 && path->data[--path->length] != '/')
                continue;
        } else if (!slice_equal(step, slice_of_text("."))) {
            buf_put_byte(path, '/');
            buf_put(path, step.data, step.length);
            if (resolve)
                follow_links(path);
        }
        steps += step.length;
    }
}

static varve_status canonical_file(const char *steps, bool resolve, char **out, varve_error *err)
{
    char text[PATH_MAX];
    struct buf path = {0};

    /* One call does it when the whole path exists. */
    if (resolve && realpath(steps, text)) {
        walk(&path, text, false);
    } else {
        if (steps[0] != '/' && !getcwd(text, sizeof text))
            return error_from_errno(err, errno, "find the folder that %s is relative to", steps);
        walk(&path, steps[0] == '/' ? "" : text, false);
        walk(&path, steps, resolve);
    }
    if (!path.failed)
        *out = mem_format("file://%s", path.length ? buf_text(&path) : "/");
    buf_reset(&path);
    return *out ? VARVE_OK : error_no_memory(err);
}

static varve_status canonical(const char *location, bool resolve, char **out, varve_error *err)
{
    const struct spelling *spelling = spelling_of(location);
    const char *path = location_path(location);
    const char *host = strstr(location, "://");
    size_t length = strlen(path);

    *out = NULL;
    /* First, since the other messages quote the location. */
    if (spelling->scheme != SCHEME_FILE && host && memchr(host + 3, '@', strcspn(host + 3, "/")))
        return error_set(err, VARVE_INVALID, "a location must not hold a user name or password");
    if (spelling->scheme == SCHEME_UNKNOWN)
        return error_set(err, VARVE_UNSUPPORTED,
                         "%s: a location is a path, or starts with file:///, s3:// or http(s)://",
                         location);
    if (length == 0 || (spelling->scheme != SCHEME_FILE && path[0] == '/'))
        return error_set(err, VARVE_INVALID, "the location '%s' names no place", location);
    if (spelling->scheme == SCHEME_FILE)
        return canonical_file(path, resolve, out, err);

    while (path[length - 1] == '/')
        length--;
    *out = mem_format("%s%.*s", spelling->canonical, (int)length, path);
    return *out ? VARVE_OK : error_no_memory(err);
}

varve_status location_canonical(const char *location, char **out, varve_error *err)
{
    return canonical(location, false, out, err);
}

varve_status location_resolve(const char *location, char **out, varve_error *err)
{
    return canonical(location, true, out, err);
}

/* What is left of `location` after `start` without its final slashes, or NULL. */
static const char *skip_start(const char *location, const char *start)
{
    const struct spelling *spelling = spelling_of(location);

    if (strcmp(spelling->canonical, spelling_of(start)->canonical) != 0)
        return NULL;
    location = location_path(location);
    start = location_path(start);
    while (start[strspn(start, "/")]) {
        if (*location != *start)
            return NULL;
        const bool collapse = spelling->scheme == SCHEME_FILE && *start == '/';
        location += collapse ? strspn(location, "/") : 1;
        start += collapse ? strspn(start, "/") : 1;
    }
    return location;
}

bool location_same(const char *a, const char *b)
{
    const char *rest = skip_start(a, b);

    return rest && rest[strspn(rest, "/")] == '\0';
}

const char *location_below(const char *location, const char *folder)
{
    const char *rest = skip_start(location, folder);

    if (!rest || *rest != '/')
        return NULL;
    for (const char *dots = strstr(rest, "/.."); dots; dots = strstr(dots + 1, "/..")) {
        if (dots[3] == '/' || dots[3] == '\0')
            return NULL;
    }
    rest += strspn(rest, "/");
    return *rest ? rest : NULL;
}
