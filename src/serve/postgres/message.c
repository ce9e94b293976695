#include "serve/postgres/message.h"

#include "base/base64.h"
#include "base/cursor.h"
#include "base/utf8.h"

struct slice reader_take(struct reader *reader, size_t length)
{
    const struct slice taken = slice_of(reader->rest.data, length);

    reader->has_failed |= length > reader->rest.length;
    if (reader->has_failed || !length)
        return slice_of_text("");
    reader->rest = slice_of(taken.data + length, reader->rest.length - length);
    return taken;
}

uint64_t reader_unsigned(struct reader *reader, size_t width)
{
    const struct slice bytes = reader_take(reader, width);
    uint64_t value = 0;

    for (size_t i = 0; i < bytes.length; i++)
        value = value << 8 | bytes.data[i];
    return value;
}

int64_t reader_signed(struct reader *reader, size_t width)
{
    const size_t unused_bits = 64 - 8 * width;

    return (int64_t)(reader_unsigned(reader, width) << unused_bits) >> unused_bits;
}

const char *reader_text(struct reader *reader)
{
    const struct slice rest = reader->rest;
    const size_t length = rest.length ? strnlen((const char *)rest.data, rest.length) : 0;

    reader->has_failed |= length && !utf8_is_valid(slice_of(rest.data, length));
    return (const char *)reader_take(reader, length + 1).data;
}

struct slice reader_value(struct reader *reader)
{
    const int64_t length = reader_signed(reader, 4);

    return length == -1 ? slice_of(NULL, 0) : reader_take(reader, (size_t)length);
}

varve_status reader_finish(const struct reader *reader, const char *what, varve_error *err)
{
    if (reader->has_failed || reader->rest.length)
        return error_set(err, VARVE_INVALID, "%s is malformed, or has text that is not UTF-8",
                         what);
    return VARVE_OK;
}

static struct formats read_formats(struct reader *reader)
{
    const struct slice codes = reader_take(reader, 2 * reader_unsigned(reader, 2));

    for (size_t i = 0; i < codes.length; i += 2)
        reader->has_failed |= codes.data[i] != 0 || codes.data[i + 1] > 1;
    return (struct formats){codes};
}

varve_status message_read_parse(struct slice body, struct parse_message *out, varve_error *err)
{
    struct reader reader = {body};

    out->name = reader_text(&reader);
    out->text = reader_text(&reader);
    out->type_count = reader_unsigned(&reader, 2);
    out->types = (struct reader){reader_take(&reader, 4 * out->type_count)};
    return reader_finish(&reader, "a Parse message", err);
}

varve_status message_read_bind(struct slice body, struct bind_message *out, varve_error *err)
{
    struct reader reader = {body};

    out->portal = reader_text(&reader);
    out->statement = reader_text(&reader);
    out->value_formats = read_formats(&reader);
    out->value_count = reader_unsigned(&reader, 2);
    out->values = reader;
    for (size_t i = 0; i < out->value_count; i++)
        reader_value(&reader);
    out->result_formats = read_formats(&reader);
    reader.has_failed |= !formats_fit(out->value_formats, out->value_count);
    return reader_finish(&reader, "a Bind message", err);
}

/* Takes "name=value", and the comma after it if there is one. */
static bool take_attribute(struct cursor *in, const char *start, struct slice *value)
{
    if (!cursor_take_text(in, start))
        return false;
    *value = slice_of(in->at, 0);
    for (; !cursor_done(in) && !cursor_take(in, ','); in->at++) {
        if (*in->at < ' ')
            return false;
        value->length++;
    }
    return true;
}

varve_status message_read_scram_first(struct slice body, struct scram_first *out, varve_error *err)
{
    struct reader reader = {body};
    const char *mechanism = reader_text(&reader);
    const struct slice text = reader_value(&reader);
    struct cursor in = cursor_of(text);
    struct slice user;

    TRY(reader_finish(&reader, "the first message of SCRAM", err));
    if (strcmp(mechanism, "SCRAM-SHA-256") != 0 ||
        (!cursor_take_text(&in, "n,,") && !cursor_take_text(&in, "y,,")))
        return error_set(err, VARVE_INVALID,
                         "the server takes only SCRAM-SHA-256, without channel binding");
    out->header = slice_of(text.data, (size_t)(in.at - text.data));
    out->bare = cursor_rest(&in);
    if (!take_attribute(&in, "n=", &user) || !take_attribute(&in, "r=", &out->nonce) ||
        !out->nonce.length)
        return error_set(err, VARVE_INVALID, "the first message of SCRAM is malformed");
    return VARVE_OK;
}

varve_status message_read_scram_final(struct slice body, struct scram_final *out, varve_error *err)
{
    struct cursor in = cursor_of(body);
    uint8_t bytes[2 * SCRAM_KEY_BYTES];
    struct slice proof;
    size_t length;

    if (!take_attribute(&in, "c=", &out->binding) || !take_attribute(&in, "r=", &out->nonce) ||
        !take_attribute(&in, "p=", &proof) || !cursor_done(&in) || proof.length > sizeof bytes ||
        !base64_parse(proof, bytes, &length) || length != SCRAM_KEY_BYTES)
        return error_set(err, VARVE_INVALID, "the last message of SCRAM is malformed");
    out->without_proof = slice_of(body.data, (size_t)(proof.data - body.data) - strlen(",p="));
    memcpy(out->proof, bytes, SCRAM_KEY_BYTES);
    return VARVE_OK;
}

void message_put_report(struct buf *out, const char *severity, const char *state,
                        const char *message)
{
    const size_t place = message_begin(out, strcmp(severity, "WARNING") == 0 ? 'N' : 'E');

    buf_put_format(out, "S%s%cV%s%cC%s%cM", severity, 0, severity, 0, state, 0);

    const size_t start = out->length;
    put_string(out, message);
    if (!out->failed)
        utf8_scrub((char *)out->data + start, out->length - start - 1);
    buf_put_byte(out, 0);
    message_end(out, place);
}
