#include "base/utf8.h"

#include "base/bits.h"

#define ASCII_BLOCK 32

static bool block_is_ascii(const uint8_t *at)
{
    const uint64_t all = load_u64(at) | load_u64(at + 8) | load_u64(at + 16) | load_u64(at + 24);

    return !(all & UINT64_C(0x8080808080808080));
}

size_t utf8_valid_length(struct slice text)
{
    size_t at = 0;

    while (at < text.length) {
        while (text.length - at >= ASCII_BLOCK && block_is_ascii(text.data + at))
            at += ASCII_BLOCK;
        if (text.length - at < ASCII_BLOCK && text.length >= ASCII_BLOCK &&
            block_is_ascii(text.data + text.length - ASCII_BLOCK))
            return text.length;

        const size_t stop = text.length - at > ASCII_BLOCK ? at + ASCII_BLOCK : text.length;
        while (at < stop) {
            uint32_t code_point;
            size_t length = 1;

            if (text.data[at] >= 0x80)
                length = utf8_decode(slice_of(text.data + at, text.length - at), &code_point);
            if (!length)
                return at;
            at += length;
        }
    }
    return at;
}

size_t utf8_decode(struct slice text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};

    if (!text.length)
        return 0;
    const uint8_t lead = text.data[0];
    if (lead < 0x80) {
        *code_point = lead;
        return 1;
    }

    const size_t length = 2 + (size_t)(lead >= 0xE0) + (size_t)(lead >= 0xF0);
    if (lead < 0xC0 || lead > 0xF4 || length > text.length)
        return 0;
    uint32_t value = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!utf8_is_continuation(text.data[i]))
            return 0;
        value = value << 6 | (text.data[i] & 0x3FU);
    }
    if (value < smallest[length] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *code_point = value;
    return length;
}

size_t utf8_encode(uint32_t code_point, uint8_t out[UTF8_MAX_BYTES])
{
    if (code_point < 0x80) {
        out[0] = (uint8_t)code_point;
        return 1;
    }

    const size_t length = 2 + (size_t)(code_point >= 0x800) + (size_t)(code_point >= 0x10000);
    for (size_t i = length - 1; i > 0; i--) {
        out[i] = (uint8_t)(0x80 | (code_point & 0x3F));
        code_point >>= 6;
    }
    out[0] = (uint8_t)(0xFF00U >> length | code_point);
    return length;
}

struct slice utf8_truncate(struct slice text, size_t limit)
{
    if (text.length <= limit)
        return text;
    while (limit && utf8_is_continuation(text.data[limit]))
        limit--;
    return slice_of(text.data, limit);
}

void utf8_scrub(char *text, size_t length)
{
    size_t at = 0;

    while ((at += utf8_valid_length(slice_of(text + at, length - at))) < length)
        text[at] = '?';
}

size_t utf8_ascii_length(struct slice text)
{
    size_t at = 0;

    while (text.length - at >= ASCII_BLOCK && block_is_ascii(text.data + at))
        at += ASCII_BLOCK;
    while (at < text.length && text.data[at] < 0x80)
        at++;
    return at;
}
