#include "serve/postgres/copy_format.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "serve/postgres/message.h"
#include "serve/postgres/types.h"

#define MOST_FIELDS 10000

static bool is_any(const char *value, const char *first, const char *second, const char *third)
{
    return !strcasecmp(value, first) || !strcasecmp(value, second) || !strcasecmp(value, third);
}

static bool read_option(const char *name, const char *value, struct copy_format *out)
{
    char *sign = !strcmp(name, "delimiter") ? &out->delimiter
                 : !strcmp(name, "quote")   ? &out->quote
                 : !strcmp(name, "escape")  ? &out->escape
                                            : NULL;

    if (sign) {
        *sign = *value;
        return *value && !value[1] && !strchr("\r\n", *value) &&
               (out->is_csv || sign == &out->delimiter) &&
               (out->is_csv || (*value != '\\' && !ascii_is_letter((uint8_t)*value) &&
                                !ascii_is_digit((uint8_t)*value)));
    }
    if (!strcmp(name, "null")) {
        out->null = slice_of_text(value);
        return !strpbrk(value, "\r\n");
    }
    if (!strcmp(name, "header")) {
        out->has_header = is_any(value, "true", "on", "1");
        return out->has_header ? !out->is_binary : is_any(value, "false", "off", "0");
    }
    if (!strcmp(name, "encoding"))
        return is_any(value, "utf8", "utf-8", "unicode");
    return !strcmp(name, "format") && is_any(value, "text", "csv", "binary");
}

varve_status copy_format_read(json_t *options, struct copy_format *out, varve_error *err)
{
    const char *format = json_string_value(json_object_get(options, "format"));
    const bool is_csv = format && !strcasecmp(format, "csv");
    const char *name;
    json_t *value;

    *out = (struct copy_format){format && !strcasecmp(format, "binary"), is_csv,
                                .delimiter = is_csv ? ',' : '\t', .quote = '"',
                                .null = slice_of_text(is_csv ? "" : "\\N")};
    json_object_foreach(options, name, value)
    {
        if (!read_option(name, json_string_value(value), out))
            return error_set(err, VARVE_UNSUPPORTED, "COPY cannot have %.40s '%.40s'", name,
                             json_string_value(value));
    }
    if (!out->escape)
        out->escape = out->quote;
    if (is_csv && out->delimiter == out->quote)
        return error_set(err, VARVE_INVALID, "the delimiter and the quote of COPY must differ");
    return VARVE_OK;
}

static const char controls[] = "\b\f\n\r\t\v";
static const char control_letters[] = "bfnrtv";

void copy_put_field(const struct copy_format *format, struct slice text, struct buf *out)
{
    const uint8_t special = (uint8_t)(format->is_csv ? format->quote : '\\');
    size_t plain = 0;

    while (plain < text.length && text.data[plain] != (uint8_t)format->delimiter &&
           text.data[plain] != special && (text.data[plain] > '\r' || text.data[plain] < '\b'))
        plain++;
    if (format->is_csv && (plain < text.length || slice_equal(text, format->null) ||
                           slice_equal(text, slice_of_text("\\.")))) {
        put_quoted(out, text, format->quote, format->escape);
        return;
    }
    buf_put(out, text.data, plain);
    for (size_t i = plain; i < text.length; i++) {
        const uint8_t byte = text.data[i];
        const char *control = byte ? strchr(controls, byte) : NULL;

        if (control || byte == '\\' || byte == (uint8_t)format->delimiter)
            buf_put_byte(out, '\\');
        buf_put_byte(out, control ? (uint8_t)control_letters[control - controls] : byte);
    }
}

/* Reading. Fields are unescaped where they stand. */

varve_status copy_reader_add(struct copy_reader *reader, struct slice data, varve_error *err)
{
    struct buf *input = &reader->input;

    if (reader->start) {
        memmove(input->data, input->data + reader->start, input->length - reader->start);
        input->length -= reader->start;
        reader->start = 0;
    }
    return buf_append(input, data.data, data.length, err);
}

static varve_status add_field(struct copy_reader *reader, struct slice field, varve_error *err)
{
    if (reader->field_count == MOST_FIELDS)
        return error_set(err, VARVE_LIMIT, "a row has over %d fields", MOST_FIELDS);
    TRY(MEM_GROW(reader->fields, reader->field_capacity, reader->field_count + 1, err));
    reader->fields[reader->field_count++] = field;
    return VARVE_OK;
}

static varve_status next_binary(struct copy_reader *reader, struct slice rest, bool *has_row,
                                varve_error *err)
{
    struct reader in = {rest};

    if (!reader->is_past_header) {
        const struct slice signature = reader_take(&in, sizeof COPY_SIGNATURE);
        const uint64_t flags = reader_unsigned(&in, 4);

        reader_take(&in, reader_unsigned(&in, 4));
        if (signature.length &&
            (memcmp(signature.data, COPY_SIGNATURE, signature.length) != 0 || flags >> 16))
            return error_set(err, VARVE_INVALID, "the data is not in the binary format of COPY");
        if (in.has_failed)
            return VARVE_OK;
        reader->is_past_header = true;
        reader->start += rest.length - in.rest.length;
        rest = in.rest;
    }

    const int64_t count = reader_signed(&in, 2);
    if (count < -1 || (count == 0 && !in.has_failed))
        return error_set(err, VARVE_INVALID, "a row cannot have %d fields", (int)count);
    for (int64_t i = 0; i < count && !in.has_failed; i++)
        TRY(add_field(reader, reader_value(&in), err));
    if (in.has_failed)
        return VARVE_OK;
    reader->start += rest.length - in.rest.length;
    reader->has_ended = count == -1;
    *has_row = !reader->has_ended;
    return VARVE_OK;
}

/* Moves `scanned` to the line feed that ends the row, if that has come, or else to a carriage
 * return that something else follows. */
static bool find_row_end(struct copy_reader *reader, struct slice rest)
{
    const struct copy_format *format = &reader->format;

    for (; reader->scanned < rest.length; reader->scanned++) {
        const char byte = (char)rest.data[reader->scanned];

        if (format->is_csv ? reader->is_quoted && byte == format->escape && byte != format->quote
                           : byte == '\\') {
            if (reader->scanned + 1 == rest.length)
                return false;
            reader->scanned++;
        } else if (format->is_csv && byte == format->quote) {
            reader->is_quoted = !reader->is_quoted;
        } else if (byte == '\n' && !reader->is_quoted) {
            return true;
        } else if (byte == '\r' && !reader->is_quoted) {
            if (reader->scanned + 1 == rest.length)
                return false;
            if (rest.data[reader->scanned + 1] != '\n')
                return true;
        }
    }
    return false;
}

/* `*at` is just past a backslash, and before the end. */
static uint8_t take_escaped(const uint8_t **at, const uint8_t *end)
{
    const bool is_hex = **at == 'x' && *at + 1 < end && ascii_hex_value((*at)[1]) >= 0;
    const int base = is_hex ? 16 : 8;
    const char *letter = **at ? strchr(control_letters, **at) : NULL;
    int value = 0;
    int digits = 0;

    *at += is_hex;
    for (;
         *at < end && digits < (is_hex ? 2 : 3) && (unsigned)ascii_hex_value(**at) < (unsigned)base;
         digits++)
        value = value * base + ascii_hex_value(*(*at)++);
    if (digits)
        return (uint8_t)value;
    ++*at;
    return letter ? (uint8_t)controls[letter - control_letters] : (*at)[-1];
}

/* Leaves `*from` at the delimiter or the end. */
static struct slice take_field(const struct copy_format *format, const uint8_t **from,
                               const uint8_t *end)
{
    uint8_t *const start = (uint8_t *)*from;
    const size_t null_length = format->null.length;
    const uint8_t *at = start;
    uint8_t *to = start;
    bool is_quoted = false;

    if (slice_starts_with(slice_of(at, (size_t)(end - at)), format->null) &&
        (at + null_length == end || at[null_length] == (uint8_t)format->delimiter)) {
        *from += null_length;
        return slice_of(NULL, 0);
    }
    while (at < end && (is_quoted || *at != (uint8_t)format->delimiter)) {
        const char byte = (char)*at++;

        if (!format->is_csv)
            *to++ = byte == '\\' && at < end ? take_escaped(&at, end) : (uint8_t)byte;
        else if (is_quoted && byte == format->escape && at < end &&
                 (*at == (uint8_t)format->quote || *at == (uint8_t)format->escape))
            *to++ = *at++;
        else if (byte == format->quote)
            is_quoted = !is_quoted;
        else
            *to++ = (uint8_t)byte;
    }
    *from = at;
    return slice_of(start, (size_t)(to - start));
}

/* A file whose lines end so would pass for one row, or for nothing but a header. */
static varve_status refuse_return(varve_error *err)
{
    return error_set(err, VARVE_INVALID,
                     "a carriage return must be quoted or escaped, or come before a line feed");
}

static varve_status next_line(struct copy_reader *reader, struct slice rest, bool is_last,
                              bool *has_row, varve_error *err)
{
    const bool has_end = find_row_end(reader, rest);
    struct slice line = slice_of(rest.data, reader->scanned);

    if (!has_end && (!is_last || reader->is_quoted || line.length < rest.length))
        return is_last && !reader->is_quoted && rest.data[line.length] == '\r' ? refuse_return(err)
                                                                               : VARVE_OK;
    if (has_end && rest.data[line.length] == '\r')
        return refuse_return(err);
    reader->start += line.length + has_end;
    reader->scanned = 0;
    line.length -= line.length && line.data[line.length - 1] == '\r';
    reader->has_ended = slice_equal(line, slice_of_text("\\."));
    *has_row = !reader->has_ended;
    for (const uint8_t *at = line.data, *end = at + line.length; *has_row; at++) {
        TRY(add_field(reader, take_field(&reader->format, &at, end), err));
        if (at == end)
            break;
    }
    return VARVE_OK;
}

varve_status copy_reader_next(struct copy_reader *reader, bool is_last, bool *has_row,
                              varve_error *err)
{
    *has_row = false;
    reader->field_count = 0;
    if (reader->start == reader->input.length)
        return VARVE_OK;
    if (reader->has_ended)
        return error_set(err, VARVE_INVALID, "there is data after the mark that ends it");

    const struct slice rest =
        slice_of(reader->input.data + reader->start, reader->input.length - reader->start);
    TRY(reader->format.is_binary ? next_binary(reader, rest, has_row, err)
                                 : next_line(reader, rest, is_last, has_row, err));
    if (reader->has_ended || (*has_row && reader->format.has_header && !reader->is_past_header)) {
        reader->is_past_header = true;
        return copy_reader_next(reader, is_last, has_row, err);
    }
    if (is_last && !*has_row && reader->start < reader->input.length)
        return error_set(err, VARVE_INVALID, "the data ends inside a row");
    return VARVE_OK;
}

void copy_reader_reset(struct copy_reader *reader)
{
    buf_reset(&reader->input);
    mem_free(reader->fields);
    *reader = (struct copy_reader){0};
}
