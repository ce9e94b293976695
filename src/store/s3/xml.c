#include "store/s3/xml.h"

#include "base/mem.h"
#include "store/http/libraries.h"

#define MAX_PATH_BYTES 1024

struct reader {
    const struct net_libraries *lib;
    XML_Parser parser;
    struct buf path;
    struct buf text;
    xml_element_fn fn;
    void *context;
    bool stopped;
    varve_status rc;
    varve_error *err;
};

static void stop(struct reader *reader)
{
    reader->stopped = true;
    reader->lib->XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reader *reader = context;

    (void)attributes;
    buf_put_format(&reader->path, "/%s", name);
    reader->text.length = 0;
    if (reader->path.length > MAX_PATH_BYTES)
        stop(reader);
}

static void on_text(void *context, const char *text, int length)
{
    buf_put(&((struct reader *)context)->text, text, (size_t)length);
}

static void on_end(void *context, const char *name)
{
    struct reader *reader = context;

    if (reader->stopped)
        return;
    if (reader->path.failed || reader->text.failed)
        reader->rc = error_no_memory(reader->err);
    else
        reader->rc = reader->fn(reader->context, buf_text(&reader->path) + 1,
                                buf_text(&reader->text), reader->err);
    if (reader->rc != VARVE_OK) {
        stop(reader);
        return;
    }
    reader->path.length -= strlen(name) + 1;
    reader->text.length = 0;
}

/* S3 sends no document type, and one could define entities that expand without bound. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name;
    (void)system;
    (void)public;
    (void)has_subset;
    stop(context);
}

varve_status xml_read(struct http *http, const struct http_request *request, xml_element_fn fn,
                      void *context, varve_error *err)
{
    /* Spaces keep a slow reply's connection open, but may not come before an XML declaration. */
    struct slice body = buf_slice(&request->reply.body);
    struct reader reader = {.fn = fn, .context = context, .err = err};

    while (body.length && (body.data[0] == ' ' || body.data[0] == '\r' || body.data[0] == '\n'))
        body = slice_of(body.data + 1, body.length - 1);
    TRY(http_libraries(http, &reader.lib, err));
    reader.parser = reader.lib->XML_ParserCreate(NULL);
    if (!reader.parser)
        return error_no_memory(err);
    reader.lib->XML_SetUserData(reader.parser, &reader);
    reader.lib->XML_SetElementHandler(reader.parser, on_start, on_end);
    reader.lib->XML_SetCharacterDataHandler(reader.parser, on_text);
    reader.lib->XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);

    const enum XML_Status status =
        reader.lib->XML_Parse(reader.parser, (const char *)body.data, (int)body.length, XML_TRUE);
    if (status != XML_STATUS_OK && reader.rc == VARVE_OK)
        reader.rc = error_set(err, VARVE_IO, "%s %s: the reply is not the XML of an S3 store",
                              request->method, request->subject);
    reader.lib->XML_ParserFree(reader.parser);
    buf_reset(&reader.path);
    buf_reset(&reader.text);
    return reader.rc;
}

struct search {
    const char *path;
    char *found;
};

static varve_status keep_first(void *context, const char *path, const char *text, varve_error *err)
{
    struct search *search = context;

    if (search->found || strcmp(path, search->path) != 0)
        return VARVE_OK;
    search->found = mem_strdup(text);
    return search->found ? VARVE_OK : error_no_memory(err);
}

varve_status xml_find(struct http *http, const struct http_request *request, const char *path,
                      char **out, varve_error *err)
{
    struct search search = {path};
    const varve_status rc = xml_read(http, request, keep_first, &search, err);

    if (rc != VARVE_OK)
        mem_free(search.found);
    *out = rc == VARVE_OK ? search.found : NULL;
    return rc;
}
