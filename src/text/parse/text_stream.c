#include <errno.h>

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "text/parse/input.h"

#define EVIDENCE_BYTES (64 * KIB)

/* Western text has a few accents in a row at most. More are another script in another code page. */
#define LONGEST_ACCENT_RUN 3

varve_status text_stream_open(struct text_stream *stream, struct input *input, varve_error *err)
{
    *stream = (struct text_stream){.input = input};
    return byte_stream_open(input, &stream->bytes, err);
}

void text_stream_close(struct text_stream *stream)
{
    byte_stream_close(stream->bytes);
    buf_reset(&stream->pending);
    if (stream->decoder)
        iconv_close(stream->decoder);
    *stream = (struct text_stream){0};
}

static varve_status read_bytes(struct text_stream *stream, size_t wanted, struct buf *out,
                               varve_error *err)
{
    const size_t before = out->length;

    TRY(byte_stream_read(stream->bytes, wanted, out, err));
    stream->ended = out->length - before < wanted;
    return VARVE_OK;
}

/* Without a mark iconv would take the machine's order. A line break tells, or else the first
 * letter. */
static bool is_big_endian(struct slice head, size_t unit)
{
    for (size_t at = 0; at + unit <= head.length; at += unit) {
        if (memcmp(head.data + at, "\n\0\0\0", unit) == 0)
            return false;
        if (memcmp(head.data + at, &"\0\0\0\n"[4 - unit], unit) == 0)
            return true;
    }
    return head.length && !head.data[0];
}

/* Looks at the first bytes, and returns the length of their byte order mark. */
static size_t read_mark(struct input *input, struct slice head)
{
    static const struct {
        const char *bytes;
        size_t length;
        const char *encoding;
    } marks[] = {
        {"\xEF\xBB\xBF", 3, ENCODING_UTF8}, {"\xFF\xFE\0\0", 4, "utf-32le"},
        {"\0\0\xFE\xFF", 4, "utf-32be"},    {"\xFF\xFE", 2, "utf-16le"},
        {"\xFE\xFF", 2, "utf-16be"},
    };

    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (slice_starts_with(head, slice_of(marks[i].bytes, marks[i].length))) {
            input->encoding = marks[i].encoding;
            return marks[i].length;
        }
    }

    const struct slice name = slice_of_text(input->encoding ? input->encoding : "");
    if (ascii_is_word(name, "utf-16") || ascii_is_word(name, "utf16"))
        input->encoding = is_big_endian(head, 2) ? "utf-16be" : "utf-16le";
    if (ascii_is_word(name, "utf-32") || ascii_is_word(name, "utf32"))
        input->encoding = is_big_endian(head, 4) ? "utf-32be" : "utf-32le";
    if (!input->encoding && head.length >= 4) {
        const uint8_t *at = head.data;

        if (at[0] && !at[1] && at[2] && !at[3])
            input->encoding = "utf-16le";
        if (!at[0] && at[1] && !at[2] && at[3])
            input->encoding = "utf-16be";
    }
    return 0;
}

/* Text in a code page hardly ever forms a UTF-8 sequence by chance. */
static const char *guess_encoding(struct slice text)
{
    size_t sequences = 0;
    size_t strays = 0;

    for (size_t at = 0; at < text.length;) {
        uint32_t code_point;
        const size_t length = utf8_decode(slice_of(text.data + at, text.length - at), &code_point);

        sequences += length > 1;
        strays += !length;
        at += MAX(length, 1);
    }
    return sequences * 4 >= strays ? ENCODING_UTF8 : ENCODING_WESTERN;
}

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

/* Whether the byte at `at`, which ends a run of `run` beyond ASCII, would be odd in Western text,
 * as the letters of other code pages are when they are read as Windows-1252. */
static bool looks_foreign(struct slice text, size_t at, size_t run)
{
    const uint8_t byte = text.data[at];
    const uint8_t before = at >= run ? text.data[at - run] : ' ';
    const uint8_t after = at + 1 < text.length ? text.data[at + 1] : 'a';

    /* Turkish and Czech letters become those of Iceland, and Polish ones signs within words. */
    if (run > LONGEST_ACCENT_RUN || is_among(byte, "\xD0\xDD\xDE\xF0\xFD\xFE"))
        return true;
    if (is_among(byte, "\xA3\xB1\xB3\xB6\xB9\xBC\xBE\xBF") && at + 1 < text.length)
        return after >= 0xC0 || (ascii_is_letter(before) && after >= 'a' && after <= 'z');

    /* A word with no ASCII letter in it. */
    return run > 1 && byte >= 0xC0 && text.data[at - 1] >= 0xC0 && at >= run &&
           !ascii_is_letter(before) && !ascii_is_letter(after) && after < 0x80;
}

/* Any bytes are text in most code pages, so iconv cannot tell that the guess was wrong. */
static varve_status check_guess(struct slice text, varve_error *err)
{
    for (size_t i = 0, run = 0; i < text.length; i++) {
        run = text.data[i] < 0x80 ? 0 : run + 1;
        if (run && looks_foreign(text, i, run))
            return error_set(err, VARVE_INVALID,
                             "the text is not UTF-8, and does not look like Windows-1252; save it "
                             "as UTF-8, or give its --encoding, such as windows-1250");
    }
    return VARVE_OK;
}

static varve_status decode(struct text_stream *stream, struct buf *out, varve_error *err)
{
    const char *name = stream->input->encoding;
    char *in = (char *)stream->pending.data;
    size_t left = stream->pending.length;
    int fault = E2BIG;

    if (!stream->decoder) {
        /* After a slash, iconv would take an order to drop what it cannot read. */
        iconv_t decoder = *name && !strchr(name, '/') ? iconv_open("UTF-8", name) : NULL;

        if (!decoder || (intptr_t)decoder == -1)
            return error_set(err, VARVE_INVALID, "--encoding: this system has none named '%s'",
                             name);
        stream->decoder = decoder;
    }

    /* With no input, iconv gives up a letter that it kept for an accent to come. */
    for (bool flushes = false; fault == E2BIG;) {
        size_t room = UTF8_MAX_BYTES * (left + 4);

        TRY(buf_reserve(out, room, err));

        char *to = (char *)out->data + out->length;
        fault = iconv(stream->decoder, flushes ? NULL : &in, &left, &to, &room) == (size_t)-1
                    ? errno
                    : 0;
        out->length = (size_t)(to - (char *)out->data);
        if (!fault && stream->ended && !flushes) {
            flushes = true;
            fault = E2BIG;
        }
    }
    if (fault && (fault != EINVAL || stream->ended))
        return error_set(err, VARVE_INVALID, "the text is not valid %s; give its --encoding", name);
    if (left)
        memmove(stream->pending.data, in, left);
    stream->pending.length = left;
    return VARVE_OK;
}

varve_status text_stream_read(struct text_stream *stream, size_t wanted, struct buf *out,
                              varve_error *err)
{
    struct input *input = stream->input;
    const size_t start = out->length;

    TRY(read_bytes(stream, wanted, out, err));
    if (!stream->started) {
        const size_t mark = read_mark(input, slice_of(out->data + start, out->length - start));

        out->length -= mark;
        memmove(out->data + start, out->data + start + mark, out->length - start);
        stream->started = true;
    }
    if (!input->encoding) {
        const size_t ascii =
            start + utf8_ascii_length(slice_of(out->data + start, out->length - start));

        if (ascii == out->length)
            return VARVE_OK;
        TRY(read_bytes(stream, EVIDENCE_BYTES, out, err));
        input->encoding = guess_encoding(slice_of(out->data + ascii, out->length - ascii));
        input->encoding_guessed = true;
    }
    if (strcmp(input->encoding, ENCODING_UTF8) == 0)
        return VARVE_OK;

    TRY(buf_append(&stream->pending, out->data + start, out->length - start, err));
    out->length = start;
    if (input->encoding_guessed)
        TRY(check_guess(buf_slice(&stream->pending), err));
    return decode(stream, out, err);
}
