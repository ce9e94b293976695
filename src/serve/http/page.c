/* The explorer's own files. They hold no data, and are all that is served without a token. */
#include "serve/http/page.h"

#include "base/mem.h"
#include "serve/http/http.h"

/* Trusted types without a policy leave the page no way to turn text into markup or code. */
#define POLICY                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *media_type(const char *name)
{
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".svg", "image/svg+xml"}};
    const char *extension = strrchr(name, '.');

    for (size_t i = 0; extension && i < COUNT_OF(types); i++) {
        if (strcmp(extension, types[i][0]) == 0)
            return types[i][1];
    }
    return MEDIA_TEXT;
}

static varve_status get_file(struct request *request, varve_error *err)
{
    const char *fixed = request_route(request)->context;
    const char *name = fixed ? fixed : request_wildcard(request);
    const struct page_file *file = page_files;

    while (file->name && strcmp(file->name, name) != 0)
        file++;
    if (!file->name)
        return request_fail(request, 404, err, "the explorer has no file '%.200s'", name);
    request_add_header(request, "Content-Security-Policy", POLICY);
    request_add_header(request, "Cross-Origin-Opener-Policy", "same-origin");
    request_add_header(request, "Referrer-Policy", "no-referrer");

    struct buf *body = request_reply(request, 200, media_type(name));
    buf_put(body, file->data, file->size);
    return buf_check(body, err);
}

const struct route page_route = {
    "GET", "/", 0, get_file, .context = "index.html", .is_public = true};
const struct route page_file_route = {"GET", "/web/*", 0, get_file, .is_public = true};
