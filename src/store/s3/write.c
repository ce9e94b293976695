/* Plain, conditional and multipart writes. */
#include "base/limits.h"
#include "base/mem.h"
#include "base/percent.h"
#include "store/location.h"
#include "store/s3/s3.h"
#include "store/s3/xml.h"

#define PART_BYTES (8 * MIB)
#define PARTS_AT_ONCE 2
#define MAX_PARTS 10000
#define DELETES_AT_ONCE 1024

static varve_status prepare(struct s3 *s3, struct http_request *request, const char *method,
                            const char *location, struct slice body, varve_error *err)
{
    /* Such a request would create or delete the bucket. */
    if (!*s3_key(location))
        return error_set(err, VARVE_INVALID, "%s is a bucket, not an object", location);
    TRY(s3_prepare(s3, request, method, location, s3_key(location), err));
    request->body = body;
    request->is_s3_write = true;
    return VARVE_OK;
}

static varve_status send_checked(struct s3 *s3, struct http_request *request, varve_error *err)
{
    TRY(http_send(s3->http, request, 1, err));
    return http_succeeded(request) ? VARVE_OK : s3_error(s3, request, err);
}

static varve_status send_simple(struct s3 *s3, const char *method, const char *location,
                                struct slice body, bool tries_once, varve_error *err)
{
    struct http_request request = {0};
    varve_status rc = prepare(s3, &request, method, location, body, err);

    request.tries_once = tries_once;
    if (rc == VARVE_OK)
        rc = send_checked(s3, &request, err);
    http_request_reset(&request);
    return rc;
}

varve_status s3_replace(struct backend *backend, const char *location, struct slice data,
                        varve_error *err)
{
    return send_simple((struct s3 *)backend, "PUT", location, data, false, err);
}

varve_status s3_remove(struct backend *backend, const char *location, varve_error *err)
{
    return s3_remove_many(backend, &location, 1, DELETE_IN_ORDER, err);
}

/* Puts the objects side by side, or deletes them if `contents` is NULL. */
static varve_status send_together(struct s3 *s3, const char *const *locations,
                                  const struct slice *contents, size_t count, varve_error *err)
{
    struct http_request *requests;
    varve_status rc;

    TRY(MEM_NEW(requests, count, err));
    for (size_t i = 0; i < count; i++)
        TRY_DONE(prepare(s3, &requests[i], contents ? "PUT" : "DELETE", locations[i],
                         contents ? contents[i] : (struct slice){0}, err));
    TRY_DONE(http_send(s3->http, requests, count, err));
    for (size_t i = 0; i < count && rc == VARVE_OK; i++) {
        if (!http_succeeded(&requests[i]))
            rc = s3_error(s3, &requests[i], err);
        if (rc == VARVE_NOT_FOUND && !contents)
            rc = VARVE_OK;
    }
done:
    for (size_t i = 0; i < count; i++)
        http_request_reset(&requests[i]);
    mem_free(requests);
    return rc;
}

varve_status s3_put_many(struct backend *backend, const char *const *locations,
                         const struct slice *contents, size_t count, varve_error *err)
{
    return send_together((struct s3 *)backend, locations, contents, count, err);
}

varve_status s3_remove_many(struct backend *backend, const char *const *locations, size_t count,
                            enum delete_order order, varve_error *err)
{
    const size_t most = order == DELETE_IN_ORDER ? 1 : DELETES_AT_ONCE;

    for (size_t done = 0; done < count; done += most)
        TRY(send_together((struct s3 *)backend, locations + done, NULL, MIN(count - done, most),
                          err));
    return VARVE_OK;
}

/* Conditional writes. */

static varve_status put_if_absent(struct s3 *s3, const char *location, struct slice data,
                                  bool *may_exist, varve_error *err)
{
    struct http_request request = {0};
    varve_status rc = prepare(s3, &request, "PUT", location, data, err);

    http_add_header(&request, "If-None-Match", "*");
    if (rc == VARVE_OK)
        rc = send_checked(s3, &request, err);
    if (request.reply.status == 412)
        rc = error_set(err, VARVE_EXISTS, "%s exists already", location);
    if (request.reply.status == 501)
        rc = error_set(err, VARVE_UNSUPPORTED,
                       "%s: the store lacks conditional writes (If-None-Match), which commits need",
                       location);
    *may_exist = request.may_have_applied || (data.length == 0 && request.reply.status / 100 != 4);
    http_request_reset(&request);
    return rc;
}

/* A store that ignores the condition would let commits overwrite each other, and say nothing. So
 * see it refuse once. The probe is left in place, which makes the next check a single request. */
static varve_status probe(struct s3 *s3, const char *beside, varve_error *err)
{
    char *location =
        mem_format("%.*s" STORE_PROBE_NAME, (int)(location_name(beside) - beside), beside);
    varve_status rc = location ? VARVE_OK : error_no_memory(err);
    bool may_exist;

    /* The first write may create it, and a cleanup may remove it once in between. */
    for (int i = 0; i < 3 && rc == VARVE_OK; i++)
        rc = put_if_absent(s3, location, slice_of_text("probe\n"), &may_exist, err);
    if (rc == VARVE_OK) {
        status_ignore(s3_remove(&s3->backend, location, NULL));
        rc = error_set(err, VARVE_UNSUPPORTED,
                       "%s: the store ignores If-None-Match, so commits could overwrite each "
                       "other; Varve will only read from it",
                       beside);
    }
    mem_free(location);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

static varve_status check_bucket(struct s3 *s3, const char *location, varve_error *err)
{
    uint32_t id;

    pthread_mutex_lock(&s3->lock);
    const bool checked = intern_find(&s3->checked_buckets, s3_bucket(location), NULL);
    pthread_mutex_unlock(&s3->lock);
    if (checked)
        return VARVE_OK;

    TRY(probe(s3, location, err));
    pthread_mutex_lock(&s3->lock);
    const varve_status rc = intern_add(&s3->checked_buckets, s3_bucket(location), &id, err);
    pthread_mutex_unlock(&s3->lock);
    return rc;
}

varve_status s3_create(struct backend *backend, const char *location, struct slice data,
                       const char *const *needed, size_t needed_count, varve_error *err)
{
    struct s3 *s3 = (struct s3 *)backend;
    bool may_exist;

    /* An object is durable once its upload is acknowledged. */
    (void)needed;
    (void)needed_count;
    TRY(check_bucket(s3, location, err));

    const varve_status rc = put_if_absent(s3, location, data, &may_exist, err);
    return rc != VARVE_OK && rc != VARVE_EXISTS && may_exist ? backend_outcome_unknown(err) : rc;
}

/* Objects in pieces. One that stays small is a single PUT. */

static struct s3 *s3_of(const struct s3_writer *self)
{
    return (struct s3 *)self->writer.backend;
}

/* Posts to the writer's object, and takes the text at `path` in the reply. A failure can come
 * with status 200, and then lacks that text. */
static varve_status post(struct s3_writer *self, const char *query, struct slice body,
                         const char *path, char **text, varve_error *err)
{
    struct s3 *s3 = s3_of(self);
    struct http_request request = {0};
    varve_status rc;

    *text = NULL;
    TRY_DONE(prepare(s3, &request, "POST", self->writer.location, body, err));
    buf_put_format(&request.url, "?%s=%s", query, buf_text(&self->upload_id));
    TRY_DONE(send_checked(s3, &request, err));
    TRY_DONE(xml_find(s3->http, &request, path, text, err));
    if (!*text)
        rc = s3_error(s3, &request, err);

done:
    http_request_reset(&request);
    return rc;
}

static varve_status begin_upload(struct s3_writer *self, varve_error *err)
{
    char *id;

    TRY(post(self, "uploads", (struct slice){0}, "InitiateMultipartUploadResult/UploadId", &id,
             err));
    percent_encode(&self->upload_id, slice_of_text(id), UNRESERVED);
    mem_free(id);
    buf_put_text(&self->parts_list, "<CompleteMultipartUpload>");
    return buf_check(&self->upload_id, err);
}

static varve_status send_parts(struct s3_writer *self, struct http_request *requests,
                               varve_error *err)
{
    struct s3 *s3 = s3_of(self);
    const char *location = self->writer.location;
    unsigned count = 0;

    for (size_t at = 0; at < self->pending.length; at += PART_BYTES, count++) {
        const size_t length = MIN(PART_BYTES, self->pending.length - at);

        TRY(prepare(s3, &requests[count], "PUT", location,
                    slice_of(self->pending.data + at, length), err));
        buf_put_format(&requests[count].url, "?partNumber=%u&uploadId=%s",
                       self->part_count + count + 1, buf_text(&self->upload_id));
    }
    if (self->part_count + count > MAX_PARTS)
        return error_set(err, VARVE_LIMIT, "%s is larger than the limit of %d parts of %zu MiB",
                         location, MAX_PARTS, PART_BYTES / MIB);
    TRY(http_send(s3->http, requests, count, err));

    for (unsigned i = 0; i < count; i++) {
        if (!http_succeeded(&requests[i]))
            return s3_error(s3, &requests[i], err);
        buf_put_format(&self->parts_list, "<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>",
                       ++self->part_count, requests[i].reply.etag);
    }
    buf_clear(&self->pending);
    return VARVE_OK;
}

static varve_status upload_pending(struct s3_writer *self, varve_error *err)
{
    struct http_request requests[PARTS_AT_ONCE] = {0};

    if (!self->upload_id.length)
        TRY(begin_upload(self, err));
    const varve_status rc = send_parts(self, requests, err);
    for (size_t i = 0; i < PARTS_AT_ONCE; i++)
        http_request_reset(&requests[i]);
    return rc;
}

varve_status s3_writer_write(struct store_writer *writer, struct slice data, varve_error *err)
{
    struct s3_writer *self = (struct s3_writer *)writer;
    const size_t full = PARTS_AT_ONCE * PART_BYTES;

    for (size_t at = 0; at < data.length;) {
        if (self->pending.length == full)
            TRY(upload_pending(self, err));

        const size_t length = MIN(data.length - at, full - self->pending.length);
        TRY(buf_append(&self->pending, data.data + at, length, err));
        at += length;
    }
    self->size += data.length;
    return VARVE_OK;
}

static varve_status complete_upload(struct s3_writer *self, varve_error *err)
{
    struct store_object object;
    char *text;

    buf_put_text(&self->parts_list, "</CompleteMultipartUpload>");
    TRY(buf_check(&self->parts_list, err));
    const varve_status rc = post(self, "uploadId", buf_slice(&self->parts_list),
                                 "CompleteMultipartUploadResult", &text, err);
    mem_free(text);

    /* After a lost reply, the next try finds the upload gone because it is complete. */
    if (rc == VARVE_NOT_FOUND &&
        s3_stat(self->writer.backend, self->writer.location, &object, NULL) == VARVE_OK &&
        object.size == self->size)
        return VARVE_OK;
    return rc;
}

varve_status s3_writer_finish(struct store_writer *writer, varve_error *err)
{
    struct s3_writer *self = (struct s3_writer *)writer;

    self->may_exist = true;
    if (!self->upload_id.length)
        return s3_replace(writer->backend, writer->location, buf_slice(&self->pending), err);
    TRY(upload_pending(self, err));
    return complete_upload(self, err);
}

static void abort_upload(struct s3_writer *self)
{
    struct http_request request = {0};

    if (prepare(s3_of(self), &request, "DELETE", self->writer.location, (struct slice){0}, NULL) ==
        VARVE_OK) {
        buf_put_format(&request.url, "?uploadId=%s", buf_text(&self->upload_id));
        request.tries_once = true;
        status_ignore(send_checked(s3_of(self), &request, NULL));
    }
    http_request_reset(&request);
}

void s3_writer_close(struct store_writer *writer)
{
    struct s3_writer *self = (struct s3_writer *)writer;

    if (!writer->finished && self->upload_id.length)
        abort_upload(self);
    if (!writer->finished && self->may_exist)
        status_ignore(
            send_simple(s3_of(self), "DELETE", writer->location, (struct slice){0}, true, NULL));
    buf_reset(&self->pending);
    buf_reset(&self->upload_id);
    buf_reset(&self->parts_list);
}
