/* Objects, ranges and paged listings. */
#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/percent.h"
#include "base/time_text.h"
#include "store/s3/s3.h"
#include "store/s3/xml.h"

/* Bounds a listing from a store that never stops paging: 100 million keys at the usual size. */
#define MAX_PAGES 100000

struct page {
    struct store_read *read;
    struct slice folder_key; /* Without a final slash. */
    struct buf key;
    struct store_object object;
    bool has_size;
    bool has_time;
    bool is_listing;
    bool is_truncated;
    struct buf next_token;
};

static struct slice folder_key_of(const char *folder)
{
    struct slice key = slice_of_text(s3_key(folder));

    if (key.length && key.data[key.length - 1] == '/')
        key.length--;
    return key;
}

static varve_status prepare_page(struct s3 *s3, struct http_request *request,
                                 const struct store_read *read, struct slice token,
                                 varve_error *err)
{
    const struct slice folder_key = folder_key_of(read->location);
    struct buf *url = &request->url;

    TRY(s3_prepare(s3, request, "GET", read->location, "", err));
    buf_put_byte(url, '?');
    if (token.length) {
        buf_put_text(url, "continuation-token=");
        percent_encode(url, token, UNRESERVED);
        buf_put_byte(url, '&');
    }
    buf_put_format(url, "%slist-type=2&prefix=", read->recursive ? "" : "delimiter=%2F&");
    percent_encode(url, folder_key, UNRESERVED);
    buf_put_text(url, folder_key.length ? "%2F" : "");
    percent_encode(url, slice_of_text(read->name_prefix), UNRESERVED);
    return VARVE_OK;
}

static varve_status bad_listing(const struct page *page, const char *what, varve_error *err)
{
    return error_set(err, VARVE_IO, "list %s: the store sent %s", page->read->location, what);
}

static varve_status add_key(struct page *page, struct slice key, struct store_object object,
                            varve_error *err)
{
    const size_t skipped = page->folder_key.length ? page->folder_key.length + 1 : 0;

    if (key.length < skipped || !slice_starts_with(key, page->folder_key) ||
        (skipped && key.data[skipped - 1] != '/'))
        return bad_listing(page, "a key from another folder", err);

    struct slice name = slice_of(key.data + skipped, key.length - skipped);
    const bool ends_in_slash = name.length && name.data[name.length - 1] == '/';
    name.length -= ends_in_slash;
    /* Some tools mark a folder with an empty object. */
    if (name.length == 0 || (ends_in_slash && !object.is_folder))
        return VARVE_OK;
    return listing_add(page->read->listing, page->read->location, name, object, err);
}

static varve_status on_object(struct page *page, const char *part, const char *text,
                              varve_error *err)
{
    struct timestamp_parts time = {0};

    if (strcmp(part, "/Key") == 0) {
        buf_clear(&page->key);
        return buf_append(&page->key, text, strlen(text), err);
    }
    if (strcmp(part, "/Size") == 0)
        page->has_size = uint64_parse(slice_of_text(text), &page->object.size);
    if (strcmp(part, "/ETag") == 0 && strspn(text, "\"") < strlen(text))
        page->object.tag = hash_bytes(slice_of_text(text));
    if (strcmp(part, "/LastModified") == 0) {
        page->has_time = timestamp_parse_parts(slice_of_text(text), &time);
        time.nanos -= time.nanos % (int32_t)NS_PER_US;
        page->has_time &= timestamp_parts_to_us(&time, &page->object.modified_us);
    }
    if (*part)
        return VARVE_OK;

    /* Cleanup goes by age, so a missing time must not pass for 1970. */
    if (!page->key.length || !page->has_size || !page->has_time)
        return bad_listing(page, "an object with no key, size or time", err);
    page->has_size = page->has_time = false;
    TRY(add_key(page, buf_slice(&page->key), page->object, err));
    buf_clear(&page->key);
    page->object.tag = 0;
    return VARVE_OK;
}

static varve_status on_element(void *context, const char *path, const char *text, varve_error *err)
{
    static const char contents[] = "ListBucketResult/Contents";
    struct page *page = context;

    if (strncmp(path, contents, strlen(contents)) == 0)
        return on_object(page, path + strlen(contents), text, err);
    if (strcmp(path, "ListBucketResult/CommonPrefixes/Prefix") == 0)
        return add_key(page, slice_of_text(text), (struct store_object){.is_folder = true}, err);
    if (strcmp(path, "ListBucketResult/NextContinuationToken") == 0)
        return buf_append(&page->next_token, text, strlen(text), err);
    if (strcmp(path, "ListBucketResult/IsTruncated") == 0)
        page->is_truncated = strcmp(text, "true") == 0;
    page->is_listing = strcmp(path, "ListBucketResult") == 0;
    return VARVE_OK;
}

/* Adds a page to the listing, and makes the request ask for the next if there is one. */
static varve_status take_page(struct s3 *s3, struct http_request *request, struct store_read *read,
                              varve_error *err)
{
    struct page page = {read, folder_key_of(read->location)};

    if (!http_succeeded(request))
        return s3_error(s3, request, err);
    varve_status rc = xml_read(s3->http, request, on_element, &page, err);
    if (rc == VARVE_OK && !page.is_listing)
        rc = bad_listing(&page, "something other than a listing", err);
    if (rc == VARVE_OK && page.is_truncated && !page.next_token.length)
        rc = bad_listing(&page, "part of a listing with no way to the rest", err);
    if (rc == VARVE_OK && page.is_truncated)
        rc = prepare_page(s3, request, read, buf_slice(&page.next_token), err);
    buf_reset(&page.key);
    buf_reset(&page.next_token);
    return rc;
}

static varve_status take_object(struct s3 *s3, struct http_request *request,
                                struct store_read *read, varve_error *err)
{
    if (!http_succeeded(request) && request->reply.status != 416) {
        const varve_status rc = s3_error(s3, request, err);

        if (rc != VARVE_NOT_FOUND)
            return rc;
    }
    return http_finish_read(request, read, err);
}

/* A request that is done with has no method. */
static varve_status take_replies(struct s3 *s3, struct http_request *requests,
                                 struct store_read *reads, size_t count, bool *more,
                                 varve_error *err)
{
    *more = false;
    for (size_t i = 0; i < count; i++) {
        if (!requests[i].method)
            continue;
        TRY((reads[i].listing ? take_page : take_object)(s3, &requests[i], &reads[i], err));
        if (requests[i].settled)
            requests[i].method = NULL;
        *more |= !requests[i].settled;
    }
    return VARVE_OK;
}

static varve_status read_all(struct s3 *s3, struct http_request *requests, struct store_read *reads,
                             size_t count, varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *location = reads[i].location;

        if (reads[i].listing) {
            TRY(prepare_page(s3, &requests[i], &reads[i], (struct slice){0}, err));
        } else if (!*s3_key(location)) {
            return error_set(err, VARVE_NOT_FOUND, "%s is a bucket, not an object", location);
        } else {
            TRY(s3_prepare(s3, &requests[i], "GET", location, s3_key(location), err));
            http_ask_range(&requests[i], &reads[i]);
        }
    }
    for (size_t page = 0; page < MAX_PAGES; page++) {
        bool more;

        TRY(http_send(s3->http, requests, count, err));
        TRY(take_replies(s3, requests, reads, count, &more, err));
        if (!more)
            return VARVE_OK;
    }
    return error_set(err, VARVE_LIMIT, "list %s: more than %d pages", reads[0].location, MAX_PAGES);
}

varve_status s3_read(struct backend *backend, struct store_read *reads, size_t count,
                     varve_error *err)
{
    struct http_request *requests;

    TRY(MEM_NEW(requests, count, err));
    const varve_status rc = read_all((struct s3 *)backend, requests, reads, count, err);
    for (size_t i = 0; i < count; i++)
        http_request_reset(&requests[i]);
    mem_free(requests);
    return rc;
}

varve_status s3_stat(struct backend *backend, const char *location, struct store_object *out,
                     varve_error *err)
{
    struct s3 *s3 = (struct s3 *)backend;
    struct http_request request = {0};
    varve_status rc;

    if (!*s3_key(location))
        return error_set(err, VARVE_NOT_FOUND, "%s is a bucket, not an object", location);
    TRY_DONE(s3_prepare(s3, &request, "HEAD", location, s3_key(location), err));
    TRY_DONE(http_send(s3->http, &request, 1, err));
    rc = http_succeeded(&request) ? http_finish_stat(&request, out, err)
                                  : s3_error(s3, &request, err);

done:
    http_request_reset(&request);
    return rc;
}
